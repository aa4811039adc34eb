"""The contingency test."""

import numpy as np

from fspipe.data.schema import Kind
from fspipe.data.table import Table
from fspipe.stages.adjustment import residual_features
from fspipe.stages.catalog import register
from fspipe.stages.filters.association import AssociationStage, counted_rows
from fspipe.stages.filters.discrete import BlindBinningStage, binned_features
from fspipe.stages.strength import Association, chi2_tail
from fspipe.stages.summaries import empty_like, with_values


@register("chi2")
class Chi2(BlindBinningStage, AssociationStage):
    """Pearson's chi-squared for the table of a feature's levels against the classes, without Yates' correction.

    Numbers are put in bins, and the rows with a missing value are left out. This is not scikit-learn's ``chi2``, which
    takes each value as a count. Rare levels, weights, groups and time are treated as in ``anova``. By default
    the features with an adjusted p-value of at most 0.05 stay.

    Examples
    --------
    >>> Chi2(k=1).fit([["a", "u"], ["a", "v"], ["b", "u"], ["b", "v"]], [0, 0, 1, 1]).scores_.round(2).tolist()
    [4.0, 0.0]
    """

    tasks = ("classification",)
    suits = "Categorical and yes-or-no features, and numbers whose link to the class is not monotonic."
    complexity = "rows x log(rows) x features"

    pools_levels = False

    def prepare(self, table: Table) -> Table:
        if not table.profile.n_between[~table.schema.categorical & ~table.schema.keep].any():
            return table  # two values are their own bins, and sparse ones stay sparse
        return table.memo(("chi2", self.bins), lambda: self._in_bins(table)).changed(y=table.y)

    def _in_bins(self, table: Table) -> Table:
        features = residual_features(table)
        values, codes = empty_like(table), binned_features(features, self.n_bins(table)).codes.T
        as_is = table.schema.categorical | table.schema.keep
        for part, block in table.blocks():
            values[:, part] = np.where(np.isnan(block) | as_is[part], block, codes[:, part])
        return with_values(table, values, kinds=np.where(as_is, table.schema.kinds, Kind.CATEGORICAL.value))

    def statistic(self, found: Association, table: Table) -> np.ndarray:
        return counted_rows(table) * found.strength

    def tail(self, found: Association, table: Table, n: np.ndarray) -> np.ndarray:
        return chi2_tail(found, n)
