"""Selection by any model's coefficients or importances."""

from typing import Any

import numpy as np
from sklearn.linear_model import ElasticNet, Lasso, LogisticRegression, Ridge
from sklearn.svm import LinearSVC, LinearSVR

from fspipe.core.context import Context
from fspipe.data.table import Table
from fspipe.data.target import TASKS
from fspipe.models.fitting import Predictor, fit_estimator, linear_predictor
from fspipe.models.importance import (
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
from fspipe.stages.importance import Importance, ImportanceName
from fspipe.stages.ranking import Ranking, RankingStage

_SAME_IF_SPARSE = (ElasticNet, Lasso, LinearSVC, LinearSVR, LogisticRegression)
_WIDE = 1000  # features, beyond which a fast engine leaves the fit to the estimator anyway
_UNEQUAL_SCALES = 10  # the ratio of standard deviations beyond which coefficients are not comparable


@register("from_model")
class FromModel(RankingStage):
    """Ranks by the coefficients or importances of any model.

    By default features that reach the mean score stay, or, for the coefficients of a model with an L1 penalty,
    those above 0. A linear model's penalty spares ``keep``, as in the final model.

    Parameters
    ----------
    model
        A name, a mapping or an estimator. By default the run's model.
        If it has a ``tune`` grid, that is searched first, on the features that reach this stage.
    importance
        gain is the model's own account, from one fit: a tree model's share of the total gain, which favours
        features with many values, or a linear model's absolute coefficients, added up over a feature's columns
        and the classes. permutation is the rise in squared error on held-out rows when the feature is shuffled,
        as a share of the target's variance, over three folds. shap is the mean absolute SHAP value, which
        lightgbm, xgboost and catboost compute; it also favours many values. auto is permutation for tree models
        and for those with no account of their own, such as knn and svm, and otherwise gain.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> stage = FromModel(model={"name": "random_forest", "n_estimators": 30})
    >>> stage.fit(*load_iris(return_X_y=True, as_frame=True)).get_feature_names_out().tolist()
    ['petal length (cm)', 'petal width (cm)']
    """

    tasks = TASKS
    kind = "embedded"
    suits = "Letting a model of your choice, such as a booster, say what it used."
    complexity = "one fit of the model; for permutation, 3 x (one fit + a prediction for each feature)"

    model: ModelSpec = None
    importance: ImportanceName = "auto"

    def check(self, table: Table, run: Context) -> None:
        Importance.of(run.model_for(self.model, table), self.importance, table).check(table)

    def effort(self, table: Table, run: Context) -> float:
        return Importance.of(run.model_for(self.model, table), self.importance, table).seconds(table)

    def rank(self, table: Table, run: Context) -> Ranking:
        model = run.model_for(self.model, table)
        chosen: dict[str, Any] = {}
        if model.tune:
            model, chosen = tuned(model, table, run.metric_for(None, table), run)
        importance, is_sparse, notes = Importance.of(model, self.importance, table), False, []
        if importance.name == "gain":
            fitted = _fit(model, table)
            scores, is_sparse = model_importance(model, fitted, table, norm=1), zeroes_coefficients(fitted)
            notes = _scale_note(model, fitted, table) + keep_notes(model, table) if run.final else []
        else:
            scores = importance.measure(table, run)
        level = 0.0 if is_sparse else max(0.0, float(table.units.reduce(scores).mean()))
        facts = {"model": model.name, "importance": importance.name} | ({"tuned": chosen} if chosen else {})
        return Ranking(scores, cut=Cut(threshold=level), facts=facts, notes=notes)


def _fit(model: Model, table: Table) -> Predictor:
    """As ``fit_model``, but a table of mostly zeros stays sparse wherever that gives the same model, ties apart.

    On word counts that is two to six times as fast.
    """
    if penalty_shares(model, table) is not None:
        return fit_model(model, table)
    setting = _sparse_l2_setting(model, table)
    if setting:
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
    elif kind is LogisticRegression:
        strength = l2_strength(model.params)
        setting = 1 / strength if strength else None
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
