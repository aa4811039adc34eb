"""Nearest-neighbour estimates of mutual information on sorted columns, in arrays (n_columns, n_rows)."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numba import njit
from scipy.special import digamma


class Sorted(NamedTuple):
    """Columns split into common values, each a stratum, and a continuous rest, which is stratum 0."""

    strata: np.ndarray  # by row
    sizes: np.ndarray  # how many strata each column has
    rows: np.ndarray  # the continuous rows in order of value
    values: np.ndarray  # their values, untied and with variance 1
    lengths: np.ndarray  # how many rows are continuous; 0 if they all have the same value


def sort_columns(values: np.ndarray, common: np.ndarray, noise: np.ndarray) -> Sorted:
    """Sort each column once.

    Infinity, and any value that fills ``common`` rows, is a stratum; there may be up to 255. Other ties are
    broken by ``noise``, a number between 0 and 1 for each row.
    """
    values = np.require(values, np.float64, ["C", "W"])
    p, n = values.shape
    found = Sorted(
        np.zeros((p, n), np.uint8), np.empty(p, np.intp), np.empty((p, n), np.uint32), np.empty((p, n)),
        np.empty(p, np.intp),
    )  # fmt: skip
    _split(values, values.argsort(axis=1), common, found)
    _untie(found, noise, noise.argsort())
    return found


@njit(cache=True, nogil=True)
def _split(values: np.ndarray, order: np.ndarray, common: np.ndarray, found: Sorted) -> None:
    strata, sizes, rows, out, lengths = found
    n = values.shape[1]
    for j in range(len(values)):
        start, length, size = 0, 0, 1
        for at in range(n):
            value = values[j, order[j, at]]
            if at + 1 < n and values[j, order[j, at + 1]] == value:
                continue
            if at + 1 - start >= common[j] or value == np.inf:
                for place in range(start, at + 1):
                    strata[j, order[j, place]] = size
                size += 1
            else:
                while start <= at:
                    rows[j, length], out[j, length] = order[j, start], value
                    length, start = length + 1, start + 1
            start = at + 1
        sizes[j], lengths[j] = size, length if length and out[j, 0] < out[j, length - 1] else 0


@njit(cache=True, nogil=True, error_model="numpy")
def _standardise(x: np.ndarray, n: int) -> bool:
    """Scale the first n values in place, and say whether any are tied."""
    middle, span = x[n // 2], x[n - 1] - x[0]
    total = squares = 0.0
    for at in range(n):
        x[at] = (x[at] - middle) / span
        total += x[at]
        squares += x[at] * x[at]
    scale = 1 / np.sqrt(squares / n - (total / n) ** 2)
    for at in range(n):
        x[at] *= scale
    tied = False
    for at in range(n - 1):
        tied |= x[at] == x[at + 1]
    return tied


@njit(cache=True, nogil=True)
def _untie(columns: Sorted, noise: np.ndarray, by_noise: np.ndarray) -> None:
    _, _, rows, values, lengths = columns
    run_of, free = np.empty(len(noise), dtype=np.intp), np.empty(len(noise), dtype=np.intp)
    room = np.empty(len(noise))
    for j in range(len(values)):
        x, n = values[j], lengths[j]
        if not n or not _standardise(x, n):
            continue
        for row in range(len(noise)):
            run_of[row] = -1
        start, below = 0, np.inf
        for at in range(n):
            run_of[rows[j, at]] = start
            above = x[at + 1] - x[at] if at + 1 < n else np.inf
            if above > 0:
                # Relative to the nearest other value, so that an outlier cannot drown the rest in noise.
                free[start], room[start] = start, 1e-6 * min(below, above) if at > start else 0.0
                start, below = at + 1, above
        for row in by_noise:
            run = run_of[row]
            if run >= 0:
                rows[j, free[run]] = row
                x[free[run]] += room[run] * noise[row]
                free[run] += 1


def with_classes(columns: Sorted, y: np.ndarray, use: np.ndarray, k: int) -> np.ndarray:
    """Ross's estimate between the continuous part of each column and class codes, on the rows in ``use``."""
    return _with_classes(columns, y.astype(np.uint32), use, k, _digammas(len(y)))


