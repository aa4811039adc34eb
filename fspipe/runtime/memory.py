"""How much memory is free, and refusing an allocation that cannot succeed."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import psutil

from fspipe.runtime.errors import UserError

_ALWAYS_FITS = 2**28
_LONG_COLUMN = 50_000  # rows
_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By the controller's name, which is empty in version 2: the files of the limit and the use, and the statistics' prefix.
_GROUP_FILES = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


def free_memory() -> int:
    """The bytes that this process and its workers can still use: the machine's, or less in a container."""
    return max(0, min([psutil.virtual_memory().available, *_free_in_control_groups()]))


def is_moved_by_column(n_rows: int, n_columns: int) -> bool:
    """Whether a table is so large that each column is freed as it is copied, and none is ever held twice."""
    return n_rows >= _LONG_COLUMN and 8 * n_rows * n_columns >= _ALWAYS_FITS


def require_memory(n_bytes: float, what: str, fix: str) -> None:
    """Stop with a message if ``n_bytes`` more would not fit in memory."""
    if n_bytes < _ALWAYS_FITS:
        return
    free = min([free_memory(), *_free_under_ulimit()])
    if n_bytes > free:
        raise UserError(
            f"{what} needs about {n_bytes / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free. {fix}"
        )


def _free_in_control_groups() -> Iterator[int]:
    """Containers and batch schedulers set their limit on the process's control group, or on one above it."""
    lines = _OWN_GROUPS.read_text(encoding="utf-8").splitlines() if _OWN_GROUPS.exists() else []
    for _, controller, path in (line.split(":", 2) for line in lines):
        if controller not in _GROUP_FILES:
            continue
        limit, used, prefix = _GROUP_FILES[controller]
        own = Path(path.lstrip("/"))
        for folder in (_GROUPS / controller / group for group in (own, *own.parents)):
            with contextlib.suppress(OSError, ValueError, KeyError):  # there is no such group, or no limit
                room = int((folder / limit).read_bytes()) - int((folder / used).read_bytes())
                stats = dict(
                    map(str.split, (folder / "memory.stat").read_text(encoding="utf-8").splitlines())
                )
                # Cached files count as used, but give way.
                yield room + int(stats[f"{prefix}active_file"]) + int(stats[f"{prefix}inactive_file"])


def _free_under_ulimit() -> Iterator[int]:
    if psutil.LINUX:
        process = psutil.Process()
        used = process.memory_info()
        for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            limit = process.rlimit(kind)[0]
            if limit != psutil.RLIM_INFINITY:
                yield max(0, limit - taken)
