"""The model that is named is the model that is scored, whichever library it comes from."""

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from scipy.special import expit, logit
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import QuantileRegressor
from sklearn.metrics import log_loss, r2_score, recall_score
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder
from xgboost import XGBClassifier

import fspipe
from fspipe import UserError
from fspipe.data.ingest import make_table
from fspipe.evaluation.nested.fold import Fit
from fspipe.models.catalog import MODELS, NamedModel
from fspipe.models.importance import model_importance, shap_values
from fspipe.models.model import resolve_model
from fspipe.scorers.base import training_data
from fspipe.scorers.engines import fit_model
from fspipe.tracking.pipeline import stock_pipeline

pytestmark = pytest.mark.filterwarnings("error")
SMALL = {
    "boosting": {"name": "boosting", "max_iter": 10},
    "lightgbm": {"name": "lightgbm", "n_estimators": 10},
    "xgboost": {"name": "xgboost", "n_estimators": 10},
    "catboost": {"name": "catboost", "iterations": 10, "learning_rate": 0.3},
}
MONOTONE = dict.fromkeys(SMALL, "monotone_constraints") | {"boosting": "monotonic_cst"}
BOOSTERS = ["lightgbm", "xgboost", "catboost"]


def loans(n=600, levels=4):
    """The columns are not in order of their names, and 'bad', the positive class, sorts first."""
    rng = np.random.default_rng(0)
    town = rng.permutation(np.arange(n) % levels)
    X = pd.DataFrame(rng.normal(size=(n, 4)), columns=["util", "noise", "bureau", "aside"])
    X.insert(2, "town", pd.Categorical([f"t{code}" for code in town]))
    risk = 2 * X.util - 2 * X.bureau + 3 * np.cos(2.0 * town) - 2
    X.loc[::17, "bureau"] = X.loc[::41, "town"] = np.nan
    return X, np.where(rng.random(n) < expit(risk), "bad", "good")


def fitted(spec, X, y, **design):
    table = make_table(X, y, positive="bad" if "bad" in list(y) else None, **design)
    model = resolve_model(spec, table.task, 0)
    model.check(table)
    return Fit(table, np.ones(table.n_features, dtype=bool), [], model, {}, fit_model(model, table))


def by_hand(library, X):
    """For the columns bureau, town and util."""
    signs = (-1, 0, 1)
    if library == "lightgbm":
        return LGBMClassifier(
            n_estimators=10, monotone_constraints=signs, random_state=0, n_jobs=1, verbose=-1
        ), X
    if library == "xgboost":
        return XGBClassifier(
            n_estimators=10, monotone_constraints=signs, enable_categorical=True, n_jobs=1
        ), X
    if library == "catboost":
        model = CatBoostClassifier(
            10, 0.3, monotone_constraints=list(signs), cat_features=["town"], random_seed=0, thread_count=1,
            verbose=False, allow_writing_files=False,
        )  # fmt: skip
        return model, X.assign(town=X.town.astype(str).fillna("nan"))
    # scikit-learn takes at most 255 categories.
    encoder = TargetEncoder(cv=KFold(5, shuffle=True, random_state=0))
    parts = [("a", "passthrough", ["bureau"]), ("b", encoder, ["town"]), ("c", "passthrough", ["util"])]
    booster = HistGradientBoostingClassifier(max_iter=10, monotonic_cst=signs, random_state=0)
    return make_pipeline(ColumnTransformer(parts), booster), X


