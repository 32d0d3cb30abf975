"""The work that every library is given."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

WASHOUT, TIKH, RHO, SIGMA_IN = 50, 1e-4, 0.5, 0.3


@functools.cache
def series(columns: int = 3, rows: int = 10_000) -> np.ndarray:
    """Standardised Lorenz 63, repeated for more rows and delayed for more columns."""
    if (columns, rows) != (3, 10_000):
        time = np.arange(rows)[:, None] + 37 * (np.arange(columns) // 3)
        return series()[time % 10_000, np.arange(columns) % 3]
    from echocast.dynamics import lorenz63

    values = lorenz63(rows)
    return (values - values.mean(axis=0)) / values.std(axis=0)


@dataclass
class Weights:
    """A random network in which each unit has exactly `links` links; dense if that is all units."""

    units: int
    links: int
    dtype: str = "float64"
    columns: int = 3

    def __str__(self) -> str:
        parts = [f"{self.units:,} units", "dense" if self.dense else f"{self.links} links"]
        parts += [f"{self.columns} columns"] * (self.columns != 3)
        return ", ".join(parts + ["float32"] * (self.dtype == "float32"))

    def __post_init__(self) -> None:
        rng, n = np.random.default_rng(0), self.units
        self.dense = self.links == n
        self.sources = np.array([np.sort(rng.choice(n, self.links, False)) for _ in range(n)])
        self.values = rng.normal(0, RHO / self.links**0.5, self.sources.shape).astype(self.dtype)
        starts = np.arange(n + 1) * self.links
        csr = sparse.csr_array((self.values.ravel(), self.sources.ravel(), starts), (n, n))
        self.W: Any = csr.toarray() if self.dense else csr
        self.Win = rng.uniform(-SIGMA_IN, SIGMA_IN, (n, self.columns)).astype(self.dtype)
        self.bias = rng.uniform(-1, 1, n).astype(self.dtype)
        self.Wout = rng.normal(0, n**-0.5, (n, self.columns)).astype(self.dtype)
