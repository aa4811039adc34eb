"""Features that give the target away, alone or in an exact formula."""

import warnings

import numpy as np
from scipy import linalg, stats
from sklearn.linear_model import orthogonal_mp

from fspipe.data.schema import Kind
from fspipe.data.table import Table
from fspipe.evaluation.outcome import Finding, finding
from fspipe.runtime.errors import counted, listing

_CLASS_LEAK, _NUMBER_LEAK, _EXACT = 0.05, 0.01, 1e-6  # the share of the target that is left unexplained
_FITTED_COLUMNS, _PURSUED_COLUMNS, _COMBINED_CELLS = 500, 20, 2**23
_IF_LEAK = "known only once the target is, add {} to data.drop, or the score will not hold for new rows."


def leaks(sample: Table) -> list[Finding]:
    """The rows of ``sample`` must be in random order."""
    left = np.concatenate([_unexplained(sample, values, part) for part, values in sample.blocks()])
    alone = left <= (_CLASS_LEAK if sample.task.n_classes else _NUMBER_LEAK)
    found = []
    if alone.any():
        names = sample.names[alone][np.argsort(left[alone], kind="stable")]
        each, it = ("", "it") if len(names) == 1 else ("Each of ", "them")
        message = (
            f"{each}{listing(map(repr, names), 6)} all but gives the target away: on its own it explains "
            f"{np.floor(100 * (1 - left[alone].max())):.0f}% of it. If it numbers the rows or is {_IF_LEAK.format(it)}"
        )
        found = [finding("leak", message, names)]
    numeric = np.flatnonzero((sample.schema.kinds == Kind.NUMERIC) & ~alone)
    likeliest = numeric[np.argsort(left[numeric], kind="stable")[: _COMBINED_CELLS // sample.n_rows]]
    return found + _combination(sample.select(np.isin(np.arange(sample.n_features), likeliest)))


def _unexplained(sample: Table, values: np.ndarray, part: slice) -> np.ndarray:
    """Per feature: how much the targets of rows that are next to each other in it differ, with chance as 1.

    This sees any shape of dependence, and missing values that follow the class, and cannot overfit.
    """
    n, n_classes = sample.n_rows, sample.task.n_classes
    order = np.argsort(values.T, axis=1, kind="stable")
    ordered = np.take_along_axis(values.T, order, axis=1)
    missing = np.isnan(ordered)
    tied = (ordered[:, 1:] == ordered[:, :-1]) | missing[:, :-1]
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
        pairs &= ~missing[:, 1:]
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
    rows, columns = _complete(sample.values)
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
    return [finding("leak", message, names[list(terms)])]


def _complete(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Masks of rows and columns with no missing value: the fullest columns, while half of the rows remain."""
    missing = np.isnan(values)
    order = np.argsort(missing.sum(axis=0), kind="stable")
    complete = ~np.logical_or.accumulate(missing[:, order], axis=1)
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
