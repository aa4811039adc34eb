"""Tables that are too large, and samples of them."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pyarrow import parquet

from fspipe.data.ingest import make_table
from fspipe.io import columnar, layout, records, streams
from fspipe.io.apply import write_columns
from fspipe.io.settings import DataSettings
from fspipe.runtime import memory
from tests.io.samples import CLEAN, csv, refused

pytestmark = pytest.mark.filterwarnings("error")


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


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(streams, "BLOCK", 2000)
    monkeypatch.setattr(columnar, "BATCH_CELLS", 300)
    monkeypatch.setattr(records, "BATCH_CELLS", 8000)


@pytest.fixture
def visits(tmp_path):
    """One table in several formats, each with the settings that read it."""
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(
        {"row": range(1000), "who": rng.integers(0, 200, 1000), "t": rng.integers(0, 50, 1000)}
    )
    frame = frame.assign(
        x=rng.normal(size=1000), text=rng.choice(['a\n"b"', "c,d", "e"], 1000), churn=frame.row % 2
    )
    frame.to_csv(tmp_path / "t.csv.gz", index=False)
    frame.to_parquet(tmp_path / "t.parquet", row_group_size=333)
    frame.to_feather(tmp_path / "t.feather")
    with closing(sqlite3.connect(tmp_path / "t.db")) as database:
        frame.to_sql("visits", database, index=False)
    forms = [{"path": tmp_path / name} for name in ("t.csv.gz", "t.parquet", "t.feather")]
    return frame, [*forms, {"path": tmp_path / "t.db", "query": "SELECT * FROM visits"}]


@pytest.mark.parametrize("unit", [{}, {"group_by": "who"}, {"time": "t"}], ids=str)
def test_a_sample_is_of_whole_groups_and_the_same_in_every_format(load, visits, unit, request):
    frame, forms = visits
    data = load(None, max_rows=200, **forms[0], **unit)
    rows = data.source_rows
    assert 170 < len(rows) <= 200
    assert (data.X.row.tolist(), data.X.x.tolist()) == (sorted(rows), frame.x[rows].tolist())
    assert 400 < rows.mean() < 600
    assert f"a sample of {len(rows)} of the 1,000 rows" in data.notes[0]
    for name in unit.values():
        assert frame[name].isin(frame[name][rows]).sum() == len(rows)
    request.getfixturevalue("small_batches")
    assert {load(None, max_rows=200, **form, **unit).digest for form in forms} == {data.digest}
    assert load(None, max_rows=1000, **forms[0], **unit).digest == load(None, **forms[1], **unit).digest


def test_a_sample_too_small_for_one_group(load):
    with refused("more rows share one value of 'member'"):
        load(csv(), group_by="member", max_rows=5)


@pytest.mark.usefixtures("small_batches")
def test_rows_are_numbered_across_batches(load):
    lines = [f"{i},{i % 2}\n" for i in range(3000)]
    text = "x,churn\n" + "".join([*lines[:1500], "\n,\npage two\n", *lines[1500:]]) + "(3000 rows)\n"
    with refused("Data row 1,501 has 1 field"):
        load(text, max_rows=5000)
    assert load(text, max_rows=5000, skip_rows=[1501, -2]).X.x.tolist() == list(range(2999))


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("name", ["out.csv", "out.csv.zip", "out.parquet", "out.feather"])
def test_apply_streams(visits, tmp_path, name):
    frame, forms = visits
    read = {".parquet": pd.read_parquet, ".feather": pd.read_feather}.get(Path(name).suffix, pd.read_csv)
    for form in forms:
        assert (
            write_columns(form["path"], tmp_path / name, ["x", "text"], ["churn"], DataSettings(**form))
            == 1000
        )
        pd.testing.assert_frame_equal(read(tmp_path / name), frame[["x", "text", "churn"]])


@pytest.mark.usefixtures("small_batches")
def test_a_late_cell_decides_the_type_that_apply_writes(save, tmp_path):
    source = save("a,b,c\n" + "1,2,3\n" * 2000 + "007,2.5,\n")
    write_columns(source, tmp_path / "out.parquet", ["a", "b", "c"], [], DataSettings())
    written = parquet.read_table(tmp_path / "out.parquet").to_pylist()
    assert [written[0], written[-1]] == [{"a": "1", "b": 2.0, "c": 3}, {"a": "007", "b": 2.5, "c": None}]


@pytest.mark.parametrize(
    "columns", [["a", "b"], ["a", "count", "kind", "b", "subject"]], ids=["floats", "mixed"]
)
def test_a_large_table_is_moved_a_column_at_a_time_to_the_same_values(columns, load, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.normal(size=90), "b": np.where(rng.random(90) < 0.2, np.nan, 0.5)}).assign(
        count=rng.integers(9, size=90),
        kind=pd.Categorical(rng.choice(list("xyz"), 90)),
        subject=np.arange(90) // 3,
    )
    frame[columns].assign(churn=rng.normal(size=90)).to_parquet(tmp_path / "t.parquet", row_group_size=40)
    settings = {"group_by": "subject"} if "subject" in columns else {}
    whole = load(tmp_path / "t.parquet", **settings)

    monkeypatch.setattr(memory, "_LONG_COLUMN", 0)
    monkeypatch.setattr(memory, "_ALWAYS_FITS", 0)
    monkeypatch.setattr(columnar, "_PART_CELLS", 180)
    moved = load(tmp_path / "t.parquet", **settings)
    assert moved.digest == whole.digest
    np.testing.assert_array_equal(make_table(moved.X).values, make_table(whole.X).values)
    np.testing.assert_array_equal(make_table(moved.X, consume=True).values, make_table(whole.X).values)
    assert list(moved.X) == ["kind"] * ("kind" in columns)
