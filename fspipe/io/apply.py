"""Copying some columns of a file to a new one, with their values untouched."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import pandas as pd

from fspipe.io.files import about, pick_columns, read_batches, read_raw
from fspipe.io.join import join_settings, joined, own_key
from fspipe.io.layout import Request
from fspipe.io.output import replaced_input, write_whole
from fspipe.io.settings import DataSettings
from fspipe.io.table import expected_names
from fspipe.io.writers import writer_for
from fspipe.runtime.errors import UserError


def write_columns(
    source: Path, out: Path, needed: list[str], optional: list[str], settings: DataSettings
) -> int:
    """Write the ``needed`` columns, and those of ``optional`` that exist, in the file's order. Returns the rows."""
    write = writer_for(out)
    replaced = replaced_input(out, str(source), settings)
    if replaced:
        raise UserError(f"{out} is the input file {replaced.name}. Choose another name for the output.")
    streamed = not settings.transpose and not settings.join
    request = Request(
        source, settings, expected_names([*needed, *optional]), set, verbatim=True, streamed=streamed
    )
    batches = _selected(request, needed, optional)
    first = next(batches)
    return write_whole(write, chain([first], batches), out, request)


def _selected(request: Request, needed: list[str], optional: list[str]) -> Iterator[pd.DataFrame]:
    for frame in _read(request, needed):
        places = {name.casefold().removeprefix("'"): j for j, name in enumerate(frame.columns)}
        names = list(dict.fromkeys([*needed, *(name for name in optional if name.casefold() in places)]))
        if not names:
            raise UserError("The run selected no features, so there are no columns to write.")
        with about(request.path):
            frame = pick_columns(frame, names, request)
        yield frame[sorted(names, key=lambda name: places.get(name.casefold(), len(places)))]


def _read(request: Request, needed: list[str]) -> Iterator[pd.DataFrame]:
    settings, join = request.settings, request.settings.join
    with about(request.path):
        if join is None:
            yield from read_batches(request)
            return
        frame = read_raw(request)
    if not expected_names(needed) <= expected_names(frame.columns):
        second = Request(Path(join.path), join_settings(settings, join), request.expected, set, verbatim=True)
        with about(second.path):
            other = read_raw(second)
        frame = joined(frame, other, own_key(frame, settings, join), join, [])
    yield frame
