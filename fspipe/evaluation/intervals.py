"""Uncertainty of a mean over folds, and agreement between the folds' subsets."""

import numpy as np
from scipy.special import stdtr, stdtrit


def corrected_error(scores: np.ndarray, test_share: float) -> float:
    """Nadeau and Bengio's standard error. ``test_share`` is test rows over training rows."""
    return float(np.sqrt(np.var(scores, ddof=1) * (1 / len(scores) + test_share)))


def corrected_interval(scores: np.ndarray, test_share: float) -> list[float] | None:
    """The 95% interval of the mean of fold scores, or of paired differences."""
    if len(scores) < 2:
        return None
    half = stdtrit(len(scores) - 1, 0.975) * corrected_error(scores, test_share)
    return [float(np.mean(scores) - half), float(np.mean(scores) + half)]


def score_bounds(metric: str) -> tuple[float, float]:
    """The range to which a score's interval is cut."""
    if metric.startswith("neg_"):
        return -np.inf, 0.0
    if "likelihood_ratio" in metric or metric == "mutual_info_score":
        return 0.0, np.inf
    signed = any(word in metric for word in ("r2", "d2", "variance", "matthews", "adjusted"))
    return (-np.inf if signed else 0.0), 1.0


def corrected_p_value(differences: np.ndarray, test_share: float) -> float | None:
    """One-sided: the corrected resampled t test of the mean difference being above 0."""
    if len(differences) < 2:
        return None
    error, mean = corrected_error(differences, test_share), np.mean(differences)
    return float(stdtr(len(differences) - 1, -mean / error)) if error > 1e-12 * abs(mean) else 1.0


def stability(subsets: np.ndarray) -> float | None:
    """Nogueira, Sechidis and Brown's index of a folds x features mask. 1 is identical, 0 is chance."""
    if len(subsets) < 2 or not subsets.any():
        return None
    share = subsets.mean()
    return 1.0 if share == 1 else float(1 - subsets.var(axis=0, ddof=1).mean() / (share * (1 - share)))
