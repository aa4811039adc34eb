"""How strongly each column goes with a target, whether either holds numbers or level codes.

Numbers are one variable, and levels an indicator each. The association is the sum of the squared correlations
between the column's variables and the target's, an indicator counting by the share of rows outside its level.
That is r squared, eta squared or chi-squared over n, as the case may be.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from fspipe.kernels.statistics.columns import ANY_ORDER, Strip, frozen

SKEWED = 0.25  # beyond this skewness, a sum's long tail is far from the normal one
_NOTABLE = 1.5  # smaller z-scores are not significant as they stand
_ROUNDING = 1e-12
_N_SEEN, _WEIGHT, _LOW, _HIGH, _MEAN, _SQUARES, _CUBES = range(7)  # as in Profile


class TargetVariables(NamedTuple):
    """A target as variables: each row has a value in one of them, and 0 in the others."""

    code: np.ndarray
    value: np.ndarray
    weights: np.ndarray
    pull: np.ndarray  # value times weight
    powers: np.ndarray  # each variable's weighted sums of values, squares and cubes
    are_classes: bool

    @classmethod
    def of(cls, y: np.ndarray, n_classes: int, w: np.ndarray) -> "TargetVariables":
        if n_classes:
            powers = np.bincount(y, w, n_classes).repeat(3).reshape(-1, 3)
            return cls(frozen(y, np.uint32), np.ones(len(y)), frozen(w), frozen(w), powers, True)
        value = y - y[0]  # a constant becomes exactly 0
        value = value - w @ value / w.sum()
        pull = w * value
        powers = np.array([[pull.sum(), pull @ value, pull @ (value * value)]])
        return cls(frozen(np.zeros(len(y)), np.uint32), value, frozen(w), frozen(pull), powers, False)


def associate(strip: Strip, columns: np.ndarray, coded: np.ndarray, target: TargetVariables) -> np.ndarray:
    """Rows of: association; the same, tempered; each side's degrees of freedom; contrast; correlation.

    ``columns`` is a Profile as one array. The contrast is the mean absolute difference between a class's
    mean and the other classes'. The correlation is with a numeric target, or with the last class.
    """
    n_levels = np.where(coded, columns[_HIGH] + 1, 0).astype(np.intp)
    columns, most = np.ascontiguousarray(columns), max(n_levels.max(), 1)
    return _associate(strip.data, strip.rows, strip.starts, columns, n_levels, most, *target)


@njit(cache=True, nogil=True)
def temper(z: float, skew: float) -> float:
    """The normal z-score that is as rare as ``z`` is for a Poisson count of this skewness.

    A few rare values that meet a few rare targets give a huge z-score far more often than a normal variable
    would. The Poisson tail comes from the root of the deviance, corrected for continuity.
    """
    if abs(skew) < SKEWED or abs(z) < _NOTABLE or z * skew < 0.0:
        return abs(z)
    expected = 1.0 / (skew * skew)
    count = max(expected + z / skew - 1.0 / 3.0, expected)
    return np.sqrt(max(2.0 * (count * np.log(count / expected) - count + expected), 0.0))


@njit(cache=True, nogil=True)
def temper_all(z: np.ndarray, skew: np.ndarray) -> np.ndarray:
    out = np.empty(len(z))
    for j in range(len(z)):
        out[j] = temper(z[j], skew[j])
    return out


@njit(cache=True, nogil=True, error_model="numpy")
def _associate(
    data: np.ndarray, rows: np.ndarray, starts: np.ndarray, columns: np.ndarray, n_levels: np.ndarray, most: int,
    code: np.ndarray, value: np.ndarray, w: np.ndarray, pull: np.ndarray, powers: np.ndarray, are_classes: bool,
) -> np.ndarray:  # fmt: skip
    out, cross, level_weight = np.zeros((6, len(n_levels))), np.zeros((most, len(powers))), np.zeros(most)
    unseen, target, stale = np.zeros((len(powers), 3)), np.zeros((len(powers), 3)), True
    for j in range(len(n_levels)):
        if columns[_SQUARES, j] <= 0.0:
            continue
        start, size, incomplete = starts[j], starts[j + 1] - starts[j], columns[_N_SEEN, j] < len(w)
        for i in range(size if incomplete else np.uint64(0)):
            if data[start + i] != data[start + i]:
                row = rows[start + i] if len(rows) else i
                unseen[code[row], 0] += pull[row]
                unseen[code[row], 1] += pull[row] * value[row]
                unseen[code[row], 2] += pull[row] * value[row] * value[row]
        if incomplete or stale:
            _describe_target(powers, unseen, columns[_WEIGHT, j], target)
            stale = incomplete
        if n_levels[j]:
            for i in range(size):
                if data[start + i] == data[start + i]:
                    cross[int(data[start + i]), code[i]] += pull[i]
                    level_weight[int(data[start + i])] += w[i]
        elif len(rows):
            for at in range(start, start + size):
                cross[0, code[rows[at]]] += (data[at] if data[at] == data[at] else 0.0) * pull[rows[at]]
        else:
            _cross(data, start, columns[_MEAN, j], code, pull, cross)
        _summarise(cross, level_weight, n_levels[j], len(rows) > 0, target, are_classes, columns, j, out)
    return out


@njit(cache=True, nogil=True, fastmath=ANY_ORDER)
def _cross(
    data: np.ndarray, start: int, mean: float, code: np.ndarray, pull: np.ndarray, cross: np.ndarray
) -> None:
    if cross.shape[1] > 4:
        for i in range(np.uint64(len(pull))):
            x = data[start + i]
            cross[0, code[i]] += (x - mean if x == x else 0.0) * pull[i]
        return
    for b in range(cross.shape[1]):  # a vectorised pass for each class beats one scattered pass
        total = 0.0
        for i in range(np.uint64(len(pull))):
            x = data[start + i]
            total += (x - mean if (x == x) & (code[i] == b) else 0.0) * pull[i]
        cross[0, b] = total


@njit(cache=True, nogil=True, error_model="numpy")
def _describe_target(powers: np.ndarray, unseen: np.ndarray, weight: float, target: np.ndarray) -> None:
    """Each target variable's mean, squared deviations and skewness over the rows seen. Clears ``unseen``."""
    for b in range(len(powers)):
        mean, second = (powers[b, 0] - unseen[b, 0]) / weight, powers[b, 1] - unseen[b, 1]
        squares = second - weight * mean * mean
        cubes = powers[b, 2] - unseen[b, 2] - 3.0 * mean * second + 2.0 * weight * mean * mean * mean
        target[b, 0], target[b, 1] = mean, squares if squares > _ROUNDING * powers[b, 1] else 0.0
        target[b, 2] = cubes / squares * np.sqrt(weight / squares)
        unseen[b, 0] = unseen[b, 1] = unseen[b, 2] = 0.0


