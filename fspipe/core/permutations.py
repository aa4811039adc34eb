"""How each study design lets its target be permuted."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from fspipe.data.schema import Kind
from fspipe.data.table import Table

_NEARLY_ONE_LABEL = 0.8  # the share of the target's variance that lies between groups
_SIMILAR_SIZE = 1.5
_ENOUGH_ARRANGEMENTS = 200
_LONG_GROUP = 100  # rows
_WEAK_TREND, _STRONG_TREND = 0.15, 0.5  # correlations of the target with time

# From a generator and a count to that many row orders, with shape (count, n_rows).
Draws = Callable[[np.random.Generator, int], np.ndarray]


@dataclass(frozen=True)
class Scheme:
    """A way to draw targets under the null hypothesis: ``table.y[scheme.draw(rng)]``."""

    rule: str  # completes "The target was ..."
    draws: Draws
    arrangements: float = np.inf  # how many different targets there are, the observed one included
    score_weights: np.ndarray | None = None  # row weights that the test statistic must use
    invalid: str | None = None  # why no p-value may be reported, if so
    hypothesis: str = "chance"

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        return self.draws(rng, 1)[0]


def permutation_scheme(
    table: Table, strata: np.ndarray | None = None, between: bool = False, serial: bool = False
) -> Scheme:
    """The design's rule. Rows, or groups, change places only within ``strata``, if given.

    ``between`` asks for whole groups to be exchanged, if enough are of similar size, whatever the target.
    ``serial`` is for one fold of a table whose target is autocorrelated within groups. Short groups are then
    exchanged, since the seam of a circular shift makes the far tail, which a fold's test needs, too thin.
    """
    if table.groups is not None:
        group = np.unique(table.groups, return_inverse=True)[1]
        # Under time too, where a shift would only hand each group its own label back.
        repeated = table.time is None or 1 < group.max() + 1 < table.n_rows
        # A found group may join two subjects, whose rows must not be shuffled as if they were one's.
        if table.groups_found or (
            repeated and _between_share(table.task.columns(table.y), group) >= _NEARLY_ONE_LABEL
        ):
            return _exchanges(table, group, strata)
    if table.time is not None:
        return _shifts(table, table.time)
    if table.groups is None:
        within = np.zeros(table.n_rows, dtype=np.intp) if strata is None else strata
        return Scheme("shuffled among rows", shuffler(within), _arrangements(table.y, within))
    if serial and np.median(np.bincount(group)) < _LONG_GROUP:
        return _exchanges(table, group, strata)
    whole = _exchanges(table, group, strata) if between else None
    if whole and whole.score_weights is None and whole.arrangements >= _ENOUGH_ARRANGEMENTS:
        return whole
    return _within_groups(table, group, serial or is_serial_within_groups(table))


def _within_groups(table: Table, group: np.ndarray, serial: bool) -> Scheme:
    """A shuffle within each group, or a circular shift where neighbouring rows have similar targets."""
    purpose = "within each group, which tests whether features tell rows of one group apart"
    sizes, rows = np.bincount(group), np.argsort(group, kind="stable")
    if not serial:
        count = _arrangements(table.y, group)
        return Scheme(f"shuffled {purpose}", shuffler(group), count, hypothesis="within_groups")
    starts = (np.cumsum(sizes) - sizes)[group]
    place = np.argsort(rows) - starts

    def draws(rng: np.random.Generator, count: int) -> np.ndarray:
        return rows[starts + (place + rng.integers(sizes, size=(count, len(sizes)))[:, group]) % sizes[group]]

    varies = np.bincount(group, table.y != table.y[rows[starts]]) > 0
    count = float(np.exp(min(np.log(sizes[varies]).sum(), 700.0)).round())
    return Scheme(f"shifted circularly {purpose}", draws, count, hypothesis="within_groups")


def is_serial_within_groups(table: Table) -> bool:
    """Whether the targets of consecutive rows of a group are more alike than shuffling makes them."""
    if table.groups is None:
        return False
    rows = np.argsort(table.groups, kind="stable")
    _, group, sizes = np.unique(table.groups[rows], return_inverse=True, return_counts=True)
    y = table.task.columns(table.y)[rows]
    rest = _less_group_means(y, group)
    squares = np.bincount(group, np.square(rest).sum(axis=1))
    neighbours = (rest[1:] * rest[:-1])[group[1:] == group[:-1]].sum()
    # Under shuffling, a group's sum has the mean -squares / size and a variance near squares ** 2 / size.
    return bool(neighbours + (squares / sizes).sum() > 2 * np.sqrt((np.square(squares) / sizes).sum()))


def has_group_traits(table: Table) -> bool:
    """Whether some feature varies only between groups, so that shuffling within them could never test it."""
    if table.groups is None:
        return False
    _, first, group = np.unique(table.groups, return_index=True, return_inverse=True)
    for part, values in table.blocks():
        steady = ((values == values[first[group]]) | np.isnan(values)).all(axis=0)
        varies = np.fmax.reduce(values, axis=0) > np.fmin.reduce(values, axis=0)
        if (steady & varies & (table.schema.kinds[part] != Kind.TEXT)).any():
            return True
    return False


def shuffler(strata: np.ndarray) -> Draws:
    """Row orders in which every row stays in its stratum."""
    place = np.argsort(np.argsort(strata, kind="stable"))
    return lambda rng, count: np.argsort(strata + rng.random((count, len(strata))) / 2, axis=1)[:, place]


def _less_group_means(y: np.ndarray, group: np.ndarray) -> np.ndarray:
    sums = np.column_stack([np.bincount(group, column) for column in y.T])
    return y - (sums / np.bincount(group)[:, None])[group]


def _between_share(y: np.ndarray, group: np.ndarray) -> float:
    sizes = np.bincount(group)
    if len(sizes) == len(y):
        return 1.0
    within = (_less_group_means(y, group) ** 2).sum() / (len(y) - len(sizes))
    return float(1 - within / max(y.var(axis=0, ddof=1).sum(), np.finfo(float).tiny))


def _arrangements(labels: np.ndarray, strata: np.ndarray) -> float:
    codes = np.unique(labels, return_inverse=True)[1]
    cells = np.unique(strata * (codes.max() + 1) + codes, return_counts=True)[1]
    log_count = gammaln(np.bincount(strata) + 1).sum() - gammaln(cells + 1).sum()
    return float(np.exp(min(log_count, 700.0)).round())


def _exchanges(table: Table, group: np.ndarray, strata: np.ndarray | None) -> Scheme:
    sizes = np.bincount(group)
    rows = np.argsort(group, kind="stable") if table.time is None else np.lexsort((table.time, group))
    starts = np.cumsum(sizes) - sizes
    place = np.empty_like(rows)
    place[rows] = np.arange(len(rows)) - starts[group[rows]]
    labels = np.bincount(group, table.y) / sizes
    band, weights = _size_bands(sizes), None
    rule = "exchanged between groups of similar size"
    if band.any() and _arrangements(labels, band) < _ENOUGH_ARRANGEMENTS:
        band, weights = np.zeros_like(band), 1.0 / sizes[group]
        rule = "exchanged between all groups, weighted equally because too few are of similar size"
    if strata is not None:
        band = band * (strata.max() + 1) + strata[rows[starts]]
    shuffle = shuffler(band)

    def draws(rng: np.random.Generator, count: int) -> np.ndarray:
        donor = shuffle(rng, count)[:, group]
        return rows[starts[donor] + place % sizes[donor]]

    return Scheme(rule, draws, _arrangements(labels, band), weights)


def _size_bands(sizes: np.ndarray) -> np.ndarray:
    floors = [sizes.min()]
    for size in np.unique(sizes):
        if size > floors[-1] * _SIMILAR_SIZE:
            floors.append(size)
    return np.searchsorted(floors, sizes, side="right") - 1


def _shifts(table: Table, time: np.ndarray) -> Scheme:
    rows = np.argsort(time, kind="stable")
    place = np.argsort(rows)
    # Shifting by whole times keeps rows that share a time together.
    offsets = np.unique(time, return_counts=True)[1].cumsum()
    invalid = None
    trend = _trend(table.task.columns(table.y)[rows], offsets)
    if trend:
        invalid = (
            f"the target trends with time (correlation {trend:.2f}), so any feature that also trends would "
            "look significant. Predict its change or a detrended version instead"
        )

    def draws(rng: np.random.Generator, count: int) -> np.ndarray:
        return rows[(place + rng.choice(offsets, (count, 1))) % len(rows)]

    return Scheme("shifted circularly in time", draws, len(offsets), invalid=invalid)


def _trend(y: np.ndarray, ends: np.ndarray) -> float:
    """The correlation with time of a target in time order, if more than its wandering explains; else 0."""
    # Rows that share a time may stand in any order, such as by class, so each gets their middle place.
    sizes = np.diff(ends, prepend=0)
    place = np.repeat(ends - sizes / 2, sizes)
    if len(ends) < 2:
        return 0.0
    place, y = (place - place.mean()) / place.std(), y[:, y.std(axis=0) > 0]
    y = (y - y.mean(axis=0)) / y.std(axis=0)
    slopes = place @ y / len(y)
    rest = y - np.outer(place, slopes)
    memory = ((rest[1:] * rest[:-1]).sum(axis=0) / np.maximum(np.square(rest).sum(axis=0), 1e-12)).clip(
        0, 0.99
    )
    by_chance = 2.5 * np.sqrt((1 + memory) / (1 - memory) / len(y))
    limit = np.maximum(by_chance.clip(_WEAK_TREND, _STRONG_TREND), 2.5 / np.sqrt(len(y)))
    return float(np.abs(slopes)[np.abs(slopes) > limit].max(initial=0.0))
