"""A model: a validated estimator, and the form of input that it gets."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, get_args

import numpy as np
import pandas as pd
from sklearn.base import is_classifier, is_regressor
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from fspipe.data.encoding import Form, check_levels
from fspipe.data.schema import Kind
from fspipe.data.table import Table
from fspipe.data.target import Target
from fspipe.metrics.metric import Metric
from fspipe.models.catalog import MODELS, Preprocess
from fspipe.models.class_weights import coded_class_weights
from fspipe.models.column_parameters import Categoricals, ColumnParameter, Monotone
from fspipe.models.estimators import as_settings, build_estimator, own_parameters
from fspipe.models.library import Library, last_step, library_of, weight_argument
from fspipe.runtime.errors import UserError, listing, suggest

# A name; {name: ..., parameters}; {_target_: import path, parameters}; or an estimator.
ModelSpec = Any
NO_LABEL = " "  # the only category of a column that no model is given; text is stripped, so no row has it


@dataclass(frozen=True, eq=False)
class Model:
    """An unfitted estimator with its preprocessing and the grid to tune it over."""

    name: str
    estimator: Any
    preprocess: Preprocess
    tune: Mapping[str, list[Any]] = field(default_factory=dict)
    seed: int = 0

    @cached_property
    def library(self) -> Library:
        return library_of(type(self.estimator))

    @cached_property
    def params(self) -> dict[str, Any]:
        """The estimator's parameters. Weights of evidence are learnt in each fit, so they count as one."""
        return self.estimator.get_params() | ({"preprocess": "woe"} if self.preprocess == "woe" else {})

    @cached_property
    def settings(self) -> dict[str, Any]:
        """``params`` under their usual names, whatever aliases were used."""
        return _settings(self.estimator)

    @property
    def is_named(self) -> bool:
        """Whether it was asked for by a short name, and not by its class or as an object."""
        return self.name in MODELS

    @property
    def is_tree(self) -> bool:
        """Whether the estimator, or the last step of a Pipeline, is made of decision trees."""
        last = last_step(self.estimator)
        return library_of(type(last)).is_tree(last.get_params())

    @property
    def has_gain(self) -> bool:
        """Whether the estimator itself is made of trees, and records what their splits gain."""
        return self.library.is_tree(self.params) and self.library.records_gain(self.estimator)

    @cached_property
    def column_parameters(self) -> dict[str, ColumnParameter]:
        """The parameters that are set and point at columns."""
        return _column_parameters(self.estimator)

    @cached_property
    def refers_to_positive_class(self) -> bool:
        """Whether a parameter is about the class that the estimator knows as 1."""
        monotone = any(isinstance(kind, Monotone) for kind in self.column_parameters.values())
        return monotone or self._weights_positive_class

    @cached_property
    def _weights_positive_class(self) -> bool:
        return any(
            _settings(part).get("scale_pos_weight") not in (None, 1) for part in _parts(self.estimator)
        )

    @cached_property
    def form(self) -> Form:
        """Which encoded matrix the estimator gets, unless it ``takes_frame``."""
        if self.preprocess == "standard":
            return "standard"
        return "missing" if self._input_tags.allow_nan else "filled"

    @cached_property
    def has_probabilities(self) -> bool:
        """Whether it gives probabilities of classes or of surviving. If not, ``Predictions.proba`` only ranks."""
        if task_of(self.estimator) == "survival":
            return library_of(type(last_step(self.estimator))).has_survival_curves(last_step(self.estimator))
        return hasattr(self.estimator, "predict_proba")

    @cached_property
    def _input_tags(self) -> Any:
        return get_tags(self.estimator).input_tags

    def takes_frame(self, table: Table) -> bool:
        """Whether the estimator gets a DataFrame with one column a feature, and not an encoded matrix."""
        if self.preprocess != "minimal":
            return self.preprocess in ("none", "woe")
        if self.form != "missing" or (table.is_sparse and self._input_tags.sparse):
            return False
        return self.library.takes_frame(self.settings, table.schema.n_levels, bool(self.column_parameters))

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
            return _native_frame(table.as_given(), self.library.forbidden_in_names)
        if self.takes_sparse(train):
            return train.encoding.transform_sparse(table, self.form)
        if self.takes_sparse_levels(train):  # trees take no missing value in a sparse matrix
            return train.encoding.transform_sparse(
                table, "filled" if self.form == "missing" else self.form, centred=True
            )
        return table.matrix(self.form) if table is train else train.encoding.transform(table, self.form)

    def with_params(self, **params: Any) -> "Model":
        estimator = self.library.copy(self.estimator, self.library.translated(params))
        return replace(self, estimator=estimator, tune={})

    def unconstrained(self) -> "Model":
        """This model without the parameters that point at columns, for a table of other columns."""
        estimator = self.library.copy(self.estimator, dict.fromkeys(self.column_parameters))
        tune = {
            k: v
            for k, v in self.tune.items()
            if self.library.usual_name(k) not in self.library.column_parameters
        }
        return replace(self, estimator=estimator, tune=tune)

    def by_feature_name(self, table: Table) -> dict[str, Any]:
        """The values of ``column_parameters``, with positions in the user's table turned into names."""
        names = table.schema.all_names.tolist() if self.column_parameters else []
        return {
            name: kind.read(self.settings[name], names, f"model.{name}")
            for name, kind in self.column_parameters.items()
        }

    def check(self, table: Table, metric: Metric | None = None) -> None:
        """Refuse, by name, weights, a metric, a column or a parameter that this model cannot serve."""
        if self.preprocess != "none":
            check_levels(table.schema)
        if table.weights is not None and weight_argument(self.estimator) is None:
            raise UserError(
                f"The model '{self.name}' cannot take row weights. Choose another model, or remove "
                f"data.{'exposure' if table.task.weights_have_a_unit else 'weights'}."
            )
        if metric and metric.needs_probabilities and not self.has_probabilities:
            raise UserError(
                f"The metric '{metric.name}' needs probabilities, which the model '{self.name}' does not give. "
                "Choose another metric or model."
            )
        self.library.check_units(self.name, table, self.preprocess == "standard")
        for candidate in self._candidates:
            candidate._check_classes(table.task)
            candidate._check_columns(table)

    @property
    def is_adjusted(self) -> bool:
        """Whether the user set it up so closely that it must get its categoricals as they are."""
        return bool(self.column_parameters) or not self.is_named

    def level_notes(self, table: Table) -> list[str]:
        """Says so if the model gets levels as they are, though they are too rare for it to use."""
        if not (self.is_adjusted and self.preprocess == "minimal" and self.takes_frame(table)):
            return []
        passed_over = []
        for j in np.flatnonzero(table.schema.kinds == Kind.CATEGORICAL):
            counts = np.unique(table.column(j), return_counts=True)[1]
            ways = [self.library.encodes(self.settings, counts, adjusted) for adjusted in (False, True)]
            if ways[0] and not ways[1]:
                passed_over.append(table.names[j])
        if not passed_over:
            return []
        return [
            f"The model '{self.name}' ignores levels of fewer than about ten rows, and {listing(passed_over, 5)} "
            "has many. Named as model=lightgbm or boosting, with no constraints, it gets their mean target instead."
        ]

    @cached_property
    def _candidates(self) -> list["Model"]:
        """This model, and one for each value in its grid."""
        return [self, *(self.with_params(**{key: value}) for key in self.tune for value in self.tune[key])]

    def _check_classes(self, task: Target) -> None:
        if self.preprocess == "woe" and task.n_classes != 2:
            raise UserError(
                "Weights of evidence (model.preprocess=woe, and the model scorecard) need a target of two classes. "
                "Choose another model or pipeline."
            )
        if self._weights_positive_class and task.n_classes != 2:
            raise UserError(
                "model.scale_pos_weight needs a target of two classes. Remove it, or weight the rows."
            )
        if self.refers_to_positive_class and task.n_classes > 2:
            raise UserError(
                "model: a monotone constraint has no direction among three or more classes. Remove it."
            )
        if task.n_classes:
            coded_class_weights(self.params, task, np.arange(task.n_classes))

    def _check_columns(self, table: Table) -> None:
        if self.preprocess == "woe" and self.column_parameters:
            raise UserError(
                f"model.{min(self.column_parameters)} is about the columns as they are, but preprocess=woe replaces "
                "them. Remove one of the two."
            )
        for name, named in self.by_feature_name(table).items():
            kind, framed = self.column_parameters[name], self.takes_frame(table)
            if isinstance(kind, Categoricals) and not framed:
                raise UserError(
                    f"model.{name} needs the columns as they are, but the model '{self.name}' gets them encoded. "
                    "Name them in data.categorical instead."
                )
            categorical = table.names[(table.as_given() if framed else table).schema.categorical]
            if isinstance(kind, Monotone) and named.keys() & set(categorical):
                raise UserError(
                    f"model.{name}: '{min(named.keys() & set(categorical))}' is categorical, so it has no order to "
                    "rise or fall with. Give it 0, or store it as numbers."
                )


