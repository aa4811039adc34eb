"""Opening the MLflow store: SQLite under runs/ unless the user names another."""

import logging
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import count
from pathlib import Path
from threading import Thread
from typing import Any
from urllib.parse import unquote

from fspipe.core.errors import RunError, UserError
from fspipe.tracking import database
from fspipe.tracking.credentials import hide_password, reveal_password, scrub
from fspipe.tracking.database import sqlite_uri

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
# MLflow's own retries would wait four minutes for a server that is down, and longer for one that hangs.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR", "1")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "30")
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
# A pooled connection would hold on to a database file that has since been deleted or replaced.
os.environ.setdefault("MLFLOW_SQLALCHEMYSTORE_POOLCLASS", "NullPool")

DATABASE = "mlflow.db"
PATIENCE = 6.0  # seconds that a server gets to answer
_SQLITE, _DATABASE_SERVERS = "sqlite:///", ("postgresql", "mysql", "mssql")
_KIND = {"mlflow.experimentKind": "custom_model_development"}  # or the UI opens on traces, not runs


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
        with self._failures():
            _import_mlflow()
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

        Thread(target=attempt, daemon=True).start()
        if not wait([outcome], PATIENCE).done:
            raise TrackingError(f"The tracking store {self.uri} did not answer in {PATIENCE:g} seconds.")
        outcome.result()

    def experiment_id(self, name: str) -> str:
        """The experiment of this name. A deleted one keeps its name, and stays deleted: 'name (2)' follows it."""
        with self.client() as client:
            names = (name if number == 1 else f"{name} ({number})" for number in count(1))
            candidates = (self._experiment(client, candidate, name) for candidate in names)
            return next(found for found in candidates if found.lifecycle_stage != "deleted").experiment_id

    def _experiment(self, client: Any, name: str, wanted: str) -> Any:
        from mlflow.exceptions import MlflowException

        if (found := client.get_experiment_by_name(name)) is not None:
            return found
        # A server chooses where artifacts go; a bare database would put them in ./mlruns.
        location = None if self.is_served else (self.runs / "artifacts").as_uri()
        try:
            created = client.create_experiment(name, location, _KIND)
        except MlflowException:  # another process may have created it meanwhile
            if (found := client.get_experiment_by_name(name)) is None:
                raise
            return found
        if name != wanted:
            logging.getLogger("fspipe").warning(
                "The MLflow experiment '%s' was deleted, so its new runs go to '%s'.", wanted, name
            )
        return client.get_experiment(created)


def experiment_ids(client: Any, deleted_too: bool = False) -> list[str]:
    from mlflow.entities import ViewType

    found = client.search_experiments(ViewType.ALL if deleted_too else ViewType.ACTIVE_ONLY, 50_000)
    return [experiment.experiment_id for experiment in found]


@cache
def _import_mlflow() -> None:
    import mlflow  # noqa: F401  (it sets up its loggers when imported)

    for name in ("mlflow", "alembic", "urllib3"):
        logging.getLogger(name).setLevel(logging.ERROR)


@cache
def _client(uri: str) -> Any:
    from mlflow import MlflowClient

    return MlflowClient(uri)


def _reason(error: BaseException) -> str:
    """The system's own words, such as 'Connection refused', where they are at the bottom of the error."""
    root = error
    while below := root.__cause__ or root.__context__:
        root = below
    text = str(root if isinstance(root, OSError) and root.strerror else error).split("\n[SQL")[0]
    return " ".join(scrub(text).split("(Background on")[0].split())[:400].rstrip(".") + "."
