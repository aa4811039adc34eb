"""scikit-learn's scorers by name, computed for a batch of predictions at once. Higher is always better."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer, get_scorer_names

from fspipe.core.errors import UserError, suggest
from fspipe.core.predictions import Predictions
from fspipe.core.target import Task
from fspipe.kernels.ranking_metrics import auc, confusion

# (true values, predictions, row weights, task) -> one score a model; NaN where it is undefined
Formula = Callable[[np.ndarray, Predictions, np.ndarray, Task], np.ndarray]

_REGRESSION_WORDS = ("r2", "error", "deviance", "variance")
_TWO_CLASSES_ONLY = {
    "roc_auc": "roc_auc_ovr",
    "average_precision": "balanced_accuracy",
    "f1": "f1_macro",
    "precision": "precision_macro",
    "recall": "recall_macro",
    "jaccard": "jaccard_macro",
    "positive_likelihood_ratio": "balanced_accuracy",
    "neg_negative_likelihood_ratio": "balanced_accuracy",
}


@dataclass(frozen=True)
class Metric:
    name: str
    task: Task

    def __call__(
        self, y: np.ndarray, predicted: Predictions, weights: np.ndarray | None = None
    ) -> np.ndarray:
        """One score for each model of the batch; NaN where the metric is undefined for these rows."""
        if self.name not in _FORMULAS:
            return _through_scikit_learn(self.name, y, predicted, weights, self.task)
        return _FORMULAS[self.name](y, predicted, np.ones(len(y)) if weights is None else weights, self.task)

    @property
    def needs_probabilities(self) -> bool:
        return any(word in self.name for word in ("log_loss", "brier", "roc_auc_ov"))


@cache
def get_metric(name: str, task: Task) -> Metric:
    """The named metric, or the task's default for ``auto``. One that does not suit the task is refused."""
    if name == "auto":
        return Metric(usual_metrics(task)[0], task)
    known = [known for known in get_scorer_names() if not known.endswith("_samples")]
    if name not in known:
        raise UserError(f"metric: there is no scikit-learn scorer '{name}'. {suggest(name, known)}")
    if any(word in name for word in _REGRESSION_WORDS) != (task.name == "regression"):
        raise UserError(
            f"metric: '{name}' does not apply to {task.name}. Use {usual_metrics(task)[0]}, or set data.task."
        )
    if task.n_classes > 2 and name in _TWO_CLASSES_ONLY:
        raise UserError(
            f"metric: '{name}' needs two classes, but there are {task.n_classes}. Use {_TWO_CLASSES_ONLY[name]}."
        )
    return Metric(name, task)


def usual_metrics(task: Task) -> list[str]:
    """The metrics that every run logs. The first is the default."""
    if not task.n_classes:
        return ["r2", "neg_root_mean_squared_error", "neg_mean_absolute_error"]
    if task.n_classes == 2:
        return ["roc_auc", "average_precision", "accuracy", "balanced_accuracy", "f1", "neg_log_loss"]
    return ["balanced_accuracy", "accuracy", "f1_macro", "roc_auc_ovr", "neg_log_loss"]


def _squared_error(y: np.ndarray, predicted: Predictions, w: np.ndarray, task: Task) -> np.ndarray:
    return np.square(predicted.values - y) @ w / w.sum()


def _r2(y: np.ndarray, predicted: Predictions, w: np.ndarray, task: Task) -> np.ndarray:
    error = _squared_error(y, predicted, w, task)
    if y.min() == y.max():
        return (error == 0).astype(float)  # as scikit-learn scores a constant target
    return 1 - error / (np.square(y - y @ w / w.sum()) @ w / w.sum())


def _roc_auc(y: np.ndarray, predicted: Predictions, w: np.ndarray, task: Task) -> np.ndarray:
    return auc(y == 1, predicted.margin, w)


def _roc_auc_ovr(y: np.ndarray, predicted: Predictions, w: np.ndarray, task: Task) -> np.ndarray:
    return np.mean([auc(y == c, predicted.proba[..., c], w) for c in np.unique(y)], axis=0)


def _average_precision(y: np.ndarray, predicted: Predictions, w: np.ndarray, task: Task) -> np.ndarray:
    descending = -predicted.margin if task.positive else predicted.margin
    order = np.argsort(descending, axis=1)
    hits = (w * (y == task.positive))[order]
    precision = hits.cumsum(axis=1) / w[order].cumsum(axis=1)
    # Tied rows all take the precision at the end of their run.
    ends = np.diff(np.take_along_axis(descending, order, axis=1), axis=1, append=np.inf) != 0
    end = np.minimum.accumulate(np.where(ends, np.arange(len(y)), len(y) - 1)[:, ::-1], axis=1)[:, ::-1]
    return _ratio((hits * np.take_along_axis(precision, end, axis=1)).sum(axis=1), hits.sum(axis=1))


