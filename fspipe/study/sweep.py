"""A sweep: one parent run, its jobs as children, and their comparison."""

import random
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numba
import pyarrow
from threadpoolctl import threadpool_limits

from fspipe.config.app import Application, Slot
from fspipe.config.source import Job, Source
from fspipe.evaluation.comparison.compare import Comparison, compare
from fspipe.evaluation.comparison.differences import FAILED_OVERRIDES, overrides_of_failed
from fspipe.evaluation.outcome import Outcome
from fspipe.report.comparison import render_comparison
from fspipe.report.page import render_report
from fspipe.runtime.errors import RunError, UserError, listing
from fspipe.runtime.names import natural_key
from fspipe.study.description import describe
from fspipe.study.faults import interruptible, writing_to
from fspipe.study.prepare import Reader, prepare
from fspipe.study.single import not_started, not_uploaded, run_job
from fspipe.study.watcher import Watcher
from fspipe.tracking.credentials import scrub
from fspipe.tracking.experiments import chosen_experiment
from fspipe.tracking.folder import SUMMARY, SWEEP, read_run, write_json
from fspipe.tracking.log import Ticket, TrackedRun, status_after
from fspipe.tracking.lookup import finished_jobs
from fspipe.tracking.records import shared_parameters
from fspipe.tracking.sheets import write_sheet
from fspipe.tracking.store import Store, TrackingError
from fspipe.tracking.upload import upload

ERROR = "error.txt"  # never uploaded, or shown in the comparison: a message may quote cells
_CHECKED_JOBS = 100  # before a sweep starts; any others are checked as they run


class SweepError(RunError):
    """Some jobs of a sweep failed, or were not uploaded. ``results`` has those that finished."""

    def __init__(self, message: str, results: list[Outcome]) -> None:
        super().__init__(message)
        self.results = results


@dataclass
class _SweepTask:
    """Sent to wherever the launcher runs a job. It never raises, so that one job cannot stop the others."""

    source: Source
    runs: Path
    parent: TrackedRun
    watcher: Watcher
    reader: Reader = field(default_factory=Reader)

    def __call__(self, slot: Slot) -> float | None:
        label = " ".join(slot.varied) or "base"
        # The values come first, since the UI cuts a name short. The number is the comparison's.
        values = ", ".join(text.partition("=")[2] for text in slot.varied) or "base"
        name = f"{values} #{slot.number}"
        watcher = self.watcher.for_job(slot.number or 0, label, slot.cores is None)
        try:
            with interruptible(), _threads(slot.cores):
                (slot.folder / ERROR).unlink(missing_ok=True)
                job = self.source.job(slot.overrides, slot.config)
                return run_job(
                    job, slot.folder, self.runs, watcher, self.parent, name, slot.cores, self.reader
                ).score
        except Exception as error:
            text = str(error) if isinstance(error, UserError | RunError) else traceback.format_exc()
            with suppress(OSError):  # a full disk may be why it failed
                (slot.folder / ERROR).write_text(scrub(text).rstrip() + "\n", encoding="utf-8")
                (slot.folder / FAILED_OVERRIDES).write_text(scrub(label) + "\n", encoding="utf-8")
            watcher.failed(error)
            return None


@contextmanager
def _threads(cores: int | None) -> Iterator[None]:
    """Hold BLAS, OpenMP, Numba and Arrow to a job's share of the cores."""
    if cores is None:
        yield
        return

    def allow(numbas: int, arrows: int) -> None:
        numba.set_num_threads(numbas)
        pyarrow.set_cpu_count(arrows)

    before = numba.get_num_threads(), pyarrow.cpu_count()
    allow(*(min(cores, count) for count in before))
    try:
        with threadpool_limits(cores):
            yield
    finally:
        allow(*before)


def run_sweep(app: Application, runs: Path, watcher: Watcher) -> list[Outcome]:
    folder, parent = app.folder, _start(app, runs, watcher)
    try:
        _record(folder, parent, None)
        stopped = _launch(app, _SweepTask(app.source, runs, parent, watcher))
        results = [read_run(job) for job in finished_jobs(folder)]
        failure = _failure(folder, stopped)
        comparison = _compare(results, folder, watcher) if results else None
        _record(folder, parent, "FAILED" if failure else "FINISHED", comparison)
    except BaseException as error:
        with suppress(RunError):
            _record(folder, parent, status_after(error))
        parent.abandon(status_after(error))
        raise
    try:
        parent.store.check()
        late = dict(upload(folder, runs, render_report, describe))
        results = [read_run(job) for job in finished_jobs(folder)] if len(late) > 1 else results
    except TrackingError as error:
        failure = f"{failure}\n{not_uploaded(error, folder)}".strip()
    if failure:
        raise SweepError(failure, results)
    return results


