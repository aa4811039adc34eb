"""An unpenalised regression on the selected features, for standard errors and intervals."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import qr
from scipy.special import chdtrc, fdtrc, ndtri, softmax, stdtrit

from fspipe.core.permutations import permutation_scheme
from fspipe.core.splits import clusters
from fspipe.data.event_targets import Counts, EventTarget
from fspipe.data.likelihood import Likelihood
from fspipe.data.table import Table
from fspipe.models.rate_regression import fit_equation
from fspipe.runtime.errors import counted, listing

_MOST_COEFFICIENTS, _MOST_CELLS, _MOST_WORK = 500, 2**25, 2**32
_ROWS_A_COEFFICIENT = 2  # Austin and Steyerberg (2015)
_EVENTS_A_COEFFICIENT = 5  # Vittinghoff and McCulloch (2007)
_FEWEST_SPARE_ROWS, _FEWEST_CLUSTERS = 10, 20
_COLLINEAR = 1e-8  # the least eigenvalue of the columns' correlations
_SEPARATING = 1e-7  # the information for each event that is left along a coefficient with no finite value
_MOST_STEPS, _SETTLED = 25, 1e-7  # where classes are separated, Newton's steps never shrink


class UnsoundError(Exception):
    """No refit can be trusted. The message completes "There are no standard errors, since"."""


class CollinearError(UnsoundError):
    """``independent`` has some of the columns that together say all that the others do."""

    def __init__(self, message: str, independent: np.ndarray) -> None:
        super().__init__(message)
        self.independent = independent


@dataclass
class Refit:
    """Least squares, the log of a rate, or the log-odds of each class against a reference class.

    Attributes
    ----------
    X : (n_rows, n_columns)
        The columns, without the intercept's.
    owners : (n_columns,)
        The feature behind each column.
    classes
        The code of each equation's class; None in regression.
    coef : (n_equations, 1 + n_columns)
        The intercept comes first.
    covariance : (n_equations, 1 + n_columns, n_equations, 1 + n_columns)
    freedom
        The degrees of freedom of a t statistic; None where it is taken as normal.
    method
        The model and the kind of its standard errors, in words.
    """

    X: np.ndarray
    owners: np.ndarray
    classes: list[int] | None
    coef: np.ndarray
    covariance: np.ndarray
    freedom: int | None
    method: str

    @property
    def errors(self) -> np.ndarray:
        return np.sqrt(np.einsum("ijij->ij", self.covariance))

    @property
    def margins(self) -> np.ndarray:
        """Half the width of each 95% interval."""
        return self.errors * (ndtri(0.975) if self.freedom is None else stdtrit(self.freedom, 0.975))

    def p_value(self, feature: int) -> float:
        """Of Wald's test that all of a feature's coefficients are 0."""
        at = 1 + np.flatnonzero(self.owners == feature)
        errors = self.errors[:, at].ravel()
        z = self.coef[:, at].ravel() / errors
        correlation = self.covariance[:, at][..., at].reshape(len(z), len(z)) / np.outer(errors, errors)
        wald = z @ np.linalg.pinv(correlation) @ z
        return float(
            chdtrc(len(z), wald) if self.freedom is None else fdtrc(len(z), self.freedom, wald / len(z))
        )


def check_size(table: Table, n_columns: int) -> None:
    """Raise UnsoundError unless these rows can carry so many columns, at little cost."""
    task, n = table.task, table.n_rows
    count = (n_columns + 1) * task.n_outputs
    if not n_columns:
        raise UnsoundError("the model has no feature that varies")
    if table.has_many_levels:
        raise UnsoundError("a categorical has too many levels to estimate each")
    if task.n_classes:
        rarest = np.bincount(table.y, minlength=task.n_classes).min()
        if rarest < _EVENTS_A_COEFFICIENT * (n_columns + 1):
            raise UnsoundError(
                f"the rarest class has {counted(rarest, 'row')}, and {n_columns + 1:,} coefficients need "
                f"{_EVENTS_A_COEFFICIENT} each"
            )
    elif isinstance(task, EventTarget) and np.count_nonzero(table.y > 0) < _EVENTS_A_COEFFICIENT * n_columns:
        raise UnsoundError(
            f"{counted(int(np.count_nonzero(table.y > 0)), 'row')} have an event, and {n_columns:,} coefficients need "
            f"{_EVENTS_A_COEFFICIENT} each"
        )
    elif n < max(_ROWS_A_COEFFICIENT * count, count + _FEWEST_SPARE_ROWS):
        raise UnsoundError(f"{counted(n, 'row')} are too few for {count:,} coefficients")
    if count > _MOST_COEFFICIENTS or n * count > _MOST_CELLS or n * count**2 > _MOST_WORK:
        raise UnsoundError(f"a refit of {count:,} coefficients on {n:,} rows would be slow")


def refit(table: Table, X: np.ndarray, owners: np.ndarray) -> Refit:
    """Regress the table's target on ``X``, whose columns must vary, or raise UnsoundError.

    Errors are the textbook ones for independent rows. With weights, groups or time they are the sandwich's.
    """
    check_size(table, X.shape[1])
    task, w = table.task, table.row_weights / table.row_weights.mean()
    cluster = _checked_clusters(table, (X.shape[1] + 1) * task.n_outputs)
    mean, scale = X.mean(axis=0), X.std(axis=0)
    Z = np.column_stack([np.ones(len(X)), (X - mean) / scale])
    _check_rank(Z[:, 1:], table.names[owners])
    classes, freedom, method, scores = None, None, "least-squares regression", None
    if isinstance(task, EventTarget):
        coef, scores, information = _rates(Z, table, task)
        method = task.regression
    elif task.n_classes:
        reference = 1 - task.positive if task.n_classes == 2 else int(np.bincount(table.y, w).argmax())
        classes = [code for code in range(task.n_classes) if code != reference]
        coef, residuals, information = _logistic(Z, table.y[:, None] == classes, w)
        method = f"logistic regression against the class '{task.classes[reference]}'"
    else:
        coef, residuals, information = _least_squares(Z, table.y, w)
        freedom = len(Z) - coef.size
    covariance = np.linalg.inv(information)
    if cluster is not None or np.ptp(w) or isinstance(task, Counts):  # counts are often overdispersed
        if scores is None:
            scores = ((w[:, None] * residuals)[:, :, None] * Z[:, None, :]).reshape(len(Z), -1)
        covariance = covariance @ _spread(scores, cluster) @ covariance
        method += ", with robust errors" if cluster is None else ", with cluster-robust errors"
        freedom = freedom if cluster is None else int(cluster.max())
    elif freedom:
        covariance *= np.square(residuals).sum() / freedom
    to_units = np.diag(np.append(1.0, 1 / scale))
    to_units[0, 1:] = -mean / scale
    every = np.kron(np.eye(len(coef)), to_units)
    covariance = (every @ covariance @ every.T).reshape(coef.shape * 2)
    return Refit(X, owners, classes, coef @ to_units.T, covariance, freedom, method)


def _checked_clusters(table: Table, n_coefficients: int) -> np.ndarray | None:
    invalid = table.time is not None and permutation_scheme(table).invalid
    if invalid:
        raise UnsoundError(invalid)
    cluster, needed = clusters(table), max(_FEWEST_CLUSTERS, n_coefficients + 1)
    if cluster is not None and cluster.max() + 1 < needed:
        kind = "blocks of time" if table.groups is None else "groups"
        raise UnsoundError(f"they need {needed:,} {kind}, and there are {cluster.max() + 1:,}")
    return cluster


def _check_rank(standard: np.ndarray, names: np.ndarray) -> None:
    correlations = standard.T @ standard / len(standard)
    values, vectors = np.linalg.eigh(correlations)
    involved = np.square(vectors[:, values < _COLLINEAR]).sum(axis=1) > 1e-4
    if involved.any():
        independent = qr(correlations, mode="r", pivoting=True)[1][: np.count_nonzero(values >= _COLLINEAR)]
        culprits = listing(dict.fromkeys(names[involved]), 5)
        raise CollinearError(f"these features are collinear: {culprits}", np.sort(independent))


def _least_squares(Z: np.ndarray, y: np.ndarray, w: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Coefficients (1, n_columns), residuals (n_rows, 1) and the information, but for the errors' variance."""
    information = Z.T * w @ Z
    coef = np.linalg.solve(information, Z.T @ (w * y))
    residuals = y - Z @ coef
    if residuals.std() <= 1e-7 * y.std():
        raise UnsoundError("the features give the target exactly")
    return coef[None], residuals[:, None], information


