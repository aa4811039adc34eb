"""Simulated studies of each design. With ``signal`` 0 the target is unrelated to the features under test."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from sklearn.datasets import load_breast_cancer, load_wine

FEATURES = 20


@dataclass
class Study:
    X: Any
    y: np.ndarray
    rows: dict[str, Any] = field(default_factory=dict)  # groups, time, sample_weight, exposure, task
    model: str | None = None
    protocol: dict[str, Any] = field(default_factory=dict)  # repeats, folds, holdout, test
    keep: list[int] = field(default_factory=list)
    stand_ins: list[int] = field(default_factory=list)  # of keep, so that the model may rightly rely on them


Simulate = Callable[[np.random.Generator, float], Study]
DESIGNS: dict[str, Simulate] = {}


def design(title: str) -> Callable[[Simulate], Simulate]:
    return lambda simulate: DESIGNS.setdefault(title, simulate)


def amounts(X: np.ndarray, signal: float, noise: np.ndarray) -> np.ndarray:
    """The first column is the planted one."""
    return signal * (X[:, 0] - X[:, 0].mean()) / X[:, 0].std() + noise


def classes(X: np.ndarray, signal: float, noise: np.ndarray, cuts: tuple[float, ...] = (0.5,)) -> np.ndarray:
    latent = amounts(X, signal, noise)
    return np.searchsorted(np.quantile(latent, cuts), latent)


def wandering(rng: np.random.Generator, *shape: int) -> np.ndarray:
    """Stationary series of unit variance, each value correlated at 0.8 with the last."""
    return lfilter([0.6], [1, -0.8], rng.normal(size=(shape[0] + 50, *shape[1:])), axis=0)[50:]


@cache
def real(loader: Callable[..., Any]) -> np.ndarray:
    return loader().data


@design("Independent rows")
def independent(rng: np.random.Generator, signal: float) -> Study:
    X = rng.normal(size=(100, FEATURES))
    return Study(X, classes(X, signal, rng.normal(size=100)))


@design("Real table, collinear (breast cancer)")
def collinear(rng: np.random.Generator, signal: float) -> Study:
    X = rng.permutation(real(load_breast_cancer))[:100]
    return Study(X, classes(X, signal, rng.normal(size=100)))


@design("Real table, three classes, kNN (Wine)")
def three_classes(rng: np.random.Generator, signal: float) -> Study:
    X = real(load_wine)
    return Study(X, classes(X, signal, rng.normal(size=len(X)), (0.33, 0.73)), model="knn")


@design("Sparse binary columns")
def binary(rng: np.random.Generator, signal: float) -> Study:
    X = (rng.random((200, FEATURES)) < 0.06).astype(float)
    X[:8, 0] = 1
    return Study(X, classes(X, signal, rng.normal(size=200)))


@design("Imbalanced, 8% positive")
def imbalanced(rng: np.random.Generator, signal: float) -> Study:
    X = rng.normal(size=(200, FEATURES))
    return Study(X, classes(X, signal, rng.normal(size=200), (0.92,)))


@design("Regression, skewed noise")
def regression(rng: np.random.Generator, signal: float) -> Study:
    X = rng.normal(size=(100, FEATURES))
    return Study(X, amounts(X, signal, rng.exponential(size=100)))


@design("Categorical")
def categorical(rng: np.random.Generator, signal: float) -> Study:
    X = rng.integers(0, 3 + np.arange(8), (120, 8))
    return Study(pd.DataFrame(X).add_prefix("x").astype("category"), classes(X, signal, rng.normal(size=120)))


@design("Weighted")
def weighted(rng: np.random.Generator, signal: float) -> Study:
    X = rng.normal(size=(150, FEATURES))
    return Study(
        X, classes(X, signal, rng.normal(size=150)), {"sample_weight": 5 * rng.lognormal(0, 0.8, 150)}
    )


@design("Repeated folds")
def repeated(rng: np.random.Generator, signal: float) -> Study:
    study = independent(rng, signal)
    study.protocol = {"repeats": 2}
    return study


@design("Groups of unequal size, one label each")
def labelled_groups(rng: np.random.Generator, signal: float) -> Study:
    sizes = rng.choice([2, 4, 12], 50)
    groups, centres = np.repeat(np.arange(50), sizes), rng.normal(size=(50, FEATURES))
    labels = classes(centres, signal, rng.normal(size=50) + (sizes > 4))  # large groups lean to one class
    return Study(
        centres[groups] + rng.normal(size=(len(groups), FEATURES)) / 2, labels[groups], {"groups": groups}
    )


@design("Groups of unequal size, target varies within")
def varied_groups(rng: np.random.Generator, signal: float) -> Study:
    groups = np.repeat(np.arange(30), rng.choice([2, 4, 12], 30))
    X = (rng.normal(size=(30, FEATURES))[groups] + rng.normal(size=(len(groups), FEATURES))) / 2**0.5
    noise = (rng.normal(size=30)[groups] + rng.normal(size=len(groups))) / 2**0.5
    return Study(X, amounts(X, signal, noise), {"groups": groups})


@design("Time, autocorrelated")
def autocorrelated(rng: np.random.Generator, signal: float) -> Study:
    X = wandering(rng, 240, FEATURES)
    return Study(X, amounts(X, signal, wandering(rng, 240)), {"time": np.arange(240)})


@design("Time, a shared trend")
def trending(rng: np.random.Generator, signal: float) -> Study:
    study, ramp = autocorrelated(rng, signal), np.linspace(0, 2 if signal else rng.uniform(0, 4), 240)
    study.X[:, 1:6] += ramp[:, None]
    study.y += ramp
    study.stand_ins = [1, 2, 3, 4, 5]
    return study


@design("With keep, and stand-ins for it")
def kept(rng: np.random.Generator, signal: float) -> Study:
    X = rng.normal(size=(150, FEATURES))
    X[:, 2:5] = 0.7 * X[:, 1:2] + 0.7 * X[:, 2:5]
    return Study(X, classes(X, signal, X[:, 1] + rng.normal(size=150)), keep=[1], stand_ins=[1, 2, 3, 4])


@design("Weights that depend on the target")
def precision_weighted(rng: np.random.Generator, signal: float) -> Study:
    X, spread = rng.normal(size=(150, FEATURES)), rng.lognormal(0, 0.7, 150)
    return Study(X, amounts(X, signal, spread * rng.normal(size=150)), {"sample_weight": spread**-2})


@design("Weights that depend on a feature")
def feature_weighted(rng: np.random.Generator, signal: float) -> Study:
    X = rng.normal(size=(150, FEATURES))
    return Study(X, classes(X, signal, rng.normal(size=150)), {"sample_weight": np.exp(0.8 * X[:, 1])})


@design("Groups with traits, target varies within")
def group_traits(rng: np.random.Generator, signal: float) -> Study:
    groups = np.repeat(np.arange(50), rng.choice([2, 3, 4, 6], 50))
    X = rng.normal(size=(50, FEATURES))[groups]
    noise = (rng.normal(size=50)[groups] + rng.normal(size=len(groups))) / 2**0.5
    return Study(X, amounts(X, signal, noise), {"groups": groups})


@design("Replicates, undeclared")
def replicates(rng: np.random.Generator, signal: float) -> Study:
    samples, centres = np.repeat(np.arange(60), 3), rng.normal(size=(60, FEATURES))
    X = centres[samples] + 0.2 * rng.normal(size=(180, FEATURES))
    return Study(X, classes(centres, signal, rng.normal(size=60))[samples], model="knn")


@design("A subject column, undeclared")
def undeclared_subject(rng: np.random.Generator, signal: float) -> Study:
    study = labelled_groups(rng, signal)
    subjects = pd.Series(study.rows.pop("groups")).map("s{}".format)
    study.X = pd.DataFrame(study.X).add_prefix("x").assign(record=subjects)
    return study


@design("A coded batch in keep, confounded")
def coded_batch(rng: np.random.Generator, signal: float) -> Study:
    batch = rng.permutation(np.arange(180) % 6)
    own = rng.normal(size=(180, FEATURES))
    X = np.column_stack([own + 1.5 * np.random.default_rng(0).normal(size=(6, FEATURES))[batch], batch + 1])
    noise = np.array([-1, 1, -0.6, 1, -1, 0.6])[batch] + rng.normal(size=180)
    return Study(X, classes(own, signal, noise), keep=[FEATURES], stand_ins=[FEATURES])


@design("Groups, autocorrelated within")
def autocorrelated_groups(rng: np.random.Generator, signal: float) -> Study:
    X = wandering(rng, 15, 16, FEATURES).transpose(1, 0, 2).reshape(240, FEATURES)
    y = amounts(X, signal, wandering(rng, 15, 16).T.ravel())
    return Study(X, y, {"groups": np.repeat(np.arange(16), 15)})


@design("30 rows, regression")
def few_rows(rng: np.random.Generator, signal: float) -> Study:
    X = rng.normal(size=(30, FEATURES))
    return Study(X, amounts(X, 1.5 * signal, rng.normal(size=30)))


@design("30 rows, two classes")
def few_labelled_rows(rng: np.random.Generator, signal: float) -> Study:
    X = rng.normal(size=(30, FEATURES))
    return Study(X, classes(X, 2 * signal, rng.normal(size=30)))


@design("`within_class`")
def within_class(rng: np.random.Generator, signal: float) -> Study:
    """Three features differ between the classes. With signal, two of them also correlate in one class only."""
    y, X = np.arange(120) % 2, rng.normal(size=(120, 3))
    X[:, 1] = np.sqrt(1 - signal**2) * X[:, 1] + signal * (2 * y - 1) * X[:, 0]
    return Study(X + 0.5 * y[:, None], y, model="knn", protocol={"test": "within_class"}, stand_ins=[0, 1, 2])


@design("Holdout only")
def holdout_only(rng: np.random.Generator, signal: float) -> Study:
    X = rng.normal(size=(200, FEATURES))
    return Study(X, classes(X, signal, rng.normal(size=200)), protocol={"folds": 0, "holdout": 0.3})


def durations(log_hazard: np.ndarray, follow_up: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    times = rng.exponential(np.exp(-log_hazard))
    return np.rec.fromarrays([times <= follow_up, np.minimum(times, follow_up)], names="event,time")


@design("Survival, 80% censored")
def heavy_censoring(rng: np.random.Generator, signal: float) -> Study:
    X = rng.normal(size=(200, FEATURES))
    return Study(X, durations(signal * X[:, 0], rng.uniform(0, 0.45, 200), rng))


@design("Survival, censoring follows a feature")
def dependent_censoring(rng: np.random.Generator, signal: float) -> Study:
    X = rng.normal(size=(150, FEATURES))
    X[:, 2] = X[:, 2] > 0.7
    return Study(X, durations(signal * X[:, 0], rng.exponential(np.exp(X[:, 1] + 2 * X[:, 2] - 1)), rng))


@design("Survival, five tied times")
def tied_times(rng: np.random.Generator, signal: float) -> Study:
    X = rng.normal(size=(120, FEATURES))
    y = durations(signal * X[:, 0], rng.integers(1, 6, 120) / 4, rng)
    y["time"] = np.ceil(4 * y["time"])
    return Study(X, y)


@design("Counts, overdispersed")
def overdispersed(rng: np.random.Generator, signal: float) -> Study:
    X = rng.normal(size=(150, FEATURES))
    y = rng.poisson(3 * np.exp(signal * X[:, 0]) * rng.exponential(size=150))
    return Study(X, y, {"task": "count"})


@design("Counts, overdispersed, exposure follows a feature")
def exposures(rng: np.random.Generator, signal: float) -> Study:
    X = rng.normal(size=(150, FEATURES))
    exposure = np.exp(X[:, 1])
    y = rng.poisson(exposure * np.exp(signal * X[:, 0]) * rng.gamma(2, 0.5, 150))
    return Study(X, y, {"exposure": exposure})
