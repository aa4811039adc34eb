"""Hydra's composition of a config tree and a command line."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from copy import deepcopy
from enum import IntEnum
from typing import Any

import hydra
from hydra.core.config_loader import ConfigLoader
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.object_type import ObjectType
from hydra.core.override_parser.types import Override
from hydra.core.plugins import Plugins
from hydra.core.utils import JobRuntime
from hydra.errors import ConfigCompositionException, HydraException, MissingConfigException
from hydra.plugins.config_source import ConfigResult, ConfigSource
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from fspipe.config.documents import GROUPS, Document, literal, select
from fspipe.config.overrides import parse, quote
from fspipe.config.tree import CLEAR, ConfigTree
from fspipe.runtime.errors import UserError, suggest

PRIMARY = "fspipe_primary"
_KEPT_CONFIGS = 200
_IS_HYDRA_1_3 = hydra.__version__.startswith("1.3.")  # each version warns of the other's arguments
VERSION_BASE: dict[str, Any] = {"version_base": "1.3"} if _IS_HYDRA_1_3 else {}
_REPLACE: dict[str, Any] = {} if _IS_HYDRA_1_3 else {"replace": True}
_ACTIVE: ContextVar[tuple[ConfigTree, Collection[str]]] = ContextVar(
    "the tree, and the command line's groups"
)
# How Hydra 1.3 and 1.4 say that an override names a group that no defaults list has.
_NOT_IN_DEFAULTS = re.compile(
    r"(In 'experiment/)?.*?(?:Could not override|Could not delete|No earlier Group Default for) '([^'=]+)[^']*'"
    r"(?:\.\sNo match|\.\sDid you mean| exists)",
    re.DOTALL,
)


class _Place(IntEnum):
    """The order of the primary config's defaults list, in which later entries win."""

    BEFORE_STUDY, STUDY, BEFORE_EXPERIMENT, EXPERIMENT, GROUP, PACKAGE = range(6)


class TreeSource(ConfigSource):
    """Serves the active tree on Hydra's search path."""

    @staticmethod
    def scheme() -> str:
        return "fspipe"

    def available(self) -> bool:
        return True

    def load_config(self, config_path: str) -> ConfigResult:
        tree, chosen = _ACTIVE.get()
        document, package = tree.load(config_path.removesuffix(".yaml"), chosen)
        return ConfigResult(self.provider, self.full_path(), OmegaConf.create(document), {"package": package})

    def is_config(self, config_path: str) -> bool:
        return _ACTIVE.get()[0].has(config_path.removesuffix(".yaml"))

    def is_group(self, config_path: str) -> bool:
        return not config_path or bool(_ACTIVE.get()[0].options(config_path))

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        tree = _ACTIVE.get()[0]
        configs = tree.options(config_path) if results_filter != ObjectType.GROUP else []
        return configs + (tree.subgroups(config_path) if results_filter != ObjectType.CONFIG else [])


