"""Minimising a quadratic under an elastic-net penalty: the inner step of the penalty path."""

import numpy as np

from fspipe.kernels.inlining import part
from fspipe.kernels.linear.products import add_scaled, dot

_MOST_SWEEPS = 2000
_JITTER = 1e-10  # one-hot blocks, copies and the softmax all make the Hessian singular


@part
def minimise(
    hessian: np.ndarray,
    pull: np.ndarray,
    coef: np.ndarray,
    l1: np.ndarray,
    l2: np.ndarray,
    tolerance: float,
    scratch: np.ndarray,
) -> None:
    """Coordinate descent on ``coef``, in place. ``pull`` is minus the quadratic's gradient, kept current.

    ``scratch`` has one more row than the Hessian.
    """
    wait = 0
    for _ in range(_MOST_SWEEPS):
        moved, active = 0.0, 0
        for a in range(len(coef)):
            if coef[a] == 0.0 and abs(pull[a]) <= l1[a] + tolerance:
                continue
            curve = hessian[a, a] + 1e-14
            free = pull[a] + curve * coef[a]
            new = (max(free - l1[a], 0.0) + min(free + l1[a], 0.0)) / (curve + l2[a])
            add_scaled(pull, coef[a] - new, hessian[a])
            moved = max(moved, abs(new - coef[a]) * (curve + l2[a]))
            coef[a] = new
            active += 1
        if moved <= tolerance:
            return
        wait += 1
        if wait > 3 + active // 6:  # by now the sweeps have cost about as much as a factorisation
            while not _jump(hessian, pull, coef, l1, l2, scratch):
                pass  # a sweep now would let the blocking coefficient straight back in
            wait = 0


@part
def _jump(
    hessian: np.ndarray, pull: np.ndarray, coef: np.ndarray, l1: np.ndarray, l2: np.ndarray, lower: np.ndarray
) -> bool:
    """Head for the exact minimum under the present signs, which sweeps near slowly if columns correlate.

    False if a coefficient reached 0 on the way, and stopped it.
    """
    step, size = lower[-1], 0
    for a in range(len(coef)):
        if coef[a] != 0.0:
            j = 0
            for b in range(a + 1):
                lower[size, j] = hessian[a, b]
                j += coef[b] != 0.0
            lower[size, size] += l2[a]
            step[size] = pull[a] - l2[a] * coef[a] - (l1[a] if coef[a] > 0 else -l1[a])
            size += 1
    _solve(lower, step[:size])
    length, blocking = 1.0, -1
    for a in range(len(coef) - 1, -1, -1):  # backwards, so that the steps can spread out in place
        size -= coef[a] != 0.0
        step[a] = step[size] if coef[a] != 0.0 else 0.0
        if l1[a] > 0 and (coef[a] + length * step[a]) * coef[a] < 0:
            length, blocking = -coef[a] / step[a], a
    for a in range(len(coef)):
        change = -coef[a] if a == blocking else length * step[a]
        coef[a] += change
        add_scaled(pull, -change, hessian[a])
    return blocking < 0


@part
def _solve(matrix: np.ndarray, vector: np.ndarray) -> None:
    """Cholesky's method, overwriting the lower triangle with its factor and the vector with the solution."""
    for i in range(len(vector)):
        row = matrix[i]
        for j in range(i):
            row[j] = (row[j] - dot(row[:j], matrix[j])) / matrix[j, j]
        row[i] = np.sqrt(max(row[i] - dot(row[:i], row), 0.0) + _JITTER * row[i] + 1e-14)
        vector[i] = (vector[i] - dot(row[:i], vector)) / row[i]
    for i in range(len(vector) - 1, -1, -1):
        vector[i] /= matrix[i, i]
        add_scaled(vector[:i], -vector[i], matrix[i])
