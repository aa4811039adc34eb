"""Choosing a model's parameters by cross-validation."""

from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np

from fspipe.core.context import Context
from fspipe.core.splits import make_splits
from fspipe.data.table import Table
from fspipe.metrics.metric import Metric
from fspipe.models.model import Model
from fspipe.runtime.ties import best_first
from fspipe.scorers.engines import make_scorer

FOLDS = 5


def tuned(model: Model, table: Table, metric: Metric, run: Context) -> tuple[Model, dict[str, Any]]:
    """The model at the best point of ``model.tune``, and that point, by seeded folds of ``table``.

    Points come in the order written, the last parameter varying fastest, and ties go to the earlier one.
    With no grid, or no features to fit, the model comes back as it is.
    """
    if not model.tune or not table.n_features:
        return model, {}
    grid, splits = _grid(model), make_splits(table, FOLDS, run.seed)
    everything = [tuple(range(table.units.count))]
    scores = np.concatenate(
        [make_scorer(table, one, metric, splits, run).score(everything) for one, _ in grid]
    )
    # A fold on which the metric is undefined is so for every point.
    best, point = grid[best_first(np.nansum(scores, axis=1))[0]]
    return best, dict(point)


@lru_cache(maxsize=16)
def _grid(model: Model) -> list[tuple[Model, dict[str, Any]]]:
    points = [dict(zip(model.tune, values, strict=True)) for values in product(*model.tune.values())]
    return [(model.with_params(**point), point) for point in points]
