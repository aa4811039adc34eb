"""Dropping identifiers, row counters and categoricals with too many levels."""

import re

import numpy as np
from scipy.special import gammaln

from fspipe.core.context import Context
from fspipe.data.schema import Kind
from fspipe.data.table import Table
from fspipe.runtime.params import Count
from fspipe.stages.catalog import register
from fspipe.stages.filters.faults import Faults, FaultStage, without
from fspipe.stages.selection import Selection

# "id" as a word of its own (not "lipid"), or what exports call their row numbers (not "price index").
_ID_NAME = re.compile(
    r"[a-z](Id|ID)$|(?i:(^|[\W_])u?id$|^id[\W_]"
    r"|^(index|idx|key|#|unnamed: 0|(s|sl|sr|serial)?\W*no\.?|(row|record)[\W_]*(id|no|num|number|names?)?)$)"
)
_BY_CHANCE = 1e-6
_MOST_COUNTERS = 2
_ENOUGH_ROWS = 20


@register("cardinality")
class Cardinality(FaultStage):
    """Drops features that name rows and do not describe them, and categoricals with too many levels.

    Text goes if it has over 20 levels and over half as many as values, or if none of its values repeats.

    Being all different never condemns a number. It goes only if it has no missing values, is whole, never repeats, and
    also meets one of these, none of which depends on the order of the rows or on having them all:

    - It is named as an identifier: ``id``, ``PassengerId``, ``order_id``, ``index``, ``row.names``.
    - It fills at least half of its range, and as many measurements on that range would avoid a repeat less
      than once in a million tables. That takes 17 rows or more. Three or more such columns are taken for ranks.
    - In 20 rows or more, it is the row's place in the whole table plus a constant.

    Parameters
    ----------
    max_levels
        Also drop categoricals with more levels than this; null for no limit.

    Examples
    --------
    >>> import pandas as pd
    >>> people = pd.DataFrame({"id": [7, 2, 4], "age": [31, 58, 44], "name": ["Al", "Bo", "Cy"]})
    >>> Cardinality().fit(people).get_feature_names_out().tolist()
    ['age']
    """

    suits = "Removing identifiers, row numbers and free text, which a model can only memorise."
    complexity = "rows x features"

    max_levels: Count | None = 100

    def select(self, table: Table, run: Context) -> Selection:
        return without(identifiers(table, self.max_levels), table)


def identifiers(table: Table, max_levels: int | None) -> Faults:
    faults = _counters(table)
    for j in np.flatnonzero(table.schema.categorical).tolist():
        codes = table.column(j)
        counts = np.bincount(codes[~np.isnan(codes)].astype(np.intp))
        levels, n = np.count_nonzero(counts), counts.sum()
        if table.schema.kinds[j] == Kind.TEXT or levels == n > 2:
            faults[j] = f"an identifier or free text: {levels:,} different values in {n:,} rows"
        elif max_levels is not None and levels > max_levels:
            faults[j] = f"it has {levels:,} levels, above {max_levels:,}"
    return faults


def _counters(table: Table) -> Faults:
    columns, n = table.profile, table.n_rows
    span = columns.high - columns.low + 1
    whole = (columns.low % 1 == 0) & (columns.high % 1 == 0) & (table.schema.kinds == Kind.NUMERIC.value)
    sure, packed = {}, {}
    for j in np.flatnonzero(whole & (columns.n_seen == n) & (span >= max(n, 2))).tolist():
        named = _ID_NAME.search(table.names[j].strip())
        placed = n >= _ENOUGH_ROWS and span[j] == np.ptp(table.rows) + 1
        dense = span[j] <= 2 * n and _chance_of_no_repeat(n, span[j]) < _BY_CHANCE
        if not (named or placed or dense):
            continue
        values = table.column(j)
        if (values % 1).any() or not np.diff(np.sort(values)).all():
            continue
        figure = f"{n:,} whole numbers, none repeated"
        if named:
            sure[j] = f"an identifier, by its name and its {figure}"
        elif placed and np.ptp(values - table.rows) == 0:
            sure[j] = f"a row counter: {figure}"
        elif dense:
            packed[j] = f"a row counter: {figure}"
    return sure | packed if len(packed) <= _MOST_COUNTERS else sure


def _chance_of_no_repeat(n: int, span: float) -> float:
    """For n independent draws from ``span`` equally likely values. Any other distribution gives less."""
    return float(np.exp(gammaln(span + 1) - gammaln(span - n + 1) - n * np.log(span)))
