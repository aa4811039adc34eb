"""CSV and its relatives. The first lines give the layout, and PyArrow parses the rest."""

import contextlib
import csv
import io
import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from fspipe.io.cells import UNSURE, missing_markers
from fspipe.io.layout import (
    HEAD_ROWS,
    TOO_LARGE,
    Misfit,
    Request,
    find_header,
    from_arrow,
    named,
    require_size,
    usual_width,
)  # fmt: skip
from fspipe.io.numbers import are_codes, common_mark, is_number
from fspipe.io.streams import MAX_LINE, decoded, is_compressed, marked_encoding
from fspipe.runtime.errors import UserError, counted

_HEAD_CHARACTERS, _LONG_LINES = 2**18, 4
_BLOCK_ROWS = 1000
_MOST_MISFITS = 1000
_TEXT = pa.large_string()  # as pandas holds it
_QUOTED = r'"(?:[^"]++|"")*+'  # up to the closing quote


@dataclass
class _Plan:
    sep: str
    skip: int  # lines before the data
    width: int
    line_length: float
    is_padded: bool  # whether spaces come before fields, after which PyArrow would not see a quote


def read_delimited(request: Request) -> Iterator[pd.DataFrame]:
    """Columns of plain numbers as floats, and the others as text."""
    lines = _head(request)
    sep = request.sep = request.settings.sep or _separator(lines)
    rows, ends = _split(lines, sep)
    start, names = find_header(rows, request)
    width = usual_width(rows[start:])[0] or len(names)
    body = [row for row in rows[start:] if len(row) == width]
    names = _fitted(_uncommented(names, width, request), width, body, request.notes)
    if not body:
        yield named(pd.DataFrame(columns=range(width)), names)
        return
    sample = [list(map(str.strip, dict.fromkeys(cells))) for cells in zip(*body, strict=True)]
    request.mark = request.settings.decimal or common_mark(sample) or (UNSURE if sep == ";" else None)

    line_length = sum(map(len, lines[ends[start] :])) / len(body) + 1
    plan = _Plan(sep, ends[start], width, line_length, _is_padded(lines, sep))
    require_size(0, width)
    widths = _code_widths(sample, request)
    types, rows_read = _types(request, names, sample), 0
    for source in _blocks(request, plan) if request.streamed else _whole(request, plan):
        table, misfits = _parse(request, plan, source, types)
        shorter = [j for j, digits in widths.items() if _has_fewer_digits(table.column(j), digits)]
        if shorter:  # perhaps after leading zeros, which only the text shows
            types = [_TEXT if j in shorter else kind for j, kind in enumerate(types)]
            table, misfits = _parse(request, plan, source, types)
        request.misfits += misfits
        _check_quotes(table, names, request, rows_read)
        rows_read += len(table)
        if pa.int64() in table.schema.types:
            floats = pa.schema(f.with_type(pa.float64()) if f.type == pa.int64() else f for f in table.schema)
            table = table.cast(floats, safe=False)
        yield named(from_arrow(table), names)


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
    if sep == " ":
        lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
    return csv.reader(lines, delimiter=sep, skipinitialspace=True)


def _split(lines: list[str], sep: str) -> tuple[list[list[str]], list[int]]:
    """The rows of the first lines, and the number of lines before each row."""
    if sum(map(len, lines)) > csv.field_size_limit():
        # Python's parser refuses a very long field. Its length tells nothing, so only its line breaks are kept.
        longest, ends = csv.field_size_limit() // 2, re.escape(sep) + ("\t" if sep == " " else "") + "\r\n"
        field = re.compile(rf'(?<![^{ends}])(?: *{_QUOTED}"?|[^{ends}]{{{longest},}})')
        short = field.sub(
            lambda found: (
                found[0] if len(found[0]) < longest else '"x' + re.sub("[^\r\n]+", "x", found[0]) + '"'
            ),
            "".join(lines),
        )
        lines = list(io.StringIO(short, newline=""))
    reader = _reader(lines, sep)
    rows, before = [], [0]
    for row in reader:
        rows.append(row)
        before.append(reader.line_num)  # type: ignore[attr-defined]
    return rows, before


