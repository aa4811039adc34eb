"""A fitted model's own account of how much it uses each feature."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline

from fspipe.data.table import Table
from fspipe.models.fitting import Predictor, TrainingData, fit_estimator
from fspipe.models.libraries.scikit_learn import is_linear
from fspipe.models.library import library_of
from fspipe.models.model import Model
from fspipe.runtime.errors import UserError

_TRIAL_ROWS = 100
_FIX = "Use a linear or tree model, or the method 'permutation', which takes any model."


def model_importance(model: Model, fitted: Predictor, train: Table, norm: int = 2) -> np.ndarray:
    """One value of 0 or more for each feature of ``train``, on which the model was fitted.

    Coefficients are combined over a feature's columns and the classes by this norm. Importances, which for
    boosters are shares of the total gain, are added up.
    """
    if fitted.coef is None and fitted.estimator is None:  # the dummy: one class, or no columns
        return np.zeros(train.n_features)
    last = _unwrap(fitted.estimator)[1]
    coef = coefficients(fitted)
    values = library_of(type(last)).importances(last) if coef is None else (np.abs(coef) ** norm).sum(axis=0)
    if values is None:
        raise UserError(f"The model '{model.name}' has neither coefficients nor feature importances. {_FIX}")
    owner = _owners(model, fitted, train, len(values))
    totals = np.bincount(owner, np.nan_to_num(values), train.n_features)
    return totals if coef is None else totals ** (1 / norm)


def shap_values(model: Model, fitted: Predictor, train: Table, rows: Table) -> np.ndarray | None:
    """What each feature of ``train`` adds to the raw prediction for each of ``rows``, by the library's own routine.

    Returns
    -------
    An array (n_rows, n_outputs, n_features), or None if the library has no such routine. Of two classes, the one
    output is the log-odds of the class coded 1. Of more, there is one for each class in the training rows.
    """
    if fitted.coef is None and fitted.estimator is None:  # the dummy
        return np.zeros((rows.n_rows, 1, train.n_features))
    transformers, last = _unwrap(fitted.estimator)
    X = model.inputs(rows, train)
    for step in transformers:
        X = step.transform(X)
    values = library_of(type(last)).shap_values(last, X)
    if values is None:
        return None
    owner = _owners(model, fitted, train, X.shape[1])
    totals = np.zeros((*values.shape[:2], train.n_features))
    np.add.at(totals.T, owner, values[..., :-1].T)
    return -totals if fitted.classes is not None and fitted.classes[0] > fitted.classes[-1] else totals


def shap_importance(model: Model, fitted: Predictor, train: Table, rows: Table) -> np.ndarray | None:
    """For each feature, its mean absolute SHAP value on ``rows``, added up over the classes."""
    values = shap_values(model, fitted, train, rows)
    return None if values is None else np.average(np.abs(values).sum(axis=1), axis=0, weights=rows.weights)


def coefficients(fitted: Predictor) -> np.ndarray | None:
    """A linear model's coefficients (n_equations, n_columns), or None for any other model."""
    if fitted.coef is not None:
        return fitted.coef
    found: list[Any] = [library_of(type(part)).coefficients(part) for part in _parts(fitted)]
    if any(coef is None for coef in found):
        return None
    return np.vstack([coef.toarray() if sparse.issparse(coef) else coef for coef in found])


def zeroes_coefficients(fitted: Predictor) -> bool:
    """Whether the model does its own selecting, by an L1 penalty or a greedy path."""
    part = _parts(fitted)[0]
    penalty = getattr(part, "penalty", "unstated")
    if penalty in ("l1", "l2", "elasticnet", None):
        return penalty in ("l1", "elasticnet")
    names = " ".join(base.__name__ for base in type(part).__mro__)
    if any(word in names for word in ("Lasso", "Lars", "MatchingPursuit")):
        return True
    if "QuantileRegressor" in names:
        return part.alpha > 0
    if getattr(part, "reg_alpha", None):  # a booster's falls on its leaves, unless it boosts coefficients
        return coefficients(fitted) is not None
    return bool(np.any(getattr(part, "l1_ratio_", getattr(part, "l1_ratio", 0))))


def _parts(fitted: Predictor) -> list[Any]:
    """The final estimator or, if it is one against the rest, each class's."""
    last = _unwrap(fitted.estimator)[1]
    return last.estimators_ if isinstance(last, OneVsRestClassifier) else [last]


def check_importance(model: Model, table: Table) -> None:
    """Refuse, before the real fit, a model that has neither coefficients nor importances."""
    if model.has_gain or is_linear(model.estimator):
        return
    # Fitted attributes cannot be seen on an unfitted estimator, so try it on a few rows.
    ordered = np.argsort(table.y, kind="stable")
    trial = table.take_rows(np.unique(ordered[np.linspace(0, table.n_rows - 1, _TRIAL_ROWS, dtype=int)]))
    try:
        with warnings.catch_warnings(record=True):
            data = TrainingData(model.inputs(trial, trial), trial.y, trial.weights, trial.task)
            fitted = fit_estimator(model.unconstrained(), data)
    except UserError:
        return  # it may need more rows; the real fit will say if it is something else
    model_importance(model, fitted, trial)


def _unwrap(estimator: Any) -> tuple[list[Any], Any]:
    """The steps that transform the input, and the estimator that finally gets it."""
    transformers = []
    while True:
        if isinstance(estimator, Pipeline):
            transformers += [step for _, step in estimator.steps[:-1] if hasattr(step, "transform")]
            estimator = estimator.steps[-1][1]
        elif hasattr(estimator, "best_estimator_"):
            estimator = estimator.best_estimator_
        elif hasattr(estimator, "regressor_"):
            estimator = estimator.regressor_
        else:
            return transformers, estimator


def _owners(model: Model, fitted: Predictor, train: Table, n_columns: int) -> np.ndarray:
    """The feature behind each column that the last estimator saw."""
    owner = model.owners(train)
    if fitted.sources is not None:
        return owner[fitted.sources]
    for step in _unwrap(fitted.estimator)[0]:
        if hasattr(step, "get_feature_names_out"):
            owner = owner[_sources(model, step, len(owner))]
    if len(owner) != n_columns:
        raise _untraceable(model)
    return owner


def _sources(model: Model, step: Any, n_inputs: int) -> list[int]:
    """The input behind each output of a transformer, by scikit-learn's names: [step__]input[_level]."""
    inputs = getattr(step, "feature_names_in_", [f"x{j}" for j in range(n_inputs)])
    place = {name: j for j, name in enumerate(inputs)}
    sources = []
    for output in step.get_feature_names_out():
        name = output if output in place or not hasattr(step, "transformers_") else output.split("__", 1)[-1]
        name = name.removeprefix("missingindicator_")
        while name and name not in place:
            name = name.rpartition("_")[0]
        if not name:
            raise _untraceable(model)
        sources.append(place[name])
    return sources


def _untraceable(model: Model) -> UserError:
    return UserError(
        f"The model '{model.name}' mixes its input columns, so its importances cannot be traced to "
        f"features. {_FIX}"
    )
