"""Searches that move between neighbouring subsets."""

import heapq
import math
from collections import deque
from collections.abc import Generator, Iterator
from statistics import median

import numpy as np

from fspipe.runtime.ties import beats
from fspipe.search.protocol import Batch, Patience, Search, winner
from fspipe.search.sequential import LEAST_GAIN
from fspipe.search.space import Space, Subset, outsider, toggled

_SWAP_SHARE = 0.3
_COOLING = 0.02  # the last temperature, as a share of the first


def neighbours(space: Space, subset: Subset) -> Iterator[Batch]:
    """One unit fewer; one more; then, where a limit rules some of those out, one exchanged for another."""
    smaller = space.removals(subset) if len(subset) > space.low else []
    larger = space.additions(subset) if len(subset) < space.high else []
    yield from (Batch(options, subset) for options in (smaller, larger) if options)
    if len(subset) >= space.low and len(smaller) + len(larger) < space.n:
        for base in space.removals(subset):
            exchanges = [other for other in space.additions(base) if other != subset]
            if exchanges:
                yield Batch(exchanges, base)


def hill_climbing(space: Space, rng: np.random.Generator, restarts: int, patience: int | None) -> Search:
    """Climb from nothing, then from random subsets as large as the highest summit so far."""
    waiting = Patience(patience)
    start: Subset = ()
    best, best_score = start, -math.inf
    for _ in range(restarts + 1):
        summit, score = yield from _climb(space, start)
        if beats(score, best_score):
            best, best_score = summit, score
        if waiting.spent(score):
            return
        start = space.fill(rng.random((1, space.n)), np.array([max(2, len(best))]))[0]


def _climb(space: Space, current: Subset) -> Generator[Batch, np.ndarray, tuple[Subset, float]]:
    score = float((yield Batch([current]))[0])
    while True:
        for batch in neighbours(space, current):
            step, step_score = winner(batch.subsets, (yield batch))
            leaner = len(step) < len(current) and not beats(score, step_score)
            if len(current) < space.low or leaner or beats(step_score, score):
                # A step that ties keeps the old score, so that ties cannot add up to a way round in circles.
                current, score = step, max(score, step_score) if leaner else step_score
                break
        else:
            return current, score


def best_first(space: Space, patience: int | None) -> Search:
    """Expand the best subset not yet expanded, until ``patience`` expansions have found nothing better."""
    waiting = Patience(patience, LEAST_GAIN / 5)
    best = float((yield Batch([()]))[0])
    waiting.spent(best)
    seen: set[Subset] = {()}
    queue: list[tuple[int, float, int, Subset]] = [(space.low, 0.0, 0, ())]
    best = -math.inf if space.low else best
    while queue:
        lacking, *_, current = heapq.heappop(queue)
        for batch in neighbours(space, current):
            scores = yield batch
            for subset, score in zip(batch.subsets, scores.tolist(), strict=True):
                if subset not in seen:
                    seen.add(subset)
                    best = max(best, score) if len(subset) >= space.low else best
                    # Rounding makes ties equal, so that size and names decide them.
                    key = max(0, space.low - len(subset)), -float(f"{score:.9e}"), len(subset), subset
                    heapq.heappush(queue, key)
        if not lacking and waiting.spent(best):
            return


def annealing(
    space: Space, rng: np.random.Generator, steps: int, temperature: float, patience: int | None
) -> Search:
    """Take a random step, and keep a worse one with a chance that falls as the steps run out.

    Temperature is in units of the median of recent losses, so that it means the same for any metric.
    """
    current = space.random(rng, 1)[0]
    score = float((yield Batch([current]))[0])
    waiting, losses = Patience(patience), deque[float](maxlen=31)
    for step in range(steps):
        kind, first, second, luck = rng.random(4).tolist()
        proposal, base = _random_step(space, current, kind, first, second)
        if space.affords(proposal):
            found = float((yield Batch([proposal], base))[0])
            loss = score - found if beats(score, found) else 0.0
            if 0 < loss < math.inf:
                losses.append(loss)
                loss /= temperature * _COOLING ** (step / steps) * median(losses)
            if luck < math.exp(-loss):
                current, score = proposal, found
        if waiting.spent(score):
            return


def _random_step(
    space: Space, subset: Subset, kind: float, first: float, second: float
) -> tuple[Subset, Subset]:
    """A neighbour and its base, from three uniform numbers."""
    size = len(subset)
    new = outsider(subset, int(second * (space.n - size)))
    without = toggled(subset, subset[int(first * size)]) if size else subset
    grow = kind > (1 + _SWAP_SHARE) / 2
    if size < space.high and (grow or not size):
        return toggled(subset, new), subset
    if size > space.low and ((kind > _SWAP_SHARE and not grow) or size == space.n):
        return without, subset
    return (toggled(without, new) if 0 < size < space.n else subset), without
