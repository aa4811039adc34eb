"""What the pages share: their templates, and the table that can be searched and sorted."""

import gzip
import json
import re
from base64 import b64encode
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from fspipe.report import chart, wording
from fspipe.runtime.errors import counted, listing

_THEMED = {
    getattr(chart, name): name.lower() for name in ("BLUE", "PALE_BLUE", "INK", "SOFT", "PALE", "FAINT")
}
_THEMED["#ffffff"] = "paper"


@dataclass
class Column:
    """``style`` is its cells' CSS class. It sorts by ``keys``, or else by its texts."""

    title: str
    texts: list[str]
    style: str
    keys: list[float | None] | None = None


@dataclass
class Grid:
    """A table of any length. The first rows are written as HTML; the script unpacks the rest."""

    noun: str
    columns: list[Column]
    marked: list[bool]  # the rows that stand out
    first: int = 25
    links: list[str] | None = None  # for each row, where its first cell leads, or an empty text

    def __post_init__(self) -> None:
        self.columns = [column for column in self.columns if any(column.texts)]

    def packed(self) -> str:
        """All the rows, compressed: as HTML, 20,000 features would take 5 MB and seconds to open."""
        data = {
            "columns": [vars(column) for column in self.columns],
            "marked": self.marked,
            "links": self.links,
        }
        return b64encode(gzip.compress(json.dumps(data, separators=(",", ":")).encode(), 4, mtime=0)).decode()


def text_column(title: str, values: Iterable[Any], style: str = "text") -> Column:
    return Column(title, ["" if pd.isna(value) else str(value) for value in values], style)


def number_column(title: str, values: pd.Series, word: Callable[[Any], str] = wording.number) -> Column:
    """Missing values are blank, and sort last."""
    distinct = values.dropna().drop_duplicates().sort_values().tolist()
    texts, places = (
        {value: word(value) for value in distinct},
        {value: at for at, value in enumerate(distinct)},
    )
    cells = values.tolist()
    return Column(
        title, [texts.get(cell, "") for cell in cells], "number", [places.get(cell) for cell in cells]
    )


def _inline_svg(drawn: chart.Chart) -> str:
    """The drawing with the page's colour variables, so that it follows dark mode."""
    from fspipe.report.drawing import svg  # the terminal and the notebook's summary need no Matplotlib

    return re.sub(
        f"({'|'.join(_THEMED)})(?=[^<>]*>)", lambda colour: f"var(--{_THEMED[colour[1]]})", svg(drawn)
    )


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("fspipe.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals.update(wording=wording, counted=counted, listing=listing, zip=zip)
    environment.filters.update(number=wording.number, capital=wording.capital, svg=_inline_svg)
    return environment
