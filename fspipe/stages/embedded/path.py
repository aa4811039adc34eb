"""A penalised model as its penalty falls. Penalties here are per unit of row weight, whatever the task."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fspipe.core.memory import require_memory
from fspipe.kernels.penalty_path import LINEAR, LOGISTIC, SIZE, SOFTMAX, Data, descend, new_state, with_room

# How far an optimality condition may be off, as a share of the penalty.
ROUGH, EXACT = 0.04, 1e-7
STEP = 10 ** (-1 / 10)
_DECADES = 5
_SMALL_WORK = 10**6  # above this many cells, each penalty gets its own call, so that Ctrl-C is heard
_ALL = 2**62


@dataclass
class Problem:
    """Columns and a target, to be fitted under any row weights."""

    columns: np.ndarray  # columns x rows
    targets: np.ndarray  # outputs x rows: the centred target, or class indicators
    weights: np.ndarray
    factor: np.ndarray  # per coefficient: 1 if it is penalised
    family: int
    l1_ratio: float

    @classmethod
    def of(
        cls,
        X: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray | None,
        free: np.ndarray,
        l1_ratio: float = 1.0,
        one_vs_rest: bool = False,
    ) -> "Problem":
        """Whole numbers in ``y`` are class codes. ``free`` masks the columns that are not penalised."""
        if y.dtype.kind == "f":
            family, targets = LINEAR, (y - y[0] - (y - y[0]).mean())[None]
        else:
            present = np.flatnonzero(np.bincount(y))
            family = LOGISTIC if one_vs_rest or len(present) < 3 else SOFTMAX
            targets = (y == present[-1 if len(present) < 3 else 0 :, None]).astype(float)
        factor = np.repeat(np.append(~free, False), len(targets)).astype(float)
        weights = np.ones(len(y)) if weights is None else weights
        return cls(np.require(X.T, float, ["C", "W"]), targets, weights, factor, family, float(l1_ratio))

    @cached_property
    def ones(self) -> np.ndarray:
        return np.ones(len(self.weights))

    @cached_property
    def spread(self) -> float:
        """The scale of the residuals, and so of the gradients."""
        if self.family != LINEAR:
            return 0.5
        y, shares = self.targets[0], self.weights / self.weights.sum()
        return float(np.sqrt(shares @ (y - shares @ y) ** 2)) or 1.0

    def setting(self, penalty: float) -> float:
        """A penalty as scikit-learn's C, or as its alpha, which weighs a mean loss in Lasso but a sum in Ridge."""
        total = self.weights.sum()
        if self.family != LINEAR:
            return float(1 / (penalty * total))
        return float(penalty if self.l1_ratio else penalty * total)

    def penalty(self, setting: float) -> float:
        """The inverse of ``setting``."""
        return setting / self.setting(1.0) if self.family == LINEAR else self.setting(1.0) / setting

    @property
    def cells(self) -> int:
        return self.columns.size * len(self.targets)


