"""Finding groups beside a holdout of the user's own, which must not change how the training rows are split."""

import numpy as np

from fspipe.data.table import Table
from fspipe.evaluation.grouping.find import Clues, FoundGroups, find_groups


def find_training_groups(
    table: Table, training: np.ndarray, clues: Clues
) -> tuple[FoundGroups | None, np.ndarray | None]:
    """The groups that the ``training`` rows show by themselves, and a code for every row if any rows belong together.

    A row of the holdout takes the code of a training row that it belongs with. Training rows that show no groups
    have their ``Table.rows`` as codes.
    """
    whole = find_groups(table, clues)
    if training.all() or not training.any():
        return whole, None if whole is None else whole.codes
    found = find_groups(table.take_rows(np.flatnonzero(training)), clues)
    if not (found or whole):
        return None, None
    joined = whole.codes if whole else np.arange(table.n_rows)
    own = found.codes if found else table.rows[training]
    code_of = table.store.shape[0] + np.arange(table.n_rows)
    code_of[joined[training]] = own
    codes = code_of[joined]
    codes[training] = own
    return found, codes
