"""Selection by the coefficients of a penalised linear or logistic model."""

from collections.abc import Callable
from typing import Any, ClassVar, Literal

import numpy as np

from fspipe.core.context import Context
from fspipe.core.errors import UserError, counted
from fspipe.core.params import Fraction, Positive
from fspipe.core.splits import Folds, Split, make_splits
from fspipe.core.table import Table
from fspipe.core.ties import best_first
from fspipe.stages.catalog import register
from fspipe.stages.cut import Cut
from fspipe.stages.embedded.path import ROUGH, Path, Problem, path_effort
from fspipe.stages.embedded.penalty_choice import Rule, choose, cross_validate, reach_count
from fspipe.stages.ranking import Ranking, RankingStage
from fspipe.stages.selection import Selection

_PATH_FEATURES = 50  # the recorded path follows this many features at most
_NO_FOLDS = "There is too little data to cross-validate, so a fairly strong default penalty was used."
# From a path's coefficients to those of the table's encoded columns.
Restore = Callable[[np.ndarray], np.ndarray]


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

    kind = "embedded"
    norm: ClassVar[int] = 1  # combines a feature's coefficients over its columns and the classes

    alpha: Positive | None = None
    C: Positive | None = None
    multiclass: Literal["multinomial", "ovr"] = "multinomial"
    penalise_intercept: bool = False
    folds: Folds = 5
    rule: Rule = "one_se"

    def pose(self, table: Table) -> tuple[Problem, Restore]:
        """The problem to solve."""
        raise NotImplementedError

    def count_to_reach(self, table: Table) -> int | None:
        """How many units the penalty should let in, if that is what sets it."""
        return None

    def check(self, table: Table, run: Context) -> None:
        right, wrong = ("C", "alpha") if table.task.n_classes else ("alpha", "C")
        if getattr(self, wrong) is not None:
            raise UserError(
                f"{self.title}: the penalty for {table.task.name} is set by {right}, not {wrong}. "
                f"Give {right}, or neither to have it chosen."
            )
        if self.penalise_intercept and not table.task.n_classes:
            raise UserError(f"{self.title}: penalise_intercept is for classification. Remove it.")

    def effort(self, table: Table, run: Context) -> float:
        paths = 1 if self.alpha or self.C or self.count_to_reach(table) else 6
        return 3e-4 + paths * path_effort(table.n_rows, table.width, table.task.n_classes)

    def rank(self, table: Table, run: Context) -> Ranking:
        problem, restore = self.pose(table)
        path = Path(problem)
        grid, losses, how = self._tune(path, table, run)
        sizes = (np.abs(restore(path.coef)) ** self.norm).sum(axis=1)
        scores = priority = table.encoding.per_feature(sizes) ** (1 / self.norm)
        if problem.l1_ratio:  # features at 0 follow the others, the nearest to entering first
            pull = table.encoding.per_feature(path.pull, np.maximum) / (path.penalty * problem.l1_ratio)
            priority = np.where(scores > 0, scores, pull - 2)
        facts = {_penalty_name(table): problem.setting(path.penalty), "chosen_by": how}
        facts |= {"l1_ratio": problem.l1_ratio} if 0 < problem.l1_ratio < 1 else {}
        ranking = Ranking(
            scores, priority=priority, facts=facts, notes=[_NO_FOLDS] if how == "default" else []
        )
        if run.final:
            ranking.tables = {"penalty_path": _records(table, path, restore, grid, losses, priority)}
        return ranking

    def _tune(self, path: Path, table: Table, run: Context) -> tuple[np.ndarray, np.ndarray | None, str]:
        """Move the path to its penalty. Returns the penalties worth showing, their losses, and the way."""
        grid = path.grid()
        if given := self.alpha or self.C:
            path.settle(path.problem.penalty(given), grid)
            how = "given"
        elif count := self.count_to_reach(table):
            reach_count(path, grid, table.units.of_feature[table.encoding.feature], count)
            how = "count"
        elif splits := self._splits(table, run):
            losses = cross_validate(path.problem, grid, splits, run)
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
            return []

    def _problem(self, table: Table, X: np.ndarray, free: np.ndarray, l1_ratio: float) -> Problem:
        problem = Problem.of(X, table.y, table.weights, free, l1_ratio, self.multiclass == "ovr")
        problem.factor[-len(problem.targets) :] = self.penalise_intercept
        return problem


def _records(
    table: Table,
    chosen: Path,
    restore: Restore,
    grid: np.ndarray,
    losses: np.ndarray | None,
    priority: np.ndarray,
) -> list[dict[str, Any]]:
    """The path of the leading features, each shown by its largest coefficient at the chosen penalty."""
    shown = np.sort(best_first(priority)[:_PATH_FEATURES])
    columns, starts = table.encoding.columns(shown), table.encoding.take(shown).starts
    place = int(np.flatnonzero(grid == chosen.penalty)[0])
    path, found = Path(chosen.problem), []
    for step in range(len(grid)):
        path.walk(grid[step : step + 1], ROUGH / 4)
        found.append(restore((chosen if step == place else path).coef)[columns])
    records: list[dict[str, Any]] = []
    to_score = -1 if table.task.n_classes else -2  # the linear loss is half the squared error
    scores = [None] * len(grid) if losses is None else (to_score * losses.mean(axis=1)).tolist()
    settings = [path.problem.setting(penalty) for penalty in grid]
    for name, block in zip(table.names[shown], np.split(np.array(found), starts[1:-1], axis=1), strict=True):
        lines = block.reshape(len(grid), -1)
        line = lines[:, np.abs(lines[place if lines[place].any() else -1]).argmax()]
        records += [
            {
                "penalty": at,
                "feature": name,
                "coefficient": value,
                "inner_score": score,
                "chosen": step == place,
            }
            for step, (at, value, score) in enumerate(zip(settings, line.tolist(), scores, strict=True))
        ]
    return records


