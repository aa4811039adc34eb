"""The score of a study and its gains over the baselines, with their intervals."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fspipe.data.predictions import Predictions
from fspipe.data.table import Table
from fspipe.evaluation.nested.fold import FoldResult
from fspipe.evaluation.nested.held_out import HeldOut, jackknife, overall_scores, row_clusters, stacked
from fspipe.evaluation.nested.intervals import Estimate, stability, widening
from fspipe.evaluation.plan import Plan
from fspipe.metrics.metric import Metric

_SIDE_BUDGET = 2_000_000  # predictions to score for the intervals of other models


class Scores:
    """What a study's held-out predictions say. ``train_score`` is the final model's, on its own rows."""

    def __init__(self, plan: Plan, folds: Sequence[FoldResult], train_score: float) -> None:
        self.metric, self._metrics, self._folds = plan.metric, plan.metrics, folds
        cluster = row_clusters(plan.table)
        self.held_out = [
            replace(HeldOut.of(repeat, plan.table.take_rows(test), fold.predictions), cluster=cluster[test])
            for (repeat, (_, test)), fold in zip(plan.splits, folds, strict=True)
        ]
        # The selection's model comes first. A baseline of several models scores their mean.
        batches = [[fold.predictions, *fold.baselines.values()] for fold in folds]
        everyone = [
            replace(part, predicted=stacked(batch, self.metric))
            for part, batch in zip(self.held_out, batches, strict=True)
        ]
        owner = np.repeat(np.arange(len(batches[0])), [len(batch) for batch in batches[0]])
        self._own, *others = ((owner == o) / np.sum(owner == o) for o in range(len(batches[0])))
        self._baselines = dict(zip(plan.baselines, others, strict=True))
        self._scores, self._sampling = overall_scores(self.metric, everyone), jackknife(self.metric, everyone)
        self.stability = stability(np.array([fold.kept[~plan.table.schema.keep] for fold in folds]))
        self.has_trees = any(fold.trees for fold in folds)
        self._widening = 1.0  # a holdout scores the final model itself
        if not plan.holdout_only:
            score = self._estimate(self._own)
            self._widening = widening(train_score, score.value, score.error, self.stability)

    def _estimate(self, contrast: np.ndarray) -> Estimate:
        sampling, used = self._sampling, contrast != 0
        error = np.sqrt(self._widening * sampling.variance(contrast))
        value = contrast[used] @ self._scores[used]
        return Estimate(float(value), float(error), sampling.freedom, sampling.n_clusters)

    @property
    def score(self) -> Estimate:
        return self._estimate(self._own)

    def baseline(self, name: str) -> float:
        return self._estimate(self._baselines[name]).value

    def gain(self, baseline: str) -> Estimate:
        return self._estimate(self._own - self._baselines[baseline])

    def of_other_models(self, batches: Sequence[Predictions]) -> list[Estimate]:
        """The score of each of several further models, given each fold's batch of them."""
        folds = [replace(part, predicted=batch) for part, batch in zip(self.held_out, batches, strict=True)]
        sampling = jackknife(self.metric, folds, _SIDE_BUDGET)
        errors = np.sqrt(self._widening * sampling.covariance.diagonal())
        return [
            Estimate(float(score), float(error), sampling.freedom, sampling.n_clusters)
            for score, error in zip(overall_scores(self.metric, folds), errors, strict=True)
        ]

    def fields(self) -> dict[str, Any]:
        """The Result's fields about the score."""
        score, gains = self.score, {name: self.gain(name) for name in self._baselines}
        defined = [m for m in self._metrics if all(m.name in fold.metrics for fold in self._folds)]
        metrics = {metric.name: self._overall(metric) for metric in defined}
        return {
            "score": score.value,
            "score_ci": score.score_interval(self.metric),
            "metrics": {name: value for name, value in metrics.items() if np.isfinite(value)},
            "baselines": {name: self.baseline(name) for name in self._baselines},
            "gains": {
                name: {"mean": gain.value, "ci": gain.difference_interval(score.value)}
                for name, gain in gains.items()
            },
            "stability": self.stability,
        }

    def _overall(self, metric: Metric) -> float:
        if metric.traits.pooled:
            return float(overall_scores(metric, self.held_out)[0])
        return float(np.mean([fold.metrics[metric.name] for fold in self._folds]))


def holdout_fields(metric: Metric, holdout: Table, fold: FoldResult) -> dict[str, Any]:
    """The Result's fields about the holdout."""
    rows = replace(HeldOut.of(0, holdout, fold.predictions), cluster=row_clusters(holdout))
    sampling, score = jackknife(metric, [rows]), fold.metrics[metric.name]
    estimate = Estimate(score, sampling.variance(np.ones(1)) ** 0.5, sampling.freedom, sampling.n_clusters)
    return {
        "holdout_score": score,
        "holdout_ci": estimate.score_interval(metric),
        "holdout_baselines": fold.baseline_scores(metric, holdout),
    }
