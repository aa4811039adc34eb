"""Products with chosen columns of a centred matrix that is held dense or sparse."""

from typing import NamedTuple

import numpy as np

from fspipe.kernels.inlining import inlined, part, spliced
from fspipe.kernels.linear.products import add_scaled, dot


class CentredColumns(NamedTuple):
    """Either ``dense`` or the last four fields are empty. One column past the last is the intercept's."""

    dense: np.ndarray  # (n_columns, n_rows)
    ones: np.ndarray  # the intercept's column
    # A sparse column j holds values[starts[j]:starts[j + 1]] in those rows, less centres[j] in every row.
    values: np.ndarray
    rows: np.ndarray
    starts: np.ndarray
    centres: np.ndarray


def dense_columns(dense: np.ndarray, ones: np.ndarray) -> CentredColumns:
    return CentredColumns(dense, ones, ones[:0], np.empty(0, np.uint32), np.empty(0, np.uint64), ones[:0])


def sparse_columns(
    values: np.ndarray, rows: np.ndarray, starts: np.ndarray, centres: np.ndarray, n_rows: int
) -> CentredColumns:
    """From the arrays of a CSC matrix. The intercept's column holds nothing, less -1."""
    rows, starts = rows.astype(np.uint32), np.append(starts, starts[-1]).astype(np.uint64)
    return CentredColumns(np.empty((0, 0)), np.ones(n_rows), values, rows, starts, np.append(centres, -1.0))


@inlined
def four_dots(
    shared: np.ndarray, a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray
) -> tuple[float, float, float, float]:
    """About twice as fast as four calls of ``dot``, which wait on memory."""
    with_a = with_b = with_c = with_d = 0.0
    for i in range(len(shared)):
        with_a += shared[i] * a[i]
        with_b += shared[i] * b[i]
        with_c += shared[i] * c[i]
        with_d += shared[i] * d[i]
    return with_a, with_b, with_c, with_d


@inlined
def weighted_squares(values: np.ndarray, weights: np.ndarray) -> float:
    total = 0.0
    for i in range(len(values)):
        total += values[i] * values[i] * weights[i]
    return total


@part
def products(X: CentredColumns, chosen: np.ndarray, vector: np.ndarray, out: np.ndarray) -> None:
    """Each chosen column times ``vector``."""
    dense, ones, values, rows, starts, centres = X
    if len(starts):
        total = dot(ones, vector)
        for a in range(len(chosen)):
            j = chosen[a]
            found = -centres[j] * total
            for i in range(starts[j], starts[j + 1]):
                found += values[i] * vector[rows[i]]
            out[a] = found
        return
    last = len(chosen) - 1
    for a in range(0, last + 1, 4):
        e, f, g, h = chosen[a], chosen[min(a + 1, last)], chosen[min(a + 2, last)], chosen[min(a + 3, last)]
        four = four_dots(
            vector,
            column_of(dense, ones, e),
            column_of(dense, ones, f),
            column_of(dense, ones, g),
            column_of(dense, ones, h),
        )
        for r in range(min(4, last + 1 - a)):
            out[a + r] = four[r]


@part
def squares(X: CentredColumns, chosen: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """Each chosen column's weighted sum of squares."""
    dense, ones, values, rows, starts, centres = X
    total = dot(ones, weights)
    for a in range(len(chosen)):
        j = chosen[a]
        if len(starts):
            found = centres[j] * centres[j] * total
            for i in range(starts[j], starts[j + 1]):
                found += values[i] * (values[i] - 2 * centres[j]) * weights[rows[i]]
            out[a] = max(found, 0.0)
        else:
            out[a] = weighted_squares(column_of(dense, ones, j), weights)


@part
def combine(X: CentredColumns, chosen: np.ndarray, multiples: np.ndarray, out: np.ndarray) -> None:
    """Add these multiples of the chosen columns to ``out``."""
    dense, ones, values, rows, starts, centres = X
    if len(starts):
        shift = 0.0
        for a in range(len(chosen)):
            j, multiple = chosen[a], multiples[a]
            shift -= multiple * centres[j]
            for i in range(starts[j], starts[j + 1]):
                out[rows[i]] += multiple * values[i]
        add_scaled(out, shift, ones)
        return
    whole = len(chosen) & ~3
    for a in range(0, whole, 4):
        e, f = column_of(dense, ones, chosen[a]), column_of(dense, ones, chosen[a + 1])
        g, h = column_of(dense, ones, chosen[a + 2]), column_of(dense, ones, chosen[a + 3])
        of_e, of_f, of_g, of_h = multiples[a], multiples[a + 1], multiples[a + 2], multiples[a + 3]
        for i in range(len(out)):
            out[i] += (of_e * e[i] + of_f * f[i]) + (of_g * g[i] + of_h * h[i])
    for a in range(whole, len(chosen)):
        add_scaled(out, multiples[a], column_of(dense, ones, chosen[a]))


@spliced
def column_of(dense: np.ndarray, ones: np.ndarray, j: int) -> np.ndarray:
    return dense[j] if j < len(dense) else ones
