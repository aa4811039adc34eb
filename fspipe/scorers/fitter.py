"""Fitting a linear model again and again on chosen columns of one matrix."""

import numpy as np

from fspipe.data.target import Target
from fspipe.models.fitting import Predictor, fit_dummy, fit_estimator, linear_predictor
from fspipe.models.model import Model

Equation = tuple[np.ndarray, np.ndarray]  # a Predictor's coef and intercept


class Fitter:
    """Holds one set of training rows, and carries work over from each fit to the next.

    A column that bears a smaller share of the penalty is stretched in ``X``, so that it needs a smaller coefficient.
    """

    def __init__(
        self,
        model: Model,
        X: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray | None,
        task: Target,
        shares: np.ndarray | None = None,
    ) -> None:
        self.model, self.y, self.weights, self.task, self._shares = model, y, weights, task, shares
        self._given, self.X = X, X if shares is None else X / np.sqrt(shares)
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
        solution, shares = self.solve(columns), None if self._shares is None else self._shares[columns]
        if solution is None:
            X = self._given[:, columns]
            return fit_estimator(self.model, X, self.y, self.weights, self.task, shares=shares)
        coef, intercept = solution
        return linear_predictor(coef if shares is None else coef / np.sqrt(shares), intercept, self.task)

    def prepare(self) -> None:
        raise NotImplementedError

    def solve(self, columns: np.ndarray) -> Equation | None:
        """Coefficients and intercepts, or None to leave this fit to the estimator."""
        raise NotImplementedError
