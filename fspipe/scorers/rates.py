"""The fast scorer of Cox and Poisson regression: Newton's method for many subsets at once."""

from collections.abc import Sequence

import numpy as np

from fspipe.data.event_targets import EventTarget
from fspipe.data.predictions import Predictions
from fspipe.models.fitting import Predictor, TrainingData
from fspipe.models.model import Model
from fspipe.models.rate_regression import (
    WIDEST_NEWTON,
    CoxRegression,
    PoissonRegression,
    fit_equation,
    newton,
)
from fspipe.scorers.base import Subset
from fspipe.scorers.batch import ColumnSets
from fspipe.scorers.fast import Equation, FastScorer, Fitter, register_scorer

_BATCH_CELLS = 2**18


class RateFitter(Fitter):
    def prepare(self) -> None:
        data = self.data
        assert isinstance(data.task, EventTarget)
        self.task = data.task
        self.sets = data.task.risk_sets(
            data.y, np.ones(len(data.y)) if data.weights is None else data.weights
        )

    def solve(self, columns: np.ndarray) -> Equation | None:
        coef, intercept = fit_equation(self.task, self.sets, self.X[:, columns], self.model.params["alpha"])
        return coef[None], intercept[None]


@register_scorer
class RateScorer(FastScorer):
    name = "rates"
    estimators = (CoxRegression, PoissonRegression)
    tasks = ("survival", "count")
    accepts = {"alpha": lambda alpha: isinstance(alpha, int | float) and alpha >= 0}  # noqa: RUF012
    fitter = RateFitter
    gives_probabilities = False

    def prepare(self) -> None:
        assert isinstance(self.table.task, EventTarget)
        self.task, y, w = self.table.task, self.table.y, self.table.row_weights
        self.sets = [self.task.risk_sets(y[train], w[train]) for train, _ in self.splits]
        self.means = self.X.mean(axis=1)
        self.starts = np.zeros((len(self.splits), len(self.X)))  # for each fold, the coefficients of the base

    def prepare_batch(self, subsets: Sequence[Subset], base: Subset | None) -> None:
        columns = self.layout.columns(base or ())
        if len(columns) <= self.widest():
            for fold, sets in enumerate(self.sets):
                found = self._fit(fold, columns[None], True)[0] if len(columns) and len(sets.ends) else 0.0
                self.starts[fold] = 0.0
                self.starts[fold, columns] = found

    def predict(self, batch: ColumnSets) -> tuple[Predictions, np.ndarray | None]:
        widths = np.diff(batch.starts)
        used = np.arange(widths.max()) < widths[:, None]  # narrower subsets are filled with columns of zeros
        columns = np.zeros(used.shape, dtype=np.intp)
        columns[used] = batch.columns
        outputs, eventless = np.zeros((len(batch), self.edges[-1])), [not len(s.ends) for s in self.sets]
        step = max(1, _BATCH_CELLS // (widths.max() * self.table.n_rows))
        for fold in np.flatnonzero(np.logical_not(eventless)).tolist():
            test = slice(*self.edges[fold : fold + 2])
            for part in (slice(start, start + step) for start in range(0, len(batch), step)):
                coef, intercept = self._fit(fold, columns[part], used[part])
                tested = self.tests[columns[part], test] - self.means[columns[part], None]
                outputs[part, test] = np.vecmat(coef, tested) + intercept[:, None]
        return self.task.from_linear(outputs[:, None]), np.tile(eventless, (len(batch), 1))

    def _fit(self, fold: int, columns: np.ndarray, used: np.ndarray | bool) -> Equation:
        """Coefficients of the centred columns, and intercepts."""
        X = self.X[columns].take(self.splits[fold][0], axis=2) - self.means[columns, None]
        X *= np.expand_dims(used, -1)
        coef = newton(self.sets[fold], X, self.model.params["alpha"], self.starts[fold, columns] * used)
        return coef, self.task.intercept(self.sets[fold], np.vecmat(coef, X))

    def widest(self) -> int:
        return WIDEST_NEWTON

    @staticmethod
    def subset_seconds(n_rows: int, width: int) -> float:
        return 2e-5 + n_rows * (6e-8 + 3e-8 * width + 1e-9 * width**2)

    @staticmethod
    def fit(model: Model, data: TrainingData) -> Predictor:
        return RateFitter(model, data).fit()
