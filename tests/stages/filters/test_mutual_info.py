"""The nearest-neighbour estimate, against scikit-learn and against known values."""

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_selection import mutual_info_classif, mutual_info_regression
from sklearn.metrics import mutual_info_score

from fspipe import make_stage


def scores(X, y, weights=None, **params):
    return make_stage("mutual_info", **params).fit(X, y, sample_weight=weights).scores_


def continuous(n):
    rng = np.random.default_rng(n)
    X = rng.normal(size=(n, 5))
    y = X[:, 0] ** 2 + X[:, 1] + rng.normal(size=n) / 3
    return np.column_stack([X, np.exp(2 * X[:, 1]), rng.standard_cauchy(n), 50 - X[:, 0]]), y


@pytest.mark.parametrize(("n", "k"), [(60, 1), (150, 3), (1200, 3), (400, 12)])
def test_continuous_columns_score_as_in_scikit_learn(n, k):
    X, y = continuous(n)
    expected = mutual_info_regression(X, y, n_neighbors=k, random_state=0)
    np.testing.assert_allclose(scores(X, y, n_neighbors=k), expected, atol=1e-9)
    classes = np.digitize(y, [0, 1.5])
    expected = mutual_info_classif(X, classes, n_neighbors=k, random_state=0)
    np.testing.assert_allclose(scores(X, classes, n_neighbors=k), expected, atol=1e-9)


def test_a_class_of_one_row_is_left_out():
    X, y = continuous(200)
    classes = np.append(2, y[1:] > 1)
    np.testing.assert_allclose(scores(X, classes), mutual_info_classif(X, classes, random_state=0), atol=1e-9)


@pytest.mark.parametrize("dtype", [int, str])
def test_discrete_columns_need_no_declaring(dtype):
    X, y = continuous(500)
    X = np.digitize(X[:, :4], [-0.5, 0.5])
    frame, classes = pd.DataFrame(X.astype(dtype)), y > 1
    np.testing.assert_allclose(scores(frame, classes), [mutual_info_score(x, classes) for x in X.T])
    expected = mutual_info_regression(X, y, discrete_features=True, random_state=0)
    np.testing.assert_allclose(scores(frame, y), expected, atol=1e-9)


@pytest.mark.parametrize("common", [0.0, np.nan])
def test_a_common_value_or_gaps_add_by_the_chain_rule(common):
    X, y = continuous(600)
    classes, rest = y > 1, X[:, 0] < 0.3
    within = mutual_info_classif(X[rest][:, [1]], classes[rest], random_state=0)
    expected = mutual_info_score(rest, classes) + rest.mean() * within
    np.testing.assert_allclose(scores(np.where(rest, X[:, 1], common)[:, None], classes), expected)


def test_ties_add_no_information_even_in_rows_sorted_by_target():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(values, size=(2000, 5)) for values in (2, 20, 45, 200, 1000)])
    amount = np.sort(rng.normal(size=2000))
    for y in (amount > 0, amount, np.maximum(amount, 0), amount.round(1)):
        assert scores(X, y).reshape(5, 5).mean(axis=1).max() < 0.02


def test_rounding_and_an_outlier_leave_the_information():
    rng = np.random.default_rng(0)
    x = rng.normal(size=4000)
    y = 0.8 * x + 0.6 * rng.normal(size=4000)
    X = np.column_stack([x, x.round(2), x.round(1), np.append(1e13, x[1:].round(2))])
    np.testing.assert_allclose(scores(X[:, :3], y), -np.log(0.6), atol=0.04)
    np.testing.assert_allclose(scores(X, y > 0), scores(X[:, :1], y > 0)[0], atol=0.02)


def test_weights_that_balance_the_classes_give_the_balanced_information():
    rng = np.random.default_rng(0)
    y = rng.random(6000) < 0.1
    X = rng.random((6000, 8)) + 0.5 * np.outer(y, np.arange(8) < 4)  # half of each class is told for sure
    weights = np.where(y, 9.0, 1.0)
    found = scores(X, y, weights)
    assert found[:4].mean() == pytest.approx(np.log(2) / 2, abs=0.02)
    assert found[4:].mean() < 0.015
    np.testing.assert_allclose(scores(X, y, weights / 1000), found)


def test_weights_undo_biased_sampling_in_regression():
    rng = np.random.default_rng(0)
    x = rng.normal(size=5000) * 2
    y = x + rng.normal(size=5000)
    weights = np.exp(-3 * x**2 / 8)  # makes x a standard normal
    assert scores(x[:, None], y, weights)[0] == pytest.approx(np.log(2) / 2, abs=0.04)
