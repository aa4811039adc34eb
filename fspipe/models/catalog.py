"""Models by name. Other libraries' are named in their adapters."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any, Literal, TypeVar

from sklearn.base import ClassifierMixin, RegressorMixin

from fspipe.runtime.errors import UserError
from fspipe.runtime.registry import Registry

Preprocess = Literal["standard", "minimal", "none", "woe"]
E = TypeVar("E", bound=type)


@dataclass
class NamedModel:
    """For each task that it serves, the estimator class or its import path, and the settings it starts from."""

    classes: Mapping[str, type | str]
    preprocess: Preprocess = "standard"
    defaults: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    def estimator_class(self, task: str) -> type | None:
        found = self.classes.get(task)
        if not isinstance(found, str):
            return found
        package = found.partition(":")[0]
        try:
            return resolve_name(found)
        except ImportError as error:
            fix = f"cannot be imported ({error}). Install it with: pip install {package}"
        except OSError as error:
            fix = f"cannot load its compiled part ({error}). Install the system's OpenMP library, libgomp1 or libomp."
        raise UserError(f"This model needs the package {package}, which {fix}")


MODELS: Registry[NamedModel] = Registry("model", "fspipe.models.libraries")


def register_model(name: str, preprocess: Preprocess = "standard") -> Callable[[E], E]:
    """Class decorator: make a scikit-learn classifier or regressor available as ``model: name``."""

    def decorate(cls: E) -> E:
        unless = {"classification": RegressorMixin, "regression": ClassifierMixin}
        unless["count"] = ClassifierMixin
        entry = NamedModel({task: cls for task in unless if not issubclass(cls, unless[task])}, preprocess)
        entry.__module__ = cls.__module__
        MODELS.add(name, entry)
        return cls

    return decorate


def _stock(name: str, module: str, classifier: str | None, regressor: str | None, **settings: Any) -> None:
    classes = {"classification": classifier, "regression": regressor}
    paths = {task: f"sklearn.{module}:{cls}" for task, cls in classes.items() if cls}
    if "count" in settings.get("defaults", {}):
        paths["count"] = paths["regression"]
    MODELS.add(name, NamedModel(paths, **settings))


_stock("linear", "linear_model", None, "LinearRegression")
_stock("ridge", "linear_model", "RidgeClassifier", "Ridge")
# The fast scorer finds the optimum, so refitting has to converge too for the two to agree.
_CONVERGED = {"tol": 1e-8, "max_iter": 5000}
_stock("logistic", "linear_model", "LogisticRegression", None, defaults={"classification": _CONVERGED})
# A study replaces auto, in each fold, by the model that it chooses.
_OF_EVENTS = {
    "survival": "fspipe.models.rate_regression:CoxRegression",
    "count": "fspipe.models.rate_regression:PoissonRegression",
}
_LINEAR = {
    "classification": "sklearn.linear_model:LogisticRegression",
    "regression": "sklearn.linear_model:Ridge",
}
for _name in ("penalised_linear", "auto"):
    MODELS.add(_name, NamedModel(_LINEAR | _OF_EVENTS, defaults={"classification": _CONVERGED}))
for _name, _task in (("cox", "survival"), ("poisson", "count")):
    MODELS.add(_name, NamedModel({_task: _OF_EVENTS[_task]}))
_UNPENALISED = {"classification": _CONVERGED | {"C": float("inf")}}
_stock("scorecard", "linear_model", "LogisticRegression", None, preprocess="woe", defaults=_UNPENALISED)
_stock("knn", "neighbors", "KNeighborsClassifier", "KNeighborsRegressor")
_stock("naive_bayes", "naive_bayes", "GaussianNB", None)
_stock("lda", "discriminant_analysis", "LinearDiscriminantAnalysis", None)
_stock("svm", "svm", "SVC", "SVR")
_TREES: dict[str, Any] = {"preprocess": "minimal", "defaults": {"count": {"criterion": "poisson"}}}
_stock("tree", "tree", "DecisionTreeClassifier", "DecisionTreeRegressor", **_TREES)
_stock("random_forest", "ensemble", "RandomForestClassifier", "RandomForestRegressor", **_TREES)
_stock(
    "boosting", "ensemble", "HistGradientBoostingClassifier", "HistGradientBoostingRegressor",
    preprocess="minimal", defaults={"count": {"loss": "poisson"}},
)  # fmt: skip


def add_booster(name: str, prefix: str, setting: str, objectives: Mapping[str, Any]) -> None:
    """Name a library's classifier and regressor. The regressor also serves the tasks that it has an objective for."""
    classes = dict.fromkeys(["regression", *objectives], f"{name}:{prefix}Regressor")
    defaults = {task: {setting: objective} for task, objective in objectives.items()}
    MODELS.add(
        name, NamedModel({"classification": f"{name}:{prefix}Classifier"} | classes, "minimal", defaults)
    )
