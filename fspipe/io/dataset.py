"""From the ``data`` settings to features, target and study design."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fspipe.evaluation.plan import ValidationFile
from fspipe.io.builtin import builtin_table
from fspipe.io.cells import Cells, missing_markers
from fspipe.io.checks import check_rows, check_target, spelling_notes
from fspipe.io.digest import digest
from fspipe.io.files import about
from fspipe.io.holdout import rows_after, rows_marked
from fspipe.io.holdout_file import read_test_rows
from fspipe.io.join import read_joined
from fspipe.io.layout import INDEX, Request, present
from fspipe.io.sampling import sample_rows
from fspipe.io.settings import ROLES, DataSettings
from fspipe.io.streams import is_compressed
from fspipe.io.table import find_role, table_request
from fspipe.runtime.errors import UserError, counted, listing
from fspipe.runtime.memory import is_moved_by_column
from fspipe.runtime.names import match_columns

_FOR_FILES = (
    "join", "transpose", "sep", "decimal", "encoding", "header", "sheet", "na_values", "skip_rows", "query",
)  # fmt: skip
# A dropped column may identify subjects if it has enough distinct values, and they repeat.
_MIN_SUBJECTS, _MAX_DISTINCT_SHARE, _MAX_SUBJECT_COLUMNS = 10, 0.9, 20


@dataclass
class Dataset:
    """A table with its columns sorted by role."""

    name: str
    X: pd.DataFrame
    y: pd.Series | pd.DataFrame  # for survival, the duration and the event
    exposure: pd.Series | None
    groups: pd.Series | None
    time: pd.Series | None
    weights: pd.Series | None
    ids: pd.Series | None
    target: str
    source_rows: np.ndarray  # each row's place among the data rows of its file, from 0
    is_test: np.ndarray | None
    validation: list[ValidationFile]  # the files of data.test_path, whose rows are the test rows
    dropped: dict[str, str]  # the reason for each column of data.drop, and for a saved index
    columns: list[str]  # the features in the file's order, with those of data.drop
    notes: list[str]
    digest: str
    independent: bool  # whether data.group_by=none says that no rows belong together
    dropped_codes: dict[
        str, np.ndarray
    ]  # a code for each row, or -1, in the dropped columns whose values repeat


def load_dataset(settings: DataSettings, holdout: Any = None) -> Dataset:
    """Read the table and sort its columns by role.

    ``holdout`` is ``{column, value}``, or the time at which the test rows start. A fraction is not read here.
    """
    holdout = _checked_holdout(holdout, settings)
    request = table_request(Path(settings.source_name), settings)
    frame, key = _read(request)
    notes = request.notes
    roles = _roles(frame, request, holdout, key)
    columns = frame.columns.drop(list(set(roles.values()))).tolist()
    ruled_out = set(match_columns(settings.drop, frame.columns.tolist(), "data.drop"))
    dropped = {name: "listed in data.drop" for name in columns if name in ruled_out}
    dropped = _no_features(request, columns) | dropped
    if len(dropped) == len(columns):
        raise UserError(
            f"No features are left among the columns: {listing(frame.columns, 5)}. Check data.drop and data.sep."
        )
    repeating = list(islice(_repeating(frame, dropped, settings), _MAX_SUBJECT_COLUMNS))
    frame = frame.drop(columns=[name for name in dropped if name not in repeating]) if dropped else frame
    match_columns(settings.numeric, [*frame, *dropped], "data.numeric")
    for name in match_columns(settings.categorical, [*frame, *dropped], "data.categorical"):
        if name in frame and not isinstance(frame[name].dtype, pd.CategoricalDtype) and settings.name:
            frame[name] = Cells.of(frame[name], set()).labels()
    frame = _usable_rows(frame, roles, repeating, request.path, notes)
    optional = repeating + _optional_id(roles, settings, key)
    frame, files = _with_test_files(frame, roles, optional, settings, notes)
    is_test = np.arange(len(frame)) >= files[0].rows.start if files else _marked_rows(frame, roles, holdout)
    check_target(frame[roles["target"]], is_test)
    if "event" in roles:
        check_target(frame[roles["event"]], None)
    source_rows, frame.index = frame.index.to_numpy(), pd.RangeIndex(len(frame))
    series = {role: _detached(frame[name]) for role, name in roles.items()}
    markers = missing_markers(settings)
    codes = {name: Cells.of(frame[name], markers).labels().codes.astype(np.intp) for name in repeating}
    frame = _in_one_block(frame.drop(columns=[*set(roles.values()), *repeating]))
    notes += spelling_notes(frame)
    used = {role: series.get(role) for role in ("target", "group_by", "time", "weights")}
    used |= {role: series[role] for role in ("event", "exposure") if role in series}
    y = pd.concat([series["target"], series["event"]], axis=1) if "event" in series else series["target"]
    used["holdout"] = None if is_test is None else pd.Series(is_test)
    if len(files) > 1:
        used["files"] = pd.Series(np.searchsorted([file.rows.start for file in files], frame.index, "right"))
    return Dataset(
        _name(request.path), frame, y, series.get("exposure"), used["group_by"], used["time"], used["weights"],
        series.get("id"), roles["target"], source_rows, is_test, files, dropped, columns, list(dict.fromkeys(notes)),
        digest(frame, used), settings.declines_groups and "group_by" not in roles, codes,
    )  # fmt: skip


def _checked_holdout(holdout: Any, settings: DataSettings) -> Any:
    if holdout is not None and settings.test_path:
        raise UserError("data.test_path and evaluation.holdout both name the test rows. Remove one of them.")
    if hasattr(holdout, "model_dump"):
        holdout = holdout.model_dump()
    if isinstance(holdout, Mapping) and set(holdout) != {"column", "value"}:
        raise UserError(
            f"evaluation.holdout should look like {{column: split, value: test}}, but is {holdout}."
        )
    return None if isinstance(holdout, float) else holdout


def _read(request: Request) -> tuple[pd.DataFrame, str | None]:
    settings = request.settings
    if settings.path:
        return read_joined(request)
    if not settings.name:
        raise UserError("There is no data. Set data.path and data.target, or try data=wine.")
    for key in _FOR_FILES:
        if getattr(settings, key) not in (None, False, []):
            raise UserError(f"data.{key} is for files, and data={settings.name} is built in. Remove it.")
    request.roles["target"] = "target"
    frame = builtin_table(settings)
    return (
        sample_rows([frame], settings.max_rows, lambda _: None, request) if settings.max_rows else frame
    ), None


def _name(path: Path) -> str:
    return (path.with_suffix("") if is_compressed(path) else path).stem


def _roles(frame: pd.DataFrame, request: Request, holdout: Any, key: str | None) -> dict[str, str]:
    """The name of the column in each role: the user's choice, or else the file's own."""
    settings, names = request.settings, frame.columns.tolist()
    wanted = {role: getattr(settings, role) for role in ROLES}
    if settings.declines_groups:
        wanted["group_by"] = min(present([settings.group_by], names), default=None)
        if wanted["group_by"] is not None:
            other = "none" if settings.group_by is False else "false"
            request.notes.append(
                f"Rows are grouped by the column '{wanted['group_by']}'. If they are independent, set "
                f"data.group_by={other}."
            )
    roles = {role: find_role(v, names, f"data.{role}") for role, v in wanted.items() if v is not None}
    if isinstance(holdout, Mapping):
        roles["holdout"] = find_role(holdout["column"], names, "evaluation.holdout.column")
    if key:
        roles["key" if "id" in roles else "id"] = key
    spoken_for = {
        *roles.values(),
        *present([*settings.drop, *settings.categorical, *settings.numeric], names),
    }
    for name, role in request.roles.items():
        if name not in names or (name in spoken_for and role != "target"):
            continue
        if role == INDEX and "id" not in roles and frame[name].is_unique:
            roles["id"] = name
            request.notes.append(f"The column '{name}' is read as row labels and is no feature.")
        elif role != INDEX and getattr(settings, role) is None:
            roles[role] = name
            if role != "target":
                request.notes.append(f"The file's '{name}' is used as data.{role}.")
    if "target" not in roles:
        raise UserError(f"Set data.target to the column to predict. The columns are: {listing(names, 20)}.")
    clash = [role for role, name in roles.items() if name == roles["target"] and role != "target"]
    if clash:
        raise UserError(
            f"'{roles['target']}' cannot be both the target and the {clash[0]} column. Change one."
        )
    return roles


def _no_features(request: Request, columns: list[str]) -> dict[str, str]:
    """The reason for each column that the file sets apart, unless the user has said what it holds."""
    settings = request.settings
    listed = present([*settings.drop, *settings.categorical, *settings.numeric], columns)
    reasons = {
        INDEX: "a saved row index",
        "group_by": "the file's groups",
        "weights": "the file's row weights",
    }
    found = {name: reasons[role] for name, role in request.roles.items() if role in reasons}
    found = {name: reason for name, reason in found.items() if name in columns and name not in listed}
    request.notes += [f"The column '{name}' is {reason} and is no feature." for name, reason in found.items()]
    return found


def _optional_id(roles: dict[str, str], settings: DataSettings, key: str | None) -> list[str]:
    """Row labels that the user did not ask for may be absent from the test file."""
    return [roles["id"]] if "id" in roles and settings.id is None and not key else []


def _usable_rows(
    frame: pd.DataFrame, roles: dict[str, str], unchecked: list[str], path: Path, notes: list[str]
) -> pd.DataFrame:
    """The rows that have a target."""
    with about(path):
        for role in ("target", "event")[: 1 + ("event" in roles)]:
            known = np.asarray(frame[roles[role]].notna())
            if not known.any():
                raise UserError(f"The {role}, '{roles[role]}', is empty in every row. Check data.{role}.")
            lost = int((~known).sum())
            if lost:
                verbs = ("has", "is") if lost == 1 else ("have", "are")
                notes.append(f"{counted(lost, 'row')} {verbs[0]} no {roles[role]} and {verbs[1]} left out.")
                frame = frame[known]
        check_rows(frame.drop(columns=unchecked) if unchecked else frame, roles)
    return frame


def _marked_rows(frame: pd.DataFrame, roles: dict[str, str], holdout: Any) -> np.ndarray | None:
    if isinstance(holdout, Mapping):
        return rows_marked(frame[roles["holdout"]], holdout["value"])
    return None if holdout is None else rows_after(frame[roles["time"]] if "time" in roles else None, holdout)


def _with_test_files(
    train: pd.DataFrame, roles: dict[str, str], optional: list[str], settings: DataSettings, notes: list[str]
) -> tuple[pd.DataFrame, list[ValidationFile]]:
    """The rows of ``train``, and then those of each validation file."""
    frames, files, features = [train], [], set(train.columns) - set(roles.values())
    for name, text in settings.test_files.items():
        path, said, start = Path(text), list[str](), sum(map(len, frames))
        rows, lacking = read_test_rows(path, train, features, optional, settings, said)
        frames.append(_usable_rows(rows, roles, optional, path, said))
        files.append(ValidationFile(name, range(start, start + len(frames[-1])), lacking))
        notes += [f"In {path.name}: {note}" for note in said]
    return pd.concat(frames) if files else train, files


def _detached(column: pd.Series) -> pd.Series:
    """A plain copy: a view would keep the whole table that it came from in memory."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.astype(column.cat.categories.dtype)
    return column.sparse.to_dense() if isinstance(column.dtype, pd.SparseDtype) else column.copy()


def _in_one_block(X: pd.DataFrame) -> pd.DataFrame:
    """Floats in one array, which a Table can then share instead of copying."""
    if not is_moved_by_column(*X.shape) and all(dtype == np.float64 for dtype in X.dtypes):
        return pd.DataFrame(X.to_numpy(), columns=X.columns, copy=False)
    return X


def _repeating(frame: pd.DataFrame, names: Iterable[str], settings: DataSettings) -> Iterator[str]:
    """Those of some columns whose values repeat as a subject's identifier would."""
    markers = missing_markers(settings)
    for name in names:
        column = frame[name]
        if column.dtype.kind == "f" and (abs(np.modf(column.to_numpy(float))[0]) > 0).any():
            continue
        with contextlib.suppress(UserError):  # lists or records
            cells = Cells.of(column, markers)
            if _MIN_SUBJECTS <= len(cells.values) < _MAX_DISTINCT_SHARE * np.count_nonzero(cells.codes >= 0):
                yield name
