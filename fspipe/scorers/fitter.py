"""Fitting a linear model again and again on chosen columns of one matrix."""

import numpy as np

from fspipe.core.models import Model
from fspipe.core.target import Task
from fspipe.scorers.predictor import Predictor, fit_dummy, fit_estimator, linear_predictor

Equation = tuple[np.ndarray, np.ndarray]  # a Predictor's coef and intercept


class Fitter:
    """Holds one set of training rows, and carries work over from each fit to the next."""

    def __init__(
        self, model: Model, X: np.ndarray, y: np.ndarray, weights: np.ndarray | None, task: Task
    ) -> None:
        self.model, self.X, self.y, self.weights, self.task = model, X, y, weights, task
        self._one_class = bool(task.n_classes) and y.min() == y.max()
        if not self._one_class:
            self.prepare()

    def fit(self, columns: np.ndarray | None = None) -> Predictor:
        """The model of ``X[:, columns]``, by default all of X, with its ``coef`` and ``intercept``.

        An iterative fit begins at the last call's solution and curvature, so that a run of shrinking subsets
        is cheap. The answer is still the optimum. Where there is no reliable one, the estimator is fitted
        instead. With no columns or one class it is the dummy, which has no ``coef``.
        """
        every = np.arange(self.X.shape[1])  # indexing it checks the bounds, which kernels do not
        columns = every if columns is None else every[np.asarray(columns, dtype=np.intp)]
        if self._one_class or not len(columns):
            return fit_dummy(self.y, self.weights, self.task)
        solution = self.solve(columns)
        if solution is None:
            return fit_estimator(self.model, self.X[:, columns], self.y, self.weights, self.task)
        return linear_predictor(*solution, self.task)

    def prepare(self) -> None:
        raise NotImplementedError

    def solve(self, columns: np.ndarray) -> Equation | None:
        """Coefficients and intercepts, or None to leave this fit to the estimator."""
        raise NotImplementedError
