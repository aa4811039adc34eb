"""Score tests of Cox and Poisson regression: what each feature adds to a fitted model, with no fit of its own."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import chdtrc, erfc

from fspipe.data.event_targets import EventTarget
from fspipe.data.least_squares import EXPLAINED, inverse_root
from fspipe.data.likelihood import Likelihood
from fspipe.data.table import Table
from fspipe.data.target import Regression, Target
from fspipe.models.penalty_path import TRACE
from fspipe.models.rate_regression import fit_equation

_BLOCK_CELLS = 2**16  # a block's arrays stay in cache
_EXACT_LEVELS = 4  # a categorical with more is tested from its levels' sums alone
_FEW_LEVELS = 200  # of a fitted categorical; with more, what it explains of other features is not taken out


class ScoreTests(NamedTuple):
    """One value for each feature. Those that were fitted, or that the fitted ones explain, have 0."""

    statistic: np.ndarray  # the textbook chi-squared, over its degrees of freedom
    cautious: (
        np.ndarray
    )  # with the larger of two variances: the robust one, and the model's times the dispersion
    df: np.ndarray
    residuals: Table  # the table with the fit's residuals as its target

    @property
    def p_values(self) -> np.ndarray:
        """For independent rows. They hold under overdispersion, and where a feature predicts censoring or exposure."""
        p, levels = erfc(np.sqrt(self.cautious / 2)), (self.df > 0) & (self.df != 1)
        p[levels] = chdtrc(self.df[levels], self.cautious[levels])  # the same for one, but far slower
        return p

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
    widths, is_given = np.diff(encoding.starts)[encoding.feature], given[encoding.feature]
    rough = (widths > _EXACT_LEVELS) | table.is_sparse
    found = np.zeros((3, len(rough)))
    if len(fit.sets.ends):  # there are events
        fitted = _centred_lines(X[:, is_given & (widths <= _FEW_LEVELS)])
        found[:, ~rough] = _scores(fit, X[:, ~rough] if rough.any() else X, fitted)
        found[:, rough] = _rough_scores(fit, sparse.csc_array(X[:, rough]))
    squares, variance, robust = found
    tested = (variance > 0) & ~is_given
    variance[~tested] = np.inf
    cautious = np.maximum(variance * (fit.dispersion or 1.0), robust)
    # The levels of a categorical add up as in Pearson's statistic, each with its share of a degree of freedom.
    df, levels = tested.astype(float), tested & (widths > 1)
    df[levels] = variance[levels] / (X.T @ fit.expected)[levels]
    statistic, cautious, df = encoding.per_feature(
        df * np.array([squares / variance, squares / cautious, tested])
    )
    statistic /= np.maximum(df, 1e-9)
    for j in np.flatnonzero((np.diff(encoding.starts) > _EXACT_LEVELS) & (df > 0)):
        cautious[j], df[j] = _agreement(fit, encoding.places(table.column(j), j))
    residuals = table.changed(y=fit.residuals, task=Regression(), weights=None)
    return ScoreTests(statistic, cautious, df, residuals)


def _scores(fit: Likelihood, X: Any, fitted: np.ndarray) -> np.ndarray:
    """Of what ``fitted`` leaves of each column: the squared score, the model's variance and the robust one."""
    found = np.zeros((3, X.shape[1]))
    information = fit.information(fitted)
    root = inverse_root(information, information.diagonal())
    step = max(len(fitted), _BLOCK_CELLS // X.shape[0], 1)
    for start in range(0, X.shape[1], step):
        x = _centred_lines(X[:, start : start + step])
        whole = np.square(x) @ fit.expected
        if len(fitted):
            x = x - fit.information(x, fitted) @ root @ root.T @ fitted
        squares, variance, robust = found[:, start : start + step]
        squares[:], variance[:] = np.square(x @ fit.residuals), fit.variances(x)
        variance[variance <= EXPLAINED * whole] = 0.0
        notable = (
            squares > variance * fit.dispersion
        )  # the others are far from significant under any variance
        robust[notable] = np.square(fit.row_scores(x[notable])).sum(axis=1)
    return found


def _rough_scores(fit: Likelihood, X: sparse.csc_array) -> np.ndarray:
    """As ``_scores``, from the cells that are not 0. Only the means are taken out, which errs on the safe side."""
    means, squares, errors = fit.expected @ X / fit.expected.sum(), X.power(2), np.square(fit.residuals)
    whole = fit.expected @ squares
    variance = whole - means**2 * fit.expected.sum()
    robust = errors @ squares - 2 * means * (errors @ X) + means**2 * errors.sum()
    return np.array([np.square(fit.residuals @ X), variance * (variance > EXPLAINED * whole), robust])


def _agreement(fit: Likelihood, levels: np.ndarray) -> tuple[float, float]:
    """A chi-squared and its degrees of freedom, for whether the residuals of rows that share a level agree.

    Small levels have no robust variance of their own. The products of different rows' residuals need none, since
    their mean is 0 however dispersed the rows are (Lin 1997). Satterthwaite's rule gives their distribution.
    """
    sums, squares, fourths = (np.bincount(levels, fit.residuals**power) for power in (1, 2, 4))
    sizes = np.bincount(levels, fit.sets.exposure)  # not the expected events, which follow the durations
    weights = 1 / (sizes + sizes.mean())
    scales = weights * np.sqrt(np.maximum(squares**2 - fourths, 0.0))
    if not scales.any():
        return 0.0, 0.0
    unit = scales @ scales / scales.sum()
    return max(weights @ (sums**2 - squares) + scales.sum(), 0.0) / unit, scales.sum() / unit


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
