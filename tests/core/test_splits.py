import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold, StratifiedKFold, TimeSeriesSplit, train_test_split

from fspipe import UserError
from fspipe.core.permutations import permutation_scheme
from fspipe.core.splits import holdout_split, make_splits, subsample
from fspipe.data.ingest import make_table


def table_of(y, **design):
    return make_table(np.zeros((len(y), 1)), y, **design)


def as_lists(splits):
    return [[side.tolist() for side in split] for split in splits]


@pytest.mark.parametrize("seed", range(6))
def test_independent_rows_split_as_in_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    y, amounts = rng.integers(0, 2 + seed, 83), rng.normal(size=83)
    expected = StratifiedKFold(4, shuffle=True, random_state=seed).split(y, y)
    assert as_lists(make_splits(table_of(y), 4, seed)) == as_lists(expected)
    assert as_lists(make_splits(table_of(y), {"n": 4, "shuffle": False}, seed)) == as_lists(
        StratifiedKFold(4).split(y, y)
    )
    assert as_lists(make_splits(table_of(amounts), 4, seed)) == as_lists(
        KFold(4, shuffle=True, random_state=seed).split(y)
    )
    expected = train_test_split(np.arange(83), test_size=0.3, random_state=seed, stratify=y)
    assert as_lists([holdout_split(table_of(y), 0.3, seed)]) == as_lists([expected])


def test_time_splits_as_in_scikit_learn():
    y = np.random.default_rng(0).normal(size=60)
    assert as_lists(make_splits(table_of(y, time=np.arange(60), gap=3), 5, 0)) == as_lists(
        TimeSeriesSplit(5, gap=3).split(y)
    )


@pytest.mark.parametrize("seed", range(6))
def test_groups_and_time_hold_in_every_kind_of_split(seed):
    rng = np.random.default_rng(seed)
    y, groups = rng.integers(0, 2, 400), rng.integers(0, 25, 400)
    time = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 90, 400), "D")
    for design in (
        {"groups": groups},
        {"time": time, "gap": "3D"},
        {"groups": groups, "time": time, "gap": "3D"},
    ):
        table = table_of(y, **design)
        for train, test in [*make_splits(table, 4, seed), holdout_split(table, 0.25, seed)]:
            assert "groups" not in design or not set(groups[train]) & set(groups[test])
            assert "time" not in design or time[test].min() - time[train].max() > pd.Timedelta("3D")
    rows = subsample(table_of(y, groups=groups), 200, rng)
    assert np.isin(groups, groups[rows]).sum() == len(rows)
    assert 150 < len(rows) <= 200


def test_groups_with_one_label_each_put_both_classes_in_every_fold():
    groups = np.repeat(np.arange(20), np.arange(20) + 2)
    y = (groups % 4 == 0).astype(int)
    assert [len(set(y[test])) for _, test in make_splits(table_of(y, groups=groups), 5, 0)] == [2] * 5


def test_a_rare_class_means_fewer_folds_or_a_message():
    assert len(make_splits(table_of([0] * 30 + [1] * 3), 5, 0)) == 3
    with pytest.raises(UserError, match="the class '1' has 1"):
        make_splits(table_of([0] * 30 + [1]), 5, 0)


def test_listed_splits_follow_the_users_rows_into_any_view():
    table = table_of(np.arange(60) % 2)
    listed = list(KFold(3).split(table.y))
    assert as_lists(make_splits(table, listed, 0)) == as_lists(listed)
    view = table.take_rows(np.random.default_rng(0).permutation(np.arange(20, 60))[:30])
    found = [[set(view.rows[side]) for side in split] for split in make_splits(view, listed, 0)]
    assert found == [[set(side) & set(view.rows) for side in split] for split in listed[1:]]
    with pytest.raises(UserError, match="no listed split has both"):
        make_splits(view, listed[:1], 0)
    with pytest.raises(UserError, match="cannot split 60 rows"):
        make_splits(view, [([0, 1], [60])], 0)


@pytest.mark.parametrize("seed", range(6))
def test_a_few_groups_among_single_rows_leave_samples_and_folds_stratified(seed):
    rng = np.random.default_rng(seed)
    y, groups = np.zeros(5000, dtype=int), np.arange(5000)
    y[-100:], y[0] = 1, 1
    groups[:700] = 0  # holds both classes, and is larger than the sample
    table = table_of(y, groups=groups)
    assert np.bincount(y[subsample(table, 500, rng)]).tolist() == [490, 10]
    for _, test in make_splits(table, 5, seed):
        assert y[test].sum() in (20, 21)
        assert abs(len(test) - 1000) <= 2


def test_each_design_permutes_by_its_rule():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(40), np.tile([2, 20], 20))
    y = (groups % 4 < 2).astype(int)
    moved = y[permutation_scheme(table_of(y, groups=groups)).draw(rng)]
    assert (moved != y).any()
    assert (pd.Series(moved).groupby(groups).nunique() == 1).all()
    assert moved.sum() == y.sum()  # labels were exchanged only between groups of one size

    varied = rng.normal(size=len(groups))
    assert (groups[permutation_scheme(table_of(varied, groups=groups)).draw(rng)] == groups).all()

    order = permutation_scheme(table_of(varied, time=np.arange(len(y)))).draw(rng)
    assert (np.diff(order) % len(y) == 1).all()
    assert (
        "trends"
        in permutation_scheme(table_of(varied + np.arange(len(y)) / 50, time=np.arange(len(y)))).invalid
    )
