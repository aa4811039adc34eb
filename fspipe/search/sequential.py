"""Adding or removing one unit at a time."""

import math
from collections.abc import Callable, Collection, Generator

import numpy as np

from fspipe.runtime.ties import beats, best_first
from fspipe.search.protocol import Batch, Patience, Search, winner
from fspipe.search.space import Space, Subset, difference, toggled

LEAST_GAIN = 0.005  # the best of many useless units always adds a little, which must not renew patience


def forward(
    space: Space,
    floating: bool = False,
    patience: int | None = None,
    inert: Collection[int] = (),
    least_gain: float = 0.0,
) -> Search:
    """Add the best unit until the subset is full, or ``patience`` larger sizes have not helped.

    To help, they must raise the gain so far by the share ``least_gain`` each.
    An ``inert`` unit changes no score, so it would win every step at which the others lose. It only fills up.
    """
    current: Subset = ()
    records: dict[int, float] = {}
    waiting, largest = Patience(patience, max(LEAST_GAIN, least_gain * (patience or 0))), 0
    if patience is not None:
        waiting.spent((yield Batch([current]))[0])
    while len(current) < space.high:
        previous, options = current, space.additions(current)
        if inert and len(current) >= space.low:
            options = [option for option in options if difference(option, current) not in inert]
        if not options:
            return
        current, score = winner(options, (yield Batch(options, current)))
        records[len(current)] = max(score, records.get(len(current), -math.inf))
        if floating:
            current = yield from _float(space.removals, (), previous, current, score, records)
        if len(current) > largest:
            largest = len(current)
            if waiting.spent(max(records.values())) and largest >= space.low:
                return


def backward(space: Space, floating: bool = False) -> Search:
    """Remove the least missed unit until the subset is as small as allowed, and affordable."""
    everything = current = tuple(range(space.n))
    records = {space.n: float((yield Batch([current]))[0])}
    while current and (len(current) > space.low or not space.affords(current)):
        previous, options = current, cheaper(space, current)
        current, score = winner(options, (yield Batch(options, current)))
        records[len(current)] = max(score, records.get(len(current), -math.inf))
        if floating:
            current = yield from _float(space.additions, everything, previous, current, score, records)


def cheaper(space: Space, subset: Subset) -> list[Subset]:
    """Removals; while over the cost limit, only those of units that have a price."""
    options, prices = space.removals(subset), space.prices
    if prices is None or space.affords(subset):
        return options
    return [option for option in options if prices[difference(option, subset)].any()]


def _float(
    moves: Callable[[Subset], list[Subset]],
    start: Subset,
    previous: Subset,
    current: Subset,
    score: float,
    records: dict[int, float],
) -> Generator[Batch, np.ndarray, Subset]:
    """Step back while that beats both the current subset and the record for its size."""
    latest = difference(previous, current)
    while abs(len(current) - len(start)) > 2:
        undoing = toggled(current, latest)
        options = [option for option in moves(current) if option != undoing]
        if not options:
            break
        back, back_score = winner(options, (yield Batch(options, current)))
        if not beats(back_score, max(score, records[len(back)])):
            break
        current, score = back, back_score
        records[len(current)] = score
    return current


def trim(space: Space, chosen: Callable[[], Subset]) -> Search:
    """Offer smaller versions of the ``chosen`` subset, least missed units out first, until it stays chosen.

    A search for the top score leaves small sizes poorly explored, and a rule that prefers them needs both.
    """
    tried = set()
    for current in iter(chosen, None):
        if current in tried or len(current) <= space.low:
            return
        tried.add(current)
        options = space.removals(current)
        scores = yield Batch(options, current)
        needed = [difference(options[at], current) for at in best_first(scores)[::-1].tolist()]
        yield Batch([tuple(sorted(needed[:size])) for size in range(space.low, len(current) - 1)])
