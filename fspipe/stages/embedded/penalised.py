"""The base of stages that rank by the coefficients of a penalised linear or logistic model."""

from collections.abc import Callable
from typing import Any, ClassVar, Literal

import numpy as np

from fspipe.core.context import Context
from fspipe.core.folds import FoldsSpec
from fspipe.core.splits import Split, make_splits
from fspipe.data.table import Table
from fspipe.data.target import TASKS
from fspipe.kernels.linear.losses import LINEAR
from fspipe.kernels.linear.standard_columns import CentredColumns
from fspipe.models.penalty_path import ROUGH, PenaltyPath, Problem
from fspipe.runtime.errors import UserError
from fspipe.runtime.params import Positive
from fspipe.runtime.ties import best_first
from fspipe.stages.embedded.penalty_choice import Rule, choose, cross_validate, reach_count
from fspipe.stages.embedded.sparse import lateness
from fspipe.stages.ranking import Ranking, RankingStage

_PATH_FEATURES = 50  # the recorded path follows this many features at most
_NO_FOLDS = "There is too little data to cross-validate, so a fairly strong default penalty was used."
# From a path's coefficients, (..., n_columns, n_outputs), to those of some of the table's encoded columns.
Restore = Callable[[np.ndarray, np.ndarray | slice], np.ndarray]


def as_they_are(coef: np.ndarray, columns: np.ndarray | slice) -> np.ndarray:
    return coef[..., columns, :]


