"""``fspipe.evaluate``."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any, Unpack

import numpy as np
import pandas as pd
from sklearn.base import clone

from fspipe.core.context import Context
from fspipe.core.folds import FoldsSpec
from fspipe.data.ingest import as_instants, make_table
from fspipe.evaluation.nested.study import run_plan
from fspipe.evaluation.plan import make_plan
from fspipe.evaluation.protocol import Baseline, Protocol, Test
from fspipe.metrics.resolve import MetricSpec
from fspipe.models.model import ModelSpec, task_of
from fspipe.runtime.errors import UserError
from fspipe.runtime.executor import Executor
from fspipe.runtime.params import Columns
from fspipe.stages.base import Design, Stage, check_design
from fspipe.stages.chain import Chain
from fspipe.study.result import Result


def evaluate(
    chain: Stage,
    X: Any,
    y: Any,
    *,
    model: ModelSpec = None,
    metric: MetricSpec = "auto",
    folds: FoldsSpec = 5,
    repeats: int = 1,
    holdout: Any = None,
    horizon: int | str | None = None,
    window: int | str | None = None,
    baselines: Sequence[Baseline] = ("all_features", "dummy"),
    test: Test = "auto",
    permutations: int = 99,
    keep: Columns | None = None,
    feature_groups: Mapping[str, Columns] | None = None,
    costs: Mapping[str, Mapping[str, Any]] | None = None,
    task: str = "auto",
    positive: Any = None,
    seed: int = 0,
    n_jobs: int = -1,
    **design: Unpack[Design],
) -> Result:
    """Select with a chain or a single stage, and find out honestly how good the selection is.

    The whole chain is refitted inside each outer fold, and again for each permutation of the target. Nothing
    is written or tracked.

    Parameters
    ----------
    chain
        A stage or a Chain. It is not changed.
    X, y
        The features, as a DataFrame, array or sparse matrix, and the target. For survival that is scikit-survival's
        structured array, or a DataFrame of the duration and the event.
    model
        The model that is scored: a name, its settings or an estimator. By default the chain's, or a linear one.
    metric
        A name, a scikit-learn scorer, a function of ``(y_true, y_pred)``, or a mapping with parameters.
    folds, repeats, horizon, window, baselines
        As under ``evaluation`` in a study. ``folds`` may also be a splitter or a list of splits.
    holdout
        A share of the rows, a date, or one boolean for each row.
    test, permutations
        As under ``significance`` in a study.
    keep, feature_groups, costs, task, positive, seed, n_jobs
        As the settings of those names.
    **design
        ``groups``, ``time`` and ``sample_weight``, with one value for each row, ``gap``, and for counts
        ``exposure``. Without ``groups`` or ``time``, rows that belong together are found;
        ``groups="none"`` says that there are none.

    Returns
    -------
    A Result with the subset, its nested score, its stability and its p-values.

    See Also
    --------
    run : The same from a study's settings, with a run folder and MLflow.
    """
    if not isinstance(chain, Stage):
        raise UserError(f"evaluate takes a stage or a Chain, but got {type(chain).__name__}. See make_stage.")
    if y is None:
        raise UserError("evaluate needs a target, but y is None.")
    check_design(design)
    whole = clone(chain) if isinstance(chain, Chain) else Chain([(chain.title, clone(chain))])
    model = whole.run_model if model is None else model
    tasks = [task, task_of(model), whole.implied_task()]
    independent = isinstance(design.get("groups"), str) and design["groups"].casefold() == "none"
    if independent:
        del design["groups"]
    positive = whole.implied_positive() if positive is None else positive
    table = make_table(
        X, y, task=next((t for t in tasks if t != "auto"), "auto"), positive=positive, **design
    )
    table = table.constrained(keep, feature_groups, costs)
    if not isinstance(chain, Chain):  # a lone stage's keep is the study's
        table = chain.constrain(table)
    holdout = _holdout(holdout, design.get("time"), len(y))
    executor = Executor(n_jobs, table.n_bytes)
    run = Context(model, metric, seed if whole.seed is None else whole.seed, executor.n_jobs)
    protocol = Protocol(
        folds,
        repeats,
        holdout,
        seed,
        np.atleast_1d(baselines).tolist(),
        test,
        permutations,
        independent,
        horizon,
        window,
    )
    return Result(**vars(run_plan(make_plan(whole, table, protocol, run), executor)))


def _holdout(holdout: Any, time: Any, n_rows: int) -> Any:
    if isinstance(holdout, str | date | np.datetime64) and time is not None:
        return as_instants(pd.Series(time)) >= as_instants(pd.Series([holdout]))[0]
    if holdout is None or isinstance(holdout, float):
        return holdout
    if np.asarray(holdout).dtype != bool or np.shape(holdout) != (n_rows,):
        raise UserError(
            "holdout should be a share of the rows, one boolean for each row, or with time a date."
        )
    return np.asarray(holdout)
