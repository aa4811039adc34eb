"""The outer folds."""

from dataclasses import replace

from fspipe.evaluation.nested.fold import FoldResult, assess, fit_chain
from fspipe.evaluation.nested.model_choice import choose_model
from fspipe.evaluation.plan import Plan
from fspipe.runtime.executor import Executor


def run_fold(plan: Plan, number: int, threads: int) -> FoldResult:
    """Choose the model, select, fit and assess, all on one fold's own rows."""
    train, test = (plan.table.take_rows(rows) for rows in plan.splits[number][1])
    choice = choose_model(plan, train, threads)
    plan, run = choice.plan, choice.plan.context(threads)
    return replace(assess(plan, fit_chain(plan, train, run), train, test, run, number), trees=choice.trees)


def run_folds(plan: Plan, executor: Executor) -> list[FoldResult]:
    folds = []
    with plan.run.progress.task("Outer folds", len(plan.splits)) as advance:
        for fold in executor.map(run_fold, plan, range(len(plan.splits))):
            folds.append(fold)
            advance(1)
    return folds
