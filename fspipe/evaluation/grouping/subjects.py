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
    rf"|speaker)({_NUMBER})?|(household|family|session|account|member|pat){_NUMBER}|mrn|pid|ptid|usubjid)[\W_]*"
)
_IDENTIFIER = re.compile(r"(?i:(.*[\W_])?(uu)?id|id[\W_].*)|.*[a-z]I[Dd]")
# How many values a column needs, by the evidence for it.
_FOR_A_SUBJECT, _FOR_AN_IDENTIFIER, _MANY = 5, 10, 20
_MOST_NUMERIC, _SAMPLE_ROWS = 200, 2000


@dataclass(frozen=True)
class SubjectColumn:
    """A column whose equal values mark rows that belong together."""

    name: str
    codes: np.ndarray  # -1 where the value is missing
    why: str  # completes "The column ..."
    stays_a_feature: bool = False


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
    for pattern, fewest in ((_SUBJECT, _FOR_A_SUBJECT), (_IDENTIFIER, _FOR_AN_IDENTIFIER)):
        for name in sorted(filter(pattern.fullmatch, candidates)):
            if _has_many_values(candidates[name], fewest):
                yield SubjectColumn(name, candidates[name], "is named like an identifier and repeats")


def labelled_columns(table: Table) -> Iterator[SubjectColumn]:
    """Features of many repeating values, each of which has one value of the target."""
    labels = pd.factorize(table.y)[0]
    chance = 1 - np.square(np.bincount(labels) / len(labels)).sum()
    for j in _possible_codes(table):
        codes = pd.factorize(table.column(j), sort=True)[0]
        if not _has_many_values(codes, _MANY):
            continue
        rows = np.flatnonzero(codes >= 0)
        label = np.empty(codes.max() + 1, dtype=np.intp)
        label[codes[rows]] = labels[rows]
        expected = chance * (len(rows) - len(label))
        if expected < 10 or np.count_nonzero(label[codes[rows]] != labels[rows]) > 0.05 * expected:
            continue
        numeric = not table.schema.categorical[j]
        if not (numeric and _varies_smoothly(table, codes, rows)):
            why = "repeats with one value of the target for each of its values"
            yield SubjectColumn(table.names[j], codes, why, stays_a_feature=numeric)


def revealed_by_features(codes: np.ndarray, points: Points, groups: np.ndarray) -> bool:
    """Whether a row's nearest neighbour outside its group often has the same code, far beyond chance."""
    if not _has_many_values(codes, _MANY):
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


def _varies_smoothly(table: Table, codes: np.ndarray, rows: np.ndarray) -> bool:
    """Whether adjacent numbers have similar targets, as when the target is a function of a measurement."""
    y = np.empty(codes.max() + 1)
    y[codes[rows]] = table.y[rows]
    return bool(np.square(np.diff(y)).mean() < y.var())
