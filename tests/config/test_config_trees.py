"""A user's own config tree means what it means to Hydra."""

import subprocess
import sys
from pathlib import Path

import hydra
import pytest
import yaml
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf

import fspipe
from fspipe.config.composer import VERSION_BASE
from fspipe.config.documents import CONF, defaults, merged
from fspipe.config.settings import validate_settings
from fspipe.study.api import application

pytestmark = pytest.mark.usefixtures("blank_figures")

GLOBAL = "# @package _global_\n"
OPTIONS = {
    "model/knn.yaml": "name: knn\nn_neighbors: 11",
    "model/mine.yaml": "defaults: [knn]\nweights: distance",
    "data/drinks.yaml": "name: wine\ndrop: [hue]",
    "pipeline/short.yaml": GLOBAL + "stages: {s: {method: forward, k: 2}}",
    "stage/screen.yaml": "method: anova\nk: 4",
    "evaluation/quick.yaml": "folds: 2",
    "evaluation/held.yaml": "holdout: 0.25",
    "experiment/trial.yaml": GLOBAL + "defaults: [{override /model: mine}]\nseed: 7\nmodel: {p: 1}",
    "by_model/knn.yaml": GLOBAL + "seed: 3",
    "sizes/small.yaml": "k: 3",
    "base.yaml": "seed: 5\nmetric: accuracy",
}
USUAL = "{data: drinks}, {model: knn}, {pipeline: short}"
TINY = ("data=iris", "pipeline=none", "evaluation.folds=2", "significance.test=none", "n_jobs=1")
# The entries of the defaults list, the rest of the file, and the command line as plain Hydra needs it.
TREES = {
    "an option that shadows a shipped one": (f"{USUAL}, _self_", "", ""),
    "an option that extends another": (f"{USUAL}, _self_", "", "model=mine"),
    "shipped options": (f"{USUAL}, _self_", "", "model=lda pipeline=wide data=iris"),
    "_self_ last": (f"{USUAL}, _self_", "model: {n_neighbors: 2}", "model=mine"),
    "_self_ first": (f"_self_, {USUAL}", "model: {n_neighbors: 2, p: 1}", ""),
    "an included file": (f"{USUAL}, _self_, base", "seed: 1", ""),
    "optional": (f"{USUAL}, {{optional local: default}}, {{optional evaluation: quick}}, _self_", "", ""),
    "a package in the file": (f"{USUAL}, {{stage@stages.t: screen}}, {{model@stages.s.model: lda}}, _self_", "", ""),
    "a package that is changed": (f"{USUAL}, {{model@stages.s.model: lda}}, _self_", "", "model@stages.s.model=mine"),
    "a package that is added": (f"{USUAL}, _self_", "", "model=lda +model@stages.s.model=knn"),
    "a deleted group": (f"{USUAL}, {{evaluation: quick}}, _self_", "", "~evaluation ~model"),
    "a deleted value": (f"{USUAL}, _self_", "", "~model.n_neighbors=11 ~data.drop"),
    "an experiment": (f"_self_, {USUAL}, {{experiment: null}}", "", "experiment=trial"),
    "an added experiment": (f"{USUAL}, _self_", "seed: 1", "+experiment=trial model.p=2"),
    "several options": (f"{USUAL}, {{evaluation: [quick, held]}}, _self_", "", ""),
    "a mandatory group": ("{data: '???'}, {pipeline: short}, _self_", "", "data=drinks"),
    "an interpolated choice": (f"{USUAL}, {{by_model: '${{model}}'}}, _self_", "", ""),
    "a group of plain values": (f"{USUAL}, {{sizes: small}}, _self_", "stages: {s: {k: '${sizes.k}'}}", "sizes.k=5"),
    "the hydra resolver": (
        f"{USUAL}, _self_",
        "tracking: {experiment: '${hydra:runtime.choices.model}-${hydra:job.config_name}'}",
        "model=mine",
    ),
    "values": (f"{USUAL}, _self_", "", "data.drop.0=ash +stages.s.floating=true model={n_neighbors:4}"),
}  # fmt: skip


