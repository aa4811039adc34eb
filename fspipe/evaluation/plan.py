"""What a study will do, settled and checked before anything is fitted."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, get_args

import numpy as np

from fspipe.core.context import Context
from fspipe.core.errors import UserError, counted, listing, suggest
from fspipe.core.metrics import Metric
from fspipe.core.models import Model
from fspipe.core.progress import Progress
from fspipe.core.splits import (
    Folds,
    Split,
    check_folds,
    describe_size,
    holdout_split,
    make_splits,
    time_split,
    usable,
)
from fspipe.core.table import Table
from fspipe.scorers.fitted import fit_effort
from fspipe.stages.chain import Chain

Baseline = Literal["all_features", "dummy", "random_subset", "pca", "keep_only"]
Test = Literal["auto", "refit", "frozen", "within_class", "none"]


@dataclass(frozen=True)
class Protocol:
    """How to evaluate. ``holdout`` is a share of the rows, or a mask of the user's rows."""

    folds: Folds = 5
    repeats: int = 1
    holdout: float | np.ndarray | None = None
    seed: int = 0
    baselines: Sequence[Baseline] = ("all_features", "dummy")
    test: Test = "auto"
    permutations: int = 99


@dataclass(eq=False)
class Plan:
    """A chain, a model and the rows of every split. Workers receive this and little else."""

    chain: Chain
    run: Context
    protocol: Protocol
    development: Table  # the rows that the final subset is chosen on
    holdout: Table | None
    table: Table  # the rows that ``splits`` divide
    splits: list[tuple[int, Split]]  # (repeat, split); the holdout itself if there are no folds
    notes: list[str]

    @property
    def model(self) -> Model:
        return self.run.model_for(None, self.table)

    @property
    def metric(self) -> Metric:
        return self.run.metric_for(None, self.table)

    @property
    def holdout_only(self) -> bool:
        return self.holdout is not None and self.table is not self.development

    @property
    def baselines(self) -> list[str]:
        has_keep = self.table.schema.keep.any()
        asked = [name for name in self.protocol.baselines if name != "keep_only"]
        return list(dict.fromkeys([*asked, *["keep_only"] * int(has_keep)]))

    @property
    def test_share(self) -> float:
        """Test rows over training rows, on average."""
        return sum(len(test) for _, (_, test) in self.splits) / sum(
            len(train) for _, (train, _) in self.splits
        )

    @cached_property
    def fit_seconds(self) -> float:
        """Rough time of one fit of the chain and the model, from shapes alone."""
        table = self.development
        grid = np.prod([len(values) for values in self.model.tune.values()]) * 5 if self.model.tune else 0
        model = fit_effort(self.model, table.n_rows, self.chain.most_kept(table.n_features))
        return float(self.chain.effort(table, self.run) + (1 + grid) * model)

    def context(self, threads: int, final: bool = False) -> Context:
        """The context of one fit. Only the final one reports its own progress."""
        return replace(
            self.run, n_jobs=threads, final=final, progress=self.run.progress if final else Progress()
        )

    def folds_digest(self) -> str | None:
        digest = hashlib.sha256()
        for _, split in self.splits:
            for side in split:
                digest.update(self.table.rows[side].astype("<i8").tobytes() + b"|")
        return digest.hexdigest()[:16] if self.splits else None

    def describe(self) -> str | None:
        """How the score is held out, in words."""
        if self.holdout_only and self.holdout:
            return f"a holdout of {counted(self.holdout.n_rows, 'row')}"
        if not self.splits:
            return None
        repeats = self.protocol.repeats
        text = f"{repeats} x " * (repeats > 1) + f"{len(self.splits) // repeats} nested folds"
        return (
            text
            + " in time order" * (self.table.time is not None)
            + ", groups kept whole" * (self.table.groups is not None)
        )

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__ | {"run": replace(self.run, progress=Progress())}


