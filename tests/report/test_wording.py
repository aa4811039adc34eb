import pandas as pd
import pytest

from fspipe.evaluation.outcome import Outcome
from fspipe.report import wording
from fspipe.report.wording import chance_sentence, headline, score_sentence, stability_sentence

TESTED = {"test": "refit", "permutations": 99, "smallest_p": 0.01}


def result(selected=("a", "b"), **fields):
    return Outcome("classification", "roc_auc", "logistic", 100, 10, list(selected), [], **fields)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0.84349, "0.843"), (0.5, "0.500"), (-31234.5, "-31,234"), (12.345, "12.35"), (20000, "20,000"),
        (0.0, "0"), (3.2e-14, "3.2e-14"), (None, "n/a"), (float("nan"), "n/a"), (float("-inf"), "-inf"),
    ],
)  # fmt: skip
def test_numbers(value, text):
    assert wording.number(value) == text


def test_a_p_value_is_not_rounded_to_the_other_side_of_the_level():
    assert [wording.probability(p) for p in (0.0504, 0.05, 0.01, 0.4321)] == [
        "0.0504",
        "0.05",
        "0.01",
        "0.43",
    ]


def test_a_column_shares_its_decimals():
    values = [0.171, -0.00009, float("nan")]
    assert list(map(wording.aligned(values), values)) == ["0.171", "0.000", "n/a"]


def test_the_score_stands_beside_its_baselines_and_the_holdout():
    found = result(
        score=0.84, score_ci=[0.83, 0.85], design="5 nested folds", holdout_score=0.81,
        baselines={"all_features": 0.845, "dummy": 0.5},
    )  # fmt: skip
    assert score_sentence(found) == (
        "ROC AUC is 0.840 on unseen rows (5 nested folds; 95% interval 0.830 to 0.850), against 0.845 with all "
        "features and 0.500 with no features. On the separate holdout it is 0.810."
    )


def test_a_lone_holdout_is_given_once():
    found = result(score=0.81, holdout_score=0.81, design="a holdout of 20 rows")
    assert score_sentence(found) == "ROC AUC is 0.810 on unseen rows (a holdout of 20 rows)."


def test_a_training_score_is_not_passed_off_as_held_out():
    text = score_sentence(result(train_score=0.99))
    assert "On the training rows, ROC AUC is 0.990, which is optimistic" in text
    assert "unseen" not in text
    assert [say(result()) for say in (score_sentence, stability_sentence, chance_sentence)] == [None] * 3


@pytest.mark.parametrize(
    ("stability", "shares", "word", "ending"),
    [
        (1.0, [1, 1], "is stable", "Of the 2 selected features, all were chosen in every fold."),
        (0.5, [1, 0.6], "partly stable", "one was chosen in every fold."),
        (0.1, [0.2, 0.4], "unstable", "none was chosen in every fold."),
    ],
)
def test_stability(stability, shares, word, ending):
    features = pd.DataFrame(
        {"selected": [True, True, False], "selection_frequency": [*shares, 1], "reason": None}
    )
    text = stability_sentence(result(stability=stability, features=features))
    assert word in text
    assert text.endswith(ending)


def test_the_least_p_value_is_called_that():
    assert "beats chance (p = 0.01, the least this design can give)" in chance_sentence(
        result(p_value=0.01, **TESTED)
    )
    assert chance_sentence(result(p_value=0.02, **TESTED)) == "The score beats chance (p = 0.02)."


def test_a_failed_test_is_said_plainly_and_first():
    found = result(p_value=0.4, **TESTED)
    assert chance_sentence(found) == "There is no sign that the score beats chance (p = 0.4)."
    assert headline(found) == "Selected 2 of 10 features, but with no sign that it beats chance"
    assert headline(result(p_value=0.01, **TESTED)) == "Keep 2 of 10 features"
    assert headline(result(selected=[])) == "Nothing was selected from 10 features"


@pytest.mark.parametrize("p", [0.1, 0.3])
def test_a_test_that_cannot_reach_significance_decides_nothing(p):
    found = result(test="refit", p_value=p, smallest_p=0.1)
    assert chance_sentence(found).startswith("The test cannot tell")
    assert "chance" not in headline(found)


def test_with_keep_the_gain_leads():
    found = result(p_value=0.01, gain_p_value=0.6, **TESTED)
    assert chance_sentence(found).startswith(
        "There is no sign that other features improve on those in keep (p = 0.6)."
    )
    assert "no clear gain" in headline(found)


@pytest.mark.parametrize("p", [0.01, 0.5])
def test_within_class_is_never_called_chance(p):
    found = result(test="within_class", p_value=p, smallest_p=0.01, null_mean=0.9)
    assert "dependence between features" in chance_sentence(found)
    assert "chance" not in chance_sentence(found) + headline(found)


def test_a_missing_p_value_is_explained():
    assert chance_sentence(result(test_note="No p-value: it trends.")) == "No p-value: it trends."


def test_a_stability_just_below_zero_has_no_sign():
    features = pd.DataFrame({"selected": [True, True], "selection_frequency": 0.2, "reason": None})
    assert "agree at 0.00," in stability_sentence(result(stability=-0.001, features=features))


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"config": {"data": {"group_by": "patient"}}}, "100 rows in 25 groups by 'patient',"),
        (
            {"excluded": {"MRN": "it repeats, so it marks the groups of rows", "x": "dropped"}},
            "groups by 'MRN',",
        ),
        ({}, "in 25 groups of related rows,"),
    ],
)
def test_a_grouped_study_names_its_groups(fields, words):
    assert words in wording.task_sentence(result(n_groups=25, **fields))
