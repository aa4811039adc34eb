import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fspipe

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("blank_figures")]

pytest_plugins = ["tests.counting"]

STUDY = (
    "data=wine",
    "pipeline=none",
    "stages.a={method:slow_filter,k:6,seconds:0}",
    "stages.b.method=forward",
)
STUDY += ("evaluation.folds=3", "significance.permutations=12", "n_jobs=1")


class Cluster:
    """A scheduler on 127.0.0.1, and its workers."""

    def __init__(self, folder):
        self.folder, self.processes = folder, []
        file = folder / "scheduler.json"
        self.start("scheduler", "--port", "0", "--scheduler-file", file)
        deadline = time.monotonic() + 60
        while not (file.exists() and file.read_text().strip().endswith("}")):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        self.address = json.loads(file.read_text())["address"]
        self.setting = f"executor.address={self.address}"

    def start(self, *args, **environment):
        private = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
        self.processes.append(
            subprocess.Popen(
                [sys.executable, "-m", "dask", *map(str, args), *private], cwd=self.folder,
                env=os.environ | {"WORK_LOG": str(self.folder / "work.log")} | environment,
                stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
            )
        )  # fmt: skip

    def staff(self, count, **environment):
        for _ in range(count - sum(process.poll() is None for process in self.processes[1:])):
            options = ("--no-nanny", "--nthreads", "2", "--local-directory", self.folder)
            self.start("worker", self.address, *options, **environment)
        with self.client() as client:
            client.wait_for_workers(count, timeout=60)

    def client(self):
        return pytest.importorskip("distributed").Client(self.address, set_as_default=False)


@contextmanager
def running(folder):
    pytest.importorskip("distributed", reason="Dask is not installed: pip install 'fspipe[dask]'")
    cluster = Cluster(folder)
    try:
        yield cluster
    finally:
        for process in cluster.processes:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    with running(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster, counting, monkeypatch):
    """Two workers, which outlive each test's plugin file as a real cluster's would."""
    shared_cluster.staff(2)
    monkeypatch.setenv("WORK_LOG", str(shared_cluster.folder / "work.log"))
    counting.take()
    return shared_cluster


def launch(*overrides):
    command = [sys.executable, "-m", "fspipe", *overrides]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def test_the_cluster_gives_the_local_result_without_the_plugin_file(cluster, folder, counting, assert_same):
    local = fspipe.run(overrides=[*STUDY, counting.setting, "keep=[ash]", "cache=false"])
    counting.take()
    # Each fit waits for both workers to have begun one, or the quicker might take them all.
    vanishing = "os.remove(__file__) if run.final else meet(3)\n        if self.asks =="
    counting.file.write_text(counting.file.read_text().replace("if self.asks ==", vanishing, 1))
    assert_same(fspipe.run(overrides=[*STUDY, counting.setting, "keep=[ash]", cluster.setting]), local)
    assert not counting.file.exists()
    workers = {process.pid for process in cluster.processes[1:] if process.poll() is None}
    assert (counting.pids().keys(), counting.pids()[os.getpid()]) == (workers | {os.getpid()}, 1)


def test_the_table_is_sent_once(cluster, folder, monkeypatch, assert_same):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(1000, 200))).add_prefix("x")
    frame.assign(y=frame["x3"] + rng.normal(size=1000)).to_parquet("t.parquet")
    study = ["data.path=t.parquet", "data.target=y", "pipeline=none", "stages.a.method=anova", *STUDY[4:]]
    tcp, sizes = pytest.importorskip("distributed.comm.tcp").TCP, []

    async def counted(*args, write=tcp.write, **kwargs):
        sizes.append(await write(*args, **kwargs))
        return sizes[-1]

    monkeypatch.setattr(tcp, "write", counted)
    assert_same(
        fspipe.run(overrides=[*study, cluster.setting]), fspipe.run(overrides=[*study, "cache=false"])
    )
    assert 1.0 < sum(sizes) / frame.to_numpy().nbytes < 1.5


