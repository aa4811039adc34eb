"""Which of a file's rows are data: not the blank ones, those of ``data.skip_rows``, or notes below the table."""

import re
from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from fspipe.io.cells import label, missing_markers
from fspipe.io.layout import HEAD_ROWS, Misfit, Request
from fspipe.runtime.errors import UserError, counted

_FOOTER_LINES = 50
# A line is a note if it starts in one of these ways, and no row of the table does.
_NOTE_STYLES = [
    re.compile(r"[#*†©(]|[-=_`]{3}|\d[\d,.]* (rows?|records?)\b|[^\W\d][^:]*:( |$)", re.IGNORECASE),
    re.compile(r"\S+ +\S+ +\S"),
    re.compile(r".*?[^\W\d_]{3}"),
]


def data_rows(
    batches: Iterable[pd.DataFrame], request: Request, skipped: list[int]
) -> Iterator[pd.DataFrame]:
    """The batches with their rows numbered from 0. A line with the wrong number of fields has a number too."""
    reach = _FOOTER_LINES - min([0, *skipped])
    unwanted = {row - 1 for row in skipped if row > 0}
    held: deque[pd.DataFrame] = deque()  # until it is known that they are not the end of the table
    misfits: dict[int, Misfit] = {}
    count = 0
    for batch in batches:
        held.append(_numbered(batch, count, request.misfits, misfits))
        count += len(held[-1]) + len(request.misfits)
        request.misfits.clear()
        _refuse_misfits(misfits, [row for row in misfits if row < count - reach and row not in unwanted])
        while sum(map(len, held)) - len(held[0]) >= reach:
            yield _without(held.popleft(), unwanted)
    for row in skipped:
        if not 0 < abs(row) <= count:
            raise UserError(f"data.skip_rows: there is no data row {row}. They run from 1 to {count:,}.")
    unwanted |= {count + row for row in skipped if row < 0}
    last = _without(pd.concat(held) if len(held) > 1 else held[0], unwanted)
    misfits = {row: misfit for row, misfit in misfits.items() if row not in unwanted}
    footer = _footer(last, misfits, request) if request.may_have_notes and not last.empty else []
    _refuse_misfits(misfits, [row for row in misfits if row not in footer])
    if footer:
        request.notes.append(f"Skipped {counted(len(footer), 'line')} below the table.")
    yield _without(last, set(footer))


def blank_cells(column: pd.Series) -> np.ndarray:
    if column.dtype.kind in "fiubmM":
        return np.asarray(column.isna())
    if isinstance(column.dtype, pd.StringDtype):
        return (column.fillna("").str.strip() == "").to_numpy(bool)
    return np.asarray(column.isna()) | np.array(
        [isinstance(cell, str) and not label(cell) for cell in column], dtype=bool
    )


def _numbered(
    batch: pd.DataFrame, first: int, found: list[Misfit], misfits: dict[int, Misfit]
) -> pd.DataFrame:
    """The batch without its blank rows. Its misfits are added to ``misfits``, by their numbers."""
    blank = np.arange(len(batch))
    for j in range(batch.shape[1]):
        blank = blank[blank_cells(batch.iloc[:, j].take(blank))]
        if not len(blank):
            break
    if len(blank):
        batch = batch.iloc[np.delete(np.arange(len(batch)), blank)]
    places = [misfit.rows_before - int(np.searchsorted(blank, misfit.rows_before)) for misfit in found]
    own = {first + place + at: misfit for at, (place, misfit) in enumerate(zip(places, found, strict=True))}
    misfits.update(own)
    batch.index = pd.RangeIndex(first, first + len(batch) + len(own)).difference(list(own))
    return batch


def _without(batch: pd.DataFrame, rows: set[int]) -> pd.DataFrame:
    return batch.drop(index=list(rows), errors="ignore") if rows else batch


def _refuse_misfits(misfits: dict[int, Misfit], rows: list[int]) -> None:
    if rows:
        row, misfit = rows[0] + 1, misfits[rows[0]]
        raise UserError(
            f"Data row {row:,} has {counted(misfit.fields, 'field')}, and the others have {misfit.expected:,}: "
            f"'{misfit.text[:80]}'. If it is no part of the table, add {row} to data.skip_rows. Otherwise "
            "complete it, or put double quotes round any value that contains the separator."
        )


def _footer(frame: pd.DataFrame, misfits: dict[int, Misfit], request: Request) -> list[int]:
    """The last lines, from the first that is plainly a note and not a row that was cut short."""
    starts: dict[int, str] = {}
    for row in sorted([*frame.index[-_FOOTER_LINES:], *misfits], reverse=True)[:_FOOTER_LINES]:
        if row in misfits:
            starts[row] = misfits[row].start
            continue
        filled = ~blank_cells(frame.iloc[:, :_FOOTER_LINES].loc[row].astype(object))
        if not filled[0] or filled.sum() > (2 if len(filled) > 3 else 1) or len(filled) == 1:
            break
        starts[row] = label(frame.iloc[:, 0].loc[row])
    if not starts:
        return []
    markers = missing_markers(request.settings)
    above = set(map(label, frame.iloc[:, 0].loc[: min(starts) - 1].tail(HEAD_ROWS).dropna())) - markers
    styles = [style for style in _NOTE_STYLES if above and not any(map(style.match, above))]
    notes = [
        row for row, text in starts.items() if text not in markers and any(s.match(text) for s in styles)
    ]
    return [row for row in starts if notes and row >= min(notes)]
