"""lasso, elastic_net and ridge against scikit-learn, their optimality conditions and published results."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit, softmax
from sklearn import linear_model
from sklearn.datasets import load_diabetes, load_wine
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold, StratifiedKFold, train_test_split
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import scale

from fspipe import make_stage
from fspipe.core.context import Context
from fspipe.data.ingest import make_table
from fspipe.data.table import Table
from fspipe.data.target import Classification, Regression
from fspipe.models.penalty_path import PenaltyPath, Problem
from fspipe.runtime.errors import UserError
from fspipe.stages.embedded.sparse import standardised

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
METHODS = ["lasso", "elastic_net", "ridge"]


def planted(n, p, classes=0, seed=0):
    rng = np.random.default_rng(seed)
    X = scale(rng.normal(size=(n, p)) + 0.7 * rng.normal(size=(n, 1)))
    y = X[:, :4] @ [2, -1.5, 1, -0.7] + rng.normal(size=n)
    return X, np.digitize(y, np.quantile(y, np.arange(1, classes) / classes)) if classes else y


def path_of(stage):
    return pd.DataFrame(stage.tables_["penalty_path"])


@pytest.mark.parametrize(
    ("settings", "also"), [({"multiclass": "ovr", "penalise_intercept": True}, set()), ({}, {"magnesium"})]
)
def test_published_wine(settings, also):
    X, y = load_wine(return_X_y=True, as_frame=True)
    X, _, y, _ = train_test_split(X, y, test_size=0.3, random_state=0, stratify=y)
    stage = make_stage("lasso", C=1.0, **settings).fit(X, y)
    assert set(stage.reasons_) == {"total_phenols", "nonflavanoid_phenols", "proanthocyanins"} | also
    assert stage.reasons_["total_phenols"] == "its coefficient is 0 at C = 1"


@pytest.mark.parametrize("shape", [(120, 15), (40, 300)])
@pytest.mark.parametrize(
    ("method", "reference"),
    [
        ("lasso", linear_model.Lasso(alpha=0.05, tol=1e-12, max_iter=10**5)),
        ("elastic_net", linear_model.ElasticNet(alpha=0.05, tol=1e-12, max_iter=10**5)),
        ("ridge", linear_model.Ridge(alpha=3.0)),
    ],
)
def test_linear_coefficients_are_scikit_learns(method, reference, shape):
    X, y = planted(*shape)
    stage = make_stage(method, alpha=reference.alpha).fit(X * 7 + 3, y)
    np.testing.assert_allclose(stage.scores_, np.abs(reference.fit(X, y).coef_), atol=1e-6)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(("method", "l1_ratio"), [("lasso", 1), ("elastic_net", 0.5), ("ridge", 0)])
def test_logistic_coefficients_are_scikit_learns(method, l1_ratio, classes):
    X, y = planted(100, 12, classes)
    model = linear_model.LogisticRegression(
        C=0.3, l1_ratio=l1_ratio, solver="saga", tol=1e-10, max_iter=10**5
    )
    expected = np.linalg.norm(model.fit(X, y).coef_, 1 if l1_ratio else 2, axis=0)
    np.testing.assert_allclose(make_stage(method, C=0.3).fit(X, y).scores_, expected, atol=1e-5)


def test_one_against_the_rest_is_liblinears():
    X, y = planted(100, 12, 4)
    model = linear_model.LogisticRegression(C=0.3, l1_ratio=1, solver="liblinear", tol=1e-8, random_state=0)
    expected = sum(np.abs(part.coef_[0]) for part in OneVsRestClassifier(model).fit(X, y).estimators_)
    stage = make_stage("lasso", C=0.3, multiclass="ovr", penalise_intercept=True).fit(X, y)
    np.testing.assert_allclose(stage.scores_, expected, atol=1e-5)


def loss(y, one_vs_rest=False):
    task = Regression() if y.dtype.kind == "f" else Classification(tuple(range(y.max() + 1)))
    return task.loss(y, one_vs_rest)


def assert_optimal(problem, X, free, penalty):
    path, weights, ratio = PenaltyPath(problem), problem.weights, problem.l1_ratio
    path.settle(penalty, path.grid())
    margin = X @ path.coef + path.intercept
    mean = [margin, expit(margin), softmax(margin, axis=1)][problem.family]
    residual = (problem.targets.T - mean) * (weights / weights.sum())[:, None]
    pull = X.T @ residual - penalty * (1 - ratio) * ~free[:, None] * path.coef
    bound = penalty * ratio * ~free[:, None]
    off = np.where(path.coef == 0, np.abs(pull) - bound, np.abs(pull - bound * np.sign(path.coef)))
    assert max(off.max(), np.abs(residual.sum(axis=0)).max()) < 1e-6 * penalty


@pytest.mark.parametrize("seed", range(60))
def test_optimality_conditions_hold_on_awkward_data(seed):
    rng = np.random.default_rng(seed)
    n, p = [(30, 150), (700, 12), (60, 40)][seed % 3]
    X, y = planted(n, p, [0, 2, 3, 4][seed % 4], seed)
    X[:, 5], X[:, 6], X[:, 7] = X[:, 0], 0.0, X[:, 1] + 1e-3 * rng.normal(size=n)
    X[:, 8:11] = np.eye(3)[rng.integers(3, size=n)]
    weights, free = rng.exponential(size=n), np.arange(p) == 11
    ratio, ovr = [1, 1, 0.5, 0.1, 0][seed % 5], rng.random() < 0.4
    assert_optimal(Problem.of(X, loss(y, ovr), weights, free, ratio), X, free, 10 ** rng.uniform(-4, -1))


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("ratio", [1.0, 0.5])
@pytest.mark.parametrize("seed", [0, 10])
def test_optimality_conditions_hold_on_spectra(classes, ratio, seed):
    """Neighbouring wavelengths correlate at 0.9999 and more, where coordinate descent alone stalls."""
    rng = np.random.default_rng(seed)
    amounts = rng.normal(size=(120, 15))
    peaks = np.exp(-((np.linspace(0, 1, 80) - rng.random((15, 1))) ** 2) / 0.05)
    X = amounts @ peaks + 10 * rng.normal(size=(120, 1)) + 1e-4 * rng.normal(size=(120, 80))
    X, y = (X - X.mean(axis=0)) / X.std(axis=0), amounts[:, 0] + rng.normal(size=120) / 10
    y = np.digitize(y, [-0.4, 0.4][: classes - 1]) if classes else y
    free = np.zeros(80, dtype=bool)
    assert_optimal(Problem.of(X, loss(y), None, free, ratio), X, free, 1e-5)


@pytest.mark.parametrize("shape", [(150, 30), (50, 200)])
def test_cross_validation_is_scikit_learns(shape):
    X, y = planted(*shape)
    stage = make_stage("lasso", rule="best").fit(X, y)
    curve = path_of(stage).drop_duplicates("penalty")
    folds = KFold(5, shuffle=True, random_state=0)
    alphas = curve.penalty.iloc[0] * 10 ** (-np.arange(26) / 10)
    reference = linear_model.LassoCV(alphas=alphas, cv=folds, max_iter=10**4).fit(X, y)
    assert len(curve) < 30, "the path should stop once the loss has turned up"
    np.testing.assert_allclose(
        -curve.inner_score[:26], reference.mse_path_.mean(axis=1)[: len(curve)], rtol=0.02
    )
    assert stage.facts_["alpha"] == pytest.approx(reference.alpha_)
    np.testing.assert_array_equal(stage.support_, reference.coef_ != 0)


def test_the_inner_score_of_classes_is_the_held_out_log_loss():
    X, y = planted(150, 10, 3)
    chosen = path_of(make_stage("ridge").fit(X, y)).query("chosen").iloc[0]
    model = linear_model.LogisticRegression(C=chosen.penalty * 150 / 120, tol=1e-8)
    losses = [
        log_loss(y[test], model.fit(X[train], y[train]).predict_proba(X[test]))
        for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(X, y)
    ]
    assert -chosen.inner_score == pytest.approx(np.mean(losses), rel=0.01)


def test_the_default_rule_keeps_the_signal_and_less_noise():
    fits = {
        rule: np.array(
            [make_stage("lasso", rule=rule).fit(*planted(200, 40, seed=s)).support_ for s in range(10)]
        )
        for rule in ("best", "one_se")
    }
    assert fits["one_se"][:, :4].all()
    assert fits["one_se"][:, 4:].sum() < 0.75 * fits["best"][:, 4:].sum()
    X, rng = planted(200, 40)[0], np.random.default_rng(1)
    assert sum(make_stage("lasso").fit(X, rng.normal(size=200)).support_.any() for _ in range(30)) <= 6


def test_small_effects_are_found_where_there_is_little_noise():
    X = planted(500, 10)[0]
    y = 100 * X[:, 0] + 0.1 * X[:, 1] + np.random.default_rng(1).normal(size=500) / 100
    assert make_stage("lasso").fit(X, y).support_[:2].all()


def test_k_follows_the_order_of_entry():
    X, y = load_diabetes(return_X_y=True)
    order = linear_model.lars_path(scale(X), y - y.mean(), method="lar")[1]
    for k in range(1, 10):
        stage = make_stage("lasso", k=k).fit(X, y)
        assert set(np.flatnonzero(stage.support_)) == set(np.flatnonzero(stage.scores_)) == set(order[:k])
    assert make_stage("lasso", fraction=0.25).fit(X, y).support_.sum() == 3


@pytest.mark.parametrize("classes", [0, 2])
def test_k_beyond_what_the_rows_can_support_is_filled_and_said(classes):
    stage = make_stage("lasso", k=60).fit(*planted(30, 200, classes))
    assert stage.support_.sum() == 60
    assert "no coefficient" in stage.notes_[0]


def test_max_k_caps_without_filling_or_moving_the_penalty():
    X, y = planted(200, 40)
    plain, few, many = (make_stage("lasso", max_k=k).fit(X, y) for k in (None, 2, 39))
    assert np.flatnonzero(few.support_).tolist() == [0, 1]
    assert few.facts_ == plain.facts_
    np.testing.assert_array_equal(many.support_, plain.support_)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("classes", "penalty"), [(0, {"alpha": 0.1}), (3, {"C": 0.2})])
def test_a_weight_is_a_repeated_row(method, classes, penalty):
    X, y = planted(80, 10, classes)
    times = np.arange(80) % 3 + 1
    weighted = make_stage(method, **penalty).fit(X, y, sample_weight=times)
    repeated = make_stage(method, **penalty).fit(X.repeat(times, axis=0), y.repeat(times))
    np.testing.assert_allclose(weighted.scores_, repeated.scores_, atol=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_the_units_of_the_target_and_the_weights_change_nothing(method):
    X, y = planted(100, 20)
    weights = np.arange(100) % 3 + 1.0
    small = make_stage(method).fit(X, y, sample_weight=weights)
    large = make_stage(method).fit(X, 1e6 * y + 1e9, sample_weight=weights / 1000)
    np.testing.assert_allclose(large.scores_ / 1e6, small.scores_, atol=1e-6)


def test_the_facts_of_an_elastic_net_reproduce_it():
    X, y = planted(100, 20)
    stage = make_stage("elastic_net").fit(X, 50 * y)
    model = linear_model.ElasticNet(alpha=stage.facts_["alpha"], l1_ratio=stage.facts_["l1_ratio"], tol=1e-12)
    np.testing.assert_allclose(stage.scores_, np.abs(model.fit(X, 50 * y).coef_), atol=1e-4)


@pytest.mark.parametrize("method", METHODS)
def test_keep_is_not_penalised(method):
    X, y = planted(100, 6)
    stage = make_stage(method, alpha=1e12, keep=[0, 5]).fit(X, y)
    expected = np.abs(linear_model.LinearRegression().fit(X[:, [0, 5]], y).coef_)
    np.testing.assert_allclose(stage.scores_[[0, 5]], expected, atol=1e-6)


def test_k_counts_categoricals_and_feature_groups_once_and_keep_not_at_all():
    X, y = planted(300, 8)
    frame = pd.DataFrame(X, columns=list("abcdefgh")).assign(a=pd.qcut(X[:, 0], 4, labels=list("wxyz")))
    stage = make_stage("lasso", k=2, keep=["h"], feature_groups={"pair": ["b", "c"]}).fit(frame, y)
    assert stage.get_feature_names_out().tolist() == list("abch")


def test_groups_decide_the_folds():
    rng = np.random.default_rng(0)
    groups = np.arange(200) // 10
    X, y = rng.normal(size=(20, 60))[groups], rng.normal(size=20)[groups]
    assert make_stage("lasso").fit(X, y).support_.sum() >= 15  # it memorises the groups
    assert make_stage("lasso").fit(X, y, groups=groups).support_.sum() <= 3


@pytest.mark.parametrize("method", METHODS)
def test_the_recorded_path_is_bounded_plain_and_marks_the_choice(method):
    stage = make_stage(method).fit(*planted(60, 500))
    json.dumps([stage.tables_, stage.facts_], allow_nan=False)
    path = path_of(stage)
    chosen = path[path.chosen]
    assert path.feature.nunique() == len(chosen) == 50
    assert set(chosen.penalty) == {stage.facts_["alpha"]}
    np.testing.assert_allclose(chosen.coefficient.abs(), stage.scores_[chosen.feature.str[1:].astype(int)])


@pytest.mark.parametrize("method", [*METHODS, "stability_selection", "knockoffs", "from_model"])
def test_degenerate_tables_are_survived(method):
    X, y = planted(40, 5, 3)
    table, flat = make_table(X, y), np.column_stack([np.ones(40), np.full(40, np.nan)])
    tables = [
        table.changed(y=np.zeros(40, dtype=int)),
        table.take_rows(np.flatnonzero(y != 1)),
        table.changed(y=np.where(np.arange(40) == 0, 2, y % 2)),
        make_table(X, np.arange(40) == 0),
        make_table(X, X[:, 0]).changed(y=np.full(40, 0.1)),
        make_table(X[:3, :1], X[:3, 1]),
        make_table(flat, y),
        make_table(pd.DataFrame({"text": [f"id{i}" for i in range(40)]}), y),
    ]
    for each in tables:
        selection = make_stage(method).apply(each, Context())
        assert np.isfinite(selection.scores).all()
        assert all(selection.reason(j) for j in np.flatnonzero(~selection.kept))


def test_nothing_is_added_to_a_keep_that_separates_the_classes():
    X, y = planted(60, 5, 2)
    X[:, 4] = y
    assert make_stage("lasso", keep=[4]).fit(X, y).get_feature_names_out().tolist() == ["x4"]


def test_too_little_data_for_folds_is_said():
    stage = make_stage("lasso").fit(planted(20, 5)[0], np.arange(20) == 0)
    assert "too little data" in stage.notes_[0]


def test_threads_change_nothing_on_a_table_large_enough_to_use_them():
    X, y = planted(300, 400, 2)
    one, two = (make_stage("lasso", n_jobs=n).fit(X, y).scores_ for n in (1, 2))
    np.testing.assert_array_equal(one, two)


@pytest.mark.parametrize(
    ("classes", "settings", "message"),
    [(0, {"C": 1.0}, "by alpha"), (2, {"alpha": 1.0}, "by C"), (0, {"penalise_intercept": True}, "classif")],
)
def test_a_setting_of_the_other_task_is_refused(classes, settings, message):
    with pytest.raises(UserError, match=message):
        make_stage("lasso", **settings).fit(*planted(30, 5, classes))


def mostly_zeros(n, p, classes=0, seed=0):
    """With a gap, a constant, an empty column, a copy, and a full column far from 0."""
    rng = np.random.default_rng(seed)
    X = rng.exponential(size=(n, p)) * (rng.random((n, p)) < 0.03)
    X[:, :4] = rng.random((n, 4)) < 0.3
    X[:, 4], X[:, 5], X[:, 6], X[:, 7] = 1e9 + rng.normal(size=n), 0.1, 0.0, X[:, 8]
    y = X[:, :4] @ [4, -3, 2, -2] + X[:, 4] - 1e9 + rng.normal(size=n)
    X[3, 1] = np.nan
    return X, np.digitize(y, np.quantile(y, np.arange(1, classes) / classes)) if classes else y


@pytest.mark.parametrize("seed", range(30))
def test_optimality_conditions_hold_in_sparse_form(seed):
    X, y = mostly_zeros(*[(60, 300), (400, 100)][seed % 2], [0, 2, 3][seed % 3], seed)
    rng = np.random.default_rng(seed)
    table = make_table(X, y, sample_weight=rng.exponential(size=len(y)))
    columns, free = standardised(table), np.arange(X.shape[1]) == 2
    assert not isinstance(columns, np.ndarray)
    problem = Problem.of(
        columns, loss(table.y, seed > 20), table.weights, free, [1, 1, 0.5, 0.1, 0][seed % 5]
    )
    sparse_mean = make_table(sparse.csc_array(X), y, sample_weight=table.weights).encoding.mean
    # The two forms round the mean of the column near 1e9 differently.
    dense = table.matrix("standard") + (table.encoding.mean - sparse_mean) / table.encoding.scale
    assert_optimal(problem, dense, free, 10 ** rng.uniform(-4, -1))


@pytest.mark.parametrize("classes", [0, 3])
@pytest.mark.parametrize("method", [*METHODS, "stability_selection", "from_model", "tree", "random_forest"])
def test_mostly_zeros_are_never_made_dense_and_give_the_dense_answer(method, classes, monkeypatch):
    X, y = mostly_zeros(120, 200, classes)
    expected = make_stage(method).fit(X, y).scores_
    stored = sparse.csr_matrix(np.where(np.arange(200) == 6, 1.0, X))
    stored.data[stored.indices == 6] = 0.0
    monkeypatch.setattr(Table, "_read", None)
    np.testing.assert_array_equal(make_stage(method).fit(stored, y).scores_, expected)


@pytest.mark.parametrize("test", [np.arange(0, 3000, 4), np.arange(5)])
@pytest.mark.parametrize("gap", [0, 100])
def test_condensed_rows_give_scikit_learns_fit_and_the_real_losses(test, gap):
    X, y = planted(3000, 12)
    X[:, 5], X[:, 6], X[:, 8:11] = X[:, 0], 0.0, np.eye(3)[np.arange(3000) % 3]
    y, weights = 1e6 * y, np.random.default_rng(0).exponential(size=3000)
    train = np.setdiff1d(np.arange(3000), test)[gap:]
    problem = Problem.of(X, loss(y), weights, np.zeros(12, dtype=bool), 1.0)
    assert len(problem.data(train, test).weights) < 30
    losses = PenaltyPath(problem, train, test).walk(np.array([1e4]), 1e-7)[0]
    model = linear_model.Lasso(1e4, tol=1e-12).fit(X[train], y[train], weights[train])
    errors = (y - model.predict(X)) ** 2 / 2
    expected = [np.average(errors[at], weights=weights[at]) for at in (train, test)]
    np.testing.assert_allclose(losses, expected, rtol=1e-6)


@pytest.mark.parametrize("shape", [(3000, 12), (100, 20), (30, 200)])
def test_the_recorded_path_of_a_ridge_with_keep_is_the_closed_form(shape):
    X, y = planted(*shape)
    path = path_of(make_stage("ridge", alpha=2.0, keep=[1]).fit(X, y))
    for alpha, found in path.groupby("penalty"):
        exact = np.linalg.solve(X.T @ X + alpha * np.diag(np.arange(shape[1]) != 1), X.T @ y)
        np.testing.assert_allclose(found.coefficient, exact[found.feature.str[1:].astype(int)], atol=0.01)
