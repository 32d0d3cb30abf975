import contextlib
import io
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from echocast import EchoStateNetwork, load
from echocast._esn.datasets import read_dataset
from echocast._esn.settings import Settings
from echocast._fit.tuning import workers
from echocast._fit.tuning.gaussian_process import propose
from echocast._fit.tuning.splits import make_splits
from echocast._fit.tuning.validation import Validation
from echocast.dynamics import LORENZ63_EXPONENT, kuramoto_sivashinsky, valid_time
from numpy.testing import assert_allclose, assert_array_equal
from support import network, run_python, waves


def small(**keywords):
    return EchoStateNetwork(**{"N_units": 30, "N_func_evals": 6} | keywords)


def mean_absolute_error(forecast, truth):
    return np.abs(forecast - truth).mean()


def test_defaults_forecast_clean_chaos_far(lorenz):
    esn = EchoStateNetwork(N_units=200).train(lorenz[:8000])
    assert valid_time(esn.forecast(4000), lorenz[8000:], 0.01 * LORENZ63_EXPONENT) > 12
    assert_allclose(esn.forecast(50_000).std(axis=0), lorenz.std(axis=0), rtol=0.1)
    assert esn.bo_results["hp_names"] == ["rho", "sigma_in"]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "series",
    [np.arange(724) % 7, 100 + np.sin(np.arange(420) / 5), np.arange(320.0), np.full(220, 3.0)],
    ids=["ramp", "sine", "trend", "constant"],
)
def test_defaults_continue_simple_series(series, seed):
    forecast = EchoStateNetwork(seed=seed).train(series[:-20]).forecast(20)
    assert_allclose(forecast, series[-20:], atol=0.05)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("rows", [70, 150, 3000])
def test_noise_is_not_mistaken_for_signal(rows, seed):
    noise = np.random.default_rng(seed).normal(size=rows + 2000)
    with pytest.warns(UserWarning, match="No skill"):
        esn = EchoStateNetwork(seed=seed).train(noise[:rows])
    assert np.std(esn.predict(noise[rows:])[:-1] - noise[rows + 1 :]) < 1.25
    assert np.abs(esn.forecast(2000)).max() < 5


@pytest.mark.parametrize("seed", range(3))
def test_defaults_hold_a_weekly_pattern(seed):
    week = np.array([5, 6, 6, 7, 9, 2, 1])[np.arange(1100) % 7]
    noisy = week + 0.3 * np.random.default_rng(seed).normal(size=1100)
    assert np.std(EchoStateNetwork().train(noisy[:1000]).forecast(100) - week[1000:]) < 0.15


@pytest.mark.parametrize("seed", range(3))
def test_defaults_follow_seasonal_growth(seed):
    months, noise = np.arange(200), np.random.default_rng(seed).normal(size=200)
    series = np.exp(months / 100) * (100 + 20 * np.sin(months * np.pi / 6) + noise)
    assert_allclose(EchoStateNetwork().train(series[:188]).forecast(12), series[188:], rtol=0.1)


def test_the_search_says_what_it_could_not_do(lorenz):
    with pytest.warns(RuntimeWarning, match="Every candidate blew up"):
        small(N_units=40, rho=1.1, sigma_in=0.02, tikh_range=[1e-22]).train(lorenz[:600])
    with pytest.warns(UserWarning, match="leak_rate_range is ignored"):
        small(leak_rate_range=(0.1, 0.2)).train(waves())
    with pytest.warns(UserWarning, match="only 99 of 549 rows"):
        small(t_val=450).train(waves(), validation_strategy="single_shot")


@pytest.mark.parametrize(
    "setting",
    [
        {"rho_range": (0.1, 0.2)},
        {"sigma_in_range": (-1, 0)},
        {"tikh_range": [1.0]},
        {"leak_rate_range": (0.1, 0.2)},
        {"bias_in_range": (1, 2)},
        {"noise_range": (0.1, 0.2)},
        {"N_func_evals": 9},
        {"N_grid": 2},
        {"N_folds": 2},
        {"t_val": 20},
        {"validation_metric": np.subtract},
    ],
    ids=lambda setting: next(iter(setting)),
)
def test_a_setting_of_the_search_is_reported_when_there_is_none(setting):
    with pytest.warns(UserWarning, match=f"^{next(iter(setting))} is ignored") as warned:
        network(**setting).train(waves())
    assert [warning.filename for warning in warned] == [__file__]


