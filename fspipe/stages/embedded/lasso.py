"""Selection by the coefficients that an L1 penalty leaves."""

import numpy as np

from fspipe.core.context import Context
from fspipe.data.table import Table
from fspipe.kernels.linear.losses import LINEAR
from fspipe.models.penalty_path import Problem
from fspipe.runtime.errors import counted
from fspipe.runtime.params import Fraction
from fspipe.stages.catalog import register
from fspipe.stages.cut import Cut
from fspipe.stages.embedded.penalised import PenalisedStage, Restore, as_they_are
from fspipe.stages.embedded.sparse import on_equal_terms, standardised
from fspipe.stages.selection import Selection


@register("lasso")
class Lasso(PenalisedStage):
    """Keeps the features that have a coefficient under an L1 penalty (Tibshirani 1996).

    The model is linear or logistic, on standardised features. The penalty is ``alpha`` or ``C`` if given;
    otherwise it is set to let in ``k`` features, or ``fraction`` of them; otherwise it is cross-validated.
    A feature's score is the sum of its absolute coefficients. By default those above 0 stay. If ``k`` asks
    for more than have one, those nearest to entering make up the number. ``max_k`` leaves the penalty alone.

    Attributes
    ----------
    facts_
        ``alpha`` or ``C``: the penalty that was used. ``chosen_by``: how it was set.
    tables_
        ``penalty_path``: the leading features' coefficients at each penalty.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> Lasso(k=3).fit(X, y).get_feature_names_out().tolist()
    ['bmi', 'bp', 's5']
    """

    default_cut = Cut(threshold=0.0)
    suits = "Roughly linear effects, even with more features than rows; keeps one of several near-copies."
    complexity = "folds x rows x (features + selected^2)"

    def pose(self, table: Table) -> tuple[Problem, Restore]:
        by_count = self.count_to_reach(table) and not (self.alpha or self.C)
        X, encoding = on_equal_terms(table) if by_count else standardised(table), table.encoding
        return self.problem(table, X, table.schema.keep[encoding.feature], 1.0), as_they_are

    def count_to_reach(self, table: Table) -> int | None:
        if self.k is None and self.fraction is None:
            return None
        return Cut(self.k, self.fraction).limit(table.units.count)

    def noise_effort(self, table: Table, run: Context) -> float | None:
        # On noise the held-out loss turns up at once.
        return self.effort(table, run) / 8 if self.searches_penalty(table) else None

    def select(self, table: Table, run: Context) -> Selection:
        selection = super().select(table, run)
        if not run.final:
            return selection
        assert selection.scores is not None
        name, by_cut = table.task.penalty_name, selection.reason
        at = f"{name} = {selection.facts[name]:.3g}"
        zero = selection.scores == 0
        selection.reason = lambda j: f"its coefficient is 0 at {at}" if zero[j] else by_cut(j)
        idle = int(table.units.reduce(zero & selection.kept, np.logical_and).sum())
        if idle:
            note = f"The cut keeps {counted(idle, 'feature')} with no coefficient at {at}."
            selection.notes = [*selection.notes, note]
        return selection


@register("elastic_net")
class ElasticNet(Lasso):
    """The lasso with an L2 penalty too, so that correlated features enter together (Zou and Hastie 2005).

    The penalty, the scores and the default cut, which keeps scores above 0, are as for ``lasso``.

    Parameters
    ----------
    l1_ratio
        The L1 share of the penalty, as in scikit-learn. In regression without alpha it applies to the
        standardised target, so that the target's unit changes nothing; the facts then give the alpha and
        l1_ratio of the same fit in the original unit.

    Examples
    --------
    >>> X = [[0, 0, 1], [1, 1, 0], [2, 2, 0], [3, 3, 1]]
    >>> ElasticNet(alpha=0.1).fit(X, [0.5, 1.5, 2.5, 3.5]).get_support().tolist()
    [True, True, False]
    """

    suits = "Roughly linear effects, where correlated features should stay or go together."

    l1_ratio: Fraction = 0.5

    def pose(self, table: Table) -> tuple[Problem, Restore]:
        problem, restore = super().pose(table)
        unit = problem.spread if problem.family == LINEAR and not self.alpha else 1.0
        problem.l1_ratio = float(self.l1_ratio / (self.l1_ratio + (1 - self.l1_ratio) / unit))
        return problem, restore
