"""What every scorer offers, and the training data of one fit."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fspipe.core.context import Context
from fspipe.core.splits import Split, describe_size, holdout_split
from fspipe.data.table import Table
from fspipe.metrics.metric import Metric
from fspipe.models.fitting import TrainingData
from fspipe.models.model import Model
from fspipe.models.unpenalised import penalty_shares
from fspipe.runtime.errors import UserError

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
        """Scores (n_subsets, n_folds). With ``base``, each subset is it plus or minus one unit."""
        raise NotImplementedError


def training_data(model: Model, table: Table, X: Any, rows: np.ndarray | None = None) -> TrainingData:
    """For a fit on some rows of a table, by default all. ``X`` is the model's input for the whole table."""
    data = TrainingData(X, table.y, table.weights, table.task, penalty_shares(model, table))
    if rows is not None:
        data.X, data.y = getattr(X, "iloc", X)[rows], table.y[rows]
        data.weights = None if table.weights is None else table.weights[rows]
    if model.column_parameters:
        data.features, data.named = table.names[model.owners(table)], model.by_feature_name(table)
    share = model.library.validation_share(model.settings, table.groups is None and table.time is None)
    if share and X.shape[1] and not data.has_one_class:
        data.early_stopping = _early_stopping(
            table if rows is None else table.take_rows(rows), share, model.seed
        )
    return data


def _early_stopping(train: Table, share: float, seed: int) -> Split:
    """The rows to fit on, and those to stop by: the latest, whole groups, or a stratified sample."""
    fit, stop = holdout_split(train, share, seed)
    strata = train.task.strata(train.y)
    unseen = ~np.isin(strata, strata[fit])  # every class has to be fitted
    fit, stop = np.union1d(fit, np.flatnonzero(unseen)), stop[~unseen[stop]]
    if not len(fit) or not len(stop):
        raise UserError(f"model.early_stopping leaves no rows to stop by: {describe_size(train)}")
    return fit, stop
