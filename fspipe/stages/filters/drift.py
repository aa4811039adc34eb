"""Dropping features whose distribution moves over time."""

from typing import Annotated

import numpy as np
from pydantic import Field
from scipy.special import chdtri

from fspipe.core.context import Context
from fspipe.data.table import Table
from fspipe.kernels.statistics.counting import cross_tables
from fspipe.runtime.params import Fraction, NonNegative
from fspipe.stages.catalog import register
from fspipe.stages.filters.discrete import BlindBinningStage, binned_features
from fspipe.stages.filters.faults import without
from fspipe.stages.selection import Selection
from fspipe.stages.summaries import effective_size


@register("drift")
class Drift(BlindBinningStage):
    """Drops features with a high population stability index between the early and the late rows.

    The index is the sum over bins of (late share - early share) x ln(late share / early share). A bin that is
    empty on one side counts as half a row there. Rows are in order of the time column or, without one, as
    they stand in the table.

    Parameters
    ----------
    threshold
        Drop features whose index is above this. By custom, 0.1 is a moderate shift and 0.25 a large one.
    split
        The share of the rows that count as early. Equal times stay together.
    chance
        Few rows give a high index by chance, so it must also be one that steady, independent rows would
        reach this rarely. 1 lets the threshold decide alone.

    Examples
    --------
    >>> day = np.arange(200)
    >>> Drift().fit(np.column_stack([day % 7, day**2]), time=day).get_support().tolist()
    [True, False]
    """

    uses_target = False
    suits = "Data in time, where a feature that has moved will mislead the model on new rows."
    complexity = "rows x log(rows) x features"

    threshold: NonNegative = 0.25
    split: Annotated[float, Field(gt=0, lt=1)] = 0.5
    chance: Fraction = 0.001

    def select(self, table: Table, run: Context) -> Selection:
        late = self._late(table)
        if not late.any():
            return Selection(without({}, table).kept, notes=["All rows have one time, so nothing can drift."])
        binned, w = binned_features(table, self.n_bins(table)), table.row_weights
        sums = np.bincount(late, w)
        shares = cross_tables(binned.codes, binned.sizes, late, binned.shares) * (w.sum() / sums)
        used = shares.any(axis=2, keepdims=True)
        shares = np.where(shares > 0, shares, np.where(used, 0.5 / np.maximum(sums, np.bincount(late)), 1.0))
        index = (np.diff(shares) * np.diff(np.log(shares))).sum(axis=(1, 2))
        # Without drift, the index is a chi-squared variable times the sum of 1 / Kish's size of each side.
        noise = chdtri(np.maximum(binned.sizes - 1, 1), self.chance)
        noise *= sum(1 / effective_size(w[late == side]) for side in (0, 1))
        faults = {
            j: f"its population stability index between early and late rows is {index[j]:.3g}, "
            f"above {self.threshold:g}"
            for j in np.flatnonzero(index > np.maximum(noise, max(self.threshold, 1e-12))).tolist()
        }
        selection = without(faults, table)
        selection.columns = {"psi": index}
        selection.notes = _notes(table, index > self.threshold, index <= noise)
        return selection

    def _late(self, table: Table) -> np.ndarray:
        """1 for the rows after the change of time that is nearest to the split, by weight."""
        moment = np.unique(table.rows if table.time is None else table.time, return_inverse=True)[1]
        reached = np.bincount(moment, table.row_weights).cumsum()
        if len(reached) < 2:
            return moment
        return (moment > np.abs(reached[:-1] / reached[-1] - self.split).round(9).argmin()).astype(np.intp)


def _notes(table: Table, high: np.ndarray, by_chance: np.ndarray) -> list[str]:
    notes = ["There is no data.time, so the order of the rows stands for time."] if table.time is None else []
    spared = np.count_nonzero(high & by_chance)
    if spared:
        notes.append(f"{spared:,} above the threshold stayed, as so few rows give such an index by chance.")
    return notes
