"""fspipe [study.yaml] [overrides]: a run or a sweep, or what Hydra has to say about one."""

import argparse
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING
from unittest.mock import patch

import hydra

from fspipe.cli.main import COMMANDS, HELP
from fspipe.config.arguments import Arguments, hydra_parser
from fspipe.config.composer import PRIMARY, VERSION_BASE, as_user_errors
from fspipe.config.overrides import parse
from fspipe.runtime.errors import UserError, suggest

if TYPE_CHECKING:
    from fspipe.config.app import Application

study_parser = hydra_parser
_TOPICS = ("all", "config", "defaults", "defaults-tree", "plugins", "searchpath")


def main(args: Sequence[str]) -> None:
    parser = study_parser("fspipe")
    parser.format_help = lambda: HELP  # type: ignore[method-assign]
    parser.add_argument("-r", "--run", action="store_true")
    parser.add_argument("-c", "--cfg", choices=("job", "hydra", "all"))
    parser.add_argument("--resolve", action="store_true")
    parser.add_argument("-p", "--package")
    parser.add_argument("-i", "--info", nargs="?", const="all", choices=_TOPICS)
    parser.add_argument("--hydra-help", action="store_true")
    parser.add_argument("-sc", "--shell-completion", action="store_true")
    options = parser.parse_intermixed_args(args)
    if options.shell_completion:
        _complete(options.arguments)
    elif options.info or options.hydra_help:
        given = _arguments(options)
        fixed = [text for text in given.overrides if not parse(text).is_sweep_override()]
        with given.composer.for_hydra(fixed) as overrides:
            _call_hydra([*overrides, *(["--info", options.info] if options.info else ["--hydra-help"])])
    elif options.cfg:
        print(application_from(options).show(options.cfg, options.resolve, options.package), end="")
    else:
        # These take a second to import, which completion cannot spare.
        from fspipe.cli.terminal import Terminal
        from fspipe.study.api import launch

        launch(application_from(options), Terminal())


def application_from(options: argparse.Namespace) -> "Application":
    from fspipe.config.app import Application
    from fspipe.config.source import Source

    return Application(Source.read(*_split(options.arguments), options.multirun, options), options.multirun)


def _arguments(options: argparse.Namespace) -> Arguments:
    return Arguments.read(*_split(options.arguments), options.multirun, options)


def _complete(request: list[str]) -> None:
    """Hydra completes the last word of COMP_LINE. The words before it are given as for a run."""
    before, _, last = os.environ.get("COMP_LINE", "fspipe ").rpartition(" ")
    words = [word for word in before.split()[1:] if word not in COMMANDS]
    with suppress(UserError):  # a line that is wrong so far has no completions
        given = _arguments(study_parser("fspipe").parse_known_intermixed_args(words)[0])
        fixed = [text for text in given.overrides if not parse(text).is_sweep_override()]
        with given.composer.for_hydra(fixed) as overrides:
            plain = [text for text in overrides if " " not in text]
            with patch.dict(os.environ, COMP_LINE=" ".join(["fspipe", *plain, last])):
                _call_hydra(["--shell-completion", *request])


def _call_hydra(args: list[str]) -> None:
    """Hydra answers these flags only as the main function of a program."""
    with patch.object(sys, "argv", ["fspipe", *args]), as_user_errors():
        hydra.main(config_path=None, config_name=PRIMARY, **VERSION_BASE)(lambda config: None)()


def _split(arguments: list[str]) -> tuple[str | None, list[str]]:
    """The study file, and the overrides."""
    files = [text for text in arguments if _is_file_name(text)]
    for text in files:
        if Path(text).suffix.lower() in (".yaml", ".yml"):
            continue
        if Path(text).suffix and Path(text).exists():
            raise UserError(
                f"'{text}' is not a YAML file. For a table, use data.path={text} data.target=<column>."
            )
        if text == "run":
            raise UserError("A study needs no command. Leave out 'run', as in: fspipe study.yaml")
        raise UserError(f"'{text}' is no command, YAML file or key=value. {suggest(text, COMMANDS)}")
    if len(files) > 1:
        raise UserError(
            f"Give one study file, not {len(files)}. One file can include another in its defaults list."
        )
    return files[0] if files else None, [text for text in arguments if text not in files]


def _is_file_name(text: str) -> bool:
    if text.lower().endswith((".yaml", ".yml")):
        return "=" not in text or Path(text).is_file()
    return "=" not in text and not text.startswith("~")
