"""The adapter between fspipe and a library of estimators. ``libraries/`` has one file for each library."""

import inspect
from collections.abc import Mapping
from typing import Any, ClassVar, TypeVar

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from fspipe.data.table import Table
from fspipe.kernels.trees.leaf_masks import Trees
from fspipe.models.column_parameters import ColumnParameter
from fspipe.runtime.registry import Registry

Params = Mapping[str, Any]
Rows = tuple[Any, np.ndarray, np.ndarray | None]  # X, y and weights
L = TypeVar("L", bound="type[Library]")


class Library:
    """What fspipe assumes of any estimator with scikit-learn's interface. A subclass says what differs."""

    package: ClassVar[str] = ""
    base_classes: ClassVar[tuple[str, ...]] = ()  # in that package; their subclasses are served too
    errors: ClassVar[tuple[type[Exception], ...]] = (
        ValueError,
        NotImplementedError,
    )  # of bad settings or data
    column_parameters: ClassVar[Mapping[str, ColumnParameter]] = {}
    patience: ClassVar[str | None] = None  # the parameter that model.early_stopping sets
    forbidden_in_names: ClassVar[str] = ""  # characters
    predict_options: ClassVar[Params] = {}
    takes_signed_durations: ClassVar[bool] = False  # negative where censored; otherwise a structured array
    predicts_likeliest: ClassVar[bool] = False  # whether a classifier's class follows from its probabilities

    # Parameters

    def parameter_names(self, cls: type) -> list[str]:
        """What a user may set, aliases included."""
        named = [name for name, p in inspect.signature(cls).parameters.items() if p.kind is not p.VAR_KEYWORD]
        return list(dict.fromkeys([*named, *self.synonyms, *(["early_stopping"] if self.patience else [])]))

    def takes_any_parameter(self, cls: type) -> bool:
        return any(p.kind is p.VAR_KEYWORD for p in inspect.signature(cls).parameters.values())

    @property
    def synonyms(self) -> Mapping[str, str]:
        """The usual name of a parameter, by each of its names."""
        return {}

    def usual_name(self, name: str) -> str:
        return self.synonyms.get(name, name)

    def translated(self, params: Params) -> dict[str, Any]:
        """A user's settings as the estimator takes them."""
        found = {self.usual_name(name): value for name, value in params.items()}
        if self.patience and type(found.get("early_stopping")) is int:
            found[self.patience] = found.pop("early_stopping")
        return found

    def copy(self, estimator: Any, changes: Params) -> Any:
        """An unfitted copy with some parameters changed."""
        return clone(estimator).set_params(**changes)

    def defaults(self, estimator: Any, seed: int) -> dict[str, Any]:
        """The seed, one thread, silence and no files. Each is set unless the user set it."""
        own = estimator.get_params(deep=False)
        return {name: value for name, value in {"random_state": seed, "n_jobs": 1}.items() if name in own}

    def is_tree(self, params: Params) -> bool:
        return False

    def records_gain(self, estimator: Any) -> bool:
        """Of a tree model, fitted or not: whether it has ``importances``."""
        return True

    def only_task(self, estimator: Any) -> str | None:
        """survival or count, if the estimator serves no other task."""
        return None

    # Input

    def takes_frame(self, params: Params, n_levels: np.ndarray, constrained: bool) -> bool:
        """Whether a table whose categoricals have so many levels is given as a DataFrame, unencoded."""
        return False

    def encodes(self, params: Params, counts: np.ndarray, adjusted: bool) -> str | None:
        """``target`` or ``indicators`` for a categorical in that DataFrame which it cannot take as it is.

        ``counts`` has the rows of each level. ``adjusted`` is whether the user, by giving the estimator itself
        or parameters that point at columns, has asked for exactly the library's behaviour.
        """
        return None

    def column_order(self, params: Params, categorical: np.ndarray) -> np.ndarray:
        """The order in which the estimator gets the columns of that DataFrame."""
        return np.arange(len(categorical))

    def last_steps(self, categorical: list[str]) -> list[tuple[str, Any]]:
        """Named transformers that the DataFrame passes through last, given its categorical columns."""
        return []

    # Fitting

    def validation_share(self, params: Params, independent_rows: bool) -> float:
        """The share of the training rows that fspipe sets aside for early stopping."""
        return 0.2 if self.patience and params.get(self.patience) else 0.0

    def check_units(self, name: str, table: Table, scaled: bool) -> None:
        """Refuse values that the model of this name would take for equal, or could not hold."""

    def can_fit(self, estimator: Any, X: Any, y: np.ndarray) -> bool:
        """False where the columns tell nothing and the estimator would fail on them."""
        return True

    def fit(self, estimator: Any, train: Rows, validation: Rows | None, categorical: np.ndarray) -> None:
        """Fit in place. ``categorical`` has the numbers of the columns that are to be read as categories."""
        X, y, weights = train
        estimator.fit(X, y, **({} if weights is None else {str(weight_argument(estimator)): weights}))

    # A fitted estimator

    def predicts_from_classes(self, estimator: Any) -> bool:
        """Whether a classifier looks its predictions up in ``classes_``, so that setting it renames them."""
        return False

    def log_hazards(self, estimator: Any, predicted: np.ndarray) -> np.ndarray:
        """A survival model's predictions as log relative hazards, or as near to that as its scores allow."""
        return predicted

    def has_survival_curves(self, estimator: Any) -> bool:
        """Whether a survival model, fitted or not, has curves of its own or proportional hazards."""
        return True

    def survival_curves(self, estimator: Any, X: Any, times: np.ndarray) -> np.ndarray | None:
        """The chances of surviving, (n_rows, n_times); None if they follow from proportional hazards."""
        return None

    def exported(self, estimator: Any) -> Any:
        """The estimator, or one that predicts the same and can be loaded without fspipe."""
        return estimator

    def coefficients(self, estimator: Any) -> Any:
        return getattr(estimator, "coef_", None)

    def intercept(self, estimator: Any) -> Any:
        return getattr(estimator, "intercept_", None)

    def trees(self, estimator: Any) -> Trees | None:
        """A booster's trees, if they are small enough for ``LeafMasks``."""
        return None

    def importances(self, estimator: Any) -> np.ndarray | None:
        """One for each column; a booster's are shares of the total gain."""
        return getattr(estimator, "feature_importances_", None)

    def shap_values(self, estimator: Any, X: Any) -> np.ndarray | None:
        """With shape (n_rows, n_outputs, n_columns + 1), the expected value last."""
        return None


