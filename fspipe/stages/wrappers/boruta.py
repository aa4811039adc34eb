"""All relevant features: those that keep beating shuffled copies."""

import math
from collections.abc import Callable
from dataclasses import fields, replace
from typing import Literal

import numpy as np
from scipy import sparse
from scipy.special import bdtr

from fspipe.core.context import Context
from fspipe.core.permutations import permutation_scheme, shuffler
from fspipe.data.schema import Schema
from fspipe.data.table import Table
from fspipe.data.target import Regression
from fspipe.kernels.trees.forest import BinnedColumns
from fspipe.runtime.errors import UserError
from fspipe.runtime.params import Count, Fraction
from fspipe.runtime.progress import Progress
from fspipe.stages.catalog import register
from fspipe.stages.embedded.forest import TreeFeatures, beyond_kept, target_rows
from fspipe.stages.selection import Selection
from fspipe.stages.wrappers.forest_or_model import ForestOrModelStage, target_given_keep

_REJECTED, _TENTATIVE, _CONFIRMED = 0, 1, 2
_STATUS = np.array(["rejected", "tentative", "confirmed"], dtype=object)
_FATES = {"keep": "kept", "drop": "dropped", "median": "judged by median importance"}
_FEWEST_SHADOWS = 5
# From the units still in play and those to shadow: each unit's importance, and then each shadow's.
Contest = Callable[[np.ndarray, np.ndarray], np.ndarray]


