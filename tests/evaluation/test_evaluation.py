import weakref
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.datasets import load_diabetes, load_digits, load_iris, load_wine
from sklearn.dummy import DummyClassifier
from sklearn.feature_selection import SelectKBest, f_classif
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import LeaveOneOut, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fspipe import Chain, Selection, Stage, UserError, evaluate, make_stage
from fspipe.core.splits import make_splits
from fspipe.evaluation.nested.intervals import stability
from fspipe.runtime import executor

WINE = load_wine(return_X_y=True, as_frame=True)
NOTHING = Chain([])


def planted(n=200, p=8, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, p))).add_prefix("x")
    return X, (2 * X["x0"] - 1.5 * X["x1"] + rng.normal(size=n) > 0).astype(int)


def test_scores_equal_a_scikit_learn_pipeline_fold_by_fold():
    result = evaluate(make_stage("anova", k=3), *WINE, metric="neg_log_loss", permutations=0, seed=3)
    folds, model = (
        StratifiedKFold(5, shuffle=True, random_state=3),
        LogisticRegression(tol=1e-10, max_iter=9999),
    )
    for column, k in (("score", 3), ("baseline_all_features", "all")):
        pipeline = make_pipeline(StandardScaler(), SelectKBest(f_classif, k=k), model)
        expected = cross_val_score(pipeline, *WINE, cv=folds, scoring="neg_log_loss")
        np.testing.assert_allclose(result.folds[column], expected, rtol=1e-4)
    assert result.score == pytest.approx(result.folds["score"].mean())


def test_pure_noise_scores_at_chance():
    """ESL 7.10.2: selecting before cross-validating would report about 0.97."""
    scores = []
    for seed in range(8):
        X, y = np.random.default_rng(seed).normal(size=(50, 5000)), np.arange(50) % 2
        model = {"name": "knn", "n_neighbors": 1}
        scores.append(
            evaluate(make_stage("pearson", k=100), X, y, model=model, metric="accuracy", permutations=0).score
        )
    assert np.mean(scores) == pytest.approx(0.5, abs=0.08)


def test_iris_label_permutation():
    result = evaluate(NOTHING, *load_iris(return_X_y=True), metric="accuracy", permutations=100)
    assert result.score == pytest.approx(0.97, abs=0.015)
    assert result.null_mean == pytest.approx(0.33, abs=0.02)
    assert result.p_value == result.smallest_p == 1 / 101


def test_iris_label_permutation_on_one_split():
    model = {"name": "logistic", "preprocess": "minimal"}
    result = evaluate(
        NOTHING, *load_iris(return_X_y=True), model=model, metric="accuracy", folds=0, holdout=0.2, seed=42
    )
    assert result.score == result.holdout_score == pytest.approx(0.9667, abs=5e-5)
    assert result.null_mean == pytest.approx(0.33, abs=0.03)
    assert result.stability is None
    assert result.score_ci[0] < result.score < result.score_ci[1]


def test_stability_index():
    assert stability(np.array([[1, 1, 0], [0, 1, 1], [1, 0, 1]], dtype=bool)) == pytest.approx(-0.5)
    assert stability(np.array([[1, 1, 0]] * 3, dtype=bool)) == 1


@pytest.mark.parametrize("test", ["refit", "frozen"])
def test_a_constant_predictor_gives_p_of_one(test):
    assert evaluate(NOTHING, *planted(), model=DummyClassifier(), test=test, permutations=19).p_value == 1


@pytest.mark.parametrize("test", ["refit", "frozen"])
def test_strong_signal_over_subjects_with_one_label_each_is_significant(test):
    rng = np.random.default_rng(0)
    subjects = 20 if test == "refit" else 80
    groups = np.repeat(np.arange(subjects), 6)
    y = groups % 2
    X = rng.normal(size=(len(y), 5)) + 3 * y[:, None] * (np.arange(5) == 0)
    assert evaluate(make_stage("anova", k=1), X, y, groups=groups, test=test).p_value <= 0.02


