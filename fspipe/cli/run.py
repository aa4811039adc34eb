"""fspipe [study.yaml] [overrides]: a run or a sweep."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from fspipe.cli.main import COMMANDS, HELP
from fspipe.cli.terminal import Terminal
from fspipe.config.app import Application
from fspipe.runtime.errors import UserError, suggest
from fspipe.study.api import application, launch


def main(args: Sequence[str]) -> None:
    parser = study_parser("fspipe")
    parser.format_help = lambda: HELP  # type: ignore[method-assign]
    parser.add_argument("-c", "--cfg", choices=("job", "hydra", "all"))
    parser.add_argument("--resolve", action="store_true")
    options = parser.parse_intermixed_args(args)
    app = application_from(options)
    if options.cfg:
        print(app.show(options.cfg, options.resolve), end="")
    else:
        launch(app, Terminal())


def study_parser(program: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(program)
    parser.add_argument("arguments", nargs="*", metavar="study.yaml | key=value")
    parser.add_argument("-m", "--multirun", action="store_true", help="sweep over comma-separated values")
    return parser


def application_from(options: argparse.Namespace) -> Application:
    files = [text for text in options.arguments if _is_file_name(text)]
    for text in files:
        if Path(text).suffix.lower() in (".yaml", ".yml"):
            continue
        if Path(text).suffix and Path(text).exists():
            raise UserError(
                f"'{text}' is not a YAML file. For a table, use data.path={text} data.target=<column>."
            )
        raise UserError(f"'{text}' is no command, YAML file or key=value. {suggest(text, COMMANDS)}")
    if len(files) > 1:
        raise UserError(
            f"Give one study file, not {len(files)}. One file can include another in its defaults list."
        )
    overrides = [text for text in options.arguments if text not in files]
    return application(files[0] if files else None, overrides + ["-m"] * options.multirun)


def _is_file_name(text: str) -> bool:
    if text.lower().endswith((".yaml", ".yml")):
        return "=" not in text or Path(text).is_file()
    return "=" not in text and not text.startswith("~")
