"""Chaotic series to train and test on."""

import numpy as np

from echocast import rules
from echocast.checks import Array

LORENZ63_EXPONENT = 0.9056


def lorenz63(n_rows: int, dt: float = 0.01, seed: int | None = 0) -> Array:
    """(n_rows, 3) on the Lorenz attractor (σ 10, ρ 28, β 8/3), integrated to 1e-13."""
    from scipy.integrate import solve_ivp

    def velocity(_: float, state: Array) -> tuple[float, float, float]:
        x, y, z = state.tolist()
        return 10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z

    times = 30 + rules.positive("dt", dt) * np.arange(rules.count("n_rows", n_rows))
    start = np.random.default_rng(rules.seed("seed", seed)).normal([1, 1, 20])
    path = solve_ivp(velocity, (0, times[-1]), start, "DOP853", times, rtol=1e-13, atol=1e-13)
    return np.ascontiguousarray(path.y.T)
