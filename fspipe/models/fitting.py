"""Fitting a model's own estimator, and what comes of it."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline

from fspipe.data.event_targets import Survival
from fspipe.data.predictions import Predictions
from fspipe.data.target import Regression, Target
from fspipe.metrics.metric import Metric
from fspipe.models.class_weights import coded_class_weights
from fspipe.models.column_parameters import Categoricals
from fspipe.models.level_encoding import encode_levels, level_counts
from fspipe.models.library import last_step, library_of
from fspipe.models.model import Model
from fspipe.models.unpenalised import fit_with_shares
from fspipe.models.woe import woe_encoder
from fspipe.runtime.errors import UserError


@dataclass
class TrainingData:
    """A model's input for some rows of a table, with all else that a fit needs from that table."""

    X: Any
    y: np.ndarray
    weights: np.ndarray | None
    task: Target
    shares: np.ndarray | None = None  # of the penalty, for each column; see ``penalty_shares``
    features: np.ndarray | None = None  # the feature's name for each column, if parameters point at columns
    named: dict[str, Any] | None = None  # those parameters, by the features' names
    early_stopping: tuple[np.ndarray, np.ndarray] | None = None  # the rows to fit on, and those to stop by

    def take_columns(self, columns: np.ndarray) -> "TrainingData":
        shares = None if self.shares is None else self.shares[columns]
        return replace(self, X=self.X[:, columns], shares=shares)

    @property
    def has_one_class(self) -> bool:
        """Or, of other targets whose estimators would fail on them, no events to tell the rows apart."""
        return not (isinstance(self.task, Regression) or self.task.varies(self.y))


@dataclass
class Predictor:
    """A fitted model.

    Attributes
    ----------
    predict
        From the model's input to its predictions, as a batch of one model.
    estimator
        The library's own object, where one was fitted. It is the last step of a Pipeline if columns were encoded.
    coef, intercept
        Of a linear model, with shapes (n_equations, n_columns) and (n_equations,). Its values, margin or logits
        are ``X @ coef.T + intercept``. A class that the training rows lack has an intercept of -inf.
    classes
        The target's code for each of the estimator's classes 0, 1, ...
    sources
        If fspipe put that Pipeline around the estimator, the input column behind each column of its last step.
    completed
        Adds to ``Target.from_linear`` what else ``predict`` gives: the survival curves.
    """

    predict: Callable[[Any], Predictions]
    estimator: Any = None
    coef: np.ndarray | None = None
    intercept: np.ndarray | None = None
    classes: np.ndarray | None = None
    sources: np.ndarray | None = None
    completed: Callable[[Predictions], Predictions] | None = None


def linear_predictor(coef: np.ndarray, intercept: np.ndarray, task: Target) -> Predictor:
    return Predictor(lambda X: task.from_linear((X @ coef.T + intercept).T[None]), None, coef, intercept)


def with_survival_curves(fitted: Predictor, data: TrainingData, columns: Any = None) -> Predictor:
    """A model of proportional hazards, fitted on these columns of the data, with Breslow's baseline hazard."""
    if not isinstance(data.task, Survival):
        return fitted
    log_hazards = fitted.predict(data.X if columns is None else data.X[:, columns]).values[0]
    completed = partial(data.task.with_curves, data.task.baseline(data.y, data.weights, log_hazards))
    return replace(fitted, predict=lambda X: completed(fitted.predict(X)), completed=completed)


def fit_dummy(data: TrainingData) -> Predictor:
    """The model of no features."""
    y, weights, task = data.y, data.weights, data.task
    return Predictor(lambda X: task.dummy(y, weights, X.shape[0]))


def fit_estimator(model: Model, data: TrainingData, only: Metric | None = None) -> Predictor:
    """Fit a copy of the model's own estimator. With ``only``, predict no more than that metric reads."""
    if not data.X.shape[1] or data.has_one_class:
        return fit_dummy(data)
    task, classes = data.task, _classes(model, data)
    with _refusals(model), warnings.catch_warnings(action="once", category=ConvergenceWarning):
        # Studies say C, which every supported scikit-learn takes, though the later ones warn.
        warnings.filterwarnings("ignore", ".*'C' was deprecated", FutureWarning)
        estimator, sources = _fit(model, data, classes)
    if estimator is None:
        return fit_dummy(data)
    needs_curves = (
        isinstance(task, Survival) and model.has_probabilities and (not only or only.needs_probabilities)
    )

    def predict(X: Any) -> Predictions:
        def ask(method: str) -> np.ndarray:
            with _refusals(model):
                return np.asarray(getattr(estimator, method)(X, **model.library.predict_options), dtype=float)

        if isinstance(task, Survival):
            return _survive(estimator, X, ask("predict").ravel(), task.times if needs_curves else None)
        if classes is None:
            return Predictions(values=ask("predict").reshape(1, -1))
        return _classify(model, estimator, ask, classes, task.n_classes, only)

    fitted = Predictor(predict, estimator, classes=classes, sources=sources)
    if only is None and model.library.coefficients(estimator) is not None:
        _add_equation(fitted, data.X, task)
    if needs_curves and "proba" not in predict(getattr(data.X, "iloc", data.X)[:1]).given:
        return with_survival_curves(fitted, data)
    return fitted


