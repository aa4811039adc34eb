"""How strongly each feature goes with the target, and how rare that is among independent rows."""

from typing import NamedTuple

import numpy as np
from scipy.special import betainc, betaln, chdtrc

from fspipe.data.table import Table
from fspipe.kernels.statistics.association import TargetVariables, associate
from fspipe.stages.summaries import varies

PERFECT = 1e-13  # less unexplained variance than this is rounding


class Association(NamedTuple):
    """Per feature, over the rows in which it has a value. All zeros where either side is constant."""

    strength: np.ndarray  # r squared, eta squared, or chi-squared over n
    tempered: np.ndarray  # the same, less what rare values would add by chance
    feature_df: np.ndarray
    target_df: np.ndarray
    contrast: np.ndarray  # the mean absolute difference between one class's mean and the rest's
    correlation: np.ndarray  # with a numeric target, or with the last class

    @property
    def df(self) -> np.ndarray:
        return self.feature_df * self.target_df

    @property
    def most(self) -> np.ndarray:
        """The strength of a perfect association."""
        return np.maximum(np.minimum(self.feature_df, self.target_df), 1.0)

    @property
    def explained(self) -> np.ndarray:
        """The strength, from 0 to 1."""
        return np.minimum(self.strength / self.most, 1.0)

    def residual_df(self, n: np.ndarray) -> np.ndarray:
        return np.maximum(self.most * (n - 1) - self.df, 0.0)


def measure(table: Table, against: tuple[np.ndarray, int] | None = None) -> Association:
    """Each feature's association with the target. Free text has none.

    ``against`` replaces the target by complete values, and their number of levels: 0 for numeric ones.
    """
    y, n_classes = against or (table.y, table.task.n_classes)
    columns, coded, w = table.profile, table.schema.categorical, table.row_weights
    if coded.any():
        columns, coded = columns._replace(squares=columns.squares * varies(table)), coded & varies(table)
    moments, target = np.array(columns), TargetVariables.of(y, n_classes, w)
    found = [associate(strip, moments[:, part], coded[part], target) for part, strip in table.strips()]
    return Association(*np.concatenate(found, axis=1))


def correlations_with(table: Table, feature: int) -> Association:
    """Each feature's association with one of them, whose missing values are its mean, or one more level."""
    x = table.column(feature)
    if not table.schema.categorical[feature]:
        return measure(table, (np.where(np.isnan(x), table.profile.mean[feature], x), 0))
    levels, codes = np.unique(x, return_inverse=True)
    return measure(table, (codes, len(levels)))


def f_tail(found: Association, n: np.ndarray) -> np.ndarray:
    """P-values of the F test."""
    residual = found.residual_df(n)
    p = betainc(residual / 2, found.df / 2, np.maximum(1 - found.tempered / found.most, PERFECT))
    return np.where(residual * found.df > 0, p, 1.0)


def chi2_tail(found: Association, n: np.ndarray) -> np.ndarray:
    """P-values of n times the strength, as a chi-squared variable."""
    return np.where(found.df > 0, chdtrc(found.df, n * found.tempered), 1.0)


def evidence(found: Association, n: np.ndarray) -> np.ndarray:
    """-log p of the F test (Pillai's, for levels against classes), finite however small p is."""
    residual = found.residual_df(n)
    testable = residual * found.df > 0
    a, b = np.where(testable, residual / 2, 1.0), np.where(testable, found.df / 2, 1.0)
    x = np.where(testable, np.maximum(1 - found.explained, PERFECT), 1.0)
    p = betainc(a, b, x)
    log_p, far = np.log(np.maximum(p, 1e-290)), p < 1e-290
    if far.any():  # out there, the tail's series is all but geometric
        a, b, x = a[far], b[far], x[far]
        log_p[far] = a * np.log(x) + b * np.log1p(-x) - betaln(a, b) - np.log(a * (1 - x * (a + b) / (a + 1)))
    return -log_p
