"""Categoricals that a booster cannot take as they are.

scikit-learn's boosters refuse more than ``max_bins`` categories. They and LightGBM pass over a category of fewer
than ten rows. Such a column is replaced by its levels' mean targets, shrunk and cross-fitted. That is part of the
estimator, so it learns from the training rows of whichever split it is fitted on, and is exported with it.
"""

from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.model_selection import KFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import TargetEncoder

from fspipe.data.target import Target
from fspipe.models.model import Model

_FEW_LEVELS, _FEWEST_ROWS, _MOST_IGNORED = 20, 10, 0.1


def with_target_encoding(model: Model, X: Any, task: Target) -> Model:
    """The model to fit on its input ``X``: itself, or a Pipeline that encodes some columns for it."""
    booster = model.params.get("categorical_features") == "from_dtype" or "num_leaves" in model.params
    if not (booster and model.preprocess == "minimal" and isinstance(X, pd.DataFrame)):
        return model
    encoded = {name: _needs_encoding(X[name], model.params.get("max_bins", len(X))) for name in X.columns}
    if not any(encoded.values()):
        return model
    folds = KFold(5, shuffle=True, random_state=model.params["random_state"])
    encoder = TargetEncoder(target_type="auto" if task.n_classes else "continuous", cv=folds)
    parts = [
        (f"columns_{number}", encoder if encode else "passthrough", list(names))
        for number, (encode, names) in enumerate(groupby(encoded, encoded.get))
    ]
    levels = ColumnTransformer(parts, verbose_feature_names_out=False).set_output(transform="pandas")
    return replace(model, estimator=Pipeline([("levels", levels), ("booster", model.estimator)]))


def _needs_encoding(column: pd.Series, most: int) -> bool:
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return False
    counts = np.bincount(column.cat.codes[column.notna()])
    levels, ignored = np.count_nonzero(counts), counts[counts < _FEWEST_ROWS].sum() / len(column)
    return bool(levels > most or (levels > _FEW_LEVELS and ignored > _MOST_IGNORED))