def test_other_requests_without_effect_are_reported():
    with pytest.warns(UserWarning, match="validation_strategy is ignored"):
        network().train(waves(), validation_strategy="k_fold")
    with ThreadPoolExecutor(1) as pool, pytest.warns(UserWarning, match="executor is ignored"):
        network().train(waves(), executor=pool)
    with pytest.warns(UserWarning, match="N_grid is ignored"):
        network(tikh=None, N_grid=3).train(waves())
    with pytest.warns(UserWarning, match="tikh=0.0001 is ignored"):
        network(hyperparameters_to_optimize=["tikh"]).train(waves())
    assert network(N_folds=2).train(waves(), validation_strategy="k_fold", n_seeds=2).seed_scores


@pytest.mark.parametrize("trained", [False, True])
def test_a_metric_that_a_file_lost_is_reported(trained, tmp_path):
    def metric(forecast, truth):
        return np.abs(forecast - truth).mean()

    esn, path = small(validation_metric=metric), tmp_path / "model.npz"
    (esn.train(waves()) if trained else esn).save(path)
    load(path).save(path)
    with pytest.warns(UserWarning, match="validation_metric was code"):
        assert load(path).train(waves()).validation_metric is None
    again = load(path).copy(validation_metric=metric).train(waves())
    assert_array_equal(again.Wout, esn.train(waves()).Wout)
    accepted = load(path).copy(validation_metric=None).train(waves())
    assert_array_equal(accepted.Wout, small().train(waves()).Wout)


def test_noise_joins_the_search_where_models_blow_up():
    series = kuramoto_sivashinsky(4000, sites=22)
    esn = EchoStateNetwork(N_units=120, t_val=100).train(series)
    assert esn.bo_results["hp_names"] == ["rho", "sigma_in"]
    assert max(esn.bo_results["noise_iters"]) > 0
    assert np.abs(esn.forecast(5000)).max() < 2 * np.abs(series).max()
    assert not any(small(noise=0).train(series).bo_results["noise_iters"])


def test_the_result_is_the_fit_at_the_best_point(lorenz, tmp_path):
    names = ["leak_rate", "tikh", "sigma_in", "noise", "bias_in"]
    esn = small(hyperparameters_to_optimize=names, rho=0.3, N_func_evals=22, sigma_in_range=(-2, 0))
    results = esn.train(lorenz[:2000]).bo_results
    assert results["hp_names"] == ["leak_rate", "sigma_in", "noise", "bias_in"]
    assert np.shape(results["x_iters"]) == (22, 4)
    assert (np.min(results["x_iters"], axis=0) >= [0.1, -2, 0, 0]).all()
    assert (np.max(results["x_iters"], axis=0) <= [1, 0, 0.3, 10]).all()
    assert results["fun"] == results["func_vals"].min() == esn.seed_scores[0]
    assert_allclose(results["x"], [esn.leak_rate, np.log10(esn.sigma_in), esn.noise, esn.bias_in])
    chosen = {name: getattr(esn, name) for name in names}
    direct = small(rho=0.3, N_func_evals=None, **chosen).train(lorenz[:2000])
    assert_array_equal(direct.forecast(9), esn.forecast(9))
    assert direct.bo_results is None
    esn.save(tmp_path / "model.npz")
    np.testing.assert_equal(load(tmp_path / "model.npz").bo_results, results)


def test_only_what_is_unset_is_searched():
    esn = small(rho=0.2, tikh=1e-3).train(waves())
    assert (esn.bo_results["hp_names"], esn.rho, esn.tikh) == (["sigma_in"], 0.2, 1e-3)
    assert small(topology="orthogonal").train(waves()).bo_results["hp_names"] == ["sigma_in"]
    only_tikh = small(rho=0.2, sigma_in=0.3, tikh_range=[1e-7, 5.0]).train(waves())
    assert (len(only_tikh.bo_results["func_vals"]), only_tikh.tikh) == (1, 1e-7)
    unsearched = small(hyperparameters_to_optimize=[], N_func_evals=None)
    assert unsearched.train(waves()).bo_results is None


def test_searching_again_starts_afresh(lorenz):
    again = small().train(lorenz[:900]).train(waves())
    assert_array_equal(again.forecast(9), small().train(waves()).forecast(9))


def test_a_grid_comes_first_and_is_coarsened_to_fit():
    ranges = {"rho_range": (0, 0.9), "sigma_in_range": (-3, 0), "noise": 0}
    points = small(N_grid=3, N_func_evals=11, **ranges).train(waves()).bo_results["x_iters"]
    assert len(points) == 11
    assert_allclose(points[:9], [[r, s] for r in (0.15, 0.45, 0.75) for s in (-2.5, -1.5, -0.5)])
    with pytest.warns(UserWarning, match="coarsened to 2 per axis"):
        assert len(small(N_grid=3, **ranges).train(waves()).bo_results["x_iters"]) == 6


