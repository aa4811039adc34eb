"""ReliefF and MultiSURF, against their definitions written out row by row."""

import numpy as np
import pandas as pd
import pytest

from fspipe import make_stage


def table(kind, n=90):
    rng = np.random.default_rng(5)
    X = pd.DataFrame(rng.normal(size=(n, 11)) * np.arange(1, 12)).add_prefix("x")
    amount = (X["x0"] * X["x1"] + X["x2"] / 2).to_numpy()
    if kind != "numbers":
        X["x3"] = rng.choice(list("abcd"), n)
    return X.mask(rng.random(X.shape) < 0.1) if kind == "gaps" else X, amount


def differences(X, groups=None, w=None):
    """Rows x rows x features, and the distances."""
    found, mixed = [], X["x3"].dtype != float
    for _, column in X.items():
        if pd.api.types.is_numeric_dtype(column):
            x = column.to_numpy()
            spread = 2 * mean((x - mean(x, w)) ** 2, w) ** 0.5 if mixed else column.max() - column.min()
            found.append(np.minimum(np.abs(x[:, None] - x) / spread, 1))
        else:
            x = np.where(column.isna(), np.nan, pd.factorize(column)[0])
            found.append(np.sign(np.abs(x[:, None] - x)))
    found, groups = np.dstack(found), np.arange(len(X)) if groups is None else groups
    return found, np.where(groups[:, None] == groups, np.inf, np.nanmean(found, axis=2))


def mean(values, weights):
    return np.ma.filled(np.ma.average(np.ma.masked_invalid(values), axis=0, weights=weights), 0)


@pytest.mark.parametrize("design", [False, True])
@pytest.mark.parametrize("kind", ["numbers", "levels", "gaps"])
def test_relieff(kind, design):
    X, amount = table(kind)
    y, rows = np.digitize(amount, [-1, 0.3]), np.arange(len(X))
    w, groups = (1.0 + rows % 4, rows // 3) if design else (np.ones(len(X)), None)
    (diff, distance), priors = differences(X, groups, w), np.bincount(y, w) / w.sum()
    expected = 0
    for i in rows:
        for c in range(3):
            near = [j for j in np.argsort(distance[i]) if y[j] == c][:4]
            factor = -1 if c == y[i] else priors[c] / (1 - priors[y[i]])
            expected += w[i] / w.sum() * factor * mean(diff[i, near], w[near])
    stage = make_stage("relieff", n_neighbors=4).fit(X, y, groups=groups, sample_weight=w)
    np.testing.assert_allclose(stage.scores_, expected, atol=1e-6)


@pytest.mark.parametrize("kind", ["numbers", "levels"])
def test_rrelieff(kind):
    X, y = table(kind)
    (diff, distance), m = differences(X), len(X)
    near = np.argsort(distance, axis=1)[:, :10]
    dy, dx = np.abs(y[:, None] - y[near]) / np.ptp(y), diff[np.arange(m)[:, None], near]
    target, feature, both = dy.sum() / 10, dx.sum(axis=(0, 1)) / 10, np.einsum("ik,ikj->j", dy, dx) / 10
    expected = both / target - (feature - both) / (m - target)
    np.testing.assert_allclose(make_stage("relieff").fit(X, y).scores_, expected, atol=1e-6)


@pytest.mark.parametrize("classes", [True, False])
@pytest.mark.parametrize("kind", ["numbers", "levels", "gaps"])
def test_multisurf(kind, classes):
    X, amount = table(kind)
    y = np.digitize(amount, [-1, 0.3]) if classes else amount
    (diff, distance), expected = differences(X), 0
    for i in range(len(X)):
        others = np.delete(distance[i], i)
        alike = y == y[i] if classes else np.abs(y - y[i]) < y.std()
        for sign, side in ((1, ~alike), (-1, alike)):
            near = np.flatnonzero(side & (distance[i] < others.mean() - others.std() / 2))
            near = near if len(near) else [np.where(side, distance[i], np.inf).argmin()]
            expected += sign * mean(diff[i, near], None) / len(X)
    np.testing.assert_allclose(make_stage("multisurf").fit(X, y).scores_, expected, atol=1e-6)


@pytest.mark.parametrize("method", ["relieff", "multisurf"])
def test_the_order_of_rows_does_not_break_ties(method):
    rng = np.random.default_rng(0)
    X, order = rng.integers(4, size=(1200, 5)), rng.permutation(1200)
    y = (X[:, 0] + X[:, 1] + rng.integers(2, size=1200)) % 4 < 2
    stage = make_stage(method)
    np.testing.assert_allclose(stage.fit(X, y).scores_, stage.fit(X[order], y[order]).scores_, atol=1e-6)


def test_with_groups_a_fingerprint_of_the_subject_does_not_win():
    rng = np.random.default_rng(0)
    subject = np.repeat(np.arange(40), 12)
    y = subject % 2
    X = np.column_stack([y + rng.normal(size=len(y)), rng.random((40, 4))[subject]])
    assert make_stage("relieff").fit(X, y).scores_.argmax() != 0
    assert make_stage("relieff").fit(X, y, groups=subject).scores_.argmax() == 0


@pytest.mark.parametrize("dtype", [float, "category"])
@pytest.mark.parametrize("method", ["relieff", "multisurf"])
@pytest.mark.parametrize(
    ("name", "target", "pair"),
    [("gametes_2way", "class", {"P1", "P2"}), ("gametes_missing", "Class", {"M0P0", "M0P1"})],
)
def test_gametes_interactions_lead(public_table, name, target, pair, method, dtype):
    X = public_table(name)
    y = X.pop(target)
    assert set(make_stage(method, k=2).fit(X.astype(dtype), y).get_feature_names_out()) == pair
