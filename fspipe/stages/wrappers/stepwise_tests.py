"""The classical tests and criteria that compare a model with a larger one."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, fdtrc

from fspipe.core.splits import clusters
from fspipe.data.event_targets import Counts
from fspipe.data.table import Table
from fspipe.data.target import Regression
from fspipe.search.space import Subset
from fspipe.stages.score_tests import fitted_likelihood
from fspipe.stages.summaries import effective_size, varies_encoded

_SEPARATED = 1e-3  # a smaller deviance has no row on the wrong side
_PERFECT = 1e-10  # a smaller share of the variance is rounding


@dataclass
class Evidence:
    """Compares nested models by their training scores: R2, or the mean log-likelihood."""

    criterion: str
    n: float  # the effective number of rows
    least_squares: bool  # scores are R2 and the test is F; otherwise it is the likelihood-ratio test
    df: np.ndarray  # of each unit, in each of the model's equations
    n_outputs: int
    fixed_df: int  # of the intercept and the features in keep
    scale: float  # from a rise in the score to the fall in deviance, unless ``least_squares``

    @classmethod
    def of(cls, table: Table, criterion: str) -> "Evidence":
        df = table.memo("stepwise_df", lambda: _degrees_of_freedom(table))
        fixed = 1 + int(df[table.schema.keep].sum())
        per_unit = table.units.reduce(df, np.add)
        n = _effective_rows(table)
        scale = (
            _count_scale(table, df.sum()) * n / effective_size(table.row_weights)
            if isinstance(table.task, Counts)
            else 2 * n
        )
        return cls(
            criterion, n, isinstance(table.task, Regression), per_unit, table.task.n_outputs, fixed, scale
        )

    def leaves_nothing(self, score: float) -> bool:
        """Whether the fit is perfect, or the classes are separated."""
        return score >= 1 - _PERFECT if self.least_squares else -self.scale * score < _SEPARATED

    def spare(self, subset: Subset) -> float:
        """Residual degrees of freedom."""
        return self.n - self.fixed_df - self.df[list(subset)].sum()

    def weigh(
        self, small: np.ndarray, large: np.ndarray, units: list[int], spare: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each unit, the fall in deviance that it brings, and its p-value or the criterion's rise with it.

        Lower figures favour the unit. ``spare`` is that of the larger model.
        """
        df = self.df[units] * self.n_outputs
        testable = (df > 0) & (spare > 0) & np.isfinite(large + small)
        if not self.least_squares:
            gain = self.scale * (large - small)
        else:
            gain = self.n * np.log(np.maximum(1 - small, _PERFECT) / np.maximum(1 - large, _PERFECT))
        gain = np.where(testable & (gain > 1e-8 * self.n), gain, 0.0)
        if self.criterion != "p_value":
            return gain, df * (2.0 if self.criterion == "aic" else np.log(max(self.n, 2))) - gain
        df, spare = np.maximum(df, 1), np.where(testable, spare, 1)
        if not self.least_squares:
            return gain, chdtrc(df, gain)
        return gain, fdtrc(df, spare, np.expm1(gain / self.n) * spare / df)


def _degrees_of_freedom(table: Table) -> np.ndarray:
    """Of each feature beside an intercept: its columns that vary, less one if they always add up to 1."""
    encoding, df = table.encoding, varies_encoded(table).astype(int)
    for j in np.flatnonzero(table.schema.categorical):
        found = np.unique(np.nan_to_num(table.column(j), nan=-1))
        coded = np.isin(found, encoding.level[encoding.starts[j] : encoding.starts[j + 1]])
        df[j] = coded.sum() - coded.all()
    return df


def _count_scale(table: Table, df: int) -> float:
    """The total exposure over the dispersion, which is that of the full model if the rows can carry it."""
    full = df < table.n_rows / 5
    fit = fitted_likelihood(table, np.full(table.n_features, full) | table.schema.keep)
    return table.row_weights.sum() * (1 - full * df / table.n_rows) / (fit.dispersion or 1.0)


def _effective_rows(table: Table) -> float:
    """Kish's size, divided by how much the target's likeness within clusters inflates a mean's variance."""
    w = table.row_weights
    n, cluster = effective_size(w), clusters(table)
    if cluster is None:
        return float(n)
    y = table.task.columns(table.y)
    residuals = w[:, None] * (y - np.average(y, axis=0, weights=w))
    together = sum(np.square(np.bincount(cluster, column)).sum() for column in residuals.T)
    return float(n / max(1.0, together / np.square(residuals).sum()))
