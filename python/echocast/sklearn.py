"""An echo state network as a scikit-learn regressor. It needs the `sklearn` extra."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from echocast._base import checks, extras
from echocast._base.checks import Array
from echocast._engine import loops
from echocast._engine.model import Model
from echocast._engine.series import Names, read_series
from echocast._esn.settings import Settings
from echocast._fit import training
from echocast._fit.dataset import Dataset, measure
from echocast._fit.restart import Restart
from echocast._fit.tuning.space import search_space

extras.require("sklearn", "sklearn")

from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402

_TIKHS = tuple(10.0 ** np.arange(-6, 5))


class ESNRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Predicts y[t] from X[t] and, through the reservoir, from all the rows before it.

    Rows must be in order of time, so validate with `TimeSeriesSplit`. `predict` goes on from the
    last row of the fit, and changes nothing. If its rows plainly come from another time, it
    starts afresh, and a linear fit stands in until the reservoir has settled.

    The parameters are those of `EchoStateNetwork`, and none is searched but `tikh`: if unset, it
    is the power of 10 with the highest marginal likelihood. If unset, `rho` is 0.9 and
    `sigma_in` 0.15 / √columns. The washout takes at most a quarter of the rows.

    Attributes:
        tikh_: The penalty that was used.
    """

    _restart: Restart | None = None  # one pickled by release 0.2.0 has none

    def __init__(
        self,
        N_units: int = 100,
        *,
        rho: float | None = None,
        sigma_in: float | None = None,
        bias_in: float | None = None,
        leak_rate: float = 1.0,
        tikh: float | None = None,
        N_wash: int = 50,
        readout_input: bool = True,
        recurrent_initializer: Any = None,
        feedback_initializer: Any = None,
        seed: int | None = 0,
        n_threads: int | None = None,
    ) -> None:
        self.N_units, self.N_wash, self.readout_input = N_units, N_wash, readout_input
        self.rho, self.sigma_in, self.bias_in = rho, sigma_in, bias_in
        self.leak_rate, self.tikh, self.seed, self.n_threads = leak_rate, tikh, seed, n_threads
        self.recurrent_initializer = recurrent_initializer
        self.feedback_initializer = feedback_initializer

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        inputs, targets = self._validated({"X": X, "y": y}, multi_output=True, y_numeric=True)
        settings = Settings().changed(**self.get_params(deep=False), hyperparameters_to_optimize=[])
        settings = replace(settings, lags=())  # nothing is fed back
        if settings.rho is not None:
            settings.recurrent_initializer.warn_if_ignoring(f"rho={settings.rho}")
        data = _dataset(inputs, targets, min(settings.N_wash, len(inputs) // 4))
        weights = training.draw_weights(settings, data, settings.seed)
        # A task of inputs needs a longer and more linear memory than a closed loop does.
        usual = {"rho": 0.9, "sigma_in": 0.15 / data.inputs**0.5}
        unset = {name: value for name, value in usual.items() if getattr(settings, name) is None}
        hyper = search_space(settings.changed(**unset), data.inputs).at(np.empty(0), weights)

        tikhs = _TIKHS if settings.tikh is None else (settings.tikh,)
        hyper = replace(hyper, tikh=min(tikhs))
        features, ridge = training.gather(settings, weights, hyper, data, settings.seed)
        solutions = {float(tikh): ridge.solve(tikh) for tikh in tikhs}
        self.tikh_ = min(solutions, key=lambda tikh: solutions[tikh].misfit)
        self._model = Model(weights, hyper, weights.in_data_units(solutions[self.tikh_].weights))
        self._state, self._shape, self._settings = features.states, data.series.shape, settings
        outputs = data.series.segments[0][1:]
        self._restart = Restart.learn(self._model, inputs, outputs, settings.threads)
        return self

    def predict(self, X: ArrayLike) -> Array:
        check_is_fitted(self, "tikh_")
        inputs = checks.real_array("X", self._validated({"X": X}, reset=False))
        model, restart, threads = self._model, self._restart, self._settings.threads
        if restart and restart.is_needed(model, inputs):
            rows = restart.predict(model, self._state, inputs, threads)
        else:
            rows = loops.from_inputs(model, self._state, inputs, threads)
        return self._shape.restore(rows[None])

    def _validated(self, arrays: dict[str, ArrayLike], **options: bool) -> Any:
        """scikit-learn's checks. Its tools look for its own words in the errors, so those stay."""
        for name, array in arrays.items():
            if isinstance(array, np.ndarray):
                checks.fits_in_memory(f"A copy of {name}", 8 * array.size, "Give fewer rows.")
        try:
            return validate_data(self, **arrays, dtype=float, **options)
        except (TypeError, ValueError, OverflowError, MemoryError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(
                f"{' and '.join(arrays)} must hold finite numbers, in a row for each time. "
                f"{str(error) or 'There are too many to fit in memory.'}"
            ) from None


def _dataset(inputs: Array, targets: Array, washout: int) -> Dataset:
    """The inputs are covariates. A series' first row is never predicted, so it is doubled."""
    rows = np.maximum(np.arange(-1, len(inputs)), 0)
    series, exog = read_series("y", targets[rows], None), read_series("X", inputs[rows], None)
    (scaling, extent), (input_scaling, _) = measure(series, [len(rows)]), measure(exog, [len(rows)])
    scaling = np.hstack([scaling, input_scaling])
    return Dataset(
        series, exog, 1 + washout, [len(rows)], scaling, extent, Names(), exog.columns, 0
    )
