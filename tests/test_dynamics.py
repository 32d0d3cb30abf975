import numpy as np
import pytest
from echocast.dynamics import valid_time
from numpy.testing import assert_allclose, assert_array_equal


def test_lorenz63_solves_its_equations(lorenz):
    x, y, z = lorenz[2:-2].T
    slope = (8 * (lorenz[3:-1] - lorenz[1:-3]) - lorenz[4:] + lorenz[:-4]) / 0.12
    assert_allclose(slope, np.c_[10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z], atol=0.2)


def test_valid_time_counts_rows_before_the_first_miss():
    truth, forecast = np.zeros((3, 10, 2)), np.zeros((3, 10, 2))
    forecast[0, 4, 0], forecast[1, 2, 1], forecast[2, 5, 0] = 0.9, np.nan, 0.8
    assert_array_equal(valid_time(forecast, truth, dt=0.5, scale=2), [2, 1, 5])
    assert valid_time([1, 2, 9], [1, 2, 3]) == 2
    with pytest.raises(ValueError, match="truth has shape"):
        valid_time(forecast, truth[0])
