import os
import threading
import time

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
