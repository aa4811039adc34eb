"""Copying some columns of a file to a new one, with their values untouched."""

import datetime
import math
import os
import uuid
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import feather, parquet

from fspipe.core.errors import UserError, listing
from fspipe.io.cells import label
from fspipe.io.files import about, pick_columns, read_raw
from fspipe.io.garbage import collector_paused
from fspipe.io.layout import Request
from fspipe.io.second import join_settings, joined, own_key
from fspipe.io.settings import DataSettings
from fspipe.io.streams import extension
from fspipe.io.table import expected_names

_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 1_048_575, 16_384, 32_767
_EXACT_IN_A_SHEET = 10**15


def write_columns(
    source: Path, out: Path, needed: list[str], optional: list[str], settings: DataSettings
) -> int:
    """Write the ``needed`` columns, and those of ``optional`` that exist, in the file's order. Returns the rows."""
    write = _writer(out)
    inputs = [str(source), settings.path, settings.test_path, settings.join.path if settings.join else None]
    for path in filter(None, inputs):
        if (
            os.path.exists(real := os.path.realpath(out))
            and os.path.exists(path)
            and os.path.samefile(path, real)
        ):
            raise UserError(f"{out} is the input file {Path(path).name}. Choose another name for the output.")
    request = Request(source, settings, expected_names([*needed, *optional]), set, verbatim=True)
    frame = _read(request, needed)
    places = {name.casefold(): j for j, name in enumerate(frame.columns)}
    names = list(dict.fromkeys([*needed, *(name for name in optional if name.casefold() in places)]))
    if not names:
        raise UserError("The run selected no features, so there are no columns to write.")
    with about(source):
        frame = pick_columns(frame, names, source)
    frame = frame[sorted(names, key=lambda name: places.get(name.casefold(), len(places)))]
    draft = out.with_name(f".{uuid.uuid4().hex}") / out.name  # its own name, which compressors record
    try:
        draft.parent.mkdir(parents=True)
        write(frame, draft, request)
        draft.replace(out)
    except OSError as error:
        raise UserError(f"Cannot write {out}: {error.strerror or error}. Choose another path.") from None
    finally:
        if draft.parent.is_dir():
            draft.unlink(missing_ok=True)
            draft.parent.rmdir()
    return len(frame)


@collector_paused()
def _read(request: Request, needed: list[str]) -> pd.DataFrame:
    settings, join = request.settings, request.settings.join
    with about(request.path):
        frame = read_raw(request)
    if join is None or expected_names(needed) <= expected_names(frame.columns):
        return frame
    second = replace(request, path=Path(join.path), settings=join_settings(settings, join))
    with about(second.path):
        other = read_raw(second)
    return joined(frame, other, own_key(frame, settings, join), join, [])


def _writer(out: Path) -> Callable[[pd.DataFrame, Path, Request], None]:
    typed: dict[str, Callable[[pa.Table, Path], None]] = {
        ".parquet": parquet.write_table,
        ".feather": feather.write_feather,
        ".xlsx": _write_workbook,
    }
    if out.suffix.lower() in typed:
        return lambda frame, path, _: typed[out.suffix.lower()](_as_arrow(frame), path)
    if extension(out) in (".csv", ".tsv") and out.suffix.lower() != ".zst":
        return _write_delimited
    raise UserError(f"The output, {out.name}, should end in one of {listing(['.csv', '.tsv', *typed])}.")


def _write_delimited(frame: pd.DataFrame, path: Path, request: Request) -> None:
    """A CSV file keeps its separator and encoding, so that whatever read the source can read the copy."""
    sep = "\t" if extension(path) == ".tsv" else request.sep if request.sep in (";", "|") else ","
    text = pd.DataFrame({name: _as_text(column) for name, column in frame.items()})
    encoding = request.settings.encoding if request.sep else None
    # Python quotes a value with a line break only if the line end holds that character.
    has_return = any(column.str.contains("\r", regex=False).any() for _, column in text.items())
    text.to_csv(path, sep=sep, index=False, encoding=encoding, lineterminator="\r\n" if has_return else "\n")


