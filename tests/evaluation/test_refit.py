"""Standard errors, intervals and ratios of the unpenalised refit, against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit

from fspipe import Chain, evaluate
from fspipe.evaluation.nested.coefficients import shareable_terms
from fspipe.report.page import render_report

ROWS = 400


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.normal(50, 10, ROWS), "income": rng.normal(3e4, 5e3, ROWS)})
    X["colour"] = rng.choice(["blue", "green", "red"], ROWS, p=[0.2, 0.5, 0.3])
    signal = (X["age"] - 50) / 10 + (X["colour"] == "red") - 1
    design = pd.get_dummies(X, dtype=float).drop(columns="colour_green")
    design = sm.add_constant(design[["age", "colour_blue", "colour_red", "income"]])
    return X, design, signal + rng.normal(size=ROWS), (rng.random(ROWS) < expit(signal)).astype(int)


def study(X, y, **settings):
    model = "ridge" if np.asarray(y).dtype.kind == "f" else "logistic"
    return evaluate(Chain([]), X, y, model=model, folds=0, **settings)


def assert_as(terms, reference, scale=np.exp):
    terms = terms[terms["level"] != "green"]
    np.testing.assert_allclose(terms["refit_coefficient"], reference.params, rtol=1e-5)
    np.testing.assert_allclose(terms["std_error"], reference.bse, rtol=1e-5)
    np.testing.assert_allclose(terms[["low", "high"]], scale(reference.conf_int()), rtol=1e-5)


def test_odds_ratios(table):
    X, design, _, y = table
    result, reference = study(X, y), sm.Logit(y, design).fit(disp=0)
    assert_as(result.coefficients, reference)
    ratios = result.coefficients["ratio"]
    np.testing.assert_allclose(ratios, np.insert(np.exp(reference.params), 3, 1.0), rtol=1e-5)
    assert "Odds ratio" in render_report(result)
    assert_as(study(X, y, positive=0).coefficients, sm.Logit(1 - y, design).fit(disp=0))


def test_least_squares(table):
    X, design, y, _ = table
    terms = study(X, y).coefficients
    assert_as(terms, sm.OLS(y, design).fit(), np.asarray)
    assert terms["ratio"].isna().all()


def test_groups_get_cluster_robust_errors(table):
    X, design, numbers, classes = table
    groups = np.arange(ROWS) // 8
    robust = {"cov_type": "cluster", "cov_kwds": {"groups": groups}, "use_t": True}
    assert_as(
        study(X, numbers, groups=groups).coefficients, sm.OLS(numbers, design).fit(**robust), np.asarray
    )
    assert_as(study(X, classes, groups=groups).coefficients, sm.Logit(classes, design).fit(disp=0, **robust))


def test_weights_get_robust_errors_whatever_their_scale(table):
    X, design, y, _ = table
    weights = np.random.default_rng(1).uniform(1, 2, ROWS)
    reference = sm.WLS(y, design, weights).fit(cov_type="HC1", use_t=True)
    for scale in (1, 1000):
        assert_as(study(X, y, sample_weight=scale * weights).coefficients, reference, np.asarray)


def test_several_classes_are_set_against_the_commonest(table):
    X, design, numbers, _ = table
    y = np.digitize(numbers, np.quantile(numbers, [0.5, 0.75]))
    terms, reference = study(X, y).coefficients, sm.MNLogit(y, design).fit(disp=0)
    assert terms["std_error"][terms["class"] == 0].isna().all()
    terms = terms.dropna(subset="std_error")
    np.testing.assert_allclose(terms["refit_coefficient"], np.ravel(reference.params.T), rtol=1e-5)
    np.testing.assert_allclose(terms["std_error"], np.ravel(reference.bse.T), rtol=1e-5)


def test_an_unsound_refit_is_left_out_with_its_reason(table):
    X, _, numbers, y = table
    cases = {
        "separate the classes": study(X, (X["age"] > 50).astype(int)),
        "levels of them, separate": study(X, np.where(X["colour"] == "blue", 1, y)),
        "collinear: age, months": study(X.assign(months=12 * X["age"]), y),
        "coefficients need 5 each": study(X[:40], y[:40]),
        "rows are too few": study(X[:12], numbers[:12]),
        "need 20 groups": study(X, y, groups=np.arange(ROWS) % 6),
        "trends with time": study(X, numbers + np.arange(ROWS), time=np.arange(ROWS)),
    }
    for reason, result in cases.items():
        assert reason in result.refit_note
        assert result.coefficients[["std_error", "ratio", "low", "high"]].isna().all(axis=None)
    assert "There are no standard errors, since" in render_report(cases["need 20 groups"])


def test_a_rare_level_shares_no_estimate(table):
    X, _, y, _ = table
    terms = study(X.assign(colour=X["colour"].mask(X.index < 3, "puce")), y).coefficients
    assert terms["std_error"][terms["level"] == "puce"].notna().all()
    shared = shareable_terms(terms).set_index("level")
    assert "puce" not in shared.index
    assert shared.loc["(1 level not shown)", ["refit_coefficient", "std_error", "low", "high"]].isna().all()
