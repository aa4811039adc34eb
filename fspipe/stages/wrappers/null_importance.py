"""Forest importance against what the same feature earns when the target is permuted."""

from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from fspipe.core.context import Context
from fspipe.core.permutations import Scheme, permutation_scheme
from fspipe.data.table import Table
from fspipe.runtime.params import Count
from fspipe.runtime.progress import Progress
from fspipe.runtime.ties import TIE
from fspipe.stages.catalog import register
from fspipe.stages.embedded.forest import ForestStage, TreeFeatures, beyond_kept, target_rows
from fspipe.stages.ranking import PValueStage, Ranking
from fspipe.stages.selection import Selection

_LEAST_SPREAD = 0.1  # of the typical feature's, so that one that no null forest uses has a finite score


@register("null_importance")
class NullImportance(ForestStage, PValueStage):
    """Each feature's forest importance against its own under permuted targets (Altmann et al. 2010).

    This removes the advantage that features with many values have. The target is permuted as the design
    allows: among rows, between or within groups, or by shifts in time. The score is the distance above the
    feature's null importances in their standard deviations, after a cube root that evens out the skew of
    classical impurities. Each null importance is scored in the same way against the others, and a p-value is the share
    of all features' null scores that reach the feature's score. It can so be as small as
    1 / (1 + permutations x features), which survives a correction, without assuming a distribution.

    Categoricals and keep are treated as in random_forest; what is permuted is the target less the kept
    features' linear effect.

    The level holds on average over the features, and roughly for each. Strong features take importance from
    weak ones, for which the test is then cautious. After a stage that used the target, or if the target trends
    with time, features are chosen by the same rule but no p-values are reported. By default features with an
    adjusted p-value of at most 0.05 stay.

    Parameters
    ----------
    permutations
        Forests grown on permuted targets. A lone feature's adjusted p-value is at least about 1 / permutations.

    Examples
    --------
    >>> from sklearn.datasets import make_regression
    >>> X, y = make_regression(300, 20, n_informative=2, shuffle=False, random_state=0)
    >>> NullImportance().fit(X, y).get_feature_names_out().tolist()
    ['x0', 'x1']
    """

    kind = "wrapper"
    suits = "P-values for non-linear effects, and fairness between features with few and many values."
    complexity = "permutations x trees x rows x depth x sqrt(features)"
    passes = 3000

    permutations: Annotated[int, Field(ge=3)] = 50
    max_depth: Count | None = 7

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
        binned, scheme = self.binned(table), permutation_scheme(table)
        found = self._importances(binned, scheme, table, run)
        scores, null = _standardise(np.cbrt(found) if self.importance == "impurity" else found)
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

    def _importances(self, binned: TreeFeatures, scheme: Scheme, table: Table, run: Context) -> np.ndarray:
        """Targets x units, the real target first."""
        rows = beyond_kept(target_rows(table), table)
        follow = table.task.n_classes and _weights_follow_classes(table.y, rows.weight)
        evenly = 1.0 if scheme.score_weights is None else scheme.score_weights / scheme.score_weights.mean()
        alone = replace(run, n_jobs=1, progress=Progress())

        def forest(number: int) -> np.ndarray:
            rng = run.rng("null_importance", number)
            order = scheme.draw(rng) if number else slice(None)
            weight = evenly * (rows.weight[order] if follow else rows.weight)
            permuted = rows._replace(output=rows.output[order], value=rows.value[order], weight=weight)
            totals = self.grow(binned.columns, binned.count, permuted, rng, alone)
            advance(1)
            return self.importances(totals)

        with run.progress.task("permuted targets", self.permutations + 1) as advance:
            return np.array(run.map(forest, range(self.permutations + 1)))

    def _reach_note(self, n_null: int, table: Table) -> list[str]:
        max_p = (self.given_cut() or self.default_cut).max_p
        least = (1 if self.correction == "none" else table.n_features) / (1 + n_null)
        if max_p is None or least <= max_p or not n_null:
            return []
        return [
            f"A lone feature's adjusted p-value cannot fall below {least:.3g}, above max_p. Raise permutations."
        ]


def _doubt(table: Table) -> str | None:
    """Why the p-values would not be valid, if so."""
    if table.family is not None:
        return "an earlier stage chose these features by the target, so even noise among them beats permuted targets"
    return None if table.time is None else permutation_scheme(table).invalid


def _weights_follow_classes(y: np.ndarray, weights: np.ndarray) -> bool:
    """Whether these are class weights, which belong to the target and are permuted with it."""
    of_class = np.zeros(y.max() + 1)
    of_class[y] = weights
    return bool((of_class[y] == weights).all())


def _standardise(importances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first line scored against the null lines below it, and each of those against the other null lines."""
    null, b = importances[1:], len(importances) - 1
    offsets, variance = null - null.mean(axis=0), null.var(axis=0, ddof=1)
    floor = _LEAST_SPREAD**2 * (np.median(variance[variance > 0]) if variance.any() else 1.0)
    without = ((b - 1) * variance - offsets**2 * b / (b - 1)) / (b - 2)
    return (
        (importances[0] - null.mean(axis=0)) / np.sqrt(np.maximum(variance, floor)),
        offsets * b / (b - 1) / np.sqrt(np.maximum(without, floor)),
    )
