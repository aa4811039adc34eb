import numpy as np
import pytest
from sklearn.metrics import f1_score

from fspipe import Chain, evaluate, make_stage
from fspipe.data.ingest import make_table

X = np.random.default_rng(0).normal(size=(200, 3))
COMMON = X[:, 0] + np.random.default_rng(1).normal(size=200) > -1


@pytest.mark.parametrize(
    ("common", "rare", "positive"),
    [
        (1, 0, 1),
        (1, -1, 1),
        (True, False, True),
        ("Yes", "No", "Yes"),
        ("Y", "N", "Y"),
        ("1", "0", "1"),
        ("positive", "negative", "positive"),
        ("legit", "fraud", "fraud"),
        (2, 4, 4),
        ("Y", "X", "X"),
    ],
)
def test_the_class_that_reads_as_yes_or_else_the_rarer(common, rare, positive):
    task = make_table(X, np.where(COMMON, common, rare)).task
    assert task.classes[task.positive] == positive


def test_f1_is_that_of_class_one_though_it_is_the_commoner():
    result = evaluate(Chain([]), X, COMMON.astype(int), metric="f1", permutations=0)
    assert result.score == pytest.approx(f1_score(result.predictions["y"], result.predictions["prediction"]))


def test_the_holdout_has_no_say():
    y = np.where(np.arange(200) % 5 < 2, "a", "b")
    y[105:] = "a"
    assert evaluate(Chain([]), X, y, holdout=np.arange(200) >= 100, permutations=0).positive == "a"


def test_a_stage_takes_the_positive_class():
    y = np.where(COMMON, "stay", "leave")
    scores = {
        positive: make_stage("forward", k=1, metric="recall", positive=positive).fit(X, y).tables_["path"][-1]
        for positive in ("stay", "leave")
    }
    assert scores["stay"]["inner_score"] > 0.8 > scores["leave"]["inner_score"]
    chain = Chain([("screen", make_stage("anova", k=1, positive="stay"))])
    assert evaluate(chain, X, y, permutations=0).positive == "stay"