class Composer:
    """Writes the primary config around a study file, and the overrides so that they need no ``+``.

    Hydra's launchers and sweepers take it as their config loader.
    """

    def __init__(self, tree: ConfigTree) -> None:
        self.tree = tree
        self._loader = _new_loader()
        self._other_groups = self._loader.list_groups("")  # of Hydra's plugins and its ConfigStore
        # For each choice of groups, the entries that its defaults lists lack, and where each belongs.
        self._added: dict[tuple[str, ...], dict[str, _Place]] = {}
        self._composed: dict[tuple[object, ...], DictConfig] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_composed": {}}  # a worker needs few of them

    def compose(self, overrides: Sequence[str], mode: RunMode = RunMode.RUN) -> DictConfig:
        """The config with its ``hydra`` node. It is shared, so copy it before changing it."""
        prepared, default_pipeline = self._prepared(overrides), self.uses_default_pipeline(overrides)
        # The modes differ only in that a run must choose every mandatory group, so most share one composition.
        config = self._load(prepared, RunMode.MULTIRUN, default_pipeline)
        is_complete = "???" not in as_written(config.hydra.runtime.choices).values()
        return config if is_complete else self._load(prepared, mode, default_pipeline)

    def values(self, overrides: Sequence[str], mode: RunMode = RunMode.RUN) -> Document:
        """The settings, before interpolation."""
        return _values(self.compose(overrides, mode))

    def inherited(self, overrides: Sequence[str]) -> Document:
        """The settings before the overrides of single values."""
        return self.values(self.choices(overrides), RunMode.MULTIRUN)

    def choices(self, overrides: Sequence[str]) -> list[str]:
        """The overrides that choose an option of a config group, and those of Hydra's own settings."""
        return [text for text in overrides if parse(text).is_hydra_override() or self.is_group(parse(text))]

    def is_group(self, override: Override) -> bool:
        key = override.key_or_group
        if override.is_hydra_override() or (override.value_type and isinstance(override.value(), dict)):
            return False
        return bool(override.package or "/" in key or key in self._other_groups or self.tree.options(key))

    def is_declared(self, group: str, overrides: Sequence[str]) -> bool:
        """Whether a defaults list of the user's has a group that the command line chooses."""
        return group not in self._added[tuple(self.choices(self._prepared(overrides)))]

    def uses_default_pipeline(self, overrides: Sequence[str]) -> bool:
        """Whether neither the files nor the command line choose a pipeline or give stages of their own."""
        if any(parse(text).key_or_group in ("pipeline", "stages") for text in overrides):
            return False
        # model@stages.search.model=knn adjusts the stages, as stages.search.k=3 does.
        choices = [text for text in self._prepared(self.choices(overrides)) if not parse(text).package]
        config = self._load(choices, RunMode.MULTIRUN, False)
        has_group = any(re.search(r"^pipeline$|@stages", key) for key in config.hydra.runtime.choices)
        return not has_group and _values(config).get("stages") is None

    def load_sweep_config(self, master_config: DictConfig, sweep_overrides: list[str]) -> DictConfig:
        own = as_written(master_config.hydra.overrides.hydra)
        try:
            config = self.job_config([*own, *sweep_overrides])
        except UserError:  # the job meets the mistake again, and fails without stopping the others
            config = deepcopy(master_config)
            OmegaConf.set_readonly(config.hydra, None)
            config.hydra.overrides.task = list(sweep_overrides)
            config.hydra.sweep.subdir = "${hydra.job.num}"
        config.hydra.mode = RunMode.MULTIRUN
        config.hydra.sweep.dir = literal(master_config.hydra.sweep.dir)
        OmegaConf.copy_cache(master_config, config)  # so that ${now:...} is the same in every job
        return config

    def job_config(self, overrides: Sequence[str], mode: RunMode = RunMode.RUN) -> DictConfig:
        """A copy of the config, which records the file and the overrides as the user gave them."""
        config = deepcopy(self.compose(overrides, mode))
        job = config.hydra.job
        typed = [text for text in overrides if not parse(text).is_hydra_override()]
        config.hydra.overrides.task, job.config_name = typed, self.tree.study
        if not OmegaConf.is_interpolation(job, "override_dirname"):
            style = job.config.override_dirname
            shown = sorted(text for text in typed if parse(text).key_or_group not in style.exclude_keys)
            job.override_dirname = style.item_sep.join(shown).replace("=", style.kv_sep)
        return config

    def get_group_options(self, group_name: str, *_: Any, **__: Any) -> list[str]:
        with self._serving([], False):
            return self._loader.get_group_options(group_name, config_name=PRIMARY)

    @contextmanager
    def for_hydra(self, overrides: Sequence[str]) -> Iterator[list[str]]:
        """While this lasts, Hydra itself can compose ``PRIMARY`` with the overrides that it gives."""
        self.compose(overrides, RunMode.MULTIRUN)
        prepared = self._prepared(overrides)
        with self._serving(prepared, self.uses_default_pipeline(overrides)):
            yield prepared

    def _prepared(self, overrides: Sequence[str]) -> list[str]:
        prepared: list[str] = []
        for text in overrides:
            override = parse(text)
            if override.is_hydra_override() or override.is_delete():
                prepared.append(text)
            elif self.is_group(override):
                prepared.append("pipeline=none" if text == "pipeline=null" else text.lstrip("+"))
            else:
                prepared += [*self._named_model(override, prepared, overrides), "++" + text.lstrip("+")]
        return prepared

    def _named_model(self, override: Override, earlier: list[str], overrides: Sequence[str]) -> list[str]:
        """A parameter for a stage's ``model: knn`` would replace the name, so make that ``{name: knn}``."""
        stage, is_parameter, _ = override.key_or_group.rpartition(".model.")
        if not is_parameter:
            return []
        key = f"{stage}.model"
        typed = [parse(text).value() for text in earlier if parse(text).key_or_group == key]
        name = typed[-1] if typed else select(self.inherited(overrides), key)
        return [f"++{key}={{name:{quote(name)}}}"] if isinstance(name, str) else []

    def _load(self, overrides: list[str], mode: RunMode, default_pipeline: bool) -> DictConfig:
        key = (*overrides, mode, default_pipeline)
        added = self._added.setdefault(tuple(self.choices(overrides)), {})
        while key not in self._composed:
            with as_user_errors(), self._serving(overrides, default_pipeline):
                try:
                    config = self._loader.load_configuration(PRIMARY, overrides, mode)
                except MissingConfigException as error:
                    self._add_model(error)
                except ConfigCompositionException as error:
                    self._add_entry(error, added, overrides)
                else:
                    if len(self._composed) >= _KEPT_CONFIGS:
                        self._composed.popitem()
                    self._composed[key] = config
        return self._composed[key]

    def _add_model(self, error: MissingConfigException) -> None:
        """A model without a file may be a plugin's. Any other missing option is a mistake."""
        name = error.missing_cfg_file or ""
        group, _, option = name.rpartition("/")
        if os.path.isfile(f"conf/{name}.yaml"):
            raise UserError(f"{group}: '{option}' is in conf/, which is not searched. Add --config-dir conf.")
        if group == "model" and not self.tree.has(name):
            return self.tree.registered_models.add(name)
        known = error.options or self.tree.options(group)
        if not known or not group:
            raise error
        is_table = group == "data" and "." in option
        hint = f" For a file, use data.path={option} with data.target." if is_table else ""
        raise UserError(f"{group}: there is no '{option}'.{hint} {suggest(option, known)}")

    def _add_entry(self, error: Exception, added: dict[str, _Place], overrides: list[str]) -> None:
        """Hydra overrides a group only if a defaults list has it. Make room for one that none has."""
        found = _NOT_IN_DEFAULTS.match(str(error))
        if not found or found[2] in added:
            raise error
        key, typed = found[2], [parse(text).get_key_element().lstrip("~") for text in self.choices(overrides)]
        if key not in typed:  # a file overrides it, and must come later
            added[key] = (
                _Place.BEFORE_EXPERIMENT if found[1] and "experiment" in typed else _Place.BEFORE_STUDY
            )
        elif key == "experiment":
            added[key] = _Place.EXPERIMENT
        else:
            added[key] = _Place.PACKAGE if "@" in key else _Place.GROUP

    @contextmanager
    def _serving(self, overrides: list[str], default_pipeline: bool) -> Iterator[None]:
        choices = self.choices(overrides)
        added = self._added.get(tuple(choices), {}) | {self.tree.study: _Place.STUDY}
        entries: list[Any] = ["_self_", self.tree.base, f"{CLEAR}pipeline@_here_"]
        entries += ["pipeline/default"] if default_pipeline else []
        for key in sorted(added, key=added.__getitem__):
            group, _, package = key.partition("@")
            if added[key] > _Place.STUDY and group in GROUPS[1:]:  # the option replaces what the files said
                parent, _, last = (package or group).rpartition(".")
                entries.append(f"{CLEAR}{last}@{parent or '_here_'}")
            entries.append(key if added[key] == _Place.STUDY else {key: None})
        folders = literal(os.pathsep.join(map(str, self.tree.folders)))
        node = {"defaults": entries, "hydra": {"searchpath": [f"fspipe://{folders}"]}}
        ConfigStore.instance().store(PRIMARY, node, provider="fspipe", **_REPLACE)
        token = _ACTIVE.set((self.tree, [parse(text).get_key_element().lstrip("~") for text in choices]))
        try:
            yield
        finally:
            _ACTIVE.reset(token)


def as_written(node: Any) -> Any:
    """A config node as plain Python, with nothing interpolated."""
    return OmegaConf.to_container(node)


def _values(config: DictConfig) -> Document:
    return as_written(OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"]))


def _new_loader() -> ConfigLoader:
    """The caller may be a Hydra application itself, whose state is put back."""
    Plugins.instance().register(TreeSource)
    callers, name = GlobalHydra.instance().hydra, JobRuntime().get("name")
    GlobalHydra.instance().clear()
    try:
        with hydra.initialize(config_path=None, job_name=name, **VERSION_BASE):
            return GlobalHydra.instance().config_loader()
    finally:
        if callers is not None:
            GlobalHydra.instance().initialize(callers)


@contextmanager
def as_user_errors() -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except RecursionError:
        raise UserError("A config includes itself through a defaults list. Remove that entry.") from None
    except (HydraException, OmegaConfBaseException, ValueError) as error:
        text = str(error).split("\nConfig search path")[0]
        cause = str(error.__cause__ or "").partition("\n")[0]
        words = text.split() + ([] if cause in text else cause.split())
        raise UserError(f"Hydra: {' '.join(words)}") from None
