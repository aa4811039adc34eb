"""Exact copies of rows, told apart from the rows that coincide in a table of few distinct values."""

import numpy as np
import pandas as pd
from scipy import sparse

from fspipe.data.table import Table

_OVER_CHANCE = 3  # copies must be this many times as common as in a table of independent columns
_FEW_COINCIDENCES = 5  # and this many more, where coincidences are possible at all
_COMMON_PATTERN = 0.05  # a pattern with this share of the rows, such as all zeros, is nobody's own
_SAMPLE_ROWS, _VARIED_COLUMNS = 4000, 40


def row_patterns(table: Table) -> np.ndarray:
    """Codes that are equal for rows with identical features, and -1 for a row that is like no other.

    A row is read only until it differs from all others, which in most tables takes a few columns.
    """
    rows, keys = np.arange(table.n_rows), np.zeros(table.n_rows, dtype=np.uint64)
    start, width = 0, 2
    if sparse.issparse(table.store):
        values = sparse.csr_matrix(table.stored(), copy=True)
        values.data = np.nan_to_num(values.data, nan=np.pi)
        keys += _hashed((values @ np.random.default_rng(0).random(table.n_features))[:, None], 0)
        start = table.n_features
    while True:
        twinned = pd.Series(keys).duplicated(keep=False).to_numpy()
        rows, keys = rows[twinned], keys[twinned]
        if not len(rows) or start >= table.n_features:
            break
        view, stop = table.take_rows(rows), min(start + width, table.n_features)
        step = max(1, 2**20 // len(rows))
        for first in range(start, stop, step):
            keys += _hashed(view.stored(slice(first, min(first + step, stop))), first)
        start, width = stop, 4 * width
    patterns = np.full(table.n_rows, -1)
    patterns[rows] = pd.factorize(keys)[0]
    return patterns


def copies(table: Table, patterns: np.ndarray) -> np.ndarray | None:
    """The codes of those ``patterns`` that chance does not explain, or None if it explains them all."""
    sizes = np.bincount(patterns + 1)[patterns + 1]
    codes = np.where(sizes > max(_COMMON_PATTERN * table.n_rows, 10), -1, patterns)
    repeats = np.count_nonzero(codes >= 0) - np.count_nonzero(np.bincount(codes[codes >= 0]))
    if repeats < 2:
        return None
    sample = table.take_rows(np.arange(0, table.n_rows, -(-table.n_rows // _SAMPLE_ROWS)))
    agreement = _chance_agreement(sample)
    by_chance = -table.n_rows * np.expm1(-agreement.prod() * table.n_rows / 2)
    if repeats < _OVER_CHANCE * by_chance + (_FEW_COINCIDENCES if by_chance > 1e-3 else 0):
        return None
    # Dependent columns coincide far more often than independent ones, but then so do near misses.
    if by_chance > 1e-12 and _near_misses_explain(table, patterns, codes >= 0, agreement):
        return None
    return codes


def _chance_agreement(sample: Table) -> np.ndarray:
    """Per feature: the probability that two rows share its value. 1 once the answer no longer matters."""
    agreement, product = np.ones(sample.n_features), 1.0
    for part, values in sample.blocks():
        for feature, column in enumerate(values.T, part.start):
            agreement[feature] = np.square(np.unique(column, return_counts=True)[1] / len(column)).sum()
            product *= agreement[feature]
            if product < 1e-30:
                return agreement
    return agreement


def _near_misses_explain(
    table: Table, patterns: np.ndarray, copied: np.ndarray, agreement: np.ndarray
) -> bool:
    """Whether most copied rows also have a row that differs in one column only, and is as good a guide.

    Identical rows are then just the closest of many similar ones, and a new row would have them too.
    """
    distinct = (patterns < 0) | ~pd.Series(patterns).duplicated().to_numpy()
    view, probes = table.take_rows(np.flatnonzero(distinct)), np.flatnonzero(copied[distinct])
    whole = sum(_hashed_apart(values, part.start).sum(axis=0) for part, values in view.blocks())
    neighbour = np.full(len(probes), -1)
    for feature in np.argsort(agreement, kind="stable")[:_VARIED_COLUMNS].tolist():
        rest = pd.factorize(whole - _hashed(view.column(feature)[:, None], feature))[0]
        for order in (np.arange(view.n_rows), np.arange(view.n_rows)[::-1]):
            member = np.empty(rest.max() + 1, dtype=np.intp)
            member[rest[order]] = order
            other = member[rest[probes]]
            neighbour = np.where((neighbour < 0) & (other != probes), other, neighbour)
    if np.mean(neighbour >= 0) < 0.25:
        return False
    # Real copies, as oversampling makes them, share their target where near misses do not.
    targets = pd.Series(table.y[copied]).groupby(patterns[copied]).nunique()
    differing = view.y[probes[neighbour >= 0]] != view.y[neighbour[neighbour >= 0]]
    return bool(
        differing.sum() < 10 or (targets > 1).mean() > differing.mean() / 5 or differing.mean() < 0.15
    )


def _hashed_apart(values: np.ndarray, first: int) -> np.ndarray:
    """A hash of each value and its column's number, with shape (n_columns, n_rows)."""
    bits = np.where(np.isnan(values), np.inf, values + 0.0).view(np.uint64)
    bits += pd.util.hash_array(np.arange(first + 1, first + 1 + values.shape[1]))
    return pd.util.hash_array(bits.ravel("F"), categorize=False).reshape(bits.shape[::-1])


def _hashed(values: np.ndarray, first: int) -> np.ndarray:
    """A hash of each row that can be added to that of its other columns."""
    return _hashed_apart(values, first).sum(axis=0)
