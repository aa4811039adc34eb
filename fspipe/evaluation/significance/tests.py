"""Is the score better than chance?"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fspipe.core.permutations import permutation_scheme
from fspipe.core.splits import subsample
from fspipe.evaluation.nested.held_out import HeldOut, overall_scores
from fspipe.evaluation.nested.scores import Scores
from fspipe.evaluation.plan import Plan
from fspipe.evaluation.significance.nulls import BeyondKeep, Null, PermutedTarget, WithinClass, null_score
from fspipe.runtime.executor import Executor
from fspipe.runtime.ties import at_least

_OUT_OF_PROPORTION = 60.0  # estimated seconds of refitting, on one core
_FROZEN_REACH = 0.005
_FROZEN_ROWS = 4000  # a fold; beyond this, permuting would cost more than the study
_FROZEN_CELLS = 2**18  # predictions scored at once
_SEASONAL = (
    "No p-value: the target is nearly as predictable when it is shifted in time, as a seasonal one is, "
    "so shifting cannot test it. Judge the score by its gain over no features."
)


@dataclass(frozen=True)
class Choice:
    """The test that will run, or None and the reason."""

    test: str | None
    note: str | None = None
    refits: int = 0
    hypothesis: str | None = None
    floor: float = 0.0  # the least p-value that the frozen test can give


def choose_test(plan: Plan) -> Choice:
    """Decided from the data's shape and the config alone."""
    test, count = plan.protocol.test, plan.protocol.permutations
    if test == "none" or not count or not plan.splits:
        return Choice(None)
    refits = count * len(plan.splits)
    if test == "within_class":
        note = "Each feature was shuffled within each class. This tests whether the model uses dependence "
        return Choice(test, note + "between features, not whether it beats chance.", refits, test)
    scheme = PermutedTarget(plan).scheme
    if scheme.invalid:
        return Choice(None, f"No p-value: {scheme.invalid}.")
    refits *= 2 if _has_additions(plan) else 1
    costly = test == "auto" and plan.table.time is None and refit_seconds(plan, refits) > _OUT_OF_PROPORTION
    if test == "frozen":
        return _frozen_choice(plan, "")
    if costly:
        frozen = _frozen_choice(plan, " Refitting could take minutes; significance.test=refit does it.")
        if frozen.floor <= _FROZEN_REACH:
            return frozen
    note = f"The target was {scheme.rule}, and the whole chain refitted each time."
    return Choice("refit", note, refits, scheme.hypothesis)


def refit_seconds(plan: Plan, refits: int) -> float:
    """Rough time of a test's fits. Beside ``keep`` and within classes, some signal is left to find."""
    return refits * plan.fit_seconds(
        plan.protocol.test != "within_class" and not plan.table.schema.keep.any()
    )


def significance(plan: Plan, scores: Scores | None, executor: Executor) -> dict[str, Any]:
    """The Result's fields about the test."""
    choice = choose_test(plan)
    found: dict[str, Any] = {"test": choice.test, "test_note": choice.note, "hypothesis": choice.hypothesis}
    if choice.test is None or scores is None:
        return found
    if choice.test == "frozen":
        return found | _frozen(plan, scores, choice.floor)
    null = WithinClass(plan) if choice.test == "within_class" else PermutedTarget(plan)
    drawn = {"score": _null_scores(null, executor, "Permutations")}
    arrangements = null.scheme.arrangements if isinstance(null, PermutedTarget) else np.inf
    found |= {
        "permutations": plan.protocol.permutations,
        "smallest_p": 1 / min(1 + plan.protocol.permutations, arrangements),
        "null_mean": None if np.isnan(drawn["score"]).all() else float(np.nanmean(drawn["score"])),
    }
    # Few arrangements bound the exact p-value, though by luck no draw may have repeated the observed one.
    found["p_value"] = max(_p_value(drawn["score"], _observed(null, scores)), found["smallest_p"])
    if choice.test == "refit" and found["p_value"] > 0.05 and _survives_shifts(plan, scores, drawn["score"]):
        return {"test_note": _SEASONAL}
    if choice.test == "refit" and _has_additions(plan):
        beyond = BeyondKeep(plan)
        with_noise = _null_scores(beyond, executor, "Permutations beyond keep")
        found["gain_p_value"] = _p_value(with_noise, _observed(beyond, scores))
        drawn["gain"] = with_noise - scores.baseline("keep_only")
    return found | {"null_scores": pd.DataFrame(drawn)}


