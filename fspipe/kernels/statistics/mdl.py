"""Fayyad and Irani's cuts: split where it tells most about the class, while that shortens the description."""

import numpy as np
from numba import njit


def merged_bins(tables: np.ndarray, n_ordered: np.ndarray) -> np.ndarray:
    """Each bin's new number, from counts (n_columns, n_bins, n_classes).

    The first ``n_ordered`` bins of a column are merged except at the cuts. The others stay apart.
    """
    p, n_bins, n_classes = tables.shape
    below = np.zeros((p, n_bins + 1, n_classes))
    np.cumsum(tables, axis=1, out=below[:, 1:])
    opens = np.arange(n_bins) >= n_ordered[:, None]
    opens[:, 0] = True
    _cut(below, n_ordered, opens)
    return (opens.cumsum(axis=1) - 1).astype(np.uint8)


@njit
def _describe(below: np.ndarray, start: int, stop: int) -> tuple[float, float, int]:
    """The rows, the entropy in nats and the number of classes in a run of bins."""
    rows, terms, classes = 0.0, 0.0, 0
    for c in range(below.shape[1]):
        count = below[stop, c] - below[start, c]
        if count > 0:
            rows, terms, classes = rows + count, terms + count * np.log(count), classes + 1
    return rows, np.log(rows) - terms / rows if classes > 1 else 0.0, classes


@njit
def _worthwhile_cut(below: np.ndarray, start: int, stop: int) -> int:
    """Where to cut a run of bins, or 0."""
    rows, entropy, classes = _describe(below, start, stop)
    if classes < 2 or rows < 2:
        return 0
    best, least, cost = 0, np.inf, 0.0
    for cut in range(start + 1, stop):
        left, right = _describe(below, start, cut), _describe(below, cut, stop)
        remaining = left[0] * left[1] + right[0] * right[1]
        if remaining < least * (1 - 1e-9):
            best, least, cost = cut, remaining, left[2] * left[1] + right[2] * right[1]
    # The last two terms are log(3 ** classes - 2), without overflow.
    cost += np.log(rows - 1) - classes * entropy + classes * np.log(3.0) + np.log1p(-2 * 3.0**-classes)
    return best if rows * entropy - least > cost else 0


@njit(cache=True, nogil=True)
def _cut(below: np.ndarray, n_ordered: np.ndarray, opens: np.ndarray) -> None:
    for j in range(len(below)):
        start = 0
        while start < n_ordered[j]:  # the leftmost run is cut until it is final
            stop = start + 1
            while stop < n_ordered[j] and not opens[j, stop]:
                stop += 1
            cut = _worthwhile_cut(below[j], start, stop)
            if cut:
                opens[j, cut] = True
            else:
                start = stop
