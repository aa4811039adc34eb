"""One MLflow run, from its start to its end."""

import getpass
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from uuid import uuid4

from fspipe.runtime.errors import UserError
from fspipe.tracking import locks
from fspipe.tracking.environment import active_run_id
from fspipe.tracking.experiments import experiment_id
from fspipe.tracking.folder import SUMMARY, SWEEP, read_json
from fspipe.tracking.records import LONGEST_TAG
from fspipe.tracking.store import Store, TrackingError, find_run, search_runs
from fspipe.tracking.trust import is_own, remember

PARENT_TAG = "mlflow.parentRunId"
_KEY_TAG, _UPLOADED_TAG = "fspipe.key", "fspipe.uploaded"
_RUNNING = "attributes.status = 'RUNNING'"


@dataclass(frozen=True)
class Ticket:
    """How a run or a sweep appears in MLflow. Its folder keeps this, so that any store can be given it later."""

    name: str
    experiment: str
    command: str
    uri: str | None  # None for the store under runs/, which may move
    key: str = field(default_factory=lambda: uuid4().hex)  # unlike a run id, the same in every store
    started: int = field(default_factory=lambda: int(time.time() * 1000))
    sweep: str | None = None  # of a job: its sweep's key
    caller: str | None = (
        None  # the id of the user's own run that was active, which is the parent in its store
    )

    def __post_init__(self) -> None:
        if not re.fullmatch("[0-9a-f]{32}", str(self.key)):  # it goes into searches and a file's name
            raise UserError(f"The run {self.name!r} has a damaged key. Run the study again.")

    @classmethod
    def issue(
        cls, store: Store, name: str, experiment: str, command: str, sweep: str | None = None
    ) -> "Ticket":
        uri, caller = None if store.is_default else store.uri, None if sweep else active_run_id()
        ticket = cls(name[:250], experiment, command, uri, sweep=sweep, caller=caller)
        if ticket.uri:
            remember([ticket.key, ticket.uri])
        return ticket

    @property
    def names_foreign_store(self) -> bool:
        """Whether its store was someone else's choice."""
        return bool(self.uri) and not is_own([self.key, self.uri])

    @classmethod
    def of(cls, folder: Path) -> "Ticket":
        """That of a finished run, or of a sweep."""
        return cls(**read_json(folder / (SWEEP if (folder / SWEEP).exists() else SUMMARY))["tracking"])


@dataclass(frozen=True)
class TrackedRun:
    store: Store
    ticket: Ticket
    experiment_id: str
    run_id: str
    uploaded: bool = False  # whether it already had all of its folder when it was found

    @classmethod
    def start(cls, store: Store, ticket: Ticket, parent: "TrackedRun | None" = None) -> "TrackedRun":
        if parent is None:
            mark_killed(store)
        experiment = experiment_id(store, ticket.experiment)
        tags = {"command": ticket.command[:LONGEST_TAG], "mlflow.source.name": "fspipe"}
        tags[_KEY_TAG] = ticket.key
        with suppress(KeyError, OSError):  # a container's user may have no name
            tags["mlflow.user"] = getpass.getuser()
        with store.client() as client:
            if parent and parent.store == store:
                tags[PARENT_TAG] = parent.run_id
            elif ticket.caller and find_run(client, ticket.caller):
                tags[PARENT_TAG] = ticket.caller
            locks.hold(store, ticket.key)
            run = client.create_run(experiment, ticket.started, tags, ticket.name)
        return cls(store, ticket, experiment, run.info.run_id)

    @classmethod
    def find(cls, store: Store, ticket: Ticket, run_id: str | None) -> "TrackedRun | None":
        """The run that has this folder, or can take it. One that was uploaded and then deleted counts."""
        with store.client() as client:
            for run in _candidates(client, ticket, run_id):
                uploaded = _UPLOADED_TAG in run.data.tags
                if uploaded or run.info.lifecycle_stage == "active":
                    return cls(store, ticket, run.info.experiment_id, run.info.run_id, uploaded)
        return None

    @contextmanager
    def ending(self) -> Iterator[None]:
        """Marks the run FAILED or KILLED if the block does not complete."""
        try:
            yield
        except BaseException as error:
            self.abandon(status_after(error))
            raise

    def abandon(self, status: str, itself: bool = True) -> None:
        """End the children that are still running, and the run. This never fails, and never takes long."""

        def end(client: Any) -> None:
            if itself:
                client.set_terminated(self.run_id, status)
                locks.release(self.store, self.ticket.key, ended=True)
            for child in search_runs(client, f"tags.`{PARENT_TAG}` = '{self.run_id}' AND {_RUNNING}"):
                client.set_terminated(child.info.run_id, status)

        with suppress(TrackingError), self.store.client() as client:
            self.store.promptly(lambda: end(client))
        if itself:
            locks.release(self.store, self.ticket.key, ended=False)

    def close(self, status: str, ended: float) -> None:
        """End a run that has all of its folder."""
        with self.store.client() as client:
            client.set_terminated(self.run_id, status, int(ended * 1000))
            client.set_tag(self.run_id, _UPLOADED_TAG, "true")
        locks.release(self.store, self.ticket.key, ended=True)

    def log(
        self,
        params: Mapping[str, str],
        metrics: Sequence[tuple[str, float, int]] = (),
        tags: Mapping[str, str] | None = None,
    ) -> None:
        """Logging the same again adds nothing, since every metric carries the run's start as its time."""
        with self.store.client() as client:
            from mlflow.entities import Metric, Param, RunTag

            client.log_batch(
                self.run_id,
                [Metric(key, value, self.ticket.started, step) for key, value, step in metrics],
                [Param(key, value) for key, value in params.items()],
                [RunTag(key, value[:LONGEST_TAG]) for key, value in (tags or {}).items()],
                synchronous=True,
            )

    def log_input(self, dataset: Any) -> None:
        """Runs share a dataset's row, which MLflow looks for and then inserts."""
        from mlflow.exceptions import MlflowException

        with self.store.client() as client:
            try:
                client.log_inputs(self.run_id, [dataset])
            except MlflowException:  # another process may have inserted it in between; now it is found
                client.log_inputs(self.run_id, [dataset])

    def log_files(self, paths: Sequence[Path]) -> None:
        """Those of the files and folders that exist."""
        with self.store.client() as client:
            for path in paths:
                if path.exists():
                    client.log_artifact(self.run_id, str(path))


def mark_killed(store: Store) -> None:
    """End the runs that were started from this folder and then killed outright. A failure is left for next time."""
    for key in locks.orphans(store):
        with suppress(TrackingError), store.client() as client:
            for run in search_runs(client, f"tags.`{_KEY_TAG}` = '{key}' AND {_RUNNING}"):
                client.set_terminated(run.info.run_id, "KILLED")
            locks.release(store, key, ended=True)


def status_after(error: BaseException) -> str:
    return "FAILED" if isinstance(error, Exception) else "KILLED"


def _candidates(client: Any, ticket: Ticket, run_id: str | None) -> Iterator[Any]:
    by_id = find_run(client, run_id)  # much quicker than a search of every experiment
    if by_id:
        yield by_id
    yield from search_runs(client, f"tags.`{_KEY_TAG}` = '{ticket.key}'", deleted_too=True)
