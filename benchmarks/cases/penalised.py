"""The L1 path with 5-fold cross-validation.

Peers get standardised columns, the same folds, and only the penalties that fspipe went through before it
stopped. They run at their default tolerance, with warm starts where they have them.
"""

import warnings
from functools import partial

import numpy as np
from sklearn import linear_model
from sklearn.model_selection import KFold, StratifiedKFold

from benchmarks.harness import Contest, case
from fspipe import make_stage


def _data(n, p):
    rng = np.random.default_rng(0)
    X = np.asfortranarray(rng.normal(size=(n, p)) + 0.4 * rng.normal(size=(n, 1)))
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    planted = 20 if n > p else 6
    return X, X[:, :planted] @ np.resize([1.0, -1.0], planted) + rng.normal(size=n) * planted / 6


def _contest(X, y, name, peers):
    """Each peer maps (X, y, penalties, splits) to its chosen penalty and coefficients."""
    stage = make_stage("lasso", rule="best", n_jobs=1)
    grid = np.array(list(dict.fromkeys(row["penalty"] for row in stage.fit(X, y).tables_["penalty_path"])))
    splitter = StratifiedKFold if name == "C" else KFold
    splits = list(splitter(5, shuffle=True, random_state=0).split(X, y))

    def quietly(peer):
        with warnings.catch_warnings(action="ignore"):
            return peer(X, y, grid, splits)

    def agree(ours, theirs):
        steps = abs(np.abs(grid - ours.facts_[name]).argmin() - np.abs(grid - theirs[0]).argmin())
        kept = np.ravel(theirs[1]) != 0
        shared = (kept & ours.support_).sum() / (kept | ours.support_).sum()
        penalty = "same penalty" if not steps else f"penalties {steps} grid steps apart"
        return not steps and shared >= 0.9, f"{penalty}, {shared:.0%} of the features shared"

    return Contest(
        lambda: stage.fit(X, y), {key: partial(quietly, peer) for key, peer in peers.items()}, agree
    )


def _lasso_cv(X, y, alphas, splits):
    fitted = linear_model.LassoCV(alphas=alphas, cv=splits).fit(X, y)
    return fitted.alpha_, fitted.coef_


def _by_paths(path, loss, X, y, grid, splits):
    """Cross-validate with ``path``, which gives (penalties x columns) coefficients and their intercepts."""
    total = np.zeros(len(grid))
    for train, test in splits:
        coefs, intercepts = path(np.asfortranarray(X[train]), y[train], grid)
        total += [loss(y[test], X[test] @ coef + b) for coef, b in zip(coefs, intercepts, strict=True)]
    best = total.argmin()
    return grid[best], path(X, y, grid[best : best + 1])[0][0]


def _warm_path(model, setting, convert, X, y, grid):
    fits = [
        (
            model.set_params(**{setting: convert(value, len(y))}).fit(X, y).coef_.ravel().copy(),
            model.intercept_,
        )
        for value in grid
    ]
    return [coef for coef, _ in fits], [b for _, b in fits]


def _linear(n, p):
    import celer
    import skglm

    def skglm_path(X, y, alphas):
        return _warm_path(skglm.Lasso(warm_start=True), "alpha", lambda alpha, rows: alpha, X, y, alphas)

    def celer_path(X, y, alphas):
        centre = X.mean(axis=0)
        coefs = celer.celer_path(X - centre, y - y.mean(), "lasso", alphas=alphas, tol=1e-4, prune=1)[1].T
        return coefs, y.mean() - coefs @ centre

    def loss(y, fit):
        return np.mean((y - fit) ** 2)

    peers = {
        "scikit-learn": _lasso_cv,
        "celer": partial(_by_paths, celer_path, loss),
        "skglm": partial(_by_paths, skglm_path, loss),
    }
    return _contest(*_data(n, p), "alpha", peers)


def _logistic(n, p):
    import celer
    import skglm

    def liblinear_path(X, y, Cs):
        model = linear_model.LogisticRegression(l1_ratio=1, solver="liblinear", random_state=0)
        return _warm_path(model, "C", lambda C, rows: C * n / rows, X, y, Cs)

    def skglm_path(X, y, Cs):
        model = skglm.SparseLogisticRegression(warm_start=True)
        return _warm_path(model, "alpha", lambda C, rows: 1 / (C * n), X, y, Cs)

    def celer_path(X, y, Cs):  # it has no intercept, which these balanced classes hardly need
        coefs = celer.celer_path(X, 2.0 * y - 1, "logreg", alphas=len(y) / (Cs * n), use_PN=True, tol=1e-4)[1]
        return coefs.T, np.zeros(len(Cs))

    def loss(y, margin):
        return np.mean(np.logaddexp(0, margin) - y * margin)

    X, y = _data(n, p)
    paths = {"scikit-learn": liblinear_path, "celer": celer_path, "skglm": skglm_path}
    peers = {key: partial(_by_paths, path, loss) for key, path in paths.items()}
    return _contest(X, (y > np.median(y)).astype(int), "C", peers)


@case("L1 path with CV, linear, 2,000 x 500", must=1, goal=2)
def lasso_linear_tall():
    return _linear(2000, 500)


@case("L1 path with CV, linear, 100 x 10,000", must=1, goal=2)
def lasso_linear_wide():
    return _linear(100, 10_000)


@case("L1 path with CV, logistic, 2,000 x 500", must=1, goal=2)
def lasso_logistic_tall():
    return _logistic(2000, 500)


@case("L1 path with CV, logistic, 100 x 10,000", must=1, goal=2)
def lasso_logistic_wide():
    return _logistic(100, 10_000)