def _as_text(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.StringDtype):
        return column
    cells = column.astype(object).where(column.notna(), "")
    if str(column.dtype).startswith("float["):  # single precision, in which 0.1 would gain digits
        cells = pd.Series(pa.array(column).cast(pa.string()).fill_null("").to_pylist(), index=column.index)
    return cells.map(lambda cell: cell if isinstance(cell, str) else label(cell)).astype(object)


def _as_arrow(frame: pd.DataFrame) -> pa.Table:
    return pa.table({name: _arrow_column(column) for name, column in frame.items()})


def _arrow_column(column: pd.Series) -> Any:
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    if isinstance(column.dtype, pd.ArrowDtype):
        return pa.array(column)
    try:
        values = pa.array(column)
    except (pa.ArrowException, OverflowError):  # cells of several types
        values = pa.array(_as_text(column))
    if not (pa.types.is_string(values.type) or pa.types.is_large_string(values.type)):
        return values
    return _numbers_if_lossless(pc.if_else(pc.equal(values, ""), None, values))


def _numbers_if_lossless(text: Any) -> Any:
    """Text becomes numbers only if they would be written alike: 7, 7.0 and 1.5, but not 007, 1.50 or NA."""
    for kind in (pa.int64(), pa.float64()):
        try:
            numbers = text.cast(kind)
        except pa.ArrowInvalid:
            continue
        typed = text if kind == pa.int64() else pc.replace_substring_regex(text, r"\.0$", "")
        same = pc.and_(pc.equal(numbers.cast(text.type), typed), pc.is_finite(numbers))
        other = typed.filter(pc.invert(same)).unique().to_pylist()
        if kind == pa.int64() and other:
            return text
        if all(math.isfinite(float(cell)) and repr(float(cell)).removesuffix(".0") == cell for cell in other):
            return numbers
    return text


def _write_workbook(table: pa.Table, path: Path) -> None:
    from openpyxl import Workbook  # slow to import, and only this needs it
    from openpyxl.cell import WriteOnlyCell

    _check_fits_a_sheet(table)
    book = Workbook(write_only=True)
    sheet = book.create_sheet("data")

    def cell(value: Any) -> Any:
        content, kind = _sheet_value(value)
        made = WriteOnlyCell(sheet, content)
        made.data_type = kind or made.data_type
        return made

    sheet.append([cell(name) for name in table.column_names])
    for batch in table.to_batches(10_000):
        for row in zip(*(column.to_pylist() for column in batch.columns), strict=True):
            sheet.append([cell(value) for value in row])
    book.save(path)


def _sheet_value(value: Any) -> tuple[Any, str | None]:
    """A value and its cell type. Text is declared as text, or =1+1 would become a formula."""
    if value is None or value != value:
        return None, None
    if isinstance(value, bool | datetime.date) and not getattr(value, "tzinfo", None):
        return value, None
    if isinstance(value, float) and math.isfinite(value):
        return repr(value), "n"  # openpyxl would round it to 16 digits
    if isinstance(value, int) and abs(value) < _EXACT_IN_A_SHEET:
        return value, None
    return str(value), "s"


def _check_fits_a_sheet(table: pa.Table) -> None:
    if table.num_rows > _SHEET_ROWS or table.num_columns > _SHEET_COLUMNS:
        raise UserError(
            f"A worksheet holds {_SHEET_ROWS:,} data rows by {_SHEET_COLUMNS:,} columns, and the table has "
            f"{table.num_rows:,} by {table.num_columns:,}. Write CSV or Parquet instead."
        )
    for name, column in zip(table.column_names, table.columns, strict=True):
        if "string" in str(column.type) and not pa.types.is_nested(column.type):
            text = column.cast(pa.large_string())
            control = pc.match_substring_regex(text, r"[\x00-\x08\x0b\x0c\x0e-\x1f]")
            row = pc.index(pc.or_(control, pc.greater(pc.utf8_length(text), _CELL_CHARACTERS)), True).as_py()
            if row >= 0:
                raise UserError(
                    f"In column '{name}', data row {row + 1:,} has a control character or more than "
                    f"{_CELL_CHARACTERS:,} characters, which a worksheet cannot hold. Write CSV or Parquet instead."
                )
