"""The fast correlation-based filter."""

import numpy as np

from fspipe.core.context import Context
from fspipe.data.table import Table
from fspipe.runtime.params import Count, Share
from fspipe.runtime.ties import at_least, best_first
from fspipe.stages.catalog import register
from fspipe.stages.cut import Cut
from fspipe.stages.filters.discrete import BinningStage
from fspipe.stages.selection import Selection


@register("fcbf")
class FCBF(BinningStage):
    """The fast correlation-based filter (Yu and Liu 2003), counted on bins.

    Features are taken in order of their symmetrical uncertainty with the target, which is their score. Each
    one taken removes those that have at least as much with it as with the target, so the method decides how
    many stay. All is measured given the features in keep. A feature group is taken whole if any member remains.

    Parameters
    ----------
    threshold
        Only features whose score reaches this are considered; 0 means those above 0.
    max_k
        Stop after this many.

    Examples
    --------
    >>> import numpy as np
    >>> a, b = np.tile([[0, 0, 1, 1], [0, 1, 0, 1]], 5)
    >>> FCBF().fit(np.column_stack([a, a, b]), 2 * a + b).get_support().tolist()
    [True, False, True]
    """

    suits = "Cutting thousands of features to a few that do not overlap, without choosing a k."
    complexity = "features kept x rows x features"

    threshold: Share = 0.0
    max_k: Count | None = None

    def select(self, table: Table, run: Context) -> Selection:
        (features, y), units = self.binned(table), table.units
        scores = features.uncertainty(y)
        relevant = Cut(threshold=self.threshold).reaches(scores)
        queue = best_first(scores)
        queue, joining = queue[(relevant & ~table.schema.keep)[queue]], queue[:0]
        taken: list[int] = []
        covered_by = np.full(table.n_features, -1)
        with run.progress.task(self.title, len(queue)) as advance:
            while len(queue) and len(taken) != self.max_k:
                for feature in joining:
                    covered = at_least(features.uncertainty(features.codes[feature], queue), scores[queue])
                    covered_by[queue[covered]], queue = feature, queue[~covered]
                    advance(int(covered.sum()))
                if len(queue):
                    taken.append(units.of_feature[queue[0]])
                    members = units.of_feature == taken[-1]
                    joining, queue = np.flatnonzero(members), queue[~members[queue]]
                    advance(int(members.sum()))

        def reason(j: int) -> str:
            if covered_by[j] >= 0:
                return f"it says at least as much about '{table.names[covered_by[j]]}' as about the target"
            if relevant[j]:
                return f"max_k is {self.max_k:,}, and that many score higher"
            return f"score {scores[j]:.4g} is " + (
                f"below {self.threshold:g}" if self.threshold else "not above 0"
            )

        return Selection(units.mask(taken), reason, scores)

    def most_kept(self, n_features: int) -> int:
        return min(n_features, self.max_k or 50)