def test_within_class_detects_only_dependence_between_features():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    joint = evaluate(NOTHING, X, X[:, 0] * X[:, 1] > 0, model="knn", test="within_class", permutations=39)
    y = np.arange(200) % 2
    apart = evaluate(NOTHING, X + y[:, None], y, test="within_class", permutations=39)
    assert joint.p_value == 1 / 40
    assert apart.p_value > 0.05


def test_with_keep_the_gain_is_tested_too():
    X, y = planted(300)
    useless = evaluate(make_stage("anova", k=1), X, y, keep=["x0", "x1"], permutations=39)
    useful = evaluate(make_stage("anova", k=1), X, y, keep=["x0"], permutations=39)
    assert useless.p_value == useful.p_value == useful.gain_p_value == 1 / 40
    assert useless.gain_p_value > 0.05
    assert useful.gains["keep_only"]["mean"] > 0.05


def test_a_trending_target_gets_no_p_value():
    rng = np.random.default_rng(0)
    time = np.arange(200)
    result = evaluate(NOTHING, rng.normal(size=(200, 2)), time / 40 + rng.normal(size=200), time=time)
    assert result.p_value is None
    assert "trends" in result.test_note
    assert result.features["p_adjusted"].isna().all()


def test_rows_sorted_by_a_date_get_a_note_unless_it_is_the_time():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=60), "x": rng.normal(size=60)})

    def noted(rows, **design):
        notes = evaluate(NOTHING, rows, rng.normal(size=60), test="none", **design).notes
        return any("in order of 'day'" in note for note in notes)

    assert noted(X)
    assert noted(X[::-1])
    assert not noted(X.sample(frac=1, random_state=0))
    assert not noted(X, time=X["day"])


def test_a_seasonal_target_is_not_called_chance():
    rng, time = np.random.default_rng(0), np.arange(280)
    X = pd.DataFrame({"weekday": pd.Categorical(time % 7), "noise": rng.normal(size=280)})
    seasonal, unrelated = (
        evaluate(NOTHING, X, effect * (time % 7 > 4) + rng.normal(size=280), time=time, permutations=19)
        for effect in (3, 0)
    )
    assert seasonal.gains["dummy"]["ci"][0] > 0.3
    assert seasonal.p_value is None
    assert "seasonal" in seasonal.test_note
    assert unrelated.p_value > 0.05


def test_held_out_importances_single_out_the_planted_features():
    features = evaluate(make_stage("anova", k=4), *planted(400), permutations=0).features.set_index("feature")
    assert features.index[features["p_adjusted"] < 0.05].tolist() == ["x0", "x1"]
    assert features["importance"].nlargest(2).index.tolist() == ["x0", "x1"]
    assert features.loc["x0", "p_adjusted"] >= 7 * features.loc["x0", "p_value"]
    assert (features.loc[features["selection_frequency"] == 0, "p_value"] == 1).all()


def test_rescaling_weights_changes_no_p_value():
    X, y = load_diabetes(return_X_y=True)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    small, large = (
        evaluate(
            make_stage("anova", k=4), X, y, model="linear", sample_weight=weights * scale, permutations=9
        )
        for scale in (1, 100)
    )
    np.testing.assert_allclose(small.features["p_value"], large.features["p_value"], rtol=1e-6)
    np.testing.assert_allclose(small.null_scores, large.null_scores, rtol=1e-6)


def test_a_weight_of_two_scores_like_a_repeated_row():
    X, y = planted()
    weights, test = np.arange(200) % 3, np.arange(200) >= 140
    rows = np.repeat(np.arange(200), weights)
    settings = {"folds": 0, "metric": "neg_log_loss", "permutations": 0}
    weighted = evaluate(make_stage("anova", k=3), X, y, sample_weight=weights, holdout=test, **settings)
    repeated = evaluate(make_stage("anova", k=3), X.iloc[rows], y.iloc[rows], holdout=test[rows], **settings)
    assert weighted.selected == repeated.selected
    assert weighted.score == pytest.approx(repeated.score, rel=1e-6)


