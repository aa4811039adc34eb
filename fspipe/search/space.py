"""The subsets that a search may choose, and the ways to reach them."""

import math
from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fspipe.runtime.ties import TIE

Subset = tuple[int, ...]  # ascending numbers below ``Space.n``
_LARGEST_START = 64  # on wide tables, larger random subsets are slow to score and mostly noise


@dataclass(frozen=True, eq=False)
class Space:
    """Subsets of ``n`` units with ``low`` to ``high`` members that cost at most ``max_cost``."""

    n: int
    low: int
    high: int
    prices: np.ndarray | None = (
        None  # (n_units, n_items); an item is paid for once, by whichever unit needs it
    )
    fixed_cost: float = 0.0
    max_cost: float | None = None

    @property
    def count(self) -> int:
        """How many subsets have an allowed size."""
        if self.high - self.low == self.n:
            return 2**self.n
        total, ways = 0, math.comb(self.n, self.low)
        for size in range(self.low, self.high + 1):
            total, ways = total + ways, ways * (self.n - size) // (size + 1)
        return total

    def cost(self, subset: Subset) -> float:
        if self.prices is None or not subset:
            return self.fixed_cost
        return self.fixed_cost + float(self.prices.take(subset, axis=0).max(axis=0).sum())

    def affords(self, subset: Subset) -> bool:
        return self.max_cost is None or self.cost(subset) <= self.max_cost * (1 + TIE)

    def can_complete(self, subset: Subset) -> bool:
        """Whether the subset is still affordable once the cheapest units have filled it to ``low``."""
        if self.max_cost is None or self.prices is None:
            return True
        while len(subset) < self.low:
            totals = np.maximum(self.prices, self.prices[list(subset)].max(axis=0, initial=0.0)).sum(axis=1)
            totals[list(subset)] = np.inf
            subset = toggled(subset, int(totals.argmin()))
        return self.affords(subset)

    def additions(self, subset: Subset) -> list[Subset]:
        """The subset with each unit that it lacks and can afford, in order of names."""
        grown: list[Subset] = []
        start = 0
        for at, stop in enumerate((*subset, self.n)):
            before, after = subset[:at], subset[at:]
            grown += [(*before, unit, *after) for unit in range(start, stop)]
            start = stop + 1
        return grown if self.max_cost is None else list(filter(self.can_complete, grown))

    def removals(self, subset: Subset) -> list[Subset]:
        """The subset without each member, last first, so that a tie keeps the earlier names."""
        return [subset[:at] + subset[at + 1 :] for at in reversed(range(len(subset)))]

    def fill(self, priorities: np.ndarray, sizes: np.ndarray) -> list[Subset]:
        """For each row of priorities, its highest affordable units, as near its size as the limits allow."""
        wanted = np.clip(sizes, max(self.low, 1), self.high).tolist()
        return [self._first(row, size) for row, size in zip(priorities, wanted, strict=True)]

    def random(self, rng: np.random.Generator, count: int) -> list[Subset]:
        """Allowed subsets, of sizes drawn evenly."""
        sizes = rng.integers(self.low, min(self.high, self.low + _LARGEST_START) + 1, count)
        return self.fill(rng.random((count, self.n)), sizes)

    def masks(self, subsets: list[Subset]) -> np.ndarray:
        """(n_subsets, n_units): who is a member."""
        masks = np.zeros((len(subsets), self.n), dtype=bool)
        for mask, subset in zip(masks, subsets, strict=True):
            mask[list(subset)] = True
        return masks

    def _first(self, priorities: np.ndarray, size: int) -> Subset:
        order = np.argsort(-priorities, kind="stable")
        subset = tuple(sorted(order[:size].tolist()))
        if self.affords(subset):
            return subset
        subset = ()
        for unit in order.tolist():
            if len(subset) < size and self.can_complete(toggled(subset, unit)):
                subset = toggled(subset, unit)
        return subset


def toggled(subset: Subset, unit: int) -> Subset:
    """The subset with the unit if it lacks it, and without if it has it."""
    at = bisect(subset, unit)
    if at and subset[at - 1] == unit:
        return subset[: at - 1] + subset[at:]
    return (*subset[:at], unit, *subset[at:])


def outsider(subset: Sequence[int], place: int) -> int:
    """The unit at that place among those that the subset lacks."""
    return place + bisect(range(len(subset)), place, key=lambda at: subset[at] - at)


def difference(one: Subset, other: Subset) -> int:
    """The unit in which two neighbouring subsets differ."""
    return abs(sum(one) - sum(other))
