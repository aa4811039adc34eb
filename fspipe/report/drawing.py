"""Charts drawn by Matplotlib, for the pages, the saved files and notebooks.

A report has a dozen figures and a sweep many reports, so margins are set here and not by a layout engine.
"""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from html import escape
from io import BytesIO, StringIO
from textwrap import fill
from threading import RLock
from typing import Any
from urllib.parse import quote, unquote

import matplotlib
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox, ScaledTranslation

from fspipe.report.chart import FAINT, INK, PALE, SOFT, Axis, Box, Chart, Dots, Line, VerticalLine
from fspipe.report.labels import fitted, font, width

_WIDTH, _PLOT_HEIGHT, _LINE, _MARGIN = 4.4, 2.3, 0.2, 0.04  # inches
_SYMBOLS = {Box: "■", Dots: "●", Line: "━", VerticalLine: "┆"}
_STYLE: dict[Any, Any] = {
    "font.family": "DejaVu Sans",
    "font.size": 8.5,
    "text.parse_math": False,
    "text.color": INK,
    "svg.fonttype": "none",  # text stays text, in the reader's fonts
    "svg.hashsalt": "fspipe",
    "axes.facecolor": "none",
    "axes.edgecolor": PALE,
    "axes.axisbelow": True,
    "axes.titley": 1.0,
    "grid.color": FAINT,
    "xtick.bottom": False,
    "ytick.left": False,
    "xtick.labelcolor": SOFT,
    "ytick.labelcolor": SOFT,
    **{f"axes.spines.{side}": False for side in ("left", "top", "right")},
}
_LOCK = RLock()


class NotebookFigure(Figure):
    """A figure that shows in a notebook whether or not pyplot has been loaded."""

    def png(self) -> bytes:
        file = BytesIO()
        with _style():
            self.savefig(file, format="png", dpi=150, pil_kwargs={"compress_level": 2})
        return file.getvalue()

    _repr_png_ = png


@contextmanager
def _style() -> Iterator[None]:
    """The same figures whatever the user's own settings, which are restored afterwards."""
    defaults = matplotlib.rcParamsDefault
    changed = {
        key: defaults[key]
        for key in defaults
        if key != "backend" and matplotlib.rcParams[key] != defaults[key]
    }
    with _LOCK, warnings.catch_warnings(), matplotlib.rc_context(changed | _STYLE):
        # A machine may have no font for a name's script.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        yield


def draw(charts: Sequence[Chart]) -> NotebookFigure:
    """One figure, with the charts in two columns."""
    with _style():
        figure, top = NotebookFigure(), -_LINE
        for first in range(0, len(charts), 2):
            pair = enumerate(charts[first : first + 2])
            top += _LINE
            top = max(
                _draw(figure.add_axes((0, 0, 1, 1)), chart, at * (_WIDTH + 0.3), top) for at, chart in pair
            )
        figure.set_size_inches(_WIDTH if len(charts) == 1 else 2 * _WIDTH + 0.3, top)
    return figure


@cache
def _svg_axes() -> Axes:
    """Making axes and their ticks is half the cost of a figure, so one set serves every SVG."""
    return Figure().add_axes((0, 0, 1, 1))


@lru_cache(32)  # the page and the saved file show the same drawing
def svg(chart: Chart) -> str:
    file = StringIO()
    with _style():
        axes: Any = _svg_axes()
        for artist in [*axes.figure.texts, *axes.texts, *axes.collections, *axes.lines]:
            artist.remove()
        axes.relim()
        axes.figure.set_size_inches(_WIDTH, _draw(axes, chart, 0, 0))
        metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        axes.figure.savefig(file, format="svg", metadata=metadata)
    text = "<svg" + file.getvalue().partition("<svg")[2].replace("</a>", "</g>")
    text = re.sub(r'<g id="[^"]*"', "<g", text).replace("'DejaVu Sans'", "'DejaVu Sans', Verdana, sans-serif")
    return re.sub(
        r'<a xlink:href="(.*?)".*?>', lambda link: f"<g><title>{escape(unquote(link[1]))}</title>", text
    )


def _link(tooltip: str) -> Any:
    """Matplotlib can give an element a link but no tooltip, so tooltips travel as links."""
    return quote("".join(filter(str.isprintable, tooltip))) or None


