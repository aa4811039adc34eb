"""Correlation-based feature selection."""

import heapq
from collections.abc import Iterator
from functools import cache

import numpy as np

from fspipe.core.context import Context
from fspipe.data.table import Table
from fspipe.runtime.params import Count
from fspipe.runtime.ties import beats, best_first
from fspipe.search.space import Subset
from fspipe.stages.catalog import register
from fspipe.stages.filters.discrete import Binned, BinningStage
from fspipe.stages.selection import Selection


@register("cfs")
class CFS(BinningStage):
    """Correlation-based feature selection (Hall 1999), counted on bins.

    The merit of k features is k r / sqrt(k + k (k - 1) s), where r is their mean symmetrical uncertainty
    with the target and s the mean with each other. A forward best-first search looks for the highest, so the
    method decides how many stay. All is measured given the features in keep. A feature's own score is its
    symmetrical uncertainty with the target. Hall's own discretisation is ``bins: mdl``.

    Parameters
    ----------
    patience
        Stop after extending this many subsets in a row without a new best.
    max_k
        The largest subset to try.

    Attributes
    ----------
    facts_
        ``merit``: that of the chosen subset.

    Examples
    --------
    >>> import numpy as np
    >>> a, b = np.tile([[0, 0, 1, 1], [0, 1, 0, 1]], 5)
    >>> CFS().fit(np.column_stack([a, a, b]), 2 * a + b).get_support().tolist()
    [True, False, True]
    """

    suits = "A compact subset of relevant features that overlap little, without choosing a k."
    complexity = "features kept x rows x features"

    patience: Count = 5
    max_k: Count | None = None

    def select(self, table: Table, run: Context) -> Selection:
        merits = _Merits(table, *self.binned(table))
        best, subset = self._search(merits, run)
        with_each = cache(lambda: merits.of_additions(subset))

        def reason(j: int) -> str:
            merit = with_each()[table.units.of_feature[j]]
            if np.isnan(merit):
                return "all its rows fall in one bin"
            if beats(merit, best):
                return f"the subset is full at max_k = {self.max_k}"
            return f"adding it would take the subset's merit from {best:.4g} to {merit:.4g}"

        return Selection(table.units.mask(subset), reason, merits.relevance, facts={"merit": best})

    def _search(self, merits: "_Merits", run: Context) -> tuple[float, Subset]:
        """The queue holds only the best unseen addition to each subset, and the source of the next."""
        best, stale = 0.0, 0
        chosen: Subset = ()
        queue: list[tuple[float, int, Subset, Iterator[tuple[float, Subset]]]] = []
        seen: set[Subset] = set()

        def offer(source: Iterator[tuple[float, Subset]]) -> tuple[float, Subset]:
            for merit, subset in source:
                if subset not in seen:
                    seen.add(subset)
                    heapq.heappush(queue, (-round(merit, 10), len(subset), subset, source))
                    return merit, subset
            return 0.0, ()

        offer(iter([(best, ())]))
        with run.progress.task(self.title, None) as advance:
            while queue and stale < self.patience:
                *_, parent, siblings = heapq.heappop(queue)
                offer(siblings)
                merit, subset = offer(merits.additions(parent)) if len(parent) != self.max_k else (0.0, ())
                stale += 1
                if beats(merit, best):
                    best, chosen, stale = merit, subset, 0
                advance(1)
        return best, chosen

    def most_kept(self, n_features: int) -> int:
        return min(n_features, self.max_k or 50)


class _Merits:
    """Merit as summed relevance over the root of summed overlap, a feature overlapping itself by 1."""

    def __init__(self, table: Table, features: Binned, y: np.ndarray) -> None:
        self.units, self.features = table.units, features
        self.relevance = features.uncertainty(y)
        self._overlaps: dict[int, np.ndarray] = {}
        self._gain = self.units.reduce(self.relevance, np.add)
        self._own = self.units.reduce((features.entropies > 0).astype(float), np.add)
        for unit in np.flatnonzero(self._own > 1):
            members = np.flatnonzero(self.units.of_feature == unit)
            self._own[unit] = sum(features.uncertainty(features.codes[j], members).sum() for j in members)
        self._own[self._own == 0] = np.nan

    def of_additions(self, subset: Subset) -> np.ndarray:
        """The merit of the subset with each unit added; NaN for its own units and for constants."""
        gain, overlap, with_each = self._sums(subset)
        merits = (gain + self._gain) / np.sqrt(overlap + 2 * self.units.reduce(with_each, np.add) + self._own)
        merits[list(subset)] = np.nan
        return merits

    def additions(self, subset: Subset) -> Iterator[tuple[float, Subset]]:
        """Each subset with one more unit, best first."""
        merits = self.of_additions(subset)
        for unit in best_first(merits)[: np.count_nonzero(merits > 0)]:
            yield float(merits[unit]), tuple(sorted((*subset, int(unit))))

    def _sums(self, subset: Subset) -> tuple[float, float, np.ndarray]:
        members = np.flatnonzero(self.units.mask(subset) & (self.units.of_feature >= 0))
        with_each = np.zeros(len(self.relevance))
        for j in members.tolist():
            if j not in self._overlaps:
                self._overlaps[j] = self.features.uncertainty(self.features.codes[j])
            with_each += self._overlaps[j]
        return float(self.relevance[members].sum()), float(with_each[members].sum()), with_each
