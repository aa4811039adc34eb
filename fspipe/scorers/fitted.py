"""One model fitted on one table."""

from typing import Any

import numpy as np

from fspipe.data.table import Table
from fspipe.data.target import Target
from fspipe.models.model import Model
from fspipe.scorers.engines import find_engine
from fspipe.scorers.fitter import Fitter
from fspipe.scorers.linear import LinearFitter, LinearScorer
from fspipe.scorers.logistic import LogisticFitter, LogisticScorer
from fspipe.scorers.predictor import Predictor, fit_estimator
from fspipe.scorers.unpenalised import penalty_shares

__all__ = [
    "Predictor",
    "fit_estimator",
    "fit_model",
    "linear_fitter",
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
    task: Target,
    shares: np.ndarray | None = None,
) -> Fitter | None:
    """A warm-starting fitter for columns of ``X``, with their ``penalty_shares``; see ``Fitter.fit``.

    None unless X is dense, and the model least squares, ridge, or logistic regression with an L2 penalty or none.
    """
    fitter = _FITTERS.get(find_engine(model)[0])
    return fitter(model, X, y, weights, task, shares) if fitter and isinstance(X, np.ndarray) else None
