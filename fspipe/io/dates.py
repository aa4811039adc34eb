"""Dates as people write them."""

import re
import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

_YEAR = r"(?:1[6-9]|2[0-2])\d\d"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
_YEAR_LAST = re.compile(rf"(\d\d?)([-/.])(\d\d?)\2({_YEAR}|\d\d)(?!\d)")
_DATE = re.compile(
    rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?:{_YEAR}[-/.]\d\d?[-/.]\d\d?"
    rf"|\d\d?[-/]\d\d?[-/](?:{_YEAR}|\d\d)|\d\d?\.\d\d?\.{_YEAR}|\d\d\.\d\d\.\d\d"
    rf"|(?:{_DAY}[- /]?{_MONTH}[- /,]*|{_MONTH}[- ]{_DAY}[- ,]+)(?:{_YEAR}|\d\d)|{_MONTH}[- ]{_YEAR})"
    r"(?:[T ,]+\d\d?:\d\d[-+\d:.,\s]*(?:[ap]m)?\s*(?:Z|UTC|GMT)?)?",
    re.IGNORECASE,
)
YEAR_MONTH = re.compile(rf"{_YEAR}-(?:0[1-9]|1[0-2])")
_CLOCK = re.compile(r"(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?")
_DOTTED_CLOCK = re.compile(r"([01]?\d|2[0-4])\.([0-5]\d)\.([0-5]\d)")
# Spreadsheets read 30 to 68 as 1930 to 1968, and programming languages as 2030 to 2068. They agree on the rest.
AGREED_YEARS = range(1969, 2030)


def is_date(cell: object) -> bool:
    """Whether a cell has the shape of a date, with or without a time of day."""
    return isinstance(cell, str) and bool(_DATE.fullmatch(cell))


def as_seconds(cells: Sequence[str]) -> np.ndarray | None:
    """The cells in seconds if they are all times, such as 9:30, or 09.30.00 where that cannot be a date."""
    if all(map(_DOTTED_CLOCK.fullmatch, cells)):
        orders = ("%d.%m.%y", "%m.%d.%y", "%y.%m.%d")
        if any(pd.to_datetime(list(cells), format=order, errors="coerce").notna().all() for order in orders):
            return None
        cells = [cell.replace(".", ":") for cell in cells]
    if not all(map(_CLOCK.fullmatch, cells)):
        return None
    return np.array([[*cell.split(":"), 0][:3] for cell in cells], dtype=float) @ [3600, 60, 1]


def in_century(instants: pd.Series, first_year: int) -> pd.Series:
    """Dates moved by whole centuries into the hundred years from ``first_year``."""
    moved = instants.copy()
    shifts = first_year + (instants.dt.year - first_year) % 100 - instants.dt.year
    for shift in shifts.unique():
        moved[shifts == shift] += pd.DateOffset(years=int(shift))
    return moved


def possible_formats(cells: Sequence[str]) -> list[str]:
    """Where the year comes last, the orders of day, month and year that some or all of the cells call for.

    More than one means that the cells do not settle it.
    """
    found = [match for match in map(_YEAR_LAST.match, cells) if match]
    if not found:
        return []
    day_first = any(int(match[1]) > 12 for match in found)
    month_first = any(int(match[3]) > 12 for match in found)
    short = any(len(match[4]) == 2 for match in found)
    year = "%y" if short else "%Y"
    orders = [["%d", "%m", year]] * (day_first or not month_first)
    orders += [["%m", "%d", year]] * (month_first or not day_first)
    orders += [[year, "%m", "%d"]] * short
    return [found[0][2].join(order) for order in orders]


def parse_dates(cells: Sequence[str], date_format: str | None) -> tuple[pd.Series, np.ndarray]:
    """Instants in UTC, with NaT for what is not a date, and which of them have a year of two digits.

    The format may leave out the time of day.
    """
    text = pd.Series(cells, dtype=object)
    clocks = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p", " %H:%M:%S.%f", ", %H:%M", ", %H:%M:%S")
    if date_format:
        forms = [date_format + clock for clock in clocks[: 1 if re.search("%[HIMS]", date_format) else None]]
    else:
        with warnings.catch_warnings(action="ignore"):
            forms = [guess_datetime_format(cells[0]) or "ISO8601"]
    dates = pd.Series(pd.NaT, index=text.index, dtype="datetime64[us]")
    is_short = np.zeros(len(text), dtype=bool)
    for form in [*forms, "ISO8601", "mixed"]:
        left = text[dates.isna()]
        if form == "mixed":  # it guesses the order anew for each cell, which is safe only if months are named
            left = left[
                left.map(lambda cell: is_date(cell) and bool(re.search(_MONTH, cell, re.I))).astype(bool)
            ]
        if len(left):
            parsed = pd.to_datetime(left, format=form, errors="coerce", utc=True)
            dates[left.index] = parsed.dt.tz_localize(None).dt.as_unit("us")
            is_short[left.index] = ~left.str.contains(_YEAR) if form == "mixed" else "%y" in form
    return dates, is_short & dates.notna().to_numpy()
