"""A linear model's equation, as a table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from fspipe.core.encoding import GAP_LEVEL, NO_LEVEL
from fspipe.core.table import Table
from fspipe.evaluation.fold import Fit


def coefficient_table(fit: Fit) -> pd.DataFrame | None:
    """A linear model's equation in the original units: amounts, or the log-odds of each class."""
    train, coef, intercept = fit.train, fit.predictor.coef, fit.predictor.intercept
    if coef is None or intercept is None or fit.model.takes_frame(train):
        return None
    encoding, task = train.encoding, train.task
    if fit.model.form == "standard":
        coef = coef / encoding.scale
        intercept = intercept - (0.0 if fit.model.takes_sparse(train) else coef @ encoding.mean)
    classes: Sequence[Any] = task.classes or [None]
    if task.n_classes == 2:
        sign, classes = (1 if task.positive else -1), [task.classes[task.positive]]
        coef, intercept = sign * coef, sign * intercept
    terms = [
        (train.names[j], _level_name(train, j, level), mean if np.isnan(level) else np.nan, column)
        for column, (j, level, mean) in enumerate(
            zip(encoding.feature, encoding.level, encoding.mean, strict=True)
        )
        if level != NO_LEVEL
    ]
    rows: list[tuple[Any, ...]] = []
    for label, weights, constant in zip(classes, coef, intercept, strict=True):
        rows.append((label, "(intercept)", None, constant, np.nan))
        rows += [(label, name, level, weights[column], fill) for name, level, fill, column in terms]
    return pd.DataFrame(rows, columns=["class", "feature", "level", "coefficient", "value_if_missing"])


def _level_name(table: Table, feature: int, level: float) -> str | None:
    if np.isnan(level) or level == NO_LEVEL:
        return None
    return "(missing)" if level == GAP_LEVEL else str(table.schema.levels[feature][int(level)])
