"""Draws lorenz.png, the picture in the README."""

from pathlib import Path

from echocast import EchoStateNetwork
from echocast.dynamics import LORENZ63_EXPONENT, lorenz63
from echocast.plots import plot_forecast

data = lorenz63(53_500)
forecast = EchoStateNetwork(N_units=500).train(data[:50_000]).forecast(3500)
figure = plot_forecast(forecast, data[50_000:], dt=0.01 * LORENZ63_EXPONENT, names="xyz")
figure.axes[-1].set_xlabel("Lyapunov times since the start of the forecast")
figure.set_size_inches(10, 3.4)
figure.savefig(Path(__file__).with_suffix(".png"), dpi=100)
