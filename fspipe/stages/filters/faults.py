"""What the filters share that drop features for a fault, and need no target to see it."""

from collections.abc import Mapping

import numpy as np

from fspipe.core.table import Table
from fspipe.stages.filters.summaries import profile
from fspipe.stages.selection import Selection

Faults = dict[int, str]  # feature -> why it goes


def without(faults: Mapping[int, str], table: Table) -> Selection:
    """All features but the faulty ones. Those in ``keep`` stay regardless."""
    kept = np.ones(table.n_features, dtype=bool)
    kept[list(faults)] = False
    return Selection(kept | table.schema.keep, faults.__getitem__)


def precedence(table: Table) -> np.ndarray:
    """Features in the order in which they win as the partner that stays.

    First ``keep``; then members of feature groups, which may stay anyway; then by fewest gaps; then by name.
    """
    bundle = table.schema.bundle
    return np.lexsort((-profile(table).n_seen, np.bincount(bundle)[bundle] == 1, ~table.schema.keep))