def _survive(estimator: Any, X: Any, predicted: np.ndarray, times: tuple[float, ...] | None) -> Predictions:
    """Log relative hazards and, at any ``times``, the estimator's own survival curves if it has such."""
    library = library_of(type(last_step(estimator)))
    curves = library.survival_curves(estimator, X, np.array(times)) if times else None
    values = library.log_hazards(last_step(estimator), predicted)[None]
    return Predictions(values=values, proba=None if curves is None else curves[None])


@contextmanager
def _refusals(model: Model) -> Iterator[None]:
    try:
        yield
    except (UserError, MemoryError):
        raise
    except model.library.errors as error:
        raise UserError(f"The model '{model.name}' refused its settings or this data: {error}") from error


def _classes(model: Model, data: TrainingData) -> np.ndarray | None:
    """Some libraries insist on classes 0, 1, ..., and a rare class may be absent from the training rows."""
    if not data.task.n_classes:
        return None
    if data.task.n_classes == 2 and model.refers_to_positive_class:
        return np.array([1 - data.task.positive, data.task.positive])
    return np.unique(data.y)


def _fit(model: Model, data: TrainingData, classes: np.ndarray | None) -> tuple[Any, np.ndarray | None]:
    """The fitted estimator, or None if the columns are of no use to it, and ``Predictor.sources``."""
    library, y, changes = model.library, data.y, {}
    if classes is not None:
        y = np.argsort(classes)[np.searchsorted(np.sort(classes), y)]
        changes = coded_class_weights(model.params, data.task, classes)
    if data.shares is not None:
        estimator = library.copy(model.estimator, changes)
        fit_with_shares(estimator, model, data.X, data.y, data.weights, data.task, data.shares)
        return estimator, None

    def part(rows: np.ndarray) -> tuple[Any, np.ndarray, np.ndarray | None]:
        return (
            getattr(data.X, "iloc", data.X)[rows],
            y[rows],
            None if data.weights is None else data.weights[rows],
        )

    train, validation = (
        map(part, data.early_stopping) if data.early_stopping else ((data.X, y, data.weights), None)
    )
    if model.preprocess == "woe" and classes is not None:
        encoder = woe_encoder(train[0], classes[train[1]] == data.task.positive, train[2])
        steps, X = [("woe", encoder)], encoder.fit_transform(train[0])
        sources, categorical = np.arange(X.shape[1]), np.arange(0)
    else:
        steps, X, sources, categorical = _prepare_categoricals(model, data, *train[:2])
    if (
        isinstance(data.task, Survival)
        and not library_of(type(last_step(model.estimator))).takes_signed_durations
    ):
        train = (train[0], data.task.labels(train[1]), train[2])
    if validation:
        held_out = validation[0]
        for _, step in steps:
            held_out = step.transform(held_out)
        validation = (held_out, *validation[1:])
    for name, kind in model.column_parameters.items():
        assert data.named is not None
        assert data.features is not None
        listed = isinstance(kind, Categoricals)  # the library is given these with the other categoricals
        changes[name] = None if listed else kind.write(data.named[name], data.features[sources].tolist())
    estimator = library.copy(model.estimator, changes)
    if not library.can_fit(estimator, X, train[1]):
        return None, None
    library.fit(estimator, (X, *train[1:]), validation, categorical)
    return (Pipeline([*steps, ("estimator", estimator)]), sources) if steps else (estimator, None)


