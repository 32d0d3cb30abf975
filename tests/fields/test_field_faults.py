"""Faults that users of other libraries have met, and what is refused."""

import multiprocessing
import tracemalloc
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from echocast import DivergenceError, EchoStateNetwork, NotTrainedError
from fields.reference import (
    NVAR,
    Reference,
    columns_of,
    field,
    rms,
    rows_for,
    trained,
    untrained,
)
from numpy.testing import assert_allclose, assert_array_equal
from support import run_python

SOME = ["ring", "own line", "torus", "quadratic ring", "squared", "nvar"]
some_kinds = pytest.mark.parametrize("kind", SOME)


@some_kinds
def test_a_ramp_goes_on_from_the_right_row(kind):
    ramp = (np.arange(303.0)[:, None] + np.arange(columns_of(kind))) % 7
    size = {"lags": [1, 2, 3]} if kind == "nvar" else {"N_units": 60, "sigma_in": 1}
    esn, history = untrained(kind, **size, tikh=1e-8).train(ramp[:298]), ramp[:298]
    stream = esn.stream(history[:-9]).observe(history[-9:])
    paths = [esn.forecast(5), esn.forecast(5, history), *esn.forecast(5, [history, history[7:]])]
    for rows in *paths, stream.advance(5), esn.forecast(5, pd.DataFrame(history)):
        assert_allclose(rows[:, 0], [4, 5, 6, 0, 1], atol=1e-3)
        assert_allclose(rows, ramp[298:], atol=1e-3)


@some_kinds
def test_a_shorter_forecast_is_a_prefix(kind):
    esn = trained(kind)
    for steps in 0, 1, 2, 50:
        assert_array_equal(esn.forecast(steps), esn.forecast(60)[:steps], strict=True)


@some_kinds
def test_a_covariate_acts_on_its_own_row(kind, rng):
    x, rows = rng.normal(size=400), rng.normal(size=(400, columns_of(kind)))
    for at in range(1, 400):
        rows[at] = 0.5 * rows[at - 1] + 2 * x[at]
    esn, spike = untrained(kind, tikh=1e-6).train(rows, x), np.eye(8)[5]
    jump = esn.forecast(8, exog=spike) - esn.forecast(8, exog=0 * spike)
    assert_allclose(jump.T, [[0, 0, 0, 0, 0, 2, 1, 0.5]] * esn.N_dim, atol=1e-2)
    with pytest.raises(ValueError, match="exog"):
        esn.forecast(9, exog=spike)


@some_kinds
def test_series_do_not_leak_into_each_other(kind):
    esn, B = trained(kind), rows_for(kind, 40, seed=1)
    A = rows_for(kind, 55, seed=2)
    A[:10] *= 1000
    assert_array_equal(esn.forecast(1, [A, B])[1], esn.forecast(1, B))
    assert_array_equal(esn.forecast(1, [B, A])[0], esn.forecast(1, B))


def test_the_state_of_one_patch_is_refused_with_both_shapes():
    esn = trained()
    for call in esn.step, esn.jacobian:
        with pytest.raises(ValueError, match=r"(?s)(?=.*\(15, 1\))(?=.*\b90\b)"):
            call(np.ones((12, 1)), np.zeros((15, 1)))


@pytest.mark.parametrize(
    "other",
    [
        lambda: trained("own"),
        lambda: trained(periodic=False),
        lambda: trained().resized(18),
        lambda: trained("torus"),
    ],
)
def test_the_state_of_another_layout_is_refused(other):
    stream = trained().stream()
    state = other().stream(field(40, other().N_dim)).state
    with pytest.raises(ValueError, match=r"another model|shape"):
        stream.state = state


def test_the_state_of_a_grid_of_another_shape_is_refused():
    wide, tall = trained("torus").resized((4, 6)), trained("torus").resized((6, 4))
    with pytest.raises(ValueError, match="another model"):
        tall.stream(state=wide.stream(field(40, 24)).state)


@some_kinds
def test_divergence_names_the_member_and_the_step(kind):
    esn = trained(kind).copy()
    esn.Wout = esn.Wout * np.r_[np.full(len(esn.Wout) - 1, 30), 1][:, None]
    stream = esn.stream().ensemble(2)
    with pytest.raises(DivergenceError, match=r"(?i)member.* 0\b.*step|step.*member.* 0\b"):
        stream.advance(500)
    assert set(stream.diverged) == {0, 1}
    assert esn.stream().health().diverged