def test_a_model_without_weights_is_refused_by_name():
    with pytest.raises(UserError, match="'knn' cannot take row weights"):
        evaluate(NOTHING, *planted(), model="knn", sample_weight=np.arange(200) + 1)


def test_selecting_nothing_is_a_result():
    X, y = np.random.default_rng(1).normal(size=(80, 30)), np.arange(80) % 2
    result = evaluate(make_stage("anova", max_p=1e-6), X, y, permutations=9)
    assert (result.selected, result.score, result.p_value) == ([], 0.5, 1)
    assert "anova (anova) selected nothing" in result.notes[0]


def test_without_folds_or_holdout_there_is_no_score():
    result = evaluate(make_stage("anova", k=2), *WINE, folds=0)
    assert (result.score, result.p_value, result.predictions) == (None, None, None)
    assert result.selected == ["flavanoids", "proline"]


def test_workers_and_column_order_change_nothing(monkeypatch):
    X, y = planted()
    chain = Chain([("screen", make_stage("mutual_info", k=5)), ("search", make_stage("forward"))])
    alone = evaluate(chain, X, y, permutations=8, n_jobs=1)
    monkeypatch.setattr(executor, "_WORTH_WORKERS", 0.0)
    shared = evaluate(chain, X[X.columns[::-1]], y, permutations=8, n_jobs=2)
    pd.testing.assert_frame_equal(alone.null_scores, shared.null_scores, check_exact=True)
    pd.testing.assert_frame_equal(
        alone.features, shared.features[::-1].reset_index(drop=True), check_exact=True
    )


def test_predictions_give_the_score_back():
    result = evaluate(make_stage("anova", k=2), *planted(), repeats=2, holdout=0.2, permutations=0)
    by_fold = result.predictions.groupby(["repeat", "fold"]).apply(
        lambda p: roc_auc_score(p["y"], p["proba_1"])
    )
    assert by_fold.drop((0, -1)).mean() == pytest.approx(result.score)
    assert by_fold[0, -1] == pytest.approx(result.holdout_score)


def test_coefficients_are_in_the_original_units():
    X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    found = evaluate(NOTHING, X, y, model="linear", folds=0).coefficients.set_index("feature")["coefficient"]
    expected = LinearRegression().fit(X, y)
    np.testing.assert_allclose(
        found[["(intercept)", *X.columns]], [expected.intercept_, *expected.coef_], rtol=1e-6
    )


def test_random_subsets_and_components_are_worse_than_the_planted_pair():
    result = evaluate(
        make_stage("anova", k=2), *planted(p=20), baselines=["random_subset", "pca"], permutations=0
    )
    assert 0.4 < result.baselines["random_subset"] < result.score - 0.2
    assert 0.4 < result.baselines["pca"] < result.score - 0.1


def test_tuning_happens_inside_each_fold():
    model = {"name": "knn", "tune": {"n_neighbors": [1, 25]}}
    result = evaluate(make_stage("anova", k=2), *planted(), model=model, permutations=0)
    fixed = evaluate(
        make_stage("anova", k=2), *planted(), model={"name": "knn", "n_neighbors": 25}, permutations=0
    )
    assert result.tuned == {"n_neighbors": 25}
    assert result.score == fixed.score


def test_lightgbm_sees_gaps_and_categories():
    seen = []

    class Watching(LGBMClassifier):
        def fit(self, X, y, **params):
            seen.append(X)
            return super().fit(X, y, **params)

    Watching.__module__ = LGBMClassifier.__module__
    X, y = planted(p=2)
    X = X.mask(X > 1.5).assign(colour=np.resize(["r", "g", "b"], 200))
    evaluate(NOTHING, X, y, model=Watching(n_estimators=5), folds=0)
    assert isinstance(seen[0].dtypes.iloc[0], pd.CategoricalDtype)
    np.testing.assert_array_equal(seen[0].iloc[:, 1:], X[["x0", "x1"]])


