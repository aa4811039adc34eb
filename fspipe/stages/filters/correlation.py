"""Dropping features that nearly copy another."""

from typing import Literal

import numpy as np

from fspipe.core.context import Context
from fspipe.data.table import Table
from fspipe.data.target_coding import MAX_CLASSES
from fspipe.runtime.params import Fraction
from fspipe.runtime.ties import TIE
from fspipe.stages.catalog import register
from fspipe.stages.filters.faults import Faults, without
from fspipe.stages.filters.pairs import SHARED_ROWS, closest, comparable, correlations, tiles
from fspipe.stages.filters.partners import PartnerStage
from fspipe.stages.selection import Selection
from fspipe.stages.strength import measure
from fspipe.stages.summaries import ranked


@register("correlation")
class Correlation(PartnerStage):
    """Drops each feature that correlates too strongly with one already kept, so that no kept pair does.

    Features take their turn with ``keep`` first, and then as ``prefer`` says. A pair is judged on the rows
    that it shares, if there are 10 or half of the table. A categorical with two levels counts as a number.
    Those with 3 to 1,000 levels are compared with each other by Cramer's V, scaled for the one with more levels
    so that a coarse one never displaces a finer one. Only ``keep`` and feature groups can hold a close pair.

    Parameters
    ----------
    threshold
        The greatest absolute correlation allowed between kept features.
    measure
        pearson, or spearman to correlate each feature's ranks.

    Examples
    --------
    >>> Correlation().fit([[1, 8, 5], [2, 6, 1], [3, 4, 4], [4, 1, 2]]).reasons_
    {'x1': "its correlation with 'x0' is -0.994, beyond 0.9"}
    """

    suits = "Thinning out near copies before a search or a linear model."
    complexity = "rows x features x features kept"

    threshold: Fraction = 0.9
    measure: Literal["pearson", "spearman"] = "pearson"

    def select(self, table: Table, run: Context) -> Selection:
        numbers, categoricals = comparable(table, self.merit(table, run))
        values = ranked(table) if self.measure == "spearman" else table
        kept, faults = numbers[:0], self._among_categoricals(table, categoricals)
        with run.progress.task("correlation", len(numbers)) as advance:
            for tile in tiles(numbers):
                faults |= self._in_tile(values, tile, kept)
                kept = np.append(kept, tile[without(faults, table).kept[tile]])
                advance(len(tile))
        return without(faults, table)

    def _in_tile(self, table: Table, tile: np.ndarray, kept: np.ndarray) -> Faults:
        limit = self.threshold * (1 + TIE)
        partner, best = closest(table, tile, kept, pairwise=True)
        r, free = correlations(table, tile, tile, pairwise=True), ~table.schema.keep[tile]
        close = np.triu(np.abs(r) > limit, 1)
        for i in np.flatnonzero(close.any(axis=1)):
            if abs(best[i]) <= limit or not free[i]:
                closer = close[i] & (np.abs(r[i]) > np.abs(best) * (1 + TIE))
                partner[closer], best[closer] = tile[i], r[i, closer]
        return {
            int(tile[i]): f"its correlation with '{table.names[partner[i]]}' is {best[i]:.3f}, "
            f"beyond {self.threshold:g}"
            for i in np.flatnonzero((np.abs(best) > limit) & free)
        }

    def _among_categoricals(self, table: Table, features: np.ndarray) -> Faults:
        faults: Faults = {}
        waiting = np.zeros(table.n_features, dtype=bool)
        waiting[features] = table.profile.high[features] < MAX_CLASSES
        for j in features[waiting[features]].tolist():
            waiting[j] = False
            if j in faults or not waiting.any():
                continue
            others, v = np.flatnonzero(waiting), _cramers_v(table, j, waiting)
            for i in np.flatnonzero((v > self.threshold * (1 + TIE)) & ~table.schema.keep[others]):
                faults[others[i]] = (
                    f"its Cramer's V with '{table.names[j]}' is {v[i]:.3f}, beyond {self.threshold:g}"
                )
                waiting[others[i]] = False
        return faults


def _cramers_v(table: Table, feature: int, others: np.ndarray) -> np.ndarray:
    codes = table.column(feature)
    rows = np.flatnonzero(~np.isnan(codes))
    shared, levels = table.select(others).take_rows(rows), codes[rows].astype(np.intp)
    found = measure(shared, (levels, levels.max() + 1))
    v = np.sqrt(found.strength / np.maximum(np.maximum(found.feature_df, found.target_df), 1.0))
    return v * (shared.profile.n_seen >= min(SHARED_ROWS, table.n_rows / 2))
