import itertools
import os
import threading
import time

import pytest
from joblib.externals.loky.process_executor import _ExecutorManagerThread

from fspipe.runtime import executor


def process_ids(pool, count):
    return pool.map(lambda shared, item, threads: os.getpid(), None, range(count))


def test_no_workers_start_for_a_table_that_their_copies_would_not_fit_beside(monkeypatch):
    monkeypatch.setattr(executor, "_WORTH_WORKERS", 0.0)
    assert set(process_ids(executor.Executor(2, table_bytes=10**15), 6)) == {os.getpid()}


def test_stopping_the_workers_early_shows_no_error_of_joblibs(monkeypatch):
    def delayed(thread, check=_ExecutorManagerThread.is_shutting_down):
        time.sleep(0.05)  # as on a busy machine, between taking a new batch and handing it over
        return check(thread)

    failures = []
    monkeypatch.setattr(executor, "_WORTH_WORKERS", 0.0)
    monkeypatch.setattr(executor, "_BATCH_SECONDS", 1e-9)
    monkeypatch.setattr(_ExecutorManagerThread, "is_shutting_down", delayed)
    monkeypatch.setattr(threading, "excepthook", failures.append)
    found = process_ids(executor.Executor(2), 1000)
    assert {next(found) for _ in range(8)} - {os.getpid()}
    found.close()
    assert (failures, threading.excepthook) == ([], failures.append)


def whereabouts(shared, item, threads):
    return os.getpid(), threads


def test_expected_work_goes_to_workers_from_its_first_item_and_the_last_gets_the_idle_cores():
    pool = executor.Executor(2)
    with pool.expecting(whereabouts, 5, seconds=100):
        places, threads = zip(*pool.map(whereabouts, None, range(5)), strict=True)
    assert os.getpid() not in places
    assert threads == (1, 1, 1, 1, 2)


@pytest.mark.parametrize(("n_jobs", "seconds"), [(2, 1), (1, 100)])
def test_no_workers_are_started_for_little_work_or_one_core(n_jobs, seconds):
    pool = executor.Executor(n_jobs)
    with pool.expecting(whereabouts, 5, seconds):
        assert set(pool.map(whereabouts, None, range(5))) == {(os.getpid(), n_jobs)}


@pytest.mark.filterwarnings("error")
def test_workers_that_were_not_needed_are_stopped_and_later_work_stays_here():
    pool = executor.Executor(2)
    with pool.expecting(whereabouts, 5, seconds=100):
        assert list(pool.map(whereabouts, None, [])) == []
    assert set(process_ids(pool, 3)) == {os.getpid()}


def test_work_that_is_slow_only_because_the_machine_is_busy_stays_here(monkeypatch):
    # Each item takes 1 s, of which 0.2 s on a core.
    monkeypatch.setattr(executor, "perf_counter", itertools.count().__next__)
    monkeypatch.setattr(executor, "process_time", itertools.count(step=0.2).__next__)
    assert set(process_ids(executor.Executor(2), 20)) == {os.getpid()}
