"""A comparison of runs: as sentences and cells for the terminal, and as a page."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd

from fspipe.evaluation.comparison.compare import Comparison, Group, named_runs
from fspipe.report.comparison_figures import comparison_figures, setting_cells
from fspipe.report.markup import Column, Grid, number_column, render, text_column
from fspipe.report.wording import (
    LEVEL,
    capital,
    duration,
    interval,
    metric_name,
    number,
    probability,
    stability_number,
    verdict,
)
from fspipe.runtime.errors import counted, listing

_MAX_SETTING_COLUMNS = 3  # on the page; more share one column, so that the table fits
_DETAILS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "cost": ("Cost", "{:,.6g}".format),
    "stability": ("Stability", stability_number),
    "p_value": ("p", probability),
    "gain_p_value": ("Gain p", probability),
    "p_vs_best": ("p vs best", probability),
    "seconds": ("Time", duration),
}


def render_comparison(comparison: Comparison, folder: Path | None = None) -> str:
    """One self-contained HTML page. Its links to the runs' reports start from ``folder``, by default the sweep's."""
    links = _links(comparison, folder)
    runs = _grid(comparison, merge_settings=len(comparison.settings) > _MAX_SETTING_COLUMNS)
    runs.links = [links.get(label, "") for label in comparison.table["run"]]
    return render(
        "comparison.html",
        comparison=comparison,
        groups=[
            (group, _sentences(comparison, group), comparison_figures(comparison, group))
            for group in comparison.groups
        ],
        ungrouped=None if comparison.groups else comparison_figures(comparison, None),
        runs=runs,
        links=links,
        failures=_failures(comparison),
        names=list(dict.fromkeys(result.name for result in comparison.results.values() if result.name)),
        findings=named_findings(comparison),
        describe=lambda label: _settings(comparison, label),
        agreement=_agreement(comparison),
    )


def _links(comparison: Comparison, folder: Path | None) -> dict[str, str]:
    """Relative, so that they survive a move of the whole folder and name no path of this machine."""
    homes = {label: result.folder for label, result in comparison.results.items() if result.folder}
    links = {}
    for label, home in homes.items():
        with suppress(ValueError):  # on Windows, no relative path leads to another drive
            start = folder or next(iter(homes.values())).parent
            links[label] = quote(Path(os.path.relpath(home / "report.html", start)).as_posix())
    return links


def named_findings(comparison: Comparison) -> tuple[list[str], list[str]]:
    """The findings about the runs that lead their groups, and the other findings. Each names its runs."""
    runs: dict[str, list[str]] = {}
    for label, result in comparison.results.items():
        for finding in result.findings:
            runs.setdefault(finding["message"], []).append(label)
    leaders = {group.recommended or group.best for group in comparison.groups} or set(comparison.results)
    leading: list[str] = []
    others: list[str] = []
    for message, labels in runs.items():
        labels.sort(key=lambda label: label not in leaders)  # a long list is cut short
        who = "Every run" if len(labels) == len(comparison.results) else capital(named_runs(labels))
        (leading if leaders.intersection(labels) else others).append(f"{who}: {message}")
    return leading, others


def _failures(comparison: Comparison) -> list[str]:
    if not comparison.failed:
        return []
    jobs = [f"{label} ({typed})" if typed else label for label, typed in comparison.failed.items()]
    total = len(jobs) + len(comparison.results)
    return [
        f"{len(jobs):,} of {total:,} jobs failed: {listing(jobs, 30)}. See error.txt in each one's folder."
    ]


def comparison_sentences(comparison: Comparison) -> list[str]:
    """What the table shows, in words, and then the comparison's notes."""
    sentences = []
    for at, group in enumerate(comparison.groups, 1):
        prefix = f"Group {at}: " if len(comparison.groups) > 1 else ""
        sentences += [prefix + text for text in _sentences(comparison, group).values() if text]
    return [*sentences, *filter(None, [_agreement(comparison)]), *_failures(comparison), *comparison.notes]


def comparison_cells(comparison: Comparison) -> pd.DataFrame:
    """The table as short texts under short headings. A column with nothing in it is left out."""
    return pd.DataFrame({column.title: column.texts for column in _grid(comparison).columns})


