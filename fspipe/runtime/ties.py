"""The one rule for ties: scores within 1e-9 of each other, relatively, are equal."""

import math

import numpy as np

TIE = 1e-9


def beats(score: float, other: float) -> bool:
    """Whether a score is higher by more than a tie."""
    return score > other and not math.isclose(score, other, rel_tol=TIE)


def at_least(scores: np.ndarray, level: float | np.ndarray) -> np.ndarray:
    """Whether each score reaches or ties with ``level``."""
    return scores >= level * (1 - TIE * np.sign(level))


def best_first(scores: np.ndarray) -> np.ndarray:
    """Indices from the highest score down. Ties keep their order, which is by name; NaN comes last."""
    order = np.argsort(-scores)
    ranked = scores[order]
    tied = at_least(ranked[1:], ranked[:-1]) | np.isnan(ranked[:-1])
    if not tied.any():
        return order
    return np.sort(np.append(0, np.cumsum(~tied)) * len(order) + order) % len(order)
