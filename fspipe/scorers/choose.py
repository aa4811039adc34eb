"""Choosing the fastest scorer that gives the model's own answer."""

from collections.abc import Sequence

import numpy as np

from fspipe.core.context import Context
from fspipe.core.metrics import Metric
from fspipe.core.models import Model
from fspipe.core.schema import Kind
from fspipe.core.splits import Split
from fspipe.core.table import Table
from fspipe.scorers.base import Scorer
from fspipe.scorers.effort import estimator_effort
from fspipe.scorers.engines import find_engine
from fspipe.scorers.fast import FastScorer
from fspipe.scorers.fitted import model_width
from fspipe.scorers.piecewise import PiecewiseScorer
from fspipe.scorers.refit import RefitScorer


def make_scorer(
    table: Table, model: Model, metric: Metric, splits: Sequence[Split], run: Context, engine: str = "auto"
) -> Scorer:
    """A fast scorer where one reproduces the model. Otherwise the refit scorer, whose ``why`` says why."""
    model.check(table, metric)
    fast, why = find_engine(model, engine)
    why = _obstacle(fast, table, model, splits) if fast else why
    if fast is None or why:
        scorer = RefitScorer(table, model, metric, splits, run)
        scorer.why = why
        return scorer
    if table.encodes_sparsely:
        return PiecewiseScorer(fast, table, model, metric, splits, run)
    return fast(table, model, metric, splits, run)


def _obstacle(fast: type[FastScorer], table: Table, model: Model, splits: Sequence[Split]) -> str:
    """What about this table or these folds needs the estimator itself, if anything does."""
    for train, test in splits:
        if train.dtype.kind not in "iu" or test.dtype.kind not in "iu":
            return "the folds are not given as row numbers"
        if len(train) < fast.fewest_rows(model) or not len(test):
            return "a fold has too few rows for the model"
    if model.preprocess == "none" and (
        (table.schema.kinds != Kind.NUMERIC).any() or any(np.isnan(part).any() for _, part in table.blocks())
    ):
        return "with preprocess: none, the model is given gaps, dates or categories as they are"
    return ""


def subset_effort(model: Model, table: Table, size: int, engine: str = "auto") -> float:
    """Rough seconds to score one subset of ``size`` features, and those in ``keep``, in one fold."""
    fast = find_engine(model, engine)[0]
    width = model_width(model, table, size + int(table.schema.keep.sum()))
    refit = estimator_effort(model, table.n_rows, width)
    if fast is None:
        return refit
    outputs = 1 if fast.name in ("knn", "logistic") else max(1, table.task.n_classes - 1)
    return min(outputs * fast.effort(table.n_rows, width), refit)
