"""Choosing the fastest way to score or fit a model that gives the model's own answer."""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge

from fspipe.core.context import Context
from fspipe.core.splits import Split
from fspipe.data.schema import Kind
from fspipe.data.table import Table
from fspipe.metrics.metric import Metric
from fspipe.models.fitting import Predictor, TrainingData, fit_estimator
from fspipe.models.model import Model
from fspipe.models.rate_regression import RateRegression
from fspipe.models.unpenalised import l2_strength
from fspipe.runtime.errors import UserError, suggest
from fspipe.scorers.base import Scorer, training_data
from fspipe.scorers.blockwise import fit_blockwise, is_large
from fspipe.scorers.fast import FAST_SCORERS, FastScorer, Fitter
from fspipe.scorers.piecewise import PiecewiseScorer
from fspipe.scorers.refit import RefitScorer


@lru_cache(maxsize=256)
def find_engine(model: Model, engine: str = "auto") -> tuple[type[FastScorer] | None, str]:
    """The engine for exactly this estimator class and these parameters, or None and the reason."""
    if engine not in ("auto", "refit"):
        raise UserError(f"engine: there is no '{engine}'. {suggest(engine, ['auto', 'refit'])}")
    if engine == "refit":
        return None, "engine is set to refit"
    cls: type = type(model.estimator)
    found = next((scorer for scorer in FAST_SCORERS.values() if cls in scorer.estimators), None)
    if found is None:
        return None, f"there is no fast scorer for {cls.__name__}"
    for name, value in model.params.items():
        accepts = found.accepts.get(name)
        if not (accepts(value) if accepts else _is_default(value, _defaults(cls).get(name))):
            return None, f"the fast {found.name} scorer does not reproduce {name}={value!r}"
    return found, ""


@cache
def _defaults(cls: type) -> dict[str, Any]:
    return cls().get_params()


def _is_default(value: Any, default: Any) -> bool:
    return value is default or (isinstance(value, int | float | str) and value == default)


def penalty_of(model: Model) -> float:
    """The L2 penalty of a plain ridge or logistic model, and 0 for any other."""
    params = model.params
    if isinstance(model.estimator, RateRegression) and model.preprocess == "standard":
        return params["alpha"]
    plain = find_engine(model)[0] and model.form == "standard" and params.get("fit_intercept")
    if plain and type(model.estimator) is LogisticRegression and not params["class_weight"]:
        return l2_strength(params)
    return params["alpha"] if plain and type(model.estimator) is Ridge else 0.0


def make_scorer(
    table: Table, model: Model, metric: Metric, splits: Sequence[Split], run: Context, engine: str = "auto"
) -> Scorer:
    """A fast scorer where one reproduces the model. Otherwise the refit scorer, whose ``why`` says why."""
    model.check(table, metric)
    fast, why = find_engine(model, engine)
    why = _obstacle(fast, table, model, splits) if fast else why
    if fast and metric.needs_probabilities and not fast.gives_probabilities:
        why = f"the fast {fast.name} scorer gives no survival curves"
    if fast is None or why:
        scorer = RefitScorer(table, model, metric, splits, run)
        scorer.why = why
        return scorer
    if table.encodes_sparsely:
        return PiecewiseScorer(fast, table, model, metric, splits, run)
    return fast(table, model, metric, splits, run)


def _obstacle(fast: type[FastScorer], table: Table, model: Model, splits: Sequence[Split]) -> str:
    """What about this table or these folds needs the estimator itself, if anything does."""
    if table.task.name not in fast.tasks:
        return f"the fast {fast.name} scorer is not for {table.task.name}"
    for train, test in splits:
        if train.dtype.kind not in "iu" or test.dtype.kind not in "iu":
            return "the folds are not given as row numbers"
        if len(train) < fast.fewest_rows(model) or not len(test):
            return "a fold has too few rows for the model"
    if model.preprocess == "none" and (
        (table.schema.kinds != Kind.NUMERIC).any() or any(np.isnan(part).any() for _, part in table.blocks())
    ):
        return "with preprocess: none, the model is given missing values, dates or categories as they are"
    return ""


def fit_model(model: Model, train: Table, engine: str = "auto") -> Predictor:
    """Fit on all of a table. Its input for other rows is ``model.inputs(rows, train)``."""
    fast = find_engine(model, engine)[0]
    if train.weights is not None:
        model.check(train)
    in_blocks = fit_blockwise(model, train, penalty_of(model)) if fast and is_large(train) else None
    if in_blocks:
        return in_blocks
    X = model.inputs(train, train)
    data = training_data(model, train, X)
    if fast and train.task.name in fast.tasks and isinstance(X, np.ndarray) and X.shape[1]:
        return fast.fit(model, data)
    return fit_estimator(model, data)


def linear_fitter(model: Model, data: TrainingData) -> Fitter | None:
    """A warm-starting fitter for columns of the data; see ``Fitter.fit``.

    None unless X is dense, and the model least squares, ridge, or logistic regression with an L2 penalty or none.
    """
    fast = find_engine(model)[0]
    return fast.fitter(model, data) if fast and fast.fitter and isinstance(data.X, np.ndarray) else None
