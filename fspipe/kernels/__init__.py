"""Numerical routines: arrays in, arrays out."""

import os
import stat
import tempfile
from pathlib import Path

import numba


def _private_folder() -> str:
    """A temporary folder that lasts between runs. Its files are run as code, so no one else may write there."""
    if hasattr(os, "getuid"):
        folder = Path(tempfile.gettempdir(), f"fspipe-kernels-{os.getuid()}")
        if not os.path.lexists(folder):
            folder.mkdir(mode=0o700, exist_ok=True)
        found = folder.lstat()
        if stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid() and not found.st_mode & 0o022:
            return str(folder)
    return tempfile.mkdtemp(prefix="fspipe-kernels-")


# Numba caches beside the source or in the user's home. If it can write to neither, no kernel could be imported.
try:
    numba.njit(cache=True)(_private_folder)  # this looks for the cache, and compiles nothing
except RuntimeError:
    numba.config.CACHE_DIR = _private_folder()  # type: ignore[attr-defined]
