"""Nearest neighbours under many subsets of columns.

A squared distance and its row are packed into one integer: the float's leading bits, then the row's place.
Finding the nearest row is then an integer minimum, which vectorises, and the tie rule comes with it:
distances that agree to about nine digits are equal, and the earlier training row wins.
"""

import numpy as np
from numba import njit

from fspipe.kernels.alignment import aligned

_GROUP = 256  # a group of rows is searched again only after its nearest row has been taken
_KEYS = 4096  # subsets are searched together, up to this many keys, so that their waits overlap
_TIE_BITS = 20
_ONE, _LAST = np.uint64(1), np.uint64(2**64 - 1)


@njit(cache=True, nogil=True, fastmath={"contract"})
def nearest(
    X: np.ndarray,
    train: np.ndarray,
    train_starts: np.ndarray,
    queries: np.ndarray,
    query_starts: np.ndarray,
    columns: np.ndarray,
    starts: np.ndarray,
    shared: np.ndarray,
    rows: np.ndarray,
    distances: np.ndarray,
) -> None:
    """Fill ``rows`` and squared ``distances``, subsets x queries x k, nearest first.

    ``X`` and ``queries`` have a line a column. Fold f has the training rows
    ``train[train_starts[f]:train_starts[f + 1]]``, and likewise its queries. Subset s is
    ``columns[starts[s]:starts[s + 1]]``, and its first ``shared[s]`` columns are those of the subset before.
    """
    lines, used, kept = _number_columns(len(X), columns, shared)
    x = np.empty(len(used))
    for f in range(len(train_starts) - 1):
        if query_starts[f] == query_starts[f + 1]:
            continue
        own = train[train_starts[f] : train_starts[f + 1]]
        points = _gather(X, used, own)
        n = points.shape[1]
        together, low = max(1, _KEYS // n), np.uint64(2**_TIE_BITS - 1)
        while low < n:
            low += low + _ONE
        sums, keys = aligned(kept + 3, n), aligned(together, n).view(np.uint64)
        least = np.empty((together, -(-n // _GROUP)), dtype=np.uint64)
        for q in range(query_starts[f], query_starts[f + 1]):
            for j in range(len(used)):
                x[j] = queries[used[j], q]
            level = 0
            for first in range(0, len(shared), together):
                last = min(first + together, len(shared))
                for s in range(first, last):
                    # sums[d] is the distance over the first d columns, as far as the next subset shares them.
                    source = level = min(level, shared[s])
                    at, end = starts[s] + level, starts[s + 1] - 1
                    while at < end and s + 1 < len(shared) and level < shared[s + 1]:
                        _add_one(sums, level, level + 1, points, lines[at], x)
                        source, level, at = level + 1, level + 1, at + 1
                    while at < end:  # the rest go back and forth between the last two lines
                        target = kept + 2 if source == kept + 1 else kept + 1
                        if at + 4 <= end:
                            _add_four(sums, source, target, points, lines, at, x)
                        else:
                            _add_one(sums, source, target, points, lines[at], x)
                        source, at = target, at + (4 if at + 4 <= end else 1)
                    j = lines[end]
                    _pack(sums[source], points[j], x[j], low, keys[s - first], least[s - first])
                for rank in range(rows.shape[2]):
                    for s in range(first, last):
                        key = _take_least(keys[s - first], least[s - first], low, rank + 1 < rows.shape[2])
                        rows[s, q, rank] = own[key & low]
                        distances[s, q, rank] = np.uint64(key & ~low).view(np.float64)


@njit(inline="always")
def _number_columns(
    count: int, columns: np.ndarray, shared: np.ndarray
) -> tuple[np.ndarray, np.ndarray, int]:
    """``columns`` as places among the distinct ones, those distinct ones, and the longest shared start."""
    line, used = np.empty(count, dtype=np.int64), np.empty(count, dtype=np.int64)
    n_used = longest = 0
    for j in range(count):
        line[j] = -1
    lines = np.empty(len(columns), dtype=np.int64)
    for at, j in enumerate(columns):
        if line[j] < 0:
            line[j], used[n_used] = n_used, j
            n_used += 1
        lines[at] = line[j]
    for length in shared:
        longest = max(longest, length)
    return lines, used[:n_used], longest


@njit(inline="always")
def _gather(X: np.ndarray, used: np.ndarray, rows: np.ndarray) -> np.ndarray:
    points = aligned(len(used), len(rows))
    for j in range(len(used)):
        for t in range(points.shape[1]):
            points[j, t] = X[used[j], rows[t]] if t < len(rows) else np.inf
    return points


@njit(inline="always")
def _add_one(sums: np.ndarray, source: int, target: int, points: np.ndarray, j: int, x: np.ndarray) -> None:
    at = x[j]
    for t in range(sums.shape[1]):
        sums[target, t] = sums[source, t] + (points[j, t] - at) ** 2


@njit(inline="always")
def _add_four(
    sums: np.ndarray,
    source: int,
    target: int,
    points: np.ndarray,
    lines: np.ndarray,
    first: int,
    x: np.ndarray,
) -> None:
    a, b, c, d = lines[first], lines[first + 1], lines[first + 2], lines[first + 3]
    xa, xb, xc, xd = x[a], x[b], x[c], x[d]
    for t in range(sums.shape[1]):
        half = sums[source, t] + (points[a, t] - xa) ** 2 + (points[b, t] - xb) ** 2
        sums[target, t] = half + (points[c, t] - xc) ** 2 + (points[d, t] - xd) ** 2


@njit(inline="always")
def _pack(
    sums: np.ndarray, points: np.ndarray, x: float, low: np.uint64, keys: np.ndarray, least: np.ndarray
) -> None:
    """Add the last column to the distances, round them to keys, and note each group's least."""
    for g in range(len(least)):
        best = _LAST
        for t in range(np.uint64(g * _GROUP), np.uint64(min(len(keys), (g + 1) * _GROUP))):
            bits = np.float64(sums[t] + (points[t] - x) * (points[t] - x)).view(np.uint64)
            keys[t] = key = ((bits + (low >> _ONE)) & ~low) | t
            best = min(best, key)
        least[g] = best


@njit(inline="always")
def _take_least(keys: np.ndarray, least: np.ndarray, low: np.uint64, replace: bool) -> np.uint64:
    """The least key not yet taken. With ``replace``, its group's next takes its place in ``least``."""
    best, size = least[0], np.uint64(_GROUP)
    for g in range(1, len(least)):
        best = min(best, least[g])
    if replace:
        floor, group = best + _ONE, (best & low) // size
        gap = _LAST - floor
        for t in range(group * size, min(np.uint64(len(keys)), group * size + size)):
            gap = min(gap, keys[t] - floor)  # keys already taken wrap round
        least[group] = floor + gap
    return best


@njit(cache=True, nogil=True, error_model="numpy")
def vote(
    rows: np.ndarray, distances: np.ndarray, labels: np.ndarray, amounts: np.ndarray, width: int, weigh: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Per label, the neighbours' mean of ``amounts``; and the first label with the most.

    With ``weigh``, a neighbour counts by its inverse distance, and those at distance 0 count alone.
    """
    m, n, k = rows.shape
    means, winners = np.zeros((m, n, width)), np.zeros((m, n), dtype=np.int64)
    for s in range(m):
        for q in range(n):
            total = 0.0
            for rank in range(k):
                weight, row = 1.0, rows[s, q, rank]
                if weigh and distances[s, q, 0] > 0:
                    weight = 1.0 / np.sqrt(distances[s, q, rank])
                elif weigh and distances[s, q, rank] > 0:
                    weight = 0.0
                means[s, q, labels[row]] += weight * amounts[row]
                total += weight
            most, winner = -np.inf, 0
            for label in range(width):
                winner = label if means[s, q, label] > most else winner
                most = max(most, means[s, q, label])
                means[s, q, label] /= total
            winners[s, q] = winner
    return means, winners
