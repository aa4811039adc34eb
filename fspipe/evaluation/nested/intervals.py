"""Intervals of scores and of their differences, and agreement between the folds' subsets."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

from fspipe.metrics.metric import Metric

_ALWAYS, _AT_MOST, _WHEN_UNSTABLE = 1.15, 1.0, 3.0


@dataclass(frozen=True)
class Estimate:
    """A score, or a difference between two, with its standard error."""

    value: float
    error: float
    freedom: int  # degrees of freedom; 0 if the error could not be measured
    n_clusters: int

    @property
    def quantile(self) -> float:
        return float(stdtrit(self.freedom, 0.975))

    def p_value(self) -> float | None:
        """One-sided: against a true value of 0 or less."""
        if not self.freedom:
            return None
        return float(stdtr(self.freedom, -self.value / self.error)) if self.error else 1.0

    def difference_interval(self, scale: float) -> list[float] | None:
        """The 95% interval of a difference between scores of about the size ``scale``.

        Where no row told the models apart, up to 3 in n unseen ones still might (the rule of three).
        """
        if not self.freedom:
            return None
        half = self.quantile * self.error or 3 * (abs(scale) or 1.0) / self.n_clusters
        return [self.value - half, self.value + half]

    def score_interval(self, metric: Metric) -> list[float] | None:
        """The 95% interval of a score. Near the metric's limit it reaches further away from it."""
        low, high = metric.traits.bounds
        if not self.freedom:
            return None
        if math.isfinite(high - low):
            ends = low + (high - low) * self._wilson(
                (self.value - low) / (high - low), self.error / (high - low)
            )
        elif math.isfinite(high) and self.value < high and self.error:
            # What is left to the limit is a loss, whose logarithm is closer to normal.
            loss = high - self.value
            ends = high - loss * np.exp(np.array([1, -1]) * min(self.quantile * self.error / loss, 5.0))
        else:
            ends = np.array(self.difference_interval(self.value))
        return np.clip(ends, low, high).tolist()

    def _wilson(self, share: float, error: float) -> np.ndarray:
        """Wilson's interval, for as many trials as would give a share this standard error."""
        trials = share * (1 - share) / error**2 if error and 0 < share < 1 else self.n_clusters / 2
        return wilson(share, trials, self.quantile)


def wilson(share: float, trials: float, quantile: float) -> np.ndarray:
    """Wilson's interval for a share of independent trials. ``quantile`` sets its level: 1.96 for 95%."""
    z2 = quantile**2 / trials
    half = math.sqrt(z2 * share * (1 - share) + z2**2 / 4)
    return (share + z2 / 2 + np.array([-half, half])) / (1 + z2)


def widening(train_score: float, score: float, error: float, agreement: float | None) -> float:
    """The factor by which the luck of the training rows raises the variance that the held-out rows show.

    The folds' models differ from each other and from the final one only as far as they fit noise. That shows in
    the lead of the training score, measured in the held-out rows' standard ``error``. But a model that memorises
    its rows has a large lead whatever they are, so the factor is capped by how far the folds' subsets differ.
    """
    cap = _AT_MOST + _WHEN_UNSTABLE * (1 - min(max(1.0 if agreement is None else agreement, 0.0), 1.0))
    lead = max(train_score - score, 0.0) / error if error else 0.0
    return _ALWAYS + cap * lead**2 / (lead**2 + 4)


def corrected_error(scores: np.ndarray, test_share: float) -> float:
    """Nadeau and Bengio's standard error of a mean over folds. ``test_share`` is test rows over training rows."""
    return float(np.sqrt(np.var(scores, ddof=1) * (1 / len(scores) + test_share)))


def stability(subsets: np.ndarray) -> float | None:
    """Nogueira, Sechidis and Brown's index of a folds x features mask. 1 is identical, 0 is chance."""
    if len(subsets) < 2 or not subsets.any():
        return None
    share = subsets.mean()
    return 1.0 if share == 1 else float(1 - subsets.var(axis=0, ddof=1).mean() / (share * (1 - share)))
