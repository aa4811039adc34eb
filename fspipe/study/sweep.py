"""A sweep: one parent run, its jobs as children, and their comparison."""

import traceback
from dataclasses import dataclass
from pathlib import Path

from fspipe.config.app import Application, Slot
from fspipe.config.source import Job, Source
from fspipe.core.errors import RunError, UserError
from fspipe.evaluation.comparison import Comparison, compare
from fspipe.evaluation.result import Result
from fspipe.report.comparison import render_comparison
from fspipe.study.prepare import prepare
from fspipe.study.single import run_job
from fspipe.study.watcher import Watcher
from fspipe.tracking.credentials import scrub
from fspipe.tracking.folder import SWEEP, read_run, write_json
from fspipe.tracking.log import TrackedRun
from fspipe.tracking.lookup import finished_jobs
from fspipe.tracking.sheets import write_sheet
from fspipe.tracking.store import Store

ERROR = "error.txt"


class SweepError(RunError):
    """Some jobs of a sweep failed. ``results`` has the others."""

    def __init__(self, message: str, results: list[Result]) -> None:
        super().__init__(message)
        self.results = results


@dataclass
class _SweepTask:
    """Sent to wherever the launcher runs a job. It never raises, so that one job cannot stop the others."""

    source: Source
    runs: Path
    parent: TrackedRun
    watcher: Watcher

    def __call__(self, slot: Slot) -> float | None:
        label = " ".join(text for text in slot.overrides if text not in self.source.overrides) or "base"
        watcher = self.watcher.for_job(slot.number or 0, label, slot.cores is None)
        try:
            job = self.source.job(slot.overrides)
            return run_job(job, slot.folder, self.runs, watcher, self.parent, label, slot.cores).score
        except Exception as error:
            text = str(error) if isinstance(error, UserError) else traceback.format_exc()
            (slot.folder / ERROR).write_text(scrub(text) + "\n", encoding="utf-8")
            watcher.failed(error)
            return None


def run_sweep(app: Application, runs: Path, watcher: Watcher) -> list[Result]:
    planned = app.planned_jobs()
    jobs, invalid = _validated(app.source, planned or [app.fixed_overrides()])
    name, tracking = _experiment_name(jobs), jobs[0].settings.tracking
    watcher.sweeping(len(planned) if planned else None, invalid)
    store, folder = Store.at(tracking.uri, runs), app.folder
    experiment = store.experiment_id(tracking.experiment or name)
    command = app.source.command(["-m", *app.source.overrides])
    parent = TrackedRun.start(store, experiment, f"sweep {folder.name}", {"command": command})
    with parent.ending():
        folder.mkdir(parents=True, exist_ok=True)
        write_json({"run_id": parent.run_id, "command": command}, folder / SWEEP)
        app.launch(_SweepTask(app.source, runs, parent, watcher))
        results = [read_run(job) for job in finished_jobs(folder)]
        failures = sorted(folder.glob(f"*/{ERROR}"))
        if results:
            comparison = compare(results)
            watcher.compared(comparison, folder)
            _log_comparison(comparison, folder, parent, {"n_jobs": len(results), "n_failed": len(failures)})
        if failures:
            numbers = ", ".join(path.parent.name for path in failures)
            raise SweepError(
                f"Failed jobs: {numbers}. Each has its message in {folder / '<job>' / ERROR}.", results
            )
        parent.end("FINISHED")
    return results


def _validated(source: Source, planned: list[list[str]]) -> tuple[list[Job], dict[int, str]]:
    """The valid jobs, and the mistakes of the others. If all are wrong, nothing starts."""
    jobs, invalid = [], {}
    for number, overrides in enumerate(planned):
        try:
            jobs.append(source.job(overrides))
        except UserError as error:
            invalid[number] = str(error)
    if not jobs:
        raise UserError(invalid[0])
    return jobs, invalid


def _experiment_name(jobs: list[Job]) -> str:
    """Reads the data, so that a mistake in every job, such as a misspelt target, gets one message."""
    tables, errors = {(job.settings.data.name, job.settings.data.path) for job in jobs}, []
    for job in jobs:
        try:
            name = prepare(job, Watcher()).name
        except UserError as error:
            errors.append(error)
        else:
            return name if len(tables) == 1 else "sweeps"
    raise errors[0]


def _log_comparison(comparison: Comparison, folder: Path, parent: TrackedRun, counts: dict[str, int]) -> None:
    files = [folder / "comparison.csv", folder / "comparison.html"]
    for path in files:
        write_comparison(comparison, path)
    figures = counts | {"corrected_best_score": comparison.corrected_best_score}
    parent.log({}, [(key, value, 0) for key, value in figures.items() if value is not None])
    parent.log_files(files)


def write_comparison(comparison: Comparison, path: Path) -> None:
    """As CSV or as HTML, by the file's extension."""
    if path.suffix == ".csv":
        write_sheet(comparison.table, path)
    else:
        path.write_text(render_comparison(comparison), encoding="utf-8")
