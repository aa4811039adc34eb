"""fspipe ui: the MLflow UI on this store, on 127.0.0.1."""

import os
import sys
from collections.abc import Sequence

from fspipe.cli.screen import say
from fspipe.cli.stored import stored_run_parser
from fspipe.core.errors import UserError
from fspipe.tracking.credentials import reveal_password
from fspipe.tracking.folder import runs_folder
from fspipe.tracking.store import Store


def main(args: Sequence[str]) -> None:
    parser = stored_run_parser("ui", __doc__)
    parser.add_argument("-p", "--port", type=int, default=5000)
    options = parser.parse_args(args)
    store = Store.at(options.uri, runs_folder())
    if store.is_served:
        say(f"The tracking server has its own UI. Open {store.uri}")
        return
    if store.is_absent:
        raise UserError(
            f"There are no runs in {store.file}. Run a study here first, such as: fspipe data=wine"
        )
    with store.client():
        say(f"Open http://127.0.0.1:{options.port}, and stop with Ctrl-C.")
    # In the environment, a password is not shown in the list of processes.
    environment = os.environ | {
        "MLFLOW_BACKEND_STORE_URI": reveal_password(store.uri),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    command = ["-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(options.port), "--workers", "1"]
    os.execve(sys.executable, [sys.executable, *command, "--no-serve-artifacts"], environment)
