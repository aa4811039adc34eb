"""Each feature's own test in features.csv, and the mark on a feature that only corrects another."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import false_discovery_control
from sklearn.feature_selection import f_classif

from fspipe import Chain, evaluate, make_stage
from fspipe.evaluation.nested import association
from fspipe.report.page import render_report


def study(X, y, chain=None, **settings):
    model = "ridge" if np.asarray(y).dtype.kind == "f" else "logistic"
    return evaluate(chain or Chain([]), X, y, model=model, folds=0, **settings)


def test_every_input_feature_gets_the_f_test():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 12))
    y = (X[:, 0] + rng.normal(size=200) > 0).astype(int)
    features, p = study(X, y, Chain([("screen", make_stage("anova", k=2))])).features, f_classif(X, y)[1]
    np.testing.assert_allclose(features["association_p"], p, rtol=1e-6)
    np.testing.assert_allclose(features["association_p_adjusted"], false_discovery_control(p), rtol=1e-6)


def test_the_test_is_given_keep_and_counts_groups():
    rng = np.random.default_rng(1)
    age = rng.normal(size=300)
    X, y = pd.DataFrame({"age": age, "proxy": age + rng.normal(size=300)}), age + rng.normal(size=300)
    assert study(X, y).features["association_p"][1] < 1e-6
    given = study(X, y, Chain([]).set_params(keep=["age"])).features["association_p"]
    assert np.isnan(given[0])
    assert given[1] > 0.05
    groups = np.arange(600) // 20
    X, y = rng.normal(size=(30, 100))[groups], rng.normal(size=30)[groups]
    assert (study(X, y, groups=groups).features["association_p"] < 0.05).mean() < 0.12


def test_a_huge_table_is_sampled_and_says_so(monkeypatch):
    monkeypatch.setattr(association, "_MOST_ROWS", 100)
    X = np.random.default_rng(2).normal(size=(400, 3))
    result = study(X[:, :2], X[:, 0] + X[:, 2])
    assert "Association p-values use a sample of 100 rows." in result.notes
    assert 1e-30 < result.features["association_p"][0] < 1e-6


@pytest.mark.parametrize("classes", [False, True])
def test_a_suppressor_is_marked(classes):
    signal, drift, other, noise, error = np.random.default_rng(3).normal(size=(5, 600))
    X = pd.DataFrame({"reading": signal + drift, "drift": drift, "other": other, "noise": noise})
    y = 2 * signal + other + error
    result = study(X, (y > 0).astype(int) if classes else y)
    assert result.features.set_index("feature")["corrects"].dropna().to_dict() == {"drift": "reading"}
    assert "it helps only by correcting &#39;reading&#39;" in render_report(result)


def test_a_suppressor_is_marked_beside_levels_that_copy_each_other():
    rng = np.random.default_rng(5)
    signal, drift, error = rng.normal(size=(3, 600))
    line = rng.choice(["cable", "fibre", "none"], 600, p=[0.5, 0.3, 0.2])
    backup = np.where(line == "none", "no line", rng.choice(["no", "yes"], 600))
    result = study(
        pd.DataFrame({"reading": signal + drift, "drift": drift, "line": line, "backup": backup}),
        signal + error,
    )
    assert result.features["corrects"].dropna().tolist() == ["reading"]
    assert result.coefficients["std_error"].isna().all()


def test_collinear_noise_is_not_marked():
    rng = np.random.default_rng(4)
    X = rng.normal(size=(200, 1)) + rng.normal(size=(200, 8)) / 10
    assert sum(study(X, rng.normal(size=200)).features["corrects"].notna().any() for _ in range(20)) <= 2
