"""The fitted model of one target of one series, and the kernels' calls on many of those."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from echocast._base import extension
from echocast._base.checks import Array
from echocast.forecasting.models import networks
from echocast.forecasting.models.networks import Library
from echocast.forecasting.models.tasks import KernelRows, Rows
from echocast.forecasting.seasonality import Seasons


class Ensemble(NamedTuple):
    seasons: Seasons
    record: bytes  # its members, their weights and their errors, as cpp/ensemble/model.hpp has them
    end: int  # the position after the last row
    rows: int  # from the first value on, gaps included
    gaps: int
    outliers: int
    is_simple: bool  # the series was too short for any network
    error: float  # the mean absolute error out of sample, or NaN
    calm: tuple[float, float]  # no value between these is wild


class Batch:
    """Ensembles, each with the rows that follow it."""

    def __init__(
        self, ensembles: Sequence[Ensemble], rows: Sequence[Rows], library: Library, threads: int
    ) -> None:
        self._pairs = list(zip(ensembles, rows, strict=True))
        given: list[KernelRows] = [
            each.for_kernel(ensemble.seasons) for ensemble, each in self._pairs
        ]
        records = [ensemble.record for ensemble in ensembles]
        self._arguments = records, given, networks.compiled(library), threads

    def observed(self) -> list[Ensemble]:
        """Having taken in the rows."""
        moved, records = [], extension.kernels.ensemble.observe(*self._arguments)
        for (was, (_, _, _, values, wild)), record in zip(self._pairs, records, strict=True):
            assert values is not None
            gaps = was.gaps + int(np.count_nonzero(values != values))
            outliers = was.outliers + (0 if wild is None else int(wild.sum()))
            counts = was.end + len(values), was.rows + len(values), gaps, outliers
            moved.append(Ensemble(was.seasons, record, *counts, was.is_simple, was.error, was.calm))
        return moved

    def one_step(self) -> list[Array]:
        """The prediction of each row from those before it, for rows from the series' start."""
        return extension.kernels.ensemble.one_step(*self._arguments)

    def forecast(self, result: Array, levels: Sequence[float], quantiles: Sequence[float]) -> None:
        """Fills (series, columns, steps): the forecast, each level's bounds, then the quantiles."""
        bounds = [(100 + side * level) / 200 for level in levels for side in (-1, 1)]
        shares = np.array([*bounds, *quantiles], float)
        extension.kernels.ensemble.forecast(*self._arguments, shares, len(bounds), result)

    def sample(self, draws: Array) -> Array:
        """(series, paths, steps), from standard normal draws of one step more, which it uses up."""
        extension.kernels.ensemble.sample(*self._arguments, draws)
        return draws[..., 1:]


def best_members(ensembles: Sequence[Ensemble], library: Library) -> list[str]:
    """The member of each that counts most, in words."""
    described, weights = [], networks.compiled(library)
    for ensemble in ensembles:
        model = extension.kernels.ensemble.unpack(ensemble.record, weights)
        member = model["members"][model["weights"].argmax()]
        transform, network = model["transforms"][member["transform"]], member["network"]
        steps = {
            "log": transform["log"],
            "effects": transform["effects"].size,
            "seasonal profile": transform["profiles"],
        }
        parts = ["smoother", *(name for name, is_used in steps.items() if is_used)]
        if network:
            wiring, shared = network["wiring"], library[network["wiring"]["weights"]]
            parts[0] = f"{len(shared.bias)} units{', pooled' if shared.readouts else ''}"
            if member["differences"]:
                parts.append(f"differences {member['differences']}")
            parts.append(f"lags {wiring['lags']}{', calendar' if wiring['calendar'] else ''}")
        described.append(", ".join(parts))
    return described
