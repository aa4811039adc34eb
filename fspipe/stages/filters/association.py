"""The base of the tests of one feature at a time against the target."""

import numpy as np

from fspipe.core.context import Context
from fspipe.data.event_targets import EventTarget
from fspipe.data.table import Table
from fspipe.data.target import TASKS, Regression
from fspipe.stages.adjustment import adjusts, on_keep
from fspipe.stages.cut import Cut, adjust
from fspipe.stages.filters import dependence
from fspipe.stages.filters.partial import Partial, measure_partial
from fspipe.stages.ranking import PValueStage, Ranking
from fspipe.stages.score_tests import ScoreTests, as_rates, score_tests
from fspipe.stages.strength import PERFECT, Association, chi2_tail, evidence, f_tail, measure
from fspipe.stages.summaries import effective_size


def counted_rows(table: Table) -> np.ndarray:
    """The n of each feature's statistic: weights count as repeats, unless they average less than 1."""
    return _less_keep(np.maximum(table.profile.weight, table.profile.n_seen), table)


class AssociationStage(PValueStage):
    """A test of each feature alone. A subclass words the association as its own ``statistic``.

    Features rank by their scores or, where missing values or levels make those incomparable, by the evidence in them.
    """

    complexity = "rows x features"

    def prepare(self, table: Table) -> Table:
        """The values to test, such as ranks."""
        return table

    def measure(self, table: Table) -> Association:
        return measure(table)

    def statistic(self, found: Association, table: Table) -> np.ndarray:
        raise NotImplementedError

    def event_statistic(self, tests: ScoreTests, table: Table) -> np.ndarray:
        """For survival and counts. By default ``statistic``, against the residuals."""
        return self.scored(as_rates(table, Regression()))[0].scores

    def details(self, found: Association, table: Table) -> dict[str, np.ndarray]:
        """More columns for the stage's table."""
        return {}

    def tail(self, found: Association, table: Table, n: np.ndarray) -> np.ndarray:
        """P-values for n independent rows: the contingency test for levels against classes, or else F."""
        if table.task.n_classes and table.schema.categorical.any():
            return np.where(table.schema.categorical, chi2_tail(found, n), f_tail(found, n))
        return f_tail(found, n)

    def associate(self, tested: Table) -> Partial:
        """Each feature's association with the target, given the kept features."""
        if adjusts(tested):
            return measure_partial(tested)
        return Partial(self.measure(tested), np.ones(tested.n_features), np.ones(tested.n_features))

    def scored(self, table: Table) -> tuple[Ranking, Partial | ScoreTests]:
        """The ranking without its p-values, and what it rests on."""
        if isinstance(table.task, EventTarget):
            tests = score_tests(table, table.schema.keep)
            return Ranking(self.event_statistic(tests, table), priority=tests.strength), tests
        tested = self.prepare(table)
        partial = self.associate(tested)
        scores = self.statistic(partial.found, tested)
        priority = np.where(partial.found.df > 0, _priority(scores, partial.found, tested), -1.0)
        return Ranking(scores, priority=priority), partial

    def p_values(self, table: Table, partial: Partial | ScoreTests | None = None) -> np.ndarray:
        """Under the table's design. The kept features are not tested."""
        tested = self.prepare(table)
        if isinstance(partial, ScoreTests) or isinstance(table.task, EventTarget):
            tests = partial if isinstance(partial, ScoreTests) else score_tests(table, table.schema.keep)
            p = tests.p_values
            if not dependence.is_plain(tests.residuals):
                p = np.maximum(p, dependence.design_p_values(tests.residuals))
        elif dependence.is_plain(table):
            found, variance, evenness = partial or self.associate(tested)
            n = (_less_keep(tested.profile.n_seen, tested) - 1) * evenness / variance + 1
            p = self.tail(found._replace(feature_df=found.feature_df * evenness), tested, n)
        else:
            p = dependence.design_p_values(tested)
        return np.where(table.schema.keep, np.nan, p)

    def rank(self, table: Table, run: Context) -> Ranking:
        ranking, partial = self.scored(table)
        max_p = (self.given_cut() or self.default_cut).max_p
        if not run.final and max_p is None:
            return ranking
        ranking.columns = self.details(partial.found, table) if isinstance(partial, Partial) else {}
        rows = dependence.rows_to_test(table, run)
        obstacle = dependence.obstacle(rows)
        if obstacle is None:
            ranking.p_values = self.p_values(rows, partial if rows.n_rows == table.n_rows else None)
            ranking.notes = dependence.describe(table, rows)
        else:
            ranking.notes = [f"No p-values: {obstacle}."]
            if max_p is not None:
                naive = (
                    np.exp(-evidence(partial.found, _effective_rows(table)))
                    if isinstance(partial, Partial)
                    else partial.p_values
                )
                self._cut_without_p_values(ranking, naive, table, max_p)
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


class FTestStage(AssociationStage):
    """Scores by the F statistic, which other filters also use as a measure of relevance."""

    tasks = TASKS

    def statistic(self, found: Association, table: Table) -> np.ndarray:
        n, df = counted_rows(table), np.maximum(found.df, 1.0)
        f = found.explained / np.maximum(1 - found.explained, PERFECT) * found.residual_df(n) / df
        return np.where(table.schema.categorical, n * found.strength / df, f) if table.task.n_classes else f

    def event_statistic(self, tests: ScoreTests, table: Table) -> np.ndarray:
        return tests.statistic


def _priority(scores: np.ndarray, found: Association, table: Table) -> np.ndarray:
    varying = found.df > 0
    df, n = found.df[varying], table.profile.n_seen[varying]
    if not table.schema.categorical.any() and (df == df[:1]).all() and (n == table.n_rows).all():
        return scores
    return evidence(found, _effective_rows(table))


def _effective_rows(table: Table) -> np.ndarray:
    w = table.row_weights
    return _less_keep(table.profile.weight / w.sum() * effective_size(w), table)


def _less_keep(n: np.ndarray, table: Table) -> np.ndarray:
    """Numbers of rows, less the degrees of freedom that the kept features take."""
    return np.maximum(n - (on_keep(table).rank - 1), 1.0) if adjusts(table) else n
