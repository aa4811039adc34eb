"""Elastic-net paths of linear, logistic and softmax models, by Newton-like steps on a working set.

The objective is the weighted mean loss + penalty * sum(factor * (l1_ratio * |b| + (1 - l1_ratio) * b^2 / 2)).
Gradients are always exact, so the curvature may be old or guessed: it sets the pace, not the answer. Guessing
makes for cheap steps, and for many if the problem is ill-conditioned; once they cost as much as the working
set's Hessian, that is used.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from fspipe.kernels.inlining import part, spliced
from fspipe.kernels.linear.losses import LINEAR, link
from fspipe.kernels.linear.penalised_quadratic import minimise
from fspipe.kernels.linear.products import clear
from fspipe.kernels.linear.quasi_newton import MEMORY, estimate_step
from fspipe.kernels.linear.working_set import PathData, PathFit, cover, derive, shift

# Places in State.counts
SIZE = 0  # members
ROOM = 1  # members that the Hessian must have room for
_COVERED = 2  # members with a row of the Hessian
_AGE = 3  # repeated steps taken with that Hessian
_STEPS = 4  # steps of any kind
_GUESSES = 5  # steps with a guessed curvature, at the last penalty that had any
# Rows of State.per_member
_STEP, _OLD, _L1, _L2, _SLOPE, _SPARE = range(6)
_CAUTION = 0.25  # the share of the tolerance that steps other than Newton's must reach
_COSTLY = 100  # a working set that has grown to this price goes back to guessing
_FRESH = 8  # guessed steps with one diagonal, which shrinks fast where a column separates the classes
_MOST_NEWTON_STEPS, _MOST_STEPS = 300, 20_000


class State(NamedTuple):
    factor: np.ndarray  # for each coefficient, 1 if it is penalised and 0 if not
    trace: np.ndarray  # and an L2 penalty that it bears whatever the others do
    l1_ratio: float
    coef: np.ndarray
    former: np.ndarray  # the coefficients at the penalty before
    pull: np.ndarray  # minus the gradient of the loss
    curvature: np.ndarray  # the Hessian's diagonal
    inside: np.ndarray  # whether each coefficient is in the working set
    members: np.ndarray  # the working set, then scratch space
    history: np.ndarray  # of the members; see ``estimate_step``
    hessian: np.ndarray  # of the members; its side is the room that there is for them
    solved: np.ndarray  # the last two penalties, the latest first
    counts: np.ndarray
    # Scratch space
    per_member: np.ndarray
    per_step: np.ndarray
    square: np.ndarray


def new_state(factor: np.ndarray, trace: np.ndarray, l1_ratio: float, room: int) -> State:
    size = len(factor)
    coef, former, pull, curvature = np.zeros((4, size))
    return State(
        factor, trace, l1_ratio, coef, former, pull, curvature,
        np.zeros(size, dtype=bool), np.empty(size, dtype=np.int64),
        np.empty((2, MEMORY, size)), np.empty((room, room)), np.zeros(2), np.zeros(6, dtype=np.int64),
        np.empty((6, size)), np.empty((MEMORY + 1, max(size, 2 * MEMORY))), np.empty((room + 1, room)),
    )  # fmt: skip


def with_room(state: State, room: int) -> State:
    """The same state with a larger Hessian."""
    hessian = np.empty((room, room))
    hessian[: len(state.hessian), : len(state.hessian)] = state.hessian
    return state._replace(hessian=hessian, square=np.empty((room + 1, room)))


@njit(cache=True, nogil=True, error_model="numpy")
def descend(
    data: PathData, fit: PathFit, state: State, penalties: np.ndarray, tolerances: np.ndarray, enough: int,
    out: np.ndarray,
) -> int:  # fmt: skip
    """Solve for each penalty in turn, and return how many were solved.

    A row of ``out`` gets the training and the held-out loss, then as many coefficients as it has room for.
    Stops early once ``enough`` penalised coefficients are not 0, or if the Hessian needs more room.
    """
    if not state.counts[SIZE]:
        _start(data, fit, state)
    for t in range(len(penalties)):
        if not _converge(data, fit, state, penalties[t], tolerances[t]):
            return t
        for c in range(out.shape[1]):
            out[t, c] = fit.loss[c] if c < 2 else state.coef[c - 2]
        active = 0
        for a in range(state.counts[SIZE]):
            active += state.coef[state.members[a]] * state.factor[state.members[a]] != 0.0
        if active >= enough:
            return t + 1
    return len(penalties)


@spliced
def _start(data: PathData, fit: PathFit, state: State) -> None:
    """The model of intercepts alone."""
    outputs, first = len(data.targets), len(state.coef) - len(data.targets)
    for k in range(outputs):
        value = 0.0
        for i in range(len(data.weights)):
            value += data.weights[i] * data.columns.ones[i] * data.targets[k, i]
        state.coef[first + k], state.inside[first + k] = link(data.family, value), True
    for c in range(len(state.coef)):
        state.members[c] = first + c if c < outputs else c - outputs
    state.counts[SIZE] = outputs
    shift(data, fit, state.members[:outputs], state.coef[first:])
    derive(data, fit, state.members, False, state.pull)


@spliced
def _converge(data: PathData, fit: PathFit, state: State, penalty: float, tolerance: float) -> bool:
    """Step until no optimality condition is off by more than ``tolerance``. False if room runs out."""
    l1, l2, counts = penalty * state.l1_ratio, penalty * (1.0 - state.l1_ratio), state.counts
    newton, counts[ROOM] = counts[ROOM] > 0, 0
    onward = not newton  # otherwise the call before began this penalty
    if onward:
        _dismiss(state, len(data.targets), 0.8 * l1)
        _admit(state, l1, tolerance)
    before, guesses, scaled, newton_steps = np.inf, 0, 0, 0
    for _ in range(_MOST_STEPS):
        worst, size = _survey(state, l1, l2), counts[SIZE]
        # A Newton step lands well within the tolerance. Others stop at its edge, always on the near side.
        close = worst <= (tolerance if newton_steps else _CAUTION * tolerance)
        onward = onward and _onward_step(state, penalty, data.family == LINEAR)
        if onward:
            pass  # the first step is set
        elif close or newton_steps == _MOST_NEWTON_STEPS:
            _list_outsiders(state)
            derive(data, fit, state.members[size:], False, state.pull)
            if not (close and _admit(state, l1, tolerance)):
                break
            before, newton = np.inf, newton and _price(data, state) <= _COSTLY
            continue
        elif not newton and _price(data, state) > max(3, guesses, counts[_GUESSES]):
            if data.family != LINEAR and guesses % _FRESH == 0:
                scaled = 0
            derive(data, fit, state.members[scaled:size], True, state.curvature)
            _guessed_step(state)
            scaled, guesses, counts[_GUESSES] = size, guesses + 1, guesses + 1
        elif size > len(state.hessian):
            counts[ROOM] = size
            return False
        else:
            # A new Hessian is due when the old one stalls, or has had as much spent on it as a new one costs.
            if data.family != LINEAR and (counts[_AGE] > size // 16 or worst > 0.6 * before):
                counts[_COVERED] = counts[_AGE] = 0
            counts[_AGE] += before < np.inf  # a new Hessian would not have spared a first step
            cover(data, fit, state.members[:size], counts[_COVERED], state.hessian)
            _newton_step(state, max(0.2 * tolerance, 0.0 if data.family == LINEAR else 1e-3 * min(worst, l1)))
            newton, before, newton_steps, counts[_COVERED] = True, worst, newton_steps + 1, size
        if _move(data, fit, state, not newton, 0.5 if onward else 1e-18) < 1.0:
            counts[_AGE] += size
        onward = False
    return True


@part
def _survey(state: State, l1: float, l2: float) -> float:
    """Note each member's value, penalties and steepest way down. Returns the steepest of all."""
    work, worst = state.per_member, 0.0
    for a in range(state.counts[SIZE]):
        c = state.members[a]
        coef, bound, ridge = state.coef[c], l1 * state.factor[c], l2 * state.factor[c] + state.trace[c]
        pull = state.pull[c] - ridge * coef
        slope = pull - (max(-bound, min(pull, bound)) if coef == 0.0 else math.copysign(bound, coef))
        work[_OLD, a], work[_L1, a], work[_L2, a], work[_SLOPE, a] = coef, bound, ridge, slope
        worst = max(worst, abs(slope))
    return worst


