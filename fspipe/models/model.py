"""A model: a validated estimator, and the form of input that it gets."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, get_args

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from fspipe.data.encoding import NO_LEVEL, Form, check_levels
from fspipe.data.table import Table
from fspipe.data.target import Target
from fspipe.metrics.metric import Metric
from fspipe.models.catalog import MODELS, Preprocess
from fspipe.models.estimators import as_settings, build_estimator, own_parameters
from fspipe.runtime.errors import UserError, suggest

# A name; {name: ..., parameters}; {_target_: import path, parameters}; or an estimator.
ModelSpec = Any


@dataclass(frozen=True, eq=False)
class Model:
    """An unfitted estimator with its preprocessing and the grid to tune it over."""

    name: str
    estimator: Any
    preprocess: Preprocess
    tune: Mapping[str, list[Any]] = field(default_factory=dict)

    @cached_property
    def params(self) -> dict[str, Any]:
        return self.estimator.get_params()

    @cached_property
    def form(self) -> Form:
        """Which encoded matrix the estimator gets, unless it ``takes_frame``."""
        if self.preprocess == "standard":
            return "standard"
        return "gaps" if self._input_tags.allow_nan else "filled"

    @cached_property
    def weight_argument(self) -> str | None:
        """The keyword under which ``fit`` takes row weights, if it does."""
        prefix, last = "", self.estimator
        while isinstance(last, Pipeline):
            prefix, last = f"{prefix}{last.steps[-1][0]}__", last.steps[-1][1]
        return f"{prefix}sample_weight" if has_fit_parameter(last, "sample_weight") else None

    @cached_property
    def has_probabilities(self) -> bool:
        """Whether the estimator gives class probabilities. If not, ``Predictions.proba`` only ranks the rows."""
        return hasattr(self.estimator, "predict_proba")

    @cached_property
    def _input_tags(self) -> Any:
        return get_tags(self.estimator).input_tags

    @cached_property
    def _takes_categories(self) -> bool:
        return (
            self.params.get("categorical_features") == "from_dtype"
            or self.params.get("enable_categorical") is True
            or type(self.estimator).__module__.startswith("lightgbm")
        )

    def takes_frame(self, table: Table) -> bool:
        """Whether the estimator gets a DataFrame with one column a feature, and not an encoded matrix."""
        native = self.preprocess == "minimal" and self._takes_categories
        return self.preprocess == "none" or (native and bool(table.schema.categorical.any()))

    def takes_sparse(self, table: Table) -> bool:
        """Whether the estimator gets this table's sparse values as a sparse matrix, and so not centred."""
        return table.is_sparse and self._input_tags.sparse and not self.takes_frame(table)

    def takes_sparse_levels(self, table: Table) -> bool:
        """Whether it gets a sparse matrix for the table's many levels alone. Missing numbers are then filled."""
        return (
            table.has_many_levels
            and self._input_tags.sparse
            and not (table.is_sparse or self.takes_frame(table))
        )

    def owners(self, train: Table) -> np.ndarray:
        """The feature behind each column of the estimator's input, in ascending order."""
        one_each = self.takes_frame(train) or not train.schema.categorical.any()
        return np.arange(train.n_features) if one_each else train.encoding.feature

    def inputs(self, table: Table, train: Table) -> Any:
        """The estimator's input for ``table``, with preprocessing learnt from ``train``."""
        if self.preprocess == "none":
            return table.as_given().frame()
        if self.takes_frame(train):
            return _categories_frame(table, train)
        if self.takes_sparse(train):
            return train.encoding.transform_sparse(table, self.form)
        if self.takes_sparse_levels(train):  # trees take no missing value in a sparse matrix
            return train.encoding.transform_sparse(
                table, "filled" if self.form == "gaps" else self.form, centred=True
            )
        return table.matrix(self.form) if table is train else train.encoding.transform(table, self.form)

    def with_params(self, **params: Any) -> "Model":
        return replace(self, estimator=clone(self.estimator).set_params(**params), tune={})

    def check(self, table: Table, metric: Metric | None = None) -> None:
        """Refuse, by name, weights, a metric or a column that this model cannot serve."""
        if self.preprocess != "none":
            check_levels(table.schema)
        if table.weights is not None and self.weight_argument is None:
            raise UserError(
                f"The model '{self.name}' cannot take row weights. Choose another model, or remove data.weights."
            )
        if metric and metric.needs_probabilities and not self.has_probabilities:
            raise UserError(
                f"The metric '{metric.name}' needs probabilities, which the model '{self.name}' does not give. "
                "Choose another metric or model."
            )


