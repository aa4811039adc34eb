import datetime
import os

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import feather, parquet

from fspipe.io.apply import write_columns
from fspipe.io.settings import DataSettings
from fspipe.runtime.errors import UserError

pytestmark = pytest.mark.filterwarnings("error")

TEXT = (
    "id,skip,code,price,n,ratio,note,y\n"
    '1,x,007,1.50,3,0.30000000000000004,"=1+1, twice",a\n'
    "2,x,NA,2,,1e-07, padded ,\n"
    '3,x,12345678901234567890,1e3,5,2.0,"two\nlines",b\n'
)
NEEDED = ["note", "code", "price", "n", "ratio"]
COLUMNS = {
    "id": [1, 2, 3],
    "code": ["007", "NA", "12345678901234567890"],
    "price": ["1.50", "2", "1e3"],
    "n": [3, None, 5],
    "ratio": [0.1 + 0.2, 1e-7, 2.0],
    "note": ["=1+1, twice", " padded ", "two\nlines"],
    "y": ["a", None, "b"],
}


@pytest.fixture
def source(tmp_path):
    (tmp_path / "new.csv").write_bytes(TEXT.encode())
    return tmp_path / "new.csv"


def copy(source, name, needed=NEEDED, **settings):
    out = source.parent / name
    assert write_columns(source, out, needed, ["id", "y", "absent"], DataSettings(**settings)) == 3
    return out


def test_text_stays_as_typed(source):
    assert copy(source, "out.csv").read_bytes().decode() == TEXT.replace("skip,", "").replace("x,", "")
    assert pd.read_csv(copy(source, "sub/out.tsv.gz"), sep="\t", dtype=str).price.tolist() == COLUMNS["price"]


def test_separator_marks_and_encoding_stay(source):
    source.write_bytes("Titel\nA;größe;b\n1,50;é;0\n2;;0\n3;?;0\n".encode("cp1252"))
    out = copy(source, "out.csv", ["a", "größe"], encoding="cp1252")
    assert out.read_bytes().decode("cp1252") == "a;größe\n1,50;é\n2;\n3;?\n"


def test_typed_formats_get_numbers_only_without_loss(source):
    assert parquet.read_table(copy(source, "out.parquet")).to_pydict() == COLUMNS
    assert feather.read_table(copy(source, "out.feather")).to_pydict() == COLUMNS


def test_text_never_becomes_a_formula(source):
    source.write_text(TEXT.replace("note", "=note"))
    sheet = openpyxl.load_workbook(copy(source, "out.xlsx", ["=note", *NEEDED[1:]])).active
    assert [[cell.value for cell in column[1:]] for column in sheet.columns] == list(COLUMNS.values())
    assert {cell.data_type for row in sheet.rows for cell in row} == {"s", "n"}
    again = copy(source.with_name("out.xlsx"), "again.csv", ["code", "n"])
    assert again.read_text().splitlines()[1:3] == ["1,007,3,a", "2,NA,,"]


def test_arrow_types_pass_through(tmp_path):
    table = pa.table(
        {
            "big": [2**60 + 1, None, 3],
            "small": pa.array([0.1, None, 2.5], pa.float32()),
            "digits": ["1", "2", ""],
            "day": [datetime.date(2024, 1, 31), None, None],
            "level": pa.array(["u", "v", None]).dictionary_encode(),
        }
    )
    parquet.write_table(table, source := tmp_path / "new.parquet")
    assert parquet.read_table(copy(source, "out.parquet", table.column_names)).equals(table)
    assert (
        copy(source, "out.csv", table.column_names).read_text().split()[1]
        == f"{2**60 + 1},0.1,1,2024-01-31,u"
    )
    first = list(openpyxl.load_workbook(copy(source, "out.xlsx", table.column_names)).active.values)[1]
    assert (first[0], first[2], first[3].day) == (str(2**60 + 1), "1", 31)


def test_transposed_and_joined(source):
    source.write_text("gene,S1,S2,S3\ng1,1.0,2.50,NA\ng2,4,5,6\n")
    (clinic := source.with_name("clinic.csv")).write_text("id,age\nS3,030\nS1,10\n")
    out = copy(source, "out.csv", ["g1", "age"], transpose=True, join={"path": clinic, "key": "id"})
    assert out.read_text() == "id,g1,age\nS1,1.0,10\nS2,2.50,\nS3,NA,030\n"


def test_missing_columns_are_named(source):
    with pytest.raises(UserError, match=r"lacks 2 columns: 'skipp', 'other'\. Did you mean 'skip'"):
        copy(source, "out.csv", ["code", "skipp", "other"])
    with pytest.raises(UserError, match="should end in one of"):
        copy(source, "out.json")
    assert os.listdir(source.parent) == ["new.csv"]


@pytest.mark.parametrize("alias", ["new.csv", "sub/../new.csv", "unmade/../new.csv", "soft.csv", "hard.csv"])
def test_the_input_is_never_overwritten(source, alias):
    source.with_name("sub").mkdir()
    source.with_name("soft.csv").symlink_to(source)
    source.with_name("hard.csv").hardlink_to(source)
    with pytest.raises(UserError, match="is the input file"):
        copy(source, alias)
    assert source.read_bytes().decode() == TEXT


def test_a_failed_write_leaves_the_old_output(source, monkeypatch):
    def fail(path, schema):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    (out := source.with_name("out.parquet")).write_text("old")
    monkeypatch.setattr(parquet, "ParquetWriter", fail)
    with pytest.raises(UserError, match="No space left"):
        copy(source, out.name)
    assert (out.read_text(), len(os.listdir(source.parent))) == ("old", 2)


def test_what_a_worksheet_cannot_hold(source):
    source.write_text(TEXT.replace("padded", "\x1b[0m"))
    with pytest.raises(UserError, match="'note', data row 2 has a control character"):
        copy(source, "out.xlsx")


def test_a_workbook_keeps_old_dates_and_odd_names(tmp_path):
    days = [datetime.date(1850, 5, 1), datetime.date(1899, 12, 31), datetime.date(1950, 5, 1)]
    parquet.write_table(pa.table({"born\x07": days}), source := tmp_path / "new.parquet")
    written = [row[0] for row in openpyxl.load_workbook(copy(source, "out.xlsx", ["born\x07"])).active.values]
    assert written == ["born\\x07", "1850-05-01", "1899-12-31", datetime.datetime(1950, 5, 1)]


def test_a_name_is_no_formula_in_a_csv_file(source):
    source.write_text(TEXT.replace("note", "=note"))
    out = copy(source, "out.csv", ["=note"])
    assert out.read_text().splitlines()[0] == "id,'=note,y"
    assert copy(out, "again.csv", ["=note"]).read_text() == out.read_text()
