"""What the commands that take a stored run share."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from fspipe.cli.screen import say
from fspipe.runtime.errors import UserError


def stored_run_parser(command: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"fspipe {command}", description=description)
    parser.add_argument("--uri", help="the tracking store; by default MLFLOW_TRACKING_URI, or else ./runs")
    return parser


def new_table_parser(command: str, description: str | None) -> argparse.ArgumentParser:
    """For a command that uses a run on a table, and writes a file."""
    parser = stored_run_parser(command, description)
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("table", help="a file, a Parquet folder, or a database with data.query")
    parser.add_argument(
        "overrides", nargs="*", default=[], metavar="data.key=value", help="how to read it: data.sheet=2"
    )
    parser.add_argument("-o", "--output", type=Path, required=True)
    return parser


def require_consent(run: str, actions: Sequence[str], alternative: str) -> None:
    """Ask before doing what someone else's run says. Without a terminal to ask on, refuse."""
    if not actions:
        return
    listed = "".join(f"\n  - {action}" for action in actions)
    warning = f"There is no record that you made {run}, and it would:{listed}"
    advice = f"If you trust its author, add --trust. {alternative}"
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        raise UserError(f"{warning}\n{advice}")
    say(warning, "yellow", stderr=True)
    print("Go ahead? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise UserError(f"Nothing was done with {run}. {advice}")
