"""Binning columns to bytes, and counting them against another variable. Arrays are (n_columns, n_rows)."""

import numpy as np
from numba import njit


def bin_columns(values: np.ndarray, weights: np.ndarray, bins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each value's bin, and each column's number of bins in use.

    Bins have about equal weight and never split equal values. A column with no more values than bins gives
    each its own. Infinity marks a missing value, and has a bin besides.
    """
    values, weights = (np.require(array, np.float64, ["C", "W"]) for array in (values, weights))
    return _bin_in_order(values, values.argsort(axis=1), weights, bins)


@njit(cache=True, nogil=True)
def _bin_in_order(
    values: np.ndarray, order: np.ndarray, w: np.ndarray, bins: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    codes, sizes, n = np.empty(values.shape, dtype=np.uint8), np.empty(len(values), dtype=np.intp), len(w)
    ends, reached = np.empty(n, dtype=np.intp), np.empty(n)
    for j in range(len(values)):
        x, rows = values[j], order[j]
        runs, total = 0, 0.0
        for at in range(n):
            total += w[rows[at]]
            ends[runs], reached[runs] = at + 1, total
            runs += at + 1 == n or x[rows[at + 1]] != x[rows[at]]
        distinct = runs - (x[rows[n - 1]] == np.inf)
        scale = bins[j] / (2 * reached[distinct - 1]) if distinct > bins[j] else 0.0
        code, last, start, below = -1, -1, 0, 0.0
        for run in range(runs):
            # Equal values go where the middle of their weight falls.
            place = run
            if distinct > bins[j] and run < distinct:
                place = min(int((below + reached[run]) * scale + 1e-9), bins[j] - 1)
            code += place != last
            for at in range(start, ends[run]):
                codes[j, rows[at]] = code
            last, start, below = place, ends[run], reached[run]
        sizes[j] = code + 1
    return codes, sizes


def cross_tables(codes: np.ndarray, sizes: np.ndarray, other: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weight in each cell, (n_columns, n_bins, n_values of ``other``)."""
    n_other = int(other.max()) + 1
    tables = np.zeros((len(codes), sizes.max(), n_other))
    _fill_tables(codes, other.astype(np.uint32), n_other, weights, tables.reshape(len(codes), -1))
    return tables


def joint_entropies(
    codes: np.ndarray, sizes: np.ndarray, columns: np.ndarray, other: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """The entropy in nats of each of ``columns`` paired with ``other``, for row ``shares`` that sum to 1."""
    if other.max() >= len(other):  # most values of a pair of variables never occur
        other = np.unique(other, return_inverse=True)[1]
    return _entropies(codes, sizes, columns, other.astype(np.uint32), shares)


@njit(cache=True, nogil=True)
def _count(column: np.ndarray, other: np.ndarray, n_other: int, w: np.ndarray, table: np.ndarray) -> None:
    for row in range(len(w)):
        table[np.uint64(column[row] * n_other + other[row])] += w[row]


@njit(cache=True, nogil=True)
def _fill_tables(
    codes: np.ndarray, other: np.ndarray, n_other: int, w: np.ndarray, tables: np.ndarray
) -> None:
    for j in range(len(codes)):
        _count(codes[j], other, n_other, w, tables[j])


@njit(cache=True, nogil=True)
def _entropies(
    codes: np.ndarray, sizes: np.ndarray, columns: np.ndarray, other: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    n_other = int(other.max()) + 1
    table, out = np.zeros(sizes.max() * n_other), np.empty(len(columns))
    for at in range(len(columns)):
        column, cells = codes[columns[at]], sizes[columns[at]] * n_other
        _count(column, other, n_other, shares, table)
        entropy = 0.0
        # A table with more cells than rows is mostly empty, so it is read and cleared through the rows.
        for step in range(min(cells, len(shares))):
            cell = step if cells <= len(shares) else column[step] * n_other + other[step]
            if table[cell] > 0:
                entropy -= table[cell] * np.log(table[cell])
                table[cell] = 0.0
        out[at] = entropy
    return out
