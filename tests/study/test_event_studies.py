"""Whole studies of durations and counts, through the command."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import fspipe
from fspipe.evaluation.comparison.compare import compare
from tests.events import counts, durations

SURVIVAL = [
    "data.path=patients.csv",
    "data.target=months",
    "data.event=status",
    "significance.permutations=19",
]
COUNT = ["data.path=policies.csv", "data.target=claims", "data.exposure=days", "significance.permutations=19"]


@pytest.fixture
def files(folder):
    X, y = durations(240)
    status = np.where(y["event"], "1:DECEASED", "0:LIVING")
    patients = X.assign(months=(12 * y["time"]).round(3), status=status)
    patients.loc[0, "status"] = None
    patients[:180].to_csv("patients.csv", index=False)
    patients[180:].to_csv("later.csv", index=False)
    X, y, exposure = counts()
    X.assign(claims=y, days=exposure).to_csv("policies.csv", index=False)


def test_a_survival_study(files, command):
    said = command(*SURVIVAL, "data.test_path=later.csv", "keep=[x0]", "tracking.model=true").out
    assert "survival; the event is 1:DECEASED" in said
    assert "1 row has no status" in said
    result = fspipe.load("last")
    assert (result.model, result.p_value, result.gain_p_value) == ("cox", 0.05, 0.05)
    assert result.selected[:2] == ["x0", "x1"]
    assert "x2" not in result.selected
    assert result.score_ci[0] < result.score < result.score_ci[1]
    assert {"metric_uno_concordance", "metric_neg_integrated_brier_score"} <= set(result.folds)
    assert result.predictions.query("fold >= 0").groupby("fold")["event"].sum().agg(np.ptp) <= 1
    held_out = result.predictions.query("fold < 0")["prediction"]
    assert result.predict("later.csv").tolist() == pytest.approx(held_out.tolist())
    page = (result.folder / "report.html").read_text(encoding="utf-8")
    assert "Hazard ratio" in page
    assert "Efron" in page
    assert (result.folder / "figures" / "holdout_survival.svg").exists()
    assert b"fspipe" not in (result.folder / "model" / "model.pkl").read_bytes()
    assert command("rerun", "last").status == 0
    assert fspipe.load("last").score == result.score


def test_a_count_study(files, command):
    assert (
        "count, as a rate for each unit of exposure"
        in command(*COUNT, "model=poisson", "evaluation.holdout=0.2").out
    )
    result = fspipe.load("last")
    assert (result.selected, result.metric, result.p_value) == (["x0", "x1"], "d2_poisson", 0.05)
    held_out = result.predictions.query("fold < 0")
    rates = result.predict("policies.csv")
    assert rates[held_out["row"]].tolist() == pytest.approx(held_out["prediction"].tolist())
    assert "Rate ratio" in (result.folder / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("study", [SURVIVAL, COUNT], ids=["survival", "count"])
def test_a_sweep_is_compared_in_pairs(study, files, command):
    said = command("-m", *study, "significance.test=none", "pipeline=fast", "stages.embed.k=1,2")
    assert said.status == 0
    (sweep,) = Path("runs").glob("2*")
    comparison = compare([fspipe.load(sweep / job) for job in "01"])
    assert comparison.corrected_best_score is not None
    assert comparison.recommended == comparison.best
    assert comparison.best == "1"


def test_the_advice_on_a_duration_and_its_event_works(files, command):
    pd.read_csv("patients.csv").rename(columns={"months": "OS_MONTHS"}).to_csv("os.csv", index=False)
    refusal = command("check", "data.path=os.csv", "data.target=status")
    assert refusal.status
    for advice in ("data.target=OS_MONTHS data.event=status", "data.task=classification"):
        assert advice in " ".join(refusal.err.split())
        assert command("check", "data.path=os.csv", "data.target=status", *advice.split()).status == 0


def test_init_writes_a_study_that_runs(files, command):
    assert (
        command("init", "patients.csv", "--target", "months", "data.event=status", "-o", "study.yaml").status
        == 0
    )
    assert command("study.yaml", "significance.test=none").status == 0
    assert fspipe.load("last").task == "survival"


def test_a_copy_of_the_duration_or_the_event_is_a_leak():
    X, y = durations()
    X = X.assign(days=30 * y["time"], cause=np.where(y["event"], "known", "none"))
    found = fspipe.evaluate(fspipe.make_chain(), X, y, permutations=0).findings
    assert {name for finding in found if finding["kind"] == "leak" for name in finding["features"]} == {
        "days",
        "cause",
    }


@pytest.mark.parametrize("task", ["survival", "count"])
@pytest.mark.parametrize("design", ["groups", "time", "weights", "levels", "missing", "sparse", "few rows"])
def test_hostile_tables(design, task):
    rng = np.random.default_rng(0)
    n = {"survival": 40, "count": 80}[task] if design == "few rows" else 600
    X, y, *exposure = (durations if task == "survival" else counts)(n, signal=1.5)
    given = {
        "groups": {"groups": np.arange(n) % 8},
        "time": {"time": np.arange(n)},
        "weights": {"sample_weight": rng.uniform(0.5, 2, n)},
    }.get(design, {}) | ({"exposure": exposure[0]} if exposure else {})
    if design == "levels":
        X["town"] = rng.integers(0, 250, n).astype(str) + "t"
    if design == "missing":
        X = X.mask(rng.random(X.shape) < 0.1).assign(empty=np.nan)
    if design == "sparse":
        X = sparse.csr_array(X.clip(lower=0).to_numpy())
    result = fspipe.evaluate(fspipe.make_chain(), X, y, permutations=9, n_jobs=1, **given)
    assert "x0" in result.selected
    assert not {"x2", "town"} & set(result.selected)
    assert result.p_value == 0.1


def test_subjects_with_random_durations_score_chance():
    X, y = durations(60, 30, signal=0.0)
    rows = np.arange(60).repeat(3)
    X = X.iloc[rows] + 0.1 * np.random.default_rng(0).normal(size=(180, 30))
    result = fspipe.evaluate(fspipe.make_stage("anova", k=10), X, y[rows], permutations=19, n_jobs=1)
    assert result.n_groups == 60
    assert result.p_value > 0.05
