"""Writing batches of rows to CSV, Parquet, Feather or a workbook, with their values untouched."""

import bz2
import codecs
import datetime
import gzip
import lzma
import math
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import feather, parquet

from fspipe.io.cells import label
from fspipe.io.layout import Request
from fspipe.io.streams import extension, marked_encoding
from fspipe.runtime.errors import UserError, listing, printable

Writer = Callable[[Iterable[pd.DataFrame], Path, Request], int]  # returns the number of rows
_PACKERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_FORMULA = re.compile(r"[=+\-@\t\r]")
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 1_048_575, 16_384, 32_767
_EXACT_IN_A_SHEET = 10**15
_FIRST_SHEET_DAY = (
    1900,
    3,
    1,
)  # spreadsheets have no dates before 1900, and disagree on its first two months


def writer_for(out: Path) -> Writer:
    typed = {".parquet": _write_parquet, ".feather": _write_feather, ".xlsx": _write_workbook}
    if out.suffix.lower() in typed:
        return partial(_write_typed, typed[out.suffix.lower()])
    if extension(out) in (".csv", ".tsv") and out.suffix.lower() != ".zst":
        return _write_delimited
    raise UserError(f"The output, {out.name}, should end in one of {listing(['.csv', '.tsv', *typed])}.")


def _write_delimited(batches: Iterable[pd.DataFrame], path: Path, request: Request) -> int:
    """A CSV file keeps its separator and encoding, so that whatever read the source can read the copy."""
    sep = "\t" if extension(path) == ".tsv" else request.sep if request.sep in (";", "|") else ","
    encoding = request.sep and (request.settings.encoding or marked_encoding(request.path))
    rows = 0
    with ExitStack() as stack:
        if path.suffix.lower() == ".zip":
            archive = stack.enter_context(zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED))
            file: Any = archive.open(path.stem, "w", force_zip64=True)
        else:
            file = _PACKERS.get(path.suffix.lower(), open)(path, "wb")
        encode = codecs.getincrementalencoder(encoding or "utf-8")().encode
        stack.enter_context(file)
        for batch in batches:
            text = pd.DataFrame({name: _as_text(column) for name, column in batch.items()})
            # The apostrophe keeps a spreadsheet from running a name as a formula.
            header = False if rows else [f"'{name}" if _FORMULA.match(name) else name for name in text]
            # Python quotes a value with a line break only if the line end holds that character.
            has_return = any(column.str.contains("\r", regex=False).any() for _, column in text.items())
            ends = "\r\n" if has_return else "\n"
            file.write(encode(text.to_csv(sep=sep, index=False, header=header, lineterminator=ends)))
            rows += len(batch)
    return rows


def _as_text(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.StringDtype):
        return column
    cells = column.astype(object).where(column.notna(), "")
    if str(column.dtype).startswith("float["):  # single precision, in which 0.1 would gain digits
        cells = pd.Series(pa.array(column).cast(pa.string()).fill_null("").to_pylist(), index=column.index)
    return cells.map(lambda cell: cell if isinstance(cell, str) else label(cell)).astype(object)


def _write_typed(
    write: Callable[[Iterator[pa.Table], pa.Schema, int, Path], None],
    batches: Iterable[pd.DataFrame],
    path: Path,
    request: Request,
) -> int:
    """A column's type depends on all of its rows, so the batches wait on disk until the last has been seen."""
    parts, schemas, rows = list[Path](), [], 0
    numbers: dict[str, list[pa.DataType]] = {}  # for each column of text, the types that would lose nothing
    for batch in batches:
        table = pa.table({name: _arrow_column(column) for name, column in batch.items()})
        for name, column in zip(table.column_names, table.columns, strict=True):
            if _is_text(column.type) and not isinstance(batch[name].dtype, pd.ArrowDtype):
                kinds = numbers.get(name, [pa.int64(), pa.float64()])
                numbers[name] = [kind for kind in kinds if _is_lossless(column, kind)]
        parts.append(path.with_name(f"{len(parts)}.part"))
        feather.write_feather(table, parts[-1])
        schemas.append(table.schema)
        rows += len(table)
    schema = pa.schema(
        (name, _common_type([part.field(j).type for part in schemas], numbers.get(name, [])))
        for j, name in enumerate(schemas[0].names)
    )
    write((feather.read_table(part, memory_map=False).cast(schema) for part in parts), schema, rows, path)
    return rows


