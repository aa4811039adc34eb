"""Running a search: the cache, the budgets and the progress."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from time import monotonic

import numpy as np

from fspipe.search.archive import Archive
from fspipe.search.protocol import Batch, Search
from fspipe.search.space import Subset

Score = Callable[[list[Subset], Subset | None], np.ndarray]  # subsets and their base -> (n_subsets, n_folds)
_MOST_IDLE = 1000  # batches in a row with nothing new, after which an endless search has run dry


@dataclass
class Driver:
    """Scores what searches ask for, each distinct subset once, until they end or a budget does."""

    archive: Archive
    score: Score
    max_seconds: float | None = None
    chunk: int = 4096  # subsets to score between looks at the clock and reports of progress
    advance: Callable[[int], None] = lambda steps: None
    stopped_by: str | None = None  # the budget that cut a search short
    _started: float = field(default_factory=monotonic)

    def run(self, search: Search, max_evaluations: int | None = None) -> None:
        """``max_evaluations`` counts everything in the archive, so that searches can follow each other."""
        limit = math.inf if max_evaluations is None else max_evaluations
        idle = 0
        try:
            asked = next(search)
            while idle < _MOST_IDLE:
                if not isinstance(asked, Batch):
                    asked = Batch([tuple(sorted(set(map(int, subset)))) for subset in asked])
                before = self.archive.evaluations
                scores = self._answer(asked, limit)
                if scores is None:
                    break
                idle = idle + 1 if self.archive.evaluations == before else 0
                asked = search.send(scores)
        except StopIteration:
            pass
        finally:
            search.close()

    def _answer(self, batch: Batch, limit: float) -> np.ndarray | None:
        known = self.archive.scores
        answers = {subset: known.get(subset) for subset in batch.subsets}
        new = [subset for subset, score in answers.items() if score is None]
        while new:
            room = min(self.chunk, limit - self.archive.evaluations)
            if room <= 0 or self._out_of_time():
                self.stopped_by = "max_seconds" if room > 0 else "max_evaluations"
                return None
            part, new = new[: int(room)], new[int(room) :]
            answers.update(zip(part, self.archive.add(part, self.score(part, batch.base)), strict=True))
            self.advance(len(part))
        return np.array([answers[subset] for subset in batch.subsets])

    def _out_of_time(self) -> bool:
        # However short the time, there has to be something to choose from besides the empty subset.
        started = self.archive.evaluations > 1
        return self.max_seconds is not None and started and monotonic() - self._started > self.max_seconds