class Spy(Stage):
    """Records the rows of every fit, and of the inner splits that a wrapper would make."""

    fits: ClassVar[list] = []

    def select(self, table, run):
        self.fits.append(
            (table.rows, [[table.rows[side] for side in s] for s in make_splits(table, 3, run.seed)])
        )
        return Selection(np.ones(table.n_features, dtype=bool))


def spied_splits(X, y, **settings):
    """Every (training rows, test rows) of a study: holdout, outer and inner."""
    Spy.fits.clear()
    predictions = evaluate(Spy(), X, y, holdout=0.2, permutations=3, n_jobs=1, **settings).predictions
    tests = [rows.to_numpy() for _, rows in predictions.groupby("fold")["row"]]
    outer = [(train, test) for (train, _), test in zip(Spy.fits, tests, strict=False)]
    assert not set(tests[0]) & {row for rows, _ in Spy.fits for row in rows}, "the holdout was trained on"
    return outer + [split for _, inner in Spy.fits for split in inner]


def test_no_subject_is_on_both_sides_of_any_split(public_table):
    frame = public_table("parkinsons")
    subject = frame["subject"].to_numpy()
    splits = spied_splits(frame.drop(columns=["subject", "name", "status"]), frame["status"], groups=subject)
    assert len(splits) > 50
    assert not any(set(subject[train]) & set(subject[test]) for train, test in splits)


def test_no_split_trains_on_the_future():
    X, y = planted(400)
    time = np.random.default_rng(0).integers(0, 150, 400)
    splits = spied_splits(X, y, time=time, gap=5)
    assert len(splits) > 50
    for train, test in splits:
        assert ((time > time[train].max()) & (time < time[test].min())).sum() >= 5


def test_weights_that_depend_on_the_target_do_not_make_noise_significant():
    significant = 0
    for seed in range(12):
        rng = np.random.default_rng(seed)
        spread = rng.lognormal(0, 0.7, 120)
        X, y = rng.normal(size=(120, 5)), spread * rng.normal(size=120)
        settings = {"metric": "neg_root_mean_squared_error", "sample_weight": spread**-2, "permutations": 19}
        significant += evaluate(make_stage("anova", k=2), X, y, **settings).p_value <= 0.05
    assert significant <= 2


@pytest.mark.parametrize("weights", [np.arange(200) % 3 + 2, np.random.default_rng(0).uniform(0.5, 2, 200)])
def test_a_penalised_model_feels_only_the_ratios_of_weights(weights):
    whole, shares = (
        evaluate(NOTHING, *planted(), metric="neg_log_loss", sample_weight=w, permutations=0)
        for w in (weights, weights / weights.sum())
    )
    assert shares.score == pytest.approx(whole.score, rel=1e-9)
    np.testing.assert_allclose(shares.features["p_value"], whole.features["p_value"], rtol=1e-6)


def test_a_label_for_each_subject_is_tested_in_panel_data():
    subject, time = np.divmod(np.arange(24 * 12), 12)
    X = np.random.default_rng(0).normal(size=(len(time), 3)) + 3 * (subject % 2)[:, None]
    assert evaluate(NOTHING, X, subject % 2, groups=subject, time=time, permutations=19).p_value == 0.05


def test_traits_of_groups_are_tested_by_exchanging_groups():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(40), 4)
    X = np.column_stack([rng.normal(size=160), rng.normal(size=(40, 3))[groups]])
    y = 2 * X[:, 0] + 1.5 * X[:, 1] + rng.normal(size=160)
    result = evaluate(make_stage("anova", k=1), X, y, groups=groups, keep="x0", permutations=19)
    assert (result.p_value, result.gain_p_value, result.hypothesis) == (0.05, 0.05, "chance")
    assert evaluate(NOTHING, X[:, :1], y, groups=groups, permutations=1).hypothesis == "within_groups"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"folds": StratifiedKFold(3), "groups": np.arange(200) % 20}, "a group is on both sides"),
        ({"folds": StratifiedKFold(3), "time": np.arange(200)}, "not before its test rows"),
        ({"folds": LeaveOneOut()}, "roc_auc is undefined"),
        ({"folds": [(np.arange(150), np.arange(100, 200))]}, "rows that it trains on"),
        ({"task": "clasification"}, "Did you mean 'classification'"),
        ({"time": np.arange(200), "gap": -3}, "evaluation.gap"),
        ({"model": {"name": "lda", "shrinkage": "auto"}}, "refused its settings"),
        ({"model": {"_target_": "sklearn.cluster.KMeans"}}, "is not for classification"),
        ({"seed": None}, "seed"),
    ],
)
def test_unsound_settings_are_refused(settings, message):
    with pytest.raises(UserError, match=message):
        evaluate(NOTHING, *planted(), permutations=0, **settings)