def _start(app: Application, runs: Path, watcher: Watcher) -> TrackedRun:
    if finished_jobs(app.folder):
        raise UserError(f"{app.folder} already holds finished jobs. Choose another hydra.sweep.dir.")
    planned = app.planned_jobs()
    jobs, invalid = _validated(app.source, app.known_jobs())
    name, tracking = _experiment_name(jobs), jobs[0].settings.tracking
    watcher.sweeping(len(planned) if planned else None, invalid)
    store, command = Store.at(tracking.uri, runs), app.source.command(["-m", *app.source.overrides])
    title = f"sweep {', '.join(app.swept_keys()) or app.folder.name}"
    try:
        store.check()
        experiment = tracking.experiment or chosen_experiment(store) or name
        return TrackedRun.start(store, Ticket.issue(store, title, experiment, command))
    except TrackingError as error:
        raise not_started(error) from None


def _launch(app: Application, task: _SweepTask) -> Exception | None:
    """Run the jobs. If the launcher itself gives up, as when a worker dies, what did finish still counts."""
    try:
        with interruptible():
            app.launch(task)
    except Exception as error:
        if isinstance(error, UserError) and not finished_jobs(app.folder):
            raise
        task.parent.abandon("FAILED", itself=False)
        return error
    return None


def _failure(folder: Path, stopped: Exception | None) -> str:
    lines = []
    failed = _unfinished_jobs(folder)
    if failed:
        lines.append(f"Failed jobs: {listing(failed)}. Each has its message in {folder / '<job>' / ERROR}.")
    if stopped:
        lines.append(f"The sweep stopped early: {type(stopped).__name__}: {scrub(str(stopped)).strip()}")
    return "\n".join(lines)


def _unfinished_jobs(folder: Path) -> list[str]:
    failed = {path.parent for path in folder.rglob(ERROR)}
    ended = {place for path in [*folder.rglob(SUMMARY), *folder.rglob(ERROR)] for place in path.parents}
    # A job that met a full disk could not even write its message.
    failed |= {job for job in folder.iterdir() if job.name.isdecimal()} - ended
    return sorted((job.relative_to(folder).as_posix() for job in failed), key=natural_key)


def _validated(source: Source, planned: list[list[str]]) -> tuple[list[Job], dict[int, str]]:
    """The valid jobs, and the mistakes of the others. If all are wrong, nothing starts."""
    jobs, invalid = [], {}
    sample = random.Random(0).sample(range(1, len(planned)), min(len(planned), _CHECKED_JOBS) - 1)
    for number in [0, *sorted(sample)]:
        try:
            jobs.append(source.job(planned[number]))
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


def _compare(results: list[Outcome], folder: Path, watcher: Watcher) -> Comparison:
    failed = {job: overrides_of_failed(folder / job) for job in _unfinished_jobs(folder)}
    comparison = compare(results, failed=failed)
    with writing_to(folder):
        for name in ("comparison.csv", "comparison.html"):
            write_comparison(comparison, folder / name)
    watcher.compared(comparison, folder)
    return comparison


def _record(
    folder: Path, parent: TrackedRun, status: str | None, comparison: Comparison | None = None
) -> None:
    """Write sweep.json, which has all that the parent run logs. Its status is null until the sweep is over."""
    results = comparison.results if comparison else {}
    metrics: dict[str, Any] = {"n_finished": len(results), "n_failed": len(_unfinished_jobs(folder))}
    tags = {}
    if comparison and comparison.best:
        best = results[comparison.best]
        metrics |= {"best_score": best.score, "corrected_best_score": comparison.corrected_best_score}
        picked = {"best": best, "recommended": results.get(comparison.recommended or "")}
        tags = {key: Ticket.of(job.folder).name for key, job in picked.items() if job and job.folder}
    record = {
        "run_id": parent.run_id,
        "status": status,
        "params": shared_parameters(list(results.values())) if results else {},
        "metrics": {key: value for key, value in metrics.items() if value is not None and comparison},
        "tags": tags,
        "tracking": asdict(parent.ticket),
    }
    with writing_to(folder):
        write_json(record, folder / SWEEP)


def write_comparison(comparison: Comparison, path: Path) -> None:
    """As CSV or as HTML, by the file's extension."""
    if path.suffix == ".csv":
        write_sheet(comparison.table, path)
    else:
        path.write_text(render_comparison(comparison, path.parent), encoding="utf-8")
