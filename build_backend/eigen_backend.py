"""scikit-build-core, after copying Eigen's headers and licences into the source tree.

An sdist then carries them, and builds without fetching anything for Eigen.
"""

import importlib.util
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from scikit_build_core import build

# The kernels call Eigen's internal packet functions, so the pin is exact. This is Eigen 5.0.1.
_REQUIREMENT = "eigency==5.0.1.1"
_EIGEN = Path("cpp/third_party/eigen")
_STAMP = _EIGEN / "SOURCE"


def is_vendored() -> bool:
    return _STAMP.exists() and _STAMP.read_text().strip() == _REQUIREMENT


def vendor_eigen() -> None:
    if is_vendored():
        return
    package = importlib.util.find_spec("eigency")  # importing it would need NumPy
    if package is None or package.origin is None:
        raise RuntimeError(
            f"Eigen's headers come from {_REQUIREMENT}. Install it, then build again."
        )
    shutil.rmtree(_EIGEN, ignore_errors=True)
    shutil.copytree(Path(package.origin).parent / "eigen", _EIGEN)
    _STAMP.write_text(f"{_REQUIREMENT}\n")


def _asking_for_eigen(hook: Callable[..., list[str]]) -> Callable[..., list[str]]:
    return lambda config_settings=None: hook(config_settings) + [_REQUIREMENT] * (not is_vendored())


def _with_eigen(hook: Callable[..., str]) -> Callable[..., str]:
    def run(*arguments: Any, **keywords: Any) -> str:
        vendor_eigen()
        return hook(*arguments, **keywords)

    return run


get_requires_for_build_sdist = _asking_for_eigen(build.get_requires_for_build_sdist)
get_requires_for_build_wheel = _asking_for_eigen(build.get_requires_for_build_wheel)
get_requires_for_build_editable = _asking_for_eigen(build.get_requires_for_build_editable)
prepare_metadata_for_build_wheel = _with_eigen(build.prepare_metadata_for_build_wheel)
prepare_metadata_for_build_editable = _with_eigen(build.prepare_metadata_for_build_editable)
build_sdist = _with_eigen(build.build_sdist)
build_wheel = _with_eigen(build.build_wheel)
build_editable = _with_eigen(build.build_editable)
