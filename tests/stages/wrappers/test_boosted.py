"""The boosted stage."""

import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_friedman1

from fspipe import make_stage
from fspipe.core.context import Context
from fspipe.core.splits import make_splits
from fspipe.data.ingest import make_table
from fspipe.runtime.errors import UserError
from fspipe.stages.wrappers.small_boosters import SmallBoosters


def fit(X, y, design=None, **settings):
    return make_stage("boosted", n_jobs=1, **settings).fit(X, y, **design or {})


def chosen(X, y, design=None, **settings):
    return set(fit(X, y, design, **settings).get_feature_names_out())


def noise(rng, n, each=2):
    makers = {
        "normal": lambda: rng.normal(size=n),
        "skewed": lambda: rng.lognormal(size=n),
        "few": lambda: pd.Categorical(rng.integers(10, size=n)),
        "many": lambda: pd.Categorical(rng.integers(200, size=n)),
    }
    return pd.DataFrame({f"{kind}{j}": make() for kind, make in makers.items() for j in range(each)})


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def friedman():
    return make_friedman1(600, 14, noise=0.5, random_state=0)


def test_a_pure_interaction_and_a_flag_are_told_from_noise_of_many_values(rng):
    X = noise(rng, 1000).assign(**{name: rng.integers(2, size=1000) for name in ("a", "b", "flag")})
    assert chosen(X, 3 * (X["a"] ^ X["b"]) + X["flag"] + rng.normal(size=1000)) == {"a", "b", "flag"}


def test_a_dominant_feature_hides_nothing(rng):
    X = noise(rng, 1000).assign(big=rng.integers(2, size=1000), small=rng.normal(size=1000))
    y = 100 * X["big"] + X["small"] + rng.normal(size=1000)
    assert chosen(X, y) == chosen(X, y, k="best") == {"big", "small"}


def test_a_random_target_selects_nothing_after_one_fit_and_still_has_an_order(rng):
    X = noise(rng, 200)
    stages = [fit(X, rng.integers(2, size=200)) for _ in range(20)]
    assert sum(stage.support_.any() for stage in stages) <= 2
    assert [row["size"] for row in stages[0].tables_["path"]] == [0, 8]
    assert sorted(-stages[0].scores_) == list(range(1, 9))
    assert "no better than chance" in stages[0].reasons_["many0"]


def test_the_first_k_in_order_are_the_subset_of_size_k(friedman):
    auto = fit(*friedman)
    assert set(auto.get_feature_names_out()) == {"x0", "x1", "x2", "x3", "x4"}
    for k in (2, 13):
        np.testing.assert_array_equal(fit(*friedman, k=k).support_, auto.scores_ >= -k)
    np.testing.assert_array_equal(fit(*friedman, max_k=2).support_, auto.scores_ >= -2)
    np.testing.assert_array_equal(fit(*friedman, min_k=7).support_, auto.scores_ >= -7)


def test_tolerance_is_in_the_metrics_units(friedman):
    stage = fit(*friedman, tolerance=0.2)
    path = {row["size"]: row["inner_score"] for row in stage.tables_["path"]}
    size = stage.support_.sum()
    assert path[size] >= path[5] - 0.2 > path[size - 1]
    assert any("lowered the held-out loss by" in reason for reason in stage.reasons_.values())


def test_max_cost_is_met(friedman):
    costs = {"one": {"columns": ["x3"], "cost": 9}, "other": {"columns": ["x4"], "cost": 1}}
    stage = fit(*friedman, costs=costs, max_cost=5)
    assert {"x0", "x1", "x4"} <= set(stage.get_feature_names_out())
    assert "above max_cost" in stage.reasons_["x3"]