def test_a_killed_worker_changes_nothing(cluster, folder, counting, assert_same):
    process = launch(*STUDY, counting.setting, "stages.a.seconds=0.3", cluster.setting)
    victim = cluster.processes[-1]
    counting.wait(lambda: counting.pids()[victim.pid] > 4, process)
    victim.kill()
    errors = process.communicate(timeout=120)[1]
    assert process.returncode == 0, errors
    result = fspipe.load("last")
    assert_same(result, fspipe.load(fspipe.run(overrides=[*STUDY, counting.setting, "cache=false"]).folder))


def test_ctrl_c_stops_the_fits_that_are_running(cluster, folder, counting):
    endless = "while not run.final:\n            work('filter', 0.05)\n        if self.asks =="
    counting.file.write_text(counting.file.read_text().replace("if self.asks ==", endless, 1))
    process = launch(*STUDY, counting.setting, cluster.setting)
    counting.wait(lambda: len(counting.pids()) == 3, process)
    process.send_signal(signal.SIGINT)
    errors = process.communicate(timeout=20)[1]
    assert (process.returncode, "Traceback" in errors) == (130, False), errors
    with cluster.client() as client:
        counting.wait(lambda: not any(client.run(lambda dask_worker: len(dask_worker.active_keys)).values()))


def test_workers_without_a_module_plugin_are_reported_before_computing(
    cluster, command, counting, monkeypatch
):
    monkeypatch.syspath_prepend(counting.file.parent)
    Path(counting.file.parent / "only_here.py").touch()
    done = command(*STUDY, f"plugins=[{counting.file},only_here]", cluster.setting)
    assert (done.status, counting.take()) == (1, {})
    assert "cannot load the plugins: No module named 'only_here'" in done.err


def test_unfit_clusters_are_reported_before_computing(command, counting, tmp_path_factory):
    def refusal(cluster):
        done = command(*STUDY, counting.setting, cluster.setting)
        assert (done.status, len(done.err.splitlines()), counting.take()) == (1, 1, {})
        return done.err

    with running(tmp_path_factory.mktemp("bare")) as cluster:
        assert f"has no workers. Start some with: dask worker {cluster.address}" in refusal(cluster)
        (cluster.folder / "fspipe.py").write_text("raise ModuleNotFoundError(\"No module named 'fspipe'\")")
        cluster.staff(1, PYTHONPATH=str(cluster.folder))
        assert "No module named 'fspipe'. Run there: pip install 'fspipe[dask]'" in refusal(cluster)


def test_workers_with_other_software_are_refused(cluster, command, counting, monkeypatch):
    monkeypatch.setattr("fspipe.study.cluster.client.software", lambda: {"fspipe": "code 0"})
    done = command(*STUDY, counting.setting, cluster.setting)
    assert (done.status, counting.take()) == (1, {})
    assert "A Dask worker has another fspipe" in done.err


def test_a_lost_scheduler_is_reported(folder, counting, tmp_path_factory, monkeypatch):
    with running(tmp_path_factory.mktemp("doomed")) as cluster:
        cluster.staff(1)
        monkeypatch.setenv("WORK_LOG", str(cluster.folder / "work.log"))
        process = launch(*STUDY, counting.setting, "stages.a.seconds=0.5", cluster.setting)
        counting.wait(lambda: len(counting.pids()) == 2, process)
        cluster.processes[0].kill()
        errors = process.communicate(timeout=60)[1]
    assert (process.returncode, "Traceback" in errors) == (1, False), errors
    assert "was lost" in errors


def test_an_address_where_nothing_answers(command, monkeypatch):
    monkeypatch.setattr("fspipe.study.cluster.client._CONNECT_SECONDS", 0.5)
    pytest.importorskip("distributed", reason="Dask is not installed: pip install 'fspipe[dask]'")
    with socket.socket() as held:  # bound but not listening, so nothing else can have the port
        held.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{held.getsockname()[1]}"
        done, misspelt = (
            command("data=iris", f"executor.address={way}://{address}") for way in ("tcp", "tpc")
        )
    assert (done.status, misspelt.status) == (1, 2)
    assert f"No Dask scheduler answers at tcp://{address}" in done.err
    assert "should look like tcp://" in misspelt.err


def test_without_dask_the_message_says_how_to_install_it(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    done = command("data=iris", "executor.address=tcp://127.0.0.1:0")
    assert done.status == 2
    assert "pip install 'fspipe[dask]'" in done.err
