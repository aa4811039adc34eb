"""Correlation with the target, of values and of ranks."""

import numpy as np

from fspipe.data.table import Table
from fspipe.data.target import TASKS, Regression
from fspipe.kernels.statistics.columns import Strip, midranks
from fspipe.stages.catalog import register
from fspipe.stages.filters.association import AssociationStage
from fspipe.stages.strength import Association, measure
from fspipe.stages.summaries import ranked


@register("pearson")
class Pearson(AssociationStage):
    """The absolute value of Pearson's correlation with the target, on the rows in which a feature has a value.

    Where one side has levels or classes the score is the correlation ratio, which for two is the point-biserial
    correlation, and where both have it is Cramer's V. P-values and the default cut are those of ``anova``.
    With keep it is the partial correlation. For survival and counts it is the correlation with the residuals of Cox or
    Poisson regression.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> Pearson(threshold=0.5).fit(*load_diabetes(return_X_y=True, as_frame=True)).get_feature_names_out().tolist()
    ['bmi', 's5']
    """

    tasks = TASKS
    suits = "Straight-line links to the target, with a threshold between 0 and 1."

    def statistic(self, found: Association, table: Table) -> np.ndarray:
        return np.sqrt(found.explained)

    def details(self, found: Association, table: Table) -> dict[str, np.ndarray]:
        if table.task.n_classes > 2:
            return {}
        signed = found.correlation if table.task.positive else -found.correlation
        return {"correlation": np.where(table.schema.categorical, np.nan, signed)}


@register("spearman")
class Spearman(Pearson):
    """The absolute value of Spearman's correlation: ``pearson`` on ranks, with ties sharing their mean rank.

    By default the features with an adjusted p-value of at most 0.05 stay.

    Examples
    --------
    >>> Spearman(k=1).fit([[1, 3], [10, 1], [100, 4], [1000, 2]], [0.1, 0.2, 0.3, 0.4]).scores_.round(2).tolist()
    [1.0, 0.0]
    """

    tasks = ("classification", "regression")  # the ranks of residuals would follow censoring and exposure
    suits = "Rising or falling links of any shape, and columns with outliers."
    complexity = "rows x log(rows) x features"

    def prepare(self, table: Table) -> Table:
        return _rank_target(ranked(table))

    def measure(self, table: Table) -> Association:
        found, seen = np.array(measure(table)), table.profile.n_seen
        if isinstance(table.task, Regression):  # the target's ranks change with the rows that take part
            for j in np.flatnonzero((seen > 0) & (seen < table.n_rows)):
                alone = table.select(np.arange(table.n_features) == j)
                alone = alone.take_rows(np.flatnonzero(~np.isnan(table.column(j))))
                found[:, [j]] = measure(_rank_target(alone))
        return Association(*found)


def _rank_target(table: Table) -> Table:
    if not isinstance(table.task, Regression):
        return table
    return table.changed(y=midranks(Strip.of(table.y[:, None]), table.row_weights))
