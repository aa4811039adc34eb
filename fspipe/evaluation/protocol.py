"""How to evaluate, and the outer splits that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from fspipe.core.folds import Folds, FoldsSpec, Split
from fspipe.core.splits import check_given_splits, holdout_split, make_splits, usable
from fspipe.core.time_splits import time_split
from fspipe.data.schema import Kind
from fspipe.data.table import Gap, Table
from fspipe.metrics.metric import Metric
from fspipe.runtime.errors import UserError, counted, listing
from fspipe.runtime.params import Count, Natural, Seed, validate

_FEWEST_DATES = 10  # fewer are batches, and no series
Baseline = Literal["all_features", "dummy", "random_subset", "pca", "keep_only"]
Test = Literal["auto", "refit", "frozen", "within_class", "none"]
_MOST_REPEATS, _MOST_PERMUTATIONS = 1000, 100_000


@dataclass(frozen=True)
class Protocol:
    """``holdout`` is a share of the rows, or a mask of the user's rows."""

    folds: FoldsSpec = 5
    repeats: Count = 1
    holdout: float | np.ndarray | None = None
    seed: Seed = 0
    baselines: Sequence[Baseline] = ("all_features", "dummy")
    test: Test = "auto"
    permutations: Natural = 99
    independent: bool = False  # the user says that no rows belong together
    horizon: Count | str | None = None
    window: Count | str | None = None

    @property
    def outer(self) -> Folds:
        return replace(Folds.of(self.folds, "evaluation.folds"), horizon=self.horizon, window=self.window)

    def check(self, table: Table) -> None:
        validate(Protocol, {key: v for key, v in vars(self).items() if key != "holdout"}, "evaluation")
        if self.repeats > _MOST_REPEATS or self.permutations > _MOST_PERMUTATIONS:
            raise UserError(
                f"evaluation.repeats may be up to {_MOST_REPEATS:,} and significance.permutations up to "
                f"{_MOST_PERMUTATIONS:,}, but they are {self.repeats:,} and {self.permutations:,}. Lower them."
            )
        for setting, length in {"horizon": self.horizon, "window": self.window}.items():
            if length is not None and (table.time is None or not self.outer.count):
                raise UserError(
                    f"evaluation.{setting} needs data.time and a number of folds. Set them, or remove it."
                )
            if isinstance(length, str) and not table.dated:
                raise UserError(
                    f"evaluation.{setting} is the duration '{length}', but data.time holds numbers. "
                    "Give a number of distinct times instead."
                )
        if not (self.outer.shuffle and self.outer.count and table.time is None) and self.repeats > 1:
            raise UserError(
                "evaluation.repeats needs shuffled folds: these would be the same each time. Set it to 1."
            )
        if self.test in ("frozen", "within_class") and table.time is not None:
            raise UserError(f"significance.test={self.test} is not valid with data.time. Use refit.")
        if self.test == "within_class" and (not table.task.n_classes or table.groups is not None):
            raise UserError("significance.test=within_class needs classes and independent rows. Use refit.")

    def finds_groups(self, table: Table) -> bool:
        """Whether nothing says yet which rows belong together."""
        declared = self.independent or table.groups is not None or table.time is not None
        return not declared and self.outer.count is not None

    def outer_splits(self, table: Table) -> list[tuple[int, Split]]:
        """Every repeat's folds."""
        return [
            (repeat, split)
            for repeat in range(self.repeats)
            for split in make_splits(table, self.outer, (self.seed + 7919 * repeat) % 2**32)
        ]

    def check_own_splits(self, table: Table, metric: Metric) -> None:
        """Hold a splitter or a list of splits to what fspipe's own folds guarantee."""
        for number, split in enumerate(check_given_splits(table, self.folds), 1):
            if np.intersect1d(*split).size:
                raise UserError(f"folds: split {number} tests on rows that it trains on.")
            if metric.traits.needs_spread and not metric.traits.pooled and not usable(table, split):
                raise UserError(
                    f"folds: {metric.name} is undefined in split {number}, which has too few rows or one value of "
                    "the target. Use larger folds, or a metric such as accuracy or neg_mean_squared_error."
                )

    def holdout_split(self, table: Table) -> Split | None:
        """A holdout that the user marked is taken as it is, whatever groups were found."""
        if self.holdout is None:
            return None
        if isinstance(self.holdout, np.ndarray):
            declared = table.changed(groups=None) if table.groups_found else table
            split = _given_holdout(declared, self.holdout[table.rows])
        elif 0 < self.holdout < 1:
            split = holdout_split(table, self.holdout, self.seed)
        else:
            raise UserError(
                f"evaluation.holdout should be a share between 0 and 1, but it is {self.holdout}."
            )
        if not usable(table, split):
            raise UserError(
                f"The holdout leaves {counted(len(split[0]), 'row')} to train on and {len(split[1]):,} to test, "
                "and each side needs two values of the target. Choose another evaluation.holdout."
            )
        strata = table.task.strata(table.y)
        unseen = np.setdiff1d(strata[split[1]], strata[split[0]]).tolist()
        if unseen and isinstance(self.holdout, np.ndarray) and table.time is None:
            raise UserError(
                f"The class '{table.task.classes[unseen[0]]}' is only in the holdout, so no model can learn it. "
                "Correct the label, or remove those rows."
            )
        return split

    def notes(self, table: Table, splits: list[tuple[int, Split]]) -> list[str]:
        """Where the folds are not what was asked for, or may not be what is needed."""
        notes = []
        date = _date_in_order(table) if self.finds_groups(table) else None
        if date:
            notes.append(
                f"The rows are in order of '{date}', but the folds ignore time. To predict later rows, set "
                "data.time (in Python, time=...), or the score may be too high."
            )
        used = len(splits) // self.repeats
        if used < (self.outer.count or 0):
            notes.append(
                f"Used {used} folds, not {self.outer.count}: more would leave a fold with too few rows, or "
                "with one value of the target"
                + (", once the gap is left out." if table.gap != Gap() else ".")
            )
        strata = table.task.strata(table.y)
        tested = [np.bincount(strata[test], minlength=table.task.n_classes) for _, (_, test) in splits]
        rare = [table.task.classes[c] for c in np.flatnonzero(np.min(tested, axis=0) == 0)]
        if rare:
            notes.append(
                f"Not every fold has the class {listing(rare)}; each is scored on the classes it has."
            )
        if self.window is not None:
            notes.append("As in each fold, the final subset and model are fitted on the latest window alone.")
        return notes


def _date_in_order(table: Table) -> str | None:
    """A feature of dates by which the rows are sorted, in either direction."""
    for j in np.flatnonzero(table.schema.kinds == Kind.DATE):
        steps = np.diff(table.column(j))
        if (steps > 0).any() != (steps < 0).any() and np.count_nonzero(np.abs(steps) > 0) >= _FEWEST_DATES:
            return str(table.names[j])
    return None


def _given_holdout(table: Table, test: np.ndarray) -> Split:
    train = ~test
    if table.time is not None and test.any():
        start = table.time[test].min()
        if (table.time[train] >= start).any():
            raise UserError("The holdout has rows no later than some training rows. Hold out a date instead.")
        return time_split(table, start)
    both = 0 if table.groups is None else len(np.intersect1d(table.groups[train], table.groups[test]))
    if both:
        raise UserError(
            f"{counted(both, 'group')} of data.group_by would be in both the training rows and the holdout. "
            "Move each to one side, or hold out a share."
        )
    return np.flatnonzero(train), np.flatnonzero(test)
