"""Categoricals that a tree model cannot take as they are.

One of many levels becomes its levels' mean targets, shrunk and cross-fitted. That is part of the fitted estimator,
so it learns from the training rows of whichever split it is fitted on, and is exported with it.
"""

from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.model_selection import KFold
from sklearn.preprocessing import OneHotEncoder, TargetEncoder

from fspipe.data.target import Target

FEW_LEVELS = 20
_FEWEST_ROWS, _MOST_IGNORED = 10, 0.1


def level_counts(column: pd.Series) -> np.ndarray:
    """The number of rows of each level that occurs."""
    counts = column.value_counts(sort=False).to_numpy()
    return counts[counts > 0]


def has_rare_levels(counts: np.ndarray) -> bool:
    """Whether a booster that passes over levels of fewer than ten rows would lose much of the column."""
    return len(counts) > FEW_LEVELS and counts[counts < _FEWEST_ROWS].sum() > _MOST_IGNORED * counts.sum()


def encode_levels(
    X: pd.DataFrame, y: np.ndarray, task: Target, methods: dict[int, str | None], seed: int
) -> tuple[ColumnTransformer, pd.DataFrame, np.ndarray]:
    """Encode each column by its method, in the order of ``methods``.

    Returns
    -------
    The fitted transformer, the encoded rows, and the column of ``X`` behind each encoded column.
    """
    folds = KFold(min(5, len(X)), shuffle=True, random_state=seed)
    encoders: dict[str | None, Any] = {
        "target": TargetEncoder(target_type="auto" if task.n_classes else "continuous", cv=folds),
        "indicators": OneHotEncoder(handle_unknown="ignore", sparse_output=False),
        None: "passthrough",
    }
    runs = [list(run) for _, run in groupby(methods, lambda j: j if methods[j] else -1)]
    parts = [(f"columns_{run[0]}", encoders[methods[run[0]]], X.columns[run].tolist()) for run in runs]
    transformer = ColumnTransformer(parts, verbose_feature_names_out=False).set_output(transform="pandas")
    encoded = transformer.fit_transform(X, y if task.n_classes else task.columns(y)[:, 0])
    spans = [transformer.output_indices_[name] for name, _, _ in parts]
    sources = [np.resize(run, span.stop - span.start) for run, span in zip(runs, spans, strict=True)]
    return transformer, encoded, np.concatenate(sources)
