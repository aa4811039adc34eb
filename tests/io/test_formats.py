"""Formats other than delimited text."""

import bz2
import gzip
import io
import json
import lzma
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from scipy import sparse
from scipy.io import savemat
from sklearn.datasets import dump_svmlight_file

from fspipe.data.ingest import make_table
from tests.io.samples import CLEAN, ROWS, assert_clean, csv, refused

pytestmark = pytest.mark.filterwarnings("error")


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


@pytest.mark.parametrize(
    "name", ["t.xlsx", "t.parquet", "t.feather", "t.csv.gz", "t.zip", "t.npz", "t.svm", "t.arff"]
)
def test_damaged_files_are_user_errors(load, name):
    with refused(f"{name}: "):
        load("not what it says\n", name=name)


def test_bad_paths(load, save, tmp_path):
    with refused("no such file.*Did you mean 'sales.csv'"):
        load(save(csv(), "sales.csv").with_name("sale.csv"))
    with refused("is a folder"):
        load(tmp_path)
    with refused("does not read .json"):
        load("[]", name="t.json")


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


def test_arff_declarations_are_honoured(load):
    head = "@relation r\n@attribute d date \"dd/MM/yyyy'T'HH\"\n@attribute k {NA,EU}\n@attribute churn {n,y}\n@data\n"
    data = load(head + "01/02/2024T09,NA,n,{2.5}\n% a comment\n03/04/2024T10,?,y\n", name="t.arff")
    assert data.X.d.tolist() == [pd.Timestamp("2024-02-01 09:00"), pd.Timestamp("2024-04-03 10:00")]
    assert (data.X.k.tolist(), data.weights.tolist(), data.columns) == (["NA", np.nan], [2.5, 1], ["d", "k"])
    head = "@relation r\n@attribute x real\n@attribute churn {n,y}\n@data\n"
    data = load(head + "{0 3}, {4}\n{1 y}\n", name="t.arff")
    assert (data.X.x.tolist(), data.y.tolist(), data.weights.tolist()) == ([3, 0], ["n", "y"], [4, 1])


def test_svmlight_queries_are_groups(load):
    text = "1 qid:7 1:2\n0 qid:7 2:1\n1 qid:8 1:3\n"
    assert load(text, name="t.svm", target=None).groups.tolist() == [7, 7, 8]
    for settings in [{"group_by": "none"}, {"drop": "qid"}]:
        data = load(text, name="t.svm", target=None, **settings)
        assert (data.groups, data.X.columns.tolist()) == (None, ["x1", "x2"])


@pytest.mark.parametrize("max_rows", [None, ROWS])
def test_parquet_categoricals(load, tmp_path, max_rows):
    frame = pd.DataFrame({"site": [1, 2, 10, None], "churn": [0, 1, 0, 1]}).astype("category")
    frame.to_parquet(path := tmp_path / "t.parquet")
    data = load(path, max_rows=max_rows)
    assert (data.X.site.tolist(), data.y.tolist()) == (["1", "2", "10", np.nan], [0, 1, 0, 1])


@pytest.mark.parametrize("max_rows", [None, ROWS])
def test_the_parts_of_a_folder_are_united(load, tmp_path, max_rows):
    parts = {
        "year=2023": pd.DataFrame({"x": [1, 2], "k": pd.Categorical(["u", "v"]), "churn": ["a", "b"]}),
        "year=2024": pd.DataFrame({"late": [7.0], "churn": ["a"], "x": [2.5], "k": ["w"]}),
    }
    for name, part in parts.items():
        (tmp_path / "export" / name).mkdir(parents=True)
        part.to_parquet(tmp_path / "export" / name / "000000_0")
    for name in ["_SUCCESS", "README.md"]:
        (tmp_path / "export" / name).write_text("done")
    X = load(tmp_path / "export", max_rows=max_rows).X.fillna({"late": 0})
    assert X.to_dict("list") == {
        "x": [1, 2, 2.5],
        "k": list("uvw"),
        "late": [0, 0, 7],
        "year": [2023, 2023, 2024],
    }
    parts["year=2023"].assign(x="text").to_parquet(tmp_path / "export" / "year=2023" / "more.parquet")
    with refused("parts disagree.* x "):
        load(tmp_path / "export", max_rows=max_rows)
    (tmp_path / "export" / "_delta_log").mkdir()
    with refused("Delta"):
        load(tmp_path / "export")


