"""The binned forest behind tree, random_forest, boruta and null_importance, and the settings they share."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from fspipe.core.context import Context
from fspipe.core.splits import clusters
from fspipe.data.event_targets import EventTarget
from fspipe.data.least_squares import LeastSquares
from fspipe.data.schema import Kind
from fspipe.data.table import Table
from fspipe.data.target import TASKS, Regression
from fspipe.kernels.trees.forest import FEW_LEVELS, BinnedColumns, Growth, Totals, TreeTarget, grow
from fspipe.kernels.trees.forest_bins import MOST_BINS, bin_non_zeros, bin_numbers, number_levels
from fspipe.kernels.trees.forest_levels import TOP
from fspipe.models.library import shares
from fspipe.runtime.memory import require_memory
from fspipe.runtime.params import Count, Fraction
from fspipe.stages.base import Stage
from fspipe.stages.embedded.sparse import non_zeros
from fspipe.stages.score_tests import as_rates

TreeBins = Annotated[int, Field(ge=2, le=MOST_BINS)]
TreeImportance = Literal["oob_impurity", "impurity", "oob_permutation"]

_BATCH_CELLS = 2**21  # rows x columns tried x trees in one batch; a smaller job uses one thread
# A categorical is split into two sets of levels if it has few, or this many independent rows for each.
_ROWS_A_LEVEL, _MOST_LEVELS = 10, 128


@dataclass(frozen=True)
class TreeFeatures:
    """A table's features that vary, as bins. A unit here is one of the table's, or a feature in ``keep``."""

    columns: BinnedColumns
    unit: np.ndarray  # of each feature; the table's units come first, under their own numbers
    count: int

    @classmethod
    def of(cls, table: Table, max_bins: int, most_levels: int) -> "TreeFeatures":
        """Categoricals with more than ``most_levels`` are left for each tree to encode."""
        require_memory(
            2.0 * table.n_rows * table.n_features,
            f"Binning {table.n_rows:,} rows by {table.n_features:,} features",
            "Put a filter with a k before this stage, or set its max_rows.",
        )
        schema, weights = table.schema, table.row_weights
        matrix = non_zeros(table)
        if matrix is not None:
            bins = bin_non_zeros(matrix, weights, max_bins)
        else:
            bins = np.empty((table.n_features, table.n_rows), dtype=np.uint8)
            for part, values in table.blocks():
                bins[part] = bin_numbers(values, weights, max_bins)
        encoded, levels = np.zeros(table.n_features, dtype=bool), []
        bins[schema.kinds == Kind.TEXT] = 0
        for j in np.flatnonzero(schema.categorical & (schema.kinds != Kind.TEXT)):
            level = number_levels(table.column(j), weights)
            # Overfitting a kept feature costs little, and underfitting it lets others stand in for it.
            encoded[j] = level.max() >= (MOST_BINS + 1 if schema.keep[j] else most_levels)
            bins[j] = 0 if encoded[j] else level
            if encoded[j]:
                levels.append(level)
        unit = np.where(schema.keep, table.units.count + np.cumsum(schema.keep) - 1, table.units.of_feature)
        columns = BinnedColumns(
            bins, np.where(encoded, np.uint8(TOP), bins.max(axis=1)), schema.categorical & ~encoded,
            unit.astype(np.int64), np.array(schema.keep), encoded,
            np.array(levels, dtype=np.uint32).reshape(len(levels), table.n_rows),
        )  # fmt: skip
        return cls(columns.take(bins.min(axis=1) < columns.top), unit, int(unit.max()) + 1)

    @property
    def varies(self) -> np.ndarray:
        """Per unit: whether a tree could split on it."""
        return np.bincount(self.columns.unit, minlength=self.count) > 0

    def last_if_constant(self, scores: np.ndarray) -> np.ndarray:
        """Per feature: a priority from its unit's score."""
        return np.where(self.varies, scores, -np.inf)[self.unit]


def target_rows(table: Table) -> TreeTarget:
    """The target as trees fit it, with the rows' weights and clusters."""
    weights, cluster = table.row_weights / table.row_weights.mean(), _drawn_together(table)
    output, value = table.task.tree_outputs(table.y, weights)
    n_outputs, n_clusters = table.task.n_tree_outputs, int(cluster.max()) + 1
    return TreeTarget((output + 1).astype(np.uint32), value, weights, cluster, n_outputs, n_clusters)


