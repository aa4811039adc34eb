"""The validated settings that a study file and a command line give."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from glob import glob
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from fspipe.config.arguments import Arguments
from fspipe.config.composer import as_written
from fspipe.config.documents import Document, change_paths, defaults, placed, select, without_passwords
from fspipe.config.overrides import for_shell, parse, quote, several_values
from fspipe.config.settings import Settings, validate_settings
from fspipe.config.stale_params import drop_stale
from fspipe.config.tree import IDENTITIES
from fspipe.io.settings import is_url
from fspipe.models.estimators import OWN_KEYS, check_parameter_names, estimator_classes, is_unnamed
from fspipe.runtime.errors import UserError, suggest
from fspipe.runtime.registry import load_plugin
from fspipe.runtime.yaml_limits import check_interpolations, references


@dataclass
class Job:
    """One run's validated settings."""

    settings: Settings
    overrides: list[str]
    notes: list[str]
    command: str
    frame: Any = None  # the table, if it was given from Python


class Source(Arguments):
    """Turns what Hydra composes into jobs."""

    frame: Any = None  # a table from Python, which takes the place of the config's

    def check(self, overrides: Sequence[str]) -> None:
        """Refuse any setting that is wrong whatever the data, of which there need be none."""
        model = self._job(overrides).settings.model
        check_parameter_names(
            estimator_classes(model, "model"), [key for key in model if key not in OWN_KEYS]
        )

    def job(self, overrides: Sequence[str], running: DictConfig | None = None) -> Job:
        """The validated settings under these overrides. ``running`` is the config that Hydra gave a job."""
        job = self._job(overrides, running)
        if not job.settings.data.name and not job.settings.data.path and self.frame is None:
            raise UserError("No data was given. Try data=wine, or data.path=table.csv data.target=<column>.")
        return job

    def _job(self, overrides: Sequence[str], running: DictConfig | None = None) -> Job:
        for text in overrides:
            if parse(text).is_sweep_override():
                raise several_values(text, "This command cannot sweep.")
        values, notes = self.values(overrides, running)
        own = [text for text in overrides if not parse(text).is_hydra_override()]
        return Job(validate_settings(values), own, notes, self.command(own), self.frame)

    def values(
        self, overrides: Sequence[str], running: DictConfig | None = None, resolve: bool = True
    ) -> tuple[Document, list[str]]:
        """The settings, and notes on the inherited parameters that were dropped."""
        config, values = self.composer.compose(overrides), _completed(self.composer.values(overrides))
        typed = [parse(text).key_or_group for text in overrides if not self.composer.is_group(parse(text))]
        _drop_rivals(values, overrides)
        if self.frame is not None and isinstance(values["data"], dict):
            values["data"] = {k: v for k, v in values["data"].items() if k not in ("name", "path", "query")}
        check_interpolations(values)
        plugins = self._resolved(values, overrides, running, "plugins")["plugins"]
        for plugin in plugins if isinstance(plugins, list) else ():
            load_plugin(str(plugin))
        self._place_new_stages(values, overrides, typed)
        notes = drop_stale(values, self._inherited(overrides, typed) or values, typed)
        if not resolve:
            return values, notes
        # A group of the user's own, or a key that others refer to, may hold values that are no settings.
        helpers = {
            key.rpartition("@")[2].replace("/", ".").split(".")[0] for key in config.hydra.runtime.choices
        }
        helpers |= {keys[0] for _, keys in references(str(as_written(config)))}
        settings = [key for key in values if key in defaults() or key not in helpers]
        return self._resolved(values, overrides, running, *settings), notes

    def _inherited(self, overrides: Sequence[str], typed: list[str]) -> Document | None:
        """The settings before the command line changed a method or a model, if it may have."""
        choices = self.composer.choices(overrides)
        others = [text for text in choices if parse(text).get_key_element() != "model"]
        if others != choices and self.composer.is_declared("model", overrides):
            choices = others  # the file's own parameters were merged into the new option
        elif not any(key.startswith(("model", "stages")) for key in typed):
            return None
        return _completed(self.composer.inherited(choices))

    def _place_new_stages(self, values: Document, overrides: Sequence[str], typed: list[str]) -> None:
        """A label that the pipeline lacks is appended if it has a method, and is a misspelling otherwise."""
        places = [parse(text).package or parse(text).key_or_group for text in overrides]
        if not any(place.startswith("stages") for place in places) or not isinstance(values["stages"], dict):
            return
        before = self.composer.inherited([text for text in overrides if not parse(text).package])
        known = before["stages"] if isinstance(before.get("stages"), dict) else {}
        for label in [label for label in values["stages"] if label not in known]:
            stage = values["stages"][label]
            if not isinstance(stage, str) and not select(stage, "method"):
                raise UserError(
                    f"stages.{label}: there is no such stage. {suggest(label, known)} "
                    f"To add one, set stages.{label}.method."
                )
            if isinstance(values.get("order"), list) and "order" not in typed:
                values["order"].append(label)

    def _resolved(
        self, values: Document, overrides: Sequence[str], running: DictConfig | None, *keys: str
    ) -> Document:
        """Some of the settings, interpolated, with absolute paths and no passwords."""
        resolved = {key: values[key] for key in keys}
        if "${" in str(resolved) or "???" in str(resolved):
            if running is None:
                with as_first_job(self.composer.job_config(overrides)) as first:
                    resolved = _interpolated(values, keys, first)
            else:
                resolved = _interpolated(values, keys, running)
        if isinstance(resolved.get("model"), str):  # from an interpolation
            resolved["model"] = {"name": resolved["model"]}
        if isinstance(resolved.get("plugins"), str):
            resolved["plugins"] = [resolved["plugins"]]
        resolved = without_passwords(resolved)
        change_paths(resolved, self._absolute)
        return resolved

    def _absolute(self, key: str, text: str) -> str:
        if is_url(text):
            return text
        path = (self.folder_of(key) / Path(text).expanduser()).resolve()
        if key == "data.path" and not path.exists() and glob(str(path)):
            sweep = for_shell(f"{key}=glob({quote(text)})")
            raise UserError(f"{key} names one table. To sweep over the files that match, give -m {sweep}.")
        return str(path)

    def command(self, arguments: Sequence[str]) -> str:
        return shlex.join(["fspipe", *self.called, *arguments])


