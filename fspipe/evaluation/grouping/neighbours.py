"""Rows as points, and each point's nearest neighbours, at a cost that grows with the rows alone."""

from dataclasses import dataclass

import numpy as np

from fspipe.data.table import Table

_CELLS, _FEWEST_COLUMNS, _MOST_COLUMNS = 2**22, 24, 1000
_SAMPLE_ROWS, _DISTANCES_AT_ONCE = 500, 2**24
_EXACT_ROWS, _LEAF_ROWS, _TREES = 20_000, 600, 8


@dataclass
class Points:
    """Each value as its quantile, so that no unit, skew or outlier decides which rows are close."""

    X: np.ndarray  # (n_rows, n_columns)
    continuous: np.ndarray  # per column: whether it is numeric, and its values seldom repeat
    step: np.ndarray  # per column: about how far apart its adjacent values lie

    @classmethod
    def of(cls, table: Table) -> "Points":
        """From a seeded sample of the columns, where there are too many cells to read them all."""
        rng = np.random.default_rng(0)
        width = np.clip(_CELLS // table.n_rows, _FEWEST_COLUMNS, _MOST_COLUMNS)
        table = table.select(rng.permutation(table.n_features) < width)
        sample = rng.choice(table.n_rows, min(table.n_rows, _SAMPLE_ROWS), replace=False)
        X, step = np.empty((table.n_rows, table.n_features), np.float32, order="F"), np.ones(table.n_features)
        for part, values in table.blocks():
            for j, column in enumerate(values.T, part.start):
                knots, counts = np.unique(column[sample], return_counts=True)
                shares, known = counts / len(sample), ~np.isnan(knots)
                quantiles = (shares.cumsum() - shares / 2)[known] / (shares[known].sum() or 1.0)
                X[:, j] = np.interp(column, knots[known], quantiles) if known.sum() > 1 else 0.5
                step[j] = shares @ shares
        X[np.isnan(X)] = 0.5
        X -= 0.5  # centred, so that products of rows lose few digits
        return cls(X, (step < 0.1) & ~table.schema.categorical, np.minimum(step, 0.5))

    def take(self, rows: np.ndarray) -> "Points":
        return Points(self.X[rows], self.continuous, self.step)


def nearest(X: np.ndarray, rows: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The distances from some rows to their k nearest other rows, and those rows: (len(rows), k) each."""
    # scikit-learn's search takes longer to set up than a leaf of a tree takes to measure.
    norms, parts = np.square(X).sum(axis=1), []
    for some in np.array_split(rows, min(len(rows), 1 + len(rows) * len(X) // _DISTANCES_AT_ONCE)):
        apart = -2 * X[some] @ X.T
        apart += norms
        apart[np.arange(len(some)), some] = np.inf
        parts.append(np.argpartition(apart, k - 1, axis=1)[:, :k].copy())
    found = np.concatenate(parts)
    distances = np.column_stack([np.linalg.norm(X[column] - X[rows], axis=1) for column in found.T])
    order = np.argsort(distances, axis=1, kind="stable")
    return np.take_along_axis(distances, order, axis=1), np.take_along_axis(found, order, axis=1)


def neighbourhoods(X: np.ndarray) -> list[np.ndarray]:
    """Sets of rows, most of whose close neighbours are in the same set: the leaves of random projection trees."""
    if len(X) <= _EXACT_ROWS:
        return [np.arange(len(X))]
    rng, leaves = np.random.default_rng(0), []
    pending = [np.arange(len(X))] * _TREES
    while pending:
        rows = pending.pop()
        if len(rows) <= _LEAF_ROWS:
            leaves.append(rows)
            continue
        ends = X[rng.choice(rows, 2, replace=False)]
        order = np.argpartition(X[rows] @ (ends[0] - ends[1]), len(rows) // 2)
        pending += np.array_split(rows[order], 2)
    return leaves
