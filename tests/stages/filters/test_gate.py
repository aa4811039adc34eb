"""The gate: what it lets through of noise, and what it must not miss."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from fspipe import Context, make_stage
from fspipe.data.ingest import make_table

ROWS = np.arange(300)


def passed(X, y, settings=None, **design):
    return (
        make_stage("gate", n_jobs=1, **settings or {}).fit(X, y, **design).get_support(indices=True).tolist()
    )


def mixed_noise(rng):
    numbers = np.c_[rng.standard_t(2, (300, 10)), rng.lognormal(size=(300, 10)), rng.random((300, 10)) < 0.02]
    levels = {f"c{count}": pd.Categorical(rng.integers(count, size=300)) for count in (3, 20, 100)}
    return pd.DataFrame(numbers).add_prefix("x").assign(**levels)


NULL_TARGETS = {
    "heavy tails": lambda rng: rng.standard_t(2, 300),
    "a rare class": lambda rng: rng.permutation(ROWS < 12).astype(int),
    "six classes": lambda rng: rng.permutation(ROWS % 6),
}


@pytest.mark.parametrize("kind", NULL_TARGETS)
def test_a_random_target_seldom_passes_anything(kind):
    rng = np.random.default_rng(0)
    table, gate = make_table(mixed_noise(rng), NULL_TARGETS[kind](rng)), make_stage("gate")
    found = [gate.apply(table.changed(y=rng.permutation(table.y)), Context()).kept.any() for _ in range(200)]
    assert np.mean(found) < 0.11


@pytest.mark.parametrize("design", ["groups", "time"])
def test_noise_that_is_shared_by_dependent_rows_does_not_pass(design):
    rng, counts = np.random.default_rng(0), []
    for _ in range(20):
        values = rng.normal(size=(30, 21))[ROWS // 10] + rng.normal(size=(300, 21)) / 3
        X, y = values[:, 1:], values[:, 0]
        counts.append([len(passed(X, y, **{design: ROWS // 10})), len(passed(X, y))])
    allowed_for, ignored = np.mean(counts, axis=0)
    assert allowed_for < 0.5 < 5 < ignored


@pytest.mark.parametrize("design", [{"groups": ROWS // 10}, {"time": ROWS}], ids=["visits", "a cycle"])
def test_an_effect_that_repeats_in_step_with_the_rows_passes(design):
    rng = np.random.default_rng(0)
    X = np.c_[ROWS % 10, rng.normal(size=(300, 20))]
    assert 0 in passed(X, X[:, 0] + rng.normal(size=300), **design)


def test_it_passes_all_that_benjamini_and_hochberg_do():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 200)), ROWS % 2
    X[:, :12] += 0.4 * y[:, None]
    expected = np.flatnonzero(
        stats.false_discovery_control(stats.ttest_ind(X[y == 0], X[y == 1]).pvalue) <= 0.1
    )
    assert len(expected) > 5
    assert set(expected) <= set(passed(X, y))


def test_a_dominant_feature_hides_none_in_a_wide_table():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 2000))
    found = passed(X, X[:, :4] @ [50, 1, 1, 1] + rng.normal(size=150))
    assert found[:4] == [0, 1, 2, 3]
    assert len(found) < 7


def test_a_pair_that_matters_only_through_its_difference_passes():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 20))
    y = X[:, 1] + rng.normal(size=300)
    X[:, 1] = X[:, 0] + X[:, 1] / 100
    assert passed(X, y)[:2] == [0, 1]


def test_whether_a_categorical_is_missing_counts():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"pool": np.where(ROWS % 3, "yes", None), "z": rng.normal(size=300)})
    assert 0 in passed(X, X["pool"].isna() + rng.normal(size=300))


def test_features_that_only_follow_a_kept_one_do_not_pass():
    rng = np.random.default_rng(0)
    batch = ROWS % 6
    X = pd.DataFrame(rng.normal(size=(300, 20)) + 2 * rng.normal(size=(6, 20))[batch]).add_prefix("g")
    X, y = X.assign(batch=batch), 2 * (batch % 2) + rng.normal(size=300)
    assert len(passed(X, y)) > 10
    assert passed(X, y, {"keep": ["batch"]}) == [20]


def test_the_stated_number_of_false_features_is_about_right():
    rng, counts = np.random.default_rng(0), []
    for _ in range(100):
        X = rng.normal(size=(200, 60))
        gate = make_stage("gate", n_jobs=1).fit(X, X[:, :5].sum(axis=1) + rng.normal(size=200))
        counts.append([gate.support_[5:].sum(), gate.facts_["expected_false"]])
    found, stated = np.mean(counts, axis=0)
    assert found == pytest.approx(stated, rel=0.35)
    assert f"about {gate.facts_['expected_false']:.1f}" in gate.notes_[0]


def test_a_trending_target_gets_no_such_number():
    rng = np.random.default_rng(0)
    gate = make_stage("gate").fit(rng.normal(size=(300, 5)), ROWS / 50 + rng.normal(size=300), time=ROWS)
    assert gate.facts_["expected_false"] is None
    assert "cannot be said" in gate.notes_[1]


def test_min_k_is_made_up_in_the_order_of_priority_and_said():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(300, 30))
    table = make_table(X, X[:, 7] + rng.normal(size=300))
    plain, filled = (make_stage("gate", min_k=k).apply(table, Context()) for k in (0, 5))
    order = np.argsort(-plain.priority)
    assert order[0] == 7
    assert len(set(plain.priority)) == 30
    assert plain.kept.sum() < 5
    assert set(np.flatnonzero(filled.kept)) == set(order[:5])
    assert "5 asked for" in filled.notes[0]
