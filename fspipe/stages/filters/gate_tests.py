"""The gate's tests: of each feature against the target, and against the error that a fit of others leaves.

All are ``anova``'s, so they allow for levels, rare values, weights, groups, time and ``keep``. A feature that is
noise is as unrelated to the others' residuals as it is to the target, so a poor fit costs power but not validity.
"""

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from fspipe.core.context import Context
from fspipe.core.splits import clusters
from fspipe.data.event_targets import EventTarget
from fspipe.data.table import Table
from fspipe.data.target import Regression, Target
from fspipe.scorers.engines import fit_model
from fspipe.stages.adjustment import adjusts, on_keep
from fspipe.stages.filters import dependence
from fspipe.stages.filters.association import FTestStage
from fspipe.stages.score_tests import ScoreTests, score_tests
from fspipe.stages.summaries import varies, with_values

_ANOVA = FTestStage()
_COLLINEAR = 10.0  # a variance inflation factor
_MOST_NUMBERS = 1000  # among which collinearity is looked for


class GateTests:
    """P-values for each of a table's units. Those above ``max_p`` may take the rows as independent."""

    def __init__(self, table: Table, run: Context, max_p: float) -> None:
        self.rows = rows = dependence.rows_to_test(table, run)
        self.run, self.max_p = run, max_p
        self.features = rows.memo("missing as a level", lambda: _missing_as_a_level(rows)) or rows
        self.own_parts = rows.memo("own parts", lambda: _own_parts(rows))

    def alone(self) -> tuple[np.ndarray, np.ndarray]:
        """Against the target. Also a strength, which orders the p-values that round to 0."""
        y, task = self.rows.y, self.rows.task
        if isinstance(task, Regression) and adjusts(self.rows):
            y = on_keep(self.rows).residuals(y[:, None])[:, 0]
        ranking, _ = _ANOVA.scored(self.features.changed(y=y))
        assert ranking.priority is not None
        return self._test([y], task), self.rows.units.reduce(ranking.priority)

    def beside(self, units: np.ndarray) -> np.ndarray:
        """Against the residuals of a linear model of these units, and of those in ``keep``."""
        fitted, task = self.rows.select(self.rows.units.mask(units)), self.rows.task
        model = self.run.model_for("penalised_linear", fitted)
        if task.n_outputs > 1:  # these fits are slow, and rough residuals serve as well
            model = model.with_params(tol=1e-3)
        predicted = fit_model(model, fitted).predict(model.inputs(fitted, fitted))
        residuals = list((task.columns(fitted.y) - task.expected(predicted)[0]).T)
        # The residuals of two classes mirror each other.
        return self._test(residuals[-1:] if task.n_outputs == 1 else residuals, Regression())

    def _test(self, targets: list[np.ndarray], task: Target) -> np.ndarray:
        """Bonferroni's rule joins several targets, a feature and its own part, and the members of a group."""
        if isinstance(self.rows.task, Regression):
            targets = [_normal_scores(y) for y in targets]

        def least(table: Table) -> np.ndarray:
            return len(targets) * np.fmin.reduce([self._p_values(table, y, task) for y in targets])

        p = least(self.features)
        if self.own_parts:
            mask, parts = self.own_parts
            p[mask] = 2 * np.fmin(p[mask], least(parts))
        return _per_unit(p, self.rows)

    def _p_values(self, table: Table, y: np.ndarray, task: Target) -> np.ndarray:
        """Tests of clusters are slow, so they are for the features that could pass among independent rows."""
        apart = table.memo(("independent", task), lambda: table.changed(task=task, groups=None, time=None))
        p = _ANOVA.p_values(apart.changed(y=y))
        hopeful = p <= self.max_p
        if hopeful.any() and (table.groups is not None or table.time is not None):
            hopeful |= table.schema.keep
            p[hopeful] = _clustered(table.select(hopeful).changed(y=y, task=task), self.run)
        return p


