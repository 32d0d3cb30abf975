"""Forecasts the Santa Fe laser: the measured intensity of a chaotic far-infrared laser.

The series is from the Santa Fe time series competition (Weigend and Gershenfeld).
reservoirpy ships it: pip install reservoirpy
"""

import numpy as np
from echocast import EchoStateNetwork
from echocast.dynamics import valid_time
from reservoirpy.datasets import santafe_laser

intensity = santafe_laser()  # (10093, 1)
known, horizon = 8000, 100

esn = EchoStateNetwork(N_units=500)
print(esn.train(intensity[:known]).training_summary())

# Forecast from 40 points that training never saw, all in one call.
starts = np.arange(known, len(intensity) - horizon, 50)[:, None]
forecasts = esn.forecast(horizon, history=intensity[starts + np.arange(-200, 0)])
truth = intensity[starts + np.arange(horizon)]

for steps in (1, 10, horizon):
    error = np.sqrt(np.mean((forecasts - truth)[:, :steps] ** 2)) / intensity.std()
    print(f"RMS error over {steps:3} steps: {error:.3f} standard deviations")
print(f"Mean valid time: {valid_time(forecasts, truth).mean():.0f} of {horizon} steps")
