"""What stages that choose a subset share: its limits, the choice of its size and the records of the path."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from fspipe.core.context import Context
from fspipe.data.table import Table
from fspipe.data.target import Regression, Target
from fspipe.metrics.metric import Metric
from fspipe.runtime.errors import UserError, counted, listing
from fspipe.runtime.params import Count, Fraction, Natural, NonNegative
from fspipe.runtime.ties import TIE
from fspipe.search.archive import Archive, Entry
from fspipe.search.choice import choose, standard_error, worthwhile
from fspipe.search.space import Space, Subset
from fspipe.stages.base import Stage
from fspipe.stages.ranking import surplus_note
from fspipe.stages.selection import Selection
from fspipe.stages.wrappers.base import ModelStage

_TOLERATED = 0.02


class LimitedStage(Stage):
    """A stage whose subset has limits.

    Parameters
    ----------
    min_k, max_k
        Limits on the number of features, not counting those in keep.
    max_cost
        The most that the subset may cost under costs, the features in keep included.
    """

    kind = "wrapper"

    min_k: Natural = 0
    max_k: Count | None = None
    max_cost: NonNegative | None = None

    def sizes(self, n: int) -> tuple[int, int]:
        """The fewest and the most units to choose out of ``n``."""
        return min(self.min_k, n), min(self.max_k or n, n)

    def most_kept(self, n_features: int) -> int:
        return self.sizes(n_features)[1]

    def check(self, table: Table, run: Context) -> None:
        super().check(table, run)
        if self.max_k is not None and self.min_k > self.max_k:
            raise UserError(f"min_k is {self.min_k}, which is above max_k, {self.max_k}. Change one of them.")
        if self.max_cost is None:
            return
        if not table.schema.prices.size:
            raise UserError("max_cost is set, but no feature has a cost. Set costs, or remove max_cost.")
        space = self.space(table)
        if not space.affords(()):
            raise UserError(
                f"The features in keep cost {space.fixed_cost:g}, above max_cost, {self.max_cost:g}. "
                "Raise max_cost, or keep fewer."
            )

    def space(self, table: Table) -> Space:
        """The allowed subsets of the table's units. Where size and cost conflict, size gives way."""
        units, prices = table.units, table.schema.prices
        low, high = self.sizes(units.count)
        if not prices.size:
            return Space(units.count, low, high)
        paid = prices[table.schema.keep].max(axis=0, initial=0.0)
        owed = units.reduce(prices) * (paid == 0) if units.count else prices[:0]
        if self.max_cost is not None:
            # No subset costs less than its units' even shares of their items.
            shares = np.sort((owed / np.maximum(np.count_nonzero(owed, axis=0), 1)).sum(axis=1))
            high = min(high, int(np.count_nonzero(paid.sum() + shares.cumsum() <= self.max_cost * (1 + TIE))))
        space = Space(units.count, min(low, high), high, owed, float(paid.sum()), self.max_cost)
        while space.low and not space.can_complete(()):
            space = replace(space, low=space.low - 1)
        return space

    def shortfall(self, subset: Subset, table: Table) -> list[str]:
        """Says so if the subset is smaller than was asked for."""
        wanted = self.sizes(table.units.count)[0]
        if len(subset) >= wanted:
            return []
        return [
            f"No subset of {counted(wanted, 'feature')} was found within the limits; this has {len(subset)}."
        ]


