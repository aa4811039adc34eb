"""Growing trees on binned columns, for what they tell about the columns. No tree outlives its call.

Every target is a set of outputs whose squared error is minimised: one for regression or for two classes, and
otherwise an indicator for each class, which makes the error the Gini impurity.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import boolean, njit, uint64
from numba.extending import intrinsic

from fspipe.kernels.inlining import part
from fspipe.kernels.trees.forest_levels import encode_levels

_BINS = 256
_ONE = np.uint64(1)
_BETTER = 1 + 1e-9  # a split must beat the best so far by more than rounding
_SPARSE = 8  # a column is sparse if fewer than one row in this many lie outside its usual bin
_MOST_RARE = 2**26
FEW_LEVELS = 8  # up to this many, the best two sets of levels gain little more by chance than a number does
_DUST = 1e-12  # a smaller share of a sum is taken for rounding


class BinnedColumns(NamedTuple):
    bins: np.ndarray  # uint8, (n_columns, n_rows); in a numeric column, 0 is a missing value
    top: np.ndarray  # uint8: each column's highest bin
    categorical: np.ndarray  # bool
    unit: np.ndarray  # int64: columns of one unit are credited and shuffled together
    kept: np.ndarray  # bool: whether the column is split first, so that the others earn only what they add
    encoded: np.ndarray  # bool: whether each tree makes the column's bins anew, from its ``levels``
    levels: np.ndarray  # uint32, (n_encoded, n_rows)

    def take(self, mask: np.ndarray) -> "BinnedColumns":
        if mask.all():
            return self
        return BinnedColumns._make([*(field[mask] for field in self[:-1]), self.levels[mask[self.encoded]]])


class TreeTarget(NamedTuple):
    output: np.ndarray  # uint32: the one output, counted from 1, in which the row may differ from 0
    value: np.ndarray  # float64: its value there
    weight: np.ndarray  # float64
    cluster: np.ndarray  # int64: rows of one cluster are drawn together
    n_outputs: int
    n_clusters: int


class Growth(NamedTuple):
    tried: int  # columns drawn at each node
    depth: int
    least: float  # weight in a leaf
    bagged: bool  # otherwise rows are taken as they are
    random_columns: bool  # otherwise they are tried in their order, and the earlier one wins a tie
    fair: bool  # whether a split of many levels must first make up for what it would gain by chance
    validate: bool  # whether to measure each split on the rows out of the bag
    predict: bool  # whether to predict the rows out of the bag
    shuffle: bool  # whether to do so again with each unit shuffled


class Totals(NamedTuple):
    """Sums over trees."""

    impurity: np.ndarray  # per unit: its share of the tree's fall in impurity
    oob_impurity: np.ndarray  # per unit: the fall in impurity that its splits bring to a row out of the bag
    damage: np.ndarray  # per unit: the rise in mean squared error out of the bag when it is shuffled
    votes: np.ndarray  # (n_rows, 1 + n_outputs): how many trees left the row out, and their predictions


class _Tree(NamedTuple):
    column: np.ndarray  # -1 for a leaf
    child: np.ndarray  # the left one; the right one follows it
    right: np.ndarray  # (n_nodes, 4): a bit for each bin that goes right
    sums: np.ndarray  # (n_nodes, 1 + n_outputs): the weight, and the weighted outputs
    span: np.ndarray  # (n_nodes, 3): the node's start and end among the bag's rows, and its depth


class _Bag(NamedTuple):
    """The rows drawn, ordered so that each node's are adjacent."""

    row: np.ndarray
    drawn: np.ndarray  # per row of the table: its weight times how often it was drawn
    place: np.ndarray  # per row of the table: its place in the last node that held it
    # Of the rows of the node being split, from place 0:
    weight: np.ndarray
    weighted: np.ndarray
    output: np.ndarray


class _Rare(NamedTuple):
    """Of each sparse column, the rows outside its usual bin. They are listed when it is first drawn."""

    rows: np.ndarray
    span: np.ndarray  # (n_columns, 3): start and end among ``rows``, and the bin; the end is 0 until then
    used: np.ndarray  # how much of ``rows``


