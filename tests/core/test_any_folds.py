"""Folds from a column, one group at a time, and a horizon with a rolling window."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import LeaveOneGroupOut, TimeSeriesSplit, cross_val_score

import fspipe
from fspipe import Chain, UserError, evaluate

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(120, 3)), columns=list("abc"))
y, SITE = X["a"] + rng.normal(size=120), np.array(["Leeds", "Oslo", "Turin"])[np.arange(120) % 3]
SETTINGS = {"model": "linear", "permutations": 3, "n_jobs": 1}


def expected(cv, **groups):
    return cross_val_score(LinearRegression(), X, y, cv=cv, **groups)


@pytest.mark.parametrize(
    "design", [["evaluation.folds={column: site}"], ["evaluation.folds=groups", "data.group_by=site"],
               ["evaluation.folds={column: site}", "data.drop=[site]"]]
)  # fmt: skip
def test_each_site_is_left_out_in_turn_and_named_in_the_folder_only(design, folder):
    X.assign(site=SITE, y=y).to_csv("sites.csv", index=False)
    study = [
        "data.path=sites.csv",
        "data.target=y",
        "pipeline=none",
        "model=linear",
        "significance.permutations=3",
    ]
    result = fspipe.run(None, study + design)
    assert result.selected == list("abc")
    assert pd.read_csv(result.folder / "folds.csv")["held_out"].tolist() == ["Leeds", "Oslo", "Turin"]
    np.testing.assert_allclose(result.folds["score"], expected(LeaveOneGroupOut(), groups=SITE))
    quoting = [path for path in folder.glob("runs/**/*") if path.is_file() and b"Turin" in path.read_bytes()]
    assert {path.parent for path in quoting} == {result.folder}
    assert result.folder / "report.html" not in quoting


@pytest.mark.parametrize(
    ("time", "horizon", "window"),
    [(np.arange(120), 10, 40), (pd.date_range("2024-01-01", periods=120), "10D", "40D")],
)
def test_a_horizon_and_a_window_are_scikit_learns_time_series_split(time, horizon, window):
    result = evaluate(Chain([]), X, y, time=time, horizon=horizon, window=window, gap=2, **SETTINGS)
    np.testing.assert_allclose(
        result.folds["score"], expected(TimeSeriesSplit(5, test_size=10, max_train_size=40, gap=2))
    )
    np.testing.assert_allclose(
        result.coefficients["coefficient"][1:], LinearRegression().fit(X[80:], y[80:]).coef_
    )


def test_a_panel_keeps_its_store_as_a_feature_while_time_orders_the_folds():
    store, week = np.divmod(np.arange(30 * 20), 20)
    panel = pd.DataFrame({"store_id": [f"s{s}" for s in store], "price": rng.normal(size=600)})
    sales = 3 * rng.normal(size=30)[store] + panel["price"]
    result = evaluate(Chain([]), panel, sales, time=week, horizon=2, permutations=0)
    assert (result.selected, result.folds["n_test"].tolist()) == (["store_id", "price"], [60] * 5)
    assert result.score > 0.95


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"folds": "groups"}, "Set data.group_by"),
        ({"folds": "group"}, "should be a count"),
        ({"folds": {"column": "z"}}, "no column 'z'"),
        ({"horizon": 5}, "needs data.time"),
        ({"horizon": "7D", "time": np.arange(120)}, "holds numbers"),
        ({"repeats": 10**6}, "may be up to"),
        ({"permutations": 10**9}, "may be up to"),
    ],
)
def test_folds_that_cannot_be_made_are_refused(settings, message):
    with pytest.raises(UserError, match=message):
        evaluate(Chain([]), X, y, **settings)
