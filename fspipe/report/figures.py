"""The figures of a result."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fspipe.core.errors import counted, listing
from fspipe.evaluation.result import Result
from fspipe.report.chart import (
    BLUE,
    FAINT,
    GREY,
    INK,
    ORANGE,
    PALE,
    PALE_BLUE,
    SERIES,
    Axis,
    Box,
    Chart,
    Dots,
    Line,
    Mark,
    bar,
    cell,
    linear,
    logarithmic,
    rows,
    upright,
)
from fspipe.report.wording import BASELINES, alike, capital, has_separate_holdout, metric_name, number

Stage = Mapping[str, Any]

_MOST_ROWS, _MOST_FOLDS = 20, 50
_SHORT_NAMES = {"": "The selection", "keep_only": "Keep only", "random_subset": "Random subset", "pca": "PCA"}


def figures(result: Result) -> dict[str, Chart]:
    """Every figure that this result has the data for. Those of one stage are named ``label.kind``."""
    leading = by_importance(result)
    leading = leading[leading["selected"] | (leading["selection_frequency"] > 0)]
    found = {
        "scores": _scores(result),
        "funnel": _funnel(result),
        "importance": _importance(result, leading),
        "folds": _folds(result, leading),
        "null": _null(result),
        "gain": _gain(result),
    }
    for stage in result.stages:
        label, tables = stage["label"], result.stage_tables
        if stage["kind"] == "embedded" and label in tables:
            names = [name for _, name in found["importance"].y.ticks] if found["importance"] else []
            found[f"{label}.importance"] = _own_importance(stage, tables[label], names)
        if f"{label}.path" in tables:
            found[f"{label}.path"] = _inner_scores(stage, tables[f"{label}.path"], "size", "subset size")
        if f"{label}.front" in tables:
            found[f"{label}.front"] = _inner_scores(stage, tables[f"{label}.front"], "cost", "cost")
        if f"{label}.penalty_path" in tables:
            found[f"{label}.penalty_path"] = _penalties(
                stage, tables[f"{label}.penalty_path"], result.selected
            )
    return {name: chart for name, chart in found.items() if chart}


def by_importance(result: Result) -> pd.DataFrame:
    """The features: the selected ones, then those that only some folds chose, then the last to be dropped."""
    features = result.features
    reached = features["dropped_by"].map({stage["label"]: at for at, stage in enumerate(result.stages)})
    rank = pd.Series(np.nan, features.index)
    for stage in result.stages:
        if (table := result.stage_tables.get(stage["label"])) is not None:
            here = features["dropped_by"] == stage["label"]
            rank[here] = features["feature"][here].map(table.set_index("feature")["rank"].astype(float))
    keys = [features["selected"], features["selection_frequency"] > 0, features["importance"], reached, -rank]
    return features.take(np.lexsort([-key.to_numpy(float) for key in reversed(keys)]))


def stage_name(stage: Stage) -> str:
    return stage["label"] if stage["label"] == stage["method"] else f"{stage['label']} ({stage['method']})"


def _cut_short(total: int) -> str:
    return f" The first {_MOST_ROWS} of {total:,} are shown." * (total > _MOST_ROWS)


def _scores(result: Result) -> Chart | None:
    if result.score is None or result.folds is None:
        return None
    scores = {"": result.score} | {
        name: result.baselines[name] for name in BASELINES if name in result.baselines
    }
    holdout = {"": result.holdout_score or 0.0} | result.holdout_baselines
    marks: list[Mark] = []
    if result.score_ci:
        marks.append(Line(result.score_ci, [0, 0], label="95% interval"))
    for row, (name, score) in enumerate(scores.items()):
        folds = result.folds[f"baseline_{name}" if name else "score"].dropna().tolist()
        if len(folds) > 1:
            marks.append(Dots(folds, [row + 0.25] * len(folds), PALE, label="one fold", radius=2.5))
        if has_separate_holdout(result) and name in holdout:
            marks.append(Dots([holdout[name]], [row - 0.25], ORANGE, number(holdout[name]), "holdout", 3.5))
        marks.append(Dots([score], [row], GREY if name else BLUE, number(score)))
    return Chart(
        "Score beside the baselines",
        "The same model on the same held-out rows. Higher is better.",
        linear((x for mark in marks for x in mark.x), metric_name(result.metric)),
        rows([_SHORT_NAMES.get(name) or capital(BASELINES[name]) for name in scores]),
        marks,
        [number(score) for score in scores.values()],
    )


def _funnel(result: Result) -> Chart | None:
    if not result.stages:
        return None
    marks: list[Mark] = [bar(0, result.n_features, label="kept")]
    for row, stage in enumerate(result.stages, 1):
        marks.append(bar(row, stage["n_in"], PALE, f"{stage['n_in'] - stage['n_out']:,} dropped", "dropped"))
        marks.append(bar(row, stage["n_out"], tip=f"{stage['n_out']:,} kept"))
    return Chart(
        "Features left after each stage",
        "In the final fit, which gives the selected subset.",
        Axis(0, result.n_features),
        rows(["Input", *map(stage_name, result.stages)]),
        marks,
        [number(count) for count in [result.n_features, *(stage["n_out"] for stage in result.stages)]],
    )


def _importance(result: Result, leading: pd.DataFrame) -> Chart | None:
    top = leading.head(_MOST_ROWS)
    if not np.isfinite(top["importance"]).any():
        return None
    marks: list[Mark] = []
    for row, feature in enumerate(top.itertuples()):
        mean, spread = feature.importance, feature.importance_std
        colour, label = (PALE_BLUE, "selected") if feature.selected else (PALE, "not in the final subset")
        marks += [bar(row, mean, colour, label=label), Line([mean - spread, mean + spread], [row, row], INK)]
    spreads = " Lines span one standard deviation over folds, each way." * bool(
        top["importance_std"].notna().any()
    )
    return Chart(
        "Importance on held-out rows",
        f"How far the score falls when a feature is shuffled.{spreads}{_cut_short(len(leading))}",
        linear((x for mark in marks for x in mark.x), f"drop in {metric_name(result.metric)}"),
        rows(top["feature"].tolist()),
        marks,
        list(map(alike(top["importance"]), top["importance"])),
    )


def _own_importance(stage: Stage, table: pd.DataFrame, names: list[str]) -> Chart | None:
    """Its first lines are ``names``, to read across from the held-out importances. Its own leaders follow."""
    table = table.set_index("feature").sort_values("rank")
    top = table.reindex(list(dict.fromkeys([*names, *table.index[: 5 if names else _MOST_ROWS]])))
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
        + " Features marked n/a were dropped before it." * bool(top["kept"].isna().any()),
        linear([0, *top["stage_score"]], "stage score"),
        rows(top.index.tolist()),
        marks,
        list(map(alike(top["stage_score"]), top["stage_score"])),
    )


def _folds(result: Result, leading: pd.DataFrame) -> Chart | None:
    if result.folds is None or len(result.folds) < 2 or leading.empty:
        return None
    top = leading.head(_MOST_ROWS).sort_values(["selected", "selection_frequency"], ascending=False)
    subsets, total = [set(names) for names in result.folds["selected"].head(_MOST_FOLDS)], len(result.folds)
    marks: list[Mark] = []
    for row, feature in enumerate(top.itertuples()):
        chosen = (BLUE, "", "selected") if feature.selected else (GREY, "", "not in the final subset")
        for fold, subset in enumerate(subsets, 1):
            style = chosen if feature.feature in subset else (FAINT, "", "")
            marks.append(cell(fold, row, *style))
    ticks = [(fold, str(fold)) for fold in range(1, len(subsets) + 1, -(-len(subsets) // 10))]
    return Chart(
        "Selection across folds",
        "Each fold selected afresh from its own training rows. Folds share rows, so they agree more than "
        f"separate samples would.{_cut_short(len(leading))}",
        Axis(0.5, len(subsets) + 0.5, ticks, "fold" if len(subsets) == total else f"first folds of {total}"),
        rows(top["feature"].tolist()),
        marks,
        [f"{share:.0%}" for share in top["selection_frequency"]],
    )


def _null(result: Result) -> Chart | None:
    if result.null_scores is None or result.score is None:
        return None
    against = "features shuffled within classes" if result.test == "within_class" else "chance"
    caption = result.test_note or ""
    if result.test == "frozen" and result.score_ci:
        caption += " The bars show means over folds, but the p-value tests each fold apart."
    title = f"Score against {against}"
    return _histogram(title, caption, metric_name(result.metric), result.null_scores["score"], result.score)


def _gain(result: Result) -> Chart | None:
    if result.null_scores is None or "gain" not in result.null_scores:
        return None
    return _histogram(
        "Gain over the features in keep",
        "The other features were permuted, while those in keep stayed with the target.",
        f"gain in {metric_name(result.metric)}",
        result.null_scores["gain"],
        result.gains["keep_only"]["mean"],
    )


def _histogram(title: str, caption: str, measure: str, null: pd.Series, observed: float) -> Chart:
    values = null[np.isfinite(null)]
    x = linear([*values, observed], measure)
    counts, edges = np.histogram(values, 40, (x.low, x.high))
    y = linear([0, counts.max()], "permutations", whole=True)
    y = Axis(0, y.high, [tick for tick in y.ticks if tick[0] >= 0], y.title)
    gap, label = (edges[1] - edges[0]) / 20, counted(len(values), "permutation")
    marks: list[Mark] = [
        Box([left + gap, right - gap], [0, count], PALE, str(count), label)
        for left, right, count in zip(edges, edges[1:], counts, strict=False)
        if count
    ]
    return Chart(title, caption, x, y, [*marks, upright(observed, y, BLUE, f"observed: {number(observed)}")])


def _inner_scores(stage: Stage, path: pd.DataFrame, column: str, title: str) -> Chart | None:
    path = path[np.isfinite(path[["inner_score", column]].astype(float)).all(axis=1)].sort_values(column)
    if len(path) < 2:
        return None
    marks: list[Mark] = [Line(path[column].tolist(), path["inner_score"].tolist())]
    errors, every = path["inner_score_se"].astype(float), -(-len(path) // 40)
    steps = zip(path[column], path["inner_score"], errors, path["features"], strict=True)
    for at, (x, score, error, names) in enumerate(steps):
        chosen = len(names) == stage["n_out"] and score == stage.get("inner_score", score)
        if chosen or at % every == 0:
            tip = f"{number(score)}: {listing(names, 8) or 'no features'}"
            marks.insert(0, Line([x, x], [score - error, score + error], PALE_BLUE))
            marks.append(
                Dots([x], [score], ORANGE, tip, "chosen", 5.5)
                if chosen
                else Dots([x], [score], tip=tip, radius=3)
            )
    return Chart(
        f"Score against {title}: {stage_name(stage)}",
        f"The best subsets that the search found{', with one standard error' * bool((errors > 0).any())}. "
        "These inner scores steered the search, so they are optimistic.",
        linear(path[column], title, whole=column == "size"),
        linear(
            (y for mark in marks for y in mark.y),
            ": ".join(filter(None, ["inner score", stage.get("inner_metric")])),
        ),
        marks,
    )


def _penalties(stage: Stage, path: pd.DataFrame, selected: list[str]) -> Chart | None:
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
    y = linear(lines.to_numpy().ravel(), "coefficient")
    marks += [upright(penalty, y, INK, f"chosen: {setting} = {penalty:.3g}") for penalty in chosen]
    return Chart(
        f"Regularisation path: {stage_name(stage)}",
        f"The leading features' coefficients. The penalty {'weakens' if setting == 'C' else 'grows'} to the right.",
        logarithmic(penalties, setting),
        y,
        marks,
    )
