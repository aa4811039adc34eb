"""Rows that are far closer to a few others than to the rest, as replicates and repeated visits are."""

import numpy as np

from fspipe.evaluation.grouping.neighbours import Points, nearest, neighbourhoods

_MOST_NEIGHBOURS, _PROBES, _FEWEST_ROWS = 32, 200, 18
_FEWEST_CONTINUOUS, _FEWEST_DISCRETE = 3, 10  # columns; in fewer, rows are close by coincidence
_FAR_CLOSER = 0.8  # the largest ratio of the farthest near-copy's distance to the next row's
# How improbable that ratio must be among evenly spread rows: to show that a table has near-copies, and then
# to link a row to its own.
_TO_DETECT, _TO_LINK = 1e-5, 1e-2
_SHARE = 0.1  # of the rows that must have near-copies


def near_copies(points: Points) -> np.ndarray | None:
    """Pairs of rows that are near-copies, with shape (2, n_pairs), or None if the table has next to none."""
    if len(points.X) < _FEWEST_ROWS:
        return None
    views = []
    if points.continuous.sum() >= _FEWEST_CONTINUOUS:
        views.append(points.continuous)
    if (~points.continuous).sum() >= _FEWEST_DISCRETE:
        views.append(np.ones_like(points.continuous))
    for columns in views:
        # Rows that differ by a step or two of a coarse column are as close as it lets unrelated rows be.
        pairs = _linked(np.ascontiguousarray(points.X[:, columns]), 2 * points.step[columns].max() ** 2)
        if pairs is not None:
            return pairs
    return None


def _linked(X: np.ndarray, resolution: float) -> np.ndarray | None:
    """A few probes decide whether there are near-copies, so that only such a table pays for the whole search."""
    k = min(_MOST_NEIGHBOURS, len(X) // 4)
    probes = np.random.default_rng(0).choice(len(X), min(len(X), _PROBES), replace=False)
    distances = _log_distances(nearest(X, probes, k)[0], resolution)
    # The intrinsic dimension, from how the number of neighbours grows with the distance (Levina and Bickel).
    dimension = np.log(k / (k // 2)) / max(np.median(distances[:, -1] - distances[:, k // 2 - 1]), 1e-3)
    dimension = min(dimension, X.shape[1])
    counts = _count_near(distances, dimension, _TO_DETECT)
    if np.mean(counts > 0) < _SHARE:
        return None
    near = distances[np.flatnonzero(counts), counts[counts > 0] - 1]
    reach, usual = np.quantile(near, 0.99) - np.log(_FAR_CLOSER), int(np.median(counts[counts > 0]))
    k = min(k, max(2 * counts.max(), 8))
    return np.hstack(
        [rows[_links(X[rows], k, resolution, dimension, reach, usual)] for rows in neighbourhoods(X)]
    )


def _links(
    X: np.ndarray, k: int, resolution: float, dimension: float, reach: float, usual: int
) -> np.ndarray:
    """Pairs of rows within ``reach`` that count each other among their near-copies."""
    lengths, found = nearest(X, np.arange(len(X)), k)
    distances = _log_distances(lengths, resolution)
    counts = _count_near(distances, dimension, _TO_LINK)
    row, place = np.nonzero((np.arange(k) < counts[:, None]) & (distances <= reach))
    other = found[row, place]
    # A noisy member of a group may show no jump itself, so it counts as many neighbours as is usual.
    close = np.arange(k) < np.where(counts > 0, counts, usual)[:, None]
    mutual = ((found[other] == row[:, None]) & close[other]).any(axis=1)
    return np.array([row[mutual], other[mutual]])


def _log_distances(distances: np.ndarray, resolution: float) -> np.ndarray:
    return np.log(np.square(distances) + resolution) / 2


def _count_near(distances: np.ndarray, dimension: float, level: float) -> np.ndarray:
    """Per row: how many neighbours come before the least probable jump in distance; 0 if none is improbable.

    Among evenly spread rows in d dimensions, the k-th distance over the next is below r with probability r^(k d).
    """
    jumps = np.diff(distances, axis=1)
    surprise = np.where(jumps > -np.log(_FAR_CLOSER), jumps * dimension * np.arange(1, jumps.shape[1] + 1), 0)
    return np.where(surprise.max(axis=1) > -np.log(level), surprise.argmax(axis=1) + 1, 0)