@njit(cache=True, nogil=True, error_model="numpy", inline="always")
def _summarise(
    cross: np.ndarray, level_weight: np.ndarray, n_levels: int, is_sparse: bool, target: np.ndarray,
    are_classes: bool, columns: np.ndarray, j: int, out: np.ndarray,
) -> None:  # fmt: skip
    """Write column j's results, and clear ``cross`` and ``level_weight``."""
    root, weight, variables, targets = np.sqrt(columns[_N_SEEN, j] - 1.0), columns[_WEIGHT, j], 0, 0
    for a in range(max(n_levels, 1)):
        # ``offset`` is the part of the variable's mean that ``cross`` still holds.
        offset, squares, cubes, part = (
            columns[_MEAN, j] * is_sparse,
            columns[_SQUARES, j],
            columns[_CUBES, j],
            1.0,
        )
        if n_levels:
            offset = level_weight[a] / weight
            part, level_weight[a] = 1.0 - offset, 0.0
            squares, cubes = weight * offset * part, weight * offset * part * (part - offset)
        if squares > 0.0:
            variables, targets = variables + 1, 0
            skew = cubes / squares * np.sqrt(weight / squares) / root
            for b in range(len(target)):
                if target[b, 1] > 0.0:
                    covariance = cross[a, b] - offset * weight * target[b, 0]
                    r = covariance / (np.sqrt(squares) * np.sqrt(target[b, 1]))
                    counts = part * (1.0 - target[b, 0] if are_classes else 1.0)
                    tempered = temper(r * root, skew * target[b, 2]) / root
                    out[0, j] += counts * r * r
                    out[1, j] += counts * tempered * tempered
                    out[4, j] += abs(covariance) / target[b, 1]
                    out[5, j], targets = r, targets + 1
        for b in range(len(target)):
            cross[a, b] = 0.0
    if targets:
        out[2, j], out[3, j] = max(variables - 1, 1), max(targets - 1, 1)
        out[4, j] /= targets
