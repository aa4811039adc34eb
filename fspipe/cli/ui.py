"""fspipe ui: the MLflow UI on this store, on 127.0.0.1."""

import os
import socket
import sys
from collections.abc import Sequence
from contextlib import suppress

from fspipe.cli.screen import say
from fspipe.cli.stored import stored_run_parser
from fspipe.runtime.errors import UserError
from fspipe.tracking.credentials import reveal_password
from fspipe.tracking.folder import runs_folder
from fspipe.tracking.log import mark_killed
from fspipe.tracking.store import Store, experiment_batches

_HOST, _PORTS = "127.0.0.1", range(5000, 5100)


def main(args: Sequence[str]) -> None:
    parser = stored_run_parser("ui", __doc__)
    parser.add_argument("-p", "--port", type=int, help="by default, the first that is free from 5000")
    options = parser.parse_args(args)
    store = Store.at(options.uri, runs_folder())
    if store.is_served:
        say(f"The tracking server has its own UI. Open {store.uri.replace(':***@', '@')}")
        return
    if store.is_absent:
        raise UserError(
            f"There are no runs in {store.file}. Run a study here first, such as: fspipe data=wine"
        )
    store.check()
    mark_killed(store)
    port = _free_port(_PORTS if options.port is None else [options.port])
    say(f"In a few seconds, open http://{_HOST}:{port}/{_latest_page(store)}\nStop with Ctrl-C.")
    # In the environment, a password is not shown in the list of processes.
    environment = os.environ | {
        "MLFLOW_BACKEND_STORE_URI": reveal_password(store.uri),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_LOGGING_LEVEL": "WARNING",
    }
    command = ["-m", "mlflow", "server", "--host", _HOST, "--port", str(port), "--workers", "1"]
    quiet = ["--no-serve-artifacts", "--uvicorn-opts", "--log-level warning"]
    artifacts = ["--default-artifact-root", (store.runs / "artifacts").as_uri()]
    os.execve(sys.executable, [sys.executable, *command, *quiet, *artifacts], environment)


def _free_port(ports: Sequence[int]) -> int:
    for port in ports:
        with suppress(OSError, OverflowError), socket.create_server((_HOST, port)) as probe:
            return probe.getsockname()[1]
    raise UserError(f"The port {ports[0]} is not free. Choose another with --port.")


def _latest_page(store: Store) -> str:
    """The runs of the experiment that was used last. MLflow's front page is about other things."""
    with store.client() as client:
        runs = [
            run.info for ids in experiment_batches(client) for run in client.search_runs(ids, max_results=1)
        ]
    latest = max(runs, key=lambda run: run.start_time, default=None)
    return f"#/experiments/{latest.experiment_id}/runs?workflowType=machine_learning" if latest else ""
