"""Subset searches, RFE, stepwise and drop-column, against references and published results."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from mlxtend.feature_selection import ExhaustiveFeatureSelector, SequentialFeatureSelector
from scipy.stats import chi2
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.feature_selection import RFE, RFECV
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import KFold, LeaveOneOut, cross_val_score, train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

from fspipe import Context, UserError, make_stage
from fspipe.data.ingest import make_table
from fspipe.stages.wrappers.sequential import Forward
from fspipe.stages.wrappers.subset_search import SearchStage

SEARCHES = [
    "forward",
    "backward",
    "exhaustive",
    "hill_climbing",
    "best_first",
    "genetic",
    "ant_colony",
    "annealing",
]
THE_FIVE = {"alcohol", "flavanoids", "color_intensity", "hue", "proline"}
IN_ORDER = {"n": 5, "shuffle": False}
TRAINING_ERROR = {"model": "linear", "folds": 0}


def fit(method, X, y, design=None, **settings):
    return make_stage(method, n_jobs=1, **settings).fit(X, y, **design or {})


def chosen(*args, **settings):
    return set(fit(*args, **settings).get_feature_names_out())


def planted(n=200, p=8, seed=0, noise=0.5):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, p))).add_prefix("x")
    return X, 3 * X["x1"] - 2 * X["x3"] + X["x5"] + noise * rng.normal(size=n)


def tangled(seed, n=60, p=8):
    """Correlated features, on which greedy searches go astray."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 4)) @ rng.normal(size=(4, p)) + 0.4 * rng.normal(size=(n, p))
    return X, X @ rng.normal(size=p) + rng.normal(size=n)


def wine(test_size, seed):
    X, y = load_wine(return_X_y=True, as_frame=True)
    train, test, y_train, y_test = train_test_split(X, y, test_size=test_size, random_state=seed, stratify=y)
    scaler = StandardScaler().set_output(transform="pandas").fit(train)
    return scaler.transform(train), y_train, scaler.transform(test), y_test


def moves(stage):
    return [("+" if step["action"] == "add" else "-") + step["feature"] for step in stage.tables_["steps"]]


# Published results


def test_wine_forward():
    X, y, X_test, y_test = wine(0.2, 123)
    stage = fit("forward", X, y, k=5, model=KNeighborsClassifier(), metric="accuracy", folds=IN_ORDER)
    path, order = stage.tables_["path"], ["flavanoids", "hue", "proline", "color_intensity", "alcohol"]
    assert [set(row["features"]) for row in path] == [set(order[:k]) for k in range(1, 6)]
    assert [round(row["inner_score"], 6) for row in path[1:]] == [0.914778, 0.950246, 0.978571, 0.992857]
    model = KNeighborsClassifier().fit(stage.transform(X), y)
    assert round(model.score(stage.transform(X_test), y_test), 4) == 0.9722


def test_wine_exhaustive():
    X, y, *_ = wine(0.2, 123)
    stage = fit("exhaustive", X, y, k="best", model="knn", metric="accuracy", folds=IN_ORDER)
    assert set(stage.get_feature_names_out()) == THE_FIVE
    assert round(stage.facts_["inner_score"], 6) == 0.992857
    assert stage.facts_["evaluations"] == 1 + 8191


@pytest.mark.parametrize("engine", ["auto", "refit"])
def test_wine_rfe(engine):
    assert chosen("rfe", *wine(0.3, 0)[:2], k=5, model="logistic", engine=engine) == THE_FIVE


