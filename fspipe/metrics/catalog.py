"""The registry of metrics: scikit-learn's under their scorers' names, a few more, and plugins."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
from sklearn import metrics

from fspipe.metrics import survival
from fspipe.metrics.callables import response_of
from fspipe.metrics.metric import Response, Traits
from fspipe.runtime.registry import Registry

F = TypeVar("F", bound=Callable[..., float])
CLASSES, NUMBERS, DURATIONS = ("classification",), ("regression", "count"), ("survival",)


@dataclass
class Definition:
    """A metric before it meets a target."""

    function: Callable[..., float]  # of (y_true, y_pred), as in scikit-learn
    traits: Traits
    tasks: tuple[str, ...] | None = None  # the names of the targets that it serves; None for all
    greater_is_better: bool = True
    params: Mapping[str, Any] = field(default_factory=dict)
    for_many_classes: str | None = None  # it needs two classes, and this metric is the one to use with more


METRICS: Registry[Definition] = Registry("metric")


def define(
    function: Callable[..., float],
    greater_is_better: bool | None = None,
    response: Response | None = None,
    pooled: bool = False,
    tasks: tuple[str, ...] | None = None,
) -> Definition:
    """A function as a metric. One whose name ends in loss, error or deviance is negated unless told otherwise."""
    if greater_is_better is None:
        greater_is_better = not getattr(function, "__name__", "").endswith(("loss", "error", "deviance"))
    traits = Traits(response=response or response_of(function), pooled=pooled)
    return Definition(function, traits, tasks, greater_is_better)


def register_metric(
    name: str,
    *,
    greater_is_better: bool | None = None,
    response: Response | None = None,
    pooled: bool = False,
    tasks: tuple[str, ...] | None = None,
) -> Callable[[F], F]:
    """Function decorator: make a function of ``(y_true, y_pred)`` available as ``metric: name``.

    Parameters
    ----------
    name
        The metric's name in a study.
    greater_is_better
        False for a loss, which is then negated. By default a name that ends in loss, error or deviance is one.
    response
        ``values`` for predicted labels or numbers, ``proba`` for probabilities, or ``margin`` for any score that
        ranks the rows. Of two classes, the last two are the positive class's. By default a second argument
        called ``y_proba`` or ``y_score`` gets those, and any other gets values.
    pooled
        Compute it on all folds' predictions together, as suits a ratio, and not as a mean over folds.
    tasks
        The tasks that it serves, such as ``("classification",)``. By default all.

    Returns
    -------
    The decorator, which leaves the function as it is.
    """

    def decorate(function: F) -> F:
        definition = define(function, greater_is_better, response, pooled, tasks)
        definition.__module__ = function.__module__
        METRICS.add(name, definition)
        return function

    return decorate


def _ks(y_true: np.ndarray, y_score: np.ndarray, sample_weight: np.ndarray | None = None) -> float:
    """Kolmogorov and Smirnov's distance, by which the positive class's scores lie above the other's."""
    false_positives, true_positives, _ = metrics.roc_curve(y_true, y_score, sample_weight=sample_weight)
    return float(np.max(true_positives - false_positives))


def _gini(y_true: np.ndarray, y_score: np.ndarray, sample_weight: np.ndarray | None = None) -> float:
    return 2 * metrics.roc_auc_score(y_true, y_score, sample_weight=sample_weight) - 1


def _likelihood_ratio(which: int, y_true: np.ndarray, y_pred: np.ndarray, **weights: Any) -> float:
    return metrics.class_likelihood_ratios(y_true, y_pred, replace_undefined_by=1.0, **weights)[which]


def _add(
    name: str, function: Any, traits: Traits, tasks: tuple[str, ...], many: str | None = None, **params: Any
) -> None:
    """As in scikit-learn, the name of a negated loss starts with neg_."""
    METRICS.add(name, Definition(function, traits, tasks, not name.startswith("neg_"), params, many))


_SHARE = Traits(bounds=(0.0, 1.0), needs_spread=True)
_RANKING, _RATIO = replace(_SHARE, response="margin"), replace(_SHARE, pooled=True)
_SIGNED, _EXPLAINED = replace(_RATIO, bounds=(-1.0, 1.0)), replace(_RATIO, bounds=(-math.inf, 1.0))
_LOSS = Traits(bounds=(-math.inf, 0.0))

