"""The filters that need no target."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.datasets import load_breast_cancer
from sklearn.feature_selection import VarianceThreshold
from statsmodels.stats.outliers_influence import variance_inflation_factor

from fspipe import make_stage
from fspipe.core.context import Context
from fspipe.data import table as tables
from fspipe.data.ingest import make_table
from fspipe.stages.filters import pairs

METHODS = ["missing", "variance", "cardinality", "duplicates", "correlation", "vif", "drift", "quality"]
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def reasons(method, X, params=None, **design):
    return dict(make_stage(method, **params or {}).fit(X, **design).reasons_)


def related(n=200, p=30, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 8))[:, rng.integers(8, size=p)] + rng.normal(size=(n, p)) * rng.uniform(
        0.1, 0.6, p
    )
    return pd.DataFrame(X).add_prefix("x")


def test_variance_drops_two_valued_columns_with_one_value_above_80_percent():
    X = pd.DataFrame(
        {f"s{share}": np.where(np.arange(100) < share, 7, -3) for share in (10, 19, 20, 50, 80, 81)}
    )
    for frame in (X, X.astype(str)):
        assert list(reasons("variance", frame, {"threshold": 0.16})) == ["s10", "s19", "s81"]
        assert list(reasons("variance", frame, {"max_share": 0.8})) == ["s10", "s19", "s81"]


def test_variance_is_scikit_learns():
    X = related().to_numpy(copy=True)
    X[np.abs(X) < 1], X[X > 2], X[:, 3] = 0.0, np.nan, 0.1
    expected = VarianceThreshold().fit(X)
    for data in (X, sparse.csr_array(X)):
        fitted = make_stage("variance").fit(data)
        np.testing.assert_allclose(fitted.scores_, expected.variances_)
        np.testing.assert_array_equal(fitted.get_support(), expected.get_support())


def test_missing_is_above_the_threshold_and_by_weight():
    X = pd.DataFrame({"half": [1, 2, None, None], "most": ["a", None, None, None], "full": range(4)})
    assert reasons("missing", X) == {"most": "75.0% of its values are missing, above 50.0%"}
    assert reasons("missing", X, sample_weight=[5, 1, 1, 1]) == {}
    assert list(reasons("missing", X, {"threshold": 0})) == ["half", "most"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("titanic", {"PassengerId", "Name", "Ticket"}),
        ("telco_churn", {"customerID"}),
        ("house_prices", {"Id"}),
        ("saheart", {"row.names"}),
    ],
)
@pytest.mark.parametrize("share", [1.0, 0.8, 0.1])
def test_quality_finds_identifiers_in_any_rows_and_order(public_table, name, expected, share):
    X = public_table(name)
    rows = X.sample(frac=share, random_state=0)
    for frame in (rows, rows.sort_index()):
        found = reasons("quality", frame)
        assert {c for c, why in found.items() if "identifier" in why} - {"Cabin"} == expected


def test_quality_spares_measurements_that_are_all_different(public_table):
    hald = public_table("hald_cement")
    for seed in range(20):
        assert reasons("quality", hald.sample(4 + seed % 10, random_state=seed)) == {}
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"price_index": rng.choice(10**4, 300, replace=False), "lipid": rng.permutation(300) * 7}
    )
    X = X.assign(id=rng.random(300), odometer=rng.integers(1, 30, 300).cumsum())
    assert reasons("quality", X) == {}
    assert reasons("quality", pd.DataFrame(rng.normal(size=(100, 5))).rank()) == {}
    assert reasons("quality", pd.DataFrame({"dose": range(12)})) == {}


def test_a_counter_needs_no_telling_name():
    X = pd.DataFrame({"instant": np.arange(1000) + 501})
    assert "row counter" in reasons("quality", X.sample(frac=0.6, random_state=0))["instant"]
    assert "row counter" in reasons("quality", X, {"max_rows": 50})["instant"]


def test_levels_are_limited_by_cardinality_but_not_by_quality():
    X = pd.DataFrame({"zip": [f"z{row % 150}" for row in range(1000)]})
    assert reasons("cardinality", X) == {"zip": "it has 150 levels, above 100"}
    assert reasons("quality", X) == {}


def test_quality_on_constants_and_copies():
    X = pd.DataFrame(
        {"a_id": [1, 2, 3, 4], "b": [1, 2, 3, 4], "c": [1, 2, 3, 4], "empty": np.nan, "same": "x"}
    )
    assert reasons("quality", X.assign(ticked=["yes", None, None, "yes"])) == {
        "a_id": "an identifier, by its name and its 4 whole numbers, none repeated",
        "c": "identical to 'b' in all 4 rows",
        "empty": "empty: all of its values are missing",
        "same": "constant: it has only one value",
    }


def test_duplicates_see_through_gaps_signed_zeros_and_level_names():
    X = pd.DataFrame({"a": [0.0, np.nan, 2], "b": [-0.0, -np.nan, 2], "c": [0.0, 0, 2], "d": [2.0, 0, 0]})
    X = X.assign(e=list("xyx"), f=list("qpq"), g=list("xxy"), h=[0, 1, 0])
    assert list(reasons("duplicates", X)) == ["b", "f"]


def test_duplicates_in_the_colon_data(public_table):
    X = public_table("colon_alon").drop(columns="class")
    assert len(reasons("duplicates", X)) == X.T.duplicated().sum() > 0


@pytest.mark.parametrize("method", ["duplicates", "correlation", "vif", "quality"])
def test_keep_wins_as_the_partner(method):
    X = related(p=1).assign(y=lambda X: X.x0, z=lambda X: X.x0)
    found = reasons(method, X, {"keep": ["y", "z"]})
    assert list(found) == ["x0"]
    assert "'y'" in found["x0"]


@pytest.mark.parametrize("measure", ["pearson", "spearman"])
@pytest.mark.parametrize("gaps", [0.0, 0.2])
def test_correlation_is_the_greedy_pass_over_pandas_matrix(measure, gaps):
    X = related()
    X = X.mask(np.random.default_rng(1).random(X.shape) < gaps * (np.arange(30) % 2))
    r, kept = (X.rank() if measure == "spearman" else X).corr(), []
    for name in X.isna().sum().sort_values(kind="stable").index:
        kept += [] if (r.loc[name, kept].abs() > 0.85).any() else [name]
    found = reasons("correlation", X, {"threshold": 0.85, "measure": measure})
    assert set(X) - set(found) == set(kept)
    for name, why in found.items():
        partner = why.split("'")[1]
        assert partner in kept
        assert f"is {r.loc[name, partner]:.3f}," in why


def test_correlation_of_categoricals():
    rng = np.random.default_rng(0)
    fine = rng.integers(6, size=300)
    X = pd.DataFrame(
        {"a": fine % 3, "b": fine, "c": np.where(rng.random(300) < 0.03, 0, fine), "d": fine > 2}
    )
    v = stats.contingency.association(pd.crosstab(X.b, X.c))
    assert reasons("correlation", X.astype(str).assign(e=X.d * 2.0)) == {
        "c": f"its Cramer's V with 'b' is {v:.3f}, beyond 0.9",
        "e": "its correlation with 'd' is 1.000, beyond 0.9",
    }


def inflation(X):
    values = np.column_stack([np.ones(len(X)), stats.zscore(X)])
    return pd.Series([variance_inflation_factor(values, j + 1) for j in range(X.shape[1])], X.columns)


def test_vif_is_backward_elimination_by_statsmodels():
    X = load_breast_cancer(as_frame=True).data.iloc[:, :16]
    found, left = reasons("vif", X), X
    while (factors := inflation(left)).max() > 10:
        assert f"is {factors.max():,.1f}," in found.pop(factors.idxmax())
        left = left.drop(columns=factors.idxmax())
    assert not found


def test_vif_with_more_features_than_rows():
    X = related(n=25, p=60)
    found = reasons("vif", X)
    assert inflation(X.drop(columns=list(found))).max() <= 10
    assert not {why.split("'")[1] for why in found.values()} & set(found)


def test_vif_names_what_it_cannot_judge():
    fitted = make_stage("vif").fit(related(n=30, p=2).assign(colour=list("rgb") * 10))
    assert "colour" in fitted.notes_[0]


def test_drift_is_the_population_stability_index():
    rng = np.random.default_rng(0)
    time = rng.permutation(1000)
    X = pd.DataFrame({"moved": rng.normal(size=1000) + (time >= 500), "steady": rng.normal(size=1000)})
    X["stopped"] = rng.normal(size=1000) + np.where(time < 800, 0, np.nan)
    early, late = pd.crosstab(time >= 500, pd.qcut(X.moved, 10), normalize="index").to_numpy()
    found = reasons("drift", X, time=time)
    assert list(found) == ["moved", "stopped"]
    assert f"is {(late - early) @ np.log(late / early):.3g}," in found["moved"]
    assert reasons("drift", X) == {}


def test_drift_spares_noise_in_few_rows():
    X = np.random.default_rng(0).normal(size=(60, 500))
    assert len(reasons("drift", X)) <= 3 < 50 < len(reasons("drift", X, {"chance": 1.0}))


@pytest.mark.parametrize("method", ["variance", "correlation", "vif"])
def test_a_weight_is_a_repeated_row(method):
    X, w = related(), np.random.default_rng(0).integers(1, 5, size=200)
    X.iloc[::7, ::3] = np.nan
    params = {"k": 10} if method == "variance" else {}
    assert reasons(method, X, params, sample_weight=w) == reasons(method, X.loc[X.index.repeat(w)], params)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("gaps", [False, True])
def test_blocks_tiles_and_sparse_storage_change_nothing(method, gaps, monkeypatch):
    X = (
        related()
        .clip(lower=0)
        .assign(copy=lambda X: X.x3, flat=0.0, total=lambda X: X.x1 + X.x2)
        .to_numpy(copy=True)
    )
    X[:120, 5] = np.nan if gaps else 0.0
    expected = reasons(method, X)
    for module in (tables, pairs):
        monkeypatch.setattr(module, "BLOCK_CELLS", 500)
        monkeypatch.setattr(module, "DENSE_CELLS", 500)
    monkeypatch.setattr(pairs, "TILE", 7)
    for data in (X, sparse.csr_array(X)):
        assert reasons(method, data).keys() == expected.keys()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("rows", [1, 2, 4])
@pytest.mark.parametrize("columns", [["empty"], ["flat", "level"], ["empty", "flat", "x", "level", "other"]])
def test_degenerate_tables(method, rows, columns):
    X = pd.DataFrame(
        {"empty": np.nan, "flat": 0.1, "x": [1, 5, 2, 3], "level": [None, *"abc"], "other": list("abca")}
    )
    table = make_table(X[columns], time=[1, 1, 2, 3]).take_rows(np.arange(rows))
    found = make_stage(method).apply(table, Context())
    assert all(found.reason(j) for j in np.flatnonzero(~found.kept))
