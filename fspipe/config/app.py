"""The Hydra application: its launchers and sweepers, over fspipe's own rules of precedence."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import joblib
from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.utils import JobRuntime
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from fspipe.config.documents import GROUPS, literal, merged, options
from fspipe.config.overrides import as_list_hint, parse
from fspipe.config.source import Source
from fspipe.runtime.errors import UserError
from fspipe.tracking.credentials import hide_password

_PRIMARY = "fspipe_study"
_STAMP = "${now:%Y-%m-%d_%H-%M-%S_%f}"


@dataclass(frozen=True)
class Slot:
    """Where and how Hydra runs one job."""

    overrides: list[str]
    varied: list[str]  # those of the overrides that differ between jobs
    folder: Path
    number: int | None  # in a sweep
    cores: int | None  # this job's share, if the launcher runs several at once


Task = Callable[[Slot], float | None]


class _Loader(ConfigLoaderImpl):
    """Hydra composes its own node. The rest follows fspipe's rules, under which the command line wins."""

    def __init__(self, source: Source) -> None:
        super().__init__(create_config_search_path(None))
        self.source = source
        self._composed: dict[tuple[object, ...], DictConfig] = {}

    def load_configuration(
        self,
        config_name: str | None,
        overrides: list[str],
        run_mode: RunMode,
        from_shell: bool = True,
        validate_sweep_overrides: bool = True,
    ) -> DictConfig:
        parsed = [parse(text) for text in overrides]
        own = [override for override in parsed if not override.is_hydra_override()]
        hydras = [str(override.input_line) for override in parsed if override.is_hydra_override()]
        # Hydra asks twice for each job of a sweep, and its own node is the same every time.
        key = (config_name, *hydras, run_mode, validate_sweep_overrides)
        if key not in self._composed:
            self._composed[key] = super().load_configuration(
                config_name, hydras, run_mode, from_shell, validate_sweep_overrides
            )
        config = deepcopy(self._composed[key])
        config.hydra.overrides.task = [override.input_line for override in own]
        config.hydra.job.override_dirname = ",".join(sorted(str(override.input_line) for override in own))
        # Source.job meets a mistake again, and reports it. Here it would stop a whole sweep for one job's
        # sake, or be no mistake at all once the swept values are there.
        with open_dict(config), suppress(UserError):
            config.merge_with(self.source.compose([o for o in own if not o.is_sweep_override()])[0])
        return config

    def get_group_options(self, group_name: str, *args: Any, **kwargs: Any) -> list[str]:
        return (
            options(group_name)
            if group_name in GROUPS
            else super().get_group_options(group_name, *args, **kwargs)
        )


