"""The families of scikit-learn's estimators that need more than its common interface."""

from typing import Any

import numpy as np
import pandas as pd

from fspipe.data.table import Table
from fspipe.models.column_parameters import Categoricals, ColumnGroups, Monotone, Unsupported
from fspipe.models.level_encoding import FEW_LEVELS, has_rare_levels
from fspipe.models.library import Library, Params, Rows, library_of, register_library, shares
from fspipe.runtime.errors import UserError


class ScikitLearn(Library):
    package = "sklearn"

    def predicts_from_classes(self, estimator: Any) -> bool:
        return type(estimator).__module__.startswith("sklearn.")


@register_library
class SimpleClassifiers(ScikitLearn):
    base_classes = (
        "SVC",
        "LinearSVC",
        "KNeighborsClassifier",
        "SGDClassifier",
        "RidgeClassifier",
        "RidgeClassifierCV",
    )


@register_library
class LogisticModels(ScikitLearn):
    base_classes = ("LogisticRegression",)

    def defaults(self, estimator: Any, seed: int) -> dict[str, Any]:
        own = super().defaults(estimator, seed)
        own.pop("n_jobs", None)  # deprecated there
        return own


class _PickedByPosition(Unsupported):
    fix_if_nested = "Pick its columns by name or with make_column_selector."

    def is_set(self, value: Any) -> bool:
        picked = [columns for _, _, columns in value if not callable(columns)]
        slices = [part for part in picked if isinstance(part, slice)]
        bounds = [bound for part in slices for bound in (part.start, part.stop)]
        return any(np.asarray(part).dtype.kind in "iub" for part in [*picked, *bounds])


@register_library
class ColumnTransformers(ScikitLearn):
    base_classes = ("ColumnTransformer",)
    column_parameters = {"transformers": _PickedByPosition()}  # noqa: RUF012


@register_library
class NaiveBayes(ScikitLearn):
    base_classes = ("GaussianNB",)

    def can_fit(self, estimator: Any, X: Any, y: np.ndarray) -> bool:
        X = np.asarray(X)
        return bool((X[0] != X).any())


@register_library
class Discriminant(ScikitLearn):
    base_classes = ("LinearDiscriminantAnalysis",)

    def can_fit(self, estimator: Any, X: Any, y: np.ndarray) -> bool:
        X, (_, first, inverse) = np.asarray(X), np.unique(y, return_index=True, return_inverse=True)
        return bool((X[first[inverse]] != X).any())


class ExactTrees(ScikitLearn):
    def is_tree(self, params: Params) -> bool:
        return True

    def check_units(self, name: str, table: Table, scaled: bool) -> None:
        # These trees work in single precision, and take values within 1e-7 of each other for equal.
        sizes = np.fmax(np.abs(table.profile.low), np.abs(table.profile.high))
        unfit = (table.profile.n_seen > 0) & (
            (sizes > np.finfo(np.float32).max) | ((sizes > 0) & (sizes < 1e-6))
        )
        if unfit.any() and not scaled:
            raise UserError(
                f"The values of '{table.names[unfit][0]}' are too large or too small for the model '{name}'. "
                "Change their units, or set model.preprocess=standard."
            )
        if 0 < np.ptp(table.y) < 1e-6:
            raise UserError(f"The target varies too little for the model '{name}'. Change its units.")


@register_library
class GradientBoosting(ExactTrees):
    base_classes = ("GradientBoostingClassifier", "GradientBoostingRegressor")


@register_library
class Forests(ExactTrees):
    """Single trees and their averages. An indicator sets one level apart a split, which is too slow for many."""

    base_classes = tuple(
        kind + task
        for kind in ("DecisionTree", "ExtraTree", "RandomForest", "ExtraTrees")
        for task in ("Classifier", "Regressor")
    )
    column_parameters = {"monotonic_cst": Monotone()}  # noqa: RUF012

    def takes_frame(self, params: Params, n_levels: np.ndarray, constrained: bool) -> bool:
        return bool((n_levels > FEW_LEVELS).any() or (constrained and len(n_levels)))

    def encodes(self, params: Params, counts: np.ndarray, adjusted: bool) -> str:
        return "target" if len(counts) > FEW_LEVELS else "indicators"


def is_averaged_trees(estimator: Any) -> bool:
    """Whether it is exactly one of scikit-learn's trees or forests, whose nodes can be read."""
    cls: type = type(estimator)
    return isinstance(library_of(cls), Forests) and cls.__module__.startswith("sklearn.")


def is_linear(estimator: Any) -> bool:
    cls = type(estimator)
    return cls.__module__.startswith("sklearn.linear_model") or cls.__name__ in ("LinearSVC", "LinearSVR")


@register_library
class HistogramBoosting(ScikitLearn):
    base_classes = ("HistGradientBoostingClassifier", "HistGradientBoostingRegressor")
    column_parameters = {  # noqa: RUF012
        "monotonic_cst": Monotone(),
        "interaction_cst": ColumnGroups(("pairwise", "no_interactions")),
        "categorical_features": Categoricals(("from_dtype",)),
    }
    patience = "n_iter_no_change"

    def translated(self, params: Params) -> dict[str, Any]:
        switch = {"early_stopping": True} if type(params.get("early_stopping")) is int else {}
        return super().translated(params) | switch

    def is_tree(self, params: Params) -> bool:
        return True

    def takes_frame(self, params: Params, n_levels: np.ndarray, constrained: bool) -> bool:
        return params["categorical_features"] is not None and (constrained or len(n_levels) > 0)

    def encodes(self, params: Params, counts: np.ndarray, adjusted: bool) -> str | None:
        refused = len(counts) > params["max_bins"]
        return "target" if refused or (has_rare_levels(counts) and not adjusted) else None

    def column_order(self, params: Params, categorical: np.ndarray) -> np.ndarray:
        # It moves the categorical columns to the front, but leaves interaction_cst pointing where they were.
        first = categorical & self.column_parameters["interaction_cst"].is_set(params["interaction_cst"])
        return np.argsort(~first, kind="stable")

    def validation_share(self, params: Params, independent_rows: bool) -> float:
        share = params["validation_fraction"]
        if independent_rows or params["early_stopping"] is not True or share is None:
            return 0.0  # its own split is random and stratified
        return share if share < 1 else 0.1

    def fit(self, estimator: Any, train: Rows, validation: Rows | None, categorical: np.ndarray) -> None:
        X, y, weights = train
        if len(categorical):
            estimator.set_params(categorical_features=categorical)
        # It fails on a column without values, and could never split one of fewer values than a leaf holds.
        unusable = np.asarray(pd.notna(X)).sum(axis=0) < estimator.min_samples_leaf
        unusable[categorical] = False
        if unusable.any():
            X = X.copy()
            cells: Any = getattr(X, "iloc", X)
            cells[:, unusable] = 0.0
        names = ("X_val", "y_val", "sample_weight_val")
        estimator.fit(X, y, sample_weight=weights, **dict(zip(names, validation or (), strict=False)))

    def importances(self, estimator: Any) -> np.ndarray:
        # No public attribute or method gives the gain, so the private trees are read. A test guards this.
        nodes = np.concatenate([tree.nodes for trees in estimator._predictors for tree in trees])
        splits = nodes[nodes["is_leaf"] == 0]
        column = splits["feature_idx"]
        if estimator.is_categorical_ is not None:  # the trees see the categorical columns first
            column = np.argsort(~estimator.is_categorical_, kind="stable")[column]
        return shares(np.bincount(column, splits["gain"], estimator.n_features_in_))
