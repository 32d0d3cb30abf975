import io

import matplotlib
import numpy as np
import pandas as pd
import pytest
from echocast.plots import plot_forecast, plot_long_run, pyplot
from fields.reference import field, rows_for, untrained
from numpy.testing import assert_allclose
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


def pictures(figure):
    """Each image as (time, site), with NaN where nothing is drawn."""
    return [image.get_array().filled(np.nan).T for axis in figure.axes for image in axis.images]


def test_a_field_is_drawn_as_truth_forecast_and_error():
    truth = field(40, 16)
    forecast = 10 + 0.9 * (truth - 10)
    forecast[30:] = np.nan
    figure = rendered(plot_forecast(forecast, truth, dt=0.5))
    assert_allclose(pictures(figure), [truth, forecast, forecast - truth])
    top, middle, bottom = (axis.images[0] for axis in figure.axes[:3])
    assert top.get_clim() == middle.get_clim()
    assert sum(bottom.get_clim()) == 0
    assert list(top.get_extent()) == [0.25, 20.25, -0.5, 15.5]
    assert figure.axes[0].get_title("left") == "Valid time: 15"


@pytest.mark.parametrize(
    ("truth", "options", "count"),
    [
        (field(9, 15), {}, 0),
        (field(9, 4), {"field": True}, 3),
        (field(9, 16), {"field": False}, 0),
        (field(9, 16), {"names": list("abcdefghijklmnop")}, 0),
        (pd.DataFrame(field(9, 16), columns=list("abcdefghijklmnop")), {}, 0),
        (pd.DataFrame(field(9, 16)), {}, 3),
        (np.ones((1, 16)), {"scale": 1}, 3),
    ],
)
def test_what_counts_as_a_field(truth, options, count):
    assert len(pictures(plot_forecast(truth, truth, **options))) == count


def test_of_a_grid_and_an_ensemble_the_middle_row_of_the_mean_is_drawn():
    truth = field(20)
    figure = plot_forecast(np.stack([truth + 0.1, truth + 0.3]), truth, grid_shape=(3, 4))
    assert_allclose(pictures(figure)[0], truth[:, 4:8])
    assert_allclose(pictures(figure)[2], 0.2)
    with pytest.raises(ValueError, match=r"grid_shape.*16 sites.*12 columns"):
        plot_forecast(truth, truth, grid_shape=(4, 4))


@pytest.mark.parametrize(("kind", "count"), [("ring", 3), ("cylinder", 3), ("nvar", 0)])
def test_training_draws_the_test_rows(kind, count):
    rows = rows_for(kind)
    esn = untrained(kind, tikh=None, t_test=10).train(rows, plot_training=True)
    drawn = pictures(rendered(pyplot().gcf()))
    assert len(drawn) == count
    if kind == "ring":
        assert_allclose(drawn[0], rows[-10:])
        assert_allclose(drawn[1], esn.forecast(10, rows[:-10]).clip(drawn[0].min(), drawn[0].max()))