def test_hald(public_table):
    X = public_table("hald_cement")
    y = X.pop("y")
    stage = fit("stepwise", X, y, p_enter=0.15, p_remove=0.15)
    assert moves(stage) == ["+x4", "+x1", "+x2", "-x4"]
    assert set(stage.get_feature_names_out()) == {"x1", "x2"}
    pairs = [chosen(method, X, y, k=2, **TRAINING_ERROR) for method in SEARCHES[:3]]
    assert pairs == [{"x1", "x4"}, {"x1", "x2"}, {"x1", "x2"}]


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("exhaustive", "Hits Walks CAtBat CHits CHmRun Division PutOuts"),
        ("forward", "AtBat Hits Walks CRBI CWalks Division PutOuts"),
        ("backward", "AtBat Hits Walks CRuns CWalks Division PutOuts"),
    ],
)
def test_hitters(public_table, method, expected):
    X = public_table("hitters").dropna(subset="Salary")
    y = X.pop("Salary")
    assert chosen(method, X, y, k=7, **TRAINING_ERROR) == set(expected.split())


def test_saheart(public_table):
    X = public_table("saheart").drop(columns=["row.names", "adiposity", "typea"])
    y = X.pop("chd")
    stage = fit("stepwise", X, y, direction="backward", p_remove=0.05)
    assert moves(stage) == ["-alcohol", "-sbp", "-obesity"]
    assert set(stage.get_feature_names_out()) == {"tobacco", "ldl", "famhist", "age"}


def test_prostate(public_table):
    X = public_table("prostate").query("train == 'T'").drop(columns=["id", "train"])
    y = X.pop("lpsa")
    assert chosen("exhaustive", X, y, k=2, **TRAINING_ERROR) == {"lcavol", "lweight"}


# Other libraries


@pytest.mark.parametrize(
    ("method", "cases"), [("forward", [(3, 5), (11, "best")]), ("backward", [(8, 3), (5, "best")])]
)
def test_sequential_searches_match_mlxtend(method, cases):
    settings = {"model": LinearRegression(), "metric": "r2", "folds": KFold(2)}
    floated = []
    for seed, k in cases:
        X, y = tangled(seed)
        paths = []
        for floating in (False, True):
            ours = fit(method, X, y, k=k, floating=floating, **settings)
            theirs = SequentialFeatureSelector(
                LinearRegression(), k, method == "forward", floating, scoring="r2", cv=KFold(2)
            ).fit(X, y)
            assert tuple(ours.get_support(indices=True)) == theirs.k_feature_idx_
            assert ours.facts_["inner_score"] == pytest.approx(theirs.k_score_)
            paths.append(theirs.k_feature_idx_)
        floated.append(paths[0] != paths[1])
    assert all(floated), "these tables no longer tell floating search from the plain one"


def test_exhaustive_matches_mlxtend():
    X, y = tangled(1, p=7)
    ours = fit("exhaustive", X, y, k="best", min_k=2, max_k=4, model="linear", folds=KFold(2))
    theirs = ExhaustiveFeatureSelector(LinearRegression(), 2, 4, False, "r2", KFold(2)).fit(X, y)
    assert tuple(ours.get_support(indices=True)) == theirs.best_idx_
    assert ours.facts_["inner_score"] == pytest.approx(theirs.best_score_)


def test_branch_and_bound_finds_every_best_subset_with_few_evaluations():
    X, y = tangled(2, p=13)
    stage = fit("exhaustive", X, y, k="best", **TRAINING_ERROR)
    gram = np.cov(np.column_stack([X, y]).T)
    for row in stage.tables_["path"][1:]:
        best = max(
            map(list, combinations(range(13), row["size"])),
            key=lambda s: gram[s, -1] @ np.linalg.solve(gram[np.ix_(s, s)], gram[s, -1]),
        )
        assert row["features"] == [f"x{j}" for j in best]
    assert stage.facts_["evaluations"] < 2**13 / 5


@pytest.mark.parametrize("step", [1, 4, 0.25])
@pytest.mark.parametrize("model", [LinearRegression(), DecisionTreeRegressor(max_depth=8, random_state=0)])
def test_rfe_matches_scikit_learn(model, step):
    X, y = tangled(3, n=150, p=14)
    ours, theirs = (
        fit("rfe", X, y, k=3, step=step, model=model, importance="gain"),
        RFE(model, n_features_to_select=3, step=step).fit(X, y),
    )
    np.testing.assert_array_equal(ours.scores_.max() + 1 - ours.scores_, theirs.ranking_)


