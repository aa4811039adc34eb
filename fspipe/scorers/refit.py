"""The scorer for any estimator: fit it again for each subset and fold."""

from collections.abc import Sequence

import numpy as np

from fspipe.scorers.base import Scorer, Subset
from fspipe.scorers.fitted import fit_estimator


class RefitScorer(Scorer):
    name = "refit"

    def score(self, subsets: Sequence[Subset], base: Subset | None = None) -> np.ndarray:
        return np.array(self.run.map(self._score_one, subsets)).reshape(len(subsets), len(self.splits))

    def _score_one(self, subset: Subset) -> list[float]:
        table = self.table.select(self.table.units.mask(subset))
        X, y, w = self.model.inputs(table, table), table.y, table.weights
        rows = getattr(X, "iloc", X)
        scores = []
        for train, test in self.splits:
            fitted = fit_estimator(
                self.model, rows[train], y[train], None if w is None else w[train], table.task
            )
            scores.append(self.metric(y[test], fitted.predict(rows[test]), None if w is None else w[test])[0])
        return scores
