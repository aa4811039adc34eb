"""What the filters share that drop features for a fault, and need no target to see it."""

from collections.abc import Mapping

import numpy as np

from fspipe.data.table import Table
from fspipe.stages.base import Stage
from fspipe.stages.selection import Selection

Faults = dict[int, str]  # feature -> why it goes


class FaultStage(Stage):
    """A filter that finds its faults in a pass or two down each column."""

    uses_target = False


def without(faults: Mapping[int, str], table: Table) -> Selection:
    """All features but the faulty ones. Those in ``keep`` stay regardless."""
    kept = np.ones(table.n_features, dtype=bool)
    kept[list(faults)] = False
    return Selection(kept | table.schema.keep, faults.__getitem__)


def precedence(table: Table) -> np.ndarray:
    """Features in the order in which they win as the partner that stays.

    First ``keep``; then members of feature groups, which may stay anyway; then by fewest missing values; then by name.
    """
    bundle = table.schema.bundle
    return np.lexsort((-table.profile.n_seen, np.bincount(bundle)[bundle] == 1, ~table.schema.keep))
