"""What the readers share: the request, the limits of size, and finding the header among the first rows."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from fspipe.io.cells import label
from fspipe.io.numbers import is_number
from fspipe.io.settings import DataSettings
from fspipe.runtime.errors import UserError, counted, listing
from fspipe.runtime.memory import require_memory
from fspipe.runtime.names import match_columns

HEAD_ROWS = 500
MAX_COLUMNS = 500_000
BATCH_CELLS = 2**23
INDEX = "index"  # the role of a column of row labels
INSTANCE_WEIGHT = "instance_weight"
TOO_LARGE = (
    "Set data.max_rows to study a sample of a CSV file, Parquet data or a query, or use fewer columns."
)
_ROWS_WORTH_A_THREAD = 10_000  # PyArrow makes a task of each column
_NEAR = 20  # how many rows of the table's shape may come before the header


class Misfit(NamedTuple):
    """A line of text with the wrong number of fields."""

    rows_before: int  # in its batch
    text: str
    start: str  # its first field, or all of it if spaces separate the fields
    fields: int
    expected: int


@dataclass
class Request:
    """A file to read, and what its reader finds out on the way."""

    path: Path
    settings: DataSettings
    expected: set[str]  # names in lower case, any of which gives the header away
    as_text: Callable[[list[str]], set[str]]  # given all the names, those whose cells must stay as typed
    verbatim: bool = False  # whether missing values and types stay as the file has them
    streamed: bool = False  # whether the reader may give the rows in batches

    notes: list[str] = field(default_factory=list)
    mark: str | None = None
    sep: str | None = None
    misfits: list[Misfit] = field(default_factory=list)  # of the latest batch
    may_have_notes: bool = False  # whether people can type above and below the table
    is_transposed: bool = False
    omits_zeros: bool = False  # whether a feature that is 0 throughout goes unmentioned

    # What the file itself says of its columns, by name.
    roles: dict[str, str] = field(default_factory=dict)  # INDEX, or a setting such as group_by
    categorical: set[str] = field(default_factory=set)
    date_formats: dict[str, str] = field(default_factory=dict)
    declares_levels: bool = False  # whether a categorical's NA is a level, and no missing value


def require_size(rows: float, columns: int, bytes_a_cell: float = 16.0, fix: str = TOO_LARGE) -> None:
    """Refuse a table that is too large. A number takes 8 bytes, and is held twice for a moment."""
    if columns > MAX_COLUMNS:
        raise UserError(
            f"The table has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. Remove the rarest or emptiest."
        )
    require_memory(
        bytes_a_cell * rows * columns, f"Reading about {rows:,.0f} rows by {columns:,} columns", fix
    )


def present(patterns: Iterable[object], names: Sequence[str]) -> set[str]:
    """The columns that match. A pattern that matches none may be meant for another file of the study."""
    known = set(names)
    found = {pattern for pattern in patterns if isinstance(pattern, str) and pattern in known}
    for pattern in set(patterns) - found - {None}:
        with contextlib.suppress(UserError):
            found.update(match_columns([pattern], names, ""))
    return found


def usual_width(rows: Sequence[Sequence[Any]]) -> tuple[int, int]:
    """The number of fields that most cells' rows have, and how many rows have it."""
    counts = Counter(len(row) for row in rows if any(cell != "" for cell in row))
    return max(counts.items(), key=lambda item: item[0] * item[1] ** 2, default=(0, 0))


def find_header(rows: Sequence[Sequence[Any]], request: Request) -> tuple[int, list[str]]:
    """The row in which the data starts, and the column names, which are blank if there is no header."""
    header, width = request.settings.header, usual_width(rows)[0]
    request.may_have_notes = True
    if not width:
        raise UserError("The file is empty. Check the path, or export the table again.")
    if not isinstance(header, bool | None):
        if header > len(rows) or not any(map(label, rows[header - 1])):
            raise UserError(f"data.header is {header}, but that line has no names. The first line is 1.")
        return header, list(map(label, rows[header - 1]))
    expected = set() if header is False or request.settings.transpose else request.expected
    at = _first_row(rows, width, expected)
    if any(label(cell) for row in rows[:at] for cell in row):
        where = "data" if header is False else "header"
        request.notes.append(f"Skipped {counted(at, 'line')} above the {where}.")
    if header is False:
        return at, [""] * width
    names = list(map(label, rows[at]))
    if header is None and not _has_any(names, expected) and _is_data(names, rows[at + 1 :]):
        raise UserError(
            f"Line {at + 1} looks like data, not column names: {listing(names, 5)}. If there is no header, set "
            "data.header=false and give data.target by position (-1 is the last column). Otherwise set "
            "data.header to the line with the names."
        )
    return at + 1, names