@pytest.mark.parametrize("model", [LinearRegression(), LogisticRegression(tol=1e-10, max_iter=1000)])
def test_rfe_curve_matches_rfecv(model):
    X, y = planted(100, noise=3.0)
    y, metric = (y, "r2") if isinstance(model, LinearRegression) else (y > 0, "neg_log_loss")
    ours = fit("rfe", X, y, k="best", model=model, metric=metric, folds=KFold(3))
    theirs = RFECV(model, cv=KFold(3), scoring=metric).fit(X, y)
    np.testing.assert_array_equal(ours.support_, theirs.support_)
    curve = [row["inner_score"] for row in ours.tables_["path"][1:]]
    np.testing.assert_allclose(curve, theirs.cv_results_["mean_test_score"], atol=1e-6)


def test_drop_column_matches_refitting():
    X, y = planted(p=6)
    stage = fit("drop_column", X, y, model="linear", folds=IN_ORDER, feature_groups={"pair": ["x0", "x1"]})
    gone = [["x0", "x1"]] * 2 + [[name] for name in X.columns[2:]]
    full, *without = (cross_val_score(LinearRegression(), X.drop(columns=c), y).mean() for c in [[], *gone])
    np.testing.assert_allclose(stage.scores_, full - np.array(without), atol=1e-10)


def reference_fit(X, y, names):
    design = np.column_stack([np.ones(len(y)), *(pd.get_dummies(X[[n]], drop_first=True) for n in names)])
    model = sm.OLS if y.nunique() > 3 else sm.MNLogit
    return model(y, design.astype(float)).fit(**({} if model is sm.OLS else {"disp": 0}))


def with_levels(classes):
    X, y = planted(150, 6, seed=4, noise=4.0)
    X["shade"] = np.random.default_rng(0).choice(list("abcd"), len(y))
    y = y + 3 * (X["shade"] == "b")
    return X, pd.Series(pd.qcut(y, classes, labels=False)) if classes else y


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("criterion", ["aic", "bic"])
def test_stepwise_ends_where_no_step_improves_statsmodels_criterion(criterion, classes):
    X, y = with_levels(classes)
    for direction in ("both", "backward"):
        kept = chosen("stepwise", X, y, criterion=criterion, direction=direction)
        here = getattr(reference_fit(X, y, kept), criterion)
        assert "x1" in kept
        assert all(getattr(reference_fit(X, y, kept ^ {name}), criterion) > here for name in X)


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_stepwise_admits_a_categorical_at_statsmodels_p_value(classes):
    X, y = with_levels(classes)
    small, large = reference_fit(X, y, ["x1"]), reference_fit(X, y, ["x1", "shade"])
    p = chi2.sf(2 * (large.llf - small.llf), 3 * (classes - 1)) if classes else large.compare_f_test(small)[1]
    for factor in (0.999, 1.001):
        kept = chosen(
            "stepwise", X[["x1", "shade"]], y, keep=["x1"], direction="forward", p_enter=float(p * factor)
        )
        assert ("shade" in kept) == (factor > 1)


# Behaviour


def test_stepwise_survives_separation_collinearity_and_a_perfect_fit():
    X, y = planted(noise=0.0)
    X["x1_copy"], X["x9"], X["flat"] = X["x1"], X["x0"] + X["x2"], 1.0
    for direction in ("both", "forward", "backward"):
        assert chosen("stepwise", X, y, direction=direction) == {"x1", "x3", "x5"}
        assert chosen("stepwise", X, X["x3"] > 0, direction=direction) == {"x3"}
    wide = fit("stepwise", *planted(20, 30, noise=0.1), direction="backward", p_enter=0.001)
    assert set(wide.get_feature_names_out()) == {"x1", "x3", "x5"}
    assert "too few rows" in wide.notes_[0]


