"""The information value of credit scoring."""

import numpy as np

from fspipe.core.context import Context
from fspipe.data.table import Table
from fspipe.stages.catalog import register
from fspipe.stages.cut import Cut
from fspipe.stages.filters.discrete import BinningStage, rows_counted
from fspipe.stages.ranking import RankingStage


@register("information_value")
class InformationValue(BinningStage, RankingStage):
    """The sum over bins of (a - b) ln(a / b), where a and b are the bin's shares of the two classes.

    A bin that lacks a class gets half a row of each, which keeps the value finite. More classes are scored
    one against the rest, and averaged by their size. A numeric target is split at its median.

    By default features with a value of at least 0.02 stay, the usual mark of a weak predictor; 0.1 is
    called medium and 0.3 strong. Those marks assume thousands of rows: chance alone gives about
    (bins - 1) x (1 / rows of one class + 1 / rows of the other).

    Examples
    --------
    >>> X = [[0], [0], [0], [1], [0], [1], [1], [1]]
    >>> InformationValue().fit(X, [0, 0, 0, 0, 1, 1, 1, 1]).scores_.round(3).tolist()
    [1.099]
    """

    default_cut = Cut(threshold=0.02)
    suits = "Scorecards and other two-class problems with many rows."
    complexity = "features x rows x log(rows)"

    def rank(self, table: Table, run: Context) -> np.ndarray:
        features, y = self.binned(table, target_bins=2)
        scores = np.zeros(table.n_features)
        if y.min() == y.max():
            return scores
        for part, tables in features.tables(y, rows_counted(table)):
            scores[part] = _values(tables)
        return scores


def _values(tables: np.ndarray) -> np.ndarray:
    """From counts (n_features, n_bins, n_classes)."""
    totals = tables[0].sum(axis=0)
    inside, totals = tables[:, :, totals > 0], totals[totals > 0]
    outside = inside.sum(axis=2, keepdims=True) - inside
    used, lacking = inside + outside > 0, (inside == 0) | (outside == 0)
    a, b = (inside + lacking / 2) / totals, (outside + lacking / 2) / (totals.sum() - totals)
    values = ((a - b) * np.log(a / b) * used).sum(axis=1) @ (totals / totals.sum())
    return np.where(values > 1e-20, values, 0.0)
