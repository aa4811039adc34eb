"""The choice rule: from the best subset of each size to one of them."""

import math
from collections.abc import Sequence

import numpy as np

from fspipe.search.archive import Entry
from fspipe.search.protocol import beats


def standard_error(folds: np.ndarray) -> float:
    """Of the mean over folds; 0 for a single fold."""
    values, n = folds.tolist(), len(folds)
    mean = sum(values) / n
    return math.sqrt(sum((value - mean) ** 2 for value in values) / (n * (n - 1))) if n > 1 else 0.0


def choose(path: Sequence[Entry], tolerance: float = 0.0, rounding: float = 0.0) -> Entry:
    """The first entry that trails the best by no more than one paired standard error, nor ``tolerance``.

    Trailing by ``rounding`` or less is a tie, which matters where the best score is about 0.
    """
    top = max(entry.score for entry in path)
    best = next(entry for entry in path if not beats(top - rounding, entry.score))
    for entry in path:
        behind = best.score - entry.score
        if behind <= tolerance and behind <= standard_error(best.folds - entry.folds):
            return entry
    return best


def retaining(path: Sequence[Entry], start: float, share: float) -> Entry:
    """The first entry with ``share`` of the best one's gain over the score ``start``."""
    top = max(entry.score for entry in path)
    return next(entry for entry in path if not beats(min(top, start + share * (top - start)), entry.score))
