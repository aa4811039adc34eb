"""Greedy selection by what a feature adds to each one already picked."""

from itertools import count

import numpy as np

from fspipe.core.context import Context
from fspipe.data.table import Table
from fspipe.stages.catalog import register
from fspipe.stages.filters.greedy import GreedyStage, Merits


@register("jmi")
class JMI(GreedyStage):
    """Joint mutual information (Yang and Moody 1999; Brown, Pocock, Zhao and Luján 2012), counted on bins.

    It first picks the feature X with the most information about the target Y, and then the one with the
    largest mean of I(X; Y | S) over the picked features S, in nats. That is the order of the summed
    I(X, S; Y). Features in keep count as picked. By default half of the features stay, and at most 20.

    Examples
    --------
    >>> import numpy as np
    >>> a, b = np.tile([[0, 0, 1, 1], [0, 1, 0, 1]], 5)
    >>> JMI(k=2).fit(np.column_stack([a, a, b]), 2 * a + b).get_support().tolist()
    [True, False, True]
    """

    suits = "A steady, model-free choice of features that complement each other."

    def merits(self, table: Table, run: Context) -> Merits:
        features, y = self.binned(table)
        picked = yield features.information(y)
        total = np.zeros(table.n_features)
        for size in count(1):
            total += features.conditional_information(y, picked)
            picked = yield total / size


@register("cmim")
class CMIM(GreedyStage):
    """Conditional mutual information maximisation (Fleuret 2004), counted on bins.

    It first picks the feature X with the most information about the target Y, and then the one whose
    smallest I(X; Y | S) over the picked features S is largest, in nats. Features in keep count as picked.
    By default half of the features stay, and at most 20.

    Examples
    --------
    >>> import numpy as np
    >>> a, b = np.tile([[0, 0, 1, 1], [0, 1, 0, 1]], 5)
    >>> CMIM(k=2).fit(np.column_stack([a, a, b]), 2 * a + b).scores_.round(3).tolist()
    [0.693, 0.0, 0.693]
    """

    suits = "Many near copies, of which one is enough: a feature that any pick explains is out."

    def merits(self, table: Table, run: Context) -> Merits:
        features, y = self.binned(table)
        picked = yield features.information(y)
        least = np.full(table.n_features, np.inf)
        while True:
            least = np.minimum(least, features.conditional_information(y, picked))
            picked = yield least
