"""What MLflow gets, how fspipe follows the user's own use of MLflow, and how runs are found again."""

import html
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest

import fspipe
from fspipe.tracking import records
from fspipe.tracking.log import Ticket, TrackedRun
from fspipe.tracking.lookup import finished_jobs
from fspipe.tracking.store import Store, sqlite_uri

pytestmark = pytest.mark.usefixtures("blank_figures")

TINY = ("data=iris", "pipeline=none", "evaluation.folds=0", "evaluation.baselines=[]", "n_jobs=1")


def experiments(runs, uri=None):
    with Store.at(uri, Path.cwd() / "runs").client() as client:
        return [client.get_experiment(run.info.experiment_id).name for run in runs]


def python(script, **variables):
    """In a process of its own, as MLflow's choices last as long as the process."""
    plain = {name: value for name, value in os.environ.items() if not name.startswith("MLFLOW")}
    command = [sys.executable, "-c", f"TINY = {TINY}\n{script}"]
    done = subprocess.run(command, capture_output=True, text=True, env=plain | variables)
    assert done.returncode == 0, done.stderr
    return done


# The user's own MLflow


def test_the_experiment_comes_from_the_setting_then_the_environment(folder, tracked, monkeypatch):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "team")
    fspipe.run(overrides=TINY)
    fspipe.run(overrides=[*TINY, "tracking.experiment=mine"])
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", tracked()[1].info.experiment_id)
    fspipe.run(overrides=TINY)
    assert experiments(tracked()) == ["team", "mine", "mine"]
    assert not (folder / "mlflow.db").exists()
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", "99")
    with pytest.raises(fspipe.UserError, match=r"MLFLOW_EXPERIMENT_ID is '99'.*Unset"):
        fspipe.run(overrides=TINY)


NOTEBOOK = """
import logging, os, mlflow, fspipe

def state():
    return dict(os.environ), [logging.getLogger(name).level for name in ("mlflow", "alembic", "urllib3")]

mlflow.set_experiment("notebook")
before = state()
fspipe.run(overrides=TINY)
assert {name: value for name, value in state()[0].items() if "MLFLOW" in name}.items() <= before[0].items()
assert state()[1] == before[1]
with mlflow.start_run(run_name="outer") as outer:
    fspipe.run(overrides=TINY)
    fspipe.run(overrides=[*TINY, "-m", "seed=1"])
    fspipe.run(overrides=[*TINY, "tracking.uri=sqlite:///runs/mlflow.db"])
    assert mlflow.active_run().info.run_id == outer.info.run_id
    assert mlflow.get_run(outer.info.run_id).info.status == "RUNNING"
"""


@pytest.mark.slow
def test_a_notebooks_experiment_and_active_run_are_followed_and_left_as_they_were(folder, tracked):
    shutil.copy("runs/mlflow.db", "mlflow.db")  # MLflow's own default store
    python(NOTEBOOK, MLFLOW_DISABLE_TELEMETRY="true")
    uri = sqlite_uri(folder / "mlflow.db")
    alone, outer, nested, sweep, job = tracked(uri)
    assert experiments([alone, outer, nested, sweep, job], uri) == ["notebook"] * 5
    parents = [run.data.tags.get("mlflow.parentRunId") for run in (alone, nested, sweep, job, *tracked())]
    assert parents == [None, outer.info.run_id, outer.info.run_id, sweep.info.run_id, None]
    assert experiments(tracked()) == ["notebook"]


def test_each_user_of_a_shared_database_keeps_their_artifacts(folder, tracked, monkeypatch, caplog):
    uri = sqlite_uri(Path(shutil.copy("runs/mlflow.db", folder / "shared.db")))
    for user in ("ann", "bob", "ann", "bob"):
        (folder / user).mkdir(exist_ok=True)
        monkeypatch.chdir(folder / user)
        result = fspipe.run(overrides=[*TINY, f"tracking.uri={uri}"])
        assert Path("runs/artifacts", result.run_id, "artifacts/summary.json").exists()
    assert experiments(tracked(uri), uri) == ["iris", "iris (2)"] * 2
    assert caplog.text.count("so runs from this folder go to 'iris (2)'") == 1


@pytest.mark.slow
def test_only_a_run_whose_process_is_gone_is_marked_killed(command, folder, tracked):
    start = """
import os, pathlib
from fspipe.tracking.log import Store, Ticket, TrackedRun
store = Store.at(None, pathlib.Path.cwd() / "runs")
TrackedRun.start(store, Ticket.issue(store, "dead", "other", ""))
os._exit(0)
"""
    store = Store.at(None, folder / "runs")
    alive = TrackedRun.start(store, Ticket.issue(store, "alive", "other", ""))
    python(start)
    assert [run.info.status for run in tracked()] == ["RUNNING", "RUNNING"]
    assert command(*TINY).status == 0
    assert [run.info.status for run in tracked()] == ["RUNNING", "KILLED", "FINISHED"]
    alive.abandon("FAILED")
    assert not list(folder.glob("runs/.running*"))


# What is logged


def noise(n_rows=200):
    rng = np.random.default_rng(0)
    return pd.DataFrame(rng.normal(size=(n_rows, 4))).add_prefix("x").assign(y=rng.integers(2, size=n_rows))


def logged(frame, tracked, *overrides):
    frame.to_csv("t.csv", index=False)
    study = ("data.path=t.csv", "data.target=y", "pipeline=none", "n_jobs=1", "stages.s.k=2")
    result = fspipe.run(overrides=[*study, "significance.permutations=39", *overrides])
    return result, tracked()[-1].data


