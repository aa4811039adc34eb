"""Selection by any fitted model's own coefficients or importances."""

from typing import Any

import numpy as np
from sklearn.linear_model import ElasticNet, Lasso, LogisticRegression, Ridge
from sklearn.svm import LinearSVC, LinearSVR

from fspipe.core.context import Context
from fspipe.data.table import Table
from fspipe.models.fitting import Predictor, fit_estimator, linear_predictor
from fspipe.models.importance import (
    check_importance,
    coefficients,
    model_importance,
    zeroes_coefficients,
)
from fspipe.models.libraries.scikit_learn import is_averaged_trees
from fspipe.models.model import Model, ModelSpec
from fspipe.models.penalty_path import PenaltyPath, Problem
from fspipe.models.unpenalised import keep_notes, l2_strength, penalty_shares
from fspipe.scorers.base import training_data
from fspipe.scorers.engines import find_engine, fit_model
from fspipe.scorers.tuning import tuned
from fspipe.stages.catalog import register
from fspipe.stages.cut import Cut
from fspipe.stages.embedded.sparse import non_zeros, standardised
from fspipe.stages.ranking import Ranking, RankingStage

_SAME_IF_SPARSE = (ElasticNet, Lasso, LinearSVC, LinearSVR, LogisticRegression)
_WIDE = 1000  # features, beyond which a fast engine leaves the fit to the estimator anyway
_UNEQUAL_SCALES = 10  # the ratio of standard deviations beyond which coefficients are not comparable


@register("from_model")
class FromModel(RankingStage):
    """Fits a model once and ranks by its coefficients or importances.

    A feature's score is the sum of its absolute coefficients, over its columns and the classes, or of its
    importances; for boosters those are shares of the total gain. By default features that reach the mean
    score stay, or, for a model with an L1 penalty, those above 0. A linear model's penalty spares ``keep``,
    as in the final model.

    Parameters
    ----------
    model
        A name, a mapping or an estimator with coefficients or importances. By default the run's model.
        If it has a ``tune`` grid, that is searched first, on the features that reach this stage.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> stage = FromModel(model={"name": "random_forest", "n_estimators": 30})
    >>> stage.fit(*load_iris(return_X_y=True, as_frame=True)).get_feature_names_out().tolist()
    ['petal length (cm)', 'petal width (cm)']
    """

    kind = "embedded"
    suits = "Letting a model of your choice, such as a booster, say what it used, at the cost of one fit."
    complexity = "one fit of the model"
    passes = 100

    model: ModelSpec = None

    def check(self, table: Table, run: Context) -> None:
        model = run.model_for(self.model, table)
        model.check(table)
        check_importance(model, table)

    def rank(self, table: Table, run: Context) -> Ranking:
        model = run.model_for(self.model, table)
        chosen: dict[str, Any] = {}
        if model.tune:
            model, chosen = tuned(model, table, run.metric_for(None, table), run)
        fitted = _fit(model, table)
        scores = model_importance(model, fitted, table, norm=1)
        level = 0.0 if zeroes_coefficients(fitted) else float(table.units.reduce(scores).mean())
        notes = _scale_note(model, fitted, table) + keep_notes(model, table) if run.final else []
        facts = {"model": model.name} | ({"tuned": chosen} if chosen else {})
        return Ranking(scores, cut=Cut(threshold=level), facts=facts, notes=notes)


def _fit(model: Model, table: Table) -> Predictor:
    """As ``fit_model``, but a table of mostly zeros stays sparse wherever that gives the same model, ties apart."""
    if penalty_shares(model, table) is not None:
        return fit_model(model, table)
    if setting := _sparse_l2_setting(model, table):
        return _fit_l2(setting, table)
    linear = type(model.estimator) in _SAME_IF_SPARSE and (
        table.n_features > _WIDE or not find_engine(model)[0]
    )
    if model.preprocess == "minimal" and (linear or is_averaged_trees(model.estimator)):
        X = non_zeros(table)
        if X is not None and not np.isnan(X.data).any():
            return fit_estimator(model, training_data(model, table, X))
    return fit_model(model, table)


def _sparse_l2_setting(model: Model, table: Table) -> float | None:
    """C or alpha, if the model is plain ridge or logistic regression and the table mostly zeros."""
    if model.preprocess != "standard" or not find_engine(model)[0] or model.params.get("class_weight"):
        return None
    kind, setting = type(model.estimator), None
    if kind is Ridge:
        setting = model.params["alpha"]
    elif kind is LogisticRegression and (strength := l2_strength(model.params)):
        setting = 1 / strength
    return setting if setting and non_zeros(table) is not None else None


def _fit_l2(setting: float, table: Table) -> Predictor:
    """Ridge or logistic regression, for its coefficients alone."""
    free = np.zeros(table.n_features, dtype=bool)
    path = PenaltyPath(Problem.of(standardised(table), table.task.loss(table.y), table.weights, free, 0.0))
    path.settle(path.problem.penalty(setting), path.grid())
    return linear_predictor(path.coef.T, path.intercept, table.task)


def _scale_note(model: Model, fitted: Predictor, table: Table) -> list[str]:
    if model.preprocess == "standard" or hasattr(model.estimator, "steps") or coefficients(fitted) is None:
        return []
    scale = table.encoding.scale
    if scale.max() < _UNEQUAL_SCALES * scale.min():
        return []
    return [
        f"The model '{model.name}' got unscaled features, so its coefficients reflect their units. "
        "Set the model's preprocess to standard to compare them."
    ]
