"""From settings to a plan: reading the data, and filling in every default."""

from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version
from platform import python_version
from typing import Any

import joblib
import pandas as pd

from fspipe.config.presets import following_the_model
from fspipe.config.settings import RUN_LEVEL, Settings
from fspipe.config.source import Job
from fspipe.core.context import Context
from fspipe.core.folds import Folds
from fspipe.data.ingest import make_table
from fspipe.data.table import Table
from fspipe.data.target_coding import alternatives
from fspipe.evaluation.grouping.find import Clues
from fspipe.evaluation.nested.validation import with_files, with_training_kinds
from fspipe.evaluation.outcome import Outcome
from fspipe.evaluation.plan import Plan, make_plan
from fspipe.evaluation.protocol import Protocol
from fspipe.io.dataset import Dataset, load_dataset
from fspipe.metrics.resolve import metric_columns
from fspipe.models.estimators import OWN_KEYS
from fspipe.models.model import Model
from fspipe.runtime.errors import UserError
from fspipe.runtime.progress import Progress
from fspipe.study.inputs import readable
from fspipe.tracking.model import check_exportable

_LIBRARIES = ("fspipe", "numpy", "scipy", "pandas", "scikit-learn", "numba", "hydra-core", "mlflow-skinny")


@dataclass
class Study:
    """A plan, and what a result needs to know of where it came from."""

    plan: Plan
    config: dict[str, Any]
    name: str
    target: str
    notes: list[str]
    displaced: list[str]  # those of the notes that say what an override dropped
    excluded: dict[str, str]
    digest: str
    command: str
    overrides: list[str]
    source_rows: Any  # each row's place in the user's file
    row_labels: dict[str, Any]  # the user's own group and id of each row

    def complete(self, result: Outcome) -> Outcome:
        """The result with the study's own facts, and its predictions labelled as in the user's file."""
        predictions = result.predictions
        if predictions is not None:
            rows = predictions["row"].to_numpy()
            labels = {name: values.array.take(rows) for name, values in self.row_labels.items()}
            predictions = predictions.assign(row=self.source_rows[rows], **labels)
        return replace(
            result, name=self.name, target=self.target, notes=[*self.notes, *result.notes], config=self.config,
            excluded=self.excluded, data_digest=self.digest, command=self.command, predictions=predictions,
            versions=dict(versions()), overrides=dict(text.partition("=")[::2] for text in self.overrides),
        )  # fmt: skip


@cache
def versions() -> dict[str, str]:
    return {"python": python_version()} | {name.removesuffix("-skinny"): version(name) for name in _LIBRARIES}


class Reader:
    """Keeps the last table that it read, which the next job of a sweep is likely to ask for."""

    def __init__(self) -> None:
        self._last: dict[str, tuple[Dataset, Table]] = {}

    def read(self, settings: Settings, frame: Any = None) -> tuple[Dataset, Table]:
        """The table, and its dataset. That keeps no values of the features, or they might be held twice."""
        about, holdout, gap = settings.data, settings.evaluation.holdout, settings.evaluation.gap
        key = repr((about, holdout, gap))
        if key not in self._last:
            self._last.clear()
            with readable(about, frame) as source:
                data = load_dataset(source, holdout)
            table = make_table(
                data.X, data.y, task=about.task, positive=about.positive, groups=data.groups, time=data.time,
                sample_weight=data.weights, gap=gap, exposure=data.exposure, consume=True,
            )  # fmt: skip
            if data.is_test is not None:
                table = with_training_kinds(table, data.X, data.is_test)
            self._last[key] = replace(data, X=pd.DataFrame()), table
        return self._last[key]


def prepare(job: Job, progress: Progress, cores: int | None = None, reader: Reader | None = None) -> Study:
    """Read the data and check the settings against it. Nothing is fitted."""
    settings, evaluation = job.settings, job.settings.evaluation
    side = {Folds.of(evaluation.folds).column, *metric_columns(settings.metric).values()}
    needed = [name for name in settings.data.drop if name in side]
    about = settings.data.model_copy(
        update={"drop": [name for name in settings.data.drop if name not in side]}
    )
    data, table = (reader or Reader()).read(settings.model_copy(update={"data": about}), job.frame)
    settings = following_the_model(settings)
    roles = {data.target: "is the target"} | dict.fromkeys(data.dropped, "is in data.drop")
    for name in roles.keys() & set(settings.keep):
        raise UserError(f"keep: '{name}' {roles[name]}, so it is no feature. Remove it from keep.")
    costs = {name: item.model_dump() for name, item in settings.costs.items()}
    table = table.constrained(settings.keep, settings.feature_groups, costs)
    protocol = Protocol(
        evaluation.folds, evaluation.repeats, evaluation.holdout if data.is_test is None else data.is_test,
        settings.seed if evaluation.seed is None else evaluation.seed, evaluation.baselines,
        settings.significance.test, settings.significance.permutations, data.independent, evaluation.horizon,
        evaluation.window,
    )  # fmt: skip
    threads = cores if cores and settings.n_jobs < 0 else joblib.effective_n_jobs(settings.n_jobs)
    run = Context(settings.model, settings.metric, settings.seed, threads, progress)
    clues = Clues(data.ids, data.dropped_codes, needed)
    plan = make_plan(settings.chain(), table, protocol, run, clues, settings.tree_chain())
    plan = with_files(plan, data.validation, metric_columns(settings.metric).values())
    if settings.tracking.model:
        check_exportable(plan.model, plan.development)
    labels = {
        name: values for name, values in {"group": data.groups, "id": data.ids}.items() if values is not None
    }
    if len(data.validation) > 1:
        names = pd.Series({row: file.name for file in data.validation for row in file.rows})
        labels["file"] = names.reindex(data.y.index)
    excluded = data.dropped | plan.excluded
    other_tasks = alternatives(table.task) if about.task == "auto" and not about.name else None
    notes = [*job.notes, *data.notes, *filter(None, [other_tasks])]
    return Study(
        plan, _resolved(settings, plan), data.name, data.target, notes, job.notes,
        excluded, data.digest, job.command, job.overrides, data.source_rows, labels,
    )  # fmt: skip


def _resolved(settings: Settings, plan: Plan) -> dict[str, Any]:
    config, task = settings.model_dump(), plan.table.task
    config["data"]["task"] = task.name
    config["data"]["positive"] = task.positive_label
    config["evaluation"]["seed"] = plan.protocol.seed
    config["stages"] = {
        label: {"method": stage.method}
        | _plain(stage.get_params(deep=False), RUN_LEVEL)
        | (settings.stages[label] or {})
        for label, stage in plan.chain.stages
    }
    metric = settings.metric if isinstance(settings.metric, dict) else plan.metric.name
    model = _model(settings.model, plan.model) if plan.trees is None else settings.model
    return config | {"model": model, "metric": metric, "order": None}


def _model(given: dict[str, Any], model: Model) -> dict[str, Any]:
    # The seed and threads that fspipe set follow the run's, so they are not the model's own settings.
    params = _plain(model.estimator.get_params(deep=False), ("random_state", "n_jobs"))
    own = {"_target_" if given.get("_target_") else "name": model.name, "preprocess": model.preprocess}
    return own | {"tune": dict(model.tune)} | params | {k: v for k, v in given.items() if k not in OWN_KEYS}


def _plain(params: dict[str, Any], omit: tuple[str, ...]) -> dict[str, Any]:
    """The parameters that YAML can hold, less those that scikit-learn is retiring."""
    return {
        key: value
        for key, value in params.items()
        if key not in omit
        and isinstance(value, str | int | float | None)
        and value not in ("deprecated", "warn")
    }
