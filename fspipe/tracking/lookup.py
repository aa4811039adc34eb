"""Finding stored runs: ``last``, a folder, or the start of an MLflow run id."""

import hashlib
import os
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fspipe.evaluation.outcome import Outcome
from fspipe.runtime.errors import UserError, listing
from fspipe.runtime.names import natural_key
from fspipe.tracking.folder import SUMMARY, SWEEP, read_json, read_run, runs_folder
from fspipe.tracking.log import PARENT_TAG
from fspipe.tracking.store import Store, find_run, search_runs

_ELSEWHERE = ".elsewhere"  # under runs/: a file with the path of each folder that is not in the usual place


def load(run: str | Path = "last", *, uri: str | None = None) -> Outcome:
    """A stored run: ``last``, its folder, or its MLflow run id or a unique start of it.

    An id that no run made here has is fetched from ``uri``, or else from ``MLFLOW_TRACKING_URI``.
    """
    found = load_all(run, uri=uri)
    if len(found) > 1:
        example = found[0].folder or found[0].run_id
        raise UserError(f"'{run}' is a sweep of {len(found)} runs. Name one of them, such as {example}.")
    return found[0]


def load_all(run: str | Path, *, uri: str | None = None) -> list[Outcome]:
    """As ``load``, but a sweep gives all its finished jobs."""
    folder = local_folder(run)
    if folder is None:
        return _download(str(run), Store.at(uri, runs_folder()))
    return [read_run(job) for job in finished_jobs(folder) or [folder]]


def local_folder(run: str | Path) -> Path | None:
    """The folder of a run or sweep, or None for an id that no run made here has."""
    if run == "last":
        return latest(SUMMARY)
    return Path(run) if Path(run).is_dir() else _folder_with_id(str(run))


def finished_jobs(folder: Path) -> list[Path]:
    """The finished runs directly under a folder and, of a sweep, its jobs at any depth, in order of their paths."""
    if (folder / SWEEP).exists():
        found = [path.parent for path in folder.glob(f"*/**/{SUMMARY}") if sweep_of(path.parent) == folder]
    else:
        found = [path.parent for path in folder.glob(f"*/{SUMMARY}")]
    return sorted(found, key=lambda job: natural_key(job.as_posix()))


def sweep_of(job: Path) -> Path | None:
    """The folder of the sweep that a finished run is a job of."""
    ticket = _ticket(job / SUMMARY)
    if "sweep" not in ticket:  # as fspipe 0.1.0 wrote it
        return job.parent if (job.parent / SWEEP).exists() else None
    is_uploaded_copy = job.name == "artifacts"
    return None if is_uploaded_copy else _sweep_above(job, ticket["sweep"])


def _sweep_above(job: Path, key: str | None) -> Path | None:
    return next((above for above in job.parents if key and _ticket(above / SWEEP).get("key") == key), None)


def _ticket(marker: Path) -> dict[str, Any]:
    try:
        return dict(read_json(marker)["tracking"])
    except (OSError, UserError, KeyError, TypeError, ValueError):  # absent, damaged, or not fspipe's
        return {}


def record_place(folder: Path, sweep: str | None, runs: Path) -> None:
    """Let ``marked`` find a run and the sweep with that key, wherever Hydra's settings have put them."""
    for place in filter(None, (folder, _sweep_above(folder, sweep))):
        if place.parent == runs or (place.parent.parent == runs and place.parent.name[0].isdigit()):
            continue
        # Relative within the project, which may move.
        path = os.fsencode(
            os.path.relpath(place, runs.parent) if place.is_relative_to(runs.parent) else place
        )
        (runs / _ELSEWHERE).mkdir(parents=True, exist_ok=True)
        (runs / _ELSEWHERE / hashlib.sha256(path).hexdigest()[:16]).write_bytes(path)


def marked(marker: str) -> list[Path]:
    """The ``marker`` files of the runs or sweeps that were made from the working directory."""
    runs = runs_folder()
    elsewhere = [
        runs.parent / os.fsdecode(file.read_bytes()) / marker for file in runs.glob(f"{_ELSEWHERE}/*")
    ]
    return [*runs.glob(f"*/{marker}"), *runs.glob(f"[0-9]*/*/{marker}"), *filter(os.path.isfile, elsewhere)]


def latest(marker: str) -> Path:
    """The folder of the run (SUMMARY) or sweep (SWEEP) that finished last."""
    found = marked(marker)
    if not found:
        what = "sweep" if marker == SWEEP else "finished run"
        raise UserError(
            f"There is no {what} under {runs_folder()}. Name a folder or a run id, or run a study here."
        )
    return max(found, key=lambda path: (path.stat().st_mtime_ns, path)).parent


def _folder_with_id(prefix: str) -> Path | None:
    if not re.fullmatch("[0-9a-f]{1,32}", prefix):
        raise UserError(f"There is no run '{prefix}'. Give last, a run folder, or an MLflow run id.")
    ids = {}
    for path in marked(SUMMARY) + marked(SWEEP):
        with suppress(UserError):  # a damaged run must not hide the others
            ids[read_json(path).get("run_id") or ""] = path.parent
    matches = [run_id for run_id in ids if run_id.startswith(prefix)]
    return ids[_only(prefix, matches)] if matches else None


def _only(prefix: str, run_ids: list[str]) -> str:
    if len(run_ids) > 1:
        raise UserError(f"Several run ids start with '{prefix}': {listing(run_ids, 4)}. Type more of it.")
    return run_ids[0]


def _download(prefix: str, store: Store) -> list[Outcome]:
    missing = UserError(
        f"No run id starts with '{prefix}', here or in {store.uri}. For a server, give its URI."
    )
    if store.is_absent:
        raise missing
    store.check()
    with store.client() as client:
        exact = find_run(client, prefix) if len(prefix) == 32 else None
        runs = [exact] if exact else search_runs(client, f"attributes.run_id LIKE '{prefix}%'")
        if not runs:
            raise missing
        run_id = _only(prefix, [run.info.run_id for run in runs])
        children = search_runs(client, f"tags.`{PARENT_TAG}` = '{run_id}'")
        finished = [run for run in children or runs if run.info.status == "FINISHED"]
        if not finished:
            raise UserError(f"The run {run_id} did not finish, so it has no result.")
        return [_fetch(client, run.info.run_id) for run in finished]


def _fetch(client: Any, run_id: str) -> Outcome:
    with TemporaryDirectory() as scratch:
        folder = Path(client.download_artifacts(run_id, "", scratch))
        if not (folder / SUMMARY).exists():
            raise UserError(f"The run {run_id} has no {SUMMARY}: it is not fspipe's, or its files are gone.")
        return replace(read_run(folder), folder=None, run_id=run_id)
