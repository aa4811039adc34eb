import gc
import os
import re
import shutil
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ.pop("MLFLOW_TRACKING_URI", None)
# Idle threads of OpenMP and OpenBLAS would spin on cores that other tests need. Both read this as they load.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
# Started in the background, this process would ignore Ctrl-C, and so would the commands that tests send it to.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    """Spare the garbage collector its visits to every object of every library."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def each_cached_kernel_has_one_signature():
    """Numba's cache has no lock, so processes that compile two signatures at once can file one as the other."""
    yield
    modules = [module for name, module in sys.modules.items() if name.startswith("fspipe.kernels.")]
    kernels = [item for module in modules for item in vars(module).values() if hasattr(item, "signatures")]
    assert [kernel for kernel in kernels if kernel.stats.cache_path and len(kernel.signatures) > 1] == []


@pytest.fixture(scope="session")
def data_dir():
    folder = os.environ.get("FSPIPE_TEST_DATA")
    if not folder:
        pytest.skip("set FSPIPE_TEST_DATA to the folder of public tables")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def public_table(data_dir):
    """Loads a public table by its name without the extension."""
    import pandas as pd

    return lambda name: pd.read_csv(next(data_dir.glob(f"{name}.csv*")))


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    """An MLflow database to copy, since creating one takes seconds."""
    from fspipe.tracking.store import Store

    runs = tmp_path_factory.mktemp("template")
    with Store.at(None, runs).client():
        return runs / "mlflow.db"


@pytest.fixture
def folder(tmp_path, tmp_path_factory, monkeypatch, empty_store):
    """A working directory of its own, with a store that has no runs."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
    (tmp_path / "runs").mkdir()
    shutil.copy(empty_store, tmp_path / "runs")
    return tmp_path


@pytest.fixture
def blank_figures(monkeypatch):
    """For tests of what surrounds a study. Drawing is a third of a small run's time."""
    monkeypatch.setattr("fspipe.report.drawing.svg", lambda chart: "<svg></svg>")
    monkeypatch.setattr("fspipe.report.drawing.draw", lambda charts: SimpleNamespace(png=lambda: b"PNG"))


@pytest.fixture
def command(folder, capsys):
    """Runs the fspipe command in this process. Gives its status, output and error output."""
    from fspipe.cli.main import main

    def call(*args):
        capsys.readouterr()
        status = main([str(arg) for arg in args])
        return SimpleNamespace(status=status, **capsys.readouterr()._asdict())

    return call


@pytest.fixture
def tracked():
    """Gives every active run of a store, oldest first. By default it is the store under ./runs."""
    from fspipe.tracking.store import Store, experiment_ids

    def runs(uri=None):
        with Store.at(uri, Path.cwd() / "runs").client() as client:
            return client.search_runs(experiment_ids(client), order_by=["start_time"])

    return runs


def _skip_for_openmp(report):
    """Without the system's OpenMP library LightGBM cannot load. What fails for that reason is skipped."""
    if report.failed and re.search(
        "OpenMP|libg?omp", report.longreprtext + report.capstdout + report.capstderr
    ):
        try:
            import lightgbm  # noqa: F401
        except OSError:
            report.outcome, report.longrepr = (
                "skipped",
                (report.fspath, 0, "LightGBM needs libgomp1 or libomp"),
            )
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _skip_for_openmp((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _skip_for_openmp((yield))
