"""scikit-learn's scorers by name, computed for a batch of predictions at once. Higher is always better."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import pairwise

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer, get_scorer_names

from fspipe.core.errors import UserError, suggest
from fspipe.core.predictions import Predictions
from fspipe.core.target import Task
from fspipe.kernels.ranking_metrics import auc, confusion, squared_errors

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
        if self.name in _FOLD_FORMULAS:
            return self.on_folds(y, weights, np.array([0, len(y)]))(predicted)[:, 0]
        if self.name not in _FORMULAS:
            return _through_scikit_learn(self.name, y, predicted, weights, self.task)
        return _FORMULAS[self.name](y, predicted, np.ones(len(y)) if weights is None else weights, self.task)

    def on_folds(
        self, y: np.ndarray, weights: np.ndarray | None, edges: np.ndarray
    ) -> Callable[[Predictions], np.ndarray]:
        """A function from predictions to scores, models x folds. Fold f is rows ``edges[f]:edges[f + 1]``."""
        if self.name in _FOLD_FORMULAS:
            return partial(_FOLD_FORMULAS[self.name], _Truth(y, weights, edges, self.task))
        folds = [slice(*ends) for ends in pairwise(edges.tolist())]

        def score(predicted: Predictions) -> np.ndarray:
            out = np.empty((len(predicted), len(folds)))
            for f, rows in enumerate(folds):
                part = Predictions(**{name: array[:, rows] for name, array in predicted.given.items()})
                out[:, f] = self(y[rows], part, None if weights is None else weights[rows])
            return out

        return score

    @property
    def is_batched(self) -> bool:
        """The other metrics cost a call of scikit-learn for each model."""
        return self.name in _FOLD_FORMULAS or self.name in _FORMULAS

    @property
    def needs_probabilities(self) -> bool:
        return any(word in self.name for word in ("log_loss", "brier", "roc_auc_ov"))

    @property
    def response(self) -> str:
        """The one form of predictions that is enough to compute it."""
        if self.needs_only_values:
            return "values"
        return "margin" if self.task.n_classes == 2 and not self.needs_probabilities else "proba"

    @property
    def pooled(self) -> bool:
        """Whether it has a ratio inside, so that a mean over small folds would be biased."""
        ratios = ("r2", "d2", "explained", "precision", "f1", "jaccard", "matthews", "likelihood")
        return self.needs_only_values and any(word in self.name for word in ratios)

    @property
    def needs_spread(self) -> bool:
        """Whether it is undefined for rows with one value of the target."""
        by_row = self.name in ("accuracy", "neg_log_loss", "neg_brier_score")
        return not (by_row or self.name.endswith(("_error", "_deviance")))

    @property
    def bounds(self) -> tuple[float, float]:
        if self.name.startswith("neg_"):
            return -np.inf, 0.0
        if "likelihood_ratio" in self.name or self.name == "mutual_info_score":
            return 0.0, np.inf
        signed = any(word in self.name for word in ("r2", "d2", "variance", "adjusted"))
        return (-np.inf if signed else -1.0 if "matthews" in self.name else 0.0), 1.0

    @property
    def needs_only_values(self) -> bool:
        """Whether the predicted classes or amounts are enough."""
        ranks = any(word in self.name for word in ("roc_auc", "average_precision", "top_k"))
        return not (ranks or self.needs_probabilities)


@cache
def get_metric(name: str, task: Task) -> Metric:
    """A scorer by name; the task's default for ``auto``; its log loss or squared error for ``neg_loss``."""
    if name == "auto":
        return Metric(usual_metrics(task)[0], task)
    if name == "neg_loss":
        return Metric("neg_log_loss" if task.n_classes else "neg_mean_squared_error", task)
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
    if task.n_classes == 2 and name == "top_k_accuracy":
        raise UserError("metric: 'top_k_accuracy' is always 1 for two classes. Use accuracy.")
    return Metric(name, task)


def usual_metrics(task: Task) -> list[str]:
    """The metrics that every run logs. The first is the default."""
    if not task.n_classes:
        return ["r2", "neg_root_mean_squared_error", "neg_mean_absolute_error"]
    if task.n_classes == 2:
        return ["roc_auc", "average_precision", "accuracy", "balanced_accuracy", "f1", "neg_log_loss"]
    return ["balanced_accuracy", "accuracy", "f1_macro", "roc_auc_ovr", "neg_log_loss"]


