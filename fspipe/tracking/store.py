"""Opening the MLflow store: SQLite under runs/ unless the user names another."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from threading import Thread
from typing import Any
from urllib.parse import unquote

from fspipe.runtime.errors import RunError, UserError
from fspipe.tracking import database
from fspipe.tracking.credentials import hide_password, reveal_password, scrub
from fspipe.tracking.database import sqlite_uri
from fspipe.tracking.environment import implied_uri, quiet_mlflow

DATABASE = "mlflow.db"
PATIENCE = 6.0  # seconds that a server gets to answer
_SQLITE, _DATABASE_SERVERS = "sqlite:///", ("postgresql", "mysql", "mssql")
_PAGE, _EXPERIMENTS_A_SEARCH = 1000, 100  # the most that Databricks allows
# MLflow's own retries outlast a rate limit, but would wait four minutes for a server that is down.
_FEW_RETRIES = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2", "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1"}


class TrackingError(RunError):
    """The tracking store could not be reached or written."""


@dataclass(frozen=True)
class Store:
    uri: str  # with its password masked
    runs: Path
    is_named: bool = field(default=True, compare=False)  # by the user, as opposed to found under runs/

    @classmethod
    def at(cls, uri: str | None, runs: Path) -> "Store":
        named = uri or os.environ.get("MLFLOW_TRACKING_URI")
        implied = None if named else implied_uri()
        if implied and not cls(implied, runs).is_absent:
            named = implied
        store = cls(hide_password(named or sqlite_uri(runs / DATABASE)), runs, bool(named))
        return replace(store, uri=sqlite_uri(store.file.absolute())) if store.file else store

    @property
    def file(self) -> Path | None:
        """The database, if it is SQLite."""
        plain = self.uri.startswith(_SQLITE) and "?" not in self.uri
        return Path(unquote(self.uri.removeprefix(_SQLITE))) if plain else None

    @property
    def is_default(self) -> bool:
        return self.file == self.runs / DATABASE

    @property
    def is_absent(self) -> bool:
        """Whether opening it would create it."""
        return self.file is not None and not database.exists(self.file)

    @property
    def is_served(self) -> bool:
        return not self.uri.startswith(("sqlite", *_DATABASE_SERVERS))

    @contextmanager
    def client(self) -> Iterator[Any]:
        """An MlflowClient. Whatever fails inside becomes a TrackingError that names this store."""
        with self._failures(), quiet_mlflow():
            if self.file:
                database.create(self.file, self.runs / "artifacts")
                if self.is_default:
                    database.relocate(self.file, self.runs / "artifacts")
                if not self.is_named:
                    database.require_local(self.file)
            yield _client(reveal_password(self.uri))

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except (UserError, TrackingError):
            raise
        except Exception as error:
            raise TrackingError(f"The tracking store {self.uri} failed: {_reason(error)}") from None

    def check(self) -> None:
        """Fail within seconds if a server does not answer."""
        if self.is_served:
            with self.client() as client:
                self.promptly(lambda: client.search_experiments(max_results=1))
        elif not self.file:
            from sqlalchemy import NullPool, create_engine

            with self._failures():  # MLflow would try for minutes
                engine = create_engine(reveal_password(self.uri), poolclass=NullPool)
                self.promptly(lambda: engine.connect().close())

    def promptly(self, action: Callable[[], object]) -> None:
        """Run ``action``, but give up on it if the store keeps it waiting."""
        outcome: Future[object] = Future()

        def attempt() -> None:
            try:
                outcome.set_result(action())
            except Exception as error:
                outcome.set_exception(error)

        with quiet_mlflow(**_FEW_RETRIES):
            Thread(target=attempt, daemon=True).start()
            if not wait([outcome], PATIENCE).done:
                raise TrackingError(f"The tracking store {self.uri} did not answer in {PATIENCE:g} seconds.")
        outcome.result()


def experiment_ids(client: Any, deleted_too: bool = False) -> list[str]:
    found = _pages(partial(client.search_experiments, _view(deleted_too)))
    return [experiment.experiment_id for experiment in found]


def search_runs(client: Any, condition: str, deleted_too: bool = False) -> list[Any]:
    """The matching runs of every experiment, oldest first."""
    searches = (
        partial(client.search_runs, ids, condition, _view(deleted_too))
        for ids in experiment_batches(client, deleted_too)
    )
    return sorted((run for search in searches for run in _pages(search)), key=lambda run: run.info.start_time)


def experiment_batches(client: Any, deleted_too: bool = False) -> list[list[str]]:
    """Every experiment's id, in lists that one search can take."""
    ids = experiment_ids(client, deleted_too)
    return [ids[start : start + _EXPERIMENTS_A_SEARCH] for start in range(0, len(ids), _EXPERIMENTS_A_SEARCH)]


def find_run(client: Any, run_id: str | None) -> Any:
    """The run with this id, or None."""
    from mlflow.exceptions import MlflowException

    try:
        return client.get_run(run_id) if run_id else None
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return None


def _view(deleted_too: bool) -> int:
    from mlflow.entities import ViewType

    return ViewType.ALL if deleted_too else ViewType.ACTIVE_ONLY


def _pages(search: Callable[..., Any]) -> Iterator[Any]:
    page = search(max_results=_PAGE)
    yield from page
    while page.token:
        page = search(max_results=_PAGE, page_token=page.token)
        yield from page


@cache
def _client(uri: str) -> Any:
    from mlflow import MlflowClient

    return MlflowClient(uri)


def _root_cause(error: BaseException) -> BaseException:
    below = error.__cause__ or error.__context__
    return error if below is None else _root_cause(below)


def _reason(error: BaseException) -> str:
    """The system's own words, such as 'Connection refused', where they are at the bottom of the error."""
    root = _root_cause(error)
    text = str(root if isinstance(root, OSError) and root.strerror else error).split("\n[SQL")[0]
    return " ".join(scrub(text).split("(Background on")[0].split())[:400].rstrip(".") + "."
