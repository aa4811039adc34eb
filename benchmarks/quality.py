"""python -m benchmarks.quality [TRIAL ...]: presets against all features and peers, and beside noise."""

import argparse
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import joblib
import numpy as np
from sklearn.feature_selection import RFECV
from sklearn.linear_model import LassoCV, LogisticRegression, LogisticRegressionCV, Ridge
from sklearn.model_selection import KFold, StratifiedKFold
from threadpoolctl import threadpool_limits

from benchmarks.tables import FURTHER, NOISE, NONLINEAR, TABLES, TASKS, TREES, load, with_noise
from fspipe import Chain, Context, Selection, Stage, Table
from fspipe.config.documents import preset
from fspipe.data.ingest import make_table
from fspipe.evaluation.nested.fold import fit_chain
from fspipe.evaluation.nested.model_choice import choose_model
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


class Trial(NamedTuple):
    pipeline: str
    tables: Sequence[str]
    seeds: int = 5
    peers: bool = True
    metric: str = "auto"
    model: str | None = None  # by default the preset's, or a linear one


SMALL = ["sonar", "ionosphere", "credit_g", "hitters", "saheart", "diabetes", "breast_cancer"]
TRIALS = {
    "default": Trial("default", list(TABLES)),
    "further": Trial("default", [name for name in FURTHER if name != "pcmac"]),
    "words": Trial("default", ["pcmac"], peers=False),  # the peers are too slow on it
    "fast": Trial("fast", ["spambase", "telco_churn", "house_prices", "pcmac"], peers=False),
    "wide": Trial("wide", ["colon_alon", "leukemia_golub"], peers=False),
    "boosted": Trial("boosted", [*SMALL, "colon_alon"], peers=False),
    "nonlinear": Trial("nonlinear", list(NONLINEAR), seeds=1, peers=False, metric="accuracy"),
}
NOISY = [*TABLES, "saheart", "prostate", "diabetes"]
PEERS = {"rfecv": "RFECV", "l1": "L1 with CV"}


def preset_chain(pipeline: str) -> Chain:
    stages = preset("pipeline", pipeline)["stages"]
    return Chain([(label, build_stage(stage, label)) for label, stage in stages.items() if stage], n_jobs=1)


def nested(name: str, which: str, trial: Trial, noisy: bool = False) -> tuple[float, float, float]:
    """The mean score, size and noise columns kept over the outer folds of each seed.

    ``which`` is all features, the preset or a peer. A ``noisy`` table has the folds of the clean one.
    """
    (X, y), found = load(name), []
    clean = make_table(X, y, task=TASKS.get(name, "auto"))
    model = trial.model or preset("pipeline", trial.pipeline).get("default_model")
    chains = {"all": Chain([]), "ours": preset_chain(trial.pipeline)}
    chain = chains.get(which, Chain([(which, Peer(which=which))]))
    with threadpool_limits(1):
        for seed in range(trial.seeds):
            run = Context(model, trial.metric, seed)
            plan = make_plan(chain, clean, Protocol(seed=seed), run, trees=preset_chain("boosted"))
            table = make_table(with_noise(X, seed), y) if noisy else clean
            for _, (train, rows) in plan.splits:
                seen, test = table.take_rows(train), table.take_rows(rows)
                chosen = choose_model(plan, seen, 1).plan
                fit = fit_chain(chosen, seen, chosen.context(1))
                noise = sum(feature.startswith(NOISE) for feature in table.names[fit.kept])
                found.append((plan.metric(test.y, fit.predict(test))[0], fit.kept.sum(), noise))
    return tuple(np.mean(found, axis=0))


def beside_noise(name: str, shuffles: int = 10) -> tuple[float, ...]:
    """All the real columns' score; the default's ``nested`` with noise; how often a random target gets nothing."""
    trial, (X, y), empty = TRIALS["default"], load(name), []
    chain = preset_chain(trial.pipeline)
    with threadpool_limits(1):
        for seed in range(trial.seeds):
            table, rng = make_table(with_noise(X, seed), y), np.random.default_rng(seed)
            for _ in range(shuffles):
                selected, _ = chain.narrow(table.changed(y=rng.permutation(table.y)), Context(final=False))
                empty.append(selected.n_features == 0)
    return nested(name, "all", trial)[0], *nested(name, "ours", trial, noisy=True), np.mean(empty)


