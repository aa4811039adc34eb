"""Tables that are mostly zeros or have many levels, which some models fit much faster from a sparse matrix.

The values decide, not how they are stored, so that dense and sparse input are fitted in the very same way.
"""

from typing import Any

import numpy as np
from scipy import sparse

from fspipe.data.table import Table
from fspipe.kernels.linear.standard_columns import CentredColumns, sparse_columns
from fspipe.stages.summaries import with_values

_MOST_FILLED = 0.1
_FEW_LEVELS = 20


def non_zeros(table: Table) -> Any:
    """The raw values as CSC with no stored zero, if all are numbers and few are not 0. Otherwise None."""
    return None if table.schema.categorical.any() else table.memo("non-zeros", lambda: _non_zeros(table))


def _non_zeros(table: Table) -> Any:
    most = _MOST_FILLED * table.n_rows * table.n_features
    if sparse.issparse(table.store):
        matrix = table.stored()
        if not (matrix.has_canonical_format and matrix.data.all()):
            matrix = matrix.copy()
            matrix.sum_duplicates()
            matrix.eliminate_zeros()
        return matrix if matrix.nnz <= most or table.is_sparse else None
    for _, values in table.blocks():
        most -= np.count_nonzero(values != 0)
        if most < 0:
            return None
    return sparse.hstack([sparse.csc_matrix(values) for _, values in table.blocks()], format="csc")


def standardised(table: Table) -> np.ndarray | CentredColumns:
    """``table.matrix("standard")``, in sparse form if the table is mostly zeros or has many levels."""
    if table.encodes_sparsely and table.schema.categorical.any():
        return table.memo("sparse standard", lambda: _sparse_standard(table))
    matrix = non_zeros(table)
    if matrix is None:
        return table.matrix("standard")
    return table.memo("sparse standard", lambda: _sparse_standard(with_values(table, matrix)))


def on_equal_terms(table: Table) -> np.ndarray | CentredColumns:
    """As ``standardised``, for a lasso that takes the first features to enter.

    An indicator of one of many levels hardly varies, so it would enter after every column of noise. Such a
    feature is stretched until, if it were noise, its luckiest level would enter about when numeric noise does.
    """
    X, encoding = standardised(table), table.encoding
    sizes, stretch = np.diff(encoding.starts), np.ones(table.n_features)
    for j in np.flatnonzero(sizes > _FEW_LEVELS):
        commonest = np.bincount(encoding.places(table.column(j), j), table.row_weights).max()
        stretch[j] = _lag(sizes[j], commonest / table.row_weights.sum())
    if (stretch == 1).all():
        return X
    if isinstance(X, np.ndarray):
        return X * stretch[encoding.feature]
    return X._replace(
        values=X.values * stretch[encoding.feature].repeat(np.diff(X.starts[:-1].astype(np.intp)))
    )


def lateness(table: Table) -> float:
    """How many times lower a penalty a typical level of the largest categorical needs than a number does."""
    levels = int(np.diff(table.encoding.starts)[~table.schema.keep].max(initial=1))
    return _lag(levels, 1 / levels) if levels > _FEW_LEVELS else 1.0


def _lag(levels: int, share: float) -> float:
    """An indicator's spread is the root of its share, and the luckiest of n scores about sqrt(2 log n)."""
    return max(1.0, (2 * np.log(levels) * share) ** -0.5)


def _sparse_standard(table: Table) -> CentredColumns:
    """Columns are centred after each product, so that zeros stay zeros."""
    mean, scale = table.encoding.mean, table.encoding.scale
    X = table.encoding.transform_sparse(table, "filled").tocsc()
    sizes = np.diff(X.indptr)
    # A full column may lie far from 0, where centring it after a product would lose its digits.
    now = np.where(sizes == table.n_rows, mean, 0.0)
    values = (X.data - now.repeat(sizes)) / scale.repeat(sizes)
    return sparse_columns(values, X.indices, X.indptr, (mean - now) / scale, table.n_rows)