class SubsetStage(LimitedStage, ModelStage):
    """A stage that compares subsets by their inner scores.

    Parameters
    ----------
    k
        A count; best; or auto, the smallest subset, even the empty one, that trails the best by no more than
        one standard error of their per-fold differences, nor by more than tolerance.
    tolerance
        The most score that k: auto may give up, in the metric's units. By default 2% of the way from the score
        with no features to a perfect one: about 0.02 of R2, 0.01 of AUC, or 2% of the target's variance.
    min_gain
        In place of the rule above, k: auto takes features for as long as they raise the gain over no features
        by this share each, on average. That is for two classes. Scores of more classes and of regression suffer more
        from a lost share, so it is divided by log2 of their number, or multiplied by 0.75. It needs no spread
        between folds, so it suits folds: 0.
    """

    k: Count | Literal["auto", "best"] = "auto"
    tolerance: NonNegative | None = None
    min_gain: Fraction | None = None

    @property
    def chooses_size(self) -> bool:
        return isinstance(self.k, str)

    @property
    def enough(self) -> Callable[[Target], float] | None:
        """``least_gain``, if ``k`` lets a smaller subset stand in for the best one."""
        return self.least_gain if self.k == "auto" else None

    def least_gain(self, task: Target) -> float:
        """The share of the gain that each feature must add; 0 if ``k`` does not ask for one."""
        scale = 0.75 if isinstance(task, Regression) else 1 / math.log2(task.n_outputs + 1)
        return (self.min_gain or 0.0) * scale if self.k == "auto" else 0.0

    def sizes(self, n: int) -> tuple[int, int]:
        return super().sizes(n) if isinstance(self.k, str) else (min(int(self.k), n),) * 2

    def check(self, table: Table, run: Context) -> None:
        super().check(table, run)
        if not isinstance(self.k, str) and not self.min_k <= self.k <= (self.max_k or self.k):
            limit = f"min_k is {self.min_k}" if self.k < self.min_k else f"max_k is {self.max_k}"
            raise UserError(f"k is {self.k}, but {limit}. Change one of them.")

    def choose(self, path: Sequence[Entry], space: Space, metric: Metric) -> Entry:
        """Apply ``k`` to the best subsets of each size, smallest first."""
        fitting = [entry for entry in path if len(entry.subset) <= space.high]
        if not fitting:
            raise UserError(
                f"{self.title}: the metric '{metric.name}' is undefined in an inner fold for every subset. "
                "Choose another metric, or other folds."
            )
        allowed = [entry for entry in fitting if len(entry.subset) >= space.low]
        if not allowed or not self.chooses_size:
            return fitting[-1]
        share = self.least_gain(metric.task)
        if share:
            return worthwhile(allowed, path[0].score, share)
        limit = metric.traits.bounds[1]
        span = abs((limit if math.isfinite(limit) else max(entry.score for entry in path)) - path[0].score)
        tolerance = _TOLERATED * span if self.tolerance is None else self.tolerance
        return choose(allowed, tolerance if self.k == "auto" else 0.0, TIE * span)

    def shortfall(self, subset: Subset, table: Table) -> list[str]:
        return [*super().shortfall(subset, table), *surplus_note(self.k, table)]


def constant_target(table: Table) -> Selection | None:
    """The empty selection, if these rows leave nothing to predict."""
    if table.task.varies(table.y):
        return None
    return Selection(table.schema.keep.copy(), lambda feature: "the target has only 1 value in these rows")


def records(archive: Archive, table: Table) -> dict[str, list[dict[str, Any]]]:
    """The tables "path" and, given costs, "front". Features are in the user's order, with those in keep."""
    order = np.argsort(table.schema.position)
    names, priced = table.names[order], archive.space.prices is not None

    def row(entry: Entry) -> dict[str, Any]:
        return {
            "size": len(entry.subset),
            "inner_score": entry.score,
            "inner_score_se": float(standard_error(entry.folds)),
            "cost": entry.cost if priced else None,
            "features": names[table.units.mask(entry.subset)[order]].tolist(),
        }

    tables = {"path": archive.path, "front": archive.front}
    return {key: list(map(row, entries)) for key, entries in tables.items() if entries}


def unit_name(table: Table, unit: int) -> str:
    """A feature's name, or the names in a feature group."""
    return listing(table.names[table.units.of_feature == unit], 3)


def too_dear(space: Space, subset: Subset) -> str:
    """Why a unit cannot join, given the subset with it; empty if the cost is no obstacle."""
    if space.affords(subset):
        return ""
    return f"with it the subset would cost {space.cost(subset):g}, above max_cost, {space.max_cost:g}"
