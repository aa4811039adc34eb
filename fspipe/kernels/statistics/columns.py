"""One pass or two down each column of a dense or sparse matrix."""

from typing import Any, NamedTuple

import numpy as np
from numba import njit
from scipy import sparse

_NO_INDEX = np.empty(0, dtype=np.uint32)
ANY_ORDER = {"reassoc", "nsz"}  # lets sums be vectorised, and leaves NaN its meaning


class Strip(NamedTuple):
    """Adjacent columns, one after the other. Column j is ``data[starts[j]:starts[j + 1]]``."""

    data: np.ndarray
    rows: np.ndarray  # each value's row, where the other rows hold 0; empty if every row is stored
    starts: np.ndarray  # unsigned, as is ``rows``, which spares kernels the check for a negative index

    @classmethod
    def of(cls, values: Any) -> "Strip":
        """From a dense array or a CSC matrix, without a copy where the layout allows."""
        if not sparse.issparse(values):
            starts = np.arange(0, values.size + 1, len(values), dtype=np.uint64)
            return cls(frozen(values.ravel(order="F")), frozen(_NO_INDEX, np.uint32), starts)
        if not values.has_canonical_format:
            values = values.copy()
            values.sum_duplicates()
        rows = frozen(values.indices, np.int32).view(np.uint32)
        return cls(frozen(values.data), rows, values.indptr.astype(np.uint64))


def frozen(values: np.ndarray, dtype: type = np.float64) -> np.ndarray:
    """A contiguous, read-only view, so that a kernel is compiled for one type only."""
    view: np.ndarray = np.ascontiguousarray(values, dtype=dtype).view()
    view.flags.writeable = False
    return view


class Profile(NamedTuple):
    """Per column, over the rows that have a value."""

    n_seen: np.ndarray
    weight: np.ndarray
    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    squares: np.ndarray  # the weighted sum of squared deviations; exactly 0 for a constant
    cubes: np.ndarray
    n_between: np.ndarray  # rows that hold neither the lowest value nor the highest


@njit(cache=True, nogil=True, fastmath=ANY_ORDER, error_model="numpy")
def profile(data: np.ndarray, rows: np.ndarray, starts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The fields of a Profile, as an array (n_fields, n_columns). A row of weight 0 counts as missing."""
    out, n = np.zeros((8, len(starts) - 1)), len(weights)
    w, whole = weights.copy(), weights.sum()
    for j in range(len(starts) - 1):
        x = data[starts[j] : starts[j + 1]]
        for i in range(len(x) if len(rows) else 0):
            w[i] = weights[rows[starts[j] + np.uint64(i)]]
        zeros, seen, stored, weight, total = n - len(x), 0, 0.0, 0.0, 0.0
        low, high = (0.0, 0.0) if zeros else (np.inf, -np.inf)
        for i in range(len(x)):
            stored += w[i]
            if x[i] == x[i] and w[i] > 0:
                seen, weight, total = seen + 1, weight + w[i], total + w[i] * x[i]
                low, high = min(low, x[i]), max(high, x[i])
        if not seen + zeros:
            continue
        unstored = max(whole - stored, 0.0) if zeros else 0.0
        mean = total / (weight + unstored) if low < high else low
        squares, cubes = unstored * mean * mean, -unstored * mean * mean * mean
        between = zeros if low < 0.0 < high else 0
        for i in range(len(x)):
            deviation = x[i] - mean if x[i] == x[i] else 0.0
            squares += w[i] * deviation * deviation
            cubes += w[i] * deviation * deviation * deviation
            between += (x[i] > low) & (x[i] < high)
        out[0, j], out[1, j], out[2, j], out[3, j] = seen + zeros, weight + unstored, low, high
        out[4, j], out[5, j], out[6, j], out[7, j] = mean, squares, cubes, between
    return out


@njit(cache=True, nogil=True)
def fingerprints(data: np.ndarray, rows: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """A hash of each column, the same however it is stored. Equal columns have equal hashes."""
    out, bits = np.zeros(len(starts) - 1, dtype=np.uint64), data.view(np.uint64)
    odd, half = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)
    for j in range(len(out)):
        x, raw = data[starts[j] : starts[j + 1]], bits[starts[j] : starts[j + 1]]
        at, total = rows[starts[j] : starts[j + 1]], np.uint64(0)
        for i in range(len(x)):
            mixed = (raw[i] if x[i] == x[i] else odd) + np.uint64(at[i] if len(at) else i) * odd
            mixed = (mixed ^ (mixed >> half)) * odd
            total += mixed ^ (mixed >> half) if x[i] != 0.0 else np.uint64(0)
        out[j] = total
    return out


def midranks(strip: Strip, weights: np.ndarray) -> np.ndarray:
    """Each stored value's rank in its column, less the rank of 0, so that zeros stay zeros.

    Ties share their mean rank, a row takes up as many places as its weight, and missing values stay NaN.
    """
    if len(strip.rows) or not len(strip.data):
        starts = strip.starts.astype(np.intp)
        sizes = np.diff(starts)
        order = np.lexsort((strip.data, np.repeat(np.arange(len(sizes)), sizes)))
        order -= np.repeat(starts[:-1], sizes)
    else:
        order = np.argsort(strip.data.reshape(-1, len(weights)), axis=1).ravel()
    return _midranks(*strip, order, frozen(weights), float(weights.sum()))


@njit(cache=True, nogil=True)
def _midranks(
    data: np.ndarray, rows: np.ndarray, starts: np.ndarray, order: np.ndarray, w: np.ndarray, whole: float
) -> np.ndarray:
    out = np.empty(len(data))
    for j in range(len(starts) - 1):
        start, end = starts[j], starts[j + 1]
        x, at, up, ranks = data[start:end], rows[start:end], order[start:end], out[start:end]
        first, below, tied, negative, zero = 0, 0.0, 0.0, 0.0, whole
        for i in range(len(x)):
            weight = w[at[up[i]] if len(at) else up[i]]
            negative += weight if x[up[i]] < 0.0 else 0.0
            zero -= weight if x[up[i]] != 0.0 else 0.0
            tied += weight if x[up[i]] != 0.0 else 0.0
            if i + 1 == len(x) or x[up[i + 1]] != x[up[i]]:
                for k in range(first, i + 1):
                    ranks[up[k]] = below + tied / 2
                first, below, tied = i + 1, below + tied, 0.0
        for i in range(len(x)):
            sign = 1.0 if x[i] > 0.0 else -1.0
            ranks[i] = ranks[i] - negative + sign * zero / 2 if abs(x[i]) > 0.0 else x[i]
    return out
