"""Each feature's association with the target given the kept features: the partial F test and its kin."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fspipe.data.least_squares import EXPLAINED, inverse_root
from fspipe.data.table import BLOCK_CELLS, Table
from fspipe.stages.adjustment import on_keep, residual_features
from fspipe.stages.strength import Association, measure
from fspipe.stages.summaries import varies

_FEW_LEVELS = 200


class Partial(NamedTuple):
    """Associations given the kept features, and what a test of them must allow for."""

    found: Association
    # The target's variance in the rows where a feature varies, over its variance in all rows. Allowing for it
    # turns the partial F test into Cochran, Mantel and Haenszel's.
    variance: np.ndarray
    evenness: np.ndarray  # Satterthwaite's factor, where that variance differs between a feature's levels


def measure_partial(table: Table) -> Partial:
    """Features that ``keep`` explains wholly, its own included, have no association."""
    fit, w, p = on_keep(table), table.row_weights, table.n_features
    variables = table.task.variables(table.y)
    targets = fit.residuals(variables[:, -1:] if variables.shape[1] == 2 else variables)
    targets = targets[:, targets.any(axis=0)]
    if not targets.size:
        return Partial(Association(*np.zeros((6, p))), np.ones(p), np.ones(p))
    lengths = np.sqrt(w @ targets**2)
    root = inverse_root(targets.T * w @ targets, lengths**2)
    uncorrelated = targets @ root
    relative = w * fit.relative_variance((uncorrelated**2).sum(axis=1))

    features = residual_features(table, discrete=True)
    each = Association(*np.stack([measure(features, (target, 0)) for target in targets.T], axis=1))
    unexplained, variance = (
        _sparse_numbers(table, relative) if table.is_sparse else _numbers(features, relative)
    )
    correlations = each.correlation / np.sqrt(unexplained)
    strength = ((correlations.T * lengths @ root) ** 2).sum(axis=1)
    df, evenness = each.feature_df.max(axis=0) * np.isfinite(unexplained), np.ones(p)
    coded = np.flatnonzero(table.schema.categorical & varies(table) & ~table.schema.keep)
    if len(coded):
        levels = table.memo("levels given keep", lambda: _Levels(table, coded))
        strength[coded], df[coded] = levels.strength(uncorrelated), levels.df
        variance[coded], evenness[coded] = levels.variance(relative)

    tested = (df > 0) & ~table.schema.keep
    tempered = strength * each.tempered.sum(axis=0) / np.maximum(each.strength.sum(axis=0), 1e-300)
    contrast = each.contrast.mean(axis=0)
    found = np.array([strength, tempered, df, np.full(p, root.shape[1]), contrast, correlations[-1]])
    variance = np.where(tested & (variance > EXPLAINED), variance, 1.0)
    return Partial(Association(*found * tested), variance, evenness)


def _numbers(residuals: Table, relative: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The share of each column's variance that ``keep`` leaves, and ``Partial.variance``."""
    columns = residuals.profile
    squares = np.concatenate([relative @ np.fmax(values**2, 0.0) for _, values in residuals.blocks()])
    return np.ones(len(squares)), squares / np.where(columns.squares > 0, columns.squares, np.inf)


def _sparse_numbers(table: Table, relative: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As ``_numbers``, from the raw values. The share is infinite for a column of which nothing is left."""
    fit, columns = on_keep(table), table.profile

    def prepare() -> tuple[sparse.csc_array, np.ndarray]:
        values = sparse.csc_array(table.stored(), copy=True)
        values.data = np.where(
            np.isnan(values.data), columns.mean.repeat(np.diff(values.indptr)), values.data
        )
        return values, fit.residual_squares(values, fit.w)

    values, left = table.memo("sparse given keep", prepare)
    left = np.where((left > EXPLAINED * columns.squares) & (columns.squares > 0), left, np.inf)
    return left / np.maximum(columns.squares, 1e-300), fit.residual_squares(values, relative) / left


class _Levels:
    """What categoricals' levels add to the kept features and to whether the categorical is missing.

    Of very many levels, each is taken on its own, and counts as the share of a degree of freedom that ``keep``
    leaves it. That needs no matrix of levels by levels, and errs on the safe side.
    """

    def __init__(self, table: Table, features: np.ndarray) -> None:
        self.fit = fit = on_keep(table)
        # Code 0 is for missing values.
        codes = np.array([np.nan_to_num(table.column(j), nan=-1) + 1 for j in features], dtype=np.int32)
        sizes = codes.max(axis=1) + 1
        self.starts = sizes.cumsum() - sizes
        cells = (codes + self.starts[:, None]).T.ravel()
        rows = np.arange(0, len(cells) + 1, len(features))
        self.indicators = sparse.csr_array((np.ones(len(cells)), cells, rows)).tocsc()
        self.weight = fit.w @ self.indicators
        left = fit.residual_squares(self.indicators, fit.w)
        self.left = np.where(left > EXPLAINED * self.weight, left, np.inf)
        self.share = np.where(np.isfinite(self.left), self.left / np.maximum(self.weight, 1e-300), 0.0)
        self.share[self.starts] = 0.0
        roots: dict[Any, Any] = {}
        for at in np.flatnonzero(sizes > _FEW_LEVELS):
            weight = self.weight[self.starts[at] : self.starts[at] + sizes[at]]
            roots[at] = sparse.diags_array(np.where(weight > 0, weight, np.inf) ** -0.5, format="csc")[:, 1:]
        few = np.flatnonzero(sizes <= _FEW_LEVELS)
        width = max(1, BLOCK_CELLS // (fit.design.shape[1] * sizes[few].max(initial=1)))
        for start in range(0, len(few), width):
            batch = few[start : start + width]
            columns = np.concatenate([self.starts[at] + np.arange(sizes[at]) for at in batch])
            products = fit.products(self.indicators[:, columns])
            parts = (self.weight[columns], products, fit.solve(products))
            pieces = (np.split(part, sizes[batch].cumsum()[:-1], axis=-1) for part in parts)
            for at, weight, product, slopes in zip(batch, *pieces, strict=True):
                roots[at] = inverse_root(np.diag(weight) - product.T @ slopes, weight)
        self.root = sparse.block_diag([roots[at] for at in range(len(sizes))], format="csr")
        ranks = np.array([roots[at].shape[1] for at in range(len(sizes))])
        self.owner = np.arange(len(features)).repeat(ranks)
        # Whether a value is missing is among the few levels' variables, and is taken out again.
        self.missing = np.where(sizes > _FEW_LEVELS, np.inf, self.left[self.starts])
        self.df = np.where(
            sizes > _FEW_LEVELS, np.add.reduceat(self.share, self.starts), ranks - np.isfinite(self.missing)
        )

    def strength(self, targets: np.ndarray) -> np.ndarray:
        """Pillai's trace, for residual targets that are uncorrelated and of length 1."""
        sums = self.indicators.T @ (targets * self.fit.w[:, None])
        found = np.zeros(len(self.starts))
        np.add.at(found, self.owner, ((self.root.T @ sums) ** 2).sum(axis=1))
        return np.maximum(found - (sums[self.starts] ** 2).sum(axis=1) / self.missing, 0.0)

    def variance(self, relative: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """``Partial.variance`` and ``Partial.evenness``."""
        ratio = self.fit.residual_squares(self.indicators, relative) / self.left
        total, first, second = (np.add.reduceat(self.share * ratio**k, self.starts) for k in range(3))
        return first / np.maximum(total, 1e-300), (first**2 + 1e-300) / (total * second + 1e-300)
