"""The subset that a fitted chain would give at any size."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fspipe.data.schema import Units
from fspipe.runtime.ties import best_first
from fspipe.stages.selection import Step


@dataclass
class Path:
    """A chain's units from best to worst, and the subsets that its search found best for their size."""

    units: Units
    order: np.ndarray  # without the units that a stage dropped regardless of the target, such as constants
    subsets: dict[int, np.ndarray]

    @classmethod
    def of(cls, steps: Sequence[Step], units: Units, uses_target: Sequence[bool]) -> "Path | None":
        """From any rankings, penalty paths and searches. None if no stage said which features are better."""
        order, dropped, ranked = np.arange(units.count), list[np.ndarray](), False
        subsets: dict[int, np.ndarray] = {}
        for step, informed in zip(steps, uses_target, strict=True):
            found, unit = step.selection, units.of_feature[step.entered]
            entered, kept = np.unique(unit[unit >= 0]), unit[found.kept]
            if informed and found.subsets:
                subsets = {len(subset): entered[list(subset)] for subset in found.subsets}
                first = np.full(units.count, np.inf)  # the smallest size at which each unit is in
                for size in sorted(subsets, reverse=True):
                    first[subsets[size]] = size
                order, ranked = order[np.argsort(first[order], kind="stable")], True
            elif informed and found.merit is not None:
                merit = np.full(units.count, -np.inf)
                np.fmax.at(merit, unit[unit >= 0], found.merit[unit >= 0])
                order, subsets, ranked = order[best_first(merit[order])], {}, True
            elif not found.kept.all():
                subsets = {}
            stays = np.isin(order, kept)
            if informed:
                dropped.insert(0, order[~stays])
            order = order[stays]
        return (
            cls(units, np.concatenate([order, *dropped]), subsets | {len(order): order}) if ranked else None
        )

    def subset_at(self, k: int) -> np.ndarray:
        """The mask of the best ``k`` units and ``keep``; of all the units that there are, if fewer."""
        return self.units.mask(self.subsets.get(k, self.order[:k]))

    @property
    def ranks(self) -> np.ndarray:
        """Per feature: its unit's place from 1, 0 for ``keep``, and NaN if it is in no subset."""
        rank = np.full(self.units.count, np.nan)
        rank[self.order] = np.arange(1, len(self.order) + 1)
        return self.units.spread(rank, 0.0)
