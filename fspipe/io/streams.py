"""Opening files, compressed or not."""

import bz2
import codecs
import gzip
import io
import lzma
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from fspipe.runtime.errors import UserError, listing
from fspipe.runtime.memory import require_memory

MAX_LINE = 2**26  # characters
BLOCK = 2**24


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


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() in UNPACKERS


def extension(path: Path) -> str:
    """The extension in lower case, without that of the compression."""
    return (path.with_suffix("") if is_compressed(path) else path).suffix.lower()


def unpacked(path: Path, file: IO[bytes]) -> IO[bytes]:
    """The content of ``file``, which the caller opened from ``path`` and closes."""
    return UNPACKERS.get(path.suffix.lower(), lambda plain: plain)(file)


def first_bytes(path: Path) -> bytes:
    """The start of the unpacked content."""
    with path.open("rb") as file:
        return unpacked(path, file).read(4096)


def marked_encoding(path: Path) -> str | None:
    """UTF-16, if the file starts with its byte-order mark."""
    return "utf-16" if first_bytes(path).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else None


class Text:
    """A file's content as text, with its line ends as they are."""

    def __init__(self, path: Path, file: IO[bytes], encoding: str | None) -> None:
        self._file, self._size = file, path.stat().st_size
        self._text = io.TextIOWrapper(unpacked(path, file), encoding or "utf-8-sig", newline="")

    def line(self) -> str:
        """The rest of the current line, or nothing at the end of the file."""
        line = self._text.readline(MAX_LINE)
        if len(line) == MAX_LINE:
            raise UserError(
                f"A line has more than {MAX_LINE:,} characters, which is the limit. Check that the file is a table."
            )
        return line

    def __iter__(self) -> Iterator[str]:
        return iter(self.line, "")

    def blocks(self, bytes_a_character: float = 0, fix: str = "Use fewer rows.") -> Iterator[str]:
        """The remaining lines, many at a time.

        A caller that keeps them says how much memory it needs. That is checked anew with each block, since the
        start of a compressed file does not tell how large it is.
        """
        read = 0
        for block in iter(lambda: self._text.read(BLOCK) + self.line(), ""):
            read += len(block)
            expected = read * self._size / self._file.tell()
            require_memory(
                bytes_a_character * expected, f"Reading about {expected / 1e9:,.1f} GB of text", fix
            )
            yield block


@contextmanager
def decoded(path: Path, encoding: str | None) -> Iterator[Text]:
    with path.open("rb") as file:
        yield Text(path, file, encoding or marked_encoding(path))
