"""What a validator asks of a model on weights of evidence: one row for each feature, and each feature's bins."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from fspipe.core.context import Context
from fspipe.data.quoting import FEWEST_GROUPS, FEWEST_ROWS, quotable_levels
from fspipe.data.schema import Kind
from fspipe.data.table import Table
from fspipe.evaluation.diagnostics.shift import compare_rows
from fspipe.evaluation.nested.fold import Fit
from fspipe.evaluation.nested.refit import UnsoundError, refit
from fspipe.models.woe import Bins, table_bins
from fspipe.runtime.errors import counted
from fspipe.stages.filters.discrete import MAX_BINS
from fspipe.stages.summaries import with_values
from fspipe.stages.wrappers.scorecard import woe_table

_MISSING, _NOT_SHOWN = "(missing)", "(not shown)"


def scorecard_fields(fit: Fit, holdout: Table | None, run: Context) -> dict[str, Any]:
    """The Result's fields about a model with ``preprocess: woe``. ``holdout`` has every feature."""
    train = fit.train.as_given()
    if fit.model.preprocess != "woe" or not train.n_features:
        return {}
    bins = table_bins(train)
    codes = woe_table(train, bins).values
    varies = np.ptp(codes, axis=0) > 0
    coefficient, error, note = _equation(fit, codes, varies)
    columns = {
        "feature": ["(intercept)", *train.names],
        "information_value": [np.nan, *(found.information.sum() for found in bins)],
        "vif": [np.nan, *_inflation(codes, varies, train.row_weights)],
        "psi": [np.nan, *_stability(train, holdout and holdout.select(fit.kept).as_given(), bins, run)],
        "coefficient": coefficient,
        "std_error": error,
        "sign": [None, *("as expected" if c > 0 else "wrong" if c < 0 else None for c in coefficient[1:])],
    }
    order = np.argsort(train.schema.position).tolist()
    return {
        "scorecard": pd.DataFrame(columns).take([0, *np.add(order, 1)]).reset_index(drop=True),
        "bins": pd.concat([_bin_rows(train, j, bins[j]) for j in order], ignore_index=True),
        "bin_levels": _level_rows(train, bins, order),
        "refit_note": note,
    }


def _equation(fit: Fit, codes: np.ndarray, varies: np.ndarray) -> tuple[np.ndarray, np.ndarray, str]:
    """Coefficients and their errors, the intercept's first, and where they come from."""
    coefficient, error = np.full((2, 1 + len(varies)), np.nan)
    try:
        found = refit(fit.train, codes[:, varies], np.flatnonzero(varies))
    except UnsoundError as why:
        last = None if fit.predictor.estimator is None else fit.predictor.estimator[-1]
        if hasattr(last, "coef_") and fit.predictor.classes is not None:
            sign = 1 if fit.predictor.classes[1] == fit.train.task.positive else -1
            coefficient = sign * np.append(last.intercept_, last.coef_)  # type: ignore[union-attr]
        return (
            coefficient,
            error,
            f"Coefficients are the model's own. There are no standard errors, since {why}.",
        )
    at = np.append(True, varies)
    coefficient[at], error[at] = found.coef[0], found.errors[0]
    return coefficient, error, f"Coefficients are those of an unpenalised {found.method}."


def _inflation(codes: np.ndarray, varies: np.ndarray, weights: np.ndarray) -> np.ndarray:
    inflation = np.full(len(varies), np.nan)
    if 0 < varies.sum() < len(codes):
        covariance = np.atleast_2d(np.cov(codes[:, varies].T, aweights=weights))
        spread = np.sqrt(covariance.diagonal())
        values, vectors = np.linalg.eigh(covariance / np.outer(spread, spread))
        inflation[varies] = np.square(vectors) @ (1 / np.maximum(values, 1e-12))
    return inflation


def _stability(train: Table, holdout: Table | None, bins: list[Bins], run: Context) -> np.ndarray:
    """The population stability index over each feature's own bins."""
    if holdout is None:
        return np.full(len(bins), np.nan)
    places = [np.append(b.places(train.column(j)), b.places(holdout.column(j))) for j, b in enumerate(bins)]
    both = with_values(train, np.array(places, dtype=float).T, kinds=np.zeros(len(bins), dtype=np.int8))
    later = both.changed(rows=train.n_rows + np.arange(holdout.n_rows), y=holdout.y, weights=holdout.weights)
    before, after = (side.changed(groups=None, time=None, extra={}) for side in (both, later))
    return compare_rows(before, after, run, bins=MAX_BINS).columns["psi"]


def _bin_rows(train: Table, feature: int, bins: Bins) -> pd.DataFrame:
    """What may be shared of a feature's bins. One of few rows or groups does not tell their outcome."""
    places, size = bins.places(train.column(feature)), len(bins.counts)
    if train.schema.kinds[feature] == Kind.TEXT:
        places = np.full_like(places, size - 1)
    rows = np.bincount(places, minlength=size)
    shown = rows >= FEWEST_ROWS
    if train.groups is not None:
        groups = pd.Series(train.groups).groupby(places).nunique().reindex(range(size), fill_value=0)
        shown &= groups.to_numpy() >= min(FEWEST_GROUPS, len(np.unique(train.groups)))
    if bins.cuts is None:
        contents = _level_contents(train, feature, bins)
    elif shown[:-1].all():
        contents = _ranges(bins.cuts, train.schema.kinds[feature] == Kind.DATE)
    else:
        contents = [_NOT_SHOWN] * (size - 1)
    outcomes = {
        "positive_rate": bins.counts[:, 1] / np.maximum(bins.counts.sum(axis=1), 1e-300),
        "woe": bins.woe,
        "information_value": bins.information,
    }
    columns = {
        "feature": train.names[feature],
        "bin": np.arange(1, size + 1),
        "content": [*contents, _MISSING],
    }
    frame = pd.DataFrame(
        columns | {"rows": rows} | {k: np.where(shown, v, np.nan) for k, v in outcomes.items()}
    )
    return frame[rows > 0]


def _ranges(cuts: np.ndarray, dated: bool) -> list[str]:
    if not len(cuts):
        return ["any value"]
    ends = [
        f"{pd.Timestamp(0) + pd.Timedelta(seconds=round(cut * 86400))}" if dated else f"{cut:.15g}"
        for cut in cuts
    ]
    return [f"up to {ends[0]}", *(f"over {a}, up to {b}" for a, b in pairwise(ends)), f"over {ends[-1]}"]


def _level_contents(train: Table, feature: int, bins: Bins) -> list[str]:
    labels, quotable, contents = train.schema.levels[feature], quotable_levels(train, feature), []
    for number in range(len(bins.counts) - 1):
        members = bins.of_level == number
        names, others = list(map(str, labels[members & quotable])), int((members & ~quotable).sum())
        contents.append(", ".join([*names, f"({counted(others, 'level')} not shown)"] if others else names))
    return contents


def _level_rows(train: Table, bins: list[Bins], order: list[int]) -> pd.DataFrame | None:
    """Every level that the training rows have, with its bin. This stays in the run's folder."""
    rows = [
        (train.names[j], str(label), number + 1, bins[j].woe[number])
        for j in order
        if bins[j].of_level is not None
        for label, number in zip(train.schema.levels[j], np.asarray(bins[j].of_level), strict=True)
        if number < len(bins[j].counts) - 1
    ]
    return pd.DataFrame(rows, columns=["feature", "level", "bin", "woe"]) if rows else None
