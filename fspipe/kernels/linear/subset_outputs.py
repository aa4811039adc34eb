"""Linear predictions and Gaussian likelihoods for many subsets of columns and many folds.

Subset s is ``columns[starts[s]:starts[s + 1]]``. ``tests`` is (n_columns, n_rows), and its rows lie fold after
fold, with fold f's from ``edges[f]``.
"""

import numpy as np
from numba import njit

_ROWS = 2048  # at a time, so that a tall table's columns are read from the cache


@njit(cache=True, nogil=True, fastmath={"contract"})
def linear_outputs(
    tests: np.ndarray,
    edges: np.ndarray,
    columns: np.ndarray,
    starts: np.ndarray,
    coef: np.ndarray,
    intercepts: np.ndarray,
) -> np.ndarray:
    """(n_subsets, n_outputs, n_rows), from ``coef`` (n_folds, n_outputs, n_columns) and each subset's intercept."""
    out = np.empty((len(starts) - 1, coef.shape[1], tests.shape[1]))
    f = stop = 0
    while stop < edges[-1]:
        while stop == edges[f + 1]:
            f += 1
        first, stop = stop, min(stop + _ROWS, edges[f + 1])
        rows = range(np.uint64(first), np.uint64(stop))
        for s in range(len(out)):
            for o in range(coef.shape[1]):
                intercept, at = intercepts[f, o, s], starts[s]
                for i in rows:
                    out[s, o, i] = intercept
                while at + 4 <= starts[s + 1]:  # four columns a pass, since stores set the pace
                    a, b, c, d = columns[at], columns[at + 1], columns[at + 2], columns[at + 3]
                    p, q, r, t = coef[f, o, at], coef[f, o, at + 1], coef[f, o, at + 2], coef[f, o, at + 3]
                    for i in rows:
                        out[s, o, i] += p * tests[a, i] + q * tests[b, i] + r * tests[c, i] + t * tests[d, i]
                    at += 4
                for rest in range(at, starts[s + 1]):
                    a, p = columns[rest], coef[f, o, rest]
                    for i in rows:
                        out[s, o, i] += p * tests[a, i]
    return out


@njit(cache=True, nogil=True, fastmath={"contract"}, error_model="numpy")
def gaussian_logits(
    tests: np.ndarray,
    edges: np.ndarray,
    columns: np.ndarray,
    starts: np.ndarray,
    means: np.ndarray,
    variances: np.ndarray,
    smoothing: np.ndarray,
    log_priors: np.ndarray,
) -> np.ndarray:
    """(n_subsets, n_classes, n_rows), from moments (n_folds, n_classes, n_columns) and each subset's smoothing."""
    out = np.empty((len(starts) - 1, means.shape[1], tests.shape[1]))
    for f in range(len(means)):
        rows = range(np.uint64(edges[f]), np.uint64(edges[f + 1]))
        for s in range(len(out)):
            for c in range(means.shape[1]):
                for i in rows:
                    out[s, c, i] = log_priors[f, c]
                for at in range(starts[s], starts[s + 1]):
                    j = columns[at]
                    mean, variance = means[f, c, j], variances[f, c, j] + smoothing[f, s]
                    height, curve = -0.5 * np.log(2 * np.pi * variance), 0.5 / variance
                    for i in rows:
                        out[s, c, i] += height - curve * (tests[j, i] - mean) * (tests[j, i] - mean)
    return out
