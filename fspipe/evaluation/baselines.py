"""What the same model scores on the same rows without the selection."""

from functools import partial

import numpy as np
from sklearn.decomposition import PCA

from fspipe.core.context import Context
from fspipe.core.ingest import make_table
from fspipe.core.table import Table
from fspipe.evaluation.plan import Plan
from fspipe.scorers.fitted import fit_effort, fit_model
from fspipe.scorers.tuning import tuned

_RANDOM_SUBSETS = 10


def baseline_score(
    name: str, plan: Plan, train: Table, test: Table, kept: np.ndarray, run: Context, number: int
) -> float:
    """``random_subset`` and ``pca`` get as many features as the fold selected."""
    keep = train.schema.keep
    if name == "pca" and kept.any():
        return _score(name, plan, *_components(train, test, int(kept.sum()), run.seed), run)
    if name == "random_subset":
        units, rng = train.units, run.rng("random_subset", number)
        size = np.count_nonzero(units.reduce(kept, np.logical_or))
        masks = [units.mask(rng.choice(units.count, size, replace=False)) for _ in range(_RANDOM_SUBSETS)]
    else:
        masks = [keep if name == "keep_only" else np.full(len(kept), name == "all_features")]
    return float(np.mean([_score(name, plan, train.select(mask), test.select(mask), run) for mask in masks]))


def _score(name: str, plan: Plan, train: Table, test: Table, run: Context) -> float:
    effort = partial(fit_effort, plan.model, train.n_rows, train.n_features)
    return run.cache.reuse(name, (train, test), run, partial(_fit_and_score, train, test), effort)


def _fit_and_score(train: Table, test: Table, run: Context) -> float:
    metric = run.metric_for(None, train)
    model = tuned(run.model_for(None, train), train, metric, run)[0]
    return metric(test.y, fit_model(model, train).predict(model.inputs(test, train)), test.weights)[0]


def _components(train: Table, test: Table, count: int, seed: int) -> tuple[Table, Table]:
    encode = train.encoding.transform_sparse if train.is_sparse else train.encoding.transform
    X = encode(train)
    pca = PCA(max(1, min(count, min(X.shape) - train.is_sparse)), random_state=seed).fit(X)

    def project(table: Table, inputs: np.ndarray) -> Table:
        new = make_table(pca.transform(inputs))
        return table.changed(store=new.store, rows=new.rows, features=new.features, schema=new.schema)

    return project(train, X), project(test, encode(test))
