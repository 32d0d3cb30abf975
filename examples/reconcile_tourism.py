"""Makes forecasts of Australian tourism add up over states, regions and purposes of travel.

    pip install hierarchicalforecast
    python reconcile_tourism.py australia_tourism.csv.gz

The file has quarterly trips from Tourism Research Australia, as exported in skforecast-datasets.
"""

import argparse

import numpy as np
import pandas as pd
from echocast import Forecaster
from hierarchicalforecast.core import HierarchicalReconciliation
from hierarchicalforecast.methods import MinTrace
from hierarchicalforecast.utils import aggregate

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("path", help="of australia_tourism.csv.gz")
trips = pd.read_csv(parser.parse_args().path, parse_dates=["date_time"])
trips = trips.rename(columns={"date_time": "ds", "Trips": "y"}).assign(Country="Australia")

levels = [
    ["Country"],
    ["Country", "Purpose"],
    ["Country", "State"],
    ["Country", "State", "Purpose"],
    ["Country", "State", "Region"],
    ["Country", "State", "Region", "Purpose"],
]
table, summing, tags = aggregate(trips, levels)
horizon = 8
is_test = table.groupby("unique_id").cumcount(ascending=False) < horizon

model = Forecaster().fit(table[~is_test], time="ds", target="y", series="unique_id")
forecast = model.predict(horizon, level=None).rename(columns={"y": "base"})
# MinTrace weights the series by the covariance of their one-step errors.
fitted = model.fitted().rename(columns={"y": "base", "y_actual": "y"})
reconciler = HierarchicalReconciliation([MinTrace("mint_shrink")])
result = reconciler.reconcile(Y_hat_df=forecast, Y_df=fitted, S_df=summing, tags=tags)
result = result.rename(columns={"base/MinTrace_method-mint_shrink": "reconciled"})

result = result.merge(table[is_test], on=["unique_id", "ds"]).set_index("unique_id")
squares = result[["base", "reconciled"]].sub(result["y"], axis=0) ** 2
errors = {level: np.sqrt(squares.loc[ids].mean()) for level, ids in tags.items()}
print(f"RMSE over the last {horizon} quarters\n{pd.DataFrame(errors).T.round(1)}")

sums, wide = summing.set_index("unique_id"), result.pivot(columns="ds", values="reconciled")
np.testing.assert_allclose(sums @ wide.loc[sums.columns], wide.loc[sums.index], atol=1e-6)
print("The reconciled forecasts add up.")