def _grid(comparison: Comparison, merge_settings: bool = False) -> Grid:
    """The verdict and the score come before the settings, of which there may be any number."""
    table = comparison.table
    ends = zip(table["score_low"], table["score_high"], strict=True)
    columns = [
        text_column("Run", table["run"], "name"),
        *([number_column("Group", table["group"])] if "group" in table else []),
        text_column(
            "Verdict", table["verdict"].mask(table["on_front"] & (table["verdict"] == ""), "front"), "fate"
        ),
        number_column("Score", table["score"]),
        number_column("Features", table["n_selected"]),
        *_setting_columns(comparison, merge_settings),
        Column(
            "95% interval",
            ["" if pd.isna(pair[0]) else interval(pair) for pair in ends],
            "number",
            number_column("", table["score_low"]).keys,
        ),
        *(
            number_column(title, table[name], word)
            for name, (title, word) in _DETAILS.items()
            if name in table
        ),
    ]
    return Grid("runs", columns, table["verdict"].str.contains("recommended").tolist(), first=50)


def _setting_columns(comparison: Comparison, merged: bool) -> Iterator[Column]:
    cells = setting_cells(comparison).values()
    if merged:
        texts = [
            " ".join(f"{path.removeprefix('stages.')}={text}" for path, text in run.items()) for run in cells
        ]
        yield Column("Settings", texts, "reason")
        return
    for path in comparison.settings:
        values = comparison.table[path]
        numeric = all(isinstance(value, int | float) for value in values.dropna())
        keys = number_column(path, values.fillna(math.inf)).keys if numeric else None
        yield Column(path.removeprefix("stages."), [run.get(path, "-") for run in cells], "text", keys)


def _settings(comparison: Comparison, label: str) -> str:
    """What sets a run apart, as overrides."""
    return listing((f"{path}={text}" for path, text in setting_cells(comparison)[label].items()), 4)


def _sentences(comparison: Comparison, group: Group) -> dict[str, str]:
    def described(label: str) -> str:
        result, settings = comparison.results[label], _settings(comparison, label)
        score = f"{metric_name(result.metric)} {number(result.score)}"
        name = f"run {label} ({settings})" if settings else f"run {label}"
        return f"{name}: {score} with {counted(len(result.selected), 'feature')}"

    if group.recommended is None:
        recommended = "No run is recommended, as each one uses a feature that may give the target away."
    elif len(group.runs) == 1:
        recommended = f"The only run to rank is {described(group.best)}."
    else:
        recommended = (
            f"Recommended is {described(group.recommended)}. {_grounds(comparison, group, group.recommended)}"
        )
    return {
        "recommended": recommended,
        "best": f"Best is {described(group.best)}." if group.recommended != group.best else "",
        "tests": _tests(group),
        "corrected": _correction(comparison, group),
    }


def _grounds(comparison: Comparison, group: Group, recommended: str) -> str:
    margins = [number(group.tolerance)] if group.tolerance else []
    margin = " or ".join([*margins, "one standard error"] if group.p_values else margins)
    if recommended != group.best:
        text = f"It is the smallest subset within {margin} of the best."
    elif margin:
        text = f"It has the best score, and no smaller subset is within {margin} of it."
    else:
        text = "It has the best score."
    if recommended not in group.front and group.measure == "n_selected":
        text += " A run that is no larger scores higher, but trails the best more steadily."
    if verdict(comparison.results[recommended]) == "no":
        text += " Its own permutation test is not significant."
    return text


def _tests(group: Group) -> str:
    if not group.p_values:
        return ""
    worse = [label for label, p in group.p_values.items() if p <= LEVEL]
    if not worse:
        return "No run is significantly worse than the best."
    if len(worse) == len(group.p_values):
        return "Every other run is significantly worse than the best."
    which = f"Run {worse[0]} is" if len(worse) == 1 else f"Runs {listing(worse, 8)} are"
    return f"{which} significantly worse than the best."


def _correction(comparison: Comparison, group: Group) -> str:
    if group.corrected_best_score is None:
        return ""
    best, corrected = number(comparison.results[group.best].score), number(group.corrected_best_score)
    text = f"Corrected for picking the best of {len(group.runs):,} runs, the best score"
    return f"{text} stays at {best}." if best == corrected else f"{text} falls from {best} to {corrected}."


def _agreement(comparison: Comparison) -> str:
    shares = comparison.shares
    if len(comparison.results) < 2 or shares.empty:
        return ""
    if (shares == 1).all():
        return "Every run selected the same features."
    if not (shares == 1).any():
        return "No feature was selected by every run."
    return f"Every run selected {listing(shares.index[shares == 1], 8)}."
