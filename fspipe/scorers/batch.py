"""Subsets of units as runs of matrix columns, ordered so that neighbouring subsets start alike."""

from collections.abc import Sequence
from itertools import accumulate, chain, pairwise

import numpy as np

from fspipe.data.table import Table
from fspipe.kernels.linear.subset_fits import shared_prefixes
from fspipe.scorers.base import Subset


class ColumnSets:
    """Subset s is ``columns[starts[s]:starts[s + 1]]``, never empty.

    Its first ``shared[s]`` columns are those of the subset before it, so work on them can be reused.
    """

    def __init__(self, columns: np.ndarray, starts: np.ndarray) -> None:
        self.columns, self.starts = columns, starts
        self.shared = shared_prefixes(columns, starts)

    def __len__(self) -> int:
        return len(self.shared)

    def __getitem__(self, s: int) -> np.ndarray:
        return self.columns[self.starts[s] : self.starts[s + 1]]

    def alike_together(self) -> tuple["ColumnSets", np.ndarray]:
        """The subsets reordered to share longer starts, commonest columns first; and where each one went."""
        by_use = np.argsort(-np.bincount(self.columns), kind="stable")
        ranks = np.argsort(by_use)[self.columns].tolist()
        ranked = [sorted(ranks[start:end]) for start, end in pairwise(self.starts.tolist())]
        order = sorted(range(len(ranked)), key=ranked.__getitem__)
        columns = by_use[list(chain.from_iterable(ranked[s] for s in order))]
        return ColumnSets(columns, np.append(0, np.diff(self.starts)[order].cumsum())), np.argsort(order)

    def reduce(self, values: np.ndarray, how: np.ufunc = np.add) -> np.ndarray:
        """Combine values that lie like ``columns``, along the last axis, into one a subset."""
        return how.reduceat(values, self.starts[:-1], axis=-1)


class Layout:
    """Which columns of a table's encoded matrix belong to each unit, and which to ``keep``."""

    def __init__(self, table: Table) -> None:
        self.plain = table.units.count == len(table.encoding.feature)  # unit j is column j
        self.n_kept, self._order = 0, np.arange(table.units.count)
        if not self.plain:
            # keep is one more unit here, numbered 0.
            owner = table.units.of_feature[table.encoding.feature] + 1
            self._order, self._widths = np.argsort(owner, kind="stable"), np.bincount(owner)
            self._firsts = np.cumsum(self._widths) - self._widths
            self.n_kept = int(self._widths[0])

    def width(self, size: int) -> int:
        """About how many columns a subset of ``size`` units has."""
        if self.plain:
            return size
        return self.n_kept + size * (len(self._order) - self.n_kept) // max(1, len(self._widths) - 1)

    def columns(self, subset: Subset) -> np.ndarray:
        return self._expand(np.array(subset, dtype=np.intp), np.array([0, len(subset)]))[0]

    def batch(self, subsets: Sequence[Subset], base: Subset | None) -> ColumnSets:
        """With ``base``, the subsets all add a unit to it or all remove one."""
        if base is None:
            units = np.fromiter(chain.from_iterable(subsets), np.intp)
            starts = np.fromiter(accumulate(map(len, subsets), initial=0), np.intp)
        else:
            grid = _steps(subsets, base)
            units, starts = grid.ravel(), np.arange(len(grid) + 1) * grid.shape[1]
        return ColumnSets(*self._expand(units, starts))

    def _expand(self, units: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.plain:
            return self._order[units], starts
        owners = np.insert(units + 1, starts[:-1], 0)
        widths = self._widths[owners]
        ends = np.append(0, np.cumsum(widths))
        places = np.arange(ends[-1]) + (self._firsts[owners] - ends[:-1]).repeat(widths)
        return self._order[places], ends[starts + np.arange(len(starts))]


def _steps(subsets: Sequence[Subset], base: Subset) -> np.ndarray:
    """The units of subsets one step from ``base``, with shape (n_subsets, size)."""
    total = sum(base)
    if len(subsets[0]) > len(base):
        grid = np.empty((len(subsets), len(base) + 1), dtype=np.intp)
        grid[:, :-1], grid[:, -1] = base, [sum(subset) - total for subset in subsets]
        return grid
    # The half without the removed unit first, then the quarter, and so on: successive subsets then differ
    # only in their last log(size) units, on average.
    units = np.array(base, dtype=np.intp)
    removed = np.searchsorted(units, [total - sum(subset) for subset in subsets])
    apart = np.frexp(removed[:, None] ^ np.arange(len(base)))[1].astype(np.int8)
    return units[np.argsort(-apart, axis=1, kind="stable")[:, :-1]]
