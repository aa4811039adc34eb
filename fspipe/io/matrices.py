"""Formats that may be sparse: ARFF, svmlight and NPZ."""

import re
import zipfile
from typing import Any

import arff
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import load_svmlight_file

from fspipe.core.errors import UserError
from fspipe.io.layout import Request, named, require_size
from fspipe.io.streams import decoded, unpacked, unpacked_size

# liac-arff has no date type, and cuts the fraction off a value in an integer column.
_ATTRIBUTE = r"""(?im)^[ \t]*@attribute[ \t]+('[^'\n]*'|"[^"\n]*"|\S+)[ \t]+"""
_SPARSE_PARTS = {
    "format",
    "shape",
    "data",
    "indices",
    "indptr",
    "row",
    "col",
    "coords",
    "offsets",
    "_is_array",
}


def read_arff(request: Request) -> pd.DataFrame:
    """Nominal attributes become categories, except {0,1} in a sparse file, which stays sparse."""
    require_size(unpacked_size(request.path) / 2, 1, bytes_a_cell=40.0)
    with decoded(request.path, request.settings.encoding) as lines:
        text = "\n".join(line.rstrip("\r\n") for line in lines)
    for declared, read_as in ((r"date\b.*", "string"), (r"integer\b.*", "numeric"), ("", "")):
        text = re.sub(_ATTRIBUTE + declared, rf"@attribute \1 {read_as}", text)
    is_sparse = re.search(r"(?m)^[ \t]*\{", text)
    try:
        content = arff.loads(text, encode_nominal=True, return_type=arff.LOD if is_sparse else arff.DENSE)
    except arff.ArffException as error:
        raise UserError(f"This is not valid ARFF: {error} Correct that line.") from None
    names, kinds = zip(*content["attributes"], strict=True)
    if is_sparse:
        return named(_sparse_arff(content["data"], kinds), names)
    cells = np.array(content["data"], dtype=object).reshape(-1, len(names))
    return named(pd.DataFrame({j: _attribute(cells[:, j], kind) for j, kind in enumerate(kinds)}), names)


def _attribute(values: np.ndarray, kind: Any) -> Any:
    if isinstance(kind, list):
        codes = np.nan_to_num(values.astype(float), nan=-1).astype(int)
        return pd.Categorical(np.array([*kind, None], dtype=object)[codes])
    return values if kind == "STRING" else values.astype(float)


def _sparse_arff(rows: list[dict[int, Any]], kinds: tuple[Any, ...]) -> pd.DataFrame:
    dense = {j for j, kind in enumerate(kinds) if kind not in ("NUMERIC", "REAL", ["0", "1"])}
    cells = [(i, j, value) for i, row in enumerate(rows) for j, value in row.items() if j not in dense]
    at, columns, values = np.array(cells, dtype=float).reshape(-1, 3).T
    shape = (len(rows), len(kinds))
    frame = _from_sparse(sparse.coo_array((values, (at.astype(int), columns.astype(int))), shape))
    for j in dense:
        omitted = None if kinds[j] == "STRING" else 0
        frame.isetitem(j, _attribute(np.array([row.get(j, omitted) for row in rows], dtype=object), kinds[j]))
    return frame


def _from_sparse(matrix: Any) -> pd.DataFrame:
    require_size(0, matrix.shape[1])
    frame = pd.DataFrame.sparse.from_spmatrix(sparse.csc_matrix(matrix, dtype=float))
    zero_filled = pd.SparseDtype(float, 0.0)
    if matrix.shape[1] and frame.dtypes.iloc[0].fill_value != 0:  # some versions of pandas fill with NaN
        columns = {j: column.array for j, column in frame.items()}
        make = pd.arrays.SparseArray
        frame = pd.DataFrame(
            {j: make(c.sp_values, c.sp_index, dtype=zero_filled) for j, c in columns.items()}
        )
    return frame


def read_svmlight(request: Request) -> pd.DataFrame:
    """Feature 7 of the file is x7, and the label is target."""
    require_size(unpacked_size(request.path) / 4, 1, bytes_a_cell=40.0)
    with request.path.open("rb") as file:
        X, y, queries = load_svmlight_file(unpacked(request.path, file), zero_based=True, query_id=True)
    first = int(not (X.indices == 0).any())
    frame = named(_from_sparse(X[:, first:]), [f"x{j}" for j in range(first, X.shape[1])])
    if len(queries):
        frame["qid"] = queries
    frame["target"] = y
    return frame


def read_npz(request: Request) -> pd.DataFrame:
    """One matrix, dense or as SciPy saves it, and a column for each other array with a value for every row."""
    with zipfile.ZipFile(request.path) as packed:
        require_size(sum(item.file_size for item in packed.infolist()) / 8, 1)
    with np.load(request.path) as archive:
        is_sparse = {"format", "shape", "data"} <= set(archive)
        arrays = {key: archive[key] for key in archive if not (is_sparse and key in _SPARSE_PARTS)}
    arrays = {key: value.astype(str) if value.dtype.kind == "S" else value for key, value in arrays.items()}
    names = arrays.pop("feature_names", None)
    matrices = [key for key, value in arrays.items() if value.ndim == 2 and value.shape[1] > 1]
    if len(matrices) + is_sparse != 1:
        raise UserError(
            f"The archive should hold one matrix, but it has {len(matrices) + is_sparse}. "
            "Save it as numpy.savez(path, X=X, y=y), with feature_names if you have them."
        )
    frame = (
        _from_sparse(sparse.load_npz(request.path)) if is_sparse else pd.DataFrame(arrays.pop(matrices[0]))
    )
    if names is not None and names.shape != (frame.shape[1],):
        raise UserError(
            f"There are {names.size:,} feature_names for {frame.shape[1]:,} columns. Give one each."
        )
    columns = {key: value.ravel() for key, value in arrays.items() if value.size == len(frame)}
    for key in sorted(arrays.keys() - columns.keys()):
        request.notes.append(f"The array '{key}' does not have one value for each row, and is left out.")
    frame = named(frame, [f"x{j}" for j in frame] if names is None else names.tolist())
    return pd.concat([frame, pd.DataFrame(columns, index=frame.index)], axis=1)
