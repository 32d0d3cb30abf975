"""An echo state network as a scikit-learn regressor. It needs the `sklearn` extra."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from echocast._base import checks, extension, extras
from echocast._base.checks import Array
from echocast._engine import loops
from echocast._engine.model import Model
from echocast._engine.network import Network
from echocast._engine.parts import FeatureMap, Hyperparameters, InputMap
from echocast._esn.arrays import read_series
from echocast._esn.settings import Settings
from echocast._fit import pipeline
from echocast._fit.dataset import Dataset, measure
from echocast._fit.pipeline import Training
from echocast._fit.regressor_leak import with_best_leak
from echocast._fit.restart import Restart
from echocast._fit.tuning import leak
from echocast._fit.tuning.space import search_space
from echocast._storage import old_pickles, parts

extras.require("sklearn", "sklearn")

from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402

_TIKHS = tuple(10.0 ** np.arange(-6, 5))


class ESNRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Predicts y[t] from X[t] and, through the reservoir, from all the rows before it.

    Rows must be in order of time, so validate with `TimeSeriesSplit`. `predict` goes on from the
    last row of the fit, and changes nothing. If its rows plainly come from another time, it
    starts afresh, and a linear fit stands in until the reservoir has settled.

    The parameters are those of `EchoStateNetwork`. If unset, `rho` is 0.9, `sigma_in` is
    0.15 / √columns, and `tikh` the power of 10 with the highest marginal likelihood. If these,
    `bias_in` and `leak_rate` are all unset, it takes a leak, with its own `tikh`, where that is
    clearly better on blocks of rows left out. The washout takes at most a quarter of the rows.

    Attributes:
        tikh_: The penalty that was used.
        leak_rate_: The leak rate that was used.
    """

    _restart: Restart | None

    def __init__(
        self,
        N_units: int = 100,
        *,
        rho: float | None = None,
        sigma_in: float | None = None,
        bias_in: float | None = None,
        leak_rate: float | None = None,
        tikh: float | None = None,
        N_wash: int = 50,
        readout_input: bool = True,
        recurrent_initializer: object = None,
        feedback_initializer: object = None,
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
        settings = Settings().changed(**self.get_params(deep=False))
        settings = replace(settings, lags=())  # nothing is fed back
        if settings.rho is not None:
            settings.recurrent_initializer.warn_if_ignoring(f"rho={settings.rho}")
        data = _dataset(inputs, targets, min(settings.N_wash, len(inputs) // 4))
        columns = inputs.shape[1]
        reservoir = pipeline.draw_reservoir(settings, columns, settings.seed)
        # A task of inputs needs a longer and more linear memory than a closed loop does.
        usual = {"rho": 0.9, "sigma_in": 0.15 / columns**0.5}
        unset = {name: value for name, value in usual.items() if getattr(settings, name) is None}
        space = search_space(
            settings.changed(**unset, hyperparameters_to_optimize=[]), data.input_map
        )
        hyper = space.at(np.empty(0), reservoir)

        tikhs = _TIKHS if settings.tikh is None else (settings.tikh,)
        if leak.is_open(settings) and (leaky := with_best_leak(settings, reservoir, hyper, data)):
            hyper, tikhs = leaky, (leaky.tikh,)

        training = Training(settings, reservoir, hyper, data, settings.seed)
        ridge = training.factor(min(tikhs), settings.threads)
        solutions = {float(tikh): ridge.solve(tikh) for tikh in tikhs}
        self.tikh_ = min(solutions, key=lambda tikh: solutions[tikh].misfit)
        self._model = Model(training.network, training.readout(solutions[self.tikh_]))
        self._state, self._is_flat = training.states, data.series.shape.flat
        outputs = data.series.segments[0][1:]
        self._restart = Restart.learn(self._model, inputs, outputs, settings.threads)
        return self

    @property
    def leak_rate_(self) -> float:
        check_is_fitted(self, "tikh_")
        return self._model.network.hyper.leak_rate

    def predict(self, X: ArrayLike) -> Array:
        check_is_fitted(self, "tikh_")
        inputs = checks.real_array("X", self._validated({"X": X}, reset=False))
        model, restart, threads = (
            self._model,
            self._restart,
            self.n_threads or extension.usable_cores(),
        )
        if restart and restart.is_needed(model, inputs):
            rows = restart.predict(model, self._state, inputs, threads)
        else:
            rows = loops.from_inputs(model, self._state, inputs, threads)
        return rows[:, 0] if self._is_flat else rows

    def __getstate__(self) -> dict[str, object]:
        state = dict(super().__getstate__())
        if model := state.get("_model"):
            network = model.network
            arrays = parts.describe(network) | {"Wout": model.readout.Wout}
            state["_model"] = arrays, vars(network.hyper), network.feature_map.with_inputs
            state["_restart"] = self._restart and vars(self._restart)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_shape" in state:  # of release 0.2.0
            self._model, self._restart = old_pickles.model_of(state["_model"]), None
            self._is_flat = state["_shape"].flat
            del self._shape, self._settings
        elif "_model" in state:
            arrays, hyper, with_inputs = state["_model"]
            input_map = parts.read_input_map(arrays, (), tuple(range(arrays["Wout"].shape[1])), 0)
            reservoir = parts.read_reservoir(arrays, len(arrays["Win"]), input_map)
            network = Network(
                input_map, reservoir, FeatureMap(with_inputs), Hyperparameters(**hyper)
            )
            self._model = Model(network, network.readout(arrays["Wout"]))
            self._restart = state["_restart"] and Restart(**state["_restart"])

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
    input_map = InputMap(
        (), tuple(range(series.columns)), np.hstack([scaling, input_scaling]), extent
    )
    return Dataset(series, exog, input_map, 1 + washout, [len(rows)])
