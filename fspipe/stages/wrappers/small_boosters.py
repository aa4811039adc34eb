"""Small LightGBM boosters on subsets of a table that is binned once, judged on held-out rows."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import log_expit, log_softmax

from fspipe.core.context import Context
from fspipe.core.splits import Split, clusters
from fspipe.data.event_targets import Counts, poisson_deviance
from fspipe.data.predictions import Predictions
from fspipe.data.table import Table
from fspipe.kernels.trees.forest_bins import bin_numbers
from fspipe.metrics.metric import Metric
from fspipe.models.libraries.lightgbm_trees import reader
from fspipe.runtime.errors import UserError
from fspipe.runtime.ties import best_first
from fspipe.search.space import Subset
from fspipe.stages.embedded.forest import TreeFeatures

_BINS, _LEARNING_RATE = 63, 0.3
_ROWS_A_LEAF, _FEWEST_LEAVES, _MOST_LEAVES = 50, 4, 16
# A categorical is split by its levels if it has few of them, with enough rows for each. Otherwise it is encoded.
_ROWS_A_LEVEL, _FEW_LEVELS, _MOST_LEVELS = 30, 4, 16
_ENCODING_FOLDS, _ENCODING_COLUMNS, _PRIOR_ROWS = 5, 3, 2.0


def import_lightgbm() -> Any:
    """LightGBM, whose wheels need the system's OpenMP library."""
    try:
        import lightgbm
    except OSError as error:
        raise UserError(
            f"LightGBM cannot load the OpenMP library ({error}). Install it, with 'apt install libgomp1', "
            "'dnf install libgomp' or 'brew install libomp', or use pipeline=nonlinear, which does without it."
        ) from None
    return lightgbm


@dataclass(frozen=True)
class SubsetFit:
    """One subset's boosters, at the number of rounds that suits the held-out rows best."""

    subset: Subset
    outputs: np.ndarray  # (n_held_out_rows, n_equations), fold after fold
    row_losses: np.ndarray  # (n_held_out_rows,), times the rows' shares of the weight
    rounds: int
    boosters: list[Any]  # one for each fold; None where there was nothing to split on

    @property
    def loss(self) -> float:
        return float(self.row_losses.sum())


class SmallBoosters:
    """Fits subsets of a table's units, always with the features in ``keep``, in each of some splits."""

    def __init__(self, table: Table, splits: list[Split], rounds: int, run: Context) -> None:
        self.table, self.splits, self.run = table, splits, run
        linked = table.memo("clusters", lambda: clusters(table))
        cluster = np.arange(table.n_rows) if linked is None else linked
        self.objective = (PoissonObjective if isinstance(table.task, Counts) else Objective)(table)
        self.folds = [Fold(table, split, self.objective, cluster, run) for split in splits]
        self.checkpoints = sorted({math.ceil(rounds * share) for share in (1 / 15, 1 / 6, 1 / 3, 2 / 3, 1)})
        self.rows = np.concatenate([test for _, test in splits])
        self.cluster = cluster[self.rows]
        self.shares = table.row_weights[self.rows] / table.row_weights[self.rows].sum()

    def fit(self, subset: Subset) -> SubsetFit:
        found = self.run.map(lambda fold: fold.fit(subset, self.checkpoints), self.folds)
        outputs = np.concatenate([staged for _, staged in found], axis=1)
        losses = self.objective.losses(outputs, self.rows) * self.shares
        best = best_first(-losses.sum(axis=1))[0]
        boosters = [booster for booster, _ in found]
        return SubsetFit(subset, outputs[best], losses[best], self.checkpoints[best], boosters)

    def gains(self, fit: SubsetFit) -> np.ndarray:
        """The held-out gain of each unit in the subset; -inf for one that no tree splits on."""
        pairs = zip(self.folds, fit.boosters, strict=True)
        found = np.array(self.run.map(lambda pair: pair[0].gains(fit.subset, pair[1], fit.rounds), pairs))
        gains = np.where(np.isnan(found).all(axis=0), -np.inf, np.nansum(found, axis=0) / len(self.rows))
        return gains[list(fit.subset)]

    def scores(self, fits: list[SubsetFit], metric: Metric) -> np.ndarray:
        """Held-out scores, as (n_fits, n_folds)."""
        tests = [self.table.take_rows(test) for _, test in self.splits]
        ends = np.cumsum([test.n_rows for test in tests])[:-1]
        parts = np.split(np.array([fit.outputs for fit in fits]), ends, axis=1)
        return np.column_stack(list(map(metric.score, tests, map(self.objective.predictions, parts))))

    def evidence(self, fit: SubsetFit, other: SubsetFit) -> float:
        """The held-out log-likelihood that ``fit`` has over ``other``, counting dependent rows for what they add."""
        difference = other.row_losses - fit.row_losses
        deviations = difference - self.shares * difference.sum()
        inflation = np.square(np.bincount(self.cluster, deviations)).sum() / (deviations @ deviations or 1.0)
        n_effective = 1 / (self.shares @ self.shares) / max(inflation, 1.0)
        return n_effective * (self.objective.deviance(other.loss) - self.objective.deviance(fit.loss)) / 2

    def signal(self, fit: SubsetFit, baseline: SubsetFit) -> float:
        """A z statistic of whether ``fit`` moves from ``baseline`` towards the held-out targets.

        Unlike a comparison of losses, it sees weak signal in boosters that overfit.
        """
        residuals = self.objective.residuals(baseline.outputs, self.rows)
        products = (residuals * (fit.outputs - baseline.outputs)).sum(axis=1) * self.shares
        return float(products.sum() / (np.linalg.norm(np.bincount(self.cluster, products)) or 1.0))


