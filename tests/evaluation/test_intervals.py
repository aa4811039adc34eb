"""Pooled scores, and intervals from rows or groups."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LinearRegression
from sklearn.metrics import f1_score, r2_score
from sklearn.model_selection import KFold, LeaveOneOut, cross_val_predict
from statsmodels.stats.proportion import proportion_confint

from fspipe import Chain, evaluate, make_stage
from fspipe.report.wording import stability_sentence

NOTHING, QUICK = Chain([]), {"permutations": 0, "n_jobs": 1}


def regression(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 4))
    return X, X[:, 0] + rng.normal(size=n)


def width(interval):
    return interval[1] - interval[0]


def delong_width(y, margin):
    cases, controls, ranks = y == 1, y == 0, stats.rankdata(margin)
    ahead = (ranks[cases] - stats.rankdata(margin[cases])) / controls.sum()
    behind = (ranks[controls] - stats.rankdata(margin[controls])) / cases.sum()
    return 2 * 1.96 * np.sqrt(ahead.var(ddof=1) / cases.sum() + behind.var(ddof=1) / controls.sum())


@pytest.mark.parametrize(
    ("folds", "reference"), [(5, KFold(5, shuffle=True, random_state=0)), (LeaveOneOut(),) * 2]
)
def test_r2_is_computed_on_the_pooled_predictions(folds, reference):
    X, y = regression(35)
    result = evaluate(NOTHING, X, y, model="linear", folds=folds, **QUICK)
    expected = r2_score(y, cross_val_predict(LinearRegression(), X, y, cv=reference))
    assert result.score == result.metrics["r2"] == pytest.approx(expected)
    assert result.score_ci[0] < expected < result.score_ci[1] < 1


def test_each_repeat_is_pooled_apart():
    X, y = regression(60)
    result = evaluate(NOTHING, X, y > 0.8, metric="f1", repeats=3, **QUICK)
    by_repeat = result.predictions.groupby("repeat").apply(
        lambda rows: f1_score(rows["y"], rows["prediction"])
    )
    assert result.score == pytest.approx(by_repeat.mean())


def test_a_holdouts_intervals_are_delongs_and_wilsons():
    X, y = regression(1000)
    settings = {"folds": 0, "holdout": 0.5, **QUICK}
    auc = evaluate(NOTHING, X, y > 0, **settings)
    assert auc.score_ci == auc.holdout_ci
    assert width(auc.score_ci) == pytest.approx(
        delong_width(*auc.predictions[["y", "margin"]].T.values), rel=0.02
    )
    accuracy = evaluate(NOTHING, X, y > 0, metric="accuracy", **settings)
    wilson = proportion_confint(round(500 * accuracy.score), 500, method="wilson")
    assert accuracy.score_ci == pytest.approx(wilson, abs=3e-4)


def test_a_gain_on_a_holdout_has_the_paired_t_interval():
    X, y = regression(300)
    result = evaluate(NOTHING, X, y, metric="neg_mean_squared_error", folds=0, holdout=0.5, **QUICK)
    rows = result.predictions
    gains = (rows["y"] - np.delete(y, rows["row"]).mean()) ** 2 - (rows["y"] - rows["prediction"]) ** 2
    assert result.gains["dummy"]["ci"] == pytest.approx(
        list(stats.ttest_1samp(gains, 0).confidence_interval())
    )


def test_copies_in_a_group_do_not_narrow_an_interval():
    X, y = regression(200)
    test, copies = np.arange(200) >= 100, np.arange(200).repeat(5)
    settings = {"model": "linear", "folds": 0, **QUICK}
    plain = evaluate(NOTHING, X, y, holdout=test, **settings)
    copied = evaluate(NOTHING, X[copies], y[copies], holdout=test[copies], groups=copies, **settings)
    assert copied.score_ci == pytest.approx(plain.score_ci)


@pytest.mark.parametrize("metric", ["roc_auc", "accuracy", "r2", "neg_mean_absolute_error"])
def test_no_interval_has_zero_width(metric):
    x = np.arange(60.0)
    y = x + 0.5 if metric in ("r2", "neg_mean_absolute_error") else x >= 30
    result = evaluate(
        NOTHING,
        (x + 100 * y)[:, None],
        y,
        model=None if y.dtype == bool else "linear",
        metric=metric,
        **QUICK,
    )
    assert all(width(ends) > 0 for ends in [result.score_ci, *(gain["ci"] for gain in result.gains.values())])


def test_a_class_with_one_row_in_each_fold_gets_a_wide_interval():
    X, y = regression(400)
    result = evaluate(NOTHING, X, stats.rankdata(y + 3 * X[::-1, 1]) > 395, **QUICK)
    assert width(result.score_ci) > 0.3


@pytest.mark.parametrize("seed", range(3))
def test_a_large_tables_interval_is_close_to_delongs(public_table, seed):
    frame = public_table("telco_churn").drop(columns="customerID")
    result = evaluate(make_stage("anova", k=9), frame.drop(columns="Churn"), frame.Churn, seed=seed, **QUICK)
    rows = result.predictions
    assert (
        0.9
        < width(result.score_ci) / delong_width((rows["y"] == "Yes").to_numpy(), rows["margin"].to_numpy())
        < 1.3
    )


@pytest.mark.slow
@pytest.mark.parametrize("test", ["frozen", "refit"])
def test_genes_that_only_follow_a_kept_batch_add_nothing(test):
    p_values = []
    for seed in range(10):
        rng, batch = np.random.default_rng(seed), np.arange(240) % 6
        genes = pd.DataFrame(rng.normal(size=(240, 12)) + 1.5 * rng.normal(size=(6, 12))[batch]).add_prefix(
            "g"
        )
        y = rng.logistic(size=240) < np.array([-2, 2, -1, 2, -2, 1])[batch]
        settings = {"keep": ["batch"], "test": test, "permutations": 19, "n_jobs": 1, "baselines": []}
        p_values.append(
            evaluate(make_stage("anova", k=5), genes.assign(batch=batch + 1), y, **settings).gain_p_value
        )
    assert np.sum(np.array(p_values) <= 0.05) <= 1


def test_a_subset_that_nearly_every_fold_agrees_on_is_not_called_unstable():
    X = np.random.default_rng(0).normal(size=(300, 12))
    y = X[:, :9].sum(axis=1) + np.random.default_rng(1).normal(size=300) / 3
    result = evaluate(make_stage("lasso", k=10), X, y, **QUICK)
    result.stability = 0.3
    assert "is stable, though the folds differ in the few features that they drop" in stability_sentence(
        result
    )
