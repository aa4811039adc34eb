"""Every engine of the Shuffler predicts what the model predicts for a table shuffled by hand."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.ensemble import ExtraTreesRegressor

from fspipe.data import table as tables
from fspipe.data.ingest import make_table
from fspipe.kernels.trees import leaf_masks
from fspipe.models import shuffling
from fspipe.models.model import resolve_model
from fspipe.models.shuffling import Shuffler
from fspipe.scorers.engines import fit_model

BOOSTER = {"name": "lightgbm", "n_estimators": 12, "min_child_samples": 4, "min_data_per_group": 2}


def mixed(classes, n=160):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n, 3)), columns=["a", "b", "d"]).assign(c=rng.choice(list("xyz"), n))
    y = X.a + X.b * X.d + (X.c == "x") + rng.normal(size=n) / 2
    X.loc[rng.random(n) < 0.15, "b"] = np.nan
    return X, pd.qcut(y, classes, labels=False) if classes else y


def compare(spec, table):
    train, test = table.take_rows(np.arange(110)), table.take_rows(np.arange(110, 160))
    model = resolve_model(spec, table.task, 0)
    predictor = fit_model(model, train)
    shuffler = Shuffler(model, predictor, train, test)
    orders = np.random.default_rng(1).permuted(np.tile(np.arange(50), (3, 1)), axis=1)
    for features in ([0], [1], [2], [0, 2, 3]):
        found = shuffler.predict(np.array(features), orders).given
        assert found.keys() == shuffler.baseline.given.keys()
        for repeat, order in enumerate(orders):
            store = table.store.toarray() if sparse.issparse(table.store) else table.store.copy()
            store[110:, table.features[features]] = store[110 + order][:, table.features[features]]
            by_hand = test.changed(store=sparse.csc_array(store) if sparse.issparse(table.store) else store)
            for key, expected in predictor.predict(model.inputs(by_hand, train)).given.items():
                np.testing.assert_allclose(found[key][repeat], expected[0], atol=1e-10)
    return shuffler


@pytest.mark.parametrize(
    ("spec", "classes", "engine"),
    [
        ({"name": "random_forest", "n_estimators": 8}, 2, "trees"),
        ({"name": "random_forest", "n_estimators": 8, "max_leaf_nodes": 9}, 3, "trees"),
        (ExtraTreesRegressor(8), 0, "trees"),
        ("tree", 0, "trees"),
        ("ridge", 0, "linear"),
        ("ridge", 3, "linear"),
        ("naive_bayes", 2, "predict"),
        ("logistic", 2, "linear"),
        ("logistic", 3, "linear"),
        ("knn", 3, "predict"),
        ("svm", 3, "predict"),
        ({"name": "boosting", "max_iter": 4}, 2, "predict"),
        (BOOSTER, 0, "leaves"),
        (BOOSTER, 2, "leaves"),
        (BOOSTER | {"scale_pos_weight": 2, "num_leaves": 64, "min_child_samples": 1}, 2, "leaves"),
        (BOOSTER | {"min_split_gain": 8}, 3, "leaves"),  # some trees are a single leaf
        (BOOSTER | {"use_missing": False}, 3, "leaves"),
        (BOOSTER | {"early_stopping": 1, "learning_rate": 0.8}, 3, "leaves"),
        (BOOSTER | {"min_split_gain": 1e9}, 2, "predict"),
        (BOOSTER | {"zero_as_missing": True}, 2, "predict"),
        (BOOSTER | {"linear_tree": True}, 0, "predict"),
        (BOOSTER | {"sigmoid": 2}, 2, "predict"),
    ],
)
def test_agrees_with_shuffling_by_hand(spec, classes, engine):
    assert compare(spec, make_table(*mixed(classes))).engine == engine


@pytest.mark.parametrize("settings", [{}, {"cat_smooth": 1}], ids=["mean targets", "sets of levels"])
def test_a_boosters_leaves_are_found_for_many_levels_and_an_absent_class(settings):
    X, y = mixed(4)
    X["c"] = pd.Categorical((y * 11 + np.arange(160) % 11).where(X.d < 1.5))
    y[:110] = y[:110].replace(1, 2)
    table = make_table(X.rename(columns={"d": "threshold"}), y)
    assert compare(BOOSTER | settings, table).engine == "leaves"


def test_a_boosters_leaves_are_found_from_one_column_of_many(monkeypatch):
    monkeypatch.setattr(leaf_masks, "_MANY_COLUMNS", 1)
    assert compare(BOOSTER, make_table(*mixed(3))).engine == "leaves"


def test_repeats_may_be_split_over_several_calls(monkeypatch):
    monkeypatch.setattr(shuffling, "_CALL_CELLS", 700)
    compare("knn", make_table(*mixed(2)))


@pytest.mark.parametrize(("spec", "engine"), [("svm", "predict"), ("tree", "predict"), ("ridge", "linear")])
def test_sparse_input_stays_sparse(spec, engine, monkeypatch):
    monkeypatch.setattr(tables, "DENSE_CELLS", 10)
    X = sparse.random(160, 5, density=0.4, random_state=0)
    assert compare(spec, make_table(X, X @ np.arange(5.0))).engine == engine


def test_rows_in_one_leaf_tie_exactly():
    table = make_table(*mixed(2))
    model = resolve_model({"name": "tree", "max_depth": 3, "min_samples_leaf": 7}, table.task, 0)
    predictor = fit_model(model, table)
    orders = np.random.default_rng(0).permuted(np.tile(np.arange(160), (20, 1)), axis=1)
    proba = Shuffler(model, predictor, table, table).predict(np.array([0]), orders).proba
    assert len(np.unique(proba[..., 1])) <= predictor.estimator.get_n_leaves()
