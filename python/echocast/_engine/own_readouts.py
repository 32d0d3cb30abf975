"""The readouts that a stream has in place of its model's, and what it keeps to go on learning."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from echocast._base.checks import Array
from echocast._engine.model import Model
from echocast._engine.network import Network


class Learning(NamedTuple):
    """The first axis of each array is that of the readouts. See cpp/estimation/learner.hpp."""

    factors: Array
    pivots: Array
    floors: Array
    guides: Array  # the standardised weights at the start of the round
    sums: Array  # the loss, the count of values and the penalty, which forgetting shrinks
    counts: Array  # the rows learned, and those to pass over after a gap


def factor_starts(features: int, targets: int) -> Array:
    """Where each row of a packed factor begins, and then its size."""
    width = -(-(features + targets) // 8) * 8
    return np.append(0, (width - np.arange(features) // 8 * 8).cumsum())


@dataclass(frozen=True, eq=False)
class OwnReadouts:
    """The variants of an ensemble share one until they learn. Only shortcuts change the arrays."""

    of_member: Array  # the number of each member's readout
    Wout: Array  # (readouts, features, targets)
    extents: Array  # (readouts, 2, columns): the range of the rows that each was fitted to
    learning: Learning | None = None

    @classmethod
    def shared(cls, model: Model, Wout: Array, members: int) -> Self:
        return cls(np.zeros(members, np.int64), Wout[None], model.input_map.extent[None])

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        learning = None
        if any(name in arrays for name in Learning._fields):
            learning = Learning(*(arrays[name] for name in Learning._fields))
        return cls(arrays["of_member"], arrays["Wout"], arrays["extents"], learning)

    def arrays(self) -> dict[str, Array]:
        own = {"of_member": self.of_member, "Wout": self.Wout, "extents": self.extents}
        return own | (self.learning._asdict() if self.learning else {})

    def layout(self, network: Network, members: int) -> dict[str, tuple[int, ...]]:
        """The shape that each of `arrays` must have."""
        count, features, targets = len(self.Wout), network.features, network.input_map.targets
        shapes = {
            "of_member": (members,),
            "Wout": (count, features, targets),
            "extents": (count, 2, network.input_map.columns),
            "factors": (count, int(factor_starts(features, targets)[-1])),
            "pivots": (count, features),
            "floors": (count, features),
            "guides": (count, features, targets),
            "sums": (count, 3),
            "counts": (count, 2),
        }
        return {name: shapes[name] for name in self.arrays()}

    def copy(self) -> Self:
        return self.from_arrays({name: array.copy() for name, array in self.arrays().items()})

    def select(self, members: Array) -> Self:
        used, of_member = np.unique(self.of_member[members], return_inverse=True)
        return replace(self.picked(used), of_member=of_member.astype(np.int64))

    def picked(self, readouts: Array) -> Self:
        """With a copy of each of those readouts, and a member for each."""
        learning = self.learning and Learning(*(each[readouts] for each in self.learning))
        members = np.arange(len(readouts), dtype=np.int64)
        return type(self)(members, self.Wout[readouts], self.extents[readouts], learning)

    def in_model(self, model: Model) -> Model:
        """The model with these readouts."""
        extent = np.array([self.extents[:, 0].min(axis=0), self.extents[:, 1].max(axis=0)])
        Wout = self.Wout[0] if len(self.Wout) == 1 else self.Wout[self.of_member]
        return replace(model, readout=model.network.readout(Wout, extent))
