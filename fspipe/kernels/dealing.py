"""Dealing groups of rows into balanced folds."""

import numpy as np
from numba import njit


@njit(cache=True, nogil=True)
def deal(shares: np.ndarray, order: np.ndarray, n_folds: int) -> np.ndarray:
    """Each group's fold. ``shares[g, c]`` is the part of class c that lies in group g."""
    held = np.zeros((n_folds, shares.shape[1]))
    fold = np.zeros(len(shares), dtype=np.int32)
    for group in order:
        least = np.inf
        for k in range(n_folds):
            overlap = 0.0
            for c in range(shares.shape[1]):
                overlap += held[k, c] * (shares[group, c] + 1e-9)  # ties go to the emptier fold
            if overlap < least:
                least, fold[group] = overlap, k
        for c in range(shares.shape[1]):
            held[fold[group], c] += shares[group, c]
    return fold
