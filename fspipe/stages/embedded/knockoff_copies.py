"""Knockoffs of a matrix: columns that correlate as the real ones do, but add nothing about any target.

Both constructions scale the columns so that each differs from its knockoff by the same amount s. With
covariance S, the knockoffs are then X (I - s / S) + noise (2 s - s^2 / S)^(1/2).
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

_DEPENDENT = 1e-6  # the share of a column's length below which other columns are said to explain it


@dataclass
class Copies:
    matrix: np.ndarray  # real columns, then their knockoffs, each of variance 1
    unit: np.ndarray  # of each real column


def fixed_copies(X: np.ndarray, unit: np.ndarray, rng: np.random.Generator) -> Copies:
    """Knockoffs whose sample covariances are exact. Needs twice as many rows as columns.

    Columns of unit -1 are adjusted for. A column that is a combination of earlier ones is left out.
    """
    known = _known_basis(X, unit)
    real, unit = _remainder(X, unit, known)
    apart = np.abs(np.diag(linalg.qr(real, mode="raw")[1])) > _DEPENDENT
    real, unit = _decorrelate_units(real[:, apart], unit[apart]), unit[apart]
    if not len(unit):
        return Copies(real, unit)
    # A column can differ from its knockoff only in the part that the others do not explain, so s follows
    # that part. With one s for all, a single pair of near-copies would leave no power for any feature.
    basis, triangle = linalg.qr(real, mode="economic")
    scale = np.linalg.norm(linalg.solve_triangular(triangle, np.eye(len(unit))), axis=1)
    left, lengths, axes = linalg.svd(triangle * scale)
    s = _most_entropy(lengths**2)
    noise = rng.standard_normal(real.shape)
    for taken in (known, basis):
        noise -= taken @ (taken.T @ noise)
    noise, triangle = linalg.qr(noise, mode="economic")
    noise *= np.sign(np.diag(triangle))  # makes the frame uniformly random
    fake = (basis @ (left * (lengths - s / lengths)) + noise * np.sqrt(2 * s - (s / lengths) ** 2)) @ axes
    return Copies(np.hstack([real, fake / scale]) * np.sqrt(len(X)), unit)


def gaussian_copies(X: np.ndarray, unit: np.ndarray, rng: np.random.Generator) -> Copies:
    """Knockoffs drawn from a normal law with the Ledoit-Wolf covariance, which is never formed."""
    real, unit = _remainder(X, unit, _known_basis(X, unit))
    n, p = real.shape
    if not p:
        return Copies(real, unit)
    left, lengths, axes = linalg.svd(real, full_matrices=False)
    shrinkage = _shrinkage(real, lengths**2)
    variances = shrinkage + (1 - shrinkage) * lengths**2  # along the axes; across them it is ``shrinkage``
    s = _most_entropy(np.append(variances, np.full(p - len(variances), shrinkage)))
    noise = rng.standard_normal((n, p))
    along, across = np.sqrt(2 * s - s**2 / variances), np.sqrt(max(2 * s - s**2 / shrinkage, 0.0))
    expected = left * (lengths * np.sqrt(n) * (1 - s / variances))
    fake = (expected + noise @ axes.T * (along - across)) @ axes + across * noise
    fake -= fake.mean(axis=0)
    return Copies(np.hstack([real * np.sqrt(n), fake / fake.std(axis=0)]), unit)


def _known_basis(X: np.ndarray, unit: np.ndarray) -> np.ndarray:
    return linalg.orth(np.column_stack([np.ones(len(X)), X[:, unit < 0]]))


def _remainder(X: np.ndarray, unit: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What ``known`` leaves of each column that it does not explain, at length 1; and their units."""
    rest = X - known @ (known.T @ X)
    lengths = np.linalg.norm(rest, axis=0)
    varies = lengths > _DEPENDENT * np.linalg.norm(X, axis=0)
    return rest[:, varies] / lengths[varies], unit[varies]


def _decorrelate_units(real: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """A unit is judged whole, so correlation within it need cost no power."""
    for block in np.flatnonzero(np.bincount(unit) > 1):
        real[:, unit == block] = linalg.polar(real[:, unit == block])[0]
    return real


def _most_entropy(variances: np.ndarray) -> float:
    """The s that maximises the determinant of the joint covariance of the columns and their knockoffs."""
    options = variances.min() * np.linspace(1.0, 1.95, 20)
    entropy = np.log(options) + np.log(2 * variances[:, None] - options).mean(axis=0)
    return float(options[entropy.argmax()])


def _shrinkage(real: np.ndarray, eigenvalues: np.ndarray) -> float:
    """Ledoit and Wolf's weight on the identity, for columns of length 1."""
    squares = eigenvalues @ eigenvalues
    error = (np.einsum("ij,ij->i", real, real) ** 2).sum() - squares / len(real)
    return float(np.clip(error / max(squares - real.shape[1], 1e-12), 1e-6, 1.0))
