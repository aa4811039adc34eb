"""The figures of a comparison."""

from collections.abc import Mapping

from fspipe.evaluation.comparison import Comparison, Group
from fspipe.evaluation.result import Result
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
    cell,
    linear,
    rows,
    tint,
    upright,
)
from fspipe.report.wording import metric_name, number

Runs = Mapping[str, Result]

_MOST_RUNS, _MOST_FEATURES = 30, 25


def comparison_figures(comparison: Comparison, group: Group | None) -> list[Chart]:
    """Those of one group or, with None, those that make sense for runs that do not pair."""
    runs = {label: comparison.results[label] for label in (group.runs if group else comparison.results)}
    if len(runs) < 2:
        return []
    if group is None:
        return _subsets(comparison, dict(list(runs.items())[:_MOST_RUNS]))
    ranked = sorted(runs, key=lambda label: (label != group.best, -(runs[label].score or 0)))
    shown = ranked[:_MOST_RUNS] + [group.recommended] * (group.recommended in ranked[_MOST_RUNS:])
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
    return (
        f"{value:.6g}"
        if isinstance(value, float)
        else str(value).lower()
        if isinstance(value, bool)
        else str(value)
    )


def _dot(label: str, x: float, y: float, group: Group, tip: str, text: str = "") -> Dots:
    if label == group.recommended:
        return Dots([x], [y], ORANGE, tip, "recommended", 5.5, text)
    if label in group.front:
        return Dots([x], [y], BLUE, tip, "on the front", text=text)
    return Dots([x], [y], GREY, tip, "other runs", 3.5)


def _scores(runs: Runs, group: Group, settings: Mapping[str, Mapping[str, str]]) -> Chart:
    marks: list[Mark] = []
    for row, (label, result) in enumerate(runs.items()):
        marks += [Line(result.score_ci, [row, row], PALE)] if result.score_ci else []
        marks.append(_dot(label, result.score or 0, row, group, number(result.score)))
    y = rows([" · ".join([label, *settings[label].values()]) for label in runs])
    if group.corrected_best_score is not None:
        marks.insert(0, upright(group.corrected_best_score, y, BLUE, "corrected best"))
    intervals = " Lines are 95% intervals, which can overlap even where a paired test tells two runs apart."
    return Chart(
        "Held-out scores",
        "The best first."
        + f" {len(runs)} of {len(group.runs):,} runs are shown." * (len(runs) < len(group.runs))
        + intervals * bool(group.p_values),
        linear((x for mark in marks for x in mark.x), metric_name(runs[group.best].metric)),
        y,
        marks,
        [number(result.score) for result in runs.values()],
    )


def _front(runs: Runs, group: Group) -> Chart:
    priced = group.measure == "cost"
    points = {
        label: ((result.cost or 0) if priced else len(result.selected), result.score or 0)
        for label, result in runs.items()
    }
    x = linear((x for x, _ in points.values()), "cost" if priced else "features", whole=not priced)
    y = linear((y for _, y in points.values()), metric_name(runs[group.best].metric))
    xs, ys = zip(*(points[label] for label in group.front), strict=True)
    marks: list[Mark] = []
    named: list[tuple[float, float]] = []
    # Runs can lie close or coincide. The more notable one goes on top, and gets the name.
    for label in dict.fromkeys([group.recommended, group.best, *group.front, *runs]):
        across, up = x.percent(points[label][0]), y.percent(points[label][1])
        room = len(label) <= 8 and all(abs(across - a) > 6 or abs(up - b) > 6 for a, b in named)
        named += [(across, up)] * room
        here = ", ".join(other for other in runs if points[other] == points[label])
        marks.insert(0, _dot(label, *points[label], group, f"run {here}", label * room))
    return Chart(
        f"Score against {'cost' if priced else 'size'}",
        f"A run is on the front if no other scores as well for {'less' if priced else 'fewer features'}, or better "
        f"for {'as much' if priced else 'as many'}.",
        x,
        y,
        [Line(xs, ys, PALE_BLUE), *marks],
    )


def _subsets(comparison: Comparison, runs: Runs) -> list[Chart]:
    """Which run selected what, and how alike each two subsets are."""
    subsets, labels = [set(result.selected) for result in runs.values()], list(runs)
    counts = {name: sum(name in subset for subset in subsets) for name in comparison.shares.index}
    names = sorted((name for name in counts if counts[name]), key=lambda name: -counts[name])
    if not names:
        return []
    shown, across = names[:_MOST_FEATURES], _run_axis(labels)
    chosen: list[Mark] = [
        cell(column, row, BLUE if name in subset else FAINT, f"run {label}", "selected" * (name in subset))
        for row, name in enumerate(shown)
        for column, (label, subset) in enumerate(zip(labels, subsets, strict=True))
    ]
    overlap = comparison.overlap.loc[labels, labels].to_numpy()
    alike: list[Mark] = [
        cell(column, row, tint(share), f"{labels[row]} and {labels[column]}: {share:.0%}")
        for row, line in enumerate(overlap.tolist())
        for column, share in enumerate(line)
    ]
    left_out = f" The first {len(shown)} of {len(names):,} are shown." * (len(shown) < len(names))
    shares = [f"{counts[name] / len(runs):.0%}" for name in shown]
    means = [f"{share:.0%}" for share in (overlap.sum(axis=1) - 1) / (len(runs) - 1)]
    return [
        Chart(
            "Features by run",
            f"The most often selected first.{left_out}",
            across,
            rows(shown),
            chosen,
            shares,
        ),
        Chart(
            "Overlap of the subsets",
            "The features that two runs share, out of those that either has: the darker, the more. On the "
            "right is each run's mean overlap with the others.",
            across,
            rows([f"run {label}" for label in labels]),
            alike,
            means,
        ),
    ]


def _run_axis(labels: list[str]) -> Axis:
    crowded = sum(len(label) + 1 for label in labels) > 30
    return Axis(-0.5, len(labels) - 0.5, list(enumerate(labels)), "run", turned=crowded)
