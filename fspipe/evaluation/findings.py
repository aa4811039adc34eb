"""Signs that a table will flatter any model: leaks, repeats, unnamed groups and rare classes."""

import re

import numpy as np
import pandas as pd

from fspipe.core.table import Table
from fspipe.evaluation.leaks import leaks
from fspipe.evaluation.repeats import repeated_rows
from fspipe.evaluation.result import Finding, finding

_SAMPLE_ROWS, _FEWEST_ROWS, _SAMPLE_CELLS = 4000, 200, 2**23
_IMBALANCE = 19
_ENTITY = (
    "subject|patient|participant|person|user|customer|client|household|family|session|donor|animal|speaker"
)
_IDENTIFIER = re.compile(
    rf"(?i:(.*[\W_])?(uu)?id|id[\W_].*|({_ENTITY})[\W_]*(id|no|nr|nbr|num|number|code|key|name)?)|.*[a-z]I[Dd]"
)
_GROUP_CANDIDATES = 20


def findings(table: Table) -> list[Finding]:
    """What a user should know before trusting a score, each with its ``kind``, ``message`` and ``features``.

    Leaks are sought in a sample of at most 4,000 rows; the other checks see every row.
    """
    sample, groups = _sample(table), _possible_groups(table)
    # Where each group has one label, the cure is to name the groups, not to drop their column.
    others = sample.select(~np.isin(sample.names, [found["features"][0] for found in groups]))
    leaking = leaks(others) if others.n_features else []
    return [*leaking, *repeated_rows(table, sample), *groups, *_imbalance(table)]


def _sample(table: Table) -> Table:
    """Rows in random order, so that ties say nothing. Rare classes keep their rows."""
    most = int(np.clip(_SAMPLE_CELLS // table.n_features, _FEWEST_ROWS, _SAMPLE_ROWS))
    rows = np.random.default_rng(0).permutation(table.n_rows)
    if table.task.n_classes and table.n_rows > most:
        place = pd.Series(rows).groupby(table.y[rows]).cumcount().to_numpy()
        return table.take_rows(rows[place < max(most // table.task.n_classes, 4)])
    return table.take_rows(rows[:most])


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
            found.append(finding("possible_group", message, [name]))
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
    return [finding("imbalance", message)]
