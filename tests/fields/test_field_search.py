"""The search on fields and feature maps, and the layout that it finds unasked."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from echocast import EchoStateNetwork
from echocast.dynamics import kuramoto_sivashinsky_2d, lorenz96
from fields.reference import NVAR, RING, Reference, field, rms, rows_for, untrained
from numpy.testing import assert_allclose, assert_array_equal

SOME = ["ring", "own", "torus", "nvar ring", "squared", "nvar"]
# Neither takes a choice of layout away.
QUICK = {"N_func_evals": 3, "n_threads": 1}


def searching(kind, **changes):
    unset = {"rho": None, "sigma_in": None, "tikh": None, "N_func_evals": 3}
    return untrained(kind, **unset | changes)


def halves(rows):
    return [(np.arange(rows // 2), np.arange(rows // 2, rows))]


@pytest.fixture(scope="module")
def ring():
    return lorenz96(520, sites=16)


@pytest.fixture(scope="module")
def found(ring):
    return EchoStateNetwork(dt=0.02, n_threads=1).train(ring[:500])


@pytest.mark.parametrize("kind", SOME)
@pytest.mark.parametrize("strategy", ["recycle", "single_shot", "walk_forward", "k_fold", halves])
def test_every_strategy_gives_a_good_model(kind, strategy):
    rows = rows_for(kind, 310)
    esn = searching(kind).train(rows[:300], validation_strategy=strategy)
    assert np.isfinite(esn.bo_results["fun"])
    assert rms(esn.forecast(10) - rows[300:]) < 0.25 * rms(rows[299] - rows[300:])


@pytest.mark.parametrize("kind", SOME)
def test_the_chosen_values_give_the_same_model_without_a_search(kind):
    rows = rows_for(kind)
    esn = searching(kind).train(rows)
    names = ["tikh", "noise"] + ["rho", "sigma_in", "bias_in", "leak_rate"] * bool(esn.N_units)
    again = untrained(
        kind, denoise=esn.denoise, **{name: getattr(esn, name) for name in names}
    ).train(rows)
    assert_allclose(again.forecast(5), esn.forecast(5), atol=1e-6)


@pytest.mark.parametrize("kind", ["ring", "own", "quadratic"])
def test_seeds_an_executor_and_threads(kind):
    rows = rows_for(kind)
    esn = searching(kind).train(rows, n_seeds=2)
    assert set(esn.seed_scores) == {0, 1}
    assert esn.seed == min(esn.seed_scores, key=esn.seed_scores.get)
    with ThreadPoolExecutor(2) as pool:
        pooled = searching(kind).train(rows, n_seeds=2, executor=pool)
    for other in pooled, searching(kind, n_threads=2).train(rows, n_seeds=2):
        assert other.seed_scores == esn.seed_scores
        assert_array_equal(other.Wout, esn.Wout)


@pytest.mark.parametrize("kind", ["ring", "own", "torus", "nvar"])
def test_a_metric_sees_whole_rows_in_the_units_of_the_data(kind):
    rows, seen = rows_for(kind), []

    def metric(forecast, truth):
        seen.append((forecast.shape, truth.copy()))
        return rms(forecast - truth)

    esn = searching(kind, validation_metric=metric).train(rows)
    assert esn.bo_results["fun"] < rows.std()
    assert all(shape == truths.shape for shape, truths in seen)
    for truth in seen[0][1]:
        start = np.abs(rows - truth[0]).sum(axis=1).argmin()
        assert_allclose(truth, rows[start : start + len(truth)])


@pytest.mark.parametrize("kind", ["ring", "own", "nvar"])
@pytest.mark.filterwarnings("ignore:Every candidate blew up")
def test_a_search_with_everything_else(kind, rng):
    rows = [rows_for(kind, length, seed) for seed, length in enumerate([401, 301])]
    exog = [rng.normal(size=(len(each), 1)) for each in rows]
    keywords = {"input_parameters": [[1, 2]], "lags": [1, 2], "upsample": 2, "dtype": "float32"}
    esn = searching(kind, **keywords, t_test=20, N_func_evals=6)
    esn.train(rows, exog, validation_strategy="k_fold")
    forecast = esn.forecast(3, exog=np.zeros((6, 1)))
    truth = rows_for(kind, 407)[402::2]
    assert rms(forecast[0] - truth) < 0.5 * rms(rows[0][-1] - truth)


def test_a_ring_is_found_and_reported(found, ring):
    assert (found.periodic, found.shared, found.N_patches) == (True, True, 16 // found.patch_size)
    assert found.halo >= 2
    for words in "act locally", f"patch_size={found.patch_size}", f"halo={found.halo}":
        assert words in found.training_summary()
    assert rms(found.forecast(20) - ring[500:]) < 0.1 * ring.std()


def test_a_found_layout_is_an_ordinary_one(found, ring):
    history = ring[-found.rows_to_settle - 1 :]
    assert_allclose(found.forecast(2, history), Reference(found).forecast(2, history), atol=1e-5)
    assert found.forecast(2, np.tile(history, 2)).shape == (2, 32)
    for esn in found, found.resized(32):
        other = pickle.loads(pickle.dumps(esn))
        assert other.training_summary() == esn.training_summary()
        assert (other.patch_size, other.halo, other.N_r) == (esn.patch_size, esn.halo, esn.N_r)


def test_a_found_layout_does_not_outlive_its_data(found):
    esn = found.copy().train(field(150, 2))
    assert (esn.patch_size, esn.halo, esn.N_patches) == (None, None, 1)


@pytest.mark.parametrize(
    "keywords",
    [
        {"N_units": 100},
        {"rho": 0.5},
        {"sigma_in": 0.1},
        {"tikh": 1e-3},
        {"observed_idx": range(8)},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:Every candidate blew up", "ignore:No skill")
def test_a_caller_who_fixes_something_keeps_one_reservoir(keywords, ring):
    esn = EchoStateNetwork(**QUICK, **keywords, denoise=False).train(ring[:200])
    assert (esn.N_patches, esn.N_r, esn.patch_size) == (1, esn.N_units, None)
    assert "patch" not in esn.training_summary()


@pytest.mark.parametrize("table", ["unrelated", "common cause", "narrow", "shuffled"])
@pytest.mark.filterwarnings("ignore:No skill")
def test_other_tables_keep_one_reservoir(table, ring, rng):
    time, noise = np.arange(200)[:, None], rng.normal(0, 0.1, (200, 16))
    rows = {
        "unrelated": np.sin(time / rng.uniform(2, 9, 16) + rng.uniform(0, 6, 16)) + noise,
        "common cause": np.sin(time / 5) * rng.uniform(1, 2, 16) + noise,
        "narrow": ring[:200, :15],
        "shuffled": ring[:200, rng.permutation(16)],
    }[table]
    assert EchoStateNetwork(**QUICK, denoise=False).train(rows).N_patches == 1


def test_the_layout_found_does_not_depend_on_the_units(ring):
    plain, scaled = (
        EchoStateNetwork(**QUICK, denoise=False).train(rows)
        for rows in (ring[:200], 1e6 + 1e4 * ring[:200])
    )
    assert plain.N_patches == scaled.N_patches > 1
    assert_allclose((scaled.forecast(5) - 1e6) / 1e4, plain.forecast(5), atol=1e-5)


def test_half_of_a_ring_is_found_not_to_wrap_round():
    esn = EchoStateNetwork(**QUICK, denoise=False).train(lorenz96(300, sites=32)[:, :16])
    assert esn.N_patches > 1
    assert not esn.periodic


@pytest.mark.filterwarnings("ignore:No skill")
def test_a_stuck_sensor_in_a_ring_stays_constant(ring):
    rows = np.where(np.arange(16) == 3, 1.0, ring[:300])
    assert_allclose(EchoStateNetwork(**QUICK, denoise=False).train(rows).forecast(5)[:, 3], 1)


def test_what_is_given_of_a_layout_is_kept(ring):
    small = QUICK | {"N_units": 40, "N_wash": 10}
    esn = EchoStateNetwork(**small, patch_size=4).train(ring[:200])
    assert (esn.patch_size, esn.periodic, esn.shared, esn.N_units) == (4, True, True, 40)
    assert esn.halo >= 1
    assert "act locally" not in esn.training_summary()
    esn = EchoStateNetwork(**small, halo=3, periodic=False, shared=True).train(ring[:200])
    assert (esn.halo, esn.periodic, esn.shared) == (3, False, True)


def test_a_grid_shape_is_enough_for_a_flame_front():
    rows = kuramoto_sivashinsky_2d(130, length=12, sites=12)
    esn = EchoStateNetwork(**QUICK, grid_shape=(12, 12), N_units=60, N_wash=10).train(rows[:120])
    assert (esn.periodic, esn.shared) == (True, True)
    assert rms(esn.forecast(10) - rows[120:]) < 0.5 * rms(rows[119] - rows[120:])


def test_a_local_nvar_needs_no_hyperparameters(ring):
    esn = EchoStateNetwork(**NVAR | RING, n_threads=1).train(ring[:500])
    assert rms(esn.forecast(5) - ring[500:505]) < 0.05 * ring.std()
    assert not any(name in esn.training_summary() for name in ("rho", "sigma_in"))


def test_variables_that_take_turns_share_a_patch():
    rows = lorenz96(330, sites=12)
    both = np.stack([rows, np.tanh(rows / 4) * 5], axis=2).reshape(len(rows), -1)
    esn = EchoStateNetwork(halo=6, **QUICK).train(both[:300])
    assert esn.shared
    assert esn.patch_size % 2 == 0


def test_a_clock_beside_a_field_shares_no_weights(ring):
    table = np.column_stack([0.02 * np.arange(300), ring[:300]])
    assert not EchoStateNetwork(halo=3, **QUICK).train(table).shared


def test_one_reservoir_stays_where_it_is_exact():
    assert EchoStateNetwork(n_threads=1).train(field(300, 16, noise=0)).patch_size is None


def test_a_wider_table_is_a_longer_ring_only_if_its_names_say_so():
    def table(sites):
        return pd.DataFrame(field(100, sites)).add_prefix("site ")

    esn = untrained().train(table(12))
    assert esn.forecast(3, table(24)).shape == (3, 24)
    assert esn.forecast(3, table(12).assign(hour=1.0, day=2.0)).shape == (3, 12)


def test_a_masked_site_keeps_its_value_and_ties_the_field_to_its_size():
    rows = field()
    rows[:, 5] = 0
    esn = untrained().train(rows)
    for same in esn, esn.resized(12):
        assert_allclose(same.forecast(20, rows)[:, 5], 0, atol=1e-12)
    assert_allclose(esn.stream().ensemble(19, noise=0.1).forecast(5)[..., 5], 0, atol=1e-12)
    assert not esn.jacobian(rows[:1].T, np.zeros((esn.N_r, 1)))[5].any()
    with pytest.raises(ValueError, match=r"constant columns \[5\]"):
        esn.forecast(1, field(100, 24))
