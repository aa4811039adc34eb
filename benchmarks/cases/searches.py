"""Backward, floating, exhaustive and genetic search, for each subset scored; and RFE with cross-validation."""

import random
from contextlib import redirect_stdout

import numpy as np
from sklearn.datasets import load_wine, make_classification, make_regression
from sklearn.feature_selection import RFECV
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import check_cv
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import scale

from benchmarks.harness import Contest, case
from fspipe import make_stage

FOLDS = {"n": 5, "shuffle": False}


def least_squares(rows, features):
    X, y = make_regression(rows, features, n_informative=features // 2, noise=60.0, random_state=0)
    return X, y, LinearRegression(), "r2"


def logistic(rows, features):
    X, y = make_classification(rows, features, n_informative=features // 2, n_redundant=0, random_state=0)
    return scale(X), y, LogisticRegression(tol=1e-8, max_iter=1000), "neg_log_loss"


def knn(rows, features):
    X, y, *_ = logistic(rows, features)
    return X, y, KNeighborsClassifier(), "roc_auc"


def wine():
    X, y = load_wine(return_X_y=True)
    return scale(X), y, KNeighborsClassifier(), "accuracy"


def ours(method, X, y, model, metric, **settings):
    """The subset, its inner score and the number of subsets scored."""
    stage = make_stage(method, model=model, metric=metric, folds=FOLDS, n_jobs=1, **settings).fit(X, y)
    return tuple(stage.get_support(indices=True)), stage.facts_["inner_score"], stage.facts_["evaluations"]


def same_subset(our, their):
    return our[0] == their[0], f"same {len(our[0])} features"


def per_subset(our, their):
    return our[2] / their[2]


class CountedFolds:
    """Counts the subsets that a peer scores, repeats included."""

    def __init__(self, X, y, model):
        self.splits = list(check_cv(5, y, classifier=not isinstance(model, LinearRegression)).split(X, y))
        self.count = 0

    def get_n_splits(self, *args, **kwargs):
        return len(self.splits)

    def split(self, *args, **kwargs):
        self.count += 1
        return iter(self.splits)


def sequential(method, problem, k, floating=False):
    from mlxtend.feature_selection import SequentialFeatureSelector

    X, y, model, metric = problem

    def mlxtend():
        folds = CountedFolds(X, y, model)
        found = SequentialFeatureSelector(model, k, method == "forward", floating, scoring=metric, cv=folds)
        return found.fit(X, y).k_feature_idx_, found.k_score_, folds.count

    return Contest(
        lambda: ours(method, *problem, k=k, floating=floating), {"mlxtend": mlxtend}, same_subset, per_subset
    )


def exhaustive(problem, low, high):
    from mlxtend.feature_selection import ExhaustiveFeatureSelector

    X, y, model, metric = problem

    def mlxtend():
        found = ExhaustiveFeatureSelector(model, low, high, print_progress=False, scoring=metric).fit(X, y)
        return found.best_idx_, found.best_score_, len(found.subsets_)

    return Contest(
        lambda: ours("exhaustive", *problem, k="best", min_k=low, max_k=high),
        {"mlxtend": mlxtend},
        same_subset,
        per_subset,
    )


def genetic_peer(X, y, model, metric, evaluations, seed=0):
    """sklearn-genetic-opt's best subset, its score and the number of distinct subsets, up to ``evaluations``."""
    from sklearn_genetic import GAFeatureSelectionCV

    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002 - the peer draws from the global generators
    search = GAFeatureSelectionCV(model, cv=5, scoring=metric, verbose=False, refit=False)
    with redirect_stdout(None):
        search.fit(X, y, callbacks=_stop_at(evaluations))
    tried = list(search.fitness_cache.items())
    mask, best = max(tried[:evaluations], key=lambda item: np.nan_to_num(item[1]["fitness"][0], nan=-np.inf))
    return tuple(np.flatnonzero(mask)), best["fitness"][0], len(tried)


def _stop_at(evaluations):
    from sklearn_genetic.callbacks.base import BaseCallback

    class Budget(BaseCallback):
        def on_step(self, record=None, logbook=None, estimator=None):
            return len(estimator.fitness_cache) >= evaluations

    return Budget()


def genetic(problem, evaluations):
    def no_worse(our, their):
        return our[1] >= their[1] - 1e-9, f"inner score {our[1]:.4f} against {their[1]:.4f}"

    return Contest(
        lambda: ours("genetic", *problem, k="best", max_evaluations=evaluations),
        {"sklearn-genetic-opt": lambda: genetic_peer(*problem, evaluations)},
        no_worse,
        per_subset,
    )


def rfe(problem):
    X, y, model, metric = problem

    def scikit_learn():
        return (tuple(RFECV(model, cv=5, scoring=metric).fit(X, y).get_support(indices=True)),)

    return Contest(
        lambda: ours("rfe", *problem, k="best", step=1), {"scikit-learn": scikit_learn}, same_subset
    )


@case("Backward, least squares, 2,000 x 30 -> 8, cv 5", must=30, goal=200)
def backward_least_squares():
    return sequential("backward", least_squares(2000, 30), 8)


@case("Backward, logistic, 2,000 x 20 -> 6, cv 5", must=30, goal=200)
def backward_logistic():
    return sequential("backward", logistic(2000, 20), 6)


@case("Backward, 5-NN, 500 x 20 -> 6, cv 5", must=30, goal=200)
def backward_knn():
    return sequential("backward", knn(500, 20), 6)


@case("Floating forward, least squares, 2,000 x 40 -> 10, cv 5", must=30, goal=200)
def floating_least_squares():
    return sequential("forward", least_squares(2000, 40), 10, floating=True)


@case("Floating forward, logistic, 2,000 x 30 -> 8, cv 5", must=30, goal=200)
def floating_logistic():
    return sequential("forward", logistic(2000, 30), 8, floating=True)


@case("Floating forward, 5-NN, 500 x 30 -> 8, cv 5", must=30, goal=200)
def floating_knn():
    return sequential("forward", knn(500, 30), 8, floating=True)


@case("Exhaustive, least squares, 2,000 x 9, cv 5", must=30, goal=200)
def exhaustive_least_squares():
    return exhaustive(least_squares(2000, 9), 1, 9)


@case("Exhaustive, logistic, 2,000 x 8, cv 5", must=30, goal=200)
def exhaustive_logistic():
    return exhaustive(logistic(2000, 8), 1, 8)


@case("Exhaustive, 5-NN, Wine, 3 of 13, cv 5", must=30, goal=200)
def exhaustive_knn():
    return exhaustive(wine(), 3, 3)


@case("Genetic, least squares, 2,000 x 50, 400 subsets, cv 5", must=30, goal=200)
def genetic_least_squares():
    return genetic(least_squares(2000, 50), 400)


@case("Genetic, logistic, 2,000 x 40, 250 subsets, cv 5", must=30, goal=200)
def genetic_logistic():
    return genetic(logistic(2000, 40), 250)


@case("Genetic, 5-NN, 500 x 40, 250 subsets, cv 5", must=30, goal=200)
def genetic_knn():
    return genetic(knn(500, 40), 250)


@case("RFE with CV, least squares, 1,000 x 200", must=5, goal=20)
def rfe_least_squares():
    return rfe(least_squares(1000, 200))


@case("RFE with CV, logistic, 1,000 x 200", must=5, goal=20)
def rfe_logistic():
    return rfe(logistic(1000, 200))
