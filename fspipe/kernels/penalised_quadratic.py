"""Minimising a quadratic under an elastic-net penalty: the inner step of the penalty path."""

import numpy as np
from numba.extending import register_jitable

_MOST_SWEEPS = 2000
_JITTER = 1e-10  # one-hot blocks, copies and the softmax all make the Hessian singular


@register_jitable(fastmath={"reassoc", "contract"})
def dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@register_jitable(fastmath={"contract"})
def add_scaled(out: np.ndarray, scale: float, values: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] += scale * values[i]


@register_jitable(error_model="numpy")
def minimise(
    hessian: np.ndarray, pull: np.ndarray, coef: np.ndarray, l1: np.ndarray, l2: np.ndarray, tolerance: float
) -> None:
    """Coordinate descent on ``coef``, in place. ``pull`` is minus the quadratic's gradient, kept current."""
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
        if wait > 2 + active // 8:  # by now the sweeps have cost about as much as a factorisation
            _jump(hessian, pull, coef, l1, l2)
            wait = 0


@register_jitable(error_model="numpy")
def _jump(hessian: np.ndarray, pull: np.ndarray, coef: np.ndarray, l1: np.ndarray, l2: np.ndarray) -> None:
    """Head for the exact minimum under the present signs, which sweeps approach slowly if columns correlate."""
    active, size = np.empty(len(coef), np.int64), 0
    for a in range(len(coef)):
        if coef[a] != 0.0:
            active[size] = a
            size += 1
    lower, step = np.empty((size, size)), np.empty(size)
    for i in range(size):
        a = active[i]
        for j in range(size):
            lower[i, j] = hessian[a, active[j]]
        lower[i, i] += l2[a]
        step[i] = pull[a] - l2[a] * coef[a] - (l1[a] if coef[a] > 0 else -l1[a])
    _solve(lower, step)
    length, blocking = 1.0, -1
    for i in range(size):
        a = active[i]
        if l1[a] > 0 and (coef[a] + length * step[i]) * coef[a] < 0:
            length, blocking = -coef[a] / step[i], i
    for i in range(size):
        a = active[i]
        change = -coef[a] if i == blocking else length * step[i]
        coef[a] += change
        add_scaled(pull, -change, hessian[a])


@register_jitable(error_model="numpy")
def _solve(matrix: np.ndarray, vector: np.ndarray) -> None:
    """Cholesky's method, overwriting the matrix with its factor and the vector with the solution."""
    for i in range(len(vector)):
        row = matrix[i]
        for j in range(i):
            row[j] = (row[j] - dot(row[:j], matrix[j])) / matrix[j, j]
        row[i] = np.sqrt(max(row[i] - dot(row[:i], row), 0.0) + _JITTER * row[i] + 1e-14)
        vector[i] = (vector[i] - dot(row[:i], vector)) / row[i]
    for i in range(len(vector) - 1, -1, -1):
        vector[i] /= matrix[i, i]
        add_scaled(vector[:i], -vector[i], matrix[i])
