"""Ranking by the coefficients under an L2 penalty."""

import numpy as np

from fspipe.core.context import Context
from fspipe.core.table import Table
from fspipe.stages.catalog import register
from fspipe.stages.embedded.path import Problem, path_effort
from fspipe.stages.embedded.penalised import PenalisedStage, Restore
from fspipe.stages.embedded.penalty_choice import Rule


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

        return self.problem(table, X, np.arange(X.shape[1]) >= len(basis), 0.0), restore


def _rotate(X: np.ndarray, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The principal components of the penalised columns, then the free columns; and the components' axes."""
    Z = X[:, ~free] if free.any() else X
    wide = Z.shape[1] > len(Z)
    values, vectors = np.linalg.eigh(Z @ Z.T if wide else Z.T @ Z)
    real = values > 1e-12 * values[-1]
    basis = (vectors[:, real] / np.sqrt(values[real])).T @ Z if wide else vectors[:, real].T
    basis = basis * Z.any(axis=0)  # a constant's coefficient is exactly 0
    return np.vstack([basis @ Z.T, X[:, free].T]).T, basis
