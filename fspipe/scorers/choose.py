"""Choosing the fastest scorer that gives the model's own answer."""

from collections.abc import Sequence

from fspipe.core.context import Context
from fspipe.core.metrics import Metric
from fspipe.core.models import Model
from fspipe.core.splits import Split
from fspipe.core.table import Table
from fspipe.scorers.base import Scorer
from fspipe.scorers.fitted import fit_effort
from fspipe.scorers.refit import RefitScorer


def make_scorer(
    table: Table, model: Model, metric: Metric, splits: Sequence[Split], run: Context, engine: str = "auto"
) -> Scorer:
    return RefitScorer(table, model, metric, splits, run)


def subset_effort(model: Model, table: Table, size: int, engine: str = "auto") -> float:
    """Rough seconds to score one subset of ``size`` features in one fold."""
    return fit_effort(model, table.n_rows, size, engine)
