"""Taking the features in ``keep`` out of the other features and the target, to see what those add.

One regression on the kept features serves all filters. Tests correlate its residuals (see ``filters.partial``). The
other filters run unchanged on the table that ``given_keep`` returns.
"""

import numpy as np

from fspipe.data.least_squares import LeastSquares
from fspipe.data.table import Table
from fspipe.stages.summaries import empty_like, varies_encoded, with_values

_MOST_PIECES = 8
_ROWS_A_PIECE = 20


def adjusts(table: Table) -> bool:
    """Whether there is anything to adjust for."""
    return bool(table.schema.keep.any() and (table.schema.keep & varies_encoded(table)).any())


def on_keep(table: Table, rows: np.ndarray | slice = slice(None), count: int | None = None) -> LeastSquares:
    """The regression on the kept features in some rows, of which ``count`` are independent.

    A number enters as a linear spline, since a feature and a target that both curve with it would otherwise
    seem linked. Missing values are a level, or have an indicator.
    """

    def build() -> LeastSquares:
        kept, w = table.schema.keep & varies_encoded(table), table.row_weights[rows]
        coded, numeric = (np.flatnonzero(kept & (table.schema.categorical == v)) for v in (True, False))
        pieces = min(max((count or len(w)) // (_ROWS_A_PIECE * max(len(numeric), 1)), 1), _MOST_PIECES)
        ramps = [ramp for j in numeric for ramp in _spline_basis(table.column(j)[rows], w, pieces)]
        factors = [np.nan_to_num(table.column(j)[rows], nan=-1) for j in coded]
        return LeastSquares(factors, np.reshape(ramps, (len(ramps), len(w))).T, w)

    return table.memo(("on keep", count), build) if isinstance(rows, slice) else build()


def _spline_basis(x: np.ndarray, w: np.ndarray, pieces: int) -> list[np.ndarray]:
    """Ramps between quantiles, which add up to the straight line."""
    seen = ~np.isnan(x)
    if not seen.any():
        return []
    values, codes = np.unique(x[seen], return_inverse=True)
    reached = np.bincount(codes, w[seen]).cumsum() / w[seen].sum()
    inner = values[np.searchsorted(reached, np.arange(1, pieces) / pieces - 1e-9)]
    knots = np.unique([values[0], *inner, values[-1]])
    ramps = [np.clip((x - low) / step, 0, 1) for low, step in zip(knots[:-1], np.diff(knots), strict=True)]
    return [np.nan_to_num(ramp) for ramp in ramps] + ([] if seen.all() else [1.0 - seen])


def residual_features(table: Table, discrete: bool = False) -> Table:
    """The table with residuals in place of numbers, unless it is too large to hold densely.

    Numbers that are mostly at their lowest or highest value, such as flags, are replaced only if ``discrete``.
    """
    if not adjusts(table) or table.is_sparse:
        return table
    replaced = ~table.schema.keep & ~table.schema.categorical
    if not discrete:
        replaced &= table.profile.n_between > table.profile.n_seen / 2

    def build() -> Table:
        values = empty_like(table)
        for part, block in table.blocks():
            values[:, part] = block
            values[:, part][:, replaced[part]] = on_keep(table).residuals(block[:, replaced[part]])
        return with_values(table, values)

    if not replaced.any():
        return table
    return table.memo(("residuals", replaced.tobytes()), build).changed(y=table.y)


def given_keep(table: Table) -> tuple[Table, Table]:
    """Tables in which the kept features say nothing about the target: one for the values, one for the rest.

    The first has the user's weights, so its memo lasts from one target to the next. The second has the target
    and the weights to score with: a numeric target is replaced by its residuals, and classes are balanced.
    """
    if not adjusts(table):
        return table, table
    features = residual_features(table)
    return features, features.changed(**table.task.given(table.y, on_keep(table)))
