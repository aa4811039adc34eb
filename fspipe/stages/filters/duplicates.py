"""Dropping exact copies."""

import numpy as np
import pandas as pd
from scipy import sparse

from fspipe.core.context import Context
from fspipe.data.table import Table
from fspipe.kernels.statistics.columns import Strip, fingerprints
from fspipe.stages.catalog import register
from fspipe.stages.filters.faults import Faults, FaultStage, precedence, without
from fspipe.stages.selection import Selection


@register("duplicates")
class Duplicates(FaultStage):
    """Keeps one of each set of identical features: one in ``keep``, or else the first by name.

    Numbers are identical if they agree in every row, missing or not. Categoricals are identical if they divide the
    rows in the same way, whatever they call their levels.

    Examples
    --------
    >>> Duplicates().fit([[1, 5, 1], [2, 3, 2], [4, 4, 4]]).reasons_
    {'x2': "identical to 'x0' in all 3 rows"}
    """

    suits = "Removing columns that were exported twice."
    complexity = "rows x features"

    def select(self, table: Table, run: Context) -> Selection:
        return without(copies(table, {}), table)


def copies(table: Table, gone: Faults) -> Faults:
    """Copies of a feature that stays. Those in ``gone`` cannot be that partner, unless in ``keep``."""
    hashes = np.concatenate([fingerprints(*strip) for _, strip in table.strips()])
    coded = table.schema.categorical
    for j in np.flatnonzero(coded).tolist():
        hashes[j] = ~fingerprints(*Strip.of(_canonical(table, j)[:, None]))[0]
    _, same, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    suspect = (counts[same] > 1) & without(gone, table).kept
    if not suspect.any():
        return {}
    order, faults = precedence(table), {}
    originals: dict[tuple[int, bytes], int] = {}
    for j in order[suspect[order]].tolist():
        partner = originals.setdefault((same[j], _content(table, j)), j)
        if partner != j:
            aside = ", the names of its levels aside" if coded[j] else ""
            faults[j] = f"identical to '{table.names[partner]}' in all {table.n_rows:,} rows{aside}"
    return faults


def _canonical(table: Table, feature: int) -> np.ndarray:
    """Numbers as they are, and levels numbered in order of appearance."""
    values = table.column(feature)
    return pd.factorize(values)[0].astype(float) if table.schema.categorical[feature] else values


def _content(table: Table, feature: int) -> bytes:
    """Where a feature is not 0, and what it holds there."""
    if sparse.issparse(table.store):
        data, rows, starts = next(table.strips())[1]
        values, rows = (v[starts[feature] : starts[feature + 1]] for v in (data, rows))
    else:
        values, rows = _canonical(table, feature), np.arange(table.n_rows)
    filled = values != 0
    return rows[filled].tobytes() + np.fmin(values[filled], np.inf).tobytes()  # NaN has many bit patterns
