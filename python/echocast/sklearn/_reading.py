"""Reads the tables, sequences and labels that the estimators are given."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import DataConversionWarning

from echocast._base import checks, extension, rules
from echocast._base.checks import Array
from echocast._engine.series import LARGEST_VALUE, Series, Shape
from echocast._esn.arrays import by_name, column_names, read_series
from echocast._fit.sequences.scaling import chunks


def validated(check: Callable[[], Any], arrays: Mapping[str, object], layout: str) -> Any:
    """scikit-learn's checks. Its tools look for its own words in the errors, so those stay."""
    for name, array in arrays.items():
        if isinstance(array, np.ndarray):
            checks.fits_in_memory(f"A copy of {name}", 8 * array.size, "Give fewer rows.")
    try:
        return check()
    except (TypeError, ValueError, OverflowError, MemoryError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(
            f"{' and '.join(arrays)} must hold finite numbers, {layout}. "
            f"{str(error) or 'There are too many to fit in memory.'}"
        ) from None


def threads_of(estimator: BaseEstimator) -> int:
    return rules.thread_count("n_threads", estimator.n_threads) or extension.usable_cores()


def holds_sequences(value: Any) -> bool:
    """Whether it cannot be one table: it has three axes, or is an object array of arrays."""
    if isinstance(value, list | tuple):
        return bool(value) and _axes(value[0]) > 1
    if getattr(value, "ndim", None) == 1 and getattr(value, "dtype", None) == "O":
        return any(_axes(item) for item in np.asarray(value)[:1])
    return getattr(value, "ndim", None) == 3


def read_inputs(estimator: BaseEstimator, X: Any, columns: int | None = None) -> Series:
    """Sequences with that many columns. With None they are a fit's, and their columns are noted."""
    if columns is not None:
        names = tuple(getattr(estimator, "feature_names_in_", ()))
        return read_sequences("X", X, columns, names)
    names = column_names(X)
    inputs = read_sequences("X", X, None, names)
    estimator.n_features_in_ = inputs.columns
    vars(estimator).pop("feature_names_in_", None)
    if names:
        estimator.feature_names_in_ = np.array(names, object)
    return inputs


def read_sequences(
    name: str, value: Any, columns: int | None, names: tuple[str, ...] = ()
) -> Series:
    """Each item is a sequence: (time, column), or (time,) for one column."""
    if not isinstance(value, list | tuple):
        array = checks.any_array(name, value)
        if array.ndim == 3:
            return read_series(name, value, columns)
        if array.ndim == 2 and columns in (None, 1):
            batch = read_series(name, checks.real_array(name, value)[..., None], columns)
            return Series(batch.segments, Shape(batched=True, flat=True))
        if array.ndim != 1 or array.dtype != object:
            raise ValueError(
                f"{name} has shape {array.shape}, but must hold sequences of (time, "
                f"{columns or 'column'}). Give a list of them, such as [{name}] for one."
            )
        value = list(array)
    if not value:
        raise ValueError(f"{name} is empty. Give at least one sequence.")
    items = enumerate(by_name(value, names))
    arrays = [checks.real_array(f"{name}[{at}]", item) for at, item in items]
    segments = [array[:, None] if array.ndim == 1 else array for array in arrays]
    for at, rows in enumerate(segments):
        if rows.ndim != 2 or not rows.size:
            raise ValueError(
                f"{name}[{at}] has shape {arrays[at].shape}. Give a sequence with at least one "
                "row: (time, column), or (time,) for one column."
            )
        if rows.shape[1] != (wanted := columns or segments[0].shape[1]):
            raise ValueError(
                f"{name}[{at}] has shape {arrays[at].shape}, but "
                f"{'the fit had' if columns else f'{name}[0] has'} {wanted} column(s). "
                "Give every sequence the same columns, with time first."
            )
    series = Series(segments, Shape(batched=True, flat=all(each.ndim == 1 for each in arrays)))
    # To check short sequences one by one takes as long as to run them.
    limit = LARGEST_VALUE["float64"]
    if not all(np.abs(chunk).max() <= limit for chunk in chunks(series)):
        for at, array in enumerate(arrays):
            checks.finite(f"{name}[{at}]", array, limit)
    return series


def read_targets(y: object, inputs: Series, columns: int | None = None) -> Series:
    """A row for each row of the inputs."""
    targets = read_sequences("y", y, columns)
    _require_one_each("y", "sequences", len(targets), len(inputs))
    for at, (rows, wanted) in enumerate(zip(targets.lengths, inputs.lengths, strict=True)):
        if rows != wanted:
            raise ValueError(
                f"y[{at}] has {rows} rows but X[{at}] has {wanted}. Give a target for each row."
            )
    return targets


def read_labels(y: object, count: int) -> Array:
    """A label for each of that many sequences. Some of the words are those of scikit-learn."""
    labels = checks.any_array("y", y)
    if labels.dtype.kind == "U" and isinstance(y, list | tuple):
        given = np.array(y, object)
        if not all(isinstance(label, str) for label in given.flat):
            labels = given  # or NumPy would turn numbers and NaN among text into text
    if labels.ndim == 2 and labels.shape[1] == 1:
        message = "A column-vector y was passed when a 1d array was expected. Give y.ravel()."
        checks.warn(message, DataConversionWarning)
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise ValueError(
            f"y should be a 1d array, got {checks.show(y)}. Give one label for each sequence."
        )
    _require_one_each("y", "labels", len(labels), count)
    return labels


def read_classes(labels: Array) -> tuple[Array, Array]:
    """The classes, sorted if they can be, and the number of each label's class."""
    try:
        distinct = dict.fromkeys(labels.tolist())
    except TypeError:
        raise TypeError(
            f"y must hold labels that can be hashed, got {checks.show(labels.tolist())}. "
            "Give numbers or text."
        ) from None
    for label in distinct:
        is_fraction = isinstance(label, float) and not label.is_integer()
        if is_fraction or label is None or type(label).__name__ in ("NAType", "NaTType"):
            raise ValueError(
                f"y holds {checks.show(label)}, which is missing or continuous (Unknown label "
                "type). Give each sequence a class, such as a whole number or text."
            )
    if len(distinct) < 2:
        raise ValueError(
            f"y has only one class, {checks.show(labels[0])}. Give sequences of two or more."
        )
    with contextlib.suppress(TypeError):
        classes, numbers = np.unique(labels, return_inverse=True)
        if len(classes) == len(distinct):
            return classes, numbers
    # Objects with no order, such as the members of an Enum, or sets.
    places = {label: at for at, label in enumerate(distinct)}
    return np.fromiter(distinct, object), np.array([places[label] for label in labels])


def read_weights(sample_weight: object, count: int) -> Array:
    """Of each of that many sequences in a score."""
    if sample_weight is None:
        return np.ones(count)
    weights = checks.shaped("sample_weight", sample_weight, (None,))
    _require_one_each("sample_weight", "weights", len(weights), count)
    if weights.min() < 0 or not weights.any():
        raise ValueError(
            f"sample_weight is {checks.show(weights.tolist())}. Give weights of at least 0, and "
            "not all 0."
        )
    return weights / weights.max()


def _require_one_each(name: str, things: str, count: int, sequences: int) -> None:
    if count != sequences:
        raise ValueError(
            f"{name} has {count} {things} but X has {sequences} sequences. Give one for each."
        )


def _axes(value: object) -> int:
    """Also of nested lists that are ragged."""
    axes = 0
    while isinstance(value, list | tuple) and axes < 3:
        axes, value = axes + 1, value[0] if value else None
    count = getattr(value, "ndim", 0)
    return axes + count if isinstance(count, int) else axes