@register("boruta")
class Boruta(ForestOrModelStage):
    """Boruta (Kursa and Rudnicki 2010): features against shuffled copies of them, called shadows.

    Each round fits a forest, or the model, to the features and fresh shadows. A feature scores a hit if it is more
    important than every shadow. A feature is confirmed, or rejected and removed, once it has significantly more,
    or fewer, hits than half the rounds. The rest end as tentative. The score is the share of hits, and the column
    ``status`` holds the verdict. Shadows exchange whole groups, or are shifted in time, so that they depend
    on each other from row to row as the features do. Categoricals and keep are treated as in random_forest.

    No p-values are reported. All rounds see the same rows, so the test of hits shows that a feature beats
    shadows in this sample, which the luckiest noise feature may also do. For p-values use null_importance.

    Parameters
    ----------
    rounds
        The most rounds. It stops sooner once no feature is tentative.
    alpha
        The level of the binomial test of hits, before Bonferroni's correction over the features.
    tentative
        What happens to features that stay undecided: keep, drop, or median, which keeps those whose median
        importance is above that of the best shadow.
    shadows
        all keeps a shadow for every feature that entered. remaining, as in the paper, removes a rejected
        feature's shadow too, which is faster but lowers the bar until lucky noise passes it.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> noise = np.random.default_rng(0).normal(size=(150, 10))
    >>> Boruta(tentative="drop").fit(np.hstack([X, noise]), y).get_feature_names_out().tolist()
    ['x0', 'x1', 'x2', 'x3']
    """

    suits = "Finding every feature that carries signal, redundant ones included, rather than a small subset."
    complexity = "rounds x trees x rows x depth x sqrt(features)"
    passes = 3000

    rounds: Count = 50
    alpha: Fraction = 0.01
    tentative: Literal["median", "keep", "drop"] = "median"
    shadows: Literal["all", "remaining"] = "all"
    max_depth: Count | None = 7

    def check(self, table: Table, run: Context) -> None:
        super().check(table, run)
        model = None if self.model is None else run.model_for(self.model, table)
        if model and model.preprocess == "none" and hasattr(model.estimator, "steps"):
            raise UserError(
                "boruta adds columns, which a Pipeline that picks its own would not see. Give its last step as "
                "the model, or use null_importance."
            )

    def effort(self, table: Table, run: Context) -> float:
        importance = self.model_importance(table, run)
        if importance is None:
            return super().effort(table, run)
        return self.rounds * importance.seconds(table, 2 * table.n_features, folds=1)

    def select(self, table: Table, run: Context) -> Selection:
        binned = self.forest.binned(table)
        status, history, bars = self._compete(binned, table, run)
        played, hits = (~np.isnan(history)).sum(axis=0), (history > bars[:, None]).sum(axis=0)
        undecided = status == _TENTATIVE
        kept = (status == _CONFIRMED) | (undecided & (self.tentative == "keep"))
        if self.tentative == "median" and undecided.any():
            kept[undecided] = np.median(history[:, undecided], axis=0) > np.median(bars)
        share, importance = hits / np.maximum(played, 1), np.nansum(history, axis=0) / np.maximum(played, 1)
        rank = np.argsort(np.lexsort((-np.arange(binned.count), importance, played, status)))

        def reason(feature: int) -> str:
            unit = binned.unit[feature]
            if not played[unit]:
                return "rejected: it is constant, or free text"
            return (
                f"{_STATUS[status[unit]]}: it beat the best shadow in {hits[unit]} of {played[unit]} rounds"
            )

        columns = {"status": _STATUS[status], "hits": hits, "rounds": played, "importance": importance}
        verdicts = np.bincount(status[: table.units.count], minlength=len(_STATUS))
        return Selection(
            kept[binned.unit], reason, share[binned.unit], rank[binned.unit].astype(float),
            columns={name: values[binned.unit] for name, values in columns.items()},
            facts={"rounds": len(bars), **dict(zip(_STATUS, verdicts.tolist(), strict=True))},
            notes=self._notes(table, verdicts[_TENTATIVE]),
        )  # fmt: skip

    def _compete(
        self, binned: TreeFeatures, table: Table, run: Context
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each unit's status, its importance in each round (NaN once removed), and each round's best shadow."""
        contest = self._contest(binned, table, replace(run, progress=Progress()))
        status = np.where(binned.varies, _TENTATIVE, _REJECTED)
        status[table.units.count :] = _CONFIRMED
        level = self.alpha / max(1, int((status == _TENTATIVE).sum()))
        hits, history = np.zeros(binned.count, dtype=np.intp), []
        bars: list[float] = []
        with run.progress.task("rounds", self.rounds) as advance:
            while len(bars) < self.rounds and _TENTATIVE in status:
                undecided, playing = status == _TENTATIVE, status != _REJECTED
                importance = contest(playing, binned.varies if self.shadows == "all" else playing)
                history.append(np.where(status == _REJECTED, np.nan, importance[: binned.count]))
                bars.append(importance[binned.count :].max(initial=0.0))
                hits += history[-1] > bars[-1]
                at_most = bdtr(np.arange(len(bars) + 1), len(bars), 0.5)
                status[undecided & (at_most[hits] < level)] = _REJECTED
                status[undecided & (at_most[len(bars) - hits] < level)] = _CONFIRMED
                advance(1)
        return status, np.reshape(history, (len(bars), binned.count)), np.array(bars)

    def _contest(self, binned: TreeFeatures, table: Table, run: Context) -> Contest:
        draw, rng, importance = _shadow_rows(table), run.rng("boruta"), self.model_importance(table, run)
        if importance is None:
            forest, rows, unit = self.forest, beyond_kept(target_rows(table), table), binned.columns.unit

            def by_forest(playing: np.ndarray, shadowed: np.ndarray) -> np.ndarray:
                real, source = binned.columns.take(playing[unit]), binned.columns.take(shadowed[unit])
                columns, count = _with_shadows(real, source, binned.count, draw, rng)
                return forest.importances(forest.grow(columns, count, rows, rng, run))

            return by_forest

        # A constraint on a feature would not hold for its shadow.
        free = replace(importance, model=importance.model.unconstrained())
        given, turns = target_given_keep(table, free.model), iter(range(self.rounds))

        def by_model(playing: np.ndarray, shadowed: np.ndarray) -> np.ndarray:
            real, source = playing[binned.unit], given.select(shadowed[binned.unit] & ~table.schema.keep)
            orders = [draw(rng) for _ in range(math.ceil(_FEWEST_SHADOWS / source.units.count))]
            found = free.measure(_table_with_shadows(given.select(real), source, orders), run, next(turns))
            of_unit = np.where(playing, -np.inf, 0.0)
            np.maximum.at(of_unit, binned.unit[real], found[: real.sum()])
            return np.append(of_unit, found[real.sum() :])

        return by_model

    def _notes(self, table: Table, undecided: int) -> list[str]:
        notes = []
        if undecided:
            fate = _FATES[self.tentative]
            notes.append(f"Still tentative after {self.rounds} rounds, and {fate}: {undecided:,}.")
        if table.family is not None:
            notes.append(
                "An earlier stage chose these features by the target, so even noise among them beats its "
                "shadows: 'confirmed' is no evidence here. If you need evidence, put boruta first."
            )
        return notes


def _shadow_rows(table: Table) -> Callable[[np.random.Generator], np.ndarray]:
    """Draws of the rows from which shadows take their values."""
    if table.groups is None:
        return permutation_scheme(table).draw
    # The design's rule for a target with one value a group exchanges whole groups.
    exchange = permutation_scheme(table.changed(y=table.groups.astype(float), task=Regression(), time=None))
    within = shuffler(table.groups)
    return lambda rng: within(rng, 1)[0][exchange.draw(rng)]


def _with_shadows(
    real: BinnedColumns,
    source: BinnedColumns,
    n_units: int,
    draw: Callable[[np.random.Generator], np.ndarray],
    rng: np.random.Generator,
) -> tuple[BinnedColumns, int]:
    """``real`` followed by shadows of ``source``, and the number of units in all."""
    source = source.take(~source.kept)
    # One shuffle of whole rows makes a set of shadows, so that they are as correlated as the features.
    sets = range(1, 1 + math.ceil(_FEWEST_SHADOWS / len(np.unique(source.unit))))
    shadows = []
    for number in sets:
        rows = draw(rng)
        shadows.append(
            source._replace(
                bins=source.bins.take(rows, axis=1),
                levels=source.levels.take(rows, axis=1),
                unit=source.unit + number * n_units,
            )
        )
    return BinnedColumns(*map(np.concatenate, zip(real, *shadows, strict=True))), n_units * (len(sets) + 1)


def _table_with_shadows(real: Table, source: Table, orders: list[np.ndarray]) -> Table:
    """``real`` followed by a copy of ``source`` for each order of the rows."""
    parts, schemas = [real.stored()], [real.schema]
    span = 1 + max(real.schema.position.max(), source.schema.position.max(), source.schema.bundle.max())
    for number, order in enumerate(orders, 1):
        parts.append(source.stored()[order])
        schema, offset = source.schema, number * span
        names = np.array([f"shadow {number} of {name}" for name in schema.names], dtype=object)
        schemas.append(
            replace(schema, names=names, position=schema.position + offset, bundle=schema.bundle + offset)
        )
    joined = Schema(
        *(np.concatenate([getattr(each, field.name) for each in schemas]) for field in fields(Schema))
    )
    store = sparse.hstack(parts, "csc") if sparse.issparse(parts[0]) else np.asfortranarray(np.hstack(parts))
    rows, features = np.arange(real.n_rows), np.arange(store.shape[1])
    return real.changed(store=store, rows=rows, features=features, schema=joined, merit=None)
