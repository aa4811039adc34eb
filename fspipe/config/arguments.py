"""What the user gave: a study file, folders of config groups, and overrides."""

import argparse
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Self

from fspipe.config.composer import Composer, as_user_errors
from fspipe.config.documents import Document, read_document, without_passwords
from fspipe.config.overrides import parse, quoted
from fspipe.config.tree import ConfigTree, folder_at
from fspipe.runtime.errors import UserError
from fspipe.runtime.yaml_limits import check_size, nested_values


class Arguments:
    """``called`` is what preceded the overrides on the command line, and ``file`` is where the document was."""

    def __init__(
        self,
        document: Document,
        overrides: Sequence[str],
        called: Sequence[str] = (),
        file: Path | None = None,
        folders: Sequence[str | Path] = (),
    ) -> None:
        check_size(document, nested_values, "The config")
        self.document = without_passwords(document)
        self.called, self.file, self.cwd = called, file, Path.cwd()
        self.folders, self.overrides = list(folders), []
        for text in overrides:
            searchpath = parse(text).value()
            if parse(text).key_or_group == "hydra.searchpath" and isinstance(searchpath, list):
                self.folders += searchpath
            else:
                self.overrides.append(text)

    @classmethod
    def read(
        cls,
        study: str | Path | Document | None,
        overrides: Sequence[str],
        sweeping: bool = False,
        flags: argparse.Namespace | None = None,
    ) -> Self:
        """``flags`` are those of ``hydra_parser``."""
        typed = [quoted(without_passwords(text, text.lstrip("+~")), sweeping) for text in overrides]
        given = {flag: getattr(flags, f"config_{flag}", None) for flag in ("path", "dir", "name")}
        called = [word for flag, value in given.items() if value for word in (f"--config-{flag}", value)]
        folders = [folder_at(place) for place in (given["path"], given["dir"]) if place]
        for folder in folders:
            if not folder.is_dir():
                raise UserError(f"There is no config folder '{folder}'. Check the path.")
        if study and given["name"]:
            raise UserError("Give either a study file or --config-name, not both.")
        if isinstance(study, dict):
            return cls(study, typed, called, folders=folders)
        file = Path(study).expanduser().absolute() if study else _named_file(given["name"], folders)
        if file is None:
            return cls({}, typed, called, folders=folders)
        if study or not folders:
            folders += [file.parent, file.parent / "conf"]
        return cls(read_document(file)[0], typed, [str(study), *called] if study else called, file, folders)

    @cached_property
    def composer(self) -> Composer:
        with as_user_errors():
            return Composer(ConfigTree(self.document, self.file, self.folders))

    def folder_of(self, key: str) -> Path:
        """A path is relative to the study file, or if it was typed, to the working directory."""
        values = [parse(text) for text in self.overrides if not self.composer.is_group(parse(text))]
        is_typed = any(f"{key}.".startswith(override.key_or_group + ".") for override in values)
        return self.cwd if is_typed or self.file is None else self.file.parent


def hydra_parser(program: str) -> argparse.ArgumentParser:
    """The overrides, and those of Hydra's flags that say what to run."""
    parser = argparse.ArgumentParser(program)
    parser.add_argument("arguments", nargs="*", metavar="study.yaml | key=value")
    parser.add_argument("-m", "--multirun", action="store_true", help="sweep over comma-separated values")
    parser.add_argument("-cp", "--config-path", help="the folder of your config files")
    parser.add_argument("-cd", "--config-dir", help="a further folder of config files")
    parser.add_argument("-cn", "--config-name", help="the study file in those folders; by default config")
    return parser


def _named_file(name: str | None, folders: list[Path]) -> Path | None:
    if name is None:
        return next(
            (folder / "config.yaml" for folder in folders if (folder / "config.yaml").is_file()), None
        )
    name = name if name.endswith((".yaml", ".yml")) else f"{name}.yaml"
    found = [folder / name for folder in folders or (Path.cwd() / "conf", Path.cwd())]
    return next((path for path in found if path.is_file()), found[0])
