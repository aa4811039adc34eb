"""Folds, holdouts and subsamples that respect classes, groups and time."""

import warnings
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.model_selection import KFold, StratifiedKFold, train_test_split

from fspipe.core.folds import Folds, FoldsSpec, Split
from fspipe.core.time_splits import time_folds, time_split
from fspipe.data.table import Table
from fspipe.kernels.statistics.group_folds import deal
from fspipe.runtime.errors import UserError, counted

MOST_FOLDS = 1000  # of a column, or of groups left out one at a time


def fold_count(folds: FoldsSpec) -> int | None:
    """The number of folds asked for; None if the user's own design decides it."""
    return Folds.of(folds).count


def check_given_splits(table: Table, folds: FoldsSpec) -> list[Split]:
    """The splits of the user's own design, refused if they ignore groups or time. Nothing for a count."""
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


def make_splits(table: Table, folds: FoldsSpec, seed: int) -> list[Split]:
    """Split into the folds asked for, or the most that leave every fold something to fit and to score.

    Without groups or time these are scikit-learn's ``KFold`` or ``StratifiedKFold`` for the seed.
    """
    folds = Folds.of(folds)
    if folds.listed is not None:
        return _listed(table, folds.listed)
    if folds.splitter is not None:
        return _from_splitter(table, folds.splitter)
    if folds.count is None:
        return _leave_one_out(table, folds)
    if folds.count == 0:
        return [(np.arange(table.n_rows),) * 2]
    most = table.task.most_folds(table.y)
    if table.groups is not None:
        most = min(most, len(np.unique(table.groups)))
    for n in range(min(folds.count, most), 1, -1):
        if table.time is None:
            splits = _each_in_turn(_assign(table, n, seed if folds.shuffle else None), range(n))
        else:
            splits = time_folds(table, n, folds, seed if folds.shuffle else 0)
        if all(usable(table, split) for split in splits):
            return splits
    raise UserError(f"Too little data to cross-validate: {describe_size(table)}")


def _each_in_turn(fold: np.ndarray, numbers: Iterable[int]) -> list[Split]:
    return [((fold != k).nonzero()[0], (fold == k).nonzero()[0]) for k in numbers]


def _leave_one_out(table: Table, folds: Folds) -> list[Split]:
    if folds.column is not None:
        raise UserError(
            "folds: a column can give the outer folds only. Set evaluation.folds, or give a list."
        )
    if table.groups is None:
        raise UserError("folds=groups leaves out one group at a time, but there are none. Set data.group_by.")
    groups = np.unique(table.groups)
    if not 1 < len(groups) <= MOST_FOLDS:
        raise UserError(
            f"folds=groups needs 2 to {MOST_FOLDS:,} groups, but there are {len(groups):,}. Give a count."
        )
    return _each_in_turn(table.groups, groups)


def _listed(table: Table, folds: Sequence[Any]) -> list[Split]:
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
        if intact or (len(train) and len(test) and table.task.varies(table.y[train])):
            splits.append((train, test))
    if not splits:
        raise UserError(
            f"folds: among the {counted(table.n_rows, 'row')} that an outer fold, a holdout or max_rows leaves, "
            "no listed split has both rows to test on and two values of the target to train on. "
            "List splits that differ from the outer ones, or give a count or a splitter."
        )
    return splits


def _from_splitter(table: Table, folds: Any) -> list[Split]:
    rows, grouped = np.arange(table.n_rows), {} if table.groups is None else {"groups": table.groups}
    try:
        with warnings.catch_warnings(action="ignore"):  # that groups are ignored, which is checked apart
            splits = folds.split(rows[:, None], table.task.parts(table.y)[-1][0], **grouped)
            return [(rows[train], rows[test]) for train, test in splits]
    except (ValueError, IndexError, TypeError) as error:
        raise UserError(f"folds: cannot split {counted(table.n_rows, 'row')} that way ({error}).") from None


def usable(table: Table, split: Split) -> bool:
    """Whether a model can be fitted on one side and every usual metric computed on the other."""
    train = table.y[split[0]]
    return len(train) > 1 and table.task.varies(train) and table.task.can_score(table.y[split[1]])


def describe_size(table: Table) -> str:
    """What limits splitting this table, and what to do about it."""
    text = f"there are {counted(table.n_rows, 'row')} (n_samples={table.n_rows})"
    if table.groups is not None:
        text += f" in {counted(len(np.unique(table.groups)), 'group')}"
    if table.time is not None:
        text += f" at {counted(len(np.unique(table.time)), 'time')}"
    scarcity = table.task.scarcity(table.y)
    if scarcity:
        text += f", and {scarcity}"
    fix = "more data" if table.groups is None else "more groups"
    if table.gap.rows or table.gap.span:
        fix = "a smaller evaluation.gap"
    if table.time is not None:
        fix += ", with more than one value of the target at each period"
    return f"{text}. Each side of a split needs two values of the target. Use {fix}."


def _assign(table: Table, n: int, seed: int | None) -> np.ndarray:
    if table.groups is not None:
        return _assign_groups(table, table.groups, n, seed)
    # StratifiedKFold depends only on the class sizes in order of first appearance, so its answer can be
    # reused for every permutation of a target.
    _, first, inverse, counts = np.unique(
        table.task.strata(table.y), return_index=True, return_inverse=True, return_counts=True
    )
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
    labels = table.task.strata(table.y)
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


def holdout_split(table: Table, fraction: float, seed: int) -> Split:
    """Hold out a share of the rows: the latest, whole groups, or scikit-learn's ``train_test_split``."""
    if table.time is not None:
        return time_split(table, np.sort(table.time)[int(table.n_rows * (1 - fraction))], seed=seed)
    rows, strata = np.arange(table.n_rows), table.task.strata(table.y)
    lone = (np.bincount(strata) == 1).any()  # scikit-learn cannot stratify that
    if table.groups is not None or lone:
        test = subsample(table, round(table.n_rows * fraction), np.random.default_rng(seed))
        if lone:
            test = test[np.bincount(strata)[strata[test]] > 1]
        return np.setdiff1d(rows, test), test
    try:
        train, test = train_test_split(
            rows, test_size=fraction, random_state=seed, stratify=strata if strata.any() else None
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
    stratum = _strata(unit, table.task.strata(table.y)) if stratify else np.zeros(len(sizes), np.intp)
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
