"""Attributes, copies and text."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import dense, network, waves


def test_weights_have_the_documented_shapes_and_scale():
    esn = network(lags=[1, 2]).train(waves(), exog=waves(columns=1))
    assert (esn.N_dim, esn.N_dim_in, esn.Win.shape, esn.Wout.shape) == (2, 5, (60, 6), (66, 2))
    assert_allclose(np.abs(np.linalg.eigvals(dense(esn.W))).max(), 1)
    assert esn.sigma_in * esn.bias_in == pytest.approx(1)
    assert esn.Win.all()


def test_assigning_before_training_takes_effect():
    esn = network()
    esn.rho, esn.N_units = 0.1, 33
    assert_array_equal(esn.train(waves()).Wout, network(rho=0.1, N_units=33).train(waves()).Wout)


@pytest.mark.parametrize("name", ["rho", "N_units", "lags", "W", "Win", "trained", "rh0"])
def test_assigning_after_training_raises(name):
    with pytest.raises(AttributeError, match=name):
        setattr(network().train(waves()), name, 1)


def test_weights_cannot_be_changed_in_place():
    esn = network().train(waves())
    for weights in esn.W.data, esn.Win, esn.Wout, esn.norm:
        with pytest.raises(ValueError, match="read-only"):
            weights[0] = 0


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda esn: esn.copy(n_threads=1)])
def test_copies_are_independent(duplicate):
    esn = network().train(waves())
    before, other = esn.forecast(9), duplicate(esn)
    assert_array_equal(other.forecast(9), before)
    other.Wout = 0 * other.Wout
    assert_allclose(other.forecast(9), 0, atol=1e-14)
    assert_array_equal(esn.forecast(9), before)
    assert not esn.copy(rho=0.1).trained


def test_a_prescaled_builder_ignores_rho_and_says_so():
    with pytest.warns(UserWarning, match="rho=0.5 is ignored"):
        esn = network(topology=("signed_permutation", {"gain": 0.3})).train(waves())
    assert_allclose(np.abs(esn.rho * esn.W.data), 0.3)


def test_summary_and_repr(capsys):
    esn = network(leak_rate=0.5, verbose=True)
    assert "N_units=60" in repr(esn)
    assert "untrained" in repr(esn)
    summary = esn.train(waves()).training_summary()
    assert summary in capsys.readouterr().out
    assert "549 rows" in summary
    assert "leak_rate=0.5" in summary
    assert "\n" not in summary
    assert "leak_rate" not in network().train(waves()).training_summary()
    assert capsys.readouterr() == ("", "")
