"""Dropping features that are mostly missing."""

import numpy as np

from fspipe.core.context import Context
from fspipe.data.table import Table
from fspipe.runtime.params import Share
from fspipe.runtime.ties import at_least
from fspipe.stages.catalog import register
from fspipe.stages.filters.faults import Faults, FaultStage, without
from fspipe.stages.selection import Selection


@register("missing")
class Missing(FaultStage):
    """Drops features that lack a value in too many rows, counted by weight.

    Parameters
    ----------
    threshold
        Drop features whose share of missing values is above this.

    Examples
    --------
    >>> Missing().fit([[1, np.nan], [2, np.nan], [3, np.nan], [np.nan, 4]]).reasons_
    {'x1': '75.0% of its values are missing, above 50.0%'}
    """

    suits = "Removing columns that were rarely filled in."
    complexity = "rows x features"

    threshold: Share = 0.5

    def select(self, table: Table, run: Context) -> Selection:
        selection = without(mostly_missing(table, self.threshold), table)
        selection.columns = {"missing": missing_share(table)}
        return selection


def missing_share(table: Table) -> np.ndarray:
    columns = table.profile
    return np.where(columns.n_seen < table.n_rows, 1 - columns.weight / table.row_weights.sum(), 0.0)


def mostly_missing(table: Table, threshold: float) -> Faults:
    share = missing_share(table)
    return {
        j: f"{share[j]:.1%} of its values are missing, above {threshold:.1%}"
        for j in np.flatnonzero(~at_least(-share, -threshold)).tolist()
    }