for _name in ("r2", "explained_variance"):
    _add(_name, getattr(metrics, f"{_name}_score"), _EXPLAINED, NUMBERS)
for _name in ("absolute_error", "pinball", "tweedie"):
    _add(f"d2_{_name}_score", getattr(metrics, f"d2_{_name}_score"), _EXPLAINED, NUMBERS)
for _name in (
    "max_error", "mean_absolute_error", "mean_absolute_percentage_error", "median_absolute_error",
    "mean_squared_error", "mean_squared_log_error", "root_mean_squared_error", "root_mean_squared_log_error",
    "mean_gamma_deviance", "mean_poisson_deviance", "mean_tweedie_deviance", "mean_pinball_loss",
):  # fmt: skip
    _add(f"neg_{_name}", getattr(metrics, _name), _LOSS, NUMBERS)

_add("d2_poisson", metrics.d2_tweedie_score, _EXPLAINED, NUMBERS, power=1)
for _name, _traits in {
    "concordance": _SHARE,
    "uno_concordance": _SHARE,
    "neg_integrated_brier_score": replace(_LOSS, response="proba"),
    "neg_partial_log_loss": _LOSS,
}.items():
    _add(_name, survival.FORMULAS[_name], _traits, DURATIONS)

_add("accuracy", metrics.accuracy_score, replace(_SHARE, needs_spread=False), CLASSES)
_add("balanced_accuracy", metrics.balanced_accuracy_score, _SHARE, CLASSES)
_add("top_k_accuracy", metrics.top_k_accuracy_score, _RANKING, CLASSES)
_add("matthews_corrcoef", metrics.matthews_corrcoef, _SIGNED, CLASSES)
_add("cohen_kappa", metrics.cohen_kappa_score, _SIGNED, CLASSES)
_add("neg_log_loss", metrics.log_loss, replace(_LOSS, response="proba"), CLASSES)
_add("neg_brier_score", metrics.brier_score_loss, replace(_LOSS, response="proba"), CLASSES)
for _name in ("d2_log_loss_score", "d2_brier_score"):
    _add(_name, getattr(metrics, _name), replace(_EXPLAINED, response="proba"), CLASSES)
_add("roc_auc", metrics.roc_auc_score, _RANKING, CLASSES, "roc_auc_ovr")
_add("gini", _gini, replace(_RANKING, bounds=(-1.0, 1.0)), CLASSES, "roc_auc_ovr")
_add("ks", _ks, _RANKING, CLASSES, "roc_auc_ovr")
_add("average_precision", metrics.average_precision_score, _RANKING, CLASSES, "balanced_accuracy")
for _name, _which, _bounds in (("positive", 0, (0.0, math.inf)), ("neg_negative", 1, (-math.inf, 0.0))):
    _traits = replace(_RATIO, bounds=_bounds)
    _add(
        f"{_name}_likelihood_ratio", partial(_likelihood_ratio, _which), _traits, CLASSES, "balanced_accuracy"
    )
for _name in ("ovr", "ovo"):
    for _suffix, _average in (("", "macro"), ("_weighted", "weighted")):
        _traits = replace(_SHARE, response="proba")
        _add(
            f"roc_auc_{_name}{_suffix}",
            metrics.roc_auc_score,
            _traits,
            CLASSES,
            multi_class=_name,
            average=_average,
        )
for _name in ("precision", "recall", "f1", "fbeta", "jaccard"):
    _function, _traits = getattr(metrics, f"{_name}_score"), _SHARE if _name == "recall" else _RATIO
    _add(_name, _function, _traits, CLASSES, f"{_name}_macro")
    for _average in ("macro", "micro", "weighted"):
        _add(f"{_name}_{_average}", _function, _traits, CLASSES, average=_average)
_add("f2", metrics.fbeta_score, _RATIO, CLASSES, "fbeta_macro", beta=2)
# Agreement between two partitions, which scikit-learn also has scorers for.
for _name in (
    "adjusted_mutual_info", "adjusted_rand", "completeness", "fowlkes_mallows", "homogeneity", "mutual_info",
    "normalized_mutual_info", "rand", "v_measure",
):  # fmt: skip
    _add(f"{_name}_score", getattr(metrics, f"{_name}_score"), Traits(needs_spread=True), CLASSES)
