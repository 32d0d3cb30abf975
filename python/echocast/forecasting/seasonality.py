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


Seasons = tuple[Season, ...]  # shortest first


class Stretch(NamedTuple):
    """The calendar of some positions."""

    clocks: Array  # (seasons, positions): how many of each season have passed
    days: Array | None  # for each: the day's number, its weekday, and then its codes or -1
    holidays: Array | None  # how many fall in each, where they serve as a covariate


class Calendar(Protocol):
    @property
    def counts_holidays(self) -> bool:
        """Whether its stretches have `holidays`."""

    @property
    def lull(self) -> int:
        """Fewer steps of zeros than this may be a break, and no end."""

    def is_slow(self, rows: int) -> bool:
        """Whether its steps are about a month or longer, as far as can be told."""

    def seasons(self, rows: int) -> Seasons:
        """Those that its frequency suggests for so many rows."""

    def cycle(self, seasons: Seasons, rows: int) -> int:
        """The steps between rows that are alike but for events: a week, where there is one."""

    def phase(self, season: Season, position: int) -> float:
        """On a clock that all series of this frequency share."""

    def stretch(self, seasons: Seasons, start: int, stop: int) -> Stretch: ...
