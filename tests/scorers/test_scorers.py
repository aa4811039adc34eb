"""Every fast scorer against refitting the estimator, fold by fold."""

import tracemalloc
import warnings
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from fspipe.core.context import Context
from fspipe.core.splits import make_splits
from fspipe.data import table as table_module
from fspipe.data.ingest import make_table
from fspipe.metrics.resolve import get_metric
from fspipe.models.fitting import TrainingData, fit_estimator
from fspipe.models.model import resolve_model
from fspipe.runtime.errors import UserError
from fspipe.scorers import fast, knn, linear, piecewise, refit
from fspipe.scorers.engines import fit_model, linear_fitter, make_scorer
from fspipe.scorers.tuning import tuned
from fspipe.stages.effort import fit_seconds, subset_seconds

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

# name -> the model, its classes (0 for regression) and its engine
MODELS = {
    "linear": ("linear", 0, "linear"),
    "ridge": ({"name": "ridge", "alpha": 3.0}, 0, "linear"),
    "ridge2": ("ridge", 2, "linear"),
    "ridge3": ({"name": "ridge", "class_weight": "balanced"}, 3, "linear"),
    "logistic2": ("logistic", 2, "logistic"),
    "logistic3": ({"name": "logistic", "C": 0.3, "class_weight": "balanced"}, 3, "logistic"),
    "unpenalised2": ({"name": "logistic", "C": np.inf}, 2, "logistic"),
    "unpenalised3": ({"name": "logistic", "C": np.inf}, 3, "logistic"),
    "knn0": ({"name": "knn", "weights": "distance", "n_neighbors": 3}, 0, "knn"),
    "knn2": ("knn", 2, "knn"),
    "knn3": ({"name": "knn", "weights": "distance", "n_neighbors": 8}, 3, "knn"),
    "bayes2": ("naive_bayes", 2, "naive_bayes"),
    "bayes3": ("naive_bayes", 3, "naive_bayes"),
    "lda2": ("lda", 2, "lda"),
    "lda3": ("lda", 3, "lda"),
}
WEIGHTED = [name for name in MODELS if not name.startswith(("knn", "lda"))]
LINEAR = [name for name, (_, _, engine) in MODELS.items() if engine in ("linear", "logistic")]


