"""What the best of several runs would score on rows that had no say in picking it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fspipe.data.predictions import Predictions
from fspipe.evaluation.nested.held_out import HeldOut, overall_scores, scored_together
from fspipe.metrics.metric import Metric
from fspipe.runtime.ties import best_first

_FEWEST_RESAMPLES, _MOST_RESAMPLES = 30, 500
# The work allowed, in predictions scored, and what a call of a metric costs in that unit.
_BUDGET, _BATCHED_CALL, _SCIKIT_LEARN_CALL = 200_000_000, 20_000, 500_000


def corrected_best_score(metric: Metric, folds: Sequence[HeldOut]) -> float | None:
    """The bootstrap bias-corrected score (BBC-CV; Tsamardinos, Greasidou and Borboudakis, 2018).

    ``folds`` hold one model for each run. Each resample of the rows, groups or time blocks picks a winner,
    which is scored on those left out: as the score is, and jointly across repeats.

    A run's left-out scores are centred on its actual score. That removes the bias that some metrics have on
    a third of a fold, so a run that always wins is not corrected at all. None if no resample can be scored.

    Fixed predictions cannot show the luck that folds share through their training rows, so a little
    optimism remains.
    """
    actual, folds = overall_scores(metric, folds), scored_together(metric, folds)
    n_clusters, everyone = 1 + max(fold.cluster.max() for fold in folds), np.arange(len(actual))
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
    centred = outside[usable] - outside[usable].mean(axis=0) + actual[contenders]
    return float(min(np.take_along_axis(centred, winner[usable, None], axis=1).mean(), actual.max()))


def _resamples(folds: Sequence[HeldOut], metric: Metric) -> int:
    """Fewer for large tables, where there is also less optimism to measure."""
    runs = len(folds[0].predicted)
    call = _BATCHED_CALL if metric.is_batched else _SCIKIT_LEARN_CALL * runs
    work = sum(call + runs * len(fold.y) for fold in folds)
    return int(np.clip(_BUDGET // work, _FEWEST_RESAMPLES, _MOST_RESAMPLES))


def _mean_scores(
    folds: Sequence[HeldOut], metric: Metric, counts: np.ndarray, runs: np.ndarray
) -> np.ndarray:
    """Over the folds in which all these runs can be scored."""
    scores = np.array([_resampled(fold, counts, runs).scores_if_defined(metric) for fold in folds])
    defined = np.isfinite(scores).all(axis=1)
    return scores[defined].mean(axis=0) if defined.any() else np.full(len(runs), np.nan)


def _resampled(fold: HeldOut, counts: np.ndarray, runs: np.ndarray) -> HeldOut:
    """Some runs' predictions, with each cluster counted so many times."""
    predicted = Predictions(**{name: array[runs] for name, array in fold.predicted.given.items()})
    weights = fold.weights * counts[fold.cluster]
    return replace(fold, weights=weights, predicted=predicted).take(np.flatnonzero(weights))
