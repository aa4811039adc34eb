"""Searches that improve a population of subsets."""

from typing import Annotated

import numpy as np
from pydantic import Field

from fspipe.runtime.params import Count, Fraction, NonNegative, Share
from fspipe.search.population import ant_colony, genetic
from fspipe.search.protocol import Search
from fspipe.search.space import Space
from fspipe.stages.catalog import register
from fspipe.stages.wrappers.subset_search import SearchStage


@register("genetic")
class Genetic(SearchStage):
    """Breed subsets by tournaments, uniform crossover and mutation; the best parents and children survive.

    After Siedlecki and Sklansky (1989), "A note on genetic algorithms for large-scale feature selection". A
    child outside the limits on size or cost gains or loses random features until it is within them.

    Parameters
    ----------
    population
        Subsets in each generation.
    crossover
        The share of children that have two parents.
    mutation
        How many features enter or leave a child, on average.
    patience
        Stop after this many generations in a row have found nothing better.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> Genetic(k=2).fit(*load_diabetes(return_X_y=True, as_frame=True)).get_feature_names_out().tolist()
    ['bmi', 's5']
    """

    suits = "Tens to hundreds of features that help only in combination."
    complexity = "max_evaluations subsets, each fitted in every fold"

    max_evaluations: Count | None = 2000
    population: Annotated[int, Field(ge=2)] = 30
    crossover: Share = 0.9
    mutation: NonNegative = 2.0
    patience: Count | None = 25

    def search(self, space: Space, rng: np.random.Generator) -> Search:
        return genetic(space, rng, self.population, self.crossover, self.mutation, self.patience)


@register("ant_colony")
class AntColony(SearchStage):
    """Ants draw features by their pheromone, which moves towards the features of the best subsets so far.

    After the MAX-MIN ant system of Stutzle and Hoos (2000): only the best subsets lay pheromone, and it has a
    floor. Each ant takes about as many features as one of those subsets has.

    Parameters
    ----------
    ants
        Subsets drawn in each round.
    evaporation
        The share of the pheromone that is replaced in each round.
    heuristic
        How strongly early rounds favour features that score well alone, which costs an evaluation for each
        feature. 0 skips it, as does a max_evaluations of less than twice the number of features.
    patience
        Stop after this many rounds in a row have found nothing better.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> AntColony(k=2).fit(*load_diabetes(return_X_y=True, as_frame=True)).get_feature_names_out().tolist()
    ['bmi', 's5']
    """

    suits = "Tens to hundreds of features, where doing well alone is a hint but not the whole story."
    complexity = "max_evaluations subsets, each fitted in every fold"

    max_evaluations: Count | None = 2000
    ants: Count = 20
    evaporation: Fraction = 0.5
    heuristic: NonNegative = 1.0
    patience: Count | None = 25

    def search(self, space: Space, rng: np.random.Generator) -> Search:
        affordable = self.max_evaluations is None or self.max_evaluations >= 2 * space.n
        heuristic = self.heuristic if affordable else 0.0
        return ant_colony(space, rng, self.ants, self.evaporation, heuristic, self.patience)