def data(classes, n=90, p=5, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    signal = X[:, 0] - X[:, 1] + 2 * rng.normal(size=n)
    y = np.argsort(np.argsort(signal)) ** 2 * classes // n**2 if classes else signal
    return pd.DataFrame(X).add_prefix("x"), y


def smooth_metric(model, task):
    """One that any error in a prediction would change."""
    if not task.n_classes:
        return "r2"
    if hasattr(model.estimator, "predict_proba"):
        return "neg_brier_score"
    return "roc_auc" if task.n_classes == 2 else "balanced_accuracy"


def scorer(spec, table, metric=None, folds=3, engine="auto", n_jobs=1):
    model = resolve_model(spec, table.task, 0)
    metric = get_metric(metric or smooth_metric(model, table.task), table.task)
    return make_scorer(table, model, metric, make_splits(table, folds, 0), Context(n_jobs=n_jobs), engine)


def steps(base, count):
    added = [tuple(sorted({*base, unit})) for unit in range(count) if unit not in base]
    return added, [tuple(other for other in base if other != unit) for unit in base]


def assert_as_refit(name, table, base=(0, 2), extra=(), **settings):
    spec, _, engine = MODELS[name] if isinstance(name, str) else name
    ours, oracle = scorer(spec, table, **settings), scorer(spec, table, engine="refit", **settings)
    assert (ours.name, ours.why, oracle.name) == (engine, "", "refit")
    added, removed = steps(base, table.units.count)
    added, removed = added[:4], removed[:4]
    subsets = [*added, *removed, (), *extra]
    with warnings.catch_warnings(action="ignore"):
        expected = oracle.score(subsets)
    assert np.isfinite(expected).all()
    close = {"rtol": 0, "atol": 2e-6 if engine == "logistic" else 1e-8}
    np.testing.assert_allclose(ours.score(subsets), expected, **close)
    np.testing.assert_allclose(ours.score(added, base), expected[: len(added)], **close)
    np.testing.assert_allclose(ours.score(added + removed, base), expected[: len(added + removed)], **close)


@pytest.mark.parametrize("name", MODELS)
def test_plain_columns(name):
    assert_as_refit(name, make_table(*data(MODELS[name][1])), extra=[(0, 1, 2, 3, 4)])


@pytest.mark.parametrize("name", WEIGHTED)
def test_row_weights(name):
    weights = np.random.default_rng(1).uniform(0.2, 3, 90)
    assert_as_refit(name, make_table(*data(MODELS[name][1]), sample_weight=weights), base=(1, 2, 3))


@pytest.mark.parametrize("name", MODELS)
def test_collinear_and_constant_columns(name):
    X, y = data(MODELS[name][1], p=2)
    X["x2"], X["x3"], X["x4"] = 3 * X.x0, X.x0 - 2 * X.x1, 7.0
    alone = [] if name.startswith("knn") else [(4,)]  # all distances tie
    assert_as_refit(name, make_table(X, y), extra=[(0, 1, 2, 3, 4), *alone])


@pytest.mark.parametrize("name", MODELS)
def test_blocks_keep_groups_gaps_and_levels_unseen_in_training(name):
    X, y = data(MODELS[name][1], n=150)
    X["x2"] = np.random.default_rng(2).choice(["a", "b", "c"], 150)
    X.loc[149, "x2"] = "only in the test rows"
    X.loc[::9, "x3"] = np.nan
    X["x5"] = X.x0**2
    table = make_table(X, y)
    table = table.changed(schema=table.schema.constrained(["x1"], {"pair": ["x0", "x5"]}, None))
    rows = np.arange(150)
    folds = [(rows[:110], rows[110:]), (rows[40:149], rows[:40])]
    assert_as_refit(name, table, base=(0, 1), extra=[(0, 1, 2, 3)], folds=folds)


@pytest.mark.parametrize("name", [name for name in MODELS if not name.startswith("unpenalised")])
def test_more_columns_than_rows(name):
    table = make_table(*data(MODELS[name][1], n=24, p=90))
    assert_as_refit(name, table, base=tuple(range(30)), folds=2)
    assert_as_refit(name, table, base=tuple(range(88)), folds=2)


@pytest.mark.parametrize("name", [name for name in MODELS if MODELS[name][1]])
def test_training_rows_that_lack_classes(name):
    X, y = data(MODELS[name][1])
    test = np.arange(0, 90, 3)
    rest = np.setdiff1d(np.arange(90), test)
    folds = [(rest[keep], test) for keep in (y[rest] != 0, y[rest] != 1, y[rest] == 1)]
    assert_as_refit(name, make_table(X, y), base=(0, 1, 2), folds=folds)


@pytest.mark.parametrize("name", ["linear", "logistic2", "knn2", "bayes3", "lda3"])
@pytest.mark.parametrize("preprocess", ["minimal", "none"])
def test_unscaled_columns(name, preprocess):
    spec, classes, engine = MODELS[name]
    X, y = data(classes)
    spec = {"name": spec, "preprocess": preprocess}
    spec |= {"solver": "newton-cholesky"} if engine == "logistic" else {}
    assert_as_refit((spec, classes, engine), make_table(X * [1, 30, 0.1, 1, 5] + [0, 1000, 3, -50, 0], y))


@pytest.mark.parametrize(
    ("name", "metric"),
    [
        *[("ridge", m) for m in ("neg_mean_absolute_error", "neg_root_mean_squared_error", "neg_max_error")],
        *[("logistic2", m) for m in ("roc_auc", "average_precision", "f1", "neg_log_loss", "jaccard")],
        *[("logistic3", m) for m in ("accuracy", "roc_auc_ovr", "neg_log_loss", "roc_auc_ovo")],
        *[(name, m) for name in ("knn2", "bayes2", "lda2") for m in ("roc_auc", "balanced_accuracy")],
        ("knn3", "f1_macro"),
        ("bayes3", "matthews_corrcoef"),
    ],
)
def test_metrics(name, metric):
    assert_as_refit(name, make_table(*data(MODELS[name][1], p=3)), base=(0,), metric=metric)


def test_nearly_collinear_columns_are_left_to_the_estimator():
    X, y = data(0)
    X["x2"], X["x4"] = X.x0 + 4e-6 * X.x2, X.x1 + 1e-9 * X.x4
    assert_as_refit("linear", make_table(X, y), base=(0, 1))


@pytest.mark.parametrize("name", ["unpenalised2", "lda2", "logistic2", "bayes2"])
def test_columns_that_separate_the_classes(name):
    X, y = data(2)
    X["x1"], X["x3"] = y, X.x2 + y
    assert_as_refit(name, make_table(X, y), extra=[(1,), (2, 3)])


def test_class_weights_name_the_users_labels():
    X, y = data(2)
    labels, weights = np.array(["stay", "leave"])[y], {"leave": 4.0, "stay": 0.5}
    estimator, table = LogisticRegression(class_weight=weights, tol=1e-10), make_table(X, labels)
    expected = cross_val_score(estimator, X, labels, cv=make_splits(table, 3, 0), scoring="neg_log_loss")
    for engine in ("auto", "refit"):
        scores = scorer(estimator, table, "neg_log_loss", engine=engine).score([(0, 1, 2, 3, 4)])
        np.testing.assert_allclose(scores[0], expected, atol=1e-6)
    with pytest.raises(UserError, match=r"no class 'leaves'.*'leave'"):
        scorer(LogisticRegression(class_weight={"leaves": 2}), table)


def by_the_tie_rule(X, y, splits, subset, k):
    scores = []
    for train, test in splits:
        distances = np.square(X[test][:, None, subset] - X[train][None, :, subset]).sum(axis=2)
        predicted = y[train][np.argsort(distances, axis=1, kind="stable")[:, :k]].mean(axis=1)
        scores.append(-np.square(predicted - y[test]).mean())
    return scores


@pytest.mark.parametrize("route", ["scan", "tree", "pieces"])
def test_tied_neighbours_go_to_the_earlier_row(route, monkeypatch):
    if route == "tree":
        monkeypatch.setattr(knn, "_tree_seconds", lambda width: 0.0)
    if route == "pieces":
        monkeypatch.setattr(knn, "_FOUND_CELLS", 4000)
        monkeypatch.setattr(knn, "_CALL_PAIRS", 1)
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 12, (900, 4)), rng.normal(size=900)
    model = {"name": "knn", "n_neighbors": 7, "preprocess": "minimal"}
    # Tenths are not exact, so equal distances differ in their last digits.
    ours = scorer(model, make_table(X / 10 + 0.7, y), "neg_mean_squared_error")
    for base in [(1,), (0, 1, 3)]:
        for subsets in filter(all, steps(base, 4)):
            expected = [by_the_tie_rule(X, y, ours.splits, list(subset), 7) for subset in subsets]
            np.testing.assert_allclose(ours.score(subsets, base), expected)
            np.testing.assert_allclose(ours.score(subsets), expected)


