"""What is done about an interrupt, or a disk that cannot be written."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from fspipe.runtime.errors import RunError

_FULL = "Free some space, and give the same command again."
_READ_ONLY = "Work in a folder that you can write to, since results go to ./runs."
_REMEDIES = {
    errno.ENOSPC: _FULL,
    errno.EDQUOT: _FULL,
    errno.EACCES: _READ_ONLY,
    errno.EPERM: _READ_ONLY,
    errno.EROFS: _READ_ONLY,
}
_WORKERS = ("popen_loky", "submitit.local")  # in their command lines


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    """Words a full disk or a read-only folder."""
    try:
        yield
    except OSError as error:
        if error.errno not in _REMEDIES:
            raise
        raise RunError(
            f"Cannot write to {folder}: {os.strerror(error.errno)}. {_REMEDIES[error.errno]}"
        ) from None


@contextmanager
def interruptible() -> Iterator[None]:
    """An interrupt leaves this block as a KeyboardInterrupt, with the workers that it started gone."""
    before = psutil.Process().children()
    try:
        yield
    except BaseException as error:
        if not _is_interrupt(error):
            raise
        _kill_workers([child for child in psutil.Process().children() if child not in before])
        raise KeyboardInterrupt from None


def _is_interrupt(error: BaseException | None) -> bool:
    """Compiled code and some libraries turn an interrupt into an error of their own."""
    return error is not None and (
        isinstance(error, KeyboardInterrupt) or _is_interrupt(error.__cause__ or error.__context__)
    )


def _kill_workers(children: list[psutil.Process]) -> None:
    # Asking would not do: submitit's jobs ignore SIGTERM, and compiled code hears no signal.
    workers = []
    for child in children:
        with suppress(psutil.Error):
            if any(word in " ".join(child.cmdline()) for word in _WORKERS):
                workers += [child, *child.children(recursive=True)]
    for worker in workers:
        with suppress(psutil.Error):
            worker.kill()
