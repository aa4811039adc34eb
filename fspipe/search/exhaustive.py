"""Searches that are sure to find the best subset of every allowed size."""

import math
from collections.abc import Iterator
from itertools import combinations, islice

from fspipe.runtime.ties import TIE
from fspipe.search.protocol import Batch, Search
from fspipe.search.space import Space, Subset, toggled

_BATCH = 4096


def every_subset(space: Space) -> Search:
    """All allowed subsets, smallest first, a batch at a time."""
    for size in range(space.low, space.high + 1):
        stream = (
            combinations(range(space.n), size) if space.max_cost is None else _affordable(space, (), size)
        )
        for first in stream:
            yield Batch([first, *islice(stream, _BATCH - 1)])


def _affordable(space: Space, start: Subset, size: int) -> Iterator[Subset]:
    if len(start) == size:
        yield start
        return
    for unit in range(start[-1] + 1 if start else 0, space.n - size + len(start) + 1):
        if space.affords((*start, unit)):
            yield from _affordable(space, (*start, unit), size)


def branch_and_bound(space: Space) -> Search:
    """Exact only if no subset scores higher than a subset that contains it.

    A node is a subset and those of its units that may still go. Its score bounds all that lies below it.
    """
    everything = tuple(range(space.n))
    bottom, top = (yield Batch([(), everything])).tolist()
    rounding = TIE * abs(top - bottom)
    records = [-math.inf] * (space.n + 1)
    stack = [(everything, top, list(everything))]
    while stack:
        subset, bound, free = stack.pop()
        sizes = slice(max(space.low, 1, len(subset) - len(free)), min(space.high + 1, len(subset)))
        weakest = min(records[sizes], default=math.inf)
        if bound < weakest - rounding or weakest >= top - rounding or _too_dear(space, subset, free):
            continue
        children = [toggled(subset, unit) for unit in free]
        scores = (yield Batch(children, subset)).tolist()
        # The most missed unit goes first, so that the largest branch has the lowest bound.
        order = sorted(range(len(free)), key=scores.__getitem__)
        free = [free[at] for at in order]
        for place, at in enumerate(order):
            if scores[at] > records[len(subset) - 1] and space.affords(children[at]):
                records[len(subset) - 1] = scores[at]
            stack.append((children[at], scores[at], free[place + 1 :]))


def _too_dear(space: Space, subset: Subset, free: list[int]) -> bool:
    return space.max_cost is not None and not space.affords(tuple(set(subset).difference(free)))
