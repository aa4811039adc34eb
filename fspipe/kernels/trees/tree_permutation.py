"""Predictions of fitted trees after some columns are shuffled, from only the paths that test them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import njit, uint64

_NODE = np.dtype(
    [("threshold", "f8"), ("column", "i4"), ("missing_left", "i4"), ("children", "u4", 2)], align=True
)


def exact_step(largest: float) -> float:
    """A step whose multiples add without rounding while their sums stay within ``largest``.

    A sum that is updated then ties with one made afresh. Rounding would break such ties by what a row held
    before the update, and a ranking metric would read that as signal.
    """
    return float(np.spacing(2.0 * max(largest, 1e-100)))


class TreeRoutes:
    """Where the rows of ``X`` go in scikit-learn ``Tree`` objects. ``total`` sums their leaves' values.

    In each tree the rows are ordered by leaf, so that the rows which pass a node are a contiguous run.
    """

    def __init__(self, trees: Sequence[Any], X: np.ndarray) -> None:
        self._X = np.array(X, dtype=np.float32, order="C")
        sizes = [tree.node_count for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]])
        nodes = self._nodes = np.empty(sum(sizes), dtype=_NODE)
        nodes["threshold"] = np.concatenate([tree.threshold for tree in trees])
        nodes["column"] = np.concatenate([tree.feature for tree in trees])
        nodes["missing_left"] = np.concatenate([tree.missing_go_to_left for tree in trees])
        children = np.concatenate([np.column_stack([t.children_left, t.children_right]) for t in trees])
        nodes["children"] = children + np.repeat(roots, sizes)[:, None]
        values = np.concatenate([tree.value[:, 0] for tree in trees])
        step = exact_step(len(trees) * np.abs(values).max())
        self._values = np.round(values / step) * step
        self._rows, self._leaves, self._runs, self.total = _route(nodes, roots, self._values, self._X)
        tests = np.flatnonzero((nodes["column"] >= 0) & (self._runs[:, 0] < self._runs[:, 1]))
        self._tests = tests[np.argsort(nodes["column"][tests], kind="stable")]
        self._first_test = np.searchsorted(nodes["column"][self._tests], np.arange(X.shape[1] + 1))

    def shuffled(self, columns: np.ndarray, orders: np.ndarray) -> np.ndarray:
        """``total`` for each row of ``orders``, which names the row that lends each row its ``columns``."""
        tests = np.concatenate([self._tests[self._first_test[c] : self._first_test[c + 1]] for c in columns])
        tests = tests[np.lexsort((tests, self._runs[tests, 0]))]
        slot = np.full(self._X.shape[1], -1, dtype=np.int32)
        slot[columns] = np.arange(len(columns))
        lent = np.ascontiguousarray(self._X[:, columns][orders.T])
        out = np.repeat(self.total[:, None], len(orders), axis=1)
        _walk_again(
            self._nodes, self._values, self._X, self._rows, self._leaves, self._runs, tests, slot, lent, out
        )
        return out.transpose(1, 0, 2)


@njit(cache=True, nogil=True, inline="always")
def _side(node: Any, value: float) -> int:
    return uint64((value > node.threshold) | ((value != value) & (node.missing_left == 0)))


@njit(cache=True, nogil=True)
def _route(nodes: np.ndarray, roots: np.ndarray, values: np.ndarray, X: np.ndarray) -> tuple[np.ndarray, ...]:
    n = len(X)
    rows, leaves = np.empty(len(roots) * n, np.uint32), np.empty(len(roots) * n, np.uint32)
    runs, total = np.zeros((len(nodes), 2), np.int64), np.zeros((n, values.shape[1]))
    for tree in range(len(roots)):
        runs[roots[tree], 0], runs[roots[tree], 1] = tree * n, (tree + 1) * n
        for row in range(n):
            rows[tree * n + row] = row
    for at in range(len(nodes)):  # a parent precedes its children
        node, start, end = nodes[at], runs[at, 0], runs[at, 1]
        if node.column < 0:
            for i in range(start, end):
                leaves[i] = at
                for c in range(values.shape[1]):
                    total[rows[i], c] += values[at, c]
            continue
        middle = start
        for i in range(start, end):
            row = rows[i]
            rows[i], rows[middle] = rows[middle], row
            middle += _side(node, X[row, node.column]) == 0
        runs[node.children[0], 0], runs[node.children[0], 1] = start, middle
        runs[node.children[1], 0], runs[node.children[1], 1] = middle, end
    return rows, leaves, runs, total


@njit(cache=True, nogil=True)
def _walk_again(
    nodes: np.ndarray, values: np.ndarray, X: np.ndarray, rows: np.ndarray, leaves: np.ndarray,
    runs: np.ndarray, tests: np.ndarray, slot: np.ndarray, lent: np.ndarray, out: np.ndarray,
) -> None:  # fmt: skip
    done = 0
    for test in tests:
        start, end = runs[test, 0], runs[test, 1]
        if start < done:  # it lies below a test that has been walked from
            continue
        done = end
        for i in range(start, end):
            row, old = rows[i], leaves[i]
            for r in range(lent.shape[1]):
                at = np.uint64(test)
                while nodes[at].column >= 0:
                    j = nodes[at].column
                    value = X[row, j] if slot[j] < 0 else lent[row, r, slot[j]]
                    at = nodes[at].children[_side(nodes[at], value)]
                for c in range(values.shape[1]):
                    out[row, r, c] += values[at, c] - values[old, c]