@pytest.mark.parametrize("library", SMALL)
def test_a_constrained_model_of_500_levels_matches_one_fitted_by_hand(library, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = loans(7000, 500)
    splits = list(KFold(2, shuffle=True, random_state=1).split(X))
    result = fspipe.evaluate(
        fspipe.make_stage("anova", k=3), X, y, model=SMALL[library] | {MONOTONE[library]: [1, 0, 0, -1, 1]},
        metric="neg_log_loss", positive="bad", folds=splits, permutations=0, baselines=[], n_jobs=1,
    )  # fmt: skip
    assert sorted(result.selected) == ["bureau", "town", "util"]
    for (train, test), score in zip(splits, result.folds.score, strict=True):
        model, rows = by_hand(library, X[["bureau", "town", "util"]])
        proba = model.fit(rows.iloc[train], (y[train] == "bad").astype(int)).predict_proba(rows.iloc[test])
        assert score == pytest.approx(-log_loss(y[test] == "bad", proba[:, 1].astype(float)), abs=1e-6)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "spec",
    [
        SMALL["lightgbm"] | {"mc": "1,0,0,-1,0"},
        SMALL["lightgbm"] | {"monotone_constraints": {"util": 1, 3: -1}, "preprocess": "standard"},
        SMALL["xgboost"] | {"monotone_constraints": "(1,0,0,-1,0)"},
        SMALL["catboost"] | {"monotone_constraints": "0:1,bureau:-1"},
        SMALL["boosting"] | {"monotonic_cst": {"util": 1, "bureau": -1}},
        {"name": "random_forest", "n_estimators": 10, "monotonic_cst": [1, 0, 0, -1, 0]},
        LGBMClassifier(n_estimators=10, monotone_constraint=np.array([1, 0, 0, -1, 0])),
        CatBoostClassifier(
            10, 0.3, monotone_constraints=[1, 0, 0, -1, 0], cat_features=[2], class_weights=[2, 1]
        ),
    ],
)
def test_constraints_follow_their_columns_and_refer_to_the_positive_class(spec):
    X, y = loans()
    fit = fitted(spec, X, y)
    exported = stock_pipeline(fit, [""])
    bad = list(exported.classes_).index("bad")
    np.testing.assert_allclose(
        exported.predict_proba(X)[:, bad], fit.predict(fit.train).proba[0, :, 0], atol=1e-7
    )
    assert (exported.predict(X) == y).mean() > 0.8
    for name, sign in {"util": 1, "bureau": -1}.items():
        risks = [exported.predict_proba(X.assign(**{name: value}))[:, bad] for value in (-2, -0.5, 0.5, 2)]
        assert (sign * np.diff(risks, axis=0)).min() >= 0
        assert sign * (risks[-1] - risks[0]).mean() > 0.1


@pytest.mark.parametrize("method", ["forward", "rfe", "from_model", "permutation"])
def test_constraints_hold_inside_a_stage(method):
    """Held to the wrong direction, the strongest feature is of no use."""
    X, _ = loans(300)
    model = SMALL["lightgbm"] | {"monotone_constraints": [-1, 0, 0, 0, 0]}
    stage = fspipe.make_stage(method, k=1, model=model).fit(X, 3 * X.util + 2 * X.aside)
    assert stage.get_feature_names_out().tolist() == ["aside"]


@pytest.mark.parametrize("library", ["boosting", "lightgbm", "xgboost"])
def test_interaction_constraints_follow_their_columns(library):
    X, _ = loans()
    name = "interaction_cst" if library == "boosting" else "interaction_constraints"
    y = np.sign(X.util) * (1 + X.aside) + X.aside

    def interaction(groups):
        exported = stock_pipeline(fitted(SMALL[library] | {name: groups}, X, y), [""])
        corners = [exported.predict(X.assign(util=u, aside=a)) for u in (-1, 1) for a in (-1, 1)]
        return np.abs(np.array([1, -1, -1, 1]) @ corners).max()

    assert interaction([["util", "aside"], [1], [2], [3]]) > 1
    assert interaction([[0, 1, 2, 3], [4]]) < 1e-5


def test_lightgbm_uses_no_column_that_is_in_no_group():
    X, y = loans()
    table = make_table(X, y)
    model = resolve_model(SMALL["lightgbm"] | {"interaction_constraints": "[1,4]"}, table.task, 0)
    rest = table.select(np.isin(table.names, ["util", "bureau"]))
    assert np.ptp(fit_model(model, rest).predict(model.inputs(rest, rest)).proba[0, :, 0]) == 0


@pytest.mark.parametrize(
    "spec",
    [
        SMALL["boosting"] | {"categorical_features": [0]},
        SMALL["lightgbm"] | {"categorical_feature": "name:zip", "min_data_per_group": 5},
        SMALL["xgboost"] | {"feature_types": ["c", "q"]},
        SMALL["catboost"] | {"cat_features": ["zip"], "one_hot_max_size": 2},
    ],
)
def test_numbers_listed_as_categorical_are_read_as_categories(spec):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"zip": rng.integers(0, 40, 1000), "a": rng.normal(size=1000)})
    y = X.zip % 2 + 0.1 * rng.normal(size=1000)
    fit = fitted(spec | {"max_depth": 1, "learning_rate": 0.5}, X, y)
    predicted = fit.predict(fit.train).values[0]
    assert r2_score(y, predicted) > 0.8
    np.testing.assert_allclose(stock_pipeline(fit, [""]).predict(X), predicted, atol=1e-6)