@part
def _price(data: PathData, state: State) -> float:
    """About how many guessed steps cost as much as the Newton steps for one penalty."""
    size, (outputs, n), starts = state.counts[SIZE], data.targets.shape, data.columns.starts
    cells = float(size * n)
    if len(starts):  # a stored value takes about five times as long
        cells = 0.0
        for a in range(size):
            j = int(state.members[a] / outputs)
            cells += 5.0 * (starts[j + 1] - starts[j])
    step = 2 * cells + 30.0 * n * outputs + 100.0 * size
    lasting = 1.0 if data.family == LINEAR else 0.7 if outputs == 1 else 0.0  # how well old rows still serve
    rows = size - lasting * state.counts[_COVERED]
    each = 0.5 * cells + 4.0 * n * outputs if len(starts) else 0.25 * cells
    return (rows * each + size * size * (size / 8 + 20)) / step


@part
def _admit(state: State, level: float, slack: float) -> bool:
    """Let in the coefficients whose pull exceeds ``level``: the strongest, if they would swamp the set."""
    pull, inside, factor, size = state.pull, state.inside, state.factor, state.counts[SIZE]
    slack = slack if level else -1.0  # with no L1 penalty all are wanted, and latecomers slow the others
    waiting, found, top = state.members[size:], 0, 0.0
    for c in range(len(pull)):
        excess = abs(pull[c]) - level * factor[c]
        if excess > slack and not inside[c]:
            waiting[found] = c
            found, top = found + 1, max(top, excess)
    for _ in range(20):
        if found <= size + 20 or level == 0:
            break
        slack, candidates, found = slack + 0.1 * (top - slack), found, 0
        for a in range(candidates):
            c = waiting[found] = waiting[a]
            found += abs(pull[c]) - level * factor[c] > slack
    for a in range(size, size + found):
        inside[state.members[a]], state.former[state.members[a]] = True, 0.0
        for age in range(MEMORY):
            state.history[0, age, a] = state.history[1, age, a] = 0.0
    state.counts[SIZE] += found
    return found > 0


