"""``model: auto``: linear, unless boosted trees are clearly better on the training rows."""

import math
from dataclasses import dataclass, replace

import numpy as np

from fspipe.core.context import Context
from fspipe.core.splits import make_splits, subsample
from fspipe.data.table import Table
from fspipe.evaluation.nested.fold import Fit, fit_chain
from fspipe.evaluation.nested.held_out import HeldOut, jackknife, overall_scores, row_clusters, stacked
from fspipe.evaluation.plan import Plan
from fspipe.runtime.errors import UserError
from fspipe.scorers.engines import fit_model

_FEWEST_ROWS, _MOST_ROWS, _ROWS_TO_TEST = 100, 3000, 600
_FOLDS, _MOST_FEATURES = 3, 1000
_PRACTICAL = 0.015  # of the way from the score with no features to a perfect one
_OVER_LINEAR, _OVER_NOTHING = 1.5, 3.0  # standard errors
_QUICK = {"n_estimators": 40, "learning_rate": 0.2, "num_leaves": 15, "max_bin": 63, "min_child_samples": 10}
_QUICK_SECONDS = 0.05
_BUDGET = 500_000  # predictions to score for the standard errors


@dataclass(frozen=True)
class ModelChoice:
    """The plan to follow on some training rows, and why if there was a choice."""

    plan: Plan
    trees: bool = False
    why: str | None = None  # completes "The model is ..., since"


def choose_model(plan: Plan, train: Table, threads: int) -> ModelChoice:
    """Try the linear pipeline and a quick booster on splits of ``train``, which is all that the choice sees."""
    if plan.trees is None:
        return ModelChoice(plan)
    linear = plan.linear
    if train.n_rows < _FEWEST_ROWS:
        return ModelChoice(linear, False, f"fewer than {_FEWEST_ROWS} rows cannot show that trees are better")
    try:
        trees, why = _compare(plan, train, linear.context(threads))
    except UserError as error:
        return ModelChoice(linear, False, f"boosted trees could not be tried. {error}".rstrip("."))
    return ModelChoice(plan.boosted if trees else linear, trees, why)


def trial_seconds(plan: Plan) -> float:
    """Rough time of one choice, from shapes alone."""
    n_rows = plan.table.n_rows
    if n_rows < _FEWEST_ROWS:
        return 0.0
    return _QUICK_SECONDS + plan.linear.fit_seconds() * min(1.0, _MOST_ROWS / 2 / n_rows)


def _compare(plan: Plan, table: Table, run: Context) -> tuple[bool, str]:
    if table.n_rows > _MOST_ROWS:
        table = table.take_rows(subsample(table, _MOST_ROWS, run.rng("model")))
    metric, cluster = plan.metric, row_clusters(table)
    # The latest folds, and only as many as give enough rows to test on.
    splits = make_splits(table, _FOLDS, run.seed)[-math.ceil(_FOLDS * _ROWS_TO_TEST / table.n_rows) :]
    parts = [(table.take_rows(train), table.take_rows(test), cluster[test]) for train, test in splits]
    fits = [fit_chain(plan.linear, train, run) for train, _, _ in parts]
    folds = []
    for fit, (train, test, linked) in zip(fits, parts, strict=True):
        batch = stacked([table.task.dummy(train.y, train.weights, test.n_rows), fit.predict(test)], metric)
        folds.append(replace(HeldOut.of(0, test, batch), cluster=linked))
    nothing, linear = overall_scores(metric, folds)
    limit = metric.traits.bounds[1]
    practical = _PRACTICAL * abs((limit if math.isfinite(limit) else linear) - nothing)
    if limit - linear <= 2 * practical:
        return False, f"it already scores {linear:.3g} in a trial on the training rows"
    model = plan.boosted.model.with_params(**_QUICK)
    for done, (fold, fit, (train, test, _)) in enumerate(zip(folds, fits, parts, strict=True), 1):
        candidates = _candidates(fit, train)
        subset = train.select(candidates)
        predicted = fit_model(model, subset).predict(model.inputs(test.select(candidates), subset))
        fold.predicted = stacked([fold.predicted, predicted], metric)
        nothing, _, trees = overall_scores(metric, folds[:done])
        if trees <= nothing:  # as on most permuted targets
            return False, "trees had no clear lead: in a trial on the training rows, they did not beat chance"
    sampling = jackknife(metric, folds, _BUDGET)
    errors = [math.sqrt(sampling.variance(np.array(contrast))) for contrast in ([0, -1, 1], [-1, 0, 1])]
    better = (
        trees - linear > max(practical, _OVER_LINEAR * errors[0])
        and trees - nothing > _OVER_NOTHING * errors[1]
    )
    scores = (
        f"in a trial on the training rows, boosted trees scored {trees:.3g} and the linear model {linear:.3g}"
    )
    return bool(better), scores if better else f"trees had no clear lead: {scores}"


def _candidates(fit: Fit, train: Table) -> np.ndarray:
    """The features that the booster gets: all usable ones or, of very many, the best by the linear pipeline."""
    return fit.path.subset_at(_MOST_FEATURES) if fit.path else np.ones(train.n_features, dtype=bool)
