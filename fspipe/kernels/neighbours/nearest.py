"""Nearest neighbours under many subsets of columns.

A squared distance and its row are packed into one integer: the float's leading bits, then the row's place.
Finding the nearest row is then an integer minimum, which vectorises, and the tie rule comes with it:
distances that agree to about nine digits are equal, and the earlier training row wins.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from fspipe.kernels.alignment import aligned
from fspipe.kernels.inlining import allocating, in_order
from fspipe.kernels.neighbours.distances import DistancePlan, add_up, make_plan

_GROUP = np.uint64(256)  # a group of rows is searched again only after its nearest row has been taken
_KEYS = 4096  # subsets are searched together, up to this many keys, so that their waits overlap
_TIE_BITS = 20
_ONE, _LAST = np.uint64(1), np.uint64(2**64 - 1)


class _Pool(NamedTuple):
    """Training rows, and the room to search them."""

    rows: np.ndarray
    points: np.ndarray  # a row for each of the plan's columns, then one of zeros
    sums: np.ndarray  # a row for each of the plan's slots
    keys: np.ndarray
    least: np.ndarray  # of each group of keys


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
    """Fill ``rows`` and squared ``distances``, (n_subsets, n_queries, k), nearest first.

    ``X`` and ``queries`` are (n_columns, n_rows). Fold f has the training rows
    ``train[train_starts[f]:train_starts[f + 1]]``, and likewise its queries. Subset s is
    ``columns[starts[s]:starts[s + 1]]``, and its first ``shared[s]`` columns are those of the subset before.
    """
    plan = make_plan(len(X), columns, starts, shared)
    x, waiting = np.zeros(len(plan.used) + 1), np.zeros(len(shared), dtype=np.int64)
    for f in range(len(train_starts) - 1):
        which = range(query_starts[f], query_starts[f + 1])
        own = train[train_starts[f] : train_starts[f + 1]]
        if not len(which):
            continue
        size = max(12 * rows.shape[2], len(own) // 32)  # of a shortlist, which is enough for most queries
        pays = plan.independent and plan.common >= 2 and len(shared) >= 6 and len(own) >= 16 * size
        every, near = _pool(plan, len(own)), _pool(plan, size * pays + 1)
        by_row = np.zeros((len(own) * pays, len(plan.used)))
        _gather(X, plan.used, own, every, by_row)
        _answer(plan, every, near, by_row, queries, which, x, waiting, rows, distances)


@allocating
def _pool(plan: DistancePlan, size: int) -> _Pool:
    points = aligned(len(plan.used) + 1, size)
    n = points.shape[1]
    together = max(1, _KEYS // n)
    least = np.empty((together, -(-n // np.int64(_GROUP))), dtype=np.uint64)
    return _Pool(
        np.zeros(n, dtype=np.int64),
        points,
        aligned(plan.slots, n),
        aligned(together, n).view(np.uint64),
        least,
    )


@in_order
def _gather(X: np.ndarray, used: np.ndarray, own: np.ndarray, pool: _Pool, by_row: np.ndarray) -> None:
    for t in range(len(pool.rows)):
        pool.rows[t], pool.sums[0, t] = (own[t], 0.0) if t < len(own) else (0, np.inf)
    for j in range(len(used)):
        for t in range(len(own)):
            pool.points[j, t] = X[used[j], own[t]]
        for t in range(len(by_row)):
            by_row[t, j] = pool.points[j, t]


@in_order
def _answer(
    plan: DistancePlan,
    every: _Pool,
    near: _Pool,
    by_row: np.ndarray,
    queries: np.ndarray,
    which: range,
    x: np.ndarray,
    waiting: np.ndarray,
    rows: np.ndarray,
    distances: np.ndarray,
) -> None:
    """Search for the queries ``which``, among a shortlist first if ``by_row`` has the points, transposed.

    Columns only add to a distance. So the rows that are ``near`` in the columns common to all subsets are enough,
    except for the subsets whose neighbours lie beyond them, which go on to ``every`` row.
    """
    radius, low = 1.0, np.uint64(2**_TIE_BITS - 1)  # ``low`` masks the bits of a key that hold the row
    while low < len(every.rows):
        low += low + _ONE
    for q in which:
        for j in range(len(plan.used)):
            x[j] = queries[plan.used[j], q]
        for s in range(len(waiting)):
            waiting[s] = s
        add_up(plan, -1, every.points, x, every.sums)
        count = len(waiting)
        for last in range(0 if len(by_row) else 1, 2):
            if not last:
                radius = _shortlist(every, by_row, plan, radius, near)
            _search(plan, every if last else near, low, x, waiting[:count], q, rows, distances)
            count = 0
            for s in range(0 if last else len(waiting)):
                waiting[count] = s
                count += distances[s, q, -1] * (1 + 1e-6) >= radius


@in_order
def _shortlist(every: _Pool, by_row: np.ndarray, plan: DistancePlan, guess: float, near: _Pool) -> float:
    """Fill most of ``near``, in order, with all the rows within some squared radius, and return it."""
    common, room, fits, overflows = every.sums[plan.common_slot], len(near.rows) - 1, 0.0, np.inf
    radius = guess or 1.0
    for _ in range(16):
        count = 0
        for t in range(len(common)):
            count += common[t] < radius
        fits, overflows = (radius, overflows) if count <= room else (fits, radius)
        if 0.75 * room <= count <= room:
            break
        radius *= ((0.9 * room + 1) / (count + 1)) ** min(1, 2 / plan.common)
        radius = radius if fits < radius < overflows else (fits + overflows) / 2
    at = np.uint64(0)
    for t in range(len(common)):
        near.rows[at] = t
        at += np.uint64(common[t] < fits)
    for j in range(plan.common, by_row.shape[1]):
        for a in range(at):
            near.points[np.uint64(j), a] = by_row[np.uint64(near.rows[a]), np.uint64(j)]
    for a in range(len(near.rows)):
        place = np.uint64(near.rows[a] if a < at else 0)
        near.rows[a], near.sums[plan.common_slot, a] = every.rows[place], common[place] if a < at else np.inf
    return fits


@in_order
def _search(
    plan: DistancePlan,
    pool: _Pool,
    low: np.uint64,
    x: np.ndarray,
    subsets: np.ndarray,
    q: int,
    rows: np.ndarray,
    distances: np.ndarray,
) -> None:
    for first in range(0, len(subsets), len(pool.keys)):
        count = min(len(pool.keys), len(subsets) - first)
        for at in range(count):
            add_up(plan, subsets[first + at], pool.points, x, pool.sums)
            s = np.uint64(subsets[first + at])
            slot, j = np.uint64(plan.ends[s, 0]), np.uint64(plan.ends[s, 1])
            _pack(pool.sums[slot], pool.points[j], x[j], low, pool.keys[at], pool.least[at])
        for rank in range(rows.shape[2]):
            for at in range(count):
                s = np.uint64(subsets[first + at])
                key = _take_least(pool.keys[at], pool.least[at], low, rank + 1 < rows.shape[2])
                rows[s, np.uint64(q), rank] = pool.rows[key & low]
                distances[s, np.uint64(q), rank] = np.uint64(key & ~low).view(np.float64)


@in_order
def _rows_of(group: np.uint64, keys: np.ndarray) -> range:
    return range(group * _GROUP, min(np.uint64(len(keys)), group * _GROUP + _GROUP))


@in_order
def _pack(
    sums: np.ndarray, points: np.ndarray, x: float, low: np.uint64, keys: np.ndarray, least: np.ndarray
) -> None:
    """Add the last column to the distances, round them to keys, and note each group's least."""
    for g in range(len(least)):
        best = _LAST
        for t in _rows_of(np.uint64(g), keys):
            bits = np.float64(sums[t] + (points[t] - x) * (points[t] - x)).view(np.uint64)
            keys[t] = key = ((bits + (low >> _ONE)) & ~low) | t
            best = min(best, key)
        least[g] = best


