"""A real ``mlflow server`` on loopback: on PostgreSQL where that is installed, and otherwise on SQLite."""

import base64
import http.client
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from pathlib import Path
from uuid import uuid4

import mlflow.sklearn
import pandas as pd
import pytest
from sklearn.datasets import load_iris

import fspipe
from fspipe.tracking.credentials import VARIABLE, hide_password, reveal_password, scrub
from fspipe.tracking.store import sqlite_uri

pytestmark = [
    pytest.mark.skipif(os.name != "posix", reason="needs process groups"),
    pytest.mark.slow,
    pytest.mark.usefixtures("blank_figures"),
]

PASSWORD, IN_URI = "s3cr3t/w0rd", "s3cr3t%2Fw0rd"
INITDB = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
NO_POSTGRES = not (INITDB and find_spec("psycopg"))
needs_postgres = pytest.mark.skipif(NO_POSTGRES, reason="needs PostgreSQL (see .ci/services) and psycopg")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def serving(command, is_up, stop=signal.SIGKILL, **options):
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True, **options)
        try:
            deadline = time.monotonic() + 180
            while not is_up():
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    pytest.fail(log.read())
                time.sleep(0.2)
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, stop)
            process.wait()


def answers(url):
    with suppress(OSError), urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=5):
        return True
    return False


@contextmanager
def postgres():
    user, port = "nobody" if os.geteuid() == 0 else None, free_port()  # it refuses to run as root
    with tempfile.TemporaryDirectory() as name:
        home, programs = Path(name), Path(INITDB).resolve().parent
        (home / "password").write_text(PASSWORD)
        for path in (home, home / "password") if user else ():
            shutil.chown(path, user)
        create = [
            programs / "initdb",
            "-Ddata",
            "-Uann",
            "--pwfile=password",
            "-Ascram-sha-256",
            "-N",
            "-EUTF8",
        ]
        subprocess.run(create, user=user, cwd=home, check=True, capture_output=True)
        address = ["-h", "127.0.0.1", "-p", str(port)]
        with serving(
            [programs / "postgres", "-Ddata", "-F", "-k", home, *address],
            lambda: subprocess.run([programs / "pg_isready", "-q", *address]).returncode == 0,
            signal.SIGQUIT,
            user=user,
            cwd=home,
        ):
            yield f"postgresql+psycopg://ann:{IN_URI}@127.0.0.1:{port}/postgres"


@pytest.fixture(scope="module")
def backend(tmp_path_factory, empty_store):
    if NO_POSTGRES:
        yield sqlite_uri(Path(shutil.copy(empty_store, tmp_path_factory.mktemp("backend"))))
    else:
        with postgres() as uri:
            yield uri


