"""Cox regression beside scikit-survival."""

import warnings

import numpy as np
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.model_selection import StratifiedKFold
from sksurv.linear_model import CoxnetSurvivalAnalysis, CoxPHSurvivalAnalysis
from sksurv.metrics import concordance_index_censored

from benchmarks.harness import Contest, case
from fspipe import make_stage

_TIMED_COLUMNS = 500


def _durations(n: int, p: int) -> tuple[np.ndarray, np.ndarray, list]:
    """Standardised features of which five matter, about 40% censoring, and five folds."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p))
    times, follow_up = rng.exponential(np.exp(-X[:, :5] @ np.linspace(1, 0.5, 5))), rng.exponential(2, n)
    y = np.rec.fromarrays([times <= follow_up, np.minimum(times, follow_up)], names="event,time")
    return (X - X.mean(axis=0)) / X.std(axis=0), y, list(StratifiedKFold(5).split(X, y["event"]))


def _shared(ours: np.ndarray, theirs: np.ndarray) -> tuple[bool, str]:
    both, either = (ours & theirs).sum(), (ours | theirs).sum()
    return bool(both >= 0.9 * either), f"{both} of {either} features shared"


def cross_validated_coxnet(X: np.ndarray, y: np.ndarray, folds: list, **path: object) -> tuple[object, float]:
    """The path on all rows, and its penalty of the highest held-out concordance."""
    with warnings.catch_warnings(action="ignore"):
        whole = CoxnetSurvivalAnalysis(l1_ratio=1.0, **path).fit(X, y)
        scores = np.zeros(len(whole.alphas_))
        for train, test in folds:
            coef = CoxnetSurvivalAnalysis(l1_ratio=1.0, alphas=whole.alphas_).fit(X[train], y[train]).coef_
            found = [
                concordance_index_censored(y["event"][test], y["time"][test], r)[0]
                for r in (X[test] @ coef).T
            ]
            scores[: len(found)] += found
    return whole, whole.alphas_[scores.argmax()]


@case("Cox screen, 300 x 5,000", 200, 2000)
def cox_screen() -> Contest:
    X, y, _ = _durations(300, 5000)

    def agree(ours: np.ndarray, theirs: np.ndarray) -> tuple[bool, str]:
        r = np.corrcoef(np.sqrt(ours[:_TIMED_COLUMNS]), np.abs(theirs))[0, 1]
        return r > 0.99, f"the statistics' roots and the coefficients correlate at {r:.3f}"

    return Contest(
        lambda: make_stage("anova", k=10, n_jobs=1).fit(X, y).scores_,
        {
            f"scikit-survival, scaled from {_TIMED_COLUMNS} columns,": lambda: np.array(
                [CoxPHSurvivalAnalysis().fit(X[:, [j]], y).coef_[0] for j in range(_TIMED_COLUMNS)]
            )
        },
        agree,
        lambda ours, theirs: len(ours) / len(theirs),
    )


@case("Cox L1 path with CV, 300 x 5,000", 1, 2)
def cox_path() -> Contest:
    X, y, folds = _durations(300, 5000)
    stage = make_stage("lasso", folds=folds, rule="best", n_jobs=1)
    path = stage.fit(X, y).tables_["penalty_path"]
    alphas, chosen = sorted({row["penalty"] for row in path}, reverse=True), stage.facts_["alpha"]

    def coxnet() -> np.ndarray:
        """The same penalties in the same folds. Scoring them is left out, to the peer's advantage."""
        with warnings.catch_warnings(action="ignore"):
            for train in [*(train for train, _ in folds), slice(None)]:
                coef = CoxnetSurvivalAnalysis(l1_ratio=1.0, alphas=alphas).fit(X[train], y[train]).coef_
        return coef[:, alphas.index(chosen)] != 0

    return Contest(lambda: stage.fit(X, y).get_support(), {"Coxnet": coxnet}, _shared)


@case("Forward, Cox, 1,000 x 30 -> 5, cv 5", 50, 300)
def cox_forward() -> Contest:
    X, y, folds = _durations(1000, 30)
    peer = SequentialFeatureSelector(
        CoxPHSurvivalAnalysis(1.0, ties="efron"), n_features_to_select=5, cv=folds
    )
    return Contest(
        lambda: make_stage("forward", k=5, folds=folds, n_jobs=1).fit(X, y).get_support(),
        {"scikit-learn with scikit-survival": lambda: peer.fit(X, y).get_support()},
        _shared,
    )