class Path:
    """One fit, on all rows or on ``train``, that moves from penalty to penalty by warm starts."""

    def __init__(self, problem: Problem, train: np.ndarray | None = None, test: np.ndarray | None = None):
        self.problem, self.penalty = problem, np.inf
        weights = _shares(problem.weights, train)
        held = weights if test is None else _shares(problem.weights, test)
        if test is not None and len(problem.targets) > 1:
            # A class that training never saw has an endless loss at every penalty.
            held *= (problem.targets @ weights > 0) @ problem.targets
        self._data = Data(
            problem.columns, problem.ones, problem.targets, weights, held, problem.factor, problem.family,
            problem.l1_ratio,
        )  # fmt: skip
        self._state = new_state(self._data, min(len(problem.factor), len(problem.targets) + 64))

    @property
    def coef(self) -> np.ndarray:
        """Columns x outputs. It changes as the path moves."""
        return self._state.coef.reshape(-1, len(self.problem.targets))[:-1]

    @property
    def pull(self) -> np.ndarray:
        """For each column, the steepest slope of the loss: it enters when the L1 penalty falls to this."""
        return np.abs(self._state.pull).reshape(-1, len(self.problem.targets))[:-1].max(axis=1)

    def grid(self) -> np.ndarray:
        """Falling penalties, from one that leaves every penalised coefficient at or near 0. Call it first."""
        problem = self.problem
        if not problem.l1_ratio:
            variance = np.einsum("ji,ji,i->j", problem.columns, problem.columns, self._data.weights)
            return 100 * variance.max(initial=1.0) * STEP ** (2.0 * np.arange(5 * 9 + 1))
        self._solve(np.array([1e100]), np.array([1e-9 * problem.spread]), _ALL)
        top = np.abs(self._state.pull * problem.factor).max()
        if top < 1e-7 * problem.spread:  # nothing is left to explain
            return np.array([problem.spread / problem.l1_ratio])
        return top / problem.l1_ratio * STEP ** np.arange(10.0 * _DECADES + 1)

    def walk(self, penalties: np.ndarray, precision: float = ROUGH, enough: int = _ALL) -> np.ndarray:
        """Solve for each penalty, until ``enough`` coefficients are in. Returns (training, held-out) losses."""
        problem = self.problem
        scale = (
            penalties * problem.l1_ratio
            if problem.l1_ratio
            else np.minimum(penalties, 1) * problem.spread / 10
        )
        losses = self._solve(penalties, np.maximum(precision * scale, 1e-12 * problem.spread), enough)
        self.penalty = penalties[len(losses) - 1]
        return losses

    def settle(self, penalty: float, grid: np.ndarray) -> None:
        """Solve exactly for one penalty, by way of those of the grid that lie before it."""
        between = grid[(grid < self.penalty) & (grid > penalty)][2::3]
        if len(between):
            self.walk(between, 3 * ROUGH)
        self.walk(np.array([penalty]), EXACT)

    def _solve(self, penalties: np.ndarray, tolerances: np.ndarray, enough: int) -> np.ndarray:
        penalties = np.ascontiguousarray(penalties)  # or the kernel compiles a second time
        losses, done = np.empty((len(penalties), 2)), 0
        stride = len(penalties) if self.problem.cells < _SMALL_WORK else 1
        while done < len(penalties):
            part = slice(done, done + stride)
            done += descend(self._data, self._state, penalties[part], tolerances[part], enough, losses[part])
            if self._state.counts[SIZE] > len(self._state.hessian):
                self._make_room()
            elif enough != _ALL and np.count_nonzero(self._state.coef * self.problem.factor) >= enough:
                break
        return losses[:done]

    def _make_room(self) -> None:
        size = int(self._state.counts[SIZE])
        room = min(size * 3 // 2, len(self.problem.factor))
        require_memory(
            16.0 * room**2,
            f"A penalised model with {size:,} coefficients",
            "Put a filter with a k before this stage, or set a stronger penalty.",
        )
        self._state = with_room(self._state, room)


def _shares(weights: np.ndarray, rows: np.ndarray | None) -> np.ndarray:
    if rows is not None:
        weights = weights * np.bincount(rows, minlength=len(weights))
    return weights / weights.sum()


def path_effort(n_rows: int, n_columns: int, n_classes: int, sparse: bool = True) -> float:
    """Rough seconds for one path, as far as cross-validation usually follows it."""
    outputs = n_classes if n_classes > 2 else 1
    active = min(n_columns, n_rows / 2, 600) * outputs**0.8 if sparse else min(n_columns, n_rows) * outputs
    newton = 4e-7 * outputs + 1e-10 * active**2 if n_classes else 2e-7 + 3e-11 * active**2
    screening = (1.2e-8 if n_columns > n_rows else 7e-9) * n_columns * outputs if sparse else 1e-8 * active
    return 1e-4 + n_rows * (screening + newton)
