"""With keep, filters ask what a feature adds. References are statsmodels' and scikit-learn's."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import sparse, stats
from sklearn.metrics import mutual_info_score
from statsmodels.multivariate.manova import MANOVA
from statsmodels.stats.contingency_tables import StratifiedTable

from fspipe import Context, UserError, make_stage
from fspipe.data import least_squares
from fspipe.data import table as tables
from fspipe.data.ingest import make_table
from fspipe.stages.catalog import STAGES
from tests.stages.simulations import FILTER_STUDIES, MOST_FALSE, simulate_filter

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
FILTERS = [
    (name, {})
    for name, cls in STAGES.items()
    if cls.__module__.startswith("fspipe.stages.filters") and cls().uses_target
] + [("mrmr", {"variant": variant}) for variant in ("fcd", "mid", "miq")]


def fit(method, X, y, keep, params=None, **design):
    return make_stage(method, keep=keep, n_jobs=1, **params or {}).fit(X, y, **design)


def study(n=300, levels=4):
    rng = np.random.default_rng(0)
    batch, site, dose = rng.integers(5, size=n), rng.integers(3, size=n), rng.choice([0.5, 2.5], n)
    x, level = rng.normal(size=n) + batch % 2 + dose, (rng.integers(levels - 1, size=n) + batch % 2)
    frame = pd.DataFrame({"batch": batch.astype(str), "site": site.astype(str), "dose": dose, "x": x})
    frame = frame.assign(level=level.astype(str), nested=(batch // 2 * 2 + (x > 2)).astype(str))
    return frame, batch % 2 + site + dose + 0.3 * x + 0.2 * (level == 1) + rng.normal(size=n)


KEEP, BASE = ["batch", "site", "dose"], "batch + site + dose"


@pytest.mark.filterwarnings("ignore:The design matrix is rank-deficient")
def test_scores_are_partial_f_statistics():
    X, y = study()
    data, fitted = X.assign(y=y), fit("anova", X, y, KEEP)
    small = smf.ols(f"y ~ {BASE}", data).fit()
    for j, name in enumerate(X.columns[3:], 3):
        f, p, _ = smf.ols(f"y ~ {BASE} + {name}", data).fit().compare_f_test(small)
        assert fitted.scores_[j] == pytest.approx(f, rel=1e-7)
        assert np.log(fitted.pvalues_[j]) == pytest.approx(np.log(p), rel=0.1)
    assert np.isnan(fitted.pvalues_[:3]).all()


def test_very_many_levels_come_close_to_the_partial_f_test():
    X, y = study(1500, 220)
    X["level"] = X.level.astype("category")
    small, large = (smf.ols(f"y ~ {BASE}{more}", X.assign(y=y)).fit() for more in ("", " + level"))
    assert fit("anova", X, y, KEEP).scores_[4] == pytest.approx(large.compare_f_test(small)[0], rel=0.02)


def test_the_p_value_is_the_partial_f_tests_where_the_variance_is_even():
    X, y = study()
    y = pd.Series(y) / pd.Series(y).groupby(X.batch).transform("std")
    expected = smf.ols("y ~ batch + x", X.assign(y=y)).fit().pvalues["x"]
    assert fit("anova", X, y, ["batch"]).pvalues_[3] == pytest.approx(expected, rel=1e-7, abs=0)


def test_pearson_is_the_partial_correlation_under_weights():
    X, y = study()
    w = np.random.default_rng(1).integers(1, 4, len(y))
    model = smf.wls(f"y ~ {BASE} + x", X.assign(y=y), weights=w).fit()
    t = model.tvalues["x"]
    found = fit("pearson", X, y, KEEP, sample_weight=w).scores_[3]
    assert found == pytest.approx(abs(t) / np.sqrt(t**2 + model.df_resid))


def test_three_classes_get_the_partial_f_of_pillais_trace():
    X, y = study()
    y = pd.qcut(y, 3, labels=False)
    found = MANOVA.from_formula(f"a + b ~ {BASE} + x", X.assign(a=1.0 * (y == 0), b=1.0 * (y == 1))).mv_test()
    assert fit("anova", X, y, KEEP).scores_[3] == pytest.approx(found["x"]["stat"]["F Value"].iloc[1])


def test_a_flag_gets_the_test_of_cochran_mantel_and_haenszel():
    X, y = study()
    X, y = X[["batch"]].assign(flag=1.0 * (X.x > 2)), y > np.median(y)
    strata = [pd.crosstab(part.flag, y[part.index]).to_numpy() for _, part in X.groupby("batch")]
    expected = stats.chi2.sf(StratifiedTable(strata).test_null_odds(correction=False).statistic, 1)
    assert fit("kruskal", X, y, ["batch"]).pvalues_[1] == pytest.approx(expected, rel=1e-8, abs=0)


def test_residuals_are_those_of_a_fit_on_the_rows_with_a_value():
    X, _ = study()
    X.loc[np.random.default_rng(0).random(len(X)) < 0.15 * X.batch.astype(int), "x"] = np.nan
    found = least_squares.LeastSquares([X.batch, X.site], X[["dose"]].to_numpy(), np.ones(len(X)))
    expected = smf.ols(f"x ~ {BASE}", X).fit().resid.reindex(X.index)
    np.testing.assert_allclose(found.residuals(X[["x"]].to_numpy())[:, 0], expected, atol=1e-7)


def test_information_is_counted_under_overlap_weights():
    X, y = study()
    y = y > np.median(y)
    w = 1 - pd.Series(y).groupby([X.batch, y]).transform("size") / X.groupby("batch").x.transform("size")
    counts = pd.crosstab(X.level, y, w, aggfunc="sum").fillna(0)
    counts = np.rint(counts / counts.sum() * np.bincount(y) * 1e6).to_numpy(int)
    scores = fit("info_gain", X, y, ["batch"]).scores_ * np.log(2)
    assert scores[[0, 4]] == pytest.approx([0, mutual_info_score(None, None, contingency=counts)], rel=1e-5)


@pytest.mark.parametrize("kept", ["batch", "age"])
@pytest.mark.parametrize("task", ["classification", "regression", "counts"])
@pytest.mark.parametrize(("method", "params"), FILTERS, ids=str)
def test_a_stand_in_for_a_kept_column_ranks_below_a_feature_that_adds(method, params, task, kept):
    if task != "classification" and "regression" not in STAGES[method].tasks:
        return
    rng, n = np.random.default_rng(0), 600
    code = rng.integers(6, size=n)
    z = np.array([-1.2, 1.2, -0.6, 0.6, 1, -1])[code] if kept == "batch" else rng.normal(size=n)
    X = pd.DataFrame({"kept": code.astype(str) if kept == "batch" else z, "z_adds": rng.normal(size=n)})
    X["copy"], X["near"] = 3 * z + 1, z + rng.normal(size=n) / 4
    X["flag"], X["level"] = 1.0 * (X.near > 0), np.digitize(X.near, [-0.7, 0, 0.7]).astype(str)
    y = 2 * z + X.z_adds + rng.normal(size=n)
    y = {"classification": y > 0, "regression": y, "counts": np.rint(y / 2)}[task]
    params = params | {"task": task.replace("counts", "regression")}
    if method == "gate":  # it ranks nothing, and passes whatever stands out
        assert fit(method, X, y, ["kept"], params).get_feature_names_out().tolist() == ["kept", "z_adds"]
        return
    params |= {"max_k": 1}
    if method not in ("relieff", "multisurf"):  # close rows are alike in the stand-ins anyway
        assert fit(method, X.drop(columns="kept"), y, None, params).get_feature_names_out() != ["z_adds"]
    assert fit(method, X, y, ["kept"], params).get_feature_names_out().tolist() == ["kept", "z_adds"]


@pytest.mark.parametrize(("method", "params"), FILTERS, ids=str)
def test_nothing_of_one_target_stays_in_the_memo(method, params):
    X, y = study(100)
    shared, fresh = (make_table(X, y > np.median(y)).constrained(KEEP) for _ in range(2))
    stage = make_stage(method, **params)
    stage.apply(shared.changed(y=shared.y[::-1].copy()), Context())
    np.testing.assert_array_equal(stage.apply(shared, Context()).scores, stage.apply(fresh, Context()).scores)


@pytest.mark.parametrize(("method", "params"), FILTERS, ids=str)
@pytest.mark.parametrize("design", [None, "groups", "time", "sample_weight"])
def test_degenerate_tables(method, params, design):
    X = pd.DataFrame({"empty": np.nan, "flat": 0.1, "one": [1.0] + [np.nan] * 7, "x": np.sqrt(range(8))})
    X = X.assign(level=list("aabbccdd"), unique=list("abcdefgh"), y=list("pqpqprpq"))
    table = make_table(X, X.y, **({design: np.arange(8) // 2 + 1} if design else {}))
    for keep in (["level"], ["x", "one", "empty"], ["y"], ["unique"]):
        for rows in ([0], [0, 1, 2], [0, 2, 4, 6], range(8)):
            found = make_stage(method, keep=keep, **params).apply(table.take_rows(np.array(rows)), Context())
            assert found.scores is None or np.isfinite(found.scores).all()


def test_a_large_sparse_table_gives_the_dense_answer(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 8)).clip(0)
    X[:, 1] = 2 * X[:, 0]
    X[:, 2] += X[:, 0]
    y = X[:, 0] + X[:, 3] / 3 + rng.normal(size=400)
    dense = fit("anova", X, y, [0])
    monkeypatch.setattr(tables, "DENSE_CELLS", 10)
    thin = fit("anova", sparse.csr_array(X), y, [0])
    np.testing.assert_allclose([thin.scores_, thin.pvalues_], [dense.scores_, dense.pvalues_], rtol=1e-6)
    assert thin.scores_[1] == 0


def test_too_many_kept_levels_are_refused(monkeypatch):
    monkeypatch.setattr(least_squares, "MAX_COLUMNS", 2)
    with pytest.raises(UserError, match="merge their levels"):
        fit("anova", *study(), KEEP)


@pytest.mark.slow
@pytest.mark.parametrize("label", FILTER_STUDIES)
def test_false_positives_are_rare_and_signal_is_found(label):
    false, _, power = simulate_filter(*FILTER_STUDIES[label], runs=25)
    assert false < MOST_FALSE + 0.025  # two standard errors of so short a simulation
    assert power > (0.15 if "autocorrelated" in label else 0.6)  # a few slow series hold little evidence
