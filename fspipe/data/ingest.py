"""The edge: DataFrames, arrays and sparse matrices become a validated Table."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types
from scipy import sparse
from sklearn.utils import check_array

from fspipe.data.event_coding import refuse_undeclared_survival
from fspipe.data.extremes import refuse_extremes
from fspipe.data.schema import Kind, Schema
from fspipe.data.table import Gap, Table
from fspipe.data.target import Regression
from fspipe.data.target_coding import code_target
from fspipe.runtime.errors import UserError
from fspipe.runtime.memory import is_moved_by_column, require_memory
from fspipe.runtime.names import natural_key

# Text with more levels than this, most of its values different, is an identifier or free text.
_FEW_LEVELS = 20
_SECONDS_A_DAY = 86400.0
_MAKE_MISSING = "replace it with NaN"
_MISSING = ("", "na", "n/a", "nan", "null", "none", "?", ".", "-")  # among numbers held as text


def make_table(
    X: Any,
    y: Any = None,
    *,
    task: str = "auto",
    positive: Any = None,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    gap: int | str = 0,
    exposure: Any = None,
    consume: bool = False,
) -> Table:
    """Validate and code a user's data. Rows of weight 0 are left out.

    With ``consume``, a large frame loses each column of numbers as that is copied.
    """
    X, y, groups, time, sample_weight, exposure = map(
        _from_polars, (X, y, groups, time, sample_weight, exposure)
    )
    store, features, schema = _from_frame(X, consume) if isinstance(X, pd.DataFrame) else _from_array(X)
    n = store.shape[0]
    if task == "auto" and exposure is None and isinstance(y, pd.Series) and isinstance(X, pd.DataFrame):
        refuse_undeclared_survival(X, y)
    exposure = None if exposure is None or y is None else _per_row(exposure, len(y), "data.exposure")
    coded, kind = (np.zeros(n), Regression()) if y is None else code_target(y, task, positive, exposure)
    if len(coded) != n:
        raise UserError(f"X has {n:,} rows but y has {len(coded):,}: inconsistent numbers of samples.")
    if not kind.n_classes:
        refuse_extremes(coded[:, None], [getattr(y, "name", None) or "y"], "drop the row")
    table = Table(store, np.arange(n), features, schema, coded, kind)
    if groups is not None:
        table.groups, table.group_labels = pd.factorize(_per_row(groups, n, "data.group_by").to_numpy())
    if time is not None:
        time = _per_row(time, n, "data.time")
        table.time, table.dated = as_instants(time), not types.is_numeric_dtype(time)
    table.gap = _gap(gap, time)
    if sample_weight is not None:
        table.weights = _weights(_per_row(sample_weight, n, "data.weights"))
    if exposure is not None:
        table.weights = exposure.to_numpy(float) * (
            1.0 if table.weights is None else table.weights / table.weights.mean()
        )
    return table if table.weights is None else table.take_rows(np.flatnonzero(table.weights))


def _from_polars(values: Any) -> Any:
    """A Polars or Arrow frame or column as pandas holds it, with its names and types."""
    return values.to_pandas() if hasattr(values, "to_pandas") else values


def as_instants(time: pd.Series) -> np.ndarray:
    """Numbers as they are, and dates as seconds since 1970."""
    if types.is_numeric_dtype(time):
        return time.to_numpy(float)
    if isinstance(time.dtype, pd.PeriodDtype):
        time = time.dt.start_time
    if time.dtype == object and types.infer_dtype(time) not in ("date", "datetime"):
        time = time.astype(str)
    try:
        instants = pd.to_datetime(time, utc=True, format="ISO8601")
    except (ValueError, TypeError):
        raise UserError(
            f"data.time should hold numbers or dates such as 2024-03-31, but it holds '{time.iloc[0]}'."
        ) from None
    return (instants - pd.Timestamp("1970-01-01", tz="UTC")).dt.total_seconds().to_numpy()


def _per_row(values: Any, n: int, setting: str) -> pd.Series:
    if not isinstance(values, pd.Series | pd.Index | list):
        values = np.asarray(values)
    if np.ndim(values) != 1 or len(values) != n:
        raise UserError(
            f"{setting} needs one value for each of the {n:,} rows, but has shape {np.shape(values)}."
        )
    series = pd.Series(values).infer_objects()
    if series.isna().any():
        raise UserError(
            f"{setting} is missing in {series.isna().sum():,} of the rows, first in data row "
            f"{series.isna().argmax() + 1:,}. Fill it in, or remove those rows."
        )
    return series


def _weights(values: pd.Series) -> np.ndarray:
    weights = pd.to_numeric(values, errors="coerce").to_numpy(float)
    bad = ~(np.isfinite(weights) & (weights >= 0))
    if bad.any() or not weights.any():
        raise UserError(
            f"data.weights must be numbers of 0 or more, and not all zero, but data row {bad.argmax() + 1:,} "
            f"has '{values.iloc[bad.argmax()]}'."
        )
    return weights


def _gap(gap: int | str, time: pd.Series | None) -> Gap:
    if not gap:
        return Gap()
    if time is None:
        raise UserError("evaluation.gap needs an order of rows. Set data.time, or remove the gap.")
    if isinstance(gap, int | np.integer) and gap > 0:
        return Gap(rows=int(gap))
    if types.is_numeric_dtype(time) and not isinstance(gap, int | float):
        raise UserError(
            f"evaluation.gap is the duration '{gap}', but data.time holds numbers. Give rows instead."
        )
    return Gap(span=duration_seconds(gap, "gap", "a number of rows or a duration such as 7D"))


def duration_seconds(duration: int | str, setting: str, expected: str) -> float:
    """The length of a duration among the settings of ``evaluation``. ``expected`` completes the refusal."""
    try:
        seconds = pd.Timedelta(duration).total_seconds()
    except ValueError:
        seconds = 0.0
    if not seconds >= 1e-3:
        raise UserError(f"evaluation.{setting} should be {expected}, but it is '{duration}'.")
    return seconds


def _from_array(X: Any) -> tuple[Any, np.ndarray, Schema]:
    if not sparse.issparse(X):
        given, X = X, np.asarray(X)
        if X.dtype.kind == "U":  # in a list, one word would turn every number into text
            X = np.asarray(given, dtype=object)
        if X.ndim == 2 and X.dtype.kind in "OUS" and any(isinstance(v, str) for v in X.flat):
            return _from_frame(pd.DataFrame(X).add_prefix("x"))
    if X.ndim == 2 and all(X.shape) and X.dtype.kind in "fiub":  # check_array takes longer than a small fit
        store = X.tocsc().astype(float, copy=False) if sparse.issparse(X) else np.asfortranarray(X, float)
    else:
        store = check_array(X, accept_sparse="csc", dtype=np.float64, order="F", ensure_all_finite=False)
    p = store.shape[1]
    return _assemble(store, _numbered(p), np.arange(p), np.zeros(p), {})


@lru_cache(maxsize=1)  # on a wide table, naming the columns takes as long as an F test
def _numbered(count: int) -> tuple[str, ...]:
    return tuple(f"x{j}" for j in range(count))


def _from_frame(frame: pd.DataFrame, consume: bool = False) -> tuple[Any, np.ndarray, Schema]:
    n, p = frame.shape
    if not n or not p:
        raise UserError(f"The table has {n:,} rows and {p:,} feature columns. It needs some of each.")
    names = [str(name) for name in frame.columns]
    name, times = Counter(names).most_common(1)[0]
    if times > 1:
        raise UserError(f"{times} columns are called '{name}'. Give each its own name.")
    order = np.array(sorted(range(p), key=lambda j: natural_key(names[j])))
    dtypes, kinds = frame.dtypes.tolist(), np.zeros(p)
    levels: dict[int, Any] = {}
    if all(isinstance(dtype, pd.SparseDtype) and dtype.fill_value == 0 for dtype in dtypes):
        return _assemble(frame.sparse.to_coo().tocsc().astype(float), names, order, kinds, levels)
    plain = [isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes]
    consume = consume and is_moved_by_column(n, p)
    freed = sum(dtype.itemsize for dtype in compress(dtypes, plain)) if consume else 0
    require_memory(
        n * (8.0 * p - freed), f"A table of {n:,} rows by {p:,} features", "Use fewer rows or columns."
    )
    if all(plain) and not consume:
        return _assemble(np.asfortranarray(frame.to_numpy(float)), names, order, kinds, levels)
    store = np.empty((n, p), order="F")
    for j in np.flatnonzero(np.logical_not(plain)).tolist():
        store[:, j], kinds[j], levels[j] = _code_column(frame.iloc[:, j])
    if consume:
        for j, name in compress(enumerate(frame.columns), plain):
            store[:, j] = frame[name].to_numpy()
            del frame[name]
    else:
        store[:, plain] = frame.loc[:, plain].to_numpy(float)
    return _assemble(store, names, order, kinds, levels)


def _code_column(column: pd.Series) -> tuple[np.ndarray, Kind, np.ndarray | None]:
    content = "categorical" if isinstance(column.dtype, pd.CategoricalDtype) else types.infer_dtype(column)
    if content in ("datetime64", "datetime", "date") or isinstance(column.dtype, pd.PeriodDtype):
        return as_instants(column) / _SECONDS_A_DAY, Kind.DATE, None
    if content in ("timedelta64", "timedelta"):
        return pd.to_timedelta(column).dt.total_seconds().to_numpy(), Kind.NUMERIC, None
    if content in ("floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty"):
        return column.to_numpy(float, na_value=np.nan), Kind.NUMERIC, None
    if content not in ("string", "categorical"):
        _refuse_stray_words(column)
        column = column.map(str, na_action="ignore")
    codes, labels = factorise(column)
    if content != "categorical" and len(labels) > _FEW_LEVELS:
        numbers = _as_numbers(column, codes, labels)
        if numbers is not None:
            return np.append(numbers, np.nan)[codes], Kind.NUMERIC, None
    order = np.argsort(labels.astype(np.dtypes.StringDType()), kind="stable")
    values = np.append(np.argsort(order), np.nan)[codes]
    free = len(labels) > max(_FEW_LEVELS, np.count_nonzero(codes >= 0) / 2)
    return values, Kind.TEXT if free else Kind.CATEGORICAL, labels[order]


def _as_numbers(column: pd.Series, codes: np.ndarray, labels: np.ndarray) -> np.ndarray | None:
    """The value of each label of a column that holds numbers as text, or None if it holds words or codes."""
    if np.isnan(pd.to_numeric(labels[:_FEW_LEVELS], errors="coerce").astype(float)).mean() > 0.5:
        return None
    text = pd.Series(labels, dtype=str).str.strip()
    numbers = pd.to_numeric(text, errors="coerce").to_numpy(float)
    words = np.isnan(numbers) & ~text.str.casefold().isin(_MISSING).to_numpy()
    if words.mean() > 0.1 or text.str.match(r"0\d").any():
        return None
    if words.any() and np.nansum(numbers % 1):  # among whole numbers, they may be codes
        row = np.append(words, False)[codes].argmax()
        raise _stray_word(column, row)
    return None if words.any() else numbers


def factorise(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """As ``pd.factorize``, but without building an Index, which takes most of a short column's time."""
    values = column.array
    if not isinstance(values, pd.Categorical):
        codes, found = values.factorize()
        return codes, np.asarray(found, dtype=object)
    present = pd.unique(values.codes[values.codes >= 0])
    renumbered = np.full(len(values.categories) + 1, -1)
    renumbered[present] = np.arange(len(present))
    return renumbered[values.codes], np.asarray(values.categories.array, dtype=object)[present]


def _refuse_stray_words(column: pd.Series) -> None:
    words = column.map(lambda value: isinstance(value, str)).to_numpy(bool)
    if 0 < words.sum() < column.count() / 2:
        raise _stray_word(column, words.argmax())


def _stray_word(column: pd.Series, row: np.integer) -> UserError:
    return UserError(
        f"Column '{column.name}' holds numbers, but data row {row + 1:,} has the text "
        f"'{column.iloc[row]}'. Correct it, or give the column the dtype 'category'."
    )


def _assemble(
    store: Any, names: Sequence[str], order: np.ndarray, kinds: np.ndarray, levels: dict[int, Any]
) -> tuple[Any, np.ndarray, Schema]:
    refuse_extremes(store, names, _MAKE_MISSING)
    p = len(names)
    labels = np.full(p, None, dtype=object)
    for j, found in levels.items():
        labels[j] = found
    position = np.arange(p)
    schema = Schema(
        np.array(names, dtype=object), kinds.astype(np.int8), labels, position, np.zeros(p, dtype=bool),
        position, np.zeros((p, 0)),
    )  # fmt: skip
    return store, order, schema.take(order)
