"""Nearest neighbours. Distances that agree to about nine digits are tied, and the earlier training row wins."""

import numpy as np
from scipy.spatial import KDTree
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from fspipe.data.predictions import Predictions
from fspipe.data.target import Target
from fspipe.kernels.neighbours.nearest import nearest, vote
from fspipe.models.fitting import Predictor, TrainingData, fit_estimator
from fspipe.models.model import Model
from fspipe.scorers.batch import ColumnSets
from fspipe.scorers.fast import FastScorer, anything, register_scorer

Found = tuple[np.ndarray, np.ndarray]  # the nearest rows and their squared distances

_CALL_PAIRS = 2**32  # differences a kernel call, which is about a second
_SCATTERED = 10  # columns of its own in the average subset, from which reordering a batch pays
_FOUND_CELLS = 2**20  # neighbours held at once


@register_scorer
class NeighbourScorer(FastScorer):
    name = "knn"
    estimators = (KNeighborsClassifier, KNeighborsRegressor)
    accepts = {  # noqa: RUF012
        **dict.fromkeys(["n_neighbors", "algorithm", "leaf_size", "n_jobs"], anything),
        "weights": ("uniform", "distance", None).__contains__,
        "metric": ("minkowski", "euclidean", "l2").__contains__,
    }

    def prepare(self) -> None:
        self.rows = Neighbours(
            self.model, self.X, self.table.y, self.table.task, self.train, self.train_edges
        )

    def predict(self, batch: ColumnSets) -> tuple[Predictions, None]:
        if len(batch.columns) - batch.shared.sum() < _SCATTERED * len(batch) or len(batch) < 3:
            return self.rows.predict(self.tests, self.edges, batch), None
        batch, places = batch.alike_together()
        found = self.rows.predict(self.tests, self.edges, batch).given
        return Predictions(**{name: array[places] for name, array in found.items()}), None

    @staticmethod
    def fewest_rows(model: Model) -> int:
        return model.params["n_neighbors"]

    @staticmethod
    def subset_seconds(n_rows: int, width: int) -> float:
        return 1e-6 + n_rows / 5 * min(_scan_seconds(n_rows), _tree_seconds(width))

    @staticmethod
    def fit(model: Model, data: TrainingData) -> Predictor:
        n, width = data.X.shape
        if n < model.params["n_neighbors"] or not _fits_one(n, width):
            return fit_estimator(model, data)
        rows = Neighbours(
            model, np.require(data.X.T, float, ["C", "W"]), data.y, data.task, np.arange(n), np.array([0, n])
        )
        batch = ColumnSets(np.arange(width), np.array([0, width]))

        def predict(queries: np.ndarray) -> Predictions:
            return rows.predict(
                np.require(queries.T[batch.columns], float, "C"), np.array([0, len(queries)]), batch
            )

        return Predictor(predict)


