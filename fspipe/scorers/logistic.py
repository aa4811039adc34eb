"""Logistic regression, binary and multinomial, with an L2 penalty or none."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

from fspipe.data.predictions import Predictions
from fspipe.data.target import Target
from fspipe.kernels.alignment import aligned
from fspipe.kernels.linear.logistic_fits import fit_subsets
from fspipe.kernels.linear.logistic_newton import RowBlock, fit_newton
from fspipe.kernels.linear.subset_outputs import linear_outputs
from fspipe.models.class_weights import class_factors, positive_class_weights
from fspipe.models.fitting import Predictor, TrainingData, fit_estimator
from fspipe.models.model import Model
from fspipe.models.unpenalised import l2_strength
from fspipe.scorers.base import Subset
from fspipe.scorers.batch import ColumnSets
from fspipe.scorers.fast import Equation, FastScorer, Fitter, anything, register_scorer

_MOST_PARAMETERS = 1000  # beyond this a dense Hessian does not pay
_MOST_IF_TALL, _MOST_IF_WIDE = 150, 400  # and beyond these only when it is carried from fit to fit
_LEAST_PENALTY = 1e-11  # for each unit of weight; of collinear columns' optima it picks that of least norm
_MANY = 16  # subsets, over which one more fit pays for itself
_TIGHT = 1e-6
# Newton decrements, for each unit of weight: of an optimum, and of a point that others only start from.
_CONVERGED, _NEAR = 1e-16, 1e-6


class Solution(NamedTuple):
    """What a fit can start from: columns of the design, the intercept's last, and the kernel's results."""

    terms: np.ndarray
    theta: np.ndarray
    inverse: np.ndarray


_NOTHING = Solution(np.zeros(0, dtype=np.intp), np.zeros(0), np.zeros((0, 0)))


class LogisticLikelihood:
    """One set of weighted training rows, to be fitted on subsets of a design whose last column is ones."""

    def __init__(self, model: Model, y: np.ndarray, w: np.ndarray, task: Target) -> None:
        sizes = np.bincount(y, w, task.n_classes)
        self.present = sizes.nonzero()[0]
        if model.params["class_weight"]:
            w = w * class_factors(model.params, task, sizes[None])[0][y]
        rows = aligned(len(self.present), len(y))
        rows[0, : len(y)], rows[1:, : len(y)] = w, y == self.present[1:, None]
        self.w, self.hits, self.total = rows[0], rows[1:], float(w.sum())
        self.strength = l2_strength(model.params)
        # Without a penalty, separated classes have no optimum, and other rows' predictions are arbitrary.
        self.may_separate = bool(self.strength)
        # From the logits against the first class to those of a Predictor, which sum to zero.
        self.spread, self.absent = np.ones((1, 1)), np.zeros(1)
        if task.n_classes > 2:
            self.spread = np.eye(task.n_classes)[:, self.present[1:]] - (sizes > 0)[:, None] / len(
                self.present
            )
            self.absent = np.where(sizes > 0, 0.0, -np.inf)

    def fit(
        self,
        design: np.ndarray,
        terms: np.ndarray,
        starts: np.ndarray,
        parent: Solution,
        until: float = _CONVERGED,
    ) -> tuple[Solution, np.ndarray]:
        """The subsets' solutions end to end, and which of them have no optimum that was found."""
        theta, inverse, states = fit_subsets(
            design, self.hits, self.w, self._penalties(design), until * self.total, terms, starts, *parent
        )
        return Solution(terms, theta, inverse), states > self.may_separate

    def _penalties(self, design: np.ndarray) -> np.ndarray:
        penalties = np.full(len(design), self.strength or _LEAST_PENALTY * self.total)
        if self.strength:
            penalties[-1] = 0.0
        return penalties

    def fit_alone(self, design: np.ndarray) -> Solution | None:
        """The model of the whole design, with nothing to start from. Only the kernel can tell separated classes."""
        if not self.strength or len(self.present) < 2:
            return self.fit_one(design, np.arange(len(design) - 1))
        rows, penalties = RowBlock(design, self.hits, self.w), self._penalties(design)
        found = fit_newton(lambda: [rows], len(self.hits), penalties, _CONVERGED * self.total)
        return found and Solution(np.arange(len(design)), found.theta.T.ravel(), _NOTHING.inverse)

    def fit_one(
        self, design: np.ndarray, columns: np.ndarray, parent: Solution = _NOTHING, until: float = _CONVERGED
    ) -> Solution | None:
        if len(self.present) < 2:
            return None
        terms = np.concatenate([columns, [len(design) - 1]])
        solution, failed = self.fit(design, terms, np.array([0, len(terms)]), parent, until)
        return None if failed[0] else solution

    def fit_parent(self, design: np.ndarray, columns: np.ndarray) -> Solution:
        """A start for other fits. Its inverse Hessian is exact, by a second fit that begins without one."""
        first = self.fit_one(design, columns, _NOTHING, _NEAR)
        second = first and self.fit_one(design, columns, first._replace(inverse=_NOTHING.inverse), _NEAR)
        return second or _NOTHING

    def coefficients(self, solution: Solution) -> np.ndarray:
        """With shape (n_equations, n_terms)."""
        return self.spread @ solution.theta.reshape(len(solution.terms), -1).T


