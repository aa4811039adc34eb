"""Trying every subset."""

import math
from decimal import Decimal

from sklearn.linear_model import LinearRegression

from fspipe.core.context import Context
from fspipe.core.splits import fold_count
from fspipe.data.table import Table
from fspipe.runtime.errors import UserError
from fspipe.search.exhaustive import branch_and_bound, every_subset
from fspipe.search.protocol import Search
from fspipe.search.space import Space
from fspipe.stages.catalog import register
from fspipe.stages.wrappers.subset_search import SearchStage

_HOPELESS_SECONDS = 3600
_SQUARED_ERRORS = ("r2", "neg_mean_squared_error", "neg_root_mean_squared_error")
_MOST_BOUNDED = 50  # features
_FEW_SUBSETS = 2000


@register("exhaustive")
class Exhaustive(SearchStage):
    """Score every subset within the limits, smallest first.

    With model: linear, folds: 0 and a squared-error metric, removing a feature never raises the score. Branch
    and bound then finds the same best subsets of up to 50 features while scoring few of them (Furnival and
    Wilson 1974, "Regressions by leaps and bounds"). A search estimated at over an hour a fit is refused, unless
    max_evaluations or max_seconds is set.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> Exhaustive(k=2).fit(*load_diabetes(return_X_y=True, as_frame=True)).get_feature_names_out().tolist()
    ['bmi', 's5']
    """

    systematic = True
    suits = "The certain best subset of up to about 15 features, or the best few of many."
    complexity = "2 to the power of features subsets, or (features choose k), each fitted in every fold"

    def start(self, space: Space, table: Table, run: Context) -> Search:
        self._refuse_hopeless(space, table, run)
        return branch_and_bound(space) if self._can_bound(space, table, run) else every_subset(space)

    def remembered(self) -> float:
        return 100_000

    def planned(self, space: Space, table: Table, run: Context) -> tuple[int, float]:
        count = space.count
        if self._can_bound(space, table, run):
            count = min(count, math.ceil(50 * 1.3**space.n))
        return count, min(space.high, max(space.low, space.n / 2))

    def check(self, table: Table, run: Context) -> None:
        super().check(table, run)
        self._refuse_hopeless(self.space(table), table, run)

    def _can_bound(self, space: Space, table: Table, run: Context) -> bool:
        model = run.model_for(self.model, table)
        return (
            type(model.estimator) is LinearRegression
            and fold_count(self.folds) == 0
            and run.metric_for(self.metric, table).name in _SQUARED_ERRORS
            and space.n <= _MOST_BOUNDED
            and space.count > _FEW_SUBSETS
            # With more columns, large subsets fit perfectly and bound nothing.
            and len(table.encoding.feature) < table.n_rows - 1
        )

    def _refuse_hopeless(self, space: Space, table: Table, run: Context) -> None:
        if self.max_evaluations or self.max_seconds or self._can_bound(space, table, run):
            return
        if self.effort(table, run) > _HOPELESS_SECONDS:
            count = f"{space.count:,}" if space.count < 10**15 else f"{Decimal(space.count):.1e}"
            raise UserError(
                f"An exhaustive search of {space.n:,} features has {count} subsets, too many to score. Lower k or "
                "max_k, give an earlier stage a k, set max_evaluations, or use forward with floating: true."
            )
