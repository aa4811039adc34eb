"""How strongly each column goes with a target, whether either holds amounts or level codes.

Amounts are one variable, and levels an indicator each. The association is the sum of the squared correlations
between the column's variables and the target's, an indicator counting by the share of rows outside its level.
That is r squared, eta squared or chi-squared over n, as the case may be.
"""

import numpy as np
from numba import njit

from fspipe.kernels.columns import Profile, Strip, frozen

SKEWED = 0.25  # beyond this skewness, a sum's long tail is far from the normal one
_NOTABLE = 1.5  # smaller z-scores are not significant as they stand
_ROUNDING = 1e-12


def associate(
    strip: Strip, columns: Profile, coded: np.ndarray, y: np.ndarray, n_classes: int, w: np.ndarray
) -> np.ndarray:
    """Lines of: association; the same, tempered; each side's degrees of freedom; contrast; correlation.

    The contrast is the mean absolute difference between a class's mean and the other classes'. The
    correlation is with the amounts, or with the last class.
    """
    code = y if n_classes else np.zeros(len(y), dtype=np.intp)
    value = np.ones(len(y)) if n_classes else _centred(y, w)
    n_levels = np.where(coded, columns.high + 1, 0).astype(np.intp)
    return _associate(
        *strip, np.array(columns), n_levels, frozen(code, np.uint32), value, frozen(w), n_classes
    )


def _centred(y: np.ndarray, w: np.ndarray) -> np.ndarray:
    shifted = y - y[0]  # a constant becomes exactly 0
    return shifted - w @ shifted / w.sum()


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


@njit(cache=True, nogil=True)
def _add_powers(sums: np.ndarray, code: int, value: float, weight: float) -> None:
    sums[code, 0] += weight * value
    sums[code, 1] += weight * value * value
    sums[code, 2] += weight * value * value * value


@njit(cache=True, nogil=True, error_model="numpy")
def _associate(
    data: np.ndarray, rows: np.ndarray, starts: np.ndarray, columns: np.ndarray, n_levels: np.ndarray,
    code: np.ndarray, value: np.ndarray, w: np.ndarray, n_classes: int,
) -> np.ndarray:  # fmt: skip
    out, width, most = np.zeros((6, len(n_levels))), max(n_classes, 1), 1
    powers, unseen, pull = np.zeros((width, 3)), np.zeros((width, 3)), np.empty(len(w))
    for i in range(len(w)):
        _add_powers(powers, code[i], value[i], w[i])
        pull[i] = w[i] * value[i]
    for j in range(len(n_levels)):
        most = max(most, n_levels[j])
    cross, level_weight, target = np.zeros((most, width)), np.zeros(most), np.zeros((width, 3))
    stale = True
    for j in range(len(n_levels)):
        if columns[5, j] <= 0.0:
            continue
        x, at = data[starts[j] : starts[j + 1]], rows[starts[j] : starts[j + 1]]
        gappy = columns[0, j] < len(w)
        if gappy or stale:
            for i in range(len(x) if gappy else 0):
                if x[i] != x[i]:
                    row = at[i] if len(at) else i
                    _add_powers(unseen, code[row], value[row], w[row])
            _describe_target(powers, unseen, columns[1, j], target)
            stale = gappy
        if n_levels[j]:
            for i in range(len(x)):
                if x[i] == x[i]:
                    cross[int(x[i]), code[i]] += pull[i]
                    level_weight[int(x[i])] += w[i]
        else:
            _cross(x, at, columns[4, j], code, pull, cross[0])
        _summarise(cross, level_weight, n_levels[j], len(at) > 0, target, n_classes, columns, j, out)
    return out


@njit(cache=True, nogil=True, fastmath={"reassoc", "nsz"})
def _cross(
    x: np.ndarray, at: np.ndarray, mean: float, code: np.ndarray, pull: np.ndarray, sums: np.ndarray
) -> None:
    if len(at):
        for i in range(len(x)):
            sums[code[at[i]]] += (x[i] if x[i] == x[i] else 0.0) * pull[at[i]]
    elif len(sums) > 4:
        for i in range(len(x)):
            sums[code[i]] += (x[i] - mean if x[i] == x[i] else 0.0) * pull[i]
    else:  # a vectorised pass for each class beats one scattered pass
        for b in range(len(sums)):
            total = 0.0
            for i in range(len(x)):
                total += (x[i] - mean if (x[i] == x[i]) & (code[i] == b) else 0.0) * pull[i]
            sums[b] = total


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


@njit(cache=True, nogil=True, error_model="numpy")
def _summarise(
    cross: np.ndarray, level_weight: np.ndarray, n_levels: int, is_sparse: bool, target: np.ndarray,
    n_classes: int, columns: np.ndarray, j: int, out: np.ndarray,
) -> None:  # fmt: skip
    """Write column j's results, and clear ``cross`` and ``level_weight``."""
    root, weight, variables, targets = np.sqrt(columns[0, j] - 1.0), columns[1, j], 0, 0
    for a in range(max(n_levels, 1)):
        # ``offset`` is the part of the variable's mean that ``cross`` still holds.
        offset, squares, cubes, part = columns[4, j] * is_sparse, columns[5, j], columns[6, j], 1.0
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
                    counts = part * (1.0 - target[b, 0] if n_classes else 1.0)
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
