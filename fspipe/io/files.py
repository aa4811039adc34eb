"""Any file to a frame with a unique name for each column, no blank rows, and its text still uninterpreted."""

import csv
import lzma
import os
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError

from fspipe.core.errors import UserError, counted, listing, suggest
from fspipe.io.cells import label
from fspipe.io.columnar import read_feather, read_parquet
from fspipe.io.delimited import read_delimited
from fspipe.io.layout import Request, named, require_size
from fspipe.io.matrices import read_arff, read_npz, read_svmlight
from fspipe.io.streams import extension
from fspipe.io.workbook import read_workbook

Reader = Callable[[Request], pd.DataFrame]
_READERS: dict[str, Reader] = {
    **dict.fromkeys([".parquet", ".pq"], read_parquet),
    **dict.fromkeys([".feather", ".arrow", ".ipc"], read_feather),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], read_workbook),
    **dict.fromkeys([".svm", ".svmlight", ".libsvm"], read_svmlight),
    ".arff": read_arff,
    ".npz": read_npz,
}
_UNREAD = {
    ".json", ".jsonl", ".xml", ".html", ".pdf", ".pkl", ".pickle", ".npy", ".mat", ".h5", ".hdf5", ".h5ad", ".rds",
    ".rdata", ".sav", ".dta", ".sas7bdat", ".db", ".sqlite", ".numbers", ".tar",
}  # fmt: skip
_DAMAGED = (
    OSError, EOFError, ValueError, csv.Error, zipfile.BadZipFile, zlib.error, lzma.LZMAError, pa.ArrowException,
    CalamineError,
)  # fmt: skip
ROW_LABELS = "unnamed_0"


def reader_for(path: Path) -> Reader:
    """By the extension. One that is not known, such as .data or .txt, means delimited text."""
    return _READERS.get(extension(path), read_delimited)


@contextmanager
def about(path: Path) -> Iterator[None]:
    """Put the file's name before any message."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{path.name}: {error}") from None


def read_raw(request: Request) -> pd.DataFrame:
    """The file's cells. The index numbers the data rows from 0."""
    _check_path(request.path)
    settings = request.settings
    try:
        frame = reader_for(request.path)(request)
    except UserError:
        raise
    except UnicodeError:
        raise UserError(
            f"This is not {settings.encoding or 'UTF-8'} text. Set data.encoding: Excel on Windows often saves "
            "cp1252, and its 'Unicode text' is utf-16. Or save the file again as 'CSV UTF-8'."
        ) from None
    except _DAMAGED as error:
        raise UserError(
            f"The file cannot be read ({str(error).strip()[:200]}). Check that it is complete, and that its "
            "extension names its format."
        ) from None
    pa.default_memory_pool().release_unused()  # or PyArrow keeps as much again as the table takes
    frame = _without_blanks(frame)
    if settings.transpose and not frame.empty:
        key = settings.id if settings.id is not None else settings.join.key if settings.join else ""
        frame = _without_blanks(_transposed(frame, str(key)))
    if frame.empty:
        raise UserError("The table has no data rows. Check the path, and data.header or data.sheet.")
    frame.columns = pd.Index(_unique(frame.columns.tolist()), dtype=object)
    return frame


def _check_path(path: Path) -> None:
    if not os.path.exists(path):
        nearby = os.listdir(path.parent) if os.access(path.parent, os.R_OK) and path.parent.is_dir() else []
        hint = suggest(path.name, nearby)
        raise UserError(
            f"There is no such file in {path.parent}. {hint if hint.startswith('Did') else 'Check the path.'}"
        )
    if not path.is_file() and reader_for(path) is not read_parquet:
        raise UserError("This is a folder or a pipe. Give the path of a file.")
    if extension(path) in _UNREAD:
        raise UserError(f"fspipe does not read {extension(path)} files. Save the table as CSV or Parquet.")


def _blank(column: pd.Series) -> np.ndarray:
    if column.dtype.kind in "fiubmM":
        return np.asarray(column.isna())
    if isinstance(column.dtype, pd.StringDtype):
        return (column.fillna("").str.strip() == "").to_numpy(bool)
    return np.asarray(column.isna()) | np.array(
        [isinstance(cell, str) and not label(cell) for cell in column], dtype=bool
    )


def _without_blanks(frame: pd.DataFrame) -> pd.DataFrame:
    """Without the rows that are empty, and the columns that have neither a name nor a value."""
    empty = [j for j, name in enumerate(frame.columns) if not name and _blank(frame.iloc[:, j]).all()]
    if empty:
        frame = frame.iloc[:, np.delete(np.arange(frame.shape[1]), empty)]
    blank = np.arange(len(frame))
    for j in range(frame.shape[1]):
        blank = blank[_blank(frame.iloc[:, j].take(blank))]
        if not len(blank):
            return frame
    return frame.drop(index=blank).reset_index(drop=True)


def _transposed(frame: pd.DataFrame, key: str) -> pd.DataFrame:
    """The first column gives the names, and the header becomes a first column, called ``key``."""
    body = frame.iloc[:, 1:]
    numeric = all(isinstance(dtype, np.dtype) and dtype.kind in "fiu" for dtype in body.dtypes)
    require_size(body.shape[1], len(body), 16.0 if numeric else 100.0)
    values = body.to_numpy(float if numeric else object).T
    flipped = pd.DataFrame(values, dtype=values.dtype)
    names = frame.iloc[:, 0].astype(object).fillna("").tolist()
    if any(body.columns):
        flipped.insert(0, -1, body.columns.tolist())
        names.insert(0, key or frame.columns[0] or "sample")
    return named(flipped, names)


def _unique(names: list[str]) -> list[str]:
    stem = "unnamed_" if any(names) else "x"
    names = [name or f"{stem}{j}" for j, name in enumerate(names)]
    name, times = Counter(names).most_common(1)[0]
    if times > 1:
        places = listing(j + 1 for j, other in enumerate(names) if other == name)
        raise UserError(
            f"Columns {places} are all called '{name}'. Give each its own name or, if the header is another "
            "line, set data.header."
        )
    return names


def pick_columns(frame: pd.DataFrame, wanted: Sequence[str], path: Path) -> pd.DataFrame:
    """The columns of a further file that match the first file's, whatever their letter case."""
    exact = set(frame.columns)
    spare = {name.casefold(): name for name in exact.difference(wanted)}
    renamed = {spare[n.casefold()]: n for n in wanted if n not in exact and n.casefold() in spare}
    frame = frame.rename(columns=renamed) if renamed else frame
    absent = [name for name in wanted if name not in frame.columns]
    if reader_for(path) is read_svmlight:  # such a file does not mention a feature that is 0 throughout
        zeros = pd.arrays.SparseArray(np.zeros(len(frame)), fill_value=0.0)
        unseen = {name: zeros for name in absent if name[0] == "x" and name[1:].isdigit()}
        frame = pd.concat([frame, pd.DataFrame(unseen, index=frame.index)], axis=1)
        absent = [name for name in absent if name not in unseen]
    if absent:
        hint = suggest(absent[0], spare.values())
        raise UserError(
            f"The file lacks {counted(len(absent), 'column')}: {listing(map(repr, absent))}. "
            + (hint if hint.startswith("Did") else "Add what is missing, under the same name.")
        )
    return frame[list(wanted)]
