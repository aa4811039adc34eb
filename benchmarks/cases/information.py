"""Mutual information, the greedy filters and the Relief family."""

import os

import numba
import numpy as np
from sklearn.datasets import make_classification
from sklearn.feature_selection import mutual_info_classif, mutual_info_regression

from benchmarks.harness import Contest, case
from fspipe import make_stage


def classes(rows, columns):
    return make_classification(rows, columns, n_informative=10, n_redundant=10, random_state=0)


def scores(method, X, y, **params):
    return lambda: make_stage(method, n_jobs=1, **params).fit(X, y).scores_


def chosen(method, X, y, **params):
    return lambda: make_stage(method, n_jobs=1, **params).fit(X, y).get_support(indices=True)


def close(within):
    def agree(ours, theirs):
        error = np.abs(ours - theirs).max()
        return bool(error < within), f"scores within {error:.0e}"

    return agree


def same_subset(ours, theirs):
    shared = len(set(ours) & set(theirs))
    return shared == len(ours) == len(theirs), f"{shared} of {len(ours)} features the same"


@case("Mutual information, classes, 5,000 x 200", must=10, goal=30)
def mutual_info_classes():
    X, y = classes(5000, 200)
    peer = {"scikit-learn": lambda: mutual_info_classif(X, y, random_state=0)}
    return Contest(scores("mutual_info", X, y), peer, close(1e-4))


@case("Mutual information, regression, 5,000 x 200", must=10, goal=30)
def mutual_info_amounts():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 200))
    y = X[:, 0] ** 2 + np.sin(3 * X[:, 1]) + X[:, 2:10].sum(axis=1) / 3 + rng.normal(size=5000) / 2
    peer = {"scikit-learn": lambda: mutual_info_regression(X, y, random_state=0)}
    return Contest(scores("mutual_info", X, y), peer, close(1e-4))


@case("mRMR, F over correlation, 1,000 x 5,000 -> 50", must=2, goal=6)
def mrmr_f():
    os.environ["POLARS_MAX_THREADS"] = os.environ["RAYON_NUM_THREADS"] = "1"
    import mrmrs
    import polars as pl

    X, y = classes(1000, 5000)
    X = np.asfortranarray(X)  # both sides start from columns, as in a DataFrame
    frame, target = pl.DataFrame(X, schema=[str(j) for j in range(X.shape[1])]), pl.Series(y)
    peer = {"mrmrs": lambda: [int(pick.name) for pick in mrmrs.mrmr(frame, target, 50, "classification")]}
    return Contest(chosen("mrmr", X, y, k=50), peer, same_subset)


def discrete(rows, columns):
    """Five values to a column, which the peers need and fspipe leaves as they are."""
    X, y = classes(rows, columns)
    return np.digitize(X / X.std(axis=0), [-1.0, -0.3, 0.3, 1.0]), y


def fast_select_mrmr(X, y, k):
    from fast_select import mRMR

    numba.set_num_threads(1)
    return lambda: mRMR(k, method="MID", backend="cpu").fit(X, y).top_features_


@case("mRMR, mutual information, 1,000 x 500 -> 20", must=1, goal=2)
def mrmr_information():
    X, y = discrete(1000, 500)
    peer = {"fast-select": fast_select_mrmr(X, y, 20)}
    return Contest(chosen("mrmr", X, y, k=20, variant="mid"), peer, same_subset)


# fast-select 0.3 has neither JMI nor CMIM. Its mRMR, which counts pairs and not triples, stands beside them.
@case("JMI, 1,000 x 500 -> 10", must=1, goal=2)
def jmi():
    from skfeature.function.information_theoretical_based.LCSI import lcsi

    X, y = discrete(1000, 500)
    peer = {"scikit-feature": lambda: lcsi(X, y, function_name="JMI", n_selected_features=10)[0]}
    beside = {"fast-select's mRMR": fast_select_mrmr(X, y, 10)}
    return Contest(chosen("jmi", X, y, k=10), peer, same_subset, beside=beside)


@case("CMIM, 1,000 x 500 -> 10", must=1, goal=2)
def cmim():
    from skfeature.function.information_theoretical_based import CMIM

    X, y = discrete(1000, 500)
    peer = {"scikit-feature": lambda: CMIM.cmim(X, y, mode="index", n_selected_features=10)}
    beside = {"fast-select's mRMR": fast_select_mrmr(X, y, 10)}
    return Contest(chosen("cmim", X, y, k=10), peer, same_subset, beside=beside)


@case("ReliefF, 10 neighbours, 1,000 x 500", must=1, goal=2)
def relieff():
    from fast_select import ReliefF

    X, y = classes(1000, 500)
    peer = ReliefF(n_neighbors=10, backend="cpu", n_jobs=1)
    return Contest(
        scores("relieff", X, y), {"fast-select": lambda: peer.fit(X, y).feature_importances_}, close(1e-4)
    )


@case("MultiSURF, 1,000 x 500", must=1, goal=2)
def multisurf():
    from fast_select import MultiSURF

    X, y = classes(1000, 500)
    peer = MultiSURF(backend="cpu", n_jobs=1)
    return Contest(
        scores("multisurf", X, y), {"fast-select": lambda: peer.fit(X, y).feature_importances_}, close(1e-4)
    )
