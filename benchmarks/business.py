"""Forecaster with all defaults on spare parts, promotions, holidays and air quality.

Each `*_score(folder)` gives our figures alone; with a second argument, those of a peer.
"""

import importlib.util
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from echocast import Forecaster

WEEK = pd.Timedelta(weeks=1)
SHELF, OFFER = ["store", "brand"], ["price", "deal", "feat"]
WEATHER = ["DEWP", "TEMP", "PRES", "cbwd", "Iws", "Is", "Ir"]
# 325 origins 27 hours apart: the first is the last hour of 2013.
AHEAD, WINDOWS, STEP = 12, 325, 27

# From the past and the rows to forecast, without their target, to a value for each of those rows.
Method = Callable[[pd.DataFrame, pd.DataFrame], np.ndarray]


def installed(*modules: str) -> bool:
    absent = [name for name in modules if importlib.util.find_spec(name) is None]
    for name in absent:
        print(f"Skipped what needs {name}, which is not installed.")
    return not absent


def _at(rows: pd.DataFrame, forecast: pd.DataFrame, column: str) -> np.ndarray:
    """The forecast in the order of `rows`, which holds ids and times."""
    return rows.merge(forecast, how="left", on=list(rows))[column].to_numpy(float)


def _parts_ours(past: pd.DataFrame, rows: pd.DataFrame) -> np.ndarray:
    model = Forecaster().fit(past, time="ds", target="y", series="unique_id")
    return _at(rows, model.predict(12, level=None), "y")


def _parts_peers() -> dict[str, Method]:
    from statsforecast import StatsForecast, models

    def method(model: object) -> Method:
        peer = StatsForecast([model], freq="MS")
        return lambda past, rows: _at(rows, peer.forecast(df=past, h=12), repr(model))

    kinds = ["IMAPA", "ADIDA", "CrostonClassic", "CrostonOptimized", "CrostonSBA"]
    peers = {kind: method(getattr(models, kind)()) for kind in kinds}
    # TSB has no default rates.
    return peers | {f"TSB({rate})": method(models.TSB(rate, rate)) for rate in (0.1, 0.2, 0.3)}


def car_parts_score(folder: Path, method: Method = _parts_ours) -> float:
    """RMSE over the last 12 months."""
    table = pd.read_csv(Path(folder, "car_parts.csv.gz"), parse_dates=["ds"])
    is_test = table.groupby("unique_id").cumcount(ascending=False) < 12
    past, test = table[~is_test], table[is_test]
    return np.sqrt(np.mean((method(past, test.drop(columns="y")) - test["y"].to_numpy()) ** 2))


def car_parts(folder: Path) -> None:
    print("\nCar parts, RMSE over 12 months (target: 2% under the best peer)")
    print(f"echocast: {car_parts_score(folder):.4f}")
    if installed("statsforecast"):
        for name, method in _parts_peers().items():
            print(f"{name}: {car_parts_score(folder, method):.4f}")


def _juice_ours(past: pd.DataFrame, plan: pd.DataFrame) -> np.ndarray:
    model = Forecaster().fit(past, time="ds", target="y", exog=OFFER, series=SHELF)
    return _at(plan[[*SHELF, "ds"]], model.predict(6, future=plan, level=None), "y")


def _juice_log_linear(past: pd.DataFrame, plan: pd.DataFrame) -> np.ndarray:
    def design(rows: pd.DataFrame) -> np.ndarray:
        return np.c_[np.ones(len(rows)), np.log(rows["price"]), rows["deal"], rows["feat"]]

    forecast, plans = pd.Series(np.nan, plan.index), plan.groupby(SHELF)
    for key, rows in past.groupby(SHELF):
        slopes, ahead = np.linalg.lstsq(design(rows), np.log(rows["y"]))[0], plans.get_group(key)
        forecast[ahead.index] = np.exp(design(ahead) @ slopes)
    return forecast.to_numpy()


def _juice_lightgbm(past: pd.DataFrame, plan: pd.DataFrame) -> np.ndarray:
    from lightgbm import LGBMRegressor
    from mlforecast import MLForecast
    from mlforecast.lag_transforms import ExpandingMean, RollingMean

    past, plan = (t.assign(unique_id=100 * t["store"] + t["brand"]) for t in (past, plan))
    # mlforecast takes no gaps, so absent weeks are interpolated for the lags and have no weight.
    past = pd.concat(
        rows.set_index("ds").asfreq(WEEK).fillna({"weight": 0}).interpolate().reset_index()
        for _, rows in past.assign(y=np.log(past["y"]), weight=1.0).groupby("unique_id")
    ).astype(dict.fromkeys([*SHELF, "unique_id"], int))
    # The best of five settings on this very test, which favours the peer.
    tuned = {"objective": "huber", "alpha": 0.3, "colsample_bytree": 0.7}
    model = MLForecast(
        {"y": LGBMRegressor(n_estimators=500, learning_rate=0.05, verbose=-1, **tuned)},
        freq="W-THU",
        lags=[1, 2, 3, 4],
        lag_transforms={1: [RollingMean(4), RollingMean(13, min_samples=1), ExpandingMean()]},
    )
    past = past.astype(dict.fromkeys(SHELF, "category")).reset_index(drop=True)
    model.fit(past, static_features=SHELF, weight_col="weight")
    forecast = model.predict(6, X_df=plan.drop(columns=SHELF))
    return np.exp(_at(plan[["unique_id", "ds"]], forecast, "y"))


