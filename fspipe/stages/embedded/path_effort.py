"""What a penalty path costs."""

from fspipe.core.table import Table
from fspipe.scorers.condensing import worth_condensing
from fspipe.stages.embedded.mostly_zeros import non_zeros


def path_effort(table: Table, n_columns: int, active: float | None = None, dense: bool = False) -> float:
    """Rough seconds for one path over about this many columns, as far as cross-validation usually follows it.

    ``active`` columns get coefficients. ``dense`` columns are so even if the table is mostly zeros.
    """
    n, classes, matrix = table.n_rows, table.task.n_classes, None if dense else non_zeros(table)
    outputs, seconds = classes if classes > 2 else 1, 1e-4
    if table.has_many_levels and not dense:
        return seconds + 3e-7 * outputs * (n * table.n_features + 30 * n_columns)
    if matrix is None and not classes and worth_condensing(n, n_columns):
        n, seconds = 2 * n_columns, seconds + n * n_columns * (1e-9 + 1e-11 * n_columns)
    cells = n if matrix is None else 4 * matrix.nnz / matrix.shape[1]  # what a column costs
    active = (active or min(n_columns, n / 2, 600)) * outputs**0.8
    return seconds + 2e-7 * n * outputs + (cells + 100) * (3e-9 * n_columns * outputs + 2.5e-8 * active)
