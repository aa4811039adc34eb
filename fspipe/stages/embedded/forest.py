"""The binned forest behind tree, random_forest, boruta and null_importance, and the settings they share."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from fspipe.core.context import Context
from fspipe.core.memory import require_memory
from fspipe.core.params import Count, Fraction
from fspipe.core.schema import Kind
from fspipe.core.splits import clusters
from fspipe.core.table import Table
from fspipe.kernels.forest import Columns, Growth, Rows, Totals, grow
from fspipe.kernels.forest_bins import MOST_BINS, bin_levels, bin_non_zeros, bin_numbers
from fspipe.stages.base import Stage
from fspipe.stages.embedded.mostly_zeros import non_zeros

Bins = Annotated[int, Field(ge=2, le=MOST_BINS)]
Importance = Literal["impurity", "oob_permutation"]

_BATCH_SECONDS = 0.02  # trees are grown in batches of about this long; a shorter job uses one thread


@dataclass(frozen=True)
class Binned:
    """A table's features that vary, as bins. A unit here is one of the table's, or a feature in ``keep``."""

    columns: Columns
    unit: np.ndarray  # of each feature; the table's units come first, under their own numbers
    count: int

    @classmethod
    def of(cls, table: Table, max_bins: int) -> "Binned":
        return table.memo(("forest bins", max_bins), lambda: cls._build(table, max_bins))

    @classmethod
    def _build(cls, table: Table, max_bins: int) -> "Binned":
        require_memory(
            2.0 * table.n_rows * table.n_features,
            f"Binning {table.n_rows:,} rows by {table.n_features:,} features",
            "Put a filter with a k before this stage, or set its max_rows.",
        )
        schema, weights = table.schema, table.row_weights
        if (matrix := non_zeros(table)) is not None:
            bins = bin_non_zeros(matrix, weights, max_bins)
        else:
            bins = np.empty((table.n_features, table.n_rows), dtype=np.uint8)
            for part, values in table.blocks():
                bins[part] = bin_numbers(values, weights, max_bins)
        for j in np.flatnonzero(schema.categorical):
            bins[j] = 0 if schema.kinds[j] == Kind.TEXT else bin_levels(table.column(j), weights)
        unit = np.where(schema.keep, table.units.count + np.cumsum(schema.keep) - 1, table.units.of_feature)
        columns = Columns(bins, bins.max(axis=1), schema.categorical, unit.astype(np.int64))
        return cls(columns.take(bins.min(axis=1) < columns.top), unit, int(unit.max()) + 1)

    @property
    def varies(self) -> np.ndarray:
        """Per unit: whether a tree could split on it."""
        return np.bincount(self.columns.unit, minlength=self.count) > 0

    def last_if_constant(self, scores: np.ndarray) -> np.ndarray:
        """Per feature: a priority from its unit's score."""
        return np.where(self.varies, scores, -np.inf)[self.unit]


def target_rows(table: Table) -> Rows:
    """The target, scaled so that its error is the misclassification rate or the share of variance missed."""
    n, n_classes = table.n_rows, table.task.n_classes
    weights = np.ones(n) if table.weights is None else table.weights / table.weights.mean()
    output, value = np.ones(n, dtype=np.uint32), table.y.astype(float)
    if n_classes > 2:
        output, value = (table.y + 1).astype(np.uint32), np.full(n, math.sqrt(0.5))
    elif not n_classes:
        value -= value @ weights / n
        value /= math.sqrt(np.square(value) @ weights / n) or 1.0
    linked = table.memo("clusters", lambda: clusters(table))
    # One cluster would fill every bag and leave no row out.
    cluster = np.arange(n) if linked is None or not linked.any() else linked
    return Rows(
        output,
        value,
        weights,
        cluster.astype(np.int64),
        n_classes if n_classes > 2 else 1,
        int(cluster.max()) + 1,
    )


def tree_seconds(n_rows: int, tried: int, depth: int | None) -> float:
    """Rough time to grow one tree."""
    levels = min(depth or math.inf, 1.5 * math.log2(n_rows + 1))
    return 2e-6 + 1.5e-9 * n_rows * levels * (tried + 3)


class TreeStage(Stage):
    """A stage that grows trees.

    Parameters
    ----------
    max_depth
        The most splits between a tree's root and a leaf; null sets no limit.
    min_samples_leaf
        The fewest rows in a leaf. A row counts by how often it was drawn and by its weight over the mean.
    max_bins
        Numbers are cut into at most this many bins of about equal weight, up to 255.
    """

    max_depth: Count | None = None
    min_samples_leaf: Count = 1
    max_bins: Bins = MOST_BINS

    def growth(self, tried: int, bagged: bool, predict: bool = False, shuffle: bool = False) -> Growth:
        least = self.min_samples_leaf - 1e-6 if self.min_samples_leaf > 1 else 0.0
        return Growth(int(tried), int(self.max_depth or 2**40), float(least), bagged, predict, shuffle)


class ForestStage(TreeStage):
    """A stage that grows random forests. Bootstrap samples take whole groups, or blocks of time.

    Parameters
    ----------
    n_estimators
        Trees in a forest.
    max_features
        Features drawn at each split: sqrt, log2, a count or a share.
    importance
        impurity is a feature's share of the fall in Gini impurity or variance; it favours features with
        many values. oob_permutation is the rise in each tree's error, on the rows that it did not see, when
        the feature is shuffled among them.
    """

    n_estimators: Count = 100
    max_features: Literal["sqrt", "log2"] | Count | Fraction = "sqrt"
    importance: Importance = "impurity"
    max_bins: Bins = 63

    def tried(self, n_columns: int) -> int:
        """How many of the columns are drawn at each split."""
        if isinstance(self.max_features, str):
            wanted = {"sqrt": math.sqrt, "log2": math.log2}[self.max_features](max(n_columns, 1))
        else:
            wanted = self.max_features * (n_columns if isinstance(self.max_features, float) else 1)
        return max(1, min(int(wanted), n_columns))

    def forest_effort(self, n_rows: int, n_columns: int) -> float:
        """Rough seconds for one forest."""
        return 5e-5 + self.n_estimators * tree_seconds(n_rows, self.tried(n_columns), self.max_depth)

    def grow(
        self,
        columns: Columns,
        n_units: int,
        rows: Rows,
        rng: np.random.Generator,
        run: Context,
        predict: bool = False,
    ) -> Totals:
        """Grow one forest, and total what its trees show. Batches depend on the shape alone, not on threads."""
        shuffle = self.importance == "oob_permutation"
        growth = self.growth(self.tried(len(columns.unit)), True, predict or shuffle, shuffle)
        seeds = rng.integers(2**64, size=self.n_estimators, dtype=np.uint64)
        size = math.ceil(_BATCH_SECONDS / tree_seconds(len(rows.value), growth.tried, self.max_depth))
        batch = partial(grow, columns, n_units, rows, growth)
        if size >= len(seeds):
            return batch(seeds)
        totals, wave = batch(seeds[:0]), 4 * size * run.n_jobs
        with run.progress.task("trees", len(seeds)) as advance:
            for some in np.split(seeds, range(wave, len(seeds), wave)):
                for part in run.map(batch, np.split(some, range(size, len(some), size))):
                    for total, more in zip(totals, part, strict=True):
                        total += more
                advance(len(some))
        return totals

    def importances(self, totals: Totals) -> np.ndarray:
        """Per unit: the importance that was asked for."""
        return totals.shares if self.importance == "impurity" else totals.damage / self.n_estimators
