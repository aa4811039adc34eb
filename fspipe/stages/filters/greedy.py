"""The base of filters that pick one feature at a time, judging each against those already picked."""

from collections.abc import Generator
from typing import ClassVar

import numpy as np

from fspipe.core.context import Context
from fspipe.data.table import Table
from fspipe.runtime.ties import at_least, best_first
from fspipe.stages.cut import Cut
from fspipe.stages.filters.discrete import BinningStage
from fspipe.stages.ranking import Ranking, RankingStage

# Yields every feature's merit: first on its own, then after each picked feature that it is sent.
Merits = Generator[np.ndarray, int, None]


class GreedyStage(BinningStage, RankingStage):
    """A subclass implements ``merits``.

    Merit is what a feature adds to those in ``keep``, and a feature group is picked whole, for its best member.
    A feature's score is its merit when it was picked, or else at the last pick, so ranks follow the order
    of picking and not the scores.

    Parameters
    ----------
    threshold
        Stop when the best merit is below this; 0 goes on while it is above 0.
    """

    default_cut = Cut(k=20, fraction=0.5)
    complexity = "k x rows x features"
    picks_keep: ClassVar[bool] = True  # whether the kept features also count as already picked

    def merits(self, table: Table, run: Context) -> Merits:
        raise NotImplementedError

    def varying(self, table: Table) -> np.ndarray:
        """Per feature: whether the method can tell its rows apart. The others rank last."""
        return self.binned(table)[0].sizes > 1

    def rank(self, table: Table, run: Context) -> Ranking:
        cut = (self.given_cut() or self.default_cut).capped(self.max_k)
        units, useful, merits = table.units, self.varying(table), self.merits(table, run)
        scores = next(merits).copy()
        merit, waiting = scores, useful & ~table.schema.keep
        picked: list[int] = []
        joining = np.flatnonzero(useful & table.schema.keep & self.picks_keep)
        steps = cut.limit(units.count)
        with run.progress.task(self.title, steps) as advance:
            while len(picked) < steps and waiting.any():
                for feature in joining.tolist():
                    merit = merits.send(feature)
                np.copyto(scores, merit, where=waiting)
                best = scores.max(where=waiting, initial=-np.inf)
                if cut.threshold is not None and not cut.reaches(best):
                    break
                unit = units.of_feature[waiting & at_least(scores, best)].min()
                joining = np.flatnonzero(waiting & (units.of_feature == unit))
                waiting[joining] = False
                picked.append(unit)
                advance(1)
        return Ranking(scores, priority=_priority(table, picked, np.where(useful, scores, np.nan)))


def _priority(table: Table, picked: list[int], scores: np.ndarray) -> np.ndarray:
    """``keep``, then the picks in order, then the rest by score, and last those with none."""
    place = np.empty(table.units.count)
    place[best_first(table.units.reduce(scores))] = np.arange(len(place)) + len(picked)
    place[picked] = np.arange(len(picked))
    return table.units.spread(-place, kept=1.0)