class EventTests:
    """As GateTests, for survival and counts. Score tests allow for collinearity by themselves."""

    def __init__(self, table: Table, run: Context, max_p: float) -> None:
        self.rows, self.run, self.max_p = dependence.rows_to_test(table, run), run, max_p

    def alone(self) -> tuple[np.ndarray, np.ndarray]:
        tests = score_tests(self.rows, self.rows.schema.keep)
        return self._p_values(tests), self.rows.units.reduce(tests.strength)

    def beside(self, units: np.ndarray) -> np.ndarray:
        return self._p_values(score_tests(self.rows, self.rows.units.mask(units)))

    def _p_values(self, tests: ScoreTests) -> np.ndarray:
        p, table = tests.p_values, tests.residuals
        hopeful = p <= self.max_p
        if hopeful.any() and not dependence.is_plain(table):
            hopeful |= table.schema.keep
            p[hopeful] = np.fmax(p[hopeful], _clustered(table.select(hopeful), self.run))
        return _per_unit(p, table)


def gate_tests(table: Table, run: Context, max_p: float) -> GateTests | EventTests:
    return (EventTests if isinstance(table.task, EventTarget) else GateTests)(table, run, max_p)


def _per_unit(p: np.ndarray, table: Table) -> np.ndarray:
    return np.fmin(table.units.reduce(p, np.fmin) * table.units.reduce(np.ones(len(p)), np.add), 1.0)


def _clustered(table: Table, run: Context) -> np.ndarray:
    """P-values that hold among groups and among blocks of time, whichever the table has.

    The rows are shuffled, since tests of rows in their order compare the target with shifts of itself. Those find
    nothing in a daily cycle, in visits numbered alike for all subjects, or in a file sorted by its target.
    """
    table = table.take_rows(run.rng("gate").permutation(table.n_rows))
    kinds = table.groups, clusters(table.changed(groups=None))
    designs = [table.changed(groups=codes, time=None) for codes in kinds if codes is not None]
    testable = [design.changed(groups=None) if dependence.obstacle(design) else design for design in designs]
    return np.max([_ANOVA.p_values(design) for design in testable], axis=0)


def _normal_scores(y: np.ndarray) -> np.ndarray:
    """Against these the F test holds whatever a feature's tails are, and no outlier can drown an effect."""
    return ndtri(rankdata(y) / (len(y) + 1))


def _missing_as_a_level(table: Table) -> Table | None:
    """The table with a code for the missing values of categoricals, as a model has. None if there are none."""
    partly = table.schema.categorical & (table.profile.n_seen < table.n_rows)
    if not partly.any() or table.is_sparse:
        return None
    values = table.values.copy(order="F")
    values[:, partly] = np.nan_to_num(values[:, partly] + 1)
    return with_values(table, values)


def _own_parts(table: Table) -> tuple[np.ndarray, Table] | None:
    """What the other numbers leave of each that they nearly determine: a mask, and a table with ``keep`` too."""
    numeric, keep = varies(table) & ~table.schema.categorical, table.schema.keep
    if table.is_sparse or not 1 < numeric.sum() <= min(table.n_rows / 2, _MOST_NUMBERS):
        return None
    X, w = table.select(numeric).matrix(), table.row_weights
    if adjusts(table):  # or else a feature's own part would still follow the others, given the kept ones
        X = on_keep(table).residuals(X)
    covariance = (X.T * w) @ X / w.sum()
    inverse = np.linalg.inv(covariance + 1e-8 * np.eye(X.shape[1]))
    collinear = np.zeros(table.n_features, dtype=bool)
    collinear[numeric] = (inverse.diagonal() * covariance.diagonal() > _COLLINEAR) & ~keep[numeric]
    if not collinear.any():
        return None
    parts = table.select(collinear | keep)
    values = parts.values.copy(order="F")
    values[:, ~parts.schema.keep] = X @ inverse[:, collinear[numeric]]
    return collinear | keep, with_values(parts, values)
