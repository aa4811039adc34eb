"""What may be quoted from the table in anything that is shared: MLflow and the report.

Class labels may be, and the common levels of a feature that has few. No other cell may, so reasons, notes, facts
and stage tables give names of columns, counts and statistics, and never a value, a minimum or a cut point.
"""

import re

import numpy as np

from fspipe.data.table import Table

MOST_LEVELS = 20
FEWEST_ROWS = 10
FEWEST_GROUPS = 5

# The sentences in which fspipe 0.1.0 quoted cells. A cell can hold any text, so each is cut to its end.
_STORED_QUOTES = {
    r"constant: its only value is .*": "constant",
    r" whole numbers from -?\d.*": " whole numbers, none repeated",
    r"(Skipped [\d,]+ lines? above the (?:data|header)), from .*": r"\1.",
    r"(Levels that differ only in letter case count as different): .*": r"\1.",
    r"Read as gaps: .*": "Some cells were read as missing values.",
    r"Read as text[:,] .*": "Some columns that look like numbers or dates were read as text.",
    r"(\d rows? (?:with no match in|of .*? with no match,|with a repeated key,) .*?): .*": r"\1.",
}


def quotable_levels(table: Table, feature: int) -> np.ndarray:
    """Per level of a categorical: whether it may be named.

    A level that is rare, one of many, or found in few groups may stand for a person. A constant describes them all.
    """
    n_levels, codes = len(table.schema.levels[feature]), table.column(feature)
    seen = ~np.isnan(codes)
    codes = codes[seen].astype(np.intp)
    rows = np.bincount(codes, minlength=n_levels)
    if n_levels > MOST_LEVELS or rows.max(initial=0) == table.n_rows:
        return np.zeros(n_levels, dtype=bool)
    if table.groups is None:
        return rows >= FEWEST_ROWS
    pairs = np.unique(table.groups[seen].astype(np.int64) * n_levels + codes)
    groups = np.bincount(pairs % n_levels, minlength=n_levels)
    return (rows >= FEWEST_ROWS) & (groups >= min(FEWEST_GROUPS, len(np.unique(table.groups))))


def quotable_means(table: Table) -> np.ndarray:
    """Per feature: whether its mean may be given. That of a constant, or of a single value, is a cell."""
    columns = table.profile
    return (columns.n_seen >= FEWEST_ROWS) & (columns.low < columns.high)


def without_stored_quotes(text: str) -> str:
    """A reason or a note of a run that was stored before this rule held, less the cells that it quotes."""
    for pattern, replacement in _STORED_QUOTES.items():
        text = re.sub(pattern, replacement, text, flags=re.DOTALL)
    return text
