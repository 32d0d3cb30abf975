"""The work that every library is given."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from echocast.dynamics import lorenz63
from scipy import sparse

COLUMNS, WASHOUT, TIKH, RHO, SIGMA_IN = 3, 50, 1e-4, 0.5, 0.3


@functools.cache
def series() -> np.ndarray:
    """10,000 rows of standardised Lorenz 63."""
    rows = lorenz63(10_000)
    return (rows - rows.mean(axis=0)) / rows.std(axis=0)


@dataclass
class Weights:
    """A random network in which each unit has exactly `links` links; dense if that is all units."""

    units: int
    links: int
    dtype: str = "float64"

    def __post_init__(self) -> None:
        rng, n = np.random.default_rng(0), self.units
        self.dense = self.links == n
        self.sources = np.array([np.sort(rng.choice(n, self.links, False)) for _ in range(n)])
        self.values = rng.normal(0, RHO / self.links**0.5, self.sources.shape).astype(self.dtype)
        starts = np.arange(n + 1) * self.links
        csr = sparse.csr_array((self.values.ravel(), self.sources.ravel(), starts), (n, n))
        self.W: Any = csr.toarray() if self.dense else csr
        self.Win = rng.uniform(-SIGMA_IN, SIGMA_IN, (n, COLUMNS)).astype(self.dtype)
        self.bias = rng.uniform(-1, 1, n).astype(self.dtype)
        self.Wout = rng.normal(0, n**-0.5, (n, COLUMNS)).astype(self.dtype)
