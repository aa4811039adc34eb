"""A step towards the minimum, with the curvature guessed from earlier steps (limited-memory BFGS)."""

import numpy as np

from fspipe.kernels.inlining import part
from fspipe.kernels.linear.products import add_scaled, dot
from fspipe.kernels.linear.standard_columns import weighted_squares

MEMORY = 12


@part
def estimate_step(
    history: np.ndarray, taken: int, l2: np.ndarray, scale: np.ndarray, step: np.ndarray, scratch: np.ndarray
) -> None:
    """Turn ``step`` from the steepest way down into a Newton step, in place.

    ``history[0]`` is a ring of the last of ``taken`` steps, and ``history[1]`` of what each added to the loss's
    gradient. They leave out the L2 penalty, so they stay true as it falls. ``scale`` is the inverse of the
    Hessian's diagonal, or 0 for a coefficient that must not move. ``scratch`` is like ``history[0]``, plus a row.
    """
    size, count, length = len(step), min(taken, MEMORY), 0.0
    curves, shares = scratch[MEMORY, :MEMORY], scratch[MEMORY, MEMORY:]
    for age in range(count):
        at = (taken - 1 - age) % MEMORY
        move, rise, change = history[0, at], history[1, at], scratch[age, :size]
        for a in range(size):
            change[a] = rise[a] + l2[a] * move[a]
        curves[age] = dot(change, move)
        if curves[age] > 1e-290:
            shares[age] = dot(step, move) / curves[age]
            add_scaled(step, -shares[age], change)
            if length == 0.0:
                length = curves[age] / (weighted_squares(change, scale) + 1e-290)
    for a in range(size):
        step[a] *= scale[a] * (length if length > 0.0 else 1.0)
    for age in range(count - 1, -1, -1):
        if curves[age] > 1e-290:
            move = history[0, (taken - 1 - age) % MEMORY]
            add_scaled(step, shares[age] - dot(step, scratch[age]) / curves[age], move)
