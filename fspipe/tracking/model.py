"""The final fit in the run folder: as a pickle, and with ``tracking.model`` as an MLflow model to upload."""

import hashlib
import io
import pickle
import shutil
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import packages_distributions, version
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from fspipe.data.table import Table
from fspipe.evaluation.nested.fold import Fit
from fspipe.evaluation.outcome import Outcome
from fspipe.models.model import Model
from fspipe.models.rate_regression import RateRegression
from fspipe.runtime.errors import UserError
from fspipe.runtime.registry import loaded_plugins
from fspipe.tracking import fspipe_serving
from fspipe.tracking.folder import MODEL
from fspipe.tracking.log import TrackedRun
from fspipe.tracking.pipeline import stock_pipeline
from fspipe.tracking.trust import is_own, remember

_ALWAYS = {"sklearn": "scikit-learn"} | {n: n for n in ("numpy", "scipy", "pandas", "pyarrow", "cloudpickle")}
_PICKLE = "model.pkl"  # where MLflow puts it


class ForeignModel(UserError):
    """A model that this user did not make, and has not consented to load."""


def check_exportable(model: Model, table: Table) -> None:
    """Refuse, before anything is computed, a model that could not be loaded or used without fspipe."""

    def refusal(why: str) -> UserError:
        return UserError(
            f"tracking.model: '{model.name}' cannot be logged: {why}, or set tracking.model=false."
        )

    try:
        packages = set() if isinstance(model.estimator, RateRegression) else _packages(model.estimator)
    except Exception as error:
        raise refusal(f"it cannot be pickled ({error}). Choose another model") from None
    if "fspipe" in packages:
        raise refusal("it uses fspipe's own code, so it would not load without it. Remove that part")


def save_pipeline(fit: Fit, folder: Path, missing: Collection[str]) -> None:
    """Store the model for ``load_pipeline`` alone. ``missing`` has the texts that stand for a missing value."""
    # Nobody asked for it, so the run stands without a model that cannot be stored.
    with _plugin_files_by_value(), suppress(pickle.PicklingError, TypeError, ValueError):
        content = cloudpickle.dumps(stock_pipeline(fit, missing))
        (folder / MODEL).mkdir(parents=True, exist_ok=True)
        (folder / MODEL / _PICKLE).write_bytes(content)
        remember(_digest(content))


def load_pipeline(result: Outcome, trust: bool) -> Any:
    """A run's model. Unless it is trusted, it must be one that this user saved, byte for byte."""
    if not result.config:
        raise UserError("fspipe.evaluate stores no model to predict with. Use fspipe.run, or fit the chain.")
    if result.folder is None or not (result.folder / MODEL / _PICKLE).is_file():
        raise UserError(
            "This run has no stored model on this machine. Make one with: fspipe rerun RUN tracking.model=true"
        )
    content = (result.folder / MODEL / _PICKLE).read_bytes()
    if not (trust or is_own(_digest(content))):
        raise ForeignModel(
            "There is no record that you made this run's model. It is a pickle, so loading it can run any code. "
            "If you trust its author, pass trust=True."
        )
    try:
        return pickle.loads(content)
    except (pickle.UnpicklingError, EOFError, ImportError, AttributeError) as error:
        raise UserError(
            f"The run's model cannot be loaded ({error}). Install what it needs, or rerun it."
        ) from None


def _digest(content: bytes) -> list[str]:
    return [MODEL, hashlib.sha256(content).hexdigest()]


def save_model(fit: Fit, folder: Path, missing: Collection[str]) -> None:
    """As ``save_pipeline``, but as a model that MLflow can load and serve."""
    import mlflow.sklearn

    pipeline = stock_pipeline(fit, missing)
    others = _packages(pipeline) - _ALWAYS.keys()
    homes = packages_distributions() if others else {}
    needed = [*_ALWAYS.values(), *sorted({name for package in others for name in homes.get(package, ())})]
    if (folder / MODEL / _PICKLE).exists():  # left by a run that did not finish
        shutil.rmtree(folder / MODEL)
    description = mlflow.models.Model()
    with _plugin_files_by_value():
        mlflow.sklearn.save_model(
            pipeline,
            str(folder / MODEL),
            mlflow_model=description,
            serialization_format="cloudpickle",
            signature=_signature(fit),
            code_paths=[fspipe_serving.__file__],
            pip_requirements=[f"{name}=={version(name)}" for name in needed],
        )
    # MLflow's own loader for scikit-learn cannot be asked for probabilities.
    description.flavors["python_function"]["loader_module"] = Path(fspipe_serving.__file__).stem
    description.save(folder / MODEL / "MLmodel")
    remember(_digest((folder / MODEL / _PICKLE).read_bytes()))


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


def _signature(fit: Fit) -> Any:
    """MLflow refuses integers as doubles and numbers as text, so it is left to the pipeline to check types."""
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema
    from mlflow.types.schema import AnyType

    train = fit.train
    inputs: list[Any] = [ColSpec(AnyType(), name) for name in train.names[np.argsort(train.schema.position)]]
    kind = train.task.labels(train.y).dtype.kind if train.task.n_classes else "f"
    output = {"f": "double", "i": "long", "b": "boolean"}.get(kind, "string")
    params: Any = (
        ParamSchema([ParamSpec("probabilities", "boolean", False)])
        if train.task.n_classes and fit.model.has_probabilities
        else None
    )
    return ModelSignature(Schema(inputs) if inputs else None, Schema([ColSpec(output)]), params)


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
