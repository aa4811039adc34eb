"""Targets made of events: how many there were, or how long it took until one."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.special import kl_div

from fspipe.data.least_squares import LeastSquares
from fspipe.data.likelihood import Likelihood, count_risk_sets, survival_risk_sets
from fspipe.data.predictions import Predictions
from fspipe.data.target import Classification, Loss, Regression, Target
from fspipe.kernels.linear.losses import RATES
from fspipe.kernels.linear.risk_sets import RiskSets

_LARGEST_LOG = 200.0
_LEAST_RATE = 1e-9  # a prediction of no events at all would have an endless deviance
_GRID = np.linspace(0.1, 0.9, 17)  # quantiles of the events' times, at which survival is predicted


@dataclass(frozen=True)
class EventTarget(Target):
    """Its linear model gives the log of a rate of events, and has a ``Likelihood``."""

    penalty_name = "alpha"
    regression: ClassVar[str]  # that model, in words

    def risk_sets(self, y: np.ndarray, weights: np.ndarray) -> RiskSets:
        raise NotImplementedError

    def likelihood(
        self, y: np.ndarray, weights: np.ndarray | None = None, log_rates: np.ndarray | None = None
    ) -> Likelihood:
        """By default that of the model of no features."""
        sets = self.risk_sets(y, np.ones(len(y)) if weights is None else weights)
        return Likelihood(sets, np.zeros(len(y)) if log_rates is None else log_rates)

    def intercept(self, sets: RiskSets, log_rates: np.ndarray) -> np.ndarray:
        """For each model, what completes its log relative rates to the outputs that ``from_linear`` takes."""
        raise NotImplementedError

    def loss(self, y: np.ndarray, one_vs_rest: bool = False) -> Loss:
        return Loss(RATES, self.risk_sets(y, np.ones(len(y))).events[None], partial(self.risk_sets, y))

    def given(self, y: np.ndarray, kept: LeastSquares) -> dict[str, np.ndarray]:
        """Nothing, since residuals would no longer suit this target's models."""
        return {}


@dataclass(frozen=True)
class Counts(EventTarget):
    """A number of events for each row.

    With an exposure, ``y`` is the count for one unit of it, and the exposure is part of the row's weight. The
    likelihood is then that of Poisson regression with the log of the exposure as an offset.
    """

    name = "count"
    model_tasks = (name, "regression", "auto")
    default_model, regression, ratio_name = "poisson", "Poisson regression", "rate ratio"
    loss_metric = "neg_mean_poisson_deviance"

    has_exposure: bool = False

    @property
    def weights_have_a_unit(self) -> bool:
        return self.has_exposure

    @property
    def usual_metrics(self) -> list[str]:
        return ["d2_poisson", "neg_mean_poisson_deviance", "neg_mean_absolute_error"]

    def describe(self) -> str:
        return "count, as a rate for each unit of exposure" if self.has_exposure else "count"

    def risk_sets(self, y: np.ndarray, weights: np.ndarray) -> RiskSets:
        return count_risk_sets(y, weights)

    def intercept(self, sets: RiskSets, log_rates: np.ndarray) -> np.ndarray:
        return Likelihood(sets, log_rates).log_baseline[..., 0]

    def effects(self, predicted: Predictions) -> np.ndarray:
        return np.log(np.maximum(self.expected(predicted), _LEAST_RATE))

    def from_linear(self, outputs: np.ndarray) -> Predictions:
        return Predictions(values=np.exp(np.minimum(outputs[:, 0], _LARGEST_LOG)))

    def row_errors(self, y: np.ndarray, predicted: Predictions) -> np.ndarray:
        return poisson_deviance(y, predicted.values)


def poisson_deviance(y: np.ndarray, rates: np.ndarray) -> np.ndarray:
    return 2 * kl_div(y, np.maximum(rates, _LEAST_RATE))


