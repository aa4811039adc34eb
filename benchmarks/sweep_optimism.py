"""python -m benchmarks.sweep_optimism: how much of a sweep's optimism does the corrected best score remove?

Each sweep runs 30 pipelines on a fresh table of pure noise, where the true score of every one is chance. The
optimism is how far the best of their scores lies above the mean of all 30. That mean is chance on average,
and measuring from it cancels the luck that the runs on one table share.
"""

import argparse
import sys
from itertools import product

import numpy as np

import fspipe
from fspipe.evaluation.comparison.compare import compare

REQUIRED = 0.75
PIPELINES = list(product(["logistic", "knn", "naive_bayes"], [1, 2, 3, 5, 8, 12, 18, 25, 35, 50]))


def sweep(seed: int, rows: int, metric: str) -> tuple[float, float, float]:
    """The mean score of one sweep, the best, and the best's corrected value."""
    X, y = np.random.default_rng(seed).normal(size=(rows, 100)), np.arange(rows) % 2
    options = {"metric": metric, "permutations": 0, "baselines": (), "seed": seed, "n_jobs": 1}
    results = [
        fspipe.evaluate(fspipe.make_stage("anova", k=k), X, y, model=model, **options)
        for model, k in PIPELINES
    ]
    scores = [result.score for result in results]
    return np.mean(scores), max(scores), compare(results).corrected_best_score


def share_removed(mean: np.ndarray, best: np.ndarray, corrected: np.ndarray) -> tuple[float, float]:
    """The mean correction over the mean optimism, and the standard error of that ratio."""
    optimism, correction = best - mean, best - corrected
    share = correction.mean() / optimism.mean()
    return share, np.std(correction - share * optimism, ddof=1) / np.sqrt(len(best)) / optimism.mean()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sweeps", type=int, default=300)
    parser.add_argument("--rows", type=int, default=100)
    parser.add_argument("--metric", choices=["roc_auc", "accuracy", "balanced_accuracy"], default="roc_auc")
    args = parser.parse_args()
    mean, best, corrected = np.array([sweep(seed, args.rows, args.metric) for seed in range(args.sweeps)]).T
    share, error = share_removed(mean, best, corrected)
    print(f"{args.sweeps} sweeps of {len(PIPELINES)} runs on {args.rows} rows of noise, by {args.metric}.")
    print(f"All runs: {mean.mean():.4f}. The best: {best.mean():.4f}. Corrected: {corrected.mean():.4f}.")
    print(f"Optimism removed: {share:.0%} (standard error {error:.0%}); required: {REQUIRED:.0%}.")
    return 0 if share >= REQUIRED else 1


if __name__ == "__main__":
    sys.exit(main())
