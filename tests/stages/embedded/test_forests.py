"""The binned forest, against scikit-learn's trees and against brute force."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from fspipe import make_stage
from fspipe.core.context import Context
from fspipe.data.ingest import make_table
from fspipe.kernels.trees.forest_bins import bin_non_zeros, bin_numbers
from fspipe.stages.embedded import forest

WINE_IMPORTANCES = {
    "proline": 0.185453,
    "flavanoids": 0.174751,
    "color_intensity": 0.143920,
    "od280/od315_of_diluted_wines": 0.136162,
    "alcohol": 0.118529,
}


def scores(method, X, y, design=None, **params):
    return make_stage(method, **params).fit(X, y, **design or {}).scores_


def classical_tree(X, y, design=None, **params):
    return scores("tree", X, y, design, importance="impurity", **params)


def wine_split_a():
    X, y = load_wine(return_X_y=True, as_frame=True)
    X, _, y, _ = train_test_split(X, y, test_size=0.3, random_state=0, stratify=y)
    return X, y


def with_levels(classes, n=400):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"level": rng.choice(list("abcdefgh"), n), "other": rng.choice(list("uvwxyz"), n)})
    X["x"] = rng.normal(size=n)
    y = X.level.map(dict(zip("abcdefgh", rng.normal(size=8), strict=True))) + X.x + rng.normal(size=n) / 2
    X.loc[rng.random(n) < 0.1, "level"] = None
    return X, pd.qcut(y, classes, labels=False) if classes else y


def test_bins_keep_order_gaps_and_rare_values():
    rng = np.random.default_rng(0)
    spike = np.where(rng.random(1000) < 0.9, 0.0, rng.normal(size=1000))
    values = np.column_stack([rng.normal(size=1000), spike, np.r_[np.zeros(998), 1, 2]])
    values[:50, 0] = np.nan
    smooth, spiked, rare = bin_numbers(values, np.ones(1000), 19)
    assert (np.diff(smooth[50:][np.argsort(values[50:, 0])].astype(int)) >= 0).all()
    assert np.bincount(smooth).tolist() == [50] * 20
    assert not np.isin(spiked[spike != 0], spiked[spike == 0]).any()
    assert np.bincount(rare).tolist() == [0, 998, 1, 1]


@pytest.mark.parametrize("distinct", [40, 200])
@pytest.mark.parametrize("gaps", [0.0, 0.2])
@pytest.mark.parametrize("classes", [0, 2, 4])
def test_a_tree_is_scikit_learns_where_every_value_has_a_bin(classes, gaps, distinct):
    rng = np.random.default_rng(1)
    X = rng.integers(distinct, size=(900, 5)) / distinct
    y = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=900) / 3
    y = pd.qcut(y, classes, labels=False) if classes else y
    X[rng.random(X.shape) < gaps] = np.nan
    weights = rng.random(900) + 0.5
    reference = (DecisionTreeClassifier if classes else DecisionTreeRegressor)(max_depth=3, random_state=0)
    expected = reference.fit(X, y, sample_weight=weights).feature_importances_
    np.testing.assert_allclose(classical_tree(X, y, {"sample_weight": weights}, max_depth=3), expected)


def test_min_samples_leaf_is_scikit_learns():
    X, y = load_diabetes(return_X_y=True)
    X = X.round(2)
    expected = DecisionTreeRegressor(min_samples_leaf=25).fit(X, y).feature_importances_
    np.testing.assert_allclose(classical_tree(X, y, min_samples_leaf=25, task="regression"), expected)


def test_a_weight_of_two_is_a_repeated_row():
    X, y = with_levels(0)
    times = 1 + np.arange(len(y)) % 3
    rows = np.repeat(np.arange(len(y)), times)
    repeated = classical_tree(X.iloc[rows], y.iloc[rows], max_bins=20)
    np.testing.assert_allclose(classical_tree(X, y, {"sample_weight": times}, max_bins=20), repeated)


@pytest.mark.parametrize("classes", [0, 2])
def test_the_best_of_all_sets_of_levels_is_found(classes):
    X, y = with_levels(classes)
    sets = [
        (name, s)
        for name in ("level", "other")
        for r in range(1, 5)
        for s in combinations(X[name].fillna("?").unique(), r)
    ]
    indicators = np.column_stack([X[name].fillna("?").isin(s) for name, s in sets])
    brute = DecisionTreeRegressor(max_depth=3, random_state=0).fit(indicators, y).feature_importances_
    expected = pd.Series(brute).groupby([name for name, _ in sets]).sum()
    np.testing.assert_allclose(classical_tree(X[["level", "other"]], y, max_depth=3), expected)


@pytest.mark.parametrize("importance", ["oob_impurity", "impurity", "oob_permutation"])
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_the_names_of_levels_change_nothing(classes, importance):
    X, y = with_levels(classes)
    renamed = X.assign(level=X.level.map(dict(zip("abcdefgh", "qcxamzbe", strict=True))))
    found = scores("random_forest", X, y, importance=importance)
    np.testing.assert_array_equal(scores("random_forest", renamed, y, importance=importance), found)
    assert found.argmin() == 1


def test_free_text_is_unused_and_hundreds_of_levels_are_served():
    rng = np.random.default_rng(0)
    shop = rng.integers(400, size=3000)
    X = pd.DataFrame(
        {"id": [f"r{i}" for i in range(3000)], "shop": pd.Categorical(shop), "x": rng.random(3000)}
    )
    text, shops, noise = scores("random_forest", X, shop % 2, importance="oob_permutation", n_estimators=10)
    assert text == 0
    assert shops > 0.2 > 0.02 > abs(noise)


@pytest.mark.parametrize("load", [load_wine, load_breast_cancer, load_diabetes])
def test_a_forest_agrees_with_scikit_learns(load):
    X, y = load(return_X_y=True)
    regression = load is load_diabetes
    kind = RandomForestRegressor if regression else RandomForestClassifier
    reference = kind(300, max_features="sqrt", oob_score=True, random_state=0).fit(X, y)
    stage = make_stage(
        "random_forest", n_estimators=1000, importance="impurity", task="regression" if regression else "auto"
    ).fit(X, y)
    assert np.corrcoef(stage.scores_, reference.feature_importances_)[0, 1] > 0.97
    score = stage.facts_["inner_oob_r2" if regression else "inner_oob_accuracy"]
    assert score == pytest.approx(reference.oob_score_, abs=0.02)


def test_out_of_bag_permutation_agrees_with_breimans_definition():
    X, y = load_wine(return_X_y=True)
    rng, rises = np.random.default_rng(0), []
    reference = RandomForestClassifier(400, random_state=0).fit(X, y)
    for tree, bag in zip(reference.estimators_, reference.estimators_samples_, strict=True):
        out = np.setdiff1d(np.arange(len(y)), bag)
        copies = np.tile(X[out], (14, 1, 1))
        for j in range(13):
            copies[j, :, j] = rng.permutation(copies[j, :, j])
        errors = (tree.predict(copies.reshape(-1, 13)).reshape(14, -1) != y[out]).mean(axis=1)
        rises.append(errors[:13] - errors[13])
    found = scores("random_forest", X, y, importance="oob_permutation", n_estimators=4000)
    np.testing.assert_array_less(
        np.abs(found - np.mean(rises, axis=0)), 0.002 + 3 * np.std(rises, axis=0) / 20
    )


def test_copies_in_a_feature_group_are_shuffled_together():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(500, 2)), np.arange(500) % 2
    X = np.column_stack([x[:, 0] + 20 * y] * 2 + [x[:, 1]])
    apart = scores("random_forest", X, y, importance="oob_permutation")
    together = scores("random_forest", X, y, importance="oob_permutation", feature_groups={"g": [0, 1]})
    assert apart[:2].max() < 0.35
    assert together[0] == together[1] == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("design", ["groups", "time"])
def test_the_bag_takes_whole_clusters(design):
    rng, cluster = np.random.default_rng(0), np.arange(1600) // 40
    X, y = rng.normal(size=(40, 4))[cluster], rng.permutation(40)[cluster] % 2
    stage = make_stage("random_forest")
    assert stage.fit(X, y).facts_["inner_oob_accuracy"] > 0.99
    given = {"groups": cluster} if design == "groups" else {"time": np.arange(1600)}
    assert stage.fit(X, y, **given).facts_["inner_oob_accuracy"] < 0.7


def test_threads_change_nothing_when_trees_come_in_batches(monkeypatch):
    monkeypatch.setattr(forest, "_BATCH_CELLS", 1)
    one, three = (make_stage("random_forest", n_jobs=n).fit(*with_levels(3)) for n in (1, 3))
    np.testing.assert_array_equal(one.scores_, three.scores_)
    assert one.facts_ == three.facts_


@pytest.mark.parametrize("method", ["tree", "random_forest", "boruta", "null_importance", "permutation"])
@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.filterwarnings("error")
def test_nothing_is_kept_where_nothing_varies(method, classes):
    X, y = with_levels(classes, 60)
    table = make_table(X, y)
    flat_features = make_table(pd.DataFrame({"flat": np.ones(60), "empty": np.nan}), y)
    for degenerate in (table.changed(y=np.ones_like(table.y)), flat_features, table.take_rows(np.arange(1))):
        selection = make_stage(method).apply(degenerate, Context())
        assert not selection.kept.any()
        assert np.isfinite(selection.scores).all()
        assert selection.reason(0)


def test_published_wine_importances_of_scikit_learns_forest():
    X, y = wine_split_a()
    # Unnamed, as the published forest saw the columns in this order.
    found = scores(
        "from_model", X.to_numpy(), y, model=RandomForestClassifier(500, random_state=1), importance="gain"
    )
    assert pd.Series(found, X.columns).nlargest(5).round(6).to_dict() == WINE_IMPORTANCES


@pytest.mark.parametrize("seed", range(3))
def test_published_wine_top_five(seed):
    stage = make_stage("random_forest", n_estimators=500, k=5, seed=seed).fit(*wine_split_a())
    assert set(stage.get_feature_names_out()) == set(WINE_IMPORTANCES)


@pytest.mark.parametrize("usual", [0, 2])
def test_a_tree_on_mostly_constant_columns_is_scikit_learns(usual):
    rng = np.random.default_rng(0)
    X = np.where(rng.random((3000, 15)) < 0.1, rng.integers(5, size=(3000, 15)), usual).astype(float)
    y, weights = X @ rng.normal(size=15) + rng.normal(size=3000), rng.uniform(0.5, 2, 3000)
    expected = DecisionTreeRegressor(max_depth=3).fit(X, y, weights).feature_importances_
    np.testing.assert_allclose(
        classical_tree(X, y, {"sample_weight": weights}, max_depth=3), expected, atol=1e-9
    )


@pytest.mark.parametrize("most", [3, 255])
def test_bins_from_the_non_zeros_are_those_of_the_dense_columns(most):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 30)).round(1) * (rng.random((300, 30)) < np.linspace(0, 1, 30))
    X[:, 5], X[::7, 6], X[:, 7] = np.nan, np.nan, 1 + rng.random(300)
    weights = rng.integers(1, 4, 300).astype(float)
    np.testing.assert_array_equal(
        bin_non_zeros(sparse.csc_array(X), weights, most), bin_numbers(X, weights, most)
    )
