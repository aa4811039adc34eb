"""The figures of one stage, from the tables that it wrote."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fspipe.evaluation.outcome import Outcome
from fspipe.report.chart import (
    INK,
    MAX_ROWS,
    ORANGE,
    PALE,
    PALE_BLUE,
    SERIES,
    Axis,
    Chart,
    Dots,
    Line,
    Mark,
    VerticalLine,
    bar,
)
from fspipe.report.wording import aligned, number
from fspipe.runtime.errors import listing

StageSummary = Mapping[str, Any]  # an item of ``Outcome.stages``


def stage_figures(result: Outcome, stage: StageSummary, leading: list[str]) -> dict[str, Chart | None]:
    """By ``label.kind``. ``leading`` has the features that the figure of held-out importances shows."""
    label, tables, found = stage["label"], result.stage_tables, {}
    if stage["kind"] == "embedded" and label in tables:
        found["importance"] = _own_importance(stage, tables[label], leading)
    for kind, column, title in [("path", "size", "subset size"), ("front", "cost", "cost")]:
        if f"{label}.{kind}" in tables:
            found[kind] = _inner_scores(stage, tables[f"{label}.{kind}"], column, title)
    if f"{label}.penalty_path" in tables:
        found["penalty_path"] = _penalties(stage, tables[f"{label}.penalty_path"], result.selected)
    return {f"{label}.{kind}": chart for kind, chart in found.items()}


def stage_name(stage: StageSummary) -> str:
    return stage["label"] if stage["label"] == stage["method"] else f"{stage['label']} ({stage['method']})"


def _own_importance(stage: StageSummary, table: pd.DataFrame, names: list[str]) -> Chart | None:
    """Its first rows are ``names``, to read across from the held-out importances. Its own top five follow."""
    table = table.set_index("feature").sort_values("rank")
    top = table.reindex(list(dict.fromkeys([*names, *table.index[: 5 if names else MAX_ROWS]])))
    if not np.isfinite(top["stage_score"]).any():
        return None
    marks: list[Mark] = [
        bar(row, score, PALE_BLUE if kept else PALE, label="kept by this stage" if kept else "dropped by it")
        for row, (score, kept) in enumerate(zip(top["stage_score"], top["kept"], strict=True))
        if np.isfinite(score)
    ]
    return Chart(
        f"Importance according to {stage_name(stage)}",
        "The stage's own measure, from the rows that it was fitted to."
        + (" Features marked n/a were dropped before it." if top["kept"].isna().any() else ""),
        Axis("stage score"),
        top.index.tolist(),
        marks,
        list(map(aligned(top["stage_score"]), top["stage_score"])),
    )


def _inner_scores(stage: StageSummary, path: pd.DataFrame, column: str, title: str) -> Chart | None:
    path = path[np.isfinite(path[["inner_score", column]].astype(float)).all(axis=1)].sort_values(column)
    if len(path) < 2:
        return None
    marks: list[Mark] = [Line(path[column].tolist(), path["inner_score"].tolist())]
    errors, every = path["inner_score_se"].astype(float), -(-len(path) // 40)
    steps = zip(path[column], path["inner_score"], errors, path["features"], strict=True)
    for at, (x, score, error, names) in enumerate(steps):
        chosen = len(names) == stage["n_out"] and score == stage.get("inner_score", score)
        if chosen or at % every == 0:
            tooltip = f"{number(score)}: {listing(names, 8) or 'no features'}"
            marks.insert(0, Line([x, x], [score - error, score + error], PALE_BLUE))
            marks.append(
                Dots([x], [score], ORANGE, tooltip, "chosen", 5.5)
                if chosen
                else Dots([x], [score], tooltip=tooltip, radius=3)
            )
    metric = f" ({stage['inner_metric']})" if stage.get("inner_metric") else ""
    return Chart(
        f"Score against {title}: {stage_name(stage)}",
        f"The best subsets that the search found{', with one standard error' if (errors > 0).any() else ''}. "
        f"These inner scores{metric} steered the search, so they are optimistic.",
        Axis(title, integer=column == "size"),
        Axis("inner score"),
        marks,
    )


def _penalties(stage: StageSummary, path: pd.DataFrame, selected: list[str]) -> Chart | None:
    lines = path[path["penalty"] > 0].pivot_table("coefficient", "penalty", "feature")
    if len(lines) < 2:
        return None
    chosen: Sequence[float] = path["penalty"][path["chosen"] & (path["penalty"] > 0)].unique()[:1].tolist()
    size = lines.loc[chosen or lines.index].abs().max().sort_values(ascending=False, kind="stable")
    size = size.iloc[np.argsort(~size.index.isin(selected), kind="stable")]
    colours = dict(zip(size.index[size > 0], SERIES, strict=False))
    penalties, setting = lines.index.tolist(), "C" if "C" in stage else "alpha"
    marks: list[Mark] = [
        Line(penalties, lines[name].tolist(), colours.get(name, PALE), name, name if name in colours else "")
        for name in [*size.index.drop(list(colours)), *colours]
    ]
    marks += [
        VerticalLine([penalty], [], INK, label=f"chosen: {setting} = {penalty:.3g}") for penalty in chosen
    ]
    return Chart(
        f"Regularisation path: {stage_name(stage)}",
        f"The leading features' coefficients. The penalty {'weakens' if setting == 'C' else 'grows'} to the right.",
        Axis(setting, log=max(penalties) >= 100 * min(penalties)),
        Axis("coefficient"),
        marks,
    )
