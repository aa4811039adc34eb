"""Opening the MLflow store: SQLite under runs/ unless the user names another."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

from filelock import FileLock

from fspipe.core.errors import RunError, UserError
from fspipe.tracking.credentials import hide_password, reveal_password, scrub

# MLflow reads these when it is imported. Its own retries would wait four minutes for a server that is down.
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR", "1")
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")

DATABASE = "mlflow.db"


class TrackingError(RunError):
    """The tracking store could not be reached or written."""


@dataclass(frozen=True)
class Store:
    uri: str  # with its password masked
    runs: Path

    @classmethod
    def at(cls, uri: str | None, runs: Path) -> "Store":
        named = uri or os.environ.get("MLFLOW_TRACKING_URI")
        return cls(hide_password(named) if named else sqlite_uri(runs / DATABASE), runs)

    @property
    def is_default(self) -> bool:
        return self.uri == sqlite_uri(self.runs / DATABASE)

    @contextmanager
    def client(self) -> Iterator[Any]:
        """An MlflowClient. Whatever fails inside becomes a TrackingError that names this store."""
        try:
            if self.is_default:
                _create_database(self.runs / DATABASE)
            yield _client(reveal_password(self.uri))
        except (UserError, TrackingError):
            raise
        except Exception as error:
            reason = " ".join(scrub(str(error)).split())[:400]
            raise TrackingError(f"The tracking store {self.uri} failed: {reason}") from None

    def experiment_id(self, name: str) -> str:
        """The experiment of this name, created or restored if need be."""
        from mlflow.exceptions import MlflowException

        with self.client() as client:
            if (found := client.get_experiment_by_name(name)) is None:
                # A server chooses where artifacts go; a bare database would put them in ./mlruns.
                served = self.uri.startswith(("http", "databricks"))
                try:
                    return client.create_experiment(
                        name, None if served else (self.runs / "artifacts").as_uri()
                    )
                except MlflowException:  # another process may have created it meanwhile
                    if (found := client.get_experiment_by_name(name)) is None:
                        raise
            if found.lifecycle_stage == "deleted":
                raise UserError(
                    f"The MLflow experiment '{name}' was deleted. Set tracking.experiment to another name, or "
                    f"restore it: mlflow experiments restore -x {found.experiment_id}"
                )
            return found.experiment_id


def sqlite_uri(path: Path) -> str:
    return f"sqlite:///{quote(path.as_posix(), safe='/:')}"


@cache
def _client(uri: str) -> Any:
    from mlflow import MlflowClient

    for name in ("mlflow", "alembic"):
        logging.getLogger(name).setLevel(logging.ERROR)
    return MlflowClient(uri)


def _create_database(path: Path) -> None:
    """Built under another name and moved into place, so that no one ever opens half a database."""
    if path.exists():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(".mlflow.lock")):
        if path.exists():
            return
        from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

        for leftover in path.parent.glob(".mlflow-*"):
            leftover.unlink()
        partial = path.with_name(f".mlflow-{os.urandom(4).hex()}.db")
        logging.getLogger("mlflow").setLevel(logging.ERROR)
        SqlAlchemyStore(sqlite_uri(partial), (path.parent / "artifacts").as_uri()).engine.dispose()
        partial.replace(path)
