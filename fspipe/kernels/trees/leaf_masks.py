"""Outputs of small boosted trees after some columns are shuffled, with no walk down any tree.

A column's value rules out some leaves of each tree, and a row lands in the one leaf that none of its values rules
out (Lucchese et al. 2015). With a bit for each leaf, a shuffle changes one operand of a bitwise and.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import njit

from fspipe.kernels.inlining import spliced

MOST_LEAVES = 64
_MANY_COLUMNS, _MOST_STORED = 32, 2**23  # the second is of rows x trees
_ALL = ~np.uint64(0)


class Trees(NamedTuple):
    """Trees that add to each output in turn. Arrays have a line for each tree, and a parent precedes its children."""

    n_outputs: int
    values: np.ndarray  # of each leaf
    columns: np.ndarray  # that each node tests; -1 pads the line
    children: np.ndarray  # (2, n_trees, n_nodes), left and right: a node's number, or ~ a leaf's
    # From a column's values, and a mask of the nodes that test it: each row's bin, and whether each bin goes left
    # at each of those nodes.
    route: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


class LeafMasks:
    """The leaves that each value of ``X`` leaves open."""

    def __init__(self, trees: Trees, X: np.ndarray) -> None:
        self._trees, self._tested = trees, np.unique(trees.columns[trees.columns >= 0])
        left, right = _leaves_below(trees.children)
        self._bins = np.empty((len(X), len(self._tested)), dtype=np.int64)
        masks, count = [np.empty((0, len(left)), dtype=np.uint64)], 0
        for at, column in enumerate(self._tested):
            nodes = trees.columns == column
            bins, goes_left = trees.route(X[:, column], nodes)
            owners, first = np.unique(nodes.nonzero()[0], return_index=True)
            masks.append(np.full((len(goes_left), len(left)), _ALL))
            masks[-1][:, owners] = ~np.bitwise_or.reduceat(
                np.where(goes_left, right[nodes], left[nodes]), first, 1
            )
            self._bins[:, at], count = count + bins, count + len(goes_left)
        self._masks = np.concatenate(masks)
        self._leaves = (left[:, 0] | right[:, 0])[None]
        # Each row's leaves that no column rules out, and that at most one does. They spare a shuffle the other columns.
        self._is_wide = len(self._tested) > _MANY_COLUMNS and len(X) * len(left) <= _MOST_STORED
        self._open = self._nearly = self._leaves
        for bins in self._bins.T if self._is_wide else ():
            allowed = self._masks[bins]
            self._open, self._nearly = self._open & allowed, self._nearly & allowed | self._open

    def outputs(self, columns: np.ndarray, orders: np.ndarray) -> np.ndarray:
        """With shape (n_orders, n_rows, n_outputs). An order names the row that lends each row its ``columns``."""
        moves = np.isin(self._tested, columns)
        leaves, stays, moved = self._leaves, ~moves, self._bins.compress(moves, axis=1)
        if self._is_wide and moves.sum() == 1:
            leaves, stays = self._open | self._nearly & ~self._masks[moved[:, 0]], np.zeros_like(moves)
        own, lent = self._bins.compress(stays, axis=1), moved[orders]
        out = np.zeros((*orders.shape, self._trees.n_outputs))
        _add_leaves(self._masks, leaves, self._trees.values, own, np.ascontiguousarray(lent), out)
        return out


def _leaves_below(children: np.ndarray) -> np.ndarray:
    """For each of the children, a bit for each leaf at or below it."""
    below = np.uint64(1) << (~children).clip(0).astype(np.uint64)
    for node in reversed(range(children.shape[2])):
        side, tree = np.nonzero(children[..., node] >= 0)
        below[side, tree, node] = np.bitwise_or(*below[:, tree, children[side, tree, node]])
    return below


@njit(cache=True, nogil=True)
def _add_leaves(
    masks: np.ndarray,
    leaves: np.ndarray,
    values: np.ndarray,
    own: np.ndarray,
    lent: np.ndarray,
    out: np.ndarray,
) -> None:
    n_trees, n_outputs = leaves.shape[1], out.shape[2]
    rest, last = np.empty(n_trees, np.uint64), np.empty(n_trees, np.uint64)
    for row in range(len(own)):
        _rule_out(masks, own, row, leaves[row % len(leaves)], rest)
        for order in range(len(lent)):
            twin = _first_alike(lent, row, order)
            if twin < order:
                for c in range(n_outputs):
                    out[order, row, c] = out[twin, row, c]
                continue
            _rule_out(masks, lent[order], row, rest, last)
            for t in range(n_trees):  # the place of the one bit left is its exponent as a float
                last[t] = (np.float64(last[t]).view(np.uint64) >> np.uint64(52)) - np.uint64(1023)
            for first in range(0, n_trees, n_outputs):
                for c in range(n_outputs):
                    tree = np.uint64(first + c)
                    out[order, row, c] += values[tree, last[tree]]


@spliced
def _rule_out(masks: np.ndarray, bins: np.ndarray, row: int, before: np.ndarray, after: np.ndarray) -> None:
    for t in range(len(after)):
        after[t] = before[t]
    for j in range(bins.shape[1]):
        line = np.uint64(bins[row, j])
        for t in range(len(after)):
            after[t] &= masks[line, t]


@spliced
def _first_alike(lent: np.ndarray, row: int, order: int) -> int:
    """The first order that lends the row the same bins as this one."""
    for other in range(order):
        differences = 0
        for j in range(lent.shape[2]):
            differences += lent[other, row, j] != lent[order, row, j]
        if not differences:
            return other
    return order
