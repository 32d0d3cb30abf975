"""Loads the compiled kernels that suit this CPU."""

import importlib
import os
import platform
from types import ModuleType
from typing import Any

from echocast._base import quotas

# Each instruction set, with the x86-64 level that it needs.
_LEVELS = {"baseline": 0, "avx2": 3, "avx512": 4}


def load_kernels(isa: str) -> ModuleType:
    return importlib.import_module(f"echocast._kernels_{isa}")


def _choose(supported: list[str]) -> str:
    asked = os.environ.get("ECHOCAST_ISA", "").strip()
    isa = asked.lower() or supported[-1]
    if isa not in supported:
        raise ImportError(
            f"ECHOCAST_ISA={asked!r} is not an instruction set that this CPU supports. "
            f"Unset it, or choose from {', '.join(supported)}."
        )
    return isa


_cpu_level = load_kernels("baseline").x86_level()
SUPPORTED_ISAS = [isa for isa, level in _LEVELS.items() if level <= _cpu_level]
ISA = _choose(SUPPORTED_ISAS)
kernels = load_kernels(ISA)


def usable_cores() -> int:
    """The cores that this process may run on, or its container's CPU quota if that is less."""
    if not hasattr(os, "sched_getaffinity"):
        return os.cpu_count() or 1
    allowed, quota = len(os.sched_getaffinity(0)), quotas.cores()
    return quota if quota and quota < allowed else allowed


def build_info() -> dict[str, Any]:
    """Say which instruction set is in use (`isa`), and what it was built with and runs on."""
    return {
        "isa": ISA,
        "supported_isas": list(SUPPORTED_ISAS),
        "machine": platform.machine(),
        "cores": usable_cores(),
        "eigen": kernels.eigen_version,
        "compiler": kernels.compiler,
    }
