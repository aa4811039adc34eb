"""Charts as Matplotlib figures. Positions are worked out here, as a layout pass would double the time."""

import warnings
from collections.abc import Sequence
from functools import cache
from io import BytesIO
from itertools import groupby
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.lines import Line2D

from fspipe.report.chart import FAINT, GREY, INK, PALE, Chart, Dots, Line, Mark

_WIDTH, _ROW, _PLOT, _ABOVE, _BELOW, _LEGEND_ROW, _LETTER = 6.8, 0.28, 2.4, 0.5, 0.6, 0.22, 0.075  # inches
_LONGEST_NAME, _LEGEND_COLUMNS = 30, 3
_OTHER_SCRIPTS = (
    "Noto Sans CJK JP", "Noto Sans CJK SC", "WenQuanYi Zen Hei", "Hiragino Sans", "PingFang SC",
    "Microsoft YaHei", "Yu Gothic", "Malgun Gothic", "Noto Sans Devanagari", "Noto Sans Thai", "Nirmala UI",
    "Arial Unicode MS",
)  # fmt: skip


class Picture(Figure):
    """A figure that shows in a notebook whether or not pyplot has been loaded."""

    def png(self) -> bytes:
        file = BytesIO()
        with warnings.catch_warnings(), matplotlib.rc_context({"savefig.bbox": None}):
            # A machine may have no font for a name's script. The page shows it, through the browser's fonts.
            warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
            self.savefig(file, format="png", dpi="figure", pil_kwargs={"compress_level": 2})
        return file.getvalue()

    _repr_png_ = png


def draw(charts: Sequence[Chart]) -> Picture:
    """One figure, with the charts two abreast."""
    lines = [charts[at : at + 2] for at in range(0, len(charts), 2)]
    heights = [max(_ABOVE + _legend_height(c) + _plot_height(c) + _BELOW for c in line) for line in lines]
    with matplotlib.rc_context(_style()):
        figure = Picture(figsize=(_WIDTH * len(lines[0]), sum(heights)), dpi=110)
        for at, line in enumerate(lines):
            for column, chart in enumerate(line):
                _place(figure, chart, column * _WIDTH, sum(heights[at:]))
    return figure


@cache
def _style() -> dict[Any, Any]:
    installed = {font.name for font in fontManager.ttflist}
    return {
        "font.family": ["DejaVu Sans", *(name for name in _OTHER_SCRIPTS if name in installed)],
        "font.size": 9,
        "text.parse_math": False,
        "text.usetex": False,
        "text.color": INK,
        "figure.autolayout": False,
        "figure.constrained_layout.use": False,
        "figure.facecolor": "white",
        "axes.facecolor": "white",
        "axes.edgecolor": PALE,
        "axes.labelcolor": GREY,
        "axes.axisbelow": True,
        **{f"axes.spines.{side}": False for side in ("left", "top", "right")},
        **{f"{axis}tick.major.size": 0 for axis in "xy"},
        **{f"{axis}tick.labelcolor": INK for axis in "xy"},
    }


def _plot_height(chart: Chart) -> float:
    return max(1.0, _ROW * len(chart.values)) if chart.values else _PLOT


def _legend_height(chart: Chart) -> float:
    return _LEGEND_ROW * -(-len(chart.legend) // _LEGEND_COLUMNS)


def _short(name: str) -> str:
    """Long names often differ only at the end, so the middle goes."""
    name, half = " ".join(name.split()), _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[: half - 1]}…{name[-half:]}"


def _place(figure: Figure, chart: Chart, left: float, top: float) -> None:
    """Draw a chart whose top left corner is at these inches."""
    names = [_short(text) for _, text in chart.y.ticks]
    letters = max((len(name) + sum(c >= "\u2e80" for c in name) for name in names), default=0)  # CJK is wide
    indent = min(_WIDTH / 2, (0.3 if chart.values else 0.55) + _LETTER * letters)
    width, height = _WIDTH - indent - (0.9 if chart.values else 0.3), _plot_height(chart)
    bottom, (across, up) = top - _ABOVE - _legend_height(chart) - height, figure.get_size_inches()
    axes = figure.add_axes(((left + indent) / across, bottom / up, width / across, height / up))
    figure.text((left + 0.15) / across, (top - 0.3) / up, chart.title, size=11, weight="bold")
    _frame(axes, chart, names)
    for kind, marks in groupby(sorted(chart.marks, key=lambda mark: mark.kind == "dots"), lambda m: m.kind):
        _PAINTERS[kind](axes, list(marks))
    for row, value in enumerate(chart.values):
        axes.text(1 + 0.75 / width, row, value, transform=axes.get_yaxis_transform(), ha="right", va="center")
    if chart.legend:
        figure.legend(
            [_key(mark) for mark in chart.legend],
            [f" {_short(mark.label)}" for mark in chart.legend],  # the space lets a name start with "_"
            loc="upper left",
            bbox_to_anchor=((left + 0.05) / across, (top - 0.33) / up),
            ncols=_LEGEND_COLUMNS, frameon=False, fontsize=8, handlelength=1.2, handletextpad=0.3,
        )  # fmt: skip


def _frame(axes: Axes, chart: Chart, names: list[str]) -> None:
    if chart.x.log:
        axes.set_xscale("log")
        axes.minorticks_off()
    axes.set_xticks([at for at, _ in chart.x.ticks], [text for _, text in chart.x.ticks])
    axes.set_yticks([at for at, _ in chart.y.ticks], names)
    axes.set(xlim=(chart.x.low, chart.x.high), ylim=(chart.y.low, chart.y.high))
    axes.set(xlabel=chart.x.title, ylabel=chart.y.title)
    axes.grid(axis="x" if chart.values else "y", color=FAINT)


def _boxes(axes: Axes, boxes: list[Mark]) -> None:
    corners = [[(box.x[i], box.y[j]) for i, j in ((0, 0), (1, 0), (1, 1), (0, 1))] for box in boxes]
    colours = [box.colour for box in boxes]
    axes.add_collection(PolyCollection(corners, facecolors=colours, linewidths=0), autolim=False)


def _lines(axes: Axes, lines: list[Line]) -> None:
    points = [list(zip(line.x, line.y, strict=True)) for line in lines]
    colours, styles = [line.colour for line in lines], ["--" if line.dashed else "-" for line in lines]
    axes.add_collection(
        LineCollection(points, colors=colours, linestyles=styles, linewidths=1.3), autolim=False
    )


def _dots(axes: Axes, marks: list[Dots]) -> None:
    for dots in marks:
        axes.plot(dots.x, dots.y, "o", color=dots.colour, markersize=1.4 * dots.radius)


def _key(mark: Mark) -> Line2D:
    if isinstance(mark, Line):
        return Line2D([], [], color=mark.colour, linestyle="--" if mark.dashed else "-")
    return Line2D([], [], color=mark.colour, linestyle="", marker="o" if isinstance(mark, Dots) else "s")


_PAINTERS: dict[str, Any] = {"box": _boxes, "line": _lines, "dots": _dots}
