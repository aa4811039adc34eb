"""Nearest neighbours under many subsets of columns.

A squared distance and its row are packed into one integer: the float's leading bits, then the row's place.
Finding the nearest row is then an integer minimum, which vectorises, and the tie rule comes with it:
distances that agree to about nine digits are equal, and the earlier training row wins.
"""

import numpy as np
from numba import njit

_LANES = 32  # rows are padded to whole turns of the vectorised loops
_GROUP = 256  # a group of rows is searched again only after its nearest row has been taken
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
    line, used = np.empty(len(X), dtype=np.int64), np.empty(len(X), dtype=np.int64)
    n_used = kept = 0
    for j in range(len(X)):
        line[j] = -1
    for s in range(len(shared)):
        kept = max(kept, shared[s])
        for at in range(starts[s] + shared[s], starts[s + 1]):
            if line[columns[at]] < 0:
                line[columns[at]], used[n_used] = n_used, columns[at]
                n_used += 1
    for f in range(len(train_starts) - 1):
        if query_starts[f] == query_starts[f + 1]:
            continue
        own = train[train_starts[f] : train_starts[f + 1]]
        n_groups = -(-len(own) // _GROUP)
        n = -(-len(own) // (n_groups * _LANES)) * _LANES * n_groups
        points, sums = np.empty((n_used, n)), np.empty((kept + 2, n))
        for j in range(n_used):
            for t in range(n):
                points[j, t] = X[used[j], own[t]] if t < len(own) else np.inf
        for t in range(n):
            sums[0, t] = 0.0
        keys, least = np.empty(n, dtype=np.uint64), np.empty(n_groups, dtype=np.uint64)
        low, size = np.uint64(2**_TIE_BITS - 1), np.uint64(n // n_groups)
        while low < n:
            low += low + _ONE
        for q in range(query_starts[f], query_starts[f + 1]):
            level = (
                0  # up to kept, sums[d] is the distance over the first d columns; one more line has the rest
            )
            for s in range(len(shared)):
                level = min(level, shared[s])
                for at in range(starts[s] + level, starts[s + 1] - 1):
                    j, x = line[columns[at]], queries[columns[at], q]
                    if level > kept:
                        for t in range(n):
                            sums[level, t] += (points[j, t] - x) * (points[j, t] - x)
                    else:
                        level += 1
                        for t in range(n):
                            sums[level, t] = sums[level - 1, t] + (points[j, t] - x) * (points[j, t] - x)
                column = columns[starts[s + 1] - 1]
                _pack(sums[level], points[line[column]], queries[column, q], low, size, keys, least)
                for rank in range(rows.shape[2]):
                    key = _take_least(keys, least, size, rank + 1 < rows.shape[2])
                    rows[s, q, rank] = own[key & low]
                    distances[s, q, rank] = np.uint64(key & ~low).view(np.float64)


@njit(inline="always")
def _pack(
    sums: np.ndarray,
    points: np.ndarray,
    x: float,
    low: np.uint64,
    size: np.uint64,
    keys: np.ndarray,
    least: np.ndarray,
) -> None:
    """Add the last column to the distances, round them to keys, and note each group's least."""
    for g in range(len(least)):
        best, offset = _LAST, np.uint64(g) * size
        for i in range(size):
            t = offset + np.uint64(i)
            bits = np.float64(sums[t] + (points[t] - x) * (points[t] - x)).view(np.uint64)
            keys[t] = key = ((bits + (low >> _ONE)) & ~low) | t
            best = min(best, key)
        least[g] = best


@njit(inline="always")
def _take_least(keys: np.ndarray, least: np.ndarray, size: np.uint64, replace: bool) -> np.uint64:
    best, group = _LAST, 0
    for g in range(len(least)):
        group = g if least[g] < best else group
        best = min(best, least[g])
    if replace:
        floor, offset = best + _ONE, np.uint64(group) * size
        gap = _LAST - floor
        for i in range(size):
            gap = min(gap, keys[offset + np.uint64(i)] - floor)  # keys already taken wrap round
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