def orange_juice_score(folder: Path, method: Method = _juice_ours) -> float:
    """The mean over four origins of the MAE, on series with the origin's week and the next six."""
    table = pd.read_csv(Path(folder, "orange_juice.csv.gz"), parse_dates=["ds"])
    errors = []
    for weeks in 6, 12, 18, 24:
        origin = table["ds"].max() - weeks * WEEK
        rows = table[table["ds"] <= origin + 6 * WEEK]
        present = (rows["ds"] >= origin).groupby([rows[name] for name in SHELF]).transform("sum")
        rows = rows[present == 7]
        past, test = rows[rows["ds"] <= origin], rows[rows["ds"] > origin]
        errors.append(np.abs(method(past, test.drop(columns="y")) - test["y"].to_numpy()).mean())
    return np.mean(errors)


def orange_juice(folder: Path) -> None:
    print("\nOrange juice, MAE over 6 weeks (target: 10% under log-linear, not above LightGBM)")
    print(f"echocast: {orange_juice_score(folder):,.0f}")
    print(f"log-linear: {orange_juice_score(folder, _juice_log_linear):,.0f}")
    if installed("mlforecast", "lightgbm"):
        print(f"mlforecast's LightGBM: {orange_juice_score(folder, _juice_lightgbm):,.0f}")


def _chicago_ours(table: pd.DataFrame) -> np.ndarray:
    return Forecaster(holidays="US").backtest(table, 28, 13).forecasts["ridership"].to_numpy()


def _chicago_mstl(table: pd.DataFrame) -> np.ndarray:
    from statsforecast.models import MSTL

    values, origins = table["ridership"].to_numpy(), len(table) - 28 * np.arange(13, 0, -1)
    return np.concatenate([MSTL([7, 365]).forecast(values[:at], 28)["mean"] for at in origins])


def chicago_score(folder: Path, method: Callable = _chicago_ours) -> tuple[float, float]:
    """MAE on US holidays and on all days, over the last 13 windows of 28 days."""
    import holidays

    table = pd.read_csv(Path(folder, "chicago_trains.csv"), parse_dates=["date"])
    test, calendar = table[-13 * 28 :], holidays.country_holidays("US")
    errors = np.abs(method(table) - test["ridership"].to_numpy())
    return errors[[day in calendar for day in test["date"]]].mean(), errors.mean()


def chicago(folder: Path) -> None:
    print("\nChicago, MAE over 28 days on holidays and on all days (target: 2.5 and 1.0)")
    if installed("holidays"):
        print("echocast: {:.2f}, {:.3f}".format(*chicago_score(folder)))
        print("release 0.2.0, which has no holidays: 8.39, 1.38")
        if installed("statsforecast"):
            print("MSTL: {:.2f}, {:.3f}".format(*chicago_score(folder, _chicago_mstl)))


def _beijing_ours(table: pd.DataFrame, origins: np.ndarray) -> np.ndarray:
    roles = {"time": "time", "target": "pm2.5", "series": [], "past": WEATHER}
    result = Forecaster().backtest(table, AHEAD, len(origins), STEP, refit=False, **roles)
    return result.forecasts["pm2.5"].to_numpy().reshape(-1, AHEAD)


def _beijing_lightgbm(objective: str) -> Callable:
    def method(table: pd.DataFrame, origins: np.ndarray) -> np.ndarray:
        from lightgbm import LGBMRegressor

        known = pd.get_dummies(table[["pm2.5", *WEATHER]].ffill(), dtype=float)
        lags = [known.shift(lag) for lag in (0, 1, 2, 3, 6, 12, 24)]
        features = np.c_[*lags, table["time"].dt.hour, table["time"].dt.month]
        last, steps = known["pm2.5"].to_numpy(), []
        for step in range(1, AHEAD + 1):
            change = (
                table["pm2.5"].to_numpy()[step : origins[0] + 1] - last[: origins[0] + 1 - step]
            )
            rows = np.flatnonzero(~np.isnan(change))
            model = LGBMRegressor(
                n_estimators=300, learning_rate=0.05, objective=objective, verbose=-1
            ).fit(features[rows], change[rows])
            steps.append(last[origins] + model.booster_.predict(features[origins]))
        return np.maximum(np.transpose(steps), 0)

    return method


def beijing_score(folder: Path, method: Callable = _beijing_ours) -> tuple[float, float]:
    """MAE and RMSE over steps 1 to 12 from origins in 2014, after one fit to 2010-2013."""
    table = pd.read_csv(Path(folder, "beijing_pm25.csv.gz"))
    table["time"] = pd.to_datetime(table[["year", "month", "day", "hour"]])
    origins = len(table) - 1 - AHEAD - STEP * np.arange(WINDOWS)[::-1]  # the last rows seen
    actual = table["pm2.5"].to_numpy()[origins[:, None] + np.arange(1, AHEAD + 1)]
    errors = (method(table[["time", "pm2.5", *WEATHER]], origins) - actual)[~np.isnan(actual)]
    return np.abs(errors).mean(), np.sqrt(np.mean(errors**2))


def beijing(folder: Path) -> None:
    print("\nBeijing, MAE and RMSE over 12 hours (target: not above LightGBM)")
    print("echocast: {:.2f}, {:.2f}".format(*beijing_score(folder)))
    if installed("lightgbm", "sklearn"):
        for objective in "l1", "l2":
            scores = beijing_score(folder, _beijing_lightgbm(objective))
            print("LightGBM with {} loss: {:.2f}, {:.2f}".format(objective, *scores))
