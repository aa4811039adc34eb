"""Running independent pieces of work, here or in worker processes."""

import math
import os
import signal
import threading
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager, suppress
from time import perf_counter, process_time, sleep
from typing import Any, TypeVar

import joblib
import psutil
from threadpoolctl import threadpool_limits

from fspipe.runtime.errors import RunError
from fspipe.runtime.memory import free_memory
from fspipe.runtime.registry import LoadedPlugins

S = TypeVar("S")
T = TypeVar("T")
R = TypeVar("R")

_WORTH_WORKERS = 6.0  # seconds of work left; starting a worker takes about two
_ONCE_STARTED = 0.25  # of that much work is worth workers that are already there
_LEAST_SHARE = 0.1  # of a core, that a process gets on a busy machine
_BATCH_SECONDS = 2.0
# Each worker holds several copies of the table, so every this many bytes of it call for that much work again.
_SMALL_TABLE = 5e6
_WORKER_BYTES, _WORKER_COPIES = 5e8, 4


class Executor:
    """Works in this process, and hands over to workers once what is left is worth starting them.

    The clock decides only where an item runs, never its result.
    """

    def __init__(self, n_jobs: int = 1, table_bytes: int = 0) -> None:
        self.n_jobs, self.table_bytes = joblib.effective_n_jobs(n_jobs), table_bytes
        self._loading: Generator[None, None, None] | None = None
        self._has_workers = False

    @contextmanager
    def expecting(self, function: Callable[..., Any], count: int, seconds: float) -> Iterator[None]:
        """The next ``map`` within is of this function, with about so many items and seconds in all.

        If that is worth workers, they load their code while this process is still at other work, and get every item.
        """
        if count > 1 and self._is_worth(seconds):
            calls = [joblib.delayed(run_batch)(LoadedPlugins(), function, None, ())] * min(
                count, self._workers()
            )
            self._loading = processes(max(2, len(calls)), return_as="generator", batch_size=1)(calls)
        try:
            yield
        finally:
            if self._loading:
                _stop(self._loading)
            self._loading = None

    def map(
        self, function: Callable[[S, T, int], R], shared: S, items: Sequence[T]
    ) -> Generator[R, None, None]:
        """``function(shared, item, threads)`` for each item, in order."""
        if self._loading and len(items) > 1:
            yield from self._in_workers(function, shared, items, 1)
            return
        latest = math.inf
        for done, item in enumerate(items, 1):
            started, used = perf_counter(), process_time()
            result = function(shared, item, self.n_jobs)
            before, latest = latest, _own_seconds(perf_counter() - started, process_time() - used)
            quickest = min(before, latest)  # not of all, since the cache may have served the first ones
            yield result
            rest = items[done:]
            # The first item may have paid for loading code, so it is believed only if it was really slow.
            measured = done > 1 or quickest > _WORTH_WORKERS / 2
            if measured and len(rest) > 1 and self._is_worth(quickest * len(rest)):
                size = min(math.ceil(_BATCH_SECONDS / quickest), math.ceil(len(rest) / self.n_jobs / 2))
                yield from self._in_workers(function, shared, rest, size)
                return

    def _is_worth(self, seconds: float) -> bool:
        start = _ONCE_STARTED if self._has_workers else 1.0
        return seconds > _WORTH_WORKERS * (start + self.table_bytes / _SMALL_TABLE) and self._workers() > 1

    def _workers(self) -> int:
        """As many as there are cores and memory for."""
        each = _WORKER_BYTES + _WORKER_COPIES * self.table_bytes
        return 1 if self.n_jobs == 1 else min(self.n_jobs, int(free_memory() // each))

    def _in_workers(
        self, function: Callable[[S, T, int], R], shared: S, items: Sequence[T], size: int
    ) -> Iterator[R]:
        starts = range(0, len(items), size)
        workers = max(2, min(self._workers(), len(starts)))
        # The batches of the last round share the cores that would be idle.
        last = starts[-(len(starts) % workers or workers) :]
        calls = (
            joblib.delayed(run_batch)(
                LoadedPlugins(),
                function,
                shared,
                items[at : at + size],
                self.n_jobs // len(last) if at in last else 1,
            )
            for at in starts
        )
        with _deaths_explained():
            list(self._loading or ())
            self._loading, self._has_workers = None, True
            batches = processes(workers, return_as="generator", batch_size=1)(calls)
            try:
                for results in batches:
                    yield from results
            finally:
                _stop(batches)


def _own_seconds(elapsed: float, used: float) -> float:
    """Waiting for a core on a busy machine does not count, as workers would wait too. Other waiting does."""
    return min(elapsed, used) if used > _LEAST_SHARE * elapsed else elapsed


@contextmanager
def _deaths_explained() -> Iterator[None]:
    try:
        yield
    except BrokenExecutor as error:
        raise RunError("A worker process died, perhaps for lack of memory. Try a lower n_jobs.") from error


def _stop(batches: Generator[Any, None, None]) -> None:
    """Kill the workers if they are still at work, without joblib's remarks on what was left undone.

    Its thread that feeds them may look for a batch that it has just cancelled, and end with a harmless KeyError.
    """
    report = threading.excepthook

    def unless_cancelled(failure: Any) -> None:
        if not (failure.exc_type is KeyError and failure.thread.name == "ExecutorManagerThread"):
            report(failure)

    threading.excepthook = unless_cancelled
    try:
        with warnings.catch_warnings(action="ignore"):
            batches.close()  # waits for that thread
    finally:
        threading.excepthook = report


def processes(n_jobs: int, **settings: Any) -> joblib.Parallel:
    """Worker processes that do not outlive this one, however it ends."""
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        return joblib.Parallel(n_jobs, initializer=_follow, initargs=(os.getpid(),), **settings)


def _follow(parent: int) -> None:
    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, and the parent acts on it
    threading.Thread(target=watch, daemon=True).start()


def run_batch(
    plugins: Any, function: Callable[[S, T, int], R], shared: S, items: Sequence[T], threads: int = 1
) -> list[R]:
    """What a worker runs. ``plugins`` comes first, so that it is unpickled before the stages that need it."""
    with threadpool_limits(1):
        return [function(shared, item, threads) for item in items]
