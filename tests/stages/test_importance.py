"""rfe, boruta, from_model and null_importance with any model and any importance."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import make_friedman1
from sklearn.inspection import permutation_importance
from sklearn.neighbors import KNeighborsRegressor

from fspipe import make_stage
from fspipe.core.context import Context
from fspipe.data.ingest import make_table
from fspipe.runtime.errors import UserError

BOOSTER = {"name": "lightgbm", "n_estimators": 10, "num_leaves": 6, "learning_rate": 0.3}
METHODS = {
    "from_model": {"k": 2},
    "rfe": {"k": 2},
    "boruta": {"rounds": 10},
    "null_importance": {"permutations": 5, "k": 2},
}


def fit(method, X, y, design=None, **settings):
    return make_stage(method, n_jobs=1, **METHODS[method] | settings).fit(X, y, **design or {})


@pytest.fixture(scope="module")
def mixed():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(300, 3)), columns=["curve", "n1", "n2"])
    X["colour"] = rng.choice(["red", "green", "blue"], 300)
    return X, X["curve"].abs() * 3 + 4 * (X["colour"] == "red") + rng.normal(size=300) / 3


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("model", "importance"),
    [("knn", "auto"), ("svm", "auto"), (BOOSTER, "gain"), (BOOSTER, "permutation"), (BOOSTER, "shap")],
)
def test_any_model_finds_a_curve_and_a_category(mixed, method, model, importance):
    stage = fit(method, *mixed, model=model, importance=importance)
    assert stage.get_feature_names_out().tolist() == ["curve", "colour"]


@pytest.mark.parametrize(
    ("method", "importance"), [*zip(METHODS, ["gain", "shap", "auto", "gain"], strict=True)]
)
@pytest.mark.parametrize(("library", "trees"), [("xgboost", "n_estimators"), ("catboost", "iterations")])
def test_the_other_boosters_serve_too(mixed, method, importance, library, trees):
    pytest.importorskip(library)
    model = {"name": library, trees: 10, "max_depth": 3, "learning_rate": 0.3}
    stage = fit(method, *mixed, model=model, importance=importance)
    assert stage.get_feature_names_out().tolist() == ["curve", "colour"]


@pytest.mark.parametrize("method", METHODS)
def test_a_model_serves_classes_keep_feature_groups_and_the_design(mixed, method):
    X, y = mixed
    rows = np.arange(300)
    settings = {"keep": ["n1"], "feature_groups": {"pair": ["curve", "n2"]}}
    for model, design in [
        (BOOSTER, {"groups": rows // 3, "sample_weight": 1 + rows % 2}),
        ("knn", {"time": rows}),
    ]:
        stage = fit(method, X.assign(n3=np.sin(rows**2)), y > y.median(), design, model=model, **settings)
        assert list(stage.reasons_) == ["n3"]


def test_shadows_of_a_sparse_table_are_those_of_the_dense_one(mixed):
    X = mixed[0].drop(columns="colour").clip(lower=0).to_numpy()
    dense, thin = (
        fit("boruta", given, mixed[1], model="ridge", rounds=3) for given in (X, sparse.csr_array(X))
    )
    np.testing.assert_array_equal(dense.scores_, thin.scores_)


@pytest.mark.parametrize("method", ["from_model", "rfe"])
@pytest.mark.parametrize(
    "model", [{"name": "random_forest", "n_estimators": 10}, {"name": "lightgbm", "n_estimators": 50}]
)
def test_auto_does_not_favour_many_values(method, model):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"flag": rng.integers(2, size=900), "number": rng.normal(size=900), "other": rng.random(900)}
    )
    y = 0.6 * X["flag"] + rng.normal(size=900)
    assert fit(method, X, y, model=model, k=1).get_feature_names_out().tolist() == ["flag"]
    assert "flag" in fit(method, X, y, model=model, k=1, importance="gain").reasons_


def test_permutation_is_scikit_learns_on_new_rows():
    X, y = make_friedman1(3000, 6, random_state=0)
    found = fit("from_model", X[:1500], y[:1500], model=KNeighborsRegressor()).scores_
    model = KNeighborsRegressor().fit(X[:1000], y[:1000])
    expected = permutation_importance(model, X[1500:], y[1500:], n_repeats=2, random_state=0).importances_mean
    np.testing.assert_allclose(found, expected, atol=0.06)


def test_shap_is_lightgbms():
    from lightgbm import LGBMRegressor

    X, y = make_friedman1(200, 6, random_state=0)
    model = LGBMRegressor(n_estimators=5, verbose=-1, n_jobs=1)
    found = fit("from_model", X, y, model=model, importance="shap").scores_
    np.testing.assert_allclose(found, np.abs(model.fit(X, y).predict(X, pred_contrib=True)).mean(axis=0)[:-1])


def test_a_large_step_still_scores_small_sizes():
    X, y = make_friedman1(400, 100, random_state=0)
    stage = fit("rfe", X, y, model=BOOSTER, importance="gain", k="auto", step=0.2, folds=2)
    assert 3 <= stage.support_.sum() <= 8


@pytest.mark.parametrize(("name", "own"), [("gain", "impurity"), ("permutation", "oob_permutation")])
def test_the_built_in_forest_takes_the_common_names(mixed, name, own):
    one, other = (fit("null_importance", *mixed, importance=i, n_estimators=5).scores_ for i in (name, own))
    np.testing.assert_array_equal(one, other)


@pytest.mark.parametrize(
    ("method", "settings", "message"),
    [
        ("rfe", {"model": "ridge", "importance": "shap"}, "no SHAP values of its own"),
        ("rfe", {"model": "knn", "importance": "gain"}, "neither coefficients"),
        ("boruta", {"importance": "shap"}, "needs a booster"),
        ("boruta", {"model": "tree", "importance": "oob_impurity"}, "built-in forest's"),
        ("null_importance", {"model": "tree", "max_depth": 3}, "Give it inside model"),
    ],
)
def test_what_cannot_be_measured_is_refused_before_the_run(mixed, method, settings, message):
    with pytest.raises(UserError, match=message):
        make_stage(method, **settings).verify(make_table(*mixed), Context())