def test_the_gaussian_process_beats_chance():
    def bowl(points):
        return np.square(points - [0.3, 0.8, 0.55]).sum(axis=1)

    for seed in range(5):
        rng = np.random.default_rng(seed)
        points = rng.random((10, 3))
        for _ in range(10):
            points = np.vstack([points, propose(points, bowl(points), 2, rng)])
        assert bowl(points).min() < 0.003  # 30 random points reach about 0.03


@pytest.mark.parametrize("strategy", ["single_shot", "walk_forward", "k_fold", "recycle"])
def test_held_out_rows_are_never_fitted(strategy):
    splits = make_splits(strategy, rows=1000, features=100, horizon=50, folds=4)
    assert len(splits) == (1 if strategy == "single_shot" else 4)
    for fit, held in splits:
        assert not np.intersect1d(fit, held).size
        assert fit.max() < held.min() or strategy in ("k_fold", "recycle")


@pytest.mark.parametrize(
    "strategy",
    [
        "recycle",
        "single_shot",
        "walk_forward",
        "k_fold",
        lambda n: [(range(n // 2), range(n // 2, n))],
    ],
)
def test_every_strategy_with_segments_lags_and_covariates(strategy, rng):
    exog = [rng.normal(size=(rows, 1)) for rows in (700, 410)]
    data = [waves(len(x), phase=len(x)) + 0.3 * x for x in exog]
    esn = EchoStateNetwork(lags=[1, 3]).train(
        [data[0], data[1][:400]], [exog[0], exog[1][:400]], validation_strategy=strategy
    )
    assert esn.bo_results["fun"] < -1.5
    assert_allclose(
        esn.forecast(10, data[1][:400], exog[1][400:], exog[1][:400]), data[1][400:], atol=0.05
    )


def test_folds_line_up_with_the_data():
    ramps = [np.arange(900.0), 5000 + np.arange(300.0)]
    settings = Settings().changed(lags=[2], t_val=40)
    data = read_dataset(settings, ramps, [-ramp for ramp in ramps])
    for test in Validation(settings, data, "k_fold").tests:
        assert_array_equal(np.diff(np.hstack([test.folds.history, test.truth]), axis=1), 1)
        assert_array_equal(test.folds.exog, -test.truth)
        assert_array_equal(test.folds.history_exog, -test.folds.history[:, 2:])


def test_very_long_data_are_sampled_for_the_search_only():
    esn = small(N_func_evals=4).train(waves(120_000))
    assert "119,949 rows" in esn.training_summary()
    assert_allclose(esn.forecast(9), waves(9, phase=120_000), atol=1e-3)


def test_a_users_own_metric():
    shapes = set()

    def metric(forecast, truth):
        shapes.add((forecast.shape[1:], truth.shape[1:]))
        return mean_absolute_error(forecast, truth)

    esn = small(validation_metric=metric, t_val=25).train(1000 * waves())
    assert shapes == {((25, 2), (25, 2))}
    assert 0 < esn.bo_results["fun"] < 10
    with pytest.raises(TypeError, match="must return one number"):
        small(validation_metric=np.subtract).train(waves())


def test_long_runs_expose_blow_up_and_collapse():
    esn = network().train(waves())
    validation = Validation(Settings(), read_dataset(Settings(), waves(), None), "recycle")

    def verdict(Wout):
        esn.Wout = Wout
        model = esn._model
        return validation.after_long_runs(-3, model.readout, validation.long_runs, 1)

    sound, still = esn.Wout, np.zeros_like(esn.Wout)
    still[-1] = 10
    growing = still + 1.01 * np.eye(63, 2, -60) * esn.norm
    assert verdict(sound) == (-3, "")
    assert verdict(still) == (pytest.approx(-1.5, abs=0.1), "collapses")
    assert verdict(growing) == (pytest.approx(2, abs=0.1), "blows up")


def test_the_search_goes_on_past_diverging_candidates(rng):
    noisy = waves(160) + 0.1 * rng.normal(size=(160, 2))
    results = small(N_units=100, tikh=1e-14, noise=0, N_func_evals=12).train(noisy).bo_results
    assert len(results["func_vals"]) == 12
    assert np.isfinite(results["func_vals"]).all()
    assert results["func_vals"].max() > 0.9


def test_the_best_of_several_seeds_is_kept(lorenz):
    esn = network(seed=3, N_units=20).train(lorenz[:2000], n_seeds=4)
    assert list(esn.seed_scores) == [3, 4, 5, 6]
    assert esn.seed == min(esn.seed_scores, key=esn.seed_scores.get)
    assert_array_equal(esn.Wout, network(seed=esn.seed, N_units=20).train(lorenz[:2000]).Wout)


@contextlib.contextmanager
def dask_executor():
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client.get_executor()


@pytest.mark.filterwarnings("ignore:::distributed", "ignore::ResourceWarning")
@pytest.mark.parametrize(
    "executor",
    [
        contextlib.nullcontext,
        lambda: ThreadPoolExecutor(3),
        lambda: ProcessPoolExecutor(2, multiprocessing.get_context("spawn")),
        dask_executor,
    ],
    ids=["own threads", "threads", "processes", "dask"],
)
def test_every_executor_gives_the_serial_result(executor, lorenz):
    serial = small(N_func_evals=12, n_threads=1).train(lorenz[:1500], n_seeds=2)
    with executor() as pool:
        esn = small(N_func_evals=12, n_threads=5).train(lorenz[:1500], n_seeds=2, executor=pool)
    np.testing.assert_equal(esn.bo_results, serial.bo_results)
    assert esn.seed_scores == serial.seed_scores
    assert_array_equal(esn.Wout, serial.Wout)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_leaves_the_model_as_it_was():
    printed = run_python("""
        import signal, numpy as np
        from echocast import EchoStateNetwork
        from support import waves
        esn = EchoStateNetwork(N_units=700, N_func_evals=2, tikh=1).train(waves(100))
        before = esn.forecast(5), esn.rho
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        try:
            esn.train(waves(50_000), n_seeds=200)
        except KeyboardInterrupt:
            print(np.array_equal(esn.forecast(5), before[0]), esn.rho == before[1])
    """)
    assert printed == "True True"


def test_output_is_a_table_on_request_and_a_bar_on_a_terminal(capsys, monkeypatch):
    small().train(waves())
    assert capsys.readouterr() == ("", "")
    small(verbose=True).train(waves())
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == 8
    assert sum("chosen" in line for line in lines) == 1
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setattr("echocast._base.progress._DELAY", 0)
    small().train(waves())
    assert "Searching" in terminal.getvalue()


@pytest.mark.parametrize(
    ("keywords", "panels"),
    [
        ({"t_test": 100}, 4 + 2),
        ({"hyperparameters_to_optimize": [], "tikh": 1e-10, "N_func_evals": None}, 2),
    ],
)
def test_plot_training(keywords, panels):
    pytest.importorskip("matplotlib").use("agg")
    pyplot, pandas = pytest.importorskip("matplotlib.pyplot"), pytest.importorskip("pandas")
    table = pandas.DataFrame(waves(), columns=[r"$\cost$ in $", "b"])
    small(**keywords).train(table, exog=waves(columns=1), plot_training=True)
    figure = pyplot.gcf()
    figure.canvas.draw()
    assert len(figure.axes) == panels
    data, forecast = figure.axes[-1].lines
    assert_allclose(forecast.get_ydata()[:10], data.get_ydata()[:10], atol=0.05)
    pyplot.close(figure)


def test_a_missing_matplotlib_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r"\[plot\]"):
        small().train(waves(), plot_training=True)


@pytest.mark.parametrize(
    ("keywords", "arguments", "message"),
    [
        ({"rho_range": (1, 0.2)}, {}, r"rho_range must be \(low, high\) with low below high"),
        ({"sigma_in_range": (-1, -1)}, {}, "sigma_in_range must be"),
        ({"leak_rate_range": (0, 1)}, {}, "leak_rate_range must be above 0"),
        ({"tikh_range": []}, {}, "tikh_range is empty"),
        ({"hyperparameters_to_optimize": ["leak"]}, {}, "Did you mean 'leak_rate'"),
        ({"hyperparameters_to_optimize": ["rho"], "topology": "orthogonal"}, {}, "owns its scale"),
        ({"validation_metric": lambda *_: np.inf}, {}, "validation_metric is not finite"),
        ({"t_val": 590}, {}, "too short for one validation fold"),
        ({"N_wash": 595}, {}, "too short for one validation fold"),
        ({"N_folds": 1}, {"validation_strategy": "k_fold"}, "N_folds must be at least 2"),
        ({}, {"validation_strategy": "kfold"}, "Did you mean 'k_fold'"),
        ({}, {"validation_strategy": lambda n: [([0], [n])]}, "indices from 0 to 548"),
        ({}, {"n_seeds": 0}, "n_seeds must be at least 1"),
        ({}, {"executor": ThreadPoolExecutor}, "executor must be"),
    ],
)
def test_bad_searches_are_refused_before_any_work(keywords, arguments, message, monkeypatch):
    monkeypatch.delattr(workers, "evaluate")
    with pytest.raises((ValueError, TypeError), match=message):
        small(**keywords).train(waves(), **arguments)
