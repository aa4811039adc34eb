"""Opening files, compressed or not."""

import bz2
import gzip
import io
import lzma
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from fspipe.core.errors import UserError, listing

_SAMPLE_BYTES = 2**23


def _only_member(archive: IO[bytes]) -> IO[bytes]:
    packed = zipfile.ZipFile(archive)
    names = [name for name in packed.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
    if len(names) != 1:
        raise UserError(f"The archive should hold one file, but it holds {len(names)}: {listing(names, 5)}.")
    try:
        return packed.open(names[0])
    except RuntimeError:
        raise UserError("The archive has a password, or an unusual compression. Unpack it first.") from None


UNPACKERS: dict[str, Any] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
    ".zst": lambda file: pa.CompressedInputStream(file, "zstd"),
}


def extension(path: Path) -> str:
    """The extension in lower case, without that of the compression."""
    return (path.with_suffix("") if path.suffix.lower() in UNPACKERS else path).suffix.lower()


def unpacked(path: Path, file: IO[bytes]) -> IO[bytes]:
    """The content of ``file``, which the caller opened from ``path`` and closes."""
    return UNPACKERS.get(path.suffix.lower(), lambda plain: plain)(file)


@contextmanager
def decoded(path: Path, encoding: str | None) -> Iterator[IO[str]]:
    """The content as text, with its line ends as they are."""
    with (
        path.open("rb") as file,
        io.TextIOWrapper(unpacked(path, file), encoding or "utf-8-sig", newline="") as text,
    ):
        yield text


def unpacked_size(path: Path) -> float:
    """The size of the content in bytes, estimated from its start."""
    size = path.stat().st_size
    if path.suffix.lower() not in UNPACKERS:
        return size
    with path.open("rb") as file:
        content = unpacked(path, file)
        read = len(content.read(_SAMPLE_BYTES))
        return read if read < _SAMPLE_BYTES else read * size / file.tell()