def beyond_kept(rows: TreeTarget, table: Table) -> TreeTarget:
    """The target less its linear fit on the features in ``keep``, since trees cannot take out a sum of effects.

    Curves and interactions are left to the trees, as is a target of more than two classes.
    """
    schema, linear = table.schema, np.array(table.schema.keep)
    for j in np.flatnonzero(schema.keep & schema.categorical):
        linear[j] = len(schema.levels[j]) <= _MOST_LEVELS
    if rows.n_outputs > 1 or not linear.any():
        return rows
    kept = table.memo(
        "linear in keep", lambda: LeastSquares([], table.select(linear).matrix(), rows.weight, limited=False)
    )
    return rows._replace(value=kept.residuals(rows.value[:, None])[:, 0].round(9))  # equal rows stay equal


def _drawn_together(table: Table) -> np.ndarray:
    linked = table.memo("clusters", lambda: clusters(table))
    # One cluster would fill every bag and leave no row out.
    return (np.arange(table.n_rows) if linked is None or not linked.any() else linked).astype(np.int64)


class TreeStage(Stage):
    """A stage that grows trees. For survival and counts they are fitted to the residuals of Cox or Poisson regression.

    Parameters
    ----------
    max_depth
        The most splits between a tree's root and a leaf, apart from those that adjust for keep; null sets
        no limit.
    min_samples_leaf
        The fewest rows in a leaf. A row counts by how often it was drawn and by its weight over the mean.
    max_bins
        Numbers are cut into at most this many bins of about equal weight, up to 255.
    """

    tasks = TASKS
    passes = 10

    max_depth: Count | None = None
    min_samples_leaf: Count = 1
    max_bins: TreeBins = MOST_BINS
    importance: TreeImportance = "oob_impurity"

    def prepared(self, table: Table) -> Table:
        return as_rates(table, Regression()) if isinstance(table.task, EventTarget) else table

    def binned(self, table: Table) -> TreeFeatures:
        """The table's features, ready for trees."""
        supported = (int(_drawn_together(table).max()) + 1) // _ROWS_A_LEVEL
        levels = (
            MOST_BINS + 1 if self.importance == "impurity" else max(FEW_LEVELS, min(supported, _MOST_LEVELS))
        )
        return table.memo(
            ("forest bins", self.max_bins, levels), lambda: TreeFeatures.of(table, self.max_bins, levels)
        )

    def growth(self, tried: int, bagged: bool, random_columns: bool, predict: bool = False) -> Growth:
        least = self.min_samples_leaf - 1e-6 if self.min_samples_leaf > 1 else 0.0
        validate, shuffle = self.importance == "oob_impurity", self.importance == "oob_permutation"
        return Growth(
            int(tried), int(self.max_depth or 2**40), float(least), bagged, random_columns,
            self.importance != "impurity", validate, predict or shuffle, shuffle,
        )  # fmt: skip

    def default_threshold(self, scores: np.ndarray) -> float:
        """The score that a free unit needs if no cut is given. Out of the bag, negative scores measure noise."""
        noise = max(0.0, -float(scores.min()))
        return noise if self.importance == "oob_permutation" else max(float(scores.mean()), 2 * noise)


class ForestStage(TreeStage):
    """A stage that grows random forests. Bootstrap samples take whole groups, or blocks of time.

    Parameters
    ----------
    n_estimators
        Trees in a forest.
    max_features
        Features drawn at each split: sqrt, log2, a count or a share.
    importance
        oob_impurity is the fall in Gini impurity or variance at a feature's splits, as the rows that a tree
        did not see bear it out; noise scatters around 0, however many values it has. impurity is the
        classical fall among the tree's own rows, which favours features with many values. oob_permutation
        is the rise in each tree's error, on the rows that it did not see, when the feature is shuffled
        among them.
    """

    passes = 100

    n_estimators: Count = 100
    max_features: Literal["sqrt", "log2"] | Count | Fraction = "sqrt"
    max_bins: TreeBins = 63

    def tried(self, n_columns: int) -> int:
        """How many of the columns are drawn at each split."""
        if isinstance(self.max_features, str):
            wanted = {"sqrt": math.sqrt, "log2": math.log2}[self.max_features](max(n_columns, 1))
        else:
            wanted = self.max_features * (n_columns if isinstance(self.max_features, float) else 1)
        return max(1, min(int(wanted), n_columns))

    def grow(
        self,
        columns: BinnedColumns,
        n_units: int,
        rows: TreeTarget,
        rng: np.random.Generator,
        run: Context,
        predict: bool = False,
    ) -> Totals:
        """Grow one forest, and total what its trees show. Batches depend on the shape alone, not on threads."""
        growth = self.growth(self.tried(len(columns.unit)), bagged=True, random_columns=True, predict=predict)
        seeds = rng.integers(2**64, size=self.n_estimators, dtype=np.uint64)
        size = math.ceil(_BATCH_CELLS / (len(rows.value) * (growth.tried + 5)))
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
        if self.importance == "impurity":
            return shares(totals.impurity)
        total = totals.oob_impurity if self.importance == "oob_impurity" else totals.damage
        return total / self.n_estimators
