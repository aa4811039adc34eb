"""Telling a run that was killed outright from one that is still running.

A run's process holds a lock on a file under runs/ until the run has ended. The system frees the lock however the
process dies, so a file that no one has locked is that of a run which could not end itself.
"""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from fspipe.tracking.store import Store

_HELD: dict[Path, FileLock] = {}


def hold(store: Store, key: str) -> None:
    lock = FileLock(_path(store, key), thread_local=False)
    with suppress(OSError, NotImplementedError):  # a read-only folder, or a file system without locks
        lock.acquire(timeout=10)
        _HELD[_path(store, key)] = lock


def release(store: Store, key: str, ended: bool) -> None:
    """Unless the run has ``ended`` in the store, its file stays for the next command to find."""
    path = _path(store, key)
    if path in _HELD:
        _HELD.pop(path).release()
    with suppress(OSError):
        if ended:
            path.unlink()


def orphans(store: Store) -> Iterator[str]:
    """The keys of this store's runs whose processes are gone."""
    for path in store.runs.glob(_path(store, "[0-9a-f]" * 32).name):
        with suppress(OSError, NotImplementedError), FileLock(path, timeout=0):  # a timeout is an OSError
            yield path.name[-32:]


def _path(store: Store, key: str) -> Path:
    place = "local" if store.is_default else hashlib.sha256(store.uri.encode()).hexdigest()[:12]
    return store.runs / f".running-{place}-{key}"
