"""A ``_target_`` is checked before it is called."""

import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import fspipe
from fspipe.models.estimators import build_estimator
from fspipe.runtime.errors import UserError


@pytest.fixture
def calls(monkeypatch):
    """The module ``marker`` has a function and a class that are no estimators, and note each call here."""
    made = []

    class Plain:
        def __init__(self):
            made.append("class")

    module = SimpleNamespace(function=lambda: made.append("function"), Plain=Plain)
    monkeypatch.setitem(sys.modules, "marker", module)
    return made


def pipeline(*steps):
    return {"_target_": "sklearn.pipeline.Pipeline", "steps": [[f"s{at}", s] for at, s in enumerate(steps)]}


@pytest.mark.parametrize("path", ["marker.function", "marker.Plain"])
@pytest.mark.parametrize(
    "place",
    [
        lambda target: target,
        lambda target: pipeline(target, {"_target_": "sklearn.svm.SVC"}),
        lambda target: pipeline(pipeline(target)),
        lambda target: {"name": "logistic", "class_weight": target},
        lambda target: {"class_weight": target},
    ],
)
def test_what_is_no_estimator_is_never_called(calls, path, place):
    X, y = np.random.default_rng(0).normal(size=(40, 3)), np.arange(40) % 2
    model = place({"_target_": path})
    with pytest.raises(UserError, match=path):
        fspipe.evaluate(fspipe.make_stage("anova"), X, y, model=model, n_jobs=1)
    with pytest.raises(UserError, match=path):
        fspipe.make_stage("forward", model=model).fit(X, y)
    assert calls == []


def test_a_transformer_is_no_model():
    with pytest.raises(UserError, match="with fit and predict"):
        build_estimator({"_target_": "sklearn.preprocessing.StandardScaler"}, "regression")
    with pytest.raises(UserError, match="with fit and predict"):
        build_estimator(pipeline({"_target_": "sklearn.preprocessing.StandardScaler"}), "regression")


def test_transformers_selectors_splitters_and_kernels_can_be_parts():
    numbers = {"_target_": "sklearn.compose.make_column_selector", "dtype_include": "number"}
    scaling = ["scale", {"_target_": "sklearn.preprocessing.StandardScaler"}, numbers]
    search = {
        "_target_": "sklearn.model_selection.GridSearchCV",
        "estimator": {
            "_target_": "sklearn.gaussian_process.GaussianProcessRegressor",
            "kernel": {"_target_": "sklearn.gaussian_process.kernels.DotProduct"},
            "optimizer": None,
        },
        "param_grid": {"alpha": [1e-6, 1.0]},
        "cv": {"_target_": "sklearn.model_selection.KFold", "n_splits": 2},
    }
    settings = pipeline({"_target_": "sklearn.compose.ColumnTransformer", "transformers": [scaling]}, search)
    X = pd.DataFrame({"x": np.arange(20.0), "word": "a"})
    assert build_estimator(settings, "regression")[1].fit(X, 2 * X["x"]).score(X, 2 * X["x"]) > 0.999
