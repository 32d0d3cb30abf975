"""EchoStateNetwork, the public face of training and forecasting."""

import functools
import os
import pickle
from collections.abc import Mapping
from concurrent.futures import Executor
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from echocast._base import checks, rules
from echocast._base.checks import Array
from echocast._dialect import importing, training
from echocast._dialect import keywords as dialect
from echocast._dialect.names import Dialect
from echocast._engine import linearisation, loops
from echocast._engine.model import Model
from echocast._engine.state import StreamState, checked_state
from echocast._esn import queries, resizing, smooth, summary
from echocast._esn.attributes import ALWAYS_ASSIGNABLE
from echocast._esn.datasets import read_dataset
from echocast._esn.drawing import draw_training, pyplot
from echocast._esn.ignored import warn_of_ignored, warn_of_unused_layout
from echocast._esn.settings import Settings
from echocast._esn.shortcuts import by_shortcut
from echocast._fit.fields import choice
from echocast._fit.tuning import search
from echocast._fit.tuning.splits import Strategy, check_strategy
from echocast._storage import archive, initializers, networks
from echocast.stream import Stream


class EchoStateNetwork(Dialect):
    """A leaky echo state network that learns to continue a time series.

        r[n+1] = (1 − α) r[n] + α tanh(σ_in Win [u[n]; b_in] + ρ W r[n])
        ŷ[n+1] = Woutᵀ [r[n+1]; u[n]; 1]

    u[n] is the standardised series at each of `lags`, then the `exog` row of the time predicted,
    then any parameters. Series are time-major, and results come back in the caller's units and
    rank. Only `train` changes the network, in one move at its end, so threads can share it.

    Args:
        y: An optional sample, (N_dim, any), that only fixes the number of columns.
        dt: The time step of the data.

    Keyword Args:
        N_units (100): The size of the reservoir, or of each patch's. On short data and on fields
            the search sets it.
        N_wash (50): Steps at the start of each segment that are not fitted; fewer on short data.
        rho, sigma_in, bias_in, leak_rate: ρ, σ_in, b_in (unset: 1 / σ_in) and α (unset: 1,
            unless the search is left wholly to its defaults and finds a leak clearly better).
        tikh: The ridge penalty, added to the diagonal of the summed normal equations.
        hyperparameters_to_optimize: What `train` searches: by default those of rho, sigma_in and
            tikh that are unset. It may add leak_rate, bias_in and noise; [] searches nothing.
        rho_range, sigma_in_range (in log10), leak_rate_range, bias_in_range, noise_range: Bounds.
        tikh_range: The candidates that each evaluation scans.
        N_func_evals, N_grid, N_folds: Evaluations in all; points on each axis of a starting grid;
            validation folds.
        validation_metric: Replaces the score: a function of (forecast, truth), lower is better.
        noise: Noise on the training inputs, as a share of each column's std. If unset it is 0,
            unless the default search finds that models blow up without it.
        denoise: Fit to the series without its measurement noise, and filter every history. If
            unset, the default search does so where validation shows a gain.
        lags ([1]): How many steps back each input row lies.
        observed_idx: The columns that the network reads. It still predicts all of them.
        input_parameters: (N_param, L) values that tell the L training segments apart. They are
            also the default of every later call, and can be assigned after training.
        readout_input (True): Whether the readout sees u.
        readout_features ("linear"): "squared" squares every other unit, and "quadratic" adds the
            products of the inputs. With N_units=0 the latter is an NVAR.
        patch_size, halo: For a field, whose columns are neighbouring sites: a reservoir for each
            patch of that many, which also reads `halo` sites on either side. If N_units and the
            hyperparameters are unset too, they are found for 16 columns or more that act locally.
        periodic (True), shared (True): Whether the field wraps round, and whether all patches have
            one readout and one scaling. If patch_size is unset, they are found with it.
        grid_shape: (H, W), for rows of H × W columns. The patch, halo and periodic may be pairs.
        upsample (1): The network steps over every upsample-th row.
        t_train, t_val, t_test: The readout fits the first t_train + t_val time units; without
            t_train, all but the last t_test.
        calibration: A method of `Reservoir.calibrated`, or (method, options), run before the fit.
        recurrent_initializer, topology, feedback_initializer, sparse: As for `Reservoir`.
        seed (0), dtype ("float64"), n_threads (one for each core), verbose (False).

    It also takes the keywords of the package echostatenetwork: see docs/migrating.md.
    Every keyword is also an attribute, and after training a hyperparameter gives the value in use.
    """

    _at_end: tuple[Model | None, Settings, Stream] | None = None

    def __init__(self, y: ArrayLike | None = None, dt: float = 1.0, **keywords: object) -> None:
        if y is not None:
            keywords.setdefault("N_dim", queries.columns_of_sample(y))
        given = {"dt": dt, **self._class_keywords, **keywords}
        self._settings, self._model = dialect.changed(Settings(), given), None

    def train(
        self,
        data: ArrayLike | None = None,
        exog: ArrayLike | None = None,
        plot_training: bool = False,
        validation_strategy: Strategy | None = "recycle",
        n_seeds: int = 1,
        executor: Executor | None = None,
        **keywords: object,
    ) -> Self:
        """Search the hyperparameters that are unset, fit the readout, and return the network.

        Every call starts afresh from the settings. If it fails or is interrupted, nothing changes.

        Args:
            data: (T,), (T, D), a batch (L, T, D), or a list of segments of any lengths.
            exog: Covariates known ahead, with one row for each row of `data`.
            plot_training: Draw the search and a test forecast with matplotlib.
            validation_strategy: "recycle", "single_shot", "walk_forward", "k_fold", or a function
                from the number of fitted rows to pairs of (fit rows, validation rows).
            n_seeds: Try the reservoirs of seed, seed + 1, ... and keep the best.
            executor: A `concurrent.futures.Executor` for the evaluations, in place of threads.
            keywords: Settings to change first. `add_noise=False` leaves `noise` out this time.
        """
        alias = "train_data", keywords.pop("train_data", None)
        name, series = training.one_of(("data", data), alias)
        add_noise = keywords.pop("add_noise", True)
        training.refuse_flag_as_exog(exog)
        training.refuse_own_strategy(validation_strategy)
        settings, strategy = self._changed(**keywords), check_strategy(validation_strategy)
        n_seeds = checks.integer("n_seeds", n_seeds, 1, 10_000)
        checks.executor(executor)
        if checks.flag("plot_training", plot_training):
            pyplot()  # fails now, not after the search
        if settings.rho is not None:
            settings.recurrent_initializer.warn_if_ignoring(f"rho={settings.rho}")
        dataset = read_dataset(settings, series, exog, name)
        warn_of_ignored(settings, strategy, n_seeds, executor)
        settings = training.with_implied_norm(settings, dataset)
        untrained = self._assemble(settings, None)
        options = training.for_training(settings, dataset, untrained, add_noise)
        prepared = functools.partial(training.prepared, settings)
        model = choice.train(options, dataset, strategy, n_seeds, executor, prepared)
        warn_of_unused_layout(settings, model)
        if model.search:
            search.warn_of_flaws(model.search)
        vars(self).update(_settings=settings, _model=model, _at_end=None)
        if settings.verbose:
            print(
                *[summary.of_search(model.search)] if model.search else [],
                self.training_summary(),
                sep="\n",
            )
        if plot_training:
            draw_training(settings, dataset, model)
        return self

    def forecast(
        self,
        n_steps: int,
        history: ArrayLike | None = None,
        exog: ArrayLike | None = None,
        history_exog: ArrayLike | None = None,
        input_parameters: ArrayLike | None = None,
    ) -> Array:
        """Run in closed loop. Row 0 is the sample after the last row of the history.

        Args:
            n_steps: The number of rows.
            history: (T, D) gives (n_steps, D); a batch or a list gives (B, n_steps, D).
                It needs `rows_to_settle` rows. The default is the training data.
            exog: Covariates of the rows to forecast, if the network was trained with some.
                A batch of plans (B, n_steps, E) with one history gives a member for each.
            history_exog: Covariates of the rows of `history`.
            input_parameters: (N_param, members), or one column for all. Several columns with
                one history give a member for each.

        Raises:
            DivergenceError: If the loop blows up.
        """
        if history_exog is None and input_parameters is None:
            if history is None:
                return self._stream_at_end().forecast(n_steps, exog)
            if n_steps is not None and exog is None:
                rows = by_shortcut(self._trained(), self._settings, history, n_steps)
                if rows is not None:
                    return rows
        settings, model = self._for_rows(history)
        steps = checks.integer("n_steps", n_steps)
        state = queries.start(model, settings, history, history_exog, input_parameters)
        state, future = queries.closed_loop(model, settings, state, exog, steps)
        return loops.forecast(state.ahead(model), state, steps, future, settings.threads)

    def stream(
        self,
        history: ArrayLike | None = None,
        history_exog: ArrayLike | None = None,
        input_parameters: ArrayLike | None = None,
        state: StreamState | None = None,
    ) -> Stream:
        """A state of its own, to observe, forecast and advance. It starts as `forecast` does.

        With `state`, the `state` of an earlier stream of this model, it resumes from there.
        """
        settings, model = self._for_rows(history if state is None else state)
        start = history, history_exog, input_parameters
        if state is None:
            return Stream(settings, model, queries.start(model, settings, *start))
        if any(argument is not None for argument in start):
            raise ValueError(
                "state already says where the stream stands. "
                "Give it on its own, without history, history_exog or input_parameters."
            )
        return Stream(settings, model, checked_state(model, state))

    def predict(
        self,
        data: ArrayLike,
        exog: ArrayLike | None = None,
        input_parameters: ArrayLike | None = None,
    ) -> Any:
        """Run in open loop from rest: row t is the prediction of data[t + 1].

        Before `rows_to_settle` rows are in, the network has none, and data[t] stands in for it.
        The last row needs the covariates of the time after `data`. It is left out unless `exog`
        has that one row more.
        """
        if input_parameters is None and exog is None:
            rows = by_shortcut(self._trained(), self._settings, data, None)
            if rows is not None:
                return rows
        settings, model = self._for_rows(data)
        inputs = queries.observed(model, settings, data, exog, input_parameters)
        return loops.open_loop(model, *inputs, settings.threads)

    def smooth(
        self,
        data: ArrayLike,
        exog: ArrayLike | None = None,
        input_parameters: ArrayLike | None = None,
    ) -> Any:
        """The series without its measurement noise, in the same shape and with NaN filled.

        Each value draws on the rows both before and after it. The dynamics are those that `train`
        learned for denoising; if it learned none, they are learned from `data`.
        """
        return smooth.smooth(self._trained(), self._settings, data, exog, input_parameters)

    def step(self, u: ArrayLike, r: ArrayLike) -> tuple[Array, Array]:
        """One step for members in columns.

        (N_dim_in, M) inputs in the data's units and (N_r, M) states give (N_dim, M)
        predictions and the next states.
        """
        model = self._model or self._trained()
        # The kernel does the checks that let the usual call, with ready arrays, stay short.
        # Scripts with a sample y wash the reservoir by hand, and discard what it predicts then.
        return model.readout.shortcuts.step(u, r) or loops.one_step(
            model,
            *queries.step_columns(model, u, r),
            self._settings.threads,
            bool(self._settings.N_dim),
        )

    def outputs_to_inputs(
        self,
        outputs: ArrayLike | None = None,
        exog: ArrayLike | None = None,
        input_parameters: ArrayLike | None = None,
        full_state: ArrayLike | None = None,
    ) -> Array:
        """The next `u` of `step`, from a prediction (N_dim, M), which may be named `full_state`.

        With lags, give the latest rows as (at least the longest lag, N_dim, M), oldest first.
        With covariates, `exog` is their (columns, M) values at the time to be predicted.
        """
        given = self._settings.input_parameters if input_parameters is None else input_parameters
        name, rows = training.one_of(("outputs", outputs), ("full_state", full_state))
        array = checks.real_array(name, rows)
        inputs = queries.next_inputs(self._trained(), array, exog, given)
        return inputs[:, 0] if name == "full_state" and array.ndim == 1 else inputs

    def jacobian(self, u: ArrayLike, r: ArrayLike, with_state: bool = False) -> Array:
        """The derivative of `step`'s prediction by u: (N_dim, N_dim_in), in the data's units.

        Several members add a last axis. `with_state=True` gives the derivative of the whole step,
        [prediction; next r] by [u; r].
        """
        model, with_state = self._trained(), checks.flag("with_state", with_state)
        columns = queries.step_columns(model, u, r)
        matrices = linearisation.jacobian(model, *columns, with_state, self._settings.threads)
        return matrices[0] if len(matrices) == 1 else np.moveaxis(matrices, 0, -1)

    def lyapunov_exponents(
        self,
        k: int = 1,
        n_steps: int = 100_000,
        history: ArrayLike | None = None,
        exog: ArrayLike | None = None,
        history_exog: ArrayLike | None = None,
        input_parameters: ArrayLike | None = None,
    ) -> Array:
        """The `k` largest Lyapunov exponents of the closed loop, per unit of time (see `dt`).

        It runs what `forecast(n_steps, ...)` would, and gives (k,), or (members, k) for a batch.
        The first tenth of the steps, or 5,000 at most, only let the tangent vectors settle.
        """
        settings, model = self._for_rows(history)
        size = model.network.state_size + max(settings.lags) * len(model.input_map.observed)
        count = checks.integer(f"For a closed loop of {size:,} variables, k", k, 1, size)
        steps = checks.integer("n_steps", n_steps, 2, rules.MAX_STEPS)
        state = queries.start(model, settings, history, history_exog, input_parameters)
        state, future = queries.closed_loop(model, settings, state, exog, steps)
        rates = linearisation.lyapunov_exponents(
            state.ahead(model), state, count, steps, future, settings.threads
        )
        return (rates if state.shape.batched else rates[0]) / settings.step_time

    def training_summary(self) -> str:
        """One line on the last training."""
        return summary.of_training(self._settings, self._model)

    def copy(self, **changes: object) -> Self:
        """An independent copy. With changed settings it is untrained."""
        keeps_model = set(changes) <= set(ALWAYS_ASSIGNABLE)
        other = self._assemble(self._changed(**changes), self._model if keeps_model else None)
        vars(other).update(vars(self) | vars(other), _at_end=None)  # what a subclass has added
        return other

    def resized(self, sites: int | tuple[int, int]) -> Self:
        """The same shared patches on a field of that many sites, or on an (H, W) grid.

        Its forecasts need a history. On a longer ring, the network itself takes one too.
        """
        return self._assemble(*resizing.resized(self._settings, self._trained(), sites))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one .npz file at exactly `path`. If that fails, what was there is kept."""
        archive.write(path, archive.packed(*networks.describe(self._settings, self._model)))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        """Take over a model from `to_arrays()` of the echostatenetwork package, version 0.2.3."""
        return cls._assemble(*importing.from_echostatenetwork(arrays))

    def __repr__(self) -> str:
        return summary.of_network(self._settings, self._model)

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Self:
        return self.copy()  # what the two share can never change

    def __getstate__(self) -> dict[str, object]:
        """A trained model travels in the file format, which later releases can read."""
        state = {name: value for name, value in vars(self).items() if name != "_at_end"}
        state["_settings"] = networks.plain_settings(self._settings)
        if self._model:
            state["_model"] = archive.packed(*networks.describe(self._settings, self._model))
            if initializers.is_complete(self._settings) or not _can_pickle(state["_settings"]):
                del state["_settings"]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["_model"]:
            arrays = state.pop("_model")
            self._settings, self._model = networks.read(archive.header_of(arrays), arrays)
        if isinstance(state.get("_settings"), dict):
            state["_settings"] = networks.read_settings(state["_settings"])
        vars(self).update(state)

    @classmethod
    def _assemble(cls, settings: Settings, model: Model | None) -> Self:
        network = cls.__new__(cls)
        network._settings, network._model = dialect.checked(settings), model
        return network

    def _for_rows(self, value: object) -> tuple[Settings, Model]:
        return resizing.for_rows(self._settings, self._trained(), value)

    def _stream_at_end(self) -> Stream:
        """Kept for as long as the model and the settings stay, and never moved."""
        model, settings, kept = self._model, self._settings, self._at_end
        if not (kept and kept[0] is model and kept[1] is settings):
            kept = self._at_end = model, settings, self.stream()
        return kept[2]


def _can_pickle(value: object) -> bool:
    try:
        pickle.dumps(value)
    except (pickle.PicklingError, AttributeError, TypeError):
        return False
    return True
