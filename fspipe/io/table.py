"""One file to a frame of numbers, dates and categories."""

import contextlib
import re
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from fspipe.core.errors import UserError
from fspipe.core.names import find_column, match_columns, spellings
from fspipe.io.cells import Interpreter, clean, label
from fspipe.io.files import about, read_raw
from fspipe.io.layout import HEAD_ROWS, Request
from fspipe.io.numbers import common_mark, parse_number
from fspipe.io.settings import DataSettings

_SUMMARY = re.compile(r"(grand |sub-?)?totals?( général)?:?|(sum|summe|gesamt|average|mean):?", re.IGNORECASE)
_EDGE_ROWS, _SUMMED_COLUMNS = 3, 50


def read_table(path: Path | str, settings: DataSettings, notes: list[str] | None = None) -> pd.DataFrame:
    """Every column of a file. The index numbers the data rows from 0.

    Columns in ``data.drop`` stay as they were read, so that nothing in them can stop a run.
    """
    path = Path(path)
    keys = [settings.id, settings.group_by, settings.join.key if settings.join else None]

    def as_text(names: list[str]) -> set[str]:
        return present([*settings.categorical, *keys], names) - present(
            [settings.time, settings.weights], names
        )

    in_header = [key for key in keys if not (key is settings.group_by and settings.declines_groups)]
    request = Request(path, settings, expected_names([settings.target, *in_header]), as_text)
    with about(path):
        frame = _without_rows(read_raw(request), settings.skip_rows)
        frame = interpreted(frame, request)
    if notes is not None:
        notes += request.notes
    return frame


def expected_names(names: Iterable[object]) -> set[str]:
    """Names in every spelling, in lower case."""
    return {text for name in names if name is not None for text in spellings(name)}


def present(patterns: Iterable[object], names: Sequence[str]) -> set[str]:
    """The columns that match. A pattern that matches none may be meant for another file of the study."""
    known = set(names)
    found = {pattern for pattern in patterns if isinstance(pattern, str) and pattern in known}
    for pattern in set(patterns) - found - {None}:
        with contextlib.suppress(UserError):
            found.update(match_columns([pattern], names, ""))
    return found


def find_role(wanted: object, names: Sequence[str], setting: str) -> str:
    """A column by its name or, failing that, its position."""
    if type(wanted) is int and str(wanted) not in names and -len(names) <= wanted < len(names):
        if setting.endswith(("group_by", "id")):  # read as numbers, long identifiers would merge
            raise UserError(f"{setting} takes a name, not a position. Set it to '{names[wanted]}'.")
        return names[wanted]
    return find_column(wanted, names, setting)


def _without_rows(frame: pd.DataFrame, rows: list[int]) -> pd.DataFrame:
    for row in rows:
        if not 0 < abs(row) <= len(frame):
            raise UserError(f"data.skip_rows: there is no data row {row}. They run from 1 to {len(frame):,}.")
    return frame.drop(index=[row - 1 if row > 0 else len(frame) + row for row in rows]) if rows else frame


def interpreted(frame: pd.DataFrame, request: Request) -> pd.DataFrame:
    """The frame with each column as what it holds."""
    settings, names = request.settings, frame.columns.tolist()
    roles = {}
    for role in ("target", "time", "weights", "group_by", "id"):
        with contextlib.suppress(UserError):
            if getattr(settings, role) is not None:
                roles[role] = find_role(getattr(settings, role), names, role)
    ignored = present(settings.drop, names) - set(roles.values())
    as_text, time = request.as_text(names), roles.get("time")
    interpreter = Interpreter(settings, partial(_decimal_mark, frame, request.mark, ignored | as_text))

    changed = {}
    for name, dtype in zip(names, frame.dtypes, strict=True):
        if name in as_text or (isinstance(dtype, pd.CategoricalDtype) and name != time):
            changed[name] = interpreter.labels(frame[name])
        elif name in ignored or dtype.kind in "bmM":
            continue
        elif dtype.kind not in "fiu" or (name == time and settings.date_format):
            changed[name] = interpreter.typed(frame[name], is_time=name == time)
    frame = _without_sentinels(_replaced(frame, changed), settings)
    request.notes += interpreter.notes()

    _refuse_totals(frame, present(settings.categorical, names))
    return frame


