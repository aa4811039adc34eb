"""The experiments and pipelines that ship in conf/."""

import numpy as np
import pandas as pd
import pytest

import fspipe
from fspipe.config.documents import preset
from fspipe.config.source import Source
from fspipe.data.ingest import make_table
from fspipe.evaluation.nested.study import run_plan
from fspipe.evaluation.plan import make_plan
from fspipe.evaluation.protocol import Protocol
from fspipe.evaluation.significance.tests import choose_test
from fspipe.runtime.executor import Executor
from fspipe.runtime.progress import Progress
from fspipe.stages.catalog import build_stage
from fspipe.study.prepare import prepare

FIVE = ["alcohol", "flavanoids", "color_intensity", "hue", "proline"]
NO_TEST = "significance.test=none"


def study(*overrides):
    source = Source.read(None, overrides)
    return run_plan(prepare(source.job(source.overrides), Progress()).plan, Executor())


def test_wine_forward():
    result = study("experiment=wine_forward")
    assert result.selected == FIVE
    scores = result.stage_tables["search.path"]["inner_score"][-4:]
    np.testing.assert_allclose(scores, [0.914778, 0.950246, 0.978571, 0.992857], atol=5e-7)
    assert (result.score, result.baselines["all_features"]) == pytest.approx((0.9722, 0.9444), abs=5e-5)


def test_wine_exhaustive():
    result = study("experiment=wine_exhaustive")
    assert result.selected == FIVE
    assert result.stages[0]["inner_score"] == pytest.approx(0.992857, abs=5e-7)


def test_wine_rfe_lasso_and_forest():
    assert study("experiment=wine_rfe", NO_TEST).selected == FIVE
    dropped = study("experiment=wine_lasso", NO_TEST).features.query("not selected")["feature"]
    assert dropped.tolist() == ["total_phenols", "nonflavanoid_phenols", "proanthocyanins"]
    top = ["alcohol", "flavanoids", "color_intensity", "od280/od315_of_diluted_wines", "proline"]
    assert study("experiment=wine_forest", NO_TEST).selected == top


def test_wine_permutation():
    leading = study("experiment=wine_permutation", NO_TEST).features.nlargest(3, "importance")
    assert set(leading["feature"]) == {"color_intensity", "proline", "flavanoids"}


def test_iris():
    assert study("experiment=iris_permutation").p_value == 1 / 101
    assert study("experiment=iris_holdout", NO_TEST).score == pytest.approx(0.9667, abs=5e-5)
    scores = study("experiment=iris_anova", NO_TEST).stage_tables["screen"]["stage_score"]
    np.testing.assert_allclose(scores, [119.26, 49.16, 1180.16, 960.01], atol=5e-3)


def test_four_steps():
    result = study("experiment=four_steps", NO_TEST)
    assert result.n_features == 20
    assert set(result.features["dropped_by"].dropna()) == {"collinear", "embed"}
    assert result.score > 0.98


def test_an_example_sweep(folder):
    results = fspipe.run(overrides=["experiment=sweep_size", "stages.search.k=1,3", NO_TEST])
    assert [len(result.selected) for result in results] == [1, 3]


@pytest.mark.parametrize("pipeline", ["default", "fast", "wide", "nonlinear", "all_relevant"])
@pytest.mark.parametrize("design", ["data.group_by=g data.weights=w", "data.time=t keep=[noise]"])
def test_pipelines_serve_every_design(pipeline, design, tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(240, 3)), columns=["signal", "noise", "gappy"])
    frame = frame.assign(kind=rng.choice(list("abc"), 240), g=np.arange(240) // 4, w=rng.uniform(1, 2, 240))
    frame["y"], frame["t"] = frame["signal"] + rng.normal(size=240) / 2 > 0, np.arange(240)
    frame.mask(frame[["gappy"]].reindex_like(frame).astype(float) > 1).to_csv(tmp_path / "t.csv", index=False)
    grouped = "feature_groups.pair=[gappy,kind]"
    overrides = [f"data.path={tmp_path / 't.csv'}", "data.target=y", "evaluation.folds=2", grouped, NO_TEST]
    result = study(*overrides, f"pipeline={pipeline}", *design.split())
    assert "signal" in result.selected
    assert result.score > 0.8


def test_the_nonlinear_pipeline_finds_what_the_default_says_it_missed(data_dir):
    gametes = (
        f"data.path={data_dir / 'gametes_2way.csv'}",
        "data.target=class",
        "evaluation.folds=2",
        NO_TEST,
    )
    assert "non-linear" in study(*gametes, "model=logistic").findings[-1]["message"]
    result = study(*gametes, "pipeline=nonlinear")
    assert (result.selected, result.model) == (["P1", "P2"], "random_forest")
    assert study(*gametes, "pipeline=nonlinear", "model=tree", "evaluation.folds=0").model == "tree"
    assert not study("data=diabetes", NO_TEST).findings
    hald = study(f"data.path={data_dir / 'hald_cement.csv'}", "data.target=y", NO_TEST)
    assert [finding["kind"] for finding in hald.findings] == ["too_small"]


def test_all_relevant_keeps_redundant_features():
    selected = study("data=synthetic", "pipeline=all_relevant", "evaluation.folds=0").selected
    assert sum(name.startswith("redundant") for name in selected) == 3
    assert sum(name.startswith("noise") for name in selected) <= 1


def test_titanics_identifiers_go_with_reasons(data_dir):
    features = study(f"data.path={data_dir / 'titanic.csv'}", "data.target=Survived", NO_TEST).features
    gone = features.set_index("feature").loc[["PassengerId", "Name", "Ticket"]]
    assert (gone["dropped_by"] == "clean").all()
    assert gone["reason"].str.len().min() > 20


def test_the_default_keeps_a_pair_that_helps_only_together():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 30))
    y = 3 * X[:, 0] + X[:, 1:4] @ [0.2, 0.2, 0.2] + X[:, 5] + rng.normal(size=2000) / 3
    X[:, 4] = 6 * X[:, 6] + X[:, 5] / 2
    X[:, 5] = 6 * X[:, 6] - X[:, 5] / 2
    assert {0, 4, 5} <= set(fspipe.make_stage("prune").fit(X, y).get_support(indices=True))


@pytest.mark.parametrize(
    ("shape", "settings", "test"),
    [
        ((5000, 100), {}, "refit"),  # the gate finds nothing in a permuted target
        ((5000, 100), {"keep": [0]}, "frozen"),
        ((2000, 3000), {}, "refit"),
        ((100, 3000), {}, "refit"),
    ],
)
def test_the_default_refits_for_its_p_value_unless_that_is_costly(shape, settings, test):
    rng = np.random.default_rng(0)
    settings_of = preset("pipeline", "default")["stages"]
    stages = [(label, build_stage(stage, label)) for label, stage in settings_of.items() if stage]
    table = make_table(rng.normal(size=shape), rng.integers(2, size=shape[0]))
    plan = make_plan(fspipe.Chain(stages, **settings), table, Protocol(), fspipe.Context())
    assert choose_test(plan).test == test


def test_the_gate_lets_through_as_many_as_the_search_is_asked_for():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 30))
    chain = fspipe.make_chain(k=6).fit(X, X[:, 0] + rng.normal(size=200))
    assert chain.get_support().sum() == 6
    assert "6 asked for" in chain.notes_[0]


def test_a_penalised_model_can_go_before_the_search():
    result = study("data=diabetes", "stages.embed.method=lasso", "evaluation.folds=0")
    assert [stage["label"] for stage in result.stages] == ["clean", "gate", "screen", "embed", "search"]