def test_the_description_and_tags_carry_the_verdict(folder, tracked):
    frame = noise()
    result, failed = logged(frame, tracked, "stages.s.method=anova")
    assert result.p_value > 0.05
    assert failed.tags["verdict"] == "failed"
    assert "chance" in failed.tags["mlflow.note.content"].splitlines()[0]

    name = "<b>*[x](http://a.example)* _y_"
    _, leaky = logged(
        frame.assign(**{name: frame["y"] + frame["x0"] / 100}), tracked, "stages.s.method=anova"
    )
    text = leaky.tags["mlflow.note.content"]
    assert (leaky.tags["verdict"], leaky.tags["findings"]) == ("leak", "leak")
    assert "leak" in text.splitlines()[0]
    assert name in html.unescape(text)
    assert not any(
        markup in text for markup in ("<b>", "[x]", "://", "_y_", "\n    ")
    )  # the last does not wrap


def test_intervals_groups_importances_and_the_chosen_inner_score_are_metrics(folder, tracked):
    frame = noise().assign(shop=np.arange(200) // 4)
    frame = frame.assign(y=(frame["x0"] + frame["x1"] + frame["y"] > 0.5).astype(int))
    frame = frame.rename(columns={"x0": "a/b", "x1": "a%b"})
    settings = ("stages.s.method=backward", "data.group_by=shop", "evaluation.holdout=0.3")
    result, run = logged(frame, tracked, *settings)
    assert run.tags["verdict"] == "passed"
    assert [run.metrics[f"holdout_ci_{end}"] for end in ("low", "high")] == result.holdout_ci
    assert run.metrics["n_groups"] == 50
    assert run.metrics["stages.s.inner_score"] == result.stages[0]["inner_score"]
    curve = mlflow.MlflowClient(sqlite_uri(folder / "runs/mlflow.db")).get_metric_history(
        result.run_id, "stages.s.inner_score_by_size"
    )
    assert {2, 3, 4} <= {point.step for point in curve}
    selected = result.features[result.features["selected"]]
    assert list(selected["feature"]) == ["a/b", "a%b"]
    for prefix, column in {"importances.": "importance", "p_values.": "p_value"}.items():
        values = [value for key, value in run.metrics.items() if key.startswith(prefix)]
        assert sorted(values) == pytest.approx(sorted(selected[column]), rel=1e-9, abs=0)


@pytest.mark.parametrize("count", [0, 3, 400, 20_000])
@pytest.mark.parametrize("stem", ["x", 'é"\\', "long" * 2000])
def test_selected_is_json_at_any_length(count, stem):
    names = [f"{stem}{number}" for number in range(min(count, 1_000_000 // len(stem)))]
    tag = records.selected_tag(names)
    shown = json.loads(tag)
    assert len(tag.encode()) <= records.LONGEST_TAG
    if shown != names:
        assert shown[:-1] == names[: len(shown) - 1]
        assert shown[-1] == f"... and {len(names) - len(shown) + 1:,} more, in summary.json"


# Finding runs


@pytest.mark.parametrize("place", ["runs/deep/er", "outputs/today", "outside"])
def test_runs_are_found_under_any_folder(command, folder, tracked, tmp_path_factory, place):
    top = tmp_path_factory.mktemp("outside") if place == "outside" else folder / place
    assert command(*TINY, "-m", "seed=7").status == 0
    assert command(*TINY, f"hydra.run.dir={top}/one").status == 0
    assert fspipe.load("last").folder == top / "one"

    nested = (f"hydra.sweep.dir={top}/many", "hydra.sweep.subdir=seed/${seed}/job")
    assert command(*TINY, *nested, "-m", "seed=2,10").status == 0
    jobs = [top / "many/seed" / seed / "job" for seed in ("2", "10")]
    assert finished_jobs(top / "many") == jobs
    assert len(pd.read_csv(top / "many/comparison.csv")) == 2
    assert fspipe.load("last").folder == fspipe.load(tracked()[-1].info.run_id[:9]).folder == jobs[1]
    assert command("compare", "-o", "c.csv").status == 0
    assert list(pd.read_csv("c.csv")["seed"]) == [2, 10]

    Path("runs/mlflow.db").unlink()
    shutil.copy(next(tmp_path_factory.getbasetemp().glob("template*/mlflow.db")), "runs")
    assert "Uploaded 6 runs" in command("sync").out
    *_, sweep, first, second = tracked()
    assert [job.data.tags["mlflow.parentRunId"] for job in (first, second)] == [sweep.info.run_id] * 2


def test_a_sweep_in_the_working_directory_takes_no_other_run_for_its_job(command, folder):
    assert command(*TINY).status == command(*TINY, "hydra.sweep.dir=.", "-m", "seed=1,2").status == 0
    assert command(*TINY, "hydra.run.dir=later").status == 0
    assert finished_jobs(folder) == [folder / "0", folder / "1"]
    assert "Nothing to upload" in command("sync").out


def test_compare_takes_a_tolerance(command):
    sweep = ("data=wine", "pipeline=none", "stages.s.method=anova", "significance.permutations=0", "n_jobs=1")
    assert command(*sweep, "-m", "stages.s.k=1,8").status == 0
    for tolerance, size in ((0, 8), (1, 1)):
        assert command("compare", "--tolerance", tolerance, "-o", "c.csv").status == 0
        table = pd.read_csv("c.csv").fillna({"verdict": ""})
        assert list(table["n_selected"][table["verdict"].str.contains("recommended")]) == [size]


def test_a_run_with_a_damaged_key_is_refused(command):
    summary = fspipe.run(overrides=TINY).folder / "summary.json"
    content = json.loads(summary.read_text())
    summary.write_text(json.dumps(content | {"tracking": content["tracking"] | {"key": "it's/broken"}}))
    assert "damaged key" in command("sync").err
