"""Fixtures for the tests that count work and compare whole results."""

import os
import shutil
import time
from collections import Counter
from dataclasses import fields
from pathlib import Path

import pandas as pd
import pytest

from fspipe.models.catalog import MODELS
from fspipe.stages.catalog import STAGES


class Counting:
    """A copy of counting_plugin.py, and the work that it has logged."""

    def __init__(self, folder):
        self.file = Path(shutil.copy(Path(__file__).with_name("counting_plugin.py"), folder))
        self.setting = f"plugins=[{self.file}]"

    def _lines(self):
        log = Path(os.environ["WORK_LOG"])
        return [line.split() for line in log.read_text().splitlines()] if log.exists() else []

    def total(self, kind):
        return sum(what.startswith(kind) for what, _ in self._lines())

    def pids(self):
        return Counter(int(pid) for _, pid in self._lines())

    def take(self):
        """The work since the last call, by kind."""
        work = Counter(what for what, _ in self._lines())
        Path(os.environ["WORK_LOG"]).unlink(missing_ok=True)
        return work

    def wait(self, condition, process=None):
        """Until the condition holds, which must happen while the process still runs."""
        deadline = time.monotonic() + 120
        while not condition():
            if time.monotonic() > deadline and process:
                process.kill()
            assert time.monotonic() < deadline
            assert process is None or process.poll() is None, process.communicate()
            time.sleep(0.02)


@pytest.fixture
def counting(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("plugin")
    monkeypatch.setenv("WORK_LOG", str(folder / "work.log"))
    monkeypatch.setattr("fspipe.runtime.registry._LOADED", {})
    for registry in (STAGES, MODELS):
        monkeypatch.setattr(registry, "_items", dict(registry))
    return Counting(folder)


@pytest.fixture
def assert_same():
    """Compares two results bit for bit, apart from their times and origins."""

    def same(one, other):
        if isinstance(one, pd.DataFrame):
            pd.testing.assert_frame_equal(one, other, check_exact=True)
        elif isinstance(one, dict | list):
            assert len(one) == len(other)
            for key in one.keys() - {"seconds"} if isinstance(one, dict) else range(len(one)):
                same(one[key], other[key])
        else:
            assert one == other

    def compare(one, other):
        names = {field.name for field in fields(one)} - {"run_id", "folder", "command", "overrides", "config"}
        same(*({name: getattr(result, name) for name in names} for result in (one, other)))

    return compare
