"""Files as people save them give the clean table, or a message that says what to change."""

import bz2
import gc
import gzip
import io
import lzma
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pydantic import ValidationError
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_wine

from fspipe.core import memory
from fspipe.core.errors import UserError
from fspipe.core.ingest import make_table
from fspipe.core.schema import Kind
from fspipe.io import layout
from fspipe.io.dataset import load_dataset
from fspipe.io.settings import DataSettings
from fspipe.io.table import read_table

pytestmark = pytest.mark.filterwarnings("error")

ROWS = 40
_rng = np.random.default_rng(0)
CLEAN = pd.DataFrame(
    {
        "day": pd.date_range("2024-01-03", periods=ROWS, freq="3D"),
        "age": _rng.integers(18, 80, ROWS),
        "income": _rng.normal(0, 9000, ROWS).round(2),
        "city": _rng.choice(["Zürich", "New York", "Paris, TX", "None"], ROWS),
        "member": _rng.random(ROWS) < 0.5,
        "score": np.where(np.arange(ROWS) % 7 == 3, np.nan, _rng.random(ROWS)),
        "churn": _rng.choice(["yes", "no"], ROWS),
    }
)


def csv(frame=CLEAN, **options):
    return frame.to_csv(**{"index": False} | options)


def spelt(column, how):
    return CLEAN.assign(**{column: CLEAN[column].map(how)})


