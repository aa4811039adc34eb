"""P-values of association where rows are weighted, grouped or ordered in time.

Every test is a t test of one correlation on an effective sample size: the size at which independent rows
would give that correlation the variance that it has when the design is permuted. As the variance is computed
and not sampled, the p-values can be as small as a correction for many features needs.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import fft
from scipy.special import betainc, stdtr

from fspipe.core.context import Context
from fspipe.core.permutations import permutation_scheme
from fspipe.data.least_squares import LeastSquares
from fspipe.data.table import BLOCK_CELLS, Table
from fspipe.kernels.statistics.association import temper_all
from fspipe.runtime.errors import listing
from fspipe.stages.adjustment import adjusts, on_keep
from fspipe.stages.summaries import varies

# Given ``a`` (n_variables, n_rows), a vector ``b`` and an ``_inflation``: the variance of each ``a @ b`` were they
# unrelated and, if that is estimated from few terms, its degrees of freedom.
NullVariance = Callable[[np.ndarray, np.ndarray, Any], tuple[np.ndarray, np.ndarray | None]]
_NOTHING = 1e-20  # of a variance of 1, what rounding may leave behind
_FEW_GROUPS = 100
_MOST_TESTS = 200  # of one categorical: half for its commonest levels, and half for pools of the others


def is_plain(table: Table) -> bool:
    """Whether rows are independent and count alike, so that textbook p-values hold."""
    alike = table.weights is None or table.weights.min() == table.weights.max()
    return alike and table.groups is None and table.time is None


def rows_to_test(table: Table, run: Context) -> Table:
    """The table or, where most groups are single rows, one seeded row of each group.

    Those rows are independent, so the textbook tests hold, with their power and speed. Little is lost with the
    other rows, and nothing if they are copies.
    """
    groups = table.groups
    if groups is None:
        return table

    def thin() -> tuple[Table, np.ndarray] | None:
        order = run.rng("one row a group").permutation(table.n_rows)
        _, first, sizes = np.unique(groups[order], return_index=True, return_counts=True)
        if (sizes == 1).mean() < 2 / 3 or len(sizes) < table.n_rows / 2:
            return None
        rows = np.sort(order[first])
        return table.take_rows(rows).changed(groups=None), rows

    found = table.memo(("one row a group", run.seed), thin)
    return table if found is None else found[0].changed(y=table.y[found[1]])


def obstacle(table: Table) -> str | None:
    """Why this design allows no p-value, if so."""
    if table.groups is not None:
        _, first, group = np.unique(table.groups, return_index=True, return_inverse=True)
        if len(first) < 3 and (table.y == table.y[first][group]).all():
            return "the target differs only between groups, and there are fewer than three"
    return None if table.time is None or table.n_rows < 2 else permutation_scheme(table).invalid


def describe(table: Table, tested: Table) -> list[str]:
    """Notes on what the p-values allow for. ``tested`` is from ``rows_to_test``."""
    notes = []
    if tested.n_rows < table.n_rows:
        notes.append(
            f"P-values use one row of each of the {tested.n_rows:,} groups. Scores and ranks use all rows."
        )
    if is_plain(tested):
        return notes
    parts = {
        "the weights": tested.weights,
        "groups (comparing whole groups, and rows within a group)": tested.groups,
        "autocorrelation in time": tested.time,
    }
    allowed = " and ".join(words for words, given in parts.items() if given is not None)
    notes.append(
        f"P-values use an effective sample size that allows for {allowed}. Scores and ranks count rows."
    )
    if tested.groups is not None and tested.time is None and len(np.unique(tested.groups)) < 4:
        notes.append(
            "With so few groups, p-values hold only if autocorrelated rows are in order. Else set data.time."
        )
    coded = np.flatnonzero(table.schema.categorical & varies(table) & ~table.schema.keep)
    pooled = [table.names[j] for j in coded if len(table.schema.levels[j]) > _MOST_TESTS]
    if pooled:
        notes.append(
            f"Levels beyond the {_MOST_TESTS // 2} commonest are tested in pools in {listing(pooled)}."
        )
    return notes


def design_p_values(table: Table) -> np.ndarray:
    """Each feature's p-value. Its tests of several levels or classes are joined by Bonferroni's rule."""
    least, tests = np.ones(table.n_features), np.zeros(table.n_features)
    whole = table.memo("design", lambda: _Design(table, slice(None)))
    for owner, rows, x in _variables(table):
        design, y = whole if len(x.T) == table.n_rows else _Design(table, rows), table.y[rows]
        x = _standard(x, design.w)
        targets = table.task.variables(y).T
        for target in targets[:1] if len(targets) == 2 else targets:  # of two classes, one stands for both
            p = design.test(x, _standard(target, design.w))
            np.fmin.at(least, owner, p)
            np.add.at(tests, owner, ~np.isnan(p))
    return np.minimum(least * np.maximum(tests, 1), 1.0)


def _variables(table: Table) -> Iterator[tuple[np.ndarray, np.ndarray | slice, np.ndarray]]:
    """Batches of shape (n_variables, n_rows), with the feature of each and the rows in which they have a value."""
    columns = table.profile
    usable = varies(table) & (columns.n_seen > 2) & ~table.schema.keep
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
            x = _pooled(x[0].astype(np.intp))
            levels, width = _levels(x), max(1, BLOCK_CELLS // len(rows))
            for batch in np.split(levels, range(width, len(levels), width)):
                yield owner.repeat(len(batch)), rows, (x == batch[:, None]).astype(float)


def _pooled(codes: np.ndarray) -> np.ndarray:
    """Codes in which the rarer of very many levels are dealt into pools, so that each still takes part."""
    place, half = np.argsort(np.argsort(-np.bincount(codes), kind="stable")), _MOST_TESTS // 2
    return np.where(place < half, place, half + place % half)[codes]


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


class _Design:
    """The weights, groups, times and kept features of some rows."""

    def __init__(self, table: Table, rows: np.ndarray | slice) -> None:
        self.w = table.row_weights[rows] / table.row_weights[rows].mean()
        groups, time = (v if v is None else v[rows] for v in (table.groups, table.time))
        self.keep = on_keep(table, rows) if adjusts(table) else None
        self.groups = None if groups is None else _Groups(table, rows, groups, self.w)
        self.orders = [] if time is None else [np.argsort(time, kind="stable")]
        if time is not None and groups is not None:
            self.orders.append(np.lexsort((time, groups)))

    def test(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """With both groups and time, the link has to hold up under each."""
        found = [] if self.groups is None else [self.groups.test(x, y)]
        if self.orders or not found:
            x, y, df, inflation = _given(self.keep, x, y, self.w, len(y) - 1)
            for order in self.orders:
                shifted = inflation * (len(y) - 1) / max(df, 1)
                found.append(
                    _test(x[:, order], y[order], self.w[order], len(y) - 1, _over_shifts, None, shifted)
                )
            found = found or [_test(x, y, self.w, df, inflation=inflation)]
        return np.max(found, axis=0)


def _given(
    keep: LeastSquares | None, x: np.ndarray, y: np.ndarray, w: np.ndarray, df: int
) -> tuple[np.ndarray, np.ndarray, int, np.ndarray]:
    """Both sides' residuals, their degrees of freedom, and their ``_inflation``."""
    if keep is None:
        return x, y, df, np.ones(len(x))
    x, y = keep.residuals(x.T).T, keep.residuals(y[:, None])[:, 0]
    return x, y, keep.df, _inflation(keep, x, y * w)


