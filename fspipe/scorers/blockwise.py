"""Ridge and logistic regression on a table too large to copy, which is encoded a block of rows at a time."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import linalg

from fspipe.core.splits import subsample
from fspipe.data.table import BLOCK_CELLS, Table
from fspipe.kernels.linear.logistic_newton import RowBlock, fit_newton
from fspipe.models.fitting import Predictor, linear_predictor
from fspipe.models.model import Model
from fspipe.models.unpenalised import penalty_shares
from fspipe.scorers.logistic import LogisticLikelihood

_LEAST_CELLS, _MOST_PARAMETERS = 2**26, 2000
_SAMPLE = 16  # the fit starts from that of one row in this many
_CONVERGED = 1e-9  # a Newton decrement for each unit of weight; one more step follows


def is_large(table: Table) -> bool:
    """Whether a copy of the encoded table is much larger than a Hessian, and large by itself."""
    few = table.width * table.task.n_outputs <= _MOST_PARAMETERS
    return table.n_rows * table.width > _LEAST_CELLS and few and not table.encodes_sparsely


def fit_blockwise(model: Model, train: Table, penalty: float) -> Predictor | None:
    """The model, if it is a plain one with this L2 penalty."""
    task = train.task
    if not (penalty and task.name in ("classification", "regression") and task.varies(train.y)):
        return None
    shares = penalty_shares(model, train)
    penalties = np.append(penalty * (np.ones(len(train.encoding.feature)) if shares is None else shares), 0.0)
    found = _logistic(model, train, penalties) if task.n_classes else _ridge(train, penalties)
    return None if found is None else linear_predictor(found[:, :-1], found[:, -1], task)


def _blocks(train: Table, targets: np.ndarray, rows: np.ndarray) -> Iterator[RowBlock]:
    """These rows, weighted to stand for all."""
    scale = train.row_weights.sum() / train.row_weights[rows].sum()
    for part in np.array_split(rows, -(-len(rows) * train.width // BLOCK_CELLS)):
        X = train.encoding.transform(train.take_rows(part))
        yield RowBlock(
            np.vstack([X.T, np.ones(len(part))]), targets[:, part], scale * train.row_weights[part]
        )


def _ridge(train: Table, penalties: np.ndarray) -> np.ndarray:
    centre, gram, pull = train.y.mean(), np.diag(penalties), np.zeros(len(penalties))
    for X, (y,), w in _blocks(train, train.y[None] - centre, np.arange(train.n_rows)):
        lines = X * np.sqrt(w)
        gram += lines @ lines.T
        pull += X @ (w * y)
    coef = linalg.cho_solve(linalg.cho_factor(gram), pull)
    coef[-1] += centre
    return coef[None]


def _logistic(model: Model, train: Table, penalties: np.ndarray) -> np.ndarray | None:
    likelihood, found = LogisticLikelihood(model, train.y, train.row_weights, train.task), None
    sample = subsample(train, train.n_rows // _SAMPLE, np.random.default_rng(model.seed))
    for rows in (sample, np.arange(train.n_rows)):
        blocks = partial(_blocks, train, likelihood.hits, rows)
        found = fit_newton(blocks, len(likelihood.hits), penalties, _CONVERGED * likelihood.total, found)
    if found is None:
        return None
    coef = likelihood.spread @ found.theta
    coef[:, -1] += likelihood.absent
    return coef
