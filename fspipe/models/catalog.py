"""Models by name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any, Literal, TypeVar

from sklearn.base import ClassifierMixin, RegressorMixin

from fspipe.runtime.registry import Registry

Preprocess = Literal["standard", "minimal", "none"]
E = TypeVar("E", bound=type)


@dataclass
class NamedModel:
    """The estimator class for each task, or its import path, and the settings that it starts from."""

    classification: type | str | None = None
    regression: type | str | None = None
    preprocess: Preprocess = "standard"
    defaults: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # by task

    def estimator_class(self, task: str) -> type | None:
        found = getattr(self, task)
        return resolve_name(found) if isinstance(found, str) else found


MODELS: Registry[NamedModel] = Registry("model")


def register_model(name: str, preprocess: Preprocess = "standard") -> Callable[[E], E]:
    """Class decorator: make a scikit-learn classifier or regressor available as ``model: name``."""

    def decorate(cls: E) -> E:
        entry = NamedModel(
            None if issubclass(cls, RegressorMixin) else cls,
            None if issubclass(cls, ClassifierMixin) else cls,
            preprocess,
        )
        entry.__module__ = cls.__module__
        MODELS.add(name, entry)
        return cls

    return decorate


def _stock(name: str, module: str, classifier: str | None, regressor: str | None, **settings: Any) -> None:
    paths = (cls and f"sklearn.{module}:{cls}" for cls in (classifier, regressor))
    MODELS.add(name, NamedModel(next(paths), next(paths), **settings))


_stock("linear", "linear_model", None, "LinearRegression")
_stock("ridge", "linear_model", "RidgeClassifier", "Ridge")
# The fast scorer finds the optimum, so refitting has to converge too for the two to agree.
_CONVERGED = {"tol": 1e-8, "max_iter": 5000}
_stock("logistic", "linear_model", "LogisticRegression", None, defaults={"classification": _CONVERGED})
_stock(
    "penalised_linear", "linear_model", "LogisticRegression", "Ridge", defaults={"classification": _CONVERGED}
)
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
