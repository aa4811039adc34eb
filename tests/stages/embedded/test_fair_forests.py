"""Forests on hostile tables: noise of many values, real columns of many levels, and stand-ins for kept features."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from fspipe import make_stage
from fspipe.kernels.trees.forest_levels import encode_levels
from fspipe.stages.embedded import forest

METHODS = ["tree", "random_forest", "boruta", "null_importance"]


def noise(rng, n, p, prefix="n"):
    return pd.DataFrame(rng.normal(size=(n, p))).add_prefix(prefix)


def chosen(method, X, y, **params):
    return set(make_stage(method, n_jobs=1, **params).fit(X, y).get_feature_names_out())


def importances(X, y, design=None, method="random_forest", **params):
    return pd.Series(make_stage(method, n_jobs=1, **params).fit(X, y, **design or {}).scores_, X.columns)


def flag_and_town(seed, n=300, levels=60):
    rng = np.random.default_rng(seed)
    X = noise(rng, n, 6).assign(
        flag=rng.integers(2, size=n), town=pd.Categorical(rng.integers(levels, size=n))
    )
    return X, rng.random(n) < expit(1.7 * X.flag - 0.85)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("levels", [20, 60])
def test_a_binary_signal_is_found_beside_noise_of_many_values(method, levels):
    runs = [chosen(method, *flag_and_town(seed, levels=levels)) for seed in range(5)]
    assert all("flag" in run for run in runs)
    assert sum("town" in run for run in runs) <= 1


@pytest.mark.parametrize("method", ["tree", "random_forest"])
def test_only_the_classical_importance_favours_many_values(method):
    for seed in range(5):
        assert importances(*flag_and_town(seed), method=method).idxmax() == "flag"
        assert importances(*flag_and_town(seed), method=method, importance="impurity").idxmax() == "town"


@pytest.mark.parametrize("size", [1, 5])
def test_noise_earns_nothing_on_average_whatever_its_values(size):
    found, group = [], np.arange(300) // size
    for seed in range(60):
        X, _ = flag_and_town(seed)
        X["district"] = pd.Categorical(X.town.astype(int) // 4)
        y = X.flag + np.random.default_rng(seed + 100).normal(size=300)
        found.append(importances(X.iloc[group], y.iloc[group], {"groups": group}, n_estimators=20, seed=seed))
    found = pd.DataFrame(found).drop(columns="flag")
    assert (found.mean().abs() < 3 * found.sem()).all()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("levels", "rows", "classes"), [(200, 8, 0), (2000, 3, 2), (300, 5, 4)])
def test_a_real_column_of_many_levels_is_found(method, levels, rows, classes):
    rng = np.random.default_rng(0)
    shop = rng.permutation(np.arange(levels * rows) % levels)
    X = noise(rng, len(shop), 2).assign(shop=pd.Categorical(shop), junk=pd.Categorical(rng.permutation(shop)))
    y = 2 * rng.normal(size=levels)[shop] + X.n0 + 0.3 * rng.normal(size=len(shop))
    y = pd.qcut(y, classes, labels=False) if classes else y
    found = chosen(method, X, y, **{} if method == "tree" else {"n_estimators": 20})
    assert "shop" in found
    assert "junk" not in found


@pytest.mark.parametrize("importance", ["oob_impurity", "impurity", "oob_permutation"])
def test_an_effect_among_the_rarest_levels_is_used(importance):
    shop = np.r_[np.arange(3000) % 300, 300 + np.arange(2400) % 300]
    X = noise(np.random.default_rng(0), len(shop), 1).assign(shop=pd.Categorical(shop))
    stage = make_stage("random_forest", importance=importance, n_estimators=20)
    assert stage.fit(X, (shop >= 300) & (shop % 2 == 0)).facts_["inner_oob_accuracy"] > 0.98


def test_levels_that_matter_only_in_an_interaction_are_found():
    rng = np.random.default_rng(0)
    level = rng.integers(20, size=1000)
    X = noise(rng, 1000, 5).assign(level=pd.Categorical(level))
    assert chosen("random_forest", X, (-1) ** level * X.n0 + rng.normal(size=1000) / 2) == {"level", "n0"}


def test_a_rows_encoding_ignores_its_own_cluster_and_the_rows_out_of_the_bag():
    rng = np.random.default_rng(0)
    levels, cluster = rng.integers(5, size=60).astype(np.uint32), np.arange(60) // 3

    def encoded(target):
        bins = np.empty(60, np.uint8)
        order = np.arange(45, dtype=np.uint32)
        encode_levels(levels, target, np.ones(60), cluster, order, np.zeros((5, 2)), bins)
        return bins

    target = rng.normal(size=60)
    before, after = encoded(target), encoded(target + 3 * (cluster == 7))
    np.testing.assert_array_equal(before[:24], after[:24])
    assert (before[24:] != after[24:]).any()
    np.testing.assert_array_equal(encoded(target + 3 * (cluster >= 15)), before)


def test_threads_and_names_change_nothing_for_many_levels(monkeypatch):
    monkeypatch.setattr(forest, "_BATCH_CELLS", 1)
    X, y = flag_and_town(0)
    renamed = X.assign(town=[f"t{7 * level % 61}" for level in X.town])
    np.testing.assert_array_equal(
        make_stage("random_forest", n_jobs=3).fit(renamed, y).scores_, importances(X, y)
    )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("classes", [2, 3])
def test_genes_that_only_follow_a_kept_batch_are_left_out(method, classes):
    found = []
    for seed in range(20 if method in ("tree", "random_forest") else 2):
        rng = np.random.default_rng(seed)
        batch = rng.permutation(240) % 6
        X = (noise(rng, 240, 30, "g") + 1.5 * rng.normal(size=(6, 30))[batch]).assign(batch=batch + 1)
        y = pd.qcut(np.array([-2, 2, 0, 2, -2, 0])[batch] + rng.normal(size=240), classes, labels=False)
        found.append(len(chosen(method, X, y, keep=["batch"]) - {"batch"}))
    assert np.mean(found) <= 1  # of 30: about 0.5 of pure noise pass, and over 6 of these without keep


@pytest.mark.parametrize("method", METHODS)
def test_a_stand_in_for_the_sum_of_kept_features_is_left_out(method):
    rng = np.random.default_rng(0)
    kept = noise(rng, 500, 5, "k")
    X = noise(rng, 500, 8).join(kept).assign(proxy=kept.sum(axis=1) + rng.normal(size=500))
    found = chosen(method, X, kept.sum(axis=1) + 0.7 * X.n0 + rng.normal(size=500), keep=list(kept))
    assert "n0" in found
    assert "proxy" not in found


def test_the_out_of_bag_score_includes_what_kept_features_explain():
    X = noise(np.random.default_rng(0), 500, 4)
    assert make_stage("random_forest", keep=["n0"]).fit(X, 3 * X.n0 + X.n1).facts_["inner_oob_r2"] > 0.97
