"""Tables that the stored settings do not reach alone: a DataFrame, or a database with a password."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from fspipe.config.documents import change_paths
from fspipe.io.settings import DataSettings, is_url
from fspipe.runtime.errors import UserError
from fspipe.tracking.credentials import defer_password, hide_password, scrub

_PASSWORD = "FSPIPE_DATA_PASSWORD"  # where a user gives the password of a URL that was stored masked


def check_frame(frame: Any, launcher: str | None) -> None:
    if not (hasattr(frame, "columns") and (isinstance(frame, pd.DataFrame) or hasattr(frame, "to_arrow"))):
        raise UserError(f"data should be a pandas or Polars DataFrame, but it is a {type(frame).__name__}.")
    if launcher not in (None, "BasicLauncher", "JoblibLauncher"):
        raise UserError(
            "This launcher would save the DataFrame in the sweep's folder. Use hydra/launcher=joblib, or save "
            "the table yourself and set data.path."
        )


@contextmanager
def readable(settings: DataSettings, frame: Any) -> Iterator[DataSettings]:
    """The settings for the reader. A frame is read as its Parquet file, which is private and brief."""
    document = {"data": settings.model_dump(exclude_unset=True)}
    change_paths(document, lambda _, path: _with_password(path) if is_url(path) else path)
    try:
        if frame is None:
            yield DataSettings.model_validate(document["data"])
            return
        with TemporaryDirectory() as folder:
            path = Path(folder) / "dataframe.parquet"
            parquet.write_table(_as_arrow(frame), path, compression="none")
            yield settings.model_copy(update={"path": str(path)})
    except UserError as error:
        raise UserError(scrub(str(error)).replace("dataframe.parquet", "The DataFrame")) from None


def _with_password(url: str) -> str:
    """The tracking store's own password is never offered to a database."""

    def password(variable: re.Match[str]) -> str:
        found = os.environ.get(variable[1]) or os.environ.get(_PASSWORD)
        if not found:
            raise UserError(f"The password of {url} was not stored. Set {_PASSWORD}, or give the whole URL.")
        return found

    # Only a mask may become a reference to the environment: a stored URL is not interpolated.
    revealed = url if "${" in url else re.sub(r"\$\{oc\.env:(\w+)\}", password, defer_password(url))
    hide_password(revealed)  # so that messages are cleared of it
    return revealed


def _as_arrow(frame: Any) -> pa.Table:
    if not isinstance(frame, pd.DataFrame):
        return frame.to_arrow()
    frame = frame.rename(columns=str)
    if frame.columns.has_duplicates:
        name = frame.columns[frame.columns.duplicated()][0]
        raise UserError(f"Several columns of the DataFrame are called '{name}'. Give each its own name.")
    for name, dtype in frame.dtypes.items():
        if isinstance(dtype, pd.SparseDtype):
            frame[name] = frame[name].sparse.to_dense()
        elif dtype.kind in "Oc":
            try:
                pa.array(frame[name], from_pandas=True)
            except (
                pa.ArrowException
            ):  # numbers mixed with text, which are read as they would be in a CSV file
                frame[name] = frame[name].astype("str")
    return pa.Table.from_pandas(frame)
