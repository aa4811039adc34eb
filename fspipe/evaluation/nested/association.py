"""Each feature by itself against the target, and the selected features that help only by correcting another."""

from typing import Any

import numpy as np

from fspipe.core.context import Context
from fspipe.core.splits import subsample
from fspipe.data.table import Table
from fspipe.evaluation.nested.refit import Refit
from fspipe.stages.cut import adjust
from fspipe.stages.filters.anova import Anova

_MOST_CELLS, _FEWEST_ROWS, _MOST_ROWS = 2**24, 2000, 100_000
_LEVEL = 0.05
_NO_SLOPE, _WEAK_SLOPE = 0.1, 0.5  # a feature's slope by itself, as a share of its slope beside the others
_LEAST_CORRELATION = 0.3
_CORRELATION_ROWS = 20_000


def association_columns(
    table: Table, kept: np.ndarray, refit: Refit | None, run: Context
) -> tuple[dict[str, Any], list[str]]:
    """Columns of features.csv, and notes. ``refit`` is of the ``kept`` features."""
    most = int(np.clip(_MOST_CELLS // table.n_features, _FEWEST_ROWS, _MOST_ROWS))
    tested, notes = table, []
    if table.n_rows > most:
        tested = table.take_rows(subsample(table, most, run.rng("association")))
        notes.append(f"Association p-values use a sample of {tested.n_rows:,} rows.")
    p = Anova(k=1).rank(tested, run).p_values if table.task.name in Anova.tasks else None
    p = np.full(table.n_features, np.nan) if p is None else p
    corrects = np.full(table.n_features, None, dtype=object)
    if refit:
        corrects[kept] = _corrected(table.select(kept), refit, p[kept], _LEVEL / table.n_features)
    adjusted = np.full(table.n_features, np.nan)
    adjusted[~table.schema.keep] = adjust(p[~table.schema.keep], "fdr_bh")
    return {"association_p": p, "association_p_adjusted": adjusted, "corrects": corrects}, notes


def _corrected(train: Table, refit: Refit, association_p: np.ndarray, level: float) -> np.ndarray:
    """For each suppressor, the name of the feature whose term its own term cancels most; None for the others.

    A suppressor clearly matters beside the other features, but by itself has no slope, or the opposite one.
    """
    corrected, keep = np.full(train.n_features, None, dtype=object), train.schema.keep[refit.owners]
    rows = np.arange(0, train.n_rows, -(-train.n_rows // _CORRELATION_ROWS))
    X, w = refit.X[rows], train.row_weights[rows]
    X = (X - np.average(X, axis=0, weights=w)) * np.sqrt(w)[:, None]
    X = X - X[:, keep] @ np.linalg.lstsq(X[:, keep], X)[0]
    features, slopes = np.unique(refit.owners[~keep]), refit.coef[:, 1:]
    member = (refit.owners[:, None] == features).astype(float)
    covariance = member.T @ (X.T @ X * (slopes.T @ slopes)) @ member  # of the features' terms
    spread = np.sqrt(np.maximum(covariance.diagonal(), 1e-300))
    correlation = covariance / np.outer(spread, spread)
    alone = covariance.sum(axis=1) / spread**2
    weak = (alone < _NO_SLOPE) | ((alone < _WEAK_SLOPE) & (association_p[features] > _LEVEL))
    opposed = correlation < -max(_LEAST_CORRELATION, 3 / np.sqrt(len(rows)))
    for at in np.flatnonzero(weak & opposed.any(axis=1)):
        if refit.p_value(features[at]) <= level:
            corrected[features[at]] = train.names[features[(covariance[at] * opposed[at]).argmin()]]
    return corrected
