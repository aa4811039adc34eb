"""Held-out predictions: the score that they add up to, and how much it depends on which rows were drawn."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np
import pandas as pd

from fspipe.core.splits import clusters
from fspipe.data.predictions import Predictions
from fspipe.data.table import Table
from fspipe.metrics.metric import Extra, Metric
from fspipe.runtime.errors import UserError

_FEWEST_BLOCKS, _MOST_BLOCKS = 40, 600
# The work allowed, in predictions scored, and what a call of a metric costs in that unit.
_BUDGET, _BATCHED_CALL, _UNBATCHED_CALL = 10_000_000, 1000, 30_000


@dataclass
class HeldOut:
    """The rows that one fold held out, and what one or more models predicted for them."""

    repeat: int
    y: np.ndarray
    weights: np.ndarray
    predicted: Predictions
    cluster: np.ndarray  # equal for rows that depend on each other: a group, a block of time or one row
    extra: Extra = field(default_factory=dict)  # the other columns that the metric reads

    @classmethod
    def of(cls, repeat: int, test: Table, predicted: Predictions) -> "HeldOut":
        return cls(repeat, test.y, test.row_weights, predicted, test.rows, test.extra)

    def take(self, rows: np.ndarray) -> "HeldOut":
        predicted, extra = self.predicted.take_rows(rows), {name: v[rows] for name, v in self.extra.items()}
        return HeldOut(self.repeat, self.y[rows], self.weights[rows], predicted, self.cluster[rows], extra)

    def scores(self, metric: Metric) -> np.ndarray:
        """One score for each model."""
        return metric(self.y, self.predicted, self.weights, self.extra)

    def scores_if_defined(self, metric: Metric) -> np.ndarray:
        """One score for each model; NaN where the metric is undefined for these rows."""
        if not len(self.y) or (metric.traits.needs_spread and not metric.task.varies(self.y)):
            return np.full(len(self.predicted), np.nan)
        try:
            return self.scores(metric)
        except UserError:
            return np.full(len(self.predicted), np.nan)


def stacked(batches: Sequence[Predictions], metric: Metric) -> Predictions:
    """Several batches of models as one, with only what the metric reads."""
    return Predictions(**{metric.response: np.concatenate([getattr(b, metric.response) for b in batches])})


def row_clusters(table: Table) -> np.ndarray:
    """For each row: its group or block of time, or else a number of its own."""
    cluster = clusters(table)
    return table.rows if cluster is None else cluster


def scored_together(metric: Metric, folds: Sequence[HeldOut]) -> list[HeldOut]:
    """The sets of rows that the metric is computed on: each fold, or each repeat if the metric is pooled."""
    if not metric.traits.pooled:
        return list(folds)
    return [_joined(list(parts), metric) for _, parts in groupby(folds, lambda fold: fold.repeat)]


def _joined(folds: list[HeldOut], metric: Metric) -> HeldOut:
    y, weights, cluster = (
        np.concatenate([getattr(fold, name) for fold in folds]) for name in ("y", "weights", "cluster")
    )
    response = np.concatenate([getattr(fold.predicted, metric.response) for fold in folds], axis=1)
    extra = {name: np.concatenate([fold.extra[name] for fold in folds]) for name in folds[0].extra}
    return HeldOut(folds[0].repeat, y, weights, Predictions(**{metric.response: response}), cluster, extra)


def overall_scores(metric: Metric, folds: Sequence[HeldOut]) -> np.ndarray:
    """Each model's score over all folds and repeats."""
    parts = scored_together(metric, folds)
    return np.mean([part.scores(metric) for part in parts], axis=0)


@dataclass
class Sampling:
    """How the models' overall scores would vary together over other draws of as many rows."""

    covariance: np.ndarray  # (n_models, n_models)
    freedom: int  # degrees of freedom; 0 if there are too few clusters to tell
    n_clusters: int

    def variance(self, contrast: np.ndarray) -> float:
        """The variance of this weighted sum of the models' scores."""
        rounding = 1e-12 * float(np.abs(contrast) @ np.abs(self.covariance) @ np.abs(contrast))
        variance = float(contrast @ self.covariance @ contrast)
        return variance if variance > rounding else 0.0


def jackknife(metric: Metric, folds: Sequence[HeldOut], budget: int = _BUDGET) -> Sampling:
    """Leave out each cluster of each fold in turn, or random blocks of clusters where there are many.

    It serves any metric, and for ROC AUC it agrees with DeLong's variance. Repeats use the same rows again, so
    their variances are averaged.
    """
    parts, n_repeats = scored_together(metric, folds), len({fold.repeat for fold in folds})
    n_models = len(parts[0].predicted)
    call = _BATCHED_CALL if metric.is_batched else _UNBATCHED_CALL
    total = np.clip(budget // (n_models * (len(parts[0].y) + call)), _FEWEST_BLOCKS, _MOST_BLOCKS)
    covariance, freedom, rng = np.zeros((n_models, n_models)), 0, np.random.default_rng(0)
    undefined = False
    for part in parts:
        cluster = pd.factorize(part.cluster)[0]
        count = min(cluster.max() + 1, max(2, -(-total // len(parts))))
        block = (rng.permutation(cluster.max() + 1) % count)[cluster]
        without = np.array(
            [part.take(np.flatnonzero(block != b)).scores_if_defined(metric) for b in range(count)]
        )
        defined = without[np.isfinite(without).all(axis=1)]
        undefined |= len(defined) < count
        if len(defined) > 1:
            deviations = defined - defined[0] - (defined - defined[0]).mean(axis=0)
            covariance += (count - 1) / count * deviations.T @ deviations
            freedom += len(defined) - 1
    covariance *= n_repeats / len(parts) ** 2
    if undefined and len(parts) > n_repeats:
        # A fold's only row, group or member of a class cannot be left out, so its luck shows only between folds.
        scores = np.array([part.scores(metric) for part in parts])
        covariance += np.atleast_2d(np.cov(scores.T)) * n_repeats / len(parts)
        freedom = len(parts) - 1
    n_clusters = len(pd.unique(np.concatenate([part.cluster for part in parts])))
    return Sampling(covariance, int(min(freedom, n_clusters - 1)), n_clusters)
