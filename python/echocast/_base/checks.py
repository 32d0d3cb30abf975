"""Checks of single arguments. Each error names the argument, the value and the remedy."""

import inspect
import math
import numbers
import os
import reprlib
import sys
import warnings
from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from echocast._base import quotas, tensors

Array = NDArray[Any]

_WHOLE = (int, np.integer)
_NOT_NUMBERS = (bool, np.timedelta64)  # both are subclasses of integers
_SMALL_BYTES = 2**27  # smaller allocations are not checked against the memory limit


class _ShortRepr(reprlib.Repr):
    def repr_int(self, x: int, level: int) -> str:
        if x.bit_length() > 1024:  # Python refuses to print the longest
            return f"an integer of about {math.log10(abs(x)):,.0f} digits"
        return super().repr_int(x, level)


def show(value: object) -> str:
    """A repr that is short enough for an error message."""
    if isinstance(value, np.generic) and value.dtype.kind not in "mM":
        value = value.item()
    return _ShortRepr().repr(value)


def some_of(items: list[str], most: int) -> str:
    shown = ", ".join(items[:most])
    return f"{shown} and {len(items) - most:,} more" if len(items) > most else shown


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the caller's own line, however deep in the package the cause is found."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "echocast":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def suggest(name: object, known: Iterable[str]) -> str:
    """The remedy for an unknown name: the nearest known ones, or else all."""
    import difflib

    by_lower = {option.lower(): option for option in known}
    text = name if isinstance(name, str) else show(name)
    nearest = difflib.get_close_matches(text.lower(), by_lower, n=3)
    if nearest:
        return f"Did you mean {' or '.join(repr(by_lower[match]) for match in nearest)}?"
    return f"Choose from: {', '.join(sorted(by_lower.values())) or 'none'}."


def choice(name: str, value: object, options: Iterable[str]) -> str:
    options = list(options)
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name}={show(value)} is unknown. {suggest(value, options)}")
    return value


def known_keywords(owner: str, keywords: Iterable[str], known: Collection[str]) -> None:
    for key in keywords:
        if key not in known:
            raise TypeError(f"{owner} has no keyword {show(key)}. {suggest(key, known)}")


def flag(name: str, value: object) -> bool:
    if not isinstance(value, int | np.bool_) or value not in (0, 1):
        raise TypeError(f"{name} must be True or False, got {show(value)}.")
    return bool(value)


def integer(name: str, value: object, low: int = 0, high: int = sys.maxsize) -> int:
    whole_float = isinstance(value, float) and value.is_integer()  # such as 1e6
    if isinstance(value, _NOT_NUMBERS) or not (isinstance(value, _WHOLE) or whole_float):
        raise TypeError(f"{name} must be a whole number, got {show(value)}.")
    whole: int = int(value)  # type: ignore[call-overload]
    if not low <= whole <= high:
        rule = f"at least {low}" if whole < low else f"at most {high:,}"
        raise ValueError(f"{name} must be {rule}, got {show(value)}.")
    return whole


def number(
    name: str, value: object, low: float = -math.inf, high: float = math.inf, *, above: bool = False
) -> float:
    """A finite float in [low, high], or in (low, high] if `above`."""
    if tensors.is_tensor(value):
        value = any_array(name, value)
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    if isinstance(value, _NOT_NUMBERS) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, got {show(value)}.")
    try:
        result = float(value)
    except OverflowError:
        result = math.inf
    if not math.isfinite(result):
        raise ValueError(f"{name} must be finite, got {show(value)}.")
    if result < low or result > high or (above and result == low):
        rules = []
        if low > -math.inf:
            rules.append(f"above {low:g}" if above else f"at least {low:g}")
        if high < math.inf:
            rules.append(f"at most {high:g}")
        raise ValueError(f"{name} must be {' and '.join(rules)}, got {show(value)}.")
    return result


def function(
    name: str, value: object, *arguments: str, keywords: Collection[str] = ()
) -> Callable[..., Any]:
    """A caller's function that takes that many arguments, and those keywords."""
    form = ", ".join([*arguments, *map(str, keywords)])
    if not callable(value):
        raise TypeError(f"{name} must be a function of ({form}), got {show(value)}.")
    try:
        inspect.signature(value).bind(*arguments, **dict.fromkeys(keywords))
    except ValueError:  # some compiled functions have no signature
        pass
    except TypeError as error:
        raise TypeError(
            f"{name} must be a function of ({form}), got {show(value)} ({error}). "
            "Make its parameters match."
        ) from None
    return value


def executor(value: object) -> None:
    if value is not None and (isinstance(value, type) or not hasattr(value, "submit")):
        raise TypeError(f"executor must be a running Executor, got {show(value)}.")


def file_name(name: str, value: object) -> str:
    """A path as text, with ~ expanded."""
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str):
        raise TypeError(f"{name} must be a file name, got {show(value)}. Give a str or a Path.")
    try:
        is_valid = text != "" and b"\0" not in os.fsencode(text)
    except UnicodeEncodeError:
        is_valid = False
    if not is_valid:
        raise ValueError(f"{name}={show(text)} cannot be the name of a file. Give another.")
    return os.path.expanduser(text)


def precision(name: str, value: Any) -> str:
    try:
        label = "None" if value is None else tensors.torch_name(value) or np.dtype(value).name
    except (TypeError, ValueError, OverflowError, SyntaxError, RecursionError):
        label = ""
    if label not in ("float64", "float32"):
        raise ValueError(f"{name} must be 'float64' or 'float32', got {show(value)}.")
    return label