@pytest.mark.parametrize("library", BOOSTERS)
def test_scale_pos_weight_weights_the_positive_class(library):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1500, 2)))
    y = np.where(rng.random(1500) < expit(2 * X[0] - 3.5), "fraud", "legit")
    fits = [fitted(SMALL[library] | {"scale_pos_weight": weight, "max_depth": 2}, X, y) for weight in (1, 5)]
    plain, weighted = (recall_score(y == "fraud", fit.predict(fit.train).values[0] == 0) for fit in fits)
    assert weighted > plain + 0.1


@pytest.mark.parametrize("library", SMALL)
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_importances_shap_values_and_export(library, classes):
    X, y = loans()
    X = X.rename(columns={"util": "use [%]: a,b", "noise": "é"}).assign(note=[f"row {i}" for i in range(600)])
    X["town"] = X.town.cat.rename_categories({"t1": "Łódź"})
    amount = X.iloc[:, 0] + 0.3 * (X.town == "t2")
    y = {0: amount, 2: np.where(amount > 0.5, "bad", "good"), 3: np.digitize(amount, [-0.5, 0.5]) * 5}[
        classes
    ]
    weight = {"scale_pos_weight": 2} if classes == 2 and library != "boosting" else {}
    fit = fitted(SMALL[library] | weight, X, y, sample_weight=1 + np.arange(600) % 2)
    table, predicted = fit.train, fit.predict(fit.train)
    assert fit.model.is_tree
    gain = model_importance(fit.model, fit.predictor, table)
    assert table.names[gain.argmax()] == "use [%]: a,b"
    assert gain.sum() == pytest.approx(1)
    exported = stock_pipeline(fit, [""]).predict(X).ravel()
    np.testing.assert_array_equal(exported, table.task.labels(predicted.values[0]))
    values = shap_values(fit.model, fit.predictor, table, table)
    if library == "boosting":
        assert values is None
    elif classes == 3:
        assert values.shape == (600, 3, 6)
    else:
        raw = logit(predicted.proba[0, :, 1]) if classes else predicted.values[0]
        assert np.ptp(raw - values.sum(axis=(1, 2))) < 1e-4


@pytest.mark.parametrize("library", SMALL)
def test_early_stopping_stops_by_whole_groups(library):
    rng = np.random.default_rng(0)
    groups = np.arange(600) // 10
    X, y = pd.DataFrame(rng.normal(size=(60, 3))[groups]), rng.normal(size=60)[groups]
    X["kind"] = np.resize(["a", "b", None], 600)
    rounds = {"boosting": "max_iter", "catboost": "iterations"}.get(library, "n_estimators")
    spec = SMALL[library] | {rounds: 100, "learning_rate": 0.2}
    fit = fitted(spec | {"early_stopping": 3}, X, y, groups=groups)
    fit_rows, stop = training_data(fit.model, fit.train, X).early_stopping
    assert not set(groups[fit_rows]) & set(groups[stop])
    unstopped = fitted(spec, X, y, groups=groups)
    scores = [r2_score(y, one.predict(one.train).values[0]) for one in (fit, unstopped)]
    assert scores[0] < 0.9 < scores[1]


def test_early_stopping_stops_by_the_latest_rows():
    time = np.random.default_rng(0).permutation(600)
    table = make_table(*loans(), time=time)
    model = resolve_model(XGBClassifier(early_stopping_rounds=3), table.task, 0)
    fit, stop = training_data(model, table, model.inputs(table, table)).early_stopping
    assert time[fit].max() < time[stop].min()


@pytest.mark.parametrize(
    ("library", "given", "tuned"),
    [
        ("lightgbm", "learning_rate", "eta"),
        ("xgboost", "eta", "learning_rate"),
        ("catboost", "eta", "learning_rate"),
    ],
)
def test_an_alias_can_be_tuned(library, given, tuned):
    model = {"name": library, "n_estimators": 5, given: 1e-6, "tune": {tuned: [1e-5, 0.3]}}
    X, _ = loans(300)
    stage = fspipe.make_stage("anova", k=2)
    assert fspipe.evaluate(stage, X, X.util, model=model, folds=2, permutations=0, n_jobs=1).score > 0.5


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"name": "lightgbm", "num_leafs": 4}, "no parameter 'num_leafs'. Did you mean"),
        ({"name": "xgboost", "tune": {"max_dept": [2]}}, "no parameter 'max_dept'"),
        (
            {"name": "lightgbm", "monotone_constraints": [1, -1]},
            "has 2 values, but the table has 5 features: util",
        ),
        ({"name": "xgboost", "monotone_constraints": {"utl": 1}}, "no column 'utl'"),
        ({"name": "catboost", "monotone_constraints": {"town": 1}}, "'town' is categorical"),
        ({"name": "catboost", "cat_features": [7]}, "no feature at position 7"),
        ({"name": "catboost", "cat_features": [0], "preprocess": "standard"}, "gets them encoded"),
        ({"name": "catboost", "text_features": ["town"]}, "cannot follow"),
        (make_pipeline(ColumnTransformer([("a", "passthrough", [0])]), LGBMClassifier()), "by name"),
        ({"name": "logistic", "early_stopping": 5}, "no parameter 'early_stopping'"),
        (make_pipeline(StandardScaler(), LGBMClassifier(monotone_constraints=[1] * 5)), "inside another"),
    ],
)
def test_what_cannot_be_honoured_is_refused_before_any_fit(spec, message):
    table = make_table(*loans(50))
    with pytest.raises(UserError, match=message):
        resolve_model(spec, table.task, 0).check(table)


