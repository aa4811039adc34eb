"""Scorers, functions, plugins and names with parameters, wherever a metric is used."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_score

import fspipe
from fspipe import Chain, UserError, evaluate, make_stage
from fspipe.evaluation.comparison.compare import compare

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(200, 4)), columns=list("abcd")).assign(amount=rng.lognormal(size=200))
NUMBER = 2 * X["a"] + rng.normal(size=200)
FRAUD = np.where(NUMBER > 1, "fraud", "legit")  # the positive class sorts first
QUICK = {"permutations": 0, "n_jobs": 1}


def profit(y_true, y_pred):
    return np.mean(np.where(y_pred == "fraud", np.where(y_true == "fraud", 5, -1), 0))


def spherical_loss(y_true, y_proba):
    return np.mean(np.abs((y_true == "fraud") - y_proba) ** 1.5)


def saved(y_true, y_pred, amount):
    return np.mean((y_pred == "fraud") * (amount * (y_true == "fraud") - 0.3))


F2 = metrics.make_scorer(metrics.fbeta_score, beta=2, pos_label="fraud")
AUC = metrics.get_scorer("roc_auc")


@pytest.mark.parametrize(
    ("metric", "scorer"),
    [
        ("f2", F2),
        (F2, F2),
        (metrics.make_scorer(metrics.fbeta_score, beta=2), F2),
        ({"name": "fbeta", "beta": 2}, F2),
        ({"_target_": "sklearn.metrics.fbeta_score", "beta": 2}, F2),
        (AUC, AUC),
        (metrics.roc_auc_score, AUC),
        ("gini", lambda *args: 2 * AUC(*args) - 1),
        (metrics.log_loss, "neg_log_loss"),
        (
            metrics.get_scorer("neg_brier_score"),
            lambda m, X, y: -np.mean((m.predict_proba(X)[:, 0] - (y == "fraud")) ** 2),
        ),
        (profit, metrics.make_scorer(profit)),
        (spherical_loss, lambda m, X, y: -spherical_loss(y, m.predict_proba(X)[:, 0])),
    ],
)
def test_fold_scores_are_scikit_learns(metric, scorer):
    model = LogisticRegression(tol=1e-10, max_iter=999)
    result = evaluate(Chain([]), X, FRAUD, model=model, metric=metric, **QUICK)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    np.testing.assert_allclose(
        result.folds["score"], cross_val_score(model, X, FRAUD, cv=folds, scoring=scorer), rtol=1e-5
    )
    assert result.score_ci[0] < result.score < result.score_ci[1]


def test_pinball_loss_at_a_quantile():
    result = evaluate(Chain([]), X, NUMBER, model="linear", metric={"name": "pinball", "alpha": 0.9}, **QUICK)
    scorer = metrics.make_scorer(metrics.mean_pinball_loss, alpha=0.9, greater_is_better=False)
    expected = cross_val_score(
        LinearRegression(), X, NUMBER, cv=KFold(5, shuffle=True, random_state=0), scoring=scorer
    )
    assert (result.metric, result.score) == ("neg_mean_pinball_loss_0.9", pytest.approx(expected.mean()))


def test_ks_is_scipys():

    rows = (result := evaluate(Chain([]), X, FRAUD, metric="ks", folds=0, holdout=0.5, **QUICK)).predictions
    assert result.score == pytest.approx(
        ks_2samp(*(part["margin"] for _, part in rows.groupby("y"))).statistic
    )


@pytest.mark.parametrize("engine", ["auto", "refit"])
def test_a_metric_reads_another_column_in_the_search_the_importances_and_the_test(engine):
    stage, metric = (
        make_stage("forward", k=1, engine=engine, folds=2),
        {"name": saved, "columns": {"amount": "amount"}},
    )
    result = evaluate(stage, X, FRAUD, metric=metric, folds=2, permutations=4, n_jobs=1)
    rows = result.predictions.assign(amount=X["amount"].to_numpy()[result.predictions["row"]])
    by_fold = rows.groupby("fold").apply(lambda part: saved(part["y"], part["prediction"], part["amount"]))
    assert (result.selected, result.score) == (["a"], pytest.approx(by_fold.mean()))
    assert (result.p_value, result.features["importance"].idxmax()) == (0.2, 0)


def test_a_plugin_metric_reads_a_dropped_column_from_yaml(folder):
    X.assign(y=FRAUD).to_csv("claims.csv", index=False)
    (folder / "money.py").write_text(
        "import fspipe\n\n@fspipe.register_metric('money_saved')\n"
        "def saved(y_true, y_pred, at_stake, fee=0.0):\n"
        "    return ((y_pred == 'fraud') * (at_stake * (y_true == 'fraud') - fee)).mean()\n"
    )
    (folder / "study.yaml").write_text(
        "data: {path: claims.csv, target: y, drop: [amount]}\nplugins: [money.py]\npipeline: none\n"
        "metric: {name: money_saved, fee: 0.3, columns: {at_stake: amount}}\nsignificance: {test: none}\n"
    )
    result = fspipe.run("study.yaml")
    assert (result.selected, result.metric) == (list("abcd"), "money_saved_0.3")
    assert result.score > 0.1
    assert compare([result, fspipe.run("study.yaml", ["model=lda"])]).groups[0].p_values


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"metric": "fbeta"}, "beta"),
        ({"metric": {"name": "fbeta", "betta": 2}}, "cannot be computed"),
        ({"metric": {"_target_": "os.getcwd"}}, "is not a function of"),
        ({"metric": {"name": saved, "columns": {"amount": "amont"}}}, "Did you mean 'amount'"),
        ({"metric": profit, "sample_weight": rng.random(200)}, "cannot take row weights"),
        ({"metric": spherical_loss, "model": "svm"}, "needs probabilities"),
    ],
)
def test_what_cannot_be_computed_is_refused(settings, message):
    with pytest.raises(UserError, match=message):
        evaluate(Chain([]), X, FRAUD, **settings)
