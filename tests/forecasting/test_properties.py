"""What must hold for any table, however odd."""

import traceback
import warnings
from functools import partial
from pathlib import Path
from typing import NamedTuple

import echocast
import numpy as np
import pandas as pd
from echocast import Forecaster
from hypothesis import given, settings
from hypothesis import strategies as st

AHEAD = 7
SHAPES = {
    "constant": lambda rng, time: np.full(len(time), 3.0),
    "zeros": lambda rng, time: 0.0 * time,
    "spike": lambda rng, time: rng.integers(2) + 1e6 * (time == rng.choice(time)),
    "step": lambda rng, time: 5.0 * (time > rng.choice(time)),
    "line": lambda rng, time: 50.0 - time,
    "growth": lambda rng, time: 1.3**time,
    "noise": lambda rng, time: rng.standard_normal(len(time)),
    "walk": lambda rng, time: 100 + rng.standard_normal(len(time)).cumsum(),
    "season": lambda rng, time: 10 + time % 7 + rng.random(len(time)),
    "counts": lambda rng, time: 1.0 * rng.poisson(rng.choice([0.1, 1, 20]), len(time)),
    "total": lambda rng, time: 1.0 * rng.poisson(1, len(time)).cumsum(),
    "heavy": lambda rng, time: np.exp(5 * rng.standard_normal(len(time))),
}
COVARIATES = {
    "constant": lambda rng, rows: np.ones(rows),
    "blank": lambda rng, rows: np.full(rows, np.nan),
    "patchy": lambda rng, rows: np.where(rng.random(rows) < 0.4, np.nan, rng.random(rows)),
    "flag": lambda rng, rows: 1.0 * (rng.random(rows) < 0.15),
    "price": lambda rng, rows: 1 + rng.random(rows),
    "huge": lambda rng, rows: 1e90 * rng.standard_normal(rows),
    "tiny": lambda rng, rows: 1e-150 * rng.random(rows),
    "runaway": lambda rng, rows: 1.3 ** np.arange(rows),
}


class Series(NamedTuple):
    rows: int
    shape: str
    scale: float
    gaps: str


class Case(NamedTuple):
    series: list[Series]
    exog: list[str]
    past: list[str]
    frequency: str
    season: object
    holidays: str | None
    later: int  # rows that come by an update
    seed: int


def one_of(*choices):
    return st.sampled_from(choices)


series = st.builds(
    Series,
    rows=st.integers(1, 80),
    shape=one_of(*SHAPES),
    scale=one_of(1.0, 1.0, 1.0, -1.0, 1e80, -1e80, 1e-80, 1e-300),
    gaps=one_of("none", "none", "few", "most", "start", "middle", "end"),
)
cases = st.builds(
    Case,
    series=st.lists(series, min_size=1, max_size=4),
    exog=st.lists(one_of(*COVARIATES), max_size=2),
    past=st.lists(one_of(*COVARIATES), max_size=1),
    frequency=one_of("D", "h", "W", "MS"),
    season=one_of(None, None, 1, 2, 7, 12.5, (3, 12), 100),
    holidays=one_of(None, None, "US"),
    later=one_of(1, 5, 70),
    seed=st.integers(0, 1000),
)


def tables(case):
    """The rows to fit, those of the update, and the covariates at all times."""
    rng, parts = np.random.default_rng(case.seed), []
    for number, (rows, shape, scale, gaps) in enumerate(case.series):
        time = np.arange(rows + case.later + AHEAD)
        is_gap = {
            "none": time < 0,
            "few": rng.random(len(time)) < 0.1,
            "most": rng.random(len(time)) < 0.8,
            "start": time < rows // 2,
            "middle": (rows // 4 < time) & (time < 3 * rows // 4),
            "end": (rows // 2 < time) & (time < rows - 1),
        }[gaps] & ~np.isin(time, [rows - 1, rows + case.later - 1])
        columns = {
            "id": f"s{number}",
            "step": time - rows,
            "time": pd.date_range("2023-11-06", periods=len(time), freq=case.frequency),
            "y": np.where(is_gap, np.nan, scale * SHAPES[shape](rng, time)),
        }
        for role, kinds in ("exog", case.exog), ("past", case.past):
            for at, kind in enumerate(kinds):
                columns[f"{role}{at}"] = COVARIATES[kind](rng, len(time))
        parts.append(pd.DataFrame(columns))
    table = pd.concat(parts, ignore_index=True)
    step = table.pop("step")
    future = table.filter(regex="id|time|exog").fillna(0.5) if case.exog else None
    return table[step < 0], table[step.between(0, case.later - 1)], future


def is_refusal(error):
    """Whether the package raised it on purpose, in sentences."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    is_ours = Path(frame.filename).is_relative_to(Path(echocast.__file__).parent)
    return is_ours and str(error).endswith((".", "?"))


def check_results(model, future, path):
    forecast = model.predict(AHEAD, future, level=(80, 95))
    ordered = forecast[["y_lo_95", "y_lo_80", "y", "y_hi_80", "y_hi_95"]].to_numpy()
    assert np.isfinite(ordered).all()
    assert (np.diff(ordered) >= 0).all()
    assert np.isfinite(model.sample(AHEAD, 5, future)["y"]).all()
    assert np.isfinite(model.fitted()["y"]).all()
    assert not np.isinf(model.summary()["mae"]).any()
    model.save(path)
    loaded = echocast.load(path).predict(AHEAD, future, level=(80, 95))
    pd.testing.assert_frame_equal(loaded, forecast, check_exact=True)


def check(case, path):
    """Gives the refusal, if the case meets one."""
    first, later, future = tables(case)
    model = Forecaster(season=case.season, holidays=case.holidays, n_threads=1)
    roles = {role: list(first.filter(like=role)) for role in ("exog", "past")}
    fit = partial(model.fit, first, "time", "y", series="id", **roles)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        for change in fit, partial(model.update, later):
            try:
                change()
            except ValueError as error:
                if not is_refusal(error):
                    raise
                return error
            check_results(model, future, path)
    return None


@settings(max_examples=50)
@given(cases)
def test_an_odd_table_is_refused_clearly_or_gives_sound_results(tmp_path, case):
    check(case, tmp_path / "model.npz")
