"""python -m benchmarks.survival: the default pipeline beside cross-validated Coxnet, on public survival tables."""

import argparse

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold
from sksurv.metrics import concordance_index_censored
from threadpoolctl import threadpool_limits

from benchmarks.cases.survival import cross_validated_coxnet
from benchmarks.tables import public_path
from fspipe import evaluate, make_chain

EVENTS = {"gbsg2": "cens", "nki70": "event", "chop": "event"}


def coxnet(X: pd.DataFrame, y: np.ndarray, train: np.ndarray, test: np.ndarray) -> tuple[float, int]:
    """The held-out concordance, and the number of features."""
    Z = pd.get_dummies(X, prefix_sep="=", drop_first=True, dtype=float)
    owner, Z = Z.columns.str.split("=").str[0], Z.to_numpy()
    Z = (Z - Z[train].mean(axis=0)) / Z[train].std(axis=0)
    inner = list(StratifiedKFold(5, shuffle=True, random_state=0).split(train, y["event"][train]))
    lowest = 0.01 if len(train) > 2 * Z.shape[1] else 0.1  # a wide path saturates below that
    path, alpha = cross_validated_coxnet(Z[train], y[train], inner, n_alphas=30, alpha_min_ratio=lowest)
    coef = path.coef_[:, path.alphas_ == alpha].ravel()
    score = concordance_index_censored(y["event"][test], y["time"][test], Z[test] @ coef)[0]
    return score, len(set(owner[coef != 0]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    seeds = parser.parse_args().seeds
    print("| Table | All features | `default` | Coxnet with CV |\n|---|---|---|---|")
    for name, event in EVENTS.items():
        frame = pd.read_csv(public_path(name))
        X = frame.drop(columns=["time", event])
        y = np.rec.fromarrays([frame[event] == 1, frame["time"]], names="event,time")
        found = []
        for seed in range(seeds):
            folds = list(StratifiedKFold(5, shuffle=True, random_state=seed).split(X, y["event"]))
            ours = evaluate(make_chain(), X, y, folds=folds, permutations=0, seed=seed, n_jobs=1).folds
            theirs = np.mean([coxnet(X, y, *split) for split in folds], axis=0)
            found.append([*ours[["baseline_all_features", "score", "n_selected"]].mean(), *theirs])
        everything, score, size, peer, peer_size = np.mean(found, axis=0)
        cells = f"{everything:.3f} ({X.shape[1]:,}) | {score:.3f} ({size:.1f}) | {peer:.3f} ({peer_size:.1f})"
        print(f"| {name} | {cells} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
