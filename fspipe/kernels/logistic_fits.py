"""Logistic regression to its optimum, for many subsets of columns, each started from a parent's solution.

Class 0 is the reference, so K classes have K - 1 outputs. Parameters lie column after column, with the outputs
of a column adjacent. The method is Newton's, with BFGS updates of the inverse Hessian between the rare exact
ones; dropping a column downdates the parent's inverse, and adding one needs only that column's rows.

Helpers are inlined. Otherwise a process that compiles them runs other copies than one that loads them from the
cache, with sums in another order, and its results differ in the last digits.
"""

import numpy as np
from numba import njit

from fspipe.kernels.alignment import aligned
from fspipe.kernels.elementary import LARGEST, exp

_FAST = {"reassoc", "contract", "nnan", "nsz"}
_CONVERGED = 1e-16  # the Newton decrement, for each unit of weight
_MOST_STEPS = 200
_BLOCK = 512  # rows a pass of the Hessian, to stay in cache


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
    ``parent_inverse`` may be empty. Returns the parameters, the last subset's inverse Hessian, and each
    subset's state: 0 converged, 1 converged with the classes separated, 2 failed.
    """
    M = len(hits)
    out, states, A = np.zeros(len(columns) * M), np.zeros(len(starts) - 1, dtype=np.int64), np.zeros((0, 0))
    work = aligned(4 * M, len(w)).reshape((4, M, len(w)))
    place = np.empty(len(X), dtype=np.int64)
    for j in range(len(X)):
        place[j] = -1
    for j in range(len(parent)):
        place[parent[j]] = j
    for s in range(len(states)):
        own, theta = columns[starts[s] : starts[s + 1]], out[starts[s] * M : starts[s + 1] * M]
        A = np.empty((len(theta), len(theta)))
        inherited = _inherit(own, place, parent_theta, parent_inverse, theta, A)
        states[s] = _minimise(X, own, hits, w, penalties, theta, A, inherited, work)
    return out, A, states


@njit(forceinline=True, fastmath=_FAST, error_model="numpy")
def _inherit(
    own: np.ndarray,
    place: np.ndarray,
    start: np.ndarray,
    inverse: np.ndarray,
    theta: np.ndarray,
    A: np.ndarray,
) -> bool:
    """Fill ``theta`` from the parent. If few columns are new, fill ``A`` too, with 0 for those, and say so."""
    M, new = len(theta) // len(own), 0
    source, stays = np.empty(len(theta), dtype=np.int64), np.zeros(len(start), dtype=np.bool_)
    for a in range(len(theta)):
        source[a] = place[own[a // M]] * M + a % M
        new += source[a] < 0
        if source[a] >= 0:
            theta[a], stays[source[a]] = start[source[a]], True
    if not len(inverse) or 3 * new > len(theta):
        return False
    B, moved = inverse.copy(), start.copy()
    for gone in range(len(B)):
        if stays[gone]:
            continue
        if B[gone, gone] <= 0:
            return False
        for a in range(len(B)):
            if stays[a] or a > gone:
                ratio = B[a, gone] / B[gone, gone]
                moved[a] -= ratio * moved[gone]
                _subtract(B[a], ratio, B[gone])
    for a in range(len(theta)):
        theta[a] = moved[source[a]] if source[a] >= 0 else 0.0
        for b in range(len(theta)):
            A[a, b] = B[source[a], source[b]] if min(source[a], source[b]) >= 0 else 0.0
    return True


@njit(forceinline=True, fastmath=_FAST, error_model="numpy")
def _minimise(
    X: np.ndarray,
    own: np.ndarray,
    hits: np.ndarray,
    w: np.ndarray,
    penalties: np.ndarray,
    theta: np.ndarray,
    A: np.ndarray,
    inherited: bool,
    work: np.ndarray,
) -> int:
    d, M = len(theta), len(hits)
    z, move, p, residual = work[0], work[1], work[2], work[3]
    gradient, change, step = np.zeros(d), np.zeros(d), np.zeros(d)
    tolerance = 0.0
    for i in range(len(w)):
        tolerance += _CONVERGED * w[i]
    # An exact Hessian costs as much as this many steps.
    patience = min((d * d / 2 + d**3 / len(w)) / (2 * d + 25 * M), _MOST_STEPS / 4)
    reach = _combine(X, own, theta, w, z)
    _advance(z, hits, 0.0, hits, w, p, residual)
    _gradient(X, own, residual, penalties, theta, gradient)
    stale = not (inherited and _border(X, own, w, p, penalties, A, move[0]))
    age, last = 0, np.inf
    for _ in range(_MOST_STEPS):
        if stale:
            _inverse_hessian(X, own, w, p, penalties, A, move[0])
            age = 0
        decrement = 0.0
        for a in range(d):
            step[a] = -_dot(A[a], gradient)
            decrement -= step[a] * gradient[a]
        if abs(decrement) < tolerance:
            _subtract(theta, -1.0, step)
            return _state(z, hits, w, p)
        stale = decrement < 0
        if stale:
            continue
        longest = _combine(X, own, step, w, move)
        t, taken = min(1.0, (20.0 + reach) / longest), 0.0
        for a in range(d):
            change[a] = gradient[a]
        for _ in range(60):
            _advance(z, move, t - taken, hits, w, p, residual)
            _subtract(theta, taken - t, step)
            _gradient(X, own, residual, penalties, theta, gradient)
            slope, taken = _dot(gradient, step), t
            # The loss fell if the slope is still downhill, or if the step was too short to change the
            # curvature much and overshot only a little. So the loss itself is never needed.
            if slope <= 0 or (slope < 0.3 * decrement and t * longest <= 1):
                break
            t *= min(0.9, max(0.1, decrement / (decrement + slope)))
        for a in range(d):
            step[a], change[a] = taken * step[a], gradient[a] - change[a]
        _update_inverse(A, step, change)
        age, reach = age + 1, max(reach, taken * longest)
        stale, last = age >= patience and decrement > 0.03 * last, decrement
    return 2


@njit(inline="always")
def _state(z: np.ndarray, hits: np.ndarray, w: np.ndarray, p: np.ndarray) -> int:
    clipped = wrong = 0
    for c in range(len(z)):
        for i in range(len(w)):
            clipped += (w[i] > 0) & (z[c, i] > LARGEST)
            wrong += (w[i] > 0) & (abs(p[c, i] - hits[c, i]) > 0.01)
    return 2 if clipped and len(z) > 1 else 0 if wrong else 1


@njit(forceinline=True, fastmath=_FAST)
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@njit(forceinline=True, fastmath=_FAST)
def _subtract(a: np.ndarray, times: float, b: np.ndarray) -> None:
    for i in range(len(a)):
        a[i] -= times * b[i]


@njit(inline="always")
def _four(own: np.ndarray, j: int) -> tuple[int, int, int, int]:
    """Lines go four to a pass, since loads and stores set the pace. The last is repeated to fill up."""
    last = len(own) - 1
    return own[j], own[min(j + 1, last)], own[min(j + 2, last)], own[min(j + 3, last)]


@njit(forceinline=True, fastmath=_FAST)
def _products(X: np.ndarray, own: np.ndarray, count: int, v: np.ndarray, first: int, out: np.ndarray) -> None:
    """The products of ``v`` with the first ``count`` lines, from row ``first``. ``out`` has room to spare."""
    for j in range(0, count, 4):
        a, b, c, d = _four(own, j)
        p = q = r = s = 0.0
        for i in range(len(v)):
            row = np.uint64(first) + np.uint64(i)
            p, q = p + v[i] * X[a, row], q + v[i] * X[b, row]
            r, s = r + v[i] * X[c, row], s + v[i] * X[d, row]
        out[j], out[j + 1], out[j + 2], out[j + 3] = p, q, r, s


@njit(forceinline=True, fastmath=_FAST)
def _combine(X: np.ndarray, own: np.ndarray, theta: np.ndarray, w: np.ndarray, out: np.ndarray) -> float:
    """Fill ``out`` with the logits of ``theta``. Returns the largest size among the training rows."""
    M, largest = len(out), 0
    for c in range(M):
        for i in range(len(w)):
            out[c, i] = 0.0
        for j in range(0, len(own), 4):
            a, b, d, e = _four(own, j)
            p = theta[j * M + c]
            q = theta[(j + 1) * M + c] if j + 1 < len(own) else 0.0
            r = theta[(j + 2) * M + c] if j + 2 < len(own) else 0.0
            s = theta[(j + 3) * M + c] if j + 3 < len(own) else 0.0
            for i in range(len(w)):
                out[c, i] += p * X[a, i] + q * X[b, i] + r * X[d, i] + s * X[e, i]
    for c in range(M):
        for i in range(len(w)):
            # Floats that are not negative order as their bits do, and an integer maximum vectorises.
            largest = max(largest, np.float64(abs(out[c, i])).view(np.int64) * (w[i] > 0))
    return np.int64(largest).view(np.float64)


@njit(forceinline=True, fastmath={"contract", "nnan", "nsz"}, error_model="numpy")
def _advance(
    z: np.ndarray,
    move: np.ndarray,
    t: float,
    hits: np.ndarray,
    w: np.ndarray,
    p: np.ndarray,
    residual: np.ndarray,
) -> None:
    """Move the logits, and recompute the probabilities and the weighted residuals."""
    total = residual[len(z) - 1]
    for i in range(len(w)):
        total[i] = 1.0
    for c in range(len(z)):
        for i in range(len(w)):
            z[c, i] = logit = z[c, i] + t * move[c, i]
            p[c, i] = odds = exp(min(max(logit, -LARGEST), LARGEST))
            total[i] += odds
    for c in range(len(z)):
        for i in range(len(w)):
            p[c, i] /= total[i]
        for i in range(len(w)):
            residual[c, i] = w[i] * (p[c, i] - hits[c, i])


@njit(inline="always")
def _coupling(M: int) -> float:
    """With 3 or more classes the penalty is on weights that sum to zero, which links the outputs."""
    return 1 / (M + 1) if M > 1 else 0.0


@njit(forceinline=True, fastmath=_FAST, error_model="numpy")
def _gradient(
    X: np.ndarray,
    own: np.ndarray,
    residual: np.ndarray,
    penalties: np.ndarray,
    theta: np.ndarray,
    out: np.ndarray,
) -> None:
    M, products = len(residual), np.empty(len(own) + 3)
    for c in range(M):
        _products(X, own, len(own), residual[c], np.int64(0), products)  # type: ignore[arg-type]
        for j in range(len(own)):
            centre = 0.0
            for e in range(M):
                centre += _coupling(M) * theta[j * M + e]
            out[j * M + c] = products[j] + penalties[own[j]] * (theta[j * M + c] - centre)


@njit(forceinline=True, fastmath=_FAST, error_model="numpy")
def _inverse_hessian(
    X: np.ndarray,
    own: np.ndarray,
    w: np.ndarray,
    p: np.ndarray,
    penalties: np.ndarray,
    A: np.ndarray,
    scratch: np.ndarray,
) -> None:
    M, d, products = len(p), len(A), np.empty(len(own) + 3)
    for a in range(d):
        for b in range(d):
            A[a, b] = penalties[own[a // M]] * ((a == b) - _coupling(M)) if a // M == b // M else 0.0
    for first in range(0, len(w), _BLOCK):
        rows = range(np.uint64(first), np.uint64(min(first + _BLOCK, len(w))))
        part = scratch[first : first + _BLOCK]
        for a in range(d):
            j, c = own[a // M], a % M
            for e in range(c + 1):
                for i in rows:
                    scratch[i] = w[i] * p[c, i] * ((c == e) - p[e, i]) * X[j, i]
                _products(X, own, a // M + 1, part, first, products)
                for other in range(a // M + 1):
                    A[a, other * M + e] += products[other]
                    if e < c and other < a // M:
                        A[a - c + e, other * M + c] += products[other]
    for a in range(d):
        A[a, a] = A[a, a] * (1 + 1e-13) + 1e-100  # keeps the pivots of collinear columns positive
        for b in range(a):
            A[b, a] = A[a, b]
    _invert(A)


@njit(forceinline=True, fastmath=_FAST, error_model="numpy")
def _border(
    X: np.ndarray,
    own: np.ndarray,
    w: np.ndarray,
    p: np.ndarray,
    penalties: np.ndarray,
    A: np.ndarray,
    scratch: np.ndarray,
) -> bool:
    """Extend the inverse to each parameter that has 0 in it. False if one all but depends on the others."""
    M, d = len(p), len(A)
    products, row, u = np.empty(len(own) + 3), np.empty(d), np.empty(d)
    for a in range(d):
        if A[a, a] != 0:
            continue
        j, c = own[a // M], a % M
        for e in range(M):
            for i in range(len(w)):
                scratch[i] = w[i] * p[c, i] * ((c == e) - p[e, i]) * X[j, i]
            _products(X, own, len(own), scratch, np.int64(0), products)  # type: ignore[arg-type]
            products[a // M] += penalties[j] * ((c == e) - _coupling(M))
            for other in range(len(own)):
                row[other * M + e] = products[other]
        for b in range(d):
            u[b] = _dot(A[b], row)
        pivot, u[a] = row[a] - _dot(u, row), -1.0
        if pivot <= 1e-6 * row[a] + 1e-100:
            return False
        for b in range(d):
            _subtract(A[b], -u[b] / pivot, u)
    return True


@njit(inline="always")
def _invert(A: np.ndarray) -> None:
    """Gauss-Jordan in place, which needs no pivoting for a positive definite matrix."""
    for a in range(len(A)):
        scale, A[a, a] = 1 / A[a, a], 1.0
        for b in range(len(A)):
            A[a, b] *= scale
        for b in range(len(A)):
            if b != a:
                ratio, A[b, a] = A[b, a], 0.0
                _subtract(A[b], ratio, A[a])


@njit(inline="always")
def _update_inverse(A: np.ndarray, step: np.ndarray, change: np.ndarray) -> None:
    """The BFGS update for a step and the change of gradient that it made."""
    curvature = _dot(step, change)
    if curvature > 0:
        u = np.empty(len(A))
        for a in range(len(A)):
            u[a] = _dot(A[a], change) / curvature
        _subtract(u, (1 + _dot(u, change)) / curvature / 2, step)
        for a in range(len(A)):
            step_a, u_a = step[a], u[a]
            for b in range(len(A)):
                A[a, b] -= step_a * u[b] + u_a * step[b]