def _native_frame(table: Table, forbidden: str) -> pd.DataFrame:
    """Numbers and categories as they are. Characters of a name that the library refuses become underscores."""
    names = table.names.tolist()
    if forbidden:
        names = [re.sub(f"[{re.escape(forbidden)}]", "_", name) for name in names]
    if len(set(names)) < len(names):
        names = [f"{name}_{j}" for j, name in enumerate(names)]
    frame = pd.DataFrame(table.values, columns=names, copy=True)
    for j in np.flatnonzero(table.schema.categorical):
        codes, labels = np.nan_to_num(table.column(j), nan=-1).astype(np.intp), table.schema.levels[j]
        if table.schema.kinds[j] == Kind.TEXT:
            codes, labels = np.full_like(codes, -1), [NO_LABEL]
        frame.isetitem(j, pd.Categorical.from_codes(codes, pd.Index(labels, dtype=str)))
    return frame


def _parts(estimator: Any) -> Iterator[Any]:
    """An estimator, and those inside it."""
    yield estimator
    yield from filter(_is_estimator, estimator.get_params().values())


def _settings(estimator: Any) -> dict[str, Any]:
    library, params = library_of(type(estimator)), estimator.get_params(deep=False)
    given = {library.usual_name(name): value for name, value in params.items() if value is not None}
    return dict.fromkeys(map(library.usual_name, params)) | given


