"""A fitted model, and the two ways to get one that need no engine: the dummy and the estimator itself."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import ConvergenceWarning
from sklearn.naive_bayes import GaussianNB

from fspipe.data.predictions import Predictions
from fspipe.data.target import Target
from fspipe.metrics.metric import Metric
from fspipe.models.class_weights import coded_class_weights
from fspipe.models.model import Model
from fspipe.models.target_encoding import with_target_encoding
from fspipe.models.unpenalised import fit_with_shares
from fspipe.runtime.errors import UserError


@dataclass
class Predictor:
    """A fitted model, as a function from its input matrix to a batch of one."""

    predict: Callable[[Any], Predictions]
    estimator: Any = None  # the scikit-learn object, where one was fitted
    # A linear model's weights, (1 or classes) x columns, and intercepts: its values, margin or logits are
    # X @ coef.T + intercept. A class absent from the training rows has an intercept of -inf.
    coef: np.ndarray | None = None
    intercept: np.ndarray | None = None
    # Set by ``fit_model``. If False, the ``proba`` of its predictions are squashed scores, and no probabilities.
    has_probabilities: bool = False


def as_predictions(outputs: np.ndarray, task: Target) -> Predictions:
    """Linear outputs, models x (1 or classes) x rows, as values, margins or logits."""
    if outputs.shape[1] > 1:
        return Predictions(logits=outputs.transpose(0, 2, 1))
    return Predictions(margin=outputs[:, 0]) if task.n_classes else Predictions(values=outputs[:, 0])


def linear_predictor(coef: np.ndarray, intercept: np.ndarray, task: Target) -> Predictor:
    return Predictor(lambda X: as_predictions((X @ coef.T + intercept).T[None], task), None, coef, intercept)


def fit_dummy(y: np.ndarray, weights: np.ndarray | None, task: Target) -> Predictor:
    """The model of no features: the mean, or the class shares."""
    if not task.n_classes:
        mean = np.average(y, weights=weights)
        return Predictor(lambda X: Predictions(values=np.full((1, X.shape[0]), mean)))
    counts = np.bincount(y, weights, task.n_classes)
    shares = (counts / counts.sum())[None, None]
    return Predictor(lambda X: Predictions(proba=shares.repeat(X.shape[0], axis=1)))


def fit_estimator(
    model: Model,
    X: Any,
    y: np.ndarray,
    weights: np.ndarray | None,
    task: Target,
    only: Metric | None = None,
    shares: np.ndarray | None = None,
) -> Predictor:
    """Fit a copy of the model's own estimator. With ``only``, predict no more than that metric reads.

    ``shares`` are the ``penalty_shares`` of the table behind ``X``.
    """
    if not X.shape[1] or (task.n_classes and y.min() == y.max()) or _lacks_spread(model, X, y):
        return fit_dummy(y, weights, task)
    # Some libraries insist on classes 0, 1, ... and a rare class may be absent from these rows.
    present, codes = np.unique(y, return_inverse=True) if task.n_classes else (y, y)
    model = with_target_encoding(model, X, task)
    estimator = clone(model.estimator)
    if task.n_classes and (coded := coded_class_weights(model, task, present)):
        estimator.set_params(**coded)
    try:
        with fewer_warnings():
            if shares is None:
                estimator.fit(X, codes, **({} if weights is None else {str(model.weight_argument): weights}))
            else:
                fit_with_shares(estimator, model, X, y, weights, task, shares)
    except (ValueError, NotImplementedError) as error:
        raise _refusal(model, error) from error

    def predict(X: Any) -> Predictions:
        try:
            if task.n_classes:
                return _classify(estimator, X, present, task.n_classes, only)
            return Predictions(values=np.asarray(estimator.predict(X), dtype=float).reshape(1, -1))
        except ValueError as error:
            raise _refusal(model, error) from error

    fitted = Predictor(predict, estimator)
    if only is None and hasattr(estimator, "coef_") and hasattr(estimator, "intercept_"):
        _add_equation(fitted, X, present, task)
    return fitted


@contextmanager
def fewer_warnings() -> Iterator[None]:
    """For a fit. Studies say C, which every supported scikit-learn takes, though the later ones warn."""
    with warnings.catch_warnings(action="once", category=ConvergenceWarning):
        warnings.filterwarnings("ignore", ".*'C' was deprecated", FutureWarning)
        yield


def _lacks_spread(model: Model, X: Any, y: np.ndarray) -> bool:
    """Whether the model would divide by a variance of zero in every column."""
    if type(model.estimator) is GaussianNB:
        X = np.asarray(X)
        return bool((X[0] == X).all())
    if type(model.estimator) is LinearDiscriminantAnalysis:
        X, (_, first, inverse) = np.asarray(X), np.unique(y, return_index=True, return_inverse=True)
        return bool((X[first[inverse]] == X).all())
    return False


def _refusal(model: Model, error: Exception) -> UserError:
    return UserError(f"The model '{model.name}' refused its settings or this data: {error}")


def _classify(
    estimator: Any, X: Any, present: np.ndarray, n_classes: int, only: Metric | None
) -> Predictions:
    def widen(scores: np.ndarray, absent: float) -> np.ndarray:
        out = np.full((1, len(scores), n_classes), absent)
        out[0][:, present] = scores
        return out

    def values() -> np.ndarray:
        return present[np.asarray(estimator.predict(X), dtype=np.intp).ravel()][None]

    if only and only.needs_only_values:
        called = values()
        return Predictions(values=called, proba=np.eye(n_classes)[called] if n_classes == 2 else None)
    has_proba, has_scores = hasattr(estimator, "predict_proba"), hasattr(estimator, "decision_function")
    if not (has_proba or has_scores):
        return Predictions(proba=np.eye(n_classes)[values()])
    given = {} if only else {"values": values()}
    if has_scores and n_classes == 2:
        given["margin"] = np.ravel(estimator.decision_function(X))[None]
    if has_proba and not (only and "margin" in given and not only.needs_probabilities):
        given["proba"] = widen(estimator.predict_proba(X), 0.0)
    if not has_proba and n_classes > 2:
        scores = estimator.decision_function(X)
        given["logits"] = widen(np.column_stack([-scores, scores]) if scores.ndim == 1 else scores, -np.inf)
    return Predictions(**given)


def _add_equation(fitted: Predictor, X: Any, present: np.ndarray, task: Target) -> None:
    """Record the estimator's coefficients if they reproduce its predictions, which a link function would not."""
    coef = fitted.estimator.coef_
    coef = np.atleast_2d(np.asarray(coef.toarray() if hasattr(coef, "toarray") else coef, dtype=float))
    outputs = len(present) if task.n_classes and len(present) > 2 else 1
    if coef.shape != (outputs, X.shape[1]) or np.size(fitted.estimator.intercept_) not in (1, outputs):
        return
    equation = np.column_stack([coef, np.zeros(outputs) + np.ravel(fitted.estimator.intercept_)])
    sample = getattr(X, "iloc", X)[:: max(1, X.shape[0] // 16)]
    if hasattr(sample, "iloc") and any(dtype.kind != "f" for dtype in sample.dtypes):
        return
    if task.n_classes > 2:
        halves = [[-0.5], [0.5]] if hasattr(fitted.estimator, "predict_proba") else [[-1.0], [1.0]]
        equation = for_all_classes(equation if outputs > 1 else equation * halves, present, task.n_classes)
    linear = linear_predictor(equation[:, :-1], equation[:, -1], task)
    what = "proba" if task.n_classes > 2 else "margin" if task.n_classes else "values"
    ours = getattr(linear.predict(sample.to_numpy() if hasattr(sample, "iloc") else sample), what)
    if np.abs(getattr(fitted.predict(sample), what) - ours).max() <= 1e-6 * np.abs(ours).max():
        fitted.coef, fitted.intercept = linear.coef, linear.intercept


def for_all_classes(equation: np.ndarray, present: np.ndarray, n_classes: int) -> np.ndarray:
    """The present classes' coefficients, intercept last, with lines that never predict the absent ones."""
    out = np.zeros((n_classes, equation.shape[1]))
    out[:, -1], out[present] = -np.inf, equation
    return out