def strata_with_numeric(columns: Sorted, y: Sorted, use: np.ndarray, k: int) -> np.ndarray:
    """Ross's estimate between the strata of each column and a continuous target."""
    out = np.zeros(len(columns.sizes))
    for j in np.flatnonzero(columns.sizes > 1):
        out[j] = with_classes(y, columns.strata[j], use, k)[0]
    return out


def with_numeric(columns: Sorted, y: Sorted, use: np.ndarray, k: int) -> np.ndarray:
    """Kraskov's first estimate between the continuous part of each column and a continuous target."""
    return _with_numeric(columns, y, use, k, _digammas(len(use)))


@lru_cache(maxsize=4)
def _digammas(n: int) -> np.ndarray:
    return digamma(np.arange(n + 1.0))


@njit
def _crowding(x: np.ndarray, n: int, centres: np.ndarray, radii: np.ndarray, psi: np.ndarray) -> float:
    """The sum over n centres of digamma(how many of ``x[:n]`` lie strictly within the centre's radius)."""
    low, high = np.zeros(n, dtype=np.uint64), np.zeros(n, dtype=np.uint64)
    span = n
    while span:  # all the bisections advance together, so that none waits for a load or a branch
        half = np.uint64(span >> 1)
        step = np.uint64(span) - half
        for at in range(n):
            low[at] += step * np.uint64(centres[at] - x[low[at] + half] >= radii[at])
            high[at] += step * np.uint64(x[high[at] + half] - centres[at] < radii[at])
        span >>= 1
    total = 0.0
    for at in range(n):
        total += psi[high[at] - low[at] if high[at] > low[at] else np.uint64(1)]
    return total


@njit(cache=True, nogil=True)
def _with_classes(columns: Sorted, y: np.ndarray, use: np.ndarray, k: int, psi: np.ndarray) -> np.ndarray:
    _, _, rows, values, lengths = columns
    out, n_classes = np.zeros(len(values)), np.int64(y.max()) + 1
    x, own, radii = np.empty(len(y)), np.empty(len(y)), np.empty(len(y))
    for j in range(len(values)):
        counts, ends = np.zeros(n_classes, dtype=np.intp), np.zeros(n_classes, dtype=np.intp)
        for at in range(lengths[j]):
            counts[y[rows[j, at]]] += use[rows[j, at]]
        n, total = 0, 0.0
        for c in range(n_classes):
            ends[c] = n
            n += counts[c] if counts[c] > 1 else 0  # a class of one row has no neighbours
        n = 0
        for at in range(lengths[j]):
            c = y[rows[j, at]]
            if use[rows[j, at]] and counts[c] > 1:
                x[n] = own[ends[c]] = values[j, at]
                n, ends[c] = n + 1, ends[c] + 1
        for c in range(n_classes):
            if counts[c] > 1:
                _line_radii(own, ends[c] - counts[c], ends[c], min(k, counts[c] - 1), radii)
                total += counts[c] * (psi[min(k, counts[c] - 1)] - psi[counts[c]])
        out[j] = psi[n] + (total - _crowding(x, n, own, radii, psi)) / n if n else 0.0
    return out


@njit(cache=True, nogil=True)
def _line_radii(x: np.ndarray, start: int, stop: int, k: int, radii: np.ndarray) -> None:
    """The distance from each of ``x[start:stop]`` to its k-th nearest among them.

    A point and its k nearest are adjacent, so this is its reach in the tightest window of k + 1 points.
    """
    for point in range(start, stop):
        radii[point] = np.inf
    for offset in range(k + 1):
        for first in range(np.uint64(start), np.uint64(stop - k)):
            at = first + np.uint64(offset)
            radii[at] = min(radii[at], max(x[at] - x[first], x[first + np.uint64(k)] - x[at]))


@njit(cache=True, nogil=True)
def _with_numeric(columns: Sorted, target: Sorted, use: np.ndarray, k: int, psi: np.ndarray) -> np.ndarray:
    _, _, rows, values, lengths = columns
    out, y_rows, y_values = np.zeros(len(values)), target.rows[0], target.values[0]
    x, y, x_by_y, radii = np.empty(len(use)), np.empty(len(use)), np.empty(len(use)), np.empty(len(use))
    place_of, places = np.empty(len(use), dtype=np.intp), np.empty(len(use), dtype=np.intp)
    for j in range(len(values)):
        for row in range(len(use)):
            place_of[row] = -1
        n = 0
        for at in range(lengths[j]):
            if use[rows[j, at]]:
                x[n], place_of[rows[j, at]] = values[j, at], n
                n += 1
        if n < 2:
            continue
        n = 0
        for at in range(len(use)):
            if place_of[y_rows[at]] >= 0:
                y[n], places[n] = y_values[at], place_of[y_rows[at]]
                x_by_y[n] = x[places[n]]
                n += 1
        _plane_radii(x, y, places, n, min(k, n - 1), radii)
        total = _crowding(x, n, x_by_y, radii, psi) + _crowding(y, n, y, radii, psi)
        out[j] = psi[n] + psi[min(k, n - 1)] - total / n
    return out


