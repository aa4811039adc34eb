"""Faults in a table's values, reported by their row in the file."""

from collections.abc import Iterable
from itertools import islice

import numpy as np
import pandas as pd

from fspipe.data.extremes import refuse_extremes
from fspipe.runtime.errors import UserError, listing

_LEVELS_COMPARED = 1000
_BLOCK_CELLS = 2**22


def check_rows(frame: pd.DataFrame, roles: dict[str, str]) -> None:
    """Refuse extreme numbers, and missing values in the study design. The index numbers the data rows from 0."""
    floats = [j for j, dtype in enumerate(frame.dtypes) if isinstance(dtype, np.dtype) and dtype.kind == "f"]
    step = max(1, _BLOCK_CELLS // len(frame))
    for start in range(0, len(floats), step):
        block = frame.iloc[:, floats[start : start + step]]
        refuse_extremes(
            block.to_numpy(), block.columns, "list it in data.na_values", lambda row: frame.index[row] + 1
        )
    for role in ("group_by", "time", "weights", "exposure"):
        missing = np.asarray(frame[roles[role]].isna() if role in roles else False)
        if missing.any():
            raise UserError(
                f"data.{role}: '{roles[role]}' is missing in {missing.sum():,} of the rows, first in data row "
                f"{frame.index[missing.argmax()] + 1:,}. Fill it in, or remove those rows."
            )
    if "time" in roles and frame[roles["time"]].dtype.kind not in "fiuM":
        raise UserError(
            f"data.time should hold numbers or dates, but in '{roles['time']}', data row {frame.index[0] + 1:,} "
            f"has '{frame[roles['time']].iloc[0]}'. If that is a date, set data.date_format, such as '%d/%m/%Y'."
        )


def check_target(y: pd.Series, is_test: np.ndarray | None) -> None:
    """Refuse classes that are spelt in two ways."""
    if y.dtype.kind != "O":
        return
    twins = _same_but_for_case(y.array.categories if y.dtype == "category" else y.unique())
    if twins:
        places = [f"'{text}' (data row {y.index[(y == text).argmax()] + 1:,})" for text in twins]
        raise UserError(
            f"The target, '{y.name}', has labels that differ only in letter case: {listing(places)}. "
            "Spell each class in one way."
        )
    if is_test is not None and not y[is_test].isin(y[~is_test].unique()).any():
        raise UserError(
            f"The test rows have the classes {listing(map(repr, y[is_test].unique()), 5)}, and the training rows "
            f"have {listing(map(repr, y[~is_test].unique()), 5)}. Spell them alike, or choose another holdout."
        )


def spelling_notes(X: pd.DataFrame) -> list[str]:
    """Features whose levels differ only in case. That can be meant, as in the genotypes Aa and aa."""
    levels = (
        (name, dtype.categories if isinstance(dtype, pd.CategoricalDtype) else X[name].dropna().unique())
        for name, dtype in X.dtypes.items()
        if dtype.kind == "O"
    )
    found = [name for name, own in levels if _same_but_for_case(own)]
    return (
        [f"Levels that differ only in letter case count as different in {listing(found, 5)}."]
        if found
        else []
    )


def _same_but_for_case(levels: Iterable[object]) -> list[str]:
    seen: dict[str, str] = {}
    for text in map(str, islice(levels, _LEVELS_COMPARED)):
        if seen.setdefault(text.casefold(), text) != text:
            return [seen[text.casefold()], text]
    return []
