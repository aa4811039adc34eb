"""Ordering column names, and finding the ones that a user typed."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import translate

from fspipe.runtime.errors import UserError, listing, suggest

_DIGITS = re.compile(r"([0-9]+)")


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Sort key that puts x2 before x10."""
    parts: list[str | int] = list(_DIGITS.split(name.casefold()))
    parts[1::2] = map(int, parts[1::2])
    return parts, name


def spellings(value: object) -> set[str]:
    """What a user may have typed, in lower case. YAML reads a bare no or off as False."""
    if isinstance(value, bool):
        return {"true", "yes", "on"} if value else {"false", "no", "off"}
    return {str(value).strip().casefold()}


def find_column(wanted: object, names: Sequence[str], setting: str) -> str:
    """The one column called ``wanted``: exactly, or else ignoring letter case and padding."""
    text = str(wanted)
    if text in names:
        return text
    loose = [name for name in names if name.strip().casefold() in spellings(wanted)]
    if len(loose) == 1:
        return loose[0]
    if loose:
        raise UserError(f"{setting}: '{text}' could be any of {listing(loose)}. Type the name exactly.")
    raise UserError(f"{setting}: there is no column '{text}'. {suggest(text, names)}")


def match_columns(patterns: Iterable[object], names: Sequence[str], setting: str) -> list[str]:
    """The columns that a list of names and globs stands for. An exact name wins over a glob."""
    known = set(names)
    found: list[str] = []
    for pattern in patterns:
        if str(pattern) in known:
            found.append(str(pattern))
        else:
            found += _glob(str(pattern), names) or [find_column(pattern, names, setting)]
    return list(dict.fromkeys(found))


def _glob(pattern: str, names: Sequence[str]) -> list[str]:
    if not set("*?[") & set(pattern):
        return []
    exact, loose = (re.compile(translate(pattern), flags) for flags in (0, re.IGNORECASE))
    return list(filter(exact.match, names)) or list(filter(loose.match, names))
