"""A fitted model's predictions after some features are shuffled among the rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fspipe.data.predictions import Predictions
from fspipe.data.table import Table
from fspipe.data.target import Target
from fspipe.kernels.trees.leaf_masks import LeafMasks
from fspipe.kernels.trees.tree_permutation import TreeRoutes, exact_step
from fspipe.models.fitting import Predictor
from fspipe.models.libraries.scikit_learn import is_averaged_trees
from fspipe.models.library import library_of
from fspipe.models.model import Model

# (columns of the model's input, orders) -> one model for each order
Shortcut = Callable[[np.ndarray, np.ndarray], Predictions]

_CALL_CELLS = 2**22  # values in one call of the model
_CHECKED_ROWS = 100
_MOST_PATHS = 2**26  # rows x trees
_BINS, _MOST_MASKS = 256, 2**26  # the usual bins of a column, and trees x columns x bins


class Shuffler:
    """Prepared once for a model fitted on ``train``, then asked about shuffles of the rows of ``test``.

    ``baseline`` is the prediction without shuffling. ``engine`` is ``linear`` where the margin is updated,
    ``trees`` where only the affected paths are walked again, ``leaves`` where a booster's leaves are looked up, and
    ``predict`` where the model is called.
    """

    def __init__(self, model: Model, predictor: Predictor, train: Table, test: Table) -> None:
        self._predictor, self._X = predictor, model.inputs(test, train)
        self._owners = model.owners(train)
        self.engine, self._shortcut = "predict", None
        on_frames, on_matrices = {"leaves": _leaf_lookup}, {"linear": _margin_update, "trees": _tree_walk}
        for engine, prepare in (on_frames if model.takes_frame(train) else on_matrices).items():
            found = prepare(predictor, self._X, train.task)
            baseline = self._as_the_model_gives(found[0]) if found else None
            if found and baseline:
                # The shortcut's own baseline, so that a shuffle which changes nothing gives exactly it.
                self.engine, self._shortcut = engine, found[1]
                break
        else:
            baseline = predictor.predict(self._X)
        self.baseline: Predictions = baseline

    def predict(self, features: np.ndarray, orders: np.ndarray) -> Predictions:
        """One model for each order in ``orders``, in which row i takes ``features`` from row ``order[i]``."""
        spans = np.searchsorted(self._owners, np.add.outer(features, [0, 1]))
        columns = np.concatenate([np.arange(*span) for span in spans])
        if self._shortcut:
            return _in_forms(self._shortcut(columns, orders), self.baseline)
        n, width = self._X.shape
        step = max(1, _CALL_CELLS // max(1, self._X.nnz + n if sparse.issparse(self._X) else n * width))
        calls = [
            self._predictor.predict(_stacked(self._X, columns, orders[at : at + step])).given
            for at in range(0, len(orders), step)
        ]
        joined = {key: np.concatenate([call[key][0] for call in calls]) for key in self.baseline.given}
        return Predictions(**{key: v.reshape(len(orders), n, *v.shape[1:]) for key, v in joined.items()})

    def _as_the_model_gives(self, predicted: Predictions) -> Predictions | None:
        """A shortcut's output in all the model's forms, if on a sample of rows they follow from it."""
        rows = np.arange(0, self._X.shape[0], max(1, self._X.shape[0] // _CHECKED_ROWS))
        sample, theirs = (
            predicted.take_rows(rows),
            self._predictor.predict(getattr(self._X, "iloc", self._X)[rows]),
        )
        same = all(
            hasattr(sample, key) and np.allclose(getattr(sample, key), given, rtol=1e-7, atol=1e-9)
            for key, given in theirs.given.items()
        )
        return _in_forms(predicted, theirs) if same else None


def _in_forms(predicted: Predictions, like: Predictions) -> Predictions:
    return Predictions(**{key: getattr(predicted, key) for key in like.given})


def _stacked(X: Any, columns: np.ndarray, orders: np.ndarray) -> Any:
    """A copy of ``X`` for each order, one below the other."""
    own, lenders = np.tile(np.arange(X.shape[0]), len(orders)), orders.ravel()
    if isinstance(X, pd.DataFrame):
        frame = X.take(own).reset_index(drop=True)
        for j in columns:
            frame.isetitem(j, X.iloc[:, j].array.take(lenders))
        return frame
    if sparse.issparse(X):
        moved, still = X.copy(), X.copy()
        chosen = np.isin(X.indices, columns)
        moved.data[~chosen] = still.data[chosen] = 0.0
        moved.eliminate_zeros()
        return still[own] + moved[lenders]
    out = np.tile(X, (len(orders), 1))
    out[:, columns] = X[:, columns][lenders]
    return out


def _margin_update(predictor: Predictor, X: Any, task: Target) -> tuple[Predictions, Shortcut] | None:
    coef, intercept = predictor.coef, predictor.intercept
    if coef is None or intercept is None:
        return None
    step = exact_step((abs(X) @ np.abs(coef).T).max())
    by_column = X.tocsc() if sparse.issparse(X) else X

    def terms(columns: np.ndarray | slice) -> np.ndarray:
        """What these columns add, in whole steps, with shape (n_rows, n_outputs)."""
        part, weights = by_column[:, columns], coef[:, columns] / step
        if isinstance(part, np.ndarray):
            return np.column_stack([np.rint(part * w).sum(axis=1) for w in weights])
        each = weights.repeat(np.diff(part.indptr), axis=1) * part.data
        return np.column_stack([np.bincount(part.indices, np.rint(one), X.shape[0]) for one in each])

    def wrap(steps: np.ndarray) -> Predictions:
        predicted = task.from_linear((steps * step + intercept).transpose(0, 2, 1))
        return predictor.completed(predicted) if predictor.completed else predicted

    def shuffled(columns: np.ndarray, orders: np.ndarray) -> Predictions:
        part = terms(columns)
        return wrap(total - part + part[orders])

    total = terms(slice(None))
    return wrap(total[None]), shuffled


def _tree_walk(predictor: Predictor, X: np.ndarray, task: Target) -> tuple[Predictions, Shortcut] | None:
    estimator = predictor.estimator
    if not is_averaged_trees(estimator) or sparse.issparse(X):
        return None
    trees = [tree.tree_ for tree in getattr(estimator, "estimators_", [estimator])]
    in_order = predictor.classes is None or np.array_equal(predictor.classes, range(task.n_classes))
    if len(trees) * len(X) > _MOST_PATHS or not in_order:
        return None
    paths = TreeRoutes(trees, X)

    def wrap(total: np.ndarray) -> Predictions:
        return task.from_expected(total / len(trees))

    return wrap(paths.total[None]), lambda columns, orders: wrap(paths.shuffled(columns, orders))


def _leaf_lookup(predictor: Predictor, X: pd.DataFrame, task: Target) -> tuple[Predictions, Shortcut] | None:
    estimator, sources, classes = predictor.estimator, predictor.sources, predictor.classes
    booster = estimator if sources is None else estimator[-1]
    trees = library_of(type(booster)).trees(booster)
    if trees is None or (task.n_classes > 2 and trees.n_outputs == 1):
        return None
    sources, X = (np.arange(X.shape[1]), X) if sources is None else (sources, estimator[:-1].transform(X))
    if len(trees.values) * X.shape[1] * min(len(X), _BINS) > _MOST_MASKS:
        return None
    numbers = [
        x.cat.codes.replace(-1, np.nan) if x.dtype == "category" else x for _, x in pd.DataFrame(X).items()
    ]
    masks = LeafMasks(trees, np.array(numbers, dtype=float).T)

    def shuffled(columns: np.ndarray, orders: np.ndarray) -> Predictions:
        outputs = masks.outputs(np.flatnonzero(np.isin(sources, columns)), orders)
        if classes is None:
            return task.from_linear(outputs.transpose(0, 2, 1))
        if task.n_classes == 2:
            return Predictions(margin=outputs[..., 0] * (classes[1] - classes[0]))
        logits = np.full((*orders.shape, task.n_classes), -np.inf)
        logits[..., classes] = outputs
        return Predictions(logits=logits)

    return shuffled(np.arange(0), np.arange(len(X))[None]), shuffled
