"""prune: its fits against scikit-learn's, and its rule for the size."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_diabetes, load_iris, load_wine
from sklearn.linear_model import LogisticRegression, Ridge

from fspipe import Context, make_stage
from fspipe.data.ingest import make_table


def ratio_scorer(table):
    return make_stage("prune").scorer(table, Context())[0]


@pytest.mark.parametrize("task", ["regression", "two classes", "three classes"])
def test_its_fits_are_scikit_learns(task):
    rng = np.random.default_rng(0)
    X = (
        pd.DataFrame(rng.normal(size=(400, 3)))
        .add_prefix("x")
        .assign(z=pd.Categorical(rng.integers(50, size=400)))
    )
    signal, weights = X["x0"] - X["x1"] + rng.normal(size=400), rng.uniform(0.5, 3, 400)
    y = {"regression": signal / signal.std(ddof=0), "two classes": signal > 0}.get(
        task, np.digitize(signal, [-1, 1])
    )
    table = make_table(X, y, sample_weight=weights)
    scorer, columns = ratio_scorer(table), table.matrix()
    scorer.promise((0, 1, 2, 3))
    if task == "regression":
        expected = Ridge().fit(columns, table.y, weights).predict(columns)[None] - table.y.mean()
    else:
        model = LogisticRegression(tol=1e-8, max_iter=1000).fit(columns, table.y, weights)
        expected = model.predict_proba(columns).T[task == "two classes" :]
    np.testing.assert_allclose(scorer.base.expected, expected, atol=0.01)


@pytest.mark.parametrize("load", [load_diabetes, load_iris, load_wine])
def test_the_shortlist_holds_the_best_addition(load):
    table = make_table(*load(return_X_y=True))
    scorer, subset = ratio_scorer(table), ()
    for _ in range(3):
        options = [tuple(sorted({*subset, unit})) for unit in range(table.n_features) if unit not in subset]
        subset = options[scorer.score(options, subset).argmax()]
    assert tuple(np.flatnonzero(make_stage("prune", k=3).apply(table, Context()).kept)) == subset


def test_a_feature_is_judged_against_the_error_that_remains():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 15))
    y = X[:, :11] @ np.r_[15.0, np.ones(10)] + rng.normal(size=1000)
    assert make_stage("prune").fit(X, y).get_support(indices=True).tolist() == list(range(11))


@pytest.mark.parametrize("classes", [False, True])
def test_a_categorical_pays_for_its_levels(classes):
    rng = np.random.default_rng(0)
    real, noise = rng.integers(40, size=(2, 800))
    X = pd.DataFrame(
        {"x": rng.normal(size=800), "real": pd.Categorical(real), "noise": pd.Categorical(noise)}
    )
    y = X["x"] + rng.normal(size=40)[real] + rng.normal(size=800)
    assert make_stage("prune").fit(X, y > 0 if classes else y).get_feature_names_out().tolist() == [
        "x",
        "real",
    ]


def test_separable_classes_and_a_kept_separator_end_soundly():
    X = np.random.default_rng(0).normal(size=(200, 6))
    X[:, 0] = np.arange(200) % 2
    assert make_stage("prune").fit(X, X[:, 0]).get_support(indices=True).tolist() == [0]
    assert make_stage("prune", keep=[0]).fit(X, X[:, 0]).get_support(indices=True).tolist() == [0]


def test_values_too_many_to_hold_densely_give_the_same_subset(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.random((500, 30)) * (rng.random((500, 30)) < 0.2)
    y = X[:, :3].sum(axis=1) + rng.normal(size=500) / 5 > 0.3
    dense = make_stage("prune").fit(X, y).support_
    monkeypatch.setattr("fspipe.data.table.DENSE_CELLS", 0)
    np.testing.assert_array_equal(make_stage("prune").fit(sparse.csr_array(X), y).support_, dense)


def test_its_priority_orders_every_feature_with_the_kept_ones_first():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 40))
    table = make_table(X, X[:, :6] @ [6, 5, 4, 3, 2, 1] + rng.normal(size=3000) / 10)
    found = make_stage("prune", k=2).apply(table, Context(final=False))
    assert np.argsort(-found.priority)[:5].tolist() == [0, 1, 2, 3, 4]
    assert len(set(found.priority)) == 40
