"""Correlations between features, a tile at a time, so that neither rows nor features need fit at once."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from fspipe.data.table import BLOCK_CELLS, DENSE_CELLS, Table
from fspipe.runtime.ties import best_first
from fspipe.stages.filters.faults import precedence
from fspipe.stages.summaries import varies

TILE = 1024
SHARED_ROWS = 10  # a correlation on fewer rows than this is too often high by chance


def comparable(table: Table, merit: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The features that vary, in order of precedence: numbers with two-level categoricals, then the rest."""
    columns, order = table.profile, precedence(table)
    if merit is not None:
        bundle = table.schema.bundle
        free = (np.bincount(bundle)[bundle] == 1) & ~table.schema.keep
        order = order[best_first(merit[order])]
        order = order[np.lexsort((free[order], ~table.schema.keep[order]))]
    order = order[varies(table)[order]]
    many_levels = (table.schema.categorical & (columns.n_between > 0))[order]
    return order[~many_levels], order[many_levels]


def tiles(features: np.ndarray) -> list[np.ndarray]:
    return [features[start : start + TILE] for start in range(0, len(features), TILE)]


def correlations(table: Table, left: np.ndarray, right: np.ndarray, pairwise: bool) -> np.ndarray:
    """Weighted correlations, left by right: on the rows that each pair shares, or with missing values at the mean."""
    columns = table.profile
    complete = all((columns.n_seen[side] == table.n_rows).all() for side in (left, right))
    if complete and table.is_sparse:
        return _of_sparse(table, left, right)
    if pairwise and not complete:
        return _on_shared_rows(table, left, right)
    total = np.zeros((len(left), len(right)))
    for a, b, _ in _standard_rows(table, left, right):
        for values in () if complete else (a, b):
            values[np.isnan(values)] = 0.0
        total += a.T @ b
    return total


def closest(
    table: Table, features: np.ndarray, among: np.ndarray, pairwise: bool
) -> tuple[np.ndarray, np.ndarray]:
    """For each of a tile of features, the one in ``among`` that it correlates with most, and how much."""
    partner, best = np.full(len(features), -1), np.zeros(len(features))
    for tile in tiles(among) if len(features) else ():
        r = correlations(table, features, tile, pairwise)
        at = np.abs(r).argmax(axis=1)
        found = r[np.arange(len(features)), at]
        better = (np.abs(found) > np.abs(best)) | (partner < 0)
        partner[better], best[better] = tile[at[better]], found[better]
    return partner, best


def _read(table: Table, features: np.ndarray, rows: slice = slice(None)) -> Any:
    return table.changed(rows=table.rows[rows], features=table.features[features]).stored()


def _standard_rows(table: Table, left: np.ndarray, right: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    """Runs of rows of both sides, centred, weighted and of length 1 over all rows; and the weights' roots."""
    columns, root = table.profile, np.sqrt(table.row_weights)[:, None]

    def standard(features: np.ndarray, rows: slice) -> np.ndarray:
        small = table.n_rows * table.n_features <= DENSE_CELLS
        values: Any = table.values[rows, features] if small else _read(table, features, rows)
        values = (values.toarray() if sparse.issparse(values) else values) - columns.mean[features]
        values /= np.sqrt(columns.squares[features])
        return values if table.weights is None else values * root[rows]

    height = BLOCK_CELLS // max(len(left), len(right), 1)
    for start in range(0, table.n_rows, height):
        rows = slice(start, start + height)
        a = standard(left, rows)
        yield a, a if right is left else standard(right, rows), root[rows]


def _on_shared_rows(table: Table, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    sums = np.zeros((7, len(left), len(right)))
    for a, b, root in _standard_rows(table, left, right):
        in_a, in_b = 1.0 - np.isnan(a), 1.0 - np.isnan(b)
        a, b, root_a, root_b = np.nan_to_num(a), np.nan_to_num(b), in_a * root, in_b * root
        terms = (in_a, in_b), (root_a, root_b), (a, root_b), (root_a, b), (a * a, in_b), (in_a, b * b), (a, b)
        for total, (first, second) in zip(sums, terms, strict=True):
            total += first.T @ second
    count, weight, sum_a, sum_b, squares_a, squares_b, products = sums
    weight[count == 0] = 1.0
    spread_a, spread_b = squares_a - sum_a**2 / weight, squares_b - sum_b**2 / weight
    sound = (spread_a > 1e-12 * squares_a) & (spread_b > 1e-12 * squares_b)
    sound &= count >= min(SHARED_ROWS, table.n_rows / 2)
    return (products - sum_a * sum_b / weight) / np.sqrt(np.where(sound, spread_a * spread_b, np.inf))


def _of_sparse(table: Table, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    columns, w = table.profile, table.row_weights
    products = (_read(table, left).T @ (sparse.diags_array(w) @ _read(table, right))).toarray()
    products -= np.outer(w.sum() * columns.mean[left], columns.mean[right])
    return products / np.outer(np.sqrt(columns.squares[left]), np.sqrt(columns.squares[right]))