def test_stepwise_counts_repeated_rows_of_a_group_once_and_ignores_the_scale_of_weights():
    X, y = planted(40, 12, noise=2.0)
    rows = np.repeat(np.arange(40), 10)
    once = chosen("stepwise", X, y)
    assert chosen("stepwise", X.iloc[rows], y.iloc[rows]) > once
    assert chosen("stepwise", X.iloc[rows], y.iloc[rows], {"groups": rows}) == once
    assert chosen("stepwise", X, y, {"sample_weight": np.full(40, 100.0)}) == once


@pytest.mark.parametrize("method", [*SEARCHES, "rfe"])
def test_auto_finds_the_planted_features_whatever_the_scale_of_the_metric(method):
    X, y = planted()
    for metric, scale in [("r2", 1.0), ("neg_mean_squared_error", 1e6), ("neg_mean_squared_error", 1e-6)]:
        stage = fit(method, X, y * scale, metric=metric)
        assert set(stage.get_feature_names_out()) == {"x1", "x3", "x5"}
    assert all(any(character.isdigit() for character in reason) for reason in stage.reasons_.values())
    row = next(row for row in stage.tables_["path"] if row["size"] == 3)
    assert (row["features"], row["inner_score"]) == (["x1", "x3", "x5"], stage.facts_["inner_score"])


def test_auto_usually_selects_nothing_from_noise():
    rng = np.random.default_rng(0)
    sizes = [len(chosen("forward", rng.normal(size=(300, 5)), rng.normal(size=300))) for _ in range(20)]
    assert sizes.count(0) > 10


@pytest.mark.parametrize("method", [*SEARCHES, "rfe", "stepwise"])
def test_limits_on_size_and_cost(method):
    X, y = planted()
    assert chosen(method, X, y, max_k=2) == {"x1", "x3"}
    assert len(chosen(method, X, y, min_k=6)) in (6, 7)
    costs = {"scan": {"columns": ["x1"], "cost": 9}, "blood": {"columns": ["x3", "x5", "x7"], "cost": 2}}
    stage = fit(method, X, y, costs=costs, max_cost=5, keep=["x7"])
    kept = set(stage.get_feature_names_out())
    assert "x1" not in kept
    assert {"x3", "x7"} <= kept
    assert "max_cost" in stage.reasons_["x1"]
    assert [row["cost"] for row in stage.tables_["front"]] == [2.0]


@pytest.mark.parametrize("method", [*SEARCHES, "rfe"])
def test_a_count_gives_way_to_the_cost_limit_and_to_a_narrow_table(method):
    X, y = planted()
    costs = {name: {"columns": [name], "cost": 1} for name in X}
    for max_cost, expected in [(2, {"x1", "x3"}), (0, set())]:
        stage = fit(method, X, y, k=4, costs=costs, max_cost=max_cost)
        assert set(stage.get_feature_names_out()) == expected
        assert "No subset of 4" in stage.notes_[0]
    assert "only 8 reached" in fit(method, X, y, k=20).notes_[0]


def test_rfe_does_not_rank_a_feature_against_itself():
    X, y = planted()
    stage = fit("rfe", X, y, costs={"all": {"columns": ["*"], "cost": 9}}, max_cost=5)
    assert set(stage.reasons_.values()) == {"with it the subset would cost 9, above max_cost, 5"}
    assert "the last feature left" in fit("rfe", X[["x0"]], y).reasons_["x0"]


def test_keep_counts_once_in_the_effort_of_a_subset():
    stage, table = make_stage("forward", keep=["x0", "x2", "x4"]), make_table(*planted())
    with_keep = stage.scoring_seconds(stage.constrain(table), Context(), 1, 2)
    assert with_keep == stage.scoring_seconds(table, Context(), 1, 5)


