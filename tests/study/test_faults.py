"""Interrupts, kills, crowds, bad disks and bad plugins. Faults of a tracking server are in test_server.py."""

import json
import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import mlflow.artifacts
import psutil
import pytest
import sqlalchemy

import fspipe
from fspipe.study.api import application, launch
from fspipe.study.watcher import Watcher
from fspipe.tracking.store import Store, sqlite_uri

pytestmark = [
    pytest.mark.skipif(os.name != "posix", reason="needs signals and fork"),
    pytest.mark.usefixtures("blank_figures"),
]

TINY = ("data=iris", "pipeline=none", "evaluation.folds=0", "evaluation.baselines=[]")
PLUGIN = '''
import multiprocessing, os, pathlib, time
import numpy as np
import fspipe, fspipe.runtime.executor

@fspipe.register("faulty")
class Faulty(fspipe.RankingStage):
    """Misbehaves as it is told."""
    how: str = "well"

    def rank(self, table, run):
        if self.how == "hang in workers":
            fspipe.runtime.executor._WORTH_WORKERS = 0.0
        if self.how == "hang" or (self.how == "hang in workers" and multiprocessing.parent_process()):
            pathlib.Path(f"hanging-{os.getpid()}").touch()
            time.sleep(600)
        if self.how == "raise":
            raise ZeroDivisionError("no denominator")
        if self.how == "crash":
            os._exit(9)
        if self.how == "disguise an interrupt":
            raise SystemError("returned a result with an exception set") from KeyboardInterrupt()
        return np.arange(table.n_features)
'''


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    path = tmp_path_factory.mktemp("plugin") / "faulty.py"
    path.write_text(PLUGIN)
    return (*TINY, f"plugins=[{path}]", "stages.odd.method=faulty", "stages.odd.k=2")


def statuses(runs):
    return [run.info.status for run in runs]


def wait_until(condition, seconds):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