def _logistic(Z: np.ndarray, Y: np.ndarray, w: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """As ``_least_squares``, by Newton's method. ``Y`` has an indicator for each class but the reference."""
    equations = range(Y.shape[1])
    coef = np.zeros((Y.shape[1], Z.shape[1]))
    for _ in range(_MOST_STEPS):
        p = softmax(np.column_stack([Z @ coef.T, np.zeros(len(Z))]), axis=1)[:, :-1]
        information = np.block(
            [[Z.T * (w * p[:, a] * ((a == b) - p[:, b])) @ Z for b in equations] for a in equations]
        )
        try:
            step = np.linalg.solve(information, ((Y - p).T * w @ Z).ravel())
        except np.linalg.LinAlgError:
            break
        coef += step.reshape(coef.shape)
        if np.abs(step).max() < _SETTLED:
            return coef, Y - p, information
    raise UnsoundError("some features, or levels of them, separate the classes")


def _rates(Z: np.ndarray, table: Table, task: EventTarget) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Coefficients (1, n_columns), each row's scores, and the information. A Cox model's intercept stays at 0."""
    w = table.row_weights if np.ptp(table.row_weights) else np.ones(len(Z))
    sets = task.risk_sets(table.y, w)
    slopes, intercept = fit_equation(task, sets, Z[:, 1:], 0.0)
    fit = Likelihood(sets, Z[:, 1:] @ slopes)
    if np.linalg.eigvalsh(fit.information(Z.T[1:]))[0] < _SEPARATING * sets.events.sum():
        raise UnsoundError(
            "some features, or levels of them, separate the rows that have events from the rest"
        )
    if isinstance(task, Counts):
        return np.append(intercept, slopes)[None], Z * fit.residuals[:, None], Z.T * fit.expected @ Z
    information = fit.information(Z.T)
    information[0, 0] = 1.0
    return np.append(0.0, slopes)[None], fit.row_scores(Z.T).T, information


def _spread(scores: np.ndarray, cluster: np.ndarray | None) -> np.ndarray:
    """The variance of the sum of the rows' scores, with the usual correction for small samples (HC1, CR1)."""
    n, k = scores.shape
    if cluster is not None:
        scores = np.column_stack([np.bincount(cluster, column) for column in scores.T])
    return scores.T @ scores * len(scores) / (len(scores) - 1) * (n - 1) / (n - k)
