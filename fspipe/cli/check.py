"""fspipe check: validate a study, and show its columns, its plan and its cost."""

from collections.abc import Sequence

import numpy as np

from fspipe.cli.run import application_from, study_parser
from fspipe.cli.screen import heading, say, show_table
from fspipe.cli.terminal import show_data, show_findings
from fspipe.core.splits import subsample
from fspipe.data.schema import Kind
from fspipe.evaluation.diagnostics.findings import findings
from fspipe.evaluation.nested.tables import names_of
from fspipe.evaluation.plan import Plan
from fspipe.evaluation.significance.tests import choose_test, refit_seconds
from fspipe.report.wording import duration
from fspipe.runtime.errors import counted, listing
from fspipe.runtime.progress import Progress
from fspipe.scorers.engines import fit_model
from fspipe.stages.effort import fit_seconds
from fspipe.study.prepare import Study, prepare

_TRIAL_SIZE = 1000  # rows, and features
_KINDS = {
    Kind.NUMERIC: "numeric",
    Kind.CATEGORICAL: "categorical",
    Kind.DATE: "date",
    Kind.TEXT: "text or id",
}


def main(args: Sequence[str]) -> None:
    app = application_from(study_parser("fspipe check").parse_intermixed_args(args))
    jobs = [app.source.job(overrides) for overrides in app.known_jobs()]
    study = prepare(jobs[0], Progress())
    _try_model(study.plan)
    show_data(study)
    _show_columns(study)
    show_findings(findings(study.plan.development))
    _show_plan(study.plan)
    costs = [_cost(study.plan), *(_cost(prepare(job, Progress()).plan) for job in jobs[1:])]
    fits, seconds = map(sum, zip(*costs, strict=True))
    sweep = f" in {counted(len(jobs), 'job')} (the plan shown is the first)" if app.is_sweep else ""
    heading(f"Cost: {counted(int(fits), 'fit')} of the chain{sweep}, roughly {duration(max(seconds, 1))}")
    say("The study is valid. Nothing was selected or written.")


def _try_model(plan: Plan) -> None:
    """Some of a model's settings are refused only by a fit, so make one, on a corner of the table."""
    train = plan.table.take_rows(plan.splits[0][1][0]) if plan.splits else plan.development
    train = train.take_rows(subsample(train, _TRIAL_SIZE, plan.run.rng("check")))
    train = train.select(np.arange(train.n_features) < _TRIAL_SIZE)
    fit_model(plan.model, train, "refit").predict(plan.model.inputs(train, train))


def _show_columns(study: Study) -> None:
    table = study.plan.development
    has_missing = np.concatenate([np.isnan(values).any(axis=0) for _, values in table.blocks()])
    masks = {name: table.schema.kinds == kind for kind, name in _KINDS.items()}
    groups = {
        name: names_of(table, mask) for name, mask in (masks | {"with missing values": has_missing}).items()
    }
    groups |= {"always kept": names_of(table, table.schema.keep), "ruled out": list(study.excluded)}
    heading("Columns")
    show_table(
        None, [(name, f"{len(found):,}", listing(found, 30)) for name, found in groups.items() if found], (1,)
    )


def _show_plan(plan: Plan) -> None:
    heading("Plan")
    table, efforts = plan.development, plan.chain.efforts(plan.development, plan.run)
    rows = [
        (label, stage.title, f"up to {counted(shape.n_features, 'feature')} in", f"{duration(effort)} a fit")
        for (label, stage, shape), effort in zip(plan.chain.plan(table), efforts, strict=True)
    ]
    show_table(None, rows)
    choice = choose_test(plan)
    beside = f", beside {listing(plan.baselines)}" if plan.baselines else ""
    say(f"  Scored on {plan.describe()}{beside}." if plan.splits else "  No score: nothing is held out.")
    if plan.holdout and not plan.holdout_only:
        say(f"  {counted(plan.holdout.n_rows, 'row')} are held out for a last check.")
    say(
        f"  Significance test: {choice.test}."
        if choice.test
        else f"  {choice.note or 'No significance test.'}"
    )


def _cost(plan: Plan) -> tuple[int, float]:
    folds = 0 if plan.holdout_only else len(plan.splits)
    fits, refits = 1 + folds, choose_test(plan).refits
    baseline = fit_seconds(plan.model, plan.table)
    seconds = fits * plan.fit_seconds() + refit_seconds(plan, refits) + len(plan.splits) * baseline
    return fits + refits, seconds / max(1.0, 0.8 * plan.run.n_jobs)
