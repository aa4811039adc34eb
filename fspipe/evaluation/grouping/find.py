"""From the signs that rows belong together to one group for each row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from fspipe.data.schema import Kind
from fspipe.data.table import Table
from fspipe.evaluation.grouping import subjects
from fspipe.evaluation.grouping.duplicate_rows import copies, row_patterns
from fspipe.evaluation.grouping.near_copies import near_copies
from fspipe.evaluation.grouping.neighbours import Points
from fspipe.runtime.errors import counted

_FEWEST_GROUPS = 5
_EXPLAINED = 0.9
_LARGEST_GROUP = 0.5  # as a share of the rows
# Fewer repeats than these, as shares of the table and of any one class, cannot move a score.
_OF_THE_TABLE, _OF_A_CLASS = 0.01, 0.1


@dataclass(frozen=True)
class Clues:
    """Columns that are no features, but may tell which rows belong together. Each has all the user's rows."""

    ids: pd.Series | None = None
    dropped: Mapping[str, np.ndarray] = field(default_factory=dict)  # integer codes; -1 for a missing value
    read_though_dropped: Sequence[str] = ()  # in the table only for the sake of the folds or a metric


@dataclass
class FoundGroups:
    """The groups of a table's rows, and the causes for which rows were joined."""

    codes: np.ndarray
    causes: list[str] = field(default_factory=list)
    columns: dict[str, str] = field(default_factory=dict)  # features that are the groups instead, and why

    @property
    def count(self) -> int:
        return int(self.codes.max()) + 1

    def note(self) -> str:
        return (
            f"Some rows belong together: {'; '.join(self.causes)}. The {len(self.codes):,} rows form "
            f"{counted(self.count, 'group')}, each kept whole in every split, test and subsample. Set data.group_by "
            "to a column to choose the groups, or to none if the rows are independent (in Python, groups=...)."
        )

    def join(self, table: Table, pairs: np.ndarray, cause: str) -> bool:
        """Merge the groups of each pair of rows, unless that changes next to nothing or leaves no study."""
        links = sparse.coo_array((np.ones(pairs.shape[1]), self.codes[pairs]), shape=(self.count,) * 2)
        codes = connected_components(links, directed=False)[1][self.codes]
        joined = _is_repeat(codes) & ~_is_repeat(self.codes)
        if not (_matters(table, joined, bool(self.causes)) and _leaves_a_study(table, codes)):
            return False
        if self.causes and np.bincount(codes).max() > max(len(codes) / 4, 2 * np.bincount(self.codes).max()):
            return False  # two identifiers cross, such as buyers and products, and would join everything
        self.codes = codes
        self.causes.append(f"{cause} ({counted(int(joined.sum()), 'row')} joined to another)")
        return True

    def join_by(self, table: Table, column: subjects.SubjectColumn) -> None:
        pairs = _pairs(column.codes)
        implied = np.array_equal(*self.codes[pairs]) and pairs.size > 0
        joined = self.join(table, pairs, f"'{column.name}' {column.why}")
        if (joined or implied) and not column.stays_a_feature and column.name in table.names:
            self.columns[column.name] = f"it {column.why}, so it marks the groups of rows"


def find_groups(table: Table, clues: Clues) -> FoundGroups | None:
    """Join rows of one subject, copies and near-copies. None if the rows look independent."""
    found = FoundGroups(np.arange(table.n_rows))
    named = list(subjects.named_columns(table, clues.ids, clues.dropped))
    for column in (column for column in named if not column.doubtful):
        found.join_by(table, column)
    for column in subjects.labelled_columns(table.select(~np.isin(table.names, list(found.columns)))):
        found.join_by(table, column)
    measured = table.select(_is_measured(table) & ~np.isin(table.names, list(found.columns)))
    if measured.n_features:
        patterns = row_patterns(measured)
        copied = copies(measured, patterns)
        if copied is not None:
            found.join(table, _pairs(copied), "there are copies")
        points = Points.of(measured)
        distinct = np.flatnonzero(~_is_repeat(patterns) | (patterns < 0))
        pairs = near_copies(points if len(distinct) == table.n_rows else points.take(distinct))
        # Where a subject's column explains nearly all near-copies, the rest are coincidences.
        if pairs is not None and np.equal(*found.codes[distinct[pairs]]).mean() < _EXPLAINED:
            found.join(table, distinct[pairs], "there are near-copies")
        why = "is dropped, but the features give it away"
        suspects = [column for column in named if column.doubtful] + [
            subjects.SubjectColumn(name, codes[table.rows], why)
            for name, codes in sorted(clues.dropped.items())
        ]
        for column in suspects:
            if subjects.revealed_by_features(column, points, found.codes):
                found.join_by(table, column)
    if len(found.columns) == table.n_features:
        found.columns = {}
    return found if found.causes else None


def _is_measured(table: Table) -> np.ndarray:
    """Per feature: False for free text and for a row number, which would make every copy look different."""
    measured = table.schema.kinds != Kind.TEXT
    for j in subjects.named_like_identifiers(table):
        measured[j] = False
    return measured


def _pairs(codes: np.ndarray) -> np.ndarray:
    """Each row whose code an earlier row has, and the first such row: shape (2, n_pairs)."""
    repeated = _is_repeat(codes)
    first, rows = np.empty(codes.max() + 2, dtype=np.intp), np.flatnonzero(repeated & (codes >= 0))
    first[codes[~repeated]] = np.flatnonzero(~repeated)
    return np.array([rows, first[codes[rows]]])


def _is_repeat(codes: np.ndarray) -> np.ndarray:
    return pd.Series(codes).duplicated().to_numpy()


def _matters(table: Table, joined: np.ndarray, grouped: bool) -> bool:
    """Once rows are grouped anyway, every further link counts."""
    if grouped or joined.sum() >= max(2, _OF_THE_TABLE * table.n_rows):
        return bool(joined.any())
    strata = table.task.strata(table.y)
    return bool((np.bincount(strata, joined) >= np.maximum(3, _OF_A_CLASS * np.bincount(strata))).any())


def _leaves_a_study(table: Table, codes: np.ndarray) -> bool:
    """False where too few groups are left to split, or where the groups are the classes themselves."""
    sizes = np.bincount(codes)
    if len(sizes) < _FEWEST_GROUPS or sizes.max() > _LARGEST_GROUP * len(codes):
        return False
    groups_of_class = pd.Series(codes).groupby(table.task.strata(table.y)).nunique()
    return bool((groups_of_class > 1).mean() > 0.5)
