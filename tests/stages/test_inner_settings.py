"""A wrapper's own list of splits and own grid."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score

from fspipe import UserError, make_stage
from fspipe.core.context import Context
from fspipe.data.ingest import make_table

GRID = {"alpha": [1e4, 30.0, 1e3]}


def regression():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(120, 4))).add_prefix("x")
    return X, 2 * X.x0 + X.x1 + rng.normal(size=120)


def test_listed_splits_are_restricted_to_an_outer_folds_rows():
    X, y = regression()
    listed, rows = list(KFold(3).split(X)), np.flatnonzero(np.arange(120) % 4)
    stage = make_stage("forward", k=2, model="linear", folds=listed)
    selection = stage.apply(make_table(X, y).take_rows(rows), Context())
    cv = [[np.intersect1d(side, rows) for side in split] for split in listed]
    expected = cross_val_score(LinearRegression(), X[["x0", "x1"]], y, cv=cv).mean()
    assert selection.facts["inner_score"] == pytest.approx(expected)
    assert not selection.notes


def test_listed_splits_that_leave_nothing_are_refused():
    stage = make_stage("forward", folds=[(np.arange(90), np.arange(90, 120))])
    with pytest.raises(UserError, match="no listed split"):
        stage.apply(make_table(*regression()).take_rows(np.arange(90)), Context())


@pytest.mark.parametrize("method", ["forward", "exhaustive", "rfe", "permutation", "drop_column", "prune"])
def test_a_stages_own_grid_is_searched(method):
    X, y = regression()
    best = GridSearchCV(Ridge(), GRID, cv=KFold(5, shuffle=True, random_state=0)).fit(X, y).best_params_
    searched, fixed = (
        make_stage(method, model={"name": "ridge", **settings}).fit(X, y)
        for settings in ({"tune": GRID}, best)
    )
    assert f"alpha = {best['alpha']}" in searched.notes_[0]
    assert searched.facts_ == fixed.facts_
    np.testing.assert_array_equal(getattr(searched, "scores_", 0), getattr(fixed, "scores_", 0))


def test_the_runs_grid_waits_for_the_final_model_unless_the_stage_gives_its_own():
    table = make_table(*regression())

    def select(own, **settings):
        return make_stage("forward", model=own).apply(table, Context(model={"name": "ridge", **settings}))

    assert select(None, tune=GRID).facts == select(None).facts
    assert select({"tune": GRID}).facts == select({"alpha": 30.0}).facts != select(None).facts
