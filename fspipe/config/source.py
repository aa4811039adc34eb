"""A study file and a command line, and the settings that they give."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Override
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from fspipe.config.documents import Document, change_at, change_paths, literal, merged, preset, read_document
from fspipe.config.layers import layer
from fspipe.config.overrides import as_list_hint, parse, quoted
from fspipe.config.settings import Settings, validate_settings
from fspipe.config.swaps import drop_stale
from fspipe.models.estimators import OWN_KEYS, check_parameter_names, estimator_classes
from fspipe.runtime.errors import UserError
from fspipe.runtime.registry import load_plugin
from fspipe.tracking.credentials import defer_password, hide_password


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
        change_at(document, "tracking.uri", lambda uri: hide_password(uri) if isinstance(uri, str) else uri)
        change_at(
            document,
            "hydra.sweeper.storage",
            lambda uri: defer_password(uri) if isinstance(uri, str) else uri,
        )
        typed = [quoted(_without_password(text), sweeping) for text in overrides]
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
        change_paths(values, partial(self._anchored, values))
        for plugin in values["plugins"] if isinstance(values.get("plugins"), list) else ():
            load_plugin(str(plugin))
        return values, drop_stale(values, inherited, {override.key_or_group for override in overrides})

    def check(self, overrides: Sequence[str]) -> None:
        """Refuse any setting that is wrong whatever the data, of which there need be none."""
        model = self._job(overrides).settings.model
        check_parameter_names(
            estimator_classes(model, "model"), [key for key in model if key not in OWN_KEYS]
        )

    def job(self, overrides: Sequence[str]) -> Job:
        """The validated settings under these overrides, none of which may be a sweep."""
        job = self._job(overrides)
        if not job.settings.data.name and not job.settings.data.path:
            raise UserError("No data was given. Try data=wine, or data.path=table.csv data.target=<column>.")
        return job

    def _job(self, overrides: Sequence[str]) -> Job:
        own = [override for override in map(parse, overrides) if not override.is_hydra_override()]
        for text in (str(override.input_line) for override in own if override.is_sweep_override()):
            raise UserError(
                f"'{text}' has several values, and this command cannot sweep.{as_list_hint(text)}"
            )
        values, notes = self.compose(own)
        settings = validate_settings(_interpolated(values))
        if settings.tracking.uri:
            settings.tracking.uri = hide_password(settings.tracking.uri)
        texts = [str(override.input_line) for override in own]
        return Job(settings, texts, notes, self.command(texts))

    def command(self, arguments: Sequence[str]) -> str:
        return shlex.join(["fspipe", *self.called, *arguments])

    def _anchored(self, values: Document, key: str, value: Any) -> str:
        """A path is relative to the file that holds it, or if typed, to the working directory."""
        if "${" in str(value):
            value = _interpolated(values | {"path": value})["path"]
        typed = any(f"{key}.".startswith(parse(text).key_or_group + ".") for text in self.overrides)
        folder = self.cwd if typed else self.folder
        return literal(str((folder / Path(str(value)).expanduser()).resolve()))


def _without_password(override: str) -> str:
    key = override.partition("=")[0]
    if "tracking" in key:
        return hide_password(override)
    return defer_password(override) if "hydra.sweeper" in key else override


def _interpolated(values: Document) -> Any:
    try:
        return OmegaConf.to_container(OmegaConf.create(values), resolve=True, throw_on_missing=True)
    except OmegaConfBaseException as error:
        raise UserError(
            f"{error.full_key}: {str(error).splitlines()[0]}. Give it a value; write \\${{ for a literal ${{."
        ) from None
