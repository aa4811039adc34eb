"""A study's fits, laid out as the Outcome's tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from fspipe.core.permutations import permutation_scheme
from fspipe.data.predictions import Predictions
from fspipe.data.table import Table
from fspipe.evaluation.nested.fold import Fit, FoldResult
from fspipe.evaluation.nested.held_out import row_clusters
from fspipe.evaluation.nested.importance import importance_columns
from fspipe.evaluation.outcome import HELD_OUT, LISTED
from fspipe.evaluation.plan import BOOSTER, Plan
from fspipe.runtime.ties import best_first
from fspipe.stages.selection import Step

_STAND_IN = 0.8  # the correlation from which a dropped feature could replace a kept one
_STAND_INS_EACH, _STAND_IN_FEATURES, _STAND_IN_ROWS = 3, 100, 5000


def names_of(table: Table, mask: np.ndarray) -> list[str]:
    """The masked features, in the user's column order."""
    return table.names[mask][np.argsort(table.schema.position[mask])].tolist()


def _in_file_order(columns: dict[str, Any], position: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(columns).take(np.argsort(position)).reset_index(drop=True)


def fates(table: Table, fit: Fit) -> dict[str, Any]:
    """The columns of features.csv that say what became of each feature."""
    dropped_by = np.full(table.n_features, None, dtype=object)
    reason = np.where(table.schema.keep, LISTED, dropped_by)
    for step in fit.steps:
        gone = np.flatnonzero(~step.selection.kept)
        dropped_by[step.entered[gone]] = step.label
        reason[step.entered[gone]] = [step.selection.reason(j) for j in gone.tolist()]
    fate = {"feature": table.names, "selected": fit.kept, "dropped_by": dropped_by, "reason": reason}
    return fate | {"rank": pd.array(fit.path.ranks if fit.path else [None] * table.n_features, "Int64")}


def feature_table(
    plan: Plan, fate: dict[str, Any], folds: Sequence[FoldResult], associations: dict[str, Any]
) -> pd.DataFrame:
    table = plan.table
    held_out = ["selection_frequency", "importance", "importance_std", "p_value", "p_adjusted"]
    columns = fate | dict.fromkeys(held_out, np.nan)
    if folds:
        columns["selection_frequency"] = np.mean([fold.kept for fold in folds], axis=0)
        tests = [test for _, (_, test) in plan.splits]
        columns |= importance_columns(
            table, [(t, f.kept, f.reliance) for t, f in zip(tests, folds, strict=True)]
        )
        if table.time is not None and permutation_scheme(table).invalid:  # whatever trends would pass
            columns |= {"p_value": np.nan, "p_adjusted": np.nan}
    columns["rank"] = columns.pop("rank")  # after the held-out columns
    return _in_file_order(columns | associations, table.schema.position)


def stage_tables(table: Table, steps: Sequence[Step]) -> dict[str, pd.DataFrame]:
    tables = {}
    for step in steps:
        found, at = step.selection, step.entered
        rank = pd.array([None] * len(at), "Int64")
        if found.merit is not None:
            rank[best_first(found.merit)] = np.arange(1, len(at) + 1)
        columns = {"feature": table.names[at], "kept": found.kept}
        columns |= {"stage_score": np.nan if found.scores is None else found.scores, "rank": rank}
        if found.p_values is not None:
            columns |= {"p_value": found.p_values, "p_adjusted": found.p_adjusted}
        tables[step.label] = _in_file_order(columns | dict(found.columns), table.schema.position[at])
        tables |= {
            f"{step.label}.{key}": pd.DataFrame(list(rows)) for key, rows in found.tables.items() if rows
        }
    return tables


def fold_table(plan: Plan, folds: Sequence[FoldResult]) -> pd.DataFrame:
    frame = pd.DataFrame(
        {"repeat": repeat, "fold": 0, "n_train": len(train), "n_test": len(test)}
        | {"score": fold.metrics[plan.metric.name]}
        | {f"baseline_{name}": score for name, score in _baseline_scores(plan, fold, test).items()}
        | {f"metric_{name}": score for name, score in fold.metrics.items()}
        | {"n_selected": int(fold.kept.sum()), "selected": names_of(plan.table, fold.kept)}
        for (repeat, (train, test)), fold in zip(plan.splits, folds, strict=True)
    )
    if plan.trees is not None:
        frame["model"] = [BOOSTER if fold.trees else plan.model.name for fold in folds]
    if plan.fold_labels is not None:
        frame.insert(
            2, HELD_OUT, [plan.fold_labels[plan.table.rows[test[0]]] for _, (_, test) in plan.splits]
        )
    return frame.assign(fold=frame.groupby("repeat").cumcount())


def _baseline_scores(plan: Plan, fold: FoldResult, test: np.ndarray) -> dict[str, float]:
    return fold.baseline_scores(plan.metric, plan.table.take_rows(test))


def prediction_table(plan: Plan, folds: Sequence[FoldResult], holdout: FoldResult | None) -> pd.DataFrame:
    """Held-out predictions. ``cluster`` is the group or time block to resample; the holdout is fold -1."""
    cluster, parts = row_clusters(plan.table), []
    repeats = [repeat for repeat, _ in plan.splits]
    for number, ((repeat, (_, test)), fold) in enumerate(zip(plan.splits, folds, strict=True)):
        place = {"fold": number - repeats.index(repeat), "repeat": repeat}
        rows = plan.table.take_rows(test)
        parts.append(_predictions(plan, rows, fold.predictions, place | {"cluster": cluster[test]}))
    if plan.holdout and holdout and not plan.holdout_only:
        place = {"fold": -1, "repeat": 0, "cluster": -1}
        parts.append(_predictions(plan, plan.holdout, holdout.predictions, place))
    return pd.concat(parts, ignore_index=True)


def _predictions(plan: Plan, test: Table, predicted: Predictions, place: dict[str, Any]) -> pd.DataFrame:
    columns = {"row": test.rows, **place, "group": test.groups}
    columns["weight"] = 1.0 if test.weights is None else test.weights
    columns |= test.task.truth_columns(test.y)
    return pd.DataFrame(columns | test.task.prediction_columns(predicted, plan.model.has_probabilities))


def stand_ins(table: Table, kept: np.ndarray) -> list[dict[str, Any]]:
    """For each kept numeric feature, the dropped ones that correlate with it most, if strongly."""
    numeric = ~table.schema.categorical
    sample = table.take_rows(np.arange(0, table.n_rows, -(-table.n_rows // _STAND_IN_ROWS))).changed(
        weights=None
    )
    ours = sample.select(kept & numeric & (np.cumsum(kept) <= _STAND_IN_FEATURES))
    others = sample.select(~kept & numeric)
    if not ours.n_features or not others.n_features:
        return []
    left = _unit_columns(ours, slice(None), ours.values)
    correlation = np.hstack([left.T @ _unit_columns(others, *block) for block in others.blocks()])
    return [
        {"feature": name, "stand_in": others.names[j], "correlation": float(np.clip(r[j], -1, 1))}
        for name, r in zip(ours.names, correlation, strict=True)
        for j in best_first(np.abs(r))[:_STAND_INS_EACH]
        if abs(r[j]) >= _STAND_IN
    ]


def _unit_columns(table: Table, part: slice, values: np.ndarray) -> np.ndarray:
    mean, squares = table.profile.mean[part], table.profile.squares[part]
    return np.nan_to_num(values - mean) / np.sqrt(np.where(squares > 0, squares, np.inf))
