"""Cox and Poisson regression with an L2 penalty."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from sklearn.base import BaseEstimator
from sklearn.linear_model import LinearRegression, PoissonRegressor
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from fspipe.data.event_targets import Counts, EventTarget, Survival, signed_durations
from fspipe.data.likelihood import Likelihood
from fspipe.kernels.linear.risk_sets import RiskSets

WIDEST_NEWTON = 200  # columns
_LEAST_PENALTY = 1e-9  # for each event; it settles collinear columns, and those that separate the rows
_MOST_STEPS, _MOST_HALVINGS, _SETTLED = 100, 40, 1e-10


class RateRegression(BaseEstimator):
    """Minimises the summed negative log-likelihood plus ``alpha / 2`` times the sum of squared coefficients."""

    target: ClassVar[EventTarget]

    def __init__(self, alpha: float = 1.0) -> None:
        self.alpha = alpha

    def fit(self, X: Any, y: np.ndarray, sample_weight: np.ndarray | None = None) -> Self:
        if not self.alpha >= 0:
            raise ValueError(f"alpha must be 0 or more, but it is {self.alpha}.")
        X, y = validate_data(self, X, accept_sparse="csr", dtype=float), np.asarray(y)
        if y.dtype.names:
            y = signed_durations(y[y.dtype.names[1]], y[y.dtype.names[0]])
        sets = self.target.risk_sets(y, np.ones(len(y)) if sample_weight is None else sample_weight)
        self.coef_, intercept = fit_equation(self.target, sets, X, self.alpha)
        self.intercept_ = float(intercept)
        return self

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse="csr", dtype=float, reset=False)
        return self.target.from_linear((X @ self.coef_ + self.intercept_)[None, None]).values[0]

    def as_scikit_learn(self) -> Any:
        """A scikit-learn estimator that predicts the same, and can be loaded without fspipe."""
        twin = PoissonRegressor() if isinstance(self.target, Counts) else LinearRegression()
        twin.fit(np.zeros((2, len(self.coef_))), np.ones(2))
        twin.coef_, twin.intercept_ = self.coef_, self.intercept_
        return twin

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.required = True
        return tags


class CoxRegression(RateRegression):
    """Cox's proportional hazards model, with Efron's method for ties. It predicts the log relative hazard."""

    target = Survival()


class PoissonRegression(RateRegression):
    """Poisson regression with a log link. It predicts the count for one unit of exposure."""

    target = Counts()


def fit_equation(target: EventTarget, sets: RiskSets, X: Any, alpha: float) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients and the intercept for a dense or sparse ``X``, (n_rows, n_columns)."""
    if not len(sets.ends):
        return np.zeros(X.shape[1]), np.array(-np.inf if isinstance(target, Counts) else 0.0)
    means = np.asarray(X.mean(axis=0)).ravel()
    if X.shape[1] <= WIDEST_NEWTON and not sparse.issparse(X):
        coef = newton(
            sets, np.subtract(X.T, means[:, None], order="C")[None], alpha, np.zeros((1, len(means)))
        )[0]
    else:
        coef = _quasi_newton(sets, X, means, alpha)
    centre = means @ coef  # the average row has a relative rate of 1
    return coef, target.intercept(sets, X @ coef - centre) - centre


def newton(sets: RiskSets, X: np.ndarray, alpha: float, coef: np.ndarray) -> np.ndarray:
    """Fit a batch of models, from ``coef``, (n_models, n_columns). ``X`` is (n_models, n_columns, n_rows)."""
    events = sets.events.sum()
    alpha = max(alpha, _LEAST_PENALTY * events)

    def at(coef: np.ndarray) -> tuple[Likelihood, np.ndarray]:
        fit = Likelihood(sets, np.vecmat(coef, X))
        return fit, fit.loss + alpha / 2 * np.square(coef).sum(axis=1)

    fit, value = at(coef)
    for _ in range(_MOST_STEPS):
        slope, hessian = np.matvec(X, fit.residuals) - alpha * coef, fit.information(X)
        diagonal = np.einsum("mjj->mj", hessian)
        diagonal += alpha + 1e-12 * np.abs(diagonal)
        step = np.linalg.solve(hessian, slope[..., None])[..., 0]
        if (step * slope).sum(axis=1).max() < _SETTLED * events:
            return coef + step
        for _ in range(_MOST_HALVINGS):
            fit, reached = at(coef + step)
            worse = ~(reached <= value + _SETTLED * events)
            if not worse.any():
                break
            step[worse] /= 2
        coef, value = coef + step, reached
    return coef


def _quasi_newton(sets: RiskSets, X: Any, means: np.ndarray, alpha: float) -> np.ndarray:
    """L-BFGS, in units in which the loss curves about equally along every column."""
    events = sets.events.sum()
    alpha = max(alpha, _LEAST_PENALTY * events)
    squares = np.asarray((X.power(2) if sparse.issparse(X) else np.square(X)).mean(axis=0)).ravel()
    scale = (events * np.maximum(squares - means**2, 0.0) + alpha) ** -0.5

    def objective(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        coef = scaled * scale
        fit = Likelihood(sets, X @ coef)
        return fit.loss + alpha / 2 * coef @ coef, (alpha * coef - X.T @ fit.residuals) * scale

    options = {"gtol": 1e-6, "ftol": 1e-13, "maxiter": 2000}
    return minimize(objective, np.zeros(len(scale)), jac=True, method="L-BFGS-B", options=options).x * scale
