"""Installing this package makes `median_gap`, `random_search`, `extra_trees` and `top_decile_lift` available."""

from collections.abc import Generator

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier

import fspipe


@fspipe.register("median_gap")
class MedianGap(fspipe.RankingStage):
    """How far apart the classes' quantiles lie, in standard deviations.

    Parameters
    ----------
    quantile
        The quantile to compare; 0.5 is the median.
    """

    tasks = ("classification",)
    suits = "Ranking skewed features by a shift between classes."

    quantile: float = 0.5

    def rank(self, table: fspipe.Table, run: fspipe.Context) -> np.ndarray:
        X = table.matrix()  # imputed, one-hot coded and standardised
        weights = np.ones(table.n_rows) if table.weights is None else table.weights
        centres = [
            np.quantile(X[rows], self.quantile, axis=0, weights=weights[rows], method="inverted_cdf")
            for rows in (table.y == label for label in np.unique(table.y))
        ]
        return table.encoding.per_feature(np.ptp(centres, axis=0), np.maximum)


@fspipe.register("random_search")
class RandomSearch(fspipe.SearchStage):
    """Score random subsets until the budget is spent."""

    suits = "A yardstick for cleverer searches."

    max_evaluations: int = 200

    def search(self, space, rng: np.random.Generator) -> Generator:
        while True:
            yield space.random(rng, 20)


@fspipe.register_model("extra_trees", preprocess="minimal")
class ExtraTrees(ExtraTreesClassifier):
    """Extremely randomised trees, under a short name."""


@fspipe.register_metric("top_decile_lift", tasks=("classification",))
def top_decile_lift(y_true: np.ndarray, y_score: np.ndarray, pos_label: object) -> float:
    """How many times commoner the positive class is in the tenth of the rows with the highest scores."""
    positive = y_true == pos_label
    return positive[y_score >= np.quantile(y_score, 0.9)].mean() / positive.mean()
