"""Ranking by the coefficients under an L2 penalty."""

from dataclasses import replace

import numpy as np

from fspipe.data.table import Table
from fspipe.kernels.linear.losses import LINEAR
from fspipe.models.gram_compression import worth_condensing
from fspipe.models.penalty_path import Problem
from fspipe.stages.catalog import register
from fspipe.stages.embedded.penalised import PenalisedStage, Restore, as_they_are
from fspipe.stages.embedded.penalty_choice import Rule
from fspipe.stages.embedded.sparse import non_zeros, standardised


@register("ridge")
class Ridge(PenalisedStage):
    """Ranks by the coefficients under an L2 penalty (Hoerl and Kennard 1970), which sets none to 0.

    The model is linear or logistic, on standardised features. The penalty is ``alpha`` or ``C`` if given,
    and otherwise cross-validated. A feature's score is the Euclidean norm of its coefficients. By default
    the better half stay.

    Attributes
    ----------
    facts_
        ``alpha`` or ``C``: the penalty that was used. ``chosen_by``: how it was set.
    tables_
        ``penalty_path``: the leading features' coefficients at each penalty.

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

    def pose(self, table: Table) -> tuple[Problem, Restore]:
        X, encoding = standardised(table), table.encoding
        free = table.schema.keep[encoding.feature]
        if not (isinstance(X, np.ndarray) and _rotates(table, len(free))):
            return replace(self.problem(table, X, free, 0.0), widest=len(free)), as_they_are
        rotated = table.memo("principal components", lambda: _Components(X, free))
        problem = self.problem(table, rotated.matrix, rotated.free, 0.0)
        return replace(problem, widest=rotated.widest), rotated.restore


def _rotates(table: Table, n_columns: int) -> bool:
    condensed = table.task.loss(table.y).family == LINEAR and worth_condensing(table.n_rows, n_columns)
    return not (condensed or table.encodes_sparsely) and non_zeros(table) is None


class _Components:
    """The principal components of the penalised columns, then the free columns.

    An L2 penalty is the same in any orthonormal basis. In this one there are no more columns than rows, and they
    hardly correlate.
    """

    def __init__(self, X: np.ndarray, free: np.ndarray) -> None:
        Z = X * ~free if free.any() else X
        self._Z = Z if Z.shape[1] > len(Z) else None
        values, vectors = np.linalg.eigh(Z.T @ Z if self._Z is None else Z @ Z.T)
        real = values > 1e-12 * values[-1]
        vectors, lengths = vectors[:, real], np.sqrt(values[real])
        if self._Z is None:
            self._axes = (vectors.T * Z.any(axis=0)).T  # a constant's coefficient is exactly 0
            self.matrix = (self._axes.T @ Z.T).T
        else:  # the axes are as large as the table, so they are kept as combinations of its rows
            self._axes, self.matrix = vectors / lengths, vectors * lengths
        if free.any():
            self.matrix = np.vstack([self.matrix.T, X[:, free].T]).T
        self.free = np.arange(self.matrix.shape[1]) >= len(lengths)
        self.widest = max(values[-1] / len(X), 1.0)
        self._places = np.where(free, len(lengths) + np.cumsum(free) - 1, -1)

    def restore(self, coef: np.ndarray, columns: np.ndarray | slice) -> np.ndarray:
        mixed, places = coef[..., ~self.free, :], self._places[columns]
        out = self._axes[columns] @ mixed if self._Z is None else self._Z.T[columns] @ (self._axes @ mixed)
        out[..., places >= 0, :] = coef[..., places[places >= 0], :]
        return out
