"""P-values of association where rows are weighted, grouped or ordered in time.

Every test is a t test of one correlation on an effective sample size: the size at which independent rows
would give that correlation the variance that it has when the design is permuted. As the variance is computed
and not sampled, the p-values can be as small as a correction for many features needs.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import fft
from scipy.special import betainc, stdtr

from fspipe.core.encoding import MAX_LEVELS
from fspipe.core.permutations import permutation_scheme
from fspipe.core.table import BLOCK_CELLS, Table
from fspipe.kernels.association import temper_all
from fspipe.stages.filters.summaries import varies

# Given lines ``a`` and a vector ``b``, the variance of each ``a @ b`` were they unrelated and, if that is
# estimated from few terms, its degrees of freedom.
Variance = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray | None]]
_NOTHING = 1e-20  # of a variance of 1, what rounding may leave behind


def is_plain(table: Table) -> bool:
    """Whether rows are independent and count alike, so that textbook p-values hold."""
    alike = table.weights is None or table.weights.min() == table.weights.max()
    return alike and table.groups is None and table.time is None


def obstacle(table: Table) -> str | None:
    """Why this design allows no p-value, if so."""
    if table.groups is not None:
        _, first, group = np.unique(table.groups, return_index=True, return_inverse=True)
        if len(first) < 3 and (table.y == table.y[first][group]).all():
            return "the target differs only between groups, and there are fewer than three"
    return None if table.time is None or table.n_rows < 2 else permutation_scheme(table).invalid


def describe(table: Table) -> str:
    """A note on what the p-values allow for."""
    parts = {
        "the weights": table.weights,
        "groups (comparing whole groups, and rows within a group)": table.groups,
        "autocorrelation in time": table.time,
    }
    allowed = " and ".join(words for words, given in parts.items() if given is not None)
    return f"P-values use an effective sample size that allows for {allowed}. Scores and ranks count rows."


def design_p_values(table: Table) -> np.ndarray:
    """Each feature's p-value. Its tests of several levels or classes are joined by Bonferroni's rule."""
    least, tests = np.ones(table.n_features), np.zeros(table.n_features)
    for owner, rows, x in _variables(table):
        w = table.row_weights[rows]
        x, groups, time = _standard(x, w), *(v if v is None else v[rows] for v in (table.groups, table.time))
        y = table.y[rows]
        for target in (y == code for code in _levels(y)) if table.task.n_classes else [y]:
            p = _under_design(x, _standard(target.astype(float), w), w / w.mean(), groups, time)
            np.fmin.at(least, owner, p)
            np.add.at(tests, owner, ~np.isnan(p))
    return np.minimum(least * np.maximum(tests, 1), 1.0)


def _variables(table: Table) -> Iterator[tuple[np.ndarray, np.ndarray | slice, np.ndarray]]:
    """Batches of variables as lines, with the feature of each and the rows in which they have a value."""
    columns = table.profile
    usable = varies(table) & (columns.n_seen > 2)
    together = usable & (columns.n_seen == table.n_rows) & ~table.schema.categorical
    for part, values in table.blocks():
        if together[part].any():
            yield np.flatnonzero(together[part]) + part.start, slice(None), values.T[together[part]]
        for j in np.flatnonzero(usable[part] & ~together[part]):
            rows = np.flatnonzero(~np.isnan(values[:, j]))
            x, owner = values[rows, j][None], np.array([part.start + j])
            if not table.schema.categorical[owner]:
                yield owner, rows, x
                continue
            levels, width = _levels(x[0].astype(np.intp))[:MAX_LEVELS], max(1, BLOCK_CELLS // len(rows))
            for batch in np.split(levels, range(width, len(levels), width)):
                yield owner.repeat(len(batch)), rows, (x == batch[:, None]).astype(float)


def _levels(codes: np.ndarray) -> np.ndarray:
    """The levels that need a test, commonest first. Of two, one stands for both."""
    counts = np.bincount(codes)
    present = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    return present[:1] if len(present) == 2 else present


def _standard(x: np.ndarray, w: np.ndarray) -> np.ndarray:
    x = _centred(x - x[..., :1], w)
    spread = np.sqrt((x * x) @ w / w.sum())[..., None]
    return x / np.where(spread > 0, spread, 1.0)


def _centred(x: np.ndarray, w: np.ndarray) -> np.ndarray:
    return x - (x @ w / w.sum())[..., None]


def _under_design(
    x: np.ndarray, y: np.ndarray, w: np.ndarray, groups: np.ndarray | None, time: np.ndarray | None
) -> np.ndarray:
    """With both groups and time, the link has to hold up under each."""
    if time is None:
        return _test(x, y, w, len(y) - 1) if groups is None else _by_group(x, y, w, groups)
    orders = [np.argsort(time, kind="stable")] + ([] if groups is None else [np.lexsort((time, groups))])
    found = [_test(x[:, order], y[order], w[order], len(y) - 1, _over_shifts) for order in orders]
    return np.max(found if groups is None else [*found, _by_group(x, y, w, groups)], axis=0)


def _over_shifts(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, None]:
    """The variance over all circular shifts, which is the overlap of the two power spectra."""
    n, waves = len(b), fft.rfft(a)
    mirrored = np.where(2 * np.arange(n // 2 + 1) % n, 2.0, 1.0)
    return (waves.real**2 + waves.imag**2) @ (mirrored * np.abs(fft.rfft(b)) ** 2) / (n * (n - 1)), None


def _by_group(x: np.ndarray, y: np.ndarray, w: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """One test of the groups' means and one of the rows around them, each where both sides vary."""
    order = np.argsort(groups, kind="stable")
    x, y, w = x[:, order], y[order], w[order]
    _, starts, sizes = np.unique(groups[order], return_index=True, return_counts=True)
    weight = np.add.reduceat(w, starts)
    x_means, y_means = (np.add.reduceat(v * w, starts, axis=-1) / weight for v in (x, y))
    x, y = x - x_means.repeat(sizes, axis=1), y - y_means.repeat(sizes)
    typical = weight / sizes  # a group counts once, however many rows it has
    x_means, y_means = _centred(x_means, typical), _centred(y_means, typical)
    # Small groups that all miss a rare value agree by luck: their means are still as noisy as their rows.
    row_noise = (x * x).sum(axis=1) / max(len(y) - len(sizes), 1)
    least = row_noise * (np.add.reduceat(w * w, starts) @ (y_means / sizes) ** 2)
    between = _test(x_means, y_means, typical, len(sizes) - 1, _by_size(sizes), least)
    within = _test(x, y, w, len(y) - len(sizes), _within_groups(starts, sizes))
    return np.fmin(between, within) * np.where(np.isnan(between + within), 1, 2)


