import io

import matplotlib
import numpy as np
import pytest
from echocast.plots import plot_forecast, plot_long_run, pyplot
from support import waves

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot().close("all")


def rendered(figure):
    figure.savefig(io.BytesIO(), format="png")
    return figure


def test_the_valid_time_is_marked():
    forecast = waves(100)
    forecast[40:] = np.nan
    top = rendered(plot_forecast(forecast, waves(100), dt=0.5, names=[r"$\bad{$", "b"])).axes[0]
    assert top.get_title("left") == "Valid time: 20"
    assert list(top.lines[-1].get_xdata()) == [20, 20]


def test_an_ensemble_of_one_column():
    truth = waves(50)[:, 0]
    (axis,) = rendered(plot_forecast(np.stack([truth] * 4), truth)).axes
    assert axis.get_title("left") == "Valid time: at least 50"
    with pytest.raises(ValueError, match="same rows and columns"):
        plot_forecast(truth[:9], truth)


@pytest.mark.parametrize("columns", [1, 2, 5])
def test_a_long_run_and_its_data_share_a_spectrum(columns):
    data = waves(4000, columns)
    figure = rendered(plot_long_run(data[::4], data, dt=0.1, every=4, names=[r"$\bad{$"]))
    assert len(figure.axes) == 1 + 2 * min(columns, 3)
    for line in figure.axes[2].lines:
        assert line.get_xdata()[line.get_ydata().argmax()] == pytest.approx(1 / np.pi, rel=0.03)