def _categories_frame(table: Table, train: Table) -> pd.DataFrame:
    """Numbers as they are and categoricals as category codes, under names that any library accepts."""
    frame, encoding = pd.DataFrame(table.values, copy=True).add_prefix("x"), train.encoding
    for j in np.flatnonzero(table.schema.categorical):
        levels = encoding.level[encoding.starts[j] : encoding.starts[j + 1]]
        if len(levels) == 1 and levels[0] != NO_LEVEL:  # one indicator stands for two levels
            levels = np.unique(train.column(j))
        known = pd.Index(levels[levels >= 0].astype(np.intp))
        frame.isetitem(j, pd.Categorical.from_codes(known.get_indexer(table.column(j)), known))
    return frame


def task_of(spec: ModelSpec) -> str:
    """The task that an estimator object implies, or ``auto``."""
    if not _is_estimator(spec):
        return "auto"
    return "classification" if is_classifier(spec) else "regression" if is_regressor(spec) else "auto"


def _is_estimator(spec: ModelSpec) -> bool:
    return hasattr(spec, "fit") and not isinstance(spec, type)


def resolve_model(
    spec: ModelSpec, task: Target, seed: int, changes: Mapping[str, Any] | None = None
) -> Model:
    """Build and validate a model, with ``changes`` laid over its settings.

    Its seed and thread count are set unless the user set them.
    """
    if isinstance(spec, Model) and not changes:
        return spec
    changes = {key: value for key, value in (changes or {}).items() if key not in ("name", "_target_")}
    if changes and "tune" not in changes and not _is_estimator(spec):  # the grid stays, less what is now set
        grid = spec.tune if isinstance(spec, Model) else as_settings(spec).get("tune")
        if isinstance(grid, Mapping):
            changes["tune"] = {key: values for key, values in grid.items() if key not in changes}
    if isinstance(spec, Model):
        model = _changed(spec, changes)
    elif _is_estimator(spec):
        model = _changed(Model(type(spec).__name__, spec, _preprocess_for(spec)), changes)
    else:
        model = _from_settings(as_settings(spec) | changes, task)
    kind = get_tags(model.estimator).estimator_type
    if kind not in (None, "classifier" if task.n_classes else "regressor"):
        raise UserError(
            f"model: '{model.name}' is not for {task.name}. Choose another model, or set data.task."
        )
    unset = {"random_state": seed, "n_jobs": 1}
    if isinstance(model.estimator, MODELS["logistic"].estimator_class("classification") or ()):
        del unset["n_jobs"]  # deprecated there
    for key, value in model.estimator.get_params().items():
        if value is None and (key in unset or key.endswith("__random_state")):
            model.estimator.set_params(**{key: unset[key.rpartition("__")[2]]})
    if type(model.estimator).__module__.startswith("lightgbm"):
        model.estimator.set_params(verbose=model.estimator.get_params().get("verbose", -1))
    _check_values(model)
    return model


def _preprocess_for(estimator: Any) -> Preprocess:
    """A pipeline that starts by picking columns needs the DataFrame as it is."""
    first = estimator.steps[0][1] if isinstance(estimator, Pipeline) else None
    return "none" if isinstance(first, ColumnTransformer) else "minimal"


def _changed(model: Model, changes: Mapping[str, Any]) -> Model:
    estimator = clone(model.estimator)
    if params := own_parameters(changes):
        try:
            estimator.set_params(**params)
        except ValueError as error:
            raise UserError(f"model: {error}") from None
    return Model(
        model.name, estimator, changes.get("preprocess") or model.preprocess, changes.get("tune") or {}
    )


def _from_settings(settings: Mapping[str, Any], task: Target) -> Model:
    name, estimator, preprocess = build_estimator(settings, task.name)
    return Model(name, estimator, settings.get("preprocess") or preprocess, settings.get("tune") or {})


def _check_values(model: Model) -> None:
    if model.preprocess not in (known := get_args(Preprocess)):
        raise UserError(
            f"model.preprocess: there is no '{model.preprocess}'. {suggest(model.preprocess, known)}"
        )
    if not isinstance(model.tune, Mapping) or not all(isinstance(v, list) and v for v in model.tune.values()):
        raise UserError("model.tune should map parameters to lists, such as {C: [0.1, 1, 10]}.")
    for key in model.tune.keys() - model.params.keys():
        raise UserError(f"model.tune: '{model.name}' has no parameter '{key}'. {suggest(key, model.params)}")
    tried = [model.with_params(**{key: value}) for key, values in model.tune.items() for value in values]
    for candidate in [model, *tried]:
        if hasattr(candidate.estimator, "_parameter_constraints"):
            try:
                candidate.estimator._validate_params()
            except ValueError as error:
                raise UserError(f"model: {error}") from None
