"""A chart as plain data: what it shows, apart from how Matplotlib draws it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

BLUE, PALE_BLUE, ORANGE = "#1f62a8", "#a9c6e4", "#c8570f"
INK, SOFT, GREY, PALE, FAINT = "#1c2530", "#59646f", "#76818d", "#c5ccd4", "#edf0f3"
SERIES = (BLUE, ORANGE, "#1b8a6b", "#a04fa3", "#c49a06", "#4ab0dd", "#c93a5b", "#8a6238")
MAX_ROWS = 20  # the number of features that one figure of a result lists


@dataclass
class Axis:
    """Matplotlib chooses the limits and the ticks that are not given."""

    title: str = ""
    limits: tuple[float, float] | None = None
    ticks: dict[float, str] | None = None
    log: bool = False
    integer: bool = False


@dataclass
class Mark:
    """``tooltip`` shows on hovering. Marks with a ``label`` make up the legend."""

    x: Sequence[float]
    y: Sequence[float]
    colour: str = BLUE
    tooltip: str = ""
    label: str = ""


class Box(Mark):
    """A rectangle, between two x and two y."""


class VerticalLine(Mark):
    """A dashed line across the whole chart. Its ``y`` is empty."""


@dataclass
class Line(Mark):
    dashed: bool = False


@dataclass
class Dots(Mark):
    radius: float = 4.5
    text: str = ""  # written above the first dot


@dataclass
class Chart:
    """``y`` is an axis, or the names of rows at 0, 1, ... from the top. ``values`` go to the right of the rows."""

    title: str
    caption: str
    x: Axis
    y: Axis | list[str]
    marks: list[Mark]
    values: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.marks = [mark for mark in self.marks if all(map(math.isfinite, [*mark.x, *mark.y]))]

    def __hash__(self) -> int:
        return hash(self.title)

    @property
    def rows(self) -> list[str]:
        return self.y if isinstance(self.y, list) else []

    @property
    def legend(self) -> list[Mark]:
        return list({mark.label: mark for mark in self.marks if mark.label}.values())


def bar(row: int, length: float, colour: str = BLUE, tooltip: str = "", label: str = "") -> Box:
    return Box([0, length], [row - 0.3, row + 0.3], colour, tooltip, label)


def cell(column: int, row: int, colour: str, tooltip: str = "", label: str = "") -> Box:
    return Box([column - 0.46, column + 0.46], [row - 0.4, row + 0.4], colour, tooltip, label)
