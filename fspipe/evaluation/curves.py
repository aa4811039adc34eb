"""Curves and rates from a run's held-out predictions: ROC, precision-recall, calibration and sensitivity.

They reach the report, so each is on a fixed grid or in bins of rows, and none has a point for a single row.
Every function takes rows of ``Result.predictions``, and respects their weights.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from fspipe.data.quoting import FEWEST_GROUPS, FEWEST_ROWS
from fspipe.evaluation.nested.intervals import wilson
from fspipe.stages.summaries import effective_size

GRID = np.linspace(0, 1, 101)
_MAX_BINS = 10


def ranking_curves(
    predictions: pd.DataFrame, label: Any, scores: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """One class against the rest: sensitivity at each false positive rate of GRID, and precision at each recall.

    The folds' models are on different scales, so each fold has its own curve, and these are averaged. If a fold
    lacks the class or the rest, the folds are pooled. None if all of them together do.
    """
    weights, positive = predictions["weight"].to_numpy(float), (predictions["y"] == label).to_numpy()
    fold = predictions["repeat"].to_numpy() * len(predictions) + predictions["fold"].to_numpy()
    counted = np.flatnonzero(weights > 0)
    for parts in ([counted[fold[counted] == at] for at in np.unique(fold)], [counted]):
        if all(0 < positive[rows].sum() < len(rows) for rows in parts):
            roc, precision = np.mean(
                [_curves(positive[rows], scores[rows], weights[rows]) for rows in parts], axis=0
            )
            return roc, precision
    return None


def _curves(positive: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As scikit-learn's, whose checks of the input would cost more than a fold's curve."""
    threshold = np.unique(-scores, return_inverse=True)[1]
    true, false = (np.bincount(threshold, weights * members).cumsum() for members in (positive, ~positive))
    recall = true / true[-1]
    roc = np.interp(GRID + 1e-12, np.append(0, false / false[-1]), np.append(0, recall))
    return roc, (true / (true + false))[np.searchsorted(recall, np.maximum(GRID - 1e-12, 1e-12))]


def calibration(
    predictions: pd.DataFrame, predicted: np.ndarray, observed: np.ndarray, grouped: bool = False
) -> pd.DataFrame:
    """In up to ten bins between quantiles of ``predicted``: its mean, and the mean and deviation of ``observed``.

    A bin is left out if its mean could stand for a cell: it has few rows or groups, or one value of a numeric target.
    """
    rows, weights = predictions["row"].to_numpy(), predictions["weight"].to_numpy(float)
    groups = pd.factorize(predictions["group"])[0] if grouped else rows
    fewest_groups = min(FEWEST_GROUPS, len(np.unique(groups)))
    n_bins = int(
        np.clip(
            min(len(np.unique(rows)) // (FEWEST_ROWS + 1), len(np.unique(groups)) // fewest_groups),
            1,
            _MAX_BINS,
        )
    )
    bins = np.searchsorted(np.quantile(predicted, np.linspace(0, 1, n_bins + 1))[1:-1], predicted)
    found = []
    for at in range(n_bins):
        inside = (bins == at) & (weights > 0)
        values, w = observed[inside], weights[inside]
        if len(np.unique(rows[inside])) < FEWEST_ROWS or len(np.unique(groups[inside])) < fewest_groups:
            continue
        if observed.dtype == bool or np.ptp(values) > 0:
            mean = np.average(values, weights=w)
            deviation = np.average((values - mean) ** 2, weights=w) ** 0.5
            found.append((np.average(predicted[inside], weights=w), mean, deviation))
    return pd.DataFrame(found, columns=["predicted", "observed", "deviation"])


class Rate(NamedTuple):
    """A share of rows. It is NaN if there are none, and has no 95% interval if they are all in one cluster."""

    value: float
    ci: list[float] | None


def class_rates(predictions: pd.DataFrame, label: Any) -> dict[str, Rate]:
    """The rates of the model's own calls, for one class against the rest."""
    predictions = predictions[predictions["weight"] > 0]
    actual, called = ((predictions[name] == label).to_numpy() for name in ("y", "prediction"))
    weights, cluster = predictions["weight"].to_numpy(float), _clusters(predictions)
    among = {"sensitivity": actual, "specificity": ~actual, "ppv": called, "npv": ~called}
    correct = actual == called
    return {name: _rate(correct[rows], weights[rows], cluster[rows]) for name, rows in among.items()}


def _clusters(predictions: pd.DataFrame) -> np.ndarray:
    """Equal for predictions that depend on each other. A holdout has no blocks of time, but may have groups."""
    if (predictions["cluster"] >= 0).all():
        return predictions["cluster"].to_numpy()
    return predictions["group" if predictions["group"].notna().all() else "row"].to_numpy()


def _rate(correct: np.ndarray, weights: np.ndarray, cluster: np.ndarray) -> Rate:
    """Wilson's interval, for as many independent rows as would give the variance that the clusters show."""
    if not len(correct):
        return Rate(np.nan, None)
    share, cluster = float(np.average(correct, weights=weights)), pd.factorize(cluster)[0]
    sizes = np.bincount(cluster, weights)
    if len(sizes) < 2:
        return Rate(share, None)
    variance = np.square(np.bincount(cluster, weights * (correct - share))).sum() / sizes.sum() ** 2
    # Where the clusters do not differ, as at a rate of 0 or 1, each counts as one row.
    trials = share * (1 - share) / variance if variance > 1e-20 else effective_size(sizes)
    return Rate(share, wilson(share, trials, stdtrit(len(sizes) - 1, 0.975)).clip(0, 1).tolist())
