"""Choosing the fastest scorer that gives the model's own answer."""

from collections.abc import Sequence

import numpy as np

from fspipe.core.context import Context
from fspipe.core.splits import Split
from fspipe.data.schema import Kind
from fspipe.data.table import Table
from fspipe.metrics.metric import Metric
from fspipe.models.model import Model
from fspipe.scorers.base import Scorer
from fspipe.scorers.engines import find_engine
from fspipe.scorers.fast import FastScorer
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
