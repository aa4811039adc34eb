"""Of features that say the same, correlation and vif keep the one that says most about the target."""

import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.outliers_influence import variance_inflation_factor

from fspipe import Chain, Context, make_stage
from fspipe.data.ingest import make_table
from fspipe.study.cache.keys import Keys

pytestmark = pytest.mark.parametrize("method", ["correlation", "vif"])


def proxy(n=600):
    rng = np.random.default_rng(0)
    cause = rng.normal(size=n)
    X = pd.DataFrame(
        {"a_proxy": cause + 0.25 * rng.normal(size=n), "b_cause": cause, "c": rng.normal(size=n)}
    )
    return X, cause + X.c / 3 + rng.normal(size=n) / 3


def after(first, method, **params):
    return Chain([("first", first), ("thin", make_stage(method, **params))], n_jobs=1)


def chosen(stage, X, y):
    return stage.fit(X, y).get_feature_names_out().tolist()


def test_the_partner_that_scored_higher_stays(method):
    X, y = proxy()
    screen = make_stage("anova")
    nested = Chain([("inner", screen)])
    vote = make_stage("vote", branches={"only": {"method": method}})
    for chain in (after(screen, method), after(nested, method), Chain([("first", screen), ("vote", vote)])):
        assert chosen(chain, X, y) == ["b_cause", "c"]
    assert chosen(after(screen, method, prefer="blind"), X, y) == chosen(make_stage(method), X, y)
    assert chosen(after(screen, method).set_params(keep=["a_proxy"]), X, y) == ["a_proxy", "c"]


def test_scores_that_ignore_the_target_decide_nothing(method):
    X, y = proxy()
    for name in ("a_proxy", "b_cause"):
        wider = X.assign(**{name: 9 * X[name]})
        assert chosen(after(make_stage("variance"), method), wider, y) == chosen(make_stage(method), X, y)


def test_they_can_look_at_the_target_themselves(method):
    X, y = proxy()
    stage = make_stage(method, prefer="target")
    assert stage.uses_target
    assert not make_stage(method).uses_target
    assert chosen(stage, X, y) == ["b_cause", "c"]


@pytest.mark.parametrize("prefer", ["auto", "target"])
def test_each_target_gets_its_own_partner_in_folds_too(method, prefer):
    X, y = proxy()
    table, chain = make_table(X, y), after(make_stage("anova", k=3), method, prefer=prefer)
    for name in ("b_cause", "a_proxy", "b_cause"):
        narrowed, _ = chain.narrow(table.changed(y=X[name].to_numpy()), Context(final=False))
        assert narrowed.names.tolist() == [name, "c"]


def test_the_cache_key_holds_the_merit(method):
    table, stage = make_table(*proxy()), make_stage(method)
    merits = [None, np.array([1.0, 2, 3]), np.array([2.0, 1, 3])]
    keys = {Keys(table.store).of(stage, table.changed(merit=merit)) for merit in merits}
    assert len(keys - {None}) == 3


def test_the_threshold_still_holds(method):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(300, 3))[:, np.arange(12) % 3] + rng.normal(size=(300, 12)) / 5
    left = after(make_stage("anova", k=12), method).fit_transform(X, X[:, 9:].sum(axis=1))
    np.testing.assert_array_equal(left, X[:, 9:])
    assert max(variance_inflation_factor(left, j) for j in range(3)) < 10
