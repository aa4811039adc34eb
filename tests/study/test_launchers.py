"""Sweeps through Hydra's launchers and its Optuna sweeper."""

import json
import os
from unittest.mock import patch

import joblib
import pytest
import yaml

import fspipe
from fspipe.io.dataset import load_dataset
from fspipe.study.api import application

pytestmark = pytest.mark.usefixtures("blank_figures")

STUDY = ("data=wine", "pipeline=none", "significance.permutations=0", "evaluation.folds=3")
SCREEN = (*STUDY, "stages.screen.method=anova")
PLUGIN = '''
import json, os, pathlib
import numba, numpy as np, pyarrow, threadpoolctl
import fspipe

@fspipe.register("thread_counter")
class Counter(fspipe.RankingStage):
    """Writes down how many threads it could use."""

    def rank(self, table, run):
        pools = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
        counts = [run.n_jobs, numba.get_num_threads(), pyarrow.cpu_count(), *pools]
        pathlib.Path(f"threads-{os.getpid()}.json").write_text(json.dumps(counts))
        return np.arange(table.n_features)
'''


def needs(plugin):
    pytest.importorskip(f"hydra_plugins.hydra_{plugin}", reason=f"needs hydra-{plugin.replace('_', '-')}")


def test_the_parent_run_has_the_shared_settings_and_the_best_score(folder, tracked):
    results = fspipe.run(overrides=[*SCREEN, "-m", "stages.screen.k=1,6"])
    parent = tracked()[0].data
    assert (parent.params["stages.screen.method"], parent.params["evaluation.folds"]) == ("anova", "3")
    assert "stages.screen.k" not in parent.params
    assert parent.metrics["best_score"] == results[1].score > results[0].score
    assert (parent.metrics["n_finished"], parent.metrics["n_failed"]) == (2, 0)
    assert parent.tags["best"] == tracked()[2].info.run_name == "6 #1"


def test_jobs_share_a_table_only_if_they_read_it_alike(folder):
    swept = ["data.drop=[],[proline]", "evaluation.holdout=null,0.3", "keep=[ash],[]"]
    with patch("fspipe.study.prepare.load_dataset", wraps=load_dataset) as reading:
        results = fspipe.run(overrides=[*SCREEN, "stages.screen.k=2", "-m", *swept])
    assert reading.call_count == 1 + 4  # the first is the check before the sweep starts
    assert [result.n_features for result in results] == [13] * 4 + [12] * 4
    assert [result.holdout_score is None for result in results] == [True, True, False, False] * 2
    assert ["ash" in result.selected for result in results] == [True, False] * 4


@pytest.mark.slow
def test_submitit_jobs_get_the_plugin_and_only_their_share_of_threads(folder, tracked, monkeypatch):
    needs("submitit_launcher")
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    (folder / "counter.py").write_text(PLUGIN)
    counting = [*STUDY, "plugins=[counter.py]", "stages.s.method=thread_counter", "-m", "stages.s.k=2,4"]
    results = fspipe.run(overrides=[*counting, "hydra/launcher=submitit_local"])
    assert [len(result.selected) for result in results] == [2, 4]
    parent, *jobs = tracked()
    assert [(job.info.status, job.data.tags["mlflow.parentRunId"]) for job in jobs] == [
        ("FINISHED", parent.info.run_id)
    ] * 2
    counts = [max(json.loads(path.read_text())) for path in folder.glob("threads-*.json")]
    assert len(counts) == 2
    assert max(counts) <= max(1, joblib.cpu_count() // 2)


@pytest.mark.parametrize(
    ("overrides", "cores", "at_once"),
    [
        ("seed=range(20)", None, None),
        ("seed=range(20) hydra/launcher=joblib", 1, None),
        ("seed=range(2) hydra/launcher=joblib", 4, None),
        ("seed=range(20) hydra/launcher=joblib hydra.launcher.n_jobs=3", 2, None),
        ("seed=range(20) hydra/launcher=submitit_local", 1, 8),
        ("seed=range(2) hydra/launcher=submitit_local", 4, 8),
        ("seed=range(20) hydra/launcher=submitit_local hydra.launcher.cpus_per_task=4", 4, 2),
        ("seed=range(20) hydra/launcher=submitit_local hydra.sweeper.max_batch_size=2", 4, 2),
        ("seed=range(2) hydra/launcher=submitit_slurm", 1, None),
        ("seed=range(20) hydra/launcher=joblib hydra/sweeper=optuna hydra.sweeper.n_jobs=2", 4, None),
    ],
)
def test_eight_cores_are_shared_out(tmp_path, monkeypatch, overrides, cores, at_once):
    for word, plugin in (("submitit", "submitit_launcher"), ("optuna", "optuna_sweeper")):
        if word in overrides:
            needs(plugin)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 8)
    app = application(None, ["data=iris", "-m", *overrides.split()])
    with patch("hydra.core.plugins.Plugins.instantiate_sweeper") as sweeper:
        app.launch(print)
    given = sweeper.call_args.kwargs
    assert given["task_function"].cores == cores
    assert given["config"].hydra.sweeper.get("max_batch_size") == at_once