class Application:
    """One invocation: a run or a sweep."""

    def __init__(self, source: Source, runs: Path, multirun: bool = False) -> None:
        self.source = source
        own = source.hydra_settings()
        folder = f"{literal(str(runs))}/{_STAMP}"
        node = {
            "run": {"dir": folder},
            "sweep": {"dir": folder},
            "output_subdir": None,
            "job": {"chdir": False},
        }
        choices = {"hydra/job_logging": "none", "hydra/hydra_logging": "none"} | own.get("defaults", {})
        defaults = ["_self_", *({f"override {group}": choice} for group, choice in choices.items())]
        version.setbase("1.3")
        with _as_user_errors():
            ConfigStore.instance().store(
                _PRIMARY, {"defaults": defaults, "hydra": merged(node, own.get("hydra", {}))}
            )
            self._hydra = Hydra("fspipe", _Loader(source))
            JobRuntime().set("name", "fspipe")
            self._config = self._compose(source.overrides)
        self.is_sweep = multirun or self._config.hydra.mode == RunMode.MULTIRUN
        for text in source.overrides:
            if not self.is_sweep and parse(text).is_sweep_override():
                raise UserError(f"'{text}' has several values. Add -m to sweep them.{as_list_hint(text)}")

    def _compose(self, overrides: list[str]) -> DictConfig:
        return self._hydra.config_loader.load_configuration(_PRIMARY, overrides, RunMode.MULTIRUN)

    @property
    def folder(self) -> Path:
        with _as_user_errors():
            return Path(str(self._config.hydra["sweep" if self.is_sweep else "run"].dir)).resolve()

    def make_folder(self) -> None:
        """If another run has read the same time from the clock, this one reads it again."""
        written: Any = OmegaConf.to_container(self._config.hydra["sweep" if self.is_sweep else "run"])
        while True:
            try:
                return self.folder.mkdir(parents=True, exist_ok=not str(written["dir"]).endswith(_STAMP))
            except FileExistsError:
                if not self.folder.is_dir():
                    raise
                OmegaConf.clear_cache(self._config)

    def show(self, part: str, resolve: bool) -> str:
        """What ``--cfg job``, ``hydra`` or ``all`` prints. Of a sweep, the settings are its first job's."""
        jobs = self.known_jobs()
        for overrides in jobs:
            self.source.check(overrides)
        with _as_user_errors():
            config = self._compose(
                [text for text in self.source.overrides if parse(text).is_hydra_override()] + jobs[0]
            )
            keys = [str(key) for key in config if part == "all" or (key == "hydra") == (part == "hydra")]
            return hide_password(OmegaConf.to_yaml(OmegaConf.masked_copy(config, keys), resolve=resolve))

    def _arguments(self) -> list[str]:
        """What the sweeper is given: its own params, and then the command line's overrides."""
        hydra = self._config.hydra
        written = [f"{key}={value}" for key, value in (hydra.sweeper.get("params") or {}).items()]
        return [*written, *hydra.overrides.task]

    def known_jobs(self) -> list[list[str]]:
        """``planned_jobs``, or failing that, what all jobs share, with the first of each swept preset or method."""
        if planned := self.planned_jobs():
            return planned
        shared = []
        for override in map(parse, self._arguments()):
            key = override.key_or_group
            if not override.is_sweep_override():
                shared.append(str(override.input_line))
            elif override.is_choice_sweep() and (key in GROUPS or key.endswith(".method")):
                shared.append(f"{key}={next(override.sweep_string_iterator())}")
        return [shared]

    def swept_keys(self) -> list[str]:
        """The settings that differ between jobs."""
        last = {override.key_or_group: override for override in map(parse, self._arguments())}
        return [key for key, override in last.items() if override.is_sweep_override()]

    def planned_jobs(self) -> list[list[str]] | None:
        """Each job's overrides, unless the sweeper makes them up as it goes."""
        if not self.is_sweep:
            return [list(self._config.hydra.overrides.task)]
        if not self._config.hydra.sweeper._target_.endswith("BasicSweeper"):
            return None
        with _as_user_errors():
            parsed = OverridesParser.create(self._hydra.config_loader).parse_overrides(self._arguments())
            return BasicSweeper.split_arguments(parsed, None)[0]

    def launch(self, task: Task) -> None:
        """Run every job through Hydra. ``task`` should catch its own errors."""
        key = "sweep" if self.is_sweep else "run"
        # The folder was named when the config was first composed, and must not be named again.
        pinned = [
            f"hydra.{key}.dir={_quoted_path(self.folder)}",
            f"hydra.mode={'MULTIRUN' if self.is_sweep else 'RUN'}",
        ]
        start = self._hydra.multirun if self.is_sweep else self._hydra.run
        cores, suited = (self._cores(), self._suited()) if self.is_sweep else (None, [])
        with _as_user_errors():
            start(
                _PRIMARY,
                _HydraTask(task, cores, self.swept_keys()),
                [*suited, *self.source.overrides, *pinned],
                False,
            )

    def _suited(self) -> list[str]:
        """Overrides for those defaults of Hydra's plugins that do not suit, unless the user has chosen."""
        launcher, sweeper = self._config.hydra.launcher, self._config.hydra.sweeper
        suited: dict[str, Any] = {}
        if "direction" in sweeper:  # Optuna would look for the worst score
            suited["direction"] = "maximize"
        if "max_batch_size" in sweeper and launcher._target_.endswith("LocalLauncher"):
            # submitit would start every job at once.
            suited["max_batch_size"] = max(1, joblib.cpu_count() // (launcher.cpus_per_task or 1))
        written = self.source.hydra_settings().get("hydra", {}).get("sweeper") or {}
        return [f"hydra.sweeper.{key}={value}" for key, value in suited.items() if key not in written]

    def _cores(self) -> int | None:
        """A job's share of the cores, if the launcher runs several at once."""
        launcher, sweeper = self._config.hydra.launcher, self._config.hydra.sweeper
        if launcher._target_.endswith("BasicLauncher"):
            return None
        if launcher.get("cpus_per_task") or launcher._target_.endswith("SlurmLauncher"):
            return launcher.cpus_per_task or 1
        machine, workers = joblib.cpu_count(), launcher.get("n_jobs", -1)
        limits = (
            workers if workers > 0 else max(1, machine + 1 + workers),
            sweeper.get("max_batch_size") or sweeper.get("n_jobs"),
            len(self.planned_jobs() or ()),
        )
        return max(1, machine // min(filter(None, limits)))


@dataclass
class _HydraTask:
    task: Task
    cores: int | None
    swept: list[str]

    def __call__(self, config: DictConfig) -> float | None:
        hydra: Any = HydraConfig.get()
        number = hydra.job.num if hydra.mode == RunMode.MULTIRUN else None
        overrides: Any = OmegaConf.to_container(hydra.overrides.task)
        varied = [text for text in overrides if parse(text).key_or_group in self.swept]
        return self.task(Slot(overrides, varied, Path(hydra.runtime.output_dir), number, self.cores))


def _quoted_path(path: Path) -> str:
    return "'" + literal(path.as_posix()).replace("'", "\\'") + "'"


@contextmanager
def _as_user_errors() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        text = str(error).split("\nConfig search path")[0] or str(error.__cause__ or type(error).__name__)
        raise UserError(f"Hydra: {' '.join(text.split())}") from None