def test_one_site_that_blows_up_is_noticed():
    esn = trained("own").copy()
    Wout = esn.Wout.copy()
    Wout[:, 11] = 0
    Wout[15 + 3, 11] = 3 * esn.norm[11]
    esn.Wout = Wout
    with pytest.raises(DivergenceError):
        esn.forecast(100)


def noisy_forecast(kind):
    return untrained(kind, noise=0.01, seed=3, n_threads=2).train(rows_for(kind)).forecast(3)


def test_a_seed_gives_the_same_in_a_new_process_and_spares_the_global_generator():
    script = """
        import numpy as np
        from fields.test_field_faults import SOME, noisy_forecast
        np.random.seed(1)
        print([noisy_forecast(kind).tolist() for kind in SOME])
        assert np.random.rand() == np.random.RandomState(1).rand()
    """
    assert run_python(script) == str([noisy_forecast(kind).tolist() for kind in SOME])
    assert not np.array_equal(trained(seed=1).Win, trained().Win)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", ["threads", "fork", "spawn"])
def test_parallel_fits_after_a_threaded_run(method):
    if method not in ["threads", *multiprocessing.get_all_start_methods()]:
        pytest.skip(f"no {method} on this platform")
    serial = [noisy_forecast(kind) for kind in SOME[:4]]
    if method == "threads":
        pool = ThreadPoolExecutor(4)
    else:
        pool = ProcessPoolExecutor(1, multiprocessing.get_context(method))
    with pool:
        assert_array_equal(list(pool.map(noisy_forecast, SOME[:4], timeout=100)), serial)


def test_threads_share_one_network_on_rings_of_many_sizes():
    esn, histories = trained(), [np.tile(field(40), 1 + at % 4) for at in range(32)]
    with ThreadPoolExecutor(4) as pool:
        forecasts = list(pool.map(lambda history: esn.forecast(50, history), histories))
    for forecast, history in zip(forecasts, histories, strict=True):
        assert_array_equal(forecast, esn.forecast(50, history))


@pytest.mark.filterwarnings("ignore:.*radius")
@pytest.mark.parametrize("units", [1, 2, 5, 10])
def test_a_nearly_empty_reservoir_gives_finite_weights(units):
    for seed in range(10):
        esn = untrained(N_units=units, topology=("erdos_renyi", {"p": 0.02}), seed=seed)
        assert np.isfinite(esn.train(field(80)).Wout).all()
        assert rms(esn.forecast(1) - field(81)[80]) < 0.5


@pytest.mark.parametrize("kind", ["own", "quadratic"])
@pytest.mark.parametrize("spare", [-1, 0, 1])
def test_as_many_rows_as_features(kind, spare):
    rows = rows_for(kind, 21 + len(trained(kind).Wout) + spare, noise=0)
    esn = untrained(kind, tikh=0).train(rows)
    assert np.isfinite(esn.Wout).all()
    assert_allclose(Reference(esn).run(rows, 0)[1][20:], rows[21:], atol=1e-6)


@some_kinds
def test_identical_pure_sines_without_a_penalty(kind):
    rows = np.tile(np.sin(np.arange(305) / 5)[:, None], columns_of(kind))
    esn = untrained(kind, tikh=0).train(rows[:300])
    assert np.abs(esn.Wout).max() < 1e4
    assert_allclose(esn.forecast(1), rows[300:301], atol=1e-2)


@pytest.mark.parametrize("kind", ["ring", "own", "nvar"])
@pytest.mark.parametrize(
    "form",
    [
        *[lambda rows, name=name: rows.astype(name) for name in ("i2", "i8", "f4", ">f8")],
        lambda rows: np.repeat(rows, 2, axis=1)[:, ::2],
        lambda rows: np.broadcast_to(rows, rows.shape),
        np.asfortranarray,
        np.ndarray.tolist,
        pd.DataFrame,
    ],
)
def test_any_form_of_the_same_counts(kind, form):
    counts = np.round(1000 * rows_for(kind, 100))
    expected = untrained(kind).train(counts).forecast(5, counts)
    assert_array_equal(untrained(kind).train(form(counts)).forecast(5, form(counts)), expected)


