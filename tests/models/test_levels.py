"""Every level of a categorical reaches the model, without a dense matrix of rows by levels."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import r2_score

import fspipe
from fspipe.core.context import Context
from fspipe.core.splits import make_splits
from fspipe.data.encoding import Encoding
from fspipe.data.ingest import make_table
from fspipe.evaluation.nested.fold import Fit
from fspipe.metrics.resolve import get_metric
from fspipe.models.importance import model_importance
from fspipe.models.model import resolve_model
from fspipe.runtime.errors import UserError
from fspipe.scorers.engines import fit_model, make_scorer
from fspipe.tracking.pipeline import stock_pipeline


def shops(levels=400, n=6000):
    rng = np.random.default_rng(0)
    shop = rng.integers(0, levels, n)
    X = pd.DataFrame(
        {"a": 1000 + rng.normal(size=n), "shop": [f"s{s}" for s in shop], "z": rng.normal(size=n)}
    )
    y = 2 * rng.normal(size=levels)[shop] + X.a + 0.3 * rng.normal(size=n)
    X.loc[::50, "z"] = X.loc[::500, "shop"] = np.nan
    return X, y.to_numpy()


@pytest.fixture
def never_dense(monkeypatch):
    transform = Encoding.transform

    def narrow(self, *args):
        assert len(self.feature) < 10
        return transform(self, *args)

    monkeypatch.setattr(Encoding, "transform", narrow)


@pytest.mark.usefixtures("never_dense")
@pytest.mark.parametrize("method", ["elastic_net", "ridge", "from_model", "prune", "rfe"])
def test_stages_and_the_model_use_every_level(method):
    X, y = shops()
    result = fspipe.evaluate(fspipe.make_stage(method, k=2), X, y, folds=3, permutations=0, n_jobs=1)
    assert result.selected == ["a", "shop"]
    assert result.score > 0.95
    assert result.features.set_index("feature")["importance"].idxmax() == "shop"


@pytest.mark.usefixtures("never_dense")
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "spec",
    [
        "ridge",
        "tree",
        {"name": "boosting", "max_iter": 40, "learning_rate": 0.3},
        {
            "_target_": "lightgbm.LGBMRegressor",
            "min_data_per_group": 5,
            "cat_smooth": 1,
            "learning_rate": 0.3,
        },
    ],
)
def test_the_model_and_its_export_know_every_level(spec):
    X, y = shops(300)
    X.loc[5990:, "shop"] = "new"
    table = make_table(X, y)
    train, test = table.take_rows(np.arange(5000)), table.take_rows(np.arange(5000, 6000))
    model = resolve_model(spec, table.task, 0)
    fit = Fit(train, np.ones(3, dtype=bool), [], model, {}, fit_model(model, train))
    ours = fit.predict(test).values[0]
    assert r2_score(test.y, ours) > (0.6 if spec == "tree" else 0.75)
    assert model_importance(model, fit.predictor, train).argmax() == 1
    np.testing.assert_allclose(stock_pipeline(fit, [""]).predict(X[5000:]), ours, atol=1e-8)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "spec",
    [{"name": "boosting", "max_iter": 20}, {"name": "lightgbm", "n_estimators": 20}],
)
def test_boosting_uses_levels_of_a_few_rows_each_and_is_not_fooled_by_them(spec, classes):
    X, y = shops(200, 1600)
    X["noise"] = np.random.default_rng(1).integers(0, 400, len(y)).astype(str)
    X["tint"] = np.where(X.z > 0, "red", "blue")
    y = np.array(["b", "c", "a"])[pd.qcut(y, classes, labels=False)]
    table = make_table(X, y, sample_weight=1 + np.arange(len(y)) % 2)
    train, test = table.take_rows(np.arange(1300)), table.take_rows(np.arange(1300, 1600))
    model = resolve_model(spec | {"class_weight": {"b": 1.2}}, table.task, 0)
    fit = Fit(train, np.ones(5, dtype=bool), [], model, {}, fit_model(model, train))
    ours = fit.predict(test)
    assert (ours.values[0] == test.y).mean() > 1 / classes + 0.3
    assert table.names[model_importance(model, fit.predictor, train).argmax()] == "shop"
    exported = stock_pipeline(fit, [""])
    np.testing.assert_allclose(exported.predict_proba(X[1300:]), ours.proba[0], atol=1e-8)
    assert exported.predict(X[1300:]).tolist() == [table.task.classes[code] for code in ours.values[0]]


@pytest.mark.parametrize("classes", [False, True])
def test_sparse_levels_give_the_dense_answer(classes, monkeypatch):
    X, y = shops()
    y = y > np.median(y) if classes else y

    def answers():
        table = make_table(X, y)
        model, splits = resolve_model(None, table.task, 0), make_splits(table, 2, 0)
        scorer = make_scorer(table, model, get_metric("neg_loss", table.task), splits, Context())
        scores = scorer.score([(0,), (0, 1, 2), (1,)], None), scorer.score([(0,), (1,)], (0, 1))
        lasso = fspipe.make_stage("elastic_net", **{"C" if classes else "alpha": 1.0 if classes else 1e-3})
        return sparse.issparse(model.inputs(table, table)), np.vstack(scores), lasso.fit(X, y).scores_

    found = answers()
    monkeypatch.setattr("fspipe.data.table._DENSE_LEVELS", 10**6)
    expected = answers()
    assert (found[0], expected[0]) == (True, False)
    np.testing.assert_allclose(found[1], expected[1], atol=2e-6)
    np.testing.assert_allclose(found[2], expected[2], rtol=1e-4, atol=1e-6)


@pytest.mark.usefixtures("never_dense")
@pytest.mark.parametrize("method", ["lasso", "elastic_net"])
def test_the_search_for_a_penalty_waits_for_thousands_of_rare_levels(method):
    assert fspipe.make_stage(method, n_jobs=1).fit(*shops(5000, 40_000)).get_support()[1]


def test_too_many_levels_are_refused_by_name(monkeypatch):
    monkeypatch.setattr("fspipe.data.encoding.MAX_LEVELS", 399)
    with pytest.raises(UserError, match="'shop' has 400 levels, and a model takes at most 399"):
        fspipe.evaluate(fspipe.make_stage("variance"), *shops(), n_jobs=1)


def test_a_model_that_needs_a_dense_matrix_is_refused_if_that_would_not_fit(monkeypatch):
    X, y = shops(2000, 20_000)
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("Memory", (), {"available": 10**9}))
    table = make_table(X, y > 1000)
    with pytest.raises(UserError, match="Each level of 'shop' is a column"):
        fit_model(resolve_model("lda", table.task, 0), table)


def test_thousands_of_kept_levels_that_separate_the_classes_need_no_large_hessian(monkeypatch):
    X, y = shops(1500, 15_000)
    asked = []
    monkeypatch.setattr("fspipe.models.penalty_path.require_memory", lambda size, *_: asked.append(size))
    stage = fspipe.make_stage("elastic_net", keep=["shop"], C=0.1, n_jobs=1).fit(X, y > 1000)
    assert stage.scores_[0] > 1
    assert max(asked, default=0) < 16 * 1500**2
