"""Distances between rows, and the differences between neighbours, feature by feature.

Values are float32: scaled numbers or level codes, with NaN where missing. Two values differ by their absolute
difference, capped at 1, which serves both kinds. ``plain`` promises none missing and no difference above 1.
"""

import numpy as np
from numba import njit

BUNDLE = 8  # features added in one pass; the number of columns must be a multiple of it
_TILE_ROWS, _TILE_OTHERS = 64, 1024  # a tile of distances stays in cache while all features pass over it


@njit(cache=True, nogil=True, inline="always")
def _difference(a: np.float32, b: np.float32) -> np.float32:
    size = abs(a - b)
    size = size if size > np.float32(0) else np.float32(0)  # a missing value adds nothing
    return size if size < np.float32(1) else np.float32(1)


@njit(cache=True, nogil=True)
def distances(columns: np.ndarray, plain: bool, start: int, stop: int) -> np.ndarray:
    """Summed differences between rows ``start:stop`` and all rows, from (n_features, n_rows)."""
    n = columns.shape[1]
    out = np.zeros((stop - start, n), dtype=np.float32)
    for top in range(start, stop, _TILE_ROWS):
        bottom = min(top + _TILE_ROWS, stop)
        for first, last in ((0, start), (top, n)):  # start:top is known, by symmetry
            for left in range(first, last, _TILE_OTHERS):
                right = min(left + _TILE_OTHERS, last)
                _add_tile(columns, plain, top, bottom, left, right, out[top - start :])
        for other in range(start, top):
            for row in range(top, bottom):
                out[row - start, other] = out[other - start, row]
    return out


@njit(cache=True, nogil=True)
def _add_tile(
    columns: np.ndarray, plain: bool, top: int, bottom: int, left: int, right: int, out: np.ndarray
) -> None:
    for first in range(0, len(columns), BUNDLE):
        x = columns[first : first + BUNDLE]
        for row in range(top, bottom):
            own = (x[0, row], x[1, row], x[2, row], x[3, row], x[4, row], x[5, row], x[6, row], x[7, row])
            sums = out[row - top]
            if plain:
                for other in range(np.uint64(left), np.uint64(right)):
                    total = sums[other]
                    for j in range(BUNDLE):
                        total += abs(own[j] - x[j, other])
                    sums[other] = total
            else:
                for other in range(np.uint64(left), np.uint64(right)):
                    total = sums[other]
                    for j in range(BUNDLE):
                        total += _difference(own[j], x[j, other])
                    sums[other] = total


@njit(cache=True, nogil=True)
def mean_differences(
    x: np.ndarray, plain: bool, start: int, others: np.ndarray, shares: np.ndarray, factors: np.ndarray
) -> np.ndarray:
    """Per feature, sums over rows of each row's mean difference from its neighbours.

    Row ``start + i`` of ``x`` gives row ``others[m]`` the weight ``shares[i, m]`` in its mean, which skips
    missing values. There is a sum for each row of ``factors``, in which that mean counts ``factors[side, i]`` times.
    """
    p = x.shape[1]
    out, picked = np.zeros((len(factors), p)), np.empty(len(others), dtype=np.uint32)
    sums, seen = np.empty(p, dtype=np.float32), np.empty(p, dtype=np.float32)
    for i in range(len(shares)):
        count, whole = 0, np.float32(0)
        for m in range(len(others)):
            picked[count] = m
            count += shares[i, m] > 0
        for j in range(p):
            sums[j] = seen[j] = 0
        own = start + i
        for at in range(count):
            other, share = others[picked[at]], shares[i, picked[at]]
            whole += share
            if plain:
                for j in range(p):
                    sums[j] += share * abs(x[own, j] - x[other, j])
            else:
                for j in range(p):
                    sums[j] += share * _difference(x[own, j], x[other, j])
                    seen[j] += share if x[other, j] == x[other, j] else np.float32(0)
        for side in range(len(factors)):
            for j in range(p):
                weight = whole if plain else seen[j]
                if weight > 0:
                    out[side, j] += factors[side, i] * sums[j] / weight
    return out


@njit(cache=True, nogil=True, fastmath={"reassoc"})
def near_limits(distances: np.ndarray) -> np.ndarray:
    """The mean of each row's finite distances, less half their standard deviation."""
    out = np.zeros(len(distances), dtype=np.float32)
    for i in range(len(distances)):
        count = total = squares = 0.0
        for m in range(distances.shape[1]):
            finite = distances[i, m] < np.inf
            distance = np.float64(distances[i, m]) if finite else 0.0
            count, total, squares = count + finite, total + distance, squares + distance * distance
        if count:
            out[i] = total / count - np.sqrt(max(squares / count - (total / count) ** 2, 0.0)) / 2
    return out