class PenalisedStage(RankingStage):
    """A linear or logistic model of the standardised features, in which ``keep`` is not penalised.

    Parameters
    ----------
    alpha
        For regression: the penalty, as in scikit-learn. Larger is stronger.
    C
        For classification: the inverse of the penalty, as in scikit-learn. Smaller is stronger.
    multiclass
        multinomial, or ovr for a model of each class against the rest.
    penalise_intercept
        For classification: penalise the intercept like a coefficient, as liblinear does.
    folds
        The folds whose squared error or log loss chooses a penalty that is not given.
    rule
        best takes the penalty of least loss; one_se the strongest within one paired standard error of it.
    """

    tasks = TASKS
    kind = "embedded"
    passes = 30
    norm: ClassVar[int] = 1  # combines a feature's coefficients over its columns and the classes

    alpha: Positive | None = None
    C: Positive | None = None
    multiclass: Literal["multinomial", "ovr"] = "multinomial"
    penalise_intercept: bool = False
    folds: FoldsSpec = 5
    rule: Rule = "one_se"

    def pose(self, table: Table) -> tuple[Problem, Restore]:
        """The problem to solve."""
        raise NotImplementedError

    def count_to_reach(self, table: Table) -> int | None:
        """How many units the penalty should let in, if that is what sets it."""
        return None

    def searches_penalty(self, table: Table) -> bool:
        """Whether the penalty is left to cross-validation: neither given nor set by a count."""
        return not (self.alpha or self.C or self.count_to_reach(table))

    def check(self, table: Table, run: Context) -> None:
        right = table.task.penalty_name
        wrong = "C" if right == "alpha" else "alpha"
        if getattr(self, wrong) is not None:
            raise UserError(
                f"{self.title}: the penalty for {table.task.name} is set by {right}, not {wrong}. "
                f"Give {right}, or neither to have it chosen."
            )
        if self.penalise_intercept and not table.task.n_classes:
            raise UserError(f"{self.title}: penalise_intercept is for classification. Remove it.")

    def rank(self, table: Table, run: Context) -> Ranking:
        problem, restore = self.pose(table)
        path, encoding = PenaltyPath(problem), table.encoding
        grid, losses, how = self._tune(path, table, run)
        sizes = (np.abs(restore(path.coef, slice(None))) ** self.norm).sum(axis=1)
        scores = priority = encoding.per_feature(sizes) ** (1 / self.norm)
        if problem.l1_ratio:  # features at 0 follow the others, the nearest to entering first
            pull = encoding.per_feature(path.pull, np.maximum) / (path.penalty * problem.l1_ratio)
            priority = np.where(scores > 0, scores, pull - 2)
        facts = {table.task.penalty_name: problem.setting(path.penalty), "chosen_by": how}
        facts |= {"l1_ratio": problem.l1_ratio} if 0 < problem.l1_ratio < 1 else {}
        notes = [_NO_FOLDS] if how == "default" else []
        ranking = Ranking(scores, priority=priority, facts=facts, notes=notes)
        if run.final:
            ranking.tables = {"penalty_path": _records(table, path, restore, grid, losses, priority)}
        return ranking

    def _tune(
        self, path: PenaltyPath, table: Table, run: Context
    ) -> tuple[np.ndarray, np.ndarray | None, str]:
        """Move the path to its penalty. Returns the penalties worth showing, their losses, and the way."""
        grid, given, count = path.grid(), self.alpha or self.C, self.count_to_reach(table)
        splits = self._splits(table, run) if self.searches_penalty(table) else []
        if given:
            path.settle(path.problem.penalty(given), grid)
            how = "given"
        elif count:
            reach_count(path, grid, table.units.of_feature[table.encoding.feature], count)
            how = "count"
        elif splits:
            losses = cross_validate(path.problem, grid, splits, run, lateness(table))
            path.settle(grid[choose(losses, self.rule)], grid)
            return grid[: len(losses)], losses, "cross-validation"
        else:
            path.settle(grid[len(grid) // 5], grid)
            how = "default"
        return np.append(grid[grid > path.penalty], path.penalty), None, how

    def _splits(self, table: Table, run: Context) -> list[Split]:
        try:
            return make_splits(table, self.folds, run.seed)
        except UserError:  # an outer fold may leave one row of a class, which must not end the study
            if isinstance(self.folds, list | tuple):
                raise
            return []

    def problem(
        self, table: Table, X: np.ndarray | CentredColumns, free: np.ndarray, l1_ratio: float
    ) -> Problem:
        loss = table.task.loss(table.y, one_vs_rest=self.multiclass == "ovr")
        problem = Problem.of(X, loss, table.weights, free, l1_ratio)
        problem.factor[-len(problem.targets) :] = self.penalise_intercept
        return problem


def _records(
    table: Table,
    chosen: PenaltyPath,
    restore: Restore,
    grid: np.ndarray,
    losses: np.ndarray | None,
    priority: np.ndarray,
) -> list[dict[str, Any]]:
    """The path of the leading features, each shown by its largest coefficient at the chosen penalty."""
    shown = np.sort(best_first(priority)[:_PATH_FEATURES])
    problem, encoding = chosen.problem, table.encoding
    place = int(np.flatnonzero(grid == chosen.penalty)[0])
    found = PenaltyPath(problem).trace(grid, ROUGH / 4)
    found[place] = chosen.coef
    traces = restore(found, encoding.columns(shown)).reshape(len(grid), -1).T
    ends = np.cumsum(np.diff(encoding.starts)[shown]) * len(problem.targets)
    owner = np.searchsorted(ends, np.arange(len(traces)), "right")
    largest = np.lexsort((np.abs(traces[:, -1]), np.abs(traces[:, place]), owner))[ends - 1]
    to_score = -2 if problem.family == LINEAR else -1  # the linear loss is half the squared error
    scores = [None] * len(grid) if losses is None else (to_score * losses.mean(axis=1)).tolist()
    steps = [(problem.setting(grid[step]), scores[step], step == place) for step in range(len(grid))]
    return [
        {"penalty": at, "feature": name, "coefficient": value, "inner_score": score, "chosen": is_chosen}
        for name, trace in zip(table.names[shown].tolist(), traces[largest].tolist(), strict=True)
        for (at, score, is_chosen), value in zip(steps, trace, strict=True)
    ]
