"""The keywords of EchoStateNetwork: those of training, and those that describe the data."""

from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Annotated, Self

import numpy as np

from echocast._base import checks, rules
from echocast._base.rules import Flag, optional
from echocast._fit.options import CHOSEN_UNLESS_GIVEN, TrainingOptions, distinct
from echocast.weights.initializers import recurrent_from

MAX_LAG = 1_000_000


def parameter_table(name: str, value: object) -> tuple[tuple[float, ...], ...]:
    table = np.atleast_2d(checks.real_array(name, value))
    if table.ndim > 2 or not table.size:
        raise ValueError(
            f"{name} has shape {table.shape}. Give (N_param, L), with a column for each series."
        )
    return tuple(map(tuple, checks.finite(name, table, 1e100).tolist()))


@dataclass(frozen=True)
class Settings(TrainingOptions):
    N_dim: Annotated[int | None, optional(rules.input_count)] = None
    verbose: Flag = False
    t_train: Annotated[float | None, optional(rules.positive)] = None
    t_test: Annotated[float | None, optional(rules.non_negative)] = None
    lags: Annotated[tuple[int, ...], distinct(partial(rules.count, high=MAX_LAG))] = (1,)
    observed_idx: Annotated[tuple[int, ...] | None, optional(distinct(checks.integer))] = None
    input_parameters: Annotated[tuple[tuple[float, ...], ...] | None, optional(parameter_table)] = (
        None
    )

    # No keyword: the network was saved with a validation_metric, which a file cannot hold.
    metric_was_lost: bool = False
    # No keyword: other libraries' keywords and their plain values, which a higher layer reads.
    others: tuple[tuple[str, object], ...] = ()

    def changed(self, **keywords: object) -> Self:
        """A copy with the keywords checked and applied."""
        checks.known_keywords("EchoStateNetwork", keywords, KEYWORDS)
        if "topology" in keywords:
            specs = keywords.get("recurrent_initializer"), keywords.pop("topology")
            keywords["recurrent_initializer"] = recurrent_from(*specs)
        if "validation_metric" in keywords:
            keywords["metric_was_lost"] = False
        keywords["given"] = [key for key in CHOSEN_UNLESS_GIVEN if key in (*keywords, *self.given)]
        result = replace(self, **rules.checked(Settings, rules.checked(TrainingOptions, keywords)))
        result._require_features()
        return result

    def _require_features(self) -> None:
        is_quadratic = self.readout_features == "quadratic"
        if not (self.N_units or is_quadratic):
            raise ValueError(
                "N_units must be at least 1, got 0. For an NVAR, which has no reservoir, give "
                'readout_features="quadratic" too.'
            )
        if is_quadratic and not self.readout_input:
            raise ValueError(
                'readout_features="quadratic" multiplies the inputs, which readout_input=False '
                "keeps from the readout. Leave one of the two out."
            )

    def observed(self, columns: int) -> tuple[int, ...]:
        """The columns that the reservoir reads, out of that many."""
        for column in self.observed_idx or ():
            checks.integer(
                f"With {columns} column(s), each of observed_idx", column, 0, columns - 1
            )
        return self.observed_idx or tuple(range(columns))

    def inputs(self, columns: int, exog_columns: int) -> int:
        """The length of u."""
        lagged = len(self.lags) * len(self.observed(columns))
        return lagged + exog_columns + len(self.input_parameters or ())


_NO_KEYWORDS = ("given", "metric_was_lost", "others")
KEYWORDS = (*(f.name for f in fields(Settings) if f.name not in _NO_KEYWORDS), "topology")
