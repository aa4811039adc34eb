"""Importance as the score lost when the model is refitted without a feature."""

import numpy as np

from fspipe.core.context import Context
from fspipe.data.table import Table
from fspipe.runtime.errors import UserError
from fspipe.runtime.ties import TIE
from fspipe.search.space import toggled
from fspipe.stages.catalog import register
from fspipe.stages.cut import Cut
from fspipe.stages.ranking import Ranking, RankingStage
from fspipe.stages.summaries import varies_encoded
from fspipe.stages.wrappers.base import ModelStage, engine_facts


@register("drop_column")
class DropColumn(ModelStage, RankingStage):
    """The inner score with all features, minus the inner score of a model refitted without this one.

    A categorical, or a feature group, leaves as a whole; features in keep never leave, and score 0. The column
    ``spread`` is the standard deviation of the loss over folds. Each of two copies scores about 0, as the other
    stands in for it, so group them or drop one first. By default features with a loss above 0 stay.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> DropColumn(k=2).fit(*load_diabetes(return_X_y=True, as_frame=True)).get_feature_names_out().tolist()
    ['bmi', 'bp']
    """

    default_cut = Cut(threshold=0.0)
    suits = "Finding which features nothing else can replace."
    complexity = "features + 1 fits of nearly all features in every fold"

    def rank(self, table: Table, run: Context) -> Ranking:
        if not table.task.varies(table.y):
            return Ranking(np.zeros(table.n_features))
        (scorer, notes), units = self.scorer(table, run), table.units
        everything, chunk = tuple(range(units.count)), self.chunk(table, run, units.count)
        full, parts = scorer.score([everything])[0], []
        with run.progress.task(self.title, units.count) as advance:
            for start in range(0, units.count, chunk):
                smaller = [toggled(everything, unit) for unit in everything[start : start + chunk]]
                parts.append(scorer.score(smaller, everything))
                advance(len(smaller))
        without = np.vstack(parts)
        losses = full - without
        if not np.isfinite(losses).all():
            raise UserError(
                f"{self.title}: the metric '{scorer.metric.name}' is undefined in an inner fold. "
                "Choose another metric, or other folds."
            )
        mean = losses.mean(axis=1)
        scores = units.spread(np.where(np.abs(mean) > TIE * abs(full.mean()), mean, 0.0), 0.0)
        return Ranking(
            scores,
            priority=np.where(varies_encoded(table), scores, -np.inf),
            columns={"spread": units.spread(losses.std(axis=1))},
            facts=engine_facts(scorer) | {"evaluations": units.count + 1, "inner_score": float(full.mean())},
            notes=notes,
        )