def _by_size(sizes: np.ndarray) -> Variance:
    """Means of small groups are noisier, so only groups within a factor of two in size are alike."""
    band = np.log2(sizes / sizes.min()).astype(np.intp)
    member = band[:, None] == np.unique(band)
    return lambda a, b: ((a * a) @ member @ ((b * b) @ member / member.sum(axis=0)), None)


def _within_groups(starts: np.ndarray, sizes: np.ndarray) -> Variance:
    """The variance over shuffles within groups, or what the groups' disagreement shows if that is more."""

    def variance(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        squares, products = (np.add.reduceat(a * v, starts, axis=1) for v in (a, b))
        terms = squares * (np.add.reduceat(b * b, starts) / np.maximum(sizes - 1, 1))
        shuffled, share = (
            np.maximum(terms.sum(axis=1), _NOTHING),
            squares / squares.sum(axis=1, keepdims=True),
        )
        residual = products - share * products.sum(axis=1, keepdims=True)
        found = np.maximum(((residual / np.maximum(1 - share, 1e-6)) ** 2).sum(axis=1), shuffled)
        # Satterthwaite's rule: only the excess is uncertain, and it rests on the groups that carry the sum.
        carriers = shuffled**2 / np.maximum((terms**2).sum(axis=1), _NOTHING**2)
        return found, np.maximum(carriers - 1, 1.0) / np.maximum(1 - shuffled / found, 1e-6) ** 2

    return variance


def _test(
    x: np.ndarray,
    y: np.ndarray,
    w: np.ndarray,
    df: int,
    design: Variance | None = None,
    least: np.ndarray | None = None,
) -> np.ndarray:
    """P-values for centred lines ``x`` against a centred ``y``; NaN where there is nothing to test.

    Weights may follow the target or the feature, so each is taken in turn as the side that is permuted
    against the other's weighted values. If they follow neither, both give about Kish's sample size.
    The variance is the greatest of those under free shuffling, under ``design``, and ``least``.
    """
    p, x_squares, y_squares = np.full(len(x), np.nan), (x * x) @ w, (y * y) @ w
    varies = x_squares > _NOTHING * w.sum()
    if df < 2 or y_squares <= _NOTHING * w.sum() or not varies.any():
        return p
    x, scale = x if varies.all() else x[varies], x_squares[varies] * y_squares
    sides = [(x, y * w)]
    if w.min() < w.max():
        sides = [(x - x.mean(axis=1, keepdims=True), y * w), (x * w, y - y.mean())]
    found = []
    for a, b in sides:
        squares = a * a
        flat = squares.sum(axis=1) * (b @ b) / df
        variance, variance_df = (flat, None) if design is None else design(a, b)
        variance = np.maximum(variance, flat if least is None else np.maximum(flat, least[varies]))
        skew = np.einsum("ij,ij->i", squares, a) * ((b * b) @ b) / df / flat**1.5 * np.sqrt(variance / flat)
        z, size = temper_all(a @ b / np.sqrt(variance), skew), scale / variance
        found.append(betainc(np.maximum(size - 1, 1e-9) / 2, 0.5, np.clip(1 - z * z / size, 1e-13, 1.0)))
        if variance_df is not None:
            found.append(2 * stdtr(variance_df, -z))
    p[varies] = np.max(found, axis=0)
    return p
