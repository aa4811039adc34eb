"""Rows that belong together are found, and independent rows are left alone."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import datasets
from sklearn.model_selection import KFold

import fspipe
from fspipe import Chain, UserError, evaluate, make_stage
from fspipe.data.ingest import make_table
from fspipe.evaluation.grouping import neighbours
from fspipe.evaluation.grouping.find import Clues, find_groups

pytestmark = pytest.mark.filterwarnings("error")
QUICK = {"permutations": 0, "baselines": [], "n_jobs": 1}


def found(X, y, **clues):
    return find_groups(make_table(X, y), Clues(**clues))


def same_partition(codes, truth):
    return len(set(zip(codes, truth, strict=True))) == len(set(codes)) == len(set(truth))


def visits(subjects=50, each=3, width=30, noise=0.2, seed=0):
    """Repeated measurements, in random order, with a random label for each subject."""
    rng = np.random.default_rng(seed)
    subject = rng.permutation(np.repeat(np.arange(subjects), each))
    X = rng.normal(size=(subjects, width))[subject] + noise * rng.normal(size=(len(subject), width))
    return pd.DataFrame(X).add_prefix("x"), rng.permutation(np.arange(subjects) % 2)[subject], subject


def independent(n=300, p=4, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(n, p))).add_prefix("x"), rng.integers(0, 2, n), rng


@pytest.mark.parametrize(
    ("subjects", "each", "width", "noise"),
    [(60, 3, 300, 0.2), (40, 4, 50, 0.5), (12, 2, 2000, 0.7), (30, 12, 20, 0.2), (150, 2, 6, 0.01)],
)
def test_replicates_are_found(subjects, each, width, noise):
    X, y, subject = visits(subjects, each, width, noise)
    assert same_partition(found(X, y).codes, subject)
    assert same_partition(found(np.exp(3 * X) * np.arange(1, width + 1), y).codes, subject)


def test_replicates_of_genotypes_are_found():
    rng, sample = np.random.default_rng(0), np.arange(120) // 2
    X = rng.integers(0, 3, (60, 400))[sample]
    X = np.where(rng.random(X.shape) < 0.05, rng.integers(0, 3, X.shape), X)
    assert same_partition(found(X, sample % 2).codes, sample)


def test_replicates_are_found_in_a_table_too_tall_to_compare_all_rows(monkeypatch):
    monkeypatch.setattr(neighbours, "_EXACT_ROWS", 1000)
    X, y, subject = visits(1500, 3, 12, 0.1)
    assert pd.Series(found(X, y).codes).groupby(subject).nunique().eq(1).mean() > 0.99


@pytest.mark.parametrize("seed", range(3))
def test_replicates_with_random_labels_score_at_chance(seed):
    X, y, _ = visits(80, 3, 200, seed=seed)
    chain = make_stage("anova", k=50)
    assert evaluate(chain, X, y, model="knn", groups="none", **QUICK).score > 0.8
    result = evaluate(chain, X, y, model="knn", **QUICK)
    assert result.score_ci[0] < 0.5 < result.score_ci[1]
    assert result.n_groups == 80
    assert "80 groups" in result.notes[0]
    assert "data.group_by" in result.notes[0]


@pytest.mark.parametrize("form", [pd.DataFrame, sparse.csr_matrix])
def test_copies_are_the_rows_that_pandas_calls_duplicates(form):
    X, y, rng = independent(200, 30)
    X.iloc[:, :25] = 1.0
    X.loc[:20, "x27"] = np.nan
    source = np.r_[:200, rng.integers(0, 200, 30)]
    assert same_partition(found(form(X.to_numpy()[source]), y[source]).codes, source)


def test_copies_of_a_rare_class_count_however_few_they_are():
    X, _, _ = independent(3000)
    source = np.r_[:3000, :10]
    assert same_partition(found(X.iloc[source], source < 10).codes, source)


def test_an_oversampled_survey_is_grouped():
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 2, (600, 13)), rng.integers(0, 2, 600)
    source = np.r_[:600, rng.choice(np.flatnonzero(y), 600)]
    assert pd.Series(found(X[source], y[source]).codes).groupby(source).nunique().eq(1).all()


def test_a_row_number_does_not_hide_copies():
    X, y, _ = independent(100, 2)
    source = np.r_[:100, :40]
    frame = X.iloc[source].assign(id=np.arange(140), name=[f"n{i}" for i in range(140)])
    assert same_partition(found(frame, y[source]).codes, source)


INDEPENDENT = {
    "one column": lambda rng, n: rng.normal(size=(n, 1)),
    "few columns": lambda rng, n: rng.normal(size=(n, 3)),
    "wide": lambda rng, n: rng.normal(size=(n, 1500)),
    "heavy tails": lambda rng, n: rng.standard_cauchy((n, 8)),
    "rounded": lambda rng, n: rng.normal(size=(n, 3)).round(1),
    "whole numbers": lambda rng, n: rng.integers(0, 12, (n, 3)),
    "flags": lambda rng, n: rng.integers(0, 2, (n, 10)),
    "dependent flags": lambda rng, n: rng.normal(size=(n, 1)) + 0.6 * rng.normal(size=(n, 14)) > 0,
    "ratings": lambda rng, n: (rng.normal(size=(n, 1)) + 0.4 * rng.normal(size=(n, 8))).round().clip(-2, 2),
    "rare words": lambda rng, n: rng.random((n, 300)) < rng.exponential(0.01, (n, 1)),
    "one factor": lambda rng, n: rng.normal(size=(n, 1)) * np.arange(1, 21),
    "few clusters": lambda rng, n: 5 * rng.normal(size=(3, 20))[np.arange(n) % 3] + rng.normal(size=(n, 20)),
    "missing values": lambda rng, n: np.where(rng.random((n, 5)) < 0.4, np.nan, rng.normal(size=(n, 5))),
    "cells": lambda rng, n: np.column_stack([rng.integers(0, 2, (n, 12)), rng.normal(size=n)]),
}


@pytest.mark.parametrize("kind", INDEPENDENT)
def test_independent_rows_are_not_grouped(kind):
    for seed, n in enumerate([20, 24, 30, 40, 60, 100, 150, 300, 600, 2000]):
        rng = np.random.default_rng(seed)
        X = INDEPENDENT[kind](rng, n).astype(float)
        for y in (rng.integers(0, 2, n), np.nansum(X, axis=1) + rng.normal(size=n)):
            assert found(X, y) is None, n


@pytest.mark.parametrize("name", ["wine", "iris", "breast_cancer", "diabetes", "digits"])
def test_the_built_in_tables_are_not_grouped(name):
    assert found(*getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True)) is None


def test_small_classes_are_not_taken_for_replicates():
    X, _, subject = visits(20, 8)
    assert found(X, subject.astype(str)) is None


@pytest.mark.parametrize("name", ["MRN", "subject#", "PatientID", "user_id", "Mouse No."])
def test_a_repeating_identifier_is_the_groups_and_no_feature(name):
    X, y, _ = independent()
    result = evaluate(Chain([]), X.assign(**{name: np.arange(300) // 10}), y, **QUICK)
    assert (result.n_groups, result.selected, list(result.excluded)) == (30, list(X), [name])
    assert result.predictions.groupby(result.predictions["row"] // 10)["fold"].nunique().eq(1).all()


def test_other_columns_stay_features():
    X, _, rng = independent(1600)
    shop, age = np.arange(1600) // 8, rng.integers(18, 90, 1600)
    X = X.assign(shop=[f"shop {s}" for s in shop], age=age, valid=shop, type_id=shop % 3, family=age % 9)
    for y in (rng.normal(size=200)[shop] + X.x0 / 9, age > 50, 2.5 * age):
        assert found(X, y) is None


def test_a_column_with_one_label_for_each_value_is_the_groups():
    X, _, rng = independent()
    record = np.arange(300) // 5
    y = rng.integers(0, 2, 60)[record]
    coded = found(X.assign(record=[f"r{r}" for r in record]), y)
    assert (same_partition(coded.codes, record), list(coded.columns)) == (True, ["record"])
    numeric = found(X.assign(income=rng.permutation(60_000)[record]), y)
    assert (same_partition(numeric.codes, record), numeric.columns) == (True, {})


def test_a_kept_identifier_stays_a_feature():
    X, y, _ = independent()
    assert (
        evaluate(Chain([]), X.assign(site_id=np.arange(300) // 20), y, keep=["site_id"], **QUICK).n_groups
        is None
    )


def test_crossed_identifiers_do_not_join_everything():
    X, y, rng = independent(600)
    groups = found(X.assign(user_id=np.arange(600) // 6, item_id=rng.integers(0, 50, 600)), y)
    assert (groups.count, list(groups.columns)) == (100, ["user_id"])


def test_a_dropped_column_counts_only_if_the_features_give_it_away():
    X, y, subject = visits(25, 60, 10, 0.7)
    assert found(X, y) is None
    assert same_partition(found(X, y, dropped={"who": subject}).codes, subject)
    assert found(X, y, dropped={"age": np.random.default_rng(0).permutation(subject)}) is None


def test_the_users_own_design_is_not_overruled():
    X, y, subject = visits()
    for design in ({"time": np.arange(150)}, {"folds": KFold(3)}, {"groups": "none"}):
        assert evaluate(Chain([]), X, y, **design, **QUICK).n_groups is None
    marked = evaluate(Chain([]), X, y, holdout=np.arange(150) >= 100, **QUICK)
    assert (marked.predictions["fold"] == -1).sum() == 50
    assert "shared_rows" in [finding["kind"] for finding in marked.findings]
    drawn = evaluate(Chain([]), X, y, holdout=0.3, **QUICK).predictions
    assert drawn.groupby(subject[drawn["row"]])["fold"].nunique().eq(1).all()


def test_an_error_that_found_groups_cause_says_how_to_overrule_them():
    with pytest.raises(UserError, match=r"needs classes and independent rows.*Set data\.group_by"):
        evaluate(Chain([]), *visits()[:2], test="within_class")


@pytest.mark.usefixtures("blank_figures")
@pytest.mark.parametrize("setting", ["seed=0", "data.drop=[MRN]", "data.id=MRN"])
def test_the_command_scores_an_undeclared_subject_as_a_declared_one(setting, folder, command):
    X, y, subject = visits(40, 4, 10, 1.0)
    X.assign(MRN=[f"S{s}" for s in subject], y=y).to_csv("visits.csv", index=False)
    study = ["data.path=visits.csv", "data.target=y", "pipeline=none", "significance.test=none"]
    assert "160 rows form 40 groups" in " ".join(command(*study, setting).out.split())
    undeclared = fspipe.load()
    assert undeclared.score == fspipe.run(None, [*study, "data.group_by=MRN"]).score
    assert fspipe.run(None, [*study, setting, "data.group_by=none"]).n_groups is None


def test_public_tables(public_table, data_dir):
    voices = public_table("updrs").drop(columns="motor_UPDRS")
    result = evaluate(Chain([]), voices.drop(columns="total_UPDRS"), voices.total_UPDRS, model="knn", **QUICK)
    assert (result.n_groups, result.score < 0) == (42, True)
    wines = pd.read_csv(data_dir / "as-published" / "winequality-white.csv", sep=";")
    assert found(wines.drop(columns="quality"), wines.quality).count == len(wines.drop_duplicates())
    for name, target in [("letter", "class"), ("kr_vs_kp", "class"), ("telco_churn", "Churn")]:
        frame = public_table(name)
        assert found(frame.drop(columns=target), frame[target]) is None


@pytest.mark.parametrize(("name", "levels"), [("PID", 7), ("education_id", 12), ("regionId", 16)])
def test_a_coded_category_with_an_identifiers_name_stays_a_feature(name, levels):
    X, _, rng = independent(900)
    X[name] = rng.integers(0, levels, len(X))
    X["x0"] += X[name] / levels
    y = (X[name] / levels + rng.normal(size=len(X)) / 5 > 0.5).astype(int)
    assert found(X, y) is None
    assert name in evaluate(make_stage("anova"), X, y, **QUICK).selected


@pytest.mark.parametrize("name", ["pid", "visit_id"])
def test_such_a_name_of_few_values_marks_subjects_that_the_target_or_the_features_give_away(name):
    X, y, subject = visits(8, 60, 10, 0.6)
    labelled, revealed = pd.DataFrame({"x": X["x0"].sample(frac=1, random_state=0).to_numpy()}), X
    for features, target in ((labelled, y), (revealed, np.arange(len(X)) % 2)):
        groups = found(features.assign(**{name: subject}), target)
        assert same_partition(groups.codes, subject)
        assert name in groups.columns