def report_noise(n_jobs: int) -> None:
    heads = [
        "Table",
        "All real columns",
        "`default` with noise",
        "Change",
        "Noise kept",
        "Random target: nothing",
    ]
    print(f"\n| {' | '.join(heads)} |\n" + "|---" * len(heads) + "|")
    rows = joblib.Parallel(n_jobs)(joblib.delayed(beside_noise)(name) for name in NOISY)
    for name, (real, score, size, noise, empty) in zip(NOISY, rows, strict=True):
        print(
            f"| {name} | {real:.3f} | {score:.3f} ({size:,.0f}) | {score - real:+.3f} | {noise:.1f} | {empty:.0%} |"
        )
    real, score, _, noise, empty = np.mean(rows, axis=0)
    print(
        f"\nMean change {score - real:+.4f}, with {noise:.2f} noise columns kept. "
        f"A random target selects nothing in {empty:.0%} of runs."
    )


def report_auto(seeds: int, n_jobs: int) -> None:
    """The default with no model named, against the better of two models on all features."""
    print(
        "\n| Table | Linear | LightGBM | `default`, `model: auto` | Change from the better |\n"
        + "|---" * 5
        + "|"
    )
    columns, changes = [("all", None), ("all", "lightgbm"), ("ours", "auto")], []
    for name in [*TABLES, *TREES, "madelon"]:
        (linear, _, _), (trees, _, _), (score, size, _) = joblib.Parallel(n_jobs)(
            joblib.delayed(nested)(name, which, Trial("default", [name], seeds, model=model))
            for which, model in columns
        )
        changes.append(score - max(linear, trees))
        cells = f"{linear:.3f} | {trees:.3f} | {score:.3f} ({size:,.0f}) | {changes[-1]:+.3f}"
        print(f"| {name} | {cells} |", flush=True)
    print(f"\nMean change {np.mean(changes):+.4f}, worst {min(changes):+.4f}.")


def report(trial: Trial, n_jobs: int) -> None:
    peers = PEERS if trial.peers else {}
    heads = ["Table", "All features", f"`{trial.pipeline}`", "Change", *peers.values()]
    print(f"\n| {' | '.join(heads)} |\n" + "|---" * len(heads) + "|")
    columns, changes, ratios = ["all", "ours", *peers], [], []
    jobs = (joblib.delayed(nested)(name, which, trial) for name in trial.tables for which in columns)
    results = joblib.Parallel(n_jobs, return_as="generator")(jobs)
    for name in trial.tables:
        everything, ours, *theirs = row = [next(results) for _ in columns]
        changes.append(ours[0] - everything[0])
        ratios.append(ours[1] / min(size for _, size, _ in theirs or [everything]))
        cells = [f"{score:.3f} ({size:,.0f})" for score, size, _ in row]
        print(f"| {' | '.join([name, *cells[:2], f'{changes[-1]:+.3f}', *cells[2:]])} |", flush=True)
    next(results, None)  # lets the workers end
    print(
        f"\nMean change {np.mean(changes):+.4f}, worst {min(changes):+.4f}. Size against "
        f"{'the sparser peer' if peers else 'all features'}: {np.exp(np.mean(np.log(ratios))):.3f} (geometric mean)."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    known = [*TRIALS, "noise", "auto"]
    parser.add_argument("trials", nargs="*", default=known, help=f"of {', '.join(known)}")
    parser.add_argument("--no-peers", action="store_true", help="they take nearly all of the time")
    parser.add_argument(
        "--auto-seeds", type=int, default=1, help="for the trial auto, whose tables are large"
    )
    parser.add_argument("--n-jobs", type=int, default=-1)
    args = parser.parse_args()
    for name in args.trials:
        if name not in known:
            parser.error(f"there is no trial '{name}'")
        if name == "noise":
            report_noise(args.n_jobs)
        elif name == "auto":
            report_auto(args.auto_seeds, args.n_jobs)
        else:
            report(TRIALS[name]._replace(peers=TRIALS[name].peers and not args.no_peers), args.n_jobs)


if __name__ == "__main__":
    main()