@pytest.fixture(scope="module")
def server_port(backend, tmp_path_factory):
    port = free_port()
    command = [sys.executable, "-m", "mlflow", "server", "--host=127.0.0.1", f"--port={port}", "--workers=1"]
    settings = {"MLFLOW_BACKEND_STORE_URI": backend, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    home = tmp_path_factory.mktemp("server")
    # Unlike /health, this opens the store, which makes the first request slow.
    search = f"http://127.0.0.1:{port}/api/2.0/mlflow/experiments/search?max_results=1"
    with serving(command, lambda: answers(search), cwd=home, env=os.environ | settings):
        yield port


class Gate(BaseHTTPRequestHandler):
    """Stands before the server: it asks for the password, and fails when it is told to."""

    def relay(self):
        gate, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if gate.fails_at and gate.fails_at in self.path:
            gate.is_down = True
        if gate.is_down:
            gate.released.wait()
        elif (
            self.headers["Authorization"] != f"Basic {base64.b64encode(f'ann:{PASSWORD}'.encode()).decode()}"
        ):
            self.send_error(401)
        else:
            behind = http.client.HTTPConnection("127.0.0.1", gate.behind)
            behind.request(self.command, self.path, body, dict(self.headers))
            reply = behind.getresponse()
            content = reply.read()
            self.send_response(reply.status)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_PATCH = relay

    def log_message(self, *_):
        pass


@pytest.fixture
def server(server_port, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    monkeypatch.setattr("fspipe.tracking.store.PATIENCE", 120.0)  # a busy machine is no fault of the server's
    with ThreadingHTTPServer(("127.0.0.1", 0), Gate) as gate:
        gate.behind, gate.fails_at, gate.is_down, gate.released = server_port, None, False, threading.Event()
        gate.released.set()  # so a server that is down hangs up at once
        gate.uri = f"http://ann:{IN_URI}@127.0.0.1:{gate.server_port}"
        threading.Thread(target=gate.serve_forever, args=(0.02,), daemon=True).start()
        yield gate
        gate.released.set()
        gate.shutdown()


def forget_passwords():
    """As a new process would."""
    for name in [name for name in os.environ if name.startswith(VARIABLE)]:
        del os.environ[name]


@pytest.fixture(autouse=True)
def _no_password_outlives_its_test():
    yield
    forget_passwords()


@pytest.fixture
def study(folder):
    """The overrides of a tiny study, in an experiment of its own."""
    shutil.rmtree(folder / "runs")
    screen = ("stages.screen.method=anova", "stages.screen.k=2", "significance.permutations=0")
    return (
        "data=iris",
        "pipeline=none",
        *screen,
        "evaluation.folds=2",
        f"tracking.experiment=e{uuid4().hex}",
    )


@pytest.fixture
def runs_of(tracked, study):
    name = study[-1].partition("=")[2]
    return lambda uri: [run for run in tracked(uri) if name in run.data.tags["command"]]


def assert_no_password(folder, runs, *texts):
    files = [path for path in folder.rglob("*") if path.is_file() and path.name != "study.yaml"]
    assert [path for path in files if b"s3cr3t" in path.read_bytes()] == []
    assert "s3cr3t" not in "".join([*texts, *(str(run.to_dictionary()) for run in runs)])


def test_everything_works_from_a_run_id_without_a_folder(
    command, folder, study, server, runs_of, monkeypatch
):
    uploads = ("tracking.predictions=true", "tracking.model=true", f"tracking.uri={server.uri}")
    results = fspipe.run(overrides=[*study, *uploads, "-m", "stages.screen.k=1,3"])
    parent, *jobs = runs = runs_of(server.uri)
    assert [run.info.status for run in runs] == ["FINISHED"] * 3
    assert not (folder / "runs" / "mlflow.db").exists()
    assert_no_password(folder, runs)
    shutil.rmtree(folder / "runs")
    forget_passwords()

    run_id, rows = jobs[1].info.run_id, load_iris(as_frame=True).data
    loaded = fspipe.load(run_id[:10], uri=server.uri)
    assert (loaded.selected, loaded.score, loaded.folder) == (results[1].selected, results[1].score, None)
    assert command("compare", parent.info.run_id, "--uri", server.uri, "-o", "c.csv").status == 0
    assert sorted(pd.read_csv("c.csv")["stages.screen.k"]) == [1, 3]

    forget_passwords()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server.uri)
    rows = rows.set_axis(loaded.features["feature"].tolist(), axis=1)
    rows.to_csv("new.csv", index=False)
    assert command("apply", run_id, "new.csv", "-o", "out.csv").status == 0
    assert pd.read_csv("out.csv").columns.tolist() == loaded.selected
    assert command("rerun", run_id).out.count("matched") == 3
    assert set(mlflow.sklearn.load_model(f"runs:/{run_id}/model").predict(rows)) == set(loaded.classes)
    assert command("compare", "abcdef123456").status == 2
    assert "own UI" in command("ui").out


@pytest.mark.parametrize("fails_at", ["experiments/search", "mlflow-artifacts", "runs/update"])
def test_a_server_that_fails_during_a_run(command, folder, study, server, runs_of, monkeypatch, fails_at):
    def fail(*_):
        server.fails_at = fails_at
        if fails_at == "experiments/search":  # the first request after the computing, and it hangs
            server.released.clear()
            during.setattr("fspipe.tracking.store.PATIENCE", 3.0)

    with monkeypatch.context() as during:
        during.setattr("fspipe.cli.terminal.Terminal.scored", fail)
        done = command(*study, f"tracking.uri={server.uri}")
    assert done.status == 1
    assert "fspipe sync" in done.err
    result = fspipe.load("last")
    server.released.set()
    assert command("sync").status == 1

    server.fails_at, server.is_down = None, False
    forget_passwords()
    assert VARIABLE in command("sync").err
    monkeypatch.setenv(VARIABLE, IN_URI)
    assert "Uploaded 1 run" in command("sync").out
    assert "Nothing to upload" in command("sync").out
    (run,) = runs_of(server.uri)
    assert (run.info.run_id, run.info.status) == (result.run_id, "FINISHED")
    assert len(mlflow.MlflowClient(server.uri).get_metric_history(result.run_id, "fold_score")) == 2
    assert_no_password(folder, [run], done.out, done.err)


@pytest.mark.parametrize("recovers", [False, True])
def test_a_server_that_fails_during_a_sweep(command, folder, study, server, runs_of, monkeypatch, recovers):
    def compared(*_):
        server.fails_at, server.is_down = None, not recovers

    server.fails_at = "mlflow-artifacts"
    monkeypatch.setattr("fspipe.cli.terminal.Terminal.compared", compared)
    done = command(*study, f"tracking.uri={server.uri}", "-m", "stages.screen.k=1,2,3")
    assert done.status == (0 if recovers else 1)
    assert len(pd.read_csv(next(folder.glob("runs/*/comparison.csv")))) == 3
    if not recovers:
        assert "fspipe sync" in done.err
        assert command("compare", "-o", "c.csv").status == 0
        assert len(pd.read_csv("c.csv")) == 3
        server.is_down = False
        assert "Uploaded 4 runs" in command("sync").out
    assert "Nothing to upload" in command("sync").out
    parent, *jobs = runs = runs_of(server.uri)
    assert [run.info.status for run in runs] == ["FINISHED"] * 4
    assert [job.data.tags["mlflow.parentRunId"] for job in jobs] == [parent.info.run_id] * 3
    assert [fspipe.load(path).run_id for path in sorted(folder.glob("runs/*/[0-9]"))] == [
        job.info.run_id for job in jobs
    ]


@pytest.mark.parametrize("kind", ["http", pytest.param("postgresql", marks=needs_postgres)])
@pytest.mark.parametrize("way", ["command line", "file", "interpolation", "part interpolated", "environment"])
def test_a_password_is_written_nowhere(
    command, folder, study, server, backend, runs_of, monkeypatch, kind, way
):
    uri = server.uri if kind == "http" else backend
    monkeypatch.setenv("MLFLOW_TRACKING_URI" if way == "environment" else "WHOLE", uri)
    monkeypatch.setenv("PART", IN_URI)
    in_file = {
        "file": uri,
        "interpolation": "${oc.env:WHOLE}",
        "part interpolated": uri.replace(IN_URI, "${oc.env:PART}"),
    }
    (folder / "study.yaml").write_text(f"tracking:\n  uri: {in_file.get(way, 'null')}")
    typed = [f"tracking.uri={uri}"] * (way == "command line")
    arguments = ["study.yaml", *study, *typed, "evaluation.folds=0", "hydra.output_subdir=.hydra"]
    done, shown = command(*arguments, "-m", "seed=1"), command(*arguments, "--cfg", "job", "--resolve")
    assert done.status == shown.status == 0
    assert [run.info.status for run in runs_of(uri)] == ["FINISHED"] * 2
    assert list(folder.glob("runs/*/0/.hydra/overrides.yaml"))
    assert_no_password(folder, runs_of(uri), done.out, done.err, shown.out)


def test_a_password_reaches_submitit_jobs_but_not_their_files(command, folder, study, server, runs_of):
    pytest.importorskip("hydra_plugins.hydra_submitit_launcher")
    done = command(*study, f"tracking.uri={server.uri}", "-m", "seed=1", "hydra/launcher=submitit_local")
    assert done.status == 0
    logs = [path.read_text() for path in folder.glob("runs/*/.submitit/*/*.err")]
    assert logs
    assert "tracking store" not in "".join(logs)
    assert [run.info.status for run in runs_of(server.uri)] == ["FINISHED"] * 2
    assert_no_password(folder, runs_of(server.uri), done.out, done.err)


@pytest.mark.parametrize("kind", ["http", pytest.param("postgresql", marks=needs_postgres)])
def test_a_wrong_password_is_reported_and_not_shown(command, folder, study, server, backend, kind):
    done = command(
        *study, "tracking.uri=" + (server.uri if kind == "http" else backend).replace("w0rd", "wrong")
    )
    assert done.status == 1
    assert ("401" if kind == "http" else "authentication failed") in done.err
    assert_no_password(folder, [], done.out, done.err)


class Databricks(Gate):
    """Stands before the server, with the rules that a Databricks workspace adds to MLflow's."""

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        asked, path = json.loads(body or "{}"), self.path.partition("?")[0]
        if path.endswith("/scim/v2/Me"):
            return self.answer(200, {"userName": "ann@example.com"})
        if path.endswith("experiments/create"):
            if asked["name"].rpartition("/")[0] not in ("/Users/ann@example.com", "/Shared"):
                return self.answer(
                    400, {"error_code": "INVALID_PARAMETER_VALUE", "message": "no such folder"}
                )
            asked["artifact_location"] = self.server.artifacts
        if path.endswith("/search"):
            if int(asked["max_results"]) > 1000 or len(asked.get("experiment_ids", ())) > 100:
                return self.answer(400, {"error_code": "INVALID_PARAMETER_VALUE", "message": "too many"})
            asked["max_results"] = min(int(asked["max_results"]), 1 if "runs" in path else 40)
        behind = http.client.HTTPConnection("127.0.0.1", self.server.behind)
        behind.request(
            self.command, self.path, body and json.dumps(asked), {"Content-Type": "application/json"}
        )
        reply = behind.getresponse()
        return self.answer(reply.status, json.load(reply) if "/mlflow/" in path else {})

    def answer(self, status, content):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    do_GET = do_POST = relay


def test_databricks_gets_a_path_for_a_name_and_its_lists_are_read_in_parts(
    command, folder, study, server, monkeypatch, tmp_path_factory
):
    server.RequestHandlerClass, server.artifacts = Databricks, tmp_path_factory.mktemp("dbfs").as_uri()
    for name in [name for name in os.environ if name.startswith("DATABRICKS")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("DATABRICKS_HOST", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("DATABRICKS_TOKEN", "stand-in")
    monkeypatch.setenv("DATABRICKS_AUTH_TYPE", "pat")
    monkeypatch.setenv("DATABRICKS_CONFIG_FILE", str(folder / "absent.cfg"))
    direct = mlflow.MlflowClient(f"http://127.0.0.1:{server.behind}")

    results = fspipe.run(overrides=[*study[:-1], "tracking.uri=databricks", "-m", "stages.screen.k=1,2"])
    shared = fspipe.run(overrides=[*study, "tracking.uri=databricks", "tracking.experiment=/Shared/team"])
    runs = [direct.get_run(result.run_id) for result in (results[0], shared)]
    names = [direct.get_experiment(run.info.experiment_id).name for run in runs]
    assert names == ["/Users/ann@example.com/iris", "/Shared/team"]

    newer = [direct.create_experiment(uuid4().hex) for _ in range(101)]  # which are listed first
    shutil.rmtree(folder / "runs")
    sweep = runs[0].data.tags["mlflow.parentRunId"]
    done = command("compare", sweep[:10], "--uri", "databricks", "-o", "c.csv")
    for experiment in newer:
        direct.delete_experiment(experiment)
    assert done.status == 0, done.err
    assert list(pd.read_csv("c.csv")["stages.screen.k"]) == [1, 2]


@needs_postgres
def test_the_server_keeps_its_runs_in_postgresql(study, server, backend, tracked):
    result = fspipe.run(overrides=[*study, f"tracking.uri={server.uri}"])
    (run,) = [run for run in tracked(backend) if run.info.run_id == result.run_id]
    assert (run.info.status, run.data.metrics["score"]) == ("FINISHED", result.score)
    assert run.info.artifact_uri.startswith("mlflow-artifacts:")


@pytest.mark.parametrize(
    ("uri", "masked"),
    [
        ("https://ann:p@ss:w,rd@host/path", "https://ann:***@host/path"),
        (
            "postgresql://host/db?user=ann&password=p%40ss&x=1",
            "postgresql://host/db?user=ann&password=***&x=1",
        ),
        ("http://a:first@one,http://a:second@two", "http://a:***@one,http://a:***@two"),
        ("http://ann@host:5000", "http://ann@host:5000"),
        ("sqlite:///C:/a@b/mlflow.db", "sqlite:///C:/a@b/mlflow.db"),
    ],
)
def test_masking_is_reversible(uri, masked):
    assert hide_password(uri) == masked == scrub(uri)
    assert reveal_password(masked) == uri


def test_a_password_is_not_offered_to_another_host():
    hide_password("http://ann:secret@ours")
    with pytest.raises(fspipe.UserError, match=VARIABLE):
        reveal_password("http://ann:***@theirs")
