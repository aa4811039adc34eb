"""Several validation files, files that lack features, and files that must not change the study."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import fspipe
from fspipe.config.source import Source
from fspipe.evaluation.nested.study import run_plan
from fspipe.io.settings import DataSettings
from fspipe.runtime.errors import UserError
from fspipe.runtime.executor import Executor
from fspipe.runtime.progress import Progress
from fspipe.study.prepare import prepare

STUDY = {
    "stages": {"clean": {"method": "quality"}, "screen": {"method": "anova", "k": 2}},
    "model": {"name": "logistic"},
    "evaluation": {"folds": 3},
    "significance": {"test": "none"},
    "n_jobs": 1,
}


def cohort(seed, rows=150):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 4)), columns=["a", "b", "c", "d"])
    frame = frame.assign(flag=rng.random(rows) < 0.5, town=rng.choice(["x", "y", "z"], rows))
    return frame.assign(y=np.where(frame["a"] + frame["b"] + rng.normal(size=rows) > 0.6, "ill", "well"))


@pytest.fixture
def study(tmp_path):
    def run(train, files, data=None, **settings):
        for name, frame in (files | {"train": train}).items():
            frame.to_csv(tmp_path / f"{name}.csv", index=False)
        paths = {name: str(tmp_path / f"{name}.csv") for name in files}
        about = {"path": str(tmp_path / "train.csv"), "target": "y", "test_path": paths or None}
        prepared = prepare(Source(STUDY | settings | {"data": about | (data or {})}, []).job([]), Progress())
        return prepared.complete(run_plan(prepared.plan, Executor()))

    return run


def test_files_are_named():
    def names(paths):
        return list(DataSettings(test_path=paths).test_files)

    assert names("in/a.csv") == ["a.csv"]
    assert names(["a.csv", "in/b.csv"]) == ["a.csv", "b.csv"]
    assert names(["x/a.csv", "y/a.csv"]) == ["a.csv (1)", "a.csv (2)"]
    assert names({2024: "a.csv"}) == ["2024"]


def test_each_file_is_scored_as_it_would_be_alone(study):
    files = {"north": cohort(1), "south": cohort(2, 300).eval("a = a + 2")}
    result = study(cohort(0), files)
    for name, frame in files.items():
        alone, found = study(cohort(0), {name: frame}), result.validation[name]
        rows = result.predictions[result.predictions["file"] == name]
        assert found["n_rows"] == len(rows) == len(frame)
        assert found["score"] == pytest.approx(roc_auc_score(rows["y"] == "ill", rows["proba_ill"]))
        assert found["ci"] == pytest.approx(alone.holdout_ci)
        assert found["baselines"] == pytest.approx(alone.holdout_baselines)
    shifts = [found for found in result.findings if found["kind"] == "shift"]
    assert [(found["features"], "south" in found["message"]) for found in shifts] == [(["a"], True)]


@pytest.mark.parametrize("folds", [3, 0])
def test_a_file_needs_only_the_selected_features(study, folds):
    settings = {"evaluation": {"folds": folds}, "significance": {"test": "none" if folds else "auto"}}
    result = study(cohort(0), {"whole": cohort(1), "short": cohort(1)[["y", "b", "a"]]}, **settings)
    whole, short = result.validation.values()
    assert short["score"] == whole["score"]
    assert list(short["baselines"]) == list(result.holdout_baselines) == ["dummy"]
    assert ("all_features" in whole["baselines"]) == bool(folds)
    assert ("all_features" in result.baselines) == (result.sizes is not None) == bool(folds)
    assert result.test == (None if folds else "frozen")
    assert any("short lacks 4 features" in note and "all_features" in note for note in result.notes)
    with pytest.raises(UserError, match="short lacks 'b', which the selected model uses"):
        study(cohort(0), {"short": cohort(1).drop(columns="b")}, **settings)


def test_a_file_of_no_use_is_refused_at_once(study):
    with pytest.raises(UserError, match="short lacks 'c', which keep"):
        study(cohort(0), {"short": cohort(1).drop(columns="c")}, keep=["c"])
    with pytest.raises(UserError, match=r"cases has .* only one value of the target"):
        study(cohort(0), {"all": cohort(1), "cases": cohort(2).query("y == 'ill'")})


@pytest.mark.parametrize("repeats", [1, 3])
def test_a_file_changes_nothing_that_the_training_rows_decide(study, repeats):
    train = cohort(0, 60).loc[lambda frame: frame.index.repeat(repeats)]
    train = train.assign(w=2.0, street=[f"s{row % 45}" for row in range(len(train))])
    # Mostly of the rarer class, full of copies, with lighter weights and many new levels.
    other = cohort(1, 400).sort_values("y")[:200].loc[lambda frame: frame.index.repeat(4 - repeats)]
    other = other.assign(w=0.37, street="s1" if repeats == 1 else [f"t{row}" for row in range(len(other))])
    alone, beside = (study(train, files, {"weights": "w"}) for files in ({}, {"other": other}))
    assert (beside.positive, beside.folds_digest, beside.score) == (
        alone.positive,
        alone.folds_digest,
        alone.score,
    )
    pd.testing.assert_frame_equal(beside.features, alone.features)


def test_scores_reach_the_terminal_the_summary_mlflow_and_the_report(command, folder, tracked):
    for seed, name in enumerate(["train", "north", "south"]):
        cohort(seed).to_csv(f"{name}.csv", index=False)
    quick = ["pipeline=none", "model=logistic", "evaluation.folds=2", "significance.test=none", "n_jobs=1"]
    done = command("data.path=train.csv", "data.target=y", "data.test_path=[north.csv,south.csv]", *quick)
    assert done.status == 0, done.err
    run = tracked()[0]
    result = fspipe.load(run.info.run_id)
    score = result.validation["south.csv"]["score"]
    assert run.data.metrics["validation.south.csv.score"] == score
    assert (
        json.loads(next(folder.glob("runs/**/summary.json")).read_text())["validation"] == result.validation
    )
    assert "south.csv" in done.out
    assert "Each validation file" in next(folder.glob("runs/**/report.html")).read_text()
