"""Keeping the inverse ``A`` of a positive definite matrix up to date, inlined into the kernels that use it.

A parameter that is left out has a row and a column of zeros. Rows and vectors are padded as by ``aligned``.
"""

import numpy as np

from fspipe.kernels.alignment import LANES
from fspipe.kernels.inlining import inlined
from fspipe.kernels.linear.products import add_scaled, clear, dot


@inlined
def multiply(A: np.ndarray, v: np.ndarray, out: np.ndarray) -> None:
    for a in range(len(A)):
        out[a] = dot(A[a], v)


@inlined
def invert(A: np.ndarray, v: np.ndarray) -> None:
    """In place, from the lower triangle, by sweeping each parameter. A positive definite matrix needs no pivoting."""
    for a in range(len(A)):
        if A[a, a] == 0:
            continue
        scale = 1 / A[a, a]
        for b in range(len(A)):
            v[b] = A[max(a, b), min(a, b)]
        for b in range(len(A)):
            ratio = v[b] * scale
            add_scaled(A[b, : (b // LANES + 1) * LANES], -ratio, v)
        for b in range(len(A)):
            A[max(a, b), min(a, b)] = v[b] * scale
        A[a, a] = -scale
    for a in range(len(A)):
        for b in range(a + 1):
            A[a, b] = A[b, a] = -A[a, b]


@inlined
def take_in(A: np.ndarray, a: int, row: np.ndarray, u: np.ndarray) -> bool:
    """Add parameter ``a``, given its row of the matrix. False if it all but depends on the others."""
    multiply(A, row, u)
    pivot, u[a] = row[a] - dot(u, row), -1.0
    if pivot <= 1e-6 * row[a] + 1e-100:
        return False
    for b in range(len(A)):
        add_scaled(A[b], u[b] / pivot, u)
    return True


@inlined
def leave_out(A: np.ndarray, stays: np.ndarray, theta: np.ndarray) -> None:
    """Keep only some parameters, and move ``theta`` to the quadratic's least with the others at 0.

    If rounding has spoilt ``A``, all of it becomes 0.
    """
    sound = True
    for gone in range(len(A)):
        if stays[gone]:
            continue
        sound &= A[gone, gone] >= 0
        for a in range(len(A) if sound and A[gone, gone] else 0):
            if a != gone and A[a, gone]:
                ratio = A[a, gone] / A[gone, gone]
                theta[a] -= ratio * theta[gone]
                add_scaled(A[a], -ratio, A[gone])
        theta[gone] = 0.0
        for a in range(len(A)):
            A[a, gone] = A[gone, a] = 0.0
    if not sound:
        clear(A)


@inlined
def bfgs(
    A: np.ndarray, step: np.ndarray, before: np.ndarray, after: np.ndarray, u: np.ndarray, newton: np.ndarray
) -> None:
    """Learn from a step and the gradients on either side of it.

    ``u`` comes as ``A @ before``, and is used up. ``newton`` is ``A @ after``, and is kept so.
    """
    curvature = size = 0.0
    for a in range(len(u)):
        u[a] = newton[a] - u[a]
        curvature += step[a] * (after[a] - before[a])
        size += u[a] * (after[a] - before[a])
    if curvature <= 0:
        return
    for a in range(len(u)):
        u[a] = (u[a] - (1 + size / curvature) / 2 * step[a]) / curvature
    for a in range(len(A)):
        step_a, u_a = step[a], u[a]
        for b in range(len(u)):
            A[a, b] -= step_a * u[b] + u_a * step[b]
    add_scaled(newton, -dot(u, after), step)
    add_scaled(newton, -dot(step, after), u)
