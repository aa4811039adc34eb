"""Importance in one decision tree."""

from typing import Literal

import numpy as np

from fspipe.core.context import Context
from fspipe.data.table import Table
from fspipe.kernels.trees.forest import grow
from fspipe.models.library import shares
from fspipe.stages.catalog import register
from fspipe.stages.cut import Cut
from fspipe.stages.embedded.forest import TreeStage, beyond_kept, target_rows
from fspipe.stages.ranking import Ranking, RankingStage

_SAMPLES = 5  # between them they leave out nine rows in ten


@register("tree")
class Tree(TreeStage, RankingStage):
    """Each feature's share of the fall in Gini impurity, or variance, in a tree (CART; Breiman et al. 1984).

    Every split tries every feature, and of those that split equally well, the earlier name is used.
    Categoricals, missing values, keep and the default cut are as in random_forest. A feature group scores the
    sum over its members.

    Parameters
    ----------
    importance
        oob_impurity grows the tree on each of five bootstrap samples, and measures its splits on the rows left
        out. impurity is the classical fall in one tree on all rows, which favours features with many values.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> Tree(k=2, importance="impurity").fit(X, y).get_feature_names_out().tolist()
    ['od280/od315_of_diluted_wines', 'proline']
    """

    kind = "embedded"
    suits = "A few features that give readable rules. It keeps one of several copies, and is unstable."
    complexity = "rows x depth x features"

    importance: Literal["oob_impurity", "impurity"] = "oob_impurity"

    def rank(self, table: Table, run: Context) -> Ranking:
        binned, bagged = self.binned(table), self.importance == "oob_impurity"
        growth = self.growth(table.n_features, bagged, random_columns=False)
        seeds = run.rng("tree").integers(2**64, size=_SAMPLES if bagged else 1, dtype=np.uint64)
        totals = grow(binned.columns, binned.count, beyond_kept(target_rows(table), table), growth, seeds)
        scores = shares(totals.oob_impurity if bagged else totals.impurity)
        cut = Cut(threshold=self.default_threshold(scores[: table.units.count]))
        return Ranking(scores[binned.unit], priority=binned.last_if_constant(scores), cut=cut)