def test_positions_do_not_count_a_column_that_is_set_aside():
    table = make_table(*loans(50)).without(["noise"])
    model = resolve_model({"name": "lightgbm", "monotone_constraints": [1, 0, -1, 0]}, table.task, 0)
    assert model.by_feature_name(table) == {"monotone_constraints": {"util": 1, "bureau": -1}}


def test_a_library_that_is_not_installed_is_named(monkeypatch):
    monkeypatch.setitem(MODELS._items, "absent", NamedModel({"regression": "no_such_booster:Regressor"}))
    with pytest.raises(UserError, match="pip install no_such_booster"):
        fitted("absent", np.eye(3), [0.1, 0.2, 0.4])


@pytest.mark.parametrize("library", [*SMALL, "random_forest"])
def test_columns_of_one_filled_cell_do_not_end_the_run(library):
    X, y = loans(90, 30 if library == "random_forest" else 4)
    X = X[["util", "town"]].assign(lone=[1.0] + [np.nan] * 89, word=["a"] + [None] * 89)
    model = SMALL.get(library, {"name": library, "n_estimators": 3})
    stage = fspipe.make_stage("forward", k=1, folds=2)
    assert fspipe.evaluate(stage, X, y, model=model, folds=2, permutations=0, n_jobs=1).selected


def test_a_forest_uses_many_levels_of_a_few_rows_each():
    rng = np.random.default_rng(0)
    shop, a = rng.integers(0, 200, 1600), rng.normal(size=1600)
    X = pd.DataFrame({"a": a, "shop": [f"s{code}" for code in shop], "tint": np.resize(list("rgb"), 1600)})
    y = 2 * rng.normal(size=200)[shop] + a + 0.3 * rng.normal(size=1600)
    fit = fitted({"name": "random_forest", "n_estimators": 20}, X[:1300], y[:1300])
    assert r2_score(y[1300:], stock_pipeline(fit, [""]).predict(X[1300:])) > 0.85


def test_any_l1_penalty_is_cut_at_zero():
    X = np.random.default_rng(0).normal(size=(150, 4))
    model = QuantileRegressor(alpha=0.1)
    y = X @ [10, 1, 0, 0]
    assert fspipe.make_stage("from_model", model=model).fit(X, y).get_support().tolist() == [1, 1, 0, 0]


@pytest.mark.usefixtures("blank_figures")
@pytest.mark.parametrize("library", BOOSTERS)
def test_a_run_from_a_file_can_be_repeated_and_leaves_no_files(library, command, folder):
    """Positions count neither the target nor what data.drop names."""
    X, y = loans(300)
    X.insert(0, "y", y)
    X.to_csv("t.csv", index=False)
    done = command(
        "data.path=t.csv", "data.target=y", "data.drop=[noise]", "pipeline=none", f"model={library}", "n_jobs=1",
        "model.n_estimators=10", "model.eta=0.3", "model.monotone_constraints=[1,0,-1,0]", "model.early_stopping=3",
        "significance.permutations=0", "evaluation.folds=2",
    )  # fmt: skip
    assert done.status == 0, done.err
    assert fspipe.load("last").score > 0.7
    assert "differed" not in command("rerun", "last").out
    assert sorted(path.name for path in folder.iterdir()) == ["runs", "t.csv"]


def test_an_estimator_that_cannot_be_cloned_is_taken_and_left_as_it_was():
    model = CatBoostClassifier(10, 0.3, cat_features=["town"], class_weights={"bad": 2, "good": 1})
    before, stage = model.get_params(), fspipe.make_stage("anova", k=3)
    assert fspipe.evaluate(stage, *loans(), model=model, folds=2, permutations=0, n_jobs=1).score > 0.8
    assert model.get_params() == before
