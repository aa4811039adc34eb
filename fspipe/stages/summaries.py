"""What stages learn about columns without the target, computed once for a table."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from fspipe.data.schema import Kind
from fspipe.data.table import Table
from fspipe.kernels.statistics import columns
from fspipe.runtime.memory import require_memory


def row_shares(table: Table) -> np.ndarray:
    """Each row's part of the total weight."""
    return table.row_weights / table.row_weights.sum()


def effective_size(weights: np.ndarray) -> float:
    """Kish's effective sample size: how many equal rows would give a mean as precise as these weights do."""
    return float(weights.sum() ** 2 / (weights @ weights))


def varies(table: Table) -> np.ndarray:
    """Per feature: whether its values can tell rows apart. Those of constants and free text cannot."""
    return (table.profile.squares > 0) & (table.schema.kinds != Kind.TEXT.value)


def varies_encoded(table: Table) -> np.ndarray:
    """Per feature: whether a model sees it vary. A categorical's missing values are a level, and free text is blank."""

    def compute() -> np.ndarray:
        found, kinds = table.profile, table.schema.kinds
        has_missing = (kinds == Kind.CATEGORICAL) & (found.n_seen > 0) & (found.n_seen < table.n_rows)
        return ((found.high > found.low) | has_missing) & (kinds != Kind.TEXT)

    return table.memo("varies_encoded", compute)


def ranked(table: Table) -> Table:
    """The table with ranks in place of numbers. Categoricals stay as they are."""
    return table.memo("ranked", lambda: with_values(table, _ranks(table))).changed(y=table.y)


def with_values(table: Table, values: Any, **schema: np.ndarray) -> Table:
    """The same rows and features, holding other values."""
    return table.changed(
        store=values, rows=np.arange(table.n_rows), features=np.arange(table.n_features),
        schema=replace(table.schema, **schema),
    )  # fmt: skip


def empty_like(table: Table) -> np.ndarray:
    """Room for another value in each cell."""
    n, p = table.n_rows, table.n_features
    require_memory(8.0 * n * p, f"Recoding {n:,} rows by {p:,} features", "Set this stage's max_rows.")
    return np.empty((n, p), order="F")


def _ranks(table: Table) -> Any:
    shape, w = (table.n_rows, table.n_features), table.row_weights
    if sparse.issparse(table.store):
        _, strip = next(table.strips())
        places = strip.rows.astype(np.intp), strip.starts.astype(np.intp)
        return sparse.csc_array((columns.midranks(strip, w), *places), shape)
    out = empty_like(table)
    for part, strip in table.strips():
        out[:, part] = columns.midranks(strip, w).reshape(-1, table.n_rows).T
    for j in np.flatnonzero(table.schema.categorical):
        out[:, j] = table.column(j)
    return out
