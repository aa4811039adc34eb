"""python -m benchmarks.calibration [WORD ...]: false positives and power of every p-value, by design."""

import argparse

import joblib
import numpy as np
import pandas as pd

from tests.evaluation.designs import DESIGNS
from tests.evaluation.simulation import COVERAGE, LIMIT, MODELS, SIGNAL, TESTS, rates, trials


def simulate(title: str, nulls: int, planted: int, pipeline: str | None) -> tuple[pd.DataFrame, pd.DataFrame]:
    return trials(title, 0.0, range(nulls), pipeline), trials(title, SIGNAL, range(planted), pipeline)


def row(title: str, null: pd.DataFrame, real: pd.DataFrame) -> tuple[str, bool]:
    false, power = rates(null), rates(real)
    cells = ["" if np.isnan(false[test]) else f"{false[test]:.1%} ({power[test]:.0%})" for test in TESTS]
    excess = f"{null['excess'].mean():+.3f} ± {null['excess'].sem():.3f}"
    coverage = real["covered"].mean()
    line = f"| {title} | {' | '.join(cells)} | {excess} | {coverage:.0%} | {real['width'].median():.2f} |"
    return line, not (false > LIMIT).any() and coverage >= COVERAGE


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--pipeline", choices=list(MODELS), help="in place of the top three by F test")
    parser.add_argument("--nulls", type=int, default=1000)
    parser.add_argument("--planted", type=int, default=200)
    parser.add_argument("--n-jobs", type=int, default=-1)
    args = parser.parse_args()
    titles = [title for title in DESIGNS if not args.words or any(word in title for word in args.words)]
    print(
        "| Design | `refit` | `frozen` | Any feature | Null score over chance | Coverage | Width |\n"
        + "|---" * 7
        + "|"
    )
    calibrated, found = True, []
    jobs = (joblib.delayed(simulate)(title, args.nulls, args.planted, args.pipeline) for title in titles)
    for studies, title in zip(joblib.Parallel(args.n_jobs, return_as="generator")(jobs), titles, strict=True):
        line, within = row(title, *studies)
        print(line, flush=True)
        calibrated &= within
        found.append(studies)
    print(row("All of these", *map(pd.concat, zip(*found, strict=True)))[0])
    return 0 if calibrated else 1


if __name__ == "__main__":
    raise SystemExit(main())