@contextmanager
def as_first_job(config: DictConfig) -> Iterator[DictConfig]:
    """A copy of a config in which ``${hydra:...}`` can be read, before Hydra has begun a job."""
    config = deepcopy(config)
    config.hydra.job.num, config.hydra.job.id = 0, "0"
    config.hydra.runtime.output_dir = "${hydra.runtime.cwd}"
    state = HydraConfig.instance()
    before = state.cfg
    state.set_config(config)
    try:
        yield config
    finally:
        state.cfg = before


def _completed(values: Document) -> Document:
    """With what was deleted at its default, and a pipeline's model if the user names none."""
    for key, default in defaults().items():
        if key not in values or (values[key] is None and isinstance(default, dict)):
            values[key] = deepcopy(default)
    model = values.pop("default_model", None)
    if model and is_unnamed(values["model"]):
        values["model"] = values["model"] | {"name": model}
    return values


def _drop_rivals(values: Document, overrides: Sequence[str]) -> None:
    """``data.path`` on the command line displaces a ``data.name``, and ``model.name`` a ``_target_``."""
    for section, keys in IDENTITIES.items():
        given = [
            key
            for override in map(parse, overrides)
            for key in keys
            if not override.is_delete()
            and select(placed(override.value(), override.key_or_group), f"{section}.{key}") is not None
        ]
        if given and isinstance(values[section], dict):
            values[section] = {k: v for k, v in values[section].items() if k == given[-1] or k not in keys}


def _interpolated(values: Document, keys: Sequence[str], running: DictConfig) -> Document:
    try:
        config = OmegaConf.create(values)
        OmegaConf.copy_cache(running, config)  # so that ${now:...} is the time in the folder's name
        found = {key: config[key] for key in keys}
        return {
            key: OmegaConf.to_container(node, resolve=True, throw_on_missing=True)
            if OmegaConf.is_config(node)
            else node
            for key, node in found.items()
        }
    except OmegaConfBaseException as error:
        raise UserError(
            f"{error.full_key}: {str(error).splitlines()[0]}. Give it a value; write \\${{ for a literal ${{."
        ) from None
