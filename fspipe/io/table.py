"""One file to a frame of numbers, dates and categories."""

import contextlib
import re
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import takewhile
from pathlib import Path

import numpy as np
import pandas as pd

from fspipe.io.cells import Interpreter, clean, label
from fspipe.io.files import about, read_batches, read_raw
from fspipe.io.layout import HEAD_ROWS, INDEX, Request, present
from fspipe.io.numbers import common_mark, parse_number
from fspipe.io.sampling import sample_rows
from fspipe.io.settings import ROLES, DataSettings
from fspipe.runtime.errors import UserError
from fspipe.runtime.names import find_column, spellings

_SUMMARY = re.compile(r"(grand |sub-?)?totals?( général)?:?|(sum|summe|gesamt|average|mean):?", re.IGNORECASE)
_EDGE_ROWS, _SUMMED_COLUMNS = 3, 50
_SAVED_AGAIN = re.compile(r"Unnamed: \d+(\.\d+)*|__index_level_\d+__")  # an index that was read as a column
_PERHAPS_AN_INDEX = re.compile(r"index|level_\d|unnamed_\d")
_INDEX_LEVELS = 4


def read_table(path: Path | str, settings: DataSettings) -> pd.DataFrame:
    """Every column of a file. The index numbers the data rows from 0."""
    return read_request(table_request(Path(path), settings))


def table_request(path: Path, settings: DataSettings) -> Request:
    keys = [settings.id, settings.group_by, settings.join.key if settings.join else None]

    def as_text(names: list[str]) -> set[str]:
        return present([*settings.categorical, *keys], names) - present(
            [settings.time, settings.weights], names
        )

    in_header = [key for key in keys if not (key is settings.group_by and settings.declines_groups)]
    streamed = settings.max_rows is not None and not settings.transpose
    return Request(path, settings, expected_names([settings.target, *in_header]), as_text, streamed=streamed)


def read_request(request: Request) -> pd.DataFrame:
    """Columns in ``data.drop`` stay as they were read, so that nothing in them can stop a run."""
    most = request.settings.max_rows
    with about(request.path):
        if most is None:
            frame = read_raw(request)
        else:
            frame = sample_rows(read_batches(request), most, partial(_sampling_unit, request), request)
        request.roles = dict.fromkeys(_saved_index(frame), INDEX) | request.roles
        return _interpreted(frame, request)


def expected_names(names: Iterable[object]) -> set[str]:
    """Names in every spelling, in lower case."""
    return {text for name in names if name is not None for text in spellings(name)}


def find_role(wanted: object, names: Sequence[str], setting: str) -> str:
    """A column by its name or, failing that, its position."""
    if type(wanted) is int and str(wanted) not in names and -len(names) <= wanted < len(names):
        if setting.endswith(("group_by", "id")):  # read as numbers, long identifiers would merge
            raise UserError(f"{setting} takes a name, not a position. Set it to '{names[wanted]}'.")
        return names[wanted]
    return find_column(wanted, names, setting)


def _found_roles(request: Request, names: list[str]) -> dict[str, str]:
    """The column of each role that this file has. The others may be in a joined one."""
    roles = {role: name for name, role in request.roles.items() if role != INDEX}
    for role in ROLES:
        if getattr(request.settings, role) is not None:
            roles.pop(role, None)
            with contextlib.suppress(UserError):
                roles[role] = find_role(getattr(request.settings, role), names, role)
    return roles


def _sampling_unit(request: Request, names: list[str]) -> str | None:
    roles = _found_roles(request, names)
    return roles.get("group_by") or roles.get("time")


def _saved_index(frame: pd.DataFrame) -> list[str]:
    """The columns that pandas or R wrote for the rows' labels: the first ones, if they have no names."""
    names = frame.columns.tolist()
    found = list(takewhile(lambda item: item[1] == f"unnamed_{item[0]}", enumerate(names)))
    index = [name for _, name in found] + list(filter(_SAVED_AGAIN.fullmatch, names))
    for name in filter(_PERHAPS_AN_INDEX.fullmatch, names[len(found) : _INDEX_LEVELS]):
        rows = pd.to_numeric(frame[name].astype(str), errors="coerce")
        if ((rows >= 0) & (rows % 1 == 0)).all() and (rows.is_unique or (rows.diff() == 1).mean() > 0.5):
            index.append(name)
    return index


def _interpreted(frame: pd.DataFrame, request: Request) -> pd.DataFrame:
    """The frame with each column as what it holds."""
    settings, names = request.settings, frame.columns.tolist()
    roles = _found_roles(request, names)
    target, time = roles.get("target"), roles.get("time")
    ignored = present(settings.drop, names) - set(roles.values())
    numeric = present(settings.numeric, names) | {
        roles[role] for role in ("time", "weights", "exposure") if role in roles
    }
    if target and (settings.task not in ("auto", "classification") or roles.keys() & {"event", "exposure"}):
        numeric.add(target)
    as_text = request.as_text(names)
    interpreter = Interpreter(
        settings, partial(_decimal_mark, frame, request.mark, ignored | as_text), target, numeric
    )
    date_formats = request.date_formats | (
        {time: settings.date_format} if time and settings.date_format else {}
    )

    changed = {}
    for name, dtype in zip(names, frame.dtypes, strict=True):
        has_levels = isinstance(dtype, pd.CategoricalDtype)
        is_declared = has_levels or (name in request.categorical and (name != target or dtype.kind == "O"))
        if name in as_text or (is_declared and name not in numeric):
            changed[name] = interpreter.labels(frame[name], has_levels and request.declares_levels)
        elif name in ignored or dtype.kind in "bmM":
            continue
        elif dtype.kind not in "fiu" or name in date_formats:
            changed[name] = interpreter.typed(frame[name], date_formats.get(name))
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
    """A number in ``data.na_values`` is missing however it is written: -999 or -999.0."""
    parsed = [parse_number(label(value), ".") for value in settings.na_values or []]
    sentinels = [found[0] for found in parsed if found]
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
    finite = np.isfinite(values)
    if not finite.all():
        values = np.where(finite, values, 0.0)
    values = values / max(abs(values).max(), 1.0)  # or the sum might overflow
    ends, total = values[rows], values.sum()
    telling = (ends != 0) & (np.count_nonzero(values != 0) > _EDGE_ROWS + 1)
    return np.where(abs(2 * ends - total) <= 1e-4 * abs(total), 1, -1) * telling
