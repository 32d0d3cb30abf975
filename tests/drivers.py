"""The same job through Python and through the command line, and the tables that it is tried on."""

import contextlib
import io
import warnings

import numpy as np
import pandas as pd
from echocast import Forecaster, load
from echocast._cli.arguments import main

KEYWORDS = ("timezone", "dayfirst", "decimal")


def daily(rows=200, seed=0, start="2023-01-02", level=100):
    """Higher at weekends, with 2% noise."""
    days = pd.date_range(start, periods=rows)
    noise = np.random.default_rng(seed).normal(1, 0.02, rows)
    sales = level * np.where(days.day_of_week > 4, 1.3, 1) * noise
    return pd.DataFrame({"day": days, "sales": sales.round(2)})


def shops(names, rows=200):
    return pd.concat(
        [daily(rows, at).assign(shop=name) for at, name in enumerate(names)], ignore_index=True
    )


def dates_of(column):
    return [str(time)[:10] for time in column]


class InPython:
    """`said` has the remarks of the last call."""

    def fit(self, table, **arguments):
        keywords = {name: arguments.pop(name) for name in KEYWORDS if name in arguments}
        with self._listening():
            self.model = Forecaster(**keywords).fit(table, **arguments)
        return self

    def update(self, table, **arguments):
        with self._listening():
            self.model.update(table, **arguments)
        self.said += str(self.model.last_update)
        return self

    def predict(self, horizon, future=None):
        return self.model.predict(horizon, future)

    @contextlib.contextmanager
    def _listening(self):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            yield
        self.said = " ".join(str(warning.message) for warning in caught)


class OnTheCommandLine:
    """In the current folder. An error is raised as a ValueError with the command's message."""

    @property
    def model(self):
        return load("model.npz")

    def fit(self, table, **arguments):
        self._run("fit", self._file(table), "--model", "model.npz", **arguments)
        return self

    def update(self, table, **arguments):
        self._run("update", "model.npz", self._file(table), **arguments)
        return self

    def predict(self, horizon, future=None):
        plan = {} if future is None else {"future": self._file(future)}
        return pd.read_csv(io.StringIO(self._run("predict", "model.npz", horizon=horizon, **plan)))

    def _file(self, table):
        table.to_csv("table.csv", index=table.index.name is not None)
        return "table.csv"

    def _run(self, *words, **flags):
        for name, value in flags.items():
            values = value if isinstance(value, list) else [] if value is True else [value]
            words += (f"--{name}", *map(str, values))
        out, err = io.StringIO(), io.StringIO()
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            status = main(words)
        self.said = err.getvalue()
        if status:
            raise ValueError(self.said)
        return out.getvalue()
