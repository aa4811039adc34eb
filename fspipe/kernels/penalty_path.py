"""Elastic-net paths of linear, logistic and softmax models, by proximal Newton steps on a working set.

The objective is the weighted mean loss + penalty * sum(factor * (l1_ratio * |b| + (1 - l1_ratio) * b^2 / 2)).
Coefficient ``j * outputs + k`` belongs to column j and output k, and the intercept is the last column.
Gradients are always exact, so the working set's Hessian may be old: it sets the pace, not the answer.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from fspipe.kernels.alignment import aligned
from fspipe.kernels.elementary import LARGEST, exp, log
from fspipe.kernels.penalised_quadratic import add_scaled, dot, four_dots, minimise, part

LINEAR, LOGISTIC, SOFTMAX = 0, 1, 2  # LOGISTIC with several outputs is one against the rest
# Places in State.counts: the members, those with a row of the Hessian, and the repeated steps taken with it.
SIZE, COVERED, AGE = 0, 1, 2
_MOST_STEPS = 300
_ROW_BLOCK = 512


class Data(NamedTuple):
    columns: np.ndarray  # columns x rows
    ones: np.ndarray
    targets: np.ndarray  # outputs x rows
    weights: np.ndarray  # of the training rows, adding up to 1; 0 for the others
    held: np.ndarray  # likewise, of the held-out rows
    factor: np.ndarray  # for each coefficient, 1 if it is penalised and 0 if not
    family: int
    l1_ratio: float


class State(NamedTuple):
    coef: np.ndarray
    pull: np.ndarray  # minus the gradient of the loss
    inside: np.ndarray  # whether each coefficient is in the working set
    members: np.ndarray  # the working set
    hessian: np.ndarray  # of the members; its side is the room that there is for them
    margin: np.ndarray  # outputs x rows, as are the next three
    mean: np.ndarray
    residual: np.ndarray  # weighted
    anchor: np.ndarray  # the means at which the Hessian was taken
    counts: np.ndarray
    loss: np.ndarray  # on the training and the held-out rows
    # Scratch space
    per_member: np.ndarray
    per_row: np.ndarray
    curved: np.ndarray
    square: np.ndarray


def new_state(data: Data, room: int) -> State:
    size, per_row = len(data.factor), np.zeros((5, *data.targets.shape))
    curved = aligned(4 * len(data.targets), _ROW_BLOCK).reshape(4, -1, _ROW_BLOCK)
    return State(
        np.zeros(size), np.zeros(size), np.zeros(size, dtype=bool), np.empty(size, dtype=np.int64),
        np.empty((room, room)), per_row[0], per_row[1], per_row[2], per_row[3],
        np.array([0, 0, -1], dtype=np.int64), np.zeros(2),
        np.empty((5, room)), per_row[4], curved, np.empty((room + 1, room)),
    )  # fmt: skip


def with_room(state: State, room: int) -> State:
    """The same state with a larger Hessian."""
    hessian = np.empty((room, room))
    hessian[: len(state.hessian), : len(state.hessian)] = state.hessian
    return state._replace(hessian=hessian, per_member=np.empty((5, room)), square=np.empty((room + 1, room)))


@njit(cache=True, nogil=True, _nrt=False, no_cfunc_wrapper=True)  # type: ignore[call-overload]
def descend(
    data: Data, state: State, penalties: np.ndarray, tolerances: np.ndarray, enough: int, losses: np.ndarray
) -> int:
    """Solve for each penalty in turn, and return how many were solved.

    Stops early once ``enough`` penalised coefficients are not 0, or if the Hessian needs more room.
    """
    if state.counts[AGE] < 0:
        _start(data, state)
    for t in range(len(penalties)):
        if not _converge(data, state, penalties[t], tolerances[t]):
            return t
        losses[t, 0], losses[t, 1] = state.loss[0], state.loss[1]
        active = 0
        for a in range(state.counts[SIZE]):
            active += state.coef[state.members[a]] * data.factor[state.members[a]] != 0.0
        if active >= enough:
            return t + 1
    return len(penalties)


@part
def _start(data: Data, state: State) -> None:
    """The model of intercepts alone."""
    outputs = len(data.targets)
    for k in range(outputs):
        value = dot(data.weights, data.targets[k])
        if data.family != LINEAR:
            rest = 1.0 if data.family == SOFTMAX else max(1.0 - value, 1e-12)
            value = np.log(max(value, 1e-12) / rest)
        c = len(state.coef) - outputs + k
        state.coef[c], state.inside[c], state.members[k] = value, True, c
        add_scaled(state.margin[k], value, data.ones)
    state.counts[SIZE], state.counts[AGE] = outputs, _MOST_STEPS
    _evaluate(data, state)
    _pull_members(data, state)
    _pull_others(data, state)


@part
def _converge(data: Data, state: State, penalty: float, tolerance: float) -> bool:
    """Step until no optimality condition is off by more than ``tolerance``. False if room runs out."""
    l1, l2 = penalty * data.l1_ratio, penalty * (1.0 - data.l1_ratio)
    if state.counts[COVERED] == state.counts[SIZE]:  # otherwise the last to be let in still await their turn
        _dismiss(data, state, 0.8 * l1)
        _admit(data, state, l1, tolerance)
    before = np.inf
    for _ in range(_MOST_STEPS):
        worst = _violation(data, state, l1, l2)
        if worst <= tolerance:
            _pull_others(data, state)
            if not _admit(data, state, l1, tolerance):
                return True
            worst = before = np.inf
        if state.counts[SIZE] > len(state.hessian):
            return False
        # A new Hessian is due when the old one stalls, or has had as much spent on it as a new one costs.
        worn = state.counts[AGE] > state.counts[SIZE] // 16 or worst > 0.6 * before
        if worn and data.family != LINEAR:
            state.counts[COVERED] = state.counts[AGE] = 0
        state.counts[AGE] += before < np.inf  # a new Hessian would not have spared a first step
        _cover(data, state)
        _step(
            data, state, l1, l2, max(0.2 * tolerance, 0.0 if data.family == LINEAR else 1e-3 * min(worst, l1))
        )
        _pull_members(data, state)
        before = worst
    _pull_others(data, state)
    return True


@part
def _violation(data: Data, state: State, l1: float, l2: float) -> float:
    worst = 0.0
    for a in range(state.counts[SIZE]):
        c = state.members[a]
        coef, bound = state.coef[c], l1 * data.factor[c]
        pull = state.pull[c] - l2 * data.factor[c] * coef
        worst = max(worst, abs(pull) - bound if coef == 0.0 else abs(pull - (bound if coef > 0 else -bound)))
    return worst


@part
def _admit(data: Data, state: State, level: float, slack: float) -> bool:
    """Let in the coefficients whose pull exceeds ``level``: the strongest, if they would swamp the set."""
    pull, inside, factor, size = state.pull, state.inside, data.factor, state.counts[SIZE]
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
        inside[state.members[a]] = True
    state.counts[SIZE] += found
    return found > 0


@part
def _dismiss(data: Data, state: State, level: float) -> None:
    """Drop the members that are 0 and likely to stay so. The last member fills each hole."""
    size, hessian = state.counts[SIZE], state.hessian
    for a in range(size - 1, len(data.targets) - 1, -1):  # the intercepts come first, and stay
        c = state.members[a]
        if state.coef[c] == 0.0 and abs(state.pull[c]) < level * data.factor[c]:
            size -= 1
            state.inside[c], state.members[a] = False, state.members[size]
            for b in range(size):
                hessian[a, b] = hessian[b, a] = hessian[size, size if b == a else b]
    state.counts[SIZE] = state.counts[COVERED] = size


@part
def _place(coefficient: int, outputs: int) -> tuple[int, int]:
    """A coefficient's column and output."""
    column = int(coefficient / outputs)  # much faster than dividing integers
    return column, coefficient - column * outputs


