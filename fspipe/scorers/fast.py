"""What the fast scorers share: folds, chunks, threads, the metric, and handing doubtful cases back."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any, ClassVar, TypeVar

import numpy as np

from fspipe.core.context import Context
from fspipe.core.splits import Split
from fspipe.data.predictions import Predictions
from fspipe.data.table import Table
from fspipe.metrics.metric import Metric
from fspipe.models.fitting import (
    Predictor,
    TrainingData,
    fit_dummy,
    fit_estimator,
    linear_predictor,
    with_survival_curves,
)
from fspipe.models.model import Model
from fspipe.models.unpenalised import penalty_shares
from fspipe.runtime.registry import Registry
from fspipe.scorers.base import Scorer, Subset
from fspipe.scorers.batch import ColumnSets, Layout

_CHUNK_CELLS = 2**17  # a chunk's predictions stay in cache
_CHUNK_SECONDS = 0.02
_FEWEST = 8  # subsets a chunk, over which the work on their base is spread
_LONGEST_SECONDS = 2.0
_THREAD_SECONDS = 0.01  # less work than this does not pay for threads

Equation = tuple[np.ndarray, np.ndarray]  # a Predictor's coef and intercept
S = TypeVar("S", bound="type[FastScorer]")
FAST_SCORERS: "Registry[type[FastScorer]]" = Registry("fast scorer", "fspipe.scorers")


def register_scorer(cls: S) -> S:
    """Class decorator: use a ``FastScorer`` for the estimators that it reproduces."""
    FAST_SCORERS.add(cls.name, cls)
    return cls


def anything(value: Any) -> bool:
    return True


class Fitter:
    """Fits a linear model again and again on chosen columns, and carries work over from each fit to the next.

    A column that bears a smaller share of the penalty is stretched in ``X``, so that it needs a smaller coefficient.
    """

    def __init__(self, model: Model, data: TrainingData) -> None:
        self.model, self.data = model, data
        self.X = data.X if data.shares is None else data.X / np.sqrt(data.shares)
        if not data.has_one_class:
            self.prepare()

    def fit(self, columns: np.ndarray | None = None) -> Predictor:
        """The model of ``X[:, columns]``, by default all of X, with its ``coef`` and ``intercept``.

        An iterative fit begins at the last call's solution and curvature, so that a run of shrinking subsets
        is cheap. The answer is still the optimum. Where there is no reliable one, the estimator is fitted
        instead. With no columns or one class it is the dummy, which has no ``coef``.
        """
        data, every = self.data, np.arange(self.X.shape[1])  # indexing it checks the bounds; kernels do not
        columns = every if columns is None else every[np.asarray(columns, dtype=np.intp)]
        if data.has_one_class or not len(columns):
            return fit_dummy(data)
        solution = self.solve(columns)
        if solution is None:
            return fit_estimator(self.model, data.take_columns(columns))
        stretch = 1.0 if data.shares is None else np.sqrt(data.shares[columns])
        fitted = linear_predictor(solution[0] / stretch, solution[1], data.task)
        return with_survival_curves(fitted, data, columns)

    def prepare(self) -> None:
        raise NotImplementedError

    def solve(self, columns: np.ndarray) -> Equation | None:
        """Coefficients and intercepts, or None to leave this fit to the estimator."""
        raise NotImplementedError


class FastScorer(Scorer):
    """An engine: it reproduces some estimator classes without calling them.

    A subclass provides ``predict`` and ``subset_seconds``, and may provide ``fit``.
    """

    estimators: ClassVar[tuple[type, ...]]
    tasks: ClassVar[tuple[str, ...]] = ("classification", "regression")
    # Parameter -> whether the engine reproduces a value of it. Any other parameter must have its default.
    accepts: ClassVar[Mapping[str, Callable[[Any], bool]]]
    fitter: ClassVar[type[Fitter] | None] = None
    gives_probabilities: ClassVar[bool] = True  # wherever its estimators do

    def __init__(
        self, table: Table, model: Model, metric: Metric, splits: Sequence[Split], run: Context
    ) -> None:
        super().__init__(table, model, metric, splits, run)
        self.X = np.require(table.matrix(model.form).T, float, ["C", "W"])  # (n_columns, n_rows)
        self.shares = penalty_shares(model, table)
        if self.shares is not None:  # under an L2 penalty, that is the same as stretching the columns
            self.X = self.X / np.sqrt(self.shares)[:, None]
        self.layout = Layout(table)
        self.train, self.train_edges = _end_to_end([train for train, _ in splits], table.n_rows)
        test, self.edges = _end_to_end([test for _, test in splits], table.n_rows)
        self.tests = self.X.take(test, axis=1)
        tested = table.take_rows(test)
        self._measure = metric.on_folds(tested.y, tested.weights, self.edges, tested.extra)
        self.prepare()

    # What an engine provides

    def prepare(self) -> None:
        """Compute what all subsets share."""

    def prepare_batch(self, subsets: Sequence[Subset], base: Subset | None) -> None:
        """Compute what these subsets share, before they go to threads."""

    def predict(self, batch: ColumnSets) -> tuple[Predictions, np.ndarray | None]:
        """Predictions for the test rows, fold after fold, and a mask (n_subsets, n_folds) of fits to redo."""
        raise NotImplementedError

    @staticmethod
    def subset_seconds(n_rows: int, width: int) -> float:
        """Rough seconds for one subset of ``width`` columns in one fold."""
        raise NotImplementedError

    @staticmethod
    def fit(model: Model, data: TrainingData) -> Predictor:
        """One model on all of a dense matrix, by the engine where that is the faster way."""
        return fit_estimator(model, data)

    @staticmethod
    def fewest_rows(model: Model) -> int:
        """The training rows that the estimator needs."""
        return 1

    def widest(self) -> int:
        """Subsets of more columns are fitted singly."""
        return len(self.X)

    # Folds

    @cached_property
    def fold_of_train(self) -> np.ndarray:
        return np.arange(len(self.splits)).repeat(self.train_edges[1:] - self.train_edges[:-1])

    @cached_property
    def members(self) -> np.ndarray:
        """(n_folds, n_rows): how often the row is in the fold's training rows."""
        n = self.table.n_rows
        counts = np.bincount(self.fold_of_train * n + self.train, minlength=len(self.splits) * n)
        return counts.reshape(-1, n).astype(float)

    @cached_property
    def W(self) -> np.ndarray:
        """(n_folds, n_rows): the row's weight in the fold's training rows, and 0 outside them."""
        return self.members if self.table.weights is None else self.members * self.table.weights

    @cached_property
    def class_sizes(self) -> np.ndarray:
        """(n_folds, n_classes): the training weight."""
        width, weights = self.table.task.n_classes, self.table.weights
        cells = self.fold_of_train * width + self.table.y[self.train]
        sizes = np.bincount(cells, None if weights is None else weights[self.train], len(self.splits) * width)
        return sizes.reshape(-1, width)

    # Scoring

    def score(self, subsets: Sequence[Subset], base: Subset | None = None) -> np.ndarray:
        sizes = set(map(len, subsets))
        if len(sizes) == 1 or (sizes and base is None and 0 not in sizes):
            return self._score_alike(subsets, base, max(sizes))
        out, kinds = np.empty((len(subsets), len(self.splits))), np.array([len(s) for s in subsets])
        kinds = kinds > 0 if base is None else kinds
        for kind in np.unique(kinds):
            at = np.flatnonzero(kinds == kind)
            out[at] = self.score([subsets[s] for s in at.tolist()], base)
        return out

    def _score_alike(self, subsets: Sequence[Subset], base: Subset | None, size: int) -> np.ndarray:
        width, base = self.layout.width(size), base if len(subsets) > 1 else None
        if not width:
            return self._score_dummy().repeat(len(subsets), axis=0)
        if width <= self.widest():
            self.prepare_batch(subsets, base)
        seconds = self.subset_seconds(self.table.n_rows, width) * len(self.splits)
        cells = self.tests.shape[1] * self.table.task.n_outputs + width * len(self.splits)
        # Chunks never depend on n_jobs, so neither does the rounding.
        fewest = min(_FEWEST, 1 + _LONGEST_SECONDS // seconds, 1 + 64 * _CHUNK_CELLS // cells)
        step = int(max(fewest, min(_CHUNK_CELLS // cells, _CHUNK_SECONDS // seconds)))
        count = round(len(subsets) / step)  # of even size, since a short one would pay in full for the base
        if count < 2:
            return self._score_chunk(subsets, base)
        chunks = [subsets[len(subsets) * c // count : len(subsets) * (c + 1) // count] for c in range(count)]
        apply = self.run.map if seconds * len(subsets) > _THREAD_SECONDS else map
        return np.concatenate(list(apply(lambda chunk: self._score_chunk(chunk, base), chunks)))

    def _score_chunk(self, subsets: Sequence[Subset], base: Subset | None) -> np.ndarray:
        batch, widest = self.layout.batch(subsets, base), self.widest()
        if widest < len(self.X) and np.diff(batch.starts).max() > widest:
            scores = np.empty((len(batch), len(self.splits)))
            singly: np.ndarray | None = np.ones(scores.shape, dtype=bool)
        else:
            predicted, singly = self.predict(batch)
            scores = self._measure(predicted)
        if singly is not None:
            for s, fold in zip(*singly.nonzero(), strict=True):
                scores[s, fold] = self._score_singly(np.sort(batch[s]), self.splits[fold])
        return scores

    def _score_singly(self, columns: np.ndarray, split: Split) -> float:
        train, test = (self.table.matrix(self.model.form).T[columns[:, None], rows].T for rows in split)
        y, w, shares = self.table.y, self.table.weights, None if self.shares is None else self.shares[columns]
        data = TrainingData(train, y[split[0]], None if w is None else w[split[0]], self.table.task, shares)
        fitted = self.fit(self.model, data)
        return self.metric.score(self.table.take_rows(split[1]), fitted.predict(test))[0]

    def _score_dummy(self) -> np.ndarray:
        task = self.table.task
        means = self.W @ task.columns(self.table.y) / self.W.sum(axis=1, keepdims=True)
        return self._measure(task.from_expected(means.repeat(np.diff(self.edges), axis=0)[None]))


def _end_to_end(parts: list[np.ndarray], n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    rows = np.arange(n_rows)[np.concatenate(parts)]  # checks the bounds, which kernels do not
    return rows, np.array([0, *accumulate(map(len, parts))])