def _separator(lines: list[str]) -> str:
    """The one that splits the most lines alike. Commas lose a tie, as they may be decimal marks."""

    def agreement(sep: str) -> int:
        rows = [row for row in _split(lines, sep)[0] if len(row) > 1]
        width, count = usual_width(rows)
        # A header has no name for a column of row labels, or lacks the separator that ends each row.
        return count + any(abs(len(row) - width) == 1 and sep != "," for row in rows[:1])

    filled = sum(bool(line.strip()) for line in lines)
    scores = {sep: agreement(sep) for sep in "\t;|," if any(sep in line for line in lines)}
    best = max(scores, key=scores.__getitem__, default=",")
    if scores.get(best, 0) < filled / 2:
        return " " if agreement(" ") > 0.8 * filled else best
    if best != "\t" or not any(" " in line for line in lines):
        return best
    # The columns may be aligned with both tabs and spaces.
    tabs, spaces = (usual_width(_split(lines, sep)[0])[1] for sep in "\t ")
    is_mixed = spaces > tabs or (spaces == tabs and sum(map(_has_spaced_numbers, lines)) > filled / 2)
    return " " if is_mixed else best


def _has_spaced_numbers(line: str) -> bool:
    """Whether several numbers stand between two tabs. 1 234 is one number."""
    fields = [field.strip() for field in line.split("\t", 50)[:50] if " " in field.strip()]
    return any(not is_number(field) and sum(map(is_number, field.split()[:50])) > 1 for field in fields)


def _is_padded(lines: list[str], sep: str) -> bool:
    if sep == " " or not any(f'{sep} "' in line for line in lines):
        return sep == " "
    return f'{sep} "' in re.sub(rf'(?<![^{re.escape(sep)}\r\n]){_QUOTED}"?', "", "".join(lines))


def _uncommented(names: list[str], width: int, request: Request) -> list[str]:
    """The names without a # before them, as numpy.savetxt writes. It stays in names such as '# of rooms'."""
    first, settings = names[0], request.settings
    if first == "#" and request.sep == " " and len(names) > width:
        return names[1:]
    if not first.startswith("#") or first.casefold() in request.expected or first in settings.drop:
        return names
    bare = first.lstrip("# ")
    is_comment = bare.casefold() in request.expected or re.fullmatch(r"# +\S+", first)
    return [bare, *names[1:]] if is_comment else names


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


def _whole(request: Request, plan: _Plan) -> Iterator[Path | bytearray]:
    """The file itself if PyArrow can read it as it is, and otherwise its data lines as UTF-8."""
    path = request.path
    if not (plan.is_padded or is_compressed(path) or request.settings.encoding or marked_encoding(path)):
        require_size(path.stat().st_size / plan.line_length, plan.width)
        yield path
        return
    content = bytearray()
    for block in _blocks(request, plan, bytes_a_character=1 + 16 * plan.width / plan.line_length):
        content += block
    yield content


def _blocks(request: Request, plan: _Plan, bytes_a_character: float = 0) -> Iterator[bytes]:
    """The data lines as UTF-8, in blocks that never end inside a quoted value."""
    before_a_field = re.escape(plan.sep) + (" \t" if plan.is_padded else "") + "\r\n"
    closed = re.compile(rf'(?:[^"]++|(?<=[^{before_a_field}])"|{_QUOTED}")*+')
    must_split = request.streamed or plan.is_padded
    rest = ""
    with decoded(request.path, request.settings.encoding) as text:
        for _ in range(plan.skip):
            text.line()
        for block in text.blocks(bytes_a_character, TOO_LARGE):
            block, rest = rest + block, ""
            if must_split and '"' in block and not closed.fullmatch(block):
                if len(block) > MAX_LINE:
                    raise UserError("A quote is opened and never closed. Close or remove it.")
                rest = block
            else:
                yield _unpadded(block, plan)
    if rest:
        yield _unpadded(rest, plan)


def _unpadded(block: str, plan: _Plan) -> bytes:
    if not plan.is_padded:
        return block.encode()
    out = io.StringIO()
    csv.writer(out, delimiter=plan.sep).writerows(_reader(io.StringIO(block, newline=""), plan.sep))
    return out.getvalue().encode()


