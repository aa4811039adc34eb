"""The concordance index, in time that grows as n log n."""

import numpy as np
from numba import njit

_TIED = 1e-8  # risks this close are equal, as in scikit-survival


def concordance(
    y: np.ndarray, risks: np.ndarray, weights: np.ndarray, first_weights: np.ndarray
) -> np.ndarray:
    """For each row of ``risks``; NaN if no pair can be compared. ``y`` is negative where it is censored.

    A pair's weight is the ``first_weights`` of the row whose event comes first, times the other's ``weights``.
    """
    risks, y = np.require(risks, float, ["C", "W"]), np.array(y, dtype=float)
    latest_first = np.lexsort((y > 0, -np.abs(y)))
    return _concordance(y, latest_first, risks, np.argsort(risks, axis=1), weights + 0.0, first_weights + 0.0)


@njit(cache=True, nogil=True, error_model="numpy")
def _concordance(
    y: np.ndarray, rows: np.ndarray, risks: np.ndarray, order: np.ndarray, w: np.ndarray, first: np.ndarray
) -> np.ndarray:
    n = len(y)
    out, rank, tree = np.empty(len(risks)), np.empty(n, dtype=np.int64), np.empty(n + 1)
    for m in range(len(risks)):
        level = 1
        for at in range(n):
            level += at > 0 and risks[m, order[m, at]] - risks[m, order[m, at - 1]] > _TIED
            rank[order[m, at]], tree[at + 1] = level, 0.0
        wins, pairs, later, entered = 0.0, 0.0, 0.0, 0
        for row in rows:
            if y[row] < 0:
                continue
            # A Fenwick tree holds the weights of the rows that outlast this one, by the rank of their risk.
            while y[rows[entered]] != y[row]:
                other = rows[entered]
                node, later, entered = rank[other], later + w[other], entered + 1
                while node <= n:
                    tree[node] += w[other]
                    node += node & -node
            for node in (rank[row] - 1, rank[row]):  # lower risks count in full, and equal ones half
                while node > 0:
                    wins += first[row] * tree[node] / 2
                    node -= node & -node
            pairs += first[row] * later
        out[m] = wins / pairs
    return out
