"""The figures of a result's held-out predictions."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fspipe.evaluation.curves import GRID, calibration, ranking_curves
from fspipe.evaluation.outcome import Outcome
from fspipe.report.chart import GREY, SERIES, Axis, Chart, Dots, Line, Mark
from fspipe.report.survival_figures import risk_groups
from fspipe.report.wording import has_folds

_UNIT = (-0.02, 1.02)


class Curve(NamedTuple):
    """What one line of a figure is drawn from."""

    name: str
    rows: pd.DataFrame
    label: Any  # the class that is set against the rest; None for regression


def curves_of(result: Outcome) -> list[Curve]:
    """The folds and the holdout. With more than two classes, the most frequent classes in the folds."""
    predictions = result.predictions
    if predictions is None or not result.selected:
        return []
    folds, holdout = predictions[predictions["fold"] >= 0], predictions[predictions["fold"] < 0]
    if result.classes and len(result.classes) > 2:
        frequent = folds["y"].value_counts().index[: len(SERIES)]
        return [Curve(f"class {label}", folds, label) for label in result.classes if label in frequent]
    parts = {"cross-validation" if has_folds(result) or len(holdout) else "holdout": folds}
    if len(holdout):
        parts["holdout"] = holdout
    return [Curve(name, rows, result.positive) for name, rows in parts.items()]


def prediction_figures(result: Outcome) -> dict[str, Chart | None]:
    curves = curves_of(result)
    if result.task == "survival":
        names = ("survival", "holdout_survival")
        return {key: risk_groups(result, *curve[:2]) for key, curve in zip(names, curves, strict=False)}
    if not result.classes:
        return {"predicted": _predicted(result, curves)}
    return _ranking(result, curves) | {"calibration": _calibration(result, curves)}


def _which_class(result: Outcome) -> str:
    if result.positive is not None:
        return f"The positive class is {result.positive}."
    many = len(result.classes or ()) > len(SERIES)
    return (
        f"Each of the {len(SERIES)} most frequent classes against the rest."
        if many
        else "Each class against the rest."
    )


def _ranking(result: Outcome, curves: list[Curve]) -> dict[str, Chart | None]:
    roc: list[Mark] = []
    precision: list[Mark] = []
    for (name, rows, label), colour in zip(curves, SERIES, strict=False):
        scores = rows.get("margin", rows.get(f"proba_{label}"))
        if scores is None:
            continue
        # A margin is in favour of the second class, whichever is the positive one.
        sign = -1 if "margin" in rows and label == (result.classes or [None])[0] else 1
        found = ranking_curves(rows, label, sign * scores.to_numpy(float))
        if found:
            roc.append(Line([0, *GRID], [0, *found[0]], colour, label=name))
            precision.append(Line(GRID.tolist(), found[1].tolist(), colour, label=name))
    if not roc:
        return {}
    if result.positive is not None:
        rows = curves[0].rows
        share = float(np.average(rows["y"] == result.positive, weights=rows["weight"]))
        precision.insert(0, Line([0, 1], [share, share], GREY, label="chance", dashed=True))
    roc.insert(0, Line([0, 1], [0, 1], GREY, label="chance", dashed=True))
    caption = _which_class(result)
    if has_folds(result):
        caption += " The folds' curves are averaged, or their rows pooled if a fold lacks a class."
    return {
        "roc": Chart("ROC curve", caption, Axis("1 - specificity", _UNIT), Axis("sensitivity", _UNIT), roc),
        "precision_recall": Chart(
            "Precision-recall curve", caption, Axis("recall", _UNIT), Axis("precision", _UNIT), precision
        ),
    }


def _calibration(result: Outcome, curves: list[Curve]) -> Chart | None:
    marks: list[Mark] = []
    for (name, rows, label), colour in zip(curves, SERIES, strict=False):
        if f"proba_{label}" in rows:
            predicted, observed = rows[f"proba_{label}"].to_numpy(float), (rows["y"] == label).to_numpy()
            bins = calibration(rows, predicted, observed, bool(result.n_groups))
            if len(bins) > 1:
                x, y = bins["predicted"].tolist(), bins["observed"].tolist()
                marks += [Line(x, y, colour, label=name), Dots(x, y, colour, radius=3)]
    caption = f"{_which_class(result)} Each dot is a bin of at least ten rows with similar predictions."
    return _against_diagonal(
        "Calibration", caption, Axis("predicted probability"), Axis("observed share"), marks
    )


def _predicted(result: Outcome, curves: list[Curve]) -> Chart | None:
    marks: list[Mark] = []
    for (name, rows, _), colour in zip(curves, SERIES, strict=False):
        bins = calibration(
            rows, rows["prediction"].to_numpy(float), rows["y"].to_numpy(float), bool(result.n_groups)
        )
        if len(bins) > 1:
            marks += [
                Line([x, x], [y - spread, y + spread], f"{colour}70")
                for x, y, spread in bins.to_numpy().tolist()
            ]
            marks.append(Dots(bins["predicted"].tolist(), bins["observed"].tolist(), colour, label=name))
    caption = (
        "Each dot is the mean of at least ten rows with similar predictions, and its line spans one standard "
        "deviation of their actual values, each way. Bins with a single actual value are left out."
    )
    return _against_diagonal("Predicted against actual", caption, Axis("predicted"), Axis("actual"), marks)


def _against_diagonal(title: str, caption: str, x: Axis, y: Axis, marks: list[Mark]) -> Chart | None:
    if not marks:
        return None
    values = [value for mark in marks if isinstance(mark, Dots) for value in (*mark.x, *mark.y)]
    ends = [min(values), max(values)]
    return Chart(title, caption, x, y, [Line(ends, ends, GREY, label="perfect", dashed=True), *marks])
