"""``data.join``: a second table, whose columns are added to the rows with the same key."""

from pathlib import Path

import pandas as pd

from fspipe.io.cells import Cells
from fspipe.io.files import about
from fspipe.io.layout import INDEX, Request, present
from fspipe.io.settings import DataSettings, Join
from fspipe.io.table import read_request, table_request
from fspipe.runtime.errors import UserError, counted, listing
from fspipe.runtime.names import find_column

_ROW_LABELS = "unnamed_0"


def join_settings(settings: DataSettings, join: Join) -> DataSettings:
    """The joined file has a layout of its own, but writes its values as the first does."""
    layout: dict[str, object] = {
        "sep": None,
        "header": None,
        "transpose": False,
        "skip_rows": [],
        "query": None,
        "max_rows": None,
        "sheet": join.sheet,
    }
    return settings.model_copy(update=layout)


def own_key(frame: pd.DataFrame, settings: DataSettings, join: Join) -> str:
    """The column of the first table that holds the keys."""
    names = frame.columns.tolist()
    for wanted in (join.key, settings.id, _ROW_LABELS):
        if present([wanted], names):
            return find_column(wanted, names, "data.join.key")
    return find_column(join.key, names, "data.join.key")


def joined(frame: pd.DataFrame, other: pd.DataFrame, own: str, join: Join, notes: list[str]) -> pd.DataFrame:
    """``frame`` with the columns of ``other``, which are missing in the rows that have no match."""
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
    shared = other.columns.intersection(frame.columns).tolist()
    if shared:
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


def read_joined(request: Request) -> tuple[pd.DataFrame, str | None]:
    """A file with the columns of ``data.join``, and the name of its key column."""
    frame, settings, join = read_request(request), request.settings, request.settings.join
    if join is None:
        return frame, None
    key = own_key(frame, settings, join)
    second = table_request(Path(join.path), join_settings(settings, join))
    other = read_request(second)
    index = {name for name, role in second.roles.items() if role == INDEX} - present([join.key], list(other))
    other = other.drop(columns=list(index.intersection(frame.columns)))
    request.roles |= dict.fromkeys(sorted(index.difference(frame.columns)), INDEX)
    request.notes += second.notes
    return joined(frame, other, key, join, request.notes), key
