"""Importance against what the same feature earns when the target is permuted."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from fspipe.core.context import Context
from fspipe.core.permutations import Scheme, permutation_scheme
from fspipe.data.table import Table
from fspipe.models.library import shares, weight_argument
from fspipe.runtime.errors import UserError
from fspipe.runtime.params import Count
from fspipe.runtime.progress import Progress
from fspipe.runtime.ties import TIE
from fspipe.stages.catalog import register
from fspipe.stages.embedded.forest import TreeFeatures, beyond_kept, target_rows
from fspipe.stages.importance import Importance, has_own_importance
from fspipe.stages.ranking import PValueStage, Ranking
from fspipe.stages.selection import Selection
from fspipe.stages.wrappers.forest_or_model import ForestOrModelStage, target_given_keep

_LEAST_SPREAD = 0.1  # of the typical feature's, so that one that no null forest uses has a finite score
# Each unit's importance, from orders of the rows for the target and for the weights, and factors for the weights.
Measure = Callable[[np.ndarray, np.ndarray, Any, np.random.Generator], np.ndarray]


@register("null_importance")
class NullImportance(ForestOrModelStage, PValueStage):
    """Each feature's importance against its own under permuted targets (Altmann et al. 2010).

    This removes the advantage that features with many values have. The target is permuted as the design
    allows: among rows, between or within groups, or by shifts in time. The score is the distance above the
    feature's null importances in their standard deviations, after a cube root that evens out the skew of
    gains and SHAP values. Each null importance is scored in the same way against the others. A p-value is the share
    of all features' null scores that reach the feature's score. It can so be as small as
    1 / (1 + permutations x features), which survives a correction, without assuming a distribution.

    Categoricals and keep are treated as in random_forest; what is permuted is the target less the kept
    features' linear effect. With a model, importance: auto is gain wherever the model has it, since a feature's
    own null importances allow for its number of values.

    The level holds on average over the features, and roughly for each. Strong features take importance from
    weak ones, for which the test is then cautious. After a stage that used the target, or if the target trends
    with time, features are chosen by the same rule but no p-values are reported. By default features with an
    adjusted p-value of at most 0.05 stay.

    Parameters
    ----------
    permutations
        Fits to permuted targets. A lone feature's adjusted p-value is at least about 1 / permutations.

    Examples
    --------
    >>> from sklearn.datasets import make_regression
    >>> X, y = make_regression(300, 20, n_informative=2, shuffle=False, random_state=0)
    >>> NullImportance().fit(X, y).get_feature_names_out().tolist()
    ['x0', 'x1']
    """

    suits = "P-values for non-linear effects, and fairness between features with few and many values."
    complexity = "permutations x trees x rows x depth x sqrt(features)"
    passes = 3000

    permutations: Annotated[int, Field(ge=3)] = 50
    max_depth: Count | None = 7

    def model_importance(self, table: Table, run: Context) -> Importance | None:
        found = super().model_importance(table, run)
        if found and self.importance == "auto" and has_own_importance(found.model, table):
            return replace(found, name="gain")
        return found

    def check(self, table: Table, run: Context) -> None:
        super().check(table, run)
        if self.model is None or table.groups is None:
            return
        model = run.model_for(self.model, table)
        if weight_argument(model.estimator) is None and permutation_scheme(table).score_weights is not None:
            raise UserError(
                f"Groups of such unequal sizes must be weighted equally, but the model '{model.name}' cannot take "
                "row weights. Choose another model."
            )

    def effort(self, table: Table, run: Context) -> float:
        importance = self.model_importance(table, run)
        return self.permutations * importance.seconds(table) if importance else super().effort(table, run)

    def select(self, table: Table, run: Context) -> Selection:
        # Counting features that an earlier stage dropped would put every p-value out of the cut's reach.
        selection = super().select(table.changed(family=None), run)
        doubt = _doubt(table)
        if doubt is None or not run.final:
            return selection
        scores, by_cut = selection.scores, selection.reason
        assert scores is not None

        def reason(feature: int) -> str:
            text = by_cut(feature)
            return f"score {scores[feature]:.4g} is too near its null scores" if "p-value" in text else text

        notes = [*selection.notes, f"No p-values are reported: {doubt}."]
        return replace(selection, reason=reason, p_values=None, p_adjusted=None, notes=notes)

    def rank(self, table: Table, run: Context) -> Ranking:
        binned, scheme = self.forest.binned(table), permutation_scheme(table)
        importance = self.model_importance(table, run)
        found = self._importances(binned, scheme, table, importance, run)
        is_skewed = importance.name != "permutation" if importance else self.forest.importance == "impurity"
        scores, null = _standardise(np.cbrt(found) if is_skewed else found)
        tested = binned.varies & (np.arange(binned.count) < table.units.count)
        pool = np.sort(null[:, tested], axis=None)
        reached = len(pool) - np.searchsorted(pool, scores - TIE * (1 + np.abs(scores)))
        p_values = np.where(binned.varies, (1 + reached) / (1 + len(pool)), 1.0)
        columns = {"importance": found[0], "null_importance": found[1:].mean(axis=0)}
        return Ranking(
            scores[binned.unit], p_values[binned.unit], binned.last_if_constant(scores),
            columns={name: values[binned.unit] for name, values in columns.items()},
            facts={"permutations": self.permutations, "rule": f"The target was {scheme.rule}."},
            notes=self._reach_note(len(pool), table),
        )  # fmt: skip

    def _importances(
        self, binned: TreeFeatures, scheme: Scheme, table: Table, importance: Importance | None, run: Context
    ) -> np.ndarray:
        """Importances as (n_targets, n_units), the real target first."""
        alone = replace(run, n_jobs=1, progress=Progress())
        measure = (
            _by_model(importance, binned, table, alone)
            if importance
            else self._by_forest(binned, table, alone)
        )
        evenly = 1.0 if scheme.score_weights is None else scheme.score_weights / scheme.score_weights.mean()
        follow = _weights_follow_classes(table)

        def one(number: int) -> np.ndarray:
            rng = run.rng("null_importance", number)
            order = scheme.draw(rng) if number else np.arange(table.n_rows)
            found = measure(order, order if follow else np.arange(table.n_rows), evenly, rng)
            advance(1)
            return found

        with run.progress.task("permuted targets", self.permutations + 1) as advance:
            return np.array(run.map(one, range(self.permutations + 1)))

    def _by_forest(self, binned: TreeFeatures, table: Table, run: Context) -> Measure:
        forest, rows = self.forest, beyond_kept(target_rows(table), table)

        def measure(
            order: np.ndarray, weight_order: np.ndarray, factors: Any, rng: np.random.Generator
        ) -> np.ndarray:
            weight = factors * rows.weight[weight_order]
            permuted = rows._replace(output=rows.output[order], value=rows.value[order], weight=weight)
            return forest.importances(forest.grow(binned.columns, binned.count, permuted, rng, run))

        return measure

    def _reach_note(self, n_null: int, table: Table) -> list[str]:
        max_p = (self.given_cut() or self.default_cut).max_p
        least = (1 if self.correction == "none" else table.n_features) / (1 + n_null)
        if max_p is None or least <= max_p or not n_null:
            return []
        return [
            f"A lone feature's adjusted p-value cannot fall below {least:.3g}, above max_p. Raise permutations."
        ]


def _by_model(importance: Importance, binned: TreeFeatures, table: Table, run: Context) -> Measure:
    given = target_given_keep(table, importance.model)

    def measure(
        order: np.ndarray, weight_order: np.ndarray, factors: Any, rng: np.random.Generator
    ) -> np.ndarray:
        permuted, weights = given.changed(y=given.y[order]), factors * given.row_weights[weight_order]
        if (weights != 1).any():
            permuted = permuted.changed(weights=weights)
        found = importance.measure(permuted, run)
        of_unit = np.full(binned.count, -np.inf)
        # As shares, since signal raises the scale of every gain and coefficient, those of noise too.
        np.maximum.at(of_unit, binned.unit, found if importance.name == "permutation" else shares(found))
        return of_unit

    return measure


def _doubt(table: Table) -> str | None:
    """Why the p-values would not be valid, if so."""
    if table.family is not None:
        return "an earlier stage chose these features by the target, so even noise among them beats permuted targets"
    return None if table.time is None else permutation_scheme(table).invalid


def _weights_follow_classes(table: Table) -> bool:
    """Whether these are class weights, which belong to the target and are permuted with it."""
    strata, weights = table.task.strata(table.y), table.row_weights
    of_class = np.zeros(strata.max() + 1)
    of_class[strata] = weights
    return bool((of_class[strata] == weights).all())


def _standardise(importances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The real importances scored against the null ones, and each null target's against those of the others."""
    null, b = importances[1:], len(importances) - 1
    offsets, variance = null - null.mean(axis=0), null.var(axis=0, ddof=1)
    floor = _LEAST_SPREAD**2 * (np.median(variance[variance > 0]) if variance.any() else 1.0)
    without = ((b - 1) * variance - offsets**2 * b / (b - 1)) / (b - 2)
    return (
        (importances[0] - null.mean(axis=0)) / np.sqrt(np.maximum(variance, floor)),
        offsets * b / (b - 1) / np.sqrt(np.maximum(without, floor)),
    )
