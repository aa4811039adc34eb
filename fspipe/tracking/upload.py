"""Giving a store the finished folders that it lacks, each once. A run's own upload takes this path too."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fspipe.evaluation.outcome import Outcome
from fspipe.runtime.errors import UserError
from fspipe.tracking import records
from fspipe.tracking.folder import (
    MODEL,
    PREDICTIONS,
    RUN_FILES,
    SUMMARY,
    SWEEP,
    SWEEP_FILES,
    partial_file,
    read_json,
    read_run,
    write_json,
)
from fspipe.tracking.log import PARENT_TAG, Ticket, TrackedRun
from fspipe.tracking.lookup import finished_jobs, sweep_of
from fspipe.tracking.model import log_model
from fspipe.tracking.sharing import Renderer, write_shareable
from fspipe.tracking.store import Store

Describer = Callable[
    [Outcome], dict[str, str]
]  # gives the verdict's tags, whose wording lives above this package


def store_of(folder: Path, runs: Path, uri: str | None = None) -> Store:
    """Where a run or sweep goes: ``uri``, or else the store that it was meant for."""
    return Store.at(uri or Ticket.of(folder).uri, runs)


def foreign_stores(folder: Path, runs: Path) -> list[str]:
    """The stores that uploading a folder would use only because someone else named them in it."""
    sweep, jobs = _sweep_and_jobs(folder)
    tickets = [Ticket.of(place) for place in (sweep, *jobs) if place]
    stores = {Store.at(ticket.uri, runs) for ticket in tickets if ticket.names_foreign_store}
    return sorted(store.uri for store in stores - {Store.at(None, runs)})


def _sweep_and_jobs(folder: Path) -> tuple[Path | None, list[Path]]:
    return (folder, finished_jobs(folder)) if (folder / SWEEP).exists() else (sweep_of(folder), [folder])


def upload(
    folder: Path, runs: Path, render: Renderer, describe: Describer, uri: str | None = None
) -> Iterator[tuple[Path, str]]:
    """Upload a run, or a sweep and its jobs, and give each folder that the store lacked with its run id."""
    sweep, jobs = _sweep_and_jobs(folder)
    parent = None
    if sweep:
        parent, is_new = _open(sweep / SWEEP, store_of(sweep, runs, uri))
        if _upload_sweep(sweep, parent, is_new):
            yield sweep, parent.run_id
    for job in jobs:
        run = upload_run(job, store_of(job, runs, uri), render, describe, parent)
        if not run.uploaded:
            yield job, run.run_id


def upload_run(
    folder: Path, store: Store, render: Renderer, describe: Describer, parent: TrackedRun | None = None
) -> TrackedRun:
    run, _ = _open(folder / SUMMARY, store, parent)
    if run.uploaded:
        return run
    result = read_run(folder)
    tags = {"selected": records.selected_tag(result.selected)} | describe(result)
    if parent and parent.store == store:
        tags[PARENT_TAG] = parent.run_id
    run.log(records.parameters(result.config), records.metrics(result), tags)
    names = [*RUN_FILES, PREDICTIONS] if result.config["tracking"]["predictions"] else RUN_FILES
    with TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        write_shareable(result, folder, scratch, render)
        run.log_files([(scratch if (scratch / name).exists() else folder) / name for name in names])
    run.log_input(_dataset_input(result))
    if result.config["tracking"]["model"] and (folder / MODEL).is_dir():
        log_model(run, folder / MODEL)
    run.close("FINISHED", (folder / SUMMARY).stat().st_mtime)
    return run


def _upload_sweep(folder: Path, run: TrackedRun, is_new: bool) -> bool:
    record = read_json(folder / SWEEP)
    if run.uploaded:
        return False
    if record["status"] is None:  # still running, or killed outright; in the first case it will end itself
        if is_new:
            run.abandon("KILLED")
        return is_new
    run.log(record["params"], [(key, value, 0) for key, value in record["metrics"].items()], record["tags"])
    run.log_files([folder / name for name in SWEEP_FILES])
    run.close(record["status"], (folder / SWEEP).stat().st_mtime)
    return True


def _open(marker: Path, store: Store, parent: TrackedRun | None = None) -> tuple[TrackedRun, bool]:
    """The folder's run in this store, and whether it had to be started. The folder takes its id."""
    _refuse_links(marker)
    record = read_json(marker)
    ticket = Ticket(**record["tracking"])
    found = TrackedRun.find(store, ticket, record["run_id"])
    run = found or TrackedRun.start(store, ticket, parent)
    if not run.uploaded and record["run_id"] != run.run_id:
        with suppress(OSError):  # a read-only folder can still be uploaded
            before = marker.stat()  # its time says which run was the last
            write_json(record | {"run_id": run.run_id}, marker)
            os.utime(marker, ns=(before.st_atime_ns, before.st_mtime_ns))
    return run, found is None


def _refuse_links(marker: Path) -> None:
    """A link in someone else's folder could have any of the user's files uploaded or overwritten."""
    folder = marker.parent
    for name in (*RUN_FILES, *SWEEP_FILES, PREDICTIONS, MODEL, partial_file(marker).name):
        for path in (folder / name, *(folder / name).rglob("*")):
            if path.is_symlink():
                raise UserError(
                    f"{path} is a link, so the run is not uploaded. Remove it, or copy its file there."
                )


def _dataset_input(result: Outcome) -> Any:
    from mlflow.entities import Dataset, DatasetInput, InputTag

    path = result.config["data"]["path"]
    dataset = Dataset(
        name=str(result.name)[:500],
        digest=str(result.data_digest)[:36],
        source_type="local" if path else "code",
        source=json.dumps({"uri": path} if path else {"tags": {}}),
        profile=json.dumps({"num_rows": result.n_rows, "num_features": result.n_features}),
    )
    return DatasetInput(dataset, [InputTag("mlflow.data.context", "selection")])
