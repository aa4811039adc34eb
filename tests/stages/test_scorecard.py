"""Weights of evidence, the scorecard stage, and the validator's tables."""

from pathlib import Path

import cloudpickle
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit
from statsmodels.stats.outliers_influence import variance_inflation_factor

import fspipe
from fspipe import Chain, evaluate, make_stage
from fspipe.core.context import Context
from fspipe.core.splits import make_splits
from fspipe.data.ingest import make_table
from fspipe.models.woe import table_bins
from fspipe.report.page import render_report
from fspipe.runtime.errors import UserError
from fspipe.scorers.engines import fit_model, make_scorer
from fspipe.stages.wrappers.scorecard import woe_table

DRIVERS = ["age", "debt", "bureau", "home"]
QUICK = {"model": "scorecard", "folds": 0, "baselines": (), "test": "none", "n_jobs": 1}


def portfolio(rows=3000, seed=0):
    """Risk is U-shaped in age, rises with debt, and is high where the bureau has no record."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.integers(20, 71, rows), "debt": rng.lognormal(size=rows).round(2)})
    X["bureau"] = np.where(rng.random(rows) < 0.2, np.nan, rng.normal(600, 50, rows).round())
    X["home"] = rng.choice(["own", "rent", "other"], rows, p=[0.5, 0.4, 0.1])
    X["debt_again"] = X["debt"] * rng.lognormal(0, 0.3, rows)
    X[["noise_1", "noise_2"]] = rng.normal(size=(rows, 2))
    risk = (
        ((X["age"] - 45) / 18) ** 2
        + 0.7 * np.log(X["debt"] + 0.01)
        + X["bureau"].isna()
        + (X["home"] == "rent")
    )
    return X, (rng.random(rows) < expit(risk - 3)).astype(int)


def test_codes_are_the_log_odds_of_bins_that_follow_the_trend():
    X, y = portfolio()
    table = make_table(X, y)
    bins = dict(zip(table.names, table_bins(table), strict=True))
    for j, name in enumerate(table.names):
        counts = pd.crosstab(bins[name].places(table.column(j)), y, normalize="columns")
        woe = np.log(counts[1] / counts[0])
        np.testing.assert_allclose(bins[name].woe[counts.index], woe)
        assert bins[name].information.sum() == pytest.approx((counts[1] - counts[0]) @ woe)
    assert (np.diff(bins["debt"].woe[:-1]) > 0).all()
    steps = np.sign(np.diff(bins["age"].woe[:-1]))
    assert (steps[0], steps[-1], np.count_nonzero(np.diff(steps))) == (-1, 1, 1)
    assert bins["bureau"].woe[-1] > 0.4
    assert not any(np.isin(bins[name].cuts, X[name]).any() for name in ("age", "debt", "bureau"))


def test_a_weight_of_two_is_a_repeated_row():
    X, y = portfolio(600)
    weights = 1 + np.arange(600) % 2
    repeated = X.index.repeat(weights)
    tables = make_table(X, y, sample_weight=weights), make_table(X.loc[repeated], y[repeated])
    for ours, theirs in zip(*map(table_bins, tables), strict=True):
        np.testing.assert_allclose(ours.woe, theirs.woe)


def test_bins_are_fitted_inside_each_inner_split():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(0, 15, (600, 12))).add_prefix("x").astype(str)
    table, run = make_table(X, rng.integers(0, 2, 600)), Context({"name": "logistic", "preprocess": "woe"})
    model, metric = run.model_for(None, table), run.metric_for(None, table)
    assert metric.score(table, fit_model(model, table).predict(model.inputs(table, table)))[0] > 0.7
    scorer = make_scorer(table, model, metric, make_splits(table, 3, 0), run)
    assert scorer.score([tuple(range(12))]).mean() < 0.57


def test_curved_and_informatively_missing_drivers_stay():
    stage = make_stage("scorecard").fit(*portfolio())
    assert stage.get_feature_names_out().tolist() == DRIVERS
    assert "its correlation with 'debt'" in stage.reasons_["debt_again"]
    assert "information value" in stage.reasons_["noise_1"]


def test_noise_is_not_let_in_by_its_fitted_bins():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(500, 20))).add_prefix("x")
    X["postcode"] = rng.integers(0, 20, 500).astype(str)
    sizes = [make_stage("scorecard").fit(X, rng.random(500) < 0.3).get_support().sum() for _ in range(10)]
    assert np.mean(sizes) < 1


def test_a_wrong_sign_is_ruled_out():
    rng = np.random.default_rng(0)
    a, own, b = rng.normal(size=(3, 4000))
    X = pd.DataFrame({"a": a, "b": b, "shadow": 0.65 * a + 0.76 * own})
    y = (rng.random(4000) < expit(1.6 * a + b - 0.6 * X["shadow"])).astype(int)
    for positive in (0, 1):
        stage = make_stage("scorecard", positive=positive).fit(X, y)
        assert stage.reasons_ == {"shadow": "beside the other features, its coefficient has the wrong sign"}
    assert evaluate(Chain([]), X, y, **QUICK).scorecard["sign"].tolist()[1:] == [
        *["as expected"] * 2,
        "wrong",
    ]


def test_the_validators_table():
    X, y = portfolio()
    X.loc[2500:, "age"] = 20 + X["age"] // 3
    result = evaluate(Chain([]), X[DRIVERS], y, holdout=np.arange(3000) >= 2500, **QUICK)
    card, table = result.scorecard.set_index("feature"), make_table(X[DRIVERS], y)
    train = table.take_rows(np.arange(2500))
    codes = woe_table(table, table_bins(train)).frame()[DRIVERS]
    design = sm.add_constant(codes[:2500])
    reference = sm.Logit(y[:2500], design).fit(disp=0)
    np.testing.assert_allclose(card["coefficient"], reference.params, rtol=1e-6)
    np.testing.assert_allclose(card["std_error"], reference.bse, rtol=1e-5)
    np.testing.assert_allclose(card["vif"][1:], [variance_inflation_factor(design, j) for j in range(1, 5)])
    scored = reference.predict(sm.add_constant(codes[2500:]))
    np.testing.assert_allclose(result.predictions["proba_1"], scored, atol=1e-4)
    before, after = (part["debt"].value_counts(normalize=True) for part in (codes[:2500], codes[2500:]))
    assert card["psi"]["debt"] == pytest.approx(((after - before) * np.log(after / before)).sum())
    assert card["psi"]["age"] > 1
    sums = result.bins.groupby("feature")[["rows", "information_value"]].sum().loc[DRIVERS]
    assert (sums["rows"] == 2500).all()
    np.testing.assert_allclose(sums["information_value"], card["information_value"][1:])


def test_only_two_classes_have_weights_of_evidence():
    X, _ = portfolio(300)
    with pytest.raises(UserError, match="need a target of two classes"):
        evaluate(Chain([]), X, np.arange(300) % 3, **QUICK)


def test_the_pipeline_shares_no_rare_level_and_exports_its_bins(command, folder, tracked):
    import mlflow.sklearn

    X, y = portfolio(1500)
    X.loc[:2, "home"], X.loc[1499, "home"] = "hushed houseboat", "unseen"
    X["opened"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(1500) % 300 + 100 * y, "D")
    frame = X.assign(bad=y.map({0: "no", 1: "yes"}))
    frame[:1200].to_csv("train.csv", index=False)
    frame[1200:].to_csv("test.csv", index=False)
    data = ["data.path=train.csv", "data.test_path=test.csv", "data.target=bad", "tracking.model=true"]
    done = command(*data, "pipeline=scorecard", "evaluation.folds=0", "significance.test=none", "n_jobs=1")
    assert done.status == 0, done.err
    local = fspipe.load(next(folder.glob("runs/**/bin_levels.csv")).parent)
    assert {"home", "opened", "bureau"} <= set(local.selected)
    assert "hushed houseboat" in set(local.bin_levels["level"])
    assert "(1 level not shown)" in " ".join(local.bins["content"])
    assert "hushed" not in local.bins.to_csv() + render_report(local)
    assert "The scorecard" in render_report(local)
    uploaded = {path.name for path in Path(tracked()[0].info.artifact_uri.removeprefix("file://")).iterdir()}
    assert uploaded & {"scorecard.csv", "bins.csv", "bin_levels.csv"} == {"scorecard.csv", "bins.csv"}
    model = mlflow.sklearn.load_model(str(local.folder / "model"))
    assert b"fspipe" not in cloudpickle.dumps(model)
    np.testing.assert_allclose(
        model.predict_proba(pd.read_csv("test.csv"))[:, 1], local.predictions["proba_yes"]
    )