@pytest.mark.parametrize("method", [*SEARCHES, "rfe", "stepwise", "drop_column"])
def test_awkward_tables(method):
    X, y = planted(12, 6, noise=0.1)
    X["flat"], X["empty"] = 1.0, np.nan
    assert not {"flat", "empty"} & chosen(method, X, y)
    assert chosen(method, X[["x1"]], y) == {"x1"}
    fit(method, X[:3], y[:3])
    table = make_table(X, y > 0)
    assert not make_stage(method).apply(table.changed(y=table.y * 0), Context()).kept.any()


def test_too_few_rows_to_split_is_said():
    X, y = planted(20)
    assert "training score" in fit("forward", X, y == y.max()).notes_[0]


def test_budgets_are_kept_and_reported():
    X, y = planted(p=30)
    stage = fit("forward", X, y, k=5, max_evaluations=70)
    assert stage.facts_["evaluations"] == 70
    assert "max_evaluations" in stage.notes_[0]
    assert "max_seconds" in fit("forward", X, y, max_seconds=1e-9).notes_[0]
    assert fit("genetic", X, y, max_evaluations=200).facts_["evaluations"] <= 200


def test_patience_stops_early_on_many_features():
    stage = fit("forward", *planted(p=150))
    assert stage.tables_["path"][-1]["size"] == 3 + 5


def test_a_plugin_search_is_one_generator():
    class Pairs(SearchStage):
        def search(self, space, rng):
            yield combinations(range(space.n), 2)

    stage = Pairs(k=2).fit(*planted())
    assert stage.get_feature_names_out().tolist() == ["x1", "x3"]
    assert stage.facts_["evaluations"] == 28


def test_the_seed_decides_a_random_search():
    X, y = planted(p=30)
    first, again, other = (
        fit("genetic", X, y, max_evaluations=100, folds=IN_ORDER, seed=seed).tables_ for seed in (1, 1, 2)
    )
    assert first == again != other


@pytest.mark.parametrize(
    ("method", "settings", "message"),
    [
        ("exhaustive", {}, "1,073,741,824 subsets"),
        ("forward", {"k": 5, "max_k": 3}, "max_k is 3"),
        ("forward", {"min_k": 5, "max_k": 3}, "above max_k"),
        ("forward", {"max_cost": 5}, "no feature has a cost"),
        ("forward", {"keep": [0], "costs": {"a": {"columns": [0], "cost": 9}}, "max_cost": 5}, "keep cost 9"),
        ("forward", {"k": 1, "metric": "r2", "task": "regression", "folds": LeaveOneOut()}, "one row"),
        ("forward", {"k": 1, "folds": [(np.arange(2, 569), np.arange(2))]}, "undefined"),
        ("drop_column", {"folds": [(np.arange(2, 569), np.arange(2))]}, "undefined"),
        ("backward", {"k": 2, "max_evaluations": 5}, "Raise max_evaluations"),
        ("rfe", {"model": "knn", "importance": "gain"}, "neither coefficients"),
        ("stepwise", {"p_enter": 0.2}, "Raise p_remove"),
    ],
)
def test_refusals_name_the_cause(method, settings, message):
    with pytest.raises(UserError, match=message):
        fit(method, *load_breast_cancer(return_X_y=True), **settings)


@pytest.fixture(autouse=True)
def mlxtend_compares_versions_as_text(monkeypatch):
    """It takes scikit-learn 1.10 for older than 1.4, and passes an argument that no longer exists."""
    monkeypatch.setattr("mlxtend.feature_selection.utilities.sklearn_version", "1.9", raising=False)


def test_a_forward_search_too_long_to_remember_gives_the_same_reasons(monkeypatch):
    X, y = planted(p=30)
    expected = fit("forward", X, y).reasons_
    monkeypatch.setattr(Forward, "remembered", lambda self: 10)
    assert fit("forward", X, y).reasons_ == expected
