"""Writing a command's output file whole or not at all, and never over an input."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from fspipe.io.layout import Request
from fspipe.io.settings import DataSettings
from fspipe.io.writers import Writer
from fspipe.runtime.errors import UserError


def replaced_input(out: Path, table: str, settings: DataSettings) -> Path | None:
    """The input file that ``out`` is, if any. Refuses an ``out`` that lies inside an input folder."""
    join = settings.join.path if settings.join else None
    inputs = [table, settings.path, *settings.test_files.values(), join]
    real = Path(os.path.realpath(out))
    for path in (Path(path) for path in inputs if path and os.path.exists(path)):
        if real.exists() and real.samefile(path):
            return path
        if real.is_relative_to(path.resolve()):
            raise UserError(f"{out} would become a part of the input, {path.name}. Choose another folder.")
    return None


def write_whole(write: Writer, batches: Iterable[pd.DataFrame], out: Path, request: Request) -> int:
    """Returns the number of rows. A failure leaves any earlier file as it was."""
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=out.parent) as folder:
            draft = Path(folder, out.name)  # its own name, which compressors record
            rows = write(batches, draft, request)
            draft.replace(out)
    except OSError as error:
        raise UserError(f"Cannot write {out}: {error.strerror or error}. Choose another path.") from None
    return rows