class Objective:
    """The boosters' loss: log loss, or the squared error of the standardised target.

    Outputs have the shape (..., n_rows, n_equations), with an equation for each of three or more classes.
    """

    def __init__(self, table: Table) -> None:
        self.task, n_classes = table.task, table.task.n_classes
        self.centre, self.scale = (0.0, 1.0) if n_classes else (float(table.y.mean()), float(table.y.std()))
        self.label = (table.y - self.centre) / self.scale
        self.columns = self.task.columns(table.y) if n_classes > 2 else self.label[:, None]
        name = {0: "regression", 2: "binary"}.get(n_classes, "multiclass")
        self.params = {"objective": name, "num_class": self.columns.shape[1]}

    def start(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The outputs of no features. Half a row is added to each class, so that none is impossible."""
        totals = weights @ self.columns[rows]
        if self.task.n_classes == 2:
            return np.log((totals + 0.5) / (weights.sum() - totals + 0.5))
        return np.log(totals + 0.5) if self.task.n_classes else totals / weights.sum()

    def losses(self, outputs: np.ndarray, rows: np.ndarray) -> np.ndarray:
        if self.task.n_classes == 2:
            return -log_expit(outputs[..., 0] * (2 * self.label[rows] - 1))
        if self.task.n_classes:
            return -(log_softmax(outputs, axis=-1) * self.columns[rows]).sum(axis=-1)
        return np.square(outputs[..., 0] - self.label[rows])

    def deviance(self, loss: float) -> float:
        """Minus twice the log-likelihood of a row, up to a constant, at this mean loss."""
        return 2 * loss if self.task.n_classes else math.log(max(loss, 1e-12))

    def residuals(self, outputs: np.ndarray, rows: np.ndarray) -> np.ndarray:
        linear = self.task.from_linear(outputs.reshape(-1, *outputs.shape[-2:]).transpose(0, 2, 1))
        return self.columns[rows] - self.task.expected(linear)[..., -outputs.shape[-1] :].reshape(
            outputs.shape
        )

    def predictions(self, outputs: np.ndarray) -> Predictions:
        return self.task.from_linear(self.centre + self.scale * outputs.transpose(0, 2, 1))


class PoissonObjective(Objective):
    """The deviance of counts, which are scaled to a mean of 1."""

    def __init__(self, table: Table) -> None:
        self.task, mean = table.task, np.average(table.y, weights=table.weights)
        self.centre, self.scale, self.label = math.log(mean), 1.0, table.y / mean
        self.columns, self.params = self.label[:, None], {"objective": "poisson", "num_class": 1}
        # Where most counts are 0, the mean deviance understates their variance.
        errors = poisson_deviance(self.label, np.ones(1)), np.square(self.label - 1)
        self._understated = min(1.0, np.divide(*(np.array(errors) @ table.row_weights)))

    def start(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.log((weights @ self.columns[rows] + 0.5) / (weights.sum() + 0.5))

    def losses(self, outputs: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return poisson_deviance(self.label[rows], np.exp(outputs[..., 0]))

    def deviance(self, loss: float) -> float:
        return self._understated * super().deviance(loss)


class Fold:
    """One split's bins, as ``bins : (n_columns, n_rows)``, and the boosters that are fitted on them."""

    def __init__(self, table: Table, split: Split, objective: Objective, cluster: np.ndarray, run: Context):
        (self.train, self.test), self.objective, self.n_units = split, objective, table.units.count
        self.weights = table.row_weights / table.row_weights[self.train].mean()
        self.start = objective.start(self.train, self.weights[self.train])

        most_levels = int(np.clip(table.n_rows // _ROWS_A_LEVEL, _FEW_LEVELS, _MOST_LEVELS))
        key = ("forest bins", _BINS, most_levels)
        columns = table.memo(key, lambda: TreeFeatures.of(table, _BINS, most_levels)).columns
        part = run.rng("boosted").permutation(cluster.max() + 1)[cluster] % _ENCODING_FOLDS
        encoded = [self._encode(levels, part) for levels in columns.levels]
        plain, widths = ~columns.encoded, [len(bins) for bins in encoded]
        self.bins = np.vstack([columns.bins[plain], *encoded])
        self.categorical = np.append((columns.categorical & (columns.top > 1))[plain], [False] * sum(widths))
        unit = np.append(columns.unit[plain], np.repeat(columns.unit[~plain], widths or 0))
        self.unit = np.minimum(unit, self.n_units)  # all of keep shares the last number

        n_rows = len(self.train)
        fewest = int(np.clip(n_rows // 20, 1, 20))
        self.params = objective.params | {
            "learning_rate": _LEARNING_RATE,
            "num_leaves": int(np.clip(n_rows // _ROWS_A_LEAF, _FEWEST_LEAVES, _MOST_LEAVES)),
            "min_data_in_leaf": fewest,
            "min_data_per_group": fewest,
            "lambda_l2": 3.0,
            "min_data_in_bin": 1,  # every bin stays as it is
            "enable_bundle": False,
            "is_enable_sparse": False,
            "feature_pre_filter": False,
            "force_col_wise": True,  # otherwise LightGBM chooses by the clock
            "deterministic": True,
            "num_threads": 1,
            "verbosity": -1,
        }

    def _encode(self, levels: np.ndarray, part: np.ndarray) -> np.ndarray:
        """Bins of each level's mean target among the training rows, leaving out a training row's own part."""
        train, weights = self.train, self.weights[self.train]
        target = self.objective.columns[train]
        members = sparse.csr_array(
            (weights, (levels[train], np.arange(len(train)))), (levels.max() + 1, len(train))
        )

        def means(use: np.ndarray) -> np.ndarray:
            # Around the mean of the rows in use, or that mean would give away the part that is left out.
            centred = use[:, None] * (target - (weights * use) @ target / (weights @ use or 1.0))
            return members @ centred / (members @ use + _PRIOR_ROWS)[:, None]

        overall = means(np.ones(len(train)))
        directions = np.linalg.svd(overall, full_matrices=False)[2][:_ENCODING_COLUMNS].T
        values = (overall @ directions)[levels]
        for number in range(_ENCODING_FOLDS):
            rows = train[part[train] == number]
            values[rows] = (means(1.0 * (part[train] != number)) @ directions)[levels[rows]]
        return bin_numbers(values.round(9), self.weights, _BINS)

    def _columns(self, subset: Subset) -> np.ndarray:
        return np.flatnonzero(np.isin(self.unit, [*subset, self.n_units]))

    def _inputs(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return self.bins[columns].T[rows].astype(np.float32, order="C")

    def fit(self, subset: Subset, checkpoints: list[int]) -> tuple[Any, np.ndarray]:
        """A booster, and its outputs for the held-out rows after each of these numbers of rounds."""
        lightgbm, columns = import_lightgbm(), self._columns(subset)
        steps = np.zeros((len(checkpoints), len(self.test), len(self.start)))
        X = self._inputs(columns, self.train)
        if (X[0] == X).all():
            return None, self.start + steps
        data = lightgbm.Dataset(
            X,
            self.objective.label[self.train],
            weight=self.weights[self.train],
            init_score=np.repeat(self.start, len(self.train)),
            categorical_feature=np.flatnonzero(self.categorical[columns]).tolist(),
            params=self.params,
        )
        booster, held_out = lightgbm.Booster(self.params, data), self._inputs(columns, self.test)
        for step, rounds in zip(steps, checkpoints, strict=True):
            done = booster.current_iteration()
            for _ in range(rounds - done):
                booster.update()
            if booster.current_iteration() > done:  # it stops growing once no split helps
                step.flat[:] = booster.predict(held_out, done, -1, raw_score=True, num_threads=1)
        return booster.free_dataset(), self.start + steps.cumsum(axis=0)

    def gains(self, subset: Subset, booster: Any, rounds: int) -> np.ndarray:
        """For each of the table's units, how far its splits move the held-out rows along their residuals.

        On the training rows this sum would be the usual gain. On other rows it is 0 on average for noise, however
        many values that has (Zhang, Zhang and Li 2023). It is NaN for a unit with no splits.
        """
        if booster is None:
            return np.full(self.n_units, np.nan)
        columns, n_rows = self._columns(subset), len(self.test)
        nodes = _Nodes.of(booster, rounds)
        leaves = booster.predict(self._inputs(columns, self.test), 0, rounds, pred_leaf=True, num_threads=1)
        leaves = leaves.reshape(n_rows, -1).T + nodes.first_leaf[:, None]
        steps = nodes.value[leaves].reshape(-1, len(self.start), n_rows).transpose(0, 2, 1)
        residuals = self.objective.residuals(self.start + steps.cumsum(axis=0) - steps, self.test)
        weighted = residuals.transpose(0, 2, 1) * self.weights[self.test]
        below = np.bincount(leaves.ravel(), weighted.ravel(), len(nodes.value))
        for splits in nodes.bottom_up:
            below[splits] = below[nodes.children[:, splits]].sum(axis=0)
        moved = (nodes.value[nodes.children] - nodes.value[: len(nodes.column)]) * below[nodes.children]
        unit = self.unit[columns[nodes.column]]
        totals, counts = (
            np.bincount(unit, weights, self.n_units + 1) for weights in (moved.sum(axis=0), None)
        )
        return np.where(counts > 0, totals, np.nan)[:-1]


class _Nodes(NamedTuple):
    """The nodes of a booster's trees: all the splits, and then all the leaves."""

    value: np.ndarray  # each node's output
    column: np.ndarray  # of each split
    children: np.ndarray  # (2, n_splits)
    first_leaf: np.ndarray  # of each tree
    bottom_up: list[np.ndarray]  # the splits, in batches that need only the leaves and the earlier batches

    @classmethod
    def of(cls, booster: Any, rounds: int) -> "_Nodes":
        read = reader(booster.model_to_string(rounds))
        n_leaves = read("num_leaves")
        tree = np.repeat(np.arange(len(n_leaves)), n_leaves - 1)
        first_split = np.searchsorted(tree, tree)
        first_leaf = len(tree) + n_leaves.cumsum() - n_leaves
        children = np.array([read("left_child"), read("right_child")])  # leaf i is written as ~i
        place = np.arange(len(tree)) - first_split
        return cls(
            np.append(read("internal_value", float), read("leaf_value", float)),
            read("split_feature"),
            np.where(children < 0, first_leaf[tree] + ~children, first_split + children),
            first_leaf,
            [np.flatnonzero(place == at) for at in reversed(range(n_leaves.max() - 1))],
        )
