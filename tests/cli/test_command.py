import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import yaml
from mlflow import MlflowClient

import fspipe
from fspipe.cli.screen import show_wide_table
from fspipe.tracking.store import sqlite_uri

QUICK = ("pipeline=none", "stages.screen.method=anova", "stages.screen.k=2", "significance.permutations=4")


def mlflow_runs(folder):
    client = MlflowClient(sqlite_uri(folder / "runs" / "mlflow.db"))
    return client, client.search_runs(
        [experiment.experiment_id for experiment in client.search_experiments()]
    )


def write_table(path, names=("signal", "noise", "other")):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(80, len(names))).round(3), columns=list(names))
    frame["y"] = np.where(frame[names[0]] + rng.normal(size=80) / 2 > 0, "yes", "no")
    frame.to_csv(path, index=False)


def test_wine_reaches_the_terminal_the_folder_and_mlflow(command, folder):
    done = command("data=wine")
    result = fspipe.load("last")
    assert done.status == 0
    assert result.score > 0.9
    assert result.p_value == 0.01
    assert all(
        text in done.out for text in (*result.selected, f"{result.score:.3f}", "all_features", "p = 0.01")
    )
    assert done.out.index("Selected") < done.out.index("Significance")

    files = {"features.csv", "folds.csv", "null_scores.csv", "coefficients.csv", "config.yaml", "report.html"}
    client, (run,) = mlflow_runs(folder)
    artifacts = {artifact.path for artifact in client.list_artifacts(run.info.run_id)}
    assert artifacts == files | {"summary.json", "sizes.csv", "stages", "figures"}
    assert {path.name for path in result.folder.iterdir()} == artifacts | {"predictions.parquet", "model"}
    assert (run.info.run_id, run.info.status) == (result.run_id, "FINISHED")
    assert run.data.params["model.name"] == "auto"
    assert result.model == "logistic"
    assert run.data.params["stages.clean.method"] == "quality"
    logged = [run.data.metrics[key] for key in ("score", "stability", "p_value", "n_selected")]
    assert logged == [result.score, result.stability, 0.01, len(result.selected)]
    assert run.inputs.dataset_inputs[0].dataset.digest == result.data_digest
    assert result.features.loc[~result.features["selected"], ["dropped_by", "reason"]].notna().all(axis=None)
    assert [path.name for path in folder.iterdir()] == ["runs"]


@pytest.mark.slow
def test_a_sweep_under_the_joblib_launcher_from_an_empty_folder(tmp_path):
    (tmp_path / "study.yaml").write_text(
        "data: wine\nmodel: {name: knn, n_neighbors: 7}\nsignificance: {permutations: 4}\n"
        "stages: {pick: {method: forward, floating: true, k: 3}}\n"
    )
    sweep = ["stages.pick.method=forward,anova,lasso", "-m", "model=logistic,lda", "hydra/launcher=joblib"]
    done = subprocess.run(
        [sys.executable, "-m", "fspipe", "study.yaml", *sweep], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    client, runs = mlflow_runs(tmp_path)
    (parent,) = [run for run in runs if "mlflow.parentRunId" not in run.data.tags]
    children = [run for run in runs if run.data.tags.get("mlflow.parentRunId") == parent.info.run_id]
    assert [run.info.status for run in runs] == ["FINISHED"] * 7
    assert (
        len({(run.data.params["stages.pick.method"], run.data.params["model.name"]) for run in children}) == 6
    )
    assert len({run.data.metrics["neg_log_loss"] for run in children}) == 6
    assert "dropped floating" in done.stdout
    assert "comparison.html" in [artifact.path for artifact in client.list_artifacts(parent.info.run_id)]


@pytest.mark.usefixtures("blank_figures")
def test_a_sweep_from_the_file_and_its_comparison(command, folder):
    (folder / "s.yaml").write_text(
        "data: iris\nhydra: {mode: MULTIRUN, sweeper: {params: {stages.screen.k: 'range(1,4)'}}}"
    )
    assert command("s.yaml", *QUICK[:2], QUICK[3]).status == 0
    assert command("compare", "-o", "c.csv", "-o", "c.html").status == 0
    assert sorted(pd.read_csv("c.csv")["stages.screen.k"]) == [1, 2, 3]


@pytest.mark.usefixtures("blank_figures")
def test_a_failing_job_does_not_stop_the_others(command, folder):
    done = command("data=iris", *QUICK, "-m", "model=linear,knn,lda")
    assert done.status == 1
    assert "'linear' is not for classification" in done.err
    assert len(list(folder.glob("runs/*/*/summary.json"))) == 2


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("data=wine evaluation.flods=3", "Did you mean 'folds'"),
        ("data=wine stages.clean.method=qualty", "Did you mean 'quality'"),
        ("data=wine stages.clean.max_row=5", "Did you mean 'max_rows'"),
        ("data=wine model=knn model.n_neighbours=3", "Did you mean 'n_neighbors'"),
        ("data=wine model=knn model.n_neighbors=-3", "n_neighbors"),
        ("data=wine metric=r2", "does not apply to classification"),
        ("data=wine keep=[alcohl]", "Did you mean 'alcohol'"),
        ("data=wine model=knn,lda", "Add -m"),
        ("data=wine hydra/launcher=nothing", "nothing"),
        ("data.path=table.csv data.target=sginal", "Did you mean 'signal'"),
        ("data.path=table.csv data.target=sginal -m seed=1,2", "Did you mean 'signal'"),
        ("data.path=absent.csv data.target=y", "absent.csv"),
        ("data.path=empty.csv data.target=y", "empty.csv"),
        ("data.path=header.csv data.target=y", "header.csv"),
        ("absent.yaml", "There is no file"),
        ("broken.yaml", "line 1"),
        ("table.csv", "data.path=table.csv"),
        ("run data=wine", "Leave out 'run'"),
        ("metods", "Did you mean 'methods'"),
        ("seed=1", "No data was given"),
        ("--cfg job sead=1", "Did you mean 'seed'"),
        ("--cfg job data=wine model=knn model.n_neighbours=3", "Did you mean 'n_neighbors'"),
        ("--cfg job -m stages.clean.max_row=5,6", "Did you mean 'max_rows'"),
        ("data=wine hydra.run.dir=${nowhere}", "nowhere"),
        ("init table.csv -t y data.drop=noise,other", "data.drop=[noise,other]"),
        ("rerun last", "no finished run"),
        ("apply abc123 table.csv -o out.csv", "No run id starts with"),
    ],
)
def test_mistakes_exit_2_with_one_message(command, folder, args, message):
    write_table("table.csv")
    for name, text in {"empty.csv": "", "header.csv": "a,b,y\n", "broken.yaml": "data: {a"}.items():
        (folder / name).write_text(text)
    done = command(*args.split())
    assert done.status == 2
    assert message in done.err
    assert len(done.err.splitlines()) == 1
    assert not [path for path in (folder / "runs").iterdir() if path.is_dir()]


