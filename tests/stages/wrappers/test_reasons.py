"""A search's reasons give shares and thresholds, and name the feature that stands in."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

from fspipe import make_stage


@pytest.fixture
def prices():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(400, 4)), columns=["area", "age", "garden", "noise"])
    y = 1e5 * (3 * X.area - X.age + 0.2 * X.garden + rng.normal(size=400) / 2)
    return X.assign(rooms=X.area + rng.normal(size=400) / 3, street=rng.choice([*"abcdefghij"], 400)), y


def test_the_share_is_of_the_gain_over_no_features_and_the_threshold_is_the_one_applied(prices):
    X, y = prices
    stage = make_stage("forward", model="linear", metric="neg_loss", folds=0, min_gain=0.02).fit(X, y)
    without, with_it = (LinearRegression().fit(X.iloc[:, :k], y).score(X.iloc[:, :k], y) for k in (2, 3))
    assert stage.reasons_["garden"] == (
        f"adding it would bring {1 - without / with_it:.2%} of the gain over no features, "
        "below the 1.50% that a feature must bring"
    )


@pytest.mark.parametrize(
    ("method", "params"), [("forward", {}), ("backward", {"k": 2}), ("genetic", {"k": 2}), ("stepwise", {})]
)
def test_only_a_redundant_feature_is_said_to_overlap(prices, method, params):
    X, y = prices
    reasons = make_stage(method, **params).fit(X, y).reasons_
    assert reasons["rooms"].endswith(f"'area', which stays (correlation {X.rooms.corr(X.area):.2f})")
    assert [name for name in reasons if "overlaps" in reasons[name]] == ["rooms"]


@pytest.mark.parametrize("k", ["auto", "best", 2])
def test_no_reason_shows_a_score_in_the_targets_units(prices, k):
    for reason in make_stage("forward", metric="neg_loss", k=k).fit(*prices).reasons_.values():
        assert "%" in reason
        assert not re.search(r"e[+-]\d", reason)
