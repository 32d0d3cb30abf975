"""Which hyperparameters are searched, within what bounds, and the values of the rest."""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from echocast._base import checks
from echocast._base.checks import Array
from echocast._engine.parts import Hyperparameters, InputMap, Reservoir
from echocast._fit.options import TrainingOptions

# The hyperparameters whose defaults depend on nothing.
PLAIN_DEFAULTS = {"leak_rate": 1.0, "noise": 0.0}


@dataclass(frozen=True)
class Axis:
    """Maps [0, 1] onto a range. A power above 1 gives more room to small values."""

    name: str
    low: float
    high: float
    power: float = 1

    def value(self, position: float) -> float:
        return min(float(self.low + (self.high - self.low) * position**self.power), self.high)

    def position(self, value: float) -> float:
        return np.clip((value - self.low) / (self.high - self.low), 0, 1) ** (1 / self.power)


@dataclass(frozen=True)
class Space:
    """A point has a position in [0, 1] on each axis. `tikh` is scanned apart from them."""

    axes: tuple[Axis, ...]
    tikhs: tuple[float, ...]
    fixed: Hyperparameters
    bias_follows_sigma: bool
    is_searched: bool
    spare_axis: Axis | None  # joins the search if models blow up without it

    @property
    def names(self) -> list[str]:
        return [axis.name for axis in self.axes]

    def values(self, point: Array) -> list[float]:
        """As the ranges are given: sigma_in in log10."""
        return [axis.value(position) for axis, position in zip(self.axes, point, strict=True)]

    def at(self, point: Array, reservoir: Reservoir) -> Hyperparameters:
        values = dict(zip(self.names, self.values(point), strict=True))
        if "sigma_in" in values:
            values["sigma_in"] = 10 ** values["sigma_in"]
            if self.bias_follows_sigma:
                values["bias_in"] = 1 / values["sigma_in"]
        if not reservoir.takes_rho:
            values["rho"] = 1.0
        return replace(self.fixed, **values)

    def grid(self, per_axis: int) -> Array:
        """The middles of equal cells: the ends of a range are seldom where the best lies."""
        shares = (np.arange(per_axis) + 0.5) / per_axis
        positions = [[share ** (1 / axis.power) for share in shares] for axis in self.axes]
        return np.array(list(itertools.product(*positions)))

    def spread(self, count: int, rng: np.random.Generator) -> Array:
        """The unsearched values, then the most even of a few Latin hypercubes."""
        values = vars(self.fixed) | {"sigma_in": np.log10(self.fixed.sigma_in)}
        first = [axis.position(values[axis.name]) for axis in self.axes]
        cells = rng.random((16, count, len(self.axes))).argsort(axis=1)
        designs = (cells + rng.random(cells.shape)) / count
        designs[:, 0] = first
        gaps = np.square(designs[:, :, None] - designs[:, None]).sum(axis=3) + np.eye(count)
        return designs[gaps.min(axis=(1, 2)).argmax()]


def unsearched(options: TrainingOptions, inputs: int) -> Hyperparameters:
    """The caller's values, and the usual ones for the rest."""
    values = {"rho": 0.5, "sigma_in": usual_sigma(inputs), "tikh": 1e-4, **PLAIN_DEFAULTS}
    for name in [*values, "bias_in"]:
        if (given := getattr(options, name)) is not None:
            values[name] = given
    values.setdefault("bias_in", 1 / values["sigma_in"])
    return Hyperparameters(**values)


def usual_sigma(inputs: int) -> float:
    """Keeps the drive of each unit the same size, however many inputs there are."""
    return 0.5 / inputs**0.5


def search_space(options: TrainingOptions, input_map: InputMap) -> Space:
    values = dict(vars(unsearched(options, input_map.own_inputs)))
    names, centre = searched_names(options), np.log10(usual_sigma(input_map.own_inputs))
    if input_map.layout:  # units that see few sites do best when nearly linear
        centre -= 0.4
    axes = {
        "rho": Axis("rho", *options.rho_range, power=2),
        "sigma_in": Axis("sigma_in", *options.sigma_in_range or (centre - 1.5, centre + 0.7)),
        "leak_rate": Axis("leak_rate", *options.leak_rate_range, power=1.5),
        "bias_in": Axis("bias_in", *options.bias_in_range, power=2),
        "noise": Axis("noise", *options.noise_range, power=4),
    }
    noise_is_open = options.noise is None and options.hyperparameters_to_optimize is None
    shapes_reservoir = {"rho", "sigma_in"} & set(names) or not options.N_units
    on_axes, spare = [name for name in names if name != "tikh"], None
    if noise_is_open and names and shapes_reservoir:
        spare = Axis("noise", *TrainingOptions.noise_range, power=4)
    if input_map.layout and names:
        # Patches have so many samples that the best memory and noise are often minute.
        axes["noise"] = replace(axes["noise"], power=8)
        if not options.is_given("rho_range"):
            axes["rho"] = Axis("rho", 0, options.rho_range[1], power=5)
        if spare:
            on_axes, spare, values["noise"] = [*on_axes, "noise"], None, 1e-3
        if "rho" in names:
            values["rho"] = 0.0
    return Space(
        tuple(axes[name] for name in on_axes),
        tuple(sorted(options.tikh_range)) if "tikh" in names else (values["tikh"],),
        Hyperparameters(**values),
        bias_follows_sigma=options.bias_in is None and "bias_in" not in names,
        is_searched=bool(names),
        spare_axis=spare,
    )


def is_default_search(options: TrainingOptions) -> bool:
    """Only then may `train` choose more than it was asked to."""
    return options.hyperparameters_to_optimize is None and bool(searched_names(options))


def searched_names(options: TrainingOptions) -> list[str]:
    recurrent, names = options.recurrent_initializer, options.hyperparameters_to_optimize
    if names is None:
        usual = ["rho", "sigma_in", "tikh"] if recurrent.rescales else ["sigma_in", "tikh"]
        usual = usual if options.N_units else ["tikh"]
        return [name for name in usual if getattr(options, name) is None]
    if "rho" in names and not recurrent.rescales:
        raise ValueError(
            f"hyperparameters_to_optimize lists 'rho', but {recurrent.name} owns its scale. Leave "
            f"rho out, or pass get_recurrent_initializer({recurrent.name!r}, rescale=True)."
        )
    if "leak_rate" in names and options.calibration:
        checks.choice(
            "With leak_rate searched, calibration",
            options.calibration.method,
            ["intrinsic_plasticity"],
        )
    return list(names)