def _first_row(rows: Sequence[Sequence[Any]], width: int, expected: set[str]) -> int:
    """The first row that has the table's shape, unless one just below has the expected names."""
    shaped = [at for at, row in enumerate(rows) if abs(len(row) - width) <= 1]
    used = sum(any(j < len(rows[at]) and rows[at][j] != "" for at in shaped) for j in range(width))
    full: list[int] = []
    for at in shaped:
        cells = list(map(label, rows[at]))
        # The first name may be blank or left out, above row labels, and so may several above a pandas index.
        unnamed = next((j for j, cell in enumerate(cells) if cell), 0)
        is_header = (
            unnamed and all(cells[unnamed:]) and _has_any(cells, expected) and len(cells) > unnamed + 1
        )
        filled = len(cells) if is_header else sum(map(bool, cells)) + (len(cells) < width or not cells[0])
        if any(cells) and (used < 3 or filled > max(used / 2, 2)) and (used < 2 or filled > 1):
            numbers = any(map(is_number, cells))
            if _has_any(cells, expected) and not (full and numbers):
                return at
            full.append(at)
            if len(full) > _NEAR:
                break
    return full[0] if full else shaped[0]


def _has_any(cells: list[str], expected: set[str]) -> bool:
    return any(cell.casefold() in expected and not is_number(cell) for cell in cells)


def _is_data(names: list[str], below: Sequence[Sequence[Any]]) -> bool:
    """Whether the names are numbers above all the numbers or, with no numbers, mostly recur below."""
    columns = zip(names[:50], *(row for row in below if len(row) >= len(names)), strict=False)
    numeric, recurring = [], []
    for name, *cells in columns:
        texts = [text for text in map(label, cells) if text]
        recurring.append(name in texts)
        if name and sum(map(is_number, texts)) > len(texts) / 2:
            numeric.append(is_number(name))
    return sum(numeric or recurring) > len(numeric or recurring) / 2


def from_arrow(table: pa.Table, types: Any = None) -> pd.DataFrame:
    """The system's allocator gives the memory back once the frame is gone; PyArrow's own would keep it."""
    threads = len(table) > _ROWS_WORTH_A_THREAD
    return table.to_pandas(
        pa.system_memory_pool(),
        ignore_metadata=True,
        date_as_object=False,
        types_mapper=types,
        use_threads=threads,
    )


def named(frame: pd.DataFrame, names: Sequence[Any]) -> pd.DataFrame:
    """Give the frame the file's names, which may still be blank or repeated.

    In place, as even a shallow copy of a frame visits each of its text or sparse columns.
    """
    frame.columns = pd.Index(list(map(column_name, names)), dtype=object)
    return frame


def column_name(cell: Any) -> str:
    return " ".join(label(cell).splitlines())


def narrowed(column: np.ndarray) -> pd.Series:
    """A column of Python objects as floats, if it holds nothing but numbers."""
    numbers = pd.api.types.infer_dtype(column) in ("floating", "integer", "mixed-integer-float", "empty")
    return pd.Series(column, dtype=float if numbers else object)


def transposed(frame: pd.DataFrame, key: str, request: Request) -> pd.DataFrame:
    """The first column gives the names, and the header becomes a first column of row labels, called ``key``."""
    body = frame.iloc[:, 1:]
    numeric = all(isinstance(dtype, np.dtype) and dtype.kind in "fiu" for dtype in body.dtypes)
    require_size(body.shape[1], len(body), 16.0 if numeric else 100.0)
    values = body.to_numpy(float if numeric else object).T
    flipped = pd.DataFrame(values, dtype=values.dtype)
    names = frame.iloc[:, 0].astype(object).fillna("").tolist()
    request.roles.clear()
    request.is_transposed, request.may_have_notes = True, False
    if any(body.columns):
        flipped.insert(0, -1, body.columns.tolist())
        names.insert(0, key or frame.columns[0] or "sample")
        request.roles[column_name(names[0])] = INDEX
    return named(flipped, names)
