"""Test rows that the table itself marks: by a column's value, or by their time."""

from typing import Any

import numpy as np
import pandas as pd

from fspipe.data.ingest import as_instants
from fspipe.io.cells import Cells, label
from fspipe.runtime.errors import UserError, listing
from fspipe.runtime.names import spellings


def rows_marked(column: pd.Series, value: Any) -> np.ndarray:
    """The rows in which the column has the value, or any of a list of values."""
    values = value if isinstance(value, list | tuple) else [value]
    wanted = {text for v in values for text in spellings(v) | {label(v).casefold()}}
    wanted |= {digit for word, digit in (("true", "1"), ("false", "0")) if word in wanted}
    cells = Cells.of(column.astype(float) if column.dtype.kind == "b" else column, set())
    is_test = cells.spread([label(found).casefold() in wanted for found in cells.values], False).astype(bool)
    return _divided(is_test, f"'{column.name}' has the values {listing(map(label, cells.values), 8)}", value)


def rows_after(time: pd.Series | None, start: Any) -> np.ndarray:
    """The rows at or after a date, or a number if that is what the time column holds."""
    if time is None:
        raise UserError(f"evaluation.holdout is '{start}'. Give a share such as 0.2; a date needs data.time.")
    dated = time.dtype.kind == "M"
    try:
        first = as_instants(pd.Series([str(start)]))[0] if dated else float(start)
    except (ValueError, TypeError):
        form = (
            "a date such as 2024-03-31" if dated else "a number too, unless data.date_format makes them dates"
        )
        raise UserError(
            f"evaluation.holdout is '{start}'. '{time.name}' holds {'dates' if dated else 'numbers'}, so it "
            f"should be {form}."
        ) from None
    span = f"'{time.name}' runs from {label(time.min())} to {label(time.max())}"
    return _divided(as_instants(time) >= first, span, start)


def _divided(is_test: np.ndarray, found: str, value: Any) -> np.ndarray:
    if is_test.all() or not is_test.any():
        raise UserError(
            f"evaluation.holdout: '{value}' leaves no rows to {'train' if is_test.all() else 'test'} on. {found}."
        )
    return is_test
