"""Importance in one decision tree."""

from typing import Literal

import numpy as np

from fspipe.core.context import Context
from fspipe.core.table import Table
from fspipe.kernels.forest import grow
from fspipe.stages.catalog import register
from fspipe.stages.cut import Cut
from fspipe.stages.embedded.forest import Binned, TreeStage, target_rows, tree_seconds
from fspipe.stages.ranking import Ranking, RankingStage


@register("tree")
class Tree(TreeStage, RankingStage):
    """Each feature's share of the fall in Gini impurity, or variance, in one tree (CART; Breiman et al. 1984).

    A categorical is split into two sets of levels, and gaps go to whichever side suits them. Of features that
    split equally well, the earlier name is used. A feature group scores the sum over its members. By default
    features of at least the mean importance stay.

    Parameters
    ----------
    importance
        impurity. One tree leaves no rows out of the bag; for that, use random_forest.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> Tree(k=2).fit(*load_wine(return_X_y=True, as_frame=True)).get_feature_names_out().tolist()
    ['od280/od315_of_diluted_wines', 'proline']
    """

    kind = "embedded"
    suits = "A few features that give readable rules. It keeps one of several copies, and is unstable."
    complexity = "rows x depth x features"

    importance: Literal["impurity"] = "impurity"

    def rank(self, table: Table, run: Context) -> Ranking:
        binned = Binned.of(table, self.max_bins)
        growth = self.growth(table.n_features, bagged=False)
        scores = grow(binned.columns, binned.count, target_rows(table), growth, np.zeros(1, np.uint64)).shares
        cut = Cut(threshold=float(scores[: table.units.count].mean()))
        return Ranking(scores[binned.unit], priority=binned.last_if_constant(scores), cut=cut)

    def effort(self, table: Table, run: Context) -> float:
        return super().effort(table, run) + 2 * tree_seconds(table.n_rows, table.n_features, self.max_depth)
