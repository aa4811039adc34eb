"""The features in keep bear no penalty: in the final model, the scorers, the equation and the export."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import sparse
from scipy.special import expit

import fspipe
from fspipe.core.context import Context
from fspipe.core.splits import make_splits
from fspipe.data.ingest import make_table
from fspipe.evaluation.nested.fold import Fit
from fspipe.metrics.resolve import get_metric
from fspipe.models.model import resolve_model
from fspipe.models.unpenalised import keep_notes
from fspipe.scorers.engines import fit_model, make_scorer
from fspipe.tracking.pipeline import stock_pipeline

pytestmark = pytest.mark.filterwarnings("error")
KEEP = ["age", "batch"]
L1 = {"name": "logistic", "l1_ratio": 1.0, "solver": "saga", "C": 0.05}


def linear(name, **settings):
    return {"_target_": f"sklearn.linear_model.{name}", "preprocess": "standard"} | settings


def data(classes=0, n=240, p=3):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n, p))).add_prefix("g")
    X["age"], X["batch"] = 50 + 10 * (X.g0 + rng.normal(size=n)), rng.integers(1, 5, n)
    y = X.age / 20 + X.batch % 2 + X.g1 + 1.5 * rng.normal(size=n)
    return X, np.array(["b", "c", "a"])[pd.qcut(y, classes, labels=False)] if classes else y.to_numpy()


def fitted(spec, X, y, engine="auto", **design):
    table = make_table(X, y, **design).constrained(KEEP)
    model = resolve_model(spec, table.task, 0)
    predictor = fit_model(model, table, engine)
    return Fit(table, np.ones(table.n_features, dtype=bool), [], model, {}, predictor)


def covariates(X):
    return pd.get_dummies(X[KEEP], columns=["batch"], dtype=float).to_numpy()


@pytest.mark.parametrize("engine", ["auto", "refit"])
@pytest.mark.parametrize("p", [3, 300])
def test_ridge_is_the_closed_form(engine, p):
    X, y = data(p=p)
    w = np.random.default_rng(1).uniform(0.5, 2, len(y))
    fit = fitted({"name": "ridge", "alpha": 300.0}, X, y, engine, sample_weight=w)
    genes = fit.train.select(~fit.train.schema.keep).matrix()
    Z = np.column_stack([covariates(X), genes])
    coef = np.linalg.solve(Z.T * w @ Z + np.diag([0] * 5 + [300] * p), Z.T * w @ y)
    np.testing.assert_allclose(fit.predict(fit.train).values[0], Z @ coef, atol=2e-5)


@pytest.mark.parametrize(
    ("spec", "family", "penalty", "l1_ratio"),
    [
        ({"name": "logistic", "C": 0.05}, sm.families.Binomial, 20 / 240, 0.0),
        (L1, sm.families.Binomial, 20 / 240, 1.0),
        (L1 | {"l1_ratio": 0.4}, sm.families.Binomial, 20 / 240, 0.4),
        (linear("Lasso", alpha=0.3), sm.families.Gaussian, 0.3, 1.0),
        (linear("LassoLars", alpha=0.3), sm.families.Gaussian, 0.3, 1.0),
        (linear("ElasticNet", alpha=0.3, l1_ratio=0.4), sm.families.Gaussian, 0.3, 0.4),
        (linear("RidgeCV", alphas=[240.0]), sm.families.Gaussian, 1.0, 0.0),
        (linear("PoissonRegressor", alpha=2.0), sm.families.Poisson, 2.0, 0.0),
    ],
)
def test_the_optimum_by_the_gradient_of_statsmodels(spec, family, penalty, l1_ratio):
    X, y = data(2 if family is sm.families.Binomial else 0)
    fit = fitted(spec, X, np.abs(y) if family is sm.families.Poisson else y)
    Z, found = sm.add_constant(fit.train.matrix()), fit.predictor.estimator or fit.predictor
    ends = ("intercept_", "coef_") if hasattr(found, "coef_") else ("intercept", "coef")
    coef = np.append(*(getattr(found, name) for name in ends))
    pull = sm.GLM(fit.train.y, Z, family()).score(coef, scale=1.0) / len(Z)
    free = np.append(True, fit.train.schema.keep[fit.train.encoding.feature])
    np.testing.assert_allclose(pull[free], 0, atol=1e-5)
    pull, coef = pull[~free] - penalty * (1 - l1_ratio) * coef[~free], coef[~free]
    assert coef.any()
    np.testing.assert_allclose(pull[coef != 0], penalty * l1_ratio * np.sign(coef[coef != 0]), atol=1e-5)
    assert (np.abs(pull[coef == 0]) <= penalty * l1_ratio).all()


def test_the_equation_under_an_overwhelming_penalty_is_that_of_keep_alone():
    X, y = data(2)
    model = {"name": "logistic", "C": 1e-7}
    result = fspipe.evaluate(
        fspipe.make_stage("variance"), X, y, model=model, keep=KEEP, permutations=0, positive="c", n_jobs=1
    )
    expected = sm.Logit(y == "c", covariates(X)).fit(disp=0).params
    found = result.coefficients.set_index("feature")["coefficient"]
    np.testing.assert_allclose([found["age"], *(found["batch"] + found["(intercept)"])], expected, atol=1e-3)


MODELS = [
    ({"name": "ridge", "alpha": 100.0}, 0),
    ({"name": "ridge", "alpha": 100.0, "preprocess": "minimal"}, 0),
    ({"name": "ridge", "alpha": 100.0}, 2),
    ({"name": "ridge", "alpha": 100.0, "class_weight": {"a": 3}}, 3),
    ({"name": "logistic", "C": 0.02, "class_weight": {"b": 3}}, 2),
    ({"name": "logistic", "C": 0.02, "preprocess": "minimal"}, 2),
    ({"name": "logistic", "C": 0.02, "class_weight": "balanced"}, 3),
]


@pytest.mark.parametrize(("spec", "classes"), MODELS)
@pytest.mark.parametrize("p", [3, 300])
def test_fast_scores_are_those_of_refitting(spec, classes, p):
    table = make_table(*data(classes, p=p)).constrained(KEEP)
    model = resolve_model(spec, table.task, 0)
    name = "neg_loss" if model.has_probabilities or not classes else "accuracy"
    settings = table, model, get_metric(name, table.task), make_splits(table, 3, 0), Context()
    subsets = [(), (0,), (1, 2), tuple(range(p))]
    fast, refit = make_scorer(*settings), make_scorer(*settings, "refit")
    assert fast.name != refit.name
    np.testing.assert_allclose(fast.score(subsets), refit.score(subsets), atol=1e-6)


@pytest.mark.parametrize(
    ("spec", "classes"),
    [
        *MODELS,
        (L1, 2),
        (L1, 3),
        (linear("Lasso"), 0),
        (linear("RidgeClassifierCV"), 3),
        (linear("QuantileRegressor"), 0),
        ("boosting", 2),
        ({"name": "ridge", "preprocess": "none"}, 0),
    ],
)
def test_the_exported_model_is_the_same_and_takes_the_raw_column(spec, classes):
    X, y = data(classes)
    if "none" not in str(spec):
        X.loc[::7, "batch"] = np.nan
    fit = fitted(spec, X, y)
    ours, exported = fit.predict(fit.train), stock_pipeline(fit, [""])
    if classes:
        assert exported.predict(X).tolist() == [fit.train.task.classes[code] for code in ours.values[0]]
    else:
        np.testing.assert_allclose(exported.predict(X), ours.values[0], atol=1e-6)
    assert fit.model.has_probabilities == hasattr(exported, "predict_proba")
    if fit.model.has_probabilities:
        np.testing.assert_allclose(exported.predict_proba(X), ours.proba[0], atol=1e-6)


@pytest.mark.parametrize("spec", ["logistic", L1])
@pytest.mark.parametrize("engine", ["auto", "refit"])
def test_a_kept_column_that_separates_the_classes_gets_finite_coefficients(spec, engine):
    X, _ = data()
    y = X.batch.to_numpy() % 2
    fit = fitted(spec, X, y, engine)
    assert np.abs(fit.predictor.coef).max() < 30
    np.testing.assert_allclose(expit(fit.predict(fit.train).margin[0]), y, atol=1e-4)


def test_a_large_sparse_table_spares_keep_too(monkeypatch):
    X, y = data()
    values = X.to_numpy()
    table = make_table(values, y).constrained([3, 4])
    model = resolve_model({"name": "ridge", "alpha": 300.0}, table.task, 0)
    expected = fit_model(model, table).predict(table.matrix()).values
    lasso = fspipe.make_stage("lasso", alpha=0.1, keep=[3, 4])
    scores = lasso.fit(values, y).scores_
    monkeypatch.setattr("fspipe.data.table.DENSE_CELLS", 1)
    table = make_table(sparse.csr_array(values), y).constrained([3, 4])
    assert sparse.issparse(model.inputs(table, table))
    np.testing.assert_allclose(
        fit_model(model, table).predict(model.inputs(table, table)).values, expected, atol=1e-6
    )
    np.testing.assert_allclose(lasso.fit(sparse.csr_array(values), y).scores_[:4], scores[:4], atol=1e-6)


def test_a_penalty_that_cannot_be_lifted_is_named():
    table = make_table(*data()).constrained(KEEP)
    for spec, said in [
        ("ridge", 0),
        ("linear", 0),
        ("tree", 0),
        (linear("LassoCV"), 1),
        (linear("SGDRegressor"), 1),
    ]:
        assert len(keep_notes(resolve_model(spec, table.task, 0), table)) == said


def test_an_svm_has_no_probabilities():
    assert not fitted("svm", *data(2)).model.has_probabilities