def _inflation(keep: LeastSquares, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The factor by which the variance of ``a @ b`` grows as both vary most at the same values of ``keep``."""
    squares = a * a
    return np.maximum(
        squares @ keep.relative_variance(b * b) / np.maximum(squares.sum(axis=1), _NOTHING), 1.0
    )


def _over_shifts(a: np.ndarray, b: np.ndarray, inflation: Any) -> tuple[np.ndarray, None]:
    """The variance over all circular shifts, which is the overlap of the two power spectra."""
    n, waves = len(b), fft.rfft(a)
    mirrored = np.where(2 * np.arange(n // 2 + 1) % n, 2.0, 1.0)
    overlap = (waves.real**2 + waves.imag**2) @ (mirrored * np.abs(fft.rfft(b)) ** 2)
    return inflation * overlap / (n * (n - 1)), None


class _Groups:
    """One test of the groups' means and one of the rows around them, each where both sides vary."""

    def __init__(self, table: Table, rows: np.ndarray | slice, groups: np.ndarray, w: np.ndarray) -> None:
        _, codes, self.sizes = np.unique(groups, return_inverse=True, return_counts=True)
        self.order, self.starts = np.argsort(codes, kind="stable"), self.sizes.cumsum() - self.sizes
        self.w, self.weight = w[self.order], np.bincount(codes, w)
        self.typical = self.weight / self.sizes  # a group counts once, however many rows it has
        self.between = self.within = None
        self.keep = on_keep(table, rows) if adjusts(table) else None
        if self.keep:  # a kept feature may have one slope between groups and another within them
            self.between = on_keep(table, rows, len(self.sizes)).of_means(codes, self.typical)
            self.within = self.keep.with_factor(codes)

    def test(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        order, starts, sizes, w = self.order, self.starts, self.sizes, self.w
        a, b, df = x[:, order], y[order], len(y) - len(sizes)
        x_means, y_means = (np.add.reduceat(v * w, starts, axis=-1) / self.weight for v in (a, b))
        if self.keep and self.within:
            a, b = self.within.residuals(x.T).T, self.within.residuals(y[:, None])[:, 0]
            floor = _inflation(self.keep, a, b * self.keep.w)
            a, b, df = a[:, order], b[order], self.within.df
        else:
            a, b, floor = a - x_means.repeat(sizes, axis=1), b - y_means.repeat(sizes), np.ones(len(x))
        within = _test(a, b, w, df, _within_groups(starts, sizes), inflation=floor)
        x_means, y_means = _centred(x_means, self.typical), _centred(y_means, self.typical)
        x_means, y_means, between_df, inflation = _given(
            self.between, x_means, y_means, self.typical, len(sizes) - 1
        )
        # Small groups that all miss a rare value agree by luck: their means are still as noisy as their rows.
        row_noise = (a * a).sum(axis=1) / max(df, 1)
        least = row_noise * (np.add.reduceat(w * w, starts) @ (y_means / sizes) ** 2)
        between = _test(x_means, y_means, self.typical, between_df, _by_size(sizes), least, inflation)
        return np.fmin(between, within) * np.where(np.isnan(between + within), 1, 2)


def _by_size(sizes: np.ndarray) -> NullVariance:
    """Means of small groups are noisier, so only groups within a factor of two in size are alike."""
    band = np.log2(sizes / sizes.min()).astype(np.intp)
    member = band[:, None] == np.unique(band)
    counts = member.sum(axis=0)
    return lambda a, b, inflation: ((a * a) @ member @ ((b * b) @ member / counts) * inflation, None)


def _within_groups(starts: np.ndarray, sizes: np.ndarray) -> NullVariance:
    """The variance over shuffles within groups, or what the groups' disagreement shows if that is more.

    A few groups often agree by luck, so autocorrelation in the order of the rows is allowed for as well.
    """

    def variance(a: np.ndarray, b: np.ndarray, inflation: Any) -> tuple[np.ndarray, np.ndarray]:
        squares, products = (np.add.reduceat(a * v, starts, axis=1) for v in (a, b))
        terms = squares * (np.add.reduceat(b * b, starts) / np.maximum(sizes - 1, 1))
        shuffled = np.maximum(terms.sum(axis=1), _NOTHING)
        share = squares / squares.sum(axis=1, keepdims=True)
        carriers = shuffled**2 / np.maximum((terms**2).sum(axis=1), _NOTHING**2)
        if len(sizes) <= _FEW_GROUPS:
            shuffled = np.maximum(shuffled, _over_shifts(a, b, 1.0)[0])
        shuffled = shuffled * inflation
        residual = products - share * products.sum(axis=1, keepdims=True)
        found = np.maximum(((residual / np.maximum(1 - share, 1e-6)) ** 2).sum(axis=1), shuffled)
        # Satterthwaite's rule: only the excess is uncertain, and it rests on the groups that carry the sum.
        # The rule squares the excess's share, which is too hopeful where a few groups understate it.
        return found, np.maximum(carriers - 1, 1.0) / np.maximum(1 - shuffled / found, 1e-6)

    return variance


def _test(
    x: np.ndarray,
    y: np.ndarray,
    w: np.ndarray,
    df: int,
    design: NullVariance | None = None,
    least: np.ndarray | None = None,
    inflation: np.ndarray | None = None,
) -> np.ndarray:
    """P-values for centred ``x`` (n_variables, n_rows) against a centred ``y``; NaN where there is nothing to test.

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
    found, factor = [], 1.0 if inflation is None else inflation[varies]
    for a, b in sides:
        squares = a * a
        flat = squares.sum(axis=1) * (b @ b) / df * factor
        variance, variance_df = (flat, None) if design is None else design(a, b, factor)
        variance = np.maximum(variance, flat if least is None else np.maximum(flat, least[varies]))
        skew = np.einsum("ij,ij->i", squares, a) * ((b * b) @ b) / df / flat**1.5 * np.sqrt(variance / flat)
        z, size = temper_all(a @ b / np.sqrt(variance), skew), scale / variance
        found.append(betainc(np.maximum(size - 1, 1e-9) / 2, 0.5, np.clip(1 - z * z / size, 1e-13, 1.0)))
        if variance_df is not None:
            found.append(2 * stdtr(variance_df, -z))
    p[varies] = np.max(found, axis=0)
    return p
