"""The contract that every stage keeps, as checks."""

import pickle
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_estimator

from fspipe.core.context import Context
from fspipe.data.ingest import make_table
from fspipe.data.target import TASKS
from fspipe.runtime.errors import UserError
from fspipe.stages.base import Stage
from fspipe.stages.catalog import make_stage
from fspipe.stages.ranking import RankingStage

CHECKS: list[Callable[[Stage], None]] = []
_ROWS = 120
# fspipe's own check of weights is below.
_NOT_AS_REPEATED_ROWS = dict.fromkeys(
    [f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse")],
    "A weighted row is one observation to a p-value, a fold and a bootstrap, where repeated rows are several.",
)


def check_stage(stage: Stage | type[Stage] | str) -> None:
    """Run scikit-learn's estimator checks and fspipe's contract on a stage, its class or its method name."""
    found: Any = (
        make_stage(stage) if isinstance(stage, str) else stage() if isinstance(stage, type) else stage
    )
    for check in CHECKS:
        check(found)


def _check(function: Callable[[Stage], None]) -> Callable[[Stage], None]:
    CHECKS.append(function)
    return function


def _messy(task: str) -> tuple[pd.DataFrame, Any]:
    rng = np.random.default_rng(7)
    X = pd.DataFrame(rng.normal(size=(_ROWS, 4)), columns=["x10", "x2", "noise", "incomplete"])
    X["colour"] = rng.choice(["red", "green", "blue"], _ROWS)
    X["flat"] = 1.0
    signal = 2 * X["x10"] - X["x2"] + 2 * (X["colour"] == "red") + rng.normal(size=_ROWS) / 2
    X.loc[rng.random(_ROWS) < 0.2, "incomplete"] = np.nan
    X.loc[rng.random(_ROWS) < 0.1, "colour"] = None
    if task == "survival":
        times, censoring = np.exp(-signal), np.exp(rng.normal(size=_ROWS) * 2 + 1)
        return X, pd.DataFrame({"duration": np.minimum(times, censoring), "event": times <= censoring})
    if task == "count":
        return X, pd.Series(rng.poisson(np.exp(signal / 3)))
    return X, signal if task == "regression" else (signal > signal.median()).map({True: "yes", False: "no"})


def _claimed(stage: Stage) -> Iterator[str]:
    """Its tasks. One that combines stages may refuse a task that some of them do not serve."""
    for task in stage.tasks:
        try:
            stage.verify(make_table(*_messy(task), task=task), Context())
        except UserError:
            if stage.kind == "combiner" and task not in Stage.tasks:
                continue
        yield task


def _fit(stage: Stage, X: Any, y: Any, settings: dict[str, Any] | None = None, **design: Any) -> Stage:
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        return clone(stage).set_params(**settings or {}).fit(X, y, **design)


def _chosen(stage: Stage, X: Any, y: Any, settings: dict[str, Any] | None = None, **design: Any) -> set[str]:
    return set(_fit(stage, X, y, settings, **design).get_feature_names_out())


@_check
def scikit_learn_checks(stage: Stage) -> None:
    with warnings.catch_warnings(action="ignore"):
        results = check_estimator(
            stage, on_skip=None, on_fail=None, expected_failed_checks=_NOT_AS_REPEATED_ROWS
        )
    for result in results:
        error = result["exception"]
        if result["status"] == "failed" and not _refuses_weights(error):
            raise error


def _refuses_weights(error: BaseException | None) -> bool:
    """A stage may refuse weights. Some of scikit-learn's checks wrap that refusal in an error of their own."""
    if error is None:
        return False
    return "weights" in str(error) if isinstance(error, UserError) else _refuses_weights(error.__context__)


@_check
def features_stay_whole_and_every_drop_has_a_reason(stage: Stage) -> None:
    for task in _claimed(stage):
        X, y = _messy(task)
        before = X.copy()
        fitted = pickle.loads(pickle.dumps(_fit(stage, X, y, {"task": task})))
        chosen = fitted.get_feature_names_out().tolist()
        assert sorted([*chosen, *fitted.reasons_]) == sorted(X.columns), (
            "each feature is kept or has a reason"
        )
        assert all(fitted.reasons_.values()), "a reason is empty"
        pd.testing.assert_frame_equal(X, before)
        if chosen:
            pd.testing.assert_frame_equal(fitted.set_output(transform="pandas").transform(X), X[chosen])


@_check
def restarts_threads_and_column_order_change_nothing(stage: Stage) -> None:
    X, y = _messy(stage.tasks[0])
    first, second = _fit(stage, X, y, {"n_jobs": 1}), _fit(stage, X[X.columns[::-1]], y, {"n_jobs": 2})
    np.testing.assert_array_equal(first.support_, second.support_[::-1])
    if hasattr(first, "scores_"):
        np.testing.assert_allclose(first.scores_, second.scores_[::-1], rtol=1e-9)  # type: ignore[attr-defined]


@_check
def sparse_input_gives_the_dense_answer(stage: Stage) -> None:
    X, y = _messy(stage.tasks[0])
    values = X[["x10", "x2", "noise", "flat"]].clip(lower=0).to_numpy()
    assert _chosen(stage, sparse.csr_array(values), y) == _chosen(stage, values, y)


@_check
def keep_and_feature_groups_hold(stage: Stage) -> None:
    for task in _claimed(stage):
        settings: dict[str, Any] = {
            "keep": ["noise"],
            "feature_groups": {"pair": ["x10", "incomplete"]},
            "max_rows": 100,
        }
        settings |= {"task": task}
        chosen = _chosen(stage, *_messy(task), settings)
        assert "noise" in chosen, "a feature in keep was dropped"
        assert ("x10" in chosen) == ("incomplete" in chosen), "a feature group was split"


@_check
def designs_are_served_or_refused_by_name(stage: Stage) -> None:
    rows = np.arange(_ROWS)
    designs = {
        "group": {"groups": rows // 4},
        "time": {"time": rows},
        "weight": {"sample_weight": 1 + rows % 3},
    }
    for word, design in designs.items():
        try:
            _fit(stage, *_messy(stage.tasks[0]), None, **design)
        except UserError as error:
            assert word in str(error), f"the refusal does not name the {word}: {error}"  # noqa: PT017


@_check
def weights_decide_which_rows_count(stage: Stage) -> None:
    if not stage.uses_target or not isinstance(stage, RankingStage):
        return
    rng = np.random.default_rng(3)
    y = np.arange(2 * _ROWS) % 2
    heavy = np.arange(2 * _ROWS) < 0.8 * _ROWS
    X = pd.DataFrame(rng.normal(size=(2 * _ROWS, 2)), columns=["in_light_rows", "in_heavy_rows"])
    X += 4.0 * (y[:, None] - 0.5) * np.column_stack([~heavy, heavy])
    try:
        chosen = _chosen(
            stage, X, y, {"k": 1, "task": stage.tasks[0]}, sample_weight=np.where(heavy, 1, 1e-3)
        )
    except UserError:
        return  # the check above makes sure that a refusal names the weights
    assert chosen == {"in_heavy_rows"}, "weights were ignored"


@_check
def a_separator_ranks_first_and_a_constant_last(stage: Stage) -> None:
    if not stage.uses_target or not isinstance(stage, RankingStage):
        return
    y = np.arange(_ROWS) % 2
    X = pd.DataFrame({"a_flat": 3.0, "noise": np.random.default_rng(1).normal(size=_ROWS), "z_perfect": y})
    fitted = _fit(stage, X, y, {"k": 1, "task": stage.tasks[0]})
    assert fitted.get_feature_names_out().tolist() == ["z_perfect"]
    assert not np.isnan(fitted.scores_).any(), "a score is NaN"  # type: ignore[attr-defined]


@_check
def the_wrong_task_is_refused(stage: Stage) -> None:
    for task in set(TASKS) - set(stage.tasks) if stage.uses_target else ():
        try:
            _fit(stage, *_messy(task), {"task": "count"} if task == "count" else None)
        except UserError:
            continue
        raise AssertionError(f"a {task} target was accepted")


@_check
def nothing_of_one_target_carries_over_to_the_next(stage: Stage) -> None:
    """Permutations share a table's memo and its arrays, so neither may hold or be changed by a target."""
    X, y = _messy(stage.tasks[0])
    shared, fresh = make_table(X, y), make_table(X, y)
    other = np.random.default_rng(0).permutation(shared.y)
    stage.apply(shared.changed(y=other), Context())
    second, alone = stage.apply(shared, Context(final=False)), stage.apply(fresh, Context())
    np.testing.assert_array_equal(second.kept, alone.kept)
    np.testing.assert_array_equal(shared.matrix(), make_table(X, y).matrix())
