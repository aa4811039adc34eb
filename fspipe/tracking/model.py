"""``tracking.model``: the final fit as an MLflow model, saved in the run folder and uploaded from there."""

import io
import shutil
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from importlib.metadata import packages_distributions, version
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from fspipe.data.schema import Kind
from fspipe.data.table import Table
from fspipe.evaluation.nested.fold import Fit
from fspipe.models.model import Model
from fspipe.runtime.errors import UserError, listing
from fspipe.runtime.registry import loaded_plugins
from fspipe.tracking.folder import MODEL
from fspipe.tracking.log import TrackedRun
from fspipe.tracking.pipeline import labels, stock_pipeline

_ALWAYS = {"sklearn": "scikit-learn"} | {n: n for n in ("numpy", "scipy", "pandas", "pyarrow", "cloudpickle")}


def check_exportable(model: Model, table: Table) -> None:
    """Refuse, before anything is computed, a model that could not be loaded or used without fspipe."""

    def refusal(why: str) -> UserError:
        return UserError(
            f"tracking.model: '{model.name}' cannot be logged: {why}, or set tracking.model=false."
        )

    try:
        packages = _packages(model.estimator)
    except Exception as error:
        raise refusal(f"it cannot be pickled ({error}). Choose another model") from None
    if "fspipe" in packages:
        raise refusal("it uses fspipe's own code, so it would not load without it. Remove that part")
    if odd := [label for label in table.task.classes if isinstance(label, float)]:
        raise refusal(f"scikit-learn takes no fractions as classes ({listing(odd, 3)}). Rename them")


def save_model(fit: Fit, folder: Path, gaps: Collection[str], booleans: Collection[str]) -> None:
    """``gaps`` has the texts that stand for a gap, and ``booleans`` the columns of true and false."""
    import mlflow.sklearn

    pipeline = stock_pipeline(fit, gaps)
    others = _packages(pipeline) - _ALWAYS.keys()
    homes = packages_distributions() if others else {}
    needed = [*_ALWAYS.values(), *sorted({name for package in others for name in homes.get(package, ())})]
    if (folder / MODEL / "MLmodel").exists():  # left by a run that did not finish
        shutil.rmtree(folder / MODEL)
    with _plugin_files_by_value():
        mlflow.sklearn.save_model(
            pipeline,
            str(folder / MODEL),
            serialization_format="cloudpickle",
            signature=_signature(fit.train.as_given(), booleans),
            pip_requirements=[f"{name}=={version(name)}" for name in needed],
        )


def log_model(run: TrackedRun, path: Path) -> None:
    """As the run's logged model, which ``runs:/<run id>/model`` names."""
    from mlflow.entities import LoggedModelOutput

    with run.store.client() as client:
        found = client.search_logged_models([run.experiment_id], f"source_run_id = '{run.run_id}'")
        model = found[0] if found else client.create_logged_model(run.experiment_id, MODEL, run.run_id)
        client.log_model_artifacts(model.model_id, str(path))
        client.finalize_logged_model(model.model_id, "READY")
        outputs = client.get_run(run.run_id).outputs
        if not (outputs and outputs.model_outputs):
            client.log_outputs(run.run_id, [LoggedModelOutput(model.model_id, 0)])


def _signature(train: Table, booleans: Collection[str]) -> Any:
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, Schema

    types = {Kind.NUMERIC: "double", Kind.DATE: "datetime"}
    inputs: list[Any] = [
        ColSpec("boolean" if name in booleans else types.get(train.schema.kinds[j], "string"), name)
        for j in np.argsort(train.schema.position)
        for name in [train.names[j]]
    ]
    output = {"f": "double", "i": "long", "b": "boolean"}.get(labels(train).dtype.kind, "string")
    return ModelSignature(Schema(inputs) if inputs else None, Schema([ColSpec(output)]))


def _packages(thing: Any) -> set[str]:
    """The packages, other than Python's own, that loading a pickle of this would import."""
    found: set[str] = set()

    class Surveyor(cloudpickle.Pickler):
        def persistent_id(self, part: Any) -> None:
            if isinstance(part, type | FunctionType | ModuleType):
                home = part.__name__ if isinstance(part, ModuleType) else part.__module__
                found.add(str(home).partition(".")[0])

    with _plugin_files_by_value():
        Surveyor(io.BytesIO()).dump(thing)
    return found - sys.stdlib_module_names


@contextmanager
def _plugin_files_by_value() -> Iterator[None]:
    """An estimator defined in a plugin file travels inside the pickle, since nothing could import it."""
    already = cloudpickle.list_registry_pickle_by_value()
    modules = [sys.modules[name] for name, file in loaded_plugins().items() if file and name not in already]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
