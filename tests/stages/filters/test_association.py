"""The filters with p-values, against SciPy, scikit-learn and simulation."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from scipy.signal import lfilter
from sklearn.datasets import load_diabetes, load_iris, load_wine
from sklearn.feature_selection import f_classif, f_regression
from sklearn.metrics import roc_auc_score

from fspipe import UserError, make_stage
from fspipe.core.context import Context
from fspipe.data.ingest import make_table
from fspipe.stages.strength import Association, evidence

METHODS = ["anova", "pearson", "spearman", "kruskal", "chi2", "auc"]
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def fit(method, X, y, params=None, **design):
    return make_stage(method, **params or {}).fit(X, y, **design)


def with_gaps_and_ties(n=150, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=n)
    X = (rng.normal(size=(n, 6)) + y[:, None] * np.linspace(-1, 1, 6)).round(1)
    X[:, ::2][rng.random((n, 3)) < 0.2] = np.nan
    return X, y


def mixed(n=150):
    X, y = with_gaps_and_ties(n)
    colour = np.array(["red", "green", "blue", None])[(np.random.default_rng(1).integers(3, size=n) + y)]
    return pd.DataFrame(X).add_prefix("x").assign(colour=colour), y


def test_iris_f_values():
    X, y = load_iris(return_X_y=True, as_frame=True)
    fitted = fit("anova", X, y, {"k": 2})
    assert fitted.scores_.round(2).tolist() == [119.26, 49.16, 1180.16, 960.01]
    assert fitted.get_feature_names_out().tolist() == ["petal length (cm)", "petal width (cm)"]


@pytest.mark.parametrize(("load", "peer"), [(load_wine, f_classif), (load_diabetes, f_regression)])
def test_anova_is_scikit_learns(load, peer):
    X, y = load(return_X_y=True)
    fitted = fit("anova", X, y)
    np.testing.assert_allclose([fitted.scores_, fitted.pvalues_], peer(X, y), rtol=1e-8)


def test_many_classes_and_a_large_offset():
    rng = np.random.default_rng(0)
    X, y = rng.integers(100, size=(300, 4)).astype(float), rng.integers(7, size=300)
    np.testing.assert_allclose(fit("anova", X + 1e12, y).scores_, f_classif(X, y)[0], rtol=1e-6)


def _mann_whitney(x, y):
    area = roc_auc_score(y, x)
    return max(area, 1 - area), stats.mannwhitneyu(x[y == 0], x[y == 1], use_continuity=False).pvalue


@pytest.mark.parametrize(
    ("method", "amounts", "reference"),
    [
        ("anova", False, lambda x, y: stats.f_oneway(x[y == 0], x[y == 1])),
        ("pearson", False, stats.pearsonr),
        ("pearson", True, stats.pearsonr),
        ("spearman", False, stats.spearmanr),
        ("spearman", True, stats.spearmanr),
        ("kruskal", False, lambda x, y: stats.kruskal(x[y == 0], x[y == 1])),
        ("auc", False, _mann_whitney),
    ],
)
def test_scipy_on_the_rows_with_a_value(method, amounts, reference):
    X, y = with_gaps_and_ties()
    y = (y + np.random.default_rng(2).normal(size=len(y))).round(1) if amounts else y
    expected = np.abs([tuple(reference(x[~np.isnan(x)], y[~np.isnan(x)])) for x in X.T]).T
    fitted = fit(method, X, y)
    np.testing.assert_allclose([fitted.scores_, fitted.pvalues_], expected, rtol=1e-8)


def test_three_classes_by_rank():
    X, y = load_wine(return_X_y=True)
    fitted, expected = fit("kruskal", X, y), stats.kruskal(*(X[y == c] for c in range(3)))
    np.testing.assert_allclose([fitted.scores_, fitted.pvalues_], expected, rtol=1e-8)
    areas = np.array([[roc_auc_score(y == c, x) for x in X.T] for c in range(3)])
    np.testing.assert_allclose(fit("auc", X, y).scores_, np.maximum(areas, 1 - areas).mean(axis=0))


def test_categoricals_get_the_matching_test():
    X, y = mixed()
    seen = X.colour.notna().to_numpy()
    counts = pd.crosstab(X.colour, y)
    chi2, p, df, _ = stats.chi2_contingency(counts, correction=False)
    rate = pd.Series(y).groupby(X.colour).transform("mean")
    scores = {"anova": chi2 / df, "kruskal": chi2, "chi2": chi2, "auc": roc_auc_score(y[seen], rate[seen])}
    scores["pearson"] = scores["spearman"] = stats.contingency.association(counts)
    for method, score in scores.items():
        fitted = fit(method, X, y)
        assert (fitted.scores_[-1], fitted.pvalues_[-1]) == pytest.approx((score, p), rel=1e-8, abs=0), method
    fitted, expected = (
        fit("anova", X[["colour"]], X.x1),
        stats.f_oneway(*(v for _, v in X.x1.groupby(X.colour))),
    )
    assert (fitted.scores_[0], fitted.pvalues_[0]) == pytest.approx(tuple(expected))


def test_chi2_bins_numbers_and_sees_a_u_shape():
    x = np.random.default_rng(0).normal(size=200)
    y = np.abs(x) > 0.7
    fitted, expected = (
        fit("chi2", x[:, None], y, {"bins": 4}),
        stats.chi2_contingency(pd.crosstab(pd.qcut(x, 4), y)),
    )
    assert (fitted.scores_[0], fitted.pvalues_[0]) == pytest.approx(expected[:2], rel=1e-8, abs=0)


@pytest.mark.parametrize("method", ["chi2", "drift"])
def test_bins_cut_by_the_target_are_refused_where_they_would_mislead(method):
    with pytest.raises(UserError, match=r"bins.*mdl"):
        fit(method, *with_gaps_and_ties(), {"bins": "mdl"})


def test_correlations_keep_their_sign_in_the_details():
    X, y = with_gaps_and_ties()
    found = make_stage("pearson").apply(make_table(X, y, positive=0), Context()).columns["correlation"]
    np.testing.assert_allclose(found, pd.DataFrame(X).corrwith(pd.Series(1 - y)))


@pytest.mark.parametrize("method", METHODS)
def test_a_mixed_table_ranks_by_evidence_where_p_underflows(method):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=5000)
    X = pd.DataFrame(
        {
            "a_flat": 1.0,
            "b_names": [f"n{i}" for i in range(5000)],
            "c_levels": pd.Categorical(rng.integers(200, size=5000)),
            "d_strong": y + rng.normal(size=5000) / 2,
            "e_stronger": y + rng.normal(size=5000) / 3,
            "f_perfect": np.where(y, "yes", "no"),
        }
    )
    priority = make_stage(method).apply(make_table(X, y), Context()).priority
    assert priority[0] == priority[1]
    assert (np.diff(priority[1:]) > 0).all()


def test_evidence_is_smooth_where_p_underflows():
    strength = np.linspace(0.2, 0.3, 400)
    ones = np.ones(400)
    found = evidence(Association(strength, strength, 3 * ones, ones, ones, ones), 5000 * ones)
    assert found[0] == pytest.approx(-stats.beta.logsf(0.2, 1.5, 2498))
    assert found[-1] > 800
    assert np.abs(np.diff(found, 2)).max() < 1e-3


@pytest.mark.parametrize("method", METHODS)
def test_weights_are_repeats_in_scores_and_have_no_scale_in_p_values(method):
    X, y = mixed()
    w = np.random.default_rng(3).integers(1, 4, size=len(y))
    weighted, rows = fit(method, X, y, sample_weight=w), np.repeat(np.arange(len(y)), w)
    np.testing.assert_allclose(weighted.scores_, fit(method, X.iloc[rows], y[rows]).scores_, rtol=1e-9)
    params = {"bins": 5} if method == "chi2" else {}
    p, *rescaled = (fit(method, X, y, params, sample_weight=w * c).pvalues_ for c in (1, 1e-4, 1e4))
    np.testing.assert_allclose(rescaled, [p, p], rtol=1e-7)
    plain, alike = (fit(method, X, y, params, sample_weight=v).pvalues_ for v in (None, np.full(len(y), 7)))
    np.testing.assert_allclose(alike, plain, rtol=1e-8)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("weighted", [False, True])
def test_sparse_is_dense(method, weighted):
    X, y = with_gaps_and_ties()
    X[np.abs(X) < 0.8] = 0.0
    X[:, 1] = 0.0
    w = np.random.default_rng(0).uniform(0.5, 2, len(y)) if weighted else None
    dense, thin = (fit(method, data, y, sample_weight=w) for data in (X, sparse.csr_array(X)))
    np.testing.assert_allclose([thin.scores_, thin.pvalues_], [dense.scores_, dense.pvalues_], rtol=1e-8)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("design", [None, "groups", "time", "sample_weight"])
@pytest.mark.parametrize("rows", [[0], [0, 1], [0, 2, 4, 6], [0, 1, 2], list(range(8))])
def test_degenerate_tables(method, design, rows):
    X = pd.DataFrame({"empty": np.nan, "flat": 0.1, "one": [1.0] + [np.nan] * 7, "x": np.sqrt(range(8))})
    X = X.assign(level=list("aabbccdd"), unique=list("abcdefgh"))
    table = make_table(X, [0, 1, 0, 1, 0, 2, 0, 1], **({design: np.arange(8) // 2 + 1} if design else {}))
    found = make_stage(method).apply(table.take_rows(np.array(rows)), Context())
    assert np.isfinite(found.scores).all()
    assert not found.kept[:3].any()
    assert found.p_values is None or ((found.p_values > 0) & (found.p_values <= 1)).all()


@pytest.mark.parametrize(("ones", "hits"), [(1, 1), (2, 2), (3, 3), (6, 3), (10, 6)])
def test_rare_values_in_a_rare_class_are_near_fishers_test(ones, hits):
    y = np.arange(300) < 24
    x = np.isin(np.arange(300), np.arange(24 - hits, 24 - hits + ones))
    exact = stats.fisher_exact(pd.crosstab(x, y)).pvalue
    assert f_classif(x[:, None], y)[1][0] < exact / 50
    for method in METHODS:
        assert exact / 2 < fit(method, x[:, None], y).pvalues_[0] < exact * 10


def test_one_label_a_group_is_the_t_test_of_group_means():
    rng = np.random.default_rng(0)
    groups, labels = np.arange(200) // 10, np.arange(20) % 2
    X = (rng.normal(size=(20, 2000)) + np.outer(labels, np.arange(2000) < 1) * 5)[groups]
    X += rng.normal(size=X.shape)
    means = X.reshape(20, 10, -1).mean(axis=1)
    fitted = fit("anova", X, labels[groups], {"correction": "holm"}, groups=groups)
    np.testing.assert_allclose(fitted.pvalues_, stats.ttest_ind(means[::2], means[1::2]).pvalue, rtol=1e-7)
    assert fitted.get_support(indices=True).tolist() == [0]


def wander(rng, shape, memory=0.8):
    return lfilter([1], [1, -memory], rng.normal(size=shape), axis=0)


def clustered(rng, groups, *width):
    return rng.normal(size=(groups.max() + 1, *width))[groups] + rng.normal(size=(len(groups), *width))


def null_data(design, rng, n=200, p=200):
    """Features that have nothing to do with the target, and the design's columns."""
    noise, rare = rng.normal(size=(n, p)), (np.arange(n) < n / 10).astype(int)
    groups = np.repeat(np.arange(30), np.ceil(rng.lognormal(1.5, 1, 30)).astype(int))
    small = np.repeat(np.arange(30), np.where(np.arange(30) < 8, 2, 20))
    return {
        "independent": lambda: (noise, rng.integers(3, size=n), {}),
        "sparse": lambda: (noise > rng.uniform(1.4, 2.6, p), rare, {}),
        "weights": lambda: (noise, rng.integers(2, size=n), {"sample_weight": rng.lognormal(size=n)}),
        "class weights": lambda: (noise, rare, {"sample_weight": 1 + 2 * rare}),
        "unequal groups": lambda: (clustered(rng, groups, p), groups % 2, {"groups": groups}),
        "a class of small groups": lambda: (rng.normal(size=(len(small), p)), small < 8, {"groups": small}),
        "mixed groups": lambda: (clustered(rng, groups, p), clustered(rng, groups), {"groups": groups}),
        "time": lambda: (wander(rng, (n, p)), wander(rng, n), {"time": np.arange(n)}),
    }[design]()


