"""The size curve, and subsets of other sizes."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_diabetes

import fspipe
from fspipe import Chain, UserError, evaluate, make_stage
from fspipe.evaluation.nested import fold

X, y = load_diabetes(return_X_y=True, as_frame=True)
QUICK = {"permutations": 0, "n_jobs": 1}


@pytest.mark.parametrize("method", ["anova", "forward", "backward", "rfe"])
def test_each_size_scores_as_a_study_of_that_size_does(method):
    curve = evaluate(make_stage(method), X, y, **QUICK)
    for k in (1, 3, 7):
        fixed = evaluate(make_stage(method, k=k), X, y, **QUICK)
        row = curve.sizes.set_index("k").loc[k]
        assert curve.subset(k) == row["features"] == fixed.selected
        assert (row["score"], row["gain"]) == pytest.approx(
            (fixed.score, fixed.gains["all_features"]["mean"])
        )
        assert row["score_low"] < row["score"] < row["score_high"]


def test_larger_subsets_take_back_what_earlier_stages_dropped_but_no_constant():
    stages = {
        "clean": make_stage("quality"),
        "screen": make_stage("anova", k=4),
        "search": make_stage("forward", k=2),
    }
    result = evaluate(Chain(list(stages.items())), X.assign(constant=1), y, keep=["age"], **QUICK)
    assert result.subset(2) == result.selected
    assert (
        result.subset(6) == make_stage("anova", k=6, keep=["age"]).fit(X, y).get_feature_names_out().tolist()
    )
    assert result.subset(9) == list(X)
    with pytest.raises(UserError, match="from 1 to 9"):
        result.subset(10)


def test_on_noise_no_size_beats_chance():
    rng = np.random.default_rng(0)
    result = evaluate(make_stage("anova", k=5), rng.normal(size=(80, 2000)), np.arange(80) % 2, **QUICK)
    assert (result.sizes["score_low"] < 0.5).all()


def test_a_chain_that_ranks_nothing_has_no_curve():
    result = evaluate(make_stage("variance"), X, y, **QUICK)
    with pytest.raises(UserError, match="none of its stages ranks"):
        result.subset(2)


def test_a_stored_run_gives_its_other_subsets(command, tracked):
    X.assign(y=y).to_csv("table.csv", index=False)
    study = [
        "data.path=table.csv",
        "data.target=y",
        "pipeline=none",
        "stages.s.method=anova",
        "significance.test=none",
    ]
    curve = command(*study, "stages.s.k=4").out.split("Score by number of features")[1]
    assert [line.split()[0] for line in curve.splitlines()[1:6]] == list("12345")  # 4 is the selected size
    assert command("apply", "last", "table.csv", "-o", "out.csv", "--k", 2).status == 0
    assert list(pd.read_csv("out.csv")) == ["bmi", "s5", "y"]
    assert tracked()[0].data.metrics["score_by_size"] == pytest.approx(fspipe.load().sizes["score"].iloc[-1])


def test_the_training_score_of_many_rows_is_taken_on_a_sample_of_every_class(monkeypatch):
    y = np.arange(600) % 4  # every fourth row would be of one class
    X = np.column_stack([np.minimum(y, 2), np.random.default_rng(0).normal(size=600) / 100 + (y == 0)])
    monkeypatch.setattr(fold, "_TRAIN_SCORE_CELLS", 450)
    result = fspipe.evaluate(fspipe.make_stage("variance"), X, y, folds=2, permutations=0)
    assert result.train_score == pytest.approx(0.75, abs=0.06)  # two of the four classes look alike
