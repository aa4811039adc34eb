"""Columns that name the subject of each row, though nobody said so."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fspipe.data.schema import Kind
from fspipe.data.table import Table
from fspipe.evaluation.grouping.neighbours import Points, nearest

_NUMBER = r"[\W_]*(id|no|nr|nbr|num|number|code|key|name)"
_SUBJECT = re.compile(
    r"(?i)((subject|subj|patient|participant|respondent|person|individual|user|customer|client|donor|animal|mouse"
    rf"|speaker)({_NUMBER})?|(household|family|session|account|member|pat){_NUMBER}|mrn|ptid|usubjid)[\W_]*"
)
# Such a name may also be that of a coded category, such as education_id, or PID for party identification.
_IDENTIFIER = re.compile(r"(?i:(.*[\W_])?(uu)?id|id[\W_].*|pid[\W_]*)|.*[a-z]I[Dd]")
_FEWEST, _MANY = 5, 20  # values that a column needs, with strong evidence for it and with weak
_MOST_NUMERIC, _SAMPLE_ROWS = 200, 2000


@dataclass(frozen=True)
class SubjectColumn:
    """A column whose equal values mark rows that belong together."""

    name: str
    codes: np.ndarray  # -1 where the value is missing
    why: str  # completes "The column ..."
    stays_a_feature: bool = False
    doubtful: bool = False  # it may be a category, so it counts only if the other features give it away


def named_like_identifiers(table: Table) -> list[int]:
    """The features outside ``keep`` that have an identifier's name, and hold text or whole numbers."""
    return [
        j
        for j in np.flatnonzero(~table.schema.keep & (table.schema.kinds != Kind.DATE)).tolist()
        if (_SUBJECT.fullmatch(table.names[j]) or _IDENTIFIER.fullmatch(table.names[j]))
        and not np.nansum(table.column(j) % 1)
    ]


def named_columns(
    table: Table, ids: pd.Series | None, dropped: Mapping[str, np.ndarray]
) -> Iterator[SubjectColumn]:
    """``data.id``, and the features and dropped columns that are named like an identifier, if they repeat."""
    if ids is not None:
        yield SubjectColumn(str(ids.name), pd.factorize(ids)[0][table.rows], "is data.id and repeats")
    candidates = {name: codes[table.rows] for name, codes in dropped.items()}
    candidates |= {table.names[j]: pd.factorize(table.column(j))[0] for j in named_like_identifiers(table)}
    for name in sorted(candidates, key=lambda name: (not _SUBJECT.fullmatch(name), name)):
        codes, sure = candidates[name], _SUBJECT.fullmatch(name) or name.casefold() == "id"
        if (sure or _IDENTIFIER.fullmatch(name)) and _has_many_values(codes, _FEWEST):
            sure = sure or _has_many_values(codes, _MANY) or _has_one_label_each(table, codes)
            yield SubjectColumn(name, codes, "is named like an identifier and repeats", doubtful=not sure)


def labelled_columns(table: Table) -> Iterator[SubjectColumn]:
    """Features of many repeating values, each of which has one value of the target."""
    for j in _possible_codes(table):
        codes = pd.factorize(table.column(j), sort=True)[0]
        if not (_has_many_values(codes, _MANY) and _has_one_label_each(table, codes)):
            continue
        numeric = not table.schema.categorical[j]
        if not (numeric and _varies_smoothly(table, codes)):
            why = "repeats with one value of the target for each of its values"
            yield SubjectColumn(table.names[j], codes, why, stays_a_feature=numeric)


def _has_one_label_each(table: Table, codes: np.ndarray) -> bool:
    """Whether rows of one code nearly always share their target, where by chance many would not."""
    rows, y = np.flatnonzero(codes >= 0), np.empty(codes.max() + 1)
    y[codes[rows]] = table.y[rows]
    differing = np.count_nonzero(y[codes[rows]] != table.y[rows])
    if differing > 0.05 * len(rows):
        return False
    chance = 1 - np.square(np.unique(table.y, return_counts=True)[1] / table.n_rows).sum()
    expected = chance * (len(rows) - len(y))
    return bool(expected >= 10 and differing <= 0.05 * expected)


def revealed_by_features(column: SubjectColumn, points: Points, groups: np.ndarray) -> bool:
    """Whether a row's nearest neighbour outside its group often has the same code, far beyond chance."""
    codes = column.codes
    if not (column.doubtful or _has_many_values(codes, _MANY)):
        return False
    # One row for each group, from whole subjects as far as the sample's size allows.
    rng = np.random.default_rng(0)
    rows = rng.permutation(np.flatnonzero(codes >= 0))
    rows = rows[~pd.Series(groups[rows]).duplicated().to_numpy()]
    place = pd.Series(rows).groupby(codes[rows])
    rows = rows[(place.cumcount() < _SAMPLE_ROWS // _MANY) & (place.transform("size") > 1)]
    rows = rows[np.argsort(rng.permutation(codes.max() + 1)[codes[rows]], kind="stable")][:_SAMPLE_ROWS]
    if len(rows) < _MANY:
        return False
    neighbour = nearest(points.X[rows], np.arange(len(rows)), 1)[1][:, 0]
    shared, sizes = np.mean(codes[rows] == codes[rows][neighbour]), np.bincount(codes[rows])
    return bool(shared > 0.2 + 3 * (sizes @ (sizes - 1)) / len(rows) ** 2)


def _has_many_values(codes: np.ndarray, fewest: int) -> bool:
    """Whether it has that many values, none of which fills much of the table, and some of which repeat."""
    counts = np.bincount(codes + 1)[1:]
    return bool(
        np.count_nonzero(counts) >= fewest and 1 < counts.max() <= len(codes) * max(0.25, 2.5 / fewest)
    )


def _possible_codes(table: Table) -> list[int]:
    """Categoricals with many levels and, unless the table is full of them, columns of whole numbers."""
    schema = table.schema
    coded = [j for j in np.flatnonzero(schema.categorical).tolist() if len(schema.levels[j]) >= _MANY]
    sample = table.take_rows(np.arange(0, table.n_rows, -(-table.n_rows // 50)))
    whole = np.concatenate(
        [
            (np.nansum(values % 1, axis=0) == 0) & ~(np.ptp(values, axis=0) < _MANY / 2)
            for _, values in sample.blocks()
        ]
    )
    numeric = np.flatnonzero(whole & (schema.kinds == Kind.NUMERIC)).tolist()
    return [j for j in coded + (numeric if len(numeric) <= _MOST_NUMERIC else []) if not schema.keep[j]]


def _varies_smoothly(table: Table, codes: np.ndarray) -> bool:
    """Whether adjacent numbers have similar targets, as when the target is a function of a measurement."""
    y = np.empty(codes.max() + 1)
    y[codes[codes >= 0]] = table.y[codes >= 0]
    return bool(np.square(np.diff(y)).mean() < y.var())
