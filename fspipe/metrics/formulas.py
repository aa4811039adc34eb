"""The usual metrics, computed for a whole batch of models at once."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from fspipe.data.event_targets import poisson_deviance
from fspipe.data.predictions import Predictions
from fspipe.data.target import Target
from fspipe.kernels.statistics.metrics import auc, confusion, squared_errors
from fspipe.metrics import survival

# (true values, predictions, row weights, target, other columns by keyword) -> one score for each model
Formula = Callable[..., np.ndarray]
FoldFormula = Callable[["Truth", Predictions], np.ndarray]  # -> scores with shape (n_models, n_folds)


class Truth:
    """The true values of several folds laid end to end, for the metrics that are means over rows."""

    def __init__(self, y: np.ndarray, weights: np.ndarray | None, edges: np.ndarray, task: Target) -> None:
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
    def numbers(self) -> np.ndarray:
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


def _squared_error(truth: Truth, predicted: Predictions) -> np.ndarray:
    values = np.require(predicted.values, float, ["C", "W"])
    return squared_errors(values, truth.numbers, truth.w, truth.edges) / truth.totals


def _r2(truth: Truth, predicted: Predictions) -> np.ndarray:
    error, varies = _squared_error(truth, predicted), truth.variances > 0
    if varies.all():
        return 1 - error / truth.variances
    # As scikit-learn scores a constant.
    return np.where(varies, 1 - _ratio(error, truth.variances), error == 0)


def _poisson_deviance(truth: Truth, rates: np.ndarray) -> np.ndarray:
    return truth.means(poisson_deviance(truth.y, rates))


def _d2_poisson(truth: Truth, predicted: Predictions) -> np.ndarray:
    whole = _poisson_deviance(truth, truth.per_row(truth.means(truth.y))) * (truth.variances > 0)
    return (whole > 0) - _ratio(_poisson_deviance(truth, predicted.values), whole)


def _neg_log_loss(truth: Truth, predicted: Predictions) -> np.ndarray:
    eps = np.finfo(float).eps
    if predicted.given.keys() == {"margin"}:
        right = 1 / (1 + np.exp(np.minimum(predicted.margin * (1.0 - 2.0 * truth.y), 700.0)))
    else:
        right = predicted.proba[:, np.arange(len(truth.y)), truth.y]
    return truth.means(np.log(right.clip(eps, 1 - eps)))


def _neg_brier(truth: Truth, predicted: Predictions) -> np.ndarray:
    errors = np.square(predicted.proba - np.eye(truth.task.n_classes)[truth.y]).sum(axis=2)
    return -truth.means(errors) / (2 if truth.task.n_classes == 2 else 1)


def _roc_auc(y: np.ndarray, predicted: Predictions, w: np.ndarray, task: Target) -> np.ndarray:
    return auc(y == 1, predicted.margin, w)


def _roc_auc_ovr(y: np.ndarray, predicted: Predictions, w: np.ndarray, task: Target) -> np.ndarray:
    return np.mean([auc(y == c, predicted.proba[..., c], w) for c in np.unique(y)], axis=0)


def _average_precision(y: np.ndarray, predicted: Predictions, w: np.ndarray, task: Target) -> np.ndarray:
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


def _matthews(y: np.ndarray, predicted: Predictions, w: np.ndarray, task: Target) -> np.ndarray:
    right, called, actual = confusion(y, predicted.values, w / w.sum(), task.n_classes)
    spreads = (1 - np.square(called).sum(axis=1)) * (1 - actual @ actual)
    return _ratio(right.sum(axis=1) - called @ actual, np.sqrt(np.where(spreads > 1e-14, spreads, 0.0)))


def _per_class(
    what: str, average: str, y: np.ndarray, predicted: Predictions, w: np.ndarray, task: Target
) -> np.ndarray:
    right, called, actual = confusion(y, predicted.values, w, task.n_classes)
    scores = _ratio(right, {"precision": called, "recall": actual, "f1": (called + actual) / 2}[what])
    if average == "_macro":
        return scores.sum(axis=1) / np.count_nonzero(called + actual, axis=1)
    return scores @ actual / actual.sum() if average else scores[:, task.positive]


FOLD_FORMULAS: dict[str, FoldFormula] = {
    "r2": _r2,
    "neg_mean_squared_error": lambda *args: -_squared_error(*args),
    "neg_root_mean_squared_error": lambda *args: -np.sqrt(_squared_error(*args)),
    "neg_mean_absolute_error": lambda truth, predicted: -truth.means(np.abs(predicted.values - truth.y)),
    "neg_log_loss": _neg_log_loss,
    "neg_brier_score": _neg_brier,
    "accuracy": lambda truth, predicted: truth.means(predicted.values == truth.y),
    "balanced_accuracy": lambda truth, predicted: truth.sums((predicted.values == truth.y) * truth.balanced),
}
# Regression's models may predict below 0, which scikit-learn's own functions refuse.
COUNT_FORMULAS: dict[str, FoldFormula] = {
    "d2_poisson": _d2_poisson,
    "neg_mean_poisson_deviance": lambda truth, predicted: -_poisson_deviance(truth, predicted.values),
}
FORMULAS: dict[str, Formula] = {
    **survival.FORMULAS,
    "roc_auc": _roc_auc,
    "gini": lambda *args: 2 * _roc_auc(*args) - 1,
    "roc_auc_ovr": _roc_auc_ovr,
    "average_precision": _average_precision,
    "matthews_corrcoef": _matthews,
    **{
        what + average: partial(_per_class, what, average)
        for what in ("precision", "recall", "f1")
        for average in ("", "_macro", "_weighted")
    },
}
