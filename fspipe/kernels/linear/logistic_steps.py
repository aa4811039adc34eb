"""Minimising logistic loss by Newton's method, with BFGS updates of the inverse Hessian between rare exact ones."""

import numpy as np

from fspipe.kernels.inlining import allocating, inlined, spliced
from fspipe.kernels.linear.inverses import bfgs, invert, multiply, take_in
from fspipe.kernels.linear.logistic_loss import LogisticRows, evaluate, hessian_rows
from fspipe.kernels.linear.products import clear, dot

VECTORS = 7  # that a model keeps from trial to trial
_MOST_TRIALS = 2000
_MOST_PATIENCE = 50
_FAILED = 2


@inlined
def minimise(
    loss: LogisticRows,
    own: np.ndarray,
    members: np.ndarray,
    A: np.ndarray,
    vectors: np.ndarray,
    logits_and_shares: np.ndarray,
    spare: np.ndarray,
    notes: np.ndarray,
    states: np.ndarray,
) -> None:
    """Try steps for all the models at once, until each has ended.

    Each has ``vectors``, its parameters first, and a row of ``notes``; two more rows have a place for each. All
    the room comes from the caller, as zeros, so that no references are counted here.
    """
    count, theta, gradient, running, moved = len(members), vectors[:, 0], vectors[:, 1], notes[-1], notes[-2]
    z, p = logits_and_shares[:count], logits_and_shares[-count:]
    clear(z)
    for g in range(count):
        running[g] = True
    trial, left = 0, count
    while left and trial < _MOST_TRIALS:
        evaluate(loss, own, theta, running, z, p, gradient, moved, spare)
        for g in range(count):
            if not running[g]:
                continue
            decrement = _next_trial(
                loss, own, members[g], A[g], vectors[g], notes[g], p[g], moved[g], not trial
            )
            states[g] = _state(loss, p[g]) if abs(decrement) < loss.tolerance else _FAILED
            if decrement < loss.tolerance:
                running[g], left = False, left - 1
        trial += 1


@spliced
def _next_trial(
    loss: LogisticRows,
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
    theta, gradient, newton, step = vectors[0], vectors[1], vectors[2], vectors[3]
    origin, before, last_newton = vectors[4], vectors[5], vectors[6]  # the first three, where the step began
    # The logits' longest move so far; this step's, once tried; steps since an exact Hessian; the last decrement.
    reach, length, age, earlier = notes[0], notes[1], notes[2], notes[3]
    decrement, stale = dot(last_newton, before), False
    if not first:
        too_far, length = not length and moved > 20 + reach, length or moved
        share = (20 + reach) / length if too_far else _share(step, before, gradient, length)
        if share < 1:
            notes[1] = length * share
            for a in range(len(A)):
                step[a] *= share
                theta[a] = origin[a] + step[a]
            return decrement
        d, age = len(A), age + 1
        cost = (d * d / 2 + d**3 / len(loss.w)) / (2 * d + 25 * len(p))  # of an exact Hessian, in steps
        stale = age >= min(cost, _MOST_PATIENCE) and decrement > 0.03 * earlier
    notes[0], notes[1], notes[3] = max(reach, length or moved), 0.0, np.inf if first else decrement
    while True:
        if stale:
            clear(A)
            age = 0
        if (stale or first) and not _complete(loss, own, member, p, A):
            stale = True
            continue
        multiply(A, gradient, newton)
        if age:
            bfgs(A, step, before, gradient, last_newton, newton)
        decrement = dot(newton, gradient)
        if stale or decrement > -loss.tolerance:
            break
        stale = True
    for a in range(len(A)):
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
def _complete(loss: LogisticRows, own: np.ndarray, member: np.ndarray, p: np.ndarray, A: np.ndarray) -> bool:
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
                A[a, b] = H[row, b]
            A[a, a] = H[row, a] * (1 + 1e-13) + 1e-100  # keeps the pivots of collinear columns positive
        elif not take_in(A, a, H[row], u):
            return False
    if not known:
        invert(A, u)
    return True


@inlined
def _state(loss: LogisticRows, p: np.ndarray) -> int:
    """0, or 1 if every training row is fitted all but perfectly."""
    for c in range(len(p)):
        for i in range(len(loss.w)):
            if loss.w[i] > 0 and abs(p[c, i] - loss.hits[c, i]) > 0.01:
                return 0
    return 1