class _Truth:
    """The true values of several folds laid end to end, for the metrics that are means over rows."""

    def __init__(self, y: np.ndarray, weights: np.ndarray | None, edges: np.ndarray, task: Task) -> None:
        self.y, self.edges, self.task = y, edges, task
        self.w = np.ones(len(y)) if weights is None else np.array(weights, dtype=float)
        self.totals = self.sums(self.w)

    def sums(self, rows: np.ndarray) -> np.ndarray:
        return np.add.reduceat(rows, self.edges[:-1], axis=-1)

    def means(self, rows: np.ndarray) -> np.ndarray:
        return self.sums(rows * self.w) / self.totals

    def per_row(self, folds: np.ndarray) -> np.ndarray:
        return folds.repeat(self.edges[1:] - self.edges[:-1])

    @cached_property
    def amounts(self) -> np.ndarray:
        return np.array(self.y, dtype=float)

    @cached_property
    def variances(self) -> np.ndarray:
        shifted = self.y - self.per_row(self.y[self.edges[:-1]])  # so that a constant gets exactly 0
        return self.means(np.square(shifted - self.per_row(self.means(shifted))))

    @cached_property
    def balanced(self) -> np.ndarray:
        """Row weights under which each fold's classes count alike, and sum to 1."""
        n_folds, width = len(self.totals), self.task.n_classes
        cell = self.per_row(np.arange(n_folds) * width) + self.y
        sizes = np.bincount(cell, self.w, n_folds * width)
        return self.w / (sizes[cell] * self.per_row((sizes.reshape(n_folds, width) > 0).sum(axis=1)))


def _squared_error(truth: _Truth, predicted: Predictions) -> np.ndarray:
    values = np.require(predicted.values, float, ["C", "W"])
    return squared_errors(values, truth.amounts, truth.w, truth.edges) / truth.totals


def _r2(truth: _Truth, predicted: Predictions) -> np.ndarray:
    error, varies = _squared_error(truth, predicted), truth.variances > 0
    if varies.all():
        return 1 - error / truth.variances
    # As scikit-learn scores a constant.
    return np.where(varies, 1 - _ratio(error, truth.variances), error == 0)


def _neg_log_loss(truth: _Truth, predicted: Predictions) -> np.ndarray:
    eps = np.finfo(float).eps
    if predicted.given.keys() == {"margin"}:
        right = 1 / (1 + np.exp(np.minimum(predicted.margin * (1.0 - 2.0 * truth.y), 700.0)))
    else:
        right = predicted.proba[:, np.arange(len(truth.y)), truth.y]
    return truth.means(np.log(right.clip(eps, 1 - eps)))


def _neg_brier(truth: _Truth, predicted: Predictions) -> np.ndarray:
    errors = np.square(predicted.proba - np.eye(truth.task.n_classes)[truth.y]).sum(axis=2)
    return -truth.means(errors) / (2 if truth.task.n_classes == 2 else 1)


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


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return top / np.where(bottom > 0, bottom, np.inf)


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


_FOLD_FORMULAS: dict[str, Callable[[_Truth, Predictions], np.ndarray]] = {
    "r2": _r2,
    "neg_mean_squared_error": lambda *args: -_squared_error(*args),
    "neg_root_mean_squared_error": lambda *args: -np.sqrt(_squared_error(*args)),
    "neg_mean_absolute_error": lambda truth, predicted: -truth.means(np.abs(predicted.values - truth.y)),
    "neg_log_loss": _neg_log_loss,
    "neg_brier_score": _neg_brier,
    "accuracy": lambda truth, predicted: truth.means(predicted.values == truth.y),
    "balanced_accuracy": lambda truth, predicted: truth.sums((predicted.values == truth.y) * truth.balanced),
}
_FORMULAS: dict[str, Formula] = {
    "roc_auc": _roc_auc,
    "roc_auc_ovr": _roc_auc_ovr,
    "average_precision": _average_precision,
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
        proba = None if predicted.given.keys() == {"values"} else predicted.proba[..., ::-1]
        y, predicted = 1 - y, Predictions(values=1 - predicted.values, proba=proba)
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