def _survives_shifts(plan: Plan, scores: Scores, null: np.ndarray) -> bool:
    """Whether targets shifted in time keep most of a clear gain over no features, as a weekly cycle does."""
    if plan.table.time is None or _has_additions(plan) or "dummy" not in plan.baselines:
        return False
    gain = scores.gain("dummy")
    p = gain.p_value()
    return p is not None and p < 0.01 and bool(np.median(null) - scores.baseline("dummy") > gain.value / 2)


def _has_additions(plan: Plan) -> bool:
    return bool(plan.table.schema.keep.any() and plan.table.units.count)


def _p_value(null: np.ndarray, observed: float) -> float:
    return float((1 + np.count_nonzero(at_least(null, observed) | np.isnan(null))) / (1 + len(null)))


def _observed(null: Null, scores: Scores) -> float:
    tests = (test for _, (_, test) in null.plan.splits)
    return float(overall_scores(scores.metric, list(map(null.weighted, scores.held_out, tests)))[0])


def _null_scores(null: Null, executor: Executor, label: str) -> np.ndarray:
    scores = np.empty(null.plan.protocol.permutations)
    with null.plan.run.progress.task(label, len(scores)) as advance:
        for number, score in enumerate(executor.map(null_score, null, range(len(scores)))):
            scores[number] = score
            advance(1)
    return scores


def _frozen_draws(plan: Plan) -> int:
    return max(2000, 400 * len(plan.splits), plan.protocol.permutations)


def _frozen_choice(plan: Plan, why: str) -> Choice:
    schemes = [
        permutation_scheme(plan.table.take_rows(test), None, plan.group_traits, plan.serial_within_groups)
        for _, (_, test) in plan.splits
    ]
    scheme = min(schemes, key=lambda found: found.hypothesis == "chance")
    note = f"Each fold's held-out target was {scheme.rule}, against fixed predictions; conservative.{why}"
    most = min(max(found.arrangements for found in schemes), 1 + _frozen_draws(plan))
    return Choice("frozen", note, 0, scheme.hypothesis, min(1.0, len(schemes) / most))


def _frozen(plan: Plan, scores: Scores, floor: float) -> dict[str, Any]:
    folds = scores.held_out
    tests = plan.run.map(lambda number: _frozen_fold(plan, folds[number], number), range(len(folds)))
    null = np.mean([drawn for _, drawn in tests], axis=0)
    found = {
        "permutations": len(null),
        "p_value": min(1.0, max(floor, len(folds) * min(p for p, _ in tests))),
        "smallest_p": floor,
        "null_mean": float(np.nanmean(null)),
        "null_scores": pd.DataFrame({"score": null}),
    }
    if _has_additions(plan):
        found["gain_p_value"] = scores.gain("keep_only").p_value()
    return found


def _frozen_fold(plan: Plan, fold: HeldOut, number: int) -> tuple[float, np.ndarray]:
    rng, test = plan.run.rng("frozen", number), plan.table.take_rows(plan.splits[number][1][1])
    rows = subsample(test, _FROZEN_ROWS, rng) if test.n_rows > _FROZEN_ROWS else np.arange(test.n_rows)
    test, predicted = test.take_rows(rows), fold.predicted.take_rows(rows)
    scheme = permutation_scheme(test, None, plan.group_traits, plan.serial_within_groups)
    weights = test.row_weights * (1.0 if scheme.score_weights is None else scheme.score_weights)
    total, size = (
        _frozen_draws(plan),
        max(1, _FROZEN_CELLS // (test.n_rows * test.task.columns(test.y[:1]).size)),
    )
    orders = (scheme.draws(rng, min(size, total - done)) for done in range(0, total, size))
    if plan.metric.columns:  # the predictions stay with the columns that they may have been made from
        scores = [
            plan.metric(test.y[order], predicted, weights, test.extra) for some in orders for order in some
        ]
    else:  # moving the predictions in place of the target lets one call score a whole batch
        scores = [plan.metric(test.y, predicted.take_rows(some), weights) for some in orders]
    null = np.concatenate(scores)
    return _p_value(null, plan.metric(test.y, predicted, weights, test.extra)[0]), null