@pytest.mark.parametrize("levels", [2, 12, 10_000])
def test_a_forward_step_on_many_rows_finds_the_neighbours_beyond_its_shortlist(levels):
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, levels, (900, 10)), rng.normal(size=900)
    X[:, 8], X[:, 9] = 1, X[:, 9] ** 2  # never beyond it, and mostly
    model = {"name": "knn", "n_neighbors": 2, "preprocess": "minimal"}
    ours = scorer(
        model, make_table(X / 10, y), "neg_mean_squared_error", [(np.arange(800), np.arange(800, 900))]
    )
    subsets = steps((0, 1, 2), 10)[0]
    expected = [by_the_tie_rule(X, y, ours.splits, list(subset), 2) for subset in subsets]
    np.testing.assert_allclose(ours.score(subsets, (0, 1, 2)), expected)


def test_neighbours_under_subsets_that_share_starts_of_every_length():
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 4, (60, 24)), rng.normal(size=60)
    ours = scorer({"name": "knn", "preprocess": "minimal"}, make_table(X, y), "neg_mean_squared_error")
    everything = tuple(range(24))
    scattered = [tuple(np.flatnonzero(rng.random(24) < 0.8).tolist()) for _ in range(20)]
    nested = [everything[:size] for size in (1, 9, 24, 13, 13, 14, 2, 20)]
    for subsets, base in [(steps(everything, 24)[1], everything), (scattered, None), (nested, None)]:
        expected = [by_the_tie_rule(X, y, ours.splits, list(subset), 5) for subset in subsets]
        np.testing.assert_allclose(ours.score(subsets, base), expected)


@pytest.mark.parametrize("classes", [2, 3, 4, 5, 7])
def test_logistic_models_of_many_rows_fitted_together(classes):
    table = make_table(*data(classes, n=1100, p=24))
    unlike = [tuple(range(12)), tuple(range(12, 24)), (0,), (0, 23)]
    spec = {"name": "logistic", "solver": "newton-cholesky"}
    assert_as_refit((spec, classes, "logistic"), table, base=(0, 2, 3, 5, 8), extra=unlike, folds=2)


