import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from fspipe import UserError
from fspipe.data.ingest import make_table
from fspipe.data.schema import Kind
from fspipe.data.target_coding import code_target
from fspipe.runtime.names import match_columns


def mixed(n=60, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": rng.normal(5, 3, n), "b": rng.normal(size=n), "c": rng.choice(list("xyz"), n)})
    X.loc[rng.random(n) < 0.2, "a"] = np.nan
    return X


def test_encoding_is_learnt_from_training_rows_as_scikit_learn_would():
    X = mixed()
    X.loc[55, "c"] = "unseen"
    table = make_table(X)
    train, test = table.take_rows(np.arange(40)), table.take_rows(np.arange(40, 60))
    reference = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), ["a", "b"]),
        (OneHotEncoder(handle_unknown="ignore"), ["c"]),
    ).fit(X[:40])
    np.testing.assert_allclose(train.encoding.transform(test), reference.transform(X[40:]), atol=1e-12)
    assert train.encoding.starts.tolist() == [0, 1, 2, 5]


@pytest.mark.parametrize("seed", range(5))
def test_a_weight_of_two_encodes_like_a_repeated_row(seed):
    X, weights = mixed(seed=seed), np.random.default_rng(seed).integers(1, 4, 60)
    weighted, repeated = make_table(X, sample_weight=weights), make_table(X.loc[X.index.repeat(weights)])
    np.testing.assert_allclose(weighted.matrix().repeat(weights, axis=0), repeated.matrix(), atol=1e-12)


def test_a_view_encodes_the_same_whether_or_not_its_parent_did():
    mask = np.array([True, False, True])
    parent = make_table(mixed())
    parent.matrix()
    np.testing.assert_array_equal(parent.select(mask).matrix(), make_table(mixed()).select(mask).matrix())
    child = parent.select(mask)
    child.matrix()
    np.testing.assert_array_equal(child.select(np.array([False, True])).matrix(), parent.matrix()[:, 2:])


def test_constant_and_empty_columns_encode_as_zeros():
    X = pd.DataFrame({"flat": [0.1] * 7, "empty": np.nan, "one": "x"})
    assert not make_table(X).matrix().any()


def test_dates_and_free_text_are_not_one_hot_encoded():
    X = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=50), "note": [f"n{i}" for i in range(50)]})
    table = make_table(X)
    assert table.schema.kinds.tolist() == [Kind.DATE, Kind.TEXT]
    assert table.matrix().shape == (50, 2)
    assert not table.matrix()[:, 1].any()
    assert (table.frame()["day"] == X["day"]).all()


def test_far_dates_gaps_and_periods_come_back_as_dates():
    days = np.array(["2020-01-01T10:11:12", "9999-12-31", "NaT"], dtype="datetime64[us]")
    months = pd.period_range("2020-01", periods=3, freq="M")
    frame = make_table(pd.DataFrame({"day": days, "month": months})).frame()
    np.testing.assert_array_equal(frame["day"], days)
    assert (frame["month"] == months.start_time).all()


def test_numbers_beside_words_in_a_list_stay_numbers():
    table = make_table([[row + 0.5, "ab"[row % 2]] for row in range(30)])
    assert table.schema.kinds.tolist() == [Kind.NUMERIC, Kind.CATEGORICAL]
    np.testing.assert_array_equal(table.column(0), np.arange(30) + 0.5)


def test_features_are_in_natural_order():
    assert make_table(pd.DataFrame(np.eye(3), columns=["x10", "x2", "X1"])).names.tolist() == [
        "X1",
        "x2",
        "x10",
    ]


def test_sparse_values_stay_sparse_until_narrow():
    X = sparse.random(5000, 5000, density=1e-4, random_state=np.random.default_rng(0), format="csr")
    table = make_table(X)
    narrow = table.select(np.arange(5000) < 10)
    assert table.is_sparse
    assert not narrow.is_sparse
    np.testing.assert_array_equal(narrow.values, X[:, :10].toarray())


@pytest.mark.parametrize(
    ("y", "task"),
    [
        (["a", "b"] * 10, "classification"),
        ([True, False] * 10, "classification"),
        (np.arange(100) % 10 * 1.0, "classification"),
        (np.arange(100) % 50, "regression"),
        ([0.5, 1.5] * 10, "regression"),
    ],
)
def test_task(y, task):
    assert code_target(y)[1].name == task


def test_an_ambiguous_task_is_asked_for():
    with pytest.raises(UserError, match=r"data\.task"):
        code_target(np.arange(300) % 20)


def test_the_positive_class_can_be_named():
    y = ["No"] + ["Yes"] * 5
    assert [code_target(y, positive=p)[1].positive for p in (None, "no", False)] == [1, 0, 0]


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (pd.DataFrame({"a": [1.0, np.inf, 2.0]}), "'a' contains infinity in data row 2"),
        (pd.DataFrame({"a": [1.0, "oops", 2.0]}), "data row 2 has the text 'oops'"),
        (pd.DataFrame(np.eye(2), columns=["a", "a"]), "2 columns are called 'a'"),
        (pd.DataFrame({"a": []}), "0 rows"),
    ],
)
def test_bad_tables_are_named(X, message):
    with pytest.raises(UserError, match=message):
        make_table(X)


def test_an_exact_name_wins_over_a_glob():
    names = ["a[1]", "a1", "ab", "Total"]
    assert match_columns(["a[1]"], names, "drop") == ["a[1]"]
    assert match_columns(["a?", "total"], names, "drop") == ["a1", "ab", "Total"]
    with pytest.raises(UserError, match="Did you mean 'Total'"):
        match_columns(["Totl"], names, "drop")


@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array])
def test_a_table_of_no_features_can_be_encoded(stored):
    table = make_table(stored(np.eye(4)), [0, 1, 0, 1]).select(np.zeros(4, dtype=bool))
    assert table.matrix().shape == table.encoding.transform(table).shape == (4, 0)
