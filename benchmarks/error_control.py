"""python -m benchmarks.error_control [WORD ...]: do knockoffs and stability selection hold their error levels?

Each design plants effects in known features of seeded random tables. Power is the share of them found.
"""

import argparse
import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd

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
# The stage, its data, and how many features an F test passes to it (None for no such screen).
STUDIES = [
    (KNOCKOFFS, Design(300, 50, 0, 0.0), None),
    (KNOCKOFFS, Design(300, 50, 15, 0.25), None),
    (KNOCKOFFS | {"fdr": 0.1}, Design(300, 50, 15, 0.25), None),
    (KNOCKOFFS, Design(300, 50, 15, 0.35, correlation=0.7), None),
    (KNOCKOFFS, Design(300, 48, 15, 0.3, correlation=0.5, form="mixed"), None),
    (KNOCKOFFS, Design(400, 50, 15, 0.5, classes=True, correlation=0.5), None),
    (KNOCKOFFS, Design(400, 48, 15, 0.5, classes=True, correlation=0.5, form="mixed"), None),
    (APPROXIMATE, Design(150, 300, 15, 0.6, correlation=0.5), None),
    (KNOCKOFFS, Design(100, 1000, 0, 0.0), 20),
    (STABILITY, Design(100, 200, 0, 0.0), None),
    (STABILITY, Design(100, 200, 5, 0.7), None),
    (STABILITY | {"bound": "worst_case"}, Design(100, 200, 5, 0.7), None),
    (STABILITY, Design(200, 100, 5, 0.8, classes=True, correlation=0.5), None),
    (STABILITY, Design(200, 48, 4, 0.5, correlation=0.5, form="mixed"), None),
    (STABILITY, Design(200, 100, 5, 0.7, form="grouped"), None),
    (STABILITY, Design(100, 1000, 0, 0.0), 20),
]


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


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the rows that contain one of these")
    parser.add_argument("--runs", type=int, default=200)
    args = parser.parse_args()
    print("| Method | Data | Stated level | Measured (standard error) | Power |\n" + "|---" * 5 + "|")
    held = True
    for settings, design, screen in STUDIES:
        method = ", ".join(str(v) if key == "method" else f"{key} {v}" for key, v in settings.items())
        label = f"{method}{f', after the top {screen} by F test' if screen else ''} | {design}"
        if args.words and not any(word in label for word in args.words):
            continue
        outcome = simulate(settings, design, screen, args.runs)
        held &= outcome.holds
        stated = "none" if outcome.stated is None else f"{outcome.stated:.2f}"
        measured = f"{outcome.error:.3f} ({outcome.error_se:.3f}){'' if outcome.holds else ' **exceeded**'}"
        power = f"{outcome.power:.2f}" if design.planted else ""
        print(f"| {label} | {stated} | {measured} | {power} |", flush=True)
    return 0 if held else 1


if __name__ == "__main__":
    sys.exit(main())
