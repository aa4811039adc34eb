"""A function of the true and the predicted values, or a scikit-learn scorer, as a metric's formula."""

import inspect
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from fspipe.data.predictions import Predictions
from fspipe.data.target import Target
from fspipe.metrics.metric import Response
from fspipe.runtime.errors import UserError

_RESPONSE_OF_ARGUMENT: dict[str, Response] = {
    **dict.fromkeys(["y_score", "score", "scores", "margin"], "margin"),
    **dict.fromkeys(["y_proba", "y_prob", "proba", "probabilities", "probas_pred"], "proba"),
}


@dataclass(frozen=True)
class Call:
    """Scores each model of a batch with one call of ``function``."""

    name: str
    function: Callable[..., float]
    params: Mapping[str, Any] = field(default_factory=dict)
    sign: int = 1
    response: Response = "values"
    coded: bool = False  # two classes are given as 1 for the positive one and 0, not under their labels

    def __call__(
        self, y: np.ndarray, predicted: Predictions, weights: np.ndarray, task: Target, **columns: np.ndarray
    ) -> np.ndarray:
        rows, weighted = np.arange(len(y)), {}
        if (weights != 1).any() and takes(self.function, "sample_weight"):
            weighted = {"sample_weight": weights}
        elif (weights % 1 == 0).all():
            rows = rows.repeat(weights.astype(np.intp))
        else:
            raise UserError(
                f"metric: '{self.name}' cannot take row weights. Give it an argument called sample_weight."
            )
        given = {**self.params, **weighted, **{name: values[rows] for name, values in columns.items()}}
        outputs = getattr(predicted, self.response)[:, rows]
        try:
            with warnings.catch_warnings(action="ignore"):
                scores = [
                    self.score_one(self.labels(y[rows], task), output, task, given) for output in outputs
                ]
            return self.sign * np.array(scores, dtype=float).reshape(len(outputs))
        except (ValueError, TypeError) as error:
            raise UserError(
                f"metric: '{self.name}' cannot be computed here ({error}). Correct it, or choose another metric."
            ) from None

    def labels(self, y: np.ndarray, task: Target) -> np.ndarray:
        return (y == task.positive).astype(int) if self.coded and task.n_classes == 2 else task.labels(y)

    def score_one(self, y: np.ndarray, output: np.ndarray, task: Target, given: dict[str, Any]) -> float:
        if self.response == "values":
            return self.function(y, self.labels(output, task) if task.n_classes else output, **given)
        if task.n_classes == 2:  # scores and probabilities are those of the positive class
            output = output[:, task.positive] if output.ndim == 2 else output * (1 if task.positive else -1)
        return self.function(y, output, **given)


class ScorerCall(Call):
    """For a function of ``(estimator, X, y)``, which gets an estimator that replays the predictions."""

    def score_one(self, y: np.ndarray, output: np.ndarray, task: Target, given: dict[str, Any]) -> float:
        if not task.n_classes:
            return self.function(_ReplayValues(output), y[:, None], y, **given)
        classes = self.labels(np.arange(task.n_classes), task)
        if self.response == "values":
            replay: _Replay = _ReplayClasses(classes[output])
        elif output.ndim == 1:
            replay = _ReplayMargins(output if classes[1] > classes[0] else -output)
        else:
            replay = _ReplayProbabilities(output[:, np.argsort(classes)])
        replay.classes_ = np.sort(classes)
        return self.function(replay, y[:, None], y, **given)


class _Replay(BaseEstimator):
    classes_: np.ndarray

    def __init__(self, output: np.ndarray) -> None:
        self.output = output


class _ReplayValues(_Replay):
    def predict(self, X: Any) -> np.ndarray:
        return self.output


class _ReplayClasses(ClassifierMixin, _ReplayValues):
    pass


class _ReplayMargins(ClassifierMixin, _Replay):
    def decision_function(self, X: Any) -> np.ndarray:
        return self.output


class _ReplayProbabilities(ClassifierMixin, _Replay):
    def predict_proba(self, X: Any) -> np.ndarray:
        return self.output


def takes(function: Callable[..., Any], argument: str) -> bool:
    parameters = inspect.signature(function).parameters
    return argument in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())


def is_scorer(function: Callable[..., Any]) -> bool:
    """Whether it takes ``(estimator, X, y)``, and not ``(y_true, y_pred)``."""
    return [name.casefold() for name in inspect.signature(function).parameters][1:2] == ["x"]


def response_of(function: Callable[..., Any]) -> Response:
    """What a function wants to be given, by scikit-learn's names for the second argument."""
    return _RESPONSE_OF_ARGUMENT.get(["", *inspect.signature(function).parameters, "", ""][2], "values")


def scorer_call(
    name: str, scorer: Callable[..., float], params: Mapping[str, Any], task: Target
) -> ScorerCall:
    """A scorer does not say which predictions and labels it takes, so each kind is tried on a few rows."""
    y, errors = np.arange(4 * (task.n_classes or 2)) % (task.n_classes or 3), []
    trial = task.dummy(y, None, len(y))
    for coded in (False, True):
        for response in task.responses:
            call = ScorerCall(name, scorer, params, 1, response, coded)
            try:
                call(y if task.n_classes else y + 1.0, trial, np.ones(len(y)), task)
            except (UserError, AttributeError) as error:
                errors.append(error)
            else:
                return call
    raise next((error for error in errors if isinstance(error, UserError)), errors[0])