def _column_parameters(estimator: Any) -> dict[str, ColumnParameter]:
    kinds, settings = library_of(type(estimator)).column_parameters, _settings(estimator)
    return {name: kind for name, kind in kinds.items() if kind.is_set(settings.get(name))}


def task_of(spec: ModelSpec) -> str:
    """The task that an estimator object implies, or ``auto``."""
    if not _is_estimator(spec):
        return "auto"
    usual = "classification" if is_classifier(spec) else "regression" if is_regressor(spec) else "auto"
    return library_of(type(last_step(spec))).only_task(last_step(spec)) or usual


def _is_estimator(spec: ModelSpec) -> bool:
    return hasattr(spec, "fit") and hasattr(spec, "get_params") and not isinstance(spec, type)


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
    is_supervised = get_tags(model.estimator).estimator_type in (None, "classifier", "regressor")
    if not is_supervised or task_of(model.estimator) not in task.model_tasks:
        raise UserError(
            f"model: '{model.name}' is not for {task.name}. Choose another model, or set data.task."
        )
    for part in _parts(model.estimator):
        library, given = library_of(type(part)), _settings(part)
        unset = {
            k: v for k, v in library.defaults(part, seed).items() if given.get(library.usual_name(k)) is None
        }
        part.set_params(**unset)
    model = replace(model, seed=seed)
    _check_values(model)
    return model


def _preprocess_for(estimator: Any) -> Preprocess:
    """A pipeline that starts by picking columns needs the DataFrame as it is."""
    first = estimator.steps[0][1] if isinstance(estimator, Pipeline) else None
    return "none" if isinstance(first, ColumnTransformer) else "minimal"


def _changed(model: Model, changes: Mapping[str, Any]) -> Model:
    params = own_parameters(changes)
    _check_names(model, params, "model")
    try:
        estimator = model.with_params(**params).estimator
    except (ValueError, RuntimeError) as error:  # the second, from an estimator that cannot be cloned
        raise UserError(f"model: {error}") from None
    return Model(
        model.name, estimator, changes.get("preprocess") or model.preprocess, changes.get("tune") or {}
    )


def _from_settings(settings: Mapping[str, Any], task: Target) -> Model:
    name, estimator, preprocess = build_estimator(settings, task.name)
    estimator = library_of(type(estimator)).copy(estimator, {})  # its parts may be the user's own objects
    return Model(name, estimator, settings.get("preprocess") or preprocess, settings.get("tune") or {})


def _check_values(model: Model) -> None:
    known = get_args(Preprocess)
    if model.preprocess not in known:
        raise UserError(
            f"model.preprocess: there is no '{model.preprocess}'. {suggest(model.preprocess, known)}"
        )
    if not isinstance(model.tune, Mapping) or not all(isinstance(v, list) and v for v in model.tune.values()):
        raise UserError("model.tune should map parameters to lists, such as {C: [0.1, 1, 10]}.")
    _check_names(model, model.tune, "model.tune")
    for candidate in model._candidates:
        for part in list(_parts(candidate.estimator))[1:]:
            _refuse_inner_columns(part)
        if hasattr(candidate.estimator, "_parameter_constraints"):
            try:
                candidate.estimator._validate_params()
            except ValueError as error:
                raise UserError(f"model: {error}") from None


def _check_names(model: Model, keys: Iterable[str], where: str) -> None:
    for key in keys:
        known = [*model.params, *model.library.parameter_names(type(model.estimator))]
        if key not in known:
            raise UserError(f"{where}: '{model.name}' has no parameter '{key}'. {suggest(key, known)}")


def _refuse_inner_columns(part: Any) -> None:
    """What a step of a Pipeline gets depends on the steps before it, so its positions cannot be followed."""
    for name, kind in _column_parameters(part).items():
        raise UserError(
            f"model: the {name} of {type(part).__name__} cannot follow its columns inside another estimator. "
            + kind.fix_if_nested
        )
