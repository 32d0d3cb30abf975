"""Draws fields.png, the picture in fields.md."""

from pathlib import Path

from echocast import EchoStateNetwork
from echocast.dynamics import kuramoto_sivashinsky
from echocast.plots import plot_forecast

EXPONENT = 0.092  # the largest Lyapunov exponent at this length

data = kuramoto_sivashinsky(20_650, length=100, sites=128)
forecast = EchoStateNetwork(dt=0.25).train(data[:20_000]).forecast(650)
figure = plot_forecast(forecast, data[20_000:], dt=0.25 * EXPONENT, threshold=0.5)
figure.axes[2].set_xlabel("Lyapunov times since the start of the forecast")
figure.set_size_inches(10, 5)
figure.savefig(Path(__file__).with_suffix(".png"), dpi=80)
