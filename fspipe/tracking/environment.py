"""What MLflow keeps for the whole process: fspipe's settings, during its own calls only, and the caller's run."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

EXPERIMENT_ID = "MLFLOW_EXPERIMENT_ID"  # which mlflow.set_experiment sets too
_DEFAULTS = {
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # A pooled connection would hold on to a database file that has since been deleted or replaced.
    "MLFLOW_SQLALCHEMYSTORE_POOLCLASS": "NullPool",
}


@contextmanager
def quiet_mlflow(**defaults: str) -> Iterator[None]:
    """MLflow is imported, sends no telemetry and logs only errors. A default gives way to the user's variable."""
    unset = {name: value for name, value in (_DEFAULTS | defaults).items() if name not in os.environ}
    with ExitStack() as undo:
        for name, value in (unset | {"MLFLOW_DISABLE_TELEMETRY": "true"}).items():
            if name not in os.environ:
                undo.callback(os.environ.pop, name, None)
            elif os.environ[name] != value:
                undo.callback(os.environ.update, {name: os.environ[name]})
            os.environ[name] = value
        import mlflow  # noqa: F401  (it sets up its loggers when imported)

        for logger in map(logging.getLogger, ("mlflow", "alembic", "urllib3")):
            if logger.level != logging.ERROR:
                undo.callback(logger.setLevel, logger.level)
                logger.setLevel(logging.ERROR)
        yield


def active_run_id() -> str | None:
    """The run that the caller has started with ``mlflow.start_run``."""
    run = sys.modules["mlflow"].active_run() if "mlflow" in sys.modules else None
    return run and run.info.run_id


def implied_uri() -> str | None:
    """MLflow's own default store, if the caller has started a run or set an experiment without naming one."""
    if not (active_run_id() or os.environ.get(EXPERIMENT_ID)):
        return None
    with quiet_mlflow():
        import mlflow

        return mlflow.get_tracking_uri()