def _neg_log_loss(y: np.ndarray, predicted: Predictions, w: np.ndarray, task: Task) -> np.ndarray:
    eps = np.finfo(float).eps
    return np.log(predicted.proba[:, np.arange(len(y)), y].clip(eps, 1 - eps)) @ w / w.sum()


def _neg_brier(y: np.ndarray, predicted: Predictions, w: np.ndarray, task: Task) -> np.ndarray:
    errors = np.square(predicted.proba - np.eye(task.n_classes)[y]).sum(axis=2)
    return -(errors @ w) / w.sum() / (2 if task.n_classes == 2 else 1)


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return top / np.where(bottom > 0, bottom, np.inf)


def _accuracy(y: np.ndarray, predicted: Predictions, w: np.ndarray, task: Task) -> np.ndarray:
    return (predicted.values == y) @ w / w.sum()


def _balanced_accuracy(y: np.ndarray, predicted: Predictions, w: np.ndarray, task: Task) -> np.ndarray:
    actual = np.bincount(y, w)
    return (predicted.values == y) @ (w / actual[y]) / np.count_nonzero(actual)


def _matthews(y: np.ndarray, predicted: Predictions, w: np.ndarray, task: Task) -> np.ndarray:
    right, called, actual = confusion(y, predicted.values, w / w.sum(), task.n_classes)
    spreads = (1 - np.square(called).sum(axis=1)) * (1 - actual @ actual)
    return _ratio(right.sum(axis=1) - called @ actual, np.sqrt(np.where(spreads > 1e-14, spreads, 0.0)))


def _per_class(
    what: str, average: str, y: np.ndarray, predicted: Predictions, w: np.ndarray, task: Task
) -> np.ndarray:
    right, called, actual = confusion(y, predicted.values, w, task.n_classes)
    scores = _ratio(right, {"precision": called, "recall": actual, "f1": (called + actual) / 2}[what])
    if average == "_macro":
        return scores.sum(axis=1) / np.count_nonzero(called + actual, axis=1)
    return scores @ actual / actual.sum() if average else scores[:, task.positive]


_FORMULAS: dict[str, Formula] = {
    "r2": _r2,
    "neg_mean_squared_error": lambda *args: -_squared_error(*args),
    "neg_root_mean_squared_error": lambda *args: -np.sqrt(_squared_error(*args)),
    "neg_mean_absolute_error": lambda y, predicted, w, _: -np.abs(predicted.values - y) @ w / w.sum(),
    "roc_auc": _roc_auc,
    "roc_auc_ovr": _roc_auc_ovr,
    "average_precision": _average_precision,
    "neg_log_loss": _neg_log_loss,
    "neg_brier_score": _neg_brier,
    "accuracy": _accuracy,
    "balanced_accuracy": _balanced_accuracy,
    "matthews_corrcoef": _matthews,
    **{
        what + average: partial(_per_class, what, average)
        for what in ("precision", "recall", "f1")
        for average in ("", "_macro", "_weighted")
    },
}


class _Replay(BaseEstimator):
    """Hands stored predictions to a scikit-learn scorer, which passes a model's number as X."""

    def __init__(self, predicted: Predictions) -> None:
        self.predicted = predicted

    def predict(self, model: int) -> np.ndarray:
        return self.predicted.values[model]


class _ReplayClasses(ClassifierMixin, _Replay):
    classes_: np.ndarray

    def predict_proba(self, model: int) -> np.ndarray:
        return self.predicted.proba[model]


def _through_scikit_learn(
    name: str, y: np.ndarray, predicted: Predictions, weights: np.ndarray | None, task: Task
) -> np.ndarray:
    if task.n_classes == 2 and not task.positive:  # scikit-learn's positive class is 1
        y, predicted = 1 - y, Predictions(values=1 - predicted.values, proba=predicted.proba[..., ::-1])
    replay = _ReplayClasses(predicted) if task.n_classes else _Replay(predicted)
    replay.classes_ = np.arange(task.n_classes)
    weighted = {} if weights is None else {"sample_weight": weights}
    try:
        with warnings.catch_warnings(action="ignore"):
            return np.array([get_scorer(name)(replay, m, y, **weighted) for m in range(len(predicted))])
    except (ValueError, TypeError) as error:
        raise UserError(
            f"metric: '{name}' cannot be computed here ({error}). Choose another metric."
        ) from None