def make_plan(chain: Chain, table: Table, protocol: Protocol, run: Context) -> Plan:
    """Split the rows, and refuse whatever could be known to fail later."""
    _check_protocol(protocol, table)
    chain.validate()
    table = chain.constrain(table)
    development, holdout, split = table, None, _holdout(table, protocol)
    if split is not None:
        development, holdout = table.take_rows(split[0]), table.take_rows(split[1])
    if protocol.folds == 0:
        plan = Plan(chain, run, protocol, development, holdout, table, [(0, split)] if split else [], [])
    else:
        splits = outer_splits(development, protocol)
        plan = Plan(
            chain,
            run,
            protocol,
            development,
            holdout,
            development,
            splits,
            _fold_notes(development, protocol, splits),
        )
    plan.model.check(table, plan.metric)
    chain.check(development, run)
    return plan


def outer_splits(table: Table, protocol: Protocol) -> list[tuple[int, Split]]:
    """Every repeat's folds."""
    return [
        (repeat, split)
        for repeat in range(protocol.repeats)
        for split in make_splits(table, protocol.folds, (protocol.seed + 7919 * repeat) % 2**32)
    ]


def _check_protocol(protocol: Protocol, table: Table) -> None:
    check_folds(protocol.folds, "evaluation.folds")
    for name in set(protocol.baselines) - set(get_args(Baseline)):
        raise UserError(f"evaluation.baselines: there is no '{name}'. {suggest(name, get_args(Baseline))}")
    if protocol.test not in get_args(Test):
        raise UserError(
            f"significance.test: there is no '{protocol.test}'. {suggest(protocol.test, get_args(Test))}"
        )
    if protocol.repeats < 1 or protocol.permutations < 0:
        raise UserError("repeats must be 1 or more, and permutations 0 or more.")
    shuffled = table.time is None and isinstance(protocol.folds, int) and protocol.folds > 0
    if protocol.repeats > 1 and not shuffled:
        raise UserError(
            "evaluation.repeats needs shuffled folds: these would be the same each time. Set it to 1."
        )
    if protocol.test in ("frozen", "within_class") and table.time is not None:
        raise UserError(f"significance.test={protocol.test} is not valid with data.time. Use refit.")
    if protocol.test == "within_class" and (not table.task.n_classes or table.groups is not None):
        raise UserError("significance.test=within_class needs classes and independent rows. Use refit.")


def _holdout(table: Table, protocol: Protocol) -> Split | None:
    if protocol.holdout is None:
        return None
    if isinstance(protocol.holdout, np.ndarray):
        split = _given_holdout(table, protocol.holdout[table.rows])
    elif 0 < protocol.holdout < 1:
        split = holdout_split(table, protocol.holdout, protocol.seed)
    else:
        raise UserError(
            f"evaluation.holdout should be a share between 0 and 1, but it is {protocol.holdout}."
        )
    if not usable(table, split):
        raise UserError(
            f"The holdout leaves {len(split[0]):,} rows to train on and {len(split[1]):,} to test: "
            + describe_size(table)
        )
    return split


def _given_holdout(table: Table, test: np.ndarray) -> Split:
    train = ~test
    if table.time is not None and test.any():
        start = table.time[test].min()
        if (table.time[train] >= start).any():
            raise UserError("The holdout has rows no later than some training rows. Hold out a date instead.")
        return time_split(table, start)
    if table.groups is not None and (both := len(np.intersect1d(table.groups[train], table.groups[test]))):
        raise UserError(
            f"{counted(both, 'group')} of data.group_by would be in both the training rows and the holdout. "
            "Move each to one side, or hold out a share."
        )
    return np.flatnonzero(train), np.flatnonzero(test)


def _fold_notes(table: Table, protocol: Protocol, splits: list[tuple[int, Split]]) -> list[str]:
    notes = []
    if isinstance(protocol.folds, int) and len(splits) < protocol.folds * protocol.repeats:
        notes.append(
            f"Used {len(splits) // protocol.repeats} folds, not {protocol.folds}: more would leave a fold with "
            "too few rows or only one class."
        )
    if table.task.n_classes > 2:
        tested = [np.bincount(table.y[test], minlength=table.task.n_classes) for _, (_, test) in splits]
        if rare := [table.task.classes[c] for c in np.flatnonzero(np.min(tested, axis=0) == 0)]:
            notes.append(
                f"Not every fold has the class {listing(rare)}; each is scored on the classes that it has."
            )
    return notes
