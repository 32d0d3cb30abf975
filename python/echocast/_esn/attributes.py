"""What can be read from a network and assigned to it. No assignment is ever silently ignored."""

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from echocast._base import checks
from echocast._base.checks import Array
from echocast._base.errors import NotTrainedError
from echocast._engine.model import Model
from echocast._engine.parts import Hyperparameters
from echocast._esn import queries, summary
from echocast._esn.settings import KEYWORDS, Settings
from echocast._fit import settling
from echocast._fit.tuning.space import PLAIN_DEFAULTS
from echocast.weights.matrices import PublicMatrix, read_only

_HYPERPARAMETERS = tuple(field.name for field in dataclasses.fields(Hyperparameters))
# Settings that a trained model does not depend on.
ALWAYS_ASSIGNABLE = ("n_threads", "verbose")


class NetworkAttributes:
    _settings: Settings
    _model: Model | None

    @property
    def trained(self) -> bool:
        return self._model is not None

    @property
    def bo_results(self) -> dict[str, Any] | None:
        """The last search, or None if there was none. Lower scores are better.

        `hp_names` leaves out tikh. `x_iters` has their values in each evaluation (sigma_in in
        log10), `tikh_iters` its best tikh, `noise_iters` its noise and `func_vals` its score;
        `flaws` says whether a long run "blows up" or "collapses"; `x` and `fun` are the best.
        If the search took a leak unasked, `leak_rate_iters` has that of each evaluation, and a
        flaw may be that it "settles late".
        """
        record = self._model and self._model.search
        return summary.as_bo_results(record) if record else None

    @property
    def seed_scores(self) -> dict[int, float] | None:
        """The best score that the last search reached with each seed."""
        record = self._model and self._model.search
        return dict(record.seed_scores) if record else None

    @property
    def N_dim(self) -> int | None:
        """The number of columns of the series."""
        return self._model.input_map.columns if self._model else self._settings.N_dim

    @property
    def N_dim_in(self) -> int:
        """The length of u."""
        if self._model is None and self.N_dim:
            return self._settings.inputs(self.N_dim, 0)
        return self._trained().input_map.inputs

    @property
    def N_patches(self) -> int:
        """The number of reservoirs: 1 unless the series is a field."""
        return self._trained().input_map.patches

    @property
    def N_r(self) -> int:
        """The length of the state r, which holds the N_units of each patch in turn."""
        return self._trained().network.state_size

    @property
    def rows_to_settle(self) -> int:
        """The shortest history that gives a forecast, as measured on this network."""
        return queries.rows_to_settle(self._trained(), self._settings)

    @property
    def measurement_noise(self) -> Array | None:
        """Its estimated standard deviation in each column, in the data's units.

        It is None for a model that was taken over, or saved before release 0.5.0.
        """
        model = self._trained()
        if model.errors is None:
            return None
        scale = model.input_map.output_scaling[1] * model.input_map.varying
        return read_only(model.errors.measurement * scale, "float64")

    @property
    def input_parameters(self) -> Array | None:
        """(N_param, L): for training, and the default of later calls. It can be assigned."""
        table = self._settings.input_parameters
        return None if table is None else read_only(np.array(table), "float64")

    @input_parameters.setter
    def input_parameters(self, value: ArrayLike | None) -> None:
        if self._model:
            value = queries.parameters_for(self._model, value, 1, may_branch=True).T
        if value is not None and not checks.real_array("input_parameters", value).size:
            value = None
        self._settings = self._settings.changed(input_parameters=value)

    @property
    def W(self) -> PublicMatrix:
        """W before ρ: of spectral radius 1, unless its builder owns its scale."""
        return read_only(self._trained().reservoir.W, self._settings.dtype)

    @property
    def Win(self) -> Array:
        """(N_units, N_dim_in + 1), before σ_in. The last column takes b_in.

        With patches, its inputs are the sites of one window at each lag, then the rest of u.
        """
        return read_only(self._trained().reservoir.Win, self._settings.dtype)

    @property
    def Wout(self) -> Array:
        """From [r; u; 1] to predictions in the data's units. It can be assigned.

        Patches that share it have a column for each site of one patch.
        """
        Wout = self._trained().readout.Wout
        if (constant := self._constant()) != 1:
            Wout = np.vstack([Wout[:-1], Wout[-1] / constant])
        return read_only(Wout, "float64")

    @Wout.setter
    def Wout(self, value: ArrayLike) -> None:
        model = self._trained()
        Wout = checks.shaped("Wout", value, model.readout.Wout.shape).copy()
        Wout[-1] *= self._constant()
        model = dataclasses.replace(model, readout=model.network.readout(Wout), information=None)
        self._model = settling.measured(model, model.washout, self._settings.threads)

    @property
    def gains(self) -> Array | None:
        """With `calibration`, as on `Reservoir`. W and Win do not include them."""
        gains = self._trained().network.gains
        return None if gains is None else read_only(gains, "float64")

    @property
    def recurrence(self) -> str:
        """The kernel that computes W r: "shift", "low rank", "sparse" or "dense"."""
        return self._trained().network.kernel.recurrence

    @property
    def shift(self) -> Array:
        """u = (input − shift) / norm."""
        return read_only(self._trained().input_map.input_scaling[0], "float64")

    @property
    def norm(self) -> Array:
        """u = (input − shift) / norm."""
        return read_only(self._trained().input_map.input_scaling[1], "float64")

    def __setattr__(self, name: str, value: object) -> None:
        if name.startswith("_") or name in ("Wout", "input_parameters"):
            object.__setattr__(self, name, value)
        elif not self._is_keyword(name):
            assignable = [*KEYWORDS, "Wout"]
            raise AttributeError(f"{name} cannot be assigned. {checks.suggest(name, assignable)}")
        elif self._model and name not in ALWAYS_ASSIGNABLE:
            raise AttributeError(
                f"{name} cannot be changed on a trained network, whose readout depends on it. "
                f"Use esn.copy({name}={checks.show(value)}).train(data)."
            )
        else:
            self._settings = self._changed(**{name: value})

    def _is_keyword(self, name: str) -> bool:
        return name in KEYWORDS

    def _changed(self, **changes: object) -> Settings:
        return self._settings.changed(**changes)

    def _constant(self) -> float:
        """The feature that the last row of `Wout` weighs. The model's own weighs 1."""
        return 1.0

    def _trained(self) -> Model:
        if self._model is None:
            raise NotTrainedError("This network is not trained yet. Call train(data) first.")
        return self._model

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


def _setting(name: str) -> property:
    def value(network: NetworkAttributes) -> object:
        if network._model and name in _HYPERPARAMETERS:
            return getattr(network._model.network.hyper, name)
        if network._model and name == "denoise":
            return network._model.denoises
        if network._model and name in ("N_units", "N_wash"):
            return network._model.reservoir.units if name == "N_units" else network._model.washout
        layout = network._model and network._model.input_map.layout
        if layout and name in ("patch_size", "halo", "periodic", "shared"):
            return layout.as_keywords()[name]
        if network._model and network._model.search and name == "seed":
            return network._model.search.seed
        given = getattr(network._settings, "recurrent_initializer" if name == "topology" else name)
        if given is None:
            return PLAIN_DEFAULTS.get(name)
        return given

    return property(value)


for _name in set(KEYWORDS) - {"N_dim", "input_parameters"}:
    setattr(NetworkAttributes, _name, _setting(_name))
