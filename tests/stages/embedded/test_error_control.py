"""Knockoffs and stability selection hold the error level that they state, and state none that they cannot."""

import numpy as np
import pandas as pd
import pytest
from sklearn.covariance import ledoit_wolf_shrinkage
from sklearn.linear_model import lars_path
from sklearn.preprocessing import scale

from fspipe import Chain, Context, evaluate, make_stage
from fspipe.data.ingest import make_table
from fspipe.runtime.errors import UserError
from fspipe.stages.embedded import knockoff_copies, stability_selection
from fspipe.stages.embedded.knockoffs import threshold
from tests.stages.simulations import APPROXIMATE, KNOCKOFFS, STABILITY, Design, simulate

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.mark.parametrize(
    ("settings", "design", "runs"),
    [
        (KNOCKOFFS, Design(150, 30, 0, 0.0), 60),
        (KNOCKOFFS, Design(200, 40, 12, 0.45, correlation=0.6), 80),
        (KNOCKOFFS, Design(250, 32, 12, 0.4, form="mixed"), 40),
        (KNOCKOFFS, Design(300, 30, 10, 0.6, classes=True), 60),
        (STABILITY | {"pairs": 15}, Design(60, 100, 0, 0.0), 20),
        (STABILITY | {"pairs": 15}, Design(150, 80, 4, 1.0, classes=True), 20),
        (STABILITY | {"pairs": 15}, Design(160, 80, 4, 0.8, form="grouped"), 20),
    ],
    ids=str,
)
def test_the_stated_level_holds_with_power(settings, design, runs):
    outcome = simulate(settings, design, None, runs)
    assert outcome.stated <= settings.get("fdr", 1.0)
    assert outcome.holds
    assert outcome.power > 0.75 or not design.planted


def test_gaussian_knockoffs_find_features_in_wide_data_but_state_no_rate():
    outcome = simulate(APPROXIMATE, Design(120, 150, 12, 0.8), None, 15)
    assert outcome.stated is None
    assert outcome.error < 0.3
    assert outcome.power > 0.75


@pytest.mark.parametrize("k", [30, 80])
@pytest.mark.parametrize(
    ("method", "fact"), [("knockoffs", "fdr"), ("stability_selection", "max_expected_false")]
)
def test_nothing_is_claimed_after_a_stage_that_used_the_target(method, fact, k):
    X, y, real, _ = Design(150, 100, 12 if method == "knockoffs" else 3, 1.0).draw(0)
    last = make_stage(method, **({"fdr": 0.3} if method == "knockoffs" else {}))
    chain = Chain([("screen", make_stage("anova", k=k)), ("last", last)]).fit(X, y)
    assert (chain.support_ & real).sum() >= real.sum() / 2
    assert chain.facts_["last"][fact] is None
    assert "an earlier stage used the target" in chain.notes_[-1]
    blind = Chain([("screen", make_stage("variance", k=30)), ("last", last)]).fit(X, y)
    assert blind.facts_["last"][fact] > 0


def test_fixed_knockoffs_have_exactly_the_covariances_of_the_real_columns():
    X = Design(41, 20, 0, 0.0, correlation=0.8).draw(0)[0].to_numpy()
    unit = np.array([-1, 0, 0, 0, *range(1, 17)])
    copies = knockoff_copies.fixed_copies(X, unit, np.random.default_rng(0))
    real, fake = np.hsplit(copies.matrix, 2)
    np.testing.assert_allclose(fake.T @ fake, real.T @ real, atol=1e-9)
    difference = real.T @ real - real.T @ fake
    np.testing.assert_allclose(difference, np.diag(np.diag(difference)), atol=1e-9)
    assert np.diag(difference).min() > 0.5
    np.testing.assert_allclose(np.vstack([np.ones(41), X[:, 0]]) @ copies.matrix, 0, atol=1e-9)


def test_gaussian_knockoffs_have_nearly_the_covariances_of_the_real_columns():
    X = scale(Design(20_000, 6, 0, 0.0, correlation=0.6).draw(0)[0])
    joint = np.corrcoef(knockoff_copies.gaussian_copies(X, np.arange(6), np.random.default_rng(1)).matrix.T)
    others = ~np.eye(6, dtype=bool)
    np.testing.assert_allclose(joint[6:, 6:], joint[:6, :6], atol=0.03)
    np.testing.assert_allclose(joint[:6, 6:][others], joint[:6, :6][others], atol=0.03)
    few = scale(X[:30]) / np.sqrt(30)
    shrinkage = knockoff_copies._shrinkage(few, np.linalg.eigvalsh(few.T @ few))
    assert shrinkage == pytest.approx(ledoit_wolf_shrinkage(few))