def test_an_nvar_of_one_column_in_any_shape():
    series = field()[:, 0]
    expected = untrained("nvar").train(series).forecast(5)
    assert expected.shape == (5,)
    assert_array_equal(untrained("nvar").train(series[:, None]).forecast(5), expected[:, None])
    assert_array_equal(untrained("nvar").train(pd.Series(series)).forecast(5), expected)


@pytest.mark.parametrize("kind", ["ring", "own", "torus", "nvar"])
@pytest.mark.parametrize("rows", [5000, 4999])
def test_transposed_rows_get_a_hint(kind, rows):
    with pytest.raises(ValueError, match=r"\.T\b"):
        untrained(kind).train(rows_for(kind, rows).T)
    with pytest.raises(ValueError, match=r"\.T\b"):
        trained(kind).forecast(1, rows_for(kind, rows).T)


def test_a_stack_of_grids_gets_a_hint_to_reshape():
    grids = field().reshape(-1, 3, 4)
    with pytest.raises(ValueError, match="reshape"):
        untrained("torus").train(grids)
    with pytest.raises(ValueError, match="reshape"):
        trained("torus").forecast(1, grids)


def test_named_sites_are_matched_or_refused():
    table = pd.DataFrame(field(), columns=list("abcdefghijkl"))
    esn = untrained().train(table)
    assert_array_equal(esn.forecast(3, table), esn.forecast(3))
    with pytest.raises(ValueError, match="column"):
        esn.forecast(3, table.drop(columns="c"))


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.resources
@pytest.mark.parametrize("kind", ["ring", "own"])
def test_the_states_are_never_all_held(kind):
    rows, esn = field(30_000), untrained(kind, N_units=100)
    assert peak_bytes(lambda: esn.train(rows)) < 8 * len(rows) * esn.N_r / 3


@pytest.mark.resources
@pytest.mark.parametrize(
    ("keywords", "sites", "remedy"),
    [
        ({"N_units": 3000, "patch_size": 1, "halo": 1, "shared": False}, 4000, "shared=True"),
        ({"N_units": 10**6, "patch_size": 1, "halo": 1}, 4000, "N_units"),
        (NVAR | {"lags": range(1, 5)}, 4000, "fewer inputs"),
        (NVAR | {"patch_size": 1, "halo": 1500}, 4000, "fewer inputs"),
    ],
)
def test_a_fit_too_large_is_refused_before_it_takes_memory(keywords, sites, remedy):
    rows = np.random.default_rng(0).normal(size=(1000, sites))

    def refused():
        with pytest.raises(ValueError, match=rf"(?s)[GT]B.*{remedy}"):
            EchoStateNetwork(**keywords).train(rows)

    assert peak_bytes(refused) < 8 * rows.nbytes


@pytest.mark.parametrize("kind", ["own", "own line", "squared", "quadratic", "nvar"])
def test_a_constant_column_stays_constant(kind):
    rows = rows_for(kind)
    rows[:, 1] = 7.3
    assert_allclose(untrained(kind).train(rows).forecast(20)[:, 1], 7.3, atol=1e-12)


@some_kinds
def test_a_constant_field_stays_constant(kind):
    esn = untrained(kind).train(np.full((100, columns_of(kind)), 7.3))
    assert_allclose(esn.forecast(20), 7.3, atol=1e-12)


@pytest.mark.parametrize("kind", ["ring", "torus", "nvar"])
@pytest.mark.parametrize(("row", "value"), [(70, np.nan), (299, np.nan), (70, np.inf)])
def test_a_bad_value_is_named_by_row_and_column(kind, row, value):
    rows = rows_for(kind)
    rows[row, 2] = value
    for call in untrained(kind).train, lambda history: trained(kind).forecast(1, history):
        with pytest.raises(ValueError, match=rf"row {row}\b.*column 2\b"):
            call(rows)


@some_kinds
def test_a_segment_shorter_than_the_washout_is_named(kind):
    segments = [rows_for(kind, rows, seed) for seed, rows in enumerate([100, 300, 10])]
    with pytest.warns(UserWarning, match=r"\b2\b"):
        esn = untrained(kind).train(segments)
    assert f"{400 - 2 * (20 + max(esn.lags))} rows" in esn.training_summary()
    assert rms(esn.forecast(5, segments[1]) - rows_for(kind, 305, seed=1)[300:]) < 0.2


