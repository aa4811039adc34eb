"""Minimum redundancy, maximum relevance."""

from itertools import count
from typing import Literal

import numpy as np

from fspipe.core.context import Context
from fspipe.data.table import Table
from fspipe.data.target import TASKS
from fspipe.runtime.errors import UserError
from fspipe.runtime.ties import at_least
from fspipe.stages.adjustment import residual_features
from fspipe.stages.catalog import register
from fspipe.stages.filters.association import FTestStage
from fspipe.stages.filters.greedy import GreedyStage, Merits
from fspipe.stages.strength import correlations_with
from fspipe.stages.summaries import varies

_FLOOR = 1e-3


@register("mrmr")
class MRMR(GreedyStage):
    """Minimum redundancy, maximum relevance (Ding and Peng 2005).

    It first picks the most relevant feature, and then the one with the best relevance set against its mean
    redundancy with those already picked. Both are measured given the features in keep. In a quotient, each redundancy
    counts as at least 0.001. By default half of the features stay, and at most 20.

    Parameters
    ----------
    variant
        fcq is the F statistic of anova over the absolute correlation, and fcd the one less the other. For
        categoricals the correlation is the correlation ratio or Cramér's V; under fcq, a feature perfectly
        correlated with a pick has merit 0. mid is the mutual information with the target less that with the
        picks, in nats, and miq their quotient. Only these two use bins, and see links of any shape.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> MRMR(k=3).fit(*load_wine(return_X_y=True, as_frame=True)).get_feature_names_out().tolist()
    ['flavanoids', 'color_intensity', 'proline']
    """

    tasks = TASKS
    suits = "Wide tables with many correlated features, where the top k of a plain ranking are all alike."

    picks_keep = False

    variant: Literal["fcq", "fcd", "mid", "miq"] = "fcq"

    @property
    def pools_levels(self) -> bool:  # type: ignore[override]
        return self._counts

    def check(self, table: Table, run: Context) -> None:
        if self.bins != "auto" and not self._counts:
            raise UserError(
                f"mrmr: the variant {self.variant} uses no bins. Remove bins, or set variant: mid."
            )
        if self._counts and table.task.name not in GreedyStage.tasks:
            raise UserError(
                f"mrmr: the variant {self.variant} is not for {table.task.name}. Set variant: fcq."
            )

    @property
    def _counts(self) -> bool:
        return self.variant in ("mid", "miq")

    def varying(self, table: Table) -> np.ndarray:
        return super().varying(table) if self._counts else varies(residual_features(table, discrete=True))

    def merits(self, table: Table, run: Context) -> Merits:
        if self._counts:
            features, y = self.binned(table)
            relevance = features.information(y)
        else:
            relevance = FTestStage().scored(table)[0].scores
            residuals = residual_features(table, discrete=True)
        merit, total = relevance, np.zeros(table.n_features)
        for size in count(1):
            picked = yield merit
            if self._counts:
                redundancy = features.information(features.codes[picked])
            else:
                redundancy = np.sqrt(correlations_with(residuals, picked).explained)
            if self.variant == "fcq":
                total[at_least(redundancy, 1.0)] = np.inf
            if self.variant in ("fcq", "miq"):
                total += np.maximum(redundancy, _FLOOR)
                merit = relevance * size / total
            else:
                total += redundancy
                merit = relevance - total / size