class _Search(NamedTuple):
    pool: np.ndarray  # the columns, those drawn for this node first
    histogram: np.ndarray  # (n_bins, 1 + n_outputs); all zeros between uses
    present: np.ndarray  # the bins that hold rows, in the order in which they are scanned
    keys: np.ndarray
    left: np.ndarray
    random: np.ndarray
    kept: np.ndarray  # the columns that are tried at every node
    chance: float  # in units of a node's variance: a gain that their best split seldom reaches by chance


def grow(columns: BinnedColumns, n_units: int, rows: TreeTarget, growth: Growth, seeds: np.ndarray) -> Totals:
    """Grow a tree for each seed."""
    votes = np.zeros((len(rows.value) * growth.predict, rows.n_outputs + 1))
    totals = Totals(np.zeros(n_units), np.zeros(n_units), np.zeros(n_units), votes)
    if len(columns.levels):
        columns = columns._replace(bins=columns.bins.copy())  # trees write to it, and threads share it
    _grow_all(columns, rows, growth, seeds, totals)
    return totals


@njit(cache=True, nogil=True, error_model="numpy")
def _grow_all(
    columns: BinnedColumns, rows: TreeTarget, growth: Growth, seeds: np.ndarray, totals: Totals
) -> None:
    n, width = len(rows.value), rows.n_outputs + 1
    kept, n_kept, cuts = np.empty(len(columns.unit), np.int64), 0, 1.0
    for j in range(len(columns.unit)):
        if columns.kept[j]:
            kept[n_kept], n_kept, cuts = j, n_kept + 1, cuts + columns.top[j] - 1.0
    most = 2 * n if n_kept else min(2 * n, 2 << min(growth.depth, 40))
    tree = _Tree(
        np.empty(most, np.int64), np.empty(most, np.int64), np.empty((most, 4), np.uint64),
        np.empty((most, width)), np.empty((most, 3), np.int64),
    )  # fmt: skip
    bag = _Bag(
        np.empty(n, np.uint32), np.empty(n), np.zeros(n, np.uint32), np.empty(n), np.empty(n),
        np.empty(n, np.uint32),
    )  # fmt: skip
    room = min(columns.bins.size // _SPARSE, _MOST_RARE) + 2
    rare = _Rare(np.empty(room, np.uint32), np.zeros((len(columns.unit), 3), np.int64), np.ones(1, np.int64))
    search = _Search(
        np.empty(len(columns.unit), np.int64), np.zeros((_BINS, width)), np.empty(_BINS + 1, np.uint32),
        np.empty(_BINS), np.empty(width), np.empty(1, np.uint64), kept[:n_kept],
        (1 + growth.bagged) * (2 + np.log(cuts)),  # drawing with replacement doubles the gain from chance
    )  # fmt: skip
    gains, visitor = np.empty(most), np.empty(len(totals.damage), np.int64)
    unseen = np.empty((most, width))
    for j in range(len(search.pool)):
        search.pool[j] = j
        if columns.encoded[j]:
            rare.span[j, 1] = n  # its bins change from tree to tree, so they are never listed
    for seed in seeds:
        search.random[0] = seed
        size = _draw_bag(rows, growth.bagged, bag, search.random)
        if len(columns.levels):
            _encode(columns, rows, bag, size, search.random)
        count, total = _grow_tree(columns, rows, growth, tree, bag, search, rare, size, gains)
        for node in range(count):
            if gains[node] > _DUST**2 * tree.sums[0, 0]:
                totals.impurity[columns.unit[tree.column[node]]] += gains[node] / total
        if growth.validate:
            _validate(columns, rows, tree, count, bag, unseen, totals.oob_impurity)
        if growth.predict:
            _judge(columns, rows, growth.shuffle, tree, bag, search.random, visitor, totals)


def _count_trailing_zeros(typing_context: Any, bits: Any) -> Any:
    return bits(bits), lambda context, builder, _, args: builder.cttz(
        args[0], context.get_constant(boolean, False)
    )


_lowest_bit: Any = intrinsic(_count_trailing_zeros)  # one instruction


@part
def _below(random: np.ndarray, bound: int) -> np.int64:
    """A random whole number from 0 to ``bound - 1``, by SplitMix64."""
    random[0] += uint64(0x9E3779B97F4A7C15)
    z = random[0]
    z = (z ^ (z >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> uint64(27))) * uint64(0x94D049BB133111EB)
    return np.int64(((z >> uint64(32)) * uint64(bound)) >> uint64(32))


@part
def _draw_bag(rows: TreeTarget, bagged: bool, bag: _Bag, random: np.ndarray) -> int:
    times = bag.weight
    for cluster in range(rows.n_clusters):
        times[cluster] = 0.0
    for cluster in range(rows.n_clusters):
        times[_below(random, rows.n_clusters) if bagged else cluster] += 1.0
    size = 0
    for row in range(len(rows.value)):
        bag.drawn[row] = times[rows.cluster[row]] * rows.weight[row]
        bag.row[size] = row
        size += bag.drawn[row] > 0
    return size


@njit(error_model="numpy")
def _encode(columns: BinnedColumns, rows: TreeTarget, bag: _Bag, size: int, random: np.ndarray) -> None:
    """Make this tree's bins for the encoded columns. Several classes count as random numbers."""
    n, drawn = len(rows.value), bag.row[:size]
    worth, target = np.ones(rows.n_outputs + 1), np.empty(n)
    for k in range(2, len(worth)):
        worth[k] = _below(random, 2**20) / 2**19 - 1.0
    weight, mean, variance = 0.0, 0.0, 0.0
    for row in drawn:
        target[row] = rows.value[row] * worth[rows.output[row]]
        weight, mean = weight + rows.weight[row], mean + rows.weight[row] * target[row]
    for row in drawn:
        target[row] -= mean / weight
        variance += rows.weight[row] * target[row] ** 2 / weight
    for row in drawn:
        target[row] /= np.sqrt(variance) + _DUST
    order, sums, nth = _by_random_cluster(rows, drawn, random), np.zeros((n, 2)), 0
    for j in range(len(columns.unit)):
        if columns.encoded[j]:
            encode_levels(
                columns.levels[nth], target, rows.weight, rows.cluster, order, sums, columns.bins[j]
            )
            nth += 1


@njit(error_model="numpy")
def _by_random_cluster(rows: TreeTarget, drawn: np.ndarray, random: np.ndarray) -> np.ndarray:
    """The drawn rows, cluster after cluster in a random order."""
    turn, start = np.zeros(rows.n_clusters, np.int64), np.zeros(rows.n_clusters + 1, np.int64)
    for cluster in range(rows.n_clusters):
        other = _below(random, cluster + 1)
        turn[cluster] = turn[other]
        turn[other] = cluster
    for row in drawn:
        start[turn[rows.cluster[row]] + 1] += 1
    for at in range(rows.n_clusters):
        start[at + 1] += start[at]
    order = np.empty(len(drawn), np.uint32)
    for row in drawn:
        at = turn[rows.cluster[row]]
        order[start[at]] = row
        start[at] += 1
    return order


@part
def _grow_tree(
    columns: BinnedColumns, rows: TreeTarget, growth: Growth, tree: _Tree, bag: _Bag, search: _Search, rare: _Rare,
    size: int, gains: np.ndarray,
) -> tuple[int, float]:  # fmt: skip
    """Fill ``tree`` and each node's fall in impurity. Returns the number of nodes and the whole fall."""
    tree.span[0, 0], tree.span[0, 1], tree.span[0, 2] = 0, size, 0
    node, count, total = 0, 1, 0.0
    while node < count:
        start, end, depth = tree.span[node, 0], tree.span[node, 1], tree.span[node, 2]
        tree.column[node], gains[node] = -1, 0.0
        mixed = _gather(rows, bag, start, end, tree.sums, node)
        if mixed and depth < growth.depth and tree.sums[node, 0] >= 2 * growth.least:
            gains[node], adjusts = _split(columns, growth, tree, bag, search, rare, node)
            depth -= adjusts
        if tree.column[node] >= 0:
            middle = _partition(columns.bins, tree, bag, node)
            tree.span[count, 0], tree.span[count, 1], tree.span[count, 2] = start, middle, depth + 1
            tree.span[count + 1, 0], tree.span[count + 1, 1], tree.span[count + 1, 2] = middle, end, depth + 1
            tree.child[node] = count
            count += 2
            total += gains[node]
        node += 1
    return count, total


@part
def _gather(rows: TreeTarget, bag: _Bag, start: int, end: int, sums: np.ndarray, node: int) -> bool:
    """Line up a node's rows and total them. Returns whether their targets differ."""
    for k in range(sums.shape[1]):
        sums[node, k] = 0.0
    first, mixed, weight = bag.row[start], False, 0.0
    for i in range(uint64(end - start)):
        row = bag.row[uint64(start) + i]
        bag.weight[i], bag.output[i], bag.place[row] = bag.drawn[row], rows.output[row], i
        bag.weighted[i] = bag.drawn[row] * rows.value[row]
        weight += bag.weight[i]
        sums[node, bag.output[i]] += bag.weighted[i]
        mixed |= (rows.value[row] != rows.value[first]) | (rows.output[row] != rows.output[first])
    sums[node, 0] = weight
    return mixed


@part
def _goes_right(right: np.ndarray, node: int, b: int) -> np.int64:
    return np.int64((right[uint64(node), uint64(b) >> uint64(6)] >> (uint64(b) & uint64(63))) & _ONE)


@part
def _partition(bins: np.ndarray, tree: _Tree, bag: _Bag, node: int) -> int:
    """Put the rows that go left first. Both sides stay in row order, which the cache prefers."""
    middle, moved, column, aside = tree.span[node, 0], 0, uint64(tree.column[node]), bag.output
    for i in range(tree.span[node, 0], tree.span[node, 1]):
        row = bag.row[uint64(i)]
        side = _goes_right(tree.right, node, bins[column, row])
        bag.row[uint64(middle)] = aside[uint64(moved)] = row
        middle, moved = middle + 1 - side, moved + side
    for i in range(moved):
        bag.row[uint64(middle + i)] = aside[i]
    return middle


@part
def _split(
    columns: BinnedColumns, growth: Growth, tree: _Tree, bag: _Bag, search: _Search, rare: _Rare, node: int
) -> tuple[float, bool]:
    """Give the node the best split among the columns drawn, drawing more until one can split it.

    Kept columns are tried before any is drawn, and if one beats chance, none is. Returns the gain, and
    whether that happened.
    """
    pool, histogram, sums, best = search.pool, search.histogram, tree.sums, -1.0
    start, end = tree.span[node, 0], tree.span[node, 1]
    least = max(growth.least, _DUST * sums[node, 0])
    variance = _variance(bag, end - start, sums, node) if len(search.kept) else -1.0
    for drawn in range(-len(search.kept), len(pool)):
        if drawn >= growth.tried and best >= 0:
            break
        if drawn == 0 and best > 0 and best > search.chance * variance:
            return best, True
        if drawn < 0:
            j = search.kept[drawn]
        else:
            other = drawn + _below(search.random, len(pool) - drawn) if growth.random_columns else drawn
            pool[drawn], pool[other] = pool[other], pool[drawn]
            j = pool[drawn]
        if not rare.span[j, 1]:
            _list_rare(columns.bins, j, rare)
        if 2 * (rare.span[j, 1] - rare.span[j, 0]) < end - start:
            seen = _count_rare(columns.bins, j, bag, tree, node, rare, histogram)
        else:
            seen = _count(columns.bins, j, bag, start, end, histogram)
        if sums.shape[1] == 2 and columns.top[j] < 64 and not (columns.categorical[j] or seen & _ONE):
            gain = _try_plain(seen, histogram, tree, node, least, best)
        else:
            price = 0.0
            many_levels = columns.categorical[j] and columns.top[j] >= FEW_LEVELS
            if many_levels and growth.fair and not columns.kept[j]:
                if variance < 0:
                    variance = _variance(bag, end - start, sums, node)
                price = (1 + growth.bagged) * variance / max(1, sums.shape[1] - 2)
            gain = _try_any(
                seen, columns.top[j], columns.categorical[j], price, search, tree, node, least, best
            )
        if gain > best:
            best, tree.column[node] = gain, j
    return max(best, 0.0), False


@part
def _variance(bag: _Bag, size: int, sums: np.ndarray, node: int) -> float:
    """The impurity of the node whose rows are lined up."""
    squares = 0.0
    for i in range(size):
        squares += bag.weighted[i] ** 2 / bag.weight[i]
    for k in range(1, sums.shape[1]):
        squares -= sums[node, k] ** 2 / sums[node, 0]
    return squares / sums[node, 0]


@part
def _count(bins: np.ndarray, j: int, bag: _Bag, start: int, end: int, histogram: np.ndarray) -> np.uint64:
    """Total the node's rows by bin. Returns a bit for each bin seen, modulo 64."""
    seen, single = uint64(0), histogram.shape[1] == 2
    for i in range(uint64(end - start)):
        b = bins[uint64(j), bag.row[uint64(start) + i]]
        weight, weighted = bag.weight[i], bag.weighted[i]
        histogram[b, 0] += weight
        histogram[b, _ONE if single else bag.output[i]] += weighted
        seen |= _ONE << (uint64(b) & uint64(63))
    return seen


@part
def _list_rare(bins: np.ndarray, j: int, rare: _Rare) -> None:
    """A column that is not sparse gets a span as long as the table, which is never read."""
    n, span = bins.shape[1], rare.span
    usual = bins[j, 0] if bins[j, 0] == bins[j, n // 2] else bins[j, n - 1]  # a wrong guess only costs time
    start = end = rare.used[0]
    for row in range(n):
        rare.rows[end] = row
        end += bins[j, row] != usual
        if _SPARSE * (end - start) >= n or end == len(rare.rows):
            span[j, 1] = n
            return
    span[j, 0], span[j, 1], span[j, 2], rare.used[0] = start, end, usual, end


@part
def _count_rare(
    bins: np.ndarray, j: int, bag: _Bag, tree: _Tree, node: int, rare: _Rare, histogram: np.ndarray
) -> np.uint64:
    """As ``_count``, from the rare rows alone: the usual bin has the rest, which is most of the node."""
    span, start = rare.span, tree.span[node, 0]
    usual, size = uint64(span[j, 2]), tree.span[node, 1] - start
    for k in range(histogram.shape[1]):
        histogram[usual, k] = tree.sums[node, k]
    seen = _ONE << (usual & uint64(63))
    for at in range(span[j, 0], span[j, 1]):
        row = rare.rows[at]
        i = bag.place[row]
        if i < size and bag.row[start + i] == row:
            b, k = bins[j, row], bag.output[i]
            histogram[b, 0] += bag.weight[i]
            histogram[b, k] += bag.weighted[i]
            histogram[usual, 0] -= bag.weight[i]
            histogram[usual, k] -= bag.weighted[i]
            seen |= _ONE << (uint64(b) & uint64(63))
    histogram[usual, 0] = max(histogram[usual, 0], _DUST**2 * tree.sums[node, 0])  # whatever the rounding
    return seen


@part
def _try_plain(
    seen: np.uint64, histogram: np.ndarray, tree: _Tree, node: int, least: float, best: float
) -> float:
    """``_try_any`` in a single pass, for the usual case: one output, and numbers in few bins, none missing."""
    whole, total = tree.sums[node, 0], tree.sums[node, 1]
    weight, left, last, weight_at_last, bits = 0.0, 0.0, uint64(0), 0.0, seen
    bar = best * _BETTER * whole
    while bits:
        b = _lowest_bit(bits)
        bits &= bits - _ONE
        weight += histogram[b, 0]
        left += histogram[b, 1]
        histogram[b, 0] = histogram[b, 1] = 0.0
        spread, scale = (left * whole - total * weight) ** 2, weight * (whole - weight)
        if spread > bar * scale and bits and least <= weight <= whole - least:
            best, last, weight_at_last = spread / (scale * whole), b, weight
            bar = best * _BETTER * whole
    if last:
        following = last + _ONE + _lowest_bit(seen >> (last + _ONE))
        _record_edge(np.int64(last + following) // 2, 2 * weight_at_last < whole, tree.right, node)
    return best


@part
def _try_any(
    seen: np.uint64,
    top: int,
    categorical: bool,
    price: float,
    search: _Search,
    tree: _Tree,
    node: int,
    least: float,
    best: float,
) -> float:
    """Record a column's best split if it beats ``best``, clear the histogram, and return the best gain.

    Each level beyond two costs ``price``, which is about what a free parameter gains by chance.
    """
    histogram, present = search.histogram, search.present
    count = _list_bins(seen, top, histogram, present)
    cost = price * max(count - 2, 0)
    for turn in range(_orders(categorical, present[0], count, histogram.shape[1] - 1)):
        _reorder(categorical, turn, count, search)
        bar = max(best, 0.0) + cost if cost > 0 else best
        gain, cut = _scan(histogram, present, count, tree.sums, node, least, bar, search.left)
        if cut:
            best = gain - cost
            _record(categorical, search, count, cut, tree, node)
    for k in range(histogram.shape[1]):
        for i in range(count):
            histogram[present[i], k] = 0.0
    return best


@part
def _list_bins(seen: np.uint64, top: int, histogram: np.ndarray, present: np.ndarray) -> int:
    """List the bins that hold rows without visiting all, as most nodes have few rows."""
    count = 0
    for word in range(top // 64 + 1):
        bits = seen
        while bits:
            b = uint64(64 * word) + _lowest_bit(bits)
            bits &= bits - _ONE
            present[uint64(count)] = b
            count += histogram[b, 0] > 0
    return count


@part
def _orders(categorical: bool, first_bin: int, count: int, n_outputs: int) -> int:
    """In how many orders to scan: levels by each output's mean; missing numbers first and then last."""
    if count <= 2:
        return count - 1
    return n_outputs if categorical else 1 + (first_bin == 0)


@part
def _reorder(categorical: bool, turn: int, count: int, search: _Search) -> None:
    present, keys = search.present, search.keys
    if categorical:
        for i in range(count):
            b, at = present[i], i
            key = search.histogram[b, turn + 1] / search.histogram[b, 0]
            while at and keys[at - 1] > key:
                present[at], keys[at] = present[at - 1], keys[at - 1]
                at -= 1
            present[at], keys[at] = b, key
    elif turn:
        for i in range(count - 1):
            present[i] = present[i + 1]
        present[count - 1] = 0


@part
def _scan(
    histogram: np.ndarray, present: np.ndarray, count: int, sums: np.ndarray, node: int, least: float,
    best: float, left: np.ndarray,
) -> tuple[float, int]:  # fmt: skip
    """The largest fall in impurity that beats ``best``, and how many bins then go left: 0 if none does."""
    whole, weight, cut = sums[node, 0], 0.0, 0
    for k in range(1, len(left)):
        left[k] = 0.0
    for i in range(count - 1):
        b = present[i]
        weight += histogram[b, 0]
        spread = 0.0
        for k in range(1, len(left)):
            left[k] += histogram[b, k]
            spread += (left[k] * whole - sums[node, k] * weight) ** 2
        scale = weight * (whole - weight) * whole
        if spread > best * _BETTER * scale and least <= weight <= whole - least:
            best, cut = spread / scale, i + 1
    return best, cut


@part
def _record(categorical: bool, search: _Search, count: int, cut: int, tree: _Tree, node: int) -> None:
    """Note which bins go right. A level or a missing value that the node has not seen follows the heavier side."""
    present, weight = search.present, 0.0
    for i in range(cut):
        weight += search.histogram[present[i], 0]
    heavier = 2 * weight < tree.sums[node, 0]
    if categorical:
        _record_edge(np.int64(0 if heavier else _BINS), heavier, tree.right, node)
        for i in range(count):
            if (i >= cut) != heavier:
                tree.right[node, present[i] // 64] ^= _ONE << uint64(present[i] % 64)
        return
    last, following = np.int64(present[cut - 1]), np.int64(present[cut])
    # The edge lies midway, unless the split is between the missing values and all others.
    edge = 0 if last == 0 else _BINS if following == 0 else (last + following) // 2
    _record_edge(edge, present[count - 1] == 0 or (present[0] != 0 and heavier), tree.right, node)


@part
def _record_edge(edge: int, missing: bool, right: np.ndarray, node: int) -> None:
    """Send right the bins above ``edge``, and bin 0 if ``missing``."""
    for word in range(4):
        low = edge + 1 - 64 * word
        right[node, word] = uint64(0) if low > 63 else ~uint64(0) << uint64(max(low, 0))
    right[node, 0] |= uint64(missing)


@part
def _validate(
    columns: BinnedColumns,
    rows: TreeTarget,
    tree: _Tree,
    count: int,
    bag: _Bag,
    unseen: np.ndarray,
    falls: np.ndarray,
) -> None:
    """Add each split's fall in impurity, as the rows out of the bag bear it out, to its unit's.

    The usual fall squares the difference between the two sides' means. Here one factor comes from the bag
    and the other from the rows out of it, so a split on noise earns 0 on average, however it was chosen.
    """
    size, weight, sums, span = 0, 0.0, tree.sums, tree.span
    for row in range(len(rows.value)):  # the tree is grown, so these rows can take the bag's place
        if bag.drawn[row] == 0:
            bag.row[size] = row
            size, weight = size + 1, weight + rows.weight[row]
    span[0, 1] = size
    for node in range(count):
        start, end, left = span[node, 0], span[node, 1], tree.child[node]
        if tree.column[node] >= 0:
            middle = _partition(columns.bins, tree, bag, node)
            span[left, 0], span[left, 1], span[left + 1, 0], span[left + 1, 1] = start, middle, middle, end
            continue
        for k in range(unseen.shape[1]):
            unseen[node, k] = 0.0
        for i in range(start, end):
            member = bag.row[i]
            unseen[node, 0] += rows.weight[member]
            unseen[node, rows.output[member]] += rows.weight[member] * rows.value[member]
    for node in range(count - 1, -1, -1):  # children follow their parent
        if tree.column[node] < 0:
            continue
        left, right = tree.child[node], tree.child[node] + 1
        for k in range(unseen.shape[1]):
            unseen[node, k] = unseen[left, k] + unseen[right, k]
        if unseen[left, 0] > 0 and unseen[right, 0] > 0:
            for k in range(1, unseen.shape[1]):
                inside = sums[left, k] / sums[left, 0] - sums[right, k] / sums[right, 0]
                outside = unseen[left, k] * unseen[right, 0] - unseen[right, k] * unseen[left, 0]
                if abs(inside) > _DUST:
                    falls[columns.unit[tree.column[node]]] += inside * outside / (unseen[node, 0] * weight)


@part
def _judge(
    columns: BinnedColumns, rows: TreeTarget, shuffle: bool, tree: _Tree, bag: _Bag, random: np.ndarray,
    visitor: np.ndarray, totals: Totals,
) -> None:  # fmt: skip
    """Predict the rows out of the bag and, from the first test of each unit on a row's path, predict again."""
    lenders, size, weight = bag.row, 0, 0.0
    for row in range(len(rows.value)):
        if bag.drawn[row] == 0:
            other = _below(random, size + 1)
            lenders[size] = lenders[other]
            lenders[other] = row
            size, weight = size + 1, weight + rows.weight[row]
    for unit in range(len(visitor)):
        visitor[unit] = -1
    for row in range(len(rows.value)):
        if bag.drawn[row] > 0:
            continue
        leaf = _descend(columns, tree, np.int64(0), row, np.int64(-1), row)
        totals.votes[row, 0] += 1.0
        for k in range(1, tree.sums.shape[1]):
            totals.votes[row, k] += tree.sums[leaf, k] / tree.sums[leaf, 0]
        size, node, error = size - 1, np.int64(0), _error(rows, row, tree.sums, leaf)
        while shuffle and node != leaf:
            unit = columns.unit[tree.column[node]]
            if visitor[unit] != row:
                visitor[unit] = row
                reached = _descend(columns, tree, node, row, unit, np.int64(lenders[size]))
                totals.damage[unit] += (
                    (_error(rows, row, tree.sums, reached) - error) * rows.weight[row] / weight
                )
            node = tree.child[node] + _goes_right(tree.right, node, columns.bins[tree.column[node], row])


@part
def _descend(columns: BinnedColumns, tree: _Tree, node: int, row: int, unit: int, lender: int) -> int:
    """The leaf that a row reaches from ``node`` with the lender's values in the columns of ``unit``."""
    while tree.column[uint64(node)] >= 0:
        j = uint64(tree.column[uint64(node)])
        b = columns.bins[j, uint64(lender if columns.unit[j] == unit else row)]
        node = tree.child[uint64(node)] + _goes_right(tree.right, node, b)
    return node


@part
def _error(rows: TreeTarget, row: int, sums: np.ndarray, leaf: int) -> float:
    error = 0.0
    for k in range(1, sums.shape[1]):
        error += (sums[leaf, k] / sums[leaf, 0] - rows.value[row] * (k == rows.output[row])) ** 2
    return error
