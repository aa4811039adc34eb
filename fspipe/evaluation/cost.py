"""How long a study takes on one core, from its shapes and from where ``model: auto`` chooses trees."""

from fspipe.evaluation.nested.model_choice import choose_model, trial_seconds
from fspipe.evaluation.plan import Plan
from fspipe.evaluation.significance.tests import Choice, choose_test, refit_seconds
from fspipe.runtime.errors import UserError
from fspipe.stages.effort import fit_seconds

_USUAL_TREE_SHARE = 0.25
_SIZES, _USUAL_SIZE = 6, 8  # the other points of the size curve, and their features


def fold_seconds(plan: Plan, tree_share: float) -> float:
    """One outer fold, if this share of the folds choose trees."""
    if plan.trees is not None:
        trees = tree_share and tree_share * fold_seconds(plan.boosted, 0.0)
        return trial_seconds(plan) + (1 - tree_share) * fold_seconds(plan.linear, 0.0) + trees
    curve = _SIZES * fit_seconds(plan.model, plan.table, min(_USUAL_SIZE, plan.table.n_features))
    return plan.fit_seconds() + fit_seconds(plan.model, plan.table) + curve


def likely_seconds(plan: Plan) -> float:
    """All the outer folds, before any has chosen its model."""
    try:
        return len(plan.splits) * fold_seconds(plan, _USUAL_TREE_SHARE)
    except UserError:  # trees cannot serve this study
        return len(plan.splits) * fold_seconds(plan, 0.0)


def try_trees(plan: Plan) -> float:
    """About what share of the folds choose trees, by making their choices until one does."""
    for tried, (_, (train, _)) in enumerate(plan.splits if plan.trees is not None else (), 1):
        if choose_model(plan, plan.table.take_rows(train), plan.run.n_jobs).trees:
            return 1 / tried
    return 0.0


def expected_test(plan: Plan, tree_share: float) -> tuple[Choice, float]:
    """The test that will run, and the seconds of its fits."""
    plan = plan if tree_share else plan.linear
    choice = choose_test(plan)
    return choice, refit_seconds(plan, choice.refits)
