"""Someone else's run starts no code, and reaches no store, without consent."""

import io
import json
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest
import yaml
from omegaconf import OmegaConf

import fspipe
from fspipe.config.documents import literal
from fspipe.tracking.store import sqlite_uri

pytestmark = pytest.mark.usefixtures("blank_figures")

TINY = ("data=iris", "pipeline=none", "evaluation.folds=2", "significance.test=none", "n_jobs=1")
MARKER = (
    "from pathlib import Path\nfrom sklearn.naive_bayes import GaussianNB as Model\nPath('ran').touch()\n"
)
MODEL = {"_target_": "marker_module.Model"}


@pytest.fixture(autouse=True)
def user(folder, monkeypatch):
    """A user who has made no run, and a module that leaves the file ``ran`` when it is imported."""
    monkeypatch.setenv("XDG_STATE_HOME", str(folder / "state"))
    monkeypatch.syspath_prepend(folder)
    Path("marker_module.py").write_text(MARKER)
    yield
    sys.modules.pop("marker_module", None)


@pytest.fixture(autouse=True)
def plugins_are_forgotten(monkeypatch):
    monkeypatch.setattr("fspipe.runtime.registry._LOADED", {})


@pytest.fixture
def other_store(folder, empty_store):
    return sqlite_uri(Path(shutil.copy(empty_store, folder / "other.db")))


def received(store=None, **changes):
    """Someone else's folder, copied in among the user's own."""
    run = shutil.copytree(Path(__file__).parents[1] / "stored" / "format_1", Path("runs/theirs").absolute())
    summary = json.loads((run / "summary.json").read_text())
    summary["tracking"]["uri"] = store
    (run / "summary.json").write_text(json.dumps(summary))
    quick = {"stages": {}, "significance": {"test": "none"}, "n_jobs": 1}
    return edited(run, **quick | changes)


def edited(run, **changes):
    config = yaml.safe_load((run / "config.yaml").read_text())
    (run / "config.yaml").write_text(yaml.safe_dump(config | changes, sort_keys=False))
    return run


def answer(monkeypatch, text):
    monkeypatch.setattr("sys.stdin", io.StringIO(text))
    for stream in (sys.stdin, sys.stderr):
        monkeypatch.setattr(stream, "isatty", lambda: True)


@pytest.mark.parametrize(
    "changes",
    [
        {"plugins": ["marker_module.py"]},
        {"plugins": "marker_module"},
        {"model": MODEL},
        {"model": {"name": "logistic", "class_weight": [[MODEL]]}},
        {"stages": {"s": {"method": "vote", "stages": {"a": {"method": "forward", "model": MODEL}}}}},
    ],
)
def test_code_is_not_even_imported_without_consent(command, tracked, changes):
    run = received(**changes)
    done = command("rerun", run)
    assert done.status == 2
    assert all(text in done.err for text in ("marker_module", "--trust"))
    Path("new.csv").write_text(",".join(fspipe.load(run).selected) + "\n1,2,3\n")
    for others in (("apply", run, "new.csv", "-o", "out.csv"), ("compare", run), ("sync",)):
        assert command(*others).status == 0
    shutil.rmtree(run)
    assert "--trust" in command("rerun", tracked()[0].info.run_id).err
    assert not Path("ran").exists()


def test_consent_by_option_lasts_for_the_new_run_only(command):
    run = received(plugins=["marker_module.py"])
    assert command("rerun", run, "--trust").status == 0
    assert Path("ran").exists()
    assert command("rerun", "last").status == 0
    assert command("rerun", run).status == 2


@pytest.mark.parametrize(("text", "agrees"), [("y\n", True), ("\n", False), ("no\n", False), ("", False)])
def test_consent_at_a_terminal(command, monkeypatch, text, agrees):
    run = received(model=MODEL)
    answer(monkeypatch, text)
    done = command("rerun", run)
    assert "[y/N]" in done.err
    assert (done.status, Path("ran").exists()) == (0 if agrees else 2, agrees)


def test_what_is_overridden_needs_no_consent(command):
    run = received(model=MODEL, plugins=["marker_module.py"])
    assert command("rerun", run, "plugins=[]").status == 2
    assert "--trust" in command("rerun", run, "plugins=[]", "model.name=lda").err
    assert command("rerun", run, "plugins=[]", "model=lda").status == 0
    assert not Path("ran").exists()