def device(name: str, value: object) -> None:
    """Scripts written for PyTorch name a device. None and the CPU pass."""
    label = value if isinstance(value, str) else tensors.torch_name(value)
    if value is not None and label not in ("cpu", "cpu:0"):
        raise ValueError(
            f"{name} must be 'cpu', got {show(label or value)}. echocast runs only on the CPU, so "
            f"leave {name} out."
        )


def any_array(name: str, value: object) -> Array:
    """`value` as an array of whatever dtype it has."""
    if isinstance(value, range) and (length := abs(value.stop - value.start) // abs(value.step)):
        fits_in_memory(f"{name}={show(value)}", 48 * min(length, sys.maxsize), "Give fewer values.")
    value = tensors.untensored(name, value)
    try:
        return np.asarray(value)
    except (TypeError, ValueError, OverflowError) as error:
        raise _not_an_array(name, value, str(error)) from None
    except MemoryError:
        raise ValueError(f"{name} does not fit in memory as an array. Give fewer values.") from None


def real_array(name: str, value: Any) -> Array:
    """`value` as an aligned float64 array, copied only if it is not one already."""
    array = value if type(value) is np.ndarray else any_array(name, value)
    # A broadcast view can be of any size. A float64 memmap is read in place.
    if 8 * array.size > _SMALL_BYTES and (array.dtype != np.float64 or 0 in array.strides):
        fits_in_memory(f"{name}, of shape {array.shape},", 8 * array.size, "Give fewer values.")
    try:
        if array.dtype == object and hasattr(value, "isna"):  # pandas' own missing value
            array = np.where(value.isna(), np.nan, array)
        is_text = array.dtype == object and any(isinstance(item, str) for item in array.flat)
        if is_text or array.dtype.kind not in "biufO":
            raise TypeError("it holds text" if is_text else f"its dtype is {array.dtype}")
        array = np.require(array, np.float64, "A")
    except (TypeError, ValueError, OverflowError) as error:
        raise _not_an_array(name, value, str(error)) from None
    if type(value) is not np.ndarray and hasattr(value, "filled"):  # masked entries are missing
        array = np.where(np.ma.getmaskarray(value), np.nan, array)
    return array


def _not_an_array(name: str, value: Any, reason: str) -> TypeError:
    got = show(value)
    if hasattr(value, "iloc") and getattr(value, "ndim", 0) == 2:
        got = f"columns {dict(value.dtypes.astype(str))}"
    return TypeError(
        f"{name} must be a rectangular array of real numbers, got {got} ({reason}). "
        "Leave out dates and text, and give every row the same length."
    )


def finite(
    name: str, array: Array, limit: float = sys.float_info.max, allow_nan: bool = False
) -> Array:
    """Refuse NaN, infinity and magnitudes past `limit`, naming the first such entry."""
    if array.size and not (-limit <= array.min() and array.max() <= limit):
        bad = np.abs(array) > limit if allow_nan else ~(np.abs(array) <= limit)
        if not bad.any():
            return array
        place = np.unravel_index(np.argmax(bad), array.shape)
        axes = ("series", "row", "column")[-max(array.ndim, 2) :]
        where = ", ".join(f"{axis} {at}" for axis, at in zip(axes, (*place, 0), strict=False))
        value = array[place]
        remedy = f"Rescale it to within {limit:.0e}" if np.isfinite(value) else "Fill or drop those"
        raise ValueError(
            f"{name} has {'NaN' if np.isnan(value) else value} at {where} "
            f"({np.count_nonzero(bad)} bad of {array.size} values). {remedy}."
        )
    return array


def shaped(
    name: str, value: object, shape: tuple[int | None, ...], dtype: str = "float64"
) -> Array:
    """A float64 array of that shape (None is any length but 0) whose values `dtype` can hold."""
    array = real_array(name, value)
    lengths = zip(array.shape, shape, strict=False)
    if array.ndim != len(shape) or any(
        have != ((have or 1) if want is None else want) for have, want in lengths
    ):
        remedy = "Transpose it." if array.shape[::-1] == shape else "Give an array of that shape."
        wanted = str(shape).replace("None", "any")
        raise ValueError(f"{name} has shape {array.shape}, but {wanted} is needed. {remedy}")
    return finite(name, array, float(np.finfo(dtype).max))


def fits_in_memory(what: str, n_bytes: float, remedy: str) -> None:
    """Raise now if an allocation is so large that the system would later kill the process."""
    if n_bytes > _SMALL_BYTES and n_bytes > (memory := _memory()):
        raise ValueError(
            f"{what} needs {n_bytes / 1e9:,.1f} GB, and this process can have "
            f"{memory / 1e9:,.1f} GB more memory. {remedy}"
        )


def _memory() -> float:
    """The bytes left under the machine's memory, a container's limit and the process's own."""
    if sys.platform == "win32":
        return math.inf  # it does not overcommit, so the allocation itself fails cleanly
    import resource

    page = resource.getpagesize()
    mapped, held = (page * pages for pages in quotas.pages_in_use())
    limits = [(page * os.sysconf("SC_PHYS_PAGES"), 0), (quotas.memory(), held)]
    if (cap := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        limits.append((cap, mapped))
    # A fifth of each limit is kept for working copies and other processes.
    return max(min(min(0.8 * limit, limit - used) for limit, used in limits), 0)
