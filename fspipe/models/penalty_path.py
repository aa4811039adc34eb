"""A penalised model as its penalty falls. Penalties here are per unit of row weight, whatever the task."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fspipe.data.likelihood import per_unit_weight
from fspipe.data.target import Loss
from fspipe.kernels.linear.losses import LINEAR, RATES
from fspipe.kernels.linear.penalty_path import ROOM, descend, new_state, with_room
from fspipe.kernels.linear.risk_sets import NO_RISK_SETS, RiskSets
from fspipe.kernels.linear.standard_columns import CentredColumns, dense_columns
from fspipe.kernels.linear.working_set import PathData, new_fit
from fspipe.models.gram_compression import Condenser, worth_condensing
from fspipe.runtime.memory import require_memory

# How far an optimality condition may be off, as a share of the penalty.
ROUGH, EXACT = 0.04, 1e-7
TRACE = 1e-4  # the penalty on a standardised feature in keep, as Ridge's alpha or as 1 / C
_FEW_FREE = 200
STEP = 10 ** (-1 / 10)
_DECADES = 5
_SMALL_WORK = 10**6  # above this many cells, each penalty gets its own call, so that Ctrl-C is heard
_ALL = 2**62


@dataclass
class Problem:
    """Columns and a target, to be fitted under any row weights."""

    columns: CentredColumns
    targets: np.ndarray  # (n_outputs, n_rows): the centred target, or class indicators
    weights: np.ndarray
    factor: np.ndarray  # per coefficient: 1 if it is penalised
    family: int
    l1_ratio: float
    widest: float = 1.0  # for an L2 penalty: about the columns' largest variance in any direction
    risk_sets: Callable[[np.ndarray], RiskSets] | None = None

    @classmethod
    def of(
        cls,
        X: np.ndarray | CentredColumns,
        loss: Loss,
        weights: np.ndarray | None,
        free: np.ndarray,
        l1_ratio: float = 1.0,
    ) -> "Problem":
        """``free`` masks the columns that are not penalised."""
        n_outputs, n_rows = loss.response.shape
        if not isinstance(X, CentredColumns):
            X = dense_columns(np.require(X.T, float, ["C", "W"]), np.ones(n_rows))
        factor = np.append(~free, False).repeat(n_outputs).astype(float)
        weights = np.ones(n_rows) if weights is None else weights
        return cls(X, loss.response, weights, factor, loss.family, float(l1_ratio), risk_sets=loss.risk_sets)

    @property
    def n_columns(self) -> int:
        return len(self.factor) // len(self.targets) - 1

    @cached_property
    def total(self) -> float:
        return float(self.weights.sum())

    @cached_property
    def spread(self) -> float:
        """The scale of the residuals, and so of the gradients."""
        if not self._has_alpha:
            return 0.5
        y, shares = self.targets[0], self.weights / self.total
        if self.family == RATES:  # every row may have had the event
            return float(np.sqrt(shares @ y**2)) or 1.0
        return float(np.sqrt(shares @ (y - shares @ y) ** 2)) or 1.0

    def trace(self) -> np.ndarray:
        """Per coefficient: a slight L2 penalty on free columns, if they are many.

        Some of many levels separate the classes, and only Newton's steps could follow those to infinity.
        """
        free = self.factor == 0
        free[-len(self.targets) :] = False
        return free * (TRACE / self.total if self.family != LINEAR and free.sum() > _FEW_FREE else 0.0)

    def setting(self, penalty: float) -> float:
        """A penalty as scikit-learn's C, or as its alpha, which weighs a mean loss in Lasso but a sum in Ridge."""
        if not self._has_alpha:
            return float(1 / (penalty * self.total))
        return float(penalty if self.l1_ratio else penalty * self.total)

    def penalty(self, setting: float) -> float:
        """The inverse of ``setting``."""
        return setting / self.setting(1.0) if self._has_alpha else self.setting(1.0) / setting

    @property
    def _has_alpha(self) -> bool:
        return self.family in (LINEAR, RATES)

    @property
    def cells(self) -> int:
        return (self.columns.dense.size + self.columns.values.size) * len(self.targets)

    def data(self, train: np.ndarray | None, test: np.ndarray | None) -> PathData:
        """What the kernel needs to fit some rows, by default all, and to score others."""
        rounding = 4e-13 * self.spread**2
        # A fit on some rows that scores no others is one of many short ones, too short to repay the products.
        if self._condenser and (train is None or test is not None):
            return PathData(*self._condenser.rows(train, test), LINEAR, rounding)
        weights = _shares(self.weights, train)
        held = weights if test is None else _shares(self.weights, test)
        if test is not None and len(self.targets) > 1:
            # A class that training never saw has an endless loss at every penalty.
            held *= (self.targets @ weights > 0) @ self.targets
        if self.risk_sets is None:
            return PathData(self.columns, self.targets, weights, held, self.family, rounding)
        sets = per_unit_weight(self.risk_sets(_among(self.weights, train)))
        held_sets = (
            NO_RISK_SETS if test is None else per_unit_weight(self.risk_sets(_among(self.weights, test)))
        )
        rounding = 4e-13 * (abs(sets.floor) + 10 * sets.weights.sum())
        return PathData(self.columns, self.targets, weights, held, RATES, rounding, sets, held_sets)

    @cached_property
    def _condenser(self) -> Condenser | None:
        if self.family != LINEAR or not worth_condensing(*self.columns.dense.shape[::-1]):
            return None
        return Condenser(self.columns.dense, self.targets[0], self.weights, self.spread)


