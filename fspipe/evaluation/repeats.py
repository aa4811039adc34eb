"""Rows that repeat each other, within a table or across its holdout."""

import numpy as np
import pandas as pd
from scipy import sparse

from fspipe.core.errors import counted
from fspipe.core.table import Table
from fspipe.evaluation.result import Finding, finding

_REPEATED_SHARE = 0.01


def shared_rows(train: Table, holdout: Table) -> list[Finding]:
    """A finding if the holdout repeats training rows much more often than those repeat each other."""
    joined = {name: np.append(getattr(train, name), getattr(holdout, name)) for name in ("rows", "y")}
    rows, keys = _rows_with_twins(train.changed(**joined, time=None, groups=None, weights=None))
    ours, theirs = keys[rows < train.n_rows], keys[rows >= train.n_rows]
    share = np.isin(theirs, ours).sum() / holdout.n_rows
    expected = pd.Series(ours).duplicated(keep=False).sum() / train.n_rows
    if share <= max(_REPEATED_SHARE, 2 / holdout.n_rows, 2 * expected):
        return []
    message = (
        f"{share:.0%} of the holdout's rows are also training rows, so its score is optimistic. "
        "Remove them from one side."
    )
    return [finding("shared_rows", message)]


def repeated_rows(table: Table, sample: Table) -> list[Finding]:
    """A finding if rows repeat much more often than the columns of ``sample`` would explain."""
    rows, keys = _rows_with_twins(table)
    groups = rows if table.groups is None else table.groups[rows]
    # Copies within one group never straddle a split.
    repeats = len(pd.DataFrame({"key": keys, "group": groups}).drop_duplicates()) - len(pd.unique(keys))
    if repeats < max(2, _REPEATED_SHARE * table.n_rows) or repeats < 3 * _chance_repeats(table, sample):
        return []
    message = (
        f"{counted(repeats, 'row')} ({repeats / table.n_rows:.0%}) repeat another row exactly, target included. "
        "A copy in the training rows makes a test row look easy. If they are not separate observations, remove "
        "them, or give the copies one value in a column for data.group_by."
    )
    return [finding("repeated_rows", message)]


def _rows_with_twins(table: Table) -> tuple[np.ndarray, np.ndarray]:
    """The rows that equal another, and a hash of each. A row is read only until it differs from all others."""
    rows, keys = np.arange(table.n_rows), _hashed(table.y[:, None], 0)
    if table.time is not None:
        keys += _hashed(table.time[:, None], 1)
    start, width = 0, 2
    if sparse.issparse(table.store):
        values = sparse.csr_matrix(table.stored())
        values.data = np.nan_to_num(values.data, nan=np.pi)
        keys += _hashed((values @ np.random.default_rng(0).random(table.n_features))[:, None], 2)
        start = table.n_features
    while True:
        twinned = pd.Series(keys).duplicated(keep=False).to_numpy()
        rows, keys = rows[twinned], keys[twinned]
        if not len(rows) or start >= table.n_features:
            return rows, keys
        view, stop = table.take_rows(rows), min(start + width, table.n_features)
        step = max(1, 2**20 // len(rows))
        for first in range(start, stop, step):
            keys += _hashed(view.stored(slice(first, min(first + step, stop))), first + 2)
        start, width = stop, 4 * width


def _hashed(values: np.ndarray, first: int) -> np.ndarray:
    """A hash of each row that can be added to that of its other columns."""
    bits = np.where(np.isnan(values), np.inf, values + 0.0).view(np.uint64)
    bits += np.random.default_rng(first).integers(2**64, size=values.shape[1], dtype=np.uint64)
    return pd.util.hash_array(bits.ravel("F"), categorize=False).reshape(bits.shape[::-1]).sum(axis=0)


def _chance_repeats(table: Table, sample: Table) -> float:
    """How many rows would repeat if the columns were independent, as with a few yes-or-no questions."""
    alike = 1.0
    for _, values in sample.blocks():
        for column in values.T:
            alike *= np.square(np.unique(column, return_counts=True)[1] / len(column)).sum()
            if alike * table.n_rows < 1e-4:
                return 0.0
    return -table.n_rows * np.expm1(-alike * table.n_rows / 2)