@pytest.mark.parametrize("kind", ["ring", "own line", "nvar"])
def test_training_again_forgets_the_first_field(kind):
    esn = untrained(kind).train(3 * field(100, 24, seed=5))
    esn.forecast(1)
    assert_array_equal(esn.train(rows_for(kind)).forecast(9), trained(kind).forecast(9))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"denoise": True}, r"denoise=True does not work with patches.*assimilate"),
        ({"observed_idx": [0, 2]}, r"observed_idx.* does not work with patches"),
        ({"patch_size": 5}, r"patch_size=5 does not divide the 12 sites.*4.*6"),
        ({"patch_size": 13}, r"patch_size=13 does not divide the 12 sites.*12"),
        ({"halo": 6}, r"halo=6 is too wide.*halo=5 or less"),
        ({"halo": 11, "periodic": False}, r"halo=11 is too wide.*halo=10 or less"),
        ({"grid_shape": (4, 4)}, r"16 sites, but data has 12 columns.*\((3, 4|4, 3)\)"),
        ({"grid_shape": (3, 4), "halo": 0}, r"does not divide the 3 sites along axis 0"),
        ({"grid_shape": (6, 2), "halo": 1}, r"too wide for the 2 sites along axis 1"),
        ({"grid_shape": (2, 2, 3)}, r"one or two axes"),
        ({"patch_size": (2, 2)}, r"patch_size.*grid_shape"),
        ({"halo": (1, 1)}, r"halo.*grid_shape"),
        ({"periodic": (True, False)}, r"periodic.*grid_shape"),
        ({"halo": (1, 1, 1)}, r"halo must be one value, or a pair"),
        ({"patch_size": 0}, r"patch_size must be"),
        ({"halo": -1}, r"halo must be"),
        ({"readout_features": "square"}, r"readout_features.*squared"),
        ({"N_units": 0}, r"N_units.*quadratic"),
        ({"readout_features": "quadratic", "readout_input": False}, r"readout_input=False"),
        ({"feedback_initializer": np.ones((15, 12))}, r"\(15, 6\)"),
    ],
)
def test_what_cannot_work_is_refused_with_a_way_out(keywords, message):
    with pytest.raises(ValueError, match=message):
        untrained(**keywords).train(field())


@pytest.mark.parametrize(
    ("kind", "sites", "message"),
    [
        ("own", 24, "shared=True"),
        ("nvar", 6, "patch_size"),
        ("ring", 13, "does not divide the 13 sites"),
        ("ring", 4, "too wide"),
        ("ring", 0, "sites must be"),
        ("ring", (4, 6), "sites must be"),
        ("torus", 24, r"sites must be.*\(3, 4\)"),
        ("torus", (3, 5), "does not divide the 5 sites along axis 1"),
    ],
)
def test_a_size_that_does_not_suit_the_patches_is_refused(kind, sites, message):
    with pytest.raises(ValueError, match=message):
        trained(kind).resized(sites)


@pytest.mark.parametrize(("kind", "sites"), [("own", 24), ("torus", 24), ("ring", 8), ("ring", 13)])
def test_a_history_of_a_width_that_cannot_run_is_refused(kind, sites):
    with pytest.raises(ValueError, match=rf"\b{sites}\b"):
        trained(kind).forecast(1, field(40, sites))


def test_a_stream_keeps_its_width():
    with pytest.raises(ValueError, match=r"\b24\b"):
        trained().stream().observe(field(5, 24))
    with pytest.raises(ValueError, match=r"\b(24|12)\b"):
        trained().forecast(1, [field(40, 24), field(40)])


def test_an_untrained_network_cannot_be_resized():
    with pytest.raises(NotTrainedError):
        untrained().resized(24)


@pytest.mark.parametrize(
    ("kind", "keywords"),
    [
        ("squared", {"periodic": False}),
        ("squared", {"shared": False}),
        ("nvar", {"rho": 0.5}),
        ("nvar", {"calibration": "flow_control"}),
    ],
)
def test_a_keyword_that_has_no_effect_gets_a_warning(kind, keywords):
    with pytest.warns(UserWarning, match=f"{next(iter(keywords))} is ignored"):
        untrained(kind, **keywords).train(rows_for(kind))
