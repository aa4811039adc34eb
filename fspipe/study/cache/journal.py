"""A long search's scores, written as it goes, so that running it again catches up at once."""

from collections.abc import Callable, Sequence
from time import perf_counter

import numpy as np

from fspipe.scorers.base import Scorer, Subset
from fspipe.study.cache.entries import Entries, subkey

_PAGE_SECONDS = 1.0  # of scoring: about what an interruption loses
_WORTH_A_SUBSET = 1e-5  # seconds; quicker scores are no quicker to read back


class Journal:
    """Stands in for ``scorer.score``. The search itself runs again, and so rebuilds all its own state.

    A page holds consecutive scores with their subsets' hashes, under the search's key and the number of subsets
    that came before it.
    """

    def __init__(self, scorer: Scorer, entries: Entries, key: Callable[[], str | None]) -> None:
        self.scorer, self.entries, self.key = scorer, entries, key
        self._position = 0  # of the next page, to read or to write
        self._replaying, self._writing = entries.exist(), True
        self._unread = np.empty(0, dtype=np.int64), np.empty((0, len(scorer.splits)))
        self._unwritten: list[tuple[Sequence[Subset], np.ndarray]] = []
        self._seconds = 0.0

    def __call__(self, subsets: Sequence[Subset], base: Subset | None = None) -> np.ndarray:
        if not self._replaying:
            return self._score(subsets, base)
        known = self._replay(subsets)
        if len(known) == len(subsets):
            return known
        self._replaying = False
        return np.concatenate([known, self._score(subsets[len(known) :], base)])

    def _replay(self, subsets: Sequence[Subset]) -> np.ndarray:
        """The scores of as many leading subsets as were written."""
        hashes, scores = self._unread
        while len(hashes) < len(subsets):
            page = self.entries.get(subkey(self.key(), self._position))
            if page is None:
                break
            hashes, scores = np.concatenate([hashes, page[0]]), np.concatenate([scores, page[1]])
            self._position += len(page[0])
        count = min(len(hashes), len(subsets))
        if not np.array_equal(hashes[:count], _hashes(subsets[:count])):
            self._writing, count = False, 0  # this search does not repeat itself
        self._unread = hashes[count:], scores[count:]
        return scores[:count]

    def _score(self, subsets: Sequence[Subset], base: Subset | None) -> np.ndarray:
        started = perf_counter()
        scores = self.scorer.score(subsets, base)
        if self._writing:
            self._seconds += perf_counter() - started
            self._unwritten.append((subsets, scores))
            if self._seconds > _PAGE_SECONDS:
                self._write()
        return scores

    def _write(self) -> None:
        subsets = [subset for batch, _ in self._unwritten for subset in batch]
        self._writing = self._seconds > _WORTH_A_SUBSET * len(subsets)
        if self._writing:
            page = _hashes(subsets), np.concatenate([scores for _, scores in self._unwritten])
            self.entries.put(subkey(self.key(), self._position), page)
        self._position, self._unwritten, self._seconds = self._position + len(subsets), [], 0.0


def _hashes(subsets: Sequence[Subset]) -> np.ndarray:
    return np.fromiter(map(hash, subsets), np.int64, len(subsets))  # of integers: the same in every process