class LogisticFitter(Fitter):
    """Works in the rows' space when there are more columns than rows."""

    def prepare(self) -> None:
        w = (
            np.ones(len(self.data.y))
            if self.data.weights is None
            else np.array(self.data.weights, dtype=float)
        )
        self.likelihood, self.last = LogisticLikelihood(self.model, self.data.y, w, self.data.task), _NOTHING

    @cached_property
    def design(self) -> np.ndarray:
        return _with_ones(self.X.T)

    def solve(self, columns: np.ndarray) -> Equation | None:
        if min(len(columns), len(self.data.y)) * len(self.likelihood.hits) > _MOST_PARAMETERS:
            return None
        if len(columns) > len(self.data.y):
            return self._solve_wide(self.X.T[columns])
        solution = self._fit(self.design, columns, self.last)
        self.last = solution or _NOTHING
        return None if solution is None else self._equation(solution)

    def _fit(self, design: np.ndarray, columns: np.ndarray, parent: Solution) -> Solution | None:
        return self.likelihood.fit_one(design, columns, parent)

    def _solve_wide(self, X: np.ndarray) -> Equation | None:
        """The optimum is a combination of the rows, so an orthonormal basis of them loses nothing."""
        values, vectors = np.linalg.eigh(X.T @ X)
        live = values > 1e-14 * values[-1]
        if (values[live] < 1e-10 * values[-1]).any():
            return None
        basis, lengths = vectors[:, live].T, np.sqrt(values[live])[:, None]
        solution = self._fit(_with_ones(basis * lengths), np.arange(len(basis)), _NOTHING)
        if solution is None:
            return None
        coef, intercept = self._equation(solution)
        return coef @ (basis / lengths) @ X.T, intercept

    def _equation(self, solution: Solution) -> Equation:
        coef = self.likelihood.coefficients(solution)
        return coef[:, :-1], coef[:, -1] + self.likelihood.absent


class _SingleFitter(LogisticFitter):
    """For one fit, of all the columns."""

    def _fit(self, design: np.ndarray, columns: np.ndarray, parent: Solution) -> Solution | None:
        return self.likelihood.fit_alone(design)


