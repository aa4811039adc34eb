"""A whole study: the final selection, the outer folds, and the test."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from time import perf_counter
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from fspipe.core.executor import Executor
from fspipe.core.table import Table
from fspipe.core.ties import best_first
from fspipe.evaluation import tables
from fspipe.evaluation.cautions import cautions
from fspipe.evaluation.coefficients import coefficient_table
from fspipe.evaluation.findings import findings
from fspipe.evaluation.fold import Fit, FoldResult, assess, fit_chain, run_fold
from fspipe.evaluation.intervals import corrected_interval, score_bounds, stability
from fspipe.evaluation.plan import Plan
from fspipe.evaluation.repeats import shared_rows
from fspipe.evaluation.result import Result
from fspipe.evaluation.significance import significance
from fspipe.stages.selection import Step

_TRAIN_SCORE_ROWS = 200_000


def run_plan(
    plan: Plan,
    executor: Executor,
    on_scored: Callable[[Result], None] | None = None,
    on_fit: Callable[[Fit], None] | None = None,
) -> Result:
    """Carry out a plan. ``on_fit`` gets the final fit, and ``on_scored`` the result before the permutation test."""
    started = perf_counter()
    # BLAS sums in another order on more threads, which would let n_jobs change the last digits.
    with threadpool_limits(1):
        result, folds = _select_and_score(plan, executor, on_fit)
        if on_scored:
            on_scored(result)
        return replace(result, **significance(plan, folds, executor), seconds=perf_counter() - started)


def _select_and_score(
    plan: Plan, executor: Executor, on_fit: Callable[[Fit], None] | None
) -> tuple[Result, list[FoldResult]]:
    # A view of its own, so that the final fit's matrices are freed with it.
    table, run = (
        plan.development.take_rows(np.arange(plan.development.n_rows)),
        plan.context(executor.n_jobs, True),
    )
    with plan.run.progress.task("Selecting", None):
        fit = fit_chain(plan, table, run)
        holdout = assess(plan, fit, table, plan.holdout, run, 0) if plan.holdout else None
    if on_fit:
        on_fit(fit)
    seen = table.take_rows(np.arange(0, table.n_rows, -(-table.n_rows // _TRAIN_SCORE_ROWS)))
    task = table.task
    result = Result(
        task=task.name,
        metric=plan.metric.name,
        model=plan.model.name,
        n_rows=plan.n_rows,
        n_features=table.n_features,
        selected=tables.names_of(table, fit.kept),
        stages=[
            _stage_summary(step, stage.kind)
            for step, (_, stage) in zip(fit.steps, plan.chain.stages, strict=True)
        ],
        classes=list(task.classes) or None,
        positive=task.classes[task.positive] if task.n_classes == 2 else None,
        cost=table.schema.cost(fit.kept) if table.schema.prices.size else None,
        design=plan.describe(),
        train_score=float(plan.metric(seen.y, fit.predict(seen), seen.weights)[0]),
        holdout_score=holdout.metrics[plan.metric.name] if holdout else None,
        holdout_baselines=holdout.baselines if holdout else {},
        tuned=fit.tuned,
        stand_ins=tables.stand_ins(table, fit.kept),
        findings=findings(table) + (shared_rows(table, plan.holdout) if plan.holdout else []),
        notes=[*plan.notes, *_stage_notes(fit.steps, table)],
        folds_digest=plan.folds_digest(),
        stage_tables=tables.stage_tables(table, fit.steps),
        coefficients=coefficient_table(fit),
    )
    fates = tables.fates(table, fit)
    del table, fit, seen
    folds = [holdout] if holdout and plan.holdout_only else _run_folds(plan, executor)
    result.features = tables.feature_table(plan, fates, folds)
    if folds:
        result = replace(result, **_held_out(plan, folds, holdout))
    result.findings += cautions(plan, result)
    return result, folds


def _run_folds(plan: Plan, executor: Executor) -> list[FoldResult]:
    folds = []
    with plan.run.progress.task("Outer folds", len(plan.splits)) as advance:
        for fold in executor.map(run_fold, plan, range(len(plan.splits))):
            folds.append(fold)
            advance(1)
    return folds


def _held_out(plan: Plan, folds: Sequence[FoldResult], holdout: FoldResult | None) -> dict[str, Any]:
    frame = tables.fold_table(plan, folds)
    scores = frame["score"].to_numpy()
    interval = corrected_interval(scores, plan.test_share)
    gains = {name: scores - frame[f"baseline_{name}"].to_numpy() for name in plan.baselines}
    metrics = {name: float(frame[f"metric_{name}"].mean(skipna=False)) for name in folds[0].metrics}
    return {
        "score": float(scores.mean()),
        "score_ci": interval and np.clip(interval, *score_bounds(plan.metric.name)).tolist(),
        "metrics": {name: score for name, score in metrics.items() if np.isfinite(score)},
        "baselines": {name: float(frame[f"baseline_{name}"].mean()) for name in plan.baselines},
        "gains": {
            name: {"mean": float(gain.mean()), "ci": corrected_interval(gain, plan.test_share)}
            for name, gain in gains.items()
        },
        "stability": stability(np.array([fold.kept[~plan.table.schema.keep] for fold in folds])),
        "folds": frame,
        "predictions": tables.prediction_table(plan, folds, holdout),
    }


def _stage_summary(step: Step, kind: str) -> dict[str, Any]:
    return {
        "label": step.label,
        "method": step.method,
        "kind": kind,
        "n_in": len(step.entered),
        "n_out": int(step.selection.kept.sum()),
        "seconds": step.seconds,
        "engine": None,
        **step.selection.facts,
    }


def _stage_notes(steps: Sequence[Step], table: Table) -> list[str]:
    notes = [f"{step.label}: {note}" for step in steps for note in step.selection.notes]
    for step in steps:
        found, free = step.selection, np.flatnonzero(~table.schema.keep[step.entered])
        if len(free) and not found.kept[free].any():
            best = int(free[0 if found.merit is None else best_first(found.merit[free])[0]])
            rest = "uses keep alone" if table.schema.keep.any() else "is the dummy"
            notes.append(
                f"{step.label} ({step.method}) selected nothing, so the model {rest}. "
                f"For '{table.names[step.entered[best]]}': {found.reason(best)}."
            )
    return notes
