"""permutation, boruta and null_importance."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn.datasets import load_diabetes, load_wine, make_friedman1
from sklearn.ensemble import RandomForestClassifier
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import train_test_split

from fspipe import Chain, make_stage
from fspipe.core.context import Context
from fspipe.data.ingest import make_table

MADELON = (28, 48, 64, 105, 128, 153, 241, 281, 318, 336, 338, 378, 433, 442, 451, 453, 455, 472, 475, 493)


def select(method, X, y, design=None, **params):
    return make_stage(method, **params).apply(make_table(X, y, **design or {}), Context())


def mixed_columns(rng, n=100):
    X = pd.DataFrame(rng.normal(size=(n, 4)) + rng.normal(size=(n, 1))).add_prefix("n")
    return X.assign(
        rare=rng.random(n) < 0.05, many=rng.choice(list("abcdefghijkl"), n), count=rng.poisson(1, n)
    )


def independent(rng):
    return mixed_columns(rng), rng.random(100) < 0.3, {}


def class_weighted(rng):
    y = rng.permutation(100) < 15
    return mixed_columns(rng), y, {"sample_weight": np.where(y, 6.0, 1.0)}


def grouped(rng):
    group = np.repeat(np.arange(24), rng.integers(3, 9, 24))
    X = rng.normal(size=(24, 7))[group] + rng.normal(size=(len(group), 7)) / 4
    return X, rng.permutation(24)[group] % 2, {"groups": group}


def autocorrelated(rng, n=200):
    series = lfilter([1], [1, -0.8], rng.normal(size=(n, 8)), axis=0)
    return series[:, 1:], series[:, 0], {"time": np.arange(n)}


def test_permutation_agrees_with_scikit_learn_in_mean_and_spread():
    X, y = load_diabetes(return_X_y=True)
    fitted = LinearRegression().fit(X[:300], y[:300])
    expected = permutation_importance(fitted, X[300:], y[300:], n_repeats=150, random_state=0)
    folds = [(np.arange(300), np.arange(300, 442))]
    found = select("permutation", X, y + 0.5, model="linear", folds=folds, repeats=2000)
    np.testing.assert_array_less(
        np.abs(found.scores - expected.importances_mean), expected.importances_std / 3
    )
    np.testing.assert_allclose(found.columns["spread"], expected.importances_std, rtol=0.2)


def test_published_wine_permutation_importance():
    wine = load_wine()
    X, y = wine.data, wine.target  # unnamed, as the published forest saw the columns in this order
    folds = [train_test_split(np.arange(len(y)), test_size=0.3, random_state=0, stratify=y)]
    model = RandomForestClassifier(100, random_state=0)
    stage = make_stage("permutation", model=model, metric="accuracy", folds=folds, repeats=50).fit(X, y)
    top = pd.Series(stage.scores_, wine.feature_names).nlargest(3)
    assert set(top.index[:2]) == {"color_intensity", "proline"}
    assert top.index[2] == "flavanoids"
    np.testing.assert_allclose(top, [0.1, 0.1, 0.05], atol=0.02)


@pytest.mark.parametrize("model", ["logistic", {"name": "random_forest", "n_estimators": 5}])
def test_permutation_shortcuts_give_the_models_own_answer(model):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"flag": rng.random(150) < 0.5, "level": rng.choice(list("abc"), 150)})
    y = X.flag + (X.level == "a") * 1.0 + rng.normal(size=150) > 1
    fast, slow = (select("permutation", X, y, model=model, engine=engine) for engine in ("auto", "refit"))
    assert fast.facts["engine"] != slow.facts["engine"] == "predict"
    np.testing.assert_allclose(fast.scores, slow.scores, atol=1e-9)


def test_permutation_shuffles_a_feature_group_together():
    rng = np.random.default_rng(0)
    shared, gap = rng.normal(size=(2, 400))
    X, y = np.column_stack([5 * shared + gap, 5 * shared, rng.normal(size=400)]), gap
    assert select("permutation", X, y, model="linear").scores[0] > 20
    together = select("permutation", X, y, model="linear", feature_groups={"pair": [0, 1]}).scores
    assert together[0] == together[1] == pytest.approx(2, abs=0.2)


def test_permutation_names_folds_that_it_cannot_score():
    X, y = np.random.default_rng(0).normal(size=(60, 2)), np.arange(60) % 2
    folds = [(np.arange(40), np.arange(40, 60)), (np.arange(40), np.arange(40, 60, 2))]
    selection = select("permutation", X + y[:, None], y, folds=folds)
    assert "undefined in 1 of the 2" in selection.notes[0]
    assert np.isfinite(selection.scores).all()


def test_published_madelon(public_table):
    X = public_table("madelon")
    y, relevant = X.pop("class"), {f"f{j}" for j in MADELON}
    chosen = set(make_stage("boruta").fit(X, y).get_feature_names_out())
    assert len(chosen & relevant) >= 19
    assert len(chosen - relevant) <= 1


@pytest.mark.parametrize("importance", ["oob_impurity", "impurity", "oob_permutation"])
def test_boruta_confirms_redundant_features_too(importance):
    X, y = make_friedman1(400, 12, random_state=0)
    selection = select("boruta", np.column_stack([X, X[:, 0], np.ones(400)]), y, importance=importance)
    assert np.flatnonzero(selection.columns["status"] == "confirmed").tolist() == [0, 1, 2, 3, 4, 12]
    assert selection.priority.argmin() == 13
    assert "constant" in selection.reason(13)
    assert selection.p_values is None


def test_boruta_decides_as_soon_as_the_binomial_test_allows():
    y = np.arange(100) % 2
    selection = select("boruta", np.column_stack([y] * 4), y, alpha=0.01)
    assert selection.facts == {"rounds": 9, "confirmed": 4, "tentative": 0, "rejected": 0}  # 2^-9 < 0.01 / 4


@pytest.mark.parametrize(("tentative", "kept"), [("keep", 10), ("median", 5), ("drop", 0)])
def test_boruta_leaves_tentative_features_to_its_parameter(tentative, kept):
    selection = select("boruta", *make_friedman1(500, 10, random_state=1), rounds=5, tentative=tentative)
    assert set(selection.columns["status"]) == {"tentative"}
    assert np.flatnonzero(selection.kept).tolist() == list(range(kept))
    assert "tentative" in selection.notes[0]


@pytest.mark.parametrize("make", [grouped, autocorrelated])
def test_boruta_is_not_fooled_by_dependent_rows(make):
    aware = naive = 0
    for seed in range(10):
        X, y, design = make(np.random.default_rng(seed))
        aware += select("boruta", X, y, design, n_estimators=20, rounds=20).facts["confirmed"]
        naive += select("boruta", X, y, n_estimators=20, rounds=20).facts["confirmed"]
    assert 3 * aware < naive


@pytest.mark.slow
@pytest.mark.parametrize("make", [independent, class_weighted, grouped, autocorrelated])
def test_null_importance_holds_its_level(make):
    runs = [
        select(
            "null_importance", *make(np.random.default_rng(seed)), n_estimators=5, permutations=30, seed=seed
        )
        for seed in range(150)
    ]
    runs = [run for run in runs if run.p_values is not None]
    assert 0.025 < np.mean([run.p_values <= 0.05 for run in runs]) < 0.07
    assert np.mean([run.kept.any() for run in runs]) < 0.085


@pytest.mark.parametrize("method", ["boruta", "null_importance"])
@pytest.mark.parametrize("make", [independent, class_weighted, grouped, autocorrelated])
def test_a_planted_feature_is_found_under_every_design(make, method):
    rng = np.random.default_rng(0)
    X, y, design = make(rng)
    X = pd.DataFrame(X).add_prefix("x").assign(a=y / np.std(y) + rng.normal(size=len(y)) / 2)
    assert select(method, X, y, design).kept[0]


def test_null_importance_survives_holm_over_many_features():
    X = np.random.default_rng(0).normal(size=(300, 300))
    selection = select("null_importance", X, X[:, 0] + X[:, 1] > 0, correction="holm")
    assert np.flatnonzero(selection.kept).tolist() == [0, 1]
    assert selection.p_values[0] == pytest.approx(1 / (1 + 50 * 300))


def test_null_importance_corrects_the_classical_importance():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"flag": rng.random(400) < 0.5, "noise": pd.Categorical(rng.integers(40, size=400))})
    selection = select("null_importance", X, X.flag + 1.5 * rng.normal(size=400), importance="impurity")
    assert selection.columns["importance"].argmax() == 1
    assert selection.kept.tolist() == [True, False]


def test_null_importance_says_when_it_has_too_few_permutations():
    selection = select("null_importance", *make_friedman1(100, 6, random_state=0), permutations=5)
    assert "Raise permutations" in selection.notes[0]


@pytest.mark.parametrize("method", ["boruta", "null_importance"])
def test_no_claim_is_made_after_a_stage_that_used_the_target(method):
    X = np.random.default_rng(0).normal(size=(120, 200))
    chain = Chain([("screen", make_stage("anova", k=8)), ("last", make_stage(method))])
    selection = chain.apply(make_table(X, X[:, 0] > 0), Context()).steps[1].selection
    assert selection.kept[0]
    assert selection.p_values is selection.p_adjusted is None
    assert "earlier stage" in selection.notes[-1]
    assert not any("p-value" in selection.reason(j) for j in np.flatnonzero(~selection.kept))


def test_null_importance_reports_no_p_values_for_a_trending_target():
    X, y, design = autocorrelated(np.random.default_rng(0))
    selection = select("null_importance", X, y + np.arange(len(y)) / 10, design, n_estimators=10)
    assert selection.p_values is None
    assert "trends" in selection.notes[-1]
