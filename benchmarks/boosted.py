"""python -m benchmarks.boosted [METHOD ...]: selection for boosted trees, against its peers.

Each method selects on 3,000 rows of a table, or 70% of a smaller one, with one thread. A default LightGBM is then
fitted on those rows and scored, by AUC or R2, on the others. Narrow tables are first widened fourfold.
"""

import argparse
import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.metrics import r2_score, roc_auc_score
from threadpoolctl import threadpool_limits

from fspipe import Chain, evaluate, make_chain
from fspipe.config.documents import preset
from fspipe.stages.catalog import build_stage

TARGETS = {
    "pol": "foo",
    "cpu_act": "usr",
    "ailerons": "goal",
    "kr_vs_kp": "class",
    "spambase": "spam",
    "house_prices": "SalePrice",
    "madelon": "class",
}
SIZES = (3, 5, 8, 12, 20)


@dataclass
class Found:
    """A method's features, best first, and its own choice among them. It may lack either."""

    order: list[str] = field(default_factory=list)
    chosen: list[str] | None = None


def load(name: str, rng: np.random.Generator) -> tuple[pd.DataFrame, pd.Series]:
    """The table with its rows and columns shuffled."""
    frame = pd.read_csv(next(Path(os.environ["FSPIPE_TEST_DATA"]).glob(f"{name}.csv*")))
    y = frame.pop(TARGETS[name])
    X = frame.drop(columns=["test", "Id"], errors="ignore")
    X = X.set_axis([f"real{j}" for j in range(X.shape[1])], axis=1)
    text = X.select_dtypes(exclude="number").columns
    X[text] = X[text].astype(str).fillna("missing").astype("category")
    if X.shape[1] < 100:
        X = widened(X, rng)
    if y.nunique() == 2:
        y = (y == y.max()).astype(int)
    rows = rng.permutation(len(X))
    return X.iloc[rows, rng.permutation(X.shape[1])], y.iloc[rows]


