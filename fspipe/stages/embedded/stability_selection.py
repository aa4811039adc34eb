"""Keeping what the lasso chooses again and again in halves of the data."""

import math
import sys
from typing import Any, Literal

import numpy as np

from fspipe.core.context import Context
from fspipe.core.splits import clusters, subsample
from fspipe.data.table import Table
from fspipe.data.target import TASKS
from fspipe.models.penalty_path import PenaltyPath, Problem
from fspipe.runtime.errors import UserError
from fspipe.runtime.params import Count, Positive
from fspipe.runtime.ties import best_first
from fspipe.stages.catalog import register
from fspipe.stages.cut import Cut
from fspipe.stages.embedded.penalty_choice import pass_count, threads_for
from fspipe.stages.embedded.sparse import on_equal_terms
from fspipe.stages.ranking import Ranking, RankingStage

_THRESHOLD = 0.75
_FEWEST_CLUSTERS = 4


@register("stability_selection")
class StabilitySelection(RankingStage):
    """Complementary pairs stability selection (Meinshausen and Buehlmann 2010; Shah and Samworth 2013).

    The rows are split into halves many times, keeping groups and blocks of time whole. In each half a lasso,
    linear or logistic, picks the first ``q`` features to enter. A feature's score is the share of halves that
    picked it, and by default those that reach 0.75 stay.

    The expected number of false selections is then at most c q^2 / p for p features, where c depends on the
    threshold. False means picked no more often than q / p, as noise is if its features are interchangeable;
    a correlated stand-in for a real feature does not count. No bound is stated after a stage that used the
    target, or for a cut that has no threshold above 0.5.

    Parameters
    ----------
    max_false
        The expected number of false selections to allow. It sets q, up to a quarter of the rows.
    q
        How many features each half picks, in place of max_false. Few more than this can stay.
    pairs
        How many times the rows are split.
    bound
        unimodal assumes that how often a noise feature is picked has one peak, which about halves c;
        worst_case assumes nothing.

    Attributes
    ----------
    facts_
        ``q``: how many each half picked. ``max_expected_false``: the bound, or None where none holds.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(100, 50))
    >>> stage = StabilitySelection().fit(X, X[:, 3] - X[:, 7] + X[:, 9] ** 2 / 4)
    >>> stage.get_feature_names_out().tolist(), stage.facts_["max_expected_false"] <= 1
    (['x3', 'x7'], True)
    """

    tasks = TASKS
    kind = "embedded"
    default_cut = Cut(threshold=_THRESHOLD)
    suits = "A short, reproducible list from wide data, with a bound on the number of false selections."
    complexity = "pairs x rows x (features + q^2)"
    passes = 300

    max_false: Positive = 1.0
    q: Count | None = None
    pairs: Count = 50
    bound: Literal["unimodal", "worst_case"] = "unimodal"

    def check(self, table: Table, run: Context) -> None:
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise UserError(
                f"{self.title}: threshold is a share of the halves, from 0 to 1, but it is {self.threshold:g}."
            )
        cluster = clusters(table)
        if cluster is not None and cluster.max() + 1 < _FEWEST_CLUSTERS:
            what = "blocks of time" if table.groups is None else "groups"
            raise UserError(
                f"{self.title} splits whole {what} into halves and needs {_FEWEST_CLUSTERS}, but there are "
                f"{cluster.max() + 1}. Use lasso."
            )

    def most_kept(self, n_features: int) -> int:
        return min(super().most_kept(n_features), self._picks(n_features))

    def rank(self, table: Table, run: Context) -> Ranking:
        units, q = table.units, self._picks(table.units.count, table.n_rows)
        X, encoding = on_equal_terms(table), table.encoding
        unit = units.of_feature[encoding.feature]
        problem = Problem.of(X, table.task.loss(table.y), table.weights, unit < 0)
        cluster = clusters(table)
        whole = table if cluster is None else table.changed(groups=cluster)
        rows = np.arange(table.n_rows)
        with run.progress.task("half-samples", 2 * self.pairs) as advance:

            def pick_in_pair(pair: int) -> list[np.ndarray]:
                half = subsample(whole, table.n_rows // 2, run.rng("stability_selection", pair))
                picks = [_first_to_enter(problem, part, unit, q) for part in (half, np.delete(rows, half))]
                advance(2)
                return picks

            pairs = threads_for(problem, run).map(pick_in_pair, range(self.pairs))
        halves = [picks for pair in pairs for picks in pair]
        picked = np.concatenate(halves)
        share = np.bincount(picked, minlength=units.count) / len(halves)
        # Among features picked equally often, those picked as the stronger come first.
        places = np.concatenate([q - np.arange(len(picks)) for picks in halves])
        lead = np.bincount(picked, places, units.count) / (q + 1) / len(halves) ** 2
        facts, note = self._claim(table, q)
        return Ranking(
            units.spread(share, 1.0), priority=units.spread(share + lead, 2.0), facts=facts, notes=[note]
        )

    def _level(self) -> float:
        """The share that a feature must reach; 0 if the cut has no threshold."""
        return (self.given_cut() or self.default_cut).threshold or 0.0

    def _picks(self, count: int, n_rows: int = sys.maxsize) -> int:
        """q: as given, or the most that keeps the bound, or enough to rank the number that the cut asks for."""
        if self.q is not None:
            return min(self.q, count)
        level = self._level() if self._level() > 0.5 else _THRESHOLD
        # Past half as many features as a half has rows, its lasso is close to interpolating.
        most = min(
            count // 2, n_rows // 4, math.isqrt(int(self.max_false * count / self._factor(level, 0.0)))
        )
        allowed = (q for q in range(most, 1, -1) if self._expected_false(q, count, level) <= self.max_false)
        wanted = 0 if self.threshold is not None or not self.given_cut() else super().most_kept(count)
        return max(next(allowed, 1), wanted)

    def _expected_false(self, q: int, count: int, level: float) -> float:
        return self._factor(level, q / count) * q * q / count

    def _factor(self, level: float, rate: float) -> float:
        """c in the bound, by Shah and Samworth's first theorem or, where it applies, their second."""
        step = 1 / (2 * self.pairs)
        level = math.ceil(round(level / step, 9)) * step  # the least share that passes
        lowest = 0.5 + max(step, min(rate**2, step + 0.75 * rate**2))
        if self.bound == "worst_case" or rate > 3**-0.5 or level <= lowest + 1e-9:
            return 1 / (2 * level - 1)
        if level <= 0.75:
            return 1 / (2 * (2 * level - 1 - step))
        return 4 * (1 - level + step) / (1 + 2 * step)

    def _claim(self, table: Table, q: int) -> tuple[dict[str, Any], str]:
        facts: dict[str, Any] = {"q": q, "max_expected_false": None}
        if table.family is not None:
            return facts, "No bound on false selections holds, since an earlier stage used the target."
        if self._level() <= 0.5:
            return facts, "No bound on false selections holds without a threshold above 0.5."
        facts["max_expected_false"] = bound = self._expected_false(q, table.units.count, self._level())
        return facts, (
            f"Each half picked up to {q:,} of {table.units.count:,}. By the {self.bound.replace('_', '-')} "
            f"bound, the expected number of false selections is at most {bound:.2g}."
        )


def _first_to_enter(problem: Problem, rows: np.ndarray, unit: np.ndarray, q: int) -> np.ndarray:
    """Up to q units that the lasso takes first in these rows, those with larger coefficients first."""
    if not len(rows):
        return rows
    path = PenaltyPath(problem, rows)
    pass_count(path, path.grid(), unit, q)
    columns, outputs = path.coef.nonzero()
    sizes = np.bincount(unit[columns] + 1, np.abs(path.coef[columns, outputs]))[1:]
    inside = np.flatnonzero(sizes)
    return inside[best_first(sizes[inside])[:q]]
