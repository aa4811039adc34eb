"""The likelihood that Cox and Poisson regression share: events among the rows at risk, at proportional rates."""

from functools import cached_property

import numpy as np
from scipy.special import xlogy

from fspipe.kernels.linear.risk_sets import RiskSets, sums_at_risk, sums_while_at_risk

_WIDEST = 300.0  # log rates further than this below the highest are raised, so that no risk set sums to 0
_MOST_REPEATS = 100  # terms that whole-number weights may add to one time; more would change nothing


def count_risk_sets(rates: np.ndarray, exposure: np.ndarray) -> RiskSets:
    """All rows in one risk set."""
    events, order = rates * exposure, np.flatnonzero(exposure)
    total = events.sum()
    ends = np.array([len(order)] if total else [], dtype=np.int64)
    floor = float(xlogy(total, total) - xlogy(events, rates).sum())
    return RiskSets(
        order, ends, np.zeros(len(ends)), np.full(len(ends), total), events, exposure + 0.0, floor
    )


def survival_risk_sets(y: np.ndarray, weights: np.ndarray) -> RiskSets:
    """Of durations that are negative where they are censored. A whole-number weight counts as repeated rows."""
    rows = np.flatnonzero(weights)
    order = rows[np.argsort(-np.abs(y[rows]), kind="stable")]
    events, seen = weights * (y > 0), order[y[order] > 0]
    time = np.cumsum(np.diff(y[seen], prepend=np.inf) != 0) - 1
    ends = np.searchsorted(-np.abs(y[order]), -y[seen][np.diff(time, prepend=-1) > 0], "right")
    totals, terms = np.bincount(time, events[seen]), np.bincount(time)
    if not (weights % 1).any():
        terms = np.minimum(totals, terms + _MOST_REPEATS).astype(np.int64)
    of_term = np.arange(len(ends)).repeat(terms)
    fractions = (np.arange(len(of_term)) - (terms.cumsum() - terms)[of_term]) / terms[of_term]
    shares = (totals / terms)[of_term]
    floor = float(shares @ np.log(totals[of_term] * (1 - fractions)))
    return RiskSets(
        order[: ends.max(initial=0)], ends[of_term], fractions, shares, events, weights + 0.0, floor
    )


def per_unit_weight(sets: RiskSets) -> RiskSets:
    """The same likelihood, divided by the rows' total weight."""
    total = sets.exposure.sum()
    return sets._replace(
        weights=sets.weights / total,
        events=sets.events / total,
        exposure=sets.exposure / total,
        floor=float(sets.floor - sets.weights.sum() * np.log(total)) / total,
    )


class Likelihood:
    """At given log relative rates, (..., n_rows). Leading axes are a batch of models.

    Columns are passed as (..., n_columns, n_rows).
    """

    def __init__(self, sets: RiskSets, log_rates: np.ndarray) -> None:
        self.sets, self._top = sets, log_rates.max(axis=-1, keepdims=True)
        self._logs = np.maximum(log_rates - self._top, -_WIDEST)
        self._risks = sets.exposure * np.exp(self._logs)
        self._totals = sums_at_risk(sets, self._risks)

    @cached_property
    def loss(self) -> np.ndarray:
        """Half the deviance: the negative log-likelihood, less that of a perfect fit."""
        return np.log(self._totals) @ self.sets.weights - self._logs @ self.sets.events - self.sets.floor

    @cached_property
    def expected(self) -> np.ndarray:
        """Each row's expected events, times its weight."""
        return self._risks * sums_while_at_risk(self.sets, self.sets.weights / self._totals)

    @cached_property
    def residuals(self) -> np.ndarray:
        """Events less those expected: the martingale residuals, times the rows' weights."""
        return self.sets.events - self.expected

    @property
    def log_baseline(self) -> np.ndarray:
        """For each term, the log of the rate's step at a log relative rate of 0."""
        return np.log(self.sets.weights / self._totals) - self._top

    @property
    def dispersion(self) -> float:
        """The residuals' variance over the one that the model assumes. It is about 1 for durations."""
        return float(np.square(self.residuals).sum() / max(self.expected.sum(), 1e-300))

    def _means(self, X: np.ndarray) -> np.ndarray:
        """Each column's mean in each risk set."""
        return sums_at_risk(self.sets, X * self._risks[..., None, :]) / self._totals[..., None, :]

    def information(self, X: np.ndarray, other: np.ndarray | None = None) -> np.ndarray:
        """The loss's second derivatives in the coefficients of ``X``, and of it again or of ``other``."""
        means = self._means(X)
        Z, theirs = (X, means) if other is None else (other, self._means(other))
        return X * self.expected[..., None, :] @ Z.mT - means * self.sets.weights @ theirs.mT

    def variances(self, X: np.ndarray) -> np.ndarray:
        """The diagonal of ``information``, for one model."""
        return np.square(X) @ self.expected - np.square(self._means(X)) @ self.sets.weights

    def row_scores(self, X: np.ndarray) -> np.ndarray:
        """For one model, each row's independent part of the gradient (Lin and Wei 1989), as robust errors need."""
        sets, means, (first, terms, time) = self.sets, self._means(X), self._times
        at_risk = self._risks * sums_while_at_risk(sets, means * (sets.weights / self._totals))
        if terms.max() > 1:
            means = np.add.reduceat(means, first, axis=-1) / terms
        return X * self.residuals + at_risk - sets.events * means.take(time, axis=-1)

    @cached_property
    def _times(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each event time's first term and number of terms, and the latest time at which each row is at risk."""
        ends, first, terms = np.unique(self.sets.ends, return_index=True, return_counts=True)
        time = np.zeros(len(self.sets.events), dtype=np.intp)
        time[self.sets.order] = np.arange(len(ends)).repeat(np.diff(ends, prepend=0))
        return first, terms, time
