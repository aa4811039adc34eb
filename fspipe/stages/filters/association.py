"""The base of the tests of one feature at a time against the target."""

from typing import NamedTuple

import numpy as np
from scipy.special import betainc, betaln, chdtrc

from fspipe.core.context import Context
from fspipe.core.table import Table
from fspipe.kernels.association import Target, associate
from fspipe.stages.cut import Cut, adjust
from fspipe.stages.filters import dependence
from fspipe.stages.filters.summaries import stored_cells, varies
from fspipe.stages.ranking import PValueStage, Ranking

PERFECT = 1e-13  # less unexplained variance than this is rounding


class Association(NamedTuple):
    """Per feature, over the rows in which it has a value. All zeros where either side is constant."""

    strength: np.ndarray  # r squared, eta squared, or chi-squared over n
    tempered: np.ndarray  # the same, less what rare values would add by chance
    feature_df: np.ndarray
    target_df: np.ndarray
    contrast: np.ndarray  # the mean absolute difference between one class's mean and the rest's
    correlation: np.ndarray  # with the amounts, or with the last class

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

    ``against`` replaces the target by other values without gaps, and their number of levels: 0 for amounts.
    """
    y, n_classes = against or (table.y, table.task.n_classes)
    columns, coded, w = table.profile, table.schema.categorical, table.row_weights
    if coded.any():
        columns, coded = columns._replace(squares=columns.squares * varies(table)), coded & varies(table)
    lines, target = np.array(columns), Target.of(y, n_classes, w)
    found = [associate(strip, lines[:, part], coded[part], target) for part, strip in table.strips()]
    return Association(*np.concatenate(found, axis=1))


def counted_rows(table: Table) -> np.ndarray:
    """The n of each feature's statistic: weights count as repeats, unless they average less than 1."""
    return np.maximum(table.profile.weight, table.profile.n_seen)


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


class AssociationStage(PValueStage):
    """A test of each feature alone. A subclass words the association as its own ``statistic``.

    Features rank by their scores or, where gaps or levels make those incomparable, by the evidence in them.
    """

    complexity = "rows x features"

    def prepare(self, table: Table) -> Table:
        """The values to test, such as ranks."""
        return table

    def measure(self, table: Table) -> Association:
        return measure(table)

    def statistic(self, found: Association, table: Table) -> np.ndarray:
        raise NotImplementedError

    def details(self, found: Association, table: Table) -> dict[str, np.ndarray]:
        """More columns for the stage's table."""
        return {}

    def tail(self, found: Association, table: Table) -> np.ndarray:
        """P-values for independent rows: the contingency test for levels against classes, or else F."""
        n = table.profile.n_seen
        if table.task.n_classes and table.schema.categorical.any():
            return np.where(table.schema.categorical, chi2_tail(found, n), f_tail(found, n))
        return f_tail(found, n)

    def rank(self, table: Table, run: Context) -> Ranking:
        tested = self.prepare(table)
        found = self.measure(tested)
        ranking = Ranking(self.statistic(found, tested))
        ranking.priority = np.where(found.df > 0, _priority(ranking.scores, found, tested), -1.0)
        max_p = (self.given_cut() or self.default_cut).max_p
        if not run.final and max_p is None:
            return ranking
        ranking.columns = self.details(found, tested)
        if dependence.is_plain(table):
            ranking.p_values = self.tail(found, tested)
        elif (obstacle := dependence.obstacle(table)) is None:
            ranking.p_values, ranking.notes = dependence.design_p_values(tested), [dependence.describe(table)]
        else:
            ranking.notes = [f"No p-values: {obstacle}."]
            if max_p is not None:
                self._cut_without_p_values(ranking, np.exp(-evidence(found, _kish(tested))), table, max_p)
        return ranking

    def _cut_without_p_values(self, ranking: Ranking, naive: np.ndarray, table: Table, max_p: float) -> None:
        passing = table.units.reduce(adjust(naive, self.correction, table.family), np.fmin) <= max_p
        ranking.cut = Cut(k=int(passing.sum()))
        instead = "The other conditions decide."
        if self.given_cut() in (None, Cut(max_p=max_p)):
            instead = (
                "As many of the best stay as would pass it if rows were independent, which proves nothing."
            )
        ranking.notes = [*ranking.notes, f"max_p cannot be applied. {instead}"]

    def effort(self, table: Table, run: Context) -> float:
        cells = table.n_rows * table.n_features
        if dependence.is_plain(table) or (self.given_cut() or self.default_cut).max_p is None:
            return 1e-4 + 2e-7 * table.n_features + 2e-9 * stored_cells(table)
        return 1e-3 + 3e-8 * cells * max(table.task.n_classes - 1, 1) + 3e-4 * table.schema.categorical.sum()


def _priority(scores: np.ndarray, found: Association, table: Table) -> np.ndarray:
    varying = found.df > 0
    df, n = found.df[varying], table.profile.n_seen[varying]
    if not table.schema.categorical.any() and (df == df[:1]).all() and (n == table.n_rows).all():
        return scores
    return evidence(found, _kish(table))


def _kish(table: Table) -> np.ndarray:
    w = table.row_weights
    return table.profile.weight * (w.sum() / (w @ w))
