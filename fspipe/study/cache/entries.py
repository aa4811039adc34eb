"""The cache's folder: one file an entry, shared by any number of processes without locks."""

import hashlib
import os
import shutil
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fspipe.study.cache.codec import decode, encode
from fspipe.study.cache.sources import Sources

_BLOCK = 4096  # the least that a file takes on disk
_SPARE_BYTES = 200e6  # left free for run folders


@dataclass(frozen=True)
class Entries:
    """Any failure to read is a miss, and any failure to write is ignored. A key of None is never found."""

    folder: Path
    limit: float  # bytes
    sources: Sources
    # The keys that this object has read and stored.
    found: set[str] = field(default_factory=set, compare=False)
    written: set[str] = field(default_factory=set, compare=False)

    def get(self, key: str | None) -> Any:
        """The stored value, or None."""
        if key is None:
            return None
        try:
            content = self._path(key).read_bytes()
        except OSError:
            return None
        if content[:32] != _checksum(key, content[32:]):
            return None
        with suppress(OSError):
            os.utime(self._path(key))  # recently used, so evicted last
        with suppress(ValueError, TypeError, KeyError):
            value, imported = decode(content[32:])
            if all(self.sources.digest(name) == digest for name, digest in imported.items()):
                self.found.add(key)
                return value
        return None

    def put(self, key: str | None, value: Any, imported: dict[str, str] | None = None) -> None:
        """Store a value. If a worker made it, ``imported`` is the code that it had."""
        if key is None:
            return
        with suppress(OSError, TypeError):
            content = encode([value, self.sources.imported() | (imported or {})])
            size = len(content) + _BLOCK
            if size > self.limit / 10 or shutil.disk_usage(self.folder.parent).free < size + _SPARE_BYTES:
                return
            # Not the parents: a worker on a machine without the runs folder keeps nothing.
            for folder in (self.folder, self._path(key).parent):
                folder.mkdir(exist_ok=True)
            _write(self._path(key), _checksum(key, content) + content)
            self.written.add(key)
            # A key is as good as a random number, so all writers together look once for each 1% written.
            if int(key[-8:], 16) / 2**32 < 100 * size / self.limit:
                self._evict()

    def exist(self) -> bool:
        """Whether anything was ever stored, which is far cheaper to ask than making a key."""
        return os.path.isdir(self.folder)

    def _path(self, key: str) -> Path:
        return self.folder / key[:2] / key[2:]

    def _evict(self) -> None:
        """Keep the most recently used, up to 90% of the limit."""
        files = []
        for path in self.folder.glob("[0-9a-f][0-9a-f]/*"):
            with suppress(OSError):
                status = path.stat()
                files.append((status.st_mtime_ns, status.st_size + _BLOCK, path))
        room = 0.9 * self.limit
        for _, size, path in sorted(files, reverse=True):
            room -= size
            if room < 0:
                with suppress(OSError):
                    path.unlink()


def subkey(key: str | None, part: object) -> str | None:
    """The key of one part of some work, such as a fold."""
    return key and hashlib.sha256(f"{key} {part}".encode()).hexdigest()


def _checksum(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()


def _write(path: Path, content: bytes) -> None:
    partial = path.with_name(f"{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