class Neighbours:
    """The training rows of one or more folds, with what they vote for. ``X`` is (n_columns, n_rows)."""

    def __init__(
        self, model: Model, X: np.ndarray, y: np.ndarray, task: Target, train: np.ndarray, edges: np.ndarray
    ) -> None:
        self.X, self.train, self.edges, self.n_classes = X, train, edges, task.n_classes
        self.k, self.weigh = int(model.params["n_neighbors"]), model.params["weights"] == "distance"
        # A row adds its vote to its label: 1 to its class, or its target to the only label.
        self.labels = y.astype(np.intp) if task.n_classes else np.zeros(len(y), dtype=np.intp)
        self.votes = np.ones(len(y)) if task.n_classes else y.astype(float)

    def predict(self, queries: np.ndarray, edges: np.ndarray, batch: ColumnSets) -> Predictions:
        """For ``queries`` (n_columns, n_queries), of which fold f has those from ``edges[f]``."""
        n, step = queries.shape[1], max(1, _FOUND_CELLS // (len(batch) * self.k))
        if n <= step:
            means, winners = self._vote(queries, edges, batch)
        else:
            parts = [
                self._vote(queries[:, at : at + step].copy(), (edges - at).clip(0, step), batch)
                for at in range(0, n, step)
            ]
            means, winners = (np.concatenate(part, axis=1) for part in zip(*parts, strict=True))
        return (
            Predictions(values=winners, proba=means) if self.n_classes else Predictions(values=means[..., 0])
        )

    def _vote(
        self, queries: np.ndarray, edges: np.ndarray, batch: ColumnSets
    ) -> tuple[np.ndarray, np.ndarray]:
        n_train, width = len(self.train) // (len(edges) - 1), len(batch.columns) // len(batch)
        if _tree_seconds(width) < _scan_seconds(n_train) * (1 if len(batch) > 1 else 1 + width / 3):
            found = self._search_trees(queries, edges, batch)
        else:
            found = _scan(self.X, self.train, self.edges, queries, edges, batch, self.k)
        return vote(*found, self.labels, self.votes, self.n_classes or 1, self.weigh)

    def _search_trees(self, queries: np.ndarray, edges: np.ndarray, batch: ColumnSets) -> Found:
        shape = (len(batch), queries.shape[1], self.k)
        rows, distances = np.empty(shape, dtype=np.intp), np.empty(shape)
        for f in np.flatnonzero(np.diff(edges)):
            train, part = self.train[self.edges[f] : self.edges[f + 1]], slice(edges[f], edges[f + 1])
            for s in range(len(batch)):
                points = self.X[batch[s][:, None], train]
                near, distances[s, part] = _search_tree(points, queries[batch[s], part], self.k)
                rows[s, part] = train[near]
        return rows, distances


def _scan(
    X: np.ndarray,
    train: np.ndarray,
    train_edges: np.ndarray,
    queries: np.ndarray,
    edges: np.ndarray,
    batch: ColumnSets,
    k: int,
) -> Found:
    """Measure every distance."""
    n = queries.shape[1]
    found = np.empty((len(batch), n, k), dtype=np.intp), np.empty((len(batch), n, k))
    step = max(64, _CALL_PAIRS // (len(batch.columns) * X.shape[1]))
    for at in range(0, n, step):
        some = edges if n <= step else edges.clip(at, at + step)
        nearest(X, train, train_edges, queries, some, batch.columns, batch.starts, batch.shared, *found)
    return found


def _search_tree(points: np.ndarray, queries: np.ndarray, k: int) -> Found:
    """A tree knows nothing of the tie rule, so a query with a tie for its last place is scanned."""
    distinct, back = np.unique(queries.T, axis=0, return_inverse=True)
    lengths, rows = KDTree(points.T, balanced_tree=False).query(distinct, k + 1)
    tied = lengths[:, k - 1] >= lengths[:, k] * (1 - 1e-8)
    rows, distances = rows[:, :k], np.square(lengths[:, :k])
    if tied.any():
        (width, n), again = points.shape, distinct[tied].T.copy()
        batch, edges = ColumnSets(np.arange(width), np.array([0, width])), np.array([0, again.shape[1]])
        (rows[tied],), (distances[tied],) = _scan(
            points, np.arange(n), np.array([0, n]), again, edges, batch, k
        )
    return rows[back.ravel()], distances[back.ravel()]


def _fits_one(n_rows: int, width: int) -> bool:
    """scikit-learn's matrix products win on many columns, and sooner where the rows outgrow the cache."""
    return width <= 15 or n_rows * width <= (2**20 if width <= 50 else 2**15)


def _scan_seconds(n_rows: int) -> float:
    """For one query and one more column."""
    return 5e-8 + 1.2e-10 * n_rows


def _tree_seconds(width: int) -> float:
    """For one query, with its share of building the tree."""
    return 2e-6 + 1.5e-7 * 2.0 ** min(width, 30)
