"""Stages run in order, as one stage."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from time import perf_counter
from typing import Any, Self

import numpy as np

from fspipe.core.context import Context
from fspipe.data.table import Table
from fspipe.data.target import TASKS
from fspipe.models.model import ModelSpec, task_of
from fspipe.runtime.errors import UserError
from fspipe.stages.base import Stage
from fspipe.stages.path import Path
from fspipe.stages.selection import Selection, Step


class Chain(Stage):
    """Each stage chooses among the features that the one before it kept.

    Parameters
    ----------
    stages
        (label, stage) pairs. As in a scikit-learn Pipeline, ``label__k`` names a stage's parameter.
    model
        The model that the stages select for, unless they name their own. ``evaluate`` also scores it by default.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from fspipe import Chain, make_stage
    >>> chain = Chain([("clean", make_stage("variance")), ("screen", make_stage("anova", k=2))])
    >>> chain.fit(*load_wine(return_X_y=True, as_frame=True)).get_feature_names_out().tolist()
    ['flavanoids', 'proline']
    """

    tasks = TASKS
    kind = "combiner"

    def __init__(self, stages: Sequence[tuple[str, Any]] = (), model: ModelSpec = None) -> None:
        self.stages, self.model = stages, model

    def _pairs(self) -> dict[str, Stage]:
        try:
            return {label: stage for label, stage in self.stages if isinstance(stage, Stage)}
        except (TypeError, ValueError):  # scikit-learn allows any value until fit
            return {}

    @property
    def uses_target(self) -> bool:  # type: ignore[override]
        return any(stage.uses_target for stage in self._pairs().values())

    @property
    def uses_merit(self) -> bool:
        return any(uses_merit(stage) for stage in self._pairs().values())

    @property
    def run_model(self) -> ModelSpec:
        return self.model

    def implied_task(self) -> str:
        tasks = [self.task, task_of(self.model), *(stage.implied_task() for stage in self._pairs().values())]
        return next((task for task in tasks if task != "auto"), "auto")

    def validate(self, where: str | None = None) -> None:
        if len(self._pairs()) != len(self.stages):
            raise UserError("A Chain takes a list of (label, stage) pairs, each with a label of its own.")
        super().validate(where)
        for label, stage in self.stages:
            stage.validate(f"stages.{label}")

    def _to_run(self) -> list[tuple[str, Stage]]:
        return [(label, stage.ahead_of(self.stages[-1][1])) for label, stage in self.stages]

    def plan(self, table: Table) -> Iterator[tuple[str, Stage, Table]]:
        """Each stage with a table of the shape that it may expect, for checks and estimates."""
        for label, stage in self._to_run():
            yield label, stage, table
            units, family = table.units, table.family or (table.n_features if stage.uses_target else None)
            table = table.select(units.mask(np.arange(min(units.count, stage.most_kept(units.count)))))
            table = table.changed(family=family)

    def check(self, table: Table, run: Context) -> None:
        for position, (label, stage, expected) in enumerate(self.plan(table)):
            if position and stage.has_constraints:
                raise UserError(f"stages.{label}: set keep, feature_groups and costs for the whole chain.")
            try:
                stage.verify(expected, run)
            except UserError as error:
                raise UserError(f"stages.{label}: {error}") from None

    def efforts(self, table: Table, run: Context, permuted: bool = False) -> list[float]:
        """Rough seconds for one fit of each stage, or of each that has work to do on a ``permuted`` target."""
        found: list[float] = []
        for _, stage, shape in self.plan(table):
            shape = shape.take_rows(np.arange(min(shape.n_rows, stage.max_rows or shape.n_rows)))
            # What an earlier stage has picked out of noise passes for signal.
            sees_noise = permuted and shape.family in (None, shape.n_features)
            last = stage.noise_effort(shape, run) if sees_noise else None
            if last:
                return [*found, last]
            reused = permuted and not stage.uses_target
            found.append(0.0 if reused else stage.effort(shape, run))
        return found

    def effort(self, table: Table, run: Context) -> float:
        return sum(self.efforts(table, run))

    def most_kept(self, n_features: int) -> int:
        for _, stage in self.stages:
            n_features = min(n_features, stage.most_kept(n_features))
        return n_features

    def narrow(self, table: Table, run: Context) -> tuple[Table, list[Step]]:
        """The table of the features that pass every stage, and what each stage did."""
        steps, entered = [], np.arange(table.n_features)
        for position, (label, stage) in enumerate(self._to_run()):
            started, family, merit = perf_counter(), table.family, table.merit
            given = table.changed(merit=merit if uses_merit(stage) else None)
            target_free = not stage.uses_target and given.merit is None
            if target_free:  # done once for all permutations of the target
                selection = table.memo((stage, run.seed), partial(_pass, label, stage, given, run))
            else:
                # A permutation may skip scores, but must choose as the final fit would.
                needed = stage.uses_target and any(uses_merit(s) for _, s in self.stages[position + 1 :])
                selection = _pass(label, stage, given, replace(run, subset_only=False) if needed else run)
            if stage.uses_target:
                family, merit = family or table.n_features, _merit(selection, merit)
            table = table.changed(family=family, merit=merit).select(selection.kept, remember=target_free)
            steps.append(Step(label, stage.title, entered, selection, perf_counter() - started))
            entered = entered[selection.kept]
        return table, steps

    def path(self, steps: Sequence[Step], table: Table) -> Path | None:
        """The subsets of every size that follow from the steps which ``narrow`` took on this table."""
        return Path.of(steps, table.units, [stage.uses_target for _, stage in self.stages])

    def select(self, table: Table, run: Context) -> Selection:
        narrowed, steps = self.narrow(table, run)
        kept, dropped_at = np.ones(table.n_features, dtype=bool), np.zeros(table.n_features, dtype=np.intp)
        for position, step in enumerate(steps):
            gone = step.entered[~step.selection.kept]
            kept[gone], dropped_at[gone] = False, position

        def reason(feature: int) -> str:
            step = steps[dropped_at[feature]]
            return f"{step.label}: {step.selection.reason(int(np.searchsorted(step.entered, feature)))}"

        notes = [f"{step.label}: {note}" for step in steps for note in step.selection.notes]
        facts = {step.label: step.selection.facts for step in steps}
        tables = {f"{s.label}.{key}": rows for s in steps for key, rows in s.selection.tables.items()}
        priority = None
        if narrowed.merit is not None:
            priority = np.full(table.n_features, np.nan)
            priority[kept] = narrowed.merit
        return Selection(
            kept, reason, priority=priority, notes=notes, facts=facts, tables=tables, steps=steps
        )

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params = super().get_params(deep=False)
        for label, stage in self._pairs().items() if deep else ():
            params |= {label: stage} | {f"{label}__{key}": v for key, v in stage.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        self.stages = params.pop("stages", self.stages)
        if params.keys() & self._pairs().keys():
            self.stages = [(label, params.pop(label, stage)) for label, stage in self.stages]
        return super().set_params(**params)


def uses_merit(stage: Stage) -> bool:
    """Whether a stage reads ``Table.merit``. A chain hides it from those that do not say so."""
    return getattr(stage, "uses_merit", False)


def _merit(selection: Selection, earlier: np.ndarray | None) -> np.ndarray | None:
    return earlier if selection.merit is None else selection.merit


def _pass(label: str, stage: Stage, table: Table, run: Context) -> Selection:
    try:
        return run.cache.reuse(stage, (table,), run, partial(stage.apply, table))
    except Exception as error:
        # Unlike a traceback, a note outlives a worker.
        error.add_note(f"Raised by stages.{label} ({stage.title}).")
        raise
