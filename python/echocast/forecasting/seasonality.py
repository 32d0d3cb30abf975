"""What the models need to know of a series' times."""

from functools import partial
from typing import Annotated, NamedTuple, Protocol

from echocast._base import checks
from echocast._base.checks import Array
from echocast._base.rules import Whole


class Season(NamedTuple):
    period: Annotated[float, partial(checks.number, low=1, high=1e15)]  # in steps
    microseconds: Whole = 0  # its length on the local clock, or 0 if it just counts steps

    @property
    def lag(self) -> int:
        return round(self.period)


class Calendar(Protocol):
    def seasons(self, rows: int) -> list[Season]:
        """Those that its frequency suggests for so many rows, shortest first."""

    def clocks(self, seasons: list[Season], start: int, stop: int) -> Array:
        """(seasons, positions): how many of each season have passed."""
