"""Metrics of durations and counts, against scikit-survival and scikit-learn."""

import numpy as np
import pytest
from sklearn.metrics import d2_tweedie_score, mean_poisson_deviance
from sksurv import metrics as reference
from sksurv.nonparametric import CensoringDistributionEstimator, kaplan_meier_estimator
from statsmodels.duration.hazard_regression import PHReg

from fspipe import UserError
from fspipe.data.ingest import make_table
from fspipe.data.predictions import Predictions
from fspipe.metrics.resolve import get_metric
from fspipe.metrics.survival import kaplan_meier
from tests.events import counts, durations

either = pytest.mark.parametrize("tied", [False, True])


def score(name, table, **predicted):
    return get_metric(name, table.task).score(table, Predictions(**predicted))


@either
def test_concordance(tied):
    X, y = durations(tied=tied)
    table, risks = make_table(X, y), np.array([X["x0"], X["x1"].round(), 0 * X["x2"]])
    harrell = [reference.concordance_index_censored(y["event"], y["time"], risk)[0] for risk in risks]
    assert score("concordance", table, values=risks) == pytest.approx(harrell)
    followed = CensoringDistributionEstimator().fit(y).predict_proba(np.sort(y["time"]))
    tau = np.sort(y["time"])[followed < 0.1].min(initial=np.inf)
    uno = [reference.concordance_index_ipcw(y, y, risk, tau)[0] for risk in risks]
    assert score("uno_concordance", table, values=risks) == pytest.approx(uno)


@either
def test_integrated_brier_score(tied):
    X, y = durations(tied=tied)
    table = make_table(X, y)
    times = np.array(table.task.times)
    curves = np.exp(-np.outer(np.exp(X["x0"]), times / times.mean()))
    expected = reference.integrated_brier_score(y, y, curves, times)
    assert score("neg_integrated_brier_score", table, proba=curves[None]) == pytest.approx(-expected)


@either
def test_partial_likelihood_and_kaplan_meier(tied):
    X, y = durations(tied=tied)
    table, model = make_table(X, y), PHReg(y["time"], X[["x0"]], y["event"], ties="efron")
    rise = np.diff(score("neg_partial_log_loss", table, values=np.outer([0.0, 0.7], X["x0"])))
    assert rise * len(y) == pytest.approx(model.loglike(np.array([0.7])) - model.loglike(np.zeros(1)))
    times, survival = kaplan_meier_estimator(y["event"], y["time"])
    assert kaplan_meier(table.y, table.row_weights, times) == pytest.approx(survival)


@pytest.mark.parametrize("name", ["concordance", "uno_concordance", "neg_partial_log_loss"])
def test_a_weight_is_a_repeated_row(name):
    X, y = durations(80, tied=True)
    weights = 1 + np.arange(80) % 3
    rows, risk = np.arange(80).repeat(weights), X["x0"].to_numpy()
    weighted = score(name, make_table(X, y, sample_weight=weights), values=risk[None])
    assert weighted == pytest.approx(score(name, make_table(X.iloc[rows], y[rows]), values=risk[None, rows]))


def test_poisson_deviance_is_that_of_the_counts_with_an_offset():
    X, y, exposure = counts()
    table, rate = make_table(X, y, exposure=exposure), 0.02 * np.exp(0.5 * X["x0"].to_numpy())
    fitted, null = (mean_poisson_deviance(y, exposure * r) for r in (rate, y.sum() / exposure.sum()))
    assert score("auto", table, values=rate[None]) == pytest.approx(1 - fitted / null)
    plain = make_table(X, y, task="count")
    assert score("auto", plain, values=100 * rate[None]) == pytest.approx(
        d2_tweedie_score(y, 100 * rate, power=1)
    )


def test_a_function_gets_the_structured_array_and_other_targets_metrics_are_refused():
    X, y = durations()
    table, risk = make_table(X, y), X["x0"].to_numpy()[None]

    def own(y_true, y_pred):
        return reference.concordance_index_censored(y_true["event"], y_true["duration"], y_pred)[0]

    assert score(own, table, values=risk) == pytest.approx(score("concordance", table, values=risk))
    with pytest.raises(UserError, match="does not apply to survival"):
        get_metric("r2", table.task)
