"""Columns as one byte a value, which is all that a tree needs to know of them."""

from typing import Any

import numpy as np
from numba import njit

MISSING = 0  # the bin of a missing number
MOST_BINS = 255


def bin_numbers(values: np.ndarray, weights: np.ndarray, most: int) -> np.ndarray:
    """Bins (n_columns, n_rows) from 1 to ``most``, rising with the values and of about equal weight.

    A column with no more than ``most`` distinct values gets a bin for each.
    """
    columns = np.require(values.T, np.float64, ["C", "W"])
    starts, order = np.arange(0, columns.size + 1, len(values)), np.argsort(columns, axis=1).ravel()
    found = _find_bins(columns.ravel(), order, starts, np.array(weights, dtype=np.float64), most)
    return found.reshape(columns.shape)


def bin_non_zeros(matrix: Any, weights: np.ndarray, most: int) -> np.ndarray:
    """``bin_numbers`` for a CSC matrix. The zeros of a column are sorted as one value, with all their weight."""
    (n, p), sizes = matrix.shape, np.diff(matrix.indptr)
    column, some = np.arange(p).repeat(sizes), np.flatnonzero(sizes < n)
    rest = weights.sum() - np.bincount(column, weights[matrix.indices], p)[some]
    owner, values = np.append(column, some), np.append(matrix.data, np.zeros(len(some)))
    order = np.lexsort((values, owner))
    starts = np.searchsorted(owner[order], np.arange(p + 1))
    in_turn = np.arange(len(order)) - starts[owner[order]]
    found, of_zero = np.empty(len(order), dtype=np.uint8), np.zeros(p, dtype=np.uint8)
    found[order] = _find_bins(
        values[order], in_turn, starts, np.append(weights[matrix.indices], rest)[order], most
    )
    of_zero[some] = found[matrix.nnz :]
    out = of_zero[:, None].repeat(n, axis=1)
    out[column, matrix.indices] = found[: matrix.nnz]
    return out


def number_levels(codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Number the levels, a missing value among them, by falling weight and then first appearance, never by name."""
    _, first, level = np.unique(codes, return_index=True, return_inverse=True)
    order = np.lexsort((first, -np.bincount(level, weights)))
    return np.argsort(order).astype(np.uint32)[level]


@njit(cache=True, nogil=True, error_model="numpy")
def _find_bins(
    data: np.ndarray, order: np.ndarray, starts: np.ndarray, weights: np.ndarray, most: int
) -> np.ndarray:
    """The bins of columns laid end to end. ``weights`` has one for each value, or one column's that all share."""
    held, bins = np.empty(len(weights)), np.empty(len(weights), np.uint8)
    value_of, out = np.empty(len(weights), np.uint32), np.full(len(data), MISSING, np.uint8)
    for j in range(len(starts) - 1):
        start, end = starts[j], starts[j + 1]
        column, rising, found = data[start:end], order[start:end], out[start:end]
        own = weights[start:end] if len(weights) == len(data) else weights
        seen, distinct, last, left = 0, 0, np.nan, 0.0
        for row in rising:
            if column[row] != column[row]:
                break
            if column[row] != last:
                held[distinct], last = 0.0, column[row]
                distinct += 1
            held[distinct - 1] += own[row]
            value_of[seen] = distinct - 1
            left += own[row]
            seen += 1
        current, filled = 1, 0.0
        for v in range(distinct):
            spare = most - current
            if v and spare and (distinct - v <= spare or (filled + held[v] / 2) * (spare + 1) > left):
                current, left, filled = current + 1, left - filled, 0.0
            bins[v] = current
            filled += held[v]
        for i in range(seen):
            found[rising[i]] = bins[value_of[i]]
    return out
