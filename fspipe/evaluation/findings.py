"""Signs that a table will flatter any model: leaks, repeats, unnamed groups and rare classes."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, sparse, stats
from sklearn.linear_model import orthogonal_mp

from fspipe.core.errors import counted, listing
from fspipe.core.schema import Kind
from fspipe.core.table import Table

Finding = dict[str, Any]

_SAMPLE_ROWS, _FEWEST_ROWS, _SAMPLE_CELLS = 4000, 200, 2**23
_CLASS_LEAK, _AMOUNT_LEAK, _EXACT = 0.05, 0.01, 1e-6  # the share of the target that is left unexplained
_FITTED_COLUMNS, _PURSUED_COLUMNS = 500, 20
_REPEATED_SHARE, _IMBALANCE = 0.01, 19
_ENTITY = (
    "subject|patient|participant|person|user|customer|client|household|family|session|donor|animal|speaker"
)
_IDENTIFIER = re.compile(
    rf"(?i:(.*[\W_])?(uu)?id|id[\W_].*|({_ENTITY})[\W_]*(id|no|nr|nbr|num|number|code|key|name)?)|.*[a-z]I[Dd]"
)
_GROUP_CANDIDATES = 20
_IF_LEAK = "known only once the target is, add {} to data.drop, or the score will not hold for new rows."


def findings(table: Table) -> list[Finding]:
    """What a user should know before trusting a score, each with its ``kind``, ``message`` and ``features``.

    Leaks are sought in a sample of at most 4,000 rows; the other checks see every row.
    """
    sample, groups = _sample(table), _possible_groups(table)
    # Where each group has one label, the cure is to name the groups, not to drop their column.
    others = sample.select(~np.isin(sample.names, [found["features"][0] for found in groups]))
    leaks = _leaks(others) if others.n_features else []
    return [*leaks, *_repeated_rows(table, sample), *groups, *_imbalance(table)]


def shared_rows(train: Table, holdout: Table) -> list[Finding]:
    """A finding if the holdout repeats training rows much more often than those repeat each other."""
    joined = {name: np.append(getattr(train, name), getattr(holdout, name)) for name in ("rows", "y")}
    rows, keys = _rows_with_twins(train.changed(**joined, time=None, groups=None, weights=None))
    ours, theirs = keys[rows < train.n_rows], keys[rows >= train.n_rows]
    share = np.isin(theirs, ours).sum() / holdout.n_rows
    expected = pd.Series(ours).duplicated(keep=False).sum() / train.n_rows
    if share <= max(_REPEATED_SHARE, 2 / holdout.n_rows, 2 * expected):
        return []
    message = (
        f"{share:.0%} of the holdout's rows are also training rows, so its score is optimistic. "
        "Remove them from one side."
    )
    return _finding("shared_rows", message)


def _finding(kind: str, message: str, features: Any = ()) -> list[Finding]:
    return [{"kind": kind, "message": message, "features": list(features)}]


def _sample(table: Table) -> Table:
    """Rows in random order, so that ties say nothing. Rare classes keep their rows."""
    most = int(np.clip(_SAMPLE_CELLS // table.n_features, _FEWEST_ROWS, _SAMPLE_ROWS))
    rows = np.random.default_rng(0).permutation(table.n_rows)
    if table.task.n_classes and table.n_rows > most:
        place = pd.Series(rows).groupby(table.y[rows]).cumcount().to_numpy()
        return table.take_rows(rows[place < max(most // table.task.n_classes, 4)])
    return table.take_rows(rows[:most])


# Leaks


def _leaks(sample: Table) -> list[Finding]:
    left = np.concatenate([_unexplained(sample, values, part) for part, values in sample.blocks()])
    alone = left <= (_CLASS_LEAK if sample.task.n_classes else _AMOUNT_LEAK)
    found = []
    if alone.any():
        names = sample.names[alone][np.argsort(left[alone], kind="stable")]
        each, it = ("", "it") if len(names) == 1 else ("Each of ", "them")
        message = (
            f"{each}{listing(map(repr, names), 6)} all but gives the target away: on its own it explains "
            f"{np.floor(100 * (1 - left[alone].max())):.0f}% of it. If it numbers the rows or is {_IF_LEAK.format(it)}"
        )
        found = _finding("leak", message, names)
    numeric = np.flatnonzero((sample.schema.kinds == Kind.NUMERIC) & ~alone)
    likeliest = numeric[np.argsort(left[numeric], kind="stable")[: _SAMPLE_CELLS // sample.n_rows]]
    return found + _combination(sample.select(np.isin(np.arange(sample.n_features), likeliest)))


def _unexplained(sample: Table, values: np.ndarray, part: slice) -> np.ndarray:
    """Per feature: how much the targets of rows that are next to each other in it differ, with chance as 1.

    This sees any shape of dependence, and gaps that follow the class, and cannot overfit.
    """
    n, n_classes = sample.n_rows, sample.task.n_classes
    order = np.argsort(values.T, axis=1, kind="stable")
    ordered = np.take_along_axis(values.T, order, axis=1)
    gaps = np.isnan(ordered)
    tied = (ordered[:, 1:] == ordered[:, :-1]) | gaps[:, :-1]
    pairs = tied | ~sample.schema.categorical[part, None]
    if sample.groups is not None:  # a trait of the group would pass for a leak
        pairs &= np.diff(sample.groups[order], axis=1) != 0
    counts = np.unique(sample.y, return_counts=True)[1]
    if n_classes:
        changes = (np.diff(sample.y[order], axis=1) != 0) & pairs
        unavoidable = np.minimum((changes & ~tied).sum(axis=1), n_classes - 1)
        loss, chance = changes.sum(axis=1) - unavoidable, 1 - np.square(counts / n).sum()
    else:
        ranks = stats.rankdata(sample.y)
        pairs &= ~gaps[:, 1:]
        loss, chance = (np.square(np.diff(ranks[order], axis=1)) * pairs).sum(axis=1), 2 * ranks.var()
    seen = pairs.sum(axis=1)
    # Among many columns and few rows, some column fits by luck.
    beyond_luck = seen * stats.entropy(counts) / 2 > np.log(sample.n_features) + 10
    judged = beyond_luck & (seen >= n / 2) & (sample.schema.kinds[part] != Kind.TEXT)
    return np.where(judged, loss / np.maximum(seen * chance, 1e-12), 1.0)


def _combination(sample: Table) -> list[Finding]:
    """A sum of several features, or a product, that equals the target."""
    if sample.n_features < 2:
        return []
    rows, columns = _without_gaps(sample.values)
    X, y, names = sample.values[np.ix_(rows, columns)], sample.y[rows].astype(float), sample.names[columns]
    terms = _exact_terms(X, y)
    formula = _sum_text({names[j]: slope for j, slope in terms.items()})
    if not terms and not sample.task.n_classes and (y > 0).all():
        positive = (X > 0).all(axis=0)
        terms, names = _exact_terms(np.log(X[:, positive]), np.log(y)), names[positive]
        formula = " * ".join(f"{names[j]}^{power:.3g}".removesuffix("^1") for j, power in terms.items())
    if len(terms) < 2:
        return []
    message = (
        f"{formula} gives the target away: it fixes the target in all {len(y):,} rows checked. "
        f"If these columns are {_IF_LEAK.format('them')}"
    )
    return _finding("leak", message, names[list(terms)])


def _without_gaps(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Masks of rows and columns with no gap among them: the fullest columns, while half of the rows remain."""
    gaps = np.isnan(values)
    order = np.argsort(gaps.sum(axis=0), kind="stable")
    complete = ~np.logical_or.accumulate(gaps[:, order], axis=1)
    taken = np.count_nonzero(complete.mean(axis=0) >= 0.5)
    return complete[:, taken - 1] | (taken == 0), np.isin(np.arange(len(order)), order[:taken])


