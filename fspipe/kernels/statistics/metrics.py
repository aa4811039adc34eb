"""Counts and sums behind the metrics, for a batch of models."""

import numpy as np
from numba import njit


def auc(positive: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Weighted ROC AUC of each row of ``scores``. Ties count half; NaN if one class is absent."""
    scores = np.ascontiguousarray(scores, dtype=np.float64)
    return _auc_in_order(positive, scores, np.argsort(scores, axis=1), np.array(weights, dtype=np.float64))


@njit(cache=True, nogil=True, error_model="numpy")
def _auc_in_order(positive: np.ndarray, scores: np.ndarray, order: np.ndarray, w: np.ndarray) -> np.ndarray:
    out = np.empty(len(scores))
    for m in range(len(scores)):
        below = wins = positives = tied_positives = tied_negatives = 0.0
        for at in range(len(w)):
            row = order[m, at]
            tied_positives += w[row] * positive[row]
            tied_negatives += w[row] * (1 - positive[row])
            if at + 1 == len(w) or scores[m, order[m, at + 1]] != scores[m, row]:
                wins += tied_positives * (below + tied_negatives / 2)
                below += tied_negatives
                positives += tied_positives
                tied_positives = tied_negatives = 0.0
        out[m] = wins / (positives * below)
    return out


def confusion(
    y: np.ndarray, called: np.ndarray, weights: np.ndarray, n_classes: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Per model and class, the weight rightly called and the weight called; and each class's true weight."""
    m = len(called)
    cells = (called + n_classes * np.arange(m)[:, None]).ravel()
    right = np.bincount(cells, ((called == y) * weights).ravel(), m * n_classes)
    total = np.bincount(cells, np.tile(weights, m), m * n_classes)
    return right.reshape(m, -1), total.reshape(m, -1), np.bincount(y, weights, n_classes)


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def squared_errors(values: np.ndarray, y: np.ndarray, w: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Weighted sums of squared errors, (n_models, n_folds). Fold f's rows start at ``edges[f]``."""
    out = np.empty((len(values), len(edges) - 1))
    for m in range(len(values)):
        for f in range(len(edges) - 1):
            total = 0.0
            for i in range(np.uint64(edges[f]), np.uint64(edges[f + 1])):
                total += w[i] * (values[m, i] - y[i]) * (values[m, i] - y[i])
            out[m, f] = total
    return out
