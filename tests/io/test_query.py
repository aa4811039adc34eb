"""A table from a database: SQLite, and PostgreSQL on loopback where that is installed."""

import os
import sqlite3
from contextlib import closing

import pandas as pd
import pytest
import sqlalchemy

from fspipe.io.dataset import load_dataset
from fspipe.io.settings import DataSettings
from tests.io.samples import CLEAN, assert_clean, refused
from tests.tracking.test_server import PASSWORD, needs_postgres, postgres

QUICK = ("data.target=churn", "pipeline=none", "significance.permutations=0", "n_jobs=1")
SOME = "SELECT age, income, churn FROM people WHERE city NOT LIKE '%:x%' ORDER BY day"


@pytest.fixture(scope="module")
def server():
    with postgres() as url:
        types = {"income": sqlalchemy.Numeric(9, 2), "day": sqlalchemy.Date}
        CLEAN.to_sql(
            "people", sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool), index=False, dtype=types
        )
        yield url


@pytest.fixture
def sqlite(tmp_path):
    with closing(sqlite3.connect(tmp_path / "clinic.db")) as database:
        CLEAN.to_sql("people", database, index=False)
    return f"sqlite:///{tmp_path / 'clinic.db'}"


@pytest.fixture(params=["sqlite", pytest.param("server", marks=needs_postgres)])
def url(request):
    return request.getfixturevalue(request.param)


def read(url, query="SELECT * FROM people ORDER BY day", **settings):
    return load_dataset(DataSettings(path=url, query=query, target="churn", **settings))


def test_a_query_gives_the_clean_table(url):
    assert_clean(read(url))
    assert read(url, SOME, max_rows=10).X.shape == (10, 2)


@pytest.mark.parametrize(
    "query",
    [
        "DROP TABLE people",
        "DELETE FROM people RETURNING *",
        "SELECT nothing",
        "SELECT * FROM people WHERE 1 = 0",
    ],
)
def test_a_bad_query_is_refused_and_changes_nothing(url, query):
    with refused("query failed|no data rows"):
        read(url, query)
    assert_clean(read(url))


def test_mistakes_in_naming_a_database(load, sqlite, tmp_path):
    with refused("This is a SQLite database. Set data.query"):
        load(tmp_path / "clinic.db")
    with refused("There is no SQLite file"):
        read(sqlite + "2")
    assert os.listdir(tmp_path) == ["clinic.db"]


def test_a_sqlite_file_is_relative_to_its_study(command, folder, sqlite):
    (folder / "studies").mkdir()
    (folder / "studies" / "s.yaml").write_text(f'data: {{path: "../clinic.db", query: "{SOME}"}}')
    assert "40 rows" in command("check", "studies/s.yaml", *QUICK).out


@needs_postgres
def test_the_password_is_written_nowhere(command, folder, server, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))  # where a password that has been seen is kept
    calls = [
        command("init", server, f"data.query={SOME}", "-t", "churn"),
        command(f"data.path={server}", f"data.query={SOME}", *QUICK),
        command("apply", "last", server, "-o", "out.csv"),
    ]
    assert [call.status for call in calls] == [0, 0, 0], [call.err for call in calls]
    assert pd.read_csv("out.csv").equals(CLEAN[["age", "income", "churn"]])
    calls.append(
        command("apply", "last", server.replace("ann", "bob"), f"data.query={SOME}", "-o", "out.csv")
    )
    assert "The query failed" in calls[-1].err
    written = [path.read_bytes().decode("latin-1") for path in folder.rglob("*") if path.is_file()]
    shown = [call.out + call.err for call in calls]
    assert not [text[:200] for text in written + shown if PASSWORD.partition("/")[0] in text]
