"""Sequential selection, forward and backward."""

from typing import Literal

import numpy as np

from fspipe.core.context import Context
from fspipe.data.table import Table
from fspipe.runtime.params import Count
from fspipe.search.protocol import Search
from fspipe.search.sequential import backward, forward
from fspipe.search.space import Space
from fspipe.stages.catalog import register
from fspipe.stages.summaries import varies_encoded
from fspipe.stages.wrappers.subset_search import USUAL_SIZE, SearchStage

_FEW_FEATURES = 20
_PATIENCE = 5


@register("forward")
class Forward(SearchStage):
    """Start with no features, and add the one that raises the inner score most, again and again.

    Floating search is from Pudil, Novovicova and Kittler (1994), "Floating search methods in feature
    selection". As in mlxtend, a step back must beat the current subset as well as the best of its size.

    Parameters
    ----------
    floating
        After each step, take steps back while they improve the score.
    patience
        Unless k is a count, stop once this many more features have together added less than 0.5% of the gain
        so far, or less than min_gain each. auto is 5 for more than 20 features, and otherwise null, which tries
        every size.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> Forward(k=3).fit(*load_diabetes(return_X_y=True, as_frame=True)).get_feature_names_out().tolist()
    ['bmi', 'bp', 's5']
    """

    systematic = True
    suits = "A small subset tuned to one model, from up to a few thousand features."
    complexity = "features x k subsets, each fitted in every fold"

    floating: bool = False
    patience: Count | Literal["auto"] | None = "auto"

    def start(self, space: Space, table: Table, run: Context) -> Search:
        varies = table.units.reduce(varies_encoded(table), np.logical_or)
        inert = set(np.flatnonzero(~varies).tolist()) if self.chooses_size else ()
        return forward(space, self.floating, self._patience(space), inert, self.least_gain(table.task))

    def remembered(self) -> float:
        # Reasons need the scores beside the chosen subset, and only without a budget can they score those again.
        return super().remembered() if self.floating or self.max_evaluations or self.max_seconds else 50_000

    def planned(self, space: Space, table: Table, run: Context) -> tuple[int, float]:
        patience = self._patience(space)
        # At worst each feature adds about as much as the last, until the rows are fitted.
        usual = round(min(0.5 / self.min_gain, table.n_rows / 6)) if self.min_gain else USUAL_SIZE
        steps = min(space.high, max(space.low, usual + patience)) if patience else space.high
        return steps * (2 * space.n - steps + 1) // 2 * (1 + self.floating), (steps + 1) / 2

    def _patience(self, space: Space) -> int | None:
        if not self.chooses_size:
            return None
        if self.patience == "auto":
            return _PATIENCE if space.n > _FEW_FEATURES else None
        return self.patience


@register("backward")
class Backward(SearchStage):
    """Start with all features, and remove the one that the inner score misses least, again and again.

    While the subset is above max_cost, only features that cost something are removed. Floating search is from
    Pudil, Novovicova and Kittler (1994), "Floating search methods in feature selection". As in mlxtend, a
    step back must beat the current subset as well as the best of its size.

    Parameters
    ----------
    floating
        After each step, take steps back while they improve the score.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> Backward(k=2).fit(*load_diabetes(return_X_y=True, as_frame=True)).get_feature_names_out().tolist()
    ['bmi', 's5']
    """

    systematic = True
    suits = "Up to about a hundred features, some of which help only together."
    complexity = "features squared / 2 subsets, each fitted in every fold"

    floating: bool = False

    def search(self, space: Space, rng: np.random.Generator) -> Search:
        return backward(space, self.floating)

    def remembered(self) -> float:
        return super().remembered() if self.floating else 10_000

    def planned(self, space: Space, table: Table, run: Context) -> tuple[int, float]:
        count = 1 + (space.n - space.low) * (space.n + space.low + 1) // 2
        return count * (1 + self.floating), (2 * space.n + space.low) / 3
