"""Importance in a random forest."""

import numpy as np

from fspipe.core.context import Context
from fspipe.data.predictions import Predictions
from fspipe.data.table import Table
from fspipe.data.target import Regression
from fspipe.kernels.trees.forest import TreeTarget
from fspipe.models.library import shares
from fspipe.stages.catalog import register
from fspipe.stages.cut import Cut
from fspipe.stages.embedded.forest import ForestStage, beyond_kept, target_rows
from fspipe.stages.ranking import Ranking, RankingStage


@register("random_forest")
class RandomForest(ForestStage, RankingStage):
    """Importance in a random forest (Breiman 2001), grown on binned values.

    By default a feature's score is its share of the fall in impurity among the rows out of the bag (Li et al.
    2019; Zhou and Hooker 2021), which does not grow with its number of values. A categorical is split into
    two sets of levels, at a price for each level. One with over 128 levels, or under 10 rows a level, is
    split by each level's mean target in other rows, which shows its own effect but not a pure interaction.
    Missing values go to whichever side suits them. A feature group is credited, and shuffled, as one. The
    out-of-bag error is half the Brier score, which for full-grown trees is the misclassification rate; in
    regression it is the squared error over the target's variance.

    With keep, a score is what the feature adds. The kept features' linear effect is taken out of a numeric or
    two-class target, and trees split on them first wherever they still matter, so their own scores say little.

    Noise scatters around 0. So by default those features stay that reach both the mean importance and twice
    the size of the most negative one; with oob_permutation, those that reach the size of the most negative.

    Attributes
    ----------
    facts_
        ``inner_oob_accuracy`` or ``inner_oob_r2``: the forest's score on the rows out of the bag.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> RandomForest(k=3, importance="oob_permutation").fit(X, y).get_feature_names_out().tolist()
    ['flavanoids', 'color_intensity', 'proline']
    """

    kind = "embedded"
    suits = "Non-linear effects and interactions in mixed tables, with no scaling or tuning."
    complexity = "trees x rows x depth x sqrt(features)"

    def rank(self, table: Table, run: Context) -> Ranking:
        binned, rows = self.binned(table), target_rows(table)
        rest = beyond_kept(rows, table)
        totals = self.grow(binned.columns, binned.count, rest, run.rng("random_forest"), run, run.final)
        scores = self.importances(totals)
        if self.importance == "oob_impurity":
            scores = shares(scores)
        return Ranking(
            scores[binned.unit],
            priority=binned.last_if_constant(scores),
            cut=Cut(threshold=self.default_threshold(scores[: table.units.count])),
            facts=_out_of_bag(totals.votes, rows.value - rest.value, rows, table, run) if run.final else {},
        )


def _out_of_bag(
    votes: np.ndarray, offset: np.ndarray, rows: TreeTarget, table: Table, run: Context
) -> dict[str, float]:
    """The forest's score, on all features that reached it, from the trees that did not see each row."""
    seen = votes[:, 0] > 0
    if not seen.any():
        return {}
    mean = (votes[seen, 1:] / votes[seen, :1] + offset[seen, None])[None]
    if isinstance(table.task, Regression):
        name, y, predicted = "r2", rows.value, mean[..., 0]
    else:
        name, y = "accuracy", table.y
        predicted = mean.argmax(axis=2) if rows.n_outputs > 1 else mean[..., 0] > 0.5
    score = run.metric_for(name, table)(y[seen], Predictions(values=predicted), rows.weight[seen])
    return {f"inner_oob_{name}": float(score[0])}
