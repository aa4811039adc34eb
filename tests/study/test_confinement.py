"""Under caps on memory and time, a file without end is refused. A container and a read-only install work."""

import gzip
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fspipe
from fspipe.config.documents import CONF
from fspipe.runtime import memory
from fspipe.runtime.executor import Executor

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs resource limits")


def capped(*args, megabytes=1500, seconds=60):
    """Runs the command in a process of its own. The cap on time is of the processor's, not the clock's."""
    code = (
        f"import resource, sys; resource.setrlimit(resource.RLIMIT_DATA, ({megabytes * 10**6},) * 2);"
        f"resource.setrlimit(resource.RLIMIT_CPU, ({seconds},) * 2);"
        "from fspipe.cli.main import main; sys.exit(main())"
    )
    threads = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}  # each thread's stack counts as memory
    env = os.environ | threads | {"PYTHONPATH": str(Path(fspipe.__file__).parents[1])}
    return subprocess.run([sys.executable, "-c", code, *args], env=env, capture_output=True, text=True)


def packed(path, start, piece, times):
    """A small file that unpacks to a large one: gzip allows one member after another."""
    path.write_bytes(gzip.compress(start) + gzip.compress(piece) * times)


@pytest.mark.slow
@on_linux
def test_a_compressed_file_that_outgrows_memory_late(folder):
    start = pd.DataFrame(np.random.default_rng(0).random((200_000, 3)), columns=["a", "b", "y"]).to_csv(
        index=False
    )
    packed(folder / "t.csv.gz", start.encode(), b"0,0,0\n" * 10**6, 2000)
    assert "GB is free. Set data.max_rows" in capped("data.path=t.csv.gz", "data.target=y").stderr


@pytest.mark.slow
@on_linux
@pytest.mark.parametrize("start", [b"", b"a,y\n" + b"1,2\n" * 900], ids=["first", "late"])
def test_one_endless_line(folder, start):
    packed(folder / "t.csv.gz", start, b"x" * 10**7, 1000)
    found = capped("data.path=t.csv.gz", "data.target=y", "data.max_rows=100")
    assert (found.returncode, "A line has more than" in found.stderr) == (2, True)


@pytest.mark.parametrize(
    ("own", "files"),
    [
        ("0::/job/step", {"job/memory.max": 3e9, "job/memory.current": 2.5e9, "job/step/memory.max": "max"}),
        (
            "4:memory:/docker/a\n0::/",
            {"memory/memory.limit_in_bytes": 3e9, "memory/memory.usage_in_bytes": 2.5e9},
        ),
    ],
)
def test_a_container_limits_memory_and_workers(tmp_path, monkeypatch, own, files):
    for name, value in files.items():
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(value if isinstance(value, str) else f"{value:.0f}\n")
        stats = [
            f"{prefix}{kind}_file 400000000" for prefix in ("", "total_") for kind in ("active", "inactive")
        ]
        path.with_name("memory.stat").write_text("\n".join(stats))
    (tmp_path / "own").write_text(own)
    monkeypatch.setattr(memory, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("Memory", (), {"available": 10**11}))
    with pytest.raises(fspipe.UserError, match=r"1\.3 GB is free"):
        memory.require_memory(2e9, "This", "")
    assert Executor(16)._workers() == 2


@pytest.mark.slow
@on_linux
def test_an_install_and_a_home_that_cannot_be_written(folder):
    """A file stands where each cache's folder would be, which stops even the superuser."""
    package = folder / "site" / "fspipe"
    shutil.copytree(Path(fspipe.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copytree(CONF, package / "conf", dirs_exist_ok=True)
    for place in [*(path.with_name("__pycache__") for path in package.rglob("__init__.py")), folder / "home"]:
        place.touch()
    home = dict.fromkeys(
        ["HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME"], str(folder / "home")
    )
    (folder / "tmp").mkdir()
    confined = home | {
        "PYTHONPATH": str(package.parent),
        "TMPDIR": str(folder / "tmp"),
        "NUMBA_CACHE_DIR": "",
    }
    code = "import fspipe; print(fspipe.Anova().fit([[1, 0], [2, 1], [8, 1], [9, 0]], list('aabb')).scores_.argmax())"
    found = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | confined, capture_output=True, text=True
    )
    assert found.stdout == "0\n", found.stderr
    assert list((folder / "tmp").glob("fspipe-*/*/*.nbi"))