def test_awkward_names_stay_text_and_come_back_exactly(command):
    names = ["=SUM(A1)", "'+x", "NA", "007", "${oops}", "[bold]x[/]", "<script>", "größe, (m²)"]
    write_table("t.csv", names)
    result = fspipe.run(overrides=["data.path=t.csv", "data.target=y", *QUICK, "stages.screen.k=8"])
    loaded = fspipe.load(result.run_id[:8])
    assert loaded.selected == loaded.features["feature"].tolist() == loaded.folds["selected"][0] == names
    assert (loaded.summary(), loaded.config) == (json.loads(json.dumps(result.summary())), result.config)
    np.testing.assert_array_equal(loaded.features["p_value"], result.features["p_value"])
    assert (result.folder / "features.csv").read_text().splitlines()[1].startswith("'=SUM(A1),")
    assert all(name in command("rerun", "last").out for name in names)


@pytest.mark.usefixtures("blank_figures")
def test_rerun_says_what_matched(command):
    write_table("t.csv")
    command("data.path=t.csv", "data.target=y", *QUICK)
    assert command("rerun", "last").out.count("matched") == 3
    pd.read_csv("t.csv")[5:].to_csv("t.csv", index=False)
    again = command("rerun", "last").out
    assert "values have changed" in again
    assert "differed: score" in again or "; score" in again


@pytest.mark.usefixtures("blank_figures")
def test_apply_keeps_the_selected_columns_as_typed(command, folder):
    write_table("t.csv")
    command("data.path=t.csv", "data.target=y", *QUICK, "stages.screen.k=1")
    (folder / "new.csv").write_text("noise,signal\n1,007\n2,1.50\n")
    assert command("apply", "last", "new.csv", "-o", "out.csv").status == 0
    assert (folder / "out.csv").read_text().split() == ["signal", "007", "1.50"]
    assert command("apply", "last", "new.csv", "-o", "new.csv").status == 2


@pytest.mark.usefixtures("blank_figures")
def test_a_run_loads_from_the_store_without_its_folder(command, folder):
    result = fspipe.run(overrides=["data=iris", *QUICK, "tracking.predictions=true"])
    result.folder.rename(folder / "gone")
    loaded = fspipe.load(result.run_id[:10])
    assert (loaded.score, loaded.folder, len(loaded.predictions)) == (result.score, None, 150)


