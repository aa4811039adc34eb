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
        entry = NamedModel({task: cls for task in unless if not issubclass(cls, unless[task])}, preprocess)
        entry.__module__ = cls.__module__
        MODELS.add(name, entry)
        return cls

    return decorate


def _stock(name: str, module: str, classifier: str | None, regressor: str | None, **settings: Any) -> None:
    classes = {"classification": classifier, "regression": regressor}
    paths = {task: f"sklearn.{module}:{cls}" for task, cls in classes.items() if cls}
    MODELS.add(name, NamedModel(paths, **settings))


_stock("linear", "linear_model", None, "LinearRegression")
_stock("ridge", "linear_model", "RidgeClassifier", "Ridge")
# The fast scorer finds the optimum, so refitting has to converge too for the two to agree.
_CONVERGED = {"tol": 1e-8, "max_iter": 5000}
_stock("logistic", "linear_model", "LogisticRegression", None, defaults={"classification": _CONVERGED})
# A study replaces auto, in each fold, by the model that it chooses.
for _name in ("penalised_linear", "auto"):
    _stock(_name, "linear_model", "LogisticRegression", "Ridge", defaults={"classification": _CONVERGED})
_UNPENALISED = {"classification": _CONVERGED | {"C": float("inf")}}
_stock("scorecard", "linear_model", "LogisticRegression", None, preprocess="woe", defaults=_UNPENALISED)
_stock("knn", "neighbors", "KNeighborsClassifier", "KNeighborsRegressor")
_stock("naive_bayes", "naive_bayes", "GaussianNB", None)
_stock("lda", "discriminant_analysis", "LinearDiscriminantAnalysis", None)
_stock("svm", "svm", "SVC", "SVR")
_stock("tree", "tree", "DecisionTreeClassifier", "DecisionTreeRegressor", preprocess="minimal")
_stock("random_forest", "ensemble", "RandomForestClassifier", "RandomForestRegressor", preprocess="minimal")
_stock(
    "boosting", "ensemble", "HistGradientBoostingClassifier", "HistGradientBoostingRegressor",
    preprocess="minimal",
)  # fmt: skip