@register_scorer
class LogisticScorer(FastScorer):
    name = "logistic"
    estimators = (LogisticRegression,)
    fitter = LogisticFitter
    accepts = {  # noqa: RUF012
        **dict.fromkeys(
            ["C", "alpha", "n_jobs", "random_state", "warm_start", "verbose", "intercept_scaling"], anything
        ),
        "penalty": ("deprecated", "l2", None).__contains__,
        "dual": ("deprecated", False).__contains__,
        "l1_ratio": (0, None).__contains__,
        "solver": ("auto", "lbfgs", "newton-cg", "newton-cholesky").__contains__,
        "tol": lambda tol: tol <= 1e-4,  # looser than the defaults is early stopping on purpose
        "max_iter": lambda steps: steps >= 100,
        "class_weight": positive_class_weights,
    }

    def prepare(self) -> None:
        # The rows that a fold leaves out lie together, so that the kernel skips them.
        order = np.argsort((self.W > 0).argmin(axis=0), kind="stable")
        self.design, y = _with_ones(self.X, np.argsort(order)), self.table.y[order]
        self.folds = [LogisticLikelihood(self.model, y, w[order], self.table.task) for w in self.W]
        for fold, (train, test) in zip(self.folds, self.splits, strict=True):
            fold.may_separate |= np.array_equal(train, test)
        self.around: Subset | None = None
        self.parents = [_NOTHING] * len(self.folds)

    def prepare_batch(self, subsets: Sequence[Subset], base: Subset | None) -> None:
        """Fit the model that the subsets start from: the base, or their union if they fill much of it.

        It is fitted from zero, so that no score depends on what was asked before.
        """
        if base is None and len(subsets) >= _MANY:
            union = tuple(sorted(set().union(*subsets)))
            small = self.layout.width(len(union)) <= min(self.widest(), self.table.n_rows / 10)
            base = union if small and 3 * sum(map(len, subsets)) >= len(union) * len(subsets) else None
        if base != self.around:
            self.around, self.parents = base, [_NOTHING] * len(self.folds)
            if base is not None:
                columns = self.layout.columns(base)
                self.parents = [fold.fit_parent(self.design, columns) for fold in self.folds]

    def predict(self, batch: ColumnSets) -> tuple[Predictions, np.ndarray]:
        starts = batch.starts + np.arange(len(batch.starts))
        is_column = np.ones(starts[-1], dtype=bool)
        is_column[starts[1:] - 1] = False
        terms = np.full(starts[-1], len(self.X))
        terms[is_column] = batch.columns
        coef = np.zeros((len(self.folds), len(self.folds[0].spread), len(terms)))
        failed = np.ones((len(batch), len(self.folds)), dtype=bool)
        for f, (fold, parent) in enumerate(zip(self.folds, self.parents, strict=True)):
            if len(fold.present) > 1:
                solution, failed[:, f] = fold.fit(self.design, terms, starts, parent)
                coef[f] = np.where(np.isfinite(solution.theta).all(), fold.coefficients(solution), 0.0)
        intercepts = coef.compress(~is_column, axis=2) + [fold.absent[:, None] for fold in self.folds]
        coef = coef.compress(is_column, axis=2)
        outputs = linear_outputs(self.tests, self.edges, batch.columns, batch.starts, coef, intercepts)
        return self.table.task.from_linear(outputs), failed

    def widest(self) -> int:
        return min(_MOST_PARAMETERS // self.table.task.n_outputs, max(64, self.table.n_rows))

    @staticmethod
    def subset_seconds(n_rows: int, width: int) -> float:
        return 4e-6 + n_rows * (8e-9 + 4e-10 * width + 7e-12 * width**2) + 1e-10 * width**3

    @staticmethod
    def fit(model: Model, data: TrainingData) -> Predictor:
        if not _fits_one(model, len(data.y), data.X.shape[1], data.task.n_outputs):
            return fit_estimator(model, data)
        return _SingleFitter(model, data).fit()


def _fits_one(model: Model, n_rows: int, width: int, outputs: int) -> bool:
    """Whether one model for prediction is the engine's to fit.

    At a loose tolerance the estimator may stop well short of the optimum, and it is what the user will run.
    """
    most = _MOST_IF_WIDE if width > 4 * n_rows else _MOST_IF_TALL
    return model.params["tol"] <= _TIGHT and min(n_rows, width) * outputs <= most


def _with_ones(values: np.ndarray, places: np.ndarray | None = None) -> np.ndarray:
    design = aligned(len(values) + 1, values.shape[1])
    design[:-1, slice(values.shape[1]) if places is None else places], design[-1] = values, 1.0
    return design