@in_order
def _take_least(keys: np.ndarray, least: np.ndarray, low: np.uint64, replace: bool) -> np.uint64:
    """The least key not yet taken. With ``replace``, its group's next takes its place in ``least``."""
    best = least[0]
    for g in range(1, len(least)):
        best = min(best, least[g])
    if replace:
        floor, group = best + _ONE, (best & low) // _GROUP
        distance = _LAST - floor
        for t in _rows_of(group, keys):
            distance = min(distance, keys[t] - floor)  # keys already taken wrap round
        least[group] = floor + distance
    return best


@njit(cache=True, nogil=True, error_model="numpy")
def vote(
    rows: np.ndarray, distances: np.ndarray, labels: np.ndarray, values: np.ndarray, width: int, weigh: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Per label, the neighbours' mean of ``values``; and the first label with the most.

    With ``weigh``, a neighbour counts by its inverse distance, and those at distance 0 count alone.
    """
    m, n, k = rows.shape
    means, winners = np.zeros((m, n, width)), np.zeros((m, n), dtype=np.int64)
    for s in range(m):
        for q in range(n):
            total = 0.0
            for rank in range(k):
                weight, row = 1.0, np.uint64(rows[s, q, rank])
                if weigh and distances[s, q, 0] > 0:
                    weight = 1.0 / np.sqrt(distances[s, q, rank])
                elif weigh and distances[s, q, rank] > 0:
                    weight = 0.0
                means[s, q, np.uint64(labels[row])] += weight * values[row]
                total += weight
            most, winner = -np.inf, 0
            for label in range(width):
                winner = label if means[s, q, label] > most else winner
                most = max(most, means[s, q, label])
                means[s, q, label] /= total
            winners[s, q] = winner
    return means, winners
