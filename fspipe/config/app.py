"""One run or sweep, launched by Hydra's launchers and sweepers."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

import joblib
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.core.plugins import Plugins
from hydra.core.utils import configure_log, run_job
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf

from fspipe.config.callbacks import Callbacks
from fspipe.config.composer import as_user_errors, as_written
from fspipe.config.documents import GROUPS, TABLE_PATHS, literal, select, to_yaml
from fspipe.config.overrides import parse, several_values, with_files
from fspipe.config.source import Source, as_first_job
from fspipe.runtime.errors import UserError
from fspipe.runtime.yaml_limits import MAX_JOBS, check_interpolations
from fspipe.tracking.credentials import hide_password

_TIMESTAMP = "${now:%Y-%m-%d_%H-%M-%S_%f}"


@dataclass(frozen=True)
class Slot:
    """Where and how Hydra runs one job."""

    overrides: list[str]
    config: DictConfig
    varied: list[str]  # those of the overrides that differ between jobs
    folder: Path
    number: int | None  # in a sweep
    cores: int | None  # this job's share, if the launcher runs several at once


Task = Callable[[Slot], float | None]


class Application:
    """One invocation: a run or a sweep."""

    def __init__(self, source: Source, multirun: bool = False) -> None:
        self.source = source
        self._hydras = [text for text in source.overrides if parse(text).is_hydra_override()]
        self._typed = [text for text in source.overrides if text not in self._hydras]
        swept = [text for text in self._typed if parse(text).is_sweep_override()]
        fixed = [text for text in source.overrides if text not in swept]
        self._config = source.composer.job_config(fixed, RunMode.MULTIRUN)
        self.is_sweep = multirun or self._config.hydra.mode == RunMode.MULTIRUN
        if swept and not self.is_sweep:
            raise several_values(swept[0], "Add -m to sweep them.")
        self._config.hydra.overrides.task = self._typed
        self._config.hydra.mode = RunMode.MULTIRUN if self.is_sweep else RunMode.RUN
        check_interpolations(as_written(self._config))
        self._jobs = self._planned_jobs()
        self.folder = self._name_folder()

    def _name_folder(self) -> Path:
        with as_user_errors(), as_first_job(self._config) as config:
            OmegaConf.clear_cache(config)
            name = str(config.hydra["sweep" if self.is_sweep else "run"].dir)
        OmegaConf.copy_cache(config, self._config)  # so that ${now:...} stays as it was read
        return (self.source.cwd / name).resolve()

    def make_folder(self) -> None:
        """If another run has read the same time from the clock, this one reads it again."""
        output = self._config.hydra["sweep" if self.is_sweep else "run"]
        is_timed = str(as_written(output)["dir"]).endswith(_TIMESTAMP)
        while True:
            try:
                self.folder.mkdir(parents=True, exist_ok=not is_timed)
            except FileExistsError:
                if not self.folder.is_dir():
                    raise
                self.folder = self._name_folder()
            else:
                output.dir = literal(str(self.folder))
                return

    def show(self, part: str, resolve: bool, package: str | None = None) -> str:
        """What ``--cfg job``, ``hydra`` or ``all`` prints. Of a sweep, the settings are its first job's."""
        jobs = self.known_jobs()
        for overrides in jobs:
            self.source.check(overrides)
        shown = {} if part == "hydra" else self.source.values(jobs[0], resolve=resolve)[0]
        if part != "job":
            with as_user_errors(), as_first_job(self._config) as config:
                shown = {
                    "hydra": OmegaConf.to_container(
                        (config if resolve else self._config).hydra, resolve=resolve
                    )
                } | shown
        found = shown if package in (None, "_global_") else select(shown, str(package))
        if found is None:
            raise UserError(f"--package: the config has no '{package}'.")
        if not isinstance(found, dict | list):
            return hide_password(f"{found}\n")
        header = "" if found is shown else f"# @package {package}\n"
        return hide_password(header + (to_yaml(found) if resolve else OmegaConf.to_yaml(found)))

    @cached_property
    def _arguments(self) -> dict[str, str]:
        """The sweeper's own params and then the command line's overrides. The last for each key counts."""
        params = (self._config.hydra.sweeper.get("params") or {}) if self.is_sweep else {}
        with as_user_errors():
            texts = [*(f"{key}={value}" for key, value in params.items()), *self._typed]
        return {
            parse(text).get_key_element(): with_files(text, self.source.folder_of(parse(text).key_or_group))
            for text in texts
        }

    def known_jobs(self) -> list[list[str]]:
        """``planned_jobs``, or failing that, what all jobs share, with the first of each swept preset or method."""
        if self._jobs:
            return self._jobs
        shared = list(self._hydras)
        for override in map(parse, self._arguments.values()):
            key = override.key_or_group
            if not override.is_sweep_override():
                shared.append(str(override.input_line))
            elif override.is_choice_sweep() and (key in GROUPS or key.endswith(".method")):
                shared.append(f"{key}={next(override.sweep_string_iterator())}")
        return [shared]

    def swept_keys(self) -> list[str]:
        """The settings that differ between jobs."""
        return [
            parse(text).key_or_group for text in self._arguments.values() if parse(text).is_sweep_override()
        ]

    def planned_jobs(self) -> list[list[str]] | None:
        """Each job's overrides, unless the sweeper makes them up as it goes."""
        return self._jobs

    def _planned_jobs(self) -> list[list[str]] | None:
        if not self.is_sweep:
            return [self.source.overrides]
        sweeper = self._config.hydra.sweeper
        if not sweeper._target_.endswith("BasicSweeper"):
            _check_job_count(sweeper.get("n_trials") or 0)
            return None
        loader: Any = self.source.composer
        with as_user_errors():
            parsed = OverridesParser.create(loader).parse_overrides(list(self._arguments.values()))
            _check_job_count(math.prod(map(_count, parsed)))
            return [[*self._hydras, *job] for job in product(*map(_alternatives, parsed))]

    def launch(self, task: Task) -> None:
        """Run every job through Hydra. ``task`` should catch its own errors."""
        config, name = self._config, self._config.hydra.job.config_name
        with as_user_errors():
            configure_log(config.hydra.hydra_logging, config.hydra.verbose)
            callbacks = Callbacks(config)
            context = HydraContext(self.source.composer, callbacks)  # type: ignore[arg-type]
            if not self.is_sweep:
                callbacks.notify("on_run_start", config=config, config_name=name)
                done = run_job(_HydraTask(task, None, []), config, "hydra.run.dir", None, context)
                callbacks.notify("on_run_end", config=config, config_name=name, job_return=done)
                return
            function = _HydraTask(task, self._cores(), self.swept_keys())
            self._adapt_sweeper()
            callbacks.notify("on_multirun_start", config=config, config_name=name)
            sweeper = Plugins.instance().instantiate_sweeper(
                hydra_context=context, task_function=function, config=config
            )
            # It would compose every job once more, to find mistakes that here stop only their own job.
            sweeper.validate_batch_is_legal = lambda batch: None  # type: ignore[method-assign]
            files = [text for key, text in self._arguments.items() if key in TABLE_PATHS]
            sweeper.sweep([*self._typed, *files])
            callbacks.notify("on_multirun_end", config=config, config_name=name)

    def _adapt_sweeper(self) -> None:
        """Change those defaults of Hydra's plugins that do not suit, unless the user has chosen."""
        launcher, sweeper = self._config.hydra.launcher, self._config.hydra.sweeper
        is_typed = any(parse(text).key_or_group == "hydra.sweeper.direction" for text in self._hydras)
        if "direction" in sweeper and not (
            is_typed or self.source.composer.tree.sets("hydra.sweeper.direction")
        ):
            sweeper.direction = "maximize"  # Optuna would look for the worst score
        if sweeper.get("max_batch_size", 0) is None and launcher._target_.endswith("LocalLauncher"):
            # submitit would start every job at once.
            sweeper.max_batch_size = max(1, joblib.cpu_count() // (launcher.cpus_per_task or 1))

    @property
    def launcher(self) -> str:
        """The name of the launcher's class."""
        return self._config.hydra.launcher._target_.rpartition(".")[2]

    def _cores(self) -> int | None:
        """A job's share of the cores, if the launcher runs several at once."""
        launcher, sweeper = self._config.hydra.launcher, self._config.hydra.sweeper
        if self.launcher == "BasicLauncher":
            return None
        if launcher.get("cpus_per_task") or self.launcher == "SlurmLauncher":
            return launcher.cpus_per_task or 1
        machine, workers = joblib.cpu_count(), launcher.get("n_jobs", -1)
        limits = (
            workers if workers > 0 else max(1, machine + 1 + workers),
            sweeper.get("max_batch_size") or sweeper.get("n_jobs"),
            len(self._jobs or ()),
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
        own = as_written(hydra.overrides.task)
        varied = [text for text in own if parse(text).key_or_group in self.swept]
        overrides = [*as_written(hydra.overrides.hydra), *own]
        return self.task(Slot(overrides, config, varied, Path(hydra.runtime.output_dir), number, self.cores))


def _alternatives(override: Override) -> list[str]:
    key = override.get_key_element()
    if not override.is_sweep_override():
        return [key if override.value_type is None else f"{key}={override.get_value_element_as_str()}"]
    if not override.is_discrete_sweep():
        raise UserError(
            f"'{override.input_line}' needs a sweeper that samples, such as hydra/sweeper=optuna."
        )
    values = [f"{key}={value}" for value in override.sweep_string_iterator()]
    if not values:
        raise UserError(f"'{override.input_line}' gives no value to sweep. Check its range or pattern.")
    return values


def _count(override: Override) -> int:
    """A range is counted without listing it."""
    values: Any = override.value()
    if not override.is_range_sweep():
        return len(_alternatives(override))
    steps = (values.stop - values.start) / values.step if values.step else math.inf
    return max(1, math.ceil(min(steps, 1e18)))


def _check_job_count(count: int) -> None:
    if count > MAX_JOBS:
        raise UserError(
            f"This sweep has {count:,} jobs, and the limit is {MAX_JOBS:,}. Sweep fewer values, or sample "
            "them with hydra/sweeper=optuna."
        )
