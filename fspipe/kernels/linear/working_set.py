"""The loss of a linear, logistic or softmax model, and its derivatives in a working set of coefficients.

Coefficient ``j * outputs + k`` belongs to column j and output k, and the intercept is the last column.
"""

from typing import NamedTuple

import numpy as np

from fspipe.kernels.alignment import aligned
from fspipe.kernels.elementary import LARGEST, exp, log
from fspipe.kernels.inlining import in_order, part, spliced
from fspipe.kernels.linear.losses import LINEAR, LOGISTIC, SOFTMAX
from fspipe.kernels.linear.products import dot
from fspipe.kernels.linear.standard_columns import CentredColumns, combine, four_dots, line, products, squares

_ROW_BLOCK = 512


class PathData(NamedTuple):
    columns: CentredColumns
    targets: np.ndarray  # outputs x rows
    weights: np.ndarray  # of the training rows, adding up to 1; 0 for the others
    held: np.ndarray  # likewise, of the held-out rows
    family: int
    rounding: float  # a rise in the loss that may be no more than that


class PathFit(NamedTuple):
    margin: np.ndarray  # outputs x rows, as are the next three
    mean: np.ndarray
    residual: np.ndarray  # weighted
    anchor: np.ndarray  # the means at which the Hessian was taken
    loss: np.ndarray  # on the training and the held-out rows
    # Scratch space
    per_row: np.ndarray
    curved: np.ndarray
    places: np.ndarray
    amounts: np.ndarray


def new_fit(data: PathData, n_coefficients: int) -> PathFit:
    outputs, n = data.targets.shape
    margin, mean, residual, anchor = np.zeros((4, outputs, n))
    return PathFit(
        margin, mean, residual, anchor, np.zeros(2), np.empty((2, n)), aligned(4 * outputs, _ROW_BLOCK),
        np.empty((2, n_coefficients), dtype=np.int64), np.empty(n_coefficients),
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
    places, amounts, outputs = fit.places, fit.amounts, len(fit.margin)
    for k in range(outputs):
        moved = 0
        for a in range(_of_output(coefficients, k, outputs, places)):
            places[0, moved], amounts[moved] = places[0, a], changes[places[1, a]]
            moved += amounts[moved] != 0.0
        combine(data.columns, places[0, :moved], amounts, fit.margin[k])
    _evaluate(data, fit)


@part
def derive(data: PathData, fit: PathFit, coefficients: np.ndarray, second: bool, out: np.ndarray) -> None:
    """Set these coefficients' places in ``out`` to minus the gradient, or to the ``second`` derivative."""
    places, amounts, outputs, curve = fit.places, fit.amounts, len(fit.margin), fit.per_row[0]
    for k in range(outputs):
        count, mean = _of_output(coefficients, k, outputs, places), fit.mean[k]
        if second:
            for i in range(len(curve)):
                curve[i] = data.weights[i] * (1.0 if data.family == LINEAR else mean[i] * (1.0 - mean[i]))
            squares(data.columns, places[0, :count], curve, amounts)
        else:
            products(data.columns, places[0, :count], fit.residual[k], amounts)
        for a in range(count):
            out[places[0, a] * outputs + k] = amounts[a]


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
    places, amounts, values, curved = fit.places, fit.amounts, fit.per_row[0], fit.per_row[1]
    for a in range(first, len(members)):
        places[0, 0], mine = _place(members[a], len(fit.mean))
        for i in range(len(values)):
            values[i] = 0.0
        combine(data.columns, places[0, :1], data.columns.ones, values)
        for k in range(len(fit.mean)):
            _curve(data.family, values, data.weights, fit.anchor[mine], fit.anchor[k], k == mine, curved)
            count = _of_output(members[: a + 1], k, len(fit.mean), places)
            products(data.columns, places[0, :count], curved, amounts)
            for b in range(count):
                hessian[a, places[1, b]] = amounts[b]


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
                values, weights = line(dense, ones, j)[start:end], data.weights[start:end]
                for k in range(outputs):
                    out = curved[4 * k + r]
                    _curve(
                        data.family, values, weights, means[mine, start:], means[k, start:], k == mine, out
                    )
            for b in range(a + count):
                j, k = _place(members[b], outputs)
                values = line(dense, ones, j)[start:end]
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
    own, linked = 1.0 if same else 0.0, 1.0 if same or family == SOFTMAX else 0.0
    for i in range(len(values)):
        out[i] = values[i] * weights[i] * (1.0 if family == LINEAR else mine[i] * (own - linked * theirs[i]))


@in_order
def _evaluate(data: PathData, fit: PathFit) -> None:
    """Means, residuals and losses from the margins."""
    margin, mean, targets = fit.margin, fit.mean, data.targets
    outputs, n = margin.shape
    losses = fit.per_row[0]
    for i in range(n):
        losses[i] = 0.0
    if data.family == SOFTMAX:
        _softmax(margin, mean, losses, fit.per_row[1])
    for k in range(outputs):
        z, mu, y, residual = margin[k], mean[k], targets[k], fit.residual[k]
        if data.family == LINEAR:
            for i in range(n):
                mu[i], losses[i] = z[i], (y[i] - z[i]) * (y[i] - z[i]) / 2
        elif data.family == LOGISTIC:
            for i in range(n):
                small = exp(-min(abs(z[i]), LARGEST))
                mu[i] = (1.0 if z[i] > 0 else small) / (1.0 + small)
                losses[i] += log(1.0 + small) + max(z[i], 0.0)
        for i in range(n):
            residual[i] = data.weights[i] * (y[i] - mu[i])
            losses[i] -= 0.0 if data.family == LINEAR else y[i] * z[i]
    fit.loss[0], fit.loss[1] = dot(data.weights, losses), dot(data.held, losses)


@in_order
def _softmax(margin: np.ndarray, mean: np.ndarray, log_total: np.ndarray, total: np.ndarray) -> None:
    rows = range(len(total))
    for i in rows:
        log_total[i], total[i] = -np.inf, 0.0
    for k in range(len(margin)):
        for i in rows:
            log_total[i] = max(log_total[i], margin[k, i])
    for k in range(len(margin)):
        for i in rows:
            mean[k, i] = odds = exp(max(margin[k, i] - log_total[i], -LARGEST))
            total[i] += odds
    for i in rows:
        log_total[i], total[i] = log_total[i] + log(total[i]), 1.0 / total[i]
    for k in range(len(margin)):
        for i in rows:
            mean[k, i] *= total[i]
