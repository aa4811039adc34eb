"""One penalised logistic regression, by Newton's method in NumPy.

``fit_subsets`` is for many fits that are alike. It takes longer to compile than most studies take to run, so a study
that only needs single fits does without it.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

_MOST_STEPS = 200
_ROUNDING = 1e-12  # of the loss
_BLOCK_CELLS = 2**16
_QUICK = 0.02  # a Hessian serves for as long as each step leaves no more than this share of the decrement


class RowBlock(NamedTuple):
    X: np.ndarray  # (n_columns, n_rows)
    hits: np.ndarray  # (n_outputs, n_rows): 1 where the row has that class; class 0 is the reference
    w: np.ndarray


class Optimum(NamedTuple):
    theta: np.ndarray  # (n_outputs, n_columns)
    root: np.ndarray  # the Cholesky factor of a Hessian near it


def fit_newton(
    blocks: Callable[[], Iterable[RowBlock]],
    n_outputs: int,
    penalties: np.ndarray,
    tolerance: float,
    near: Optimum | None = None,
) -> Optimum | None:
    """Fit the rows of all the blocks, until the Newton decrement is below ``tolerance``. None if that fails."""
    # Of three classes or more, the penalty is on weights that sum to zero.
    coupling = np.eye(n_outputs) - (n_outputs > 1) / (n_outputs + 1)
    ridge = np.kron(coupling, np.diag(penalties))

    def evaluate(theta: np.ndarray) -> tuple[float, np.ndarray, list[np.ndarray]]:
        gradient, shares = coupling @ theta * penalties, []
        loss = float(np.vdot(theta, gradient)) / 2
        for X, hits, w in blocks():
            logits = theta @ X
            top = logits.max(axis=0, initial=0.0)
            odds = np.exp(logits - top)
            total = odds.sum(axis=0) + np.exp(-top)
            shares.append(odds / total)
            loss += w @ (np.log(total) + top - np.einsum("ij,ij->j", logits, hits))
            gradient += (w * (shares[-1] - hits)) @ X.T
        return loss, gradient.ravel(), shares

    theta, root = near or (np.zeros((n_outputs, len(penalties))), np.eye(len(ridge)))
    before = np.inf if near else 0.0
    loss, gradient, shares = evaluate(theta)
    for _ in range(_MOST_STEPS):
        step = lapack.dpotrs(root, gradient)[0]
        if step @ gradient >= _QUICK * before:
            hessians = (_hessian(X, w, p) for (X, _, w), p in zip(blocks(), shares, strict=True))
            root, failed = lapack.dpotrf(sum(hessians, ridge))
            if failed:
                return None
            step = lapack.dpotrs(root, gradient)[0]
        before, step = step @ gradient, step.reshape(theta.shape)
        if before < tolerance:
            return Optimum(theta - step, root)
        trial = evaluate(theta - step)
        while trial[0] > loss + _ROUNDING * (1 + loss):
            step = step / 2
            trial = evaluate(theta - step)
        theta, (loss, gradient, shares) = theta - step, trial
    return None


def _hessian(X: np.ndarray, w: np.ndarray, p: np.ndarray) -> np.ndarray:
    M, width = len(p), len(X)
    between, within = np.zeros((M * width, M * width)), np.zeros((M, width, width))
    size = max(256, 4 * M * width, _BLOCK_CELLS // (M * width))
    for rows in (slice(start, start + size) for start in range(0, len(w), size)):
        shares = p[:, None, rows]
        lines = X[:, rows] * np.sqrt(w[rows] * shares * (1 - shares))
        within += lines @ lines.swapaxes(1, 2)
        if M > 1:
            lines = (X[:, rows] * (np.sqrt(w[rows]) * shares)).reshape(M * width, -1)
            between -= lines @ lines.T
    for c, block in enumerate(within):
        between.reshape(M, width, M, width)[c, :, c] = block
    return between
