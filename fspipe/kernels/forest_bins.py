"""Columns as one byte a value, which is all that a tree needs to know of them."""

import numpy as np
from numba import njit

GAP = 0  # the bin of a missing number
MOST_BINS = 255


def bin_numbers(values: np.ndarray, weights: np.ndarray, most: int) -> np.ndarray:
    """Columns x rows of bins from 1 to ``most``, rising with the values and of about equal weight.

    A column with no more than ``most`` distinct values gets a bin for each.
    """
    lines = np.require(values.T, np.float64, ["C", "W"])
    out = np.full(lines.shape, GAP, dtype=np.uint8)
    _fill_bins(lines, np.argsort(lines, axis=1), np.array(weights, dtype=np.float64), most, out)
    return out


def bin_levels(codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A bin for each level and for gaps, by falling weight and then first appearance, so never by name.

    The rarest levels share the last bin if there are too many.
    """
    _, first, level = np.unique(codes, return_index=True, return_inverse=True)
    order = np.lexsort((first, -np.bincount(level, weights)))
    return np.minimum(np.argsort(order), MOST_BINS).astype(np.uint8)[level]


@njit(cache=True, nogil=True, error_model="numpy")
def _fill_bins(
    lines: np.ndarray, orders: np.ndarray, weights: np.ndarray, most: int, out: np.ndarray
) -> None:
    held, bins = np.empty(len(weights)), np.empty(len(weights), np.uint8)
    value_of = np.empty(len(weights), np.uint32)
    for j in range(len(lines)):
        seen, distinct, last, left = 0, 0, np.nan, 0.0
        for row in orders[j]:
            if lines[j, row] != lines[j, row]:
                break
            if lines[j, row] != last:
                held[distinct], last = 0.0, lines[j, row]
                distinct += 1
            held[distinct - 1] += weights[row]
            value_of[seen] = distinct - 1
            left += weights[row]
            seen += 1
        current, filled = 1, 0.0
        for v in range(distinct):
            spare = most - current
            if v and spare and (distinct - v <= spare or (filled + held[v] / 2) * (spare + 1) > left):
                current, left, filled = current + 1, left - filled, 0.0
            bins[v] = current
            filled += held[v]
        for i in range(seen):
            out[j, orders[j, i]] = bins[value_of[i]]
