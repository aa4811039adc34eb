"""Searches that move between neighbouring subsets."""

import numpy as np

from fspipe.core.context import Context
from fspipe.data.table import Table
from fspipe.runtime.params import Count, Natural, Positive
from fspipe.search.local import annealing, best_first, hill_climbing
from fspipe.search.protocol import Search
from fspipe.search.space import Space
from fspipe.stages.catalog import register
from fspipe.stages.wrappers.subset_search import USUAL_SIZE, SearchStage


def _walk(space: Space, climbs: int, extra_steps: int) -> tuple[int, float]:
    """The plan of a search that scores whole neighbourhoods."""
    size = min(space.high, max(space.low, min(USUAL_SIZE, space.n // 2)))
    exchanges = size if space.high < space.n else 0
    return min(space.count, climbs * space.n * (size + extra_steps * (1 + exchanges))), size


@register("hill_climbing")
class HillClimbing(SearchStage):
    """Remove the best feature to remove, or else add the best to add, until neither helps.

    At a limit on size or cost it also exchanges one feature for another. The first climb starts from no
    features, and each restart from a random subset as large as the best so far.

    Parameters
    ----------
    restarts
        Further climbs after the first.
    patience
        Stop after this many restarts in a row have found nothing better.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> HillClimbing(k=2).fit(*load_diabetes(return_X_y=True, as_frame=True)).get_feature_names_out().tolist()
    ['bmi', 's5']
    """

    suits = "Improving on forward selection where its early choices may be wrong."
    complexity = "restarts x features x steps subsets, each fitted in every fold"

    restarts: Natural = 5
    patience: Count | None = None

    def search(self, space: Space, rng: np.random.Generator) -> Search:
        return hill_climbing(space, rng, self.restarts, self.patience)

    def planned(self, space: Space, table: Table, run: Context) -> tuple[int, float]:
        return _walk(space, self.restarts + 1, 1)


@register("best_first")
class BestFirst(SearchStage):
    """From no features, always score the neighbours of the best subset not yet expanded, so it can backtrack.

    From Kohavi and John (1997), "Wrappers for feature subset selection". Neighbours have one feature more or
    fewer or, at a limit on size or cost, one exchanged.

    Parameters
    ----------
    patience
        Stop once this many expansions have together added less than 0.1% of the gain so far.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> BestFirst(k=2).fit(*load_diabetes(return_X_y=True, as_frame=True)).get_feature_names_out().tolist()
    ['bmi', 's5']
    """

    suits = "A search with no randomness that gets past small dips in the score."
    complexity = "features x (k + patience) subsets, each fitted in every fold"

    patience: Count = 5

    def search(self, space: Space, rng: np.random.Generator) -> Search:
        return best_first(space, self.patience)

    def planned(self, space: Space, table: Table, run: Context) -> tuple[int, float]:
        return _walk(space, 1, self.patience)


@register("annealing")
class Annealing(SearchStage):
    """Add, remove or exchange a random feature, and accept a loss with a chance that falls over time.

    After Kirkpatrick, Gelatt and Vecchi (1983), "Optimization by simulated annealing".

    Parameters
    ----------
    max_evaluations
        The most distinct subsets to score, and the number of steps over which it cools.
    temperature
        At first, a loss this many times the median recent loss is accepted with probability 1/e. It falls
        geometrically to a fiftieth of that.
    patience
        Stop after this many steps in a row have found nothing better.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> Annealing(k=2).fit(*load_diabetes(return_X_y=True, as_frame=True)).get_feature_names_out().tolist()
    ['bmi', 's5']
    """

    suits = "Many local optima and a fixed budget of evaluations."
    complexity = "max_evaluations subsets, one at a time, each fitted in every fold"

    max_evaluations: Count = 2000
    temperature: Positive = 0.5
    patience: Count | None = None

    def search(self, space: Space, rng: np.random.Generator) -> Search:
        steps = min(self.search_budget(space) or self.max_evaluations, 10 * space.count)
        return annealing(space, rng, steps, self.temperature, self.patience)
