"""The target, groups, holdout and the other roles that columns have."""

import io

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine

from fspipe.io.dataset import load_dataset
from fspipe.io.settings import DataSettings
from fspipe.io.table import read_table
from tests.io.samples import CLEAN, ROWS, assert_clean, csv, refused

pytestmark = pytest.mark.filterwarnings("error")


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


def test_groups_are_named_since_long_identifiers_read_as_numbers_would_merge(tmp_path):
    rows = "".join(f"{10**17 + row % 4},{row},{row % 2}\n" for row in range(12))
    (tmp_path / "t.csv").write_text("who,x,y\n" + rows)
    settings = {"path": str(tmp_path / "t.csv"), "target": "y"}
    assert load_dataset(DataSettings(**settings, group_by="who")).groups.nunique() == 4
    with refused("Set it to 'who'"):
        load_dataset(DataSettings(**settings, group_by=0))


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
    assert "who" in load(csv(CLEAN.assign(who=[*subject[1:], "1e999"])), drop="who").dropped_codes
    test = save(csv(frame[4:6].drop(columns="code")), "test.csv")
    data = load(csv(frame), drop=["who", "code", "dose", "row", "city"], test_path=test)
    assert data.X.columns.tolist() == ["day", "age", "income", "member", "score"]
    assert {name: codes.tolist() for name, codes in data.dropped_codes.items()} == {
        "who": [*subject[1:], 2, 2],
        "code": [0, -1, *subject[3:], -1, -1],
    }


HALVES = [CLEAN[:15], CLEAN[15:].reset_index(drop=True)]
INDEXED = {
    "repeating": pd.concat(HALVES),
    "two levels": pd.concat(HALVES, keys=["a", "b"]),
    "four levels": CLEAN.set_axis(pd.MultiIndex.from_arrays([range(ROWS)] * 4)),
    "saved twice": pd.read_csv(io.StringIO(csv(pd.concat(HALVES), index=True)), keep_default_na=False),
    "reset": pd.concat(HALVES).reset_index(),
}


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
@pytest.mark.parametrize("form", INDEXED)
def test_a_saved_index_is_no_feature(load, tmp_path, form, suffix):
    path = tmp_path / f"t.{suffix}"
    getattr(INDEXED[form], {"csv": "to_csv", "parquet": "to_parquet", "xlsx": "to_excel"}[suffix])(path)
    data = load(path)
    assert data.X.columns.tolist() == CLEAN.columns[:-1].tolist()
    assert data.y.tolist() == CLEAN.churn.tolist()
    assert data.ids is None or data.ids.is_unique


def test_a_named_parquet_index_is_no_feature_unless_asked_for(load, tmp_path):
    CLEAN.set_index(["city", "age"]).to_parquet(path := tmp_path / "t.parquet")
    assert load(path).X.columns.tolist() == ["day", "income", "member", "score"]
    assert load(path, group_by="city").groups.nunique() == 4
    assert load(path, numeric="age").X.age.tolist() == CLEAN.age.tolist()


def test_the_index_of_a_joined_or_test_file(load, save):
    clinic = save(",k,churn\n0,1,a\n1,2,b\n", "clinic.csv")
    for text in ["k,x\n1,5\n2,6\n", ",k,x\n0,1,5\n1,2,6\n"]:
        assert load(text, join={"path": clinic, "key": "k"}).X.columns.tolist() == ["x"]
    assert len(load(csv(index=True), test_path=save(csv(), "test.csv")).X) == 2 * ROWS
