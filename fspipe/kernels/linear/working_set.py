"""A linear model's loss, and its derivatives in a working set of coefficients.

Coefficient ``j * outputs + k`` belongs to column j and output k, and the intercept is the last column.
"""

from typing import NamedTuple

import numpy as np

from fspipe.kernels.alignment import aligned
from fspipe.kernels.inlining import part, spliced
from fspipe.kernels.linear.losses import RATES, curvature, row_losses
from fspipe.kernels.linear.products import dot
from fspipe.kernels.linear.risk_sets import NO_RISK_SETS, RiskSets, partial_loss
from fspipe.kernels.linear.standard_columns import (
    CentredColumns,
    column_of,
    combine,
    four_dots,
    products,
    squares,
)

_ROW_BLOCK = 512


class PathData(NamedTuple):
    columns: CentredColumns
    targets: np.ndarray  # (n_outputs, n_rows)
    weights: np.ndarray  # of the training rows, adding up to 1; 0 for the others
    held: np.ndarray  # likewise, of the held-out rows
    family: int
    rounding: float  # a rise in the loss that may be no more than that
    sets: RiskSets = NO_RISK_SETS  # for the family RATES, of the training rows, per unit of weight
    held_sets: RiskSets = NO_RISK_SETS


class PathFit(NamedTuple):
    margin: np.ndarray  # (n_outputs, n_rows), as are the next three
    mean: np.ndarray
    residual: np.ndarray  # weighted
    anchor: np.ndarray  # the means at which the Hessian was taken
    loss: np.ndarray  # on the training and the held-out rows
    # Scratch space
    per_row: np.ndarray
    curved: np.ndarray
    places: np.ndarray
    numbers: np.ndarray
    per_term: np.ndarray


def new_fit(data: PathData, n_coefficients: int) -> PathFit:
    outputs, n = data.targets.shape
    margin, mean, residual, anchor = np.zeros((4, outputs, n))
    return PathFit(
        margin, mean, residual, anchor, np.zeros(2), np.empty((2, n)), aligned(4 * outputs, _ROW_BLOCK),
        np.empty((2, n_coefficients), dtype=np.int64), np.empty(n_coefficients),
        np.empty(max(len(data.sets.ends), len(data.held_sets.ends))),
    )  # fmt: skip


@part
def _place(coefficient: int, outputs: int) -> tuple[int, int]:
    """A coefficient's column and output."""
    column = int(coefficient / outputs) if outputs > 1 else coefficient  # much faster than dividing integers
    return column, coefficient - column * outputs


@part
def _of_output(coefficients: np.ndarray, k: int, outputs: int, places: np.ndarray) -> int:
    """Count the coefficients of output k. ``places`` gets their columns, and their places in the list."""
    count = 0
    for a in range(len(coefficients)):
        j, mine = _place(coefficients[a], outputs)
        places[0, count], places[1, count] = j, a
        count += mine == k
    return count


@part
def shift(data: PathData, fit: PathFit, coefficients: np.ndarray, changes: np.ndarray) -> None:
    """Bring the fit up to date with these changes of the coefficients."""
    places, numbers, outputs = fit.places, fit.numbers, len(fit.margin)
    for k in range(outputs):
        moved = 0
        for a in range(_of_output(coefficients, k, outputs, places)):
            places[0, moved], numbers[moved] = places[0, a], changes[places[1, a]]
            moved += numbers[moved] != 0.0
        combine(data.columns, places[0, :moved], numbers, fit.margin[k])
    losses = fit.per_row[0]
    if data.family == RATES:
        for which in (1, 0):  # the training rows come last, and leave their means
            sets = data.held_sets if which else data.sets
            fit.loss[which] = partial_loss(sets, fit.margin[0], fit.mean[0], losses, fit.per_term)
    else:
        row_losses(data.family, fit.margin, data.targets, fit.mean, losses, fit.per_row[1])
        fit.loss[0], fit.loss[1] = dot(data.weights, losses), dot(data.held, losses)
    for k in range(outputs):
        for i in range(len(losses)):
            fit.residual[k, i] = data.weights[i] * (data.targets[k, i] - fit.mean[k, i])


