"""The checks that any table should pass first."""

import numpy as np

from fspipe.core.context import Context
from fspipe.data.table import Table
from fspipe.runtime.params import Count, Share
from fspipe.stages.catalog import register
from fspipe.stages.filters.cardinality import identifiers
from fspipe.stages.filters.duplicates import copies
from fspipe.stages.filters.faults import Faults, FaultStage, without
from fspipe.stages.filters.missing import mostly_missing
from fspipe.stages.selection import Selection


@register("quality")
class Quality(FaultStage):
    """Drops what no model can use: nearly empty columns, constants, identifiers and exact copies.

    It applies ``missing``, a check for constants, ``cardinality`` and ``duplicates``, with defaults that spare
    anything that might carry signal. A categorical with one level and some missing values, such as a tick box, is not
    a constant.

    Text is an identifier if most of its values differ. A number is never dropped just for being all different:
    it must be whole, never missing or repeated, and also be named as an identifier (``Id``, ``PassengerId``),
    follow the row's place in the table, or fill half of its range more evenly than measurements could. See
    ``cardinality`` for the figures. To protect a column such as consecutive years, name it in ``keep``.

    Parameters
    ----------
    max_missing
        Drop features whose share of missing values is above this.
    max_levels
        Also drop categoricals with more levels than this. By default there is no limit.

    Examples
    --------
    >>> Quality().fit([[1.5, 7, 1.5], [2.5, 7, 2.5], [0.5, 7, 0.5]]).reasons_
    {'x1': 'constant: it has only one value', 'x2': "identical to 'x0' in all 3 rows"}
    """

    suits = "The first stage of any pipeline."
    complexity = "rows x features"

    max_missing: Share = 0.95
    max_levels: Count | None = None

    def select(self, table: Table, run: Context) -> Selection:
        faults = (
            identifiers(table, self.max_levels) | mostly_missing(table, self.max_missing) | _constants(table)
        )
        return without(faults | copies(table, faults), table)


def _constants(table: Table) -> Faults:
    columns, coded = table.profile, table.schema.categorical
    faults = {}
    for j in np.flatnonzero(columns.low == columns.high).tolist():
        if not columns.n_seen[j]:
            faults[j] = "empty: all of its values are missing"
        elif not coded[j] or columns.n_seen[j] == table.n_rows:
            faults[j] = "constant: it has only one value"
    return faults
