"""A tall least-squares problem as a few made-up rows, on which every model has the same loss."""

from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dpstrf

from fspipe.kernels.linear.standard_columns import CentredColumns, dense_columns

_BLOCK_CELLS = 2**16
_FEWEST_CELLS, _MOST_COLUMNS = 2**15, 600  # beyond these, the products cost more than they save


def worth_condensing(n_rows: int, n_columns: int) -> bool:
    return n_rows >= 6 * n_columns and n_rows * n_columns >= _FEWEST_CELLS and n_columns <= _MOST_COLUMNS


class Condenser:
    """The loss depends only on the weighted products of the columns, the intercept's and the target."""

    def __init__(self, columns: np.ndarray, y: np.ndarray, weights: np.ndarray, spread: float) -> None:
        self._columns, self._weights, self._spread = columns, weights, spread
        self._last_two = np.array([np.ones(len(y)), y / spread])

    def rows(
        self, train: np.ndarray | None, test: np.ndarray | None
    ) -> tuple[CentredColumns, np.ndarray, np.ndarray, np.ndarray]:
        """The columns, targets, training weights and held-out weights that stand for a split, or for all rows."""
        if train is None or test is None:
            values = _root(self._total)
            weights = held = np.ones(values.shape[1])
        else:
            tested = self._products(test)
            the_rest = (np.bincount(np.append(train, test), minlength=len(self._weights)) == 1).all()
            roots = _root(self._total - tested if the_rest else self._products(train)), _root(tested)
            values = np.hstack(roots)
            weights = (np.arange(values.shape[1]) < roots[0].shape[1]).astype(float)
            held = 1 - weights
        return dense_columns(values[:-2], values[-2]), values[-1:] * self._spread, weights, held

    @cached_property
    def _total(self) -> np.ndarray:
        return self._products(None)

    def _products(self, rows: np.ndarray | None) -> np.ndarray:
        side = len(self._columns) + 2
        total, step = np.zeros((side, side)), max(_BLOCK_CELLS // side, 2 * side)
        for start in range(0, len(self._weights if rows is None else rows), step):
            at = slice(start, start + step) if rows is None else rows[start : start + step]
            block = np.concatenate([self._columns[:, at], self._last_two[:, at]])
            block *= np.sqrt(self._weights[at])
            total += block @ block.T
        return total


def _root(products: np.ndarray) -> np.ndarray:
    """Made-up values (n_columns, rank) that have these products per unit of weight."""
    upper, pivots, rank, _ = dpstrf(products / products[-2, -2])
    return np.ascontiguousarray(np.triu(upper[:rank]).T[np.argsort(pivots)])
