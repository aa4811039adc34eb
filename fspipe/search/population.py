"""Searches that improve a whole population of subsets at a time."""

import numpy as np

from fspipe.core.ties import best_first
from fspipe.search.protocol import Batch, Patience, Search, ranked
from fspipe.search.space import Space, Subset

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
        mothers, fathers = space.masks(parents)[drawn]
        crossed = (rng.random(mothers.shape) < 0.5) & (rng.random((population, 1)) < crossover)
        genes = _mutate(np.where(crossed, fathers, mothers), mutation, rng)
        children = space.fill(genes + rng.random(genes.shape), genes.sum(axis=1))


def _mutate(genes: np.ndarray, flips: float, rng: np.random.Generator) -> np.ndarray:
    """As many units leave as enter, on average. One rate for all would bloat small subsets of many units."""
    size = genes.sum(axis=1, keepdims=True)
    among = np.where(genes, size, genes.shape[1] - size)
    return genes ^ (rng.random(genes.shape) < np.minimum(flips / 2 / among, 0.5))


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
    if heuristic and (singles := space.additions(())):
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
