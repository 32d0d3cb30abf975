import numpy as np
import pytest
from echocast.dynamics import (
    kuramoto_sivashinsky,
    kuramoto_sivashinsky_2d,
    lorenz96,
    mackey_glass,
    rossler,
    valid_time,
)
from numpy.testing import assert_allclose, assert_array_equal


def slope(rows, dt):
    """At rows[2:-2], to fourth order."""
    return (8 * (rows[3:-1] - rows[1:-3]) - rows[4:] + rows[:-4]) / (12 * dt)


def test_rossler_solves_its_equations():
    rows = rossler(500, 0.02)
    x, y, z = rows[2:-2].T
    assert_allclose(slope(rows, 0.02), np.c_[-y - z, x + 0.2 * y, 0.2 + z * (x - 5.7)], atol=1e-2)


def test_lorenz96_solves_its_equations():
    rows = lorenz96(200, 0.005, sites=6)
    x = rows[2:-2]
    velocity = (np.roll(x, -1, 1) - np.roll(x, 2, 1)) * np.roll(x, 1, 1) - x + 8
    assert_allclose(slope(rows, 0.005), velocity, atol=1e-3)


def test_mackey_glass_solves_its_equation():
    x = mackey_glass(2000, 0.25)[:, 0]
    delayed = x[2 : -2 - 68]
    velocity = 0.2 * delayed / (1 + delayed**10) - 0.1 * x[70:-2]
    assert_allclose(slope(x, 0.25)[68:], velocity, atol=1e-5)
    assert x.std() > 0.2


def test_kuramoto_sivashinsky_solves_its_equation():
    rows = kuramoto_sivashinsky(100, 0.1, sites=64)
    u, ik = rows[2:-2], 2j * np.pi * np.fft.rfftfreq(64, 22 / 64)
    first, second, fourth = (np.fft.irfft(np.fft.rfft(u) * ik**order) for order in (1, 2, 4))
    assert_allclose(slope(rows, 0.1), -u * first - second - fourth, atol=1e-2)
    assert u.std() > 0.5


def test_kuramoto_sivashinsky_2d_solves_its_equation():
    rows = kuramoto_sivashinsky_2d(20, 0.125, length=17, sites=32).reshape(20, 32, 32)
    h, ik = rows[2:-2], 2j * np.pi * np.fft.fftfreq(32, 17 / 32)
    laplacian = ik[:, None] ** 2 + ik**2
    down, across, second, fourth = (
        np.fft.ifft2(np.fft.fft2(h) * factor).real
        for factor in (ik[:, None], ik, laplacian, laplacian**2)
    )
    velocity = -(down**2 + across**2) / 2 - second - fourth - h / 20
    assert_allclose(slope(rows, 0.125), velocity, atol=0.05)
    assert min(down.std(), across.std(), velocity.std()) > 0.1


def test_kuramoto_sivashinsky_2d_is_set_by_its_seed():
    small = {"length": 9, "sites": 9}
    rows = kuramoto_sivashinsky_2d(3, **small)
    assert rows.shape == (3, 81)
    assert_array_equal(kuramoto_sivashinsky_2d(2, **small), rows[:2])
    assert not np.allclose(kuramoto_sivashinsky_2d(3, seed=1, **small), rows)
    with pytest.raises(ValueError, match="length=30, sites must be at least 30"):
        kuramoto_sivashinsky_2d(1, sites=16)


def test_lorenz63_solves_its_equations(lorenz):
    x, y, z = lorenz[2:-2].T
    assert_allclose(
        slope(lorenz, 0.01), np.c_[10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z], atol=0.2
    )


def test_valid_time_counts_rows_before_the_first_miss():
    truth, forecast = np.zeros((3, 10, 2)), np.zeros((3, 10, 2))
    forecast[0, 4, 0], forecast[1, 2, 1], forecast[2, 5, 0] = 0.9, np.nan, 0.8
    assert_array_equal(valid_time(forecast, truth, dt=0.5, scale=2), [2, 1, 5])
    assert valid_time([1, 2, 9], [1, 2, 3]) == 2
    with pytest.raises(ValueError, match="truth has shape"):
        valid_time(forecast, truth[0])
