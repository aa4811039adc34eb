"""What a column's cells are read as."""

import numpy as np
import pandas as pd
import pytest

from fspipe.data.ingest import make_table
from fspipe.data.schema import Kind
from tests.io.samples import csv, refused

pytestmark = pytest.mark.filterwarnings("error")


def test_lists_are_refused_beside_numbers_stored_as_text(load, tmp_path):
    pd.DataFrame({"x": ["1.5", "2"], "tags": [[1], [2, 3]], "churn": ["a", "b"]}).to_parquet(
        tmp_path / "t.pq"
    )
    with refused("'tags' holds lists"):
        load(tmp_path / "t.pq")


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


@pytest.fixture
def column(load):
    """Reads some cells as the feature x."""

    def read(*cells, **settings):
        text = "x|n|churn\n" + "".join(f"{cell}|1.5|{'ab'[i % 2]}\n" for i, cell in enumerate(cells))
        return load(text, **settings).X.x.tolist()

    return read


@pytest.mark.parametrize(
    ("form", "settings"),
    [("%d-%b-%y", {}), ("%b %d, %y", {}), ("%d/%m/%y", {"date_format": "%d/%m/%y"})],
)
def test_two_digit_years(load, column, form, settings):
    born = pd.to_datetime(["1940-02-29", "1975-06-13", "2003-12-31"])
    with refused("do not show their century: data row 1 .* data.first_year"):
        column(*born.strftime(form), **settings)
    assert column(*born.strftime(form), first_year=1930, **settings) == born.tolist()
    assert column(*born.strftime(form), first_year=1900, **settings)[2].year == 1903
    assert column(*born[1:].strftime(form), **settings) == born[1:].tolist()
    assert "read as 1969 to 2029 in 'day'" in load(csv(date_format=form), **settings).notes[0]


def test_leading_zeros_make_categories(load, column, save):
    assert column("02134", "10001", ".") == ["02134", "10001", np.nan]
    assert column(*["10001"] * 600, "02134")[-2:] == ["10001", "02134"]
    assert column("02134", "10001", numeric="x") == [2134, 10001]
    assert column("0", "10", "0.5", "05") == [0, 10, 0.5, 5]
    assert load("x,t,churn\n1,01,a\n2,10,b\n", time="t").time.tolist() == [1, 10]
    assert load("x,churn\n1,01\n2,10\n", task="regression").y.tolist() == [1, 10]
    assert load("x,churn\n11,a\n12,b\n", test_path=save("x,churn\n01,a\n", "test.csv")).X.x[2] == 1


def test_times_with_dots(column):
    assert column("00.00.00", "01.30.15", "23.00.00") == [0, 5415, 82800]
    with refused("data.date_format"):
        column("01.02.03", "04.05.06")


@pytest.mark.parametrize(
    "cells",
    [
        ["192.168.100.200", "192.168.100.201", "10.100.200.250"],
        ["192.168.100.200", "10.0.0.1", "10.0.0.2", "172.116.100.100"],
        ["1.2", "1.10", "1.1", "1.2.3", "2.0.1", "3"],
        ["10.11.12", "10.12.10", "10.9.5", "11.0.1"],
    ],
)
def test_addresses_and_versions_are_text(column, cells):
    assert column(*cells) == cells


def test_dots_that_are_no_version(load, column):
    assert load("x;churn\n1.234.567;a\n2.345;b\n").X.x.tolist() == [1234567, 2345]
    with refused("data row 21 has '1.2.3'"):
        column(*(f"{i}.5" for i in range(20)), "1.2.3")


def test_detection_limits(column):
    cells = ["0.4", "<0.05", "2", "< 0.1", ">100", "7"]
    with refused("data row 2 has '<0.05'.*data.below_limit"):
        column(*cells)
    assert column(*cells, below_limit="half") == [0.4, 0.025, 2, 0.05, 100, 7]
    assert column(*cells, below_limit="limit")[1] == 0.05
    assert column(*cells, below_limit="zero")[1] == 0
    assert column("<30", "30-39", ">39", below_limit="half") == ["<30", "30-39", ">39"]


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        *((f"F M {marker}", "F M") for marker in [".", "-", "n.a.", "Missing"]),
        ("+ - .", "+ -"),
        ("- + ++", "- + ++"),
        ("hard soft none", "hard soft none"),
        ("found missing", "found missing"),
        ("K Na Ca", "K Na Ca"),
    ],
)
def test_a_placeholder_in_the_target_is_missing(load, labels, classes):
    text = "x,churn\n" + "".join(f"{i},{label}\n" for i, label in enumerate(labels.split()))
    assert load(text).y.tolist() == classes.split()
    assert load(text, na_values=[]).y.tolist() == labels.split()
