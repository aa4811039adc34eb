"""The figures of a result."""

import numpy as np
import pandas as pd

from fspipe.evaluation.outcome import Outcome
from fspipe.report.chart import (
    BLUE,
    FAINT,
    GREY,
    INK,
    MAX_ROWS,
    ORANGE,
    PALE,
    PALE_BLUE,
    Axis,
    Box,
    Chart,
    Dots,
    Line,
    Mark,
    VerticalLine,
    bar,
    cell,
)
from fspipe.report.prediction_figures import prediction_figures
from fspipe.report.stage_figures import stage_figures, stage_name
from fspipe.report.wording import BASELINES, aligned, capital, has_separate_holdout, metric_name, number
from fspipe.runtime.errors import counted, listing

_MAX_FOLDS = 50
_SHORT_NAMES = {"": "The selection", "keep_only": "Keep only", "random_subset": "Random subset", "pca": "PCA"}


def figures(result: Outcome) -> dict[str, Chart]:
    """Every figure that this result has the data for. Those of one stage are named ``label.kind``."""
    leading = by_importance(result)
    leading = leading[leading["selected"] | (leading["selection_frequency"] > 0)]
    found = {
        "sizes": _sizes(result),
        "scores": _scores(result),
        "funnel": _funnel(result),
        "importance": _importance(result, leading),
        "folds": _folds(result, leading),
        "null": _null(result),
        "gain": _gain(result),
        **prediction_figures(result),
    }
    names = found["importance"].rows if found["importance"] else []
    for stage in result.stages:
        found |= stage_figures(result, stage, names)
    return {name: chart for name, chart in found.items() if chart}


def by_importance(result: Outcome) -> pd.DataFrame:
    """The features: the selected ones, then those that only some folds chose, then the last to be dropped."""
    features = result.features
    reached = features["dropped_by"].map({stage["label"]: at for at, stage in enumerate(result.stages)})
    rank, dropped_by = np.full(len(features), np.nan), features["dropped_by"].to_numpy(object)
    for stage in result.stages:
        here, table = dropped_by == stage["label"], result.stage_tables.get(stage["label"])
        if table is not None and here.any():
            ranks = dict(zip(table["feature"].tolist(), table["rank"].astype(float).tolist(), strict=True))
            rank[here] = [ranks.get(name, np.nan) for name in features["feature"][here].tolist()]
    keys = [features["selected"], features["selection_frequency"] > 0, features["importance"], reached, -rank]
    return features.take(np.lexsort([-np.asarray(key, float) for key in reversed(keys)]))


def measured_importance(features: pd.DataFrame, column: str = "importance") -> pd.Series:
    """A feature that no fold chose was never shuffled, so its importance of 0 and its p of 1 are not measurements."""
    return features[column].where(features["selection_frequency"] > 0)


def _truncation_note(total: int) -> str:
    return f" The first {MAX_ROWS} of {total:,} are shown." if total > MAX_ROWS else ""


def _sizes(result: Outcome) -> Chart | None:
    if result.sizes is None or result.sizes["score"].count() < 2:
        return None
    sizes = result.sizes.sort_values("k").astype(dict.fromkeys(["score", "score_low", "score_high"], float))
    ks, scores = sizes["k"].tolist(), sizes["score"].tolist()
    marks: list[Mark] = [Line(ks, scores)]
    for size in sizes.itertuples():
        names = f": {listing(size.features, 8)}" if isinstance(size.features, list) else ""
        marks.insert(
            0, Line([size.k] * 2, [size.score_low, size.score_high], PALE_BLUE, label="95% interval")
        )
        marks.append(
            Dots([size.k], [size.score], tooltip=f"{number(size.score)} with {size.k}{names}", radius=3)
        )
    if "all_features" in result.baselines:
        level = [result.baselines["all_features"]] * 2
        marks.insert(0, Line([ks[0], ks[-1]], level, GREY, label="all features", dashed=True))
    if result.score is not None and result.selected:
        marks.append(
            Dots([len(result.selected)], [result.score], ORANGE, number(result.score), "the selection", 5.5)
        )
    return Chart(
        "Score by number of features",
        "Each fold chose its own subset of each size. A size picked by this curve has a slightly optimistic score.",
        Axis("features", log=ks[0] > 0 and ks[-1] >= 100 * ks[0], integer=True),
        Axis(metric_name(result.metric)),
        marks,
    )


def _scores(result: Outcome) -> Chart | None:
    if result.score is None or result.folds is None:
        return None
    scores = {"": result.score} | {
        name: result.baselines[name] for name in BASELINES if name in result.baselines
    }
    holdout = {"": result.holdout_score or 0.0} | result.holdout_baselines
    marks: list[Mark] = []
    if result.score_ci:
        marks.append(Line(result.score_ci, [0, 0], label="95% interval"))
    if result.holdout_ci and has_separate_holdout(result):
        marks.append(Line(result.holdout_ci, [-0.25, -0.25], ORANGE))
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
        Axis(metric_name(result.metric)),
        [_SHORT_NAMES.get(name) or capital(BASELINES[name]) for name in scores],
        marks,
        [number(score) for score in scores.values()],
    )