def _penalty_name(table: Table) -> str:
    return "C" if table.task.n_classes else "alpha"


@register("lasso")
class Lasso(PenalisedStage):
    """Keeps the features that have a coefficient under an L1 penalty (Tibshirani 1996).

    The model is linear or logistic, on standardised features. The penalty is ``alpha`` or ``C`` if given;
    otherwise it is set to let in ``k`` features, or ``fraction`` of them; otherwise it is cross-validated.
    A feature's score is the sum of its absolute coefficients. By default those above 0 stay. If ``k`` asks
    for more than have one, those nearest to entering make up the number. ``max_k`` leaves the penalty alone.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> Lasso(k=3).fit(X, y).get_feature_names_out().tolist()
    ['bmi', 'bp', 's5']
    """

    default_cut = Cut(threshold=0.0)
    suits = "Roughly linear effects, even with more features than rows; keeps one of several near-copies."
    complexity = "folds x rows x (features + selected^2)"

    def pose(self, table: Table) -> tuple[Problem, Restore]:
        free = table.schema.keep[table.encoding.feature]
        return self._problem(table, table.matrix("standard"), free, 1.0), lambda coef: coef

    def count_to_reach(self, table: Table) -> int | None:
        if self.k is None and self.fraction is None:
            return None
        return Cut(self.k, self.fraction).limit(table.units.count)

    def select(self, table: Table, run: Context) -> Selection:
        selection = super().select(table, run)
        assert selection.scores is not None
        name, by_cut = _penalty_name(table), selection.reason
        at = f"{name} = {selection.facts[name]:.3g}"
        zero = selection.scores == 0
        selection.reason = lambda j: f"its coefficient is 0 at {at}" if zero[j] else by_cut(j)
        if run.final and (idle := int(table.units.reduce(zero & selection.kept, np.logical_and).sum())):
            note = f"The cut keeps {counted(idle, 'feature')} with no coefficient at {at}."
            selection.notes = [*selection.notes, note]
        return selection


@register("elastic_net")
class ElasticNet(Lasso):
    """The lasso with an L2 penalty too, so that correlated features enter together (Zou and Hastie 2005).

    The penalty, the scores and the default cut, which keeps scores above 0, are as for ``lasso``.

    Parameters
    ----------
    l1_ratio
        The L1 share of the penalty, as in scikit-learn. In regression without alpha it applies to the
        standardised target, so that the target's unit changes nothing; the facts then give the alpha and
        l1_ratio of the same fit in the original unit.

    Examples
    --------
    >>> X = [[0, 0, 1], [1, 1, 0], [2, 2, 0], [3, 3, 1]]
    >>> ElasticNet(alpha=0.1).fit(X, [0.5, 1.5, 2.5, 3.5]).get_support().tolist()
    [True, True, False]
    """

    suits = "Roughly linear effects, where correlated features should stay or go together."

    l1_ratio: Fraction = 0.5

    def pose(self, table: Table) -> tuple[Problem, Restore]:
        problem, restore = super().pose(table)
        unit = 1.0 if self.alpha or table.task.n_classes else problem.spread
        problem.l1_ratio = float(self.l1_ratio / (self.l1_ratio + (1 - self.l1_ratio) / unit))
        return problem, restore


@register("ridge")
class Ridge(PenalisedStage):
    """Ranks by the coefficients under an L2 penalty (Hoerl and Kennard 1970), which sets none to 0.

    The model is linear or logistic, on standardised features. The penalty is ``alpha`` or ``C`` if given,
    and otherwise cross-validated. A feature's score is the Euclidean norm of its coefficients. By default
    the better half stay.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> Ridge(k=2, C=1.0).fit(*load_wine(return_X_y=True, as_frame=True)).get_feature_names_out().tolist()
    ['color_intensity', 'proline']
    """

    norm = 2
    suits = "Ranking many small, roughly linear effects; correlated features share their credit."
    complexity = "rows x features x min(rows, features)"

    rule: Rule = "best"  # a stronger penalty would buy no sparsity here

    def effort(self, table: Table, run: Context) -> float:
        n, p = table.n_rows, table.width
        paths = 1 if self.alpha or self.C else 6
        return (
            3e-4 + 2e-10 * n * p * min(n, p) + paths * path_effort(n, p, table.task.n_classes, sparse=False)
        )

    def pose(self, table: Table) -> tuple[Problem, Restore]:
        # An L2 penalty is the same in any orthonormal basis. In that of the principal components there are
        # no more columns than rows, and they hardly correlate.
        free = table.schema.keep[table.encoding.feature]
        X, basis = table.memo("principal components", lambda: _rotate(table.matrix("standard"), free))

        def restore(coef: np.ndarray) -> np.ndarray:
            out = np.empty((len(free), coef.shape[1]))
            out[~free], out[free] = basis.T @ coef[: len(basis)], coef[len(basis) :]
            return out

        return self._problem(table, X, np.arange(X.shape[1]) >= len(basis), 0.0), restore


def _rotate(X: np.ndarray, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The principal components of the penalised columns, then the free columns; and the components' axes."""
    Z = X[:, ~free] if free.any() else X
    wide = Z.shape[1] > len(Z)
    values, vectors = np.linalg.eigh(Z @ Z.T if wide else Z.T @ Z)
    real = values > 1e-12 * values[-1]
    basis = (vectors[:, real] / np.sqrt(values[real])).T @ Z if wide else vectors[:, real].T
    basis = basis * Z.any(axis=0)  # a constant's coefficient is exactly 0
    return np.vstack([basis @ Z.T, X[:, free].T]).T, basis
