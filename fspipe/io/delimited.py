"""CSV and its relatives. The first lines give the layout, and PyArrow parses the rest."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from fspipe.core.errors import UserError, counted
from fspipe.io.cells import UNSURE, missing_markers
from fspipe.io.layout import HEAD_ROWS, Request, find_header, from_arrow, named, require_size, usual_width
from fspipe.io.numbers import common_mark
from fspipe.io.streams import UNPACKERS, decoded, unpacked_size

_HEAD_CHARACTERS, _LONG_LINES = 2**18, 4
_BLOCK_ROWS = 1000
_TEXT = pa.large_string()  # as pandas holds it


@dataclass
class _Plan:
    sep: str
    skip: int  # lines before the data
    width: int
    line_length: float
    source: str | bytes  # a path, or the content as UTF-8


def read_delimited(request: Request) -> pd.DataFrame:
    """Columns of plain numbers as floats, and the others as text."""
    lines = _head(request)
    sep = request.sep = request.settings.sep or _separator(lines)
    reader = _reader(lines, sep)
    ends, rows = [0], []
    for row in reader:
        rows.append(row)
        ends.append(reader.line_num)  # type: ignore[attr-defined]
    start, names = find_header(rows, request)
    width = usual_width(rows[start:])[0] or len(names)
    body = [row for row in rows[start:] if len(row) == width]
    names = _fitted(names, width, body, request.notes)
    sample = [list(map(str.strip, dict.fromkeys(cells))) for cells in zip(*body, strict=True)] or [[]] * width
    request.mark = request.settings.decimal or common_mark(sample) or (UNSURE if sep == ";" else None)

    line_length = sum(map(len, lines[ends[start] :])) / max(len(body), 1) + 1
    size = unpacked_size(request.path)
    require_size(size / line_length, width)
    plan = _Plan(sep, ends[start], width, line_length, str(request.path))
    if sep == " " or any(f'{sep} "' in line for line in lines):
        plan.source, plan.sep, plan.skip = _rewritten(request, plan), "\t" if sep == " " else sep, 0
    elif request.settings.encoding or request.path.suffix.lower() in UNPACKERS.keys() - {".gz", ".bz2"}:
        with decoded(request.path, request.settings.encoding) as text:
            plan.source = text.read().encode()
    if not body:
        return named(pd.DataFrame(columns=range(width)), names)
    table = _parse(request, plan, _types(request, names, sample))
    _check_quotes(table, names, request)
    if pa.int64() in table.schema.types:
        table = table.cast(
            pa.schema(f.with_type(pa.float64()) if f.type == pa.int64() else f for f in table.schema),
            safe=False,
        )
    return named(from_arrow(table), names)


def _head(request: Request) -> list[str]:
    """The first lines: fewer if they are long."""
    lines: list[str] = []
    characters = long_lines = 0
    with decoded(request.path, request.settings.encoding) as text:
        for line in islice(text, HEAD_ROWS + (request.settings.header or 0)):
            lines.append(line if lines else line.removeprefix("\ufeff"))
            characters += len(line)
            long_lines += len(line) > 1000
            if characters > _HEAD_CHARACTERS and long_lines > _LONG_LINES + (request.settings.header or 0):
                break
    if lines and "\0" in lines[0]:  # UTF-16 without its mark decodes as UTF-8, with these between the letters
        raise UnicodeError
    return lines


def _reader(lines: Iterable[str], sep: str) -> Iterator[list[str]]:
    csv.field_size_limit(2**31 - 1)
    if sep == " ":
        lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
    return csv.reader(lines, delimiter=sep, skipinitialspace=True)


def _separator(lines: list[str]) -> str:
    """The one that splits the most lines alike. Commas lose a tie, as they may be decimal marks."""

    def agreement(sep: str) -> int:
        rows = [row for row in _reader(lines, sep) if len(row) > 1]
        width, count = usual_width(rows)
        # A header has no name for a column of row labels, or lacks the separator that ends each row.
        return count + any(abs(len(row) - width) == 1 and sep != "," for row in rows[:1])

    filled = sum(bool(line.strip()) for line in lines)
    scores = {sep: agreement(sep) for sep in "\t;|," if any(sep in line for line in lines)}
    best = max(scores, key=scores.__getitem__, default=",")
    return " " if scores.get(best, 0) < filled / 2 and agreement(" ") > 0.8 * filled else best


def _fitted(names: list[str], width: int, body: list[list[str]], notes: list[str]) -> list[str]:
    """A name for each field, where only the header or only the data has a separator at one end."""
    if len(names) == width - 1 and not any(row[-1].strip() for row in body):
        return [*names, ""]
    if len(names) == width - 1 and len({row[0] for row in body}) == len(body):
        notes.append(
            f"The header is one name short, so '{names[0]}' is taken to be the second column, as R writes it."
        )
        return ["", *names]
    if len(names) < width or any(names[width:]):
        raise UserError(
            f"The header has {counted(len(names), 'name')}, but the rows below have {counted(width, 'field')}. "
            "Set data.sep to the separator or data.header to the header's line, or quote the values that "
            "contain the separator."
        )
    return names[:width]


def _rewritten(request: Request, plan: _Plan) -> bytes:
    """The data without padding before its fields, in which PyArrow would not see the quotes."""
    out = io.StringIO()
    with decoded(request.path, request.settings.encoding) as text:
        lines = islice(text, plan.skip, None)
        csv.writer(out, delimiter="\t" if plan.sep == " " else plan.sep).writerows(_reader(lines, plan.sep))
    return out.getvalue().encode()


def _types(request: Request, names: list[str], sample: list[list[str]]) -> list[pa.DataType]:
    point = "" if request.mark == UNSURE else f"([0-9]*[{request.mark or '.'}])?"
    plain = re.compile(rf"[-+]?{point}[0-9]+([eE][-+]?[0-9]+)?").fullmatch
    missing, as_text = missing_markers(request.settings), request.as_text(names)
    number = pa.float64() if point else pa.int64()
    types = []
    for name, column in zip(names, sample, strict=True):
        values = set(column) - missing
        types.append(number if values and name not in as_text and all(map(plain, values)) else _TEXT)
    return types


def _parse(request: Request, plan: _Plan, types: list[pa.DataType]) -> pa.Table:
    """Try the types of the first rows on all of them, and failing that look closer."""
    keys = [str(j) for j in range(plan.width)]
    misfits: list[arrow_csv.InvalidRow] = []

    def skip_blank(row: arrow_csv.InvalidRow) -> str:
        misfits.extend([row] if row.text.replace(plan.sep, "").strip("\x1a \t") else [])
        return "error" if misfits else "skip"

    def attempt(column_types: dict[str, pa.DataType], careful: bool) -> pa.Table:
        block = int(min(max(2**20, _BLOCK_ROWS * plan.line_length), 2**28))
        gaps = [pad + marker for marker in missing_markers(request.settings) for pad in ("", " ")]
        return arrow_csv.read_csv(
            plan.source if isinstance(plan.source, str) else pa.BufferReader(plan.source),
            arrow_csv.ReadOptions(
                use_threads=not careful, block_size=block, skip_rows=plan.skip, column_names=keys
            ),
            arrow_csv.ParseOptions(
                delimiter=plan.sep,
                newlines_in_values=True,
                invalid_row_handler=skip_blank if careful else None,
            ),
            arrow_csv.ConvertOptions(
                column_types=column_types, null_values=gaps, decimal_point="," if request.mark == "," else "."
            ),
        )

    try:
        return attempt(dict(zip(keys, types, strict=True)), careful=False)
    except pa.ArrowInvalid:
        pass
    try:
        text = [key for key, kind in zip(keys, types, strict=True) if kind != pa.float64()]
        table = attempt(dict.fromkeys(text, pa.string()), careful=True)
    except pa.ArrowInvalid as error:
        raise _explained(error, misfits, plan) from None
    if pa.binary() in table.schema.types:
        raise UnicodeError
    return table


def _explained(error: Exception, misfits: list[arrow_csv.InvalidRow], plan: _Plan) -> Exception:
    if not misfits:
        return UnicodeError() if "UTF8" in str(error) else error
    row = misfits[0]
    return UserError(
        f"Data row {row.number - plan.skip:,} has {counted(row.actual_columns, 'field')}, and the others have "
        f"{plan.width:,}: '{row.text[:80]}'. Remove the line if it is no part of the table. Otherwise complete "
        "it, or put double quotes round any value that contains the separator."
    )


def _has_line_break(text: pa.ChunkedArray) -> bool:
    return bool(pc.any(pc.match_substring(text, "\n")).as_py())


def _check_quotes(table: pa.Table, names: list[str], request: Request) -> None:
    """A stray quote makes one value of many lines, which would pass for a table with fewer rows."""
    field = f"[^{re.escape(request.sep or ',')}\\r\\n]*"
    whole_row = f"[\\r\\n]{field}(?:{re.escape(request.sep or ',')}{field}){{{min(len(names) - 1, 100)}}}"
    text = {j: table.column(j) for j, kind in enumerate(table.schema.types) if kind in (_TEXT, pa.string())}
    # A table has only one of those types.
    parts = [part for column in text.values() for part in column.chunks]
    if not parts or not _has_line_break(pa.chunked_array(parts)):
        return
    for name, column in ((names[j], column) for j, column in text.items()):
        if _has_line_break(column):
            row = pc.index(pc.match_substring_regex(column, whole_row), True).as_py()
            if row < 0:
                continue
            found = (
                f"In column '{name}', data row {row + 1:,} has a quoted value with lines that look like rows."
            )
            if row == len(table) - 1 and column[row].as_py().count("\n") > 1:
                raise UserError(f"{found} It runs to the end of the file: close or remove the quote.")
            request.notes.append(f"{found} Check that no quote is left open there.")