def test_init_then_check_then_run(command, folder):
    write_table("my table.csv")
    assert command("init", "my table.csv", "--target", "Y").status == 0
    assert command("init", "my table.csv", "--target", "y").status == 2
    checked = command("check", "study.yaml", "significance.permutations=9")
    assert "51 fits" in checked.out
    assert not list(folder.glob("runs/*/summary.json"))
    features = fspipe.run("study.yaml", ["significance.permutations=9"]).features
    assert features.query("selected and p_adjusted < 0.05")["feature"].tolist() == ["signal"]


def test_cfg_job_shows_the_settings_that_would_run(command, folder):
    (folder / "s.yaml").write_text("data: wine\nmodel: {name: knn, n_neighbors: 3}")
    shown = yaml.safe_load(command("s.yaml", "--cfg", "job", "model=lda").out)
    assert (shown["model"], shown["evaluation"]["folds"]) == ({"name": "lda"}, 5)


def test_a_swept_method_can_add_a_stage_that_has_parameters(command):
    sweep = ("data=iris", "pipeline=none", "-m", "stages.s.method=anova,kruskal", "stages.s.k=2")
    assert "2 jobs" in command("check", *sweep).out
    assert yaml.safe_load(command(*sweep, "--cfg", "job").out)["stages"] == {"s": {"method": "anova", "k": 2}}


@pytest.mark.parametrize("name", ["rerun", "apply", "init"])
def test_overrides_are_not_called_required(command, capsys, name):
    with pytest.raises(SystemExit):
        command(name)
    assert "key=value" not in capsys.readouterr().err.partition("are required: ")[2]


def test_a_wide_table_is_cut_between_columns(capsys, monkeypatch):
    monkeypatch.setattr("fspipe.cli.screen._PIPED_WIDTH", 40)
    header, row = (
        ["Run", "search.method", "Score", "Stability", "Verdict"],
        ["0", "hill_climbing", "0.912", "0.75", "recommended"],
    )
    show_wide_table(header, [row])
    out = capsys.readouterr().out
    assert set(out.split()) == {*header, *row}
    assert out.count("Run") == 2
    assert max(map(len, out.splitlines())) <= 40


PLUGIN = '''
import numpy as np
from sklearn.ensemble import ExtraTreesClassifier
import fspipe

@fspipe.register("test_last")
class Last(fspipe.RankingStage):
    """Prefers late names."""
    def __init__(self, sign: int = 1):
        self.sign = sign
    def rank(self, table, run):
        return self.sign * np.arange(table.n_features)

fspipe.register_model("test_extra")(ExtraTreesClassifier)
'''


@pytest.mark.usefixtures("blank_figures")
def test_a_plugin_file_works_from_yaml_and_in_workers(command, folder, monkeypatch):
    monkeypatch.setattr("fspipe.runtime.executor._WORTH_WORKERS", 0.0)
    (folder / "sub").mkdir()
    (folder / "sub" / "mine.py").write_text(PLUGIN)
    (folder / "sub" / "s.yaml").write_text(
        "data: wine\nplugins: [mine.py]\nstages: {s: {method: test_last, sign: -1, k: 1}}\n"
        "model: {name: test_extra, n_estimators: 3}\nsignificance: {permutations: 4}\nn_jobs: 2"
    )
    assert fspipe.run("sub/s.yaml").selected == ["alcalinity_of_ash"]
    assert "sign" in command("methods", "test_last").out


@pytest.mark.usefixtures("blank_figures")
def test_a_target_estimator_from_the_command_line(folder):
    model = ["model._target_=lightgbm.LGBMClassifier", "model.n_estimators=10"]
    result = fspipe.run(overrides=["data=iris", *QUICK, *model])
    assert result.score > 0.85
    assert result.config["model"]["n_estimators"] == 10


def test_importing_and_help_load_nothing_heavy():
    heavy = {"mlflow", "hydra", "matplotlib", "numpy"}
    code = f"import sys, fspipe.cli.main as m; m.main([]); print({heavy} & set(sys.modules))"
    out = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "fspipe data=wine" in out
    assert out.endswith("set()\n")


def test_classes_may_be_fractions(command, folder):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(90, 3)), columns=list("abc"))
    frame.assign(dose=np.array([0.25, 0.5, 1.5])[np.digitize(frame["a"], [-0.4, 0.4])]).to_csv(
        "t.csv", index=False
    )
    study = ["data.path=t.csv", "data.target=dose", "data.task=classification", "significance.permutations=3"]
    done = command(*study, "-m", "model=logistic,lda")
    assert done.status == 0, done.err
    assert fspipe.load("last").classes == [0.25, 0.5, 1.5]
    assert "a" in fspipe.load("last").selected
