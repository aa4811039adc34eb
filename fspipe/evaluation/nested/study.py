"""A whole study: the final selection, the outer folds, and the test."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from time import perf_counter
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from fspipe.core.time_splits import last_window
from fspipe.data.table import Table
from fspipe.evaluation.cost import likely_seconds
from fspipe.evaluation.diagnostics.cautions import cautions
from fspipe.evaluation.diagnostics.findings import findings, shared_rows
from fspipe.evaluation.nested import tables
from fspipe.evaluation.nested.association import association_columns
from fspipe.evaluation.nested.coefficients import coefficient_table, refit_equation
from fspipe.evaluation.nested.fold import Fit, FoldResult, assess, fit_chain
from fspipe.evaluation.nested.model_choice import ModelChoice, choose_model
from fspipe.evaluation.nested.outer import run_fold, run_folds
from fspipe.evaluation.nested.scorecard import scorecard_fields
from fspipe.evaluation.nested.scores import Scores, holdout_fields
from fspipe.evaluation.nested.sizes import final_subsets, size_table, sizes_to_score
from fspipe.evaluation.nested.validation import for_files, holdout_shifts, score_files
from fspipe.evaluation.outcome import Outcome
from fspipe.evaluation.plan import Plan
from fspipe.evaluation.significance.tests import significance
from fspipe.runtime.executor import Executor
from fspipe.runtime.ties import best_first
from fspipe.stages.selection import Step


def run_plan(
    plan: Plan,
    executor: Executor,
    on_scored: Callable[[Outcome], None] | None = None,
    on_fit: Callable[[Fit], None] | None = None,
) -> Outcome:
    """Carry out a plan. ``on_fit`` gets the final fit, and ``on_scored`` the result before the permutation test."""
    started = perf_counter()
    # BLAS sums in another order on more threads, which would let n_jobs change the last digits.
    with threadpool_limits(1):
        with executor.expecting(run_fold, len(plan.splits), likely_seconds(plan)):
            result, scores = _select_and_score(plan, executor, on_fit)
        if on_scored:
            on_scored(result)
        # Where every fold chose the linear model, the score is that of the linear study, and is tested as such.
        if scores and not scores.has_trees:
            plan = plan.linear
        return replace(result, **significance(plan, scores, executor), seconds=perf_counter() - started)


def _select_and_score(
    plan: Plan, executor: Executor, on_fit: Callable[[Fit], None] | None
) -> tuple[Outcome, Scores | None]:
    # A view of its own, so that the final fit's matrices are freed with it.
    rows = last_window(plan.development, np.arange(plan.development.n_rows), plan.protocol.window)
    table = plan.development.take_rows(rows)
    with plan.run.progress.task("Selecting", None):
        choice = choose_model(plan, table, executor.n_jobs)
        final, run = choice.plan, choice.plan.context(executor.n_jobs, True)
        fit = fit_chain(final, table, run)
        validation = score_files(final, fit, table, run)
        is_scored = not (plan.holdout_only and any(file.lacking for file in plan.validation))
        sizes = sizes_to_score(fit) if is_scored else []
        tree_sizes = sizes_to_score(fit, trees=True) if is_scored else []
        scored = replace(final, sizes=sizes if plan.holdout_only else [])
        holdout = None
        if plan.holdout:
            holdout = replace(
                assess(for_files(scored, plan.validation), fit, table, plan.holdout, run, 0),
                trees=choice.trees,
            )
    if on_fit:
        on_fit(fit)
    task, train_score = table.task, fit.train_score(table, plan.metric)
    refit, refit_note = refit_equation(fit)
    associations, association_notes = association_columns(table, fit.kept, refit, run)
    result = Outcome(
        task=task.name,
        metric=plan.metric.name,
        model=final.model.name,
        n_rows=plan.n_rows,
        n_features=table.n_features,
        selected=tables.names_of(table, fit.kept),
        stages=[
            _stage_summary(step, stage.kind)
            for step, (_, stage) in zip(fit.steps, final.chain.stages, strict=True)
        ],
        classes=list(task.classes) or None,
        positive=task.positive_label,
        cost=table.schema.cost(fit.kept) if table.schema.prices.size else None,
        design=plan.describe(),
        train_score=train_score,
        n_groups=plan.n_groups,
        excluded=plan.excluded,
        tuned=fit.tuned,
        stand_ins=tables.stand_ins(table, fit.kept),
        findings=findings(table) + shared_rows(table, plan.holdout),
        notes=[*plan.notes, *_stage_notes(fit.steps, table), *association_notes],
        folds_digest=plan.folds_digest(),
        stage_tables=tables.stage_tables(table, fit.steps),
        coefficients=coefficient_table(fit, refit),
        refit_note=refit_note,
        validation=validation,
    )
    result = replace(result, **scorecard_fields(fit, plan.holdout, run))
    result.findings += holdout_shifts(plan, fit, run)
    fates, subsets = tables.fates(table, fit), final_subsets(table, fit, sizes)
    del table, fit, refit
    folds = (
        [holdout]
        if holdout and plan.holdout_only
        else run_folds(replace(plan, sizes=sizes, tree_sizes=tree_sizes), executor)
    )
    result.features = tables.feature_table(plan, fates, folds, associations)
    scores = Scores(plan, folds, train_score) if folds else None
    result.sizes = size_table(subsets, folds, scores)
    if scores:
        result = replace(result, **scores.fields())
        result.folds = tables.fold_table(plan, folds)
        result.predictions = tables.prediction_table(plan, folds, holdout)
    if plan.holdout and holdout:
        result = replace(result, **holdout_fields(plan.metric, plan.holdout, holdout))
    if plan.holdout_only:
        result.holdout_ci = result.score_ci
    result.model_choice = _choice_sentence(choice, folds)
    result.findings += cautions(plan, result)
    return result, scores


def _choice_sentence(choice: ModelChoice, folds: Sequence[FoldResult]) -> str | None:
    if choice.why is None:
        return None
    text = f"The model is {choice.plan.model.name}, since {choice.why}."
    if len(folds) > 1:
        alike = sum(fold.trees == choice.trees for fold in folds)
        text += f" Each fold chose for itself, and {alike} of {len(folds)} chose the same."
    return text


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
