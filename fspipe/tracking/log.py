"""One MLflow run, from its start to its end."""

import getpass
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from uuid import uuid4

from fspipe.tracking.folder import SUMMARY, SWEEP, read_json
from fspipe.tracking.store import Store, TrackingError, experiment_ids
from fspipe.tracking.trust import is_own, remember

PARENT_TAG = "mlflow.parentRunId"
_KEY_TAG, _UPLOADED_TAG = "fspipe.key", "fspipe.uploaded"
_LONGEST_TAG = 5000


@dataclass(frozen=True)
class Ticket:
    """How a run or a sweep appears in MLflow. Its folder keeps this, so that any store can be given it later."""

    name: str
    experiment: str
    command: str
    uri: str | None  # None for the store under runs/, which may move
    key: str = field(default_factory=lambda: uuid4().hex)  # unlike a run id, the same in every store
    started: int = field(default_factory=lambda: int(time.time() * 1000))

    @classmethod
    def issue(cls, store: Store, name: str, experiment: str, command: str) -> "Ticket":
        ticket = cls(name[:250], experiment, command, None if store.is_default else store.uri)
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
        experiment = store.experiment_id(ticket.experiment)
        tags = {"command": ticket.command[:_LONGEST_TAG], "mlflow.source.name": "fspipe"}
        tags[_KEY_TAG] = ticket.key
        with suppress(KeyError, OSError):  # a container's user may have no name
            tags["mlflow.user"] = getpass.getuser()
        if parent and parent.store == store:
            tags[PARENT_TAG] = parent.run_id
        with store.client() as client:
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

        def end() -> None:
            with self.store.client() as client:
                running = f"tags.`{PARENT_TAG}` = '{self.run_id}' AND attributes.status = 'RUNNING'"
                if itself:
                    client.set_terminated(self.run_id, status)
                for child in client.search_runs(experiment_ids(client), running):
                    client.set_terminated(child.info.run_id, status)

        with suppress(TrackingError):
            self.store.promptly(end)

    def close(self, status: str, ended: float) -> None:
        """End a run that has all of its folder."""
        with self.store.client() as client:
            client.set_terminated(self.run_id, status, int(ended * 1000))
            client.set_tag(self.run_id, _UPLOADED_TAG, "true")

    def log(
        self,
        params: Mapping[str, str],
        metrics: Sequence[tuple[str, float, int]] = (),
        tags: Mapping[str, str] | None = None,
    ) -> None:
        """Logging the same again adds nothing, since every metric carries the run's start as its time."""
        from mlflow.entities import Metric, Param, RunTag

        with self.store.client() as client:
            client.log_batch(
                self.run_id,
                [Metric(key, value, self.ticket.started, step) for key, value, step in metrics],
                [Param(key, value) for key, value in params.items()],
                [RunTag(key, value[:_LONGEST_TAG]) for key, value in (tags or {}).items()],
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


def status_after(error: BaseException) -> str:
    return "FAILED" if isinstance(error, Exception) else "KILLED"


def _candidates(client: Any, ticket: Ticket, run_id: str | None) -> Iterator[Any]:
    from mlflow.entities import ViewType
    from mlflow.exceptions import MlflowException

    if run_id:  # much quicker than a search of every experiment
        try:
            yield client.get_run(run_id)
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
    everywhere = experiment_ids(client, deleted_too=True)
    yield from client.search_runs(everywhere, f"tags.`{_KEY_TAG}` = '{ticket.key}'", ViewType.ALL)
