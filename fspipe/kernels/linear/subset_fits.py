"""Least squares for many subsets of columns and many folds.

``X`` is (n_columns, n_rows). A fold is a row of the weights ``W``, zero outside its training rows. Subset s is
``columns[starts[s]:starts[s + 1]]``.
"""

import numpy as np
from numba import njit

from fspipe.kernels.alignment import aligned
from fspipe.kernels.inlining import inlined
from fspipe.kernels.linear.products import add_scaled, dot
from fspipe.kernels.statistics.columns import Profile, Strip, frozen, profile

_SUMS = {"reassoc", "contract"}
_ROWS = 2048  # at a time, so that a tall table's columns are read from the cache
DEPENDENT = 1e-12  # a column with less than this share of its scatter left depends on the columns before it


@njit(cache=True, nogil=True)
def shared_prefixes(columns: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """How many leading columns each subset has in common with the one before it."""
    shared = np.zeros(len(starts) - 1, dtype=np.int64)
    for s in range(1, len(shared)):
        most, count = min(starts[s + 1] - starts[s], starts[s] - starts[s - 1]), 0
        while count < most and columns[starts[s] + count] == columns[starts[s - 1] + count]:
            count += 1
        shared[s] = count
    return shared


def fold_moments(X: np.ndarray, W: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Means and sums of squared deviations, (n_folds, n_columns). A constant's are exact."""
    strip = Strip.of(X.T)
    folds = [Profile(*profile(*strip, frozen(w))) for w in W]
    return np.array([fold.mean for fold in folds]), np.array([fold.squares for fold in folds])


@njit(cache=True, nogil=True, fastmath=_SUMS, error_model="numpy")
def solve_subsets(
    X: np.ndarray,
    W: np.ndarray,
    means: np.ndarray,
    scales: np.ndarray,
    between: np.ndarray,
    rhs: np.ndarray,
    alpha: float,
    doubt: float,
    known: np.ndarray,
    slots: np.ndarray,
    columns: np.ndarray,
    starts: np.ndarray,
    shared: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Solve ``(G + alpha I) b = rhs`` for each subset and fold, with the least norm where G is singular.

    G is the centred Gram matrix less ``between @ between.T``, and the norm is that of ``b / scales``. A column
    of scale 0 gets 0. ``known`` remembers entries of G between the columns whose ``slots`` in it are not -1.
    The Cholesky rows of a subset's first ``shared`` columns are reused.

    Returns the solutions, (n_folds, n_outputs, n_columns), and which are in doubt, (n_subsets, n_folds):
    a pivot was neither negligible nor above ``doubt`` times the trace (with ``alpha``, its own diagonal entry),
    or the equations have no solution.
    """
    most = 0
    for s in range(len(shared)):
        most = max(most, starts[s + 1] - starts[s])
    out = np.zeros((len(W), rhs.shape[1], len(columns)))
    unsure = np.zeros((len(shared), len(W)), dtype=np.bool_)
    L, null, z = aligned(most, most), np.zeros((most, most)), aligned(rhs.shape[1], most)
    inverse, diagonal, b, stray = np.zeros(most), np.zeros(most), np.zeros(most), np.zeros(most)
    scale, missing = np.zeros(most), np.empty((most * (most + 1) // 2, 2), dtype=np.uint64)
    for f in range(len(W)):
        for s in range(len(shared)):
            start, size = starts[s], starts[s + 1] - starts[s]
            own, first = columns[start : start + size], shared[s]
            _gram_rows(X, W[f], means[f], between[f], known[f], slots, own, first, missing, L)
            for i in range(size):
                scale[i] = scales[f, own[i]]
            for i in range(first, size):
                for j in range(i + 1):
                    L[i, j] *= scale[i] * scale[j]
                diagonal[i], L[i, i] = L[i, i] + alpha, 0.0
                for o in range(len(z)):
                    z[o, i] = rhs[f, o, own[i]] * scale[i]
            _factor(L, diagonal, inverse, z, stray, first, size)
            n_null, trace = 0, 0.0
            for i in range(size):
                trace += diagonal[i]
            for i in range(size):
                if stray[i] or inverse[i] ** 2 * doubt * (diagonal[i] if alpha > 0 else trace) > 1:
                    unsure[s, f] = True
                if inverse[i] == 0 and diagonal[i] > 0:
                    _add_null_vector(L, inverse, i, size, null, n_null, b)
                    n_null += 1
            for o in range(len(z)):
                for i in range(size):
                    b[i] = z[o, i]
                _back_substitute(L, inverse, b, size)
                _project_out(b, null, n_null, size)
                for i in range(size):
                    out[f, o, start + i] = b[i] * scale[i]
    return out, unsure


@inlined
def _gram_rows(
    X: np.ndarray,
    w: np.ndarray,
    means: np.ndarray,
    between: np.ndarray,
    known: np.ndarray,
    slots: np.ndarray,
    own: np.ndarray,
    first: int,
    missing: np.ndarray,
    L: np.ndarray,
) -> None:
    """Fill the lower triangle of L, from row ``first``, with one fold's G for the columns ``own``."""
    count = 0
    for i in range(np.uint64(first), np.uint64(len(own))):
        p = slots[np.uint64(own[i])]
        for j in range(i + np.uint64(1)):
            q = slots[np.uint64(own[j])]
            L[i, j] = entry = known[np.uint64(p), np.uint64(q)] if min(p, q) >= 0 else 0.0
            if entry == 0:
                missing[count, 0], missing[count, 1], count = i, j, count + 1
    for start in range(0, len(w) if count else 0, _ROWS):
        for at in range(count):
            i, j = missing[at, 0], missing[at, 1]
            a, b = max(own[i], own[j]), min(own[i], own[j])
            entry, mean_a, mean_b = 0.0, means[a], means[b]
            for row in range(np.uint64(start), np.uint64(min(start + _ROWS, len(w)))):
                entry += w[row] * (X[a, row] - mean_a) * (X[b, row] - mean_b)
            L[i, j] += entry
    for at in range(count):
        i, j = missing[at, 0], missing[at, 1]
        for c in range(len(between)):
            L[i, j] -= between[c, own[i]] * between[c, own[j]]
        p, q = slots[own[i]], slots[own[j]]
        if min(p, q) >= 0:
            known[p, q] = known[q, p] = L[i, j]


@inlined
def _factor(
    L: np.ndarray,
    diagonal: np.ndarray,
    inverse: np.ndarray,
    z: np.ndarray,
    stray: np.ndarray,
    first: int,
    size: int,
) -> None:
    """Turn rows ``first`` onward of L into Cholesky's, and solve forward in ``z``.

    ``inverse`` gets the reciprocal pivots, with 0 for a dependent column. ``stray`` marks a dependent column
    whose equation does not follow from the others.
    """
    for j in range(size):
        if j >= first:
            pivot, stray[j] = diagonal[j] - _dot(L, j, L, j, j), 0.0
            inverse[j] = 1 / np.sqrt(pivot) if pivot > DEPENDENT * diagonal[j] else 0.0
            for o in range(len(z)):
                left = z[o, j] - _dot(L, j, z, o, j)
                z[o, j] = left * inverse[j]
                if inverse[j] == 0:
                    stray[j] += left**2 > DEPENDENT * diagonal[j] * _dot(z, o, z, o, j)
        whole = (j + 7) & ~7  # row j ends in zeros, and whole vectors are faster than fewer single numbers
        for i in range(np.uint64(max(first, j + 1)), np.uint64(size)):
            L[i, j] = (L[i, j] - _dot(L, i, L, j, whole)) * inverse[j]


@inlined
def _dot(A: np.ndarray, a: int, B: np.ndarray, b: int, length: int) -> float:
    total = 0.0
    for i in range(length):
        total += A[a, i] * B[b, i]
    return total


@inlined
def _back_substitute(L: np.ndarray, inverse: np.ndarray, b: np.ndarray, size: int) -> None:
    for i in range(size - 1, -1, -1):
        b[i] = value = b[i] * inverse[i]
        for j in range(i):
            b[j] -= value * L[i, j]


@inlined
def _project_out(b: np.ndarray, basis: np.ndarray, count: int, size: int) -> None:
    for v in range(count):
        add_scaled(b[:size], -dot(b[:size], basis[v]), basis[v])


@inlined
def _add_null_vector(
    L: np.ndarray, inverse: np.ndarray, dependent: int, size: int, null: np.ndarray, count: int, v: np.ndarray
) -> None:
    """Extend an orthonormal basis of the null space by a column's dependence on those before it."""
    for i in range(size):
        v[i] = L[dependent, i] if i < dependent else 0.0
    _back_substitute(L, inverse, v, size)
    v[dependent] = -1.0
    _project_out(v, null, count, size)
    length = dot(v[:size], v)
    for i in range(size):
        null[count, i] = v[i] / np.sqrt(length)
