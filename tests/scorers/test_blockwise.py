"""A model that is fitted a block of rows at a time is the model of the whole table."""

import numpy as np
import pandas as pd
import pytest

from fspipe.data.ingest import make_table
from fspipe.models.model import resolve_model
from fspipe.scorers import blockwise
from fspipe.scorers.engines import fit_model


@pytest.mark.parametrize("classes", [0, 2, 4])
@pytest.mark.parametrize("keep", [[], ["a"]])
def test_agrees_with_the_estimator_and_never_encodes_the_whole_table(classes, keep, monkeypatch):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(900, 3)), columns=list("abc")).assign(d=rng.choice(list("xyz"), 900))
    y = 100 + X.a - X.b + (X.d == "x") + rng.normal(size=900)
    X.loc[::7, "b"] = np.nan
    X["rare"] = (np.arange(900) % 300 == 5).astype(float)
    table = make_table(
        X, pd.qcut(y, classes, labels=False) if classes else y, sample_weight=rng.integers(1, 4, 900)
    ).constrained(keep)
    train = table.take_rows(np.flatnonzero(table.y != 2))  # of four classes, one is absent
    model = resolve_model(
        {"name": "logistic", "C": 0.05} if classes else {"name": "ridge", "alpha": 30}, table.task, 0
    )
    expected = table.task.expected(fit_model(model, train, "refit").predict(model.inputs(table, train)))

    monkeypatch.setattr(blockwise, "_LEAST_CELLS", 0)
    monkeypatch.setattr(blockwise, "BLOCK_CELLS", 1000)
    monkeypatch.delattr(type(table), "matrix")
    found = table.task.expected(fit_model(model, train).predict(model.inputs(table, train)))
    np.testing.assert_allclose(found, expected, atol=1e-5)
