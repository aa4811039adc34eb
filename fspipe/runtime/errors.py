"""Errors that the user can fix, and the wording they share."""

import re
from collections.abc import Iterable
from difflib import get_close_matches


class UserError(ValueError):
    """The config or the data is wrong. The message says where, what was found and what to do."""


class RunError(RuntimeError):
    """A run could not finish for a reason outside its config and data. The message says all that is known."""


def printable(text: str) -> str:
    """Text with control characters spelt out, so that a column's name cannot drive the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def listing(items: Iterable[object], most: int = 12) -> str:
    """Join items with commas, cutting a long list short."""
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def suggest(name: object, options: Iterable[object]) -> str:
    """A sentence that offers the nearest valid name or, failing that, the valid names."""
    by_case = {str(option).casefold(): str(option) for option in options}
    close = get_close_matches(str(name).casefold(), by_case, n=1, cutoff=0.6)
    if close:
        return f"Did you mean '{by_case[close[0]]}'?"
    return f"Choose from: {listing(by_case.values(), 20)}." if by_case else "There are none."


def counted(count: int, noun: str) -> str:
    """'1 row' or '2,000 rows'."""
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")