def test_json_lines(load):
    assert_clean(
        load("".join(json.dumps(row, default=str) + "\n" for row in CLEAN.to_dict("records")), name="t.jsonl")
    )
    rows = [
        {"id": 2**60 + 1, "home": {"rooms": 3}, "churn": "a"},
        {"id": 2**60, "home": None, "late": "x", "churn": "b"},
    ]
    data = load("\n\n".join(map(json.dumps, rows)), name="t.ndjson", id="id")
    assert (sorted(data.X), data.X["home.rooms"][0], data.ids.nunique()) == (["home.rooms", "late"], 3, 2)
    with refused("Line 2 is not valid JSON"):
        load('{"x": 1}\n{"x": ', name="t.jsonl")


@pytest.mark.parametrize("as_matrix", [np.asarray, sparse.csc_matrix])
def test_matlab(load, tmp_path, as_matrix):
    X, names = CLEAN[["age", "income"]].to_numpy(), np.array(["age", "income"], dtype=object)
    savemat(
        tmp_path / "t.mat", {"X": as_matrix(X), "Y": CLEAN.age.to_numpy()[:, None], "feature_names": names}
    )
    data = load(tmp_path / "t.mat", target=None)
    assert (data.columns, data.y.tolist()) == (["age", "income"], CLEAN.age.tolist())
    np.testing.assert_array_equal(make_table(data.X, data.y, task="regression").values, X)


@pytest.mark.parametrize("suffix", ["dta", "sav", "xpt"])
def test_stata_spss_and_sas(load, tmp_path, suffix):
    frame = CLEAN.drop(columns="member").replace("Zürich", "Bern")
    getattr(pyreadstat, f"write_{suffix.replace('xpt', 'xport')}")(frame, tmp_path / f"t.{suffix}")
    assert load(tmp_path / f"t.{suffix}").digest == load(csv(frame)).digest


def test_value_labels_and_declared_missing_values(load, tmp_path):
    frame = pd.DataFrame({"site": [1, 2, 2], "age": [30, 99, 88], "churn": [0, 1, 0]})
    labels = {"site": {1: "10", 2: "20"}, "age": {88: "refused"}, "churn": {0: "no", 1: "yes"}}
    pyreadstat.write_sav(
        frame, tmp_path / "t.sav", variable_value_labels=labels, missing_ranges={"age": [99]}
    )
    data = load(tmp_path / "t.sav")
    assert data.X.fillna({"age": 0}).to_dict("list") == {"site": ["10", "20", "20"], "age": [30, 0, 88]}
    assert data.y.tolist() == ["no", "yes", "no"]
    assert "Only some values have labels in 'age'" in data.notes[0]
    frame.assign(site=pd.Categorical(["u", "v", "u"])).to_stata(tmp_path / "t.dta", write_index=False)
    assert load(tmp_path / "t.dta").X.site.tolist() == ["u", "v", "u"]


@pytest.mark.parametrize(
    ("real", "called", "message"),
    [
        ("t.XLSX", "t.csv", "a workbook or a zip archive. Rename it to end in .xlsx"),
        ("t.XLSX", "t.xls", "Rename it to end in .xlsx"),
        ("t.parquet", "t.csv", "Parquet. Rename it to end in .parquet"),
        ("t.csv.gz", "t.csv", "gzip. Rename it to end in .gz"),
        (csv(), "t.xls", "plain text. Rename it to end in .csv"),
        (csv(), "t.csv.gz", "plain text"),
        ("<html><table><tr><td>1", "t.xls", "HTML or XML. Save the table as CSV"),
        ("% about\n@relation r\n", "t.txt", "ARFF. Rename it"),
    ],
    ids=lambda value: value[:9],
)
def test_an_extension_that_belies_the_content(load, tmp_path, real, called, message):
    if real in WRITERS:
        WRITERS[real](CLEAN, tmp_path / real)
        real = (tmp_path / real).read_bytes()
    with refused(message):
        load(real, name=called)
