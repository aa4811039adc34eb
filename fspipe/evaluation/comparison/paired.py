"""Stored runs on the same folds, side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from fspipe.data.predictions import Predictions
from fspipe.data.target_coding import TARGETS
from fspipe.evaluation.comparison.optimism import corrected_best_score
from fspipe.evaluation.nested.held_out import HeldOut, jackknife, overall_scores
from fspipe.evaluation.nested.intervals import Estimate, corrected_error, widening
from fspipe.evaluation.outcome import Outcome
from fspipe.metrics.metric import Metric
from fspipe.metrics.resolve import get_metric
from fspipe.runtime.errors import UserError


class PairedRuns:
    """The runs' scores and their differences: from the held-out rows or, if a run lacks those, from the folds."""

    def __init__(self, results: Sequence[Outcome]) -> None:
        self.results, self.folds = results, []
        has_predictions = all(result.predictions is not None for result in results)
        metric = _stored_metric(results[0]) if has_predictions else None
        if metric:
            self.metric, folds = metric, _held_out([result.predictions for result in results], metric)
            # A function of the user's may only share its name with a known metric.
            stored = [result.folds["score"].iloc[0] for result in results if result.folds is not None]
            if folds and np.allclose(folds[0].scores(metric), stored):
                self.folds = folds
        if self.folds:
            self.scores = overall_scores(self.metric, self.folds)
        else:
            self.scores = np.array([result.score for result in results], dtype=float)

    def leads_of(self, best: int) -> list[Estimate]:
        """How far one run is ahead of each run."""
        if not self.folds:
            return [self._lead_over_folds(best, run) for run in range(len(self.results))]
        sampling, each = jackknife(self.metric, self.folds), np.eye(len(self.results))
        factors = np.ones(len(each))
        if len(self.folds) > 1:
            factors[:] = [
                widening(result.train_score or 0.0, score, sampling.variance(own) ** 0.5, result.stability)
                for result, score, own in zip(self.results, self.scores, each, strict=True)
            ]
        variances = np.maximum(factors, factors[best]) * [sampling.variance(each[best] - own) for own in each]
        return [
            Estimate(float(lead), float(error), sampling.freedom, sampling.n_clusters)
            for lead, error in zip(self.scores[best] - self.scores, np.sqrt(variances), strict=True)
        ]

    def _lead_over_folds(self, best: int, run: int) -> Estimate:
        """With the error of the corrected resampled t test."""
        ours, theirs = self.results[best].folds, self.results[run].folds
        assert ours is not None
        assert theirs is not None
        leads, test_share = (
            (ours["score"] - theirs["score"]).to_numpy(),
            ours["n_test"].sum() / ours["n_train"].sum(),
        )
        error = corrected_error(leads, test_share) if np.ptp(leads) > 1e-12 * np.abs(leads).max() else 0.0
        return Estimate(float(self.scores[best] - self.scores[run]), error, len(leads) - 1, len(leads))

    def corrected_best_score(self) -> float | None:
        return corrected_best_score(self.metric, self.folds) if self.folds else None


def _stored_metric(result: Outcome) -> Metric | None:
    """The run's metric, unless it needs the user's own code or columns that were not stored."""
    spec = result.config.get("metric", result.metric)
    if isinstance(spec, Mapping) and spec.keys() & {"_target_", "columns"}:
        return None
    classes = tuple(result.classes or ())
    positive = 1 if result.positive is None or not classes else classes.index(result.positive)
    try:
        return get_metric(spec, TARGETS[result.task](classes, positive))
    except UserError:
        return None


def _held_out(predictions: Sequence[pd.DataFrame], metric: Metric) -> list[HeldOut]:
    """Runs with the same folds list their predictions in the same order. The holdout, fold -1, has no part."""
    frames = [frame[frame["fold"] >= 0] for frame in predictions]
    responses = [_response(frame, metric) for frame in frames]
    if not all(response.size for response in responses):
        return []
    first = frames[0]
    rows = HeldOut(
        0,
        metric.task.read_truth(first),
        first["weight"].to_numpy(float),
        Predictions(**{metric.response: np.stack(responses)}),
        np.unique(first["cluster"], return_inverse=True)[1],
    )
    return [
        replace(rows.take(members), repeat=repeat)
        for (repeat, _), members in sorted(first.groupby(["repeat", "fold"]).indices.items())
    ]


def _response(frame: pd.DataFrame, metric: Metric) -> np.ndarray:
    if metric.response == "values":
        return metric.task.encode(frame["prediction"])
    return (frame["margin"] if metric.response == "margin" else frame.filter(regex="^proba_")).to_numpy(float)