DESIGNS = ["independent", "sparse", "weights", "class weights", "unequal groups", "a class of small groups"]


@pytest.mark.parametrize("design", [*DESIGNS, "mixed groups", "time"])
@pytest.mark.parametrize("method", ["anova", "spearman"])
def test_false_positives_are_rare_and_signal_is_found(method, design):
    rng, stage, p_values, found = np.random.default_rng(0), make_stage(method), [], []
    for _ in range(40):
        X, y, columns = null_data(design, rng)
        signal = (y - y.mean()) / y.std() + rng.normal(size=len(y)) / 2
        selection = stage.apply(make_table(np.column_stack([signal, X]), y, **columns), Context())
        if selection.p_values is not None:
            p_values.append(selection.p_values[1:])
            found.append(selection.kept[0])
    # Counts are too coarse to use the whole 5%, and a floor under a noisy variance errs on the safe side.
    assert (
        (0.005 if design in ("sparse", "a class of small groups") else 0.025)
        < np.mean(np.array(p_values) <= 0.05)
        < 0.065
    )
    assert np.mean(np.array(p_values) <= 0.001) < 0.003
    assert np.mean(found) > 0.9


def test_small_groups_that_all_miss_a_rare_value_are_no_evidence():
    X, y, columns = null_data("a class of small groups", np.random.default_rng(0), p=4000)
    assert np.mean(fit("anova", X > 1.1, y, **columns).pvalues_ <= 0.05) < 0.065


