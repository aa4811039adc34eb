"""A hash of a table's values that ignores the file's format and the order of its columns."""

import hashlib
from collections.abc import Mapping

import numpy as np
import pandas as pd
from pandas.api import types

from fspipe.data.ingest import as_instants, factorise
from fspipe.runtime.memory import is_moved_by_column


def digest(X: pd.DataFrame, roles: Mapping[str, pd.Series | None]) -> str:
    """32 hex digits for the features, by name, and the columns with other roles, by role."""
    # A short column's Series takes longer to make than to hash.
    if not is_moved_by_column(*X.shape) and all(dtype == np.float64 for dtype in X.dtypes):
        hashes = [_hash_numbers(values, None, len(X)) for values in X.to_numpy().T]
    else:
        hashes = [_hash(column) for _, column in X.items()]
    parts = [("feature", name, found) for name, found in zip(X.columns.tolist(), hashes, strict=True)]
    parts += [("role", role, _hash(column)) for role, column in roles.items() if column is not None]
    return hashlib.sha256(repr((len(X), sorted(parts))).encode()).hexdigest()[:32]


def _hash(column: pd.Series) -> bytes:
    if isinstance(column.dtype, pd.SparseDtype):
        return _hash_numbers(column.array.sp_values, column.array.sp_index.indices, len(column))
    if types.is_numeric_dtype(column.dtype):
        return _hash_numbers(column.to_numpy(float, na_value=np.nan), None, len(column))
    if types.is_datetime64_any_dtype(column.dtype):
        return b"date" + _hash_numbers(as_instants(column), None, len(column))
    codes, labels = factorise(column)
    return hashlib.sha256(codes.astype("<i4").tobytes() + repr(list(map(str, labels))).encode()).digest()


def _hash_numbers(values: np.ndarray, rows: np.ndarray | None, n: int) -> bytes:
    """A column of mostly zeros is hashed by its other values, however it is stored."""
    values = np.add(values, 0.0, dtype="<f8")  # adding 0 turns -0.0 into 0.0
    values[np.isnan(values)] = np.nan  # NaN has many bit patterns
    filled = values != 0
    if np.count_nonzero(filled) < n / 2:
        at = np.flatnonzero(filled) if rows is None else rows[filled]
        return hashlib.sha256(at.astype("<i4").tobytes() + values[filled].tobytes()).digest()
    if rows is not None:
        values, stored = np.zeros(n), values
        values[rows] = stored
    return hashlib.sha256(values.data).digest()
