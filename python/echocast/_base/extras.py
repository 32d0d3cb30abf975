"""Imports an optional dependency, or says which extra brings it."""

import importlib
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module.partition('.')[0]}. Install echocast with its {extra} extra: "
            f"pip install '.[{extra}]'."
        ) from error
