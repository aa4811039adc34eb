"""Folds, holdouts and subsamples that respect classes, groups and time."""

import warnings
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.model_selection import KFold, StratifiedKFold, train_test_split

from fspipe.core.errors import UserError, counted
from fspipe.core.table import Table
from fspipe.kernels.dealing import deal

Split = tuple[np.ndarray, np.ndarray]  # training and test rows, as positions in the table that was split
# A count; {n: 5, shuffle: false}; 0 for the training score; a scikit-learn splitter; or a list of splits,
# which number the rows of the user's whole table.
Folds = Any


def fold_count(folds: Folds) -> int | None:
    """The number of folds asked for; None for a splitter or a list of splits."""
    if isinstance(folds, list | tuple) or (hasattr(folds, "split") and not isinstance(folds, str)):
        return None
    return folds.get("n", 5) if isinstance(folds, Mapping) else folds


def check_folds(folds: Folds, where: str = "folds") -> None:
    """Refuse a ``folds`` setting of the wrong form."""
    if folds is not None and (n := fold_count(folds)) is None:
        return
    stray = isinstance(folds, Mapping) and set(folds) - {"n", "shuffle"}
    if folds is None or stray or not isinstance(n, int | np.integer) or n < 0 or n == 1:
        raise UserError(
            f"{where} should be a count of 2 or more, {{n: 5, shuffle: false}}, or 0, but it is {folds!r}."
        )


def check_given_splits(table: Table, folds: Folds) -> list[Split]:
    """The splits of a splitter or a list, refused if they ignore the design. Nothing for a count."""
    if fold_count(folds) is not None:
        return []
    splits = make_splits(table, folds, 0)
    for train, test in splits:
        if table.groups is not None and np.intersect1d(table.groups[train], table.groups[test]).size:
            raise UserError(
                "folds: a group is on both sides of a split. Give a count, or a splitter of groups."
            )
        if table.time is not None and table.time[train].max() >= table.time[test].min():
            raise UserError("folds: a split trains on times that are not before its test rows. Give a count.")
    return splits


def make_splits(table: Table, folds: Folds, seed: int) -> list[Split]:
    """Split into the folds asked for, or the most that leave every fold something to fit and to score.

    Without groups or time these are scikit-learn's ``KFold`` or ``StratifiedKFold`` for the seed.
    """
    if isinstance(folds, list | tuple):
        return _listed(table, folds)
    if fold_count(folds) is None:
        return _from_splitter(table, folds)
    spec = folds if isinstance(folds, Mapping) else {"n": folds}
    if spec.get("n", 5) == 0:
        return [(np.arange(table.n_rows),) * 2]
    for n in range(min(spec.get("n", 5), _most_folds(table)), 1, -1):
        splits = _partition(table, n, seed if spec.get("shuffle", True) else None)
        if all(usable(table, split) for split in splits):
            return splits
    raise UserError(f"Too little data to cross-validate: {describe_size(table)}")


def _listed(table: Table, folds: Folds) -> list[Split]:
    """The listed splits among this table's rows. One that is left with nothing to fit or score is omitted."""
    place = np.full(table.store.shape[0], -1)
    place[table.rows] = np.arange(table.n_rows)
    try:
        whole = [(place[np.asarray(train)], place[np.asarray(test)]) for train, test in folds]
    except (ValueError, IndexError, TypeError) as error:
        raise UserError(f"folds: cannot split {counted(len(place), 'row')} that way ({error}).") from None
    splits = []
    for listed_train, listed_test in whole:
        train, test = listed_train[listed_train >= 0], listed_test[listed_test >= 0]
        intact = len(train) == len(listed_train) and len(test) == len(listed_test)
        if intact or (len(train) and len(test) and np.ptp(table.y[train]) > 0):
            splits.append((train, test))
    if not splits:
        raise UserError(
            f"folds: among the {counted(table.n_rows, 'row')} that an outer fold, a holdout or max_rows leaves, "
            "no listed split has both rows to test on and two values of the target to train on. "
            "List splits that differ from the outer ones, or give a count or a splitter."
        )
    return splits


def _from_splitter(table: Table, folds: Folds) -> list[Split]:
    rows, grouped = np.arange(table.n_rows), {} if table.groups is None else {"groups": table.groups}
    try:
        with warnings.catch_warnings(action="ignore"):  # that groups are ignored, which is checked apart
            splits = folds.split(rows[:, None], table.y, **grouped)
            return [(rows[train], rows[test]) for train, test in splits]
    except (ValueError, IndexError, TypeError) as error:
        raise UserError(f"folds: cannot split {counted(table.n_rows, 'row')} that way ({error}).") from None