SWEEP = ("-m", "stages.odd.how=hang", "seed=1,2,3")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("send", "number", "arguments", "hanging", "n_runs"),
    [
        (os.kill, signal.SIGTERM, ("stages.odd.how=hang in workers", "evaluation.folds=5", "n_jobs=2"), 2, 1),
        (os.killpg, signal.SIGINT, (*SWEEP, "hydra/launcher=joblib", "hydra.launcher.n_jobs=2"), 2, 3),
        (
            os.kill,
            signal.SIGTERM,
            (*SWEEP, "hydra/launcher=submitit_local", "hydra.sweeper.max_batch_size=1"),
            1,
            2,
        ),
    ],
    ids=["SIGTERM, folds in workers", "Ctrl-C, joblib", "SIGTERM, submitit"],
)
def test_a_signal_stops_everything(folder, tracked, faulty, send, number, arguments, hanging, n_runs):
    if "hydra/launcher=submitit_local" in arguments:
        pytest.importorskip("hydra_plugins.hydra_submitit_launcher")
    process = subprocess.Popen(
        [sys.executable, "-m", "fspipe", *faulty, *arguments],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    try:
        wait_until(lambda: len(list(folder.glob("hanging-*"))) == hanging or process.poll() is not None, 180)
        assert process.poll() is None, process.stderr.read()
        workers = psutil.Process(process.pid).children(recursive=True)
        send(process.pid, number)
        said = process.communicate(timeout=30)[1]
        wait_until(lambda: all(map(is_gone, workers)), 10)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    assert process.returncode == 130
    assert "Interrupted" in said
    assert "Traceback" not in said
    assert "Warning" not in said
    assert statuses(tracked()) == ["KILLED"] * n_runs
    assert not list(folder.rglob("summary.json"))


def test_an_interrupted_sweep_keeps_its_finished_jobs(command, tracked, faulty):
    done = command(*faulty, "-m", "stages.odd.how=well,disguise an interrupt,never reached")
    assert done.status == 130
    assert statuses(tracked()) == ["KILLED", "FINISHED", "KILLED"]
    assert command("compare").status == 0


# Forking one process that has imported everything is much cheaper than starting many.
FORKING = """
import json, os, signal, sys
import matplotlib.figure, mlflow, mlflow.store.tracking.sqlalchemy_store, sqlalchemy
import fspipe.cli.run
from fspipe.cli.main import main

def start(prepare=lambda: None):
    if pid := os.fork():
        return pid
    prepare()
    os._exit(main(sys.argv[1:]))

def finish(pids):
    print(json.dumps([os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) for pid in pids]), file=sys.stderr)
"""

KILLS = """
def die():
    os.kill(os.getpid(), signal.SIGKILL)

def at_event(event, ending):
    return lambda: sys.addaudithook(lambda name, args: name == event and str(args[0]).endswith(ending) and die())

def at_statement(start):
    def hook(connection, cursor, statement, *_):
        if statement.strip().startswith(start):
            die()
    return lambda: sqlalchemy.event.listen(sqlalchemy.Engine, "after_cursor_execute", hook)

for moment in (
    at_statement("ALTER TABLE"),  # half way through the store's creation
    at_statement("INSERT INTO runs"),
    at_event("open", "features.csv"),
    at_event("os.rename", ".summary.json.partial"),
    at_statement("INSERT INTO datasets"),  # half way through the upload
    lambda: None,
):
    finish([start(moment)])
"""


def forked(script, *arguments):
    done = subprocess.run(
        [sys.executable, "-c", FORKING + script, *arguments], capture_output=True, text=True
    )
    codes = [code for line in done.stderr.splitlines() if line.startswith("[") for code in json.loads(line)]
    return codes, done.stderr


@pytest.mark.slow
def test_after_sigkill_at_any_moment_the_next_run_works(command, folder, tracked):
    shutil.rmtree("runs")
    codes, said = forked(KILLS, *TINY)
    assert codes == [-signal.SIGKILL] * 5 + [0], said
    assert statuses(tracked()) == ["KILLED"] * 3 + ["FINISHED"]
    assert not list(folder.glob("runs/.mlflow-*"))
    finished = [path.parent for path in sorted(folder.glob("runs/*/summary.json"))]
    assert [fspipe.load(path).run_id for path in finished] == [run.info.run_id for run in tracked()[2:]]

    assert "Uploaded 1 run" in command("sync").out
    assert statuses(tracked()) == ["KILLED"] * 2 + ["FINISHED"] * 2


@pytest.mark.slow
def test_eight_processes_on_an_empty_folder(tmp_path, monkeypatch, tracked):
    monkeypatch.chdir(tmp_path)
    codes, said = forked("finish([start() for _ in range(8)])", *TINY)
    assert codes == [0] * 8, said
    runs = tracked()
    assert statuses(runs) == ["FINISHED"] * 8
    assert len({run.info.experiment_id for run in runs}) == 1
    in_folders = [fspipe.load(path.parent).run_id for path in tmp_path.glob("runs/*/summary.json")]
    assert sorted(in_folders) == sorted(run.info.run_id for run in runs)


@pytest.mark.parametrize("sweep", [(), ("-m", "seed=1")], ids=["run", "sweep"])
def test_a_folder_name_that_another_process_takes_first(folder, sweep):
    app = application(None, [*TINY, *sweep])
    (taken := app.folder).mkdir()
    launch(app, Watcher())
    assert not list(taken.iterdir())
    assert fspipe.load("last").folder.is_relative_to(app.folder)


@pytest.mark.parametrize("table", ["experiments", "datasets"])
def test_a_shared_row_that_another_process_inserts_first(command, folder, tracked, table):
    """MLflow looks for such a row and then inserts it, so a rival can come in between."""
    raced = []

    def rival(connection, cursor, statement, parameters, *_):
        if statement.startswith(f"INSERT INTO {table} ") and not raced:
            with closing(sqlite3.connect(folder / "runs" / "mlflow.db")) as database, database:
                raced.append(database.execute(statement, parameters).fetchall())

    sqlalchemy.event.listen(sqlalchemy.Engine, "before_cursor_execute", rival)
    try:
        done = command(*TINY)
    finally:
        sqlalchemy.event.remove(sqlalchemy.Engine, "before_cursor_execute", rival)
    assert raced
    assert done.status == 0, done.err
    (run,) = tracked()
    assert run.info.status == "FINISHED"
    assert [given.dataset.name for given in run.inputs.dataset_inputs] == ["iris"]


def test_a_damaged_run_does_not_hide_the_others(command):
    command(*TINY)
    damaged = fspipe.load().folder
    command(*TINY, "seed=1")
    whole = fspipe.load()
    (damaged / "summary.json").write_text("{")
    assert fspipe.load(whole.run_id[:8]).folder == whole.folder


WATCHING = """
import os, sys
def watch(event, args):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"):
        os.write(2, f"NETWORK {event} {args}".encode())
        raise RuntimeError("no network")
sys.addaudithook(watch)
import fspipe
fspipe.run(overrides=sys.argv[1:])
assert not [name for name in os.environ if name.startswith("MLFLOW")], "the user's own calls would see these"
"""


@pytest.mark.slow
def test_a_default_run_opens_no_connection(folder):
    # MLflow switches its telemetry off by itself under pytest and in CI, which would hide it.
    plain = {
        name: os.environ[name]
        for name in ("PATH", "HOME", "NUMBA_CACHE_DIR", "PYTHONPATH")
        if name in os.environ
    }
    arguments = ["data=iris", "significance.permutations=4", "tracking.model=true"]
    done = subprocess.run(
        [sys.executable, "-c", WATCHING, *arguments], capture_output=True, text=True, env=plain
    )
    assert done.returncode == 0, done.stderr
    assert "NETWORK" not in done.stderr


@pytest.mark.parametrize("scheme", ["http", "postgresql+psycopg"])
@pytest.mark.parametrize("listens", [False, True], ids=["closed", "silent"])
@pytest.mark.parametrize("sweep", [(), ("-m", "seed=1,2")], ids=["run", "sweep"])
def test_a_server_that_does_not_answer_is_reported_before_computing(
    command, folder, faulty, monkeypatch, scheme, listens, sweep
):
    if scheme != "http":
        pytest.importorskip("psycopg")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    if listens:
        monkeypatch.setattr("fspipe.tracking.store.PATIENCE", 0.2)
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        if listens:
            held.listen()
        uri = f"{scheme}://ann:hunter2@127.0.0.1:{held.getsockname()[1]}/db"
        done = command(*faulty, "stages.odd.how=raise", f"tracking.uri={uri}", *sweep)
    assert done.status == 1
    (message,) = done.err.splitlines()
    assert uri.replace("hunter2", "***") in message
    assert ("did not answer" if listens else "Connection refused") in message
    assert "Nothing was computed" in message
    assert "hunter2" not in message + done.out
    assert not list(folder.glob("runs/2*"))


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full, which is always out of space")
@pytest.mark.parametrize("name", ["features.csv", "report.html", ".summary.json.partial"])
def test_a_full_disk(command, folder, tracked, name):
    (folder / "out").mkdir()
    (folder / "out" / name).symlink_to("/dev/full")
    done = command(*TINY, "hydra.run.dir=out")
    assert done.status == 1
    assert "No space left on device. Free some space" in done.err
    assert statuses(tracked()) == ["FAILED"]
    assert command("compare", "out").status == 2
    (folder / "out" / name).unlink()
    assert command(*TINY, "hydra.run.dir=out").status == 0


@pytest.mark.slow
def test_a_read_only_folder(folder):
    as_user = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-all"] if os.geteuid() == 0 else []
    if as_user and not shutil.which("setpriv"):
        pytest.skip("root can write anywhere, and setpriv is not here to stop that")
    (folder / "runs").chmod(0o555)
    done = subprocess.run([*as_user, sys.executable, "-m", "fspipe", *TINY], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    (message,) = done.stderr.splitlines()
    assert "Permission denied. Work in a folder that you can write to" in message


def test_only_the_runs_own_files_are_uploaded(folder):
    (folder / "out").mkdir()
    (folder / "out" / "patients.csv").touch()
    fspipe.run(overrides=[*TINY, "hydra.run.dir=out"])
    uploaded = {path.name for path in folder.glob("runs/artifacts/*/artifacts/*")}
    assert "summary.json" in uploaded
    assert "patients.csv" not in uploaded


@pytest.mark.parametrize("place", ["moved", "a b?c%20d#é'"])
def test_runs_moved_to_another_folder(command, folder, tracked, monkeypatch, place):
    old = fspipe.run(overrides=[*TINY, "tracking.model=true"])
    (folder / place).mkdir()
    (folder / "runs").rename(folder / place / "runs")
    monkeypatch.chdir(folder / place)
    assert command(*TINY, "-m", "seed=1").status == 0
    assert statuses(tracked()) == ["FINISHED"] * 3
    assert [path.name for path in folder.iterdir()] == [place]
    assert len(list(Path("runs").glob("artifacts/*/artifacts/summary.json"))) == 2

    with Store.at(None, Path.cwd() / "runs").client() as client:
        model = client.get_logged_model(client.get_run(old.run_id).outputs.model_outputs[0].model_id)
    for location, name in (
        (tracked()[0].info.artifact_uri, "summary.json"),
        (model.artifact_location, "MLmodel"),
    ):
        assert name in [Path(file.path).name for file in mlflow.artifacts.list_artifacts(location)]


def test_a_store_is_created_in_an_awkward_folder_and_refilled_once_deleted(
    command, folder, tracked, monkeypatch
):
    (place := folder / "a b?c%20d").mkdir()
    shutil.move("runs", place)
    monkeypatch.chdir(place)
    assert command(*TINY, "tracking.model=true").status == command(*TINY, "-m", "seed=1,2").status == 0
    before, last = tracked(), fspipe.load("last").folder
    assert "Nothing to upload" in command("sync").out

    Path("runs/mlflow.db").unlink()
    assert "Uploaded 4 runs" in command("sync").out
    assert "Nothing to upload" in command("sync").out
    single, parent, *jobs = after = tracked()
    assert [facts(run) for run in after] == [facts(run) for run in before]
    assert [job.data.tags["mlflow.parentRunId"] for job in jobs] == [parent.info.run_id] * 2
    assert len(single.outputs.model_outputs) == 1
    assert fspipe.load("last").folder == fspipe.load(jobs[1].info.run_id).folder == last
    assert [path.name for path in folder.iterdir()] == [place.name]


def facts(run):
    return run.info.run_name, run.info.status, run.info.start_time, run.data.params, run.data.metrics


def test_sync_into_another_store_and_back(command, folder, tracked, empty_store):
    other = sqlite_uri(Path(shutil.copy(empty_store, folder / "other.db")))
    assert command(*TINY, "-m", "seed=1,2").status == 0
    assert "Uploaded 2 runs" in command("sync", "last", "--uri", other).out  # the job brings its sweep
    assert "Uploaded 1 run" in command("sync", "--uri", other).out
    assert "Nothing to upload" in command("sync", "--uri", other).out
    assert "Nothing to upload" in command("sync").out
    assert [facts(run) for run in tracked(other)] == [facts(run) for run in tracked()]
    assert command("sync", "runs").status == 2


def test_a_deleted_experiment_stays_deleted_and_the_run_goes_on(command, folder, tracked, caplog):
    assert command(*TINY).status == 0
    with Store.at(None, folder / "runs").client() as client:
        client.delete_experiment(tracked()[0].info.experiment_id)
        assert command(*TINY, "-m", "seed=1").status == 0
        assert "'iris' was deleted, so its new runs go to 'iris (2)'" in caplog.text
        assert [client.get_experiment(run.info.experiment_id).name for run in tracked()] == ["iris (2)"] * 2
    assert "Nothing to upload" in command("sync").out


def test_an_experiment_deleted_during_the_run(folder, tracked, monkeypatch):
    def delete(*_):
        with Store.at(None, folder / "runs").client() as client:
            client.delete_experiment(tracked()[0].info.experiment_id)

    monkeypatch.setattr("fspipe.study.watcher.Watcher.scored", delete)
    result = fspipe.run(overrides=TINY)
    assert [(run.info.run_id, run.info.status) for run in tracked()] == [(result.run_id, "FINISHED")]
    assert fspipe.load("last").run_id == result.run_id


@pytest.mark.parametrize("code", ["x = 1\nx / 0", "x = 1\ndef broken(:", "x = 1\nimport absent_package"])
def test_a_plugin_that_raises_when_imported(command, folder, code):
    (folder / "broken.py").write_text(code)
    done = command(*TINY, "plugins=[broken.py]")
    assert done.status == 2
    (message,) = done.err.splitlines()
    assert "broken.py" in message
    assert "line 2" in message


def test_a_stage_that_raises(command, folder, tracked, faulty):
    done = command(*faulty, "stages.odd.how=raise")
    assert done.status == 1
    assert all(text in done.err for text in ("faulty.py", "no denominator", "stages.odd"))
    assert statuses(tracked()) == ["FAILED"]

    done = command(*faulty, "-m", "stages.odd.how=raise,well")
    assert done.status == 1
    assert "Failed jobs: 0." in done.err
    assert "stages.odd" in next(folder.glob("runs/*/0/error.txt")).read_text()
    assert statuses(tracked()[1:]) == ["FAILED", "FAILED", "FINISHED"]


def test_a_job_with_an_unknown_preset_does_not_stop_the_others(command, folder):
    done = command(*TINY[1:], "-m", "data=nothing,iris")
    assert done.status == 1
    assert "Failed jobs: 0." in done.err
    assert fspipe.load("last").name == "iris"


@pytest.mark.slow
def test_a_launchers_worker_that_dies_leaves_the_finished_jobs_compared(command, folder, tracked, faulty):
    one_by_one = ("hydra/launcher=joblib", "hydra.launcher.n_jobs=2", "hydra.sweeper.max_batch_size=1")
    done = command(*faulty, "-m", "stages.odd.how=well,crash", *one_by_one)
    assert done.status == 1
    assert "The sweep stopped early" in done.err
    assert statuses(tracked()) == ["FAILED", "FINISHED", "FAILED"]
    assert list(folder.glob("runs/*/comparison.html"))


def test_the_ui_takes_a_free_port_on_loopback_and_opens_on_the_latest_runs(
    command, folder, tracked, monkeypatch
):
    started = []
    monkeypatch.setattr(
        os, "execve", lambda _, arguments, environment: started.append((arguments, environment))
    )
    command(*TINY)
    with socket.create_server(("127.0.0.1", 0)) as held:
        port = held.getsockname()[1]
        assert "is not free" in command("ui", "--port", port).err
    said = command("ui", "--port", port).out
    assert f"http://127.0.0.1:{port}/#/experiments/{tracked()[0].info.experiment_id}/runs" in said
    ((arguments, environment),) = started
    assert f"--host 127.0.0.1 --port {port}" in " ".join(arguments)
    assert environment["MLFLOW_BACKEND_STORE_URI"] == sqlite_uri(folder / "runs" / "mlflow.db")
