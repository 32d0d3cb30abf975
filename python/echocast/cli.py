"""The `echocast` command."""

import argparse
from collections.abc import Sequence

from echocast import __version__, demo


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("echocast", description="Echo state network forecasting.")
    parser.add_argument("--version", action="version", version=f"echocast {__version__}")
    commands = parser.add_subparsers(required=True, metavar="command")
    commands.add_parser(
        "demo", help="train on Lorenz 63, then print the valid time and the steps per second"
    ).set_defaults(run=demo.run)
    try:
        parser.parse_args(arguments).run()
    except KeyboardInterrupt:
        return 130
    return 0
