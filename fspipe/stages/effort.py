"""The one rule for how long work takes, from shapes alone. It is right to an order of magnitude.

A pass over a table costs a fixed time for the call, and a time for each of its cells and outputs. A stage says how
many passes it makes. A model makes ten if fspipe fits it itself, and some hundreds if its library does.
"""

from fspipe.data.table import Table
from fspipe.models.model import Model
from fspipe.scorers.engines import find_engine

_CALL, _CELL = 1e-4, 1e-8  # seconds on one core
_OWN_FIT, _LIBRARY_FIT = 10, 200  # passes
_TREES, _TREES_A_ROW, _TREES_A_CELL = 0.025, 8e-6, 4e-7  # seconds for a hundred boosted trees
_MOST_COLUMNS = 10  # of one feature; more indicators than these are sparse


def pass_seconds(table: Table, n_features: float | None = None) -> float:
    """One pass over the table, or over this many of its features."""
    return _CALL + _CELL * table.n_rows * _columns(table, n_features) * table.task.n_outputs


def fit_seconds(model: Model, table: Table, n_features: float | None = None, engine: str = "auto") -> float:
    """One fit of a model, and its predictions."""
    if model.library.package == "lightgbm":
        return booster_seconds(table, n_features)
    return pass_seconds(table, n_features) * (_OWN_FIT if find_engine(model, engine)[0] else _LIBRARY_FIT)


def library_seconds(table: Table) -> float:
    """One fit of any model that fspipe leaves to its library."""
    return pass_seconds(table) * _LIBRARY_FIT


def booster_seconds(table: Table, n_features: float | None = None) -> float:
    """One fit of LightGBM. It bins each feature, whatever its levels, and grows a hundred trees for each output."""
    features = table.n_features if n_features is None else n_features
    return (_TREES + table.n_rows * (_TREES_A_ROW + _TREES_A_CELL * features)) * table.task.n_outputs


def subset_seconds(model: Model, table: Table, size: float, engine: str = "auto") -> float:
    """Scoring one subset of ``size`` features, beside those in ``keep``, in one fold."""
    size += table.schema.keep.sum()
    fast = find_engine(model, engine)[0]
    if fast:
        return fast.subset_seconds(table.n_rows, round(_columns(table, size) * table.task.n_outputs))
    return fit_seconds(model, table, size, engine)


def _columns(table: Table, n_features: float | None) -> float:
    each = min(table.width / max(table.n_features, 1), _MOST_COLUMNS)
    return each * (table.n_features if n_features is None else n_features)