def _funnel(result: Outcome) -> Chart | None:
    if not result.stages:
        return None
    marks: list[Mark] = [bar(0, result.n_features, label="kept")]
    for row, stage in enumerate(result.stages, 1):
        marks.append(bar(row, stage["n_in"], PALE, f"{stage['n_in'] - stage['n_out']:,} dropped", "dropped"))
        marks.append(bar(row, stage["n_out"], tooltip=f"{stage['n_out']:,} kept"))
    return Chart(
        "Features left after each stage",
        "In the final fit, which gives the selected subset.",
        Axis(limits=(0, result.n_features), ticks={}),
        ["Input", *map(stage_name, result.stages)],
        marks,
        [number(count) for count in [result.n_features, *(stage["n_out"] for stage in result.stages)]],
    )


def _importance(result: Outcome, leading: pd.DataFrame) -> Chart | None:
    top = leading.head(MAX_ROWS)
    top = top.assign(importance=measured_importance(top))
    if not np.isfinite(top["importance"]).any():
        return None
    marks: list[Mark] = []
    for row, feature in enumerate(top.itertuples()):
        mean, spread = feature.importance, feature.importance_std
        colour, label = (PALE_BLUE, "selected") if feature.selected else (PALE, "not in the final subset")
        marks += [bar(row, mean, colour, label=label), Line([mean - spread, mean + spread], [row, row], INK)]
    has_spread = top["importance_std"].notna().any()
    spreads = " Lines span one standard deviation over folds, each way." if has_spread else ""
    unmeasured = (
        " A feature marked n/a was chosen in no fold, so it was not measured."
        if top["importance"].isna().any()
        else ""
    )
    return Chart(
        "Importance on held-out rows",
        f"How far the score falls when a feature is shuffled.{spreads}{unmeasured}{_truncation_note(len(leading))}",
        Axis(f"drop in {metric_name(result.metric)}"),
        top["feature"].tolist(),
        marks,
        list(map(aligned(top["importance"]), top["importance"])),
    )


def _folds(result: Outcome, leading: pd.DataFrame) -> Chart | None:
    if result.folds is None or len(result.folds) < 2 or leading.empty:
        return None
    top = leading.head(MAX_ROWS).sort_values(["selected", "selection_frequency"], ascending=False)
    subsets, total = [set(names) for names in result.folds["selected"].head(_MAX_FOLDS)], len(result.folds)
    marks: list[Mark] = []
    for row, feature in enumerate(top.itertuples()):
        chosen = (BLUE, "", "selected") if feature.selected else (GREY, "", "not in the final subset")
        for fold, subset in enumerate(subsets, 1):
            style = chosen if feature.feature in subset else (FAINT, "", "")
            marks.append(cell(fold, row, *style))
    ticks = {float(fold): str(fold) for fold in range(1, len(subsets) + 1, -(-len(subsets) // 10))}
    return Chart(
        "Selection across folds",
        "Each fold selected afresh from its own training rows. Folds share rows, so they agree more than "
        f"separate samples would.{_truncation_note(len(leading))}",
        Axis(
            "fold" if len(subsets) == total else f"first folds of {total}", (0.5, len(subsets) + 0.5), ticks
        ),
        top["feature"].tolist(),
        marks,
        [f"{share:.0%}" for share in top["selection_frequency"]],
    )


def _null(result: Outcome) -> Chart | None:
    if result.null_scores is None or result.score is None:
        return None
    against = "features shuffled within classes" if result.test == "within_class" else "chance"
    caption = result.test_note or ""
    if result.test == "frozen" and result.folds is not None and len(result.folds) > 1:
        caption += " The bars show means over folds, but the p-value tests each fold apart."
    title = f"Score against {against}"
    return _histogram(title, caption, metric_name(result.metric), result.null_scores["score"], result.score)


def _gain(result: Outcome) -> Chart | None:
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
    low, high = min([*values, observed]), max([*values, observed])
    padding = 0.0 if high - low > 1e-9 * abs(high) else abs(high) / 20 or 1.0
    counts, edges = np.histogram(values, 40, (low - padding, high + padding))
    margin, label = (edges[1] - edges[0]) / 20, counted(len(values), "permutation")
    marks: list[Mark] = [
        Box([left + margin, right - margin], [0, count], PALE, str(count), label)
        for left, right, count in zip(edges, edges[1:], counts, strict=False)
        if count
    ]
    marks.append(VerticalLine([observed], [], label=f"observed: {number(observed)}"))
    y = Axis("permutations", (0, 1.05 * max(counts.max(), 1)), integer=True)
    return Chart(title, caption, Axis(measure), y, marks)