@njit
def _plane_radii(x: np.ndarray, y: np.ndarray, places: np.ndarray, n: int, k: int, radii: np.ndarray) -> None:
    """The maximum-norm distance from each point ``(x[places[i]], y[i])`` to its k-th nearest.

    The plane is cut into strips of adjacent x, each in order of y. Most points find their nearest within a
    few places in their own strip. Points are then visited in order of y, so that a cursor in each strip
    marks where to look further.
    """
    width, reach = int(4 * np.sqrt(n * k)) + 1, 4 * k
    n_strips = (n - 1) // width + 1
    xs, ys, cursors, nearest = np.empty(n), np.empty(n), np.empty(n_strips, dtype=np.intp), np.empty((k, n))
    for strip in range(n_strips):
        cursors[strip] = min((strip + 1) * width, n)
    for at in range(n - 1, -1, -1):
        strip = places[at] // width
        cursors[strip] -= 1
        xs[cursors[strip]], ys[cursors[strip]] = x[places[at]], y[at]
    for start in range(0, n, width):
        _meet_adjacent(xs, ys, start, min(start + width, n), reach, nearest)
    for at in range(n):
        home = places[at] // width
        own, start, end = cursors[home], home * width, min((home + 1) * width, n)
        _meet_further(xs, ys, own, min(own + reach + 1, end), end, 1, nearest)
        _meet_further(xs, ys, own, max(own - reach, start) - 1, start - 1, -1, nearest)
        for side in (1, -1):
            strip = home + side
            while 0 <= strip < n_strips:
                start, end = strip * width, min((strip + 1) * width, n)
                if abs(x[start if side > 0 else end - 1] - xs[own]) >= nearest[k - 1, own]:
                    break
                _meet_further(xs, ys, own, cursors[strip], end, 1, nearest)
                _meet_further(xs, ys, own, cursors[strip] - 1, start - 1, -1, nearest)
                strip += side
        radii[at] = nearest[k - 1, own]
        cursors[home] += 1


@njit(cache=True, nogil=True)
def _meet_adjacent(
    xs: np.ndarray, ys: np.ndarray, start: int, end: int, reach: int, nearest: np.ndarray
) -> None:
    """For all of a strip at once, fill ``nearest`` with the least distances within ``reach`` places, ascending."""
    moving = np.empty(end - start)
    for slot in range(len(nearest)):
        for at in range(start, end):
            nearest[slot, at] = np.inf
    for offset in range(-reach, reach + 1):
        first, last = max(start, start - offset), min(end, end - offset)
        if offset == 0 or last <= first:
            continue
        x, y, other_x, other_y = xs[first:], ys[first:], xs[first + offset :], ys[first + offset :]
        for at in range(last - first):
            moving[at] = max(abs(x[at] - other_x[at]), abs(y[at] - other_y[at]))
        for slot in range(len(nearest)):
            held = nearest[slot, first:]
            for at in range(last - first):
                held[at], moving[at] = min(held[at], moving[at]), max(held[at], moving[at])


@njit(cache=True, nogil=True, inline="always")
def _meet_further(
    xs: np.ndarray, ys: np.ndarray, own: int, at: int, stop: int, step: int, nearest: np.ndarray
) -> None:
    """Walk along a strip from ``at``, for as long as a point could be among the nearest to ``own``."""
    while at != stop and abs(ys[at] - ys[own]) < nearest[len(nearest) - 1, own]:
        distance = max(abs(ys[at] - ys[own]), abs(xs[at] - xs[own]))
        for slot in range(len(nearest)):
            held = nearest[slot, own]
            nearest[slot, own], distance = min(held, distance), max(held, distance)
        at += step