@part
def _pull_members(data: Data, state: State) -> None:
    columns, ones, residual = data.columns, data.ones, state.residual
    for a in range(state.counts[SIZE]):
        j, k = _place(state.members[a], len(residual))
        state.pull[state.members[a]] = dot(columns[j] if j < len(columns) else ones, residual[k])


@part
def _pull_others(data: Data, state: State) -> None:
    """The pull of each coefficient outside the working set. The intercepts never leave it."""
    columns, residual, inside, pull = data.columns, state.residual, state.inside, state.pull
    last, outputs = len(columns) - 1, len(residual)
    for j in range(0, last + 1, 4):
        four = (j, min(j + 1, last), min(j + 2, last), min(j + 3, last))
        for k in range(outputs):
            wanted = False
            for r in range(4):
                wanted |= not inside[four[r] * outputs + k]
            if wanted:
                found = four_dots(
                    residual[k], columns[j], columns[four[1]], columns[four[2]], columns[four[3]]
                )
                for r in range(4):
                    pull[four[r] * outputs + k] = found[r]


@part
def _cover(data: Data, state: State) -> None:
    """Give the Hessian a row for each member that lacks one, a block of rows at a time to stay in cache."""
    first, size, hessian, curved = state.counts[COVERED], state.counts[SIZE], state.hessian, state.curved
    outputs, n = state.anchor.shape
    for k in range(outputs if first == 0 else 0):
        for i in range(n):
            state.anchor[k, i] = state.mean[k, i]
    for start in range(0, n, _ROW_BLOCK):
        end = min(start + _ROW_BLOCK, n)
        for a in range(first, size, 4):
            count = min(4, size - a)
            for r in range(count):
                j, k = _place(state.members[a + r], outputs)
                values = data.columns[j, start:end] if j < len(data.columns) else data.ones[start:end]
                _curve(data.family, values, data.weights[start:end], state.anchor, start, k, curved[r])
            for b in range(a + count):
                j, k = _place(state.members[b], outputs)
                values = data.columns[j, start:end] if j < len(data.columns) else data.ones[start:end]
                found = four_dots(values, curved[0, k], curved[1, k], curved[2, k], curved[3, k])
                for r in range(count):
                    hessian[a + r, b] = found[r] + (hessian[a + r, b] if start else 0.0)
    for a in range(first, size):
        for b in range(a):
            hessian[b, a] = hessian[a, b]
    state.counts[COVERED] = size


