"""Deciding what a column of text holds: numbers, dates, booleans or labels."""

import contextlib
import datetime
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from fspipe.data.ingest import factorise
from fspipe.io import dates
from fspipe.io.numbers import ADDRESS, BEYOND_A_LIMIT, are_codes, is_number, parse_number, shown_mark
from fspipe.io.settings import DataSettings
from fspipe.runtime.errors import UserError, listing

_MISSING = (
    "NA", "N/A", "n/a", "NaN", "nan", "NAN", "-nan", "<NA>", "NaT", "NULL", "null", "\\N", "?",
    "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!",
)  # fmt: skip
# These can be categories, so they are missing values only among numbers or dates.
_MISSING_AMONG_NUMBERS = {"none", "na", "n/a", "n.a.", "null", "missing", ".", "-", "--", "\u2013", "\u2014"}
_NEVER_A_CLASS = {".", "na", "n/a", "n.a."}
_DOTTED = re.compile(r"v?[0-9]+(\.[0-9]+)*([-+]?[a-z][\w.]*)?")
_SHARE_OF_A_LIMIT = {"half": 0.5, "limit": 1.0, "zero": 0.0}
_INVISIBLE = str.maketrans("\xa0\u202f", "  ", "\ufeff\u200b\u200e\u200f")
_WITH_UNIT = re.compile(r"-?[0-9][0-9.,]* ?[^\W\d_]{1,4}")
_DIGIT = re.compile("[0-9]")
_PROBE = 1000  # different values that are enough to recognise plain text
_FEW_WORDS, _MANY_NUMBERS = 5, 20
UNSURE = "?"  # the decimal mark of a file in which 1.234 may well be a thousand


def missing_markers(settings: DataSettings) -> set[str]:
    """The texts that stand for a missing value in any column."""
    return {"", *map(str, _MISSING if settings.na_values is None else settings.na_values)}


def clean(cell: Any) -> str | float:
    """A number as it is, and anything else as text without padding."""
    if isinstance(cell, str):
        return (cell if cell.isascii() else unicodedata.normalize("NFC", cell.translate(_INVISIBLE))).strip()
    if isinstance(cell, int | float | Decimal) and not isinstance(cell, bool):
        return cell if isinstance(cell, int) else float(cell)
    if isinstance(cell, datetime.datetime) and cell.time() == datetime.time() and not cell.tzinfo:
        return str(cell.date())
    if isinstance(cell, datetime.timedelta) and cell.days > 0:  # as a spreadsheet shows it: 30:00:00
        hours, rest = str(datetime.timedelta(0, cell.seconds, cell.microseconds)).split(":", 1)
        return f"{24 * cell.days + int(hours)}:{rest}"
    return str(cell)


def label(cell: Any) -> str:
    """A cell as text, so that 7, 7.0 and ' 7' are the same label."""
    cell = clean(cell)
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _category_dtype(levels: tuple[str, ...]) -> pd.CategoricalDtype:
    return pd.CategoricalDtype(pd.Index(levels, dtype=str))


_shared_dtype = lru_cache(_category_dtype)  # thousands of genotype columns have the same few levels


@dataclass
class Cells:
    """A column as its distinct values, missing ones left out, and a code for each row."""

    column: pd.Series  # its index holds the data rows, from 0
    values: list[Any]
    codes: np.ndarray  # -1 for a missing value

    @classmethod
    def of(cls, column: pd.Series, missing: set[str]) -> "Cells":
        try:
            codes, found = factorise(column)
        except TypeError:
            raise UserError(
                f"Column '{column.name}' holds lists or records. Split it into columns, or add it to data.drop."
            ) from None
        values = found.tolist()
        # Most text, and faster.
        if isinstance(column.dtype, pd.StringDtype) and all(map(str.isascii, values)):
            values = list(map(str.strip, values))
            return cls(column, values, codes).without(list(map(missing.__contains__, values)))
        cells = cls(column, list(map(clean, values)), codes)
        return cells.without(
            [v in missing if isinstance(v, str) else label(v) in missing for v in cells.values]
        )

    def without(self, missing: list[bool]) -> "Cells":
        if not any(missing):
            return self
        renumbered = np.append(np.where(missing, -1, np.cumsum(np.logical_not(missing)) - 1), -1)
        values = [value for value, is_missing in zip(self.values, missing, strict=True) if not is_missing]
        return Cells(self.column, values, renumbered[self.codes])

    def spread(self, values: Any, missing: Any = np.nan) -> np.ndarray:
        """Given something for each distinct value, that of each row."""
        return np.append(values, missing)[self.codes]

    def labels(self) -> pd.Categorical:
        texts = [value if isinstance(value, str) else label(value) for value in self.values]
        levels, codes = tuple(dict.fromkeys(texts)), self.codes
        if len(levels) < len(texts):
            places = {text: at for at, text in enumerate(levels)}
            codes = self.spread([places[text] for text in texts], -1)
        dtype = (_shared_dtype if len(levels) <= _FEW_WORDS else _category_dtype)(levels)
        return pd.Categorical.from_codes(codes, dtype=dtype, validate=False)

    def place(self, chosen: Any) -> str:
        """The column and the first row with one of some values. A note is stored, so it never quotes a cell."""
        row = self.column.index[self.spread(chosen, False).argmax()]
        return f"'{self.column.name}' (first in data row {row + 1:,})"

    def first(self, chosen: Any) -> str:
        """Where the first of some values is, for a message."""
        row = self.spread(chosen, False).argmax()
        return f"data row {self.column.index[row] + 1:,} has '{label(self.values[self.codes[row]])[:60]}'"


