"""A study's second file: a table to join, or rows to test on."""

from pathlib import Path

import numpy as np
import pandas as pd

from fspipe.core.errors import UserError, counted, listing
from fspipe.core.names import find_column
from fspipe.io.cells import Cells
from fspipe.io.files import ROW_LABELS, about, pick_columns
from fspipe.io.settings import DataSettings, Join
from fspipe.io.table import present, read_table


def join_settings(settings: DataSettings, join: Join) -> DataSettings:
    """The joined file has a layout of its own, but writes its values as the first does."""
    layout: dict[str, object] = {
        "sep": None,
        "header": None,
        "transpose": False,
        "skip_rows": [],
        "sheet": join.sheet,
    }
    return settings.model_copy(update=layout)


def own_key(frame: pd.DataFrame, settings: DataSettings, join: Join) -> str:
    """The column of the first table that holds the keys."""
    names = frame.columns.tolist()
    for wanted in (join.key, settings.id, ROW_LABELS):
        if present([wanted], names):
            return find_column(wanted, names, "data.join.key")
    return find_column(join.key, names, "data.join.key")


def joined(frame: pd.DataFrame, other: pd.DataFrame, own: str, join: Join, notes: list[str]) -> pd.DataFrame:
    """``frame`` with the columns of ``other``, which are gaps in the rows that have no match."""
    name = Path(join.path).name
    with about(Path(join.path)):
        key = find_column(join.key, other.columns.tolist(), "data.join.key")
    ours, theirs = (
        pd.Index(Cells.of(keys, {""}).labels(), dtype=object) for keys in (frame[own], other[key])
    )
    other, theirs = other[theirs.notna()].drop(columns=key), theirs.dropna()
    if theirs.has_duplicates:
        repeated = theirs[theirs.duplicated()].unique()
        raise UserError(
            f"data.join: in {name}, '{key}' repeats {listing(map(repr, repeated), 5)} (data rows "
            f"{listing(other.index[theirs == repeated[0]] + 1, 5)} have the first). Leave one row for each key."
        )
    if shared := other.columns.intersection(frame.columns).tolist():
        raise UserError(
            f"data.join: both tables have {listing(map(repr, shared), 5)}. Rename or remove one copy."
        )
    at = theirs.get_indexer(ours)
    if (at < 0).all():
        raise UserError(
            f"data.join: no key matches. The table has {listing(map(repr, ours[:3]))}, and {name} has "
            f"{listing(map(repr, theirs[:3]))}. Check data.join.key and data.id."
        )
    for rows, what in (
        (frame.index[at < 0], f"with no match in {name}, whose columns are missing there"),
        (other.index[~theirs.isin(ours)], f"of {name} with no match, left out"),
        (
            frame.index[ours.duplicated() & (at >= 0)],
            f"with a repeated key, matched to the same row of {name}",
        ),
    ):
        if len(rows):
            notes.append(f"{counted(len(rows), 'row')} {what} (data rows {listing(rows + 1, 5)}).")
    return pd.concat([frame, other.reset_index(drop=True).reindex(at).set_axis(frame.index)], axis=1)


def read_joined(path: Path, settings: DataSettings, notes: list[str]) -> tuple[pd.DataFrame, str | None]:
    """A file with the columns of ``data.join``, and the name of its key column."""
    frame, join = read_table(path, settings, notes), settings.join
    if join is None:
        return frame, None
    key = own_key(frame, settings, join)
    return joined(frame, read_table(join.path, join_settings(settings, join), notes), key, join, notes), key


def read_test_rows(
    train: pd.DataFrame, optional: list[str], settings: DataSettings, notes: list[str]
) -> pd.DataFrame:
    """The rows of ``data.test_path``, with the columns of ``train`` and their types.

    The ``optional`` columns may be absent, and their types are not compared.
    """
    path = Path(settings.test_path or "")
    labels = [name for name, dtype in train.dtypes.items() if isinstance(dtype, pd.CategoricalDtype)]
    alike = settings.model_copy(update={"categorical": labels, "skip_rows": []})
    test = read_joined(path, alike, notes)[0]
    absent = [name for name in optional if not present([name], test.columns.tolist())]
    with about(path):
        test = pick_columns(test.assign(**dict.fromkeys(absent)), train.columns.tolist(), path)
        for name, ours, theirs in zip(train.columns, train.dtypes, test.dtypes, strict=True):
            if name in optional or _holds(ours) == _holds(theirs):
                continue
            if name in labels:
                test[name] = Cells.of(test[name], {""}).labels()
            elif test[name].isna().all():
                test[name] = train[name].iloc[:0].reindex(test.index)
            else:
                raise UserError(
                    f"Column '{name}' holds {_holds(theirs)}, such as '{test[name].dropna().iloc[0]}', but "
                    f"{_holds(ours)} in the first file. Make them alike, or list it in data.categorical."
                )
    return test


def _holds(dtype: np.dtype) -> str:
    return {"O": "text", "M": "dates", "m": "durations", "b": "true or false"}.get(dtype.kind, "numbers")
