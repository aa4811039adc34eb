"""Signs that a table will flatter any model: leaks, a holdout that is not new, and rare classes."""

import numpy as np
import pandas as pd

from fspipe.data.table import Table
from fspipe.evaluation.diagnostics.leaks import leaks
from fspipe.evaluation.grouping.duplicate_rows import row_patterns
from fspipe.evaluation.outcome import Finding, finding

_SAMPLE_ROWS, _FEWEST_ROWS, _SAMPLE_CELLS = 4000, 200, 2**23
_IMBALANCE = 19
_SHARED = 0.01


def findings(table: Table) -> list[Finding]:
    """What a user should know before trusting a score, each with its ``kind``, ``message`` and ``features``.

    Leaks are sought in a sample of at most 4,000 rows; the other checks see every row.
    """
    sample = _sample(table)
    found = [leak for y, task in table.task.parts(sample.y) for leak in leaks(sample.changed(y=y, task=task))]
    return [*found, *_imbalance(table)]


def shared_rows(train: Table, holdout: Table | None) -> list[Finding]:
    """A finding if the user's own holdout has copies or subjects of the training rows."""
    if holdout is None:
        return []
    if holdout.groups is not None:  # see find_training_groups for training rows that have none
        known = train.rows if train.groups is None else train.groups
        share, expected = np.isin(holdout.groups, known).mean(), 0.0
    else:
        joined = {name: np.append(getattr(train, name), getattr(holdout, name)) for name in ("rows", "y")}
        patterns = row_patterns(train.changed(**joined, time=None, groups=None, weights=None))
        ours, theirs = patterns[: train.n_rows], patterns[train.n_rows :]
        share = np.isin(theirs, ours[ours >= 0]).mean()
        expected = pd.Series(ours[ours >= 0]).duplicated(keep=False).sum() / train.n_rows
    if share <= max(_SHARED, 2 / holdout.n_rows, 2 * expected):
        return []
    message = (
        f"{share:.0%} of the holdout's rows are copies of training rows or belong to the same subjects, so its "
        "score is too high for new ones. Remove them from one side, or hold out a share of the rows."
    )
    return [finding("shared_rows", message)]


def _sample(table: Table) -> Table:
    """Rows in random order, so that ties say nothing. Rare classes keep their rows."""
    most = int(np.clip(_SAMPLE_CELLS // table.n_features, _FEWEST_ROWS, _SAMPLE_ROWS))
    rows = np.random.default_rng(0).permutation(table.n_rows)
    strata = table.task.strata(table.y)
    place = pd.Series(rows).groupby(strata[rows]).cumcount().to_numpy()
    return table.take_rows(rows if table.n_rows <= most else rows[place < max(most // (strata.max() + 1), 4)])


def _imbalance(table: Table) -> list[Finding]:
    counts = np.bincount(table.task.strata(table.y))
    rarest = np.where(counts > 0, counts, table.n_rows + 1).argmin()
    if not table.task.n_classes or counts.max() <= _IMBALANCE * counts[rarest]:
        return []
    suited = "average_precision" if table.task.n_classes == 2 else "f1_macro, or merge the rare classes"
    message = (
        f"The class '{table.task.classes[rarest]}' has only {counts[rarest]:,} of the {table.n_rows:,} rows, and "
        f"'{table.task.classes[counts.argmax()]}' has {counts.max():,}. Accuracy would mislead, and any score "
        f"rests on those few rows. Consider model.class_weight=balanced and metric={suited}."
    )
    return [finding("imbalance", message)]