@pytest.fixture
def save(tmp_path):
    def write(content, name="t.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def load(save):
    def run(content, holdout=None, name="t.csv", **settings):
        path = save(content, name) if isinstance(content, str | bytes) else content
        return load_dataset(DataSettings(**{"path": path, "target": "churn"} | settings), holdout)

    return run


def assert_clean(data):
    assert data.y.tolist() == CLEAN.churn.tolist()
    assert data.X.columns.tolist() == CLEAN.columns[:-1].tolist()
    for name in data.X:
        np.testing.assert_array_equal(data.X[name].to_numpy(), CLEAN[name].to_numpy(), name)


def refused(match):
    return pytest.raises(UserError, match=match)


SAME = {
    "plain": csv(),
    "semicolons and decimal commas": csv(sep=";", decimal=","),
    "quoted decimal commas": csv(decimal=","),
    "tabs": csv(sep="\t"),
    "pipes": csv(sep="|"),
    "spaces": csv(sep=" ", na_rep="NA").replace(" y", "   y"),
    "byte-order mark": "\ufeff" + csv(quoting=1),
    "windows line ends": csv(lineterminator="\r\n"),
    "old mac line ends": csv(lineterminator="\r"),
    "padding": csv(sep="|").replace("|", " | "),
    "space before quotes": csv(sep="|", quoting=1).replace("|", ", "),
    "title": "Customers of 2024\n\n" + csv(),
    "export lines": "Report,,,,,,\nExported,2024-05-01,,,,,\n,,,,,,\n" + csv(),
    "separator line": "sep=;\n" + csv(sep=";"),
    "headings above the names": ",who,money,where,flags,flags,\n" + csv(),
    "empty rows": csv().replace("yes\n", "yes\n,,,,,,\n\n  \n"),
    "empty columns": "".join(f",{line},,\n" for line in csv().splitlines()),
    "rows end in a separator": csv().replace("yes\n", "yes,\n").replace("no\n", "no,\n"),
    "row labels": csv(index=True),
    "row labels without a name": csv(index=True, index_label=False, sep="\t"),
    **{f"gap as {gap!r}": csv(na_rep=gap) for gap in ["?", " ", "NA", "#DIV/0!", "None", "-", " n/a "]},
    "thousands": csv(spelt("income", "{:,.2f}".format)),
    "thousands points": csv(
        spelt("income", lambda v: f"{v:,.2f}".translate({44: ".", 46: ","})), sep=";", decimal=","
    ),
    "accounting": csv(spelt("income", lambda v: f"(${-v:,.2f})" if v < 0 else f"${v:,.2f}")),
    "day first": csv(date_format="%d.%m.%Y"),
    "month first with a time": csv(date_format="%m/%d/%Y %I:%M %p"),
    "month names": csv(date_format="%d %b %Y"),
    "time zone": csv(date_format="%Y-%m-%dT02:00:00+02:00"),
    "capital booleans": csv(spelt("member", lambda v: str(v).upper())),
    "no-break spaces": csv().replace("New York", "New\xa0York", 1),
}


@pytest.mark.parametrize("form", SAME)
def test_other_spellings_give_the_clean_table(load, form):
    data = load(SAME[form])
    assert_clean(data)
    assert data.digest == load(csv()).digest
    assert data.source_rows.tolist() == list(range(ROWS))


def _zipped(frame, path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("t.csv", csv(frame))


WRITERS = {
    "t.parquet": lambda frame, path: frame.to_parquet(path),
    "indexed.parquet": lambda frame, path: frame.set_axis([f"r{i}" for i in range(ROWS)]).to_parquet(path),
    "categories.parquet": lambda frame, path: frame.astype({"city": "category"}).to_parquet(path),
    "t.feather": lambda frame, path: frame.to_feather(path),
    "t.XLSX": lambda frame, path: frame.to_excel(
        path, index=False, startrow=2, startcol=1, engine="openpyxl"
    ),
    "t.csv.gz": lambda frame, path: path.write_bytes(gzip.compress(csv(frame).encode())),
    "t.csv.bz2": lambda frame, path: path.write_bytes(bz2.compress(csv(frame).encode())),
    "t.tsv.xz": lambda frame, path: path.write_bytes(lzma.compress(csv(frame, sep="\t").encode())),
    "t.csv.zst": lambda frame, path: path.write_bytes(pa.compress(csv(frame).encode(), "zstd", asbytes=True)),
    "t.zip": _zipped,
}


@pytest.mark.parametrize("name", WRITERS)
def test_digest_ignores_format_and_column_order(load, tmp_path, name):
    frame = CLEAN.round({"score": 12})  # openpyxl writes 16 digits
    WRITERS[name](frame.iloc[:, ::-1], tmp_path / name)
    data, plain = load(tmp_path / name), load(csv(frame))
    assert data.digest == plain.digest
    assert data.columns == plain.columns[::-1]


def test_digest_sees_every_value_and_role(load):
    changed = CLEAN.copy()
    changed.loc[ROWS - 1, "income"] += 1e-9
    digests = [
        load(csv()).digest,
        load(csv(changed)).digest,
        load(csv().replace("Zürich", "Bern", 1)).digest,
        load(csv().replace("age", "years")).digest,
        load(csv(), group_by="age").digest,
        load(csv(), weights="age").digest,
        load(csv(), drop="age").digest,
        load(csv(), time="day").digest,
        load(csv(), "2024-03-01", time="day").digest,
    ]
    assert len(set(digests)) == len(digests)


def with_cell(column, value, row=4):
    frame = CLEAN.astype(object)
    frame.loc[row, column] = value
    return csv(frame)


REFUSED = [
    (with_cell("income", "unknown"), "'income' holds numbers, but data row 5 has 'unknown'"),
    (with_cell("income", "12 kg"), "data row 5 has '12 kg'"),
    (with_cell("income", "-inf"), "'income' has infinity in data row 5"),
    (with_cell("income", "1,5"), "decimal mark is '.'.*data row 5 has '1,5'"),
    (with_cell("income", "15%"), "'income' mixes units"),
    (with_cell("day", "soon"), "'day' holds dates, but data row 5 has 'soon'"),
    (with_cell("day", "2024-02-30"), "data row 5 has '2024-02-30', which is not a date"),
    (with_cell("churn", "YES"), r"differ only in letter case.*'YES' \(data row 5\)"),
    (csv().replace("\n", "\n,years,USD,,,,\n", 1), "data row 1 has 'years'.*data.skip_rows"),
    (csv() + ",,,Total,,,\n", "Data row 41 looks like totals: 'city' is 'Total'"),
    (csv() + f",{CLEAN.age.sum()},{CLEAN.income.sum():.2f},,,,\n", "Data row 41 looks like totals"),
    (csv() + csv(), "data row 41 has 'day'"),
    (csv() + "40 rows selected\n", "Data row 41 has 1 field, and the others have 7"),
    (csv().replace('"Paris, TX"', "Paris, TX", 1), "has 8 fields"),
    (csv(CLEAN.drop(columns="city")).replace(",yes", ',"yes', 1), "close or remove the quote"),
    (csv().replace("income", "age"), "Columns 2, 3 are all called 'age'"),
    (csv(header=False), "Line 1 looks like data.*data.header=false"),
    (csv(CLEAN[:4], date_format="%d/%m/%Y"), "'day'.*data row 1 has '03/01/2024'.*'%d/%m/%Y', '%m/%d/%Y'"),
    (csv(date_format="%d-%m-%y"), "data.date_format to one of '%d-%m-%y', '%y-%m-%d'"),
    ('x,churn\n"1,234",a\n5,b\n', "'1,234'.*data.decimal"),
    ("x;churn\n" + "5;b\n" * 600 + "1.234;a\n", "data row 601 has '1.234'.*data.decimal"),
    (csv().encode("cp1252"), "not UTF-8 text. Set data.encoding"),
    (b"x,churn\n" + b"a,b\n" * 9000 + b"\xe9,a\n", "not UTF-8 text. Set data.encoding"),
    (b"x,churn\n" + b"1,b\n" * 9000 + b"\xe9,a\n", "not UTF-8 text. Set data.encoding"),
    (csv().encode("utf-16"), "data.encoding"),
    ("", "t.csv: The file is empty"),
    (csv(CLEAN[:0]), "t.csv: The table has no data rows"),
    (csv(CLEAN.assign(churn=None)), "'churn', is empty in every row"),
    (csv().replace("churn", "churned"), "no column 'churn'. Did you mean 'churned'"),
    ("churn\nyes\nno\n", "No features are left"),
    ("price,churn\n1,5,a\n1,7,b\n2,5,a\n", "header has 2 names, but the rows below have 3 fields"),
]


@pytest.mark.parametrize(("content", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_doubt_stops_with_cause_column_and_row(load, content, message):
    with refused(message):
        load(content)


@pytest.mark.parametrize(
    "name", ["t.xlsx", "t.parquet", "t.feather", "t.csv.gz", "t.zip", "t.npz", "t.svm", "t.arff"]
)
def test_damaged_files_are_user_errors(load, name):
    with refused(f"{name}: "):
        load("not what it says\n", name=name)


def test_the_collector_runs_again_after_a_refusal(load):
    with refused("is empty"):
        load("")
    assert gc.isenabled()


def test_lists_are_refused_beside_numbers_stored_as_text(load, tmp_path):
    pd.DataFrame({"x": ["1.5", "2"], "tags": [[1], [2, 3]], "churn": ["a", "b"]}).to_parquet(
        tmp_path / "t.pq"
    )
    with refused("'tags' holds lists"):
        load(tmp_path / "t.pq")


def test_bad_paths(load, save, tmp_path):
    with refused("no such file.*Did you mean 'sales.csv'"):
        load(save(csv(), "sales.csv").with_name("sale.csv"))
    with refused("is a folder"):
        load(tmp_path)
    with refused("does not read .json"):
        load("[]", name="t.json")


@pytest.mark.parametrize(
    ("content", "settings"),
    [
        (csv().encode("cp1252"), {"encoding": "cp1252"}),
        (csv(sep="\t").encode("utf-16"), {"encoding": "utf-16", "sep": "tab"}),
        (csv(sep="~"), {"sep": "~"}),
        ("a,b,c,d,e,f,churn\n\n" + csv(), {"header": 3}),
        (csv(na_rep="-999.00"), {"na_values": -999}),
        (csv(na_rep="unknown"), {"na_values": "unknown"}),
        (csv(date_format="%d-%m-%y"), {"date_format": "%d-%m-%y"}),
        (csv().replace("\n", "\n,years,USD,,,,\n", 1) + ",1,2,Total,,,\n", {"skip_rows": [1, -1]}),
        (csv(CLEAN.assign(junk=["1", "2", "inf", "x"] * 10)), {"drop": "JU*"}),
        (csv(), {"target": "CHURN"}),
        (csv(), {"target": -1}),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_settings_override(load, content, settings):
    assert_clean(load(content, **settings))


def test_values_that_settings_decide(load):
    assert load('x,churn\n"1,234",a\n5,b\n', decimal=",").X.x.tolist() == [1.234, 5]
    assert load('x,churn\n"1,234",a\n5,b\n', decimal=".").X.x.tolist() == [1234, 5]
    assert load("x,churn\n007,a\n7,b\n3+,a\n", categorical="x").X.x.tolist() == ["007", "7", "3+"]
    assert load("x,churn\nNA,a\nZA,b\n", na_values=[]).X.x.tolist() == ["NA", "ZA"]
    assert load("x,t,churn\n1,20240131,a\n2,20240201,b\n", time="t", date_format="%Y%m%d").time[1].month == 2


def test_kinds_of_columns(load):
    data = load(
        "share,at,month,note,churn\n"
        + "".join(f"{i}.7%,9:{i + 10},2024-0{i % 9 + 1},note {i},{i % 2}\n" for i in range(30))
    )
    assert data.X.share[1] == 0.017
    assert data.X["at"][0] == 9 * 3600 + 600
    table = make_table(data.X, data.y)
    kinds = {"share": Kind.NUMERIC, "at": Kind.NUMERIC, "month": Kind.DATE, "note": Kind.TEXT}
    assert dict(zip(table.names, table.schema.kinds, strict=True)) == kinds


def test_faults_below_the_first_rows(load):
    text = "x,z,churn\n" + "".join(f"{i}.5,{i},{i % 2}\n" for i in range(900))
    assert np.isnan(load(text + "  ?  ,1,1\n").X.x[900])
    assert load(text + '"1,000.5",1,1\n').X.x[900] == 1000.5
    with refused("data row 901 has 'oops'"):
        load(text + "oops,1,1\n")


def test_no_header_and_names_that_yaml_mistypes(load):
    data = load(csv(header=False), header=False, target=-1, drop="x0")
    assert (data.target, data.X.columns.tolist()) == ("x6", ["x1", "x2", "x3", "x4", "x5"])
    assert data.X.x1.tolist() == CLEAN.age.tolist()
    data = load("No,2023,2024,x\n1,2,3,4\n2,3,5,7\n", target=2024, id=False, drop=2023)
    assert (data.target, data.ids.name, list(data.dropped), data.columns) == (
        "2024",
        "No",
        ["2023"],
        ["2023", "x"],
    )


def test_rows_without_a_target_are_counted(load):
    data = load("x,g,churn\n1,007,a\n2,,\n3,7,b\n4,7,?\n", group_by="g")
    assert (data.source_rows.tolist(), data.groups.tolist()) == ([0, 2], ["007", "7"])
    assert data.notes == ["2 rows have no churn and are left out."]
    with refused("data.group_by: 'g' is missing in 1 of the rows, first in data row 3"):
        load("x,g,churn\n1,a,\n2,a,b\n3,,a\n", group_by="g")


def test_holdouts(load):
    for column, value, expected in [
        ("city", "new york", CLEAN.city == "New York"),
        ("member", False, ~CLEAN.member),
        ("age", [CLEAN.age[0].item(), 999], CLEAN.age == CLEAN.age[0]),
    ]:
        data = load(csv(), {"column": column, "value": value})
        assert data.is_test.tolist() == expected.tolist()
        assert column not in data.columns
    assert load(csv(), "2024-03-03", time="day").is_test.tolist() == (CLEAN.day >= "2024-03-03").tolist()
    assert load(csv(), 50, time="age").is_test.tolist() == (CLEAN.age >= 50).tolist()
    assert load(csv(), 0.2).is_test is None
    with refused("leaves no rows to test on. 'day' runs from 2024-01-03"):
        load(csv(), "2030-01-01", time="day")
    with refused("needs data.time"):
        load(csv(), "2024-03-01")
    with refused("no rows to test on. 'member' has the values"):
        load(csv(), {"column": "member", "value": "test"})


def test_test_file(load, save):
    test = CLEAN[30:].iloc[:, ::-1].rename(columns=str.upper).assign(extra=1)
    data = load(csv(CLEAN[:30]), test_path=save(csv(test, sep=";", decimal=","), "test.csv"))
    assert_clean(data)
    assert data.is_test.tolist() == [False] * 30 + [True] * 10
    assert data.source_rows.tolist() == [*range(30), *range(10)]
    codes = load("x,churn\nA,a\nB,b\n", test_path=save("x,churn\n01,a\n02,b\n", "test.csv"))
    assert codes.X.x.tolist() == ["A", "B", "01", "02"]
    for frame, message in [
        (CLEAN.drop(columns="churn"), "test.csv: The file lacks 1 column: 'churn'"),
        (CLEAN.assign(age="old"), "test.csv: Column 'age' holds text"),
        (CLEAN.assign(churn=CLEAN.churn + "."), "Spell them alike"),
    ]:
        with refused(message):
            load(csv(), test_path=save(csv(frame), "test.csv"))


GENES = "gene\tS1\tS2\tS3\tS4\nTP53\t1.5\t2.5\t3.5\t4.5\nMARCH1\t5\tNA\t7\t8\n"


def test_omics_layout(load, save):
    join = {
        "path": save("patient,age,churn\nS3,30,a\nS1,10,b\nS2,20,a\nS9,90,b\n", "clinic.csv"),
        "key": "patient",
    }
    data = load(GENES, transpose=True, join=join)
    assert data.X.fillna(0).to_dict("list") == {
        "TP53": [1.5, 2.5, 3.5],
        "MARCH1": [5, 0, 7],
        "age": [10, 20, 30],
    }
    assert (data.ids.tolist(), data.y.tolist()) == (["S1", "S2", "S3"], ["b", "a", "a"])
    assert [note.split(" (")[-1] for note in data.notes[:2]] == ["data rows 4).", "data rows 4)."]
    labelled = load(GENES + "churn\ta\tb\ta\tb\n", transpose=True)
    assert (labelled.X.TP53.tolist(), labelled.columns) == ([1.5, 2.5, 3.5, 4.5], ["TP53", "MARCH1"])
    for clinic, message in [
        ("patient,churn\nS1,a\nS2,b\nS1,b\n", r"'patient' repeats 'S1' \(data rows 1, 3"),
        ("patient,churn\ns_1,a\ns_2,b\n", "no key matches"),
        ("patient,TP53,churn\nS1,1,a\n", "both tables have 'TP53'"),
    ]:
        with refused(message):
            load(GENES, transpose=True, join={"path": save(clinic, "clinic.csv"), "key": "patient"})


def test_keys_match_across_formats(load, tmp_path):
    big = 2**60
    pd.DataFrame({"k": pd.array([big + 1, None, big], "Int64"), "churn": list("abc")}).to_parquet(
        tmp_path / "j.parquet"
    )
    data = load(f"k,x\n{big},1\n{big + 1},2\n", join={"path": tmp_path / "j.parquet", "key": "k"})
    assert data.y.tolist() == ["c", "a"]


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
    data = load(Path(__file__).parent / "stored" / "excel_97.xls", target="t")
    assert data.y.tolist() == list("xxxyy")
    assert data.X.d.tolist() == pd.date_range("2024-01-01", periods=5).tolist()
    np.testing.assert_array_equal(data.X.n, [0.5, 1.5, np.nan, 3.5, 4.5])
    assert data.X.b.tolist() == [True, False, True, False, True]


@pytest.mark.parametrize(("field", "value"), [("flag_bits", 1), ("compress_type", 9)])
def test_a_zip_with_a_password_or_an_unknown_compression(load, field, value):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("t.csv", csv())
        setattr(archive.infolist()[0], field, value)
    with refused("Unpack it first"):
        load(content.getvalue(), name="t.zip")


def test_a_single_array_named_npz(load):
    content = io.BytesIO()
    np.save(content, np.eye(3))
    with refused("its extension names its format"):
        load(content.getvalue(), name="t.npz")


def test_a_codec_that_is_not_for_text_is_no_encoding():
    with pytest.raises(ValidationError, match="should be an encoding"):
        DataSettings(encoding="base64")


def test_sparse_formats_stay_sparse(load, tmp_path):
    X = sparse.random(30, 6, density=0.3, format="csr", random_state=0, data_rvs=lambda n: np.arange(n) + 0.5)
    y, names = np.arange(30) % 2, [f"x{j}" for j in range(6)]
    dump_svmlight_file(X, y, str(tmp_path / "t.svm"))
    parts = {"format": "csr", "shape": X.shape, "data": X.data, "indices": X.indices, "indptr": X.indptr}
    np.savez(tmp_path / "sparse.npz", y=y, **parts)
    np.savez(tmp_path / "dense.npz", X=X.toarray(), y=y, feature_names=names)
    head = (
        "@relation r\n"
        + "".join(f"@attribute {name} real\n" for name in names)
        + "@attribute y {0,1}\n@data\n"
    )
    rows = np.column_stack([X.toarray(), y])
    body = ("{" + ",".join(f"{j} {v:g}" for j, v in enumerate(row) if v) + "}\n" for row in rows)
    (tmp_path / "t.arff").write_text(head + "".join(body))
    dense = load(tmp_path / "dense.npz", target=None)
    for name, target in [("t.svm", None), ("sparse.npz", None), ("t.arff", "y")]:
        data = load(tmp_path / name, target=target)
        table = make_table(data.X, data.y)
        assert sparse.issparse(table.store)
        np.testing.assert_array_equal(table.values, X.toarray())
        assert data.digest == dense.digest


def test_svmlight_test_file_may_lack_features(load, save):
    data = load("1 1:2 3:4\n0 2:1\n", name="t.svm", target=None, test_path=save("1 1:5\n", "test.svm"))
    np.testing.assert_array_equal(make_table(data.X, data.y).values, [[2, 0, 4], [0, 1, 0], [5, 0, 0]])


def test_arff_types(load):
    head = "@RELATION r\n@ATTRIBUTE\t'a b'\tINTEGER\n@attribute d date 'yyyy-MM-dd'\n@attribute k {2,1}\n"
    data = load(head + "@attribute churn {n,'y s'}\n@data\n1.5,2024-01-31,1,n\n?,?,2,'y s'\n", name="t.arff")
    assert (data.X["a b"][0], data.X.d[0].day, data.X.k.tolist(), data.y[1]) == (1.5, 31, ["1", "2"], "y s")


def test_limits_are_checked_before_parsing(load, monkeypatch):
    monkeypatch.setattr(layout, "MAX_COLUMNS", 5)
    with refused("has 7 columns, and the limit is 5"):
        load(csv())
    monkeypatch.undo()
    monkeypatch.setattr(memory, "_ALWAYS_FITS", 0)
    monkeypatch.setattr(memory.psutil, "virtual_memory", lambda: type("Memory", (), {"available": 1000}))
    with refused(r"Reading about \d\d rows by 7 columns needs"):
        load(csv())


def test_a_numeric_table_is_held_once(load):
    data = load(csv(CLEAN[["age", "churn", "income", "score"]]))
    assert np.shares_memory(make_table(data.X, data.y).store, data.X["income"].to_numpy())


def test_read_table_needs_no_target(save):
    assert read_table(save(csv()), DataSettings()).shape == CLEAN.shape


def test_built_in_tables():
    data, wine = load_dataset(DataSettings(name="wine")), load_wine(as_frame=True)
    assert data.X.equals(wine.data)
    assert data.y.equals(wine.target)
    sized = DataSettings(name="synthetic", task="regression", synthetic={"rows": 2000, "redundant": 0})
    made = load_dataset(sized)
    strongest = made.X.corrwith(made.y).abs().nlargest(5).index
    assert strongest.str.startswith("informative").all()
    assert made.digest == load_dataset(sized).digest


@pytest.mark.parametrize(
    "settings",
    [
        {"taget": "y"},
        {"sep": "::"},
        {"encoding": "ansi7"},
        {"header": 0},
        {"date_format": "dd/mm/yyyy"},
        {"date_format": "%Q"},
        {"name": "wine", "path": "t"},
    ],
)
def test_bad_settings(settings):
    with pytest.raises(ValidationError):
        DataSettings(**settings)


def test_settings_import_no_numerical_library():
    code = "import sys, fspipe.io.settings; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("name", "settings", "shape"),
    [
        ("hitters.csv", {"target": "Salary"}, (263, 19)),
        ("titanic.csv", {"target": "Survived"}, (891, 11)),
        ("leukemia_golub.csv.gz", {"target": "class"}, (72, 7129)),
        ("as-published/adult.data", {"target": -1, "header": False}, (32561, 14)),
        ("as-published/bank-additional.csv", {"target": "y"}, (4119, 20)),
        ("as-published/winequality-red.csv", {"target": "quality"}, (1599, 11)),
        ("as-published/hypothyroid.arff", {"target": "Class"}, (3772, 29)),
        ("as-published/medical.sparse.arff", {"target": "Class-4-753_0", "drop": "Class-*"}, (978, 1449)),
        ("as-published/ENB2012_data.xlsx", {"target": "Y1", "drop": "Y2"}, (768, 8)),
    ],
)
def test_public_files(load, data_dir, name, settings, shape):
    data = load(data_dir / name, **settings)
    assert make_table(data.X, data.y).store.shape == shape


@pytest.mark.parametrize(
    ("clean", "published", "target"),
    [
        ("telco_churn.csv", "Telco-Customer-Churn.csv", "Churn"),
        ("house_prices.csv", "house_prices_train.csv", "SalePrice"),
        ("credit_g.csv", "credit-g.arff", "class"),
    ],
)
def test_both_forms_of_a_public_table_agree(load, data_dir, clean, published, target):
    first, second = (
        load(data_dir / clean, target=target),
        load(data_dir / "as-published" / published, target=target),
    )
    pd.testing.assert_frame_equal(first.X, second.X)
    pd.testing.assert_series_equal(first.y, second.y)
    assert first.digest == second.digest


def test_groups_are_named_since_long_identifiers_read_as_numbers_would_merge(tmp_path):
    rows = "".join(f"{10**17 + row % 4},{row},{row % 2}\n" for row in range(12))
    (tmp_path / "t.csv").write_text("who,x,y\n" + rows)
    settings = {"path": str(tmp_path / "t.csv"), "target": "y"}
    assert load_dataset(DataSettings(**settings, group_by="who")).groups.nunique() == 4
    with refused("Set it to 'who'"):
        load_dataset(DataSettings(**settings, group_by=0))


def test_no_note_quotes_the_file(load, save):
    rows = [
        f"k{i},{i} zq,{'zq' if i % 2 else 'ZQ'},{i or 'missing'},{i if i % 3 else 'zq' + 'x' * i}"
        for i in range(30)
    ]
    other = "key,churn\nzq,1\n" + "".join(f"k{i},{i % 2}\n" for i in range(1, 30))
    text = "Export zq\nkey,unit,level,n,mixed\n" + "\n".join([*rows, "zq2,1 zq,zq,1,1", rows[1]])
    notes = load(text, join={"path": save(other, "j.csv"), "key": "key"}).notes
    assert len(notes) == 9
    assert not [note for note in notes if "zq" in note.lower() or "k0" in note or "'missing'" in note]


@pytest.mark.parametrize("word", ["none", "None", False])
def test_rows_can_be_declared_independent(load, word):
    data = load(csv(), group_by=word)
    assert_clean(data)
    assert (data.groups, data.independent, load(csv()).independent) == (None, True, False)
    named = load(csv().replace("city", str(word)), group_by=word)
    assert (named.groups.nunique(), named.independent) == (4, False)


def test_dropped_columns_that_repeat_are_coded(load, save):
    subject = np.arange(ROWS) // 2
    frame = CLEAN.assign(who=subject, code=[f"s{i}" for i in subject], dose=subject / 8, row=range(ROWS))
    frame.loc[0, "churn"], frame.loc[2, "code"] = None, None
    test = save(csv(frame[4:6].drop(columns="code")), "test.csv")
    data = load(csv(frame), drop=["who", "code", "dose", "row", "city"], test_path=test)
    assert data.X.columns.tolist() == ["day", "age", "income", "member", "score"]
    assert {name: codes.tolist() for name, codes in data.dropped_codes.items()} == {
        "who": [*subject[1:], 2, 2],
        "code": [0, -1, *subject[3:], -1, -1],
    }
