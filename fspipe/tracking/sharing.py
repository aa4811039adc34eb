"""The files of a run that quote more of the table than MLflow may get, written again without it."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from fspipe.data.quoting import without_stored_quotes
from fspipe.evaluation.nested.coefficients import shareable_terms
from fspipe.evaluation.outcome import HELD_OUT, Outcome
from fspipe.tracking.folder import SHAREABLE, SUMMARY, read_json, write_json
from fspipe.tracking.sheets import write_sheet

Renderer = Callable[[Outcome], str]  # gives report.html, whose code lives above this package


def write_shareable(result: Outcome, folder: Path, scratch: Path, render: Renderer) -> None:
    """Write to ``scratch`` the files that are uploaded in place of those in the run's ``folder``."""
    if result.coefficients is not None:
        write_sheet(shareable_terms(result.coefficients), scratch / "coefficients.csv")
    if result.folds is not None and HELD_OUT in result.folds:
        write_sheet(result.folds.drop(columns=HELD_OUT), scratch / "folds.csv")
    summary = read_json(folder / SUMMARY)
    if summary.get(SHAREABLE):
        return
    reasons = result.features["reason"].map(without_stored_quotes, na_action="ignore")
    notes = [without_stored_quotes(note) for note in result.notes]
    result = replace(result, features=result.features.assign(reason=reasons), notes=notes)
    write_sheet(result.features, scratch / "features.csv")
    write_json(summary | {"notes": notes}, scratch / SUMMARY)
    (scratch / "report.html").write_text(render(result), encoding="utf-8")
