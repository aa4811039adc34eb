"""Reading a file, beside the usual reader of its format. fspipe also checks the cells, and hashes them."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from benchmarks.harness import CASES, Case, Contest
from benchmarks.survey import make_data
from fspipe.io.dataset import load_dataset
from fspipe.io.settings import DataSettings

_FOLDER = TemporaryDirectory()
# extension -> the format's name, how to write it, and pandas' ways of reading it
FORMATS: dict[str, tuple[str, Callable, dict[str, Callable]]] = {
    "csv": ("CSV", pd.DataFrame.to_csv, {"pandas": pd.read_csv}),
    "parquet": ("Parquet", pd.DataFrame.to_parquet, {"pandas": pd.read_parquet}),
    "xlsx": (
        "Excel",
        pd.DataFrame.to_excel,
        {"pandas with calamine": partial(pd.read_excel, engine="calamine")},
    ),
}


def _table(shape: str, scale: float) -> pd.DataFrame:
    X, y = make_data(shape.removesuffix("-text"), scale)
    if shape.endswith("-text"):  # genotypes
        X = np.array(["AA", "AG", "GG"])[np.digitize(X, [-0.5, 0.5])]
    return pd.DataFrame(X).add_prefix("x").assign(y=y)


def _ours(path: Path, target: str) -> Callable:
    return lambda: load_dataset(DataSettings(path=str(path), target=target))


def _same_cells(ours, theirs: pd.DataFrame) -> tuple[bool, str]:
    frame = ours.X.assign(y=ours.y)
    text = theirs.select_dtypes(exclude="number").columns
    numbers = theirs.columns.drop(text)
    # pandas' default parser may be out in the last digits.
    same = (
        frame.columns.tolist() == theirs.columns.tolist()
        and np.allclose(frame[numbers].to_numpy(float), theirs[numbers].to_numpy(float), rtol=0, atol=1e-14)
        and np.array_equal(*(side[text].to_numpy(object, na_value="") for side in (frame, theirs)))
    )
    return same, f"the same {theirs.shape[0]:,} x {theirs.shape[1]:,} cells"


def _beside_pandas(extension: str, shape: str, scale: float) -> Contest:
    _, write, readers = FORMATS[extension]
    path = Path(_FOLDER.name, f"{shape}.{extension}")
    write(_table(shape, scale), path, index=False)
    return Contest(
        _ours(path, "y"), {peer: partial(read, path) for peer, read in readers.items()}, _same_cells
    )


def _svmlight() -> Contest:
    path = Path(_FOLDER.name, "sparse.svm")
    dump_svmlight_file(*make_data("sparse"), str(path))

    def agree(ours, theirs) -> tuple[bool, str]:
        X, y = theirs
        same = not (ours.X.sparse.to_coo() != X).nnz and np.array_equal(ours.y, y)
        return same, f"the same {X.nnz:,} values in {X.shape[0]:,} x {X.shape[1]:,}"

    return Contest(_ours(path, "target"), {"scikit-learn": partial(load_svmlight_file, path)}, agree)


for extension, shape, scale in [
    *(("csv", shape, 1) for shape in ("small", "tall", "wide", "categorical", "wide-text")),
    *(("parquet", shape, 1) for shape in ("tall", "wide", "categorical")),
    ("xlsx", "tall", 0.1),
]:
    CASES[f"read_{extension}_{shape}"] = Case(
        f"Reading {FORMATS[extension][0]}, {shape}", 0.5, 1, partial(_beside_pandas, extension, shape, scale)
    )
CASES["read_svmlight"] = Case("Reading svmlight, sparse", 0.5, 1, _svmlight)