@pytest.fixture
def conf(folder):
    for name, text in OPTIONS.items():
        (folder / "conf" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "conf" / name).write_text(text)
    (folder / "conf" / "main.yaml").write_text(f"defaults: [{USUAL}, _self_]")
    return folder / "conf"


def settings(study, *arguments):
    source = application(study, arguments).source
    return source.job(source.overrides).settings


def plain_hydra(conf, overrides):
    """What Hydra composes with the shipped options last on its search path, over fspipe's defaults."""
    with hydra.initialize_config_dir(str(conf), **VERSION_BASE):
        config = hydra.compose("main", [*overrides, f"hydra.searchpath=['file://{CONF}']"], True)
    HydraConfig.instance().set_config(config)
    try:
        own = OmegaConf.masked_copy(config, [key for key in config if key != "hydra"])
        values = OmegaConf.to_container(own, resolve=True)
    finally:
        HydraConfig.instance().cfg = None
    values.pop("sizes", None)
    return validate_settings(merged(defaults(), values))


@pytest.mark.parametrize("tree", TREES)
def test_the_settings_are_those_that_hydra_composes(conf, tree):
    entries, rest, line = TREES[tree]
    (conf / "main.yaml").write_text(f"defaults: [{entries}]\n{rest}")
    expected = plain_hydra(conf, line.split())
    assert settings(None, "--config-dir", "conf", "--config-name", "main", *line.split()) == expected
    assert settings("conf/main.yaml", *line.replace("+", "").split()) == expected


def test_nothing_imports_hydras_internals():
    sources = Path(fspipe.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if "hydra._internal" in path.read_text(encoding="utf-8")] == []


def test_a_mandatory_group_must_be_chosen():
    with pytest.raises(fspipe.UserError, match="You must specify 'model'"):
        settings({"defaults": [{"model": "???"}], "data": "wine"})


def test_every_way_to_name_the_tree(conf, folder):
    (folder / "study.yaml").write_text("data: drinks")
    (folder / "other").mkdir()
    (folder / "other" / "s.yml").write_text(f"data: drinks\nhydra: {{searchpath: ['file://{conf}']}}")
    (conf / "config.yaml").write_text("data: drinks")
    with pytest.raises(fspipe.UserError, match="Add --config-dir conf"):
        settings(None, "data=wine", "model=mine")
    ways = [
        ("study.yaml",),
        ("other/s.yml",),
        (None, "-cp", "conf"),
        (None, "-cd", "conf"),
        (None, "-cn", "main.yaml"),
    ]
    for way in [*ways, (None, "data=drinks", "hydra.searchpath=[conf]")]:
        found = settings(*way, "model=mine")
        assert (found.data.drop, found.model["n_neighbors"]) == (["hue"], 11)


def test_a_stages_model_is_not_the_runs(conf):
    found = settings(
        None, "data=wine", "model=lda", "model@stages.search.model=knn", "stages.search.model.p=1"
    )
    assert (found.model, found.stages["search"]["model"]) == ({"name": "lda"}, {"name": "knn", "p": 1})
    assert found.stages["search"]["method"] == settings(None, "data=wine").stages["search"]["method"]
    study = {"data": "wine", "stages": {"s": {"method": "forward", "model": "knn"}}}
    assert settings(study, "stages.s.model.p=1").stages["s"]["model"] == {"name": "knn", "p": 1}
    study["stages"]["s"]["model"] = {"name": "knn", "p": 1}
    assert settings(study, "model@stages.s.model=lda").stages["s"]["model"] == {"name": "lda"}


@pytest.mark.parametrize("own", ["{n_neighbors: 3}", "{name: knn, n_neighbors: 3}"])
def test_the_command_line_wins_over_the_files_own_model(conf, own):
    (conf / "main.yaml").write_text(f"defaults: [{USUAL}, _self_]\nmodel: {own}")
    assert settings("conf/main.yaml", "model=lda").model == {"name": "lda"}


def test_an_experiment_may_override_a_group_that_no_file_declares(conf):
    (conf / "main.yaml").write_text("data: wine\nmodel: {name: logistic, C: 2}")
    expected = {"name": "knn", "n_neighbors": 11, "weights": "distance", "p": 1}
    assert settings("conf/main.yaml", "experiment=trial").model == expected


