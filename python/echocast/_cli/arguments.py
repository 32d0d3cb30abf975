"""The `echocast` command: its flags, and how it reports errors."""

import argparse
import importlib
import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

from echocast import __version__
from echocast._base import extras
from echocast._cli import demo


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"echocast: error: {message}. See `{self.prog} --help`.\n")


def main(arguments: Sequence[str] | None = None) -> int:
    parsed = _parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):  # as the files are, whatever the locale
        sys.stdout.reconfigure(encoding="utf-8")
    # As an exception, so that workers and locks are cleared away.
    on_term = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = lambda message, *_, **__: _report("warning", message)
            _run(parsed)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as when piped into `head`; Python would complain again on exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ValueError, TypeError, OSError, ImportError) as error:
        _report("error", error)
        return 1
    except Exception as error:
        _report("error", f"{type(error).__name__}: {error}")
        return 1
    finally:
        signal.signal(signal.SIGTERM, on_term)
    return 0


def _run(parsed: argparse.Namespace) -> None:
    if parsed.command == "demo":
        demo.run()
    else:
        extras.require("pandas", "tables")
        getattr(importlib.import_module("echocast._cli.commands"), parsed.command)(parsed)


def _report(kind: str, message: object) -> None:
    print(f"echocast: {kind}: {' '.join(str(message).split())}", file=sys.stderr)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser("echocast", description="Echo state network forecasting.")
    parser.add_argument("--version", action="version", version=f"echocast {__version__}")
    commands = parser.add_subparsers(required=True, dest="command", metavar="command")

    def command(name: str, purpose: str, *positional: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=purpose, description=purpose)
        for argument in positional:
            kind = (
                "a CSV, TSV, Parquet or .xlsx file, which may be compressed; - for standard input"
            )
            added.add_argument(argument, help=kind if argument == "file" else "a file from `fit`")
        if positional:
            _add_reading(added)
        return added

    forecast = command("forecast", "fit to a table and write its forecast", "file")
    backtest = command("backtest", "forecast the end of a table, and write the errors", "file")
    fit = command("fit", "fit to a table and save the model", "file")
    update = command("update", "take new rows into a saved model", "model", "file")
    predict = command("predict", "write the forecast of a saved model", "model")
    command("demo", "train on Lorenz 63, then print the valid time and the steps per second")

    for each in forecast, backtest, fit:
        _add_fitting(each)
    for each in forecast, backtest, predict:
        each.add_argument("--horizon", type=int, required=True, help="steps to forecast")
        _add_list(each, "--level", "--levels", type=float, help="of intervals, in %% (80 95)")
        each.add_argument("--out", help="a table file, in place of standard output")
        each.add_argument(
            "--plot", nargs="?", const=f"{each.prog.split()[-1]}.png", help="an image file"
        )
        each.set_defaults(level=[80, 95])
    for each in forecast, backtest, fit, update:
        each.add_argument("--jobs", type=int, help="the cores to use for fitting (all)")
    update.add_argument(
        "--revise", action="store_true", help="take another value for a known time as a correction"
    )
    update.add_argument(
        "--append", action="store_true", help="take rows without times as new, even if they repeat"
    )
    for each in forecast, predict:
        each.add_argument("--future", help="a table of the covariates' future values")
    fit.add_argument("--model", "--out", required=True, help="the file to save")
    fit.add_argument(
        "--horizon", type=int, help="steps that you will forecast, if over two seasons"
    )
    backtest.add_argument("--windows", type=int, default=5, help="the number of origins (5)")
    backtest.add_argument("--step", type=int, help="rows between origins (the horizon)")
    backtest.add_argument(
        "--no-refit", dest="refit", action="store_false", help="fit once, then update"
    )
    backtest.add_argument("--forecasts", help="a file for every forecast")
    return parser


def _add_reading(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading files")
    group.add_argument("--encoding", help="of text files (that of the fit, or UTF-8)")
    group.add_argument("--decimal", choices=[".", ","], metavar="MARK", help="a point or a comma")
    group.add_argument("--sheet", help="of a workbook that has several")


def _add_fitting(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("what the table holds (found if not given)")
    _add_list(
        group, "--time", help="the column of dates or of a counter; or several, as Year Month"
    )
    _add_list(group, "--target", help="the columns to forecast")
    _add_list(group, "--series", "--id", help="the columns of ids, or no name for none", nargs="*")
    _add_list(group, "--exog", "--covariates", help="the columns known ahead (none)")
    _add_list(group, "--season", type=float, help="periods in steps, such as 24 168; 1 for none")
    group.add_argument(
        "--absent", choices=["zero", "gap"], help="what a time with no row is (a gap)"
    )
    group.add_argument("--timezone", help="of the local clock, such as Europe/Berlin")
    group.add_argument("--dayfirst", action="store_true", default=None, help="01/02 is in February")
    group.add_argument(
        "--monthfirst",
        action="store_false",
        dest="dayfirst",
        default=None,
        help="01/02 is in January",
    )
    parser.add_argument("--seed", type=int, default=0, help="of the reservoirs (0)")


class _Collect(argparse.Action):
    """Gathers the values of a flag, however often it is given; numbers may be joined by commas."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option: Any = None) -> None:
        known = getattr(namespace, self.dest)
        if self.const:
            try:
                values = [self.const(part) for value in values for part in value.split(",") if part]
            except ValueError:
                parser.error(f"{option} takes numbers, got {' '.join(values)}")
        setattr(namespace, self.dest, [*(() if known is self.default else known), *values])


def _add_list(parser: Any, *flags: str, type: Any = None, nargs: str = "+", help: str) -> None:
    parser.add_argument(*flags, nargs=nargs, action=_Collect, const=type, help=help)
