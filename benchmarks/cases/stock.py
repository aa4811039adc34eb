"""Methods that scikit-learn has too. None should be slower here."""

from functools import partial
from typing import Any

import numpy as np
from sklearn import feature_selection as stock
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from benchmarks.harness import CASES, Case, Contest
from benchmarks.survey import make_data
from fspipe import make_stage

_TOP = {"threshold": -np.inf, "max_features": 5}
_EVERY = ["small", "tall", "wide", "sparse"]
# name -> our method and parameters, scikit-learn's selector, whether the target is an amount, and the shapes
PAIRS: dict[str, tuple[str, dict[str, Any], Any, bool, list[str]]] = {
    "f_classif": ("anova", {"k": 5}, stock.SelectKBest(k=5), False, _EVERY),
    "f_regression": (
        "anova", {"k": 5}, stock.SelectKBest(stock.f_regression, k=5), True, _EVERY,
    ),
    "variance": ("variance", {}, stock.VarianceThreshold(), False, _EVERY),
    "rfe_linear": (
        "rfe", {"k": 5, "model": "linear"}, stock.RFE(LinearRegression(), n_features_to_select=5), True,
        ["small", "tall"],
    ),
    "rfe_logistic": (
        "rfe", {"k": 5}, stock.RFE(LogisticRegression(), n_features_to_select=5), False,
        ["small", "tall", "many-class"],
    ),
    "tree": (
        "tree", {"k": 5}, stock.SelectFromModel(DecisionTreeClassifier(random_state=0), **_TOP), False,
        ["small", "wide", "sparse", "many-class"],
    ),
    "from_tree": (
        "from_model", {"k": 5, "model": DecisionTreeClassifier(random_state=0), "importance": "gain"},
        stock.SelectFromModel(DecisionTreeClassifier(random_state=0), **_TOP), False, ["small", "wide", "sparse"],
    ),
    "lasso": ("lasso", {"alpha": 0.3}, stock.SelectFromModel(Lasso(0.3)), True, _EVERY),
    "ridge": (
        "ridge", {"alpha": 1.0, "k": 5}, stock.SelectFromModel(Ridge(), **_TOP), True, _EVERY,
    ),
}  # fmt: skip
_STANDARDISED = ("rfe", "lasso", "ridge")  # these scale their input, so the peer must too


def overlap(exact: bool, ours: np.ndarray, theirs: np.ndarray) -> tuple[bool, str]:
    common = int((ours & theirs).sum())
    agree = (ours == theirs).all() if exact else 2 * common > theirs.sum()
    return bool(agree), f"{common} of its {theirs.sum():,} features"


def contest(name: str, shape: str) -> Contest:
    method, params, selector, regression, _ = PAIRS[name]
    X, y = make_data(shape, regression=regression)
    stage = make_stage(method, n_jobs=1, **params)
    scaled = make_pipeline(StandardScaler(with_mean=shape != "sparse"), selector)

    def peer() -> np.ndarray:
        (scaled if method in _STANDARDISED else selector).fit(X, y)
        return selector.get_support()

    # A tree on binned values breaks ties in its own way, so only most of its choice can be the same.
    return Contest(
        lambda: stage.fit(X, y).get_support(), {"scikit-learn": peer}, partial(overlap, method != "tree")
    )


for name, pair in PAIRS.items():
    for shape in pair[-1]:
        CASES[f"stock_{name}_{shape}"] = Case(f"{name}, {shape}", 1, 3, partial(contest, name, shape))
