"""What a search has seen: every score, the best subset of each size, and the best for each cost."""

import math
from bisect import bisect_left, bisect_right
from typing import NamedTuple

import numpy as np

from fspipe.runtime.ties import TIE, beats
from fspipe.search.space import Space, Subset


class Entry(NamedTuple):
    subset: Subset
    score: float
    folds: np.ndarray
    cost: float

    def displaces(self, other: "Entry") -> bool:
        """Whether this has the higher score or, in a tie, fewer units or else the earlier names."""
        if beats(other.score, self.score):
            return False
        smaller = (len(self.subset), self.subset) < (len(other.subset), other.subset)
        return smaller or beats(self.score, other.score)


class Archive:
    """Subsets over the cost limit, or with an undefined score, are remembered but lead nothing.

    A search that never repeats itself may set a ``capacity``, beyond which scores are not remembered.
    """

    def __init__(self, space: Space, capacity: float = math.inf) -> None:
        self.space, self.capacity = space, capacity
        self.scores: dict[Subset, float] = {}  # in the order of scoring
        self.evaluations = 0
        self.front: list[Entry] = []  # by rising cost and rising score; empty without costs
        self._leaders: dict[int, Entry] = {}
        self._bars = [-math.inf] * (space.n + 1)  # for each size, a score too low to tie with its leader

    @property
    def path(self) -> list[Entry]:
        """The best subset of each size, smallest first."""
        return [self._leaders[size] for size in sorted(self._leaders)]

    def add(self, subsets: list[Subset], folds: np.ndarray) -> list[float]:
        """Record new subsets with their scores in each fold, and return their means."""
        means = (folds.sum(axis=1) / folds.shape[1]).tolist()
        if not math.isfinite(sum(means)):
            means = [mean if math.isfinite(mean) else -math.inf for mean in means]
        if len(self.scores) < self.capacity:
            self.scores.update(zip(subsets, means, strict=True))
        self.evaluations += len(subsets)
        priced = self.space.prices is not None
        alike = not priced and len(set(map(len, subsets))) == 1
        for at in sorted(range(len(means)), key=means.__getitem__, reverse=True):
            subset, mean = subsets[at], means[at]
            if alike and mean <= self._bars[len(subset)]:
                break
            if mean > (-math.inf if priced else self._bars[len(subset)]) and self.space.affords(subset):
                entry = Entry(subset, mean, folds[at].copy(), self.space.cost(subset))
                self._offer_leader(entry)
                if priced and len(subset) <= self.space.high:
                    self._offer_front(entry)
        return means

    def _offer_leader(self, entry: Entry) -> None:
        size = len(entry.subset)
        if size not in self._leaders or entry.displaces(self._leaders[size]):
            self._leaders[size] = entry
            self._bars[size] = math.nextafter(entry.score - TIE * abs(entry.score), -math.inf)

    def _offer_front(self, entry: Entry) -> None:
        front = self.front
        stop = bisect_right(front, entry.cost, key=lambda other: other.cost)
        if stop:
            rival = front[stop - 1]
            if not (entry.displaces(rival) if rival.cost == entry.cost else beats(entry.score, rival.score)):
                return
        while stop < len(front) and not beats(front[stop].score, entry.score):
            stop += 1
        front[bisect_left(front, entry.cost, key=lambda other: other.cost) : stop] = [entry]
