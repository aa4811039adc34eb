"""A whole study: a four-stage chain, refitted in every fold of every permutation."""

import warnings

import numpy as np
from sklearn.datasets import load_wine
from sklearn.feature_selection import (
    SelectFromModel,
    SelectKBest,
    SequentialFeatureSelector,
    VarianceThreshold,
    f_classif,
)
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, permutation_test_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.harness import Contest, case
from fspipe import Chain, evaluate, make_stage

OURS, THEIRS = 99, 5  # permutations; the peer's time is scaled up, since each costs the same


@case("Whole study: Wine; variance, F test, L1, forward 5-NN; 5 folds; 99 permutations", must=30, goal=100)
def whole_study() -> Contest:
    X, y = load_wine(return_X_y=True)
    X = X + np.random.default_rng(0).normal(size=X.shape) * 1e-4  # unties distances
    folds = StratifiedKFold(5, shuffle=True, random_state=0)

    def ours() -> float:
        chain = Chain(
            [
                ("clean", make_stage("variance")),
                ("screen", make_stage("anova", k=10)),
                ("embed", make_stage("lasso", C=1.0)),
                ("search", make_stage("forward", k=5)),
            ]
        )
        return evaluate(chain, X, y, model="knn", metric="accuracy", permutations=OURS, n_jobs=1).score

    def scikit_learn() -> float:
        l1 = LogisticRegression(C=1.0, l1_ratio=1, solver="saga", max_iter=5000, random_state=0)
        search = SequentialFeatureSelector(KNeighborsClassifier(), n_features_to_select=5, cv=folds)
        pipeline = make_pipeline(
            VarianceThreshold(),
            StandardScaler(),
            SelectKBest(f_classif, k=10),
            SelectFromModel(l1, threshold=1e-5),
            search,
            KNeighborsClassifier(),
        )
        with warnings.catch_warnings(action="ignore"):
            return permutation_test_score(pipeline, X, y, cv=folds, n_permutations=THEIRS)[0]

    return Contest(
        ours,
        {f"scikit-learn, scaled from {THEIRS} permutations,": scikit_learn},
        lambda mine, theirs: (abs(mine - theirs) < 1e-9, f"nested accuracy {mine:.4f} and {theirs:.4f}"),
        work=lambda mine, theirs: (1 + OURS) / (1 + THEIRS),
    )
