"""Seeded properties of the readers: a random table comes back whole, and damage raises only UserError."""

import contextlib
import gzip
import re

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from scipy.io import savemat
from sklearn.datasets import dump_svmlight_file

from fspipe.io import streams
from fspipe.io.apply import write_columns
from fspipe.io.settings import DataSettings
from fspipe.runtime.errors import UserError
from tests.io.samples import CLEAN, csv
from tests.io.test_join import SERIES

TRIALS = 20
_X, _Y = CLEAN[["age", "income"]].to_numpy(), (CLEAN.churn == "yes").to_numpy(int)
_ARFF = (
    "@relation r\n@attribute d date 'dd/MM/yy'\n@attribute x real\n@attribute churn {n,'y s'}\n@data\n"
    + "01/02/24,1.5,n,{2}\n03/04/24,?,'y s'\n" * 3
)
WRITERS = {
    "t.csv": lambda path: path.write_text(csv(), "utf-8"),
    "semicolons.csv": lambda path: path.write_text(
        csv(sep=";", decimal=",", date_format="%d.%m.%Y"), "utf-8"
    ),
    "spaces.txt": lambda path: path.write_text(csv(sep=" ", na_rep="NA"), "utf-8"),
    "utf16.txt": lambda path: path.write_text(csv(sep="\t"), "utf-16"),
    "t.csv.gz": lambda path: path.write_bytes(gzip.compress(csv().encode(), mtime=0)),
    "t.jsonl": lambda path: CLEAN.to_json(path, orient="records", lines=True, date_format="iso"),
    "t.arff": lambda path: path.write_text(_ARFF),
    "series.txt": lambda path: path.write_text(SERIES.replace("disease state", "churn")),
    "t.svm": lambda path: dump_svmlight_file(_X, _Y, str(path), query_id=np.arange(len(_Y)) // 4),
    "t.parquet": lambda path: CLEAN.astype({"city": "category"}).set_index("age").to_parquet(path),
    "t.feather": CLEAN.to_feather,
    "t.xlsx": lambda path: CLEAN.to_excel(path, index=False),
    "t.npz": lambda path: np.savez(path, X=_X, churn=_Y),
    "t.mat": lambda path: savemat(path, {"X": _X, "churn": _Y}, do_compression=True),
    "t.dta": lambda path: pyreadstat.write_dta(CLEAN, path),
    "t.sav": lambda path: pyreadstat.write_sav(CLEAN, path),
    "t.xpt": lambda path: pyreadstat.write_xport(CLEAN, path),
}
PIECES = [
    *'",;\t \n\r#{}\'%.-:0?<\0é', "", "NA", "inf", "1e999", "1e9999999%", "007", "<0.05", "1.2.3", "31-Feb-40",
    "9" * 400, "\n\n", "null", "[1]", "2024-13-45", "99:99", "²", "churn", "\nSource: x\n",
]  # fmt: skip
SETTINGS = [
    {}, {}, {}, {"max_rows": 9}, {"header": False, "target": -1}, {"header": 2}, {"transpose": True},
    {"skip_rows": [1, -1]}, {"below_limit": "half", "first_year": 1930}, {"decimal": ","}, {"na_values": [0]},
    {"time": "day", "max_rows": 30}, {"group_by": "city", "drop": "age"}, {"categorical": "*"}, {"numeric": "*"},
]  # fmt: skip


def damaged(content, rng):
    for _ in range(rng.integers(1, 4)):
        start = (
            rng.integers(len(content) + 1) if rng.random() < 0.7 else rng.integers(min(len(content), 80) + 1)
        )
        piece = PIECES[rng.integers(len(PIECES))].encode() if rng.random() < 0.8 else rng.bytes(2)
        cell = re.match(rb"[^,;\t\n]*", content[start:]).end()
        content = (
            content[:start] + piece + content[start + rng.choice([0, len(piece), len(piece), cell, 10**6]) :]
        )
    return content


@pytest.mark.parametrize("name", WRITERS)
def test_damage_raises_only_user_errors(load, tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    whole, target = path.read_bytes(), None if name == "t.svm" else "churn"
    assert len(load(path, target=target).y) > 1
    for seed in range(TRIALS):
        rng = np.random.default_rng(seed)
        path.write_bytes(damaged(whole, rng))
        settings = {"target": target} | SETTINGS[rng.integers(len(SETTINGS))]
        with contextlib.suppress(UserError):
            load(path, **settings)
        with contextlib.suppress(UserError):
            out = tmp_path / f"out.{rng.choice(['csv', 'parquet'])}"
            write_columns(path, out, [target or "x1"], ["day", "city", "age"], DataSettings(**settings))


@pytest.mark.parametrize("seed", range(TRIALS))
def test_a_random_table_comes_back_whole(load, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    rows = rng.integers(30, 700)
    words = ["a b", 'say "x"', "u,v", "p;q", "two\nlines", "tab\there", "é", "#1", "5' tall"]
    frame = pd.DataFrame(
        {
            "real": np.where(
                rng.random(rows) < 0.1, np.nan, rng.normal(size=rows) * 10.0 ** rng.integers(-9, 9)
            ),
            "whole": rng.integers(-99, 999, rows),
            "word": rng.choice(words, rows),
            "code": [f"{n:03}" for n in rng.integers(0, 120, rows)],
            "churn": rng.choice(["yes", "no"], rows),
        }
    )
    frame = frame.iloc[:, rng.permutation(5)]
    text = csv(frame, sep=rng.choice(list(",;\t|")), quoting=int(rng.integers(3)), index=rng.random() < 0.3)
    text = rng.choice(["", "A title\n\n"]) + text + rng.choice(["", f"\n({rows} rows affected)\n"])
    monkeypatch.setattr(streams, "BLOCK", int(rng.integers(500, 5000)))
    data = load(text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"])), max_rows=rng.choice([None, 1000]))
    found = data.X.assign(churn=data.y)[frame.columns]
    assert found.shape[1] == data.X.shape[1] + 1
    assert found.astype(object).fillna(0).to_dict("list") == frame.fillna(0).to_dict("list")