def _types(request: Request, names: list[str], sample: list[list[str]]) -> list[pa.DataType]:
    point = "" if request.mark == UNSURE else f"([0-9]*[{request.mark or '.'}])?"
    plain = re.compile(rf"[-+]?{point}[0-9]+([eE][-+]?[0-9]+)?").fullmatch
    missing, as_text = missing_markers(request.settings), request.as_text(names)
    number = pa.float64() if point else pa.int64()
    types = []
    for name, column in zip(names, sample, strict=True):
        values = set(column) - missing
        is_plain = values and name not in as_text and all(map(plain, values))
        types.append(number if is_plain and not are_codes(values) else _TEXT)
    return types


def _code_widths(sample: list[list[str]], request: Request) -> dict[int, int]:
    """The columns whose first cells all have one number of digits, as codes do, and that number."""
    missing, found = missing_markers(request.settings), {}
    for j, column in enumerate(sample):
        if column[0].isdecimal() or column[0] in missing:
            values = set(column) - missing
            widths = set(map(len, values))
            if len(widths) == 1 and widths != {1} and all(map(str.isdecimal, values)):
                found[j] = widths.pop()
    return found


def _has_fewer_digits(column: pa.ChunkedArray, digits: int) -> bool:
    lowest = pc.min(column).as_py() if column.type in (pa.float64(), pa.int64()) else None
    return lowest is not None and lowest < 10 ** (digits - 1)


def _parse(
    request: Request, plan: _Plan, source: Path | bytes | bytearray, types: list[pa.DataType]
) -> tuple[pa.Table, list[Misfit]]:
    """Try the types of the first rows on all of them, and failing that look closer."""
    keys = [str(j) for j in range(plan.width)]
    skip = plan.skip if isinstance(source, Path) else 0
    misfits: list[Misfit] = []
    left_out = 0

    def record(row: arrow_csv.InvalidRow) -> str:
        nonlocal left_out
        left_out += 1
        if row.text.replace(plan.sep, "").strip("\x1a \t"):
            start = (row.text if plan.sep == " " else row.text.split(plan.sep)[0]).strip('" \t')
            misfits.append(
                Misfit(row.number - skip - left_out, row.text, start, row.actual_columns, plan.width)
            )
        return "error" if len(misfits) > _MOST_MISFITS + len(request.settings.skip_rows) else "skip"

    def attempt(column_types: dict[str, pa.DataType], careful: bool) -> pa.Table:
        block = int(min(max(MAX_LINE if careful else 2**20, _BLOCK_ROWS * plan.line_length), 2**28))
        markers = [pad + marker for marker in missing_markers(request.settings) for pad in ("", " ")]
        return arrow_csv.read_csv(
            str(source) if isinstance(source, Path) else pa.BufferReader(source),
            arrow_csv.ReadOptions(
                use_threads=not careful, block_size=block, skip_rows=skip, column_names=keys
            ),
            arrow_csv.ParseOptions(
                delimiter=plan.sep, newlines_in_values=True, invalid_row_handler=record if careful else None
            ),
            arrow_csv.ConvertOptions(
                column_types=column_types,
                null_values=markers,
                decimal_point="," if request.mark == "," else ".",
            ),
        )

    with contextlib.suppress(pa.ArrowInvalid):
        return attempt(dict(zip(keys, types, strict=True)), careful=False), []
    if isinstance(
        source, Path
    ):  # PyArrow cannot hand over a line that is not UTF-8, nor stop at an endless one
        with decoded(source, None) as content:
            deque(content.blocks(), maxlen=0)
    try:
        text = [key for key, kind in zip(keys, types, strict=True) if kind != pa.float64()]
        table = attempt(dict.fromkeys(text, pa.string()), careful=True)
    except pa.ArrowInvalid:
        if not misfits:
            raise
        raise UserError(
            f"More than {_MOST_MISFITS:,} rows do not have the {plan.width:,} fields of the first ones, such as "
            f"'{misfits[0].text[:80]}'. Check data.sep, or put double quotes round values that contain it."
        ) from None
    return table, misfits


def _has_line_break(text: pa.ChunkedArray) -> bool:
    return bool(pc.any(pc.match_substring(text, "\n")).as_py())


def _check_quotes(table: pa.Table, names: list[str], request: Request, rows_before: int) -> None:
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
            place = f"In column '{name}', data row {rows_before + row + 1:,}"
            found = f"{place} has a quoted value with lines that look like rows."
            if row == len(table) - 1 and column[row].as_py().count("\n") > 1:
                raise UserError(f"{found} It runs to the end of the file: close or remove the quote.")
            request.notes.append(f"{found} Check that no quote is left open there.")
