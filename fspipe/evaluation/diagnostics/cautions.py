"""Findings about a score: too few rows, worse than no features, or a linear model that is the wrong tool."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.metrics import r2_score

from fspipe.core.splits import subsample
from fspipe.evaluation.outcome import Finding, Outcome, finding
from fspipe.evaluation.plan import Plan
from fspipe.runtime.ties import TIE
from fspipe.stages.embedded.random_forest import RandomForest

_ENOUGH_ROWS = 30
_MOST_ROWS, _MOST_FEATURES = 3000, 1000
_CLEAR_LEAD = 0.05  # in accuracy or R2, and at least three standard errors


def cautions(plan: Plan, result: Outcome) -> list[Finding]:
    if result.score is None:
        return []
    messages = {"too_small": _too_small(plan), "below_dummy": _below_dummy(result)}
    if plan.trees is None and result.model in ("logistic", "ridge", "linear"):
        messages["nonlinear"] = _nonlinear(plan, result.predictions)
    return [finding(kind, text) for kind, text in messages.items() if text]


def _too_small(plan: Plan) -> str | None:
    if plan.table.n_rows >= _ENOUGH_ROWS:
        return None
    return (
        f"The table has only {plan.table.n_rows} rows, so each fold tests on a handful. The score, the stability and "
        f"the p-values mean little below about {_ENOUGH_ROWS}. Use more rows, or evaluation.folds=0 to select only."
    )


def _below_dummy(result: Outcome) -> str | None:
    if "dummy" not in result.gains or result.gains["dummy"]["mean"] >= -TIE:
        return None
    return (
        "On unseen rows the selection scores worse than a model with no features. The features may carry no "
        "signal, the model may overfit, or later rows may differ from earlier ones. Do not rely on this subset."
    )


def _nonlinear(plan: Plan, predictions: Any) -> str | None:
    """Whether a quick forest, out of bag, clearly beats a linear model's held-out predictions."""
    table, name = plan.development, "accuracy" if plan.table.task.n_classes else "r2"
    # Pooled, as the forest's score is: a mean of small folds' R2 can be far lower.
    y, called, w = (predictions[column] for column in ("y", "prediction", "weight"))
    linear = (
        np.average(y == called, weights=w) if table.task.n_classes else r2_score(y, called, sample_weight=w)
    )
    # Out-of-bag rows lie between training rows, so under time the forest would have the easier job.
    if table.time is not None or not 0 < table.units.count <= _MOST_FEATURES or not linear < 1 - _CLEAR_LEAD:
        return None
    run = replace(plan.context(plan.run.n_jobs), final=True)  # scores the forest, but shows no progress
    if table.n_rows > _MOST_ROWS:
        table = table.take_rows(subsample(table, _MOST_ROWS, run.rng("nonlinear")))
    probe = RandomForest(n_estimators=60, max_features=0.2, min_samples_leaf=3)
    forest = probe.rank(table, run).facts.get(f"inner_oob_{name}", math.nan)
    rows = table.n_rows if table.groups is None else len(set(table.groups.tolist()))
    error = math.sqrt(linear * (1 - linear) / rows) if name == "accuracy" else (1 - linear) / math.sqrt(rows)
    if not forest - linear > max(_CLEAR_LEAD, 3 * error):
        return None
    return (
        f"A quick random forest reaches {name} {forest:.2f} on rows that it did not see, against {linear:.2f} "
        "here. The effects look non-linear, which a linear model cannot use. Try pipeline=boosted."
    )
