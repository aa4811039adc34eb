"""from_model, and the importances of a fitted model in each form of input."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectFromModel, VarianceThreshold
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.model_selection import train_test_split
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, scale
from sklearn.svm import SVC

from fspipe import make_stage
from fspipe.core.context import Context
from fspipe.data.ingest import make_table
from fspipe.models.importance import model_importance
from fspipe.models.model import resolve_model
from fspipe.runtime.errors import UserError
from fspipe.scorers.engines import fit_model


@pytest.fixture(scope="module")
def wine():
    X, y = load_wine(return_X_y=True, as_frame=True)
    X, _, y, _ = train_test_split(X, y, test_size=0.3, random_state=0, stratify=y)
    return X, y


@pytest.fixture(scope="module")
def mixed():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": 1.0, "b": rng.normal(size=400), "c_d": rng.choice(list("wxyz"), 400)})
    X["e"] = rng.normal(size=400)
    return X, 4.0 * X["c_d"].isin(["w", "z"]) + X["e"] + rng.normal(size=400) / 5


@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(tol=1e-8, max_iter=1000),
        SVC(kernel="linear"),
        RandomForestClassifier(20, random_state=0),
        LogisticRegression(l1_ratio=1, solver="saga", C=0.2, max_iter=1000, random_state=0),
    ],
)
def test_the_default_cut_is_scikit_learns(wine, model):
    X, y = scale(wine[0]), wine[1]
    expected = SelectFromModel(model).fit(X, y).get_support()
    np.testing.assert_array_equal(
        make_stage("from_model", model=model, importance="gain").fit(X, y).support_, expected
    )


def test_published_wine_with_liblinear(wine):
    model = OneVsRestClassifier(LogisticRegression(l1_ratio=1, solver="liblinear"))
    stage = make_stage("from_model", model=make_pipeline(StandardScaler(), model)).fit(*wine)
    assert set(stage.reasons_) == {"total_phenols", "nonflavanoid_phenols", "proanthocyanins"}


def test_lightgbm_is_read_by_gain(mixed):
    X, y = mixed[0][["b", "e"]], mixed[1]
    model = LGBMRegressor(n_estimators=10, verbose=-1, n_jobs=1)
    scores = make_stage("from_model", model=model, importance="gain").fit(X, y).scores_
    gain = model.set_params(importance_type="gain").fit(X, y).feature_importances_
    np.testing.assert_allclose(scores, gain / gain.sum())


@pytest.mark.parametrize(
    "model",
    [
        "ridge",
        "tree",
        {"name": "boosting", "max_iter": 10},
        LGBMRegressor(n_estimators=10),
        make_pipeline(VarianceThreshold(), StandardScaler(), Ridge()),
        {
            "_target_": "sklearn.pipeline.Pipeline",
            "preprocess": "none",
            "steps": [
                ("code", make_column_transformer((OneHotEncoder(), ["c_d"]), remainder="passthrough")),
                ("fit", Ridge()),
            ],
        },
    ],
)
def test_columns_are_traced_to_their_features(mixed, model):
    a, b, c_d, e = make_stage("from_model", model=model, importance="gain").fit(*mixed).scores_
    assert c_d > e > 10 * max(a, b)


def test_a_sparse_table_stays_sparse(monkeypatch):
    monkeypatch.setattr("fspipe.data.table.DENSE_CELLS", 10)
    X = sparse.random(200, 30, density=0.2, random_state=0, format="csr")
    stage = make_stage("from_model", model=Ridge(alpha=0.01), k=1).fit(X, X[:, 7].toarray().ravel())
    assert stage.get_feature_names_out().tolist() == ["x7"]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("knn", "'knn' has neither"),
        ("svm", "'svm' has neither"),
        (make_pipeline(PCA(), LogisticRegression()), "cannot be traced"),
    ],
)
def test_a_model_that_cannot_say_is_refused_before_the_run(wine, model, message):
    with pytest.raises(UserError, match=message):
        make_stage("from_model", model=model, importance="gain").verify(make_table(*wine), Context())


def test_coefficients_of_unscaled_features_come_with_a_warning(wine):
    X, y = wine[0], wine[1] + 0.5
    assert "unscaled" in make_stage("from_model", model=Ridge()).fit(X, y).notes_[0]
    assert not make_stage("from_model", model="ridge").fit(X, y).notes_


@pytest.mark.parametrize(
    ("spec", "classes"),
    [("ridge", 0), ("logistic", 2), ("logistic", 3), ("tree", 3), ("tree", 0), (Lasso(0.003, tol=1e-10), 0)],
)
def test_mostly_zeros_give_the_model_of_the_dense_matrix(spec, classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 80)) * (rng.random((200, 80)) < 0.08)
    y = (
        np.round(8 * X[:, :6].sum(axis=1) + 2 * rng.normal(size=200)) / 8
    )  # eighths add exactly, so ties stay ties
    y = np.digitize(y, [-0.2, 0.2][: classes - 1]) if classes else y
    weights = rng.integers(1, 4, 200)
    table = make_table(X, y, sample_weight=weights)
    model = resolve_model(spec, table.task, 0)
    expected = model_importance(model, fit_model(model, table, "refit"), table, norm=1)
    for given in (X, sparse.csr_array(X)):
        found = (
            make_stage("from_model", model=spec, importance="gain")
            .fit(given, y, sample_weight=weights)
            .scores_
        )
        np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("own", [True, False])
def test_the_grid_is_searched_whether_it_is_the_stages_or_the_runs(own):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 6))
    table = make_table(X, X[:, 0] - X[:, 1] + rng.normal(size=100) / 10)
    lasso = {"_target_": "sklearn.linear_model.Lasso", "alpha": 100.0, "tune": {"alpha": [100.0, 0.1]}}
    run = Context(None if own else lasso)
    selection = make_stage("from_model", model=lasso if own else {"max_iter": 500}).apply(table, run)
    assert (np.flatnonzero(selection.kept).tolist(), selection.facts["tuned"]) == ([0, 1], {"alpha": 0.1})
    assert "tuned" not in make_stage("from_model", model={"alpha": 0.5}).apply(table, Context(lasso)).facts
