"""Choosing a penalty: by cross-validation, or to let in a given number of features."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np

from fspipe.core.context import Context
from fspipe.core.splits import Split
from fspipe.kernels.linear.losses import LINEAR
from fspipe.models.penalty_path import EXACT, ROUGH, PenaltyPath, Problem
from fspipe.runtime.ties import at_least
from fspipe.search.choice import within_one_se

Rule = Literal["best", "one_se"]
_PATIENCE = 5  # penalties past the best, which is a factor of about three
_NEGLIGIBLE = 1e-3
_WORTH_THREADS = 10**5  # cells


def threads_for(problem: Problem, run: Context) -> Context:
    """The run, on one thread if the problem is too small to pay for more."""
    return run if problem.cells > _WORTH_THREADS or run.n_jobs == 1 else replace(run, n_jobs=1)


def cross_validate(
    problem: Problem, grid: np.ndarray, splits: Sequence[Split], run: Context, late: float = 1.0
) -> np.ndarray:
    """Held-out losses (n_penalties, n_folds), for as much of the grid as could hold the best penalty.

    Some columns enter at a penalty ``late`` times lower than others of equal evidence. The search waits for them.
    """
    paths = [PenaltyPath(problem, train, test) for train, test in splits]
    run = threads_for(problem, run)
    losses, done, end = np.empty((len(grid), len(paths), 2)), 0, _PATIENCE + 1
    wait_until = 0.0
    with run.progress.task("penalties", None) as advance:
        while done < len(grid):
            found = run.map(partial(PenaltyPath.walk, penalties=grid[done:end]), paths)
            losses[done:end] = np.array(found).swapaxes(0, 1)
            advance(len(found[0]))
            done += len(found[0])
            training, held = losses[:done].sum(axis=1).T
            best = int(held.argmin())
            if _is_saturated(problem, training[0], training[-1]):
                break
            if done > _PATIENCE and _is_past_the_best(losses[:done, :, 1], held, best):
                wait_until = wait_until or grid[done - 1] / late
                if grid[done - 1] <= wait_until:
                    break
            end = max(done + 2, best + _PATIENCE + 1)
    return losses[:done, :, 1]


def _is_saturated(problem: Problem, first: float, loss: float) -> bool:
    # Only a model that can interpolate is saturated by a small loss; a tall linear one may have little noise.
    can_interpolate = problem.family != LINEAR or problem.n_columns >= len(problem.weights)
    return can_interpolate and loss < _NEGLIGIBLE * first


def _is_past_the_best(losses: np.ndarray, totals: np.ndarray, best: int) -> bool:
    """Whether the held-out loss has clearly turned up, or has levelled off."""
    if best < len(losses) - _PATIENCE and not within_one_se(losses[-1] - losses[best]):
        return True
    recent = totals[-_PATIENCE - 1 :]
    return recent.max() - recent.min() <= _NEGLIGIBLE * min(totals[best], totals[0] - totals[best])


def choose(losses: np.ndarray, rule: Rule) -> int:
    """The place in the grid of the penalty that the rule picks."""
    totals = losses.sum(axis=1)
    best = int(at_least(-totals, -totals.min()).argmax())
    return best if rule == "best" else int(within_one_se(losses - losses[best]).argmax())


def count_units(path: PenaltyPath, unit: np.ndarray) -> int:
    """How many units have a coefficient. ``unit`` is each column's, or -1 for a column in ``keep``."""
    return len(set(unit[path.coef.nonzero()[0]].tolist()) - {-1})


def pass_count(
    path: PenaltyPath, grid: np.ndarray, unit: np.ndarray, count: int, precision: float = ROUGH
) -> int:
    """Walk to the first penalty that lets in ``count`` units or more, or saturates. Returns its place."""
    done, first = 0, 0.0
    while done < len(grid):
        training = path.walk(grid[done : done + 2 * _PATIENCE], precision, enough=count)[:, 0]
        done, first = done + len(training), first or training[0]
        if count_units(path, unit) >= count or _is_saturated(path.problem, first, training[-1]):
            break
    return done - 1


def reach_count(path: PenaltyPath, grid: np.ndarray, unit: np.ndarray, count: int) -> None:
    """Move to a penalty with exactly ``count`` units, or with more if some enter together."""
    place = pass_count(path, grid, unit, count, EXACT)
    low, high = grid[place], grid[max(place - 1, 0)]
    found = count_units(path, unit)
    while found > count and high > low * 1.0001:
        middle = np.sqrt(low * high)
        path.walk(np.array([middle]), EXACT)
        inside = count_units(path, unit)
        if inside >= count:
            low, found = middle, inside
        else:
            high = middle
    if path.penalty != low:
        path.walk(np.array([low]), EXACT)