def _prepare_categoricals(
    model: Model, data: TrainingData, X: Any, y: np.ndarray
) -> tuple[list[tuple[str, Any]], Any, np.ndarray, np.ndarray]:
    """Fitted steps, their output, its columns' sources, and which of them the estimator reads as categories."""
    library, params, sources = model.library, model.settings, np.arange(X.shape[1])
    if not isinstance(X, pd.DataFrame):
        return [], X, sources, sources[:0]
    categorical = np.array([isinstance(dtype, pd.CategoricalDtype) for dtype in X.dtypes])
    for name, kind in model.column_parameters.items():
        if isinstance(kind, Categoricals) and data.named and data.features is not None:
            categorical[kind.write(data.named[name], data.features.tolist())] = True
    methods = {}
    if model.preprocess == "minimal":
        for j in np.flatnonzero(categorical).tolist():
            methods[j] = library.encodes(params, level_counts(X.iloc[:, j]), model.is_adjusted)
            categorical[j] = methods[j] is None
    steps, order = [], library.column_order(params, categorical)
    if any(methods.values()) or (order != sources).any():
        encoder, X, sources = encode_levels(
            X, y, data.task, {j: methods.get(j) for j in order.tolist()}, model.seed
        )
        steps.append(("levels", encoder))
    native = np.flatnonzero(categorical[sources])
    for name, step in library.last_steps(X.columns[native].tolist()):
        X = step.fit_transform(X)
        steps.append((name, step))
    return steps, X, sources, native


def _classify(
    model: Model, estimator: Any, ask: Callable[[str], np.ndarray], classes: np.ndarray, n_classes: int,
    only: Metric | None,
) -> Predictions:  # fmt: skip
    ask = cache(ask)

    def widen(scores: np.ndarray, absent: float) -> np.ndarray:
        out = np.full((1, len(scores), n_classes), absent)
        out[0][:, classes] = scores
        return out

    def values() -> np.ndarray:
        if model.library.predicts_likeliest:
            return classes[ask("predict_proba").argmax(axis=1)][None]
        return classes[ask("predict").astype(np.intp).ravel()][None]

    if only and only.needs_only_values:
        called = values()
        return Predictions(values=called, proba=np.eye(n_classes)[called] if n_classes == 2 else None)
    has_proba, has_scores = hasattr(estimator, "predict_proba"), hasattr(estimator, "decision_function")
    if not (has_proba or has_scores):
        return Predictions(proba=np.eye(n_classes)[values()])
    given = {} if only else {"values": values()}
    if has_scores and n_classes == 2:
        given["margin"] = ask("decision_function").reshape(1, -1) * (classes[1] - classes[0])
    if has_proba and not (only and "margin" in given and not only.needs_probabilities):
        given["proba"] = widen(ask("predict_proba"), 0.0)
    if not has_proba and n_classes > 2:
        scores = ask("decision_function")
        given["logits"] = widen(np.column_stack([-scores, scores]) if scores.ndim == 1 else scores, -np.inf)
    return Predictions(**given)


def _add_equation(fitted: Predictor, X: Any, task: Target) -> None:
    """Record the estimator's coefficients if they reproduce its predictions, which a link function would not."""
    coef, present = library_of(type(fitted.estimator)).coefficients(fitted.estimator), fitted.classes
    intercept = library_of(type(fitted.estimator)).intercept(fitted.estimator)
    coef = np.atleast_2d(np.asarray(coef.toarray() if hasattr(coef, "toarray") else coef, dtype=float))
    outputs = len(present) if present is not None and len(present) > 2 else 1
    if coef.shape != (outputs, X.shape[1]) or intercept is None or np.size(intercept) not in (1, outputs):
        return
    equation = np.column_stack([coef, np.zeros(outputs) + np.ravel(intercept)])
    sample = getattr(X, "iloc", X)[:: max(1, X.shape[0] // 16)]
    if hasattr(sample, "iloc") and any(dtype.kind != "f" for dtype in sample.dtypes):
        return
    if task.n_classes > 2:  # an absent class gets an equation that never predicts it
        halves = [[-0.5], [0.5]] if hasattr(fitted.estimator, "predict_proba") else [[-1.0], [1.0]]
        own, equation = (
            equation if outputs > 1 else equation * halves,
            np.zeros((task.n_classes, X.shape[1] + 1)),
        )
        equation[:, -1], equation[present] = -np.inf, own
    linear = linear_predictor(equation[:, :-1], equation[:, -1], task)
    what = "proba" if task.n_classes > 2 else "margin" if task.n_classes else "values"
    ours = getattr(linear.predict(sample.to_numpy() if hasattr(sample, "iloc") else sample), what)
    if np.abs(getattr(fitted.predict(sample), what) - ours).max() <= 1e-6 * np.abs(ours).max():
        fitted.coef, fitted.intercept = linear.coef, linear.intercept
