"""Gaussian naive Bayes and linear discriminant analysis, from each fold's class moments."""

from functools import cache

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB

from fspipe.data.predictions import Predictions
from fspipe.kernels.linear.subset_fits import fold_moments
from fspipe.kernels.linear.subset_outputs import gaussian_logits
from fspipe.scorers.batch import ColumnSets
from fspipe.scorers.fast import FastScorer, anything, register_scorer
from fspipe.scorers.linear import GramScorer


@register_scorer
class NaiveBayesScorer(FastScorer):
    name = "naive_bayes"
    estimators = (GaussianNB,)
    accepts = {"var_smoothing": lambda share: share > 0}  # noqa: RUF012

    def prepare(self) -> None:
        self.means, scatters, self.log_priors = _class_moments(self)
        self.variances = scatters / np.where(self.class_sizes > 0, self.class_sizes, 1.0)[..., None]
        # The smoothing is a share of the subset's largest variance, which GaussianNB takes without weights.
        overall = fold_moments(self.X, self.members)[1] / self.members.sum(axis=1, keepdims=True)
        self.smoothing = self.model.params["var_smoothing"] * overall

    def predict(self, batch: ColumnSets) -> tuple[Predictions, np.ndarray]:
        smoothing = batch.reduce(self.smoothing.take(batch.columns, axis=1), np.maximum)
        constant = smoothing == 0
        smoothing[constant] = 1.0
        logits = gaussian_logits(
            self.tests, self.edges, batch.columns, batch.starts, self.means, self.variances, smoothing,
            self.log_priors,
        )  # fmt: skip
        if self.metric.needs_only_values:
            return Predictions(logits=logits.transpose(0, 2, 1)), constant.T
        # The estimator ranks rows by probabilities, which tie once they round to 1, so round as it does.
        proba = np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))
        return Predictions(proba=proba.transpose(0, 2, 1)), constant.T

    @staticmethod
    def subset_seconds(n_rows: int, width: int) -> float:
        return 6e-7 + n_rows * (4e-9 + 1e-10 * width)


@register_scorer
class DiscriminantScorer(GramScorer):
    name = "lda"
    estimators = (LinearDiscriminantAnalysis,)
    accepts = {"store_covariance": anything}  # noqa: RUF012

    def prepare(self) -> None:
        centres, scatters, log_priors = _class_moments(self)
        means, total = fold_moments(self.X, self.W)
        sizes, within = self.class_sizes, scatters.sum(axis=1)
        self.offsets = np.where(sizes[..., None] > 0, centres - means[:, None], 0.0)
        self.log_priors = log_priors[..., None]
        divisor = sizes.sum(axis=1) - np.count_nonzero(sizes, axis=1) * _divisor_discounts_classes()
        # The within-class scatter is found as a difference, which loses it for a column that all but separates.
        self.separates = within < 1e-4 * total
        scales = 1 / np.sqrt(np.where(self.separates | (within == 0), np.inf, within))
        between, rhs = self.offsets * np.sqrt(sizes)[..., None], self.offsets * divisor[:, None, None]
        self.set_equations(self.W, means, scales, between, rhs, 0.0, 1e-7)

    def predict(self, batch: ColumnSets) -> tuple[Predictions, np.ndarray]:
        coef, unsure = self.solve(batch)
        at_means = self.log_priors - batch.reduce(coef * self.offsets.take(batch.columns, axis=2)) / 2
        separates = batch.reduce(self.separates.take(batch.columns, axis=1), np.logical_or)
        return self.outputs(batch, coef, at_means), unsure | separates.T


def _class_moments(scorer: FastScorer) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Means and scatters, each (n_folds, n_classes, n_columns), and the log of each class's share."""
    y, sizes = scorer.table.y, scorer.class_sizes
    moments = [fold_moments(scorer.X, scorer.W * (y == c)) for c in range(sizes.shape[1])]
    means, scatters = (np.stack(part, axis=1) for part in zip(*moments, strict=True))
    with np.errstate(divide="ignore"):
        return means, scatters, np.log(sizes / sizes.sum(axis=1, keepdims=True))


@cache
def _divisor_discounts_classes() -> bool:
    """Whether this version of scikit-learn divides the scatter by rows less classes, or by rows."""
    return bool(LinearDiscriminantAnalysis().fit([[0], [2], [4], [6]], [0, 0, 1, 1]).coef_[0, 0] < 3)