@part
def derive(data: PathData, fit: PathFit, coefficients: np.ndarray, second: bool, out: np.ndarray) -> None:
    """Set these coefficients' places in ``out`` to minus the gradient, or to the ``second`` derivative."""
    places, numbers, outputs, curve = fit.places, fit.numbers, len(fit.margin), fit.per_row[0]
    for k in range(outputs):
        count, mean = _of_output(coefficients, k, outputs, places), fit.mean[k]
        if second:
            for i in range(len(curve)):
                curve[i] = data.weights[i] * curvature(data.family, mean[i], mean[i], True)
            squares(data.columns, places[0, :count], curve, numbers)
        else:
            products(data.columns, places[0, :count], fit.residual[k], numbers)
        for a in range(count):
            out[places[0, a] * outputs + k] = numbers[a]


@spliced
def cover(data: PathData, fit: PathFit, members: np.ndarray, first: int, hessian: np.ndarray) -> None:
    """Give the Hessian a row for each member from ``first`` on."""
    for k in range(len(fit.mean) if first == 0 else 0):
        for i in range(len(data.weights)):
            fit.anchor[k, i] = fit.mean[k, i]
    if len(data.columns.starts):
        _sparse_rows(data, fit, members, first, hessian)
    else:
        _dense_rows(data, fit, members, first, hessian)
    for a in range(first, len(members)):
        for b in range(a):
            hessian[b, a] = hessian[a, b]


@part
def _sparse_rows(data: PathData, fit: PathFit, members: np.ndarray, first: int, hessian: np.ndarray) -> None:
    places, numbers, values, curved = fit.places, fit.numbers, fit.per_row[0], fit.per_row[1]
    for a in range(first, len(members)):
        places[0, 0], mine = _place(members[a], len(fit.mean))
        for i in range(len(values)):
            values[i] = 0.0
        combine(data.columns, places[0, :1], data.columns.ones, values)
        for k in range(len(fit.mean)):
            _curve(data.family, values, data.weights, fit.anchor[mine], fit.anchor[k], k == mine, curved)
            count = _of_output(members[: a + 1], k, len(fit.mean), places)
            products(data.columns, places[0, :count], curved, numbers)
            for b in range(count):
                hessian[a, places[1, b]] = numbers[b]


@part
def _dense_rows(data: PathData, fit: PathFit, members: np.ndarray, first: int, hessian: np.ndarray) -> None:
    """Four members and a block of rows at a time, to stay in cache."""
    dense, ones, curved, means = data.columns.dense, data.columns.ones, fit.curved, fit.anchor
    outputs, n = means.shape
    for start in range(0, n, _ROW_BLOCK):
        end = min(start + _ROW_BLOCK, n)
        for a in range(first, len(members), 4):
            count = min(4, len(members) - a)
            for r in range(count):
                j, mine = _place(members[a + r], outputs)
                values, weights = column_of(dense, ones, j)[start:end], data.weights[start:end]
                for k in range(outputs):
                    out = curved[4 * k + r]
                    _curve(
                        data.family, values, weights, means[mine, start:], means[k, start:], k == mine, out
                    )
            for b in range(a + count):
                j, k = _place(members[b], outputs)
                values = column_of(dense, ones, j)[start:end]
                found = four_dots(
                    values, curved[4 * k], curved[4 * k + 1], curved[4 * k + 2], curved[4 * k + 3]
                )
                for r in range(count):
                    hessian[a + r, b] = found[r] + (hessian[a + r, b] if start else 0.0)


@part
def _curve(
    family: int, values: np.ndarray, weights: np.ndarray, mine: np.ndarray, theirs: np.ndarray, same: bool,
    out: np.ndarray,
) -> None:  # fmt: skip
    """A column times the loss's second derivative in two outputs, which have these means."""
    for i in range(len(values)):
        out[i] = values[i] * weights[i] * curvature(family, mine[i], theirs[i], same)
