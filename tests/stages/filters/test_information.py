"""The filters that count on bins, against their definitions."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.datasets import load_wine, make_classification, make_regression
from sklearn.feature_selection import f_classif, f_regression
from sklearn.metrics import mutual_info_score

from fspipe import make_stage
from fspipe.core.context import Context
from fspipe.data.ingest import make_table
from fspipe.runtime.errors import UserError

RANKINGS = ["info_gain", "gain_ratio", "symmetrical_uncertainty", "information_value"]
GREEDY = [("jmi", {}), ("cmim", {}), *(("mrmr", {"variant": v}) for v in ("fcq", "fcd", "mid", "miq"))]
COUNTING = [*((name, {}) for name in [*RANKINGS, "cfs", "fcbf"]), *GREEDY]
COUNTING += [("cfs", {"bins": "mdl"}), ("mrmr", {"variant": "mid", "bins": "mdl"})]
EVERY = [*COUNTING, ("mutual_info", {}), ("relieff", {}), ("multisurf", {})]


def fit(method, X, y, weights=None, **params):
    return make_stage(method, **params).fit(X, y, sample_weight=weights)


def kept(*args, **params):
    return fit(*args, **params).get_support(indices=True).tolist()


def levels(seed, n=300, p=10):
    """Columns of three values, some informative and some noisy copies."""
    rng = np.random.default_rng(seed)
    X = rng.integers(3, size=(n, p))
    X[:, 4:7] = np.where(rng.random((n, 3)) < 0.7, X[:, :3], X[:, 4:7])
    return X, np.digitize(X[:, :4] @ [1, 0.9, 0.8, 0.7] + rng.normal(size=n) / 2, [2.7, 4.1])


def mixed(n=240):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n, 4)), columns=list("abcd")).assign(e=rng.choice(list("pqrs"), n))
    y = X["a"] + X["b"] + X["e"].isin(["p", "s"]) + rng.normal(size=n) / 2
    return X.mask(rng.random(X.shape) < [0, 0.1, 0, 0.2, 0.1]), y


def entropy(x):
    return stats.entropy(np.unique(x, return_counts=True)[1])


def uncertainty(a, b):
    return 2 * mutual_info_score(a, b) / (entropy(a) + entropy(b))


def conditional(a, b, given):
    return sum(np.mean(given == g) * mutual_info_score(a[given == g], b[given == g]) for g in set(given))


def greedy(relevance, merit, k, picked=()):
    picked, merits = list(picked), {}
    for _ in range(k):
        left = {j: merit(j, picked) if picked else v for j, v in enumerate(relevance) if j not in picked}
        picked.append(max(left, key=left.get))
        merits[picked[-1]] = left[picked[-1]]
    return merits


def test_quinlans_weather_table(public_table):
    weather = public_table("weather_nominal")
    X, y = weather[["outlook", "humidity", "windy", "temperature"]], weather["play"]
    assert fit("info_gain", X, y).scores_.round(6).tolist() == [0.246750, 0.151836, 0.048127, 0.029223]
    assert fit("gain_ratio", X, y).scores_.round(6).tolist() == [0.156428, 0.151836, 0.048849, 0.018773]
    assert fit("cfs", X, y).get_feature_names_out().tolist() == ["outlook", "humidity"]


def test_numbers_and_amounts_get_quantile_bins_and_gaps_their_own():
    X, y = mixed()
    X["b"] = X["b"].fillna(0.1234 + X["a"]).mask(X.index < 40)
    target = pd.qcut(y, 4, labels=False)
    bins = [pd.qcut(X[name], 4, labels=False).fillna(-1) for name in "abc"] + [X["e"].fillna("gap")]
    X = X[list("abce")]
    gains = [mutual_info_score(column, target) / np.log(2) for column in bins]
    np.testing.assert_allclose(fit("info_gain", X, y, bins=4).scores_, gains)
    expected = [uncertainty(column, target) for column in bins]
    np.testing.assert_allclose(fit("symmetrical_uncertainty", X, y, bins=4).scores_, expected)


def test_mdl_cuts_follow_fayyad_and_irani():
    def cuts(x, y):
        sides = {cut: (y[x < cut], y[x >= cut]) for cut in np.unique(x)[1:]}
        left = {cut: sum(len(side) * entropy(side) for side in pair) for cut, pair in sides.items()}
        if not left:
            return []
        cut = min(left, key=left.get)
        whole, low, high = (len(set(part)) * entropy(part) for part in (y, *sides[cut]))
        if (
            len(y) * entropy(y) - left[cut]
            <= np.log((len(y) - 1) * (3 ** len(set(y)) - 2)) - whole + low + high
        ):
            return []
        return [*cuts(x[x < cut], y[x < cut]), cut, *cuts(x[x >= cut], y[x >= cut])]

    X, y = load_wine(return_X_y=True)
    X = np.column_stack([X[:, [0, 2, 6, 12]], np.random.default_rng(0).normal(size=len(y))])
    X[::7, 2] = np.nan
    expected = []
    for x, seen in zip(X.T, ~np.isnan(X.T), strict=True):
        expected.append(uncertainty(np.where(seen, np.digitize(x, cuts(x[seen], y[seen])), -1), y))
    np.testing.assert_allclose(fit("symmetrical_uncertainty", X, y, bins="mdl").scores_, expected)
    assert expected[-1] == 0


def test_a_rare_value_is_not_binned_away():
    y = np.arange(1000) < 5
    X = np.column_stack([y, -1.0 * y, y * np.arange(1, 1001)])
    np.testing.assert_allclose(fit("info_gain", X, y).scores_, entropy(y) / np.log(2))


def test_rare_levels_are_pooled_and_free_text_scores_nothing():
    code = np.concatenate([np.repeat(np.arange(249), 4), np.repeat(np.arange(249, 400), 2)])
    y = np.random.default_rng(0).integers(8, size=len(code))
    X = pd.DataFrame({"level": [f"l{c}" for c in code], "text": [f"t{row}" for row in range(len(code))]})
    expected = [mutual_info_score(np.minimum(code, 249), y), 0]
    np.testing.assert_allclose(fit("info_gain", X, y).scores_ * np.log(2), expected)
    np.testing.assert_allclose(fit("mutual_info", X, y).scores_, expected)


def test_information_value_follows_its_definition():
    def value(x, positive):
        shares = pd.crosstab(x, positive, normalize="columns")
        return ((shares[True] - shares[False]) * np.log(shares[True] / shares[False])).sum()

    X, y = levels(0)
    np.testing.assert_allclose(fit("information_value", X, y > 0).scores_, [value(x, y > 0) for x in X.T])
    averaged = [sum(np.mean(y == c) * value(x, y == c) for c in range(3)) for x in X.T]
    np.testing.assert_allclose(fit("information_value", X, y).scores_, averaged)
    amount = y + np.random.default_rng(0).random(len(y))
    halved = [value(x, amount > np.median(amount)) for x in X.T]
    np.testing.assert_allclose(fit("information_value", X, amount).scores_, halved)


def test_a_pure_bin_has_a_finite_information_value():
    scores = fit("information_value", [[0]] * 10 + [[1]] * 10, [0] * 10 + [1] * 10).scores_
    np.testing.assert_allclose(scores, 2 * np.log(10.5 / 0.5))


@pytest.mark.parametrize("name", ["jmi", "cmim", "mid", "miq"])
def test_greedy_information_criteria(name):
    X, y = levels(1, p=8)
    relevance = [mutual_info_score(x, y) for x in X.T]

    def merit(j, picked):
        if name in ("jmi", "cmim"):
            return (np.mean if name == "jmi" else min)([conditional(X[:, j], y, X[:, s]) for s in picked])
        shared = np.array([mutual_info_score(X[:, j], X[:, s]) for s in picked])
        return relevance[j] - shared.mean() if name == "mid" else relevance[j] / shared.clip(1e-3).mean()

    expected = greedy(relevance, merit, 4)
    method, params = (name, {}) if name in ("jmi", "cmim") else ("mrmr", {"variant": name})
    stage = fit(method, X, y, k=4, **params)
    assert stage.get_support(indices=True).tolist() == sorted(expected)
    np.testing.assert_allclose(stage.scores_[list(expected)], list(expected.values()))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, lambda X: X + 1e6])
@pytest.mark.parametrize("variant", ["fcq", "fcd"])
@pytest.mark.parametrize("task", ["classification", "regression"])
def test_mrmr_by_f_statistic_and_correlation(task, variant, form):
    if task == "classification":
        X, y = make_classification(100, 120, n_informative=6, n_redundant=8, n_classes=3, random_state=0)
    else:
        X, y = make_regression(100, 120, effective_rank=5, noise=1.0, random_state=0)
    f, r = (f_classif if task == "classification" else f_regression)(X, y)[0], np.abs(np.corrcoef(X.T))

    def merit(j, picked):
        return f[j] / r[j, picked].clip(1e-3).mean() if variant == "fcq" else f[j] - r[j, picked].mean()

    expected = greedy(f, merit, 25)
    stage = fit("mrmr", form(X), y, k=25, variant=variant)
    assert stage.get_support(indices=True).tolist() == sorted(expected)
    np.testing.assert_allclose(stage.scores_[list(expected)], list(expected.values()), rtol=1e-5)


def test_mrmr_measures_a_categorical_by_correlation_ratio_and_cramers_v():
    X, y = levels(2)
    X[:, 0] = np.where(np.arange(len(y)) % 2, X[:, 0], y)
    X = pd.DataFrame({"first": X[:, 0].astype(str), "level": X[:, 4].astype(str), "number": X[:, 4]})
    ratio = (X.groupby("first")["number"].transform("mean").var() / X["number"].var()) ** 0.5
    v = stats.contingency.association(pd.crosstab(X["first"], X["level"]))
    f = fit("anova", X, y).scores_
    assert f.argmax() == 0
    np.testing.assert_allclose(fit("mrmr", X, y, k=2).scores_[1:], f[1:] / [v, ratio])


def test_mrmr_leaves_out_a_copy_however_relevant():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 4))
    y = 10 * X[:, 0] + X[:, 1] + X[:, 2]
    X[:, 3] = 1 - 2 * X[:, 0]
    assert kept("mrmr", X, y, k=3) == [0, 1, 2]


def test_mrmr_refuses_bins_that_it_would_not_use():
    with pytest.raises(UserError, match="uses no bins"):
        fit("mrmr", *levels(0), bins=4)


@pytest.mark.parametrize(("method", "params"), GREEDY)
def test_max_k_stops_the_picking(method, params):
    capped, counted = (fit(method, *levels(3), **params, **cut) for cut in ({"max_k": 2}, {"k": 2}))
    np.testing.assert_array_equal(capped.scores_, counted.scores_)
    np.testing.assert_array_equal(capped.get_support(), counted.get_support())


def test_a_threshold_stops_the_picking():
    X, y = levels(3)
    full = fit("mrmr", X, y, variant="mid", k=10)
    assert kept("mrmr", X, y, variant="mid", threshold=0.04) == [0, 1, 2, 3]
    assert full.scores_[:4].min() > 0.04 > full.scores_[4:].max()


@pytest.mark.parametrize(("method", "params"), [("cmim", {"k": 2}), ("cfs", {}), ("fcbf", {})])
def test_every_member_of_a_picked_group_makes_its_copies_redundant(method, params):
    a, b, c = np.random.default_rng(0).integers(2, size=(3, 400))
    X = pd.DataFrame({"a": 2 * a + b, "copy": c, "member": c, "noise": a[::-1]})
    stage = fit(method, X, 4 * a + 2 * b + c, feature_groups={"g": ["a", "member"]}, **params)
    assert stage.support_[:3].tolist() == [True, False, True]


@pytest.mark.parametrize("settings", [{}, {"feature_groups": {"g": [0, 4]}}, {"max_k": 2}])
def test_cfs_finds_the_best_merit(settings):
    X, y = levels(4, p=7)
    relevance = np.array([uncertainty(x, y) for x in X.T])
    overlap = np.array([[uncertainty(a, b) for a in X.T] for b in X.T])

    def merit(subset):
        k, pairs = len(subset), [overlap[pair] for pair in combinations(subset, 2)]
        return k * relevance[subset].mean() / np.sqrt(k + k * (k - 1) * np.mean(pairs or [0]))

    allowed = [
        list(subset)
        for size in range(1, settings.get("max_k", 7) + 1)
        for subset in combinations(range(7), size)
        if "feature_groups" not in settings or (0 in subset) == (4 in subset)
    ]
    stage, best = fit("cfs", X, y, patience=200, **settings), max(allowed, key=merit)
    assert stage.get_support(indices=True).tolist() == best
    assert stage.facts_["merit"] == pytest.approx(merit(best))


@pytest.mark.parametrize("threshold", [0.0, 0.1])
def test_fcbf_keeps_the_predominant_features(threshold):
    X, y = levels(5)
    relevance = np.array([uncertainty(x, y) for x in X.T])
    expected = []
    for j in np.argsort(-relevance):
        if relevance[j] > threshold and all(uncertainty(X[:, s], X[:, j]) < relevance[j] for s in expected):
            expected.append(j)
    stage = fit("fcbf", X, y, threshold=threshold)
    assert stage.get_support(indices=True).tolist() == sorted(expected)
    assert kept("fcbf", X, y, threshold=threshold, max_k=1) == expected[:1]


def test_fcbf_names_the_feature_that_covers_a_dropped_one():
    assert "'x1'" in fit("fcbf", *levels(5)).reasons_["x5"]


@pytest.mark.parametrize("classes", [True, False])
@pytest.mark.parametrize(("method", "params"), COUNTING)
def test_a_weight_of_two_is_a_repeated_row(method, params, classes):
    X, y = mixed()
    y, weights = y > 0 if classes else y, 1 + np.arange(len(y)) % 3
    rows = np.repeat(np.arange(len(y)), weights)
    weighted, repeated = fit(method, X, y, weights, **params), fit(method, X.iloc[rows], y[rows], **params)
    np.testing.assert_allclose(weighted.scores_, repeated.scores_)
    np.testing.assert_array_equal(weighted.support_, repeated.support_)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("classes", [True, False])
@pytest.mark.parametrize(("method", "params"), EVERY)
def test_degenerate_tables_are_survived(method, params, classes):
    X, y = mixed(30)
    X = X.assign(
        empty=np.nan, flat=2.0, lone=np.where(X.index == 3, 1.0, np.nan), text="t" + X.index.astype(str)
    )
    weights = np.exp(5 * np.random.default_rng(0).normal(size=30))
    whole = make_table(X, np.arange(30) % 3 if classes else y)
    weighted = whole.changed(weights=weights, groups=np.arange(30) // 4)
    tables = [
        whole,
        weighted,
        whole.changed(y=whole.y * 0 + 1),
        whole.take_rows(np.flatnonzero(whole.y != 1)),
    ]
    tables += [table.take_rows(np.arange(n)) for n in (1, 2, 3, 5) for table in (whole, weighted)]
    tables += [whole.select(whole.names == name) for name in X]
    for table in tables:
        selection = make_stage(method, **params).apply(table, Context())
        assert np.isfinite(selection.scores).all()
        assert not selection.scores[np.isin(table.names, ["empty", "flat", "text"])].any()
        assert all(selection.reason(j) for j in np.flatnonzero(~selection.kept))


@pytest.mark.parametrize(("method", "params"), EVERY)
def test_blocks_and_threads_change_nothing(method, params, monkeypatch):
    X, y = mixed()
    X = X.assign(b0=1.0, f=X["a"] ** 2)
    whole = [fit(method, table, y, **params) for table in (X, X[["a", "b0", "c", "f"]])]
    for module in ("data.table", "stages.filters.relief", "stages.filters.discrete"):
        monkeypatch.setattr(f"fspipe.{module}.BLOCK_CELLS", 500)
    for expected in whole:
        found = fit(method, X[expected.feature_names_in_], y, n_jobs=2, **params)
        np.testing.assert_allclose(found.scores_, expected.scores_, rtol=1e-5, atol=1e-8)
