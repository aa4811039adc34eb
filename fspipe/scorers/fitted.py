"""One model fitted on one table."""

from typing import Any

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
from fspipe.scorers.unpenalised import penalty_shares

__all__ = [
    "Predictor",
    "fit_effort",
    "fit_estimator",
    "fit_model",
    "linear_fitter",
    "model_width",
    "penalty_shares",
]

_SPARSE_COST = 10  # a feature of a sparse matrix, in dense columns
_FITTERS: dict[type | None, type[Fitter]] = {LinearScorer: LinearFitter, LogisticScorer: LogisticFitter}


def fit_model(model: Model, train: Table, engine: str = "auto") -> Predictor:
    """Fit on all of a table. Its input for other rows is ``model.inputs(rows, train)``."""
    X, fast = model.inputs(train, train), find_engine(model, engine)[0]
    if train.weights is not None:
        model.check(train)
    fit = fast.fit if fast and isinstance(X, np.ndarray) and X.shape[1] else fit_estimator
    fitted = fit(model, X, train.y, train.weights, train.task, shares=penalty_shares(model, train))
    fitted.has_probabilities = model.has_probabilities
    return fitted


def linear_fitter(
    model: Model,
    X: Any,
    y: np.ndarray,
    weights: np.ndarray | None,
    task: Task,
    shares: np.ndarray | None = None,
) -> Fitter | None:
    """A warm-starting fitter for columns of ``X``, with their ``penalty_shares``; see ``Fitter.fit``.

    None unless X is dense, and the model least squares, ridge, or logistic regression with an L2 penalty or none.
    """
    fitter = _FITTERS.get(find_engine(model)[0])
    return fitter(model, X, y, weights, task, shares) if fitter and isinstance(X, np.ndarray) else None


def model_width(model: Model, table: Table, size: int | None = None) -> int:
    """About how many coefficients ``size`` features, by default all, bring into one of the model's equations."""
    # Sparse indicators cost by their rows, not by their number.
    sparsely = table.has_many_levels and (model.takes_frame(table) or model.takes_sparse_levels(table))
    whole = _SPARSE_COST * table.n_features if sparsely else table.width
    width = whole if size is None else size * whole // max(table.n_features, 1)
    joint = table.task.n_classes > 2 and find_engine(model)[0] is LogisticScorer
    return width * (table.task.n_classes - 1 if joint else 1)


def fit_effort(model: Model, n_rows: int, n_columns: int, engine: str = "auto") -> float:
    """Rough seconds for one ``fit_model`` and its predictions. ``model_width`` gives the columns."""
    fast = find_engine(model, engine)[0]
    return (fast.fit_effort if fast else estimator_effort)(model, n_rows, n_columns)
