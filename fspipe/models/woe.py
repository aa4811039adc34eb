"""Weights of evidence: each feature as the log-odds of the positive class in its bin, less the overall log-odds."""

from dataclasses import dataclass
from functools import partial
from itertools import product
from operator import attrgetter

import numpy as np
import pandas as pd
from scipy.optimize import isotonic_regression
from scipy.special import xlogy
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from fspipe.data.quoting import FEWEST_ROWS
from fspipe.data.schema import Kind
from fspipe.data.table import Table

_FINE_BINS, _MOST_BINS, _LEAST_SHARE = 20, 8, 0.04
_ROWS_A_LEVEL = 20  # rarer levels are pooled before their outcome is looked at
# Falls in deviance: what a cut must bring, and what a peak or a valley must bring beyond a monotone trend.
_WORTH_A_CUT, _WORTH_A_TURN = 0.5, 8.0


@dataclass(frozen=True)
class Bins:
    """One feature's bins. The last is for missing values, and for levels that the training rows lack.

    Attributes
    ----------
    counts : (n_bins, 2)
        The weight of the other rows, and of those of the positive class.
    freedom
        About how many degrees of freedom were spent on following the target.
    cuts
        Of a number: the upper end of each bin but the highest. None is a value of the training rows.
    of_level
        Of a categorical: the bin of each level code.
    """

    counts: np.ndarray
    freedom: float
    cuts: np.ndarray | None = None
    of_level: np.ndarray | None = None

    @property
    def shares(self) -> np.ndarray:
        """Each bin's share of each class. A bin that lacks one gets half a row of the rarer class's worth of both."""
        totals = np.maximum(self.counts.sum(axis=0), 1e-300)
        return self.counts / totals + (self.counts == 0).any(axis=1, keepdims=True) * 0.5 / max(
            totals.min(), 1
        )

    @property
    def woe(self) -> np.ndarray:
        """0 for a bin of too few rows to tell."""
        telling = (self.counts.sum(axis=1) >= FEWEST_ROWS) & self.counts.any(axis=0).all()
        return np.where(telling, np.diff(np.log(self.shares))[:, 0], 0.0)

    @property
    def information(self) -> np.ndarray:
        """Each bin's part of the information value."""
        return np.diff(self.shares)[:, 0] * self.woe

    @property
    def gain(self) -> float:
        """The fall in deviance from one rate for all rows to one for each bin."""
        used = self.counts[self.counts.any(axis=1)]
        return max(float(_deviance(used.sum(axis=0)[None])[0] - _deviance(used).sum()), 0.0)

    def places(self, x: np.ndarray) -> np.ndarray:
        """The bin of each raw value."""
        if self.of_level is None:
            return np.searchsorted(self._ends, x)
        return np.append(self.of_level, len(self.counts) - 1)[np.nan_to_num(x, nan=-1).astype(np.intp)]

    @property
    def _ends(self) -> np.ndarray:
        return np.append(self.cuts, np.inf)  # type: ignore[arg-type]  # NaN sorts after infinity

    def coder(self) -> Pipeline:
        """From a column of numbers or categories to its codes, with no code but NumPy's and scikit-learn's."""
        if self.of_level is None:
            place, codes = partial(np.searchsorted, self._ends), self.woe
        else:
            place, codes = attrgetter("array.codes"), self.woe[np.append(self.of_level, -1)]  # type: ignore[assignment]
        code = partial(np.take, codes[:, None], axis=0)
        return Pipeline([("bin", FunctionTransformer(place)), ("code", FunctionTransformer(code))])


def woe_encoder(X: pd.DataFrame, positive: np.ndarray, weights: np.ndarray | None) -> ColumnTransformer:
    """A transformer of each column to its weights of evidence in these rows. Fitting it learns nothing more."""
    outcomes, parts = _outcomes(positive, weights), []
    for number, (name, column) in enumerate(X.items()):
        if isinstance(column.dtype, pd.CategoricalDtype):
            bins = _level_bins(column.cat.codes.to_numpy(np.intp), len(column.cat.categories), outcomes)
        else:
            bins = _number_bins(column.to_numpy(float), outcomes)
        parts.append((f"woe_{number}", bins.coder(), name))
    return ColumnTransformer(parts).set_output(transform="default")


def table_bins(table: Table) -> list[Bins]:
    """The bins that ``woe_encoder`` gives the table's features."""
    table = table.as_given()
    outcomes, found = _outcomes(table.y == table.task.positive, table.weights), []
    for j, kind in enumerate(table.schema.kinds):
        x = table.column(j)
        if table.schema.categorical[j]:
            codes = np.where(np.isnan(x) | (kind == Kind.TEXT), -1, x).astype(np.intp)
            found.append(_level_bins(codes, len(table.schema.levels[j]), outcomes))
        else:
            found.append(_number_bins(x, outcomes))
    return found


