"""Assigning groups of rows to balanced folds."""

import numpy as np
from numba import njit


@njit(cache=True, nogil=True)
def deal(
    starts: np.ndarray, classes: np.ndarray, shares: np.ndarray, order: np.ndarray, n_folds: int
) -> np.ndarray:
    """Each group's fold. The first three are a CSR matrix of the part of each class that lies in each group."""
    held, total = np.zeros((n_folds, classes.max() + 1)), np.zeros(n_folds)
    fold = np.zeros(len(order), dtype=np.int32)
    for group in order:
        least = np.inf
        for k in range(n_folds):
            overlap = 1e-12 * total[k]  # ties go to the emptier fold
            for i in range(starts[group], starts[group + 1]):
                overlap += held[k, classes[i]] * shares[i]
            if overlap < least:
                least, fold[group] = overlap, k
        for i in range(starts[group], starts[group + 1]):
            held[fold[group], classes[i]] += shares[i]
            total[fold[group]] += shares[i]
    return fold
