"""A whole sweep, with its reports and tracking, from an empty cache and without one."""

from contextlib import chdir
from tempfile import TemporaryDirectory

import pandas as pd
from sklearn.datasets import make_classification

import fspipe
from benchmarks.harness import Contest, case

SWEEP = [
    "data.path=table.parquet",
    "data.target=y",
    "pipeline=none",
    "stages.clean.method=quality",
    "stages.screen={method:mutual_info,k:100}",
    "stages.relevant.method=boruta",
    "stages.search.method=forward",
    "significance={test:refit,permutations:2}",
    "n_jobs=1",
    "-m",
    "stages.search.k=range(1,13)",
]


@case(
    "Sweep of 12 jobs over forward selection after Boruta, 2,000 x 300, 5 folds, 2 permutations",
    must=3,
    goal=6,
)
def cached_sweep() -> Contest:
    X, y = make_classification(2000, 300, n_informative=12, random_state=0)
    table = pd.DataFrame(X).add_prefix("x").assign(y=y)

    def sweep(*overrides):
        with TemporaryDirectory(ignore_cleanup_errors=True) as folder, chdir(folder):
            table.to_parquet("table.parquet")
            results = fspipe.run(overrides=[*SWEEP, *overrides])
        return [(result.selected, result.score, result.null_scores["score"].tolist()) for result in results]

    return Contest(
        sweep,
        {"fspipe, cache=false": lambda: sweep("cache=false")},
        lambda ours, theirs: (ours == theirs, "the same subsets, scores and null scores"),
    )
