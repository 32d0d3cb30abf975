"""ESNClassifier: a label for each whole sequence."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from echocast._base.checks import Array
from echocast._engine.series import Series
from echocast._fit.sequences import classification, lanes
from echocast._fit.sequences.classification import Labeller
from echocast._fit.sequences.scaling import input_scaling
from echocast.sklearn import _reading as reading
from echocast.sklearn._networks import checked_settings, draw_network, from_plain, to_plain


class ESNClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Labels whole sequences, which may differ in length.

    X is a list or object array of (time, column) or (time,) arrays, a 3-D array of (sequence,
    time, column), or a 2-D array with a sequence of one column in each row. Each sequence drives
    the reservoir from rest. A ridge regression reads the last value, the mean and the standard
    deviation of each unit and input.

    The parameters are those of `EchoStateNetwork`. If unset, `rho` is 0.9, and `leak_rate`,
    `sigma_in` and `tikh` are chosen by the error on sequences left out.

    Attributes:
        classes_: The labels, in the order of the columns of `predict_proba`.
        leak_rate_: The leak rate that was used.
        sigma_in_: The input scaling that was used.
        tikh_: The penalty that was used.
    """

    def __init__(
        self,
        N_units: int = 100,
        *,
        rho: float | None = None,
        sigma_in: float | None = None,
        bias_in: float | None = None,
        leak_rate: float | None = None,
        tikh: float | None = None,
        readout_input: bool = True,
        recurrent_initializer: object = None,
        feedback_initializer: object = None,
        seed: int | None = 0,
        n_threads: int | None = None,
    ) -> None:
        self.N_units, self.readout_input = N_units, readout_input
        self.rho, self.sigma_in, self.bias_in = rho, sigma_in, bias_in
        self.leak_rate, self.tikh, self.seed, self.n_threads = leak_rate, tikh, seed, n_threads
        self.recurrent_initializer = recurrent_initializer
        self.feedback_initializer = feedback_initializer

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        settings, is_table = checked_settings(self.get_params(deep=False)), _is_table(X)
        if is_table:
            inputs = _rows_of(X, partial(validate_data, self))
        else:
            inputs = reading.read_inputs(self, X)
            if is_table := inputs.shape.flat and len(set(inputs.lengths)) == 1:  # as nested lists
                self.n_features_in_ = inputs.lengths[0]
        classes, numbers = reading.read_classes(reading.read_labels(y, len(inputs)))
        # The network's own readout is not used, so its one target is a placeholder.
        target = np.array([[0.0], [1.0]])
        input_map = lanes.input_map_of(target, target, input_scaling(inputs))
        sigma_in = settings.sigma_in or 0.3 / inputs.columns**0.5
        usual = {"rho": 0.9, "sigma_in": sigma_in, "bias_in": 0.5 / sigma_in}
        network = draw_network(settings, input_map, **usual)
        self._labeller = classification.fit(settings, network, inputs, numbers)
        hyper = self._labeller.network.hyper
        self.leak_rate_, self.sigma_in_, self.tikh_ = hyper.leak_rate, hyper.sigma_in, hyper.tikh
        self.classes_, self._had_table = classes, is_table
        return self

    def predict(self, X: ArrayLike) -> Array:
        """The most probable class of each sequence."""
        numbers = self._scores(X).argmax(axis=1)
        return self.classes_[numbers]

    def predict_proba(self, X: ArrayLike) -> Array:
        """(sequence, class), calibrated on sequences that were left out of a fit."""
        return softmax(self._scores(X), axis=1)

    def decision_function(self, X: ArrayLike) -> Array:
        """Log probabilities, up to a constant for each sequence. Of two classes, the log odds."""
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The share of the sequences that get their label, which may be of any type."""
        found = self.predict(X)
        labels = reading.read_labels(y, len(found))
        weights = reading.read_weights(sample_weight, len(found))
        return float(np.average(found.astype(object) == labels.astype(object), weights=weights))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    def __getstate__(self) -> dict[str, object]:
        state = dict(super().__getstate__())
        if labeller := state.get("_labeller"):
            state["_labeller"] = to_plain(labeller.network, weights=labeller.weights)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if plain := state.get("_labeller"):
            self._labeller = Labeller(from_plain(plain), plain[0]["weights"])

    def _scores(self, X: ArrayLike) -> Array:
        check_is_fitted(self, "classes_")
        columns = self._labeller.network.input_map.inputs
        if not _is_table(X) or columns > 1:
            inputs = reading.read_inputs(self, X, columns)
        elif self._had_table:
            inputs = _rows_of(X, partial(validate_data, self, reset=False))
        else:
            inputs = _rows_of(X, check_array)
        scores = self._labeller.scores(inputs, reading.threads_of(self))
        if len(lost := np.flatnonzero(~np.isfinite(scores).all(axis=1))):
            raise ValueError(
                f"X[{lost[0]}] reaches {np.abs(inputs.segments[lost[0]]).max():.3g}, too far from "
                "the data of the fit to be scored. Give it in the same units."
            )
        return scores


def _is_table(X: object) -> bool:
    return not (isinstance(X, list | tuple) or reading.holds_sequences(X))


def _rows_of(X: ArrayLike, check: Callable[..., Array]) -> Series:
    layout = "in a list of sequences or in a table with a sequence in each row"
    table = reading.validated(partial(check, X, dtype=float), {"X": X}, layout)
    return reading.read_sequences("X", table, 1)
