"""The choice rule: from the best subset of each size to one of them."""

import math
from collections.abc import Sequence

import numpy as np

from fspipe.runtime.ties import beats
from fspipe.search.archive import Entry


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


def worthwhile(path: Sequence[Entry], start: float, share: float) -> Entry:
    """The entry with the most gain over the score ``start``, once each unit has taken ``share`` of it."""
    values = [max(entry.score - start, 0.0) * (1 - share) ** len(entry.subset) for entry in path]
    return next(entry for entry, value in zip(path, values, strict=True) if not beats(max(values), value))