@pytest.mark.parametrize("seed", range(10))
def test_the_threshold_is_its_definition(seed):
    scores = np.random.default_rng(seed).integers(-4, 8 + seed, 40).astype(float)
    fits = [t for t in np.abs(scores) if t > 0 and (1 + (scores <= -t).sum()) <= 0.125 * (scores >= t).sum()]
    assert threshold(scores, 0.125) == min(fits, default=np.inf)


def test_knockoffs_refuse_what_they_cannot_serve_by_name():
    X, y, _, _ = Design(40, 20, 0, 0.0).draw(0)
    with pytest.raises(UserError, match="need 41 rows"):
        make_stage("knockoffs").fit(X, y)
    for name, word in {"groups": "groups", "time": "time", "sample_weight": "weights"}.items():
        with pytest.raises(UserError, match=f"cannot take {word}"):
            make_stage("knockoffs").fit(X.iloc[:, :5], y, **{name: np.arange(1, 41)})


def test_knockoffs_count_the_rows_that_a_fit_will_have():
    X, y, _, _ = Design(45, 20, 0, 0.0).draw(0)
    with pytest.raises(UserError, match="would have 30"):
        make_stage("knockoffs", max_rows=30).verify(make_table(X, y), Context())
    with pytest.raises(UserError, match="would have 36") as refusal:
        evaluate(make_stage("knockoffs"), X, y, folds=5, permutations=0, n_jobs=1)
    assert not hasattr(refusal.value, "__notes__")  # a stage that fails in a fit adds one


def test_knockoffs_state_no_rate_for_classes_with_features_that_are_not_normal():
    X, y, _, _ = Design(300, 4, 2, 1.0, classes=True, form="mixed").draw(0)
    stage = make_stage("knockoffs").fit(X, y)
    assert stage.facts_["fdr"] is None
    assert "clearly not: x0, x1, x2." in stage.notes_[0]
    assert "at least 10 features" in stage.notes_[1]


def test_a_copy_of_a_feature_costs_knockoffs_no_power():
    X, y, real, _ = Design(300, 30, 15, 1.0).draw(0)
    stage = make_stage("knockoffs").fit(X.assign(z=2 * X.iloc[:, real.argmax()]), y)
    assert stage.support_[:-1][real].all()
    assert "linear combination" in stage.reasons_["z"]


@pytest.fixture
def halves(monkeypatch):
    """The rows of each half that stability selection fits."""
    seen, original = [], stability_selection._first_to_enter

    def spy(problem, rows, unit, q):
        seen.append(rows)
        return original(problem, rows, unit, q)

    monkeypatch.setattr(stability_selection, "_first_to_enter", spy)
    return seen


@pytest.mark.parametrize("design", [{"groups": np.arange(100) // 10}, {"time": np.arange(100)}])
def test_halves_are_complementary_and_keep_clusters_whole(halves, design):
    X, y, _, _ = Design(100, 10, 2, 1.0).draw(0)
    make_stage("stability_selection", pairs=5, n_jobs=1).fit(X, y, **design)
    assert len(halves) == 10
    for first, second in zip(halves[::2], halves[1::2], strict=True):
        assert sorted([*first, *second]) == list(range(100))
        assert pd.Series(first // 10).value_counts().tolist() == [10] * 5


def test_scores_are_the_share_of_halves_in_which_a_feature_is_among_the_first(halves):
    X, y, _, _ = Design(100, 30, 4, 0.5).draw(0)
    stage = make_stage("stability_selection", q=5, n_jobs=1).fit(X, y)
    X, counts = scale(X), np.zeros(30)
    for rows in halves:
        counts[lars_path(X[rows] - X[rows].mean(axis=0), y[rows], max_iter=5)[1]] += 1
    np.testing.assert_allclose(stage.scores_, counts / 100, atol=0.05)


@pytest.mark.parametrize(
    ("settings", "q", "bound"),
    [
        ({"bound": "worst_case", "threshold": 0.9}, 12, 144 / 200 / 0.8),
        ({}, 14, 196 / 200 / (2 * 0.49)),
        ({"threshold": 0.9, "q": 10}, 10, 100 / 200 * 4 * 0.11 / 1.02),
        ({"threshold": 0.5}, 14, None),
        ({"k": 40}, 40, None),
    ],
)
def test_the_bound_is_the_published_one(settings, q, bound):
    X, y, _, _ = Design(100, 200, 0, 0.0).draw(0)
    stage = make_stage("stability_selection", **settings).fit(X, y)
    assert stage.facts_ == {"q": q, "max_expected_false": pytest.approx(bound)}


def test_too_few_groups_to_halve_are_refused():
    X, y, _, _ = Design(60, 5, 0, 0.0).draw(0)
    with pytest.raises(UserError, match="whole groups"):
        make_stage("stability_selection").fit(X, y, groups=np.arange(60) % 3)
