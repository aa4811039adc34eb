"""A penalised linear model whose penalty spares the features in ``keep``.

scikit-learn has no such setting. Kept columns bear only a trace of a penalty, which no score can feel. It settles
what no data could: a kept column that separates the classes, or indicators that add up to the intercept.
"""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn import linear_model as lm
from sklearn.base import is_classifier

from fspipe.data.table import Table
from fspipe.data.target import Regression, Target
from fspipe.kernels.linear.losses import LINEAR
from fspipe.kernels.linear.standard_columns import sparse_columns
from fspipe.models.class_weights import class_factors
from fspipe.models.libraries.scikit_learn import is_linear
from fspipe.models.model import Model
from fspipe.models.penalty_path import TRACE, PenaltyPath, Problem
from fspipe.models.rate_regression import CoxRegression, PoissonRegression

_RIDGES, _LASSOS = (lm.Ridge, lm.RidgeClassifier), (lm.ElasticNet, lm.Lasso, lm.LassoLars)
_SOLVED_HERE = (lm.LogisticRegression, *_RIDGES, *_LASSOS)
# These have solvers that do not mind a column's scale, and a stretched column needs a smaller coefficient.
_LINKED = (lm.PoissonRegressor, lm.GammaRegressor, lm.TweedieRegressor)
_OF_RATES = (CoxRegression, PoissonRegression)
_STRETCHED = (lm.RidgeCV, lm.RidgeClassifierCV, lm.QuantileRegressor, *_LINKED, *_OF_RATES)
_STRETCHED_SHARE = 1e-8


def l2_strength(params: dict[str, Any]) -> float:
    """The penalty of logistic regression. From scikit-learn 1.10 it is alpha, unless C is given."""
    if params.get("penalty", "l2") is None:
        return 0.0
    return params["alpha"] if params.get("C", "deprecated") == "deprecated" else 1 / params["C"]


def penalty_shares(model: Model, table: Table) -> np.ndarray | None:
    """For each column of the model's input, the share of the penalty that it bears.

    None if the estimator is fitted as it is: nothing is kept, there is no penalty, or it cannot be lifted.
    Many levels are solved here too, since scikit-learn's sparse solvers stop short of rare levels' coefficients.
    """
    kind = type(model.estimator)
    for_levels = table.has_many_levels and kind in _SOLVED_HERE and model.params.get("solver") != "liblinear"
    if not ((for_levels or table.schema.keep.any()) and _can_spare(model, table) and _strength(model)):
        return None
    encoding = table.encoding
    if kind in _LASSOS:
        share: Any = 0.0
    elif kind in _STRETCHED and kind not in _LINKED + _OF_RATES:
        share = _STRETCHED_SHARE
    else:
        variance = 1.0 if model.form == "standard" else encoding.scale**2
        trace = TRACE / 10 if kind in _LINKED else TRACE  # their alpha weighs a mean loss
        share = np.minimum(trace * variance / _strength(model), 1.0)
    return np.where(table.schema.keep[encoding.feature], share, 1.0)


def keep_notes(model: Model, table: Table) -> list[str]:
    """Says so if the model is linear and its penalty falls on the features in ``keep`` too."""
    last = model.estimator.steps[-1][1] if hasattr(model.estimator, "steps") else model.estimator
    penalised = is_linear(last) and type(last) is not lm.LinearRegression and _strength(model)
    if not (table.schema.keep.any() and penalised) or _can_spare(model, table):
        return []
    return [
        f"The penalty of the model '{model.name}' falls on the features in keep too, since it cannot be lifted "
        "for this estimator and these settings. The models ridge and logistic leave them unpenalised."
    ]


def _can_spare(model: Model, table: Table) -> bool:
    kind, params = type(model.estimator), model.params
    if model.takes_frame(table) or (kind in _LINKED and table.encodes_sparsely):
        return False
    plain = (
        params.get("fit_intercept") and not params.get("positive") and np.ndim(params.get("alpha", 1.0)) == 0
    )
    return kind in _STRETCHED or (kind in _SOLVED_HERE and bool(plain))


def _strength(model: Model) -> float:
    if type(model.estimator) is lm.LogisticRegression:
        return l2_strength(model.params)
    return float(np.max(model.params.get("alpha", 1.0)))


def fit_with_shares(
    estimator: Any,
    model: Model,
    X: Any,
    y: np.ndarray,
    weights: np.ndarray | None,
    task: Target,
    shares: np.ndarray,
) -> None:
    """Leave ``estimator`` fitted under these shares of its penalty. Its classes are numbered from 0."""
    kind = type(estimator)
    present, codes = np.unique(y, return_inverse=True) if task.n_classes else (y, y)
    if kind in _STRETCHED:
        stretch = shares**-0.5
        if kind in _LINKED:
            estimator.set_params(solver="newton-cholesky")
        estimator.fit(X @ sparse.diags(stretch) if sparse.issparse(X) else X * stretch, codes, weights)
        estimator.coef_ = estimator.coef_ * stretch
        return
    w = np.ones(len(y)) if weights is None else np.array(weights, dtype=float)
    if task.n_classes:  # RidgeClassifier balances by rows, not by their weights
        sizes = np.bincount(y, None if kind in _RIDGES else w, task.n_classes)
        w = w * class_factors(model.params, task, sizes[None])[0][y]
    penalty = _strength(model) / (1.0 if kind in _LASSOS else w.sum())
    if kind is lm.RidgeClassifier:
        estimator.fit(np.zeros((len(present), 1)), np.arange(len(present)))  # it learns how to name classes
        task, targets = Regression(), [2.0 * (y == code) - 1 for code in present[len(present) == 2 :]]
    else:
        task, targets = task if task.n_classes else Regression(), [y]
    equations = np.vstack([_solve(X, task, one, w, shares, penalty, _l1_ratio(model)) for one in targets])
    if is_classifier(estimator):
        estimator.classes_ = np.arange(len(present))
    else:
        equations = equations[0]
    estimator.coef_, estimator.intercept_ = equations[..., :-1], equations[..., -1]
    estimator.n_features_in_ = X.shape[1]


def _l1_ratio(model: Model) -> float:
    if type(model.estimator) in (lm.Lasso, lm.LassoLars):
        return 1.0
    return {"l1": 1.0, "l2": 0.0}.get(model.params.get("penalty", ""), model.params.get("l1_ratio") or 0.0)


def _solve(
    X: Any, task: Target, y: np.ndarray, w: np.ndarray, shares: np.ndarray, penalty: float, l1_ratio: float
) -> np.ndarray:
    """Coefficients (n_outputs, n_columns + 1), the intercept last. ``penalty`` is for each unit of weight."""
    means = np.asarray(X.mean(axis=0)).ravel()
    if sparse.issparse(X):
        X = X.tocsc()
        columns: Any = sparse_columns(X.data, X.indices, X.indptr, means, len(y))
    else:
        columns = np.subtract(X, means, order="F")
    problem = Problem.of(columns, task.loss(y), w, np.zeros(len(shares), dtype=bool), l1_ratio)
    problem.factor[: -len(problem.targets)] = shares.repeat(len(problem.targets))
    path = PenaltyPath(problem)
    path.settle(penalty, path.grid() if l1_ratio else np.empty(0))
    centre = y.mean() if problem.family == LINEAR else 0.0  # the squared loss is of the centred target
    return np.column_stack([path.coef.T, path.intercept + centre - means @ path.coef])
