"""Forward selection by cross-validation, on the fast scorers."""

from functools import cache

import numpy as np
from sklearn.base import is_classifier
from sklearn.datasets import load_wine, make_classification, make_regression
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import scale

import fspipe
from benchmarks.harness import Contest, case


def forward(X, y, model, metric, k, beside=None, converged=None) -> Contest:
    from mlxtend.feature_selection import SequentialFeatureSelector as Mlxtend

    splitter = (StratifiedKFold if is_classifier(model) else KFold)(5, shuffle=True, random_state=0)

    def ours():
        stage = fspipe.make_stage("forward", k=k, model=model, metric=metric, folds=5, seed=0, n_jobs=1)
        return set(stage.fit(X, y).get_support(indices=True))

    def scikit_learn(model=model):
        selector = SequentialFeatureSelector(model, n_features_to_select=k, scoring=metric, cv=splitter)
        return set(selector.fit(X, y).get_support(indices=True))

    def mlxtend():
        return set(Mlxtend(model, k_features=k, scoring=metric, cv=splitter).fit(X, y).k_feature_idx_)

    reference = cache(lambda: scikit_learn(converged))

    def agree(mine, theirs):
        common = f"{len(mine & theirs)} of {k} in common"
        if mine != theirs and converged is not None and mine == reference():
            return True, f"same subset as scikit-learn converged; {common} at its default tolerance"
        return mine == theirs, "same subset" if mine == theirs else common

    return Contest(ours, {"scikit-learn": scikit_learn, "mlxtend": mlxtend}, agree, beside=beside or {})


def two_classes():
    return make_classification(2000, 50, n_informative=10, n_redundant=0, random_state=0)


@case("Forward, least squares, 2,000 x 100 -> 15, cv 5", must=200, goal=1000)
def forward_least_squares() -> Contest:
    import abess
    from fastcan import FastCan

    X, y = make_regression(2000, 100, n_informative=20, noise=30, random_state=0)
    beside = {
        "abess": lambda: abess.LinearRegression(support_size=[15]).fit(X, y),
        "fastcan": lambda: FastCan(15, verbose=0).fit(X, y),
    }
    return forward(X, y, LinearRegression(), "r2", 15, beside)


@case("Forward, logistic, 2,000 x 50 -> 8, cv 5", must=30, goal=100)
def forward_logistic() -> Contest:
    import abess

    X, y = two_classes()
    beside = {"abess": lambda: abess.LogisticRegression(support_size=[8]).fit(X, y)}
    # The peers are timed at their default tolerance, which is quicker than the optimum that fspipe finds.
    return forward(
        X, y, LogisticRegression(), "roc_auc", 8, beside, LogisticRegression(tol=1e-8, max_iter=1000)
    )


@case("Forward, 5-NN, Wine -> 5, cv 5", must=80, goal=300)
def forward_knn_wine() -> Contest:
    X, y = load_wine(return_X_y=True)
    # Wine's values are rounded, and scikit-learn has no fixed rule for tied distances. A trace of noise unties them.
    X = scale(X) + np.random.default_rng(0).normal(scale=1e-4, size=X.shape)
    return forward(X, y, KNeighborsClassifier(), "accuracy", 5)


@case("Forward, 5-NN, 2,000 x 50 -> 8, cv 5", must=20, goal=50)
def forward_knn() -> Contest:
    return forward(*two_classes(), KNeighborsClassifier(), "accuracy", 8)