def test_least_squares_on_many_rows():
    assert_as_refit("linear", make_table(*data(0, n=5000)), folds=2)


def test_forgetting_gram_entries_changes_nothing(monkeypatch):
    table = make_table(*data(0, p=12))
    asked = [(steps(base, 12)[0], base) for base in [(0, 1), (0, 1, 5), (7, 8, 9), (0, 1, 2, 3, 4, 9)]]
    asked += [([(1, 2, 11)], None), ([(1, 2, 10), (0, 11)], None)]
    roomy = scorer("linear", table)
    monkeypatch.setattr(linear, "_KNOWN_CELLS", 3 * 4**2)
    cramped = scorer("linear", table)
    for subsets, base in asked:
        np.testing.assert_array_equal(cramped.score(subsets, base), roomy.score(subsets, base))


@pytest.mark.parametrize("name", ["linear", "logistic3", "knn2", "bayes2", "lda3"])
def test_chunks_threads_and_history_change_nothing(name, monkeypatch):
    spec, classes, _ = MODELS[name]
    table = make_table(*data(classes, p=7))
    subsets = [subset for size in range(5) for subset in combinations(range(7), size)]
    whole = scorer(spec, table).score(subsets)
    monkeypatch.setattr(fast, "_CHUNK_CELLS", 1000)
    monkeypatch.setattr(fast, "_THREAD_SECONDS", 0.0)
    threaded = scorer(spec, table, n_jobs=3)
    threaded.score([(1, 2)], (1,))
    np.testing.assert_array_equal(threaded.score(subsets), scorer(spec, table).score(subsets))
    np.testing.assert_allclose(threaded.score(subsets[::-1])[::-1], whole, atol=1e-12)
    assert threaded.score([]).shape == (0, 3)


@pytest.mark.parametrize("name", ["ridge", "logistic2"])
def test_a_large_sparse_table_is_scored_in_pieces(name, monkeypatch):
    spec, classes, engine = MODELS[name]
    X, y = data(classes, p=30)
    X = X.where(X > 0.5, 0.0).to_numpy()
    added = steps((3, 20), 30)[0]
    expected = scorer(spec, make_table(X, y)).score([*added, ()])
    for module in (table_module, piecewise):
        monkeypatch.setattr(module, "DENSE_CELLS", 2000)
    table = make_table(sparse.csr_matrix(X), y)
    ours = scorer(spec, table)
    np.testing.assert_allclose(np.vstack([ours.score(added, (3, 20)), ours.score([()])]), expected, atol=1e-8)
    assert ours.name == engine
    assert "standard" not in table._memo


class Subclass(Ridge):
    pass


@pytest.mark.parametrize(
    ("spec", "classes", "why"),
    [
        ("tree", 2, "no fast scorer for DecisionTreeClassifier"),
        (Subclass(), 0, "no fast scorer for Subclass"),
        (LinearRegression(positive=True), 0, "positive=True"),
        (Ridge(fit_intercept=False), 0, "fit_intercept=False"),
        (LogisticRegression(solver="liblinear"), 2, "solver='liblinear'"),
        (LogisticRegression(l1_ratio=1, solver="saga"), 2, "l1_ratio=1"),
        (LogisticRegression(max_iter=3), 2, "max_iter=3"),
        (KNeighborsClassifier(p=1), 2, "p=1"),
        (KNeighborsClassifier(80), 2, "too few rows"),
        ({"name": "naive_bayes", "priors": [0.5, 0.5]}, 2, "priors="),
        ({"name": "lda", "solver": "lsqr", "shrinkage": 0.2}, 2, "shrinkage=0.2"),
        ({"name": "ridge", "preprocess": "none"}, 0, "missing values, dates or categories"),
    ],
)
def test_anything_else_is_refitted_with_a_reason(spec, classes, why):
    X, y = data(classes)
    X.iloc[0, 0] = np.nan
    chosen = scorer(spec, make_table(X, y))
    assert chosen.name == "refit"
    assert why in chosen.why


@pytest.mark.parametrize("metric", ["accuracy", "roc_auc", "neg_log_loss", "jaccard"])
@pytest.mark.parametrize("name", ["tree", "lda"])
def test_refitting_is_cross_val_score(name, metric):
    X, y = data(2)
    ours = scorer({"name": name, "preprocess": "minimal"}, make_table(X, y), metric, engine="refit")
    expected = cross_val_score(ours.model.estimator, X[["x0", "x3"]], y, cv=ours.splits, scoring=metric)
    np.testing.assert_allclose(ours.score([(0, 3)])[0], expected)


