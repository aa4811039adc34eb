"""Scoring subsets by the training loss that a ridge or logistic model explains, over the loss that it leaves.

Each fit starts from the one before it and stops at the precision that a choice needs, so that many classes and
many levels stay cheap. Arrays have a line for each equation: one for a numeric target or for two classes.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.optimize import minimize

from fspipe.core.context import Context
from fspipe.data.likelihood import Likelihood
from fspipe.data.table import Table
from fspipe.kernels.linear.losses import LINEAR, LOGISTIC, SOFTMAX
from fspipe.kernels.linear.risk_sets import RiskSets
from fspipe.models.penalty_path import TRACE
from fspipe.scorers.base import Scorer, Subset
from fspipe.scorers.engines import penalty_of
from fspipe.stages.summaries import effective_size
from fspipe.stages.wrappers.base import Trial

SHORTLIST = 3  # of the candidates of a step, at most this many are worth a fit
_FEW_LEVELS = 30  # the levels of a larger categorical are taken to be uncorrelated with the other columns
_NEGLIGIBLE = 1e-4  # of the loss of no features; an error below this may be the penalty's doing
_TOLERANCE = {"gtol": 1e-2, "ftol": 1e-9, "maxiter": 200}  # on a summed loss whose Hessian is about 1

# From outputs and targets, both (n_equations, n_rows): each row's loss, and the expected targets.
Family = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


def _gaussian(outputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return (outputs[0] - targets[0]) ** 2 / 2, outputs


def _binomial(outputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    odds = np.exp(-np.abs(outputs))  # of the less likely class
    losses = np.log1p(odds) + np.maximum(outputs, 0.0) - outputs * targets
    return losses[0], np.where(outputs > 0, 1.0, odds) / (1 + odds)


def _multinomial(outputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    outputs = outputs - outputs.max(axis=0)
    odds = np.exp(outputs)
    total = odds.sum(axis=0)
    odds /= total
    return np.log(total) - np.einsum("ij,ij->j", outputs, targets), odds


def _rates(sets: RiskSets, outputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows share the loss of Cox and Poisson regression, so each is given the mean."""
    fit = Likelihood(sets, outputs)
    return np.full(targets.shape[1], fit.loss / sets.exposure.sum()), fit.expected / sets.exposure


_FAMILIES: dict[int, Family] = {LINEAR: _gaussian, LOGISTIC: _binomial, SOFTMAX: _multinomial}


class LinearFit(NamedTuple):
    subset: Subset
    coef: np.ndarray  # (n_equations, n_columns); 0 outside the subset
    expected: np.ndarray  # (n_equations, n_rows)
    error: float = 0.0  # the summed loss, and the charge for the degrees of freedom
    chance_gain: float = 0.0  # what a degree of freedom of noise would take off the summed loss


