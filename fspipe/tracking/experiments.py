"""Which MLflow experiment a run goes to."""

import logging
import os
from itertools import count
from typing import Any

from fspipe.runtime.errors import UserError
from fspipe.tracking.environment import EXPERIMENT_ID, active_run_id
from fspipe.tracking.store import Store, TrackingError, find_run

_KIND = {"mlflow.experimentKind": "custom_model_development"}  # or the UI opens on traces, not runs


def chosen_experiment(store: Store) -> str | None:
    """The name of the experiment that the user has chosen in one of MLflow's own ways, in MLflow's own order."""
    from_environment = os.environ.get(EXPERIMENT_ID)
    with store.client() as client:
        active = find_run(client, active_run_id())
        if active:
            return client.get_experiment(active.info.experiment_id).name
    if not from_environment:
        return os.environ.get("MLFLOW_EXPERIMENT_NAME") or None
    own = Store.at(None, store.runs)
    home = own if own.is_named else store  # an id means nothing in another store
    try:
        with home.client() as client:
            return client.get_experiment(from_environment).name
    except TrackingError as error:
        raise UserError(
            f"{EXPERIMENT_ID} is {from_environment!r}. {error} Unset the variable, or set tracking.experiment."
        ) from None


def experiment_id(store: Store, name: str) -> str:
    """The experiment of this name or, if that cannot take the run, the first of 'name (2)', ... that can."""
    # A server chooses where artifacts go; a bare database would put them in ./mlruns.
    location = None if store.is_served else (store.runs / "artifacts").as_uri()
    with store.client() as client:
        from mlflow.exceptions import MlflowException

        name, obstacle = _full_name(store, name), None
        for number in count(1):
            candidate = name if number == 1 else f"{name} ({number})"
            found = client.get_experiment_by_name(candidate)
            if found is None:
                break
            reason = _obstacle(found, store, location)
            if reason is None:
                return found.experiment_id
            obstacle = obstacle or reason
        if obstacle:
            logging.getLogger("fspipe").warning(
                "The MLflow experiment '%s' %s go to '%s'.", name, obstacle, candidate
            )
        try:
            return client.create_experiment(candidate, location, _KIND)
        except MlflowException:
            if client.get_experiment_by_name(candidate) is None:
                raise
    return experiment_id(store, name)  # another process has just created it


def _obstacle(experiment: Any, store: Store, location: str | None) -> str | None:
    if experiment.lifecycle_stage == "deleted":
        return "was deleted, so its new runs"
    # MLflow puts a run's artifacts where its experiment says, which in a shared database is its first user's folder.
    theirs = experiment.artifact_location
    in_a_runs_folder = theirs.startswith("file:") and theirs.endswith("/runs/artifacts")
    if location and not store.is_default and in_a_runs_folder and theirs != location:
        return f"keeps its files in {theirs}, so runs from this folder"
    return None


def _full_name(store: Store, name: str) -> str:
    """On Databricks a name is a path in the workspace. A plain one goes in the user's own, private folder."""
    scheme, _, profile = store.uri.partition("://")
    if scheme != "databricks" or name.startswith("/"):
        return name
    from databricks.sdk import WorkspaceClient

    user = WorkspaceClient(profile=profile or None).current_user.me().user_name
    return f"/Users/{user}/{name.replace('/', '_')}"
