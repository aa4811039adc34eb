"""Excel and OpenDocument workbooks."""

import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from tests.io.samples import CLEAN, ROWS, assert_clean, csv, refused

pytestmark = pytest.mark.filterwarnings("error")


def test_workbooks(load, tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "t.xlsx"
    book.active.append(["About this export"])
    sheet = book.create_sheet("2024")
    for row in [
        ["site", "x", "z", "churn"],
        ["a", 1.234, "1.234", 1],
        [None, "2,5", "7", 0],
        ["b", "#N/A", 1, 1],
    ]:
        sheet.append(row)
    sheet.merge_cells("A2:A3")
    book.save(path)
    assert load(path).X.to_csv(index=False).split() == ["site,x,z", "a,1.234,1234.0", "a,2.5,7.0", "b,,1.0"]
    book.copy_worksheet(sheet)
    book.save(path)
    with refused("More than one sheet could hold the table: 2024, 2024 Copy"):
        load(path)
    assert load(path, sheet=2024).digest == load(path, sheet=2).digest
    with refused("no sheet '2025'. Did you mean '2024'"):
        load(path, sheet=2025)


def _ods_cell(value):
    if pd.isna(value):
        return "<table:table-cell/>"
    if isinstance(value, str):
        return f'<table:table-cell office:value-type="string"><text:p>{value}</text:p></table:table-cell>'
    if isinstance(value, bool):
        kind, content = "boolean", f'boolean-value="{str(value).lower()}"'
    elif isinstance(value, pd.Timestamp):
        kind, content = "date", f'date-value="{value.date()}"'
    else:
        kind, content = "float", f'value="{value}"'
    return f'<table:table-cell office:value-type="{kind}" office:{content}/>'


def test_an_opendocument_workbook(load, tmp_path):
    rows = [CLEAN.columns, *CLEAN.itertuples(index=False)]
    body = "".join(f"<table:table-row>{''.join(map(_ods_cell, row))}</table:table-row>" for row in rows)
    with zipfile.ZipFile(tmp_path / "t.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr(
            "content.xml",
            f'<office:spreadsheet><table:table table:name="s">{body}</table:table></office:spreadsheet>',
        )
    assert_clean(load(tmp_path / "t.ods"))


def test_an_excel_97_workbook(load):
    """The file was written with xlwt. Its first three cells of t are merged."""
    data = load(Path(__file__).parent / "excel_97.xls", target="t")
    assert data.y.tolist() == list("xxxyy")
    assert data.X.d.tolist() == pd.date_range("2024-01-01", periods=5).tolist()
    np.testing.assert_array_equal(data.X.n, [0.5, 1.5, np.nan, 3.5, 4.5])
    assert data.X.b.tolist() == [True, False, True, False, True]


def test_a_formula_with_no_saved_value_is_reported(load, tmp_path):
    frame = CLEAN.assign(double=[f"=B{row + 2}*2" for row in range(ROWS)])
    frame.to_excel(path := tmp_path / "t.xlsx", index=False, engine="openpyxl")
    with refused("Cell H2, in column 'double', has a formula with no saved value"):
        load(path)
    assert load(path, drop="double").X.age.tolist() == CLEAN.age.tolist()


def test_a_note_below_a_worksheet(load, tmp_path):
    frame = pd.concat([CLEAN.round({"score": 12}), pd.DataFrame({"day": [None, "Source: our survey"]})])
    frame.to_excel(tmp_path / "t.xlsx", index=False)
    assert load(tmp_path / "t.xlsx").digest == load(csv(frame[:ROWS])).digest
