"""What the table commands of the command line do."""

import contextlib
import multiprocessing
import signal
import sys
from argparse import Namespace
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import pandas as pd

from echocast import archive, checks, extension, plots
from echocast.forecasting import cells, files, options
from echocast.forecasting.columns import Columns, as_table, find_columns
from echocast.forecasting.forecaster import Forecaster
from echocast.loading import load

# Fewer than this do not repay starting a process.
_FITS_A_PROCESS = 30


def forecast(arguments: Namespace) -> None:
    _check_outputs(arguments)
    table, future = _read(arguments.file, arguments), _read_future(arguments)
    if arguments.exog and future is None:
        table, future = _split_off_future(table, _columns(table, arguments))
    if future is not None and future.empty:
        raise ValueError(
            "--exog needs the covariates' future values. Give them with --future, or as last rows "
            "of the file whose target is empty."
        )
    _write_forecast(_fitted(table, arguments), future, arguments)


def fit(arguments: Namespace) -> None:
    _check_outputs(arguments)
    table = _read(arguments.file, arguments)
    if arguments.exog:
        table = _split_off_future(table, _columns(table, arguments))[0]
    _fitted(table, arguments).save(arguments.model)
    _say(f"saved {arguments.model}")


def update(arguments: Namespace) -> None:
    model, table = _load(arguments.model), _read(arguments.file, arguments)
    gaps = model.gaps
    model.update(table).save(arguments.model)
    _say(
        f"took in {len(table):,} rows, bridged {model.gaps - gaps:,} gaps, saved {arguments.model}"
    )


def predict(arguments: Namespace) -> None:
    _check_outputs(arguments)
    _write_forecast(_load(arguments.model), _read_future(arguments), arguments)


def backtest(arguments: Namespace) -> None:
    _check_outputs(arguments)
    table = _read(arguments.file, arguments)
    _say_columns(columns := _columns(table, arguments))
    schedule = {name: getattr(arguments, name) for name in ("windows", "step", "level", "refit")}
    with _processes(table, columns, arguments.windows) as executor:
        schedule |= _roles(arguments) | {"executor": executor}
        result = _new(arguments).backtest(table, arguments.horizon, **schedule)
    for scores in result.summary.to_dict("records"):
        _say(
            ", ".join(f"{k} {v:.4g}" if isinstance(v, float) else str(v) for k, v in scores.items())
        )
    _plot(arguments, result.plot)
    if arguments.forecasts:
        files.write_table(result.forecasts, arguments.forecasts)
    files.write_table(result.by_horizon, arguments.out)


def _say(message: str) -> None:
    print(f"echocast: {message}", file=sys.stderr)


def _read(path: str, arguments: Namespace) -> pd.DataFrame:
    table = files.read_table(path, arguments.encoding, arguments.decimal)
    for note in table.attrs.get("notes", ()):
        _say(note)
    return table


def _read_future(arguments: Namespace) -> pd.DataFrame | None:
    return _read(arguments.future, arguments) if arguments.future else None


def _roles(arguments: Namespace) -> dict[str, Any]:
    return {role: getattr(arguments, role) for role in ("time", "target", "exog", "series")}


def _columns(table: pd.DataFrame, arguments: Namespace) -> Columns:
    return find_columns(as_table("data", table), **_roles(arguments))


def _new(arguments: Namespace) -> Forecaster:
    names = "seed", "season", "horizon", "timezone", "dayfirst"
    return Forecaster(**{name: getattr(arguments, name) for name in names})


def _processes(table: pd.DataFrame, columns: Columns, rounds: int = 1) -> Any:
    """Short series are mostly Python, so many need processes, which a library cannot start."""
    series = (
        len(as_table("data", table)[list(columns.series)].drop_duplicates())
        if columns.series
        else 1
    )
    workers = min(
        extension.usable_cores(), series * len(columns.targets) * rounds // _FITS_A_PROCESS
    )
    if workers < 2:
        return contextlib.nullcontext()
    context, quiet = multiprocessing.get_context("spawn"), (signal.SIGINT, signal.SIG_IGN)
    return ProcessPoolExecutor(workers, context, signal.signal, quiet)


def _load(path: str) -> Forecaster:
    model = load(path)
    if not isinstance(model, Forecaster):
        raise ValueError(f"{path} holds a {type(model).__name__}. Give a file from `echocast fit`.")
    return model


def _fitted(table: pd.DataFrame, arguments: Namespace) -> Forecaster:
    with _processes(table, _columns(table, arguments)) as executor:
        model = _new(arguments).fit(table, **_roles(arguments), executor=executor)
    _say_columns(model.columns)
    summary = model.summary()
    usual = (
        summary["seasons"].map(lambda lags: " and ".join(map(str, lags)) or "none").value_counts()
    )
    _say(
        f"{len(summary) // len(model.columns.targets):,} series, "
        f"{' or '.join(summary['frequency'].unique()[:3])}, up to {summary['rows'].max():,} rows; "
        f"seasons: {usual.index[0]}{' in most' * (len(usual) > 1)}; {model.gaps:,} gaps bridged"
    )
    return model


def _say_columns(columns: Columns) -> None:
    roles = {
        "time": [] if columns.numbered else columns.time_parts or [columns.time],
        "target": columns.targets,
        "series": columns.series,
        "covariates": [label for label, _ in columns.exog],
    }
    found = [f"{role}: {', '.join(map(repr, labels))}" for role, labels in roles.items() if labels]
    _say("; ".join(["no time column, so rows are counted"] * columns.numbered + found))


def _split_off_future(table: pd.DataFrame, columns: Columns) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows after each series' last target value hold its future covariates."""
    decimal = table.attrs.get("decimal")
    known = pd.concat([cells.as_numbers(table[t], decimal) for t in columns.targets], axis=1)
    backwards = known.notna().any(axis=1)[::-1]
    by_series = [table[label] for label in columns.series]
    is_past = (backwards.groupby(by_series).cummax() if by_series else backwards.cummax())[::-1]
    return table[is_past], table[~is_past].drop(columns=list(columns.targets))


def _write_forecast(model: Forecaster, future: pd.DataFrame | None, arguments: Namespace) -> None:
    table = model.predict(arguments.horizon, future, arguments.level)
    _plot(arguments, lambda: model.plot(arguments.horizon, future, arguments.level))
    files.write_table(table, arguments.out)


def _plot(arguments: Namespace, draw: Callable[[], Any]) -> None:
    if arguments.plot:
        with archive.replacing(arguments.plot) as file:
            draw().savefig(file, format=Path(arguments.plot).suffix[1:].lower() or "png", dpi=120)


def _check_outputs(arguments: Namespace) -> None:
    """Before the work, and so that no input is overwritten."""
    given = {
        name: path
        for name, path in vars(arguments).items()
        if isinstance(path, str) and path != "-"
    }
    inputs = ["file", "future"] + ["model"] * ("file" not in given)
    seen = {Path(given[name]).expanduser().resolve() for name in inputs if name in given}
    for name in [name for name in ("model", "out", "forecasts", "plot") if name not in inputs]:
        if name in given:
            if (target := archive.writable(given[name])) in seen:
                raise ValueError(
                    f"--{name} {given[name]} would overwrite a file in use. Choose another."
                )
            seen.add(target)
    options.levels(getattr(arguments, "level", None))
    if "plot" in given:
        plots.pyplot().switch_backend("Agg")
        formats = plots.pyplot().figure().canvas.get_supported_filetypes()
        checks.choice(
            "The type of --plot", Path(given["plot"]).suffix[1:].lower() or "png", formats
        )
