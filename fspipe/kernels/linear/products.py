"""Products of chosen columns of X, (n_columns, n_rows), with a few vectors, inlined into the kernels that use them.

Loads and stores set the pace, so a pass takes four columns and three vectors. That is three
times as fast as four against one, or as BLAS on such thin shapes.
"""

import numpy as np

from fspipe.kernels.inlining import inlined

BLOCK = 512  # rows at a time, to stay in cache
TOGETHER = 3


@inlined
def dot(a: np.ndarray, b: np.ndarray) -> float:
    """Over the length of ``a``; ``b`` may be longer."""
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@inlined
def add_scaled(out: np.ndarray, scale: float, values: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] += scale * values[i]


@inlined
def clear(array: np.ndarray) -> None:
    for at in range(array.size):
        array.flat[at] = 0.0


@inlined
def whole_passes(others: int) -> int:
    """``others``, rounded up to what the passes take."""
    return -(-others // TOGETHER) * TOGETHER


@inlined
def _four(columns: np.ndarray, j: int) -> tuple[int, int, int, int]:
    """The last column is repeated to fill up."""
    last = len(columns) - 1
    return columns[j], columns[min(j + 1, last)], columns[min(j + 2, last)], columns[min(j + 3, last)]


@inlined
def add_products(X: np.ndarray, columns: np.ndarray, rows: range, V: np.ndarray, out: np.ndarray) -> None:
    """``out += V @ X[columns, rows].T``. ``out`` has ``whole_passes`` and 3 columns to spare."""
    for o in range(0, len(out), TOGETHER):
        for j in range(0, len(columns), 4):
            a, b, c, d = _four(columns, j)
            ua = ub = uc = ud = va = vb = vc = vd = wa = wb = wc = wd = 0.0
            for i in range(np.uint64(len(rows))):
                row, u, v, w = np.uint64(rows.start) + i, V[o, i], V[o + 1, i], V[o + 2, i]
                xa, xb, xc, xd = X[a, row], X[b, row], X[c, row], X[d, row]
                ua, ub, uc, ud = ua + u * xa, ub + u * xb, uc + u * xc, ud + u * xd
                va, vb, vc, vd = va + v * xa, vb + v * xb, vc + v * xc, vd + v * xd
                wa, wb, wc, wd = wa + w * xa, wb + w * xb, wc + w * xc, wd + w * xd
            _add_four(out, o, j, (ua, ub, uc, ud))
            _add_four(out, o + 1, j, (va, vb, vc, vd))
            _add_four(out, o + 2, j, (wa, wb, wc, wd))


@inlined
def _add_four(out: np.ndarray, o: int, j: int, sums: tuple[float, float, float, float]) -> None:
    for k in range(4):
        out[o, j + k] += sums[k]


@inlined
def add_combinations(
    X: np.ndarray, columns: np.ndarray, rows: range, coef: np.ndarray, out: np.ndarray
) -> None:
    """``out += coef @ X[columns, rows]``. ``coef`` has ``whole_passes`` and 3 more columns of 0."""
    for o in range(0, len(coef), TOGETHER):
        for j in range(0, len(columns), 4):
            a, b, c, d = _four(columns, j)
            ua, ub, uc, ud = coef[o, j], coef[o, j + 1], coef[o, j + 2], coef[o, j + 3]
            va, vb, vc, vd = coef[o + 1, j], coef[o + 1, j + 1], coef[o + 1, j + 2], coef[o + 1, j + 3]
            wa, wb, wc, wd = coef[o + 2, j], coef[o + 2, j + 1], coef[o + 2, j + 2], coef[o + 2, j + 3]
            for i in range(np.uint64(len(rows))):
                row = np.uint64(rows.start) + i
                xa, xb, xc, xd = X[a, row], X[b, row], X[c, row], X[d, row]
                out[o, i] += ua * xa + ub * xb + uc * xc + ud * xd
                out[o + 1, i] += va * xa + vb * xb + vc * xc + vd * xd
                out[o + 2, i] += wa * xa + wb * xb + wc * xc + wd * xd
