import gc
import weakref

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from statsmodels.stats.multitest import multipletests

import fspipe
from fspipe import Chain, RankingStage, UserError, make_stage
from fspipe.data.ingest import make_table
from fspipe.stages.catalog import STAGES
from fspipe.stages.cut import adjust
from fspipe.testing import check_stage


class Given(RankingStage):
    """Scores each feature by its first value."""

    def rank(self, table, run):
        return table.values[0]


def kept(scores, **params):
    X = pd.DataFrame([list(scores.values())] * 2, columns=list(scores))
    return "".join(Given(**params).fit(X, [0, 1]).get_feature_names_out())


SCORES = {"e": 0.0, "d": 1.0, "c": 2.0, "b": 3.0, "a": 4.0}


@pytest.mark.parametrize(
    ("params", "expected"),
    [
        ({"k": 2}, "ba"),
        ({"k": 9}, "edcba"),
        ({"fraction": 0.5}, "cba"),
        ({"threshold": 3}, "ba"),
        ({"threshold": 0}, "dcba"),
        ({"k": 3, "threshold": 3.5}, "a"),
        ({"k": 1, "keep": ["e"]}, "ea"),
        ({"k": 2, "feature_groups": {"pair": ["a", "e"]}}, "eba"),
        ({"k": 1, "keep": ["d"], "feature_groups": {"pair": ["d", "e"]}}, "eda"),
    ],
)
def test_cut_rule(params, expected):
    assert kept(SCORES, **params) == expected


def test_ties_go_to_the_earlier_name():
    assert kept({"x10": 1 + 1e-12, "x2": 1.0, "x1": 0.5}, k=1) == "x2"


@pytest.mark.parametrize("correction", ["holm", "fdr_bh"])
def test_adjustment_counts_the_whole_family(correction):
    p = np.random.default_rng(0).random(30) ** 4
    np.testing.assert_allclose(adjust(p, correction), multipletests(p, method=correction)[1])
    padded = multipletests(np.append(p, np.ones(70)), method=correction)[1]
    np.testing.assert_allclose(adjust(p, correction, family=100), padded[:30])


def test_an_earlier_screen_does_not_shrink_the_family():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 1000)), np.arange(60) % 2
    chain = Chain([("first", make_stage("anova", k=10)), ("second", make_stage("anova", max_p=0.05))])
    assert not chain.fit(X, y).get_support().any()


def test_a_chain_works_in_a_grid_search():
    X, y = load_wine(return_X_y=True, as_frame=True)
    chain = Chain([("screen", make_stage("anova"))]).set_output(transform="pandas")
    pipeline = Pipeline([("select", chain), ("scale", StandardScaler()), ("model", LogisticRegression())])
    search = GridSearchCV(pipeline, {"select__screen__k": np.array([1, 6])}).fit(X, y)
    assert len(search.best_estimator_["select"].get_feature_names_out()) == 6


def test_dates_and_text_pass_through_a_transform():
    X = pd.DataFrame(
        {"day": pd.date_range("2024-01-01", periods=4), "c": list("abab"), "n": [1, 2, 3, 4], "z": 0}
    )
    stage = make_stage("variance").fit(X)
    assert stage.transform(X).shape == (4, 3)
    pd.testing.assert_frame_equal(stage.set_output(transform="pandas").transform(X), X[["day", "c", "n"]])


class Handwritten(RankingStage):
    uses_target = False

    def __init__(self, power: int = 2):
        self.power = power

    def rank(self, table, run):
        return (table.encoding.per_feature(np.abs(table.matrix()).mean(axis=0))) ** self.power


def test_a_written_constructor_is_the_schema_and_inherits_the_shared_parameters():
    check_stage(Handwritten(power=3, k=2))
    with pytest.raises(UserError, match="power: should be a valid integer"):
        Handwritten(power="high").fit(np.eye(3))


class Unweighted(RankingStage):
    def rank(self, table, run):
        return table.encoding.per_feature(np.abs((table.y - table.y.mean()) @ table.matrix()))


def test_the_contract_catches_a_stage_that_ignores_weights():
    with pytest.raises(AssertionError, match="weights were ignored"):
        check_stage(Unweighted)


def test_stage_classes_can_be_imported():
    assert fspipe.Anova is type(make_stage("anova"))


def test_evaluate_honours_a_chains_max_rows():
    X, y = load_wine(return_X_y=True, as_frame=True)
    chain = Chain([("screen", make_stage("anova", k=3))], max_rows=30)
    result = fspipe.evaluate(chain, X, y, model="knn", folds=0)
    alone = make_stage("anova", k=3, max_rows=30).fit(X, y)
    np.testing.assert_allclose(result.stage_tables["screen"]["stage_score"], alone.scores_)
    on_all_rows = fspipe.evaluate(Chain(), X[result.selected], y, model="knn", folds=0)
    assert result.train_score == on_all_rows.train_score


@pytest.mark.parametrize("method", [name for name, cls in STAGES.items() if not cls.uses_target])
def test_a_folds_matrices_are_freed_without_the_garbage_collector(method):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(60, 4)), np.ones(60)])
    table = make_table(X, rng.normal(size=60), time=np.arange(60))
    chain = Chain(
        [("first", make_stage(method)), ("clean", make_stage("quality")), ("f", make_stage("anova"))]
    )
    chain.narrow(table, fspipe.Context())  # compiling leaves cycles of its own
    gc.disable()
    try:
        fold = table.take_rows(np.arange(50))
        chain.narrow(fold, fspipe.Context())
        values = weakref.ref(fold.values)
        del fold
        assert values() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("method", ["anova", "lasso", "variance", "null_importance"])
@pytest.mark.parametrize(
    "cut", [{"k": 13}, {"k": 12}, {"fraction": 1.0}, {"k": 13, "threshold": 0.5}, {"max_k": 13}]
)
def test_a_fold_keeps_what_the_final_fit_would(method, cut):
    table, stage = make_table(*load_wine(return_X_y=True)).changed(family=13), make_stage(method, **cut)
    in_a_fold, final = (stage.apply(table, fspipe.Context(final=final)).kept for final in (False, True))
    assert in_a_fold.tolist() == final.tolist()