def _is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def _common_type(kinds: list[pa.DataType], lossless: list[pa.DataType]) -> pa.DataType:
    if lossless and all(_is_text(kind) or pa.types.is_null(kind) for kind in kinds):
        return lossless[0]
    try:
        return pa.unify_schemas(
            [pa.schema({"": kind}) for kind in kinds], promote_options="permissive"
        ).types[0]
    except pa.ArrowException:
        return pa.large_string()


def _arrow_column(column: pd.Series) -> Any:
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    if isinstance(column.dtype, pd.ArrowDtype):
        return pa.array(column)
    try:
        values = pa.array(column)
    except (pa.ArrowException, OverflowError):  # cells of several types
        values = pa.array(_as_text(column))
    return pc.if_else(pc.equal(values, ""), None, values) if _is_text(values.type) else values


def _is_lossless(text: Any, kind: pa.DataType) -> bool:
    """Text becomes numbers only if they would be written alike: 7, 7.0 and 1.5, but not 007, 1.50 or NA."""
    try:
        numbers = text.cast(kind)
    except pa.ArrowInvalid:
        return False
    typed = text if kind == pa.int64() else pc.replace_substring_regex(text, r"\.0$", "")
    same = pc.and_(pc.equal(numbers.cast(text.type), typed), pc.is_finite(numbers))
    other = typed.filter(pc.invert(same)).unique().to_pylist()
    if kind == pa.int64():
        return not other
    return all(math.isfinite(float(cell)) and repr(float(cell)).removesuffix(".0") == cell for cell in other)


def _write_parquet(tables: Iterator[pa.Table], schema: pa.Schema, rows: int, path: Path) -> None:
    with parquet.ParquetWriter(path, schema) as writer:
        for table in tables:
            writer.write_table(table)


def _write_feather(tables: Iterator[pa.Table], schema: pa.Schema, rows: int, path: Path) -> None:
    if any(
        map(pa.types.is_dictionary, schema.types)
    ):  # the format has one list of levels for all the batches
        feather.write_feather(pa.concat_tables(tables), path)
        return
    with pa.ipc.new_file(path, schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as writer:
        for table in tables:
            writer.write_table(table)


def _write_workbook(tables: Iterator[pa.Table], schema: pa.Schema, rows: int, path: Path) -> None:
    from openpyxl import Workbook  # slow to import, and only this needs it
    from openpyxl.cell import WriteOnlyCell

    if rows > _SHEET_ROWS or len(schema) > _SHEET_COLUMNS:
        raise UserError(
            f"A worksheet holds {_SHEET_ROWS:,} data rows by {_SHEET_COLUMNS:,} columns, and the table has "
            f"{rows:,} by {len(schema):,}. Write CSV or Parquet instead."
        )
    table = pa.concat_tables(tables)
    _check_cells_fit(table)
    book = Workbook(write_only=True)
    sheet = book.create_sheet("data")

    def cell(value: Any) -> Any:
        content, kind = _sheet_value(value)
        made = WriteOnlyCell(sheet, content)
        made.data_type = kind or made.data_type
        return made

    sheet.append([cell(printable(name)) for name in table.column_names])
    for batch in table.to_batches(10_000):
        for row in zip(*(column.to_pylist() for column in batch.columns), strict=True):
            sheet.append([cell(value) for value in row])
    book.save(path)


def _sheet_value(value: Any) -> tuple[Any, str | None]:
    """A value and its cell type. Text is declared as text, or =1+1 would become a formula."""
    if value is None or value != value:
        return None, None
    if isinstance(value, datetime.date) and (value.year, value.month, value.day) < _FIRST_SHEET_DAY:
        return label(value), "s"
    if isinstance(value, bool | datetime.date) and not getattr(value, "tzinfo", None):
        return value, None
    if isinstance(value, float) and math.isfinite(value):
        return repr(value), "n"  # openpyxl would round it to 16 digits
    if isinstance(value, int) and abs(value) < _EXACT_IN_A_SHEET:
        return value, None
    return str(value), "s"


def _check_cells_fit(table: pa.Table) -> None:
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
