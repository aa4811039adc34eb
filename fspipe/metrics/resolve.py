"""From a ``metric`` setting to a Metric."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from pkgutil import resolve_name
from typing import Any, get_args

import numpy as np

from fspipe.data.table import Table
from fspipe.data.target import Target
from fspipe.metrics.callables import Call, is_scorer, scorer_call
from fspipe.metrics.catalog import METRICS, Definition, define
from fspipe.metrics.formulas import COUNT_FORMULAS, FOLD_FORMULAS, FORMULAS
from fspipe.metrics.metric import Metric, Response, Traits
from fspipe.runtime.errors import UserError, suggest

# A name; a function or a scorer; or a mapping with one of those under name or _target_, and its parameters.
MetricSpec = str | Callable[..., Any] | Mapping[str, Any]
_OWN_KEYS = ("name", "_target_", "columns", "greater_is_better", "response", "pooled")
_SHORT_NAMES = {"pinball": "neg_mean_pinball_loss", "pinball_loss": "neg_mean_pinball_loss"}


def get_metric(spec: MetricSpec, task: Target) -> Metric:
    """The metric of a setting. ``auto`` is the target's default, and ``neg_loss`` its log loss or squared error."""
    if isinstance(spec, Mapping) and spec.keys() == {"name"}:
        spec = spec["name"]
    if isinstance(spec, str):
        name = {"auto": task.usual_metrics[0], "neg_loss": task.loss_metric}.get(
            spec, _SHORT_NAMES.get(spec, spec)
        )
        if METRICS.find(name, "metric").__module__ == define.__module__:
            return _built_in(name, task)
    return _build(spec if isinstance(spec, Mapping) else {"name": spec}, task)


def metric_columns(spec: Any) -> dict[str, str]:
    """The function's argument -> the column of the table that it is given."""
    columns = spec.get("columns", {}) if isinstance(spec, Mapping) else {}
    if not isinstance(columns, Mapping):
        raise UserError(
            "metric.columns should map the metric's arguments to columns, such as {amount: Amount}."
        )
    return {argument: str(name) for argument, name in columns.items()}


def check_metric(metric: Metric, table: Table) -> None:
    """Refuse, before any fit, parameters or weights that a function will not take."""
    if not metric.is_batched:
        rows = table.take_rows(np.union1d(np.arange(min(table.n_rows, 50)), _one_of_each_stratum(table)))
        metric.score(rows, table.task.dummy(table.y, table.weights, rows.n_rows))


def _one_of_each_stratum(table: Table) -> np.ndarray:
    return np.unique(table.task.strata(table.y), return_index=True)[1]


@cache
def _built_in(name: str, task: Target) -> Metric:
    metric = _build({"name": name}, task)
    by_fold = FOLD_FORMULAS | (COUNT_FORMULAS if task.name == "count" else {})
    if name in FORMULAS or name in by_fold:
        return replace(metric, formula=FORMULAS.get(name), fold_formula=by_fold.get(name), is_batched=True)
    return metric


def _build(settings: Mapping[str, Any], task: Target) -> Metric:
    params = {key: value for key, value in settings.items() if key not in _OWN_KEYS}
    name, definition = _definition(settings)
    if not isinstance(definition, Definition):
        call = scorer_call(name, definition, params, task)
        traits = Traits(response=call.response, pooled=bool(settings.get("pooled")))
        return Metric(name, task, traits, call, is_batched=False, columns=metric_columns(settings))
    _check_target(name, definition, task)
    changes = {key: settings[key] for key in ("response", "pooled") if key in settings}
    if changes.get("response", "values") not in get_args(Response):
        raise UserError(f"metric.response: {suggest(changes['response'], get_args(Response))}")
    name = "_".join([name, *map(str, params.values())])
    metric = Metric(
        name, task, replace(definition.traits, **changes), None, None, False, metric_columns(settings)
    )
    function, params = definition.function, {**definition.params, **params}
    # scikit-learn's functions take 1 for the positive class, unless they are told a label.
    coded = getattr(function, "func", function).__module__.startswith(("sklearn.", "fspipe.")) and not (
        params.keys() & {"pos_label", "labels"}
    )
    if not coded and task.n_classes == 2 and "pos_label" in inspect.signature(function).parameters:
        params.setdefault("pos_label", task.classes[task.positive])
    sign = 1 if settings.get("greater_is_better", definition.greater_is_better) else -1
    return replace(metric, formula=Call(name, function, params, sign, metric.response, coded))


def _definition(settings: Mapping[str, Any]) -> tuple[str, Definition | Callable[..., float]]:
    """The metric's name, and its definition or scorer."""
    if ("name" in settings) == ("_target_" in settings):
        raise UserError("metric needs either a name or a _target_, such as {name: fbeta, beta: 2}.")
    found = settings["name"] if "name" in settings else _import_function(settings["_target_"])
    if not callable(found):
        name = _SHORT_NAMES.get(found, found)
        return name, METRICS.find(name, "metric")
    name = getattr(found, "__name__", "").strip("<>").replace("lambda", "") or "custom"
    if is_scorer(found):
        return name, found
    # scikit-learn's own functions are known, with their direction and bounds.
    for known, definition in METRICS.items():
        if definition.function is found and not definition.params:
            return known, replace(definition, for_many_classes=None)
    definition = define(found, settings.get("greater_is_better"))
    return name if definition.greater_is_better else f"neg_{name}", definition


def _import_function(path: str) -> Callable[..., float]:
    """A function is checked before it is called, so that a study cannot name one that does something else."""
    try:
        found = resolve_name(path)
        first = list(inspect.signature(found).parameters)[:2]
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise UserError(f"metric._target_: cannot import the function '{path}' ({error}).") from None
    if isinstance(found, type) or len(first) < 2 or not (is_scorer(found) or first[0].startswith("y")):
        raise UserError(
            f"metric._target_: '{path}' is not a function of (y_true, y_pred) or a scorer of (estimator, X, y)."
        )
    return found


def _check_target(name: str, definition: Definition, task: Target) -> None:
    if definition.tasks is not None and task.name not in definition.tasks:
        raise UserError(
            f"metric: '{name}' does not apply to {task.name}. Use {task.usual_metrics[0]}, or set data.task."
        )
    if task.n_outputs > 1 and definition.for_many_classes:
        raise UserError(
            f"metric: '{name}' needs two classes, but there are {task.n_classes}. Use {definition.for_many_classes}."
        )
    if task.n_classes == 2 and name == "top_k_accuracy":
        raise UserError("metric: 'top_k_accuracy' is always 1 for two classes. Use accuracy.")
