"""The SQLite file of a local store: creating it safely, and following it when its folder moves.

MLflow holds absolute locations of artifacts, and has no way to change one or to search by one. So these columns,
and nothing else of its tables, are read and written with SQL.
"""

import os
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock

from fspipe.runtime.errors import UserError

_LOCATIONS = {
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "experiments": "artifact_location",
    "model_versions": "storage_location",
}
_LOCAL = ("file:///", "/", "./", "mlflow-artifacts:/")  # how the locations that name no host start


def sqlite_uri(path: Path) -> str:
    return f"sqlite:///{quote(path.as_posix(), safe='/:')}"


def exists(path: Path) -> bool:
    """Connecting to a database that is not there leaves an empty file, which does not count."""
    return path.is_file() and path.stat().st_size > 0


def create(path: Path, artifacts: Path) -> None:
    """Built under another name and moved into place, so that no one ever opens half a database."""
    if exists(path):
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(".mlflow.lock")):
        if exists(path):
            return
        from mlflow import MlflowClient

        # SQLite would replay the journal of a deleted database into the new one.
        for leftover in [*path.parent.glob(".mlflow-*.db*"), Path(f"{path}-journal")]:
            leftover.unlink(missing_ok=True)
        partial = path.with_name(f".mlflow-{os.urandom(4).hex()}.db")
        MlflowClient(sqlite_uri(partial))
        with closing(sqlite3.connect(partial)) as database, database:  # or it would be ./mlruns
            database.execute("UPDATE experiments SET artifact_location = ?", [f"{artifacts.as_uri()}/0"])
        partial.replace(path)


def require_local(path: Path) -> None:
    """A database that came with someone else's folder could send new runs' files to any server."""
    with closing(sqlite3.connect(path, timeout=20)) as database:
        for table in ("experiments", "runs", "logged_models"):
            column = _LOCATIONS[table]
            remote = " AND ".join(f"{column} NOT GLOB '{start}[^/]*'" for start in _LOCAL)
            for (place,) in database.execute(f"SELECT {column} FROM {table} WHERE {remote} LIMIT 1"):
                raise UserError(
                    f"{path} keeps files at {place!r}, which is not on this machine. If you trust that place, "
                    f"set MLFLOW_TRACKING_URI={sqlite_uri(path)}. Otherwise, work in another folder."
                )


def relocate(path: Path, artifacts: Path) -> None:
    """Point every run at ``artifacts``, if the database was made in another place."""
    with closing(sqlite3.connect(path, timeout=20)) as database, database:
        first = database.execute("SELECT artifact_location FROM experiments WHERE experiment_id = 0")
        old, new = str((first.fetchall() or [[""]])[0][0]).removesuffix("/0"), artifacts.as_uri()
        ours = old.startswith("file:") and old.endswith(f"/{artifacts.name}")
        if old == new or not ours or not os.access(path, os.W_OK):
            return
        for table, column in _LOCATIONS.items():
            database.execute(
                f"UPDATE {table} SET {column} = :new || substr({column}, :length + 1) "
                f"WHERE substr({column} || '/', 1, :length + 1) = :old || '/'",
                {"new": new, "old": old, "length": len(old)},
            )
