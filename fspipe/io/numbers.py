"""Numbers as people write them: 1,234.5, 1.234,5, $12, (3), 15%."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable
from decimal import Decimal
from itertools import islice

_COLUMNS_ASKED = 500

_CURRENCY = r"[$€£¥₹₩₽₺₪]|R\$|US\$|USD|EUR|GBP|CHF"
_NOT_DIGITS = {".": re.compile(r"[^0-9.]"), ",": re.compile(r"[^0-9,]")}


_BYTE = r"(?:25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9])"
ADDRESS = re.compile(rf"{_BYTE}(?:\.{_BYTE}){{3}}")  # 192.168.100.200 is not 192 billion
BEYOND_A_LIMIT = re.compile("([<>\u2264\u2265])=? ?(.+)")
_INFINITY = re.compile("[-+]?inf(inity)?", re.IGNORECASE)


def _pattern(mark: str, thousands: str) -> re.Pattern[str]:
    grouped = rf"[1-9][0-9]{{0,2}}(?:,[0-9]{{2}})*(?:[{thousands}'\u2019\s][0-9]{{3}})+"
    return re.compile(
        rf"(?P<bracket>\()?(?P<sign>[-+\u2212\u2013])?(?:(?P<before>{_CURRENCY})\s*(?P<inner>[-\u2212])?)?"
        rf"(?P<digits>(?:[0-9]+|{grouped})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?P<power>[eE][-+]?[0-9]+)?"
        rf"\s*(?P<after>%|{_CURRENCY})?(?(bracket)\))"
    )


_NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def is_number(cell: object) -> bool:
    """Whether a cell is a number, under either decimal mark."""
    if isinstance(cell, str):
        return bool(_NUMBER["."].fullmatch(cell) or _NUMBER[","].fullmatch(cell) or _INFINITY.fullmatch(cell))
    return isinstance(cell, int | float) and not isinstance(cell, bool)


def are_codes(cells: Collection[object]) -> bool:
    """Whether the cells are digits, some with a leading zero, as postal and account codes are."""
    digits = [cell for cell in cells if isinstance(cell, str)]
    return any(len(cell) > 1 and cell[0] == "0" for cell in digits) and all(map(str.isdecimal, digits))


def shown_mark(cells: Iterable[object]) -> str | None:
    """The decimal mark of the first cell that can be read in only one way, unlike 1,234."""
    for cell in cells:
        if isinstance(cell, str) and ("." in cell or "," in cell) and not ADDRESS.fullmatch(cell):
            marks = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell)]
            if len(marks) == 1:
                return marks[0]
    return None


def common_mark(columns: Iterable[Iterable[object]]) -> str | None:
    """The decimal mark that most of the first columns show, if any does."""
    marks = Counter(filter(None, map(shown_mark, islice(columns, _COLUMNS_ASKED))))
    return None if not marks else "," if marks[","] > marks["."] else "."


def parse_number(cell: str | float, mark: str) -> tuple[float, str] | None:
    """The value, with 15% as 0.15, and the percent or currency sign if there is one."""
    if not isinstance(cell, str):
        return cell, ""
    found = _NUMBER[mark].fullmatch(cell)
    if not found:
        return (float(cell), "") if _INFINITY.fullmatch(cell) else None
    text = _NOT_DIGITS[mark].sub("", found["digits"]).replace(",", ".") + (found["power"] or "")
    value = float(text)
    if found["after"] == "%" and 0 < value < math.inf:
        value = float(Decimal(text).scaleb(-2))
    negative = found["bracket"] or found["inner"] or found["sign"] not in (None, "+")
    return -value if negative else value, found["before"] or found["after"] or ""