@pytest.mark.parametrize("classes", [0, 2, 8])
def test_every_level_counts(rng, classes):
    shop, effect = rng.integers(400, size=2000), rng.normal(size=400)
    y = effect[shop] + rng.normal(size=2000) / 3
    y = pd.qcut(y, classes).astype(str) if classes else y
    stage = fit(
        noise(rng, 2000, 1).assign(shop=pd.Categorical(shop)), y, metric="roc_auc_ovr" if classes else "r2"
    )
    alone = stage.tables_["path"][1]
    assert "shop" in stage.get_feature_names_out()
    assert alone["features"] == ["shop"]
    assert alone["inner_score"] > 0.7


def test_what_only_identifies_a_group_is_no_signal(rng):
    group = np.arange(600) // 15
    X, y = rng.normal(size=(40, 6))[group], rng.normal(size=40)[group]
    assert chosen(X, y)
    assert not chosen(X, y, {"groups": group})
    within = rng.normal(size=600)
    assert chosen(np.column_stack([X, within]), y + within, {"groups": group}) == {"x6"}


def test_weights_decide_which_rows_count(rng):
    X, heavy = rng.normal(size=(600, 2)), np.arange(600) < 200
    y = np.where(heavy, X[:, 0], X[:, 1]) + rng.normal(size=600) / 5
    assert chosen(X, y, k=1) == {"x1"}
    assert chosen(X, y, {"sample_weight": np.where(heavy, 1000, 1)}, k=1) == {"x0"}


def test_a_stand_in_for_a_kept_feature_adds_nothing(rng):
    X = pd.DataFrame(rng.normal(size=(800, 2)), columns=["age", "dose"])
    X["proxy"] = X["age"] + rng.normal(size=800) / 2
    y = 2 * X["age"] + X["dose"] + rng.normal(size=800)
    assert chosen(X, y, keep=["age"]) == {"age", "dose"}


def test_few_rows_keep_related_features_that_they_cannot_rule_out(rng):
    y = np.arange(80) % 2
    X = rng.normal(size=(80, 100)) + 1.2 * np.outer(y, np.arange(100) < 15)
    kept = fit(X, y).support_
    assert kept[:15].sum() >= 10
    assert kept[15:].sum() <= 1


def test_what_a_test_can_find_stays_though_the_boosters_see_no_signal(rng):
    y = np.arange(40) % 2
    X = rng.normal(size=(40, 200)) + 1.6 * np.outer(y, np.arange(200) < 5)
    blind = fit(X, y, folds=[(np.arange(2, 40), np.arange(2))])  # two held-out rows can show nothing
    assert blind.facts_["signal"] < 2
    assert blind.support_[:5].sum() >= 4
    assert blind.support_[5:].sum() <= 1
    assert "too few for boosters" in blind.notes_[0]


def test_by_default_a_tall_table_needs_fewer_folds(rng):
    X = rng.normal(size=(9000, 2))
    y = X[:, 0] + rng.normal(size=9000)
    default, three = (fit(X, y, **settings).tables_["path"][1] for settings in ({}, {"folds": 3}))
    assert default["features"] == three["features"] == ["x0"]
    assert default["inner_score_se"] == 0 < three["inner_score_se"]  # one fold has no spread


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_on_the_training_rows_the_gain_is_in_proportion_to_lightgbms(friedman, classes):
    X, y = friedman
    table = make_table(X[:, :5], pd.qcut(y, classes).astype(str) if classes else y)
    boosters = SmallBoosters(table, make_splits(table, 0, 0), 5, Context())
    fitted = boosters.fit((0, 1, 2, 3, 4))
    expected = 0.3 * fitted.boosters[0].feature_importance("gain") / table.n_rows
    np.testing.assert_allclose(boosters.gains(fitted), expected, rtol=1e-3)


def test_a_missing_system_library_is_named(monkeypatch, tmp_path, friedman):
    (tmp_path / "lightgbm.py").write_text("raise OSError('libgomp.so.1: cannot open shared object file')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "lightgbm", raising=False)
    with pytest.raises(UserError, match="apt install libgomp1"):
        fit(*friedman)
