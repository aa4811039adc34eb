"""Rank tests of classes."""

import numpy as np

from fspipe.data.table import Table
from fspipe.stages.adjustment import adjusts, on_keep
from fspipe.stages.catalog import register
from fspipe.stages.filters.association import AssociationStage, counted_rows
from fspipe.stages.strength import Association, chi2_tail
from fspipe.stages.summaries import ranked


@register("kruskal")
class Kruskal(AssociationStage):
    """The H statistic of Kruskal and Wallis (1952), corrected for ties, on the rows that have a value.

    A categorical gets the contingency test, and scores its chi-squared. Rare values, weights, groups and time
    are treated as in ``anova``. By default the features with an adjusted p-value of at most 0.05 stay.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> Kruskal().fit(*load_iris(return_X_y=True)).scores_.round(1).tolist()
    [96.9, 63.6, 130.4, 131.2]
    """

    tasks = ("classification",)
    suits = "Telling classes apart by skewed columns, or columns with outliers."
    complexity = "rows x log(rows) x features"

    def prepare(self, table: Table) -> Table:
        return ranked(table)

    def statistic(self, found: Association, table: Table) -> np.ndarray:
        return np.maximum(counted_rows(table) - ~table.schema.categorical, 0.0) * found.strength

    def tail(self, found: Association, table: Table, n: np.ndarray) -> np.ndarray:
        return chi2_tail(found, n - ~table.schema.categorical)


@register("auc")
class Auc(Kruskal):
    """The area under the ROC curve of each feature alone, in its better direction: from 0.5 to 1.

    With more than two classes it is the mean over each class against the rest. A categorical's levels are put
    in order of their share of the class, which flatters its score, so mixed tables rank by evidence instead.
    P-values are those of ``kruskal``: for two classes, the Mann-Whitney test without continuity correction.
    By default the features with an adjusted p-value of at most 0.05 stay.

    Examples
    --------
    >>> Auc(k=1).fit([[4, 1], [3, 3], [2, 2], [1, 4]], [0, 0, 1, 1]).scores_.tolist()
    [1.0, 0.75]
    """

    suits = "Screening for two classes on the scale by which the model will be judged."

    def statistic(self, found: Association, table: Table) -> np.ndarray:
        scores = 0.5 + found.contrast / np.maximum(table.profile.weight, np.finfo(float).tiny)
        weights = (
            table.task.given(table.y, on_keep(table))["weights"] if adjusts(table) else table.row_weights
        )
        for j in np.flatnonzero(table.schema.categorical & (found.df > 0)):
            scores[j] = _auc_of_levels(table, j, weights)
        return np.minimum(scores, 1.0)


def _auc_of_levels(table: Table, feature: np.integer, weights: np.ndarray) -> float:
    codes, k = table.column(feature), table.task.n_classes
    seen = ~np.isnan(codes)
    cells = codes[seen].astype(np.intp) * k + table.y[seen]
    counts = np.bincount(cells, weights[seen], (cells.max() // k + 1) * k).reshape(-1, k)
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    sizes = counts.sum(axis=1, keepdims=True)
    order = np.argsort(counts / sizes, axis=0)
    inside, outside = (np.take_along_axis(v, order, axis=0) for v in (counts, sizes - counts))
    wins = (inside * (outside.cumsum(axis=0) - outside / 2)).sum(axis=0)
    return float(np.mean(wins / (inside.sum(axis=0) * outside.sum(axis=0))))