class Booster(Library):
    """A library of boosted trees that takes DataFrames, and whose parameters have several names."""

    takes_signed_durations = True
    predicts_likeliest = True

    def takes_any_parameter(self, cls: type) -> bool:
        return False  # it would take a misspelt one, and ignore it

    def copy(self, estimator: Any, changes: Params) -> Any:
        replaced = set(map(self.usual_name, changes))
        params = {k: v for k, v in estimator.get_params().items() if self.usual_name(k) not in replaced}
        return type(estimator)(**params, **{k: v for k, v in changes.items() if v is not None})

    def is_tree(self, params: Params) -> bool:
        return True

    def takes_frame(self, params: Params, n_levels: np.ndarray, constrained: bool) -> bool:
        return True


LIBRARIES: Registry[Library] = Registry("library", "fspipe.models.libraries")
_ANY_LIBRARY = Library()


def register_library(cls: L) -> L:
    LIBRARIES.add(cls.__name__, cls())
    return cls


def library_of(cls: type) -> Library:
    """The adapter of an estimator class."""
    libraries = list(LIBRARIES.values())
    for base in cls.__mro__:
        for library in libraries:
            if base.__name__ in library.base_classes and base.__module__.partition(".")[0] == library.package:
                return library
    return _ANY_LIBRARY


def last_step(estimator: Any) -> Any:
    """The estimator, or the one that ends it if it is a Pipeline."""
    return last_step(estimator[-1]) if isinstance(estimator, Pipeline) else estimator


def weight_argument(estimator: Any) -> str | None:
    """The keyword under which ``fit`` takes row weights, if it does."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        inner = weight_argument(last)
        return inner and f"{name}__{inner}"
    return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None


def shares(importances: np.ndarray) -> np.ndarray:
    """Scaled so that those above 0 add up to 1."""
    return importances / (importances[importances > 0].sum() or 1.0)
