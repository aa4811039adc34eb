"""Noticing when a linear model is the wrong tool for a table."""

import math
from typing import Any

from fspipe.core.splits import subsample
from fspipe.evaluation.plan import Plan
from fspipe.stages.embedded.random_forest import RandomForest

_MOST_ROWS, _MOST_FEATURES = 3000, 1000
_CLEAR_LEAD = 0.05  # in accuracy or R2, and at least three standard errors


def nonlinear_finding(plan: Plan, metrics: dict[str, float]) -> list[dict[str, Any]]:
    """A finding if a quick forest, out of bag, clearly beats a linear model's held-out ``metrics``."""
    table, name = plan.development, "accuracy" if plan.table.task.n_classes else "r2"
    linear = metrics.get(name, math.nan)
    # Out-of-bag rows lie between training rows, so under time the forest would have the easier job.
    if table.time is not None or table.n_features > _MOST_FEATURES or not linear < 1 - _CLEAR_LEAD:
        return []
    run = plan.context(plan.run.n_jobs, final=True)
    if table.n_rows > _MOST_ROWS:
        table = table.take_rows(subsample(table, _MOST_ROWS, run.rng("wrong_tool")))
    probe = RandomForest(n_estimators=60, max_features=0.2, min_samples_leaf=3)
    forest = probe.rank(table, run).facts.get(f"inner_oob_{name}", math.nan)
    rows = table.n_rows if table.groups is None else len(set(table.groups.tolist()))
    error = math.sqrt(linear * (1 - linear) / rows) if name == "accuracy" else (1 - linear) / math.sqrt(rows)
    if not forest - linear > max(_CLEAR_LEAD, 3 * error):
        return []
    message = (
        f"A quick random forest reaches {name} {forest:.2f} on rows that it did not see, against {linear:.2f} "
        "here. The effects look non-linear, which a linear model cannot use. Try pipeline=nonlinear."
    )
    return [{"kind": "nonlinear", "message": message, "features": []}]
