"""A target of a new kind is never taken for regression."""

import numpy as np
import pytest

from fspipe import Context, UserError, make_stage
from fspipe.data.ingest import make_table
from fspipe.data.target import Target
from fspipe.stages.catalog import STAGES


class Ranks(Target):
    name = "ranks"


@pytest.mark.parametrize("method", STAGES)
def test_a_new_target_is_refused_by_name_or_never_read(method):
    X = np.random.default_rng(0).normal(size=(40, 3))
    table = make_table(X, X[:, 0]).changed(task=Ranks(), y=None)
    stage = make_stage(method, keep=["x1"])
    if stage.uses_target:
        with pytest.raises(UserError, match="ranks"):
            stage.verify(table, Context())
    else:
        assert stage.apply(table, Context()).kept.all()


def test_drift_sees_a_feature_move_along_with_a_kept_one():
    day = np.arange(400.0)
    X = np.column_stack([day, day + np.random.default_rng(0).normal(size=400), day % 7])
    assert make_stage("drift", keep=["x0"]).fit(X, time=day).get_support().tolist() == [True, False, True]
