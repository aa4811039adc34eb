"""Searches that improve a whole population of subsets at a time."""

import math
from bisect import insort
from collections.abc import Callable, Iterator
from itertools import chain

import numpy as np

from fspipe.runtime.ties import best_first
from fspipe.search.protocol import Batch, Patience, Search, ranked
from fspipe.search.space import Space, Subset, outsider

_TOURNAMENT = 3
_LOYALTY = 3  # the power of its pheromone to which a unit's weight is proportional
_FLOOR = 0.6
_TRAIL_SHARE = 0.25  # of the ants, the best lay pheromone


def genetic(
    space: Space,
    rng: np.random.Generator,
    population: int,
    crossover: float,
    mutation: float,
    patience: int | None,
) -> Search:
    """Tournaments, uniform crossover and mutation; the best distinct parents and children survive."""
    waiting = Patience(patience)
    draw = chain.from_iterable(iter(lambda: rng.random(1024).tolist(), None)).__next__  # one by one is slow
    fitness: dict[Subset, float] = {}
    children = space.random(rng, population)
    while True:
        scores = yield Batch(children)
        fitness.update(zip(children, scores.tolist(), strict=True))
        parents = ranked(fitness)[:population]
        fitness = {parent: fitness[parent] for parent in parents}
        if waiting.spent(fitness[parents[0]]):
            return
        # Parents are in order of fitness, so the lowest number drawn wins a tournament.
        drawn = rng.integers(len(parents), size=(2, population, _TOURNAMENT)).min(axis=2)
        children = []
        for mother, father in drawn.T.tolist():
            genes = set(parents[mother])
            if draw() < crossover:
                genes ^= {
                    unit for unit in sorted(genes.symmetric_difference(parents[father])) if draw() < 0.5
                }
            children.append(_repaired(space, _mutated(genes, space.n, mutation, draw), rng, draw))


def _mutated(genes: set[int], n: int, flips: float, draw: Callable[[], float]) -> set[int]:
    """As many units leave as enter, on average. One rate for all would bloat small subsets of many units."""
    members, others = sorted(genes), n - len(genes)
    moving = [members[at] for at in _picks(len(members), flips / 2, draw)]
    moving += [outsider(members, at) for at in _picks(others, flips / 2, draw)]
    return genes.symmetric_difference(moving)


def _picks(n: int, mean: float, draw: Callable[[], float]) -> Iterator[int]:
    """Numbers below ``n``: ``mean`` of them on average, or half. The steps are drawn, so ``n`` costs nothing."""
    at, rate = -1, math.log1p(-min(mean / max(n, 1), 0.5))
    while rate:
        skipped = math.log1p(-draw()) / rate
        if skipped >= n - at - 1:
            return
        at += 1 + int(skipped)
        yield at


def _repaired(space: Space, genes: set[int], rng: np.random.Generator, draw: Callable[[], float]) -> Subset:
    """With random units added or removed until it is within the limits."""
    units = sorted(genes)
    while len(units) < max(space.low, 1):
        insort(units, outsider(units, int(draw() * (space.n - len(units)))))
    while len(units) > space.high:
        units.pop(int(draw() * len(units)))
    child = tuple(units)
    if space.affords(child):
        return child
    return space.fill(space.masks([child]) + rng.random(space.n), np.array([len(child)]))[0]


def ant_colony(
    space: Space,
    rng: np.random.Generator,
    ants: int,
    evaporation: float,
    heuristic: float,
    patience: int | None,
) -> Search:
    """Ants draw units by their pheromone and, less and less, by how well each does alone."""
    appeal = np.zeros(space.n)
    singles = space.additions(()) if heuristic else []
    if singles:
        order = np.array(singles)[best_first((yield Batch(singles, ()))), 0]
        appeal[:] = -heuristic * np.log(space.n)
        appeal[order] = -heuristic * np.log(np.arange(1, len(order) + 1))
    waiting, pheromone = Patience(patience), np.ones(space.n)
    elite: dict[Subset, float] = {}
    sizes = np.array([len(subset) for subset in space.random(rng, ants)])
    while True:
        # The largest of log-weights plus Gumbel noise are a weighted draw without replacement.
        trails = space.fill(appeal + _LOYALTY * np.log(pheromone) + rng.gumbel(size=(ants, space.n)), sizes)
        scores = yield Batch(trails)
        elite.update(zip(trails, scores.tolist(), strict=True))
        best = ranked(elite)[: max(1, round(ants * _TRAIL_SHARE))]
        elite = {subset: elite[subset] for subset in best}
        if waiting.spent(elite[best[0]]):
            return
        masks = space.masks(best)
        pheromone += evaporation * (masks.mean(axis=0) - pheromone)
        # A floor, as in the MAX-MIN ant system, keeps every unit within reach.
        pheromone = np.maximum(pheromone, _FLOOR / np.sqrt(space.n))
        appeal *= 1 - evaporation / 2
        sizes = rng.choice(masks.sum(axis=1), ants) + rng.integers(-1, 2, ants)
