"""One model fitted on one table."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from fspipe.core.errors import UserError
from fspipe.core.models import Model
from fspipe.core.predictions import Predictions
from fspipe.core.table import Table
from fspipe.core.target import Task


@dataclass
class Predictor:
    """A fitted model, as a function from its input matrix to a batch of one."""

    predict: Callable[[Any], Predictions]
    estimator: Any = None  # the scikit-learn object, where one was fitted
    # A linear model's weights, (1 or classes) x columns, and intercepts: its values, margin or logits are
    # X @ coef.T + intercept.
    coef: np.ndarray | None = None
    intercept: np.ndarray | None = None


def fit_dummy(y: np.ndarray, weights: np.ndarray | None, task: Task) -> Predictor:
    """The model of no features: the mean, or the class shares."""
    if not task.n_classes:
        mean = np.average(y, weights=weights)
        return Predictor(lambda X: Predictions(values=np.full((1, X.shape[0]), mean)))
    counts = np.bincount(y, weights, task.n_classes)
    return Predictor(lambda X: Predictions(proba=np.tile(counts / counts.sum(), (1, X.shape[0], 1))))


def fit_estimator(model: Model, X: Any, y: np.ndarray, weights: np.ndarray | None, task: Task) -> Predictor:
    """Fit a copy of the model's own estimator."""
    if not X.shape[1] or (task.n_classes and y.min() == y.max()):
        return fit_dummy(y, weights, task)
    # Some libraries insist on classes 0, 1, ... and a rare class may be absent from these rows.
    present, y = np.unique(y, return_inverse=True) if task.n_classes else (y, y)
    estimator = clone(model.estimator)
    try:
        with warnings.catch_warnings(action="once", category=ConvergenceWarning):
            estimator.fit(X, y, **({} if weights is None else {str(model.weight_argument): weights}))
    except ValueError as error:
        raise _refusal(model, error) from error

    def predict(X: Any) -> Predictions:
        try:
            if task.n_classes:
                return _classify(estimator, X, present, task.n_classes)
            return Predictions(values=np.asarray(estimator.predict(X), dtype=float).reshape(1, -1))
        except ValueError as error:
            raise _refusal(model, error) from error

    return Predictor(predict, estimator)


def _refusal(model: Model, error: ValueError) -> UserError:
    return UserError(f"The model '{model.name}' refused its settings or this data: {error}")


def _classify(estimator: Any, X: Any, present: np.ndarray, n_classes: int) -> Predictions:
    def widen(scores: np.ndarray, absent: float) -> np.ndarray:
        out = np.full((1, len(scores), n_classes), absent)
        out[0][:, present] = scores
        return out

    values = present[np.asarray(estimator.predict(X), dtype=np.intp).ravel()][None]
    proba = widen(estimator.predict_proba(X), 0.0) if hasattr(estimator, "predict_proba") else None
    if not hasattr(estimator, "decision_function"):
        return Predictions(values=values, proba=np.eye(n_classes)[values] if proba is None else proba)
    if n_classes == 2:
        return Predictions(values=values, proba=proba, margin=np.ravel(estimator.decision_function(X))[None])
    if proba is not None:
        return Predictions(values=values, proba=proba)
    scores = estimator.decision_function(X)
    scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    return Predictions(values=values, logits=widen(scores, -np.inf))


def fit_model(model: Model, train: Table, engine: str = "auto") -> Predictor:
    """Fit on all of a table. Its input for other rows is ``model.inputs(rows, train)``."""
    return fit_estimator(model, model.inputs(train, train), train.y, train.weights, train.task)


def fit_effort(model: Model, n_rows: int, n_columns: int, engine: str = "auto") -> float:
    """Rough seconds for one ``fit_model`` and its predictions."""
    trees = model.params.get("n_estimators") or 1
    return trees * (2e-3 + 1e-7 * n_rows * n_columns)
