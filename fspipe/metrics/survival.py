"""Metrics of durations. Each scores a batch of models, and estimates censoring from the rows that it scores."""

import numpy as np

from fspipe.data.event_targets import Survival
from fspipe.data.predictions import Predictions
from fspipe.kernels.statistics.concordance import concordance

_LEAST_FOLLOWED = 0.1  # Uno's weights grow without bound as the share of rows that is not yet censored falls


def harrell(y: np.ndarray, predicted: Predictions, w: np.ndarray, task: Survival) -> np.ndarray:
    """Of the pairs of rows in which one is known to have the event first, the share that is ranked so."""
    return concordance(y, predicted.values, w, w)


def uno(y: np.ndarray, predicted: Predictions, w: np.ndarray, task: Survival) -> np.ndarray:
    """Concordance with pairs weighted for censoring (Uno et al. 2011), up to when 90% would be censored."""
    followed = _not_censored(y, w, np.abs(y))
    return concordance(y, predicted.values, w, w / np.where(followed >= _LEAST_FOLLOWED, followed**2, np.inf))


def neg_integrated_brier(y: np.ndarray, predicted: Predictions, w: np.ndarray, task: Survival) -> np.ndarray:
    """The squared error of the survival curves, weighted for censoring (Graf et al. 1999), averaged over time."""
    times, durations = np.array(task.times), np.abs(y)[:, None]
    outlasts = durations > times
    followed = _not_censored(y, w, np.minimum(durations, times))
    weights = w[:, None] * (outlasts | (y > 0)[:, None]) / np.where(followed > 0, followed, np.inf)
    errors = (np.square(predicted.proba - outlasts) * weights).sum(axis=1) / w.sum()
    return -(np.trapezoid(errors, times) / np.ptp(times) if len(times) > 1 else errors[:, 0])


def neg_partial_log_loss(y: np.ndarray, predicted: Predictions, w: np.ndarray, task: Survival) -> np.ndarray:
    """Cox's partial log-likelihood for each unit of weight, less that of a perfect fit."""
    return -task.likelihood(y, w, predicted.values).loss / w.sum()


def kaplan_meier(y: np.ndarray, w: np.ndarray, at: np.ndarray) -> np.ndarray:
    """The chance of surviving past each time in ``at``."""
    times, at_risk, events, _ = _life_table(y, w)
    return np.append(1.0, (1 - events / at_risk).cumprod())[np.searchsorted(times, at, "right")]


def _not_censored(y: np.ndarray, w: np.ndarray, at: np.ndarray) -> np.ndarray:
    """As ``kaplan_meier``, for censoring. Of tied times, the events come first."""
    times, at_risk, events, censored = _life_table(y, w)
    hazard = np.minimum(censored / np.maximum(at_risk - events, 1e-300), 1.0)
    return np.append(1.0, (1 - hazard).cumprod())[np.searchsorted(times, at, "right")]


def _life_table(y: np.ndarray, w: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The distinct durations, and the weight at risk, with the event, and censored at each."""
    times, time = np.unique(np.abs(y), return_inverse=True)
    events, censored = np.bincount(time, w * (y > 0)), np.bincount(time, w * (y < 0))
    return times, (events + censored)[::-1].cumsum()[::-1], events, censored


FORMULAS = {
    "concordance": harrell,
    "uno_concordance": uno,
    "neg_integrated_brier_score": neg_integrated_brier,
    "neg_partial_log_loss": neg_partial_log_loss,
}
