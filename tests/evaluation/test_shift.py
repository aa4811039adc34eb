"""A selected feature that is distributed differently in the holdout is a finding."""

import numpy as np
import pandas as pd
import pytest

from fspipe import Chain, evaluate, make_stage
from fspipe.core.context import Context
from fspipe.data.ingest import make_table
from fspipe.evaluation.diagnostics.shift import compare_rows, shifts


def sides(X, n_train, **design):
    table = make_table(X, np.arange(len(X)) % 2, **design)
    return table.take_rows(np.arange(n_train)), table.take_rows(np.arange(n_train, len(X)))


def test_only_selected_features_count():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(600, 3)), columns=["steady", "moved", "unused"])
    y = X["steady"] + X["moved"] + rng.normal(size=600)
    X.loc[480:, ["moved", "unused"]] += 2
    chain = Chain([("screen", make_stage("anova", k=2))])
    result = evaluate(chain, X, y, model="ridge", folds=0, holdout=0.2, time=np.arange(600), test="none")
    assert [found["features"] for found in result.findings if found["kind"] == "shift"] == [["moved"]]


def test_the_index_is_the_textbook_one():
    X = pd.DataFrame({"grade": np.repeat(["a", "b", None, "a", "b", None], [500, 400, 100, 40, 60, 100])})
    before, after = np.array([0.5, 0.4, 0.1]), np.array([0.2, 0.3, 0.5])
    train, holdout = sides(X, 1000)
    index = compare_rows(train, holdout, Context()).columns["psi"]
    assert index == pytest.approx([(after - before) @ np.log(after / before)])
    kept = [side.constrained(["grade"]) for side in (train, holdout)]
    assert "0.95 for 'grade'" in shifts(*kept, Context())[0]["message"]


@pytest.mark.parametrize(("n_holdout", "group_size"), [(12, 1), (40, 1), (120, 1), (160, 20)])
def test_a_small_holdout_raises_no_false_alarm(n_holdout, group_size):
    rng, groups = np.random.default_rng(1), np.arange(5 * n_holdout) // group_size
    alarms = 0
    for _ in range(40):
        X = pd.DataFrame(rng.normal(size=(groups.max() + 1, 10))[groups]).add_prefix("x")
        X["level"] = rng.choice(list("abcdefgh"), groups.max() + 1)[groups]
        alarms += len(shifts(*sides(X, 4 * n_holdout, groups=groups if group_size > 1 else None), Context()))
    assert alarms <= 2
