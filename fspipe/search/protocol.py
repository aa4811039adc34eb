"""What a search is: a generator that yields batches of subsets and is sent their mean scores."""

import math
from collections.abc import Generator, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fspipe.runtime.ties import at_least, beats, best_first
from fspipe.search.space import Subset


class Batch(NamedTuple):
    """Subsets to score. Naming a ``base`` from which each differs by one unit lets a scorer go faster."""

    subsets: list[Subset]
    base: Subset | None = None


# In place of a Batch, a search may yield any collections of unit numbers. An undefined score comes as -inf.
Search = Generator[Batch | Iterable[Iterable[int]], np.ndarray, None]


def only(subset: Subset) -> Search:
    """The search of one subset."""
    yield Batch([subset])


def winner(subsets: list[Subset], scores: np.ndarray) -> tuple[Subset, float]:
    """The best subset and its score. Of those that tie, the first."""
    best = int(at_least(scores, scores.max()).argmax())
    return subsets[best], float(scores[best])


def ranked(scores: dict[Subset, float]) -> list[Subset]:
    """From best to worst. Of those that tie, the smallest and then the earliest by name comes first."""
    subsets = sorted(scores, key=lambda subset: (len(subset), subset))
    return [subsets[at] for at in best_first(np.array([scores[subset] for subset in subsets])).tolist()]


@dataclass
class Patience:
    """Counts the rounds since the best score last rose."""

    limit: int | None
    share: float = 0.0  # a rise counts once it exceeds this share of the gain since the first round
    _first: float | None = None
    _mark: float = -math.inf
    _waited: int = 0

    def spent(self, score: float) -> bool:
        """Take a round's best score, and say whether it is time to stop."""
        if self._first is None and score > -math.inf:
            self._first = score
        if beats(score, self._mark) and score - self._mark > self.share * (score - (self._first or 0.0)):
            self._mark, self._waited = score, 0
        else:
            self._waited += 1
        return self.limit is not None and self._waited >= self.limit
