from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from scipy import stats
from sklearn.datasets import load_diabetes, load_iris, load_wine
from sklearn.dummy import DummyClassifier
from sklearn.feature_selection import SelectKBest, f_classif
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fspipe import Chain, Selection, Stage, UserError, evaluate, make_stage
from fspipe.core import executor
from fspipe.core.splits import make_splits
from fspipe.evaluation.intervals import stability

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
    scores = result.folds["score"]
    half = stats.t.ppf(0.975, 4) * np.sqrt(scores.var() * (1 / 5 + 1 / 4))
    assert result.score_ci == pytest.approx([scores.mean() - half, scores.mean() + half])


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
    assert (result.stability, result.score_ci) == (None, None)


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
