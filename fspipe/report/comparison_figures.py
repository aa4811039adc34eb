"""The figures of a comparison."""

from collections.abc import Mapping

import numpy as np

from fspipe.evaluation.comparison.compare import Comparison, Group, Runs
from fspipe.report.chart import (
    BLUE,
    FAINT,
    GREY,
    ORANGE,
    PALE,
    PALE_BLUE,
    Axis,
    Chart,
    Dots,
    Line,
    Mark,
    VerticalLine,
    cell,
)
from fspipe.report.wording import metric_name, number

_MAX_RUNS, _MAX_FEATURES = 30, 25


def comparison_figures(comparison: Comparison, group: Group | None) -> list[Chart]:
    """Those of one group or, with None, those that make sense for runs that do not pair."""
    runs = {label: comparison.results[label] for label in (group.runs if group else comparison.results)}
    if len(runs) < 2:
        return []
    if group is None:
        return _subsets(comparison, dict(list(runs.items())[:_MAX_RUNS]))
    ranked = sorted(runs, key=lambda label: (label != group.best, -(runs[label].score or 0)))
    shown = [label for at, label in enumerate(ranked) if at < _MAX_RUNS or label == group.recommended]
    leading = {label: runs[label] for label in shown}
    return [
        _scores(leading, group, setting_cells(comparison)),
        _front(runs, group),
        *_subsets(comparison, leading),
    ]


def setting_cells(comparison: Comparison) -> dict[str, dict[str, str]]:
    """Label -> config path -> value as it would be typed, for the differing settings that the run has."""
    lines = comparison.table.set_index("run")[comparison.settings].iterrows()
    return {label: {path: _typed(value) for path, value in line.dropna().items()} for label, line in lines}


def _typed(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _dot(label: str, x: float, y: float, group: Group, tooltip: str, text: str = "") -> Dots:
    if label == group.recommended:
        return Dots([x], [y], ORANGE, tooltip, "recommended", 5.5, text)
    if label in group.front:
        return Dots([x], [y], BLUE, tooltip, "on the front", text=text)
    return Dots([x], [y], GREY, tooltip, "other runs", 3.5)


def _scores(runs: Runs, group: Group, settings: Mapping[str, Mapping[str, str]]) -> Chart:
    marks: list[Mark] = []
    for row, (label, result) in enumerate(runs.items()):
        marks += [Line(result.score_ci, [row, row], PALE)] if result.score_ci else []
        marks.append(_dot(label, result.score or 0, row, group, number(result.score)))
    if group.corrected_best_score is not None:
        marks.insert(0, VerticalLine([group.corrected_best_score], [], label="corrected best"))
    caption = "The best first."
    if len(runs) < len(group.runs):
        caption += f" {len(runs)} of {len(group.runs):,} runs are shown."
    if group.p_values:
        caption += (
            " Lines are 95% intervals, which can overlap even where a paired test tells two runs apart."
        )
    return Chart(
        "Held-out scores",
        caption,
        Axis(metric_name(runs[group.best].metric)),
        [" · ".join([label, *settings[label].values()]) for label in runs],
        marks,
        [number(result.score) for result in runs.values()],
    )


def _front(runs: Runs, group: Group) -> Chart:
    priced = group.measure == "cost"
    points = {
        label: ((result.cost or 0) if priced else len(result.selected), result.score or 0)
        for label, result in runs.items()
    }
    close = 0.07 * np.ptp(list(points.values()), axis=0)
    xs, ys = zip(*(points[label] for label in group.front), strict=True)
    marks: list[Mark] = []
    named: list[tuple[float, float]] = []
    # Runs can lie close or coincide. The more notable one goes on top, and gets the name.
    for label in dict.fromkeys([group.recommended or group.best, group.best, *group.front, *runs]):
        crowded = any((np.abs(np.subtract(points[label], other)) <= close).all() for other in named)
        text = "" if crowded or len(label) > 8 else label
        if text:
            named.append(points[label])
        here = ", ".join(other for other in runs if points[other] == points[label])
        marks.insert(0, _dot(label, *points[label], group, f"run {here}", text))
    return Chart(
        f"Score against {'cost' if priced else 'size'}",
        f"A run is on the front if no other scores as well for {'less' if priced else 'fewer features'}, or better "
        f"for {'as much' if priced else 'as many'}.",
        Axis("cost" if priced else "features", integer=not priced),
        Axis(metric_name(runs[group.best].metric)),
        [Line(xs, ys, PALE_BLUE), *marks],
    )


def _subsets(comparison: Comparison, runs: Runs) -> list[Chart]:
    """Which run selected what, and how much each two subsets overlap."""
    subsets, labels = [set(result.selected) for result in runs.values()], list(runs)
    counts = {name: sum(name in subset for subset in subsets) for name in comparison.shares.index}
    names = sorted((name for name in counts if counts[name]), key=lambda name: -counts[name])
    if not names:
        return []
    shown, across = names[:_MAX_FEATURES], Axis("run", (-0.5, len(labels) - 0.5), dict(enumerate(labels)))
    chosen: list[Mark] = [
        cell(column, row, BLUE, f"run {label}", "selected") if name in subset else cell(column, row, FAINT)
        for row, name in enumerate(shown)
        for column, (label, subset) in enumerate(zip(labels, subsets, strict=True))
    ]
    overlap = comparison.overlap.loc[labels, labels].to_numpy()
    overlaps: list[Mark] = [
        cell(
            column,
            row,
            f"{BLUE}{round(20 + 235 * share):02x}",
            f"{labels[row]} and {labels[column]}: {share:.0%}",
        )
        for row, line in enumerate(overlap.tolist())
        for column, share in enumerate(line)
    ]
    left_out = f" The first {len(shown)} of {len(names):,} are shown." if len(shown) < len(names) else ""
    shares = [f"{counts[name] / len(runs):.0%}" for name in shown]
    means = [f"{share:.0%}" for share in (overlap.sum(axis=1) - 1) / (len(runs) - 1)]
    return [
        Chart(
            "Features by run",
            f"The most often selected first.{left_out}",
            across,
            shown,
            chosen,
            shares,
        ),
        Chart(
            "Overlap of the subsets",
            "The features that two runs share, out of those that either has: the bluer, the more. On the "
            "right is each run's mean overlap with the others.",
            across,
            [f"run {label}" for label in labels],
            overlaps,
            means,
        ),
    ]
