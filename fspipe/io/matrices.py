"""Formats that hold a matrix, dense or sparse: svmlight, NumPy and MATLAB."""

import io
import math
import zipfile
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import load_svmlight_file

from fspipe.io.layout import Request, named, require_size
from fspipe.io.streams import decoded
from fspipe.runtime.errors import UserError, listing

_SPARSE_PARTS = {
    "format", "shape", "data", "indices", "indptr", "row", "col", "coords", "offsets", "_is_array",
}  # fmt: skip
_USUAL_TARGETS = ("target", "y", "Y")


def from_sparse(matrix: Any) -> pd.DataFrame:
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
    """Feature 7 of the file is x7, the label is target, and qid is the group."""
    with decoded(request.path, request.settings.encoding or "latin-1") as text:  # only comments are not ASCII
        content = b"".join(block.encode() for block in text.blocks(bytes_a_character=10.0))
    X, y, queries = load_svmlight_file(io.BytesIO(content), zero_based=True, query_id=True)
    first = int(not (X.indices == 0).any())
    require_size(0, X.shape[1] - first)
    frame = named(from_sparse(X[:, first:]), [f"x{j}" for j in range(first, X.shape[1])])
    if len(queries):
        if len(queries) != len(y):
            raise UserError(f"Only {len(queries):,} of the {len(y):,} rows have a qid. Give each row one.")
        frame["qid"] = queries
        request.roles["qid"] = "group_by"
    frame["target"] = y
    request.roles["target"] = "target"
    request.omits_zeros = True
    return frame


def read_npz(request: Request) -> pd.DataFrame:
    """The arrays of ``numpy.savez``, or a matrix as SciPy saves it."""
    with zipfile.ZipFile(request.path) as packed:
        require_size(sum(item.file_size for item in packed.infolist()) / 8, 1)
    with np.load(request.path) as archive:
        is_sparse = {"format", "shape", "data"} <= set(archive)
        arrays = {key: archive[key] for key in archive if not (is_sparse and key in _SPARSE_PARTS)}
    if is_sparse:
        arrays["data"] = sparse.load_npz(request.path)
    return _from_arrays(arrays, request, "numpy.savez(path, X=X, y=y)")


def read_matlab(request: Request) -> pd.DataFrame:
    """The variables of a MAT-file, up to version 7."""
    from scipy.io import matlab

    try:
        if matlab.matfile_version(request.path)[0] > 1:
            raise UserError("This MAT-file is of version 7.3. Save it again with save(path, '-v7').")
        dense = [
            shape for _, shape, kind in matlab.whosmat(request.path) if kind not in ("sparse", "logical")
        ]
        require_size(sum(map(math.prod, dense)), 1)
        variables = matlab.loadmat(request.path, simplify_cells=True, spmatrix=False)
    except (matlab.MatReadError, TypeError, IndexError) as error:
        raise ValueError(error) from None
    arrays = {
        key: value if sparse.issparse(value) else np.asarray(value)
        for key, value in variables.items()
        if not key.startswith("__")
    }
    return _from_arrays(arrays, request, "save(path, 'X', 'y'), where X is a plain matrix and not a table")


def _from_arrays(arrays: dict[str, Any], request: Request, how: str) -> pd.DataFrame:
    """One matrix, and a column for each other array that has a value for every row."""
    arrays = {key: value.astype(str) if value.dtype.kind == "S" else value for key, value in arrays.items()}
    names = arrays.pop("feature_names", None)
    matrices = [key for key, value in arrays.items() if value.ndim == 2 and value.shape[1] > 1]
    if len(matrices) != 1:
        raise UserError(
            f"The file should hold one matrix, but it has {len(matrices)} among: {listing(arrays)}. "
            f"Save it as {how}, with feature_names if you have them."
        )
    matrix = arrays.pop(matrices[0])
    if matrix.dtype.kind == "c":
        raise UserError(f"'{matrices[0]}' holds complex numbers. Save their real parts or their magnitudes.")
    frame = from_sparse(matrix) if sparse.issparse(matrix) else pd.DataFrame(matrix)
    if names is not None and names.shape != (frame.shape[1],):
        raise UserError(
            f"There are {names.size:,} feature_names for {frame.shape[1]:,} columns. Give one each."
        )
    arrays = {key: value.toarray() if sparse.issparse(value) else value for key, value in arrays.items()}
    columns = {key: value.ravel() for key, value in arrays.items() if value.size == len(frame)}
    for key in sorted(arrays.keys() - columns.keys()):
        request.notes.append(f"The array '{key}' does not have one value for each row, and is left out.")
    frame = named(frame, [f"x{j}" for j in frame] if names is None else names.tolist())
    frame = pd.concat([frame, pd.DataFrame(columns, index=frame.index)], axis=1)
    request.roles |= dict.fromkeys([name for name in _USUAL_TARGETS if name in frame][:1], "target")
    return frame
