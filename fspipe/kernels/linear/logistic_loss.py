"""The gradient and the Hessian of penalised logistic loss, inlined into the kernel that minimises it.

Class 0 is the reference, so K classes have M = K - 1 outputs. Parameters lie column after column of ``X[own]``, with
the outputs of a column adjacent.
"""

from typing import NamedTuple

import numpy as np

from fspipe.kernels.alignment import aligned
from fspipe.kernels.elementary import LARGEST, exp
from fspipe.kernels.inlining import in_order, inlined, spliced
from fspipe.kernels.linear.losses import SOFTMAX, curvature
from fspipe.kernels.linear.products import TOGETHER, add_combinations, add_products, whole_passes

_CLIPPED = np.exp(LARGEST - 1)


class LogisticRows(NamedTuple):
    X: np.ndarray  # (n_columns, n_rows)
    hits: np.ndarray  # (n_outputs, n_rows): 1 where the row has that class
    w: np.ndarray
    penalties: np.ndarray  # the L2 strength of each column
    tolerance: float  # a smaller Newton decrement marks the optimum
    blocks: np.ndarray  # the start and the stop of runs of rows, which hold all that have weight
    scratch: np.ndarray  # a block of rows for whole passes of outputs, and for one more


@spliced
def evaluate(
    loss: LogisticRows,
    own: np.ndarray,
    theta: np.ndarray,
    running: np.ndarray,
    z: np.ndarray,
    p: np.ndarray,
    gradient: np.ndarray,
    moved: np.ndarray,
    spare: np.ndarray,
) -> None:
    """Update the logits ``z``, probabilities ``p`` and ``gradient`` of each running model, a row of ``theta``.

    ``moved`` gets the furthest that a model's logits moved among the training rows. ``spare`` is room for
    the ``coef`` of ``add_combinations`` and the ``out`` of ``add_products``, and is at first 0.
    """
    M, scratch, coef, sums = len(loss.hits), loss.scratch, spare[0], spare[1]
    for g in range(len(theta)):
        moved[g] = 0.0
        for j in range(len(own)):
            for c in range(M):
                coef[g * M + c, j], sums[g * M + c, j] = theta[g, j * M + c], 0.0
    for block in loss.blocks:
        rows = range(block[0], block[1])
        for o in range(len(coef)):
            for i in range(len(rows)):
                scratch[o, i] = 0.0
        add_combinations(loss.X, own, rows, coef, scratch)
        for g in range(len(theta)):
            if running[g]:
                moved[g] = max(moved[g], _to_residuals(loss, rows, scratch[g * M :], z[g], p[g]))
        add_products(loss.X, own, rows, scratch, sums)
    for g in range(len(theta)):
        for j in range(len(own)):
            centre, penalty = 0.0, loss.penalties[own[j]]
            for c in range(M):
                centre += _coupling(M) * coef[g * M + c, j]
            for c in range(M):
                gradient[g, j * M + c] = sums[g * M + c, j] + penalty * (coef[g * M + c, j] - centre)


@in_order
def _to_residuals(loss: LogisticRows, rows: range, logits: np.ndarray, z: np.ndarray, p: np.ndarray) -> float:
    """Turn a model's new ``logits`` into weighted residuals, and say how far the furthest moved."""
    w, total, furthest = loss.w, loss.scratch[-1], 0
    first, count = np.uint64(rows.start), np.uint64(len(rows))
    for i in range(count):
        total[i] = 1.0
    for c in range(len(z)):
        for i in range(count):
            row, logit = first + i, logits[c, i]
            # Floats that are not negative order as their bits do, and an integer maximum vectorises.
            furthest = max(furthest, np.float64(abs(logit - z[c, row])).view(np.int64) * (w[row] > 0))
            z[c, row] = logit
            logits[c, i] = odds = exp(min(max(logit, -LARGEST), LARGEST))
            total[i] += odds
    clipped = 0
    for i in range(count):
        clipped += total[i] > _CLIPPED
        total[i] = 1 / total[i]
    # Where classes are separated, several of a row's logits may be too large for exp. Only differences matter.
    for i in range(count if clipped and len(z) > 1 else np.uint64(0)):
        if total[i] * _CLIPPED < 1:
            top, row_total = 0.0, 0.0
            for c in range(len(z)):
                top = max(top, z[c, first + i])
            for c in range(len(z)):
                logits[c, i] = odds = np.exp(max(z[c, first + i] - top, -100.0))
                row_total += odds
            total[i] = 1 / row_total
    for c in range(len(z)):
        for i in range(count):
            p[c, first + i] = share = logits[c, i] * total[i]
            logits[c, i] = w[first + i] * (share - loss.hits[c, first + i])
    return np.int64(furthest).view(np.float64)


@inlined
def _coupling(M: int) -> float:
    """With 3 or more classes the penalty is on weights that sum to zero, which links the outputs."""
    return 1 / (M + 1) if M > 1 else 0.0


@spliced
def hessian_rows(
    loss: LogisticRows, own: np.ndarray, places: np.ndarray, known: int, p: np.ndarray
) -> np.ndarray:
    """For the parameters of the columns ``own[places[known:]]``, against those of the places up to their own."""
    M, columns = len(p), np.empty(len(places), dtype=np.int64)
    for k in range(len(places)):
        columns[k] = own[places[k]]
    # The block of two columns is symmetric, so each column is weighted by only half of the pairs of outputs.
    jobs, t = np.empty(((len(places) - known) * M * (M + 1) // 2, 3), dtype=np.int64), 0
    for k in range(known, len(places)):
        for c in range(M):
            for e in range(c + 1):
                jobs[t, 0], jobs[t, 1], jobs[t, 2], t = k, c, e, t + 1
    sums = aligned(whole_passes(len(jobs)), len(places) + 3)
    _add_curvatures(loss, columns, jobs, p, sums)
    H = aligned((len(places) - known) * M, len(own) * M)
    for t in range(len(jobs)):
        k, c, e = jobs[t, 0], jobs[t, 1], jobs[t, 2]
        sums[t, k] += loss.penalties[columns[k]] * ((c == e) - _coupling(M))
        for other in range(k + 1):
            a, b = (k - known) * M, places[other] * M
            H[a + c, b + e] = H[a + e, b + c] = sums[t, other]
    return H


@inlined
def _add_curvatures(
    loss: LogisticRows, columns: np.ndarray, jobs: np.ndarray, p: np.ndarray, sums: np.ndarray
) -> None:
    for block in loss.blocks:
        rows = range(block[0], block[1])
        for t in range(0, len(jobs), TOGETHER):
            k = 0
            for o in range(min(TOGETHER, len(jobs) - t)):
                k, c, e = jobs[t + o, 0], jobs[t + o, 1], jobs[t + o, 2]
                column = columns[k]
                for i in range(np.uint64(len(rows))):
                    row = np.uint64(rows.start) + i
                    curve = curvature(SOFTMAX, p[c, row], p[e, row], c == e)
                    loss.scratch[o, i] = loss.w[row] * curve * loss.X[column, row]
            add_products(loss.X, columns[: k + 1], rows, loss.scratch, sums[t : t + TOGETHER])
