"""Dropping features that barely vary."""

import numpy as np

from fspipe.core.context import Context
from fspipe.data.table import Table
from fspipe.runtime.params import Fraction
from fspipe.stages.catalog import register
from fspipe.stages.cut import Cut
from fspipe.stages.ranking import RankingStage
from fspipe.stages.selection import Selection


@register("variance")
class Variance(RankingStage):
    """Variance of the unscaled values, ignoring missing values.

    A two-valued column scores p(1 - p) whatever its two values, where p is the share of the commoner one.
    A categorical scores half its Gini impurity, which is the same for two levels. By default only constant
    features go.

    Parameters
    ----------
    max_share
        Also drop features whose commonest value fills more than this share of the rows that have a value.

    Examples
    --------
    >>> Variance(threshold=0.16).fit([[0, 1], [0, 0], [0, 1], [0, 0], [0, 1], [1, 0]]).get_support().tolist()
    [False, True]
    """

    uses_target = False
    default_cut = Cut(threshold=0.0)
    suits = "Removing constant and nearly constant columns before anything else."
    complexity = "rows x features"

    max_share: Fraction | None = None

    def rank(self, table: Table, run: Context) -> np.ndarray:
        columns = table.profile
        # Two values become 0 and 1, whose variance is p(1 - p).
        unit = np.where((columns.n_between == 0) & (columns.squares > 0), columns.high - columns.low, 1.0)
        scores = columns.squares / np.maximum(columns.weight, np.finfo(float).tiny) / unit / unit
        for j in np.flatnonzero(table.schema.categorical):
            shares = value_shares(table.column(j), table.row_weights)
            scores[j] = shares @ (1 - shares) / 2
        return scores

    def select(self, table: Table, run: Context) -> Selection:
        selection = super().select(table, run)
        if self.max_share is None:
            return selection
        w = table.row_weights
        top = np.array([value_shares(x, w).max(initial=0.0) for _, block in table.blocks() for x in block.T])
        lopsided, by_cut = top > self.max_share + 1e-12, selection.reason
        selection.kept = selection.kept & ~lopsided
        selection.reason = lambda j: (
            f"one value fills {top[j]:.1%} of the rows, above {self.max_share:.1%}"
            if lopsided[j]
            else by_cut(j)
        )
        return selection


def value_shares(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The share of each distinct value among the rows that have one."""
    seen = ~np.isnan(values)
    totals = np.bincount(np.unique(values[seen], return_inverse=True)[1], weights[seen])
    return totals / totals.sum()