OPTUNA = """
defaults: [{override hydra/sweeper: optuna}, {override hydra/sweeper/sampler: random}]
hydra:
  mode: MULTIRUN
  sweeper:
    params: {stages.screen.k: "choice(1, -5, 6)"}
    sampler: {seed: 1}  # draws each value once
    n_trials: 3
"""


def test_optuna_looks_for_the_highest_score_and_survives_a_failed_trial(command, folder, tracked):
    needs("optuna_sweeper")
    (folder / "study.yaml").write_text(OPTUNA)
    done = command("study.yaml", *SCREEN)
    assert done.status == 1
    assert "Failed jobs" in done.err
    found = yaml.safe_load(next(folder.glob("runs/*/optimization_results.yaml")).read_text())
    parent, *jobs = tracked()
    assert found["best_params"] == {"stages.screen.k": 6}
    assert found["best_value"] == parent.data.metrics["best_score"]
    assert [job.info.status for job in jobs] == ["FINISHED"] * 2


def test_optuna_from_the_command_line(folder):
    needs("optuna_sweeper")
    search = ["hydra/sweeper=optuna", "hydra.sweeper.n_trials=3", "model.C=tag(log,interval(0.01,10))"]
    results = fspipe.run(overrides=[*SCREEN, "stages.screen.k=3", "-m", *search])
    assert len({result.config["model"]["C"] for result in results}) == 3


@patch.dict(os.environ)
@pytest.mark.parametrize("typed", [True, False])
def test_optuna_gets_its_storage_password_and_no_file_does(folder, monkeypatch, typed):
    needs("optuna_sweeper")
    import optuna

    uri, given, create = "postgresql://me:s3cret@db.invalid/trials", [], optuna.create_study
    monkeypatch.setattr(
        optuna, "create_study", lambda storage, **rest: given.append(storage) or create(**rest)
    )
    (folder / "s.yaml").write_text("seed: 0" if typed else f"hydra: {{sweeper: {{storage: '{uri}'}}}}")
    search = ["hydra/sweeper=optuna", "hydra.sweeper.n_trials=1", "stages.screen.k=choice(2,3)"]
    fspipe.run("s.yaml", [*SCREEN, "-m", *search, *[f"hydra.sweeper.storage={uri}"] * typed])
    assert given == [uri]
    assert not [
        path for path in folder.glob("runs/**/*") if path.is_file() and b"s3cret" in path.read_bytes()
    ]


def test_optuna_can_choose_the_method_of_a_new_stage(command):
    needs("optuna_sweeper")
    search = ["hydra/sweeper=optuna", "stages.s.method=choice(anova,kruskal)", "stages.s.k=2"]
    assert command("check", *STUDY, "-m", *search).status == 0
