"""Seeded random tables with effects planted in known features, and the error rates of stages on them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit

from fspipe import Chain, make_stage


@dataclass(frozen=True)
class Design:
    rows: int
    features: int
    planted: int
    effect: float  # each planted coefficient's size, against noise of standard deviation 1
    classes: bool = False
    correlation: float = 0.0  # between neighbouring features
    form: str = "normal"  # or mixed: skewed, two-valued and categorical features; or grouped rows

    def __str__(self) -> str:
        parts = [f"{self.rows} x {self.features}", self.form, "classes" if self.classes else "regression"]
        parts += [f"correlation {self.correlation:g}"] if self.correlation else []
        return ", ".join([*parts, f"{self.planted} planted"])

    def draw(self, seed: int) -> tuple[pd.DataFrame, np.ndarray, np.ndarray, dict]:
        """Features, target, the mask of planted features, and the further arguments of ``fit``."""
        rng = np.random.default_rng([seed, self.rows, self.features])
        values, design = rng.normal(size=(self.rows, self.features + 1)), {}
        if self.form == "grouped":  # features and noise are largely shared within groups of four
            design = {"groups": np.arange(self.rows) // 4}
            values = 0.6 * values + 0.8 * rng.normal(size=values.shape)[design["groups"]]
        X, noise = values[:, 1:], values[:, 0]
        for j in range(1, self.features):
            X[:, j] = self.correlation * X[:, j - 1] + np.sqrt(1 - self.correlation**2) * X[:, j]
        if self.form == "mixed":
            X[:, 0::4], X[:, 1::4] = np.exp(X[:, 0::4]) / 2, 2.0 * (X[:, 1::4] > 0)
            X[:, 2::4] = np.digitize(X[:, 2::4], [-0.5, 0.5])
        real = rng.permutation(self.features) < self.planted
        y = X @ (real * self.effect * rng.choice([-1, 1], self.features)) + noise
        frame = pd.DataFrame(X).add_prefix("x")
        if self.form == "mixed":
            frame = frame.astype(dict.fromkeys(frame.columns[2::4], "category"))
        return frame, y > np.median(y) if self.classes else y, real, design


KNOCKOFFS = {"method": "knockoffs", "fdr": 0.2}
APPROXIMATE = KNOCKOFFS | {"construction": "gaussian"}
STABILITY = {"method": "stability_selection"}


@dataclass
class Outcome:
    stated: float | None  # the level that the stage claimed, if it claimed one
    error: float  # the mean false share for knockoffs, and the mean false count for stability selection
    error_se: float
    power: float

    @property
    def holds(self) -> bool:
        return self.stated is None or self.error <= self.stated + 2 * self.error_se


def simulate(settings: dict, design: Design, screen: int | None, runs: int) -> Outcome:
    params = dict(settings)
    method = params.pop("method")
    stages = [("screen", make_stage("anova", k=screen))] if screen else []
    errors, found, stated = [], [], []
    for seed in range(runs):
        X, y, real, extra = design.draw(seed)
        chain = Chain([*stages, ("last", make_stage(method, **params))], seed=seed, n_jobs=1)
        kept = chain.fit(X, y, **extra).get_support()
        errors.append((kept & ~real).sum() / (max(kept.sum(), 1) if method == "knockoffs" else 1))
        found.append((kept & real).sum() / max(real.sum(), 1))
        stated.append(chain.facts_["last"]["fdr" if method == "knockoffs" else "max_expected_false"])
    level = max((value for value in stated if value is not None), default=None)
    return Outcome(level, np.mean(errors), np.std(errors, ddof=1) / np.sqrt(runs), np.mean(found))


NULL, PLANTED = 40, 10  # features of each kind in a filter's table
MOST_FALSE = 0.065
Drawn = tuple[pd.DataFrame, np.ndarray, dict]  # features, target, and the further arguments of ``fit``


def _wander(rng: np.random.Generator, groups: int, rows: int, memory: float) -> np.ndarray:
    """A column for the target and each feature, autocorrelated within each of some groups of equal size."""
    shocks = rng.normal(size=(groups, rows + 60, 1 + NULL + PLANTED))
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], shocks, axis=1)[:, 60:].reshape(groups * rows, -1)


def _planted(values: np.ndarray, signal: np.ndarray, effect: float = 0.3) -> pd.DataFrame:
    shift = np.outer(signal, np.arange(NULL + PLANTED) >= NULL)
    return pd.DataFrame(values + effect * shift).add_prefix("x")


def confounded(kept: str = "batch", form: str = "numeric", classes: int = 2, design: str = "") -> Callable:
    """The features and the target all follow the column ``kept``: a batch of six, or an age that they curve with."""

    def draw(rng: np.random.Generator, n: int = 240) -> Drawn:
        noise = _wander(rng, 1, n, 0.8 if design in ("time", "groups") else 0.0)
        extra: dict = {"groups": np.arange(n) // 8, "time": np.arange(n), "weights": rng.lognormal(0, 0.7, n)}
        extra = {design.replace("weights", "sample_weight"): extra[design]} if design else {}
        if design == "groups":
            noise += rng.normal(size=noise.shape)[extra["groups"]] / 2
        if kept == "batch":
            z = rng.permutation(n) % 6
            pull, shifts = np.array([-3, 0, -2, 3, 0, 2])[z], rng.normal(size=(6, NULL + PLANTED))[z]
            noise[:, 1:] *= np.array([0.5, 2, 0.5, 0.5, 2, 0.5])[z, None]
        else:
            z = rng.normal(size=n)
            pull, shifts = (
                2 * z + z**2 - 1,
                np.outer(expit(3 * z) * 2 + z**2 / 2, rng.normal(size=NULL + PLANTED)),
            )
        y = pull + 1.7 * noise[:, 0]
        y = pd.qcut(y, classes, labels=False) if classes else y
        X = _planted(noise[:, 1:] + shifts, noise[:, 0], 0.7)
        if form == "flags":
            X = X.gt(X.quantile(0.8)).astype(float)
        elif form == "levels":
            X = (X.rank(pct=True) * 4 - 1e-9).astype(int).astype("category")
        elif form == "missing":
            X = X.mask(rng.random(X.shape) < expit(pull[:, None] / 2 - 1.5))
        return X.assign(kept=pd.Categorical(z) if kept == "batch" else z), y, extra

    return draw


def autocorrelated(groups: int, rows: int, memory: float = 0.95, shuffled: bool = False) -> Callable:
    def draw(rng: np.random.Generator) -> Drawn:
        order = rng.permutation(groups * rows) if shuffled else np.arange(groups * rows)
        values = _wander(rng, groups, rows, memory)[order]
        return _planted(values[:, 1:], values[:, 0], 0.5), values[:, 0], {"groups": order // rows}

    return draw


def copied(rng: np.random.Generator, n: int = 200) -> Drawn:
    """Most groups are single rows, some are pairs, and one row has 40 copies."""
    values, groups = _wander(rng, 1, n, 0.0), np.r_[np.arange(n), np.arange(20), np.zeros(40, dtype=int)]
    return _planted(values[groups, 1:], values[groups, 0], 0.2), values[groups, 0], {"groups": groups}


FILTER_STUDIES: dict[str, tuple[str, Callable[[np.random.Generator], Drawn]]] = {
    **{f"{m} | keep a batch": (m, confounded()) for m in ("anova", "kruskal", "chi2")},
    **{f"{m} | keep an age": (m, confounded("age")) for m in ("anova", "kruskal", "chi2")},
    "spearman | keep an age, regression": ("spearman", confounded("age", classes=0)),
    "anova | keep a batch, regression": ("anova", confounded(classes=0)),
    "anova | keep a batch, three classes": ("anova", confounded(classes=3)),
    **{
        f"anova | keep {name}, {form}": ("anova", confounded(name.split()[1], form))
        for name in ("a batch", "an age")
        for form in ("flags", "levels", "missing")
    },
    **{
        f"anova | keep {name}, {design}": ("anova", confounded(name.split()[1], design=design))
        for name in ("a batch", "an age")
        for design in ("weights", "groups", "time")
    },
    **{
        f"anova | {groups} autocorrelated groups of {rows}": ("anova", autocorrelated(groups, rows))
        for groups, rows in ((2, 100), (3, 60), (5, 40), (10, 30), (30, 10), (150, 5))
    },
    **{
        f"anova | {groups} autocorrelated groups of 30, rows shuffled": (
            "anova",
            autocorrelated(groups, 30, 0.9, True),
        )
        for groups in (5, 20)
    },
    "anova | single rows and some copies": ("anova", copied),
}


def simulate_filter(
    method: str, draw: Callable[[np.random.Generator], Drawn], runs: int
) -> tuple[float, ...]:
    """The shares of null features with p at most 0.05 and 0.001, and of planted ones with p at most 0.05."""
    found = []
    for seed in range(runs):
        X, y, extra = draw(np.random.default_rng(seed))
        stage = make_stage(method, keep=["kept"] if "kept" in X else None, n_jobs=1).fit(X, y, **extra)
        if hasattr(stage, "pvalues_"):  # a target that happens to trend gets none
            found.append(stage.pvalues_[: NULL + PLANTED])
    null, planted = np.split(np.array(found), [NULL], axis=1)
    return np.mean(null <= 0.05), np.mean(null <= 0.001), np.mean(planted <= 0.05)
