"""A study as it unfolds on the terminal."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from fspipe.cli.progress import TerminalProgress, announce_compiling
from fspipe.cli.screen import heading, say, show_table, show_wide_table
from fspipe.evaluation.comparison.compare import Comparison
from fspipe.evaluation.outcome import Outcome
from fspipe.report import wording
from fspipe.report.comparison import comparison_cells, comparison_sentences, named_findings
from fspipe.report.figures import measured_importance
from fspipe.report.wording import duration, number
from fspipe.runtime.errors import RunError, UserError, counted
from fspipe.study.execution import CACHE
from fspipe.study.prepare import Study
from fspipe.study.watcher import Watcher
from fspipe.tracking.credentials import scrub

_MAX_FEATURES = 25
_SHOWN_SIZES = (1, 2, 3, 5, 8, 12, 20, 50)


class Terminal(TerminalProgress, Watcher):
    def __init__(self) -> None:
        self._said: list[str] = []
        self._reused = False

    def planned(self, study: Study) -> None:
        announce_compiling()
        show_data(study)
        self._said = [*study.notes, *study.plan.notes]

    def scored(self, result: Outcome) -> None:
        if result.model_choice:
            say(result.model_choice)
        _show_funnel(result)
        _show_subset(result)
        _show_scores(result)
        _show_sizes(result)
        show_findings(result.findings)
        show_notes([note for note in result.notes if note not in self._said])

    def reused(self) -> None:
        self._reused = True

    def finished(self, result: Outcome) -> None:
        sentence = wording.chance_sentence(result)
        if sentence:
            heading("Significance")
            say(f"  {sentence}")
        if result.test_note and result.test_note not in (sentence or ""):
            say(f"  {result.test_note}", "dim")
        say()
        if self._reused:
            say(f"Reused earlier work from runs/{CACHE}; cache=false computes everything afresh.", "dim")
        say(f"Report: {short(result.folder)}/report.html")
        say(f"MLflow run {result.run_id}; browse it with: fspipe ui")

    def sweeping(self, jobs: int | None, invalid: dict[int, str]) -> None:
        say(f"Sweep of {counted(jobs, 'job')}" if jobs else "Sweep", "bold")
        for job, message in invalid.items():
            say(f"Job {job} will fail; the others run. {message}", "yellow", stderr=True)

    def for_job(self, number: int, label: str, alone: bool) -> Watcher:
        return (_JobWithProgress if alone else _JobLine)(f"#{number} {label}")

    def compared(self, comparison: Comparison, folder: Path) -> None:
        show_comparison(comparison)
        say(f"\nComparison: {short(folder)}/comparison.html")


@dataclass
class _JobLine(Watcher):
    """One line for each job of a sweep."""

    label: str
    _displaced: str = ""
    _reused: bool = False

    def planned(self, study: Study) -> None:
        announce_compiling()
        self._displaced = "".join(f"\n    {note}" for note in study.displaced)

    def reused(self) -> None:
        self._reused = True

    def finished(self, result: Outcome) -> None:
        figures = [counted(len(result.selected), "feature")]
        figures += [f"{result.metric} {number(result.score)}"] if result.score is not None else []
        figures.append(duration(result.seconds or 0) + (" with cached work" if self._reused else ""))
        say(f"{self.label}: {', '.join(figures)}{self._displaced}")

    def failed(self, error: Exception) -> None:
        kind = "" if isinstance(error, UserError | RunError) else f"{type(error).__name__}: "
        say(scrub(f"{self.label} failed: {kind}{error}"), "red", stderr=True)


class _JobWithProgress(TerminalProgress, _JobLine):
    _depth = 1  # a line for each finished task would bury the jobs' own


def short(path: Path | None) -> str:
    return os.path.relpath(path) if path and path.is_relative_to(Path.cwd()) else str(path)


def show_data(study: Study) -> None:
    plan = study.plan
    table, task = plan.table, plan.table.task
    groups = f" in {counted(plan.n_groups, 'group')}" if plan.n_groups else ""
    size = f"{counted(plan.n_rows, 'row')}{groups}, {counted(table.n_features, 'feature')}"
    say(f"{study.name}: {size}, predicting '{study.target}'", "bold")
    say(
        f"Task: {task.describe()} (change with data.task{'' if task.positive_label is None else ', data.positive'})"
    )
    say(f"Model: {plan.model.name if plan.trees is None else 'auto'}. Metric: {plan.metric.name}.")
    for note in [*study.notes, *plan.notes]:
        say(f"Note: {note}")


def show_findings(findings: list[dict[str, Any]]) -> None:
    if findings:
        heading("Findings")
        show_table(None, [("!", finding["message"]) for finding in findings])


def show_notes(notes: list[str]) -> None:
    if notes:
        heading("Notes")
        show_table(None, [("-", note) for note in notes])


def _show_funnel(result: Outcome) -> None:
    if result.stages:
        heading("Stages")
    rows = [
        (
            s["label"],
            s["method"],
            f"{s['n_in']:,}",
            "->",
            f"{s['n_out']:,}",
            duration(s["seconds"]),
            _engine(s),
        )
        for s in result.stages
    ]
    show_table(None, rows, right=(2, 4, 5))


def _engine(stage: dict[str, Any]) -> str:
    if stage.get("engine_reason"):
        return f"{stage['engine']} scorer: {stage['engine_reason']}"
    return f"{stage['engine']} scorer" if stage["engine"] else ""


def _show_subset(result: Outcome) -> None:
    cost = "" if result.cost is None else f", at a cost of {result.cost:g}"
    heading(f"Selected {len(result.selected):,} of {counted(result.n_features, 'feature')}{cost}")
    chosen = result.features[result.features["selected"]].sort_values(
        "importance", ascending=False, kind="stable"
    )
    if result.score is None:
        show_table(None, [(name,) for name in chosen["feature"][:_MAX_FEATURES]])
    else:
        _show_evidence(chosen[:_MAX_FEATURES], wording.has_folds(result))
    if len(chosen) > _MAX_FEATURES:
        say(f"  and {len(chosen) - _MAX_FEATURES:,} more, listed in features.csv")


def _show_evidence(features: pd.DataFrame, has_folds: bool) -> None:
    columns = {"feature": features["feature"], "importance": measured_importance(features).map(number)}
    if has_folds:
        columns["of folds"] = features["selection_frequency"].map("{:.0%}".format)
    columns["reliance p"] = measured_importance(features, "p_adjusted").map(wording.probability)
    if "association_p_adjusted" in features:
        columns["association p"] = features["association_p_adjusted"].map(wording.probability)
    show_table(list(columns), zip(*columns.values(), strict=True), right=range(1, len(columns)))
    if len(features):
        say(
            "  Reliance p, adjusted over all features, asks if the model needs a feature given the others.",
            "dim",
        )
        say("  It is not a test of association with the target.", "dim")
    if "corrects" in features:
        for row in features.dropna(subset="corrects").itertuples():
            say(f"  '{row.feature}' helps only by correcting '{row.corrects}'.")


def _show_scores(result: Outcome) -> None:
    if result.score is None:
        say("\nNo score: nothing was held out. Set evaluation.folds or evaluation.holdout.")
        return
    heading(f"Score: {result.metric}, on {result.design}")
    rows = [("selection", number(result.score), _interval(result.score_ci, number))]
    for name, score in result.baselines.items():
        gain = result.gains[name]
        rows.append((name, number(score), f"gain {_signed(gain['mean'])} {_interval(gain['ci'], _signed)}"))
    if wording.has_separate_holdout(result):
        others = ", ".join(f"{name} {number(score)}" for name, score in result.holdout_baselines.items())
        details = filter(None, [_interval(result.holdout_ci, number), others])
        rows.append(("holdout", number(result.holdout_score), " ".join(details)))
    for name, found in result.validation.items():
        others = ", ".join(f"{baseline} {number(score)}" for baseline, score in found["baselines"].items())
        details = filter(
            None, [_interval(found["ci"], number), others, f"({counted(found['n_rows'], 'row')})"]
        )
        rows.append((f"  {name}", number(found["score"]), " ".join(details)))
    show_table(None, rows, right=(1,))
    if result.tuned:
        say(f"  Tuned: {', '.join(f'{key} = {value}' for key, value in result.tuned.items())}")
    if result.stability is not None:
        say(f"  {wording.stability_sentence(result)}")


def _show_sizes(result: Outcome) -> None:
    if result.sizes is None or result.score is None or len(result.sizes) < 2:
        return
    heading("Score by number of features")
    selected = result.sizes["features"].map(set) == set(result.selected)
    shown = result.sizes[result.sizes["k"].isin([*_SHOWN_SIZES, result.sizes["k"].max()]) | selected]
    rows = [
        (f"{row.k:,}", number(row.score), _interval([row.score_low, row.score_high], number))
        for row in shown.itertuples()
    ]
    show_table(None, rows, right=(0, 1))
    say("  sizes.csv has more sizes and their subsets; fspipe apply --k keeps one of them.", "dim")


def _signed(value: float) -> str:
    return f"+{number(value)}" if value > 0 else number(value)


def _interval(ends: list[float] | None, show: Callable[[float], str]) -> str:
    return f"(95% interval {show(ends[0])} to {show(ends[1])})" if ends else ""


def show_comparison(comparison: Comparison) -> None:
    heading("Comparison")
    cells = comparison_cells(comparison)
    show_wide_table(list(cells.columns), cells.to_numpy().tolist())
    for sentence in comparison_sentences(comparison):
        say(sentence)
    show_findings([{"message": message} for message in named_findings(comparison)[0]])
