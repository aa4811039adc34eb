"""One tracked run."""

from dataclasses import replace
from pathlib import Path

from fspipe.config.documents import to_yaml
from fspipe.config.source import Job
from fspipe.core.errors import UserError
from fspipe.core.executor import Executor
from fspipe.evaluation.nested import run_plan
from fspipe.evaluation.result import Result
from fspipe.report.page import figure_images, render_report
from fspipe.study.prepare import prepare
from fspipe.study.watcher import Watcher
from fspipe.tracking import records
from fspipe.tracking.folder import SUMMARY, write_run
from fspipe.tracking.log import PARENT_TAG, TrackedRun
from fspipe.tracking.store import Store, TrackingError


def run_job(
    job: Job,
    folder: Path,
    runs: Path,
    watcher: Watcher,
    parent: TrackedRun | None = None,
    name: str | None = None,
    cores: int | None = None,
) -> Result:
    """Check, compute, write the run folder and log it."""
    if (folder / SUMMARY).exists():
        raise UserError(f"{folder} already holds a finished run. Choose another hydra.run.dir.")
    study = prepare(job, watcher, cores)
    watcher.planned(study)
    tracking, tags = job.settings.tracking, {"command": job.command}
    store = Store.at(tracking.uri, runs)
    if parent and parent.store == store:
        tags[PARENT_TAG] = parent.run_id
    # The UI nests a job under its sweep only within one experiment.
    inherit = parent and PARENT_TAG in tags and not tracking.experiment
    experiment = (
        parent.experiment_id if parent and inherit else store.experiment_id(tracking.experiment or study.name)
    )
    tracked = TrackedRun.start(store, experiment, name or folder.name, tags)
    with tracked.ending():
        tracked.log(records.parameters(study.config))
        executor = Executor(study.plan.run.n_jobs)
        result = run_plan(study.plan, executor, lambda partial: watcher.scored(study.complete(partial)))
        result = replace(study.complete(result), run_id=tracked.run_id, folder=folder)
        _write(result, folder)
        watcher.finished(result)
        try:
            tracked.log_result(result, folder)
        except TrackingError as error:
            raise TrackingError(
                f"{error}\nThe run is safe in {folder}. Upload it later with: fspipe sync"
            ) from None
    return result


def _write(result: Result, folder: Path) -> None:
    (folder / "figures").mkdir(parents=True, exist_ok=True)
    for name, image in figure_images(result).items():
        (folder / "figures" / name).write_bytes(image)
    write_run(result, folder, {"config.yaml": to_yaml(result.config), "report.html": render_report(result)})
