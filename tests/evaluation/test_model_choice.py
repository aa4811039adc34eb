"""model: auto, and the default pipeline that follows the model."""

import re
from itertools import count

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from sklearn.pipeline import make_pipeline

import fspipe
from fspipe import UserError, evaluate, make_chain, make_stage
from fspipe.evaluation.nested import outer
from fspipe.evaluation.nested.model_choice import ModelChoice

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(500, 6))).add_prefix("x")
NOISE = rng.normal(size=500) / 2
STRAIGHT, CURVED = X["x0"] + X["x1"] + NOISE, X["x0"] ** 2 + np.abs(X["x1"]) * 2 + NOISE


def study(y, *overrides):
    config = {
        "data": {"target": "y"},
        "evaluation": {"folds": 3},
        "significance": {"test": "none"},
        "n_jobs": 1,
    }
    return fspipe.run(config, list(overrides), data=X.assign(y=y))


def methods(result):
    return [stage["method"] for stage in result.stages]


def test_with_no_model_trees_are_chosen_for_curved_effects_and_selected_for(folder):
    result = study(CURVED)
    assert (result.model, result.selected, methods(result)[-1]) == ("lightgbm", ["x0", "x1"], "boosted")
    assert result.score > 0.75
    assert "boosted trees scored" in result.model_choice
    assert "3 of 3 chose the same" in result.model_choice
    again = fspipe.run(result.config | {"data": {"target": "y"}}, data=X.assign(y=CURVED))
    assert (again.model, again.score) == ("lightgbm", result.score)


@pytest.mark.parametrize("y", [STRAIGHT, NOISE])
def test_otherwise_it_is_the_linear_study(y, folder):
    result, linear = study(y), study(y, "model=ridge")
    assert (result.model, result.folds["model"].unique().tolist()) == ("ridge", ["ridge"])
    assert (result.selected, result.score, linear.model_choice) == (linear.selected, linear.score, None)


def test_a_named_tree_model_is_selected_for_at_the_size_asked(folder):
    result = study(CURVED, "model=boosting", "model.max_iter=20", "stages.search.k=1")
    assert (result.selected, methods(result)[-1]) == (["x0"], "boosted")


def test_stages_of_ones_own_keep_the_linear_model(folder):
    assert study(CURVED, "stages.search.method=forward").model == "ridge"
    assert study(CURVED, "pipeline=wide").model_choice is None


def test_each_permutation_chooses_again_if_trees_were_chosen():
    result = evaluate(
        make_stage("variance"), X, CURVED, model="auto", folds=2, test="refit", permutations=4, n_jobs=1
    )
    assert (result.model, result.p_value) == ("lightgbm", 0.2)
    assert result.null_mean > -0.1  # boosters on noise would score far lower


def test_auto_takes_no_parameters():
    with pytest.raises(UserError, match="takes no parameters"):
        evaluate(make_stage("anova"), X, CURVED, model={"name": "auto", "alpha": 2})


@pytest.mark.parametrize("name", ["default", "fast", "wide", "boosted", "nonlinear", "all_relevant", "none"])
def test_make_chain_gives_any_preset_at_a_size(name):
    assert make_chain(name, k=2, n_jobs=1).fit(X, STRAIGHT).get_feature_names_out().tolist() == ["x0", "x1"]


def test_make_chain_follows_its_model():
    model = LGBMRegressor(n_estimators=30, verbose=-1, n_jobs=1)
    pipeline = make_pipeline(make_chain(model=model, n_jobs=1), model).fit(X, CURVED)
    assert pipeline[0].get_feature_names_out().tolist() == ["x0", "x1"]
    assert evaluate(pipeline[0], X, CURVED, folds=2, permutations=0).model == "LGBMRegressor"


def test_check_tries_the_choice_and_counts_the_cost_of_trees_only_where_they_are_chosen(command, folder):
    X.assign(straight=STRAIGHT, curved=CURVED).to_csv("t.csv", index=False)
    straight, curved = (
        command("check", "data.path=t.csv", f"data.target={target}", f"data.drop=[{other}]", "n_jobs=1").out
        for target, other in (("straight", "curved"), ("curved", "straight"))
    )
    assert ("chose boosted trees" in straight, "chose boosted trees" in curved) == (False, True)
    quick, slow = (float(re.search(r"roughly ([\d.]+) s", text)[1]) for text in (straight, curved))
    assert slow > 2 * quick


def test_the_size_curve_has_the_sizes_that_every_fold_scored(folder, monkeypatch):
    choose, calls = outer.choose_model, count()

    def trees_in_one_fold(plan, train, threads):
        return choose(plan, train, threads) if next(calls) else ModelChoice(plan.boosted, True)

    assert study(STRAIGHT).sizes["k"].tolist() == [1, 2, 3, 4, 5, 6]
    monkeypatch.setattr(outer, "choose_model", trees_in_one_fold)
    sizes = study(STRAIGHT, "cache=false").sizes
    assert sizes["k"].tolist() == [1, 2, 3, 5]
    assert sizes["score"].notna().all()
