"""python -m benchmarks.quality [TABLE ...]: a preset against all features, RFECV and cross-validated L1."""

import argparse
import warnings
from typing import Any

import joblib
import numpy as np
from sklearn.feature_selection import RFECV
from sklearn.linear_model import LassoCV, LogisticRegression, LogisticRegressionCV, Ridge
from sklearn.model_selection import KFold, StratifiedKFold
from threadpoolctl import threadpool_limits

from benchmarks.tables import FURTHER, TABLES, load
from fspipe import Chain, Context, Selection, Stage, Table
from fspipe.config.documents import preset
from fspipe.core.ingest import make_table
from fspipe.evaluation.fold import fit_chain
from fspipe.evaluation.plan import make_plan
from fspipe.evaluation.protocol import Protocol
from fspipe.stages.catalog import build_stage


class Peer(Stage):
    """A scikit-learn selector of the encoded columns. A feature stays if any of its columns does."""

    which: str = "rfecv"

    def select(self, table: Table, run: Context) -> Selection:
        X, classes = table.matrix(), table.task.n_classes
        folds = (StratifiedKFold if classes else KFold)(5, shuffle=True, random_state=run.seed)
        metric = run.metric_for(None, table).name
        with warnings.catch_warnings(action="ignore"):
            if self.which == "rfecv":
                model = LogisticRegression(max_iter=1000) if classes else Ridge()
                step = 1 if X.shape[1] <= 40 else 0.03
                columns = RFECV(model, step=step, cv=folds, scoring=metric).fit(X, table.y).support_
            else:
                solver = "liblinear" if classes == 2 else "saga"
                logistic = LogisticRegressionCV(
                    Cs=np.logspace(-2.5, 1, 8),
                    l1_ratios=[1],
                    solver=solver,
                    cv=folds,
                    scoring=metric,
                    random_state=0,
                )
                model = logistic if classes else LassoCV(cv=folds, alphas=30)
                columns = np.atleast_2d(model.fit(X, table.y).coef_).any(axis=0)
        return Selection(table.encoding.per_feature(columns, np.logical_or))


def nested(chain: Chain, table: Table, seeds: int) -> tuple[float, float]:
    """The mean score and size over the outer folds of each seed, with the default model and metric."""
    found = []
    for seed in range(seeds):
        plan = make_plan(chain, table, Protocol(seed=seed), Context(seed=seed))
        for _, (train, rows) in plan.splits:
            fit, test = fit_chain(plan, table.take_rows(train), plan.context(1)), table.take_rows(rows)
            found.append((plan.metric(test.y, fit.predict(test))[0], fit.kept.sum()))
    return tuple(np.mean(found, axis=0))


def measure(name: str, pipeline: str, seeds: int, peer_seeds: int) -> dict[str, Any]:
    stages = preset("pipeline", pipeline)["stages"]
    ours = Chain([(label, build_stage(settings, label)) for label, settings in stages.items()])
    table = make_table(*load(name))
    with threadpool_limits(1):
        row = {"all": nested(Chain([]), table, seeds), "ours": nested(ours, table, seeds)}
        peers = ("rfecv", "l1") if peer_seeds else ()
        return row | {
            which: nested(Chain([(which, Peer(which=which))]), table, peer_seeds) for which in peers
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help="by default, those that the presets were chosen on")
    parser.add_argument("--further", action="store_true", help="the tables that they were not chosen on")
    parser.add_argument("--pipeline", default="default")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--peer-seeds", type=int, default=5, help="the peers are slow; 0 skips them")
    parser.add_argument("--n-jobs", type=int, default=-1)
    args = parser.parse_args()
    names = args.tables or list(FURTHER if args.further else TABLES)
    print(f"| Table | All features | `{args.pipeline}` | Change | RFECV | L1 with CV |\n" + "|---" * 6 + "|")
    jobs = (joblib.delayed(measure)(name, args.pipeline, args.seeds, args.peer_seeds) for name in names)
    changes, ratios = [], []
    for name, row in zip(names, joblib.Parallel(args.n_jobs, return_as="generator")(jobs), strict=True):
        cells = [
            f"{row[key][0]:.3f} ({row[key][1]:,.0f})" if key in row else ""
            for key in ("all", "ours", "rfecv", "l1")
        ]
        changes.append(row["ours"][0] - row["all"][0])
        ratios.append(row["ours"][1] / min(row.get(key, row["all"])[1] for key in ("rfecv", "l1")))
        print(
            f"| {name} | {cells[0]} | {cells[1]} | {changes[-1]:+.3f} | {cells[2]} | {cells[3]} |", flush=True
        )
    against = "the sparser peer" if args.peer_seeds else "all features"
    print(
        f"\nMean change {np.mean(changes):+.4f}, worst {min(changes):+.3f}. "
        f"Size against {against}: {np.exp(np.mean(np.log(ratios))):.2f} (geometric mean)."
    )


if __name__ == "__main__":
    main()
