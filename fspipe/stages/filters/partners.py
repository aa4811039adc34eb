"""The base of filters that keep one of several features that say the same."""

from typing import Literal

import numpy as np

from fspipe.core.context import Context
from fspipe.data.table import Table
from fspipe.data.target import TASKS
from fspipe.stages.base import Stage
from fspipe.stages.filters.association import FTestStage


class PartnerStage(Stage):
    """A subclass drops the partner with less ``merit``.

    Parameters
    ----------
    prefer
        Which partner stays. auto is the one ranked higher by the latest stage that scored the features against
        the target, or as blind if none has. target is the one that anova ranks higher; the stage then counts as
        using the target. blind ignores all scores, and settles ties by fewest missing values and then by name.
    """

    tasks = TASKS
    passes = 10

    prefer: Literal["auto", "target", "blind"] = "auto"

    @property
    def uses_target(self) -> bool:  # type: ignore[override]
        return self.prefer == "target"

    @property
    def uses_merit(self) -> bool:
        return self.prefer == "auto"

    def merit(self, table: Table, run: Context) -> np.ndarray | None:
        """Per feature: how much it deserves to stay, if anything tells."""
        if self.uses_target:
            return FTestStage().scored(table)[0].priority
        return table.merit if self.uses_merit else None
