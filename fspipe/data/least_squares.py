"""Weighted least squares on factors and numbers, for many outcomes at once."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from fspipe.runtime.errors import UserError

EXPLAINED = 1e-10  # a smaller share of a variance than this is rounding
MAX_COLUMNS = 3000
_REFILLS = 30
_BLOCK_CELLS = 2**20


def indicators(codes: np.ndarray) -> sparse.csr_array:
    """A column for each code from 0 to the highest."""
    return sparse.csr_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)))


def inverse_root(products: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """R, of as many columns as ``products`` has rank, such that R R' is a generalised inverse of it.

    ``squares`` holds the variables' sums of squares before anything was taken out of them.
    """
    scale = np.sqrt(np.where(squares > 0, squares, np.inf))[:, None]
    values, vectors = np.linalg.eigh(products / scale / scale.T)
    return vectors[:, values > EXPLAINED] / np.sqrt(values[values > EXPLAINED]) / scale


class LeastSquares:
    """A fit with an intercept. Outcomes have the shape (n_rows, n_outcomes).

    The factor with the most levels is absorbed, so that its levels cost neither memory nor time.
    If ``limited``, more than ``MAX_COLUMNS`` other columns are refused.
    """

    def __init__(
        self, factors: Sequence[np.ndarray], numbers: Any, w: np.ndarray, limited: bool = True
    ) -> None:
        self.factors = sorted((np.unique(codes, return_inverse=True)[1] for codes in factors), key=np.max)
        self.numbers, self.w = sparse.csr_array(numbers), w
        *others, self._stratum = self.factors or [np.zeros(len(w), dtype=np.intp)]
        strata, rest = indicators(self._stratum), sparse.hstack([*map(indicators, others), self.numbers])
        if limited and rest.shape[1] > MAX_COLUMNS:
            raise UserError(
                f"Adjusting for keep takes {rest.shape[1]:,} columns besides the categorical with the most "
                f"levels, and a filter allows {MAX_COLUMNS:,}. Keep fewer features, or merge their levels."
            )
        self.design = sparse.hstack([strata, rest], format="csr")
        self._weighted = (sparse.diags_array(w) @ self.design).T
        self._weight = np.bincount(self._stratum, w)
        products, count = (self._weighted @ rest).tocsr(), len(self._weight)
        self._means = sparse.diags_array(1 / self._weight) @ products[:count]
        within = (products[count:] - products[:count].T @ self._means).toarray()
        self._root = inverse_root(within, products[count:].diagonal())
        self.rank = count + self._root.shape[1]
        self.df = len(w) - self.rank

    def with_factor(self, codes: np.ndarray) -> "LeastSquares":
        return LeastSquares([*self.factors, codes], self.numbers, self.w)

    def of_means(self, groups: np.ndarray, w: np.ndarray) -> "LeastSquares":
        """The regression of group means, for groups coded from 0 that have the weights ``w``."""
        mean = indicators(groups).T.multiply(self.w / np.bincount(groups, self.w)[groups]).tocsr()
        member = np.unique(groups, return_index=True)[1]
        factors, numbers = [], [mean @ self.numbers]
        for codes in self.factors:
            if (codes == codes[member][groups]).all():
                factors.append(codes[member])
            else:
                numbers.append(mean @ indicators(codes))
        return LeastSquares(factors, sparse.hstack(numbers), w)

    def products(self, outcomes: Any) -> np.ndarray:
        """The weighted products of the design's columns with dense or sparse outcomes."""
        found = self._weighted @ outcomes
        return found.toarray() if sparse.issparse(found) else found

    def solve(self, products: np.ndarray) -> np.ndarray:
        """The coefficients of the design's columns."""
        strata, rest = np.split(products, [len(self._weight)])
        slopes = self._root @ (self._root.T @ (rest - self._means.T @ strata))
        return np.vstack([strata / self._weight[:, None] - self._means @ slopes, slopes])

    def fitted(self, outcomes: np.ndarray) -> np.ndarray:
        return self.design @ self.solve(self.products(outcomes))

    def residuals(self, outcomes: np.ndarray) -> np.ndarray:
        """Exactly 0 for an outcome that is wholly explained. Missing values stay missing."""
        missing = np.isnan(outcomes)
        centred = np.where(missing, 0.0, outcomes - np.fmin.reduce(outcomes, axis=0))
        centred -= self.w @ centred / np.maximum(self.w @ ~missing, 1e-300)
        centred[missing] = 0.0
        found = centred - self.fitted(centred)
        partly = np.flatnonzero(missing.any(axis=0))
        if len(partly):
            found[:, partly] = self._where_seen(centred[:, partly], ~missing[:, partly])
        found *= self.w @ found**2 > EXPLAINED * (self.w @ centred**2)
        found[missing] = np.nan
        return found

    def _where_seen(self, left: np.ndarray, seen: np.ndarray) -> np.ndarray:
        """Residuals of fits on each outcome's own rows, by conjugate gradients from the fit on all rows."""
        step, last = np.zeros_like(left), np.ones(left.shape[1])
        enough = EXPLAINED**2 * (self.w @ left**2)
        for _ in range(_REFILLS):
            gradient = self.fitted(left)
            size = self.w @ gradient**2
            active = size > enough
            if not active.any():
                break
            step = (gradient * seen + step * (size / last)) * active
            left = left - step * (size / np.where(active, self.w @ step**2, 1.0))
            last = np.where(active, size, 1.0)
        return left

    def residual_squares(self, outcomes: sparse.csc_array, w: np.ndarray) -> np.ndarray:
        """Each sparse outcome's sum of squared residuals under the weights ``w``, without forming them."""
        weighted = (sparse.diags_array(w) @ self.design).T
        products, found = weighted @ self.design, w @ outcomes.power(2)
        width = max(1, _BLOCK_CELLS // self.design.shape[1])
        for start in range(0, len(found), width):
            block = outcomes[:, start : start + width]
            slopes = self.solve(self.products(block))
            change = products @ slopes - 2 * (weighted @ block).toarray()
            found[start : start + width] += (slopes * change).sum(axis=0)
        return np.maximum(found, 0.0)

    def relative_variance(self, squares: np.ndarray) -> np.ndarray:
        """From squared residuals: the variance expected in each row, over the variance pooled across rows."""
        expected = np.maximum(self.fitted(squares[:, None])[:, 0], 0.0)
        sizes = np.bincount(self._stratum)[self._stratum]
        pooled = expected.sum() / max(len(sizes) - len(self._weight), 1)
        return expected * sizes / np.maximum(sizes - 1, 1) / pooled if pooled else np.ones(len(sizes))