@part
def _curve(
    family: int,
    values: np.ndarray,
    weights: np.ndarray,
    means: np.ndarray,
    start: int,
    k: int,
    out: np.ndarray,
) -> None:
    """A block of a column, times the loss's second derivative in output k and each output."""
    mine = means[k, start:]
    for other in range(len(means)):
        theirs, row = means[other, start:], out[other]
        same, linked = 1.0 if other == k else 0.0, 1.0 if other == k or family == SOFTMAX else 0.0
        for i in range(len(values)):
            row[i] = (
                values[i] * weights[i] * (1.0 if family == LINEAR else mine[i] * (same - linked * theirs[i]))
            )


@part
def _step(data: Data, state: State, l1: float, l2: float, tolerance: float) -> None:
    """Move to the minimum of the quadratic model, or part of the way if the objective would rise."""
    size, members, coef = state.counts[SIZE], state.members, state.coef
    columns, ones, margin = data.columns, data.ones, state.margin
    work, before = state.per_member, state.loss[0]
    old, goal, pull, l1s, l2s = work[0], work[1, :size], work[2, :size], work[3], work[4]
    for a in range(size):
        c = members[a]
        old[a], goal[a], pull[a] = coef[c], coef[c], state.pull[c]
        l1s[a], l2s[a] = l1 * data.factor[c], l2 * data.factor[c]
        before += l1s[a] * abs(old[a]) + l2s[a] * old[a] * old[a] / 2
    minimise(state.hessian, pull, goal, l1s, l2s, tolerance, state.square)
    for _ in range(60):
        cost = 0.0
        for a in range(size):
            c = members[a]
            j, k = _place(c, len(margin))
            if goal[a] != coef[c]:
                add_scaled(margin[k], goal[a] - coef[c], columns[j] if j < len(columns) else ones)
            cost += l1s[a] * abs(goal[a]) + l2s[a] * goal[a] * goal[a] / 2
            coef[c], goal[a] = goal[a], (goal[a] + old[a]) / 2
        _evaluate(data, state)
        if data.family == LINEAR or state.loss[0] + cost <= before + 1e-13:
            return
        state.counts[AGE] += size


@part
def _evaluate(data: Data, state: State) -> None:
    """Means, residuals and losses from the margins."""
    margin, mean, targets = state.margin, state.mean, data.targets
    outputs, n = margin.shape
    losses = state.per_row[0]
    for i in range(n):
        losses[i] = 0.0
    if data.family == SOFTMAX:
        _softmax(margin, mean, losses, state.per_row[1])
    for k in range(outputs):
        z, mu, y, residual = margin[k], mean[k], targets[k], state.residual[k]
        if data.family == LINEAR:
            for i in range(n):
                mu[i], losses[i] = z[i], (y[i] - z[i]) * (y[i] - z[i]) / 2
        elif data.family == LOGISTIC:
            for i in range(n):
                small = exp(-min(abs(z[i]), LARGEST))
                mu[i] = (1.0 if z[i] > 0 else small) / (1.0 + small)
                losses[i] += log(1.0 + small) + max(z[i], 0.0)
        for i in range(n):
            residual[i] = data.weights[i] * (y[i] - mu[i])
            losses[i] -= 0.0 if data.family == LINEAR else y[i] * z[i]
    state.loss[0], state.loss[1] = dot(data.weights, losses), dot(data.held, losses)


@part
def _softmax(margin: np.ndarray, mean: np.ndarray, log_total: np.ndarray, total: np.ndarray) -> None:
    rows = range(len(total))
    for i in rows:
        log_total[i], total[i] = -np.inf, 0.0
    for k in range(len(margin)):
        for i in rows:
            log_total[i] = max(log_total[i], margin[k, i])
    for k in range(len(margin)):
        for i in rows:
            mean[k, i] = odds = exp(max(margin[k, i] - log_total[i], -LARGEST))
            total[i] += odds
    for k in range(len(margin)):
        for i in rows:
            mean[k, i] /= total[i]
    for i in rows:
        log_total[i] += log(total[i])
