"""One pass or two down each column of a dense or sparse matrix."""

from typing import Any, NamedTuple

import numpy as np
from numba import njit
from scipy import sparse

_NO_INDEX = np.empty(0, dtype=np.int32)
_ANY_ORDER = {"reassoc", "nsz"}  # lets sums be vectorised, and leaves NaN its meaning


class Strip(NamedTuple):
    """Adjacent columns, one after the other. Column j is ``data[starts[j]:starts[j + 1]]``."""

    data: np.ndarray
    rows: np.ndarray  # each value's row, where the other rows hold 0; empty if every row is stored
    starts: np.ndarray

    @classmethod
    def of(cls, values: Any) -> "Strip":
        """From a dense array or a CSC matrix, without a copy where the layout allows."""
        n, p = values.shape
        if not sparse.issparse(values):
            return cls(frozen(values.ravel(order="F")), frozen(_NO_INDEX, np.int32), np.arange(p + 1) * n)
        if not values.has_canonical_format:
            values = values.copy()
            values.sum_duplicates()
        return cls(frozen(values.data), frozen(values.indices, np.int32), values.indptr.astype(np.int64))


def frozen(values: np.ndarray, dtype: type = np.float64) -> np.ndarray:
    """A contiguous, read-only view, so that a kernel is compiled for one type only."""
    view = np.ascontiguousarray(values, dtype=dtype).view()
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


@njit(cache=True, nogil=True, fastmath=_ANY_ORDER)
def _first_pass(x: np.ndarray, w: np.ndarray) -> tuple[float, float, float, float, float, float]:
    gaps, stored, weight, total, low, high = 0.0, 0.0, 0.0, 0.0, np.inf, -np.inf
    for i in range(len(x)):
        seen = x[i] == x[i]
        gaps += 0.0 if seen else 1.0
        stored += w[i]
        weight += w[i] if seen else 0.0
        total += w[i] * (x[i] if seen else 0.0)
    for i in range(len(x)):
        if not low <= x[i] <= high:
            low, high = x[i] if x[i] < low else low, x[i] if x[i] > high else high
    return gaps, stored, weight, total, low, high


@njit(cache=True, nogil=True, fastmath=_ANY_ORDER)
def _second_pass(x: np.ndarray, w: np.ndarray, mean: float, low: float, high: float) -> tuple[float, ...]:
    squares = cubes = between = 0.0
    for i in range(len(x)):
        deviation = x[i] - mean if x[i] == x[i] else 0.0
        squares += w[i] * deviation * deviation
        cubes += w[i] * deviation * deviation * deviation
        between += 1.0 if (x[i] > low) & (x[i] < high) else 0.0
    return squares, cubes, between


@njit(cache=True, nogil=True)
def profile(data: np.ndarray, rows: np.ndarray, starts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The fields of a Profile, as the lines of one array."""
    out = np.zeros((8, len(starts) - 1))
    w, whole = np.empty(len(weights)), 0.0
    for i in range(len(w)):
        w[i] = weights[i]
        whole += weights[i]
    for j in range(len(starts) - 1):
        x, at = data[starts[j] : starts[j + 1]], rows[starts[j] : starts[j + 1]]
        for i in range(len(at)):
            w[i] = weights[at[i]]
        gaps, stored, weight, total, low, high = _first_pass(x, w)
        if gaps == len(w):
            continue
        zeros, zero_weight = len(w) - len(x), 0.0
        if zeros:
            low, high, zero_weight = min(low, 0.0), max(high, 0.0), max(whole - stored, 0.0)
        mean = total / (weight + zero_weight) if low < high else low
        squares, cubes, between = _second_pass(x, w, mean, low, high)
        out[0, j], out[1, j], out[2, j], out[3, j] = len(w) - gaps, weight + zero_weight, low, high
        out[4, j], out[5, j] = mean, squares + zero_weight * mean * mean
        out[6, j] = cubes - zero_weight * mean * mean * mean
        out[7, j] = between + (zeros if low < 0.0 < high else 0)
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
        sizes = np.diff(strip.starts)
        order = np.lexsort((strip.data, np.repeat(np.arange(len(sizes)), sizes)))
        order -= np.repeat(strip.starts[:-1], sizes)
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
