"""The trees of a LightGBM model, read from the text that it is saved as. Its JSON takes ten times as long."""

import re
from collections.abc import Callable

import numpy as np

from fspipe.kernels.trees.leaf_masks import MOST_LEAVES, Trees

_CATEGORICAL, _DEFAULT_LEFT, _ZERO_IS_MISSING, _NAN_IS_MISSING = 1, 2, 4, 8  # the bits of decision_type
_WORD = 32  # bits, in the set of categories that go left


def reader(text: str) -> Callable[..., np.ndarray]:
    """A function that gives the numbers under a key, tree after tree."""
    text = text.partition("\nend of trees")[0]  # the lines after it begin with the features' names

    def numbers(key: str, kind: type = np.int64) -> np.ndarray:
        return np.fromstring(" ".join(re.findall(f"\n{key}=(.*)", text)).strip(), kind, sep=" ")

    return numbers


def read_trees(text: str) -> Trees | None:
    """None if the trees are large, have linear leaves or take zeros for missing values."""
    numbers = reader(text)
    sizes, decisions = numbers("num_leaves")[:, None], numbers("decision_type")
    if not 1 < sizes.max() <= MOST_LEAVES:
        return None
    if numbers("is_linear").any() or (decisions & _ZERO_IS_MISSING).any():
        return None
    is_leaf = np.arange(sizes.max()) < sizes
    is_node = is_leaf[:, 1:]
    values, columns = np.zeros(is_leaf.shape), np.full(is_node.shape, -1)
    children = np.full((2, *is_node.shape), ~0)
    values[is_leaf], columns[is_node] = numbers("leaf_value", float), numbers("split_feature")
    children[:, is_node] = numbers("left_child"), numbers("right_child")
    thresholds, words = numbers("threshold", float), numbers("cat_threshold")
    # Each tree's boundaries start again at 0, and its sets follow the order of its nodes.
    lengths, is_categorical = np.diff(numbers("cat_boundaries")), decisions & _CATEGORICAL > 0
    n_words = np.zeros(len(decisions), dtype=np.int64)
    n_words[is_categorical] = lengths[lengths > 0]
    first_word = n_words.cumsum() - n_words

    def route(x: np.ndarray, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        at = nodes[is_node]
        if is_categorical[at].any():
            codes, bins = np.unique(np.where(x >= 0, x, -1).astype(np.int64), return_inverse=True)
            word, bit = np.divmod(codes[:, None], _WORD)
            listed = (word >= 0) & (word < n_words[at])
            return bins, listed & (words[(first_word[at] + word) * listed] >> bit & 1 > 0)
        cuts, flags = thresholds[at], decisions[at]
        places = np.searchsorted(np.unique(np.append(cuts, np.inf)), x)  # NaN comes after all
        _, examples, bins = np.unique(places, return_index=True, return_inverse=True)
        missing_left = np.where(flags & _NAN_IS_MISSING, flags & _DEFAULT_LEFT > 0, cuts >= 0)
        return bins, np.where(np.isnan(x[examples, None]), missing_left, x[examples, None] <= cuts)

    return Trees(int(numbers("num_tree_per_iteration")[0]), values, columns, children, route)
