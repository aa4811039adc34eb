"""What a fit from Python takes, and what it leaves behind."""

import threading
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

import fspipe
from fspipe import UserError, evaluate, make_stage
from fspipe.core.context import Context
from fspipe.stages.catalog import STAGES

X = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 3)).round(3), columns=["a", "b", "c"])
y = X["a"] + np.random.default_rng(1).normal(size=120) / 2


def test_a_refit_that_computes_no_p_values_leaves_none():
    stage = make_stage("anova").fit(X, y)
    assert stage.pvalues_[0] < 1e-6
    stage.set_params(keep=["a", "b", "c"]).fit(X, y)
    assert not hasattr(stage, "pvalues_")
    assert not hasattr(stage, "scores_")


@pytest.mark.parametrize("dtype", [str, object])
def test_numbers_held_as_text_are_numbers(dtype):
    text = X.assign(a=[" ", "NA", *X["a"][2:].map(str)]).astype({"a": dtype})
    expected = make_stage("anova").fit(X.assign(a=X["a"].where(X.index > 1)), y)
    np.testing.assert_allclose(make_stage("anova").fit(text, y).scores_, expected.scores_)


def test_a_word_among_numbers_held_as_text_is_named():
    with pytest.raises(UserError, match="'a' holds numbers, but data row 2 has the text 'about 5'"):
        make_stage("anova").fit(X.assign(a=["1", "about 5", *X["a"][2:].map(str)]), y)


def test_codes_held_as_text_stay_codes():
    codes = X.assign(zip=[f"{n:05}" for n in range(120)], invoice=["C7", *map(str, range(1000, 1119))])
    assert list(make_stage("quality").fit(codes).reasons_) == ["zip", "invoice"]


def test_threads_leave_the_warning_filters_as_they_were():
    first_is_in, second_is_in, first_is_out = (threading.Event() for _ in range(3))

    def work(number):
        if number:
            first_is_in.wait(5)
        with warnings.catch_warnings(action="ignore"):
            (second_is_in if number else first_is_in).set()
            (first_is_out if number else second_is_in).wait(5)
        first_is_out.set()

    before = list(warnings.filters)
    Context(n_jobs=2).map(work, [0, 1])
    assert warnings.filters == before


def test_metadata_routing_carries_weights_groups_and_time():
    design = {"sample_weight": 1 + np.arange(120) % 5, "groups": np.arange(120) // 4, "time": np.arange(120)}
    with sklearn.config_context(enable_metadata_routing=True):
        model = LinearRegression().set_fit_request(sample_weight=True)
        routed = make_pipeline(make_stage("anova", k=2), model).fit(X, y, **design)[0]
    np.testing.assert_array_equal(routed.pvalues_, make_stage("anova").fit(X, y, **design).pvalues_)
    assert not np.array_equal(routed.pvalues_, make_stage("anova").fit(X, y).pvalues_)


@pytest.mark.parametrize("method", ["anova", "lasso", "forward", "rfe"])
def test_rankings_and_searches_have_a_ranking(method):
    stage = make_stage(method, k=2).fit(X[["c", "a", "b"]], y + X["b"] / 2)
    assert stage.ranking_.tolist() == [3, 1, 2]


def test_polars_frames_keep_their_names_and_types():
    frame = pl.from_pandas(X.assign(kind=np.where(y > 0, "high", "low"), n=np.arange(120)))
    frame = frame.with_columns(pl.col("kind").cast(pl.Categorical))
    stage = make_stage("anova", k=2).fit(frame, pl.Series(y))
    assert stage.transform(frame).equals(frame.select("a", "kind"))
    assert evaluate(stage, frame, pl.Series(y), permutations=0).selected == ["a", "kind"]


def test_a_booster_after_a_stage_gets_categoricals():
    frame = X.assign(kind=pd.Categorical(np.where(y > 0, "high", "low")))
    pipeline = make_pipeline(make_stage("anova", k=2), HistGradientBoostingRegressor(max_iter=3)).fit(
        frame, y
    )
    assert pipeline[-1].is_categorical_.tolist() == [False, True]


def test_a_stage_with_a_catboost_model_can_be_cloned():
    stage = make_stage("permutation", model=CatBoostRegressor(iterations=3, cat_features=["kind"]))
    twin = sklearn.clone(stage)
    assert twin.model is not stage.model
    assert twin.model.get_params() == stage.model.get_params()


def test_a_booster_that_will_ignore_rare_levels_is_not_left_to_do_so_in_silence():
    frame = X.assign(shop=[f"s{row // 4}" for row in range(120)])
    for model, said in (
        (LGBMRegressor(n_estimators=2), True),
        ({"name": "lightgbm", "n_estimators": 2}, False),
    ):
        notes = evaluate(make_stage("variance"), frame, y, model=model, folds=0).notes
        assert any("ignores levels" in note for note in notes) == said


def test_every_built_in_method_is_a_public_class():
    built_in = [cls for cls in STAGES.values() if cls.__module__.startswith("fspipe.")]
    assert [cls for cls in built_in if getattr(fspipe, cls.__name__, None) is not cls] == []