class PenaltyPath:
    """One fit, on all rows or on ``train``, that moves from penalty to penalty by warm starts."""

    def __init__(self, problem: Problem, train: np.ndarray | None = None, test: np.ndarray | None = None):
        self.problem, self.penalty = problem, np.inf
        self._data = problem.data(train, test)
        self._fit = new_fit(self._data, len(problem.factor))
        self._state = new_state(
            problem.factor, problem.trace(), problem.l1_ratio, min(len(problem.factor), 64)
        )

    @property
    def coef(self) -> np.ndarray:
        """With shape (n_columns, n_outputs). It changes as the path moves."""
        return self._state.coef.reshape(-1, len(self.problem.targets))[:-1]

    @property
    def intercept(self) -> np.ndarray:
        """One for each output. In regression, it is that of the centred target."""
        return self._state.coef[-len(self.problem.targets) :]

    @property
    def pull(self) -> np.ndarray:
        """For each column, the steepest slope of the loss: it enters when the L1 penalty falls to this."""
        return np.abs(self._state.pull).reshape(-1, len(self.problem.targets))[:-1].max(axis=1)

    def grid(self) -> np.ndarray:
        """Falling penalties, from one that leaves every penalised coefficient at or near 0. Call it first."""
        problem = self.problem
        if not problem.l1_ratio:
            decades = max(9.0, 7 + np.log10(problem.widest))
            return 100 * problem.widest * STEP ** (2.0 * np.arange(5 * decades + 1))
        self._solve(np.array([1e100]), np.array([1e-9 * problem.spread]))
        top = np.abs(self._state.pull * problem.factor).max()
        if top < 1e-7 * problem.spread:  # nothing is left to explain
            return np.array([problem.spread / problem.l1_ratio])
        return top / problem.l1_ratio * STEP ** np.arange(10.0 * _DECADES + 1)

    def walk(self, penalties: np.ndarray, precision: float = ROUGH, enough: int = _ALL) -> np.ndarray:
        """Solve for each penalty, until ``enough`` coefficients are in. Returns (training, held-out) losses."""
        return self._walk(penalties, precision, enough, 0)

    def trace(self, penalties: np.ndarray, precision: float) -> np.ndarray:
        """Solve for each penalty. Returns coefficients (n_penalties, n_columns, n_outputs)."""
        found = self._walk(penalties, precision, _ALL, self.coef.size)
        return found[:, 2:].reshape(len(penalties), *self.coef.shape)

    def settle(self, penalty: float, grid: np.ndarray) -> None:
        """Solve exactly for one penalty, by way of those of the grid that lie before it."""
        between = grid[(grid < self.penalty) & (grid > penalty)][2::3]
        if len(between) and (
            self.problem.l1_ratio or self.problem.family != LINEAR
        ):  # a quadratic needs none
            self.walk(between, 3 * ROUGH)
        self.walk(np.array([penalty]), EXACT)

    def _walk(self, penalties: np.ndarray, precision: float, enough: int, recorded: int) -> np.ndarray:
        ratio, spread = self.problem.l1_ratio, self.problem.spread
        scale = penalties * ratio if ratio else np.minimum(penalties, 1) * spread / 10
        found = self._solve(penalties, np.maximum(precision * scale, 1e-12 * spread), enough, recorded)
        self.penalty = penalties[len(found) - 1]
        return found

    def _solve(
        self, penalties: np.ndarray, tolerances: np.ndarray, enough: int = _ALL, recorded: int = 0
    ) -> np.ndarray:
        penalties = np.ascontiguousarray(penalties)  # or the kernel compiles a second time
        out, done = np.empty((len(penalties), 2 + recorded)), 0
        stride = len(penalties) if self.problem.cells < _SMALL_WORK else 1
        while done < len(penalties):
            part = slice(done, done + stride)
            done += descend(
                self._data, self._fit, self._state, penalties[part], tolerances[part], enough, out[part]
            )
            if self._state.counts[ROOM]:
                self._make_room()
            elif enough != _ALL and np.count_nonzero(self._state.coef * self.problem.factor) >= enough:
                break
        return out[:done]

    def _make_room(self) -> None:
        size = int(self._state.counts[ROOM])
        room = min(size * 3 // 2, len(self.problem.factor))
        require_memory(
            16.0 * room**2,
            f"A penalised model with {size:,} coefficients",
            "Put a filter with a k before this stage, or set a stronger penalty.",
        )
        self._state = with_room(self._state, room)


def _among(weights: np.ndarray, rows: np.ndarray | None) -> np.ndarray:
    """The weights of these rows, with 0 for the others."""
    return weights if rows is None else weights * np.bincount(rows, minlength=len(weights))


def _shares(weights: np.ndarray, rows: np.ndarray | None) -> np.ndarray:
    weights = _among(weights, rows)
    return weights / weights.sum()
