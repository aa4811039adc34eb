"""Validation files: each is scored by the final model, and needs only the features which that model uses."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fspipe.core.context import Context
from fspipe.data.ingest import make_table
from fspipe.data.table import Table
from fspipe.evaluation.diagnostics.shift import shifts
from fspipe.evaluation.nested.fold import Fit, assess
from fspipe.evaluation.nested.scores import holdout_fields
from fspipe.evaluation.outcome import Finding
from fspipe.evaluation.plan import Plan, ValidationFile
from fspipe.runtime.errors import UserError, counted, listing

_WITHIN_THE_SUBSET = ("dummy", "keep_only")  # the baselines that need no feature beyond the selected ones


def with_training_kinds(table: Table, X: pd.DataFrame, is_test: np.ndarray) -> Table:
    """The table of ``X``, in which the training rows alone say whether text holds categories or identifiers."""
    coded = np.flatnonzero(table.schema.categorical)
    if not len(coded):
        return table
    alone, kinds = make_table(X.loc[~is_test, table.names[coded]]).schema, table.schema.kinds.copy()
    kinds[coded] = np.where(alone.categorical, alone.kinds, kinds[coded])
    return table.changed(schema=replace(table.schema, kinds=kinds))


def with_files(plan: Plan, files: Sequence[ValidationFile], metric_columns: Iterable[str]) -> Plan:
    """The plan whose holdout is made of these files. Refuses a file that is known already to be of no use."""
    if not files or plan.holdout is None:
        return plan
    table, notes = plan.development, list(plan.notes)
    needed, features = {*table.names[table.schema.keep], *metric_columns}, set(table.names)
    for file in files:
        _require(file, needed, "keep or the metric needs")
        if not table.task.can_score(file.part_of(plan.holdout).y):
            raise UserError(
                f"data.test_path: {file.name} has too few rows to score, or only one value of the target. "
                "Remove it, or join it to another file."
            )
    files = [replace(file, lacking=[name for name in file.lacking if name in features]) for file in files]
    left_out = [name for name in plan.baselines if name not in _WITHIN_THE_SUBSET]
    notes += [
        f"{file.name} lacks {counted(len(file.lacking), 'feature')} ({listing(file.lacking, 5)})"
        + (f", so it is not scored by these baselines: {listing(left_out)}." if left_out else ".")
        for file in files
        if file.lacking
    ]
    plan = replace(plan, validation=files, notes=notes)
    if not (plan.holdout_only and any(file.lacking for file in files)):
        return plan
    # Other sizes, and selections from a permuted target, would need other features too.
    plan, test = for_files(plan, files), plan.protocol.test
    if test in ("auto", "refit", "within_class"):
        test = "frozen" if test != "within_class" and table.time is None else "none"
    instead = "the permutation test is the frozen one" if test == "frozen" else "there is no permutation test"
    notes.append(f"With no folds, no file gets a size curve or a baseline of other features, and {instead}.")
    return replace(plan, protocol=replace(plan.protocol, test=test))


def for_files(plan: Plan, files: Sequence[ValidationFile]) -> Plan:
    """The plan without the baselines that need features which some of the files lack."""
    if not any(file.lacking for file in files):
        return plan
    baselines = [name for name in plan.protocol.baselines if name in _WITHIN_THE_SUBSET]
    return replace(plan, protocol=replace(plan.protocol, baselines=baselines))


def score_files(plan: Plan, fit: Fit, train: Table, run: Context) -> dict[str, dict[str, Any]]:
    """``Outcome.validation``. A single file is the holdout itself, and is scored as that."""
    for file in plan.validation:
        _require(file, set(fit.train.names), "the selected model uses")
    if len(plan.validation) < 2 or plan.holdout is None:
        return {}
    scores = {}
    for file in plan.validation:
        rows = file.part_of(plan.holdout)
        found = holdout_fields(plan.metric, rows, assess(for_files(plan, [file]), fit, train, rows, run, 0))
        scores[file.name] = {"n_rows": rows.n_rows} | {
            k.removeprefix("holdout_"): v for k, v in found.items()
        }
    return scores


def holdout_shifts(plan: Plan, fit: Fit, run: Context) -> list[Finding]:
    """Selected features that have shifted in the holdout or, if it has several files, in one of them."""
    if plan.holdout is None:
        return []
    holdout = plan.holdout.select(fit.kept)
    parts = {file.name: file.part_of(holdout) for file in plan.validation} or {"the holdout": holdout}
    return [found for name, rows in parts.items() for found in shifts(fit.train, rows, run, name)]


def _require(file: ValidationFile, needed: set[str], why: str) -> None:
    lacking = [name for name in file.lacking if name in needed]
    if lacking:
        raise UserError(
            f"data.test_path: {file.name} lacks {listing(map(repr, lacking))}, which {why}. Add what is missing, "
            "under the same name, or rule it out with data.drop."
        )