class Unpicklable(RegressorMixin, BaseEstimator):
    def __reduce__(self):
        raise TypeError("stays in this process")

    def fit(self, X, y):
        self.slope_ = X[:, 0] @ y / len(y)
        return self

    def predict(self, X):
        return self.slope_ * X[:, 0]


@pytest.mark.parametrize("spec", [{"name": "tree", "max_features": 1}, Unpicklable()])
def test_refitting_in_parallel_gives_the_same_scores(spec, monkeypatch):
    monkeypatch.setattr(refit, "_START_SECONDS", 0.0)
    monkeypatch.setattr(refit, "_BATCH_SECONDS", 0.0)
    table, subsets = make_table(*data(0)), [*combinations(range(5), 2), ()]
    parallel = scorer(spec, table, n_jobs=2)
    np.testing.assert_array_equal(parallel.score(subsets), scorer(spec, table).score(subsets))
    assert parallel._portable == isinstance(spec, dict)


def outputs(fitted, X, task):
    predicted = fitted.predict(X)
    if not task.n_classes:
        return predicted.values
    return predicted.margin if task.n_classes == 2 else predicted.proba


@pytest.mark.parametrize("shape", [(90, 5), (30, 200)])
@pytest.mark.parametrize("name", MODELS)
def test_one_model_is_the_estimators(name, shape):
    spec, classes, engine = MODELS[name]
    X, y = data(classes, *shape)
    X["x2"] = X.x0 + X.x1
    weights = np.random.default_rng(1).uniform(0.2, 3, len(y)) if name in WEIGHTED else None
    table = make_table(X, y, sample_weight=weights)
    model, other = resolve_model(spec, table.task, 0), data(0, 20, shape[1], seed=5)[0].to_numpy()
    ours, theirs = fit_model(model, table), fit_model(model, table, "refit")
    separable = name.startswith("unpenalised") and shape[1] > shape[0]
    assert (ours.estimator is None) == (engine in ("linear", "logistic", "knn") and not separable)
    np.testing.assert_allclose(
        outputs(ours, other, table.task), outputs(theirs, other, table.task), atol=2e-5
    )
    assert (ours.coef is None) == (theirs.coef is None) == (engine in ("knn", "naive_bayes"))
    if ours.coef is not None:
        np.testing.assert_allclose(ours.coef, np.atleast_2d(theirs.estimator.coef_), atol=1e-5)
        np.testing.assert_allclose(ours.intercept, theirs.intercept, atol=1e-5)


@pytest.mark.parametrize("name", ["ridge3", "logistic3"])
def test_the_equation_of_a_model_that_never_saw_a_class(name):
    table = make_table(*data(3))
    train, model = (
        table.take_rows(np.flatnonzero(table.y != 1)),
        resolve_model(MODELS[name][0], table.task, 0),
    )
    ours, theirs = fit_model(model, train), fit_model(model, train, "refit")
    assert ours.intercept[1] == -np.inf
    np.testing.assert_allclose(ours.coef, theirs.coef, atol=1e-6)
    np.testing.assert_allclose(ours.intercept, theirs.intercept, atol=1e-6)


def test_only_a_model_that_is_linear_in_its_inputs_has_an_equation():
    X, y = data(0)
    table = make_table(X, np.exp(y / 4))
    lasso, poisson = (
        fit_model(
            resolve_model({"_target_": f"sklearn.linear_model.{name}", "alpha": 0.1}, table.task, 0), table
        )
        for name in ("Lasso", "PoissonRegressor")
    )
    np.testing.assert_array_equal(lasso.coef[0], lasso.estimator.coef_)
    assert poisson.coef is None


@pytest.mark.parametrize("name", LINEAR)
def test_a_fitter_follows_changing_columns(name):
    table = make_table(*data(MODELS[name][1], n=150, p=12))
    model, X = resolve_model(MODELS[name][0], table.task, 0), table.matrix()
    fitter = linear_fitter(model, TrainingData(X, table.y, None, table.task))
    for columns in (range(1, 12), [1, 2, 3, 5, 8, 9], [9, 1, 3], [0, 1, 3], [0]):
        expected = fit_estimator(model, TrainingData(X[:, columns], table.y, None, table.task))
        fitted = fitter.fit(np.array(columns))
        assert fitted.estimator is None
        np.testing.assert_allclose(fitted.coef, expected.coef, atol=1e-5)
    assert fitter.fit(np.array([], dtype=int)).coef is None
    assert linear_fitter(resolve_model("knn", table.task, 0), fitter.data) is None


