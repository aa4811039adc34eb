"""One pass or two down each column of a dense or sparse matrix."""

from typing import Any, NamedTuple

import numpy as np
from numba import njit
from scipy import sparse

_NO_INDEX = np.empty(0, dtype=np.uint32)
_MOST = 2**63 - 1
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


@njit(cache=True, nogil=True)
def _sortable(bits: int) -> int:
    """Turns a float's bits into an integer in the same order, and back. Only integer minima are vectorised."""
    return bits ^ ((bits >> 63) & _MOST)


@njit(cache=True, nogil=True, fastmath=ANY_ORDER, error_model="numpy")
def profile(data: np.ndarray, rows: np.ndarray, starts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The fields of a Profile, as the lines of one array."""
    out, bits, n = np.zeros((8, len(starts) - 1)), data.view(np.int64), len(weights)
    w, whole = np.empty(n), 0.0
    for row in range(n):
        w[row] = weights[row]
        whole += weights[row]
    for j in range(len(starts) - 1):
        start, size = starts[j], starts[j + 1] - starts[j]
        for i in range(size if len(rows) else np.uint64(0)):
            w[i] = weights[rows[start + i]]
        zeros, gaps, stored, weight, total = n - np.int64(size), 0, 0.0, 0.0, 0.0
        least, most = (0, 0) if zeros else (_MOST, -_MOST)
        for i in range(size):
            x, key = data[start + i], _sortable(bits[start + i])
            gaps, stored = gaps + (x != x), stored + w[i]
            weight, total = weight + w[i] * (x == x), total + w[i] * (x if x == x else 0.0)
            least, most = min(least, key if x == x else _MOST), max(most, key if x == x else -_MOST)
        if gaps == n:
            continue
        low, high = np.int64(_sortable(least)).view(np.float64), np.int64(_sortable(most)).view(np.float64)
        unstored = max(whole - stored, 0.0) if zeros else 0.0
        mean = total / (weight + unstored) if low < high else low
        squares, cubes = unstored * mean * mean, -unstored * mean * mean * mean
        between = zeros if low < 0.0 < high else 0
        for i in range(size):
            x = data[start + i]
            deviation = x - mean if x == x else 0.0
            square = w[i] * deviation * deviation
            squares, cubes, between = (
                squares + square,
                cubes + square * deviation,
                between + ((x > low) & (x < high)),
            )
        out[0, j], out[1, j], out[2, j], out[3, j] = n - gaps, weight + unstored, low, high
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

    Ties share their mean rank, a row takes up as many places as its weight, and gaps stay NaN.
    """
    if len(strip.rows) or not len(strip.data):
        sizes = np.diff(starts := strip.starts.astype(np.intp))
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
