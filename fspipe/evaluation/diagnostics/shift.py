"""Selected features whose distribution differs between the training rows and a holdout."""

from dataclasses import replace

import numpy as np

from fspipe.core.context import Context
from fspipe.data.table import Table
from fspipe.evaluation.outcome import Finding, finding
from fspipe.runtime.errors import listing
from fspipe.runtime.ties import best_first
from fspipe.stages.filters.drift import Drift
from fspipe.stages.selection import Selection

_MOST_CELLS, _FEWEST_ROWS, _MOST_ROWS = 2**22, 500, 50_000  # of each side
_FEWEST_BINS, _MOST_BINS, _ROWS_A_BIN = 2, 10, 10
_FALSE_ALARMS = 0.005  # the chance of a finding, over all the features, where nothing has shifted


def shifts(train: Table, holdout: Table, run: Context, where: str = "the holdout") -> list[Finding]:
    """A finding if features have a large population stability index, and one that chance does not explain."""
    if not train.n_features:
        return []
    found = compare_rows(train, holdout, run)
    shifted, index = ~found.kept, found.columns["psi"]
    if shifted.any() and holdout.groups is not None:  # a few groups can differ from the rest by chance
        shifted &= ~compare_rows(_one_row_a_group(train, run), _one_row_a_group(holdout, run), run).kept
    if not shifted.any():
        return []
    order = [j for j in best_first(index) if shifted[j]]
    message = (
        f"Selected features are distributed differently in {where} than in the training rows. The population "
        f"stability index, of which {Drift().threshold:g} is a large one, is "
        + listing([f"{index[j]:.2f} for '{train.names[j]}'" for j in order], 5)
        + ". Check that they are measured and coded alike, or drop them."
    )
    return [finding("shift", message, train.names[order])]


def compare_rows(train: Table, holdout: Table, run: Context, bins: int | None = None) -> Selection:
    """The drift stage's verdict on two views of one table, with the holdout as the late rows."""
    most = int(np.clip(_MOST_CELLS // train.n_features, _FEWEST_ROWS, _MOST_ROWS))
    sides = [
        side.take_rows(np.sort(run.rng("shift").permutation(side.n_rows)[:most])) for side in (train, holdout)
    ]
    rows, y, weights = (
        np.concatenate([getattr(side, name) for side in sides]) for name in ("rows", "y", "row_weights")
    )
    late = np.repeat([0.0, 1.0], [side.n_rows for side in sides])
    apart = replace(train.schema, keep=np.zeros(train.n_features, dtype=bool), bundle=train.schema.position)
    joined = train.changed(rows=rows, y=y, weights=weights, time=late, groups=None, schema=apart)
    fewest = min(side.n_rows for side in sides)
    bins = bins or int(np.clip(fewest // _ROWS_A_BIN, _FEWEST_BINS, _MOST_BINS))
    return Drift(bins=bins, chance=_FALSE_ALARMS / train.n_features).select(joined, run)


def _one_row_a_group(table: Table, run: Context) -> Table:
    if table.groups is None:
        return table
    order = run.rng("shift").permutation(table.n_rows)
    return table.take_rows(order[np.unique(table.groups[order], return_index=True)[1]])