@dataclass(frozen=True)
class Survival(EventTarget):
    """The time until an event. ``y`` is the duration, negated where the row was censored.

    A prediction is a log relative hazard. Its ``proba`` holds the chances of surviving past each of ``times``.
    """

    name = "survival"
    model_tasks = (name,)
    default_model, regression, ratio_name = "cox", "Cox regression", "hazard ratio"
    loss_metric = "neg_partial_log_loss"

    event: Any = field(default=None, compare=False)  # the user's value that means the event
    times: tuple[float, ...] = ()

    @property
    def usual_metrics(self) -> list[str]:
        return ["concordance", "uno_concordance", "neg_integrated_brier_score"]

    @property
    def positive_label(self) -> Any:
        return self.event

    def describe(self) -> str:
        return f"survival; the event is {self.event}"

    def trained_on(self, y: np.ndarray) -> Self:
        times = np.unique(np.quantile(y[y > 0], _GRID)) if (y > 0).any() else self.times
        return replace(self, times=tuple(map(float, times)))

    def labels(self, y: np.ndarray) -> np.ndarray:
        """scikit-survival's structured array."""
        labels = np.empty(y.shape, dtype=[("event", bool), ("duration", float)])
        labels["event"], labels["duration"] = y > 0, np.abs(y)
        return labels

    def truth_columns(self, y: np.ndarray) -> dict[str, np.ndarray]:
        return {"y": np.abs(y), "event": y > 0}

    def read_truth(self, columns: pd.DataFrame) -> np.ndarray:
        return signed_durations(columns["y"].to_numpy(float), columns["event"].to_numpy(bool))

    def prediction_columns(self, predicted: Predictions, probabilities: bool) -> dict[str, np.ndarray]:
        return {"prediction": predicted.values[0]}

    def parts(self, y: np.ndarray) -> list[tuple[np.ndarray, Target]]:
        return [(np.abs(y), Regression()), ((y > 0).astype(np.intp), Classification((False, True)))]

    def columns(self, y: np.ndarray) -> np.ndarray:
        """The martingale residuals. Their mean is 0 whatever a feature has to do with censoring."""
        return self.likelihood(y).residuals[:, None]

    def varies(self, y: np.ndarray) -> bool:
        """Whether some row is known to outlast another."""
        first = y[y > 0].min(initial=np.inf)
        return bool((y > first).any() or (y <= -first).any())

    def strata(self, y: np.ndarray) -> np.ndarray:
        return ((y > 0) != (y > 0).all()).astype(np.intp)

    def most_folds(self, y: np.ndarray) -> int:
        return min(len(y) // 2, int(np.count_nonzero(y > 0)))

    def can_score(self, y: np.ndarray) -> bool:
        return self.varies(y)

    def scarcity(self, y: np.ndarray) -> str:
        return f"the event is seen in {np.count_nonzero(y > 0):,}"

    def risk_sets(self, y: np.ndarray, weights: np.ndarray) -> RiskSets:
        return survival_risk_sets(y, weights)

    def intercept(self, sets: RiskSets, log_rates: np.ndarray) -> np.ndarray:
        return np.zeros(log_rates.shape[:-1])

    def dummy(self, y: np.ndarray, weights: np.ndarray | None, n_rows: int) -> Predictions:
        return self.with_curves(
            self.baseline(y, weights, np.zeros(len(y))), Predictions(values=np.zeros((1, n_rows)))
        )

    def baseline(self, y: np.ndarray, weights: np.ndarray | None, log_hazards: np.ndarray) -> np.ndarray:
        """The log of Breslow's cumulative baseline hazard at each of ``times``."""
        w, order = np.ones(len(y)) if weights is None else weights, np.argsort(np.abs(y))
        durations, top = np.abs(y)[order], log_hazards.max()
        risks = (w * np.exp(np.maximum(log_hazards - top, -_LARGEST_LOG)))[order]
        at_risk = risks[::-1].cumsum()[::-1][np.searchsorted(durations, durations)]
        hazard = np.append(0.0, ((w * (y > 0))[order] / at_risk).cumsum())
        return np.log(np.maximum(hazard[np.searchsorted(durations, self.times, "right")], 1e-300)) - top

    def with_curves(self, baseline: np.ndarray, predicted: Predictions) -> Predictions:
        """The predictions with the survival curves that proportional hazards give them."""
        logs = np.minimum(predicted.values[..., None] + baseline, _LARGEST_LOG)
        return Predictions(values=predicted.values, proba=np.exp(-np.exp(logs)))

    def row_errors(self, y: np.ndarray, predicted: Predictions) -> np.ndarray:
        """Each row's deviance, with a baseline hazard that no model is fitted to."""
        seen, at_risk = (y > 0).astype(float), self.likelihood(y).expected
        expected = at_risk * np.exp(predicted.values - predicted.values.max(axis=1, keepdims=True))
        expected *= seen.sum() / np.maximum(expected.sum(axis=1, keepdims=True), 1e-300)
        return poisson_deviance(seen, expected)


def signed_durations(durations: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """``y`` as Survival holds it. A duration of 0 becomes a number small enough to stay first, and keep its sign."""
    return np.maximum(durations, 1e-30) * np.where(seen, 1.0, -1.0)