def _exact_terms(X: np.ndarray, y: np.ndarray) -> dict[int, float]:
    """The slopes of the columns whose weighted sum is ``y``, up to a constant, if there are such."""
    telling = len(y) - np.unique(y, return_counts=True)[1].max()
    at = np.flatnonzero(np.ptp(X, axis=0) > 0)
    if len(at) < 2 or telling < 10:
        return {}
    X, y = X[:, at] - X[:, at].mean(axis=0), y - y.mean()
    scale, size = np.linalg.norm(X, axis=0), np.linalg.norm(y)
    X, y = X / scale, y / size
    chosen = np.arange(len(at))
    if len(at) > min(len(y) // 2, _FITTED_COLUMNS):
        with warnings.catch_warnings(action="ignore"):  # it warns when the fit is exact
            chosen = np.flatnonzero(orthogonal_mp(X, y, n_nonzero_coefs=min(len(y) // 4, _PURSUED_COLUMNS)))
    needed = chosen[_needed_columns(X[:, chosen], y)] if len(chosen) else chosen
    # A few rare columns can always be found to fit a few rare targets.
    if not 0 < len(needed) <= telling / 5:
        return {}
    slopes = np.linalg.lstsq(X[:, needed], y)[0]
    if np.square(y - X[:, needed] @ slopes).sum() > 2 * _EXACT:
        return {}
    return dict(zip(at[needed].tolist(), (slopes * size / scale[needed]).tolist(), strict=True))


def _needed_columns(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The columns that an exact fit of ``y`` cannot do without; none if the fit is not exact."""
    factor, pivots, rank, _ = linalg.lapack.dpstrf(X.T @ X, tol=1e-10)
    columns = pivots[:rank] - 1
    inverse = linalg.solve_triangular(factor[:rank, :rank], np.eye(rank))
    slopes = inverse @ (inverse.T @ (y @ X)[columns])
    left = np.square(y - X[:, columns] @ slopes).sum()
    rise_without = np.square(slopes) / np.square(inverse).sum(axis=1)
    return np.sort(columns[(rise_without > left + 1e-12) & (left < _EXACT)])


def _sum_text(slopes: dict[str, float]) -> str:
    parts = [
        f"{'-' if slope < 0 else '+'} " + f"{abs(slope):.3g} * {name}".removeprefix("1 * ")
        for name, slope in sorted(slopes.items(), key=lambda term: term[1] < 0)
    ]
    rest = f" and {counted(len(parts) - 8, 'further term')}" if len(parts) > 8 else ""
    return " ".join(parts[:8]).removeprefix("+ ") + rest


# Rows that belong together


def _repeated_rows(table: Table, sample: Table) -> list[Finding]:
    rows, keys = _rows_with_twins(table)
    groups = rows if table.groups is None else table.groups[rows]
    # Copies within one group never straddle a split.
    repeats = len(pd.DataFrame({"key": keys, "group": groups}).drop_duplicates()) - len(pd.unique(keys))
    if repeats < max(2, _REPEATED_SHARE * table.n_rows) or repeats < 3 * _chance_repeats(table, sample):
        return []
    message = (
        f"{counted(repeats, 'row')} ({repeats / table.n_rows:.0%}) repeat another row exactly, target included. "
        "A copy in the training rows makes a test row look easy. If they are not separate observations, remove "
        "them, or give the copies one value in a column for data.group_by."
    )
    return _finding("repeated_rows", message)


def _rows_with_twins(table: Table) -> tuple[np.ndarray, np.ndarray]:
    """The rows that equal another, and a hash of each. A row is read only until it differs from all others."""
    rows, keys = np.arange(table.n_rows), _hashed(table.y[:, None], 0)
    if table.time is not None:
        keys += _hashed(table.time[:, None], 1)
    start, width = 0, 2
    if sparse.issparse(table.store):
        values = sparse.csr_matrix(table.stored())
        values.data = np.nan_to_num(values.data, nan=np.pi)
        keys += _hashed((values @ np.random.default_rng(0).random(table.n_features))[:, None], 2)
        start = table.n_features
    while True:
        twinned = pd.Series(keys).duplicated(keep=False).to_numpy()
        rows, keys = rows[twinned], keys[twinned]
        if not len(rows) or start >= table.n_features:
            return rows, keys
        view, stop = table.take_rows(rows), min(start + width, table.n_features)
        step = max(1, 2**20 // len(rows))
        for first in range(start, stop, step):
            keys += _hashed(view.stored(slice(first, min(first + step, stop))), first + 2)
        start, width = stop, 4 * width


def _hashed(values: np.ndarray, first: int) -> np.ndarray:
    """A hash of each row that can be added to that of its other columns."""
    bits = np.where(np.isnan(values), np.inf, values + 0.0).view(np.uint64)
    bits += np.random.default_rng(first).integers(2**64, size=values.shape[1], dtype=np.uint64)
    return pd.util.hash_array(bits.ravel("F"), categorize=False).reshape(bits.shape[::-1]).sum(axis=0)


def _chance_repeats(table: Table, sample: Table) -> float:
    """How many rows would repeat if the columns were independent, as with a few yes-or-no questions."""
    alike = 1.0
    for _, values in sample.blocks():
        for column in values.T:
            alike *= np.square(np.unique(column, return_counts=True)[1] / len(column)).sum()
            if alike * table.n_rows < 1e-4:
                return 0.0
    return -table.n_rows * np.expm1(-alike * table.n_rows / 2)


def _possible_groups(table: Table) -> list[Finding]:
    """Columns that are named like an identifier, or have as many levels as one, and whose values repeat."""
    if table.groups is not None:
        return []
    many = max(50, table.n_rows / 20)
    candidates = [j for j, name in enumerate(table.names) if _IDENTIFIER.fullmatch(name)]
    candidates += [
        j for j in np.flatnonzero(table.schema.categorical).tolist() if len(table.schema.levels[j]) > many
    ]
    found = []
    for j in list(dict.fromkeys(candidates))[:_GROUP_CANDIDATES]:
        counts, name = pd.Series(table.column(j)).value_counts(sort=False), table.names[j]
        spread = len(counts) >= 10 and counts.max() < table.n_rows / 4 and counts.sum() > 0.9 * table.n_rows
        if spread and len(counts) < 0.9 * counts.sum() and not (counts.index % 1).any():
            message = (
                f"'{name}' looks like an identifier, but has only {len(counts):,} values in {counts.sum():,} "
                f"rows. If rows with the same value belong together, set data.group_by={name}, or the score "
                "will be too high for new ones."
            )
            found += _finding("possible_group", message, [name])
    return found


def _imbalance(table: Table) -> list[Finding]:
    if not table.task.n_classes:
        return []
    counts = np.bincount(table.y)
    rarest = np.where(counts > 0, counts, table.n_rows + 1).argmin()
    if counts.max() <= _IMBALANCE * counts[rarest]:
        return []
    suited = "average_precision" if table.task.n_classes == 2 else "f1_macro, or merge the rare classes"
    message = (
        f"The class '{table.task.classes[rarest]}' has only {counts[rarest]:,} of the {table.n_rows:,} rows, and "
        f"'{table.task.classes[counts.argmax()]}' has {counts.max():,}. Accuracy would mislead, and any score "
        f"rests on those few rows. Consider model.class_weight=balanced and metric={suited}."
    )
    return _finding("imbalance", message)
