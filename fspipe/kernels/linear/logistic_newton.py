"""One penalised logistic regression, by Newton's method in NumPy.

``fit_subsets`` is for many fits that are alike. It takes longer to compile than most studies take to run, so a study
that only needs single fits does without it. The arguments and the order of the parameters are the same.
"""

import numpy as np
from scipy.linalg import lapack

_MOST_STEPS = 200
_BLOCK_CELLS = 2**16
_QUICK = 0.02  # a Hessian serves for as long as each step leaves no more than this share of the decrement


def fit_newton(
    X: np.ndarray, hits: np.ndarray, w: np.ndarray, penalties: np.ndarray, tolerance: float
) -> np.ndarray | None:
    """The parameters, with shape (n_columns, n_outputs), or None if no optimum was found."""
    M = len(hits)
    coupling = np.eye(M) - (M > 1) / (M + 1)  # the penalty is on weights that sum to zero over the classes
    ridge = np.kron(coupling, np.diag(penalties))

    def evaluate(theta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        logits, pull = theta @ X, coupling @ theta * penalties
        top = logits.max(axis=0, initial=0.0)
        p = np.exp(logits - top)
        total = p.sum(axis=0) + np.exp(-top)
        p /= total
        loss = w @ (np.log(total) + top - np.einsum("ij,ij->j", logits, hits)) + np.vdot(theta, pull) / 2
        return loss, ((w * (p - hits)) @ X.T + pull).ravel(), p

    theta, root, before = np.zeros((M, len(X))), None, 0.0
    loss, gradient, p = evaluate(theta)
    for _ in range(_MOST_STEPS):
        step = gradient if root is None else lapack.dpotrs(root, gradient)[0]
        if step @ gradient >= _QUICK * before:
            root, failed = lapack.dpotrf(_hessian(X, w, p) + ridge)
            if failed:
                return None
            step = lapack.dpotrs(root, gradient)[0]
        before, step = step @ gradient, step.reshape(theta.shape)
        if before < tolerance:
            return (theta - step).T
        while (trial := evaluate(theta - step))[0] > loss + 1e4 * tolerance:  # more than rounding
            step = step / 2
        theta, (loss, gradient, p) = theta - step, trial
    return None


def _hessian(X: np.ndarray, w: np.ndarray, p: np.ndarray) -> np.ndarray:
    M, width = len(p), len(X)
    between, within = np.zeros((M * width, M * width)), np.zeros((M, width, width))
    size = max(256, _BLOCK_CELLS // (M * width))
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