def usable(table: Table, split: Split) -> bool:
    """Whether a model can be fitted on one side and every usual metric computed on the other."""
    train, test = table.y[split[0]], table.y[split[1]]
    if len(train) < 2 or len(test) < 2:
        return False
    return train.min() < train.max() and (table.task.n_classes > 2 or test.min() < test.max())


def describe_size(table: Table) -> str:
    """What limits splitting this table, and what to do about it."""
    text = f"there are {counted(table.n_rows, 'row')} (n_samples={table.n_rows})"
    if table.groups is not None:
        text += f" in {counted(len(np.unique(table.groups)), 'group')}"
    if table.time is not None:
        text += f" at {counted(len(np.unique(table.time)), 'time')}"
    if table.task.n_classes:
        counts = np.bincount(table.y, minlength=table.task.n_classes)
        text += f", and the class '{table.task.classes[counts.argmin()]}' has {counts.min():,}"
    elif (others := table.n_rows - np.unique(table.y, return_counts=True)[1].max()) < table.n_rows / 2:
        text += f", and the target has one value in all but {others:,}"
    more = "more data" if table.groups is None else "more groups"
    fix = "a smaller evaluation.gap" if table.gap.rows or table.gap.span else more
    fix += ", in which the classes are spread over time" * bool(
        table.time is not None and table.task.n_classes
    )
    return f"{text}. Each side of a split needs two values of the target. Use {fix}."


def _most_folds(table: Table) -> int:
    most = table.n_rows // 2
    if table.task.n_classes:
        counts = np.bincount(table.y, minlength=2)
        most = min(most, counts.min() if len(counts) == 2 else counts.max())
    return int(most if table.groups is None else min(most, int(np.count_nonzero(np.bincount(table.groups)))))


