"""What the same model predicts on the same rows without the selection."""

from functools import partial

import numpy as np
from sklearn.decomposition import PCA

from fspipe.core.context import Context
from fspipe.data.ingest import make_table
from fspipe.data.predictions import Predictions
from fspipe.data.table import Table
from fspipe.evaluation.nested.held_out import stacked
from fspipe.evaluation.plan import Plan
from fspipe.scorers.engines import fit_model
from fspipe.scorers.tuning import tuned

_RANDOM_SUBSETS = 10


def baseline_predictions(
    name: str, plan: Plan, train: Table, test: Table, kept: np.ndarray, run: Context, number: int
) -> Predictions:
    """One model, or several random subsets'. Those and ``pca`` get as many features as the fold selected."""
    if name == "pca" and kept.any():
        return _predict(name, *_components(train, test, int(kept.sum()), run.seed), run)
    if name == "random_subset":
        units, rng = train.units, run.rng("random_subset", number)
        size = np.count_nonzero(units.reduce(kept, np.logical_or))
        masks = [units.mask(rng.choice(units.count, size, replace=False)) for _ in range(_RANDOM_SUBSETS)]
    else:
        masks = [train.schema.keep if name == "keep_only" else np.full(len(kept), name == "all_features")]
    return stacked([_predict(name, train.select(m), test.select(m), run) for m in masks], plan.metric)


def _predict(name: str, train: Table, test: Table, run: Context) -> Predictions:
    return run.cache.reuse(name, (train, test), run, partial(_fit_and_predict, name, train, test))


def _fit_and_predict(name: str, train: Table, test: Table, run: Context) -> Predictions:
    metric = run.metric_for(None, train)
    model = run.model_for(None, train)
    model = tuned(model.unconstrained() if name == "pca" else model, train, metric, run)[0]
    return stacked([fit_model(model, train).predict(model.inputs(test, train))], metric)


def _components(train: Table, test: Table, count: int, seed: int) -> tuple[Table, Table]:
    encode = train.encoding.transform_sparse if train.encodes_sparsely else train.encoding.transform
    X = encode(train)
    pca = PCA(max(1, min(count, min(X.shape) - train.encodes_sparsely)), random_state=seed).fit(X)

    def project(table: Table, inputs: np.ndarray) -> Table:
        new = make_table(pca.transform(inputs))
        return table.changed(store=new.store, rows=new.rows, features=new.features, schema=new.schema)

    return project(train, X), project(test, encode(test))
