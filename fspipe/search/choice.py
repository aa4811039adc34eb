"""The choice rule: from the best subset of each size to one of them."""

from collections.abc import Sequence

import numpy as np

from fspipe.runtime.ties import beats
from fspipe.search.archive import Entry


def standard_error(folds: np.ndarray) -> np.ndarray:
    """Of the mean over folds, which are the last axis; 0 for a single fold."""
    return np.sqrt(folds.var(axis=-1) / max(folds.shape[-1] - 1, 1))


def within_one_se(behind: np.ndarray) -> np.ndarray:
    """Whether trailing the best by this much in each fold is, on average, within one standard error of 0."""
    return behind.mean(axis=-1) <= standard_error(behind)


def choose(path: Sequence[Entry], tolerance: float = 0.0, rounding: float = 0.0) -> Entry:
    """The first entry that trails the best by no more than one paired standard error, nor ``tolerance``.

    Trailing by ``rounding`` or less is a tie, which matters where the best score is about 0.
    """
    top = max(entry.score for entry in path)
    best = next(entry for entry in path if not beats(top - rounding, entry.score))
    for entry in path:
        if best.score - entry.score <= tolerance and within_one_se(best.folds - entry.folds):
            return entry
    return best


def worthwhile(path: Sequence[Entry], start: float, share: float) -> Entry:
    """The entry with the most gain over the score ``start``, once each unit has taken ``share`` of it."""
    values = [max(entry.score - start, 0.0) * (1 - share) ** len(entry.subset) for entry in path]
    return next(entry for entry, value in zip(path, values, strict=True) if not beats(max(values), value))
