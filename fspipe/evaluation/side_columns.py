"""Columns that a study reads for another purpose than to predict: for its folds, or for its metrics."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from fspipe.core.splits import MOST_FOLDS
from fspipe.data.table import Table
from fspipe.evaluation.protocol import Protocol
from fspipe.runtime.errors import UserError
from fspipe.runtime.names import find_column


def without(table: Table, names: Collection[str]) -> Table:
    if table.n_features <= len(names):
        raise UserError(
            "No features are left beside the columns of the folds and the metric. Check data.drop."
        )
    return table.without(names)


def folds_from_column(table: Table, protocol: Protocol) -> tuple[str, Protocol, np.ndarray]:
    """The folds' column, the protocol with its splits listed, and the column's value for each of the user's rows."""
    name = find_column(protocol.outer.column, table.names.tolist(), "evaluation.folds.column")
    column = table.select(table.names == name).frame()[name].convert_dtypes()
    codes, values = pd.factorize(column, sort=True)
    if (codes < 0).any():
        raise UserError(
            f"evaluation.folds: '{name}' is missing in {(codes < 0).sum():,} of the rows. Fill it in."
        )
    if not 1 < len(values) <= MOST_FOLDS:
        raise UserError(
            f"evaluation.folds: '{name}' needs 2 to {MOST_FOLDS:,} values, one for each fold, but has {len(values):,}."
        )
    labels = np.full(table.store.shape[0], None)
    labels[table.rows] = column.to_numpy(object)
    listed = [(table.rows[codes != fold], table.rows[codes == fold]) for fold in range(len(values))]
    return name, replace(protocol, folds=listed), labels
