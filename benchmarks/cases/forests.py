"""Forest importance, permutation importance and Boruta."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.inspection import permutation_importance

from benchmarks.harness import Contest, case
from fspipe import make_stage
from fspipe.core.context import Context
from fspipe.data.ingest import make_table
from fspipe.models.model import resolve_model
from fspipe.models.shuffling import Shuffler
from fspipe.scorers.engines import fit_model
from fspipe.stages.wrappers.permutation import score_drops


@case("Forest importance, 100 trees, 2,000 x 500", must=6, goal=15)
def forest_importance():
    X, y = make_classification(2000, 500, n_informative=10, random_state=0)

    def agree(ours, theirs):  # ours is the default importance, measured out of the bag
        correlation = np.corrcoef(ours, theirs)[0, 1]
        shared = len(np.intersect1d(np.argsort(ours)[-10:], np.argsort(theirs)[-10:]))
        return (
            correlation > 0.97,
            f"importances correlate at {correlation:.3f}; {shared} of the top 10 shared",
        )

    return Contest(
        lambda: make_stage("random_forest", n_jobs=1).fit(X, y).scores_,
        {"scikit-learn": lambda: RandomForestClassifier(random_state=0).fit(X, y).feature_importances_},
        agree,
    )


def _scikit_learn_orders(n_rows, repeats, seed):
    """The row orders that ``permutation_importance`` uses, so that the answers can be compared exactly."""
    random = np.random.RandomState(np.random.RandomState(seed).randint(2**31))
    step, orders = np.arange(n_rows), [np.arange(n_rows)]
    for _ in range(repeats):
        random.shuffle(step)
        orders.append(orders[-1][step])
    return np.array(orders[1:])


@case("Permutation importance, fitted 100-tree forest, 2,000 x 200, 5 repeats", must=20, goal=60)
def permutation_importance_of_a_forest():
    X, y = make_classification(4000, 200, n_informative=10, random_state=0)
    train = make_table(X[:2000], y[:2000])
    model, run = resolve_model("random_forest", train.task, 0), Context()
    fitted = fit_model(model, train)

    def ours():
        test, orders = make_table(X[2000:], y[2000:]), _scikit_learn_orders(2000, 5, 0)
        return score_drops(
            Shuffler(model, fitted, train, test), test, run.metric_for("accuracy", test), orders, run
        )

    def theirs():
        return permutation_importance(fitted.estimator, X[2000:], y[2000:], random_state=0).importances

    def agree(ours, theirs):
        gap = np.abs(ours - theirs).max()
        return gap < 1e-9, f"all 1,000 drops within {gap:.0e}"

    return Contest(ours, {"scikit-learn": theirs}, agree)


def _madelon():
    """The public table if it is at hand, and otherwise one of its size from the generator modelled on it."""
    for path in Path(os.environ.get("FSPIPE_TEST_DATA", ".")).glob("madelon.csv*"):
        frame = pd.read_csv(path)
        return frame.drop(columns="class").to_numpy(float), frame["class"].to_numpy(), "Madelon"
    shape = {"n_informative": 5, "n_redundant": 15, "n_clusters_per_class": 16}
    return *make_classification(2600, 500, **shape, random_state=0), "a generated stand-in"


@case("Boruta, Madelon, 200 trees, 30 rounds", must=5, goal=15)
def boruta_madelon():
    from boruta import BorutaPy

    X, y, source = _madelon()

    def boruta_py():
        forest = RandomForestClassifier(max_depth=7)
        # Its count of rounds starts at 1 and stops before max_iter.
        return BorutaPy(forest, n_estimators=200, max_iter=31, random_state=0).fit(X, y).support_

    def agree(ours, theirs):
        text = f"{ours.sum()} and {theirs.sum()} confirmed in {source}, {(ours & theirs).sum()} by both"
        return (ours != theirs).sum() <= 3, text

    stage = make_stage("boruta", n_estimators=200, rounds=30, max_depth=7, tentative="drop", n_jobs=1)
    return Contest(lambda: stage.fit(X, y).support_, {"BorutaPy": boruta_py}, agree)
