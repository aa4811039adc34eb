"""Dropping features that the others explain."""

from typing import Annotated

import numpy as np
from pydantic import Field
from scipy.linalg import blas, cho_solve, solve_triangular

from fspipe.core.context import Context
from fspipe.data.table import Table
from fspipe.runtime.errors import listing
from fspipe.runtime.memory import require_memory
from fspipe.runtime.ties import TIE, at_least
from fspipe.stages.catalog import register
from fspipe.stages.filters.faults import without
from fspipe.stages.filters.pairs import closest, comparable, correlations, tiles
from fspipe.stages.filters.partners import PartnerStage
from fspipe.stages.selection import Selection

_EXACT = 1e10  # a greater inflation is an exact combination, up to rounding
_MANY = 2000


@register("vif")
class Vif(PartnerStage):
    """Drops the feature with the highest variance inflation factor, until none is above the threshold.

    A feature's factor is 1 / (1 - R squared) in its regression on the other kept features, with missing values
    at the mean. Exact combinations of earlier features go first; the order is ``keep``, then ``prefer``. With more
    features than rows, or over 2,000, so does any feature that the earlier ones alone inflate too much. A
    categorical with two levels counts as a number; those with more stay, and a note names them.

    Where ``prefer`` ranks the features, the lowest ranked of those above the threshold goes, not the highest factor.

    Parameters
    ----------
    threshold
        The greatest factor allowed, outside ``keep`` and feature groups.

    Examples
    --------
    >>> Vif().fit([[1, 5, 6], [2, 1, 3], [3, 4, 7], [4, 2, 6], [5, 5, 10]]).get_support().tolist()
    [True, True, False]
    """

    suits = "Linear models whose coefficients must be read, where several features add up to another."
    complexity = "rows x features x features kept, plus the cube of the features kept"

    threshold: Annotated[float, Field(ge=1)] = 10.0

    def select(self, table: Table, run: Context) -> Selection:
        merit = self.merit(table, run)
        numbers, categoricals = comparable(table, merit)
        wide = len(numbers) >= table.n_rows or len(numbers) > _MANY
        admitted, factor, inflation = _admit(table, numbers, self.threshold if wide else _EXACT, run)
        standing = np.zeros(len(admitted)) if merit is None else np.fmax(merit[admitted], -np.inf)
        inflation |= _eliminate(admitted, factor, ~table.schema.keep[admitted], standing, self.threshold)
        kept, faults = numbers[without(dict.fromkeys(inflation, ""), table).kept[numbers]], {}
        for tile in tiles(np.array(list(inflation), dtype=np.intp)):
            for j, partner, r in zip(tile.tolist(), *closest(table, tile, kept, pairwise=False), strict=True):
                cause = f"its variance inflation factor is {inflation[j]:,.1f}, above {self.threshold:g}"
                cause = "it is a linear combination of other features" if inflation[j] >= _EXACT else cause
                faults[j] = f"{cause}; the closest kept one is '{table.names[partner]}' (correlation {r:.3f})"
        selection = without(faults, table)
        if len(categoricals):
            names = listing(table.names[categoricals])
            selection.notes = [f"Categoricals with over two levels have no such factor, and stay: {names}."]
        return selection


def _admit(
    table: Table, features: np.ndarray, limit: float, run: Context
) -> tuple[np.ndarray, np.ndarray, dict[int, float]]:
    """Take in each feature that earlier ones do not inflate beyond ``limit``.

    Returns those, the Cholesky factor of their correlations, and the inflation of the rest.
    """
    admitted, factor = features[:0], np.zeros((0, 0))
    refused: dict[int, float] = {}
    with run.progress.task("vif", len(features)) as advance:
        for tile in tiles(features):
            size = len(admitted) + len(tile)
            require_memory(
                24.0 * size**2, f"The VIF of {size:,} features", "Put a filter with a k before it."
            )
            links = np.zeros((0, len(tile)))
            if len(admitted):
                links = np.vstack(
                    [correlations(table, part, tile, pairwise=False) for part in tiles(admitted)]
                )
                links = solve_triangular(factor, links, lower=True, check_finite=False)
            unexplained = correlations(table, tile, tile, pairwise=False) - links.T @ links
            limits = np.where(table.schema.keep[tile], _EXACT, min(limit, _EXACT))
            inflation, corner = _skipping_cholesky(unexplained, limits)
            taken = corner.diagonal() > 0
            refused |= dict(zip(tile[~taken].tolist(), inflation[~taken].tolist(), strict=True))
            above = np.zeros((len(admitted), taken.sum()))
            factor = np.block([[factor, above], [links.T[taken], corner[np.ix_(taken, taken)]]])
            admitted = np.append(admitted, tile[taken])
            advance(len(tile))
    return admitted, factor, refused


def _skipping_cholesky(matrix: np.ndarray, limits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's inflation by those taken before it, and a factor with zeros for the columns not taken."""
    left, factor = matrix.diagonal().copy(), np.zeros_like(matrix)
    for i in range(len(matrix)):
        if left[i] * limits[i] >= 1 - TIE:
            factor[i:, i] = (matrix[i:, i] - factor[i:, :i] @ factor[i, :i]) / np.sqrt(left[i])
            left[i + 1 :] -= factor[i + 1 :, i] ** 2
    return 1 / np.maximum(left, 0.1 / _EXACT), factor


def _eliminate(
    features: np.ndarray, factor: np.ndarray, free: np.ndarray, merit: np.ndarray, limit: float
) -> dict[int, float]:
    """The features that go, by least merit and then by most inflation, each with its inflation at the time."""
    dropped: dict[int, float] = {}
    if not len(features):
        return dropped
    inverse = np.asfortranarray(cho_solve((factor, True), np.eye(len(factor)), check_finite=False))
    while True:
        inflation = inverse.diagonal() * free
        above = inflation > limit * (1 + TIE)
        if not above.any():
            return dropped
        inflation *= above & at_least(-merit, -merit[above].min())
        worst = np.flatnonzero(at_least(inflation, inflation.max()))[-1]
        dropped[int(features[worst])], column = float(inflation[worst]), inverse[:, worst].copy()
        inverse = blas.dger(-1 / column[worst], column, column, a=inverse, overwrite_a=True)
        free[worst] = False
