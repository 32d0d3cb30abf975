"""Data, timing and scoring shared by the four scripts. Imports neither package."""

import json
import sys
import time

import numpy as np
from scipy.integrate import solve_ivp

LYAPUNOV_TIME = 1 / 0.906  # at Rayleigh number 28; the unit for the other values too
TOLERANCE = 0.2


def seed_argument(default):
    """The network's seed. The data never depend on it."""
    return int(sys.argv[1]) if len(sys.argv) > 1 else default


def record(lyapunov_times, dt, noise, rayleigh=28.0, seed=0):
    """Return (clean, measured), each (steps, 3), after ten Lyapunov times of spin-up."""

    def velocity(_, s):
        return 10 * (s[1] - s[0]), s[0] * (rayleigh - s[2]) - s[1], s[0] * s[1] - 8 * s[2] / 3

    skip = int(10 * LYAPUNOV_TIME / dt)
    times = dt * np.arange(skip + lyapunov_times * int(LYAPUNOV_TIME / dt))
    path = solve_ivp(velocity, (0, times[-1]), np.ones(3), t_eval=times, rtol=1e-9, atol=1e-12)
    clean = path.y.T[skip:]
    return clean, np.random.default_rng(seed).normal(clean, noise * clean.std(axis=0))


def starts(rows, span, count=20):
    """Evenly spaced first rows of windows of `span` rows."""
    return np.linspace(0, rows - span, count).astype(int)


def valid_time(forecast, truth, spread, dt):
    """Lyapunov times until the RMS error, in units of `spread`, passes TOLERANCE or is NaN."""
    close = np.sqrt(np.mean(((forecast - truth) / spread) ** 2, axis=1)) <= TOLERANCE
    return float(np.cumprod(close).sum() * dt / LYAPUNOV_TIME)


class Report:
    """Adds up the time spent in its `with` blocks and holds the mean horizons."""

    def __init__(self):
        self.seconds = 0.0
        self.horizons = {}

    def __enter__(self):
        self.began = time.perf_counter()

    def __exit__(self, *_):
        self.seconds += time.perf_counter() - self.began

    def add(self, case, times):
        self.horizons[case] = round(float(np.mean(times)), 3)
        print(f"{case}: valid for {self.horizons[case]} Lyapunov times ({len(times)} starts)")

    def finish(self):
        print(json.dumps({"search_seconds": round(self.seconds, 4), "horizons": self.horizons}))
