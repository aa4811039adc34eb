"""A study file and a command line, and the settings that they give."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Override
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from fspipe.config.documents import Document, literal, merged, preset, read_document
from fspipe.config.layers import layer
from fspipe.config.overrides import parse, quoted
from fspipe.config.settings import Settings, validate_settings
from fspipe.config.swaps import drop_stale
from fspipe.core.errors import UserError
from fspipe.core.registry import load_plugin
from fspipe.tracking.credentials import hide_password

_PATHS = ("data.path", "data.test_path", "data.join.path")


@dataclass
class Job:
    """One run's validated settings."""

    settings: Settings
    overrides: list[str]
    notes: list[str]
    command: str


@dataclass
class Source:
    """Read once, so that editing the file during a sweep changes nothing."""

    document: Document
    overrides: list[str]
    called: Sequence[str] = ()  # what preceded the overrides on the command line
    folder: Path = field(default_factory=Path.cwd)  # of the file
    cwd: Path = field(default_factory=Path.cwd)

    @classmethod
    def read(cls, file: str | Path | None, overrides: Sequence[str], sweeping: bool = False) -> "Source":
        path = Path(file).expanduser().absolute() if file else None
        document = read_document(path) if path else {}
        # Hydra writes the config and the overrides to disk, so a password goes no further than this.
        if isinstance(tracking := document.get("tracking"), dict) and isinstance(tracking.get("uri"), str):
            tracking["uri"] = hide_password(tracking["uri"])
        typed = [hide_password(text) if "tracking" in text.partition("=")[0] else text for text in overrides]
        typed = [quoted(text, sweeping) for text in typed]
        return cls(document, typed, [str(file)], path.parent) if path else cls(document, typed)

    def hydra_settings(self) -> Document:
        """The ``hydra`` node, and the choices of Hydra's own groups under ``defaults``."""
        typed = {o.key_or_group: o.value() for o in map(parse, self.overrides) if not o.is_sweep_override()}
        below, above = (
            preset("experiment", given["experiment"]) if given.get("experiment") else {}
            for given in (self.document, typed)
        )
        found: Document = {}
        for document in (below, self.document, above):
            found = merged(found, {key: document[key] for key in ("hydra", "defaults") if document.get(key)})
        return found

    def compose(self, overrides: Sequence[Override]) -> tuple[Document, list[str]]:
        """The settings before interpolation, and notes on what the overrides displaced."""
        own = {key: value for key, value in self.document.items() if key not in ("hydra", "defaults")}
        values, inherited = layer(own, overrides)
        self._anchor_paths(values)
        for plugin in values["plugins"] if isinstance(values.get("plugins"), list) else ():
            load_plugin(str(plugin))
        return values, drop_stale(values, inherited, {override.key_or_group for override in overrides})

    def job(self, overrides: Sequence[str]) -> Job:
        """The validated settings under these overrides, none of which may be a sweep."""
        own = [override for override in map(parse, overrides) if not override.is_hydra_override()]
        values, notes = self.compose(own)
        settings = validate_settings(_interpolated(values))
        if settings.tracking.uri:
            settings.tracking.uri = hide_password(settings.tracking.uri)
        texts = [str(override.input_line) for override in own]
        return Job(settings, texts, notes, self.command(texts))

    def command(self, arguments: Sequence[str]) -> str:
        return shlex.join(["fspipe", *self.called, *arguments])

    def _anchor_paths(self, values: Document) -> None:
        if isinstance(values.get("plugins"), str):
            values["plugins"] = [values["plugins"]]
        if isinstance(values.get("plugins"), list):
            values["plugins"] = [
                self._anchored("plugins", item, values) if str(item).endswith(".py") else item
                for item in values["plugins"]
            ]
        for key in _PATHS:
            *parents, last = key.split(".")
            node: Any = values
            for parent in parents:
                node = node.get(parent) if isinstance(node, dict) else None
            if isinstance(node, dict) and node.get(last) is not None:
                node[last] = literal(self._anchored(key, node[last], values))

    def _anchored(self, key: str, value: Any, values: Document) -> str:
        """A path is relative to the file that holds it, or if typed, to the working directory."""
        if "${" in str(value):
            value = _interpolated(values | {"path": value})["path"]
        typed = any(f"{key}.".startswith(parse(text).key_or_group + ".") for text in self.overrides)
        folder = self.cwd if typed else self.folder
        return str((folder / Path(str(value)).expanduser()).resolve())


def _interpolated(values: Document) -> Any:
    try:
        return OmegaConf.to_container(OmegaConf.create(values), resolve=True, throw_on_missing=True)
    except OmegaConfBaseException as error:
        raise UserError(
            f"{error.full_key}: {str(error).splitlines()[0]}. Give it a value; write \\${{ for a literal ${{."
        ) from None