@pytest.mark.parametrize(
    ("name", "grid"),
    [
        ("knn", {"n_neighbors": [1, 5, 15], "weights": ["uniform", "distance"]}),
        ("tree", {"max_depth": [6, 1, 2]}),
    ],
)
def test_tuning_is_a_grid_search(name, grid):
    table = make_table(*data(2))
    model = resolve_model({"name": name, "tune": grid}, table.task, 3)
    best, point = tuned(model, table, get_metric("roc_auc", table.task), Context(seed=3))
    search = GridSearchCV(model.estimator, grid, scoring="roc_auc", cv=make_splits(table, 5, 3), refit=False)
    assert point == search.fit(model.inputs(table, table), table.y).best_params_
    assert point.items() <= best.params.items()
    assert not best.tune


def test_tuning_ties_and_no_grid():
    table = make_table(*data(2))
    metric, plain = get_metric("auto", table.task), resolve_model("knn", table.task, 0)
    assert tuned(plain, table, metric, Context()) == (plain, {})
    model = resolve_model({"name": "knn", "tune": {"leaf_size": [40, 10]}}, table.task, 0)
    assert tuned(model, table, metric, Context())[1] == {"leaf_size": 40}


@pytest.mark.parametrize(
    "name", ["logistic", "ridge", "knn", "naive_bayes", "lda", "svm", "random_forest", "boosting"]
)
def test_effort_grows_with_the_table_and_falls_with_an_engine(name):
    table = make_table(*data(2))
    model = resolve_model(name, table.task, 0)
    assert 0 < fit_seconds(model, table, 2) < fit_seconds(model, table, 100)
    faster = subset_seconds(model, table, 5) < subset_seconds(model, table, 5, "refit") / 10
    assert faster == (name not in ("svm", "random_forest", "boosting"))


def test_rows_and_columns_out_of_range_never_reach_a_kernel():
    table = make_table(*data(2))
    with pytest.raises(UserError, match="out of bounds"):
        scorer("knn", table, folds=[(np.arange(50, 95), np.arange(50))])
    with pytest.raises(IndexError):
        scorer("knn", table).score([(0, 5)])
    with pytest.raises(IndexError):
        fit_model(resolve_model("knn", table.task, 0), table).predict(np.zeros((3, 4)))


@pytest.mark.parametrize("name", ["linear", "logistic2", "knn2", "bayes2", "lda2"])
def test_a_wide_step_needs_memory_in_proportion_to_the_table(name):
    spec, classes, _ = MODELS[name]
    X, y = data(classes, n=40, p=6000)
    table, added = make_table(X.to_numpy(), y), steps((0, 1), 6000)[0]
    expected = scorer(spec, table, engine="refit").score(added[-2:])
    scorer(spec, table).score(added[:2], (0, 1))  # compiling takes memory of its own
    tracemalloc.start()
    try:
        scores = scorer(spec, table).score(added, (0, 1))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 20 * X.to_numpy().nbytes
    np.testing.assert_allclose(scores[-2:], expected, atol=1e-6)


def test_separated_classes_need_no_estimator_for_the_training_score(monkeypatch):
    X, y = data(2)
    X["x1"] = y
    table = make_table(X, y)
    run = Context()
    model, metric = (
        run.model_for({"name": "logistic", "C": np.inf}, table),
        run.metric_for("neg_log_loss", table),
    )
    monkeypatch.delattr(LogisticRegression, "fit")
    fast = make_scorer(table, model, metric, make_splits(table, 0, 0), run)
    np.testing.assert_allclose(fast.score([(0, 1), (1, 2)], (1,)), 0, atol=1e-7)


def test_logits_too_large_for_exp_need_no_estimator(monkeypatch):
    x = np.r_[np.linspace(0, 1, 30), 1.001 + np.linspace(0, 1, 30), 2.002 + np.linspace(0, 1, 30)]
    table = make_table(x[:, None], np.arange(90) // 30)
    ours = scorer({"name": "logistic", "C": np.inf}, table, "neg_log_loss", folds=0)
    monkeypatch.delattr(LogisticRegression, "fit")
    np.testing.assert_allclose(ours.score([(0,)]), 0, atol=1e-2)
