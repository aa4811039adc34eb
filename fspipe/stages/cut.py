"""The shared cut rule: from scores and p-values to the features that stay."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from fspipe.data.schema import Units
from fspipe.runtime.ties import at_least, best_first

Correction = Literal["fdr_bh", "holm", "none"]


@dataclass(frozen=True)
class Cut:
    """Conditions, all of which a feature must meet. A feature group is judged by its best member."""

    k: int | None = None
    fraction: float | None = None
    threshold: float | None = None  # a score must reach it; a threshold of 0 must be exceeded
    max_p: float | None = None

    def limit(self, count: int) -> int:
        """How many of ``count`` may stay."""
        share = count if self.fraction is None else math.ceil(round(self.fraction * count, 9))
        return min(share, count if self.k is None else self.k)

    def capped(self, most: int | None) -> "Cut":
        return self if most is None else replace(self, k=most if self.k is None else min(most, self.k))

    def reaches(self, scores: np.ndarray) -> np.ndarray:
        """Whether each score meets the threshold, which must be set."""
        return at_least(scores, self.threshold) if self.threshold else scores > 0

    def apply(
        self, units: Units, scores: np.ndarray, priority: np.ndarray, p_adjusted: np.ndarray | None
    ) -> tuple[np.ndarray, Callable[[int], str]]:
        """The mask of kept features, and a function that words why one was dropped."""
        score = units.reduce(scores)
        limit = self.limit(units.count)
        rank = np.zeros(units.count, dtype=np.intp)
        if limit < units.count:
            rank[best_first(units.reduce(priority))] = np.arange(1, units.count + 1)
        high = significant = np.ones(units.count, dtype=bool)
        if self.threshold is not None:
            high = self.reaches(score)
        if self.max_p is not None and p_adjusted is not None:
            p = units.reduce(p_adjusted, np.fmin)
            significant = at_least(-p, -self.max_p)

        def reason(feature: int) -> str:
            unit = units.of_feature[feature]
            if np.isnan(score[unit]):
                return "it has no score, as it does not vary"
            if not significant[unit]:
                return f"adjusted p-value {p[unit]:.3g} is above {self.max_p:g}"
            if not high[unit]:
                below = f"below {self.threshold:.4g}" if self.threshold else "not above 0"
                return f"score {score[unit]:.4g} is {below}"
            return f"ranked {rank[unit]:,} of {units.count:,} with score {score[unit]:.4g}; the top {limit:,} stay"

        return units.mask(np.flatnonzero(high & significant & (rank <= limit))), reason


def adjust(p_values: np.ndarray, correction: Correction, family: int | None = None) -> np.ndarray:
    """Adjust for testing ``family`` features, of which those not in ``p_values`` count as p = 1."""
    if correction == "none":
        return p_values
    p = np.nan_to_num(p_values, nan=1.0)
    m = max(len(p), family or 0)
    order = np.argsort(p)
    place = np.arange(len(p))
    adjusted = np.empty(len(p))
    if correction == "holm":
        adjusted[order] = np.maximum.accumulate(p[order] * (m - place))
    else:
        adjusted[order] = np.minimum.accumulate((p[order] * m / (place + 1))[::-1])[::-1]
    return np.where(np.isnan(p_values), np.nan, np.minimum(adjusted, 1.0))
