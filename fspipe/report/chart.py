"""A chart as plain data, so that a figure is defined once for the page and for Matplotlib."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

BLUE, PALE_BLUE, ORANGE = "#1f62a8", "#a9c6e4", "#c8570f"
INK, GREY, PALE, FAINT = "#1c2530", "#76818d", "#c5ccd4", "#edf0f3"
SERIES = (BLUE, ORANGE, "#1b8a6b", "#a04fa3", "#c49a06", "#4ab0dd", "#c93a5b", "#6b4a2b")
MOST_ROWS = 20  # the features that one figure of a result lists


@dataclass
class Axis:
    """``low`` is at the left, or at the bottom."""

    low: float
    high: float
    ticks: Sequence[tuple[float, str]] = ()
    title: str = ""
    log: bool = False
    turned: bool = False  # whether the page writes the ticks upright, for lack of room

    def percent(self, value: float) -> float:
        """How far along the axis a value lies."""
        low, high, at = map(math.log if self.log else float, (self.low, self.high, value))
        return 100 * (at - low) / (high - low)


@dataclass
class Mark:
    """``tip`` shows on hovering. Marks with a ``label`` make up the legend."""

    kind: ClassVar[str]
    x: Sequence[float]
    y: Sequence[float]
    colour: str = BLUE
    tip: str = ""
    label: str = ""


class Box(Mark):
    """A rectangle, between two x and two y."""

    kind = "box"


@dataclass
class Line(Mark):
    kind = "line"
    dashed: bool = False


@dataclass
class Dots(Mark):
    kind = "dots"
    radius: float = 4.5
    text: str = ""  # written above the first dot


@dataclass
class Chart:
    """Where ``values`` is given, the chart has a line for each of them and ``y`` names those lines."""

    title: str
    caption: str
    x: Axis
    y: Axis
    marks: list[Mark]
    values: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.marks = [mark for mark in self.marks if all(map(math.isfinite, [*mark.x, *mark.y]))]

    def points(self, mark: Mark) -> list[tuple[float, float]]:
        """A mark's points, in percent from the top left corner."""
        pairs = zip(mark.x, mark.y, strict=True)
        return [(round(self.x.percent(x), 2), round(100 - self.y.percent(y), 2)) for x, y in pairs]

    @property
    def legend(self) -> list[Mark]:
        return list({mark.label: mark for mark in self.marks if mark.label}.values())


def rows(names: Sequence[str]) -> Axis:
    """Named lines at 0, 1, ... from the top down."""
    return Axis(len(names) - 0.5, -0.5, list(enumerate(names)))


def bar(row: int, length: float, colour: str = BLUE, tip: str = "", label: str = "") -> Box:
    return Box([0, length], [row - 0.3, row + 0.3], colour, tip, label)


def cell(column: int, row: int, colour: str, tip: str = "", label: str = "") -> Box:
    return Box([column - 0.46, column + 0.46], [row - 0.4, row + 0.4], colour, tip, label)


def upright(x: float, y: Axis, colour: str = ORANGE, label: str = "") -> Line:
    """A dashed line across the whole chart."""
    return Line([x, x], [y.low, y.high], colour, label=label, dashed=True)


def linear(values: Iterable[float], title: str = "", whole: bool = False) -> Axis:
    """An axis with room for the finite values, and round ticks. ``whole`` keeps the ticks to integers."""
    finite = [value for value in values if math.isfinite(value)] or [0.0]
    low, high = min(finite), max(finite)
    flat = high - low <= 1e-9 * abs(high)
    margin = (1.0 if whole else abs(high) / 20 or 1.0) if flat else (high - low) / 20
    low, high = low - margin, high + margin
    power = 10.0 ** math.floor(math.log10((high - low) / 6))
    step = max(next(m * power for m in (1, 2, 5, 10, 20) if m * power >= (high - low) / 6), whole)
    ticks = [i * step for i in range(math.ceil(low / step), math.floor(high / step) + 1)]
    return Axis(low, high, [(tick, _tick_text(tick, step)) for tick in ticks], title)


def logarithmic(values: Sequence[float], title: str) -> Axis:
    """As ``linear``, for positive values. A range too short to hold two powers of ten stays linear."""
    powers = linear(np.log10(values), whole=True)
    if len(powers.ticks) < 2 or max(values) < 10 * min(values):
        return linear(values, title)
    ticks = [(10.0**power, f"{10.0**power:,g}") for power, _ in powers.ticks]
    return Axis(10**powers.low, 10**powers.high, ticks, title, log=True)


def _tick_text(tick: float, step: float) -> str:
    if not tick or not 1e-4 <= step < 1e6:
        return f"{tick:.8g}" if step < 1 else f"{tick:.3g}"
    return f"{tick:,.{max(0, -math.floor(math.log10(step) + 1e-9))}f}"


def tint(share: float) -> str:
    """A colour from FAINT at 0 to BLUE at 1."""
    ends = zip(bytes.fromhex(FAINT[1:]), bytes.fromhex(BLUE[1:]), strict=True)
    return "#" + bytes(round(low + share * (high - low)) for low, high in ends).hex()
