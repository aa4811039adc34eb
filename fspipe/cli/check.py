"""fspipe check: validate a study, and show its columns, its plan and its cost."""

from collections.abc import Sequence

import numpy as np

from fspipe.cli.run import application_from, study_parser
from fspipe.cli.screen import heading, say, show_table
from fspipe.cli.terminal import show_data, show_findings
from fspipe.core.splits import subsample
from fspipe.data.schema import Kind
from fspipe.evaluation.cost import expected_test, fold_seconds, try_trees
from fspipe.evaluation.diagnostics.findings import findings
from fspipe.evaluation.nested.tables import names_of
from fspipe.evaluation.plan import Plan
from fspipe.report.wording import duration
from fspipe.runtime.errors import counted, listing
from fspipe.runtime.progress import Progress
from fspipe.scorers.engines import fit_model
from fspipe.study.prepare import Study, prepare

_START_SECONDS, _FILES_SECONDS = 3.0, 1.0  # loading the libraries; each job's report and upload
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
    trees = try_trees(study.plan)  # the other jobs of a sweep are taken to choose alike
    _show_plan(study.plan, trees)
    costs = [_cost(study.plan, trees), *(_cost(prepare(job, Progress()).plan, trees) for job in jobs[1:])]
    fits, seconds = map(sum, zip(*costs, strict=True))
    sweep = f" in {counted(len(jobs), 'job')} (the plan shown is the first)" if app.is_sweep else ""
    heading(
        f"Cost: {counted(int(fits), 'fit')} of the chain{sweep}, roughly {duration(_START_SECONDS + seconds)}"
    )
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


def _show_plan(plan: Plan, tree_share: float) -> None:
    heading("Plan")
    table, efforts = plan.development, plan.chain.efforts(plan.development, plan.run)
    rows = [
        (label, stage.title, f"up to {counted(shape.n_features, 'feature')} in", f"{duration(effort)} a fit")
        for (label, stage, shape), effort in zip(plan.chain.plan(table), efforts, strict=True)
    ]
    show_table(None, rows)
    if tree_share:
        say(
            "  In a trial, a fold chose boosted trees. Such folds use pipeline=boosted in place of these stages."
        )
    choice = expected_test(plan, tree_share)[0]
    beside = f", beside {listing(plan.baselines)}" if plan.baselines else ""
    say(f"  Scored on {plan.describe()}{beside}." if plan.splits else "  No score: nothing is held out.")
    if plan.holdout and not plan.holdout_only:
        say(f"  {counted(plan.holdout.n_rows, 'row')} are held out for a last check.")
    say(
        f"  Significance test: {choice.test}."
        if choice.test
        else f"  {choice.note or 'No significance test.'}"
    )


def _cost(plan: Plan, tree_share: float) -> tuple[int, float]:
    fits = 1 + (0 if plan.holdout_only else len(plan.splits))
    choice, test_seconds = expected_test(plan, tree_share)
    seconds = fits * fold_seconds(plan, tree_share) + test_seconds
    return fits + choice.refits, _FILES_SECONDS + seconds / max(
        1.0, 0.8 * min(plan.run.n_jobs, fits + choice.refits)
    )
