"""Which reader a file gets, and whether its content is what its extension says."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import pandas as pd

from fspipe.io.arff_file import read_arff
from fspipe.io.columnar import read_feather, read_parquet
from fspipe.io.delimited import read_delimited
from fspipe.io.geo import is_series_matrix, read_series_matrix
from fspipe.io.layout import Request
from fspipe.io.matrices import read_matlab, read_npz, read_svmlight
from fspipe.io.records import read_json_lines, read_query
from fspipe.io.statistical import STATISTICAL, read_statistical
from fspipe.io.streams import extension, first_bytes, is_compressed
from fspipe.io.workbook import read_workbook
from fspipe.runtime.errors import UserError, suggest

# A reader gives the whole table, or its rows in batches with the same columns.
FormatReader = Callable[[Request], pd.DataFrame | Iterator[pd.DataFrame]]
_TEXT_READERS: dict[str, FormatReader] = {
    **dict.fromkeys([".svm", ".svmlight", ".libsvm"], read_svmlight),
    **dict.fromkeys([".jsonl", ".ndjson"], read_json_lines),
    ".arff": read_arff,
}
_BINARY_READERS: dict[str, FormatReader] = {
    **dict.fromkeys([".parquet", ".pq"], read_parquet),
    **dict.fromkeys([".feather", ".arrow", ".ipc"], read_feather),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], read_workbook),
    **dict.fromkeys(STATISTICAL, read_statistical),
    ".npz": read_npz,
    ".mat": read_matlab,
}
_UNREAD = {
    ".json", ".xml", ".html", ".pdf", ".pkl", ".pickle", ".npy", ".h5", ".hdf5", ".h5ad", ".rds", ".rdata",
    ".numbers", ".tar",
}  # fmt: skip
# How a format starts, its name, and its extensions if it is read. The first match counts.
_SIGNATURES = [
    (rb"PAR1\x15", "Parquet", ".parquet .pq"),
    (rb"ARROW1\0", "Feather", ".feather .arrow .ipc"),
    (rb"PK\x03\x04", "a workbook or a zip archive", ".xlsx .zip .xlsm .xlsb .ods .npz"),
    (rb"\xd0\xcf\x11\xe0", "an Excel 97 workbook, or one with a password", ".xls"),
    (rb"\x1f\x8b", "compressed with gzip", ".gz"),
    (rb"BZh\d1AY&SY", "compressed with bzip2", ".bz2"),
    (rb"\xfd7zXZ", "compressed with xz", ".xz"),
    (rb"\x28\xb5\x2f\xfd", "compressed with Zstandard", ".zst"),
    (rb"MATLAB 5\.0 MAT", "a MATLAB file", ".mat"),
    (rb"<stata_dta>", "a Stata file", ".dta"),
    (rb"\$FL[23]@", "an SPSS file", ".sav .zsav"),
    (rb"(?i)(\s*%.*\n)*+\s*@relation\s", "ARFF", ".arff"),
    (rb'\{"[^"\n]*": ?', "JSON Lines", ".jsonl .ndjson"),
    (rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|table)\b", "HTML or XML", ""),
    (rb"%PDF-\d", "a PDF document", ""),
    (rb"\x89HDF", "HDF5", ""),
    (rb"\x80[\x02-\x05]", "a pickle", ""),
]
_CONVERT = "Save the table as CSV or Parquet."


def reader_for(request: Request) -> FormatReader:
    """By the extension. One that is not known, such as .data or .txt, means delimited text."""
    path = request.path
    if request.settings.query:
        return read_query
    if path.is_dir():
        return read_parquet
    _check_path(path)
    _check_content(path)
    if extension(path) in _UNREAD:
        raise UserError(f"fspipe does not read {extension(path)} files. {_CONVERT}")
    if extension(path) in _BINARY_READERS:
        if is_compressed(path):
            raise UserError(
                f"Only text files may be compressed. Unpack it, and give the {extension(path)} file."
            )
        return _BINARY_READERS[extension(path)]
    if is_series_matrix(first_bytes(path)):
        return read_series_matrix
    return _TEXT_READERS.get(extension(path), read_delimited)


def _check_path(path: Path) -> None:
    if not os.path.exists(path):
        nearby = os.listdir(path.parent) if os.access(path.parent, os.R_OK) and path.parent.is_dir() else []
        hint = suggest(path.name, nearby)
        raise UserError(
            f"There is no such file in {path.parent}. {hint if hint.startswith('Did') else 'Check the path.'}"
        )
    if not path.is_file():
        raise UserError("This is a pipe or a device. Give the path of a file.")


def _check_content(path: Path) -> None:
    with path.open("rb") as file:
        start = file.read(4096)
    suffix = path.suffix.lower()
    if start.startswith(b"SQLite format 3\0"):
        raise UserError("This is a SQLite database. Set data.query, such as 'SELECT * FROM patients'.")
    for pattern, name, extensions in _SIGNATURES:
        if re.match(pattern, start):
            if suffix in extensions.split():
                return
            fix = f"Rename it to end in {' or '.join(extensions.split()[:2])}." if extensions else _CONVERT
            raise UserError(f"Whatever its extension says, the content is {name}. {fix}")
    is_text = re.match(rb"\xff\xfe|[^\0-\x08]+\n[^\0-\x08]*\Z", start)
    if is_text and (suffix in _BINARY_READERS or is_compressed(path)) and suffix != ".por":
        raise UserError("Whatever its extension says, the content is plain text. Rename it to end in .csv.")
