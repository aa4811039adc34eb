"""What the best of several runs would score on rows that had no say in picking it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fspipe.core.errors import UserError
from fspipe.core.metrics import Metric, get_metric
from fspipe.core.predictions import Predictions
from fspipe.core.target import Task
from fspipe.core.ties import best_first
from fspipe.evaluation.result import Result

_FEWEST_RESAMPLES, _MOST_RESAMPLES = 30, 500
# The work allowed, in predictions scored, and what a call of a metric costs in that unit.
_BUDGET, _BATCHED_CALL, _SCIKIT_LEARN_CALL = 200_000_000, 20_000, 500_000


@dataclass
class _Fold:
    """One fold's held-out rows, and what every run predicted for them."""

    y: np.ndarray
    weights: np.ndarray
    cluster: np.ndarray
    predicted: Predictions

    def scores(self, metric: Metric, counts: np.ndarray, runs: np.ndarray) -> np.ndarray:
        """The runs' scores with each cluster counted so many times. NaN where that leaves it undefined."""
        weights = self.weights * counts[self.cluster]
        rows = np.flatnonzero(weights)
        if not len(rows):
            return np.full(len(runs), np.nan)
        given = {name: array[runs].take(rows, axis=1) for name, array in self.predicted.given.items()}
        resampled = self.y[rows], Predictions(**given), weights[rows]
        if metric.name == "r2":  # over the whole fold's variance: that of a few rows can be nearly 0
            variance = np.cov(self.y, aweights=self.weights, ddof=0)
            return 1 + Metric("neg_mean_squared_error", metric.task)(*resampled) / (variance or np.nan)
        try:
            return metric(*resampled)
        except UserError:
            return np.full(len(runs), np.nan)


def corrected_best_score(results: Sequence[Result]) -> float | None:
    """The bootstrap bias-corrected score (BBC-CV; Tsamardinos, Greasidou and Borboudakis, 2018).

    The runs must share their folds, and have predictions. Each resample of the rows, groups or time blocks
    picks a winner, which is scored on those left out: fold by fold, and jointly across repeats.

    A run's left-out scores are centred on its actual score. That removes the bias that some metrics have on
    a third of a fold, so a run that always wins is not corrected at all. None if no resample can be scored.

    Fixed predictions cannot show the luck that folds share through their training rows, so a little
    optimism remains.
    """
    metric = get_metric(results[0].metric, _task(results[0]))
    folds = _folds([result.predictions for result in results], metric)
    n_clusters, everyone = 1 + max(fold.cluster.max() for fold in folds), np.arange(len(results))
    rng = np.random.default_rng(0)
    draws = [
        np.bincount(rng.integers(n_clusters, size=n_clusters), minlength=n_clusters).astype(np.uint8)
        for _ in range(_resamples(folds, metric))
    ]
    inside = np.array([_mean_scores(folds, metric, counts, everyone) for counts in draws])
    contenders, winner = np.unique([best_first(scores)[0] for scores in inside], return_inverse=True)
    outside = np.array([_mean_scores(folds, metric, counts == 0, contenders) for counts in draws])
    usable = np.isfinite(inside).all(axis=1) & np.isfinite(outside).all(axis=1)
    if usable.sum() < _FEWEST_RESAMPLES / 3:
        return None
    actual = np.array([result.score for result in results], dtype=float)
    centred = outside[usable] - outside[usable].mean(axis=0) + actual[contenders]
    return float(min(np.take_along_axis(centred, winner[usable, None], axis=1).mean(), actual.max()))


def _task(result: Result) -> Task:
    if not result.classes:
        return Task("regression")
    positive = result.classes.index(result.positive) if len(result.classes) == 2 else 1
    return Task("classification", tuple(result.classes), positive)


def _folds(frames: Sequence[pd.DataFrame], metric: Metric) -> list[_Fold]:
    """Runs with the same folds list their predictions in the same order. The holdout, fold -1, has no part."""
    first = frames[0]
    y, weights = _coded(first["y"], metric.task), first["weight"].to_numpy(float)
    cluster = np.full(len(first), -1)
    cluster[first["fold"] >= 0] = np.unique(first["cluster"][first["fold"] >= 0], return_inverse=True)[1]
    outputs = [_outputs(frame, metric) for frame in frames]
    predicted = Predictions(**{name: np.stack([run[name] for run in outputs]) for name in outputs[0]})
    return [
        _Fold(y[rows], weights[rows], cluster[rows], predicted.take_rows(rows))
        for (_, fold), rows in first.groupby(["repeat", "fold"]).indices.items()
        if fold >= 0
    ]


def _coded(values: pd.Series, task: Task) -> np.ndarray:
    return pd.Index(task.classes).get_indexer(values) if task.n_classes else values.to_numpy(float)


def _outputs(frame: pd.DataFrame, metric: Metric) -> dict[str, np.ndarray]:
    """Only what the metric reads."""
    if metric.needs_only_values:
        return {"values": _coded(frame["prediction"], metric.task)}
    if "margin" in frame and not metric.needs_probabilities:
        return {"margin": frame["margin"].to_numpy(float)}
    return {"proba": frame.filter(regex="^proba_").to_numpy(float)}


def _resamples(folds: Sequence[_Fold], metric: Metric) -> int:
    """Fewer for large tables, where there is also less optimism to measure."""
    runs = len(folds[0].predicted)
    call = _BATCHED_CALL if metric.is_batched else _SCIKIT_LEARN_CALL * runs
    work = sum(call + runs * len(fold.y) for fold in folds)
    return int(np.clip(_BUDGET // work, _FEWEST_RESAMPLES, _MOST_RESAMPLES))


def _mean_scores(folds: Sequence[_Fold], metric: Metric, counts: np.ndarray, runs: np.ndarray) -> np.ndarray:
    """Over the folds in which all these runs can be scored."""
    scores = np.array([fold.scores(metric, counts, runs) for fold in folds])
    defined = np.isfinite(scores).all(axis=1)
    return scores[defined].mean(axis=0) if defined.any() else np.full(len(runs), np.nan)