class SignalToNoise(Scorer):
    """The loss is charged for the effective degrees of freedom of the penalised fit.

    A feature's first costs what noise would gain, as in the adjusted R2. The rest of a categorical's cost twice
    that, as in AIC, which is what they are expected to cost on new rows.
    """

    name = "signal_to_noise"

    def __init__(self, table: Table, trial: Trial, run: Context) -> None:
        super().__init__(table, trial.model, trial.metric, trial.splits, run)
        encoding, scale = table.encoding, table.row_weights.mean()
        self.lines = _design(table)
        self.squares, self.w = self.lines**2, table.row_weights / scale
        self.unit = np.append(-1, table.units.of_feature[encoding.feature])  # of each column
        self.penalties = np.where(self.unit < 0, TRACE, penalty_of(self.model) / scale)
        loss = table.task.loss(table.y)
        self.has_rates = loss.risk_sets is not None
        self.family = partial(_rates, loss.risk_sets(self.w)) if loss.risk_sets else _FAMILIES[loss.family]
        self.targets = loss.response / loss.response.std() if loss.family == LINEAR else loss.response
        widths = np.append(1, np.diff(encoding.starts)[encoding.feature])
        self.joint = widths <= _FEW_LEVELS
        # Of the indicators of levels or of classes, which add up to 1, all but one are free.
        free_levels, free_classes = np.maximum(widths - 1, 1), max(len(self.targets) - 1, 1)
        self.free, self.price = free_levels / widths * free_classes / len(self.targets), 2 - 1 / free_levels
        expected = self.family(np.zeros_like(self.targets), self.targets)[1]
        rough = self._fit((), LinearFit((), np.zeros((len(expected), len(self.unit))), expected))
        # A second fit, or the first feature would get the credit for finishing this one.
        self.base = self.empty = self._fit((), rough)
        self.fits: dict[Subset, LinearFit] = {(): self.empty}  # the base, and the few tried beside it

    def score(self, subsets: Sequence[Subset], base: Subset | None = None) -> np.ndarray:
        if base is not None:
            self._move_to(base)
        errors = np.array([[self._fitted(subset).error] for subset in subsets])
        return (self.empty.error - errors) / (errors + _NEGLIGIBLE * self.empty.error)

    def promise(self, subset: Subset) -> np.ndarray:
        """For each unit, about how much the error would fall if it joined the subset: a score test."""
        self._move_to(subset)
        fit, curvature = self.base, self._curvature(self.base.expected)
        slopes = self.lines @ (self.w * (self.targets - fit.expected)).T
        information = self.squares @ curvature.T
        joint = np.flatnonzero(self._columns(subset) & self.joint)
        lines = self._dense(joint)
        for equation, root in enumerate(self._inverse_roots(joint, curvature)):
            explained = self.lines @ (lines * curvature[equation]).T @ root
            information[:, equation] -= np.einsum("ij,ij->i", explained, explained)
        information = np.maximum(information, 0.0)
        penalised = information + self.penalties[:, None]
        df = information / penalised
        gain = (slopes**2 / penalised * (1 - df / 2)).sum(axis=1)
        return np.bincount(self.unit + 1, self.free * (gain - fit.chance_gain * self.price * df.sum(axis=1)))[
            1:
        ]

    def _move_to(self, subset: Subset) -> None:
        if subset != self.base.subset:
            self.base = self._fitted(subset)
            self.fits = {subset: self.base}

    def _fitted(self, subset: Subset) -> LinearFit:
        if subset in self.fits:
            return self.fits[subset]
        fit = self._fit(subset, self.base)
        if len(self.fits) <= SHORTLIST:
            self.fits[subset] = fit
        return fit

    def _fit(self, subset: Subset, near: LinearFit) -> LinearFit:
        columns = np.flatnonzero(self._columns(subset))
        coef = np.zeros_like(near.coef)
        coef[:, columns] = self._solve(columns, near)
        losses, expected = self.family(coef[:, columns] @ self.lines[columns], self.targets)
        information = self.squares[columns] @ self._curvature(expected).T
        df = self.free[columns] * (information / (information + self.penalties[columns, None])).sum(axis=1)
        loss, n = self.w @ losses, effective_size(self.w)
        chance_gain = loss / max(n - df.sum(), 1.0) if self.family is _gaussian else self.w.sum() / n / 2
        if self.has_rates:  # counts may be overdispersed
            chance_gain = np.square(self.w * (self.targets - expected)).sum() / (expected @ self.w).sum() / 2
        return LinearFit(subset, coef, expected, loss + chance_gain * (self.price[columns] @ df), chance_gain)

    def _solve(self, columns: np.ndarray, near: LinearFit) -> np.ndarray:
        """L-BFGS, in coordinates in which each equation's Hessian at the ``near`` fit is the identity."""
        lines, penalties, joint = self.lines[columns], self.penalties[columns], self.joint[columns]
        start, curvature = near.coef[:, columns], self._curvature(near.expected)
        roots = self._inverse_roots(columns[joint], curvature)
        scales = ((self.squares[columns] @ curvature.T).T + penalties) ** -0.5

        def times(matrices: np.ndarray, values: np.ndarray) -> np.ndarray:
            product = values * scales
            product[:, joint] = (matrices @ values[:, joint, None])[..., 0]
            return product

        def coefficients(step: np.ndarray) -> np.ndarray:
            return start + _centred(times(roots, step.reshape(start.shape)))

        def objective(step: np.ndarray) -> tuple[float, np.ndarray]:
            coef = coefficients(step)
            losses, expected = self.family(coef @ lines, self.targets)
            slopes = (lines @ (self.w * (expected - self.targets)).T).T + penalties * coef
            value = self.w @ losses + (penalties * coef**2).sum() / 2
            return value, times(roots.swapaxes(1, 2), _centred(slopes)).ravel()

        found = minimize(objective, np.zeros(start.size), jac=True, method="L-BFGS-B", options=_TOLERANCE)
        return coefficients(found.x)

    def _columns(self, subset: Subset) -> np.ndarray:
        """A mask of the subset's columns, the intercept's and those of ``keep``."""
        return np.isin(self.unit, [-1, *subset])

    def _curvature(self, expected: np.ndarray) -> np.ndarray:
        if self.has_rates:
            return self.w * expected
        return self.w * (np.ones_like(expected) if self.family is _gaussian else expected * (1 - expected))

    def _dense(self, columns: np.ndarray) -> np.ndarray:
        lines = self.lines[columns]
        return lines.toarray() if sparse.issparse(lines) else lines

    def _inverse_roots(self, columns: np.ndarray, curvature: np.ndarray) -> np.ndarray:
        """For each equation, R such that R R' is the inverse of its Hessian in these columns."""
        lines = self._dense(columns)
        hessians = np.array([(lines * each) @ lines.T for each in curvature])
        roots = np.linalg.cholesky(hessians + np.diag(self.penalties[columns]))
        return np.array([lapack.dtrtri(root.T)[0] for root in roots])


def _design(table: Table) -> Any:
    """Ones and the encoded columns, as (n_columns, n_rows)."""
    ones = np.ones((1, table.n_rows))
    if not table.encodes_sparsely:
        return np.vstack([ones, table.matrix().T])
    X = table.encoding.transform_sparse(table, centred=not table.is_sparse)
    return sparse.csr_array(sparse.vstack([ones, X.T]))


def _centred(coef: np.ndarray) -> np.ndarray:
    """Only the differences between classes matter, and the penalty is least where they add up to 0."""
    return coef - coef.mean(axis=0) if len(coef) > 1 else coef
