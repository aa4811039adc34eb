"""A categorical of many levels as a number that a tree can split without overfitting.

The best two sets of many levels fit noise better than a real feature fits the signal. So each tree sees
ordered target statistics instead (Prokhorenkova et al. 2018): clusters come in a random order, and a row gets
the mean target of its level among the earlier clusters of the bag. No row's value depends on its own target.
"""

import numpy as np
from numba import njit

TOP = 63  # the highest bin; the lowest is 1
_MIDDLE = (TOP + 1) // 2
_REACH = 4.0  # standard deviations of the target that the bins span on either side of its mean


@njit(error_model="numpy")
def encode_levels(
    levels: np.ndarray, target: np.ndarray, weight: np.ndarray, cluster: np.ndarray, order: np.ndarray,
    sums: np.ndarray, bins: np.ndarray,
) -> None:  # fmt: skip
    """Fill ``bins`` for one column. Rows out of the bag get their level's mean over the whole bag.

    ``order`` lists the bag's rows, those of a cluster together, and ``target`` is standardised over them.
    ``sums`` is (n_levels, 2) and all zeros between uses.
    """
    for row in range(len(levels)):
        bins[row] = 0
    counted = 0
    for i in range(len(order)):
        row = order[i]
        bins[row] = _bin(sums[levels[row], 0], sums[levels[row], 1])
        if i + 1 == len(order) or cluster[order[i + 1]] != cluster[row]:
            for at in range(counted, i + 1):
                member = order[at]
                sums[levels[member], 0] += weight[member]
                sums[levels[member], 1] += weight[member] * target[member]
            counted = i + 1
    for row in range(len(levels)):
        if bins[row] == 0:
            bins[row] = _bin(sums[levels[row], 0], sums[levels[row], 1])
    for row in order:
        sums[levels[row], 0] = sums[levels[row], 1] = 0.0


@njit(error_model="numpy")
def _bin(weight: float, total: float) -> int:
    """The bin of a mean that is shrunk by one row of 0. Bins are finest near 0, where weak effects lie."""
    mean = total / (weight + 1.0)
    steps = int((_MIDDLE - 1) * np.sqrt(min(abs(mean) / _REACH, 1.0)) + 0.5)
    return _MIDDLE + steps if mean > 0 else _MIDDLE - steps
