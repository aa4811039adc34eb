"""Scores of the whole chain on data made to satisfy a null hypothesis."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from fspipe.core.permutations import Draws, Scheme, permutation_scheme, shuffler
from fspipe.core.splits import Split, usable
from fspipe.data.table import DENSE_CELLS, Table
from fspipe.evaluation.nested.fold import fit_chain
from fspipe.evaluation.nested.held_out import HeldOut, overall_scores
from fspipe.evaluation.nested.model_choice import choose_model
from fspipe.evaluation.plan import Plan
from fspipe.models.model import resolve_model
from fspipe.runtime.errors import UserError
from fspipe.scorers.engines import fit_model

_REDRAWS = 50
_GROUPS_A_FOLD = 40  # with fewer, exchanging groups within folds would leave too few arrangements
_ROWS_A_STRATUM = 10

NullFold = tuple[int, Table, Table, np.ndarray]  # the repeat, the training and test tables, and the test rows


class Null:
    """A subclass says how one null data set is drawn and split."""

    name: str

    def __init__(self, plan: Plan) -> None:
        self.plan = plan

    @property
    def score_weights(self) -> np.ndarray | None:
        return None

    def folds(self, rng: np.random.Generator) -> Iterator[NullFold]:
        raise NotImplementedError

    def weighted(self, held_out: HeldOut, rows: np.ndarray) -> HeldOut:
        """With the rows' own weights multiplied by those that the permutation scheme asks for."""
        extra = self.score_weights
        return held_out if extra is None else replace(held_out, weights=held_out.weights * extra[rows])

    def __getstate__(self) -> dict[str, object]:
        return {"plan": self.plan}


def null_score(null: Null, number: int, threads: int) -> float:
    """The score of one null data set. One that cannot be scored counts against significance."""
    held_out = []
    try:
        for repeat, train, test, rows in null.folds(null.plan.run.rng(null.name, number)):
            plan = choose_model(null.plan, train, threads).plan
            fit = fit_chain(plan, train, replace(plan.context(threads), subset_only=True))
            held_out.append(null.weighted(HeldOut.of(repeat, test, fit.predict(test)), rows))
        return float(overall_scores(null.plan.metric, held_out)[0])
    except UserError:
        return np.nan


def _divide(table: Table, splits: list[tuple[int, Split]]) -> Iterator[NullFold]:
    return ((repeat, table.take_rows(train), table.take_rows(test), test) for repeat, (train, test) in splits)


class PermutedTarget(Null):
    """The target is unrelated to the features."""

    name = "permutation"

    @cached_property
    def _fold_of_row(self) -> np.ndarray | None:
        """Each row's test fold, where permuting within folds is valid. It keeps stratified folds fixed."""
        table, tests = self.plan.table, [test for _, (_, test) in self.plan.splits]
        if table.time is not None or np.bincount(np.concatenate(tests)).max() > 1:
            return None
        if table.groups is not None and np.unique(table.groups).size < _GROUPS_A_FOLD * len(tests):
            return None
        fold = np.full(table.n_rows, len(tests))
        for number, test in enumerate(tests):
            fold[test] = number
        return fold

    @cached_property
    def scheme(self) -> Scheme:
        return permutation_scheme(self.plan.table, self._fold_of_row, self.plan.group_traits)

    @property
    def score_weights(self) -> np.ndarray | None:
        return self.scheme.score_weights

    @cached_property
    def _held(self) -> list[NullFold]:
        """The observed folds, whose memos carry target-free work from one permutation to the next."""
        return list(_divide(self.plan.table, self.plan.splits))

    def folds(self, rng: np.random.Generator) -> Iterator[NullFold]:
        table, splits = self._draw(rng)
        same = splits is self.plan.splits or (
            len(splits) == len(self.plan.splits)
            and all(
                all(map(np.array_equal, new, old))
                for (_, new), (_, old) in zip(splits, self.plan.splits, strict=True)
            )
        )
        if (
            not same
            or table.weights is not None
            or table.n_rows * table.n_features * len(splits) > 2 * DENSE_CELLS
        ):
            yield from _divide(table, splits)
            return
        for (repeat, train, test, _), (_, (train_rows, rows)) in zip(self._held, splits, strict=True):
            yield repeat, train.changed(y=table.y[train_rows]), test.changed(y=table.y[rows]), rows

    def _draw(self, rng: np.random.Generator) -> tuple[Table, list[tuple[int, Split]]]:
        """The observed target could be split, so the null is drawn among targets that can."""
        plan, splits = self.plan, self.plan.splits
        for _ in range(_REDRAWS):
            order = self.scheme.draw(rng)
            table = plan.table.changed(y=plan.table.y[order])
            if table.weights is not None:  # weights often depend on the target, and would give it away
                table = table.changed(weights=table.weights[order])
            if self._fold_of_row is not None and table.groups is None:
                return table, splits
            try:
                if not plan.holdout_only and self._fold_of_row is None:
                    splits = plan.protocol.outer_splits(table)
            except UserError:
                continue
            if all(usable(table, split) for _, split in splits):
                return table, splits
        raise UserError("No permuted target could be split into folds.")


class WithinClass(Null):
    """Given the class, features are independent of each other (Ojala and Garriga's test 2)."""

    name = "within_class"

    def folds(self, rng: np.random.Generator) -> Iterator[NullFold]:
        table = self.plan.table
        draw, bundle = shuffler(table.y), table.schema.bundle
        table = _reordered(table, [(np.flatnonzero(bundle == b), draw(rng, 1)[0]) for b in np.unique(bundle)])
        return _divide(table, self.plan.splits)


class BeyondKeep(Null):
    """The other features add nothing to ``keep``. They move between rows; ``keep`` and the target stay."""

    name = "gain"

    @cached_property
    def _draws(self) -> Draws:
        table = self.plan.table
        if table.groups is not None or table.time is not None:
            return permutation_scheme(table, between=True).draws
        # Moving only among rows that keep predicts alike leaves a stand-in for keep as useful as it was.
        kept = table.select(table.schema.keep)
        model = resolve_model(None, table.task, self.plan.run.seed)
        predicted = fit_model(model, kept).predict(model.inputs(kept, kept))
        level = table.task.index(predicted)
        return shuffler(np.searchsorted(np.sort(level), level) // _ROWS_A_STRATUM)

    def folds(self, rng: np.random.Generator) -> Iterator[NullFold]:
        table = self.plan.table
        table = _reordered(table, [(np.flatnonzero(~table.schema.keep), self._draws(rng, 1)[0])])
        return _divide(table, self.plan.splits)


def _reordered(table: Table, moves: list[tuple[np.ndarray, np.ndarray]]) -> Table:
    """A table in which each (features, row order) of ``moves`` has been applied."""
    store = table.as_given().stored()
    if sparse.issparse(store):
        store = store.tocsc()
        for features, order in moves:
            # Sparse columns cannot be assigned to cheaply, so they are rebuilt and put back in order.
            rest = np.setdiff1d(np.arange(table.n_features), features)
            store = sparse.hstack([store[:, features][order], store[:, rest]], format="csc")
            store = store[:, np.argsort(np.concatenate([features, rest]))]
    else:
        store = np.array(store, order="F")
        for features, order in moves:
            store[:, features] = store[:, features][order]
    recoded = {at: table.recoded[j] for at, j in enumerate(table.features.tolist()) if j in table.recoded}
    rows, features = np.arange(table.n_rows), np.arange(table.n_features)
    return table.changed(store=store, rows=rows, features=features, recoded=recoded)
