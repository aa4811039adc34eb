"""Numbers that no method can compute with."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from fspipe.runtime.errors import UserError

# Variances of scores take fourth powers, which must neither overflow nor vanish.
LARGEST, SMALLEST = 1e60, 1e-60
_NO_DATA = float(np.finfo(np.float32).max)  # rasters and instruments write this, to six digits or more


def refuse_extremes(
    values: Any, names: Sequence[Any], fix: str, row_number: Callable[[int], int] = lambda row: row + 1
) -> None:
    """Stop at infinity, a no-data marker, or a column that is all but zero, and name the cell.

    ``values`` is an array or a sparse matrix, (n_rows, n_columns). ``fix`` says how to make a cell missing.
    """
    if sparse.issparse(values):
        sizes = abs(values).nanmax(axis=0).toarray().ravel()
    else:
        sizes = np.fmax(np.fmax.reduce(values, initial=0), -np.fmin.reduce(values, initial=0)).astype(float)
    is_huge = (sizes > LARGEST) | (abs(sizes - _NO_DATA) < 1e-5 * _NO_DATA)
    faulty = is_huge | ((sizes > 0) & (sizes < SMALLEST))
    if not faulty.any():
        return
    j = int(faulty.argmax())
    column = values[:, [j]].toarray().ravel() if sparse.issparse(values) else values[:, j]
    row = int((abs(column) == sizes[j]).argmax())
    value = "infinity" if np.isinf(column[row]) else repr(float(column[row]))
    found = f"Column '{names[j]}' contains {value} in data row {row_number(row):,}"
    if not is_huge[j]:
        raise UserError(f"{found}, and nothing larger. That is too small to compute with: change its units.")
    raise UserError(
        f"{found}. If that marks a missing value, {fix}. Otherwise correct it, or change its units."
    )
