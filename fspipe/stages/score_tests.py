"""Score tests of Cox and Poisson regression: what each feature adds to a fitted model, with no fit of its own."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import chdtrc

from fspipe.data.event_targets import EventTarget
from fspipe.data.least_squares import EXPLAINED, inverse_root
from fspipe.data.likelihood import Likelihood
from fspipe.data.table import Table
from fspipe.data.target import Regression, Target
from fspipe.models.penalty_path import TRACE
from fspipe.models.rate_regression import fit_equation

_BLOCK_CELLS = 2**16  # a block's arrays stay in cache
_FEW_LEVELS = 200  # of a fitted categorical; with more, what it explains of other features is not taken out


class ScoreTests(NamedTuple):
    """One value for each feature. Those that were fitted, or that the fitted ones explain, have 0."""

    statistic: np.ndarray  # the textbook chi-squared
    cautious: (
        np.ndarray
    )  # with the larger of two variances: the robust one, and the model's times the dispersion
    df: np.ndarray
    residuals: Table  # the table with the fit's residuals as its target

    @property
    def p_values(self) -> np.ndarray:
        """For independent rows. They hold under overdispersion, and where a feature predicts censoring or exposure."""
        return np.where(self.df > 0, chdtrc(self.df, self.cautious), 1.0)

    @property
    def strength(self) -> np.ndarray:
        """Ranks as the p-values do, even where they round to 0 (Wilson and Hilferty 1931)."""
        df = np.maximum(self.df, 1e-9)
        return np.where(
            self.df > 0, (np.cbrt(self.cautious / df) - 1 + 2 / (9 * df)) * np.sqrt(4.5 * df), -np.inf
        )


def score_tests(table: Table, given: np.ndarray) -> ScoreTests:
    """Test each feature beside those that ``given`` masks."""
    fit, encoding, X = fitted_likelihood(table, given), table.encoding, _encoded(table)
    widths = np.diff(encoding.starts)[encoding.feature]
    Z = _centred_lines(X[:, given[encoding.feature] & (widths <= _FEW_LEVELS)])
    information = fit.information(Z)
    root = inverse_root(information, information.diagonal())
    found = np.zeros((3, X.shape[1]))
    step = max(len(Z), _BLOCK_CELLS // table.n_rows, 1)
    for part in (
        slice(start, start + step) for start in range(0, X.shape[1] * bool(len(fit.sets.ends)), step)
    ):
        x = _centred_lines(X[:, part])
        whole = np.square(x) @ fit.expected
        if len(Z):
            x = x - fit.information(x, Z) @ root @ root.T @ Z
        variance, robust = fit.variances(x), np.square(fit.row_scores(x)).sum(axis=1)
        variance[variance <= EXPLAINED * whole] = 0.0
        found[:, part] = np.square(x @ fit.residuals), variance, robust
    squares, variance, robust = found
    # The levels of a categorical add up as in Pearson's statistic, each with its share of a degree of freedom.
    share = np.where(widths > 1, variance / np.maximum(X.T @ fit.expected, variance + 1e-300), 1.0)
    share, variance = (
        share * ((variance > 0) & ~given[encoding.feature]),
        np.where(variance > 0, variance, np.inf),
    )
    cautious = np.maximum(variance * (fit.dispersion or 1.0), robust)
    sums = encoding.per_feature(np.array([share * squares / variance, share * squares / cautious, share]))
    return ScoreTests(
        sums[0], sums[1], sums[2], table.changed(y=fit.residuals, task=Regression(), weights=None)
    )


def as_rates(table: Table, task: Target) -> Table:
    """The table with each row's events over those expected of it as the target, and those expected as its weight.

    Expected events allow for the follow-up or exposure, and for ``keep`` (LeBlanc and Crowley 1992). A weighted mean
    is then a relative rate, and the weighted residuals are martingale residuals. Their spread and their ranks do
    follow censoring and exposure, so only a method that compares means may use them.
    """
    fit = fitted_likelihood(table, table.schema.keep)
    expected = np.maximum(fit.expected, 1e-6 * fit.expected.mean() or 1.0)
    return table.changed(y=fit.sets.events / expected, weights=expected / expected.mean(), task=task)


def fitted_likelihood(table: Table, given: np.ndarray) -> Likelihood:
    """At the fit of the features that ``given`` masks. They bear an L2 penalty, unless they are in ``keep``."""
    task, fitted = table.task, table.select(given)
    assert isinstance(task, EventTarget)
    sets = task.risk_sets(table.y, table.row_weights)
    if not fitted.n_features:
        return Likelihood(sets, np.zeros(table.n_rows))
    stretch = np.where(fitted.schema.keep[fitted.encoding.feature], TRACE**-0.5, 1.0)
    X = _encoded(fitted) @ sparse.diags_array(stretch)
    return Likelihood(sets, X @ fit_equation(task, sets, X, 1.0)[0])


def _encoded(table: Table) -> Any:
    return table.encoding.transform_sparse(table).tocsc() if table.encodes_sparsely else table.matrix()


def _centred_lines(X: Any) -> np.ndarray:
    """Dense, as (n_columns, n_rows)."""
    lines = X.T.toarray() if sparse.issparse(X) else X.T
    return lines - lines.mean(axis=1, keepdims=True)