def widened(X: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Adds as many noisy copies, products of pairs and noise columns as there are features."""
    numbers = X.apply(lambda column: column.cat.codes if column.dtype == "category" else column).astype(float)
    Z = ((numbers - numbers.mean()) / numbers.std()).fillna(0).to_numpy()
    added = {
        "copy": Z + rng.normal(size=Z.shape) / 2,
        "product": Z * Z[:, rng.permutation(Z.shape[1])],
        "noise": rng.normal(size=Z.shape),
    }
    return pd.concat([X, *(pd.DataFrame(values).add_prefix(kind) for kind, values in added.items())], axis=1)


def task(y: pd.Series) -> str:
    return "classification" if y.nunique() == 2 else "regression"


def booster(y: pd.Series) -> Any:
    kind = LGBMClassifier if y.nunique() == 2 else LGBMRegressor
    return kind(importance_type="gain", n_jobs=1, verbose=-1)


def by_gain(X: pd.DataFrame, y: pd.Series) -> list[str]:
    return X.columns[np.argsort(-booster(y).fit(X, y).feature_importances_, kind="stable")].tolist()


def boosted(X: pd.DataFrame, y: pd.Series) -> Found:
    stages = [
        (label, build_stage(stage, label)) for label, stage in preset("pipeline", "boosted")["stages"].items()
    ]
    (*cleaning, (_, search)) = stages
    X = Chain(cleaning, n_jobs=1).set_output(transform="pandas").fit_transform(X, y)
    search.set_params(n_jobs=1, task=task(y)).fit(X, y)
    return Found(X.columns[np.argsort(-search.scores_)].tolist(), search.get_feature_names_out().tolist())


def one_fit(X: pd.DataFrame, y: pd.Series) -> Found:
    return Found(by_gain(X, y))


def elimination(X: pd.DataFrame, y: pd.Series) -> Found:
    """By gain, a fifth at a time."""
    order, size = X.columns.tolist(), X.shape[1]
    while size > min(SIZES):
        order[:size] = by_gain(X[order[:size]], y)
        size -= max(1, size // 5)
    return Found(order)


def catboost(X: pd.DataFrame, y: pd.Series) -> Found:
    """select_features with as many trees as LightGBM has, in five steps."""
    from catboost import CatBoostClassifier, CatBoostRegressor

    kind = CatBoostClassifier if y.nunique() == 2 else CatBoostRegressor
    categorical = X.select_dtypes("category").columns.tolist()
    model = kind(iterations=100, cat_features=categorical, thread_count=1, allow_writing_files=False)
    summary = model.select_features(
        X, y, features_for_select=list(range(X.shape[1])), num_features_to_select=min(SIZES), steps=5,
        train_final_model=False, logging_level="Silent",
    )  # fmt: skip
    return Found(summary["selected_features_names"] + summary["eliminated_features_names"][::-1])


def probatus(X: pd.DataFrame, y: pd.Series) -> Found:
    """ShapRFECV, a fifth at a time, in five folds."""
    from probatus.feature_elimination import ShapRFECV

    scoring = "roc_auc" if y.nunique() == 2 else "r2"
    search = ShapRFECV(booster(y), 0.2, min(SIZES), cv=5, scoring=scoring, n_jobs=1, random_state=0)
    report = search.fit_compute(X, y, check_additivity=False)
    return Found(list(dict.fromkeys(name for names in report["features_set"][::-1] for name in names)))


def powershap(X: pd.DataFrame, y: pd.Series) -> Found:
    from powershap import PowerShap

    X = X.apply(lambda column: column.cat.codes if column.dtype == "category" else column)
    selector = PowerShap(booster(y), automatic=True, show_progress=False).fit(X, y)
    return Found(chosen=X.columns[selector.get_support()].tolist())


def study(X: pd.DataFrame, y: pd.Series) -> Found:
    """The whole nested study of boosted, with its size curve and p-values."""
    return Found(chosen=list(evaluate(make_chain("boosted"), X, y, task=task(y), n_jobs=1).selected))


METHODS: dict[str, Callable[[pd.DataFrame, pd.Series], Found]] = {
    method.__name__: method
    for method in (boosted, one_fit, elimination, catboost, probatus, powershap, study)
}


def trial(name: str, methods: list[str], seed: int) -> list[dict[str, Any]]:
    """For each method: its CPU seconds, and the change in score from all features at each size and at its own."""
    X, y = load(name, np.random.default_rng(seed))
    n = min(3000, round(0.7 * len(X)))

    def score(columns: list[str]) -> float:
        inputs = X.loc[:, X.columns.isin(columns)]
        model = booster(y).fit(inputs[:n], y[:n])
        if y.nunique() == 2:
            return roc_auc_score(y[n:], model.predict_proba(inputs[n:])[:, 1])
        return r2_score(y[n:], model.predict(inputs[n:]))

    everything, records = score(X.columns.tolist()), []
    for method in methods:
        started = process_time()
        found = METHODS[method](X[:n], y[:n])
        record: dict[str, Any] = {"table": name, "method": method, "seconds": process_time() - started}
        if found.order:
            changes = {f"at {size}": score(found.order[:size]) - everything for size in SIZES}
            record |= changes | {"mean": np.mean(list(changes.values()))}
        if found.chosen:
            noise = sum(column.startswith("noise") for column in found.chosen)
            record |= {"own": score(found.chosen) - everything, "size": len(found.chosen), "noise": noise}
        records.append(record)
    return records


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=list(METHODS)[:4], help=f"of {', '.join(METHODS)}")
    parser.add_argument("--tables", nargs="+", default=list(TARGETS), choices=list(TARGETS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2, 3, 4])
    args = parser.parse_args()
    for method in set(args.methods) - set(METHODS):
        parser.error(f"there is no method '{method}'")
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        boosted(*(part[:200] for part in load("cpu_act", np.random.default_rng(0))))  # loads compiled code
        records = [
            row for name in args.tables for seed in args.seeds for row in trial(name, args.methods, seed)
        ]
    by_table = pd.DataFrame(records).groupby(["method", "table"], sort=False).mean()
    print(by_table.round(4).to_string(na_rep=""), end="\n\nMeans over the tables:\n")
    print(by_table.groupby("method", sort=False).mean().round(4).to_string(na_rep=""))


if __name__ == "__main__":
    main()
