"""The discretisation that the information filters share, and the entropies counted on it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from fspipe.core.memory import require_memory
from fspipe.core.schema import Kind
from fspipe.core.table import Table
from fspipe.kernels.counting import bin_columns, joint_entropies
from fspipe.stages.base import Stage
from fspipe.stages.filters.summaries import row_weights

MAX_BINS = 250  # with the bin for gaps, codes fit in a byte
_ROUNDING = 1e-11  # a difference of entropies below this is 0


@dataclass
class Binned:
    """Features as small codes. Entropies and informations are in nats."""

    codes: np.ndarray  # features x rows
    sizes: np.ndarray  # each feature's codes are below this
    shares: np.ndarray  # each row's part of the total weight

    @cached_property
    def entropies(self) -> np.ndarray:
        return _rounded(self.joint(np.zeros(len(self.shares), dtype=np.intp)))

    def joint(self, other: np.ndarray, features: np.ndarray | None = None) -> np.ndarray:
        """H(X, other) for each feature X, or for those with the given indices."""
        features = np.arange(len(self.codes)) if features is None else features
        return joint_entropies(self.codes, self.sizes, features, other, self.shares)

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


class BinningStage(Stage):
    """A stage that counts on binned features.

    Parameters
    ----------
    bins
        How many bins of equal weight a numeric feature or target gets; with no more values than this, each
        value is a bin. auto is the cube root of the number of rows, from 3 to 10. Each level of a
        categorical is a bin, up to 250, beyond which the rarest share one. Gaps are a bin of their own.
    """

    bins: Annotated[int, Field(ge=2, le=MAX_BINS)] | Literal["auto"] = "auto"

    def n_bins(self, table: Table) -> int:
        return min(10, max(3, round(rows_counted(table) ** (1 / 3)))) if self.bins == "auto" else self.bins

    def binned_features(self, table: Table) -> Binned:
        """The features, which are binned once for each table."""
        bins = self.n_bins(table)
        return table.memo(("binned", bins), lambda: _bin_features(table, bins))

    def binned(self, table: Table, target_bins: int | None = None) -> tuple[Binned, np.ndarray]:
        """The features, and the codes of the target."""
        features, y = self.binned_features(table), table.y
        if not table.task.n_classes:
            y = bin_columns(y[None], features.shares, np.array([target_bins or self.n_bins(table)]))[0][0]
        return features, y.astype(np.intp, copy=False)

    def counting_effort(self, table: Table, passes: float) -> float:
        """Rough seconds to bin the table and count it this many times."""
        cells = table.n_rows * table.n_features
        return 1e-4 + 2e-8 * cells + passes * (3e-5 + 1e-9 * cells + 5e-7 * table.n_features)


def rows_counted(table: Table) -> float:
    """The number of rows, where weights count as repeats unless they average less than 1."""
    return max(float(row_weights(table).sum()), table.n_rows)


def row_shares(table: Table) -> np.ndarray:
    """Each row's part of the total weight."""
    return row_weights(table) / row_weights(table).sum()


def countable(table: Table, part: slice, block: np.ndarray) -> np.ndarray:
    """A block with a line for each feature, infinity for gaps, free text blanked and rare levels pooled."""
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


def _bin_features(table: Table, bins: int) -> Binned:
    n, p = table.n_rows, table.n_features
    require_memory(n * p, f"Binning {n:,} rows by {p:,} features", "Set this stage's max_rows.")
    binned = Binned(np.empty((p, n), dtype=np.uint8), np.empty(p, dtype=np.intp), row_shares(table))
    most = np.where(table.schema.categorical, MAX_BINS, bins)
    for part, block in table.blocks():
        values = countable(table, part, block)
        binned.codes[part], binned.sizes[part] = bin_columns(values, binned.shares, most[part])
    return binned


def _rounded(nats: np.ndarray) -> np.ndarray:
    return np.where(nats > _ROUNDING, nats, 0.0)
