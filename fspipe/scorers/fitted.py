"""One model fitted on one table."""

import numpy as np

from fspipe.core.models import Model
from fspipe.core.table import Table
from fspipe.core.target import Task
from fspipe.scorers.effort import estimator_effort
from fspipe.scorers.engines import find_engine
from fspipe.scorers.fitter import Fitter
from fspipe.scorers.linear import LinearFitter, LinearScorer
from fspipe.scorers.logistic import LogisticFitter, LogisticScorer
from fspipe.scorers.predictor import Predictor, fit_estimator

__all__ = [
    "Predictor",
    "fit_effort",
    "fit_estimator",
    "fit_model",
    "linear_fitter",
    "model_width",
]

_FITTERS: dict[type | None, type[Fitter]] = {LinearScorer: LinearFitter, LogisticScorer: LogisticFitter}


def fit_model(model: Model, train: Table, engine: str = "auto") -> Predictor:
    """Fit on all of a table. Its input for other rows is ``model.inputs(rows, train)``."""
    X, fast = model.inputs(train, train), find_engine(model, engine)[0]
    if train.weights is not None:
        model.check(train)
    fit = fast.fit if fast and isinstance(X, np.ndarray) and X.shape[1] else fit_estimator
    return fit(model, X, train.y, train.weights, train.task)


def linear_fitter(
    model: Model, X: np.ndarray, y: np.ndarray, weights: np.ndarray | None, task: Task
) -> Fitter | None:
    """A warm-starting fitter for columns of the dense ``X``; see ``Fitter.fit``.

    None unless the model is least squares, ridge, or logistic regression with an L2 penalty or none.
    """
    fitter = _FITTERS.get(find_engine(model)[0])
    return None if fitter is None else fitter(model, X, y, weights, task)


def model_width(model: Model, table: Table, size: int | None = None) -> int:
    """About how many coefficients ``size`` features, by default all, bring into one of the model's equations."""
    width = table.width if size is None else size * table.width // max(table.n_features, 1)
    joint = table.task.n_classes > 2 and find_engine(model)[0] is LogisticScorer
    return width * (table.task.n_classes - 1 if joint else 1)


def fit_effort(model: Model, n_rows: int, n_columns: int, engine: str = "auto") -> float:
    """Rough seconds for one ``fit_model`` and its predictions. ``model_width`` gives the columns."""
    fast = find_engine(model, engine)[0]
    return (fast.fit_effort if fast else estimator_effort)(model, n_rows, n_columns)
