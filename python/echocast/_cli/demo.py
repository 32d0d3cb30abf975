"""Trains on Lorenz 63 and reports how far and how fast the network forecasts."""

import time

import numpy as np

from echocast._base.extension import ISA
from echocast.dynamics import LORENZ63_EXPONENT, lorenz63, valid_time
from echocast.network import EchoStateNetwork

_DT = 0.01
_TRAINING_ROWS, _HISTORY_ROWS, _HORIZON, _STARTS, _SPACING = 20_000, 100, 4_000, 10, 300
_LONG_RUN = 1_000_000


def run() -> None:
    print("Integrating Lorenz 63...", flush=True)
    series = lorenz63(_TRAINING_ROWS + _STARTS * _SPACING + _HORIZON, _DT)
    data = series[:_TRAINING_ROWS]

    began = time.perf_counter()
    esn = EchoStateNetwork(N_units=500, dt=_DT, rho=0.05, sigma_in=0.3, tikh=1e-22).train(data)
    print(f"Trained in {time.perf_counter() - began:.2f} s: {esn.training_summary()}")

    starts = _TRAINING_ROWS + _SPACING * np.arange(_STARTS)[:, None]
    forecasts = esn.forecast(_HORIZON, history=series[starts + np.arange(-_HISTORY_ROWS, 0)])
    truth = series[starts + np.arange(_HORIZON)]
    horizons = valid_time(forecasts, truth, _DT * LORENZ63_EXPONENT, scale=data.std(axis=0))
    print(f"Valid time: {np.mean(horizons):.1f} Lyapunov times (mean of {_STARTS} unseen starts)")

    began = time.perf_counter()
    esn.forecast(_LONG_RUN)
    rate = _LONG_RUN / (time.perf_counter() - began)
    print(f"Closed loop: {rate:,.0f} steps per second ({ISA} kernels)")