def test_an_options_path_is_relative_to_its_file_and_a_plain_folder_is_no_group(conf):
    (conf / "data" / "own.yaml").write_text("path: ../../t.csv\ntarget: y")
    (conf / "cache").mkdir()
    found = settings("conf/main.yaml", "data=own", "cache=false")
    assert (found.data.path, found.cache) == (str(conf.parent / "t.csv"), False)


@pytest.mark.slow
def test_hydras_flags(conf, command, monkeypatch):
    tree = ("-cd", "conf", "-cn", "main", "model=mine", "model.p=1")
    assert yaml.safe_load(command(*tree, "--cfg", "job", "-p", "model").out)["p"] == 1
    assert (
        yaml.safe_load(command(*tree, "--cfg", "hydra").out)["hydra"]["runtime"]["choices"]["model"] == "mine"
    )
    for flags, line, expected in [
        ((*tree, "--info", "defaults"), "", "model/mine"),
        (("--hydra-help",), "", "hydra/launcher: basic"),
        (("-sc", "install=bash"), "fspipe ", "hydra_bash_completion fspipe"),
        (("-sc", "query=bash"), "fspipe conf/main.yaml model=m", "model=mine"),
        (("-sc", "query=bash"), "fspipe data=wine stages.scr", "stages.screen."),
    ]:
        monkeypatch.setenv("COMP_LINE", line)
        done = subprocess.run([sys.executable, "-m", "fspipe", *flags], capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        assert expected in done.stdout


CALLBACK = """
from hydra.experimental.callback import Callback

class Recorder(Callback):
    pass

for event in [name for name in vars(Callback) if name.startswith("on_") and "compose" not in name]:
    setattr(Recorder, event, lambda self, config, event=event, **_: print("event", event))
"""


def test_nested_folders_callbacks_and_the_jobs_own_number(command, folder, monkeypatch, request):
    (folder / "recorder.py").write_text(CALLBACK)
    monkeypatch.syspath_prepend(folder)
    # Left imported, it would count as freshly edited code in the cache keys of later tests.
    request.addfinalizer(lambda: sys.modules.pop("recorder", None))
    line = (*TINY, "+hydra.callbacks.a._target_=recorder.Recorder")
    places = ("hydra.sweep.dir=out/${hydra:job.name}", "hydra.sweep.subdir=${model.name}/${hydra.job.num}")
    done = command(*line, *places, "seed=${hydra:job.num}", "-m", "model=lda,linear,knn")
    assert "Failed jobs: linear/1." in done.err
    assert fspipe.load("out/fspipe/knn/2").config["seed"] == 2
    assert len((folder / "out/fspipe/comparison.csv").read_text().splitlines()) == 3
    events = [text.split("_", 1)[1] for text in done.out.splitlines() if text.startswith("event")]
    assert events == ["multirun_start", *["job_start", "job_end"] * 3, "multirun_end"]
    done = command(*line, "hydra.run.dir=a/${data.name}/b", "tracking.experiment=${hydra:runtime.output_dir}")
    assert fspipe.load("a/iris/b").config["tracking"]["experiment"] == str(folder / "a/iris/b")
    assert all(f"on_{event}" in done.out for event in ("run_start", "run_end"))


def test_a_job_that_cannot_be_composed_fails_alone(command, folder):
    done = command(*TINY, "-m", "data=iris,irsi")
    assert (done.status, len(list(folder.glob("runs/*/*/summary.json")))) == (1, 1)
    assert "Did you mean 'iris'" in next(folder.glob("runs/*/1/error.txt")).read_text()
    assert "1 of 2 jobs failed: 1 (data=irsi)." in next(folder.glob("runs/*/comparison.html")).read_text()


def test_a_caller_that_uses_hydra_keeps_its_own(conf):
    with hydra.initialize_config_dir(str(conf), **VERSION_BASE):
        assert settings(hydra.compose("main")).model["n_neighbors"] == 11
        assert hydra.compose("base").seed == 5
    assert not GlobalHydra.instance().is_initialized()
