"""The discretisation that the information filters share, and the entropies counted on it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from fspipe.core.context import Context
from fspipe.data.schema import Kind
from fspipe.data.table import BLOCK_CELLS, Table
from fspipe.data.target import Regression
from fspipe.kernels.statistics.counting import bin_columns, cross_tables, joint_entropies
from fspipe.kernels.statistics.mdl import merged_bins
from fspipe.runtime.errors import listing
from fspipe.runtime.memory import require_memory
from fspipe.stages.adjustment import given_keep
from fspipe.stages.base import Stage
from fspipe.stages.selection import Selection
from fspipe.stages.summaries import row_shares

MAX_BINS = 250  # with the bin for missing values, codes fit in a byte
BinCount = Annotated[int, Field(ge=2, le=MAX_BINS)]
_ROUNDING = 1e-11  # a difference of entropies below this is 0


@dataclass
class Binned:
    """Features as small codes. Entropies and informations are in nats."""

    codes: np.ndarray  # (n_features, n_rows)
    sizes: np.ndarray  # each feature's codes are below this
    shares: np.ndarray  # each row's part of the total weight

    @cached_property
    def entropies(self) -> np.ndarray:
        return _rounded(self.joint(np.zeros(len(self.shares), dtype=np.intp)))

    def joint(self, other: np.ndarray, features: np.ndarray | None = None) -> np.ndarray:
        """H(X, other) for each feature X, or for those with the given indices."""
        features = np.arange(len(self.codes)) if features is None else features
        return joint_entropies(self.codes, self.sizes, features, other, self.shares)

    def tables(self, other: np.ndarray, rows: float) -> Iterator[tuple[slice, np.ndarray]]:
        """Counts (n_features, n_bins, n_values of ``other``), out of ``rows``, a block of features at a time."""
        width = max(1, BLOCK_CELLS // (self.sizes.max() * (other.max() + 1)))
        for start in range(0, len(self.codes), width):
            part = slice(start, start + width)
            yield part, cross_tables(self.codes[part], self.sizes[part], other, self.shares * rows)

    def entropy(self, other: np.ndarray) -> float:
        shares = np.bincount(other, self.shares)
        shares = shares[shares > 0]
        return float(-shares @ np.log(shares))

    def information(self, other: np.ndarray) -> np.ndarray:
        """I(X; other) for each feature X."""
        return _rounded(self.entropies + self.entropy(other) - self.joint(other))

    def conditional_information(self, other: np.ndarray, given: int) -> np.ndarray:
        """I(X; other | G) for each feature X, where G is the feature with the index ``given``."""
        pair = other * self.sizes[given] + self.codes[given]
        unexplained = self.entropy(pair) - self.entropies[given]
        return _rounded(unexplained - self.joint(pair) + self.joint(self.codes[given]))

    def uncertainty(self, other: np.ndarray, features: np.ndarray | None = None) -> np.ndarray:
        """The symmetrical uncertainty, 2 I(X; other) / (H(X) + H(other)), for features as in ``joint``."""
        apart = (self.entropies if features is None else self.entropies[features]) + self.entropy(other)
        return 2 * _rounded(apart - self.joint(other, features)) / np.maximum(apart, _ROUNDING)


class CountingStage(Stage):
    """A stage that counts levels, and says so where a categorical has too many to tell apart."""

    passes = 10

    pools_levels: ClassVar[bool] = True

    def apply(self, table: Table, run: Context) -> Selection:
        selection, coded = super().apply(table, run), np.flatnonzero(table.schema.kinds == Kind.CATEGORICAL)
        pooled = [table.names[j] for j in coded if len(table.schema.levels[j]) > MAX_BINS]
        if pooled and self.pools_levels:
            note = f"Levels beyond the {MAX_BINS - 1} commonest are counted as one in {listing(pooled)}."
            selection.notes = [*selection.notes, f"{note} The method anova tells all levels apart."]
        return selection


class BinningStage(CountingStage):
    """A stage that counts on binned features.

    Parameters
    ----------
    bins
        How many bins of equal weight a numeric feature or target gets; with no more values than this, each
        value is a bin. auto is the cube root of the number of rows, from 3 to 10. mdl cuts a feature
        only where the target justifies it (Fayyad and Irani 1993), so most noise scores 0, but so do
        features that matter only together. Each level of a categorical is a bin, up to 250, beyond which
        the rarest share one. Missing values are a bin of their own.
    """

    bins: BinCount | Literal["auto", "mdl"] = "auto"

    def n_bins(self, table: Table) -> int:
        if isinstance(self.bins, str):
            return min(10, max(3, round(rows_counted(table) ** (1 / 3))))
        return self.bins

    def binned(self, table: Table, target_bins: int | None = None) -> tuple[Binned, np.ndarray]:
        """The features, and the codes of the target, with the kept features taken out of both."""
        bins = MAX_BINS if self.bins == "mdl" else self.n_bins(table)
        values, scored = given_keep(table)
        features, y = binned_features(values, bins), scored.y
        if scored.weights is not values.weights:
            features = replace(features, shares=row_shares(scored))
        if isinstance(table.task, Regression):
            y = bin_columns(y[None], features.shares, np.array([target_bins or self.n_bins(table)]))[0][0]
        y = y.astype(np.intp, copy=False)
        return _merge(table, features, y) if self.bins == "mdl" else features, y


class BlindBinningStage(BinningStage):
    """A stage whose bins must owe nothing to the target, as a test on bins cut to suit it would be biased.

    Parameters
    ----------
    bins
        How many bins of equal weight a numeric feature gets; with no more values than this, each value is a
        bin. auto is the cube root of the number of rows, from 3 to 10. A categorical's levels are its bins.
    """

    bins: BinCount | Literal["auto"] = "auto"


def rows_counted(table: Table) -> float:
    """The number of rows, where weights count as repeats unless they average less than 1."""
    return max(float(table.row_weights.sum()), table.n_rows)


def countable(table: Table, part: slice, block: np.ndarray) -> np.ndarray:
    """(n_features, n_rows), with infinity for missing values, free text blanked and rare levels pooled."""
    values = np.fmin(block.T, np.inf, order="C")
    for j in np.flatnonzero(table.schema.categorical[part]):
        if table.schema.kinds[part][j] == Kind.TEXT:
            values[j] = 0.0
        elif len(table.schema.levels[part][j]) > MAX_BINS:
            seen = np.flatnonzero(values[j] < np.inf)
            codes = values[j, seen].astype(np.intp)
            rare = np.argsort(-np.bincount(codes, row_shares(table)[seen]), kind="stable")[MAX_BINS - 1 :]
            values[j, seen[np.isin(codes, rare)]] = -1.0
    return values


def binned_features(table: Table, bins: int) -> Binned:
    """Bins that ignore the target, made once for a table."""
    return table.memo(("binned", bins), lambda: _bin_features(table, bins))


def _bin_features(table: Table, bins: int) -> Binned:
    n, p = table.n_rows, table.n_features
    require_memory(n * p, f"Binning {n:,} rows by {p:,} features", "Set this stage's max_rows.")
    binned = Binned(np.empty((p, n), dtype=np.uint8), np.empty(p, dtype=np.intp), row_shares(table))
    most = np.where(table.schema.categorical, MAX_BINS, bins)
    for part, block in table.blocks():
        values = countable(table, part, block)
        binned.codes[part], binned.sizes[part] = bin_columns(values, binned.shares, most[part])
    return binned


def _merge(table: Table, fine: Binned, y: np.ndarray) -> Binned:
    has_missing = table.profile.n_seen < table.n_rows
    n_ordered = np.where(table.schema.categorical, 0, fine.sizes - has_missing)
    merged = Binned(np.empty_like(fine.codes), np.empty_like(fine.sizes), fine.shares)
    for part, tables in fine.tables(y, rows_counted(table)):
        for j, renumbered in enumerate(merged_bins(tables, n_ordered[part]), part.start):
            merged.codes[j] = renumbered.take(fine.codes[j])
            merged.sizes[j] = renumbered[fine.sizes[j] - 1] + 1
    return merged


def _rounded(nats: np.ndarray) -> np.ndarray:
    return np.where(nats > _ROUNDING, nats, 0.0)
