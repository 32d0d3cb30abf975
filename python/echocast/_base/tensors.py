"""Recognises PyTorch's tensors, dtypes and devices without importing it."""

import sys
from collections.abc import Iterable
from typing import Any


def is_tensor(value: object) -> bool:
    return isinstance(value, _tensor_type())


def _tensor_type() -> type | tuple[()]:
    return getattr(sys.modules.get("torch"), "Tensor", ())  # no tensor exists before that import


def torch_name(value: object) -> str | None:
    """What PyTorch calls one of its dtypes or devices, such as "float32" or "cuda:0"."""
    kind = type(value)
    if kind.__module__ == "torch" and kind.__name__ in ("dtype", "device"):
        return str(value).removeprefix("torch.")
    return None


def require_on_cpu(name: str, tensor: Any) -> None:
    if tensor.device.type != "cpu":
        raise ValueError(
            f"{name} is a tensor on the device '{tensor.device}', but echocast runs only on the "
            "CPU. Give a CPU tensor, as from .cpu()."
        )


def _holds_tensors_or_lists(items: Iterable[object]) -> bool:
    """Spares a long list of numbers the walk in Python, and every list if PyTorch is not in use."""
    tensor = _tensor_type()
    return bool(tensor) and any(
        issubclass(kind, (tensor, list, tuple)) for kind in set(map(type, items))
    )


def untensored(name: str, value: Any, depth: int = 3) -> Any:
    """`value` with a NumPy array in place of each tensor, down to `depth` nested lists."""
    if isinstance(value, list | tuple) and depth and _holds_tensors_or_lists(value):
        return [untensored(name, item, depth - 1) for item in value]
    if not is_tensor(value):
        return value
    require_on_cpu(name, value)
    tensor = value.detach().to_dense()
    if tensor.is_floating_point() and tensor.itemsize < 4:  # NumPy has no bfloat16
        tensor = tensor.float()
    return tensor.numpy(force=True)
