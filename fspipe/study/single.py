"""One tracked run."""

import logging
from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryFile

from fspipe.config.documents import to_yaml
from fspipe.config.reach import reach
from fspipe.config.source import Job
from fspipe.evaluation.nested.fold import Fit
from fspipe.evaluation.nested.study import run_plan
from fspipe.evaluation.outcome import Outcome
from fspipe.io.cells import missing_markers
from fspipe.report.page import figure_images, render_report
from fspipe.runtime.errors import UserError
from fspipe.study.description import describe
from fspipe.study.execution import executor_for
from fspipe.study.faults import interruptible, writing_to
from fspipe.study.prepare import Reader, Study, prepare
from fspipe.study.watcher import Watcher
from fspipe.tracking import records
from fspipe.tracking.environment import quiet_mlflow
from fspipe.tracking.experiments import chosen_experiment
from fspipe.tracking.folder import SUMMARY, write_run
from fspipe.tracking.log import Ticket, TrackedRun
from fspipe.tracking.lookup import record_place
from fspipe.tracking.model import save_model, save_pipeline
from fspipe.tracking.store import Store, TrackingError
from fspipe.tracking.trust import remember
from fspipe.tracking.upload import upload_run


def run_job(
    job: Job,
    folder: Path,
    runs: Path,
    watcher: Watcher,
    parent: TrackedRun | None = None,
    name: str | None = None,
    cores: int | None = None,
    reader: Reader | None = None,
) -> Outcome:
    """Check, compute, write the run folder and upload it.

    A job of a sweep carries on without its store, since the sweep tries again at its end.
    """
    if (folder / SUMMARY).exists():
        raise UserError(f"{folder} already holds a finished run. Choose another hydra.run.dir.")
    with writing_to(folder):
        TemporaryFile(dir=folder).close()
    study = prepare(job, watcher, cores, reader)
    watcher.planned(study)
    ticket, tracked = _start(job, study, name or folder.name, runs, parent)
    with tracked.ending() if tracked else nullcontext(), interruptible():
        with writing_to(runs):
            record_place(folder, ticket.sweep, runs)
        result = replace(
            _compute(job, study, folder, runs, watcher),
            run_id=tracked.run_id if tracked else None,
            folder=folder,
        )
        _write(result, folder, ticket)
        watcher.finished(result)
        return _upload(result, folder, tracked, parent) if tracked else result


def _start(
    job: Job, study: Study, name: str, runs: Path, parent: TrackedRun | None
) -> tuple[Ticket, TrackedRun | None]:
    tracking = job.settings.tracking
    store = parent.store if parent and not tracking.uri else Store.at(tracking.uri, runs)
    if parent:  # the UI nests a job under its sweep only within one experiment
        experiment = tracking.experiment or parent.ticket.experiment
        ticket = Ticket.issue(store, name, experiment, job.command, parent.ticket.key)
    try:
        store.check()
        if parent is None:
            experiment = tracking.experiment or chosen_experiment(store) or study.name
            ticket = Ticket.issue(store, name, experiment, job.command)
        tracked = TrackedRun.start(store, ticket, parent)
        with tracked.ending():
            tracked.log(records.parameters(study.config))
    except TrackingError as error:
        if parent is None:
            raise not_started(error) from None
        logging.getLogger("fspipe").warning("%s The job goes on without it.", error)
        return ticket, None
    return ticket, tracked


def _compute(job: Job, study: Study, folder: Path, runs: Path, watcher: Watcher) -> Outcome:
    def export(fit: Fit) -> None:
        save = save_model if job.settings.tracking.model else save_pipeline
        with writing_to(folder), quiet_mlflow():
            save(fit, folder, missing_markers(job.settings.data))

    with executor_for(study.plan, job.settings, runs) as executor:
        result = run_plan(
            study.plan,
            executor,
            lambda partial: watcher.scored(study.complete(partial)),
            export,
        )
    if study.plan.run.cache.reused:
        watcher.reused()
    return study.complete(result)


def _write(result: Outcome, folder: Path, ticket: Ticket) -> None:
    documents = {"config.yaml": to_yaml(result.config), "report.html": render_report(result)}
    with writing_to(folder):
        (folder / "figures").mkdir(parents=True, exist_ok=True)
        for name, image in figure_images(result).items():
            (folder / "figures" / name).write_bytes(image)
        write_run(result, folder, documents, asdict(ticket))
    if reach(result.config):
        remember(result.config)


def _upload(result: Outcome, folder: Path, tracked: TrackedRun, parent: TrackedRun | None) -> Outcome:
    try:
        tracked.store.check()
        return replace(
            result, run_id=upload_run(folder, tracked.store, render_report, describe, parent).run_id
        )
    except TrackingError as error:
        if parent is None:
            raise not_uploaded(error, folder) from None
        logging.getLogger("fspipe").warning("%s The job's folder is complete.", error)
        return result


def not_started(error: TrackingError) -> TrackingError:
    return TrackingError(f"{error} Nothing was computed. Check the store, or name another in tracking.uri.")


def not_uploaded(error: TrackingError, folder: Path) -> TrackingError:
    return TrackingError(f"{error}\nThe results are safe in {folder}. Upload them later with: fspipe sync")
