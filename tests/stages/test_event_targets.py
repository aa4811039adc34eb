"""Selection for durations and counts."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sksurv.compare import compare_survival
from statsmodels.duration.hazard_regression import PHReg

from fspipe import UserError, make_chain, make_stage
from tests.events import counts, durations


def fitted(stage, task, **how):
    X, y, *exposure = (durations if task == "survival" else counts)(**how)
    return stage.fit(X, y, exposure=next(iter(exposure), None))


either = pytest.mark.parametrize("task", ["survival", "count"])


def test_the_screen_is_the_score_test_of_cox_regression():
    X, y = durations(tied=True)
    ours = make_stage("anova", keep=["x0"]).fit(X, y).scores_
    start = np.append(PHReg(y["time"], X[["x0"]], y["event"], ties="efron").fit().params, 0.0)
    for j in range(1, 6):
        model = PHReg(y["time"], X.iloc[:, [0, j]], y["event"], ties="efron")
        assert ours[j] == pytest.approx(
            -model.score(start) @ np.linalg.solve(model.hessian(start), model.score(start)), rel=1e-4
        )


def test_a_categorical_gets_about_the_log_rank_test():
    X, y = durations(signal=0.3)
    level = pd.qcut(X["x0"], 4, labels=list("abcd"))
    ours = make_stage("anova").fit(level.to_frame(), y).scores_[0]
    assert 3 * ours == pytest.approx(compare_survival(y, level)[0], rel=0.03)


def test_the_screen_is_the_score_test_of_poisson_regression():
    X, y, exposure = counts()
    null = sm.GLM(y, np.ones(len(y)), sm.families.Poisson(), exposure=exposure).fit()
    theirs = [null.score_test(exog_extra=X[[name]].to_numpy())[0][0] for name in X]
    assert make_stage("anova").fit(X, y, exposure=exposure).scores_ == pytest.approx(theirs)


@either
def test_the_screen_holds_its_level_for_what_predicts_follow_up(task):
    p = np.array([fitted(make_stage("anova"), task, seed=seed, signal=0.0).pvalues_ for seed in range(200)])
    assert 0.01 < (p[:, 2] <= 0.05).mean() < 0.08
    assert 0.025 < (p <= 0.05).mean() < 0.06


@either
@pytest.mark.parametrize("pipeline", ["default", "fast", "wide", "all_relevant", "boosted"])
def test_a_pipeline_finds_the_rate_and_not_the_follow_up(pipeline, task):
    chain = make_chain(pipeline, n_jobs=1)
    chosen = np.array([fitted(chain, task, n=600, seed=seed).get_support() for seed in range(5)])
    assert chosen[:, :2].mean() >= 0.9
    # Overdispersion grows with the exposure, which only the default's robust tests allow for.
    if task == "survival" or pipeline == "default":
        assert chosen[:, 2].mean() <= chosen[:, 3:].mean(axis=0).max() + 0.2  # about as seldom as plain noise


@either
@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("stepwise", {"max_k": 2}),
        ("mrmr", {"k": 2, "variant": "fcd"}),
        ("stability_selection", {"q": 2, "pairs": 10}),
        *[
            (method, {"k": 2})
            for method in ("lasso", "rfe", "permutation", "forward", "backward", "exhaustive")
        ],
        *[(method, {"k": 2}) for method in ("pearson", "random_forest", "ridge", "from_model")],
    ],
)
def test_a_method_finds_the_rate(method, settings, task):
    stage = fitted(make_stage(method, n_jobs=1, **settings), task, n=800)
    assert stage.get_feature_names_out().tolist() == ["x0", "x1"]


@either
def test_the_default_sees_nothing_in_noise_or_in_a_stand_in_for_keep(task):
    empty = [
        not fitted(make_chain(), task, p=30, seed=seed, signal=0.0).get_support().any() for seed in range(40)
    ]
    assert np.mean(empty) >= 0.85
    X, y, *exposure = (durations if task == "survival" else counts)(1000)
    X["echo"] = X["x0"] + X["x3"] / 3
    chain = make_chain(keep=["x0"]).fit(X.drop(columns="x3"), y, exposure=next(iter(exposure), None))
    assert chain.get_feature_names_out().tolist() == ["x0", "x1"]


@either
@pytest.mark.parametrize("method", ["mutual_info", "spearman", "relieff", "knockoffs"])
def test_a_method_that_would_see_the_follow_up_refuses(method, task):
    with pytest.raises(UserError, match=f"'{method}' is for .* but the task is {task}"):
        fitted(make_stage(method), task)


@either
def test_a_categorical_of_many_levels_is_held_to_its_level_and_found(task):
    def p_value(seed, effect):
        X, y, *exposure = (durations if task == "survival" else counts)(600, seed=seed, signal=effect)
        town = pd.qcut(X["x0"], 60, labels=False).astype("category").to_frame()
        return make_stage("anova").fit(town, y, exposure=next(iter(exposure), None)).pvalues_[0]

    assert np.mean([p_value(seed, 0.0) <= 0.05 for seed in range(100)]) <= 0.065
    assert p_value(0, 1.5) < 0.01