@dataclass
class Interpreter:
    """The conventions of one file, applied to each of its columns."""

    settings: DataSettings
    find_mark: Callable[[], str | None]
    target: str | None
    numeric: set[str]  # the columns in which digits with leading zeros are numbers all the same
    remarks: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    @cached_property
    def mark(self) -> str | None:
        """The decimal mark that the user or the file's first rows give. Words have no need of it."""
        return self.find_mark()

    @cached_property
    def _missing(self) -> set[str]:
        return missing_markers(self.settings)

    def notes(self) -> list[str]:
        """One sentence for each kind of remark, however many columns it concerns."""
        return [text.format(listing(places, 3)) for text, places in self.remarks.items()]

    def labels(self, column: pd.Series, are_declared: bool = False) -> pd.Categorical:
        """A column as categories, whatever it looks like. Levels that the file declares are never missing values."""
        if are_declared and self.settings.na_values is None:
            return Cells.of(column, {""}).labels()
        return self._classes(Cells.of(column, self._missing)).labels()

    def typed(self, column: pd.Series, date_format: str | None = None) -> Any:
        """A column as numbers, dates or booleans if that is what it holds, and otherwise as categories.

        A ``date_format`` says that it holds dates.
        """
        cells = self._classes(Cells.of(column, self._missing))
        if not cells.values:
            return cells.spread([])
        if date_format:
            return self._dates(cells, date_format)
        if self._are_codes(cells):
            return cells.labels()
        plain = self._plain(cells)
        if plain is not None:
            return plain
        probe = [label(value) for value in cells.values[:: 1 + len(cells.values) // _PROBE]]
        if all(str(value).lower() in ("true", "false") for value in cells.values):
            truth = cells.spread([value.lower() == "true" for value in cells.values])
            return pd.array(truth, dtype="boolean") if (cells.codes < 0).any() else truth == 1
        found = self._measured(cells, probe) if any(map(_DIGIT.search, probe)) else None
        return cells.labels() if found is None else found

    def _classes(self, cells: Cells) -> Cells:
        """The target without its placeholders. A dash can be a class: beside a plus, or beside only one other."""
        if cells.column.name != self.target or self.settings.na_values is not None:
            return cells
        texts = [str(value) for value in cells.values]
        others = [text for text in texts if text.lower() not in _MISSING_AMONG_NUMBERS]
        is_signed = any(text.strip("+") == "" for text in others)
        markers = _NEVER_A_CLASS if is_signed or len(others) < 2 else _MISSING_AMONG_NUMBERS - {"none"}
        return self._without_placeholders(cells, [text.lower() in markers and text != "Na" for text in texts])

    def _without_placeholders(self, cells: Cells, chosen: list[bool]) -> Cells:
        if any(chosen):
            self.remarks["Placeholders are read as missing values in {}."].append(cells.place(chosen))
        return cells.without(chosen)

    def _are_codes(self, cells: Cells) -> bool:
        if cells.column.name in self.numeric or not are_codes(cells.values):
            return False
        remark = "Digits with leading zeros are read as categories in {}. For numbers, set data.numeric."
        self.remarks[remark].append(f"'{cells.column.name}'")
        return True

    def _plain(self, cells: Cells) -> np.ndarray | None:
        """Plain numbers or ISO dates, which PyArrow reads many times faster than the patterns do."""
        first = cells.values[0]
        with contextlib.suppress(pa.ArrowException, OverflowError):
            if dates.is_date(first) and not self.settings.date_format:
                instants = pa.array(cells.values, pa.string()).cast(pa.timestamp("us"))
                return cells.spread(instants.to_numpy(), np.datetime64("NaT", "s"))
            if is_number(first) and self.mark in (".", None):
                return cells.spread(pa.array(cells.values, pa.string()).cast(pa.float64()).to_numpy())
        return None

    def _measured(self, whole: Cells, probe: list[str]) -> Any:
        """The column as numbers, dates, seconds or codes, or None if it is text."""
        soft = _MISSING_AMONG_NUMBERS if self.settings.na_values is None else ()
        placeholders = [isinstance(value, str) and value.lower() in soft for value in whole.values]
        cells = whole.without(placeholders)
        found = self._by_pattern(cells, [text for text in probe if text.lower() not in soft])
        if found is not None:
            self._without_placeholders(whole, placeholders)
        return found

    def _by_pattern(self, cells: Cells, probe: list[str]) -> Any:
        if not probe:
            return None
        if dates.as_seconds(probe) is not None:
            seconds = dates.as_seconds(list(map(label, cells.values)))
            if seconds is not None:
                return cells.spread(seconds)
        if _are_dotted_names(probe):
            return None
        if self._are_codes(cells):
            return cells.labels()
        has_limits = self.settings.below_limit and any(map(is_number, probe))
        for noun, test, read in (
            ("numbers", _is_reading if has_limits else is_number, self._numbers),
            ("dates", dates.is_date, self._dates),
        ):
            if any(map(test, probe)):
                fits = np.array([test(value) for value in cells.values])
                if fits.all():
                    return read(cells)
                self._refuse_strays(cells, fits, noun)
        if all(dates.YEAR_MONTH.fullmatch(str(value)) for value in cells.values):
            return self._dates(cells)
        if len(probe) > _MANY_NUMBERS and all(map(_WITH_UNIT.fullmatch, probe)):
            remark = "Read as text: {}. If these are numbers, remove the units."
            self.remarks[remark].append(f"'{cells.column.name}'")
        return None

    def _refuse_strays(self, cells: Cells, fits: np.ndarray, noun: str) -> None:
        """Stop if the column is numbers or dates spoilt by a few words, and not a mixture such as ticket codes."""
        name = cells.column.name
        share = cells.spread(fits, False).sum() / np.count_nonzero(cells.codes >= 0)
        words = {re.sub("[0-9.,]+", "0", str(cells.values[at])) for at in np.flatnonzero(~fits)[:_PROBE]}
        few = len(words) <= _FEW_WORDS and (share >= 0.5 or fits.sum() > _MANY_NUMBERS)
        if fits.sum() > 1 and noun == "numbers" and all(map(_is_reading, cells.values)):
            raise UserError(
                f"Column '{name}' holds numbers, but {cells.first(~fits)}. If that is a detection limit, set "
                "data.below_limit to half, limit or zero. If the column holds categories, list it in "
                "data.categorical."
            )
        if fits.sum() > 1 and (few or share >= 0.9):
            raise UserError(
                f"Column '{name}' holds {noun}, but {cells.first(~fits)}. If that marks a missing value, list it "
                "in data.na_values. If the row holds units, totals or a note, list it in data.skip_rows. If the "
                "column holds categories, list it in data.categorical."
            )
        if share >= 0.5:
            self.remarks[f"Read as text, though mostly {noun}: {{}}."].append(cells.place(~fits))

    def _numbers(self, cells: Cells) -> np.ndarray:
        if self.settings.below_limit:
            limits = [BEYOND_A_LIMIT.fullmatch(str(value)) for value in cells.values]
            if any(limits):
                return self._within_limits(cells, limits, _SHARE_OF_A_LIMIT[self.settings.below_limit])
        mark = self._mark(cells)
        parsed = [parse_number(value, mark) for value in cells.values]
        if None in parsed:
            raise UserError(
                f"The decimal mark is '{mark}', but in column '{cells.column.name}', "
                f"{cells.first([found is None for found in parsed])}. Use one mark in the whole file, set "
                "data.decimal, or list the column in data.categorical."
            )
        values, signs = map(np.array, zip(*filter(None, parsed), strict=True))
        units = set(signs[values != 0].tolist())
        if len(units - {""}) > 1 or {"", "%"} <= units:
            raise UserError(
                f"Column '{cells.column.name}' mixes units: {cells.first(signs == min(units))} and "
                f"{cells.first(signs == max(units))}. Write them all in one way."
            )
        return cells.spread(values.astype(float))

    def _within_limits(self, cells: Cells, limits: list[re.Match[str] | None], share: float) -> np.ndarray:
        """A value below a limit as a share of that limit, and one above a limit as the limit."""
        bare = [limit[2] if limit else value for limit, value in zip(limits, cells.values, strict=True)]
        shares = [share if limit and limit[1] in "<\u2264" else 1.0 for limit in limits]
        remark = "Values beyond a detection limit are replaced, as data.below_limit says, in {}."
        self.remarks[remark].append(cells.place(list(map(bool, limits))))
        return self._numbers(Cells(cells.column, bare, cells.codes)) * cells.spread(shares)

    def _mark(self, cells: Cells) -> str:
        mark = self.mark if self.mark in (".", ",") else shown_mark(cells.values)
        doubtful = re.compile("[.,]" if self.mark == UNSURE else ",")
        doubts = [] if mark else [isinstance(v, str) and bool(doubtful.search(v)) for v in cells.values]
        if any(doubts):
            raise UserError(
                f"In column '{cells.column.name}', {cells.first(doubts)}, where the mark could set off decimals "
                "or thousands. Name the decimal mark: data.decimal='.' or data.decimal=','."
            )
        return mark or "."

    def _dates(self, cells: Cells, declared: str | None = None) -> np.ndarray:
        name, texts = cells.column.name, list(map(label, cells.values))
        given = declared or self.settings.date_format
        forms = [given] if given else dates.possible_formats(texts)
        if len(forms) > 1:
            raise UserError(
                f"The dates in column '{name}' do not settle the order of day, month and year: "
                f"{cells.first([bool(dates.possible_formats([text])) for text in texts])}. "
                f"Set data.date_format to one of {listing(map(repr, forms))}."
            )
        parsed, is_short = dates.parse_dates(texts, forms[0] if forms else None)
        if parsed.isna().any():
            raise UserError(
                f"In column '{name}', {cells.first(parsed.isna())}, which is not a date"
                f"{f' of the form {forms[0]}' if forms else ''}. Correct it, set data.date_format, or list the "
                "column in data.categorical."
            )
        if is_short.any():
            parsed[is_short] = self._with_century(cells, parsed, is_short)
        return cells.spread(parsed.to_numpy(), np.datetime64("NaT", "s"))

    def _with_century(self, cells: Cells, parsed: pd.Series, is_short: np.ndarray) -> pd.Series:
        """The dates whose year has two digits."""
        if self.settings.first_year:
            return dates.in_century(parsed[is_short], self.settings.first_year)
        agreed = dates.AGREED_YEARS
        moved = dates.in_century(parsed, agreed[0])
        doubtful = is_short & ~moved.dt.year.isin(agreed).to_numpy()
        if doubtful.any():
            raise UserError(
                f"The years in column '{cells.column.name}' do not show their century: {cells.first(doubtful)}. "
                "Set data.first_year to the earliest year that they can mean: 1930 reads 30 as 1930 and 29 as 2029."
            )
        remark = (
            f"Two-digit years are read as {agreed[0]} to {agreed[-1]} in {{}}. data.first_year changes that."
        )
        self.remarks[remark].append(f"'{cells.column.name}'")
        return moved[is_short]


def _is_reading(cell: object) -> bool:
    """Whether a cell is a number, or a value beyond a detection limit such as <0.05."""
    limit = BEYOND_A_LIMIT.fullmatch(str(cell))
    return is_number(limit[2] if limit else cell)


def _are_dotted_names(texts: list[str]) -> bool:
    """Whether the texts are network addresses or versions, though some may pass for numbers or dates."""
    if all(map(ADDRESS.fullmatch, texts)):
        return True
    if not all(map(_DOTTED.fullmatch, texts)):
        return False
    plainly = [text.count(".") > 1 and not is_number(text) and not dates.is_date(text) for text in texts]
    return sum(plainly) >= len(texts) / 5
