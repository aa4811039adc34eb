"""Least squares and ridge, from Gram matrices."""

from collections.abc import Sequence
from functools import partial
from math import isqrt

import numpy as np
from scipy.linalg import lapack
from sklearn.linear_model import LinearRegression, Ridge, RidgeClassifier

from fspipe.data.predictions import Predictions
from fspipe.data.target import Target
from fspipe.kernels.linear.subset_fits import DEPENDENT, fold_moments, solve_subsets
from fspipe.kernels.linear.subset_outputs import linear_outputs
from fspipe.models.class_weights import class_factors, positive_class_weights
from fspipe.models.fitting import Predictor, TrainingData
from fspipe.models.model import Model
from fspipe.scorers.base import Subset
from fspipe.scorers.batch import ColumnSets
from fspipe.scorers.fast import Equation, FastScorer, Fitter, anything, register_scorer

_DOUBT = 1e-10  # past this conditioning the normal equations lose too many digits
_KNOWN_CELLS = 2**23  # the most Gram entries to remember


class GramScorer(FastScorer):
    """An engine whose coefficients solve linear equations in each fold's centred Gram matrix."""

    def set_equations(
        self,
        W: np.ndarray,
        means: np.ndarray,
        scales: np.ndarray,
        between: np.ndarray,
        rhs: np.ndarray,
        alpha: float,
        doubt: float,
    ) -> None:
        """The arguments are those of ``solve_subsets``."""
        self.means, self._solve = (
            means,
            partial(solve_subsets, self.X, W, means, scales, between, rhs, alpha, doubt),
        )
        room = isqrt(_KNOWN_CELLS // len(W))
        self._side = len(self.X) if len(self.X) <= room else min(room, 4 * self.widest())
        self._forget()
        if self._side == len(self.X):
            self._slots = np.arange(self._side)

    def _forget(self) -> None:
        self._known = np.zeros((len(self.splits), self._side, self._side))
        self._slots, self._taken = np.full(len(self.X), -1), 0

    def prepare_batch(self, subsets: Sequence[Subset], base: Subset | None) -> None:
        """Of too many columns to remember, give room to those that the search is building on."""
        if self._side == len(self.X):
            return
        columns = self.layout.columns(tuple(set().union(*subsets)) if base is None else base)[: self._side]
        if self._taken + np.count_nonzero(self._slots[columns] < 0) > self._side:
            self._forget()
        new = columns[self._slots[columns] < 0]
        self._slots[new] = self._taken + np.arange(len(new))
        self._taken += len(new)

    def solve(self, batch: ColumnSets) -> tuple[np.ndarray, np.ndarray]:
        return self._solve(self._known, self._slots, batch.columns, batch.starts, batch.shared)

    def outputs(self, batch: ColumnSets, coef: np.ndarray, at_means: np.ndarray) -> Predictions:
        """The predictions of ``coef``, given what they are at each fold's mean."""
        intercepts = at_means - batch.reduce(coef * self.means.take(batch.columns, axis=1)[:, None])
        outputs = linear_outputs(self.tests, self.edges, batch.columns, batch.starts, coef, intercepts)
        return self.table.task.from_linear(outputs)

    def widest(self) -> int:
        return min(1000, max(64, self.table.n_rows))

    @staticmethod
    def subset_seconds(n_rows: int, width: int) -> float:
        return 6e-7 + 1e-10 * n_rows * (4 + 1.5 * width) + 2e-9 * width**2


class LinearFitter(Fitter):
    """Solves in the columns' space or the rows', whichever is smaller. It keeps the columns' Gram matrix."""

    def prepare(self) -> None:
        members = np.ones((1, len(self.data.y)))
        W = members if self.data.weights is None else members * self.data.weights
        W, targets, (self.centres,) = _regression(self.model, self.data.y, members, W, self.data.task)
        values = np.require(self.X.T, float, ["C", "W"])
        self.means = fold_moments(values, W)[0][0]
        self.values = values - self.means[:, None]
        self.targets = _centred(targets, self.centres).T
        if self.data.weights is not None or self.model.params.get("class_weight"):
            self.values *= np.sqrt(W)
            self.targets *= np.sqrt(W).T
        self.place = np.full(len(values), -1)  # of each column in the Gram matrix

    def solve(self, columns: np.ndarray) -> Equation | None:
        alpha = self.model.params.get("alpha", 0.0)
        if len(columns) >= len(self.data.y):
            values = self._values(columns)
            dual = _least_norm(values.T @ values, self.targets, alpha)
            coef = None if dual is None else values @ dual
        else:
            coef = _least_norm(*self._equations(columns), alpha)
        return None if coef is None else (coef.T, self.centres - self.means[columns] @ coef)

    def _values(self, columns: np.ndarray) -> np.ndarray:
        whole = len(columns) == len(self.values) and (columns[1:] > columns[:-1]).all()
        return self.values if whole else self.values[columns]

    def _equations(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        at = self.place[columns]
        if at.min() >= 0:
            return self.gram.take(at, axis=0).take(at, axis=1), self.rhs[at]
        values = self._values(columns)
        self.gram: np.ndarray = values @ values.T
        self.rhs: np.ndarray = values @ self.targets
        self.place[:], self.place[columns] = -1, np.arange(len(columns))
        return self.gram.copy(), self.rhs


@register_scorer
class LinearScorer(GramScorer):
    name = "linear"
    estimators = (LinearRegression, Ridge, RidgeClassifier)
    fitter = LinearFitter
    accepts = {  # noqa: RUF012
        **dict.fromkeys(["copy_X", "n_jobs", "random_state", "max_iter"], anything),
        "alpha": lambda alpha: np.ndim(alpha) == 0 and alpha > 0,
        "solver": ("auto", "cholesky", "svd").__contains__,
        "class_weight": positive_class_weights,
    }

    def prepare(self) -> None:
        y, task = self.table.y, self.table.task
        W, targets, self.centres = _regression(self.model, y, self.members, self.W, task)
        means, scatters = fold_moments(self.X, W)
        weighted = _centred(targets, self.centres) * W[:, None]
        rhs = (weighted.reshape(-1, len(y)) @ self.X.T).reshape(len(W), len(targets), -1)
        rhs -= weighted.sum(axis=2)[..., None] * means[:, None]
        alpha, between = float(self.model.params.get("alpha", 0.0)), np.zeros((len(W), 0, len(self.X)))
        self.set_equations(W, means, (scatters > 0).astype(float), between, rhs, alpha, _DOUBT)
        self.one_class = np.count_nonzero(self.class_sizes, axis=1) == 1 if task.n_classes else False

    def predict(self, batch: ColumnSets) -> tuple[Predictions, np.ndarray]:
        coef, unsure = self.solve(batch)
        return self.outputs(batch, coef, self.centres[..., None]), unsure | self.one_class

    @staticmethod
    def fit(model: Model, data: TrainingData) -> Predictor:
        return LinearFitter(model, data).fit()


def _regression(
    model: Model, y: np.ndarray, members: np.ndarray, W: np.ndarray, task: Target
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Weights (n_folds, n_rows), the targets to regress (n_outputs, n_rows), and their means in each fold.

    Classes are coded 1 against -1. Of three or more, one that a fold lacks has a mean of -inf there.
    """
    if not task.n_classes:
        targets = np.array(y, dtype=float)[None]
        return W, targets, fold_moments(targets, W)[0]
    hits = (y == np.arange(task.n_classes)[:, None]).astype(float)
    sizes = members @ hits.T  # RidgeClassifier balances by rows, not by their weights
    if model.params.get("class_weight"):
        W = W * class_factors(model.params, task, sizes).take(y, axis=1)
    targets = 2 * hits[1:] - 1 if task.n_classes == 2 else 2 * hits - 1
    centres = fold_moments(targets, W)[0]
    return W, targets, centres if task.n_classes == 2 else np.where(sizes > 0, centres, -np.inf)


def _centred(targets: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return targets - np.where(centres > -np.inf, centres, -1.0)[..., None]


def _least_norm(gram: np.ndarray, rhs: np.ndarray, alpha: float) -> np.ndarray | None:
    """Solve ``(gram + alpha I) x = rhs``, which overwrites ``gram``. None if its rank is in doubt."""
    diagonal = gram.reshape(-1)[:: len(gram) + 1]
    diagonal += alpha
    factor, x, failed = lapack.dposv(gram.T, rhs, lower=True)
    if not failed and (factor.diagonal() ** 2 > _DOUBT * (diagonal if alpha else diagonal.sum())).all():
        return x
    if alpha:
        return None
    values, vectors = np.linalg.eigh(gram)
    live = values > _DOUBT * values[-1]
    if (values[~live] > DEPENDENT / 100 * values[-1]).any():
        return None
    return vectors[:, live] / values[live] @ (vectors[:, live].T @ rhs)
