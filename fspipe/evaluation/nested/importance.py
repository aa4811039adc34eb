"""Which features the fitted model relies on, measured and tested on held-out rows."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, ndtri, stdtr

from fspipe.core.splits import clusters, subsample
from fspipe.data.encoding import MAX_LEVELS
from fspipe.data.table import Table
from fspipe.metrics.metric import Metric
from fspipe.models.fitting import Predictor
from fspipe.models.model import Model
from fspipe.models.shuffling import Shuffler
from fspipe.runtime.errors import UserError
from fspipe.stages.adjustment import adjusts, on_keep
from fspipe.stages.cut import adjust
from fspipe.stages.summaries import effective_size

_SHUFFLES = 10
_MOST_ROWS = 10_000  # a fold; more would cost time and memory, and tell nothing new
_MOST_CELLS, _FEWEST_ROWS = 2**22, 200  # evidence is kept for each row of each selected feature


@dataclass
class Reliance:
    """What shuffling each selected feature did in one fold."""

    rows: np.ndarray  # positions among the fold's test rows
    drop: np.ndarray  # per feature: the mean drop in the metric
    # 2 x features x rows: the rise in squared error, and the feature's contribution along the target.
    evidence: np.ndarray


def measure_reliance(
    model: Model, predictor: Predictor, train: Table, test: Table, metric: Metric, rng: np.random.Generator
) -> Reliance:
    most = min(_MOST_ROWS, max(_FEWEST_ROWS, _MOST_CELLS // max(test.n_features, 1)))
    rows = subsample(test, most, rng) if test.n_rows > most else np.arange(test.n_rows)
    found = Reliance(rows, np.zeros(test.n_features), np.zeros((2, test.n_features, len(rows))))
    if not test.n_features:
        return found
    test = test.take_rows(rows)
    shuffler = Shuffler(model, predictor, train, test)
    y, f = test.task.columns(test.y), test.task.effects(shuffler.baseline)[0]
    score = metric.score(test, shuffler.baseline)[0]
    centred, error = (
        y - np.average(y, axis=0, weights=test.weights),
        test.task.row_errors(test.y, shuffler.baseline),
    )
    # A feature that follows the kept ones, as a batch effect does, is judged on what they leave of the target.
    beyond_keep = centred
    with suppress(UserError):  # more kept columns than can be adjusted for
        beyond_keep = on_keep(test).residuals(y) if adjusts(test) else centred
    orders = rng.permuted(np.tile(np.arange(len(rows)), (_SHUFFLES, 1)), axis=1)
    for bundle in np.unique(test.schema.bundle):
        members = np.flatnonzero(test.schema.bundle == bundle)
        shuffled = shuffler.predict(members, orders)
        g = test.task.effects(shuffled)
        found.drop[members] = (score - metric.score(test, shuffled)).mean()
        found.evidence[0, members] = (test.task.row_errors(test.y, shuffled) - error).mean(axis=0)
        target = centred if test.schema.keep[members].any() else beyond_keep
        found.evidence[1, members] = (target * (f - g).mean(axis=0)).sum(axis=1)
    return found


def importance_columns(
    table: Table, folds: Sequence[tuple[np.ndarray, np.ndarray, Reliance]]
) -> dict[str, np.ndarray]:
    """importance, its spread and its p-values, from each fold's (test rows, subset, reliance)."""
    drops = np.zeros((len(folds), table.n_features))
    ever = np.any([kept for _, kept, _ in folds], axis=0)
    tested, visits = np.unique(np.concatenate([test[r.rows] for test, _, r in folds]), return_counts=True)
    evidence = np.zeros((2, ever.sum(), len(tested)))
    for number, (test, kept, reliance) in enumerate(folds):
        drops[number, kept] = reliance.drop
        at = np.searchsorted(tested, test[reliance.rows])
        evidence[:, np.flatnonzero(kept[ever])[:, None], at] += reliance.evidence
    p_values = np.ones(table.n_features)
    p_values[ever] = _above_zero(evidence / visits, table.take_rows(tested)).max(axis=0)
    if len(folds) > 1 and table.time is None:
        p_values = _for_mutual_folds(p_values, _freedom(table))
    return {
        "importance": drops.mean(axis=0),
        "importance_std": drops.std(axis=0, ddof=1) if len(folds) > 1 else np.full(table.n_features, np.nan),
        "p_value": p_values,
        "p_adjusted": adjust(p_values, "holm"),
    }


def _freedom(table: Table) -> np.ndarray:
    """How many coefficients a linear model would give each feature, with its feature group."""
    own = np.ones(table.n_features)
    for j in np.flatnonzero(table.schema.categorical):
        own[j] = np.clip(len(table.schema.levels[j]) - 1, 1, MAX_LEVELS)
    return np.bincount(table.schema.bundle, own)[table.schema.bundle] * table.task.n_outputs


def _for_mutual_folds(p_values: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """Allow for each fold's test rows having trained the other folds.

    A chance pattern then counts from both sides, so rows are not independent. For a useless feature with d
    coefficients, the t statistic is about (Q - d) / sqrt(Q), with Q chi-squared on d degrees of freedom. That is
    no wider than a normal for d = 1, but its variance tends to 2.
    """
    z = -ndtri(p_values.clip(1e-300, 0.5))
    q = np.square(z + np.sqrt(np.square(z) + 4 * freedom)) / 4
    return np.where(freedom > 1, np.maximum(p_values, chdtrc(freedom, q)), p_values)


def _above_zero(values: np.ndarray, table: Table) -> np.ndarray:
    """One-sided t tests of the weighted mean along the last axis, counting clusters where there are any."""
    w = table.row_weights
    cluster = clusters(table)
    if cluster is not None:
        order = np.argsort(cluster, kind="stable")
        starts = np.searchsorted(cluster[order], np.arange(cluster.max() + 1))
        totals = np.bincount(cluster, w)
        values = np.add.reduceat((values * w)[..., order], starts, axis=-1) / totals
        w = totals / np.bincount(cluster)
    w = w / w.sum()
    size = effective_size(w)
    if size < 2:
        return np.ones(values.shape[:-1])
    mean = values @ w
    variance = np.square(values - mean[..., None]) @ np.square(w) * size / (size - 1)
    freedom = (size - 1) / 2  # rows of different folds train each other's models, so they count in pairs
    return np.where(variance > 0, stdtr(freedom, -mean / np.sqrt(np.where(variance > 0, variance, 1.0))), 1.0)