def _partition(table: Table, n: int, seed: int | None) -> list[Split]:
    if table.time is not None:
        order = np.argsort(table.time, kind="stable")
        places = np.arange(1, n + 1) * table.n_rows // (n + 1)
        # If the target has one value at first, testing starts once there has been something to learn from.
        changes = np.flatnonzero(table.y[order] != table.y[order[0]])
        if len(changes) and changes[0] >= places[0]:
            start = changes[len(changes) // (n + 1)] + 1
            places = np.minimum(start + np.arange(n) * (table.n_rows - start) // n, table.n_rows - 1)
        edges = table.time[order[places]]
        ends = [*edges[1:], np.inf]
        return [time_split(table, start, end, seed or 0) for start, end in zip(edges, ends, strict=True)]
    fold = _assign(table, n, seed)
    return [((fold != k).nonzero()[0], (fold == k).nonzero()[0]) for k in range(n)]


def _assign(table: Table, n: int, seed: int | None) -> np.ndarray:
    if table.groups is not None:
        return _assign_groups(table, table.groups, n, seed)
    if not table.task.n_classes:
        return _pattern((table.n_rows,), n, seed)
    # StratifiedKFold depends only on the class sizes in order of first appearance, so its answer can be
    # reused for every permutation of a target.
    _, first, inverse, counts = np.unique(table.y, return_index=True, return_inverse=True, return_counts=True)
    fold = np.empty(table.n_rows, dtype=np.int32)
    fold[np.argsort(first[inverse], kind="stable")] = _pattern(tuple(counts[np.argsort(first)]), n, seed)
    return fold


@lru_cache(maxsize=64)
def _pattern(sizes: tuple[int, ...], n: int, seed: int | None) -> np.ndarray:
    splitter = StratifiedKFold if len(sizes) > 1 else KFold
    y = np.repeat(np.arange(len(sizes)), sizes)
    return _fold_numbers(splitter(n, shuffle=seed is not None, random_state=seed), y)


def _assign_groups(table: Table, groups: np.ndarray, n: int, seed: int | None) -> np.ndarray:
    """Largest groups first, each to the fold that holds least of the classes that the group brings."""
    group = _renumbered(groups)
    labels = table.y if table.task.n_classes else np.zeros(table.n_rows, dtype=np.intp)
    counts, sizes = _class_counts(group, labels), np.bincount(group)
    shares = counts.data / np.bincount(labels)[counts.indices]
    order = np.arange(len(sizes)) if seed is None else np.random.default_rng(seed).permutation(len(sizes))
    # Sizes within a factor of two count as equal, which leaves the seed something to shuffle.
    order = order[np.argsort(-np.log2(sizes).astype(np.int8)[order], kind="stable")]
    return deal(counts.indptr.astype(np.int64), counts.indices.astype(np.int64), shares, order, n)[group]


def _renumbered(codes: np.ndarray) -> np.ndarray:
    """Codes 0, 1, ... in the same order, with none unused."""
    return (np.cumsum(np.bincount(codes) > 0) - 1)[codes]


def _class_counts(group: np.ndarray, labels: np.ndarray) -> sparse.csr_array:
    """The number of rows of each group and class, as (n_groups, n_classes)."""
    return sparse.csr_array((np.ones(len(group)), (group, labels)))


def _fold_numbers(splitter: Any, y: np.ndarray) -> np.ndarray:
    fold = np.empty(len(y), dtype=np.int32)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        for k, (_, test) in enumerate(splitter.split(y, y)):
            fold[test] = k
    return fold


def time_split(table: Table, start: float, end: float = np.inf, seed: int = 0) -> Split:
    """Test on times from ``start`` until ``end``, and train on what precedes them by the gap."""
    assert table.time is not None
    train, test = table.time < start - table.gap.span, (table.time >= start) & (table.time < end)
    if table.gap.rows:
        earlier = np.sort(table.time[train])
        train &= table.time < (earlier[-table.gap.rows] if len(earlier) >= table.gap.rows else -np.inf)
    if table.groups is not None:
        # A group seen on both sides gives up one of them, so that panel data still has both.
        both = np.random.default_rng(seed).permutation(
            np.intersect1d(table.groups[train], table.groups[test])
        )
        train &= ~np.isin(table.groups, both[1::2])
        test &= ~np.isin(table.groups, both[::2])
    return np.flatnonzero(train), np.flatnonzero(test)


def holdout_split(table: Table, fraction: float, seed: int) -> Split:
    """Hold out a share of the rows: the latest, whole groups, or scikit-learn's ``train_test_split``."""
    if table.time is not None:
        return time_split(table, np.sort(table.time)[int(table.n_rows * (1 - fraction))], seed=seed)
    rows = np.arange(table.n_rows)
    lone = table.task.n_classes and (np.bincount(table.y) == 1).any()  # scikit-learn cannot stratify that
    if table.groups is not None or lone:
        test = subsample(table, round(table.n_rows * fraction), np.random.default_rng(seed))
        if lone:
            test = test[np.bincount(table.y)[table.y[test]] > 1]
        return np.setdiff1d(rows, test), test
    try:
        train, test = train_test_split(
            rows, test_size=fraction, random_state=seed, stratify=table.y if table.task.n_classes else None
        )
    except ValueError:
        raise UserError(
            f"Cannot hold out {fraction:g} of the rows; try another share. Note that {describe_size(table)}"
        ) from None
    return train, test


def subsample(table: Table, size: int, rng: np.random.Generator, stratify: bool = True) -> np.ndarray:
    """About ``size`` rows in their order: whole groups or times, and each class in proportion."""
    if table.groups is not None:
        unit = _renumbered(table.groups)
    else:
        unit = (
            np.arange(table.n_rows) if table.time is None else np.unique(table.time, return_inverse=True)[1]
        )
    sizes = np.bincount(unit)
    stratum = _strata(unit, table.y) if stratify and table.task.n_classes else np.zeros(len(sizes), np.intp)
    order = rng.permutation(len(sizes))
    chosen, in_order = np.zeros(len(sizes), dtype=bool), stratum[order]
    for label in np.flatnonzero(np.bincount(stratum)):
        members = order[in_order == label]
        quota = sizes[members].sum() * size / table.n_rows
        # A group that is larger than the whole quota goes last, where it cannot cut the sample short.
        members = members[np.argsort(sizes[members] > quota, kind="stable")]
        chosen[members[: max(1, np.searchsorted(np.cumsum(sizes[members]), quota, "right"))]] = True
    return np.flatnonzero(chosen[unit])


def _strata(unit: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Each unit's most frequent class; or one stratum for all, if most units hold several classes."""
    stratum = np.zeros(unit.max() + 1, dtype=np.intp)
    stratum[unit] = y
    mixed = np.zeros(len(stratum), dtype=bool)
    mixed[unit[stratum[unit] != y]] = True
    if mixed.mean() > 0.5:
        return np.zeros_like(stratum)
    if mixed.any():
        rows = mixed[unit]
        stratum[mixed] = _class_counts(_renumbered(unit[rows]), y[rows]).argmax(axis=1)
    return stratum


def clusters(table: Table) -> np.ndarray | None:
    """Codes 0, 1, ... of the sets of rows that depend on each other: groups, or else blocks of time.

    None if rows are independent. Resampling takes whole clusters, and tests count clusters, not rows.
    """
    if table.groups is not None:
        return _renumbered(table.groups)
    if table.time is None:
        return None
    earlier = np.searchsorted(np.sort(table.time), table.time)
    return np.unique(earlier * int(np.sqrt(table.n_rows)) // table.n_rows, return_inverse=True)[1]
