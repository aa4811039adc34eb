"""Cox and Poisson regression, their paths and their fast scorer, and other libraries' models of events."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import KFold
from sksurv.ensemble import GradientBoostingSurvivalAnalysis, RandomSurvivalForest
from sksurv.linear_model import CoxnetSurvivalAnalysis, CoxPHSurvivalAnalysis
from sksurv.metrics import concordance_index_censored
from sksurv.svm import FastSurvivalSVM
from statsmodels.duration.hazard_regression import PHReg
from xgboost import XGBRegressor

from fspipe import Chain, Context, UserError, evaluate, make_stage
from fspipe.core.splits import make_splits
from fspipe.data.ingest import make_table
from fspipe.models.penalty_path import PenaltyPath, Problem
from fspipe.models.rate_regression import CoxRegression, PoissonRegression
from fspipe.scorers.engines import fit_model, make_scorer
from tests.events import counts, durations

QUICK = {"permutations": 0, "baselines": [], "n_jobs": 1, "groups": "none"}


def standard(X):
    return ((X - X.mean()) / X.std(ddof=0)).to_numpy()


@pytest.mark.parametrize(("p", "form"), [(6, np.array), (6, sparse.csr_array), (250, np.array)])
def test_cox_matches_scikit_survival(p, form):
    X, y = durations(150, p, tied=True)
    theirs = CoxPHSurvivalAnalysis(alpha=2.0, ties="efron").fit(X, y).coef_
    assert CoxRegression(2.0).fit(form(X.to_numpy()), y).coef_ == pytest.approx(theirs, abs=1e-4)


def test_a_weight_in_cox_is_a_repeated_row():
    X, y = durations(100, tied=True)
    weights = 1.0 + np.arange(100) % 3
    rows = np.arange(100).repeat(weights.astype(int))
    assert CoxRegression().fit(X, y, weights).coef_ == pytest.approx(
        CoxRegression().fit(X.iloc[rows], y[rows]).coef_
    )


def test_survival_curves_match_scikit_survival():
    X, y = durations(tied=True)
    table = make_table(X, y)
    ours = fit_model(Context().model_for(None, table), table).predict(table.matrix()).proba[0]
    theirs = CoxPHSurvivalAnalysis(alpha=1.0, ties="efron").fit(standard(X), y)
    curves = [curve(np.array(table.task.times)) for curve in theirs.predict_survival_function(standard(X))]
    assert ours == pytest.approx(np.array(curves), abs=1e-6)


def test_poisson_matches_statsmodels():
    X, y, exposure = counts()
    theirs = sm.GLM(y, sm.add_constant(X), sm.families.Poisson(), exposure=exposure).fit(cov_type="HC0")
    ours = PoissonRegression(0.0).fit(X, y / exposure, exposure)
    assert [ours.intercept_, *ours.coef_] == pytest.approx(theirs.params.tolist(), abs=1e-6)
    assert ours.as_scikit_learn().predict(X.to_numpy()) == pytest.approx(
        theirs.fittedvalues / exposure, rel=1e-5
    )
    terms = evaluate(Chain(), X, y, exposure=exposure, **QUICK).coefficients
    assert terms["ratio"].tolist() == pytest.approx(np.exp(theirs.params).tolist(), rel=1e-5)
    assert terms["std_error"].tolist() == pytest.approx((theirs.bse * np.sqrt(400 / 393)).tolist(), rel=1e-5)


@pytest.mark.parametrize("grouped", [False, True])
def test_hazard_ratios_match_statsmodels(grouped):
    X, y = durations(tied=not grouped)
    groups = np.arange(300) // 3
    theirs = PHReg(y["time"], X, y["event"], ties="efron").fit()
    errors = theirs.bse
    if grouped:  # the sandwich is the infinitesimal jackknife of the groups
        nudged = np.array([CoxRegression(0.0).fit(X, y, 1 + 1e-4 * (groups == g)).coef_ for g in range(100)])
        errors = 1e4 * np.std(nudged, axis=0) * np.sqrt(100 * 100 / 99 * 299 / 293)
    terms = evaluate(Chain(), X, y, **QUICK | ({"groups": groups} if grouped else {})).coefficients[1:]
    assert terms["ratio"].tolist() == pytest.approx(np.exp(theirs.params), rel=1e-5)
    assert terms["std_error"].tolist() == pytest.approx(errors, rel=1e-3 if grouped else 1e-5)


def test_the_published_cox_model_of_gbsg2(public_table):
    frame = public_table("gbsg2")
    X, y = frame.drop(columns=["time", "cens"]), frame[["time", "cens"]]
    result = evaluate(Chain(), X, y, model={"name": "cox", "alpha": 0}, **QUICK)
    terms = result.coefficients.fillna({"level": ""}).set_index(["feature", "level"])
    for column in ("coefficient", "refit_coefficient"):
        coef = terms[column]
        found = [
            coef["pnodes", ""],
            coef["progrec", ""],
            coef["horTh", "yes"],
            coef["tgrade", "III"] - coef["tgrade", "I"],
        ]
        assert np.round(found, 5).tolist() == [0.04879, -0.00222, -0.34628, 0.77965]
    assert round(result.train_score, 4) == 0.6919


@pytest.mark.parametrize(("p", "l1_ratio"), [(8, 1.0), (8, 0.5), (400, 1.0)])
def test_the_cox_path_matches_coxnet(p, l1_ratio):
    X, y = durations(150, p)
    alphas = [0.2, 0.1, 0.06]
    theirs = CoxnetSurvivalAnalysis(alphas=alphas, l1_ratio=l1_ratio, tol=1e-12).fit(standard(X), y).coef_
    for alpha, coef in zip(alphas, theirs.T, strict=True):
        ours = make_stage("elastic_net", alpha=alpha, l1_ratio=l1_ratio).fit(X, y).scores_
        assert ours == pytest.approx(np.abs(coef), abs=2e-4)


def test_the_poisson_path_is_optimal_by_the_gradient_of_statsmodels():
    X, y, exposure = counts()
    table = make_table(X, y, exposure=exposure)
    path = PenaltyPath(Problem.of(table.matrix(), table.task.loss(table.y), exposure, np.zeros(6, bool)))
    path.settle(0.002, path.grid())
    coef, poisson = path.coef[:, 0], sm.families.Poisson()
    intercept = sm.GLM(y, np.ones(400), poisson, offset=table.matrix() @ coef, exposure=exposure).fit().params
    model = sm.GLM(y, sm.add_constant(table.matrix()), poisson, exposure=exposure)
    pull = model.score(np.append(intercept, coef))[1:] / exposure.sum() / 0.002
    assert 0 < np.count_nonzero(coef) < 6
    assert pull[coef != 0] == pytest.approx(np.sign(coef[coef != 0]), abs=1e-5)
    assert np.abs(pull[coef == 0]).max() < 1


@pytest.mark.parametrize("metric", ["auto", "neg_loss"])
@pytest.mark.parametrize("task", ["survival", "count"])
def test_the_fast_scorer_matches_refitting(task, metric):
    X, y, *exposure = durations(150, 4, tied=True) if task == "survival" else counts(150, 4)
    X["colour"] = np.resize(["red", "green", "blue"], 150)
    table = make_table(X, y, sample_weight=1 + np.arange(150) % 2, exposure=next(iter(exposure), None))
    table, run = table.constrained(["x1"]), Context()
    given = table, run.model_for(None, table), run.metric_for(metric, table), make_splits(table, 3, 0), run
    fast, slow = make_scorer(*given), make_scorer(*given, "refit")
    assert (fast.name, slow.name) == ("rates", "refit")
    for subsets, base in [([(), (0,), (1, 2), (0, 1, 3)], None), ([(0, 1), (1, 2), (1, 3)], (1,))]:
        assert fast.score(subsets, base) == pytest.approx(slow.score(subsets), rel=1e-6)


def test_keep_is_not_penalised():
    X, y = durations()
    ours = evaluate(Chain(), X, y, model={"name": "cox", "alpha": 1e3}, keep=["x0"], **QUICK).coefficients
    theirs = CoxPHSurvivalAnalysis(alpha=np.array([1e-4, *[1e3] * 5]), ties="efron").fit(standard(X), y).coef_
    assert ours["coefficient"][1:].tolist() == pytest.approx(theirs / X.std(ddof=0).to_numpy(), abs=1e-5)


@pytest.mark.parametrize(
    "estimator",
    [
        CoxPHSurvivalAnalysis(),
        CoxnetSurvivalAnalysis(n_alphas=5),
        RandomSurvivalForest(5, min_samples_leaf=10, random_state=0),
        GradientBoostingSurvivalAnalysis(n_estimators=10, random_state=0),
        FastSurvivalSVM(random_state=0),
        XGBRegressor(objective="survival:cox", n_estimators=10, n_jobs=1),
        CatBoostRegressor(
            loss_function="Cox", iterations=20, random_state=0, verbose=False, allow_writing_files=False
        ),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_a_survival_model_scores_as_it_does_by_hand(estimator):
    X, y = durations(150, 3)
    splits, signed = list(KFold(2).split(X)), np.where(y["event"], y["time"], -y["time"])
    target = y if type(estimator).__module__.startswith("sksurv") else signed
    risks = [
        clone(estimator).fit(X.iloc[train], target[train]).predict(X.iloc[test]) for train, test in splits
    ]
    by_hand = [
        concordance_index_censored(y["event"][t], y["time"][t], r)[0]
        for (_, t), r in zip(splits, risks, strict=True)
    ]
    result = evaluate(make_stage("rfe", k=3), X, y, model=estimator, folds=splits, **QUICK)
    assert result.folds["score"].tolist() == pytest.approx(by_hand, abs=1e-3)
    brier = result.folds.get("metric_neg_integrated_brier_score")
    assert brier is None if isinstance(estimator, FastSurvivalSVM) else (brier > -0.25).all()


@pytest.mark.parametrize("name", ["lightgbm", "xgboost", "catboost", "boosting", "random_forest"])
def test_trees_predict_rates(name):
    X, y, exposure = counts(600, 3)
    size = {"max_iter": 20} if name == "boosting" else {"n_estimators": 150 if name == "catboost" else 20}
    size |= {"min_samples_leaf": 20} if name == "random_forest" else {"learning_rate": 0.2, "max_depth": 2}
    result = evaluate(Chain(), X, y, exposure=exposure, model={"name": name} | size, folds=2, **QUICK)
    assert result.score > 0.2
    if name == "lightgbm":
        rows = result.predictions[result.predictions["fold"] == 0]
        train = ~X.index.isin(rows["row"])
        by_hand = LGBMRegressor(objective="poisson", verbose=-1, n_jobs=1, **size)
        by_hand.fit(X[train], (y / exposure)[train], sample_weight=exposure[train])
        assert rows["prediction"].tolist() == pytest.approx(by_hand.predict(X.iloc[rows["row"]]))


def test_a_model_of_another_task_is_refused():
    X, y = durations()
    for model in ("ridge", {"_target_": "sklearn.linear_model.Ridge"}, "poisson"):
        with pytest.raises(UserError, match="is not for survival"):
            evaluate(Chain(), X, y, model=model)
    with pytest.raises(UserError, match=r"needs data\.event"):
        evaluate(Chain(), X, pd.Series(y["time"]), model=CoxPHSurvivalAnalysis())
