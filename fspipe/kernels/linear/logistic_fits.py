"""Logistic regression to its optimum, for many subsets of columns, each started from a parent's solution.

Dropping a column downdates the parent's inverse Hessian, and adding one needs only that column's rows. Subsets
that are alike go through the rows together, as models of all their columns in which some parameters stay 0.
"""

import numpy as np
from numba import njit

from fspipe.kernels.alignment import LANES, aligned
from fspipe.kernels.inlining import allocating, spliced
from fspipe.kernels.linear.inverses import leave_out
from fspipe.kernels.linear.logistic_loss import LogisticRows
from fspipe.kernels.linear.logistic_steps import VECTORS, minimise
from fspipe.kernels.linear.products import BLOCK, TOGETHER, whole_passes


@njit(cache=True, nogil=True, error_model="numpy")
def fit_subsets(
    X: np.ndarray,
    hits: np.ndarray,
    w: np.ndarray,
    penalties: np.ndarray,
    tolerance: float,
    columns: np.ndarray,
    starts: np.ndarray,
    parent: np.ndarray,
    parent_theta: np.ndarray,
    parent_inverse: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fit each subset ``columns[starts[s]:starts[s + 1]]`` of ``X``, which is (n_columns, n_rows).

    The rows are padded as by ``aligned``, with weight 0.
    ``hits`` is (n_outputs, n_rows): 1 where the row has that class. ``penalties`` are the L2 strengths of the columns.
    A fit ends once its Newton decrement is below ``tolerance``. ``parent_inverse`` may be empty.

    Returns the parameters, the inverse Hessian if there is just one subset, and each subset's state: 0 converged,
    1 converged with the classes separated, 2 failed.
    """
    M, count = len(hits), len(starts) - 1
    out, states, A = np.zeros(len(columns) * M), np.zeros(count, dtype=np.int64), np.zeros((1, 0, 0))
    most = min(count, TOGETHER if M % TOGETHER and M < 2 * TOGETHER else 1)  # more would not fill the passes
    scratch = aligned(whole_passes(most * M) + 1, min(BLOCK, len(w)))
    loss = LogisticRows(X, hits, w, penalties, tolerance, _blocks(w), scratch)
    logits_and_shares = _stack(2 * most, M, len(w))
    place, first = np.zeros(len(X), dtype=np.int64), 0
    while first < count:
        own, members = _group(columns, starts[first : first + most + 1], place)
        size, d = len(members), len(own) * M
        vectors, A = _stack(size, VECTORS, d), _stack(size, d, d)
        for g in range(size):
            _inherit(members[g], place, parent, parent_theta, parent_inverse, vectors[g, 0], A[g])
        spare, notes = _stack(2, whole_passes(size * M), len(own) + 3), np.zeros((2 + size, max(4, size)))
        minimise(loss, own, members, A, vectors, logits_and_shares, spare, notes, states[first:])
        for g in range(size):
            for at in range(starts[first + g], starts[first + g + 1]):
                for c in range(M):
                    out[at * M + c] = vectors[g, 0, (place[columns[at]] - 1) * M + c]
        for column in own:
            place[column] = 0
        first += size
    return out, A[0], states


@spliced
def _blocks(w: np.ndarray) -> np.ndarray:
    """Runs of at most ``BLOCK`` rows that leave out the whole vectors with no weight."""
    blocks, count = np.empty((len(w) // LANES, 2), dtype=np.int64), 0
    for first in range(0, len(w), LANES):
        weighed = 0
        for i in range(first, first + LANES):
            weighed += w[i] > 0
        if weighed:
            if not count or blocks[count - 1, 1] < first or first - blocks[count - 1, 0] == BLOCK:
                blocks[count, 0], count = first, count + 1
            blocks[count - 1, 1] = first + LANES
    return blocks[:count]


@spliced
def _stack(count: int, height: int, length: int) -> np.ndarray:
    zeros = aligned(count * height, length)
    return zeros.reshape((count, height, zeros.shape[1]))


@allocating
def _group(columns: np.ndarray, starts: np.ndarray, place: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The columns of as many leading subsets as are alike, and which of them each one has.

    Each of those columns gets its ``place`` among them, counted from 1.
    """
    own, width, count = np.empty(starts[-1] - starts[0], dtype=np.int64), 0, 0
    for g in range(len(starts) - 1):
        new = 0
        for at in range(starts[g], starts[g + 1]):
            new += place[columns[at]] == 0
        if width + new > 8 + 1.5 * (starts[g + 1] - starts[g]):
            break
        for at in range(starts[g], starts[g + 1]):
            if not place[columns[at]]:
                own[width] = columns[at]
                place[columns[at]] = width = width + 1
        count += 1
    members = np.zeros((count, width), dtype=np.bool_)
    for g in range(count):
        for at in range(starts[g], starts[g + 1]):
            members[g, place[columns[at]] - 1] = True
    return own[:width], members


@allocating
def _inherit(
    member: np.ndarray,
    place: np.ndarray,
    parent: np.ndarray,
    start: np.ndarray,
    inverse: np.ndarray,
    theta: np.ndarray,
    A: np.ndarray,
) -> None:
    """Fill in a model's parameters and inverse Hessian from the parent's. Those that are new stay 0."""
    M, count = len(A) // len(member), 0
    source, target = np.empty(len(start), dtype=np.uint64), np.empty(len(start), dtype=np.uint64)
    stays = np.zeros(len(start), dtype=np.bool_)
    for j in range(len(parent)):
        at = place[parent[j]] - 1
        for c in range(M if at >= 0 and member[at] else 0):
            stays[j * M + c], source[count], target[count], count = True, j * M + c, at * M + c, count + 1
    if count < len(start):
        inverse, start = inverse.copy(), start.copy()
        leave_out(inverse, stays, start)
    for a in range(count):
        theta[target[a]], old, new = start[source[a]], source[a], target[a]
        for b in range(count if len(inverse) else 0):
            A[new, target[b]] = inverse[old, source[b]]
