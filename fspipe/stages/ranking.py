"""Stages that score each feature and leave the rest to the shared cut rule."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from fspipe.core.context import Context
from fspipe.data.table import Table
from fspipe.runtime.params import Count, Fraction
from fspipe.stages.base import Stage
from fspipe.stages.cut import Correction, Cut, adjust
from fspipe.stages.selection import Selection


@dataclass
class Ranking:
    """Scores, higher being better, with whatever else the method knows. Fields are as in Selection."""

    scores: np.ndarray
    p_values: np.ndarray | None = None
    priority: np.ndarray | None = None
    cut: Cut | None = None  # replaces ``default_cut`` where that depends on the data
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)
    tables: Mapping[str, Sequence[Mapping[str, Any]]] = field(default_factory=dict)
    facts: Mapping[str, Any] = field(default_factory=dict)
    notes: Sequence[str] = ()


class RankingStage(Stage):
    """A subclass implements ``rank``, and states the cut that applies when the user gives none.

    Parameters
    ----------
    k
        Keep this many of the best features.
    fraction
        Keep this share of the features, rounded up.
    threshold
        Keep features whose score reaches this; 0 keeps those above 0.
    max_k
        A cap on however many the cut keeps. The best stay.
    """

    default_cut: ClassVar[Cut] = Cut(fraction=0.5)

    k: Count | None = None
    fraction: Fraction | None = None
    threshold: float | None = None
    max_k: Count | None = None

    def rank(self, table: Table, run: Context) -> Ranking | np.ndarray:
        """One score for each feature of the table, those in ``keep`` included."""
        raise NotImplementedError

    def given_cut(self) -> Cut | None:
        """The user's cut, if any part of one was given."""
        cut = Cut(self.k, self.fraction, self.threshold, getattr(self, "max_p", None))
        return None if cut == Cut() else cut

    def most_kept(self, n_features: int) -> int:
        return (self.given_cut() or self.default_cut).capped(self.max_k).limit(n_features)

    def select(self, table: Table, run: Context) -> Selection:
        """Where only the subset is read, a count that leaves room for every feature needs no ranking."""
        given = self.given_cut()
        counts_only = given is not None and given == Cut(given.k, given.fraction)
        if run.subset_only and counts_only and self.most_kept(table.units.count) == table.units.count:
            return Selection(np.ones(table.n_features, dtype=bool))
        found = self.rank(table, run)
        ranking = found if isinstance(found, Ranking) else Ranking(np.asarray(found, dtype=float))
        cut = given or ranking.cut or self.default_cut
        if ranking.p_values is None and cut == Cut(max_p=cut.max_p):
            cut = ranking.cut or RankingStage.default_cut  # max_p alone would keep everything
        p_adjusted = None
        if ranking.p_values is not None:
            p_adjusted = adjust(ranking.p_values, getattr(self, "correction", "fdr_bh"), table.family)
        priority = ranking.scores if ranking.priority is None else ranking.priority
        kept, reason = cut.capped(self.max_k).apply(table.units, ranking.scores, priority, p_adjusted)
        return Selection(
            kept, reason, ranking.scores, ranking.priority, ranking.p_values, p_adjusted,
            ranking.columns, ranking.tables, ranking.facts, [*ranking.notes, *surplus_note(self.k, table)],
        )  # fmt: skip


class PValueStage(RankingStage):
    """A ranking whose ``rank`` also returns p-values.

    Parameters
    ----------
    max_p
        Keep features whose adjusted p-value is at most this.
    correction
        fdr_bh (Benjamini-Hochberg), holm or none, over all features that reached the first stage to use
        the target.
    """

    default_cut = Cut(max_p=0.05)

    max_p: Fraction | None = None
    correction: Correction = "fdr_bh"


def surplus_note(k: object, table: Table) -> list[str]:
    """Says so if ``k`` asks for more features than reached the stage."""
    if isinstance(k, int | np.integer) and k > table.units.count:
        return [f"k is {k:,}, but only {table.units.count:,} reached the stage, so k drops none."]
    return []
