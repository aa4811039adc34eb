"""Logistic regression to its optimum, for many subsets of columns, each started from a parent's solution.

The method is Newton's, with BFGS updates of the inverse Hessian between the rare exact ones; dropping a column
downdates the parent's inverse, and adding one needs only that column's rows. Subsets that are alike go through
the rows together, as models of all their columns in which some parameters stay 0.
"""

import numpy as np
from numba import njit

from fspipe.kernels.alignment import LANES, aligned
from fspipe.kernels.elementary import LARGEST
from fspipe.kernels.inlining import allocating, inlined
from fspipe.kernels.inverses import bfgs, invert, leave_out, multiply, take_in
from fspipe.kernels.logistic_loss import Loss, evaluate, hessian_rows
from fspipe.kernels.products import BLOCK, TOGETHER, dot, whole_passes

_CONVERGED = 1e-16  # the Newton decrement, for each unit of weight
_MOST_TRIALS = 400
_MOST_PATIENCE = 50
_FAILED = 2


@njit(cache=True, nogil=True, error_model="numpy")
def fit_subsets(
    X: np.ndarray,
    hits: np.ndarray,
    w: np.ndarray,
    penalties: np.ndarray,
    columns: np.ndarray,
    starts: np.ndarray,
    parent: np.ndarray,
    parent_theta: np.ndarray,
    parent_inverse: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fit each subset ``columns[starts[s]:starts[s + 1]]`` of the lines of ``X``.

    The rows are padded as by ``aligned``, with weight 0.
    ``hits`` is outputs x rows: 1 where the row has that class. ``penalties`` are the L2 strengths of the lines.
    ``parent_inverse`` may be empty. Returns the parameters, the inverse Hessian if there is just one subset, and
    each subset's state: 0 converged, 1 converged with the classes separated, 2 failed.
    """
    M, count = len(hits), len(starts) - 1
    out, states, A = np.zeros(len(columns) * M), np.zeros(count, dtype=np.int64), np.zeros((1, 0, 0))
    most = min(count, TOGETHER if M % TOGETHER and M < 2 * TOGETHER else 1)  # more would not fill the passes
    loss = Loss(
        X, hits, w, penalties, _CONVERGED * _total(w), _blocks(w), aligned(whole_passes(most * M) + 1, BLOCK)
    )
    logits_and_shares = _stack(2 * most, M, len(w))
    place, first = np.zeros(len(X), dtype=np.int64), 0
    while first < count:
        own, members = _group(columns, starts[first : first + most + 1], place)
        size, d = len(members), len(own) * M
        vectors, A = _stack(size, 7, d), _stack(size, d, d)
        for g in range(size):
            _inherit(members[g], place, parent, parent_theta, parent_inverse, vectors[g, 0], A[g])
        _minimise(loss, own, members, A, vectors, logits_and_shares, states[first:])
        for g in range(size):
            for at in range(starts[first + g], starts[first + g + 1]):
                for c in range(M):
                    out[at * M + c] = vectors[g, 0, (place[columns[at]] - 1) * M + c]
        for line in own:
            place[line] = 0
        first += size
    return out, A[0], states


@allocating
def _blocks(w: np.ndarray) -> np.ndarray:
    """Runs of at most ``BLOCK`` rows that leave out the whole vectors with no weight."""
    blocks, count = np.empty((len(w) // LANES, 2), dtype=np.int64), 0
    for first in range(0, len(w), LANES):
        if _total(w[first : first + LANES]):
            if not count or blocks[count - 1, 1] < first or first - blocks[count - 1, 0] == BLOCK:
                blocks[count, 0], count = first, count + 1
            blocks[count - 1, 1] = first + LANES
    return blocks[:count]


@inlined
def _total(w: np.ndarray) -> float:
    total = 0.0
    for i in range(len(w)):
        total += w[i]
    return total


@allocating
def _stack(count: int, lines: int, length: int) -> np.ndarray:
    zeros = aligned(count * lines, length)
    return zeros.reshape((count, lines, zeros.shape[1]))


@allocating
def _group(columns: np.ndarray, starts: np.ndarray, place: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lines of as many leading subsets as are alike, and which of them each one has.

    Each of those lines gets its ``place`` among them, counted from 1.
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


@allocating
def _minimise(
    loss: Loss,
    own: np.ndarray,
    members: np.ndarray,
    A: np.ndarray,
    vectors: np.ndarray,
    logits_and_shares: np.ndarray,
    states: np.ndarray,
) -> None:
    """Try steps for all the models at once, until each has ended. ``vectors`` are as ``_next_trial`` takes them."""
    count = len(members)
    z, p, theta, gradient = (
        logits_and_shares[:count],
        logits_and_shares[-count:],
        vectors[:, 0],
        vectors[:, 1],
    )
    spare = np.zeros((2, whole_passes(count * len(loss.hits)), len(own) + 3))
    running, moved, notes = np.empty(count, dtype=np.bool_), np.zeros(count), np.zeros((count, 4))
    z.fill(0.0)
    running.fill(True)
    trial, left = 0, count
    while left and trial < _MOST_TRIALS:
        evaluate(loss, own, theta, running, z, p, gradient, moved, spare)
        for g in range(count):
            if not running[g]:
                continue
            decrement = _next_trial(
                loss, own, members[g], A[g], vectors[g], notes[g], p[g], moved[g], not trial
            )
            states[g] = _state(loss, z[g], p[g]) if abs(decrement) < loss.tolerance else _FAILED
            if decrement < loss.tolerance:
                running[g], left = False, left - 1
        trial += 1


@inlined
def _next_trial(
    loss: Loss,
    own: np.ndarray,
    member: np.ndarray,
    A: np.ndarray,
    vectors: np.ndarray,
    notes: np.ndarray,
    p: np.ndarray,
    moved: float,
    first: bool,
) -> float:
    """Move a model's ``theta``: back along its last step, if that was too long, or else by a new step.

    Returns the Newton decrement where the step starts.
    """
    theta, gradient, newton = vectors[0], vectors[1], vectors[2]
    origin, before, last_newton, step = vectors[3], vectors[4], vectors[5], vectors[6]
    # The logits' longest move so far; this step's, once tried; steps since an exact Hessian; the last decrement.
    reach, length, age, earlier = notes
    decrement, stale = dot(last_newton, before), False
    if not first:
        too_far, length = not length and moved > 20 + reach, length or moved
        share = (20 + reach) / length if too_far else _share(step, before, gradient, length)
        if share < 1:
            notes[1] = length * share
            for a in range(len(step)):
                step[a] *= share
                theta[a] = origin[a] + step[a]
            return decrement
        d, age = len(A), age + 1
        cost = (d * d / 2 + d**3 / len(loss.w)) / (2 * d + 25 * len(p))  # of an exact Hessian, in steps
        stale = age >= min(cost, _MOST_PATIENCE) and decrement > 0.03 * earlier
    notes[0], notes[1], notes[3] = max(reach, length or moved), 0.0, np.inf if first else decrement
    while True:
        if stale:
            A.fill(0.0)
            age = 0
        if stale or first:
            if not _complete(loss, own, member, p, A):
                stale = True
                continue
        multiply(A, gradient, newton)
        if age:
            bfgs(A, step, before, gradient, last_newton, newton)
        decrement = dot(newton, gradient)
        if stale or decrement > -loss.tolerance:
            break
        stale = True
    for a in range(len(step)):
        origin[a], before[a], last_newton[a], step[a] = theta[a], gradient[a], newton[a], -newton[a]
        theta[a] += step[a]
    notes[2] = age
    return decrement


@inlined
def _share(step: np.ndarray, before: np.ndarray, after: np.ndarray, length: float) -> float:
    """1 if a step lowered the loss, and otherwise how much of it to try instead.

    The loss fell if the slope is still downhill, or if the step was too short to change the curvature much
    and overshot only a little. So the loss itself is never needed.
    """
    fall, slope = -dot(step, before), dot(step, after)
    if slope <= 0 or (slope < 0.3 * fall and length <= 1):
        return 1.0
    return min(0.9, max(0.1, fall / (fall + slope)))


@allocating
def _complete(loss: Loss, own: np.ndarray, member: np.ndarray, p: np.ndarray, A: np.ndarray) -> bool:
    """Extend the inverse Hessian to the members that it lacks. False if it had better be made anew."""
    M, places, known, count = len(p), np.empty(len(own), dtype=np.int64), 0, 0
    for lacking in range(2):
        known = count
        for j in range(len(own)):
            if member[j] and (A[j * M, j * M] == 0) == lacking:
                places[count], count = j, count + 1
    if known == count or 0 < known < 2 * (count - known):
        return known == count
    H, u = hessian_rows(loss, own, places[:count], known, p), np.zeros(A.shape[1])
    for row in range(len(H)):
        a = places[known + row // M] * M + row % M
        if not known:
            for b in range(a):
                A[a, b] = A[b, a] = H[row, b]
            A[a, a] = H[row, a] * (1 + 1e-13) + 1e-100  # keeps the pivots of collinear columns positive
        elif not take_in(A, a, H[row], u):
            return False
    if not known:
        invert(A)
    return True


@inlined
def _state(loss: Loss, z: np.ndarray, p: np.ndarray) -> int:
    w, hits, clipped = loss.w, loss.hits, 0
    for c in range(len(z) if len(z) > 1 else 0):
        for i in range(len(w)):
            clipped += (w[i] > 0) & (z[c, i] > LARGEST)
    if clipped:
        return _FAILED
    for c in range(len(z)):
        for i in range(len(w)):
            if w[i] > 0 and abs(p[c, i] - hits[c, i]) > 0.01:
                return 0
    return 1
