"""The Relief family: a feature matters if it differs between close rows whose targets differ."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fspipe.core.context import Context
from fspipe.data.table import BLOCK_CELLS, Table
from fspipe.kernels.neighbours import relief
from fspipe.runtime.memory import require_memory
from fspipe.runtime.params import Count
from fspipe.stages.adjustment import given_keep
from fspipe.stages.catalog import register
from fspipe.stages.ranking import Ranking, RankingStage
from fspipe.stages.summaries import row_shares, varies

_SAME = 1e-6  # single-precision distances this close, relatively, are tied
_MOST_STEPS = 2**33  # differences in one call of a kernel, so that an interrupt is soon heard
MISS, HIT = np.eye(2)[:, :, None]


class NeighbourSet(NamedTuple):
    """One set of neighbours for each row of a block."""

    among: np.ndarray  # the rows that they are drawn from
    shares: np.ndarray  # (n_block, n_among): how much of a neighbour each is
    factors: np.ndarray  # (2, n_block): what the set counts for as misses, and as hits


class _Space:
    """The features that vary, scaled for the kernels."""

    def __init__(self, table: Table) -> None:
        profile, coded, n = table.profile, table.schema.categorical, table.n_rows
        self.used = varies(table)
        self.p = int(self.used.sum())
        self.has_missing = bool((profile.n_seen < n)[self.used].any())
        self.plain = not (self.has_missing or coded[self.used].any())
        require_memory(
            (12.0 if self.has_missing else 8.0) * n * self.p,
            f"Comparing {n:,} rows on {self.p:,} features",
            "Put a filter with a k before this stage, or set its max_rows.",
        )
        self.columns = np.zeros((self.p + -self.p % relief.BUNDLE, n), dtype=np.float32)
        span = profile.high - profile.low
        if coded[self.used].any():  # a typical share of the range is far below a typical 0 or 1
            span = np.where(
                coded, 1.0, 2 * np.sqrt(profile.squares / np.where(self.used, profile.weight, 1.0))
            )
        for part, values in table.blocks():
            at = np.flatnonzero(self.used[part]) + part.start
            first = np.count_nonzero(self.used[: part.start])
            scaled = values.T[at - part.start]
            scaled -= profile.low[at, None]
            np.divide(scaled, span[at, None], out=self.columns[first : first + len(at)], casting="same_kind")
        self.rows = np.ascontiguousarray(self.columns.T)
        self.seen = (~np.isnan(self.columns[: self.p])).astype(np.float32) if self.has_missing else None
        several = table.groups is not None and (table.groups != table.groups[0]).any()
        self.groups = table.groups if several else None

    @cached_property
    def all_distances(self) -> np.ndarray:
        return self.distances(slice(0, len(self.rows)))

    def distances(self, block: slice) -> np.ndarray:
        """From a block of rows to all rows; infinite to those that cannot be their neighbours."""
        found = relief.distances(self.columns, self.plain, block.start, block.stop)
        if self.seen is not None:
            shared = self.seen[:, block].T @ self.seen
            found = np.where(shared > 0, found / np.maximum(shared, 1), np.inf)
        if self.groups is not None:
            found[self.groups[block, None] == self.groups] = np.inf
        np.fill_diagonal(found[:, block], np.inf)
        return found


class ReliefStage(RankingStage):
    """A subclass says which rows are a row's hits and misses, in ``neighbours``."""

    complexity = "rows x rows x features"
    passes = 300

    def neighbours(self, table: Table, block: slice, distances: np.ndarray) -> Iterator[NeighbourSet]:
        """Sets of neighbours for a block of rows. ``distances`` must not be written to."""
        raise NotImplementedError

    def rank(self, table: Table, run: Context) -> Ranking:
        values, table = given_keep(table)
        space, n = values.memo("relief space", lambda: _Space(values)), table.n_rows
        height = max(1, min(BLOCK_CELLS, _MOST_STEPS // max(space.p, 1)) // n)
        scores = np.zeros(table.n_features)
        if space.p and table.task.varies(table.y):
            with run.progress.task(self.title, n) as advance:

                def score(start: int) -> np.ndarray:
                    block = slice(start, min(start + height, n))
                    sums = self._sums(table, space, block)
                    advance(block.stop - start)
                    return sums

                sums = np.sum(run.map(score, range(0, n, height)), axis=0)
            misses, hits = sums[:, : space.p] / np.where(sums[:, -1:] > 0, sums[:, -1:], 1.0)
            scores[space.used] = misses - hits
        # Noise scores on both sides of 0, which is a constant's score.
        return Ranking(scores, priority=np.where(space.used, scores, -2.0))

    def _sums(self, table: Table, space: _Space, block: slice) -> np.ndarray:
        """For misses and for hits: each feature's weighted sum of differences, and last the total weight."""
        whole = block.stop - block.start == table.n_rows  # small enough to keep for other targets
        distances = space.all_distances if whole else space.distances(block)
        sums, weights = np.zeros((2, len(space.columns) + 1)), row_shares(table)
        for among, shares, factors in self.neighbours(table, block, distances):
            shares = np.ascontiguousarray(shares, dtype=np.float32)
            if table.weights is not None:
                shares = shares * (weights[among] / weights.max()).astype(np.float32)
            factors = np.ascontiguousarray(factors * weights[block] * shares.any(axis=1))
            sums[:, :-1] += relief.mean_differences(
                space.rows, space.plain, block.start, among, shares, factors
            )
            sums[:, -1] += factors.sum(axis=1)
        return sums


@register("relieff")
class ReliefF(ReliefStage):
    """ReliefF (Kononenko 1994), and RReliefF for regression (Robnik-Šikonja and Kononenko 2003).

    A feature's score, from -1 to 1, is its mean difference between each row and the nearest rows of every
    other class, less that between the row and the nearest of its own. In regression, each of the nearest
    rows is of another class to the degree that its target differs.

    Numbers differ by a share of their range, and levels by 0 or 1. As that would favour levels, numbers in
    a table with categoricals differ by a share of two standard deviations, up to 1. Missing values are skipped: the
    distance between two rows is the mean difference over the features that both have, and a feature scores
    less the more it lacks.

    Rows tied for the last place share it. Weights apply to rows and to neighbours, but each row is still one
    neighbour. With groups, neighbours come from other groups; time is not used. By default the better half
    stays.

    Parameters
    ----------
    n_neighbors
        How many of the nearest rows to take from each class, or in all for regression.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(200, 5))
    >>> ReliefF(k=2).fit(X, X[:, 1] * X[:, 3] > 0).get_support(indices=True).tolist()
    [1, 3]
    """

    suits = "Features that matter only together, in up to some tens of thousands of rows."

    n_neighbors: Count = 10

    def neighbours(self, table: Table, block: slice, distances: np.ndarray) -> Iterator[NeighbourSet]:
        y, weights = table.y, row_shares(table)
        if table.task.n_classes:
            priors = np.bincount(y, weights)
            rest = np.maximum(1 - priors[y[block]], 1e-300)
            for code in np.flatnonzero(priors):
                among = np.flatnonzero(y == code)
                factors = np.where(y[block] == code, HIT, MISS * priors[code] / rest)
                yield NeighbourSet(among, _nearest(distances.take(among, axis=1), self.n_neighbors), factors)
            return
        near = _nearest(distances, self.n_neighbors)
        scaled = ((y - y.min()) / np.ptp(y)).astype(np.float32)
        missed = near * np.abs(scaled[block, None] - scaled)
        weights = (weights / weights.max()).astype(np.float32)
        whole = np.maximum(near @ weights, 1e-30)
        for side, shares in ((MISS, missed), (HIT, near - missed)):
            yield NeighbourSet(np.arange(len(y)), shares, side * (shares @ weights / whole))


@register("multisurf")
class MultiSURF(ReliefStage):
    """MultiSURF (Urbanowicz, Olson, Schmitt, Meeker and Moore 2018): Relief with no number of neighbours.

    A row's neighbours are those closer than the mean of its distances less half their standard deviation.
    A feature's score is its mean difference from the neighbours of another class, less that from those of
    the same class. In regression, targets within one standard deviation are of the same class. A row with no
    neighbour of one kind takes the nearest there is, without which a perfect separator would score 0.

    Differences, missing values, weights and groups are as for relieff. By default the better half stays.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(200, 5))
    >>> MultiSURF(k=2).fit(X, X[:, 1] * X[:, 3] > 0).get_support(indices=True).tolist()
    [1, 3]
    """

    suits = "Main effects and pairwise interactions, with nothing to tune."

    def neighbours(self, table: Table, block: slice, distances: np.ndarray) -> Iterator[NeighbourSet]:
        y = table.y
        near = distances < relief.near_limits(distances)[:, None] * np.float32(1 - _SAME)
        if table.task.n_classes:
            alike = y[block, None] == y
        else:
            weights = row_shares(table)
            alike = np.abs(y[block, None] - y) < np.sqrt(weights @ (y - weights @ y) ** 2)
        for side, kind in ((MISS, ~alike), (HIT, alike)):
            shares = near & kind
            alone = np.flatnonzero(~shares.any(axis=1))
            if len(alone):
                shares[alone] = _nearest(np.where(kind[alone], distances[alone], np.inf), 1) > 0
            yield NeighbourSet(np.arange(len(y)), shares, side)


def _nearest(distances: np.ndarray, k: int) -> np.ndarray:
    """1 for the k nearest in each row, except that those tied for the last place share what is left."""
    k = min(k, distances.shape[1])
    last = np.minimum(np.partition(distances, k - 1, axis=1)[:, k - 1, None], 1e30)
    within = distances <= last * (1 + _SAME)
    shares = within.astype(np.float32)
    crowded = np.flatnonzero(shares.sum(axis=1) > k)
    if len(crowded):
        closer = distances[crowded] < last[crowded] * (1 - _SAME)
        tied = within[crowded] & ~closer
        shares[crowded] = closer + tied * ((k - closer.sum(axis=1)) / tied.sum(axis=1))[:, None]
    return shares