@part
def _dismiss(state: State, outputs: int, level: float) -> None:
    """Drop the members that are 0 and likely to stay so. The last member fills each hole."""
    size, hessian, history = state.counts[SIZE], state.hessian, state.history
    covered = state.counts[_COVERED] == size
    for a in range(size - 1, outputs - 1, -1):  # the intercepts come first, and stay
        c = state.members[a]
        if state.coef[c] == 0.0 and abs(state.pull[c]) < level * state.factor[c]:
            size -= 1
            state.inside[c], state.members[a] = False, state.members[size]
            for age in range(MEMORY):
                history[0, age, a], history[1, age, a] = history[0, age, size], history[1, age, size]
            for b in range(size if covered else 0):
                hessian[a, b] = hessian[b, a] = hessian[size, size if b == a else b]
    state.counts[SIZE], state.counts[_COVERED] = size, size if covered else 0


@part
def _list_outsiders(state: State) -> None:
    """Fill the rest of ``members`` with the coefficients outside the working set."""
    out, count = state.members[state.counts[SIZE] :], 0
    for c in range(len(state.inside)):
        if count < len(out):
            out[count] = c
        count += not state.inside[c]


@part
def _onward_step(state: State, penalty: float, linear: bool) -> bool:
    """Carry on along the path as it went between the last two penalties. False if that is no step."""
    last, earlier, share, moves = state.solved[0], state.solved[1], 0.0, False
    if earlier > 0 and earlier != last:
        share = (
            (penalty - last) / (last - earlier) if linear else np.log(penalty / last) / np.log(last / earlier)
        )
    for a in range(state.counts[SIZE]):
        c = state.members[a]
        step = max(-1.0, min(share, 1.0)) * (state.coef[c] - state.former[c]) if state.coef[c] != 0.0 else 0.0
        state.per_member[_STEP, a], state.former[c], moves = step, state.coef[c], moves or step != 0.0
    state.solved[0], state.solved[1] = penalty, last
    return moves


@part
def _guessed_step(state: State) -> None:
    work, size = state.per_member, state.counts[SIZE]
    for a in range(size):
        free = (work[_OLD, a] != 0.0) | (work[_SLOPE, a] != 0.0)
        work[_SPARE, a] = free / (state.curvature[state.members[a]] + work[_L2, a] + 1e-14)
        work[_STEP, a] = work[_SLOPE, a]
    estimate_step(
        state.history, state.counts[_STEPS], work[_L2], work[_SPARE], work[_STEP, :size], state.per_step
    )


@part
def _newton_step(state: State, tolerance: float) -> None:
    """The step to the minimum of the quadratic model."""
    work, size = state.per_member, state.counts[SIZE]
    for a in range(size):
        work[_STEP, a], work[_SPARE, a] = work[_OLD, a], state.pull[state.members[a]]
    minimise(
        state.hessian, work[_SPARE, :size], work[_STEP, :size], work[_L1], work[_L2], tolerance, state.square
    )
    for a in range(size):
        work[_STEP, a] -= work[_OLD, a]


@spliced
def _move(data: PathData, fit: PathFit, state: State, keep_signs: bool, shortest: float) -> float:
    """Take the step, halved until the objective does not rise, and remember it. Returns the share taken.

    With ``keep_signs``, a penalised coefficient stops at 0, and leaves 0 only downhill.
    """
    work, coef, members = state.per_member, state.coef, state.members[: state.counts[SIZE]]
    before, share = fit.loss[0], 1.0
    while True:
        # Undoing a step that was far too long would leave its rounding behind.
        added, afresh = 0.0, share < 1.0
        if afresh:
            clear(fit.margin)
        for a in range(len(members)):
            old, l1 = work[_OLD, a], work[_L1, a]
            new = old + share * work[_STEP, a]
            if keep_signs & (l1 > 0) & (new * (old if old != 0.0 else work[_SLOPE, a]) <= 0):
                new = 0.0
            work[_SPARE, a], coef[members[a]] = new - (0.0 if afresh else coef[members[a]]), new
            added += l1 * (abs(new) - abs(old)) + work[_L2, a] * (new + old) * (new - old) / 2
        shift(data, fit, members, work[_SPARE])
        if share == 0.0 or fit.loss[0] + added <= before + data.rounding:
            break
        share = share / 2 if share > shortest else 0.0
    at = state.counts[_STEPS] % MEMORY
    move, rise = state.history[0, at], state.history[1, at]
    for a in range(len(members)):
        move[a], rise[a] = coef[members[a]] - work[_OLD, a], state.pull[members[a]]
    derive(data, fit, members, False, state.pull)
    for a in range(len(members)):
        rise[a] -= state.pull[members[a]]
    state.counts[_STEPS] += 1
    return share
