"""Delimited text as people save it gives the clean table, or a message that says what to change."""

import re

import numpy as np
import pytest

from tests.io.samples import CLEAN, ROWS, assert_clean, csv, refused, spelt, with_cell

pytestmark = pytest.mark.filterwarnings("error")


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
    **{
        f"missing as {text!r}": csv(na_rep=text) for text in ["?", " ", "NA", "#DIV/0!", "None", "-", " n/a "]
    },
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


REFUSED = [
    (with_cell("income", "unknown"), "'income' holds numbers, but data row 5 has 'unknown'"),
    (with_cell("income", "12 kg"), "data row 5 has '12 kg'"),
    (with_cell("income", "-inf"), "'income' contains infinity in data row 5"),
    (with_cell("income", "1,5"), "decimal mark is '.'.*data row 5 has '1,5'"),
    (with_cell("income", "15%"), "'income' mixes units"),
    (with_cell("day", "soon"), "'day' holds dates, but data row 5 has 'soon'"),
    (with_cell("day", "2024-02-30"), "data row 5 has '2024-02-30', which is not a date"),
    (with_cell("churn", "YES"), r"differ only in letter case.*'YES' \(data row 5\)"),
    (csv().replace("\n", "\n,years,USD,,,,\n", 1), "data row 1 has 'years'.*data.skip_rows"),
    (csv() + ",,,Total,,,\n", "Data row 41 looks like totals: 'city' is 'Total'"),
    (csv() + f",{CLEAN.age.sum()},{CLEAN.income.sum():.2f},,,,\n", "Data row 41 looks like totals"),
    (csv() + csv(), "data row 41 has 'day'"),
    (csv() + "2024-05-0", "Data row 41 has 1 field, and the others have 7"),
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
    (csv().encode("utf-16-le"), "data.encoding"),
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


NUMBERS = CLEAN[["age", "income", "churn"]]
AROUND = {
    "utf-16": csv(sep="\t").encode("utf-16"),
    "big-endian utf-16": ("\ufeff" + csv()).encode("utf-16-be"),
    "row count": csv() + "\n(40 rows affected)\n",
    "bare row count": csv() + "40 rows selected",
    "source note": csv() + "\nSource: Office for Statistics, 2024\n2024-05-01\n",
    "padded notes": csv() + ",,,,,,\nSource: survey,,,,,,\nExported,2024-05-01,,,,,\n",
    "comment sign": "# " + csv(),
    "comment sign and spaces": "# " + csv(sep=" ", na_rep="NA") + "# the end\n",
    "a very long value": csv(CLEAN.assign(essay=['a, "b"; c ' * 30_000] + ["d"] * (ROWS - 1))),
}


@pytest.mark.parametrize("max_rows", [None, ROWS])
@pytest.mark.parametrize("form", AROUND)
def test_what_surrounds_the_table(load, form, max_rows):
    data = load(AROUND[form], drop=["essay"] if "long" in form else [], max_rows=max_rows)
    assert_clean(data)
    assert any("below the table" in note for note in data.notes) == bool(re.search("count|note|spaces", form))


def test_numpy_savetxt(load, tmp_path):
    values = NUMBERS.assign(churn=NUMBERS.churn == "yes").to_numpy(float)
    for sep in " ,\t":
        np.savetxt(tmp_path / "t.txt", values, delimiter=sep, header=sep.join(NUMBERS), footer="done")
        assert load(tmp_path / "t.txt").X.to_dict("list") == NUMBERS.iloc[:, :2].to_dict("list")
    assert load("# of rooms,churn\n1,a\n2,b\n").columns == ["# of rooms"]
    assert load("#,x,churn\n1,2,a\n2,3,b\n").columns == ["#", "x"]


@pytest.mark.parametrize("first", ["day", "age", "city", "member"])
def test_a_last_row_cut_short_is_refused_wherever_it_ends(load, first):
    frame = CLEAN[[first, *CLEAN.columns.drop(first)]].replace("Paris, TX", "Paris")
    *lines, last = csv(frame).splitlines(keepends=True)
    for end in range(1, last.rindex(",") + 1):
        with refused("Data row 40 has .* add 40 to data.skip_rows"):
            load("".join(lines) + last[:end])


def test_skip_rows_removes_any_line(load):
    lines = csv().splitlines(keepends=True)
    text = "".join([*lines[:3], "\n,,,,,,\npage 2\n", *lines[3:], "1,2,3,4,5,6,7,8\n"])
    with refused("Data row 3 has 1 field"):
        load(text)
    data = load(text, skip_rows=[3, -1])
    assert_clean(data)
    assert data.source_rows.tolist() == [0, 1, *range(3, ROWS + 1)]


def test_spaces_mixed_with_tabs(load):
    text = "".join(
        f'{row.age:4} {row.income:10.2f} {row.churn}\t"{row.city}"\n' for row in CLEAN.itertuples()
    )
    data = load(text, header=False, target=2)
    assert data.X.to_numpy().tolist() == CLEAN[["age", "income", "city"]].to_numpy().tolist()
    assert (
        load("age income churn\n" + csv(NUMBERS, sep="\t", header=False)).digest == load(csv(NUMBERS)).digest
    )
    assert load("at\tchurn\n1.5 2.5\ta\n3.5 4.5\tb\n").X["at"].tolist() == ["1.5 2.5", "3.5 4.5"]
    assert load("n\tchurn\n1 234\ta\n2 345\tb\n3 456\ta\n").X.n.tolist() == [1234, 2345, 3456]