def test_a_store_or_a_cluster_needs_consent(command, tracked, other_store, monkeypatch):
    run = received(other_store, tracking={"uri": other_store}, executor={"address": "inproc://nowhere"})
    assert all(text in command("rerun", run).err for text in (other_store, "inproc://nowhere", "--trust"))
    edited(run, executor={"address": None})
    assert command("rerun", run).status == 2
    assert command("rerun", run, "tracking.uri=null").status == 0
    assert command("rerun", run, "--uri", sqlite_uri(Path("runs/mlflow.db").absolute())).status == 0
    assert tracked(other_store) == []
    monkeypatch.setenv("MLFLOW_TRACKING_URI", other_store)
    assert command("rerun", run).status == 0
    assert len(tracked(other_store)) == 1


def test_sync_follows_only_the_stores_that_the_user_chose(command, tracked, other_store, empty_store):
    assert command(*TINY, f"tracking.uri={other_store}", "-m", "seed=1").status == 0
    shutil.copy(empty_store, "other.db")
    run = received(other_store)
    done = command("sync")
    assert (done.status, len(tracked(other_store))) == (1, 2)
    assert all(text in done.err for text in ("theirs", other_store, "--trust"))
    shutil.move(run, next(Path("runs").glob("*/sweep.json")).with_name("1"))
    assert (command("sync").status, len(tracked(other_store))) == (1, 2)
    assert (command("sync", "--trust").status, len(tracked(other_store))) == (0, 3)


def test_the_users_own_run_needs_no_consent_until_it_is_changed(command, folder, monkeypatch):
    own = ("model._target_=sklearn.linear_model.RidgeClassifier", "model.tol=1e-5")
    assert command(*TINY, *own).status == 0
    run = shutil.move(fspipe.load("last").folder, folder / "moved")
    assert command("rerun", run).status == 0
    with monkeypatch.context() as another:
        another.setenv("XDG_STATE_HOME", str(folder / "another"))
        assert "--trust" in command("rerun", run).err
    assert "--trust" in command("rerun", edited(run, plugins=["marker_module.py"])).err
    assert not Path("ran").exists()


def test_a_home_that_cannot_be_written(command, folder, monkeypatch):
    monkeypatch.delenv("XDG_STATE_HOME")
    monkeypatch.setenv("HOME", str(folder / "marker_module.py"))
    assert command(*TINY, "plugins=[marker_module.py]").status == 0
    assert "--trust" in command("rerun", "last").err


@pytest.mark.parametrize("backslashes", range(5))
def test_a_stored_config_is_never_interpolated(command, monkeypatch, backslashes):
    monkeypatch.setenv("MARKER", "from the environment")
    text = "\\" * backslashes + "${oc.env:MARKER}"
    assert OmegaConf.create({"key": literal(text)}).key == text
    run = received(tracking={"uri": None, "experiment": text})
    stored = fspipe.load(run).config["tracking"]["experiment"]
    assert command("rerun", run).status == 0
    assert fspipe.load("last").config["tracking"]["experiment"] == stored
    assert stored.endswith("${oc.env:MARKER}")


def test_hydras_settings_in_a_stored_config_are_ignored(command):
    run = received(hydra={"callbacks": {"a": MODEL}, "run": {"dir": "elsewhere"}}, defaults=["nothing"])
    assert command("rerun", run).status == 0
    assert not Path("ran").exists()
    assert not Path("elsewhere").exists()


def test_a_key_given_as_bytes_is_refused(command):
    assert "damaged" in command("rerun", received(model={b"_target_": MODEL["_target_"]})).err
    assert not Path("ran").exists()


@pytest.mark.parametrize("link", [".summary.json.partial", "stages/notes.txt", "report.html"])
def test_sync_neither_reads_nor_writes_through_a_link(command, folder, tracked, link):
    mine = folder / "mine.txt"
    mine.write_text("mine")
    (received() / link).symlink_to(mine)
    assert "is a link" in command("sync").err
    assert (tracked(), mine.read_text()) == ([], "mine")


def test_a_received_database_cannot_send_files_elsewhere(command):
    with closing(sqlite3.connect("runs/mlflow.db")) as database, database:
        database.execute("UPDATE experiments SET name = 'iris', artifact_location = 'no-such-scheme://place'")
    for arguments in (TINY, ("rerun", received()), ("compare", "abcdef")):
        done = command(*arguments)
        assert done.status == 2
        assert "no-such-scheme://place" in done.err
