"""From the ``data`` settings to features, target and study design."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fspipe.core.errors import UserError
from fspipe.core.names import find_column, match_columns
from fspipe.io.builtin import builtin_table
from fspipe.io.digest import digest
from fspipe.io.settings import DataSettings


@dataclass
class Dataset:
    """A table with its columns sorted by role."""

    name: str
    X: pd.DataFrame
    y: pd.Series
    groups: pd.Series | None
    time: pd.Series | None
    weights: pd.Series | None
    ids: pd.Series | None
    target: str
    source_rows: np.ndarray  # each row's place among the data rows of its file, from 0
    is_test: np.ndarray | None
    dropped: dict[str, str]  # the reason for each column of data.drop
    columns: list[str]  # the features in the file's order, with those of data.drop
    notes: list[str]
    digest: str


def read_table(path: Path | str, settings: DataSettings) -> pd.DataFrame:
    """Every column of a file."""
    return pd.read_parquet(path) if str(path).endswith(".parquet") else pd.read_csv(path)


def load_dataset(settings: DataSettings, holdout: Any = None) -> Dataset:
    """Read the table and sort its columns by role."""
    if not settings.name and not settings.path:
        raise UserError("There is no data. Set data.path and data.target, or try data=wine.")
    frame = read_table(settings.path, settings) if settings.path else builtin_table(settings)
    names = list(frame)
    target = names[-1] if settings.name else find_column(settings.target, names, "data.target")
    keys = [key for key in ("group_by", "time", "weights", "id") if getattr(settings, key) is not None]
    roles = {key: find_column(getattr(settings, key), names, f"data.{key}") for key in keys}
    rows = np.flatnonzero(frame[target].notna())
    frame = frame.iloc[rows].reset_index(drop=True)
    columns = [name for name in names if name != target and name not in roles.values()]
    dropped = dict.fromkeys(match_columns(settings.drop, columns, "data.drop"), "listed in data.drop")
    X = frame[[name for name in columns if name not in dropped]]
    design = {key: frame[name] for key, name in roles.items()}
    return Dataset(
        settings.name or Path(settings.path or "").stem, X, frame[target], design.get("group_by"),
        design.get("time"), design.get("weights"), design.get("id"), target, rows, None, dropped, columns, [],
        digest(X, design | {"target": frame[target]}),
    )  # fmt: skip
