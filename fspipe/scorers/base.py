"""What every scorer offers."""

from collections.abc import Sequence

import numpy as np

from fspipe.core.context import Context
from fspipe.core.splits import Split
from fspipe.data.table import Table
from fspipe.metrics.metric import Metric
from fspipe.models.model import Model

Subset = tuple[int, ...]  # ascending numbers of ``table.units``; the features in ``keep`` are implied


class Scorer:
    """Prepared once for a table and its folds, then asked for batches of subsets."""

    name: str  # the engine
    why: str = ""  # why no fast scorer was used, if none was

    def __init__(
        self, table: Table, model: Model, metric: Metric, splits: Sequence[Split], run: Context
    ) -> None:
        self.table, self.model, self.metric, self.splits, self.run = table, model, metric, splits, run

    def score(self, subsets: Sequence[Subset], base: Subset | None = None) -> np.ndarray:
        """Scores, subsets x folds. With ``base``, each subset is it plus or minus one unit."""
        raise NotImplementedError
