"""The curves and rates of held-out predictions, against scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.linear_model import RidgeClassifier
from statsmodels.stats.proportion import proportion_confint

import fspipe
from fspipe.evaluation.curves import GRID, calibration, class_rates, ranking_curves
from fspipe.report.figures import figures


def predictions(n=600, seed=0):
    rng = np.random.default_rng(seed)
    proba = rng.uniform(size=n).round(2)  # with ties
    frame = {"row": np.arange(n), "repeat": 0, "fold": np.arange(n) % 3, "weight": rng.uniform(0.5, 2, n)}
    y, called = (np.where(mask, "yes", "no") for mask in (rng.uniform(size=n) < proba, proba > 0.5))
    return pd.DataFrame(frame | {"y": y, "prediction": called, "proba": proba, "cluster": np.arange(n)})


@pytest.mark.parametrize("seed", range(3))
def test_ranking_curves_are_the_mean_of_scikit_learns_over_folds(seed):
    rows, expected = predictions(seed=seed), []
    for _, fold in rows.groupby("fold"):
        given = {"pos_label": "yes", "sample_weight": fold["weight"]}
        false, true, _ = metrics.roc_curve(fold["y"], fold["proba"], **given)
        precision, recall, _ = metrics.precision_recall_curve(fold["y"], fold["proba"], **given)
        first_reaching = [precision[recall >= max(at - 1e-12, 1e-12)][-1] for at in GRID]
        expected.append([np.interp(GRID, false, true), first_reaching])
    found = ranking_curves(rows, "yes", rows["proba"].to_numpy())
    np.testing.assert_allclose(found, np.mean(expected, axis=0), atol=1e-8)


def test_folds_of_one_row_are_pooled():
    rows = predictions(100)
    scores = rows["proba"].to_numpy()
    pooled = ranking_curves(rows.assign(fold=0), "yes", scores)
    np.testing.assert_array_equal(ranking_curves(rows.assign(fold=rows["row"]), "yes", scores), pooled)
    assert ranking_curves(rows, "absent", scores) is None


def test_calibration_is_scikit_learns():
    rows = predictions().assign(weight=1.0)
    found = calibration(rows, rows["proba"].to_numpy(), (rows["y"] == "yes").to_numpy())
    expected = calibration_curve(rows["y"], rows["proba"], pos_label="yes", n_bins=10, strategy="quantile")
    np.testing.assert_allclose(found[["observed", "predicted"]].T, expected)


def test_no_bin_stands_for_a_cell():
    rows = predictions(100)
    x = np.arange(100.0)
    assert len(calibration(rows, x, x)) == 9
    assert 50 not in calibration(rows, x, np.minimum(x, 50))["observed"].round(9).tolist()
    assert len(calibration(rows.assign(row=rows["row"] % 9), x, x)) == 0  # repeats of nine rows
    assert len(calibration(rows.assign(group=rows["row"] // 10), x, x, grouped=True)) == 2


def test_rates_are_scikit_learns():
    rows = predictions()
    expected = [
        measure(rows["y"], rows["prediction"], pos_label=label, sample_weight=rows["weight"])
        for measure in (metrics.recall_score, metrics.precision_score)
        for label in ("yes", "no")
    ]
    assert [rate.value for rate in class_rates(rows, "yes").values()] == pytest.approx(expected)


@pytest.mark.parametrize("perfect", [False, True])
def test_the_interval_of_a_rate_is_wilsons(perfect):
    rows = predictions().assign(weight=1.0)
    rows = rows.assign(prediction=rows["y"]) if perfect else rows
    found = rows["prediction"][rows["y"] == "yes"] == "yes"
    expected = proportion_confint(found.sum(), len(found), method="wilson")
    assert class_rates(rows, "yes")["sensitivity"].ci == pytest.approx(expected, abs=5e-4)


def test_repeats_and_copies_within_a_group_do_not_narrow_a_rates_interval():
    rows = predictions(100)
    expected = class_rates(rows, "yes")["specificity"].ci
    repeated = pd.concat([rows, rows.assign(repeat=1)])
    holdout = repeated.assign(group=repeated["row"], row=np.arange(200), cluster=-1)
    assert class_rates(repeated, "yes")["specificity"].ci == pytest.approx(expected)
    assert class_rates(holdout, "yes")["specificity"].ci == pytest.approx(expected)
    assert class_rates(rows.assign(cluster=0), "yes")["specificity"].ci is None


def study(load, **options):
    X, y = load(return_X_y=True)
    return fspipe.evaluate(
        fspipe.make_stage("anova", k=1), X, y, permutations=0, baselines=(), n_jobs=1, **options
    )


@pytest.mark.parametrize("positive", [0, 1])
def test_the_areas_under_the_drawn_curves_are_the_runs_scores(positive):
    result = study(load_breast_cancer, positive=positive, holdout=0.3)
    areas = {
        (name, mark.label): metrics.auc(mark.x, mark.y)
        for name in ("roc", "precision_recall")
        for mark in figures(result)[name].marks
    }
    assert areas["roc", "cross-validation"] == pytest.approx(result.score, abs=0.005)
    assert areas["roc", "holdout"] == pytest.approx(result.holdout_score, abs=0.005)
    assert areas["precision_recall", "cross-validation"] == pytest.approx(
        result.metrics["average_precision"], abs=0.005
    )


@pytest.mark.parametrize(("load", "drawn"), [(load_breast_cancer, {"roc"}), (load_wine, set())])
def test_a_model_without_probabilities(load, drawn):
    assert {"roc", "calibration"} & set(figures(study(load, model=RidgeClassifier()))) == drawn
