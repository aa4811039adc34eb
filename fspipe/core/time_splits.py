"""Splits that train on the past and test on what follows."""

import numpy as np

from fspipe.core.folds import Folds, Split
from fspipe.data.ingest import duration_seconds
from fspipe.data.table import Table


def time_folds(table: Table, n: int, folds: Folds, seed: int) -> list[Split]:
    """``n`` successive test blocks: of equal rows, or the last ``n`` horizons."""
    assert table.time is not None
    if folds.horizon is None:
        starts = _even_starts(table, table.time, n)
    else:
        starts = [_start_of_last(table.time, folds.horizon, k, "horizon") for k in range(n, 0, -1)]
    ends = [*starts[1:], np.inf]
    splits = [time_split(table, start, end, seed) for start, end in zip(starts, ends, strict=True)]
    return [(last_window(table, train, folds.window), test) for train, test in splits]


def last_window(table: Table, rows: np.ndarray, window: int | str | None) -> np.ndarray:
    """Those of the rows that lie in a window which ends with the latest of them; all, without a window."""
    if window is None or table.time is None or not len(rows):
        return rows
    return rows[table.time[rows] >= _start_of_last(table.time[rows], window, 1, "window")]


def _start_of_last(time: np.ndarray, length: int | str, count: int, setting: str) -> float:
    """The first time within the last ``count`` lengths. A length is a number of distinct times, or a duration."""
    times = np.unique(time)
    if isinstance(length, int | np.integer) and length > 0:
        return times[max(len(times) - count * length, 0)]
    seconds = duration_seconds(length, setting, "a number of distinct times or a duration such as 28D")
    return times[np.searchsorted(times, times[-1] - count * seconds, "right")]


def _even_starts(table: Table, time: np.ndarray, n: int) -> list[float]:
    order = np.argsort(time, kind="stable")
    places = np.arange(1, n + 1) * table.n_rows // (n + 1)
    # If the target has one value at first, testing starts once there has been something to learn from.
    changes = np.flatnonzero(table.y[order] != table.y[order[0]])
    if len(changes) and changes[0] >= places[0]:
        start = changes[len(changes) // (n + 1)] + 1
        places = np.minimum(start + np.arange(n) * (table.n_rows - start) // n, table.n_rows - 1)
    return time[order[places]].tolist()


def time_split(table: Table, start: float, end: float = np.inf, seed: int = 0) -> Split:
    """Test on times from ``start`` until ``end``, and train on what precedes them by the gap."""
    assert table.time is not None
    train, test = table.time < start - table.gap.span, (table.time >= start) & (table.time < end)
    if table.gap.rows:
        earlier = np.sort(table.time[train])
        train &= table.time < (earlier[-table.gap.rows] if len(earlier) >= table.gap.rows else -np.inf)
    if table.groups is not None:
        # A group seen on both sides gives up one of them, so that panel data still has both.
        both = np.random.default_rng(seed).permutation(
            np.intersect1d(table.groups[train], table.groups[test])
        )
        train &= ~np.isin(table.groups, both[1::2])
        test &= ~np.isin(table.groups, both[::2])
    return np.flatnonzero(train), np.flatnonzero(test)