@pytest.mark.parametrize("params", [{}, {"max_p": 0.01}, {"k": 1, "max_p": 0.01}])
def test_a_trending_target_gets_no_p_values_but_a_cut(params):
    rng = np.random.default_rng(0)
    y = np.linspace(0, 5, 300) + rng.normal(size=300)
    X = np.column_stack([y + rng.normal(size=300), rng.normal(size=(300, 5))])
    fitted = fit("anova", X, y, params, time=np.arange(300))
    assert not hasattr(fitted, "pvalues_")
    assert "trends with time" in fitted.notes_[0]
    assert "max_p cannot be applied" in fitted.notes_[1]
    assert fitted.get_support(indices=True).tolist() == [0]


def test_max_k_adds_nothing_to_a_cut_that_keeps_none():
    X = np.tile([[1.0], [-1.0], [-1.0], [1.0]], (75, 1))
    fitted = fit("anova", X, np.linspace(0, 5, 300), {"max_k": 1}, time=np.arange(300))
    assert not fitted.get_support().any()


def test_two_groups_with_a_label_each_get_no_p_values():
    X, y = with_gaps_and_ties()
    fitted = fit("anova", X, y, {"k": 2}, groups=y)
    assert not hasattr(fitted, "pvalues_")
    assert "fewer than three" in fitted.notes_[0]


@pytest.mark.parametrize("method", METHODS)
def test_a_few_copies_among_single_rows_change_no_p_value(method):
    X, y = mixed()
    rows, params = (
        np.r_[np.arange(150), np.arange(10), np.zeros(30, dtype=int)],
        {"bins": 4} if method == "chi2" else {},
    )
    fitted = fit(method, X.iloc[rows], y[rows], params, groups=rows)
    np.testing.assert_allclose(fitted.pvalues_, fit(method, X, y, params).pvalues_, rtol=1e-8)
    assert "one row of each of the 150 groups" in fitted.notes_[0]


def test_the_rarest_of_many_levels_is_tested_under_weights():
    rng = np.random.default_rng(0)
    codes = np.append(np.arange(6000) % 300, np.full(15, 300))
    y = rng.normal(size=len(codes)) + 5 * (codes == 300)
    X = pd.DataFrame({"shop": pd.Categorical(codes)})
    fitted = fit("anova", X, y, sample_weight=rng.uniform(1, 2, len(y)))
    assert fitted.pvalues_[0] < 1e-6
    assert "in pools" in fitted.notes_[1]
    for method in ("info_gain", "mutual_info", "jmi"):
        assert "counted as one in" in fit(method, X, y).notes_[0]
