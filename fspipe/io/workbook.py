"""Excel and OpenDocument workbooks."""

import re
import zipfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from fspipe.io.cells import UNSURE, label
from fspipe.io.layout import HEAD_ROWS, Request, find_header, named, narrowed, present, require_size
from fspipe.runtime.errors import UserError, listing, suggest
from fspipe.runtime.names import spellings

_UNSAVED_FORMULA = re.compile(rb"</f>(?:<v ?/>|<v></v>)?</c>")
_XML_BYTES_A_CELL = 32


def read_workbook(request: Request) -> pd.DataFrame:
    """Columns of number cells as floats, and the others as the cells they are."""
    has_unsaved_formulas = request.path.suffix.lower() in (".xlsx", ".xlsm") and _inspect(request.path)
    with CalamineWorkbook.from_path(request.path) as book:
        sheet = _chosen_sheet(book, request)
    require_size(sheet.height, sheet.width, bytes_a_cell=64.0)
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    start, names = find_header(rows[: HEAD_ROWS + (request.settings.header or 0)], request)
    cells = np.array(rows, dtype=object)
    if has_unsaved_formulas:
        _refuse_unsaved_formulas(sheet.name, start, names, request)
    # A merged cell shows its value in every row that it covers, but stores it only in the first.
    for (top, left), (bottom, _) in (sheet.merged_cell_ranges or []) if _knows_merges(request) else []:
        if top >= start and top < len(cells) and left < cells.shape[1]:
            cells[top : bottom + 1, left] = cells[top, left]
    cells = cells[start:]
    cells[cells == ""] = None
    request.mark = request.settings.decimal or UNSURE
    return named(pd.DataFrame({j: narrowed(column) for j, column in enumerate(cells.T)}), names)


def _knows_merges(request: Request) -> bool:
    return request.path.suffix.lower() != ".ods"


def _inspect(path: Path) -> bool:
    """Refuse a workbook too large to open, and say whether it may have a formula with no saved value."""
    with zipfile.ZipFile(path) as book:
        require_size(
            sum(part.file_size for part in book.infolist()) / _XML_BYTES_A_CELL, 1, bytes_a_cell=64.0
        )
        sheets = (book.read(name) for name in book.namelist() if name.startswith("xl/worksheets/"))
        return any(map(_UNSAVED_FORMULA.search, sheets))


def _refuse_unsaved_formulas(sheet: str, start: int, names: list[str], request: Request) -> None:
    """A program that writes a formula does not compute it, and the cell would pass for a missing value."""
    from openpyxl import load_workbook  # slow to import and to read, but it sees the formulas

    settings = request.settings
    unused = (
        {name for name in names if name.casefold() not in request.expected} if request.verbatim else set()
    )
    unused |= present(settings.drop, names)
    # A workbook that opens its own file keeps it open until a half-read sheet is collected.
    with request.path.open("rb") as first, request.path.open("rb") as second:
        written = load_workbook(first, read_only=True)
        saved = load_workbook(second, read_only=True, data_only=True)
        rows = zip(written[sheet].iter_rows(start + 1), saved[sheet].iter_rows(start + 1), strict=True)
        for formulas, values in rows:
            for name, formula, value in zip(names, formulas, values, strict=False):
                is_unsaved = formula.data_type == "f" and value.value is None and value.data_type == "n"
                if is_unsaved and name not in unused:
                    raise UserError(
                        f"Cell {formula.coordinate}, in column '{name}', has a formula with no saved value. "
                        "Open the workbook in a spreadsheet and save it, or list the column in data.drop."
                    )


def _chosen_sheet(book: CalamineWorkbook, request: Request) -> CalamineSheet:
    """The sheet that was asked for, or else the only visible one with the table."""
    wanted = request.settings.sheet
    about = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in about]
    load = partial(book.get_sheet_by_name, load_merged_cells=_knows_merges(request))
    if wanted is not None:
        found = [name for name in names if name.strip().casefold() in spellings(wanted)]
        if not found and type(wanted) is int and -len(names) <= wanted < len(names):
            found = [names[wanted]]
        if not found:
            raise UserError(f"data.sheet: there is no sheet '{wanted}'. {suggest(wanted, names)}")
        return load(found[0])
    sheets = [load(sheet.name) for sheet in about if sheet.visible == SheetVisibleEnum.Visible]
    filled = [sheet for sheet in sheets if sheet.height]
    if not filled:
        raise UserError("No visible sheet has any cells. Check the path, or set data.sheet.")
    likely = filled if len(filled) == 1 else [sheet for sheet in filled if _mentions(sheet, request.expected)]
    if len(likely) != 1:
        choices = listing(sheet.name for sheet in likely or filled)
        raise UserError(f"More than one sheet could hold the table: {choices}. Name one in data.sheet.")
    if len(filled) > 1:
        request.notes.append(f"Read the sheet '{likely[0].name}'. To read another, set data.sheet.")
    return likely[0]


def _mentions(sheet: CalamineSheet, expected: set[str]) -> bool:
    return any(label(cell).casefold() in expected for row in sheet.to_python(nrows=50) for cell in row)
