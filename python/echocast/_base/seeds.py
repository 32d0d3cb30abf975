"""Separate random streams from one seed, so that changing one matrix leaves the others alone."""

import enum

import numpy as np


class Purpose(enum.IntEnum):
    RECURRENT = 0
    FEEDBACK = 1
    BIAS = 2
    NOISE = 3
    SEARCH = 4
    ENSEMBLE = 5
    SMOOTHER = 6
    FOCUS = 7

    def seed(self, parent: int | None) -> int:
        """32 bits, which every library's `seed=` accepts. A parent of None gives fresh entropy."""
        return int(np.random.SeedSequence(parent, spawn_key=[self.value]).generate_state(1)[0])

    def generator(self, parent: int | None) -> np.random.Generator:
        return np.random.default_rng(self.seed(parent))