def _decimal_mark(frame: pd.DataFrame, known: str | None, skipped: set[str]) -> str | None:
    """Where the reader could not tell, one column of numbers stored as text settles it for the others."""
    if known in (".", ","):
        return known
    text = (name for name, dtype in frame.dtypes.items() if dtype.kind == "O" and name not in skipped)
    return common_mark(map(clean, frame[name].head(HEAD_ROWS).tolist()) for name in text) or known


def _without_sentinels(frame: pd.DataFrame, settings: DataSettings) -> pd.DataFrame:
    """A number in ``data.na_values`` is a gap however it is written: -999 or -999.0."""
    sentinels = [found[0] for value in settings.na_values or [] if (found := parse_number(label(value), "."))]
    numeric = [name for name, dtype in frame.dtypes.items() if dtype.kind in "fiu"] if sentinels else []
    marked = [name for name in numeric if np.isin(frame[name].to_numpy(), sentinels).any()]
    return _replaced(
        frame, {name: np.where(frame[name].isin(sentinels), np.nan, frame[name]) for name in marked}
    )


def _replaced(frame: pd.DataFrame, columns: dict[str, object]) -> pd.DataFrame:
    """All at once: one column at a time takes time in proportion to the width for each."""
    if not columns:
        return frame
    parts = [frame.drop(columns=list(columns)), pd.DataFrame(columns, index=frame.index, copy=False)]
    return pd.concat(parts, axis=1)[frame.columns]


def _refuse_totals(frame: pd.DataFrame, declared: set[str]) -> None:
    """Stop at a row near either end that is labelled as a summary, or that adds up the others."""
    n = len(frame)
    edges = [row for row in (0, *range(max(n - _EDGE_ROWS, 1), n)) if n > _EDGE_ROWS]
    kinds = dict(zip(frame.columns.tolist(), frame.dtypes.tolist(), strict=True))
    text = [name for name, dtype in kinds.items() if dtype.kind == "O" and name not in declared]
    numeric = [name for name, dtype in kinds.items() if dtype.kind in "fiu"][:_SUMMED_COLUMNS]
    sums = np.array([_summed(frame[name].to_numpy(float), edges) for name in numeric]).reshape(
        -1, len(edges) or 1
    )
    labels = {name: frame[name].array for name in text[:_SUMMED_COLUMNS]}
    for at, row in enumerate(edges):
        cells = {name: column[row] for name, column in labels.items()}
        labelled = [name for name, cell in cells.items() if _SUMMARY.fullmatch(str(cell).strip())]
        signs = [
            f"'{name}' is '{cells[name]}'" for name in labelled if (frame[name] == cells[name]).sum() == 1
        ]
        if (sums[:, at] > 0).sum() >= max(2, (sums[:, at] < 0).sum()):
            signs.append(f"'{numeric[sums[:, at].argmax()]}' is the sum of the other rows")
        if signs:
            place = frame.index[row] + 1
            raise UserError(
                f"Data row {place:,} looks like totals: {signs[0]}. Remove it, or add {place} to data.skip_rows."
            )


def _summed(values: np.ndarray, rows: list[int]) -> np.ndarray:
    """For each of some rows: 1 if it is the sum of the others, -1 if not, and 0 if there is no telling."""
    if not (finite := np.isfinite(values)).all():
        values = np.where(finite, values, 0.0)
    ends, total = values[rows], values.sum()
    telling = (ends != 0) & (np.count_nonzero(values != 0) > _EDGE_ROWS + 1)
    return np.where(abs(2 * ends - total) <= 1e-4 * abs(total), 1, -1) * telling
