"""Why a search left a feature out, from the nearest comparison that it made."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from fspipe.data.table import Table
from fspipe.data.target import Target
from fspipe.runtime.errors import counted
from fspipe.runtime.ties import beats
from fspipe.search.archive import Archive, Entry
from fspipe.search.space import Subset, toggled
from fspipe.stages.strength import correlations_with
from fspipe.stages.wrappers.subsets import too_dear, unit_name

_OVERLAPPING = 0.5  # the least correlation, beyond chance, that is worth naming
_MOST_LEVELS = 100  # of a kept categorical; with more, it is too costly to compare


@dataclass
class Overlaps:
    """Names the kept feature that says most of what a dropped one does."""

    table: Table
    kept: np.ndarray

    def clause(self, feature: int) -> str:
        """To append to the feature's reason; empty if no kept feature is close to it."""
        partner, correlation = self._closest
        if not correlation[feature]:
            return ""
        name = self.table.names[partner[feature]]
        return f"; it overlaps with '{name}', which stays (correlation {correlation[feature]:.2f})"

    @cached_property
    def _closest(self) -> tuple[np.ndarray, np.ndarray]:
        table = self.table
        partner, best = np.zeros(table.n_features, dtype=np.intp), np.zeros(table.n_features)
        for j in np.flatnonzero(self.kept).tolist():
            if table.schema.categorical[j] and len(table.schema.levels[j]) > _MOST_LEVELS:
                continue
            found = correlations_with(table, j)
            by_chance = found.df / found.most / np.maximum(table.profile.n_seen - 1, 1)
            closer = (found.explained - by_chance >= _OVERLAPPING**2) & (found.explained > best)
            partner[closer], best[closer] = j, found.explained[closer]
        return partner, np.sqrt(best)


@dataclass
class SearchReasons:
    """Called with a dropped feature's index."""

    table: Table
    archive: Archive
    chosen: Entry
    least_gain: (
        Callable[[Target], float] | None
    )  # None unless the choice may give up score, as ``k: auto`` does
    extra: dict[Subset, float] = field(default_factory=dict)  # scored after the choice

    def unanswered(self) -> list[Subset]:
        """The chosen subset plus each unit that was tried neither beside it nor in place of a member."""
        known, space, subset = self.archive.scores, self.archive.space, self.chosen.subset
        lacking = (unit for unit in range(space.n) if unit not in subset and unit not in self._exchanges)
        grown = (toggled(subset, unit) for unit in lacking)
        return [larger for larger in grown if larger not in known and space.affords(larger)]

    def __call__(self, feature: int) -> str:
        unit = int(self.table.units.of_feature[feature])
        grown = toggled(self.chosen.subset, unit)
        return too_dear(self.archive.space, grown) or self._compared(unit, grown) + self._overlaps.clause(
            feature
        )

    def _compared(self, unit: int, grown: Subset) -> str:
        score = self.archive.scores.get(grown, self.extra.get(grown))
        if score is not None:
            return f"adding it would {self._effect(score)}{self._obstacle(score)}"
        if unit in self._exchanges:
            member, score = self._exchanges[unit]
            return f"using it in place of {unit_name(self.table, member)} would {self._effect(score)}"
        if unit not in self._best_with:
            return f"none of the {counted(self.archive.evaluations, 'subset')} scored had it"
        rival, score = self._best_with[unit]
        return f"the best subset with it, of {counted(len(rival), 'feature')}, would {self._effect(score)}"

    @cached_property
    def _overlaps(self) -> Overlaps:
        return Overlaps(self.table, self.table.units.mask(self.chosen.subset))

    @cached_property
    def _best_with(self) -> dict[int, tuple[Subset, float]]:
        rising = sorted(self.archive.scores.items(), key=lambda pair: pair[1])
        return {unit: pair for pair in rising for unit in pair[0]}

    @cached_property
    def _exchanges(self) -> dict[int, tuple[int, float]]:
        """For each unit that was tried in place of a member: the one that it replaced best, and the score."""
        members, found = set(self.chosen.subset), []
        for subset, score in self.archive.scores.items():
            gone = members.difference(subset)
            if len(subset) == len(members) and len(gone) == 1:
                found.append((score, min(set(subset) - members), min(gone)))
        return {unit: (member, score) for score, unit, member in sorted(found)}

    def _gain(self, score: float) -> float | None:
        """The chosen subset's gain over no features, or that of ``score`` if it is higher. None if it has none."""
        start = self.archive.scores.get((), math.inf)
        return max(score, self.chosen.score) - start if beats(self.chosen.score, start) else None

    def _effect(self, score: float) -> str:
        """What ``score`` is to the chosen subset's, as a share, since a metric's units may mean little."""
        chosen, gain = self.chosen.score, self._gain(score)
        if not math.isfinite(score):
            return f"leave the inner score undefined, where it is now {chosen:.4g}"
        if not (beats(score, chosen) or beats(chosen, score)):
            return "change the inner score by 0%"
        if gain:
            verb = "bring" if score > chosen else "lose"
            return f"{verb} {_percent(abs(score - chosen) / gain)} of the gain over no features"
        verb = "improve" if score > chosen else "worsen"
        if score * chosen > 0:
            return f"{verb} the inner score by {_percent(abs(score / chosen - 1))}"
        return f"{verb} the inner score from {chosen:.3g} to {score:.3g}"

    def _obstacle(self, score: float) -> str:
        """Why a feature that helps was left out all the same."""
        if not beats(score, self.chosen.score):
            return ""
        if len(self.chosen.subset) == self.archive.space.high:
            return f", but there is room for only {counted(self.archive.space.high, 'feature')}"
        needed = None if self.least_gain is None else self.least_gain(self.table.task)
        if needed == 0:
            return ", but the subset is already within a standard error of the best found"
        if needed and score - self.chosen.score <= needed * (self._gain(score) or 0.0):
            return f", below the {_percent(needed)} that a feature must bring"
        return ", but the search ended before it tried that"


def _percent(share: float) -> str:
    return "under 0.01%" if share < 1e-4 else f"{share:.2%}" if share < 0.1 else f"{share:,.0%}"