def test_a_training_score_is_never_the_score():
    assert evaluate(NOTHING, *planted(), folds={"n": 0}).score is None


def test_a_target_that_is_constant_in_a_fold_is_not_scored_as_zero():
    y = np.zeros(120)
    y[7] = 0.5
    with pytest.raises(UserError, match="one value in all but 1"):
        evaluate(NOTHING, planted(120)[0], y)


def test_testing_starts_after_a_late_class_has_appeared():
    X, y = planted(300)
    y[:170] = 0
    assert evaluate(NOTHING, X, y, time=np.arange(300), permutations=0).score > 0.8


def test_findings_name_a_tiny_table_and_a_holdout_that_repeats_training_rows():
    X, y = planted(20)
    assert "too_small" in [found["kind"] for found in evaluate(NOTHING, X, y, permutations=0).findings]
    X, y = planted(100)
    twice = evaluate(NOTHING, pd.concat([X, X]), pd.concat([y, y]), holdout=np.arange(200) >= 100, folds=0)
    assert twice.findings[-1]["message"].startswith("100% of the holdout")


def test_boosting_survives_an_empty_column():
    X, y = planted()
    assert evaluate(NOTHING, X.assign(empty=np.nan), y, model="boosting", folds=2, permutations=0).score > 0.8


def test_elimination_under_a_budget_first_drops_what_it_could_never_afford():
    costs = {"dear": {"columns": ["x0"], "cost": 10}, "cheap": {"columns": ["x1"], "cost": 1}}
    assert "x1" in evaluate(make_stage("rfe", max_cost=2), *planted(), costs=costs, folds=0).selected


@pytest.mark.parametrize("share", [0.001, 0.01, 0.05, 0.3])
def test_min_gain_takes_features_while_they_raise_the_gain_by_that_share(share):
    X, y = load_diabetes(return_X_y=True)
    gains, order = [0.0], []
    while len(order) < X.shape[1]:
        others = (j for j in range(X.shape[1]) if j not in order)
        gain, best = max((LinearRegression().fit(Z := X[:, [*order, j]], y).score(Z, y), j) for j in others)
        gains.append(gain)
        order.append(best)
    size = np.argmax(gains * (1 - 0.75 * share) ** np.arange(len(gains)))
    for patience in (None, 3):
        stage = make_stage("forward", min_gain=share, patience=patience, folds=0, model="linear").fit(X, y)
        assert stage.get_support(indices=True).tolist() == sorted(order[:size])


def test_min_gain_asks_less_of_a_feature_where_there_are_more_classes():
    X, y = load_digits(return_X_y=True)
    stage = make_stage("prune", min_gain=0.3).fit(X[:300], y[:300])
    scores = np.array([row["inner_score"] for row in stage.tables_["path"]])
    worth = (scores - scores[0]) * (1 - 0.3 / np.log2(10)) ** np.arange(len(scores))
    assert 3 < stage.get_support().sum() == worth.argmax() < len(scores) - 1


def test_folds_are_freed_one_by_one():
    matrices, alive = [], []

    class Watch(Stage):
        def select(self, table, run):
            alive.append(sum(matrix() is not None for matrix in matrices))
            matrices.append(weakref.ref(table.matrix()))
            return Selection(np.ones(table.n_features, dtype=bool))

    evaluate(
        Chain([("clean", make_stage("variance")), ("watch", Watch())]), *planted(), permutations=0, n_jobs=1
    )
    assert alive == [0] * 6
