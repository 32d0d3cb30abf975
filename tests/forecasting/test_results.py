"""Quantiles, the scores of a backtest, and tables of other libraries."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from drivers import daily, shops
from echocast import Forecaster, load
from echocast._cli.arguments import main
from numpy.testing import assert_allclose

DECILES = np.arange(1, 10) / 10


def test_quantiles_agree_with_the_intervals():
    model = Forecaster().fit(daily())
    result = model.predict(9, quantiles=[0.1, 0.5, 0.975])
    assert list(result)[-3:] == ["sales_q10", "sales_q50", "sales_q97.5"]
    assert_allclose(result[["sales_q10", "sales_q97.5"]], result[["sales_lo_80", "sales_hi_95"]])
    assert_allclose(result.sales_q50, result.sales, rtol=0.005)
    every = model.predict(9, level=None, quantiles=np.arange(1, 100) / 100)
    assert (np.diff(every.iloc[:, 2:]) >= 0).all()
    for bad in 0, 1, 90, -0.1:
        with pytest.raises(ValueError, match="between 0 and 1"):
            model.predict(1, quantiles=[bad])


def test_the_scores_of_a_backtest():
    table = shops(["b", "a"], 100).rename(columns={"shop": "bias"})
    table.loc[table.bias == "a", "sales"] *= 30
    table.loc[[40, 95], "sales"] = np.nan
    result = Forecaster(pool=False).backtest(table, 7, windows=1)
    assert result.by_series.bias.tolist() == ["b", "a"]
    losses = []
    for scores in result.by_series.itertuples():
        past, actual = np.split(table.sales[table.bias == scores.bias].to_numpy(), [93])
        rows = table[table.bias == scores.bias][:93]
        forecast = Forecaster().fit(rows).predict(7, level=None, quantiles=DECILES)
        errors, misses = forecast.sales - actual, actual[:, None] - forecast.iloc[:, 2:].to_numpy()
        losses.append(np.nansum(2 * np.maximum(DECILES * misses, (DECILES - 1) * misses).mean(1)))
        assert scores.mase == pytest.approx(
            errors.abs().mean() / np.nanmean(abs(past[7:] - past[:-7]))
        )
        assert scores.bias_ == pytest.approx(errors.mean())
        assert scores.quantile_loss == pytest.approx(losses[-1] / np.nansum(actual))
    assert result.summary.mase[0] == pytest.approx(result.by_series.mase.mean())
    assert result.summary.quantile_loss[0] == pytest.approx(
        sum(losses) / result.forecasts.sales_actual.sum()
    )


def test_their_flags(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shops("ab", 40).assign(flat=0).to_csv("a.csv", index=False)
    assert (
        main(["forecast", "a.csv", "--horizon", "1", "--quantiles", "0.1,0.9", "--out", "f.csv"])
        == 0
    )
    assert "sales_q90" in pd.read_csv("f.csv")
    assert (
        main(["backtest", "a.csv", "--horizon", "2", "--windows", "1", "--by-series", "s.csv"]) == 0
    )
    assert pd.read_csv("s.csv").mase.isna().tolist() == [False, True] * 2


@pytest.mark.parametrize("library", ["polars", "lazy", "pyarrow"])
def test_tables_go_back_in_kind(library, tmp_path, rng):
    def foreign(table):
        arrow = pa.Table.from_pandas(table.assign(day=table.day.dt.date), preserve_index=False)
        return {"polars": pl.from_arrow(arrow), "lazy": pl.from_arrow(arrow).lazy()}.get(
            library, arrow
        )

    table = shops([1, 2], 66).assign(sky=rng.choice(["sun", "rain"], 132))
    old, new = table[table.index % 66 < 60], table[table.index % 66 == 60]
    expected = Forecaster().fit(old, exog="sky").update(new).predict(3, table)
    Forecaster().fit(foreign(old), exog="sky").save(tmp_path / "m.npz")
    model = load(tmp_path / "m.npz").update(foreign(new))
    result, backtest = model.predict(3, foreign(table)), model.backtest(foreign(table), 2, 1)
    for each in result, model.summary(), backtest.forecasts, backtest.by_series:
        assert isinstance(each, pa.Table if library == "pyarrow" else pl.DataFrame)
    assert pa.table(result).to_pylist() == expected.assign(day=expected.day.dt.date).to_dict(
        "records"
    )
    assert "mase" in repr(backtest)
    table.to_csv(tmp_path / "plan.csv", index=False)
    assert (
        main(["predict", f"{tmp_path}/m.npz", "--horizon", "1", "--future", f"{tmp_path}/plan.csv"])
        == 0
    )
