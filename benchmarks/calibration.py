"""python -m benchmarks.calibration [WORD ...]: false positives and power of every p-value, by design."""

import argparse
from dataclasses import replace

import joblib
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.designs import DESIGNS, Study
from fspipe import Chain, Context, make_stage
from fspipe.core.executor import Executor
from fspipe.core.ingest import make_table
from fspipe.evaluation.fold import run_fold
from fspipe.evaluation.importance import importance_columns
from fspipe.evaluation.intervals import corrected_interval
from fspipe.evaluation.plan import Plan, make_plan
from fspipe.evaluation.protocol import Protocol
from fspipe.evaluation.significance import significance

LEVEL, LIMIT = 0.05, 0.065
SIGNAL = 0.8
TESTS = ("refit", "frozen", "feature")


def plan_of(study: Study, seed: int) -> Plan:
    # Always keeping three is the hard case: the model is never the dummy, whose p-value is 1.
    chain = Chain([("screen", make_stage("anova", k=3))], keep=study.keep or None)
    protocol = Protocol(repeats=study.repeats, seed=seed, baselines=["dummy"], test="refit", permutations=19)
    return make_plan(
        chain, make_table(study.X, study.y, **study.rows), protocol, Context(study.model, seed=seed)
    )


def trial(title: str, signal: float, seed: int) -> dict[str, float]:
    """One simulated study, through the steps of ``fspipe.evaluate`` but without building its tables."""
    study = DESIGNS[title](np.random.default_rng([seed, int(signal > 0)]), signal)
    plan = plan_of(study, seed)
    folds = [run_fold(plan, number, 1) for number in range(len(plan.splits))]
    found = {"refit": np.nan, "frozen": np.nan}
    for test in ("refit",) if "time" in study.rows else ("refit", "frozen"):
        outcome = significance(replace(plan, protocol=replace(plan.protocol, test=test)), folds, Executor())
        found[test] = outcome.get("gain_p_value" if study.keep else "p_value") or 1.0  # withheld: no claim
    evidence = [
        (test, fold.kept, fold.reliance) for (_, (_, test)), fold in zip(plan.splits, folds, strict=True)
    ]
    adjusted = np.delete(importance_columns(plan.table, evidence)["p_adjusted"], study.stand_ins)
    scores = np.array([fold.metrics[plan.metric.name] for fold in folds])
    chance = np.mean([fold.baselines["keep_only" if study.keep else "dummy"] for fold in folds])
    low, high = corrected_interval(scores, plan.test_share) or (np.nan, np.nan)
    found |= {"feature": adjusted.min(), "score": scores.mean(), "excess": scores.mean() - chance}
    return found | {"low": low, "high": high}


def trials(title: str, signal: float, seeds: range) -> pd.DataFrame:
    with threadpool_limits(1):
        return pd.DataFrame([trial(title, signal, seed) for seed in seeds])


def rates(frame: pd.DataFrame) -> pd.Series:
    """The share of studies that each test calls significant."""
    p = frame[list(TESTS)]
    return (p <= LEVEL).mean().where(p.notna().any())


def row(title: str, nulls: int, planted: int) -> tuple[str, bool]:
    null, real = trials(title, 0.0, range(nulls)), trials(title, SIGNAL, range(planted))
    false, power = rates(null), rates(real)
    cells = ["" if np.isnan(false[test]) else f"{false[test]:.1%} ({power[test]:.0%})" for test in TESTS]
    excess = f"{null['excess'].mean():+.3f} ± {null['excess'].sem():.3f}"
    # What the interval should cover is the procedure's expected score, which the mean over studies estimates.
    coverage = ((real["low"] <= real["score"].mean()) & (real["score"].mean() <= real["high"])).mean()
    return f"| {title} | {' | '.join(cells)} | {excess} | {coverage:.0%} |", not (false > LIMIT).any()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--nulls", type=int, default=1000)
    parser.add_argument("--planted", type=int, default=200)
    parser.add_argument("--n-jobs", type=int, default=-1)
    args = parser.parse_args()
    titles = [title for title in DESIGNS if not args.words or any(word in title for word in args.words)]
    print(
        "| Design | `refit` | `frozen` | Any feature | Null score over chance | Coverage |\n"
        + "|---" * 6
        + "|"
    )
    calibrated = True
    jobs = (joblib.delayed(row)(title, args.nulls, args.planted) for title in titles)
    for line, within in joblib.Parallel(args.n_jobs, return_as="generator")(jobs):
        print(line, flush=True)
        calibrated &= within
    return 0 if calibrated else 1


if __name__ == "__main__":
    raise SystemExit(main())