def _outcomes(positive: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """(n_rows, 2). Weights count as repeats, unless they average less than 1."""
    w = np.ones(len(positive)) if weights is None else weights / min(weights.mean(), 1.0)
    return np.column_stack([w * ~positive, w * positive])


def _tally(places: np.ndarray, outcomes: np.ndarray, size: int = 0) -> np.ndarray:
    return np.column_stack([np.bincount(places, column, size) for column in outcomes.T]).astype(float)


def _number_bins(x: np.ndarray, outcomes: np.ndarray) -> Bins:
    seen = ~np.isnan(x)
    values, places = np.unique(x[seen], return_inverse=True)
    missing = outcomes[~seen].sum(axis=0)
    if not len(values):
        return Bins(np.array([[0.0, 0.0], missing]), 0, np.empty(0))
    counts = _tally(places, outcomes[seen])
    reached = counts.sum(axis=1).cumsum()
    at = np.searchsorted(reached, reached[-1] * (np.arange(1, _FINE_BINS) / _FINE_BINS - 1e-9))
    # A value that many rows share may be cut off on both sides.
    common = np.flatnonzero(counts.sum(axis=1) >= reached[-1] / _FINE_BINS)
    starts = np.unique(np.concatenate([[0], at + 1, common]))
    starts = starts[starts < len(values)]
    least = max(FEWEST_ROWS, _LEAST_SHARE * outcomes.sum())
    starts = starts[_filled(np.add.reduceat(counts, starts).sum(axis=1), least)]
    n_fine = len(starts)
    starts = starts[_trend(np.add.reduceat(counts, starts))]
    starts = starts[_distinct(np.add.reduceat(counts, starts))]
    cuts = np.array([_between(values[start - 1], values[start]) for start in starts[1:]])
    counts = np.add.reduceat(counts, starts)
    # On noise, a monotone fit to m bins has about ln(m) steps. Each has a place and a height. A turn makes two fits.
    directions = len(np.unique(np.sign(np.diff(counts[:, 1] / counts.sum(axis=1)))))
    freedom = min(n_fine - 1, 2 * directions * np.log(n_fine)) + (missing.sum() >= FEWEST_ROWS)
    return Bins(np.vstack([counts, missing]), freedom, cuts)


def _level_bins(codes: np.ndarray, n_levels: int, outcomes: np.ndarray) -> Bins:
    """Levels in order of their rates, merged with those alike. A code of -1 is a missing value."""
    tally = _tally(codes + 1, outcomes, n_levels + 1)
    missing, present = tally[0], np.flatnonzero(tally[1:].any(axis=1))
    if not len(present):
        return Bins(np.array([[0.0, 0.0], missing]), 0, of_level=np.ones(n_levels, dtype=np.intp))
    sizes = tally[1:][present].sum(axis=1)
    pool = np.unique(np.where(sizes < _ROWS_A_LEVEL, -1, present), return_inverse=True)[1]
    counts = _tally(pool, tally[1:][present])
    order = np.argsort(counts[:, 1] / counts.sum(axis=1), kind="stable")
    counts = counts[order]
    # Of very many levels, neighbours are joined first, so that the merging stays quick.
    starts = _filled(counts.sum(axis=1), max(FEWEST_ROWS, counts.sum() / (5 * _FINE_BINS)))
    starts = starts[_distinct(np.add.reduceat(counts, starts))]
    of_level = np.full(n_levels, len(starts))
    of_level[present] = np.searchsorted(starts, np.argsort(order)[pool], "right") - 1
    freedom = len(counts) - 1 + int(missing.sum() >= FEWEST_ROWS)
    return Bins(np.vstack([np.add.reduceat(counts, starts), missing]), freedom, of_level=of_level)


def _filled(sizes: np.ndarray, least: float) -> np.ndarray:
    """Where runs of neighbours start, if each run must reach a least size."""
    starts, held, left = [0], 0.0, sizes.sum()
    for at, size in enumerate(sizes.tolist()):
        if min(held, left) >= least * (1 - 1e-9):
            starts.append(at)
            held = 0.0
        held, left = held + size, left - size
    return np.array(starts)


def _deviance(counts: np.ndarray) -> np.ndarray:
    """Of each bin, about its own rate."""
    return -2 * xlogy(counts, counts / counts.sum(axis=1, keepdims=True)).sum(axis=1)


def _trend(counts: np.ndarray) -> np.ndarray:
    """Where runs start whose rates only rise or only fall or, if that fits clearly better, turn once."""
    sizes = counts.sum(axis=1)
    rates = counts[:, 1] / sizes

    def runs(part: slice, rising: bool) -> np.ndarray:
        return (
            part.start + isotonic_regression(rates[part], weights=sizes[part], increasing=rising).blocks[:-1]
        )

    options = [runs(slice(0, None), rising) for rising in (True, False)]
    deviances = [_deviance(np.add.reduceat(counts, starts)).sum() for starts in options]
    if min(deviances) - _deviance(counts).sum() > _WORTH_A_TURN:
        for turn, rising in product(range(1, len(counts)), (True, False)):
            options.append(np.append(runs(slice(0, turn), rising), runs(slice(turn, None), not rising)))
            deviances.append(_deviance(np.add.reduceat(counts, options[-1])).sum() + _WORTH_A_TURN)
    return options[np.round(deviances, 6).argmin()]


def _distinct(counts: np.ndarray) -> np.ndarray:
    """Where runs start, once the most alike neighbours are merged until few are left and all differ."""
    starts = np.arange(len(counts))
    while len(starts) > 1:
        merged = np.add.reduceat(counts, starts)
        apart = _deviance(merged)
        gains = (_deviance(merged[:-1] + merged[1:]) - apart[:-1] - apart[1:]).round(6)
        if gains.min() >= _WORTH_A_CUT and len(starts) <= _MOST_BINS:
            break
        starts = np.delete(starts, gains.argmin() + 1)
    return starts


def _between(low: float, high: float) -> float:
    """A number of few digits strictly between two values, so that a cut point is nobody's value."""
    rounded = (float(f"{low / 2 + high / 2:.{digits}g}") for digits in range(1, 18))
    return next((cut for cut in rounded if low < cut < high), low)
