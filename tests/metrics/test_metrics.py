"""Batched metrics against scikit-learn's scorers."""

import warnings

import numpy as np
import pytest
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from fspipe.data.predictions import Predictions
from fspipe.data.target import Classification, Regression
from fspipe.metrics.formulas import FOLD_FORMULAS, FORMULAS
from fspipe.metrics.resolve import get_metric
from fspipe.runtime.errors import UserError

TASKS = {
    0: Regression(),
    2: Classification(("a", "b")),
    3: Classification(("a", "b", "c")),
}
FALLBACKS = ["neg_median_absolute_error", "explained_variance", "jaccard", "jaccard_macro", "f1_micro"]
FALLBACKS += ["roc_auc_ovr_weighted"]


def applies(name, task):
    try:
        return bool(get_metric(name, task))
    except UserError:
        return False


CASES = [(n, c) for n in [*FOLD_FORMULAS, *FORMULAS, *FALLBACKS] for c in TASKS if applies(n, TASKS[c])]


class Amounts(RegressorMixin, BaseEstimator):
    def predict(self, X):
        return X


class Classes(ClassifierMixin, BaseEstimator):
    def predict(self, X):
        return X.argmax(axis=1)

    def predict_proba(self, X):
        return X


def reference(name, classes, y, outputs, weights):
    if name == "gini":
        return 2 * np.array(reference("roc_auc", classes, y, outputs, weights)) - 1
    estimator = Classes() if classes else Amounts()
    estimator.classes_ = np.arange(classes)
    with warnings.catch_warnings(action="ignore"):
        return [metrics.get_scorer(name)(estimator, one, y, sample_weight=weights) for one in outputs]


def sample(classes, n=60):
    """Three models: continuous, heavily tied with some certainties, and constant."""
    rng = np.random.default_rng(classes)
    if not classes:
        y = rng.normal(size=n)
        return y, np.stack([y + rng.normal(size=n), y.round(), np.zeros(n)]), rng.uniform(0.1, 3, n)
    shares = np.arange(1, classes + 1) / np.arange(1, classes + 1).sum()
    proba = [rng.dirichlet(shares * 4, n), rng.multinomial(4, shares, n) / 4, np.tile(shares, (n, 1))]
    return rng.choice(classes, n, p=shares), np.stack(proba), rng.uniform(0.1, 3, n)


def predictions(outputs):
    return Predictions(proba=outputs) if outputs.ndim == 3 else Predictions(values=outputs)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("name", "classes"), CASES)
def test_as_scikit_learn_alone_and_over_folds(name, classes, weighted):
    y, outputs, weights = sample(classes)
    metric, weights = get_metric(name, TASKS[classes]), weights if weighted else None
    by_fold = metric.on_folds(y, weights, np.array([0, 35, 60]))(predictions(outputs))
    for f, rows in enumerate([slice(0, 35), slice(35, 60)]):
        w = weights[rows] if weighted else None
        expected = reference(name, classes, y[rows], outputs[:, rows], w)
        np.testing.assert_allclose(by_fold[:, f], expected, atol=1e-12)
        np.testing.assert_allclose(metric(y[rows], predictions(outputs[:, rows]), w), expected, atol=1e-12)


@pytest.mark.parametrize("name", [*TASKS[2].usual_metrics, "neg_brier_score"])
def test_margins_logits_and_probabilities_agree(name):
    y, outputs, weights = sample(2)
    metric, logits = get_metric(name, TASKS[2]), np.log(outputs[::2])
    expected = metric(y, Predictions(proba=outputs[::2]), weights)
    for predicted in (Predictions(logits=logits), Predictions(margin=logits[..., 1] - logits[..., 0])):
        np.testing.assert_allclose(metric(y, predicted, weights), expected)


@pytest.mark.parametrize("name", ["f1", "precision", "recall", "average_precision", "jaccard", "roc_auc"])
def test_the_positive_class_may_be_the_first(name):
    y, outputs, weights = sample(2)
    outputs = outputs[::2]  # an even vote goes to the first class, whichever is positive
    ours = get_metric(name, Classification(("a", "b"), 0))(y, predictions(outputs), weights)
    np.testing.assert_allclose(ours, reference(name, 2, 1 - y, outputs[..., ::-1], weights))


@pytest.mark.parametrize("name", ["balanced_accuracy", "f1_macro", "recall_weighted", "matthews_corrcoef"])
def test_a_class_absent_from_the_rows(name):
    y, outputs, weights = sample(3)
    y = np.where(y == 1, 0, y)
    ours = get_metric(name, TASKS[3])(y, predictions(outputs), weights)
    np.testing.assert_allclose(ours, reference(name, 3, y, outputs, weights), atol=1e-12)


def test_degenerate_targets():
    constant = np.full(7, 0.1)
    r2 = get_metric("r2", TASKS[0])(constant, Predictions(values=np.stack([constant, constant + 1])))
    assert r2.tolist() == [1.0, 0.0]
    one_class = get_metric("roc_auc", TASKS[2])(np.ones(4, dtype=int), Predictions(margin=np.eye(4)))
    assert np.isnan(one_class).all()


def test_metrics_that_cannot_serve_are_refused():
    with pytest.raises(UserError, match="Did you mean 'roc_auc'"):
        get_metric("rocauc", TASKS[2])
    with pytest.raises(UserError, match="does not apply to regression"):
        get_metric("accuracy", TASKS[0])
    with pytest.raises(UserError, match="Use f1_macro"):
        get_metric("f1", TASKS[3])
    y, outputs, _ = sample(0)
    with pytest.raises(UserError, match="cannot be computed here"):
        get_metric("neg_mean_poisson_deviance", TASKS[0])(y, predictions(outputs))
