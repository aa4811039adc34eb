"""Filters beside scikit-learn's and SciPy's, on tall, wide and sparse input."""

from typing import Any

import numpy as np
from scipy import sparse, stats
from sklearn.feature_selection import SelectKBest, VarianceThreshold, f_classif, f_regression

from benchmarks.harness import Contest, case
from fspipe import make_stage

TALL, WIDE = (100_000, 200), (200, 20_000)


def dense(shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    return rng.normal(size=shape), rng.integers(2, size=shape[0])


def words() -> tuple[Any, np.ndarray]:
    rng = np.random.default_rng(0)
    X = sparse.random_array((20_000, 50_000), density=0.002, format="csr", rng=rng)
    return X, rng.integers(2, size=20_000)


def same_scores(ours: np.ndarray, theirs: np.ndarray) -> tuple[bool, str]:
    return np.allclose(ours, theirs, rtol=1e-6, atol=1e-9), "the same scores"


def against(method: str, X: Any, y: Any, peers: dict[str, Any], **params: Any) -> Contest:
    return Contest(lambda: make_stage(method, n_jobs=1, **params).fit(X, y).scores_, peers, same_scores)


def f_test(X: Any, y: np.ndarray, peer: Any = f_classif) -> Contest:
    return against("anova", X, y, {"scikit-learn": lambda: SelectKBest(peer, k=50).fit(X, y).scores_}, k=50)


def variance(X: Any) -> Contest:
    return against("variance", X, None, {"scikit-learn": lambda: VarianceThreshold().fit(X).variances_})


@case("F test, 100,000 x 200", must=1, goal=2)
def filter_anova_tall() -> Contest:
    return f_test(*dense(TALL))


@case("F test, 200 x 20,000", must=1, goal=2)
def filter_anova_wide() -> Contest:
    return f_test(*dense(WIDE))


@case("F test, sparse rows (CSR), 20,000 x 50,000", must=1, goal=2)
def filter_anova_sparse() -> Contest:
    return f_test(*words())


@case("F test, sparse columns (CSC), 20,000 x 50,000", must=1, goal=2)
def filter_anova_sparse_columns() -> Contest:
    X, y = words()
    return f_test(X.tocsc(), y)


@case("F test of amounts, 100,000 x 200", must=1, goal=2)
def filter_regression_tall() -> Contest:
    X, y = dense(TALL)
    return f_test(X, X[:, 0] + y, f_regression)


@case("Variance, 100,000 x 200", must=1, goal=2)
def filter_variance_tall() -> Contest:
    return variance(dense(TALL)[0])


@case("Variance, 200 x 20,000", must=1, goal=2)
def filter_variance_wide() -> Contest:
    return variance(dense(WIDE)[0])


@case("Variance, sparse 20,000 x 50,000", must=1, goal=2)
def filter_variance_sparse() -> Contest:
    return variance(words()[0])


@case("Kruskal-Wallis, 5,000 x 500", must=1, goal=2)
def filter_kruskal() -> Contest:
    X, y = dense((5_000, 500))
    return against("kruskal", X, y, {"SciPy": lambda: stats.kruskal(X[y == 0], X[y == 1]).statistic}, k=50)