def _draw(axes: Any, chart: Chart, left: float, top: float) -> float:
    """Draw from this corner, in inches from the figure's top left. Returns where the chart ends."""
    figure = axes.figure
    inches = figure.dpi_scale_trans + ScaledTranslation(0, 1, figure.transFigure)

    def write(x: float, y: float, text: str, va: str = "center", **style: Any) -> None:
        figure.text(left + x, -y, text, transform=inches, font=font(text), va=va, **style)

    title = fill(chart.title, 46)
    write(_MARGIN, top + _MARGIN, title, "top", size=10.5, weight="bold")
    x, y = _MARGIN, top + _LINE * (title.count("\n") + 1.8)
    for mark, lines in zip(chart.legend, fitted([mark.label for mark in chart.legend], 24), strict=True):
        label = lines.replace("\n", "")
        if x + 0.17 + width(label) > _WIDTH:
            x, y = _MARGIN, y + _LINE
        write(x, y, "╍" if getattr(mark, "dashed", False) else _SYMBOLS[type(mark)], color=mark.colour)
        write(x + 0.17, y, label, color=SOFT)
        x += 0.3 + width(label)
    top = y + _LINE
    axes.set(xlim=(1, 2), ylim=(1, 2), xscale="log" if chart.x.log else "linear")
    _add_marks(axes, chart)
    _set_axis(axes, "x", chart.x, bool(chart.rows) and chart.x.ticks is None)
    if isinstance(chart.y, Axis):
        _set_axis(axes, "y", chart.y, True)
        ticks = axes.yaxis.get_major_formatter().format_ticks(axes.get_yticks())
        indent, right, height = 0.33 + max(map(width, ticks)), 0.2, _PLOT_HEIGHT
        write(0.1, top + height / 2, chart.y.title, color=SOFT, rotation=90, ha="center")
    else:
        _set_axis(axes, "y", Axis(limits=(len(chart.rows) - 0.5, -0.5), ticks={}), False)
        labels = fitted(chart.rows, 28 if max(map(len, chart.rows)) <= 28 else 24)
        step = 0.34 if len(labels) <= 6 or any("\n" in label for label in labels) else 0.24
        indent, right = min(0.16 + max(map(width, labels)), 0.6 * _WIDTH), 0.2 + max(map(width, chart.values))
        height = step * len(labels)
        for row, (name, label, value) in enumerate(zip(chart.rows, labels, chart.values, strict=True)):
            write(_MARGIN, top + (row + 0.5) * step, label, url=_link(name) if "…" in label else None)
            write(_WIDTH - _MARGIN, top + (row + 0.5) * step, value, ha="right")
    room = _WIDTH - indent - right
    ticks = _tick_widths(axes)
    if sum(ticks) > room and chart.x.ticks is None and not chart.x.log:
        axes.locator_params("x", nbins=max(2, int(0.8 * room / max(ticks))))
    crowded = sum(ticks) > room and chart.x.ticks is not None
    axes.tick_params("x", labelrotation=90 if crowded else 0)
    axes.spines["bottom"].set_visible(bool(ticks))
    bottom = top + height + (max(ticks) + 0.15 if crowded else 0.32 if ticks else 0)
    write(indent + room / 2, bottom, chart.x.title, color=SOFT, ha="center")
    box = Bbox.from_bounds(left + indent, -top - height, room, height)
    axes.set_axes_locator(lambda *_: box.transformed(inches - figure.transFigure))
    return bottom + 0.12


def _tick_widths(axes: Any) -> list[float]:
    low, high = axes.get_xlim()
    shown = [at for at in axes.get_xticks() if low <= at <= high]
    return [width(text) + 0.06 for text in axes.xaxis.get_major_formatter().format_ticks(shown)]


def _set_axis(axes: Any, name: str, wanted: Axis, grid: bool) -> None:
    axis = getattr(axes, f"{name}axis")
    axis.set_minor_locator(ticker.NullLocator())
    axis.set_label_coords(0, 0)  # the title is written apart, which spares a layout pass
    axis.grid(grid)
    if wanted.ticks is not None:
        axis.set_major_locator(ticker.FixedLocator(list(wanted.ticks)))
        axis.set_major_formatter(ticker.FixedFormatter(list(wanted.ticks.values())))
    else:
        linear = ticker.MaxNLocator(
            6, steps=[1, 2, 5, 10], integer=wanted.integer, min_n_ticks=2 - wanted.integer
        )
        axis.set_major_locator(ticker.LogLocator(numticks=6) if wanted.log else linear)
        axis.set_major_formatter(lambda value, _: f"{value:z,.{12 if abs(value) < 1e7 else 6}g}")
    axes.autoscale(axis=name)
    low, high = axis.get_view_interval()
    if high - low < 1e-9 * abs(high):  # the values differ by rounding alone
        low, high = low - abs(high) / 20, high + abs(high) / 20
    getattr(axes, f"set_{name}lim")(wanted.limits or (low, high))


def _add_marks(axes: Axes, chart: Chart) -> None:
    """The marks of one kind are one collection, which is much quicker than an artist each."""

    def style(marks: Sequence[Any], colours: str) -> dict[str, Any]:
        urls = [_link(mark.tooltip) for mark in marks]
        return {colours: [mark.colour for mark in marks], "urls": urls, "clip_on": False}

    boxes = [mark for mark in chart.marks if isinstance(mark, Box)]
    lines = [mark for mark in chart.marks if isinstance(mark, Line)]
    dots = [mark for mark in chart.marks if isinstance(mark, Dots)]
    if boxes:
        corners = [[(box.x[i], box.y[j]) for i, j in ((0, 0), (1, 0), (1, 1), (0, 1))] for box in boxes]
        axes.add_collection(PolyCollection(corners, linewidths=0, **style(boxes, "facecolors")))
    if lines:
        points = [list(zip(line.x, line.y, strict=True)) for line in lines]
        dashes = ["--" if line.dashed else "-" for line in lines]
        axes.add_collection(
            LineCollection(points, linestyles=dashes, linewidths=1.2, **style(lines, "colors"))
        )
    if dots:
        xs, ys, marks = zip(*((x, y, m) for m in dots for x, y in zip(m.x, m.y, strict=True)), strict=True)
        sizes = [(1.4 * mark.radius) ** 2 for mark in marks]
        axes.scatter(xs, ys, sizes, linewidths=0, zorder=3, **style(marks, "facecolors"))
    for mark in chart.marks:
        if isinstance(mark, VerticalLine):
            axes.axvline(mark.x[0], color=mark.colour, linestyle="--", linewidth=1.2)
        elif isinstance(mark, Dots) and mark.text:
            axes.annotate(mark.text, (mark.x[0], mark.y[0]), (5, 5), textcoords="offset points")
