"""Importance as the held-out score lost when a feature is shuffled."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fspipe.core.context import Context
from fspipe.core.splits import Split
from fspipe.data.table import Table
from fspipe.metrics.metric import Metric
from fspipe.models.fitting import Predictor
from fspipe.models.shuffling import Shuffler
from fspipe.runtime.params import Count
from fspipe.runtime.ties import TIE
from fspipe.scorers.engines import fit_model
from fspipe.stages.catalog import register
from fspipe.stages.cut import Cut
from fspipe.stages.ranking import Ranking, RankingStage
from fspipe.stages.summaries import varies
from fspipe.stages.wrappers.base import ModelStage, Trial


@register("permutation")
class Permutation(ModelStage, RankingStage):
    """The mean drop in the held-out score when a feature is shuffled (Breiman 2001), for any model.

    The model is fitted once in each fold. A categorical, or a feature group, is shuffled as a whole. The
    column ``spread`` is the standard deviation of the drop over folds and repeats; it is not a standard
    error. Copies of a feature can mask each other, so group them or drop them first. By default features
    with a drop above 0 stay.

    Parameters
    ----------
    repeats
        Shuffles of each feature in each fold.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> Permutation(k=2, model="knn").fit(X, y).get_feature_names_out().tolist()
    ['bmi', 's5']
    """

    default_cut = Cut(threshold=0.0)
    suits = "Finding what one particular model relies on, in the units of your metric."
    complexity = "folds x (one fit + features x repeats predictions)"

    repeats: Count = 5

    def rank(self, table: Table, run: Context) -> Ranking:
        trial, count = self.trial(table, run), table.units.count
        folds, rng = [], run.rng("permutation")
        with run.progress.task("shuffles", len(trial.splits) * count) as advance:
            # Only as many models are held as there are threads.
            for at in range(0, len(trial.splits), run.n_jobs):
                fitted = run.map(partial(self._fit, table, trial), trial.splits[at : at + run.n_jobs])
                for shuffler, test in fitted:
                    orders = rng.permuted(np.tile(np.arange(test.n_rows), (self.repeats, 1)), axis=1)
                    folds.append(score_drops(shuffler, test, trial.metric, orders, run, advance))
        scored = [drops for drops in folds if np.isfinite(drops).all()]
        if len(scored) < len(folds):
            where = f"{len(folds) - len(scored)} of the {len(folds)} inner folds"
            trial.notes.append(
                f"The metric '{trial.metric.name}' is undefined in {where}, which do not count."
            )
        drops = np.hstack(scored or [np.zeros((count, 1))])
        scores = table.units.spread(drops.mean(axis=1), 0.0)
        return Ranking(
            scores,
            priority=np.where(varies(table) | (scores != 0), scores, -np.inf),
            columns={"spread": table.units.spread(drops.std(axis=1))},
            facts={"engine": shuffler.engine},
            notes=trial.notes,
        )

    def _fit(self, table: Table, trial: Trial, split: Split) -> tuple[Shuffler, Table]:
        train, test = table.take_rows(split[0]), table.take_rows(split[1])
        predictor = fit_model(trial.model, train, self.engine)
        if self.engine == "refit":
            predictor = Predictor(predictor.predict)
        return Shuffler(trial.model, predictor, train, test), test


def score_drops(
    shuffler: Shuffler, test: Table, metric: Metric, orders: np.ndarray, run: Context,
    advance: Callable[[int], None] = lambda steps: None,
) -> np.ndarray:  # fmt: skip
    """(n_units, n_orders): how far the score of the ``test`` rows falls when each unit is shuffled."""
    order = np.argsort(test.units.of_feature, kind="stable")
    starts = np.searchsorted(test.units.of_feature[order], np.arange(test.units.count + 1))

    def shuffled(unit: int) -> np.ndarray:
        scores = metric.score(test, shuffler.predict(order[starts[unit] : starts[unit + 1]], orders))
        advance(1)
        return scores

    baseline = metric.score(test, shuffler.baseline)
    after = np.array(run.map(shuffled, range(test.units.count)))
    # A batch is summed in another order than one model is, and that rounding must not pass for a drop.
    return np.where(np.isclose(after, baseline, rtol=TIE, atol=0.0), 0.0, baseline - after)
