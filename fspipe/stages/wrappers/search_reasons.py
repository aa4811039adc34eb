"""Why a search left a feature out, from the nearest comparison that it made."""

import math
from dataclasses import dataclass, field
from functools import cached_property

from fspipe.data.table import Table
from fspipe.runtime.errors import counted
from fspipe.runtime.ties import beats
from fspipe.search.archive import Archive, Entry
from fspipe.search.space import Subset, toggled
from fspipe.stages.wrappers.subsets import too_dear, unit_name


@dataclass
class SearchReasons:
    """Called with a dropped feature's index."""

    table: Table
    archive: Archive
    chosen: Entry
    enough: str | None  # why the choice gave up score for a smaller subset, as ``k: auto`` may
    extra: dict[Subset, float] = field(default_factory=dict)  # scored after the choice

    def unanswered(self) -> list[Subset]:
        """The chosen subset plus each unit that was tried neither beside it nor in place of a member."""
        known, space, subset = self.archive.scores, self.archive.space, self.chosen.subset
        lacking = (unit for unit in range(space.n) if unit not in subset and unit not in self._exchanges)
        return [
            grown
            for unit in lacking
            if (grown := toggled(subset, unit)) not in known and space.affords(grown)
        ]

    def __call__(self, feature: int) -> str:
        unit = int(self.table.units.of_feature[feature])
        grown = toggled(self.chosen.subset, unit)
        if dear := too_dear(self.archive.space, grown):
            return dear
        if (score := self.archive.scores.get(grown, self.extra.get(grown))) is not None:
            return self._added(score)
        if exchange := self._exchanges.get(unit):
            return f"in place of {unit_name(self.table, exchange[0])} it scores {self._against(exchange[1])}"
        if unit not in self._best_with:
            return f"none of the {counted(self.archive.evaluations, 'subset')} scored had it"
        rival, score = self._best_with[unit]
        return f"the best subset with it, of {counted(len(rival), 'feature')}, scores {self._against(score)}"

    @cached_property
    def _best_with(self) -> dict[int, tuple[Subset, float]]:
        rising = sorted(self.archive.scores.items(), key=lambda pair: pair[1])
        return {unit: pair for pair in rising for unit in pair[0]}

    @cached_property
    def _exchanges(self) -> dict[int, tuple[int, float]]:
        """For each unit that was tried in place of a member: the one that it replaced best, and the score."""
        members, found = set(self.chosen.subset), []
        for subset, score in self.archive.scores.items():
            if len(subset) == len(members) and len(gone := members.difference(subset)) == 1:
                found.append((score, min(set(subset) - members), min(gone)))
        return {unit: (member, score) for score, unit, member in sorted(found)}

    def _added(self, score: float) -> str:
        without, high = self.chosen.score, self.archive.space.high
        if not math.isfinite(score):
            return f"with it the inner score is undefined, and without it {without:.4g}"
        if beats(without, score):
            return f"it takes {without - score:.3g} from the inner score of {without:.4g}"
        if not beats(score, without):
            return f"it adds 0 to the inner score of {without:.4g}"
        gain = f"it adds {score - without:.3g} to the inner score of {without:.4g}"
        if len(self.chosen.subset) == high:
            return f"{gain}, but there is room for only {counted(high, 'feature')}"
        if self.enough:
            return f"{gain}, {self.enough}"
        return f"{gain}, but the search ended before it tried that"

    def _against(self, score: float) -> str:
        return (
            f"{score:.4g} against {self.chosen.score:.4g}" if math.isfinite(score) else "an undefined value"
        )
