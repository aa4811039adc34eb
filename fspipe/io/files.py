"""Any file to a frame with a unique name for each column, only rows of data, and its text still uninterpreted."""

import csv
import lzma
import zipfile
import zlib
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError

from fspipe.io.formats import reader_for
from fspipe.io.layout import TOO_LARGE, Request, transposed
from fspipe.io.rows import blank_cells, data_rows
from fspipe.runtime.errors import UserError, counted, listing, suggest

_DAMAGED = (
    OSError, EOFError, ValueError, OverflowError, RecursionError, NotImplementedError, csv.Error,
    zipfile.BadZipFile, zlib.error, lzma.LZMAError, pa.ArrowException, CalamineError,
)  # fmt: skip


@contextmanager
def about(path: Path) -> Iterator[None]:
    """Put the file's name before any message."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{path.name}: {error}") from None


def read_batches(request: Request) -> Iterator[pd.DataFrame]:
    """The file's cells, in one batch unless the request is streamed. The index numbers the data rows from 0."""
    settings, batches = request.settings, _parsed(request)
    if settings.transpose:
        batches = _one_row_a_sample(batches, request)
    is_empty = True
    for batch in data_rows(_with_names(batches), request, settings.skip_rows):
        if not batch.empty:
            is_empty = False
            yield batch
    if is_empty:
        raise UserError("The table has no data rows. Check the path, and data.header or data.sheet.")


def read_raw(request: Request) -> pd.DataFrame:
    """The cells of a request that is not streamed."""
    [frame] = read_batches(request)
    return frame


def _parsed(request: Request) -> Iterator[pd.DataFrame]:
    try:
        content = reader_for(request)(request)
        yield from [content] if isinstance(content, pd.DataFrame) else content
    except UserError:
        raise
    except MemoryError:
        raise UserError(f"The table does not fit in memory. {TOO_LARGE}") from None
    except UnicodeError:
        raise UserError(
            f"This is not {request.settings.encoding or 'UTF-8'} text. Set data.encoding: Excel on Windows "
            "often saves cp1252. Or save the file again as 'CSV UTF-8'."
        ) from None
    except _DAMAGED as error:
        raise UserError(
            f"The file cannot be read ({str(error).strip()[:200]}). Check that it is complete, and that its "
            "extension names its format."
        ) from None
    pa.default_memory_pool().release_unused()  # or PyArrow keeps as much again as the table takes


def _one_row_a_sample(batches: Iterator[pd.DataFrame], request: Request) -> Iterator[pd.DataFrame]:
    settings = request.settings
    [frame] = data_rows(batches, request, [])
    if not request.is_transposed and not frame.empty:
        frame = frame.iloc[:, _used_columns(frame)]
        key = settings.id if settings.id is not None else settings.join.key if settings.join else ""
        frame = transposed(frame, str(key), request)
    yield frame


def _with_names(batches: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """The first batch decides which columns there are."""
    names = None
    for batch in batches:
        if names is None:
            used = _used_columns(batch)
            names = pd.Index(_unique(batch.columns[used].tolist()), dtype=object)
        batch = batch if all(used) else batch.iloc[:, used]
        batch.columns = names
        yield batch


def _used_columns(frame: pd.DataFrame) -> list[bool]:
    """Whether each column has a name or a value."""
    return [bool(name) or not blank_cells(frame.iloc[:, j]).all() for j, name in enumerate(frame.columns)]


def _unique(names: list[str]) -> list[str]:
    stem = "unnamed_" if any(names) else "x"
    names = [name or f"{stem}{j}" for j, name in enumerate(names)]
    for name, times in Counter(names).most_common(1):
        if times > 1:
            places = listing(j + 1 for j, other in enumerate(names) if other == name)
            raise UserError(
                f"Columns {places} are all called '{name}'. Give each its own name or, if the header is another "
                "line, set data.header."
            )
    return names


def pick_columns(
    frame: pd.DataFrame, wanted: Sequence[str], request: Request, may_lack: Collection[str] = ()
) -> pd.DataFrame:
    """The columns of a further file that match the first file's, whatever their letter case.

    An apostrophe before a name, which keeps a spreadsheet from reading it as a formula, is ignored too.
    """
    exact = set(frame.columns)
    spare = {name.casefold().removeprefix("'"): name for name in sorted(exact.difference(wanted))}
    renamed = {spare[n.casefold()]: n for n in wanted if n not in exact and n.casefold() in spare}
    frame = frame.rename(columns=renamed) if renamed else frame
    absent = [name for name in wanted if name not in frame.columns]
    if request.omits_zeros:
        zeros = pd.arrays.SparseArray(np.zeros(len(frame)), fill_value=0.0)
        unseen = {name: zeros for name in absent if name[0] == "x" and name[1:].isdigit()}
        frame = pd.concat([frame, pd.DataFrame(unseen, index=frame.index)], axis=1)
        absent = [name for name in absent if name not in unseen]
    absent = [name for name in absent if name not in may_lack]
    if absent:
        hint = suggest(absent[0], spare.values())
        raise UserError(
            f"The file lacks {counted(len(absent), 'column')}: {listing(map(repr, absent))}. "
            + (hint if hint.startswith("Did") else "Add what is missing, under the same name.")
        )
    return frame[[name for name in wanted if name in frame.columns]]
