"""Combining branches."""

import numpy as np
import pytest
from scipy.stats import rankdata
from sklearn.datasets import load_wine

from fspipe import Chain, Stage, UserError, make_stage
from fspipe.stages.selection import Selection

X, y = load_wine(return_X_y=True, as_frame=True)
BRANCHES = {
    "f": {"method": "anova", "k": 4},
    "h": {"method": "kruskal", "k": 6},
    "v": {"method": "variance", "k": 3},
}


def alone():
    return [make_stage(b["method"], k=b["k"]).fit(X, y) for b in BRANCHES.values()]


@pytest.mark.parametrize(("rule", "needed"), [("union", 1), ("majority", 2), ("intersection", 3)])
def test_counting_rules(rule, needed):
    votes = np.sum([branch.get_support() for branch in alone()], axis=0)
    fitted = make_stage("vote", branches=BRANCHES, rule=rule).fit(X, y)
    np.testing.assert_array_equal(fitted.scores_, votes)
    np.testing.assert_array_equal(fitted.get_support(), votes >= needed)
    assert fitted.get_support().sum() <= fitted.most_kept(13)
    assert fitted.reasons_["ash"].startswith(
        f"0 of 3 branches kept it, and it needs {needed}; dropped by f (ranked"
    )


@pytest.mark.parametrize(("params", "count"), [({}, 5), ({"k": 2}, 2), ({"fraction": 0.5}, 7)])
def test_mean_rank(params, count):
    rank = np.mean([rankdata(-branch.scores_) for branch in alone()], axis=0)
    fitted = make_stage("vote", branches=BRANCHES, rule="mean_rank", **params).fit(X, y)
    np.testing.assert_allclose(fitted.scores_, -rank)
    assert fitted.get_support().sum() == count
    assert rank[fitted.get_support()].max() <= rank[~fitted.get_support()].min()


def test_k_chooses_among_those_that_meet_the_rule():
    every, few = (make_stage("vote", branches=BRANCHES, k=k).fit(X, y).get_support() for k in (13, 2))
    assert few.sum() == 2 < every.sum() < 13
    assert every[few].all()


def test_a_branch_may_be_a_chain_or_a_stage_or_null():
    steps = {"wide": {"method": "variance", "k": 5}, "off": None, "best": {"method": "anova", "k": 2}}
    chain = Chain([("wide", make_stage("variance", k=5)), ("best", make_stage("anova", k=2))])
    for rule in ("intersection", "mean_rank"):
        vote = make_stage("vote", branches={"a": steps, "b": chain, "c": None}, rule=rule).fit(X, y)
        np.testing.assert_array_equal(vote.get_support(), chain.fit(X, y).get_support())


def test_branches_see_the_family_of_the_vote():
    seen = []

    class Spy(Stage):
        def select(self, table, run):
            seen.append((table.family, table.n_features))
            return Selection(np.ones(table.n_features, dtype=bool))

    vote = make_stage(
        "vote", branches={"chain": {"f": {"method": "anova", "k": 4}, "spy": Spy()}, "spy": Spy()}
    )
    vote.fit(X, y)
    Chain([("screen", make_stage("anova", k=8)), ("vote", vote)]).fit(X, y)
    assert seen == [(13, 4), (None, 13), (13, 4), (13, 8)]


def test_target_free_branches_need_no_target():
    vote = make_stage("vote", branches={"v": BRANCHES["v"], "q": {"method": "quality"}})
    assert vote.fit(X).get_support().sum() == 3


@pytest.mark.parametrize(
    ("branches", "message"),
    [
        ({}, "vote.branches should hold labelled stages"),
        ({"a": "anova"}, "vote.branches.a should be a stage"),
        ({"a": {"k": 3}}, "vote.branches.a has no method"),
        ({"a": {"b": {"method": "anova", "kk": 3}}}, "vote.branches.a.b: there is no parameter 'kk'"),
        ({"a": {"method": "chi2"}}, "branches.a: The method 'chi2' is for classification"),
        ({"a": {"method": "anova", "keep": ["ash"]}}, "for the whole vote"),
    ],
)
def test_mistakes_name_the_branch(branches, message):
    with pytest.raises(UserError, match=message):
        make_stage("vote", branches=branches).fit(X, X.alcohol)
