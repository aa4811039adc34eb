"""What travels to a Dask worker, and what it does there."""

import ctypes
import io
import pickle
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from fspipe.runtime.errors import RunError
from fspipe.runtime.registry import LoadedPlugins
from fspipe.study.cache.sources import Sources

_LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn", "numba")
_LARGE_BYTES = 2**16
_POLL_SECONDS = 0.25
_OPENING = threading.Lock()


def software() -> dict[str, str]:
    """What two machines must have in common to give one result."""
    found = {"Python": "{}.{}".format(*sys.version_info)} | {name: version(name) for name in _LIBRARIES}
    return found | {name: f"code {digest[:8]}" for name, digest in Sources().packages().items()}


class Payload:
    """Content with the sender's plugins. Large arrays travel apart, in ``arrays``.

    It is opened only where it runs, so the scheduler needs no fspipe. One that holds a function and its
    shared argument is called with an item.
    """

    def __init__(self, content: Any, expected: dict[str, str]) -> None:
        import cloudpickle

        large: dict[int, tuple[int, np.ndarray]] = {}

        class Packer(cloudpickle.Pickler):
            def persistent_id(self, value: Any) -> int | None:
                if type(value) is np.ndarray and value.nbytes > _LARGE_BYTES and not value.dtype.hasobject:
                    return large.setdefault(id(value), (len(large), value))[0]
                return None

        stream = io.BytesIO()
        Packer(stream).dump(content)
        self.plugins, self.content, self.expected = pickle.dumps(LoadedPlugins()), stream.getvalue(), expected
        self.arrays = [array for _, array in large.values()]
        self._opened: dict[int, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"arrays": [], "_opened": {}}

    def __call__(self, item: Any, *arrays: np.ndarray) -> Any:
        # Each thread has its own copy of all but the large arrays, since tables fill their memos as they go.
        thread = threading.get_ident()
        if thread not in self._opened:
            self._opened[thread] = self._open(arrays)
        function, shared = self._opened[thread]
        with _cancellable():
            return function(shared, item, 1)

    def check(self, arrays: Sequence[np.ndarray]) -> None:
        """Raise if this worker cannot open the payload."""
        self._open(arrays)

    def _match_sender(self) -> None:
        """Load the plugins, and refuse to work with other software than the sender's."""
        with _OPENING:
            try:
                pickle.loads(self.plugins)
            except ImportError as error:
                raise RunError(f"A Dask worker cannot load the plugins: {error}. Install it there.") from None
            found = software()
        for name, wanted in self.expected.items():
            if found.get(name) != wanted:
                raise RunError(
                    f"A Dask worker has another {name} ({found.get(name)}) than this machine ({wanted}). "
                    "Install the same on both, and restart whatever has run since it was changed."
                )

    def _open(self, arrays: Sequence[np.ndarray]) -> Any:
        class Unpacker(pickle.Unpickler):
            def persistent_load(self, number: int) -> np.ndarray:
                return np.require(arrays[number], requirements="W")  # kernels are compiled for writable ones

        self._match_sender()
        opened = Unpacker(io.BytesIO(self.content)).load()
        threadpool_limits(1)  # never undone: the limit is the process's, and other threads are still at work
        return opened


class _Cancelled(BaseException):
    """Not an Exception, so that no estimator mistakes it for a failed fit."""


@contextmanager
def _cancellable() -> Iterator[None]:
    """Dask lets a cancelled task run to its end, which may take hours. This interrupts it, as Ctrl-C would.

    Only Python's C API can interrupt a thread. A flag would not do, since no estimator or plugin looks at one.
    """
    from distributed import get_worker

    worker = get_worker()
    task, thread = worker.state.tasks.get(worker.get_current_task()), threading.get_ident()
    done, ending = threading.Event(), threading.Lock()

    def watch() -> None:
        while not done.wait(_POLL_SECONDS):
            with ending:
                if task and task.state == "cancelled" and not done.is_set():
                    ctypes.pythonapi.PyThreadState_SetAsyncExc(
                        ctypes.c_ulong(thread), ctypes.py_object(_Cancelled)
                    )
                    return

    threading.Thread(target=watch, daemon=True).start()
    try:
        try:
            yield
        finally:
            with ending:
                done.set()
    except _Cancelled:
        raise CancelledError from None
