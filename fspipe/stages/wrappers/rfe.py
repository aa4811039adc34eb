"""Recursive feature elimination."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from fspipe.core.context import Context
from fspipe.core.splits import Split
from fspipe.data.table import Table
from fspipe.runtime.params import Count
from fspipe.search.archive import Archive
from fspipe.search.space import Space, Subset
from fspipe.stages.catalog import register
from fspipe.stages.importance import Importance, ImportanceName
from fspipe.stages.selection import Selection
from fspipe.stages.wrappers.base import Trial
from fspipe.stages.wrappers.elimination import Eliminator
from fspipe.stages.wrappers.subsets import SubsetStage, constant_target, records, too_dear

_ONE_BY_ONE, _HALVES_ABOVE = 200, 40


@register("rfe")
class RFE(SubsetStage):
    """Fit the model, drop the features with the smallest coefficients or importances, and fit again.

    From Guyon, Weston, Barnhill and Vapnik (2002), "Gene selection for cancer classification using support
    vector machines". Unless k is a count, the whole elimination is also repeated in each inner fold to score
    each size. A feature's score is the number of fits that it outlasted; a feature group is as important as its
    best member. While the subset is above max_cost, features that cost something go first.

    Parameters
    ----------
    step
        How many features go after each fit: a count, or a share of those that entered, though with k: auto no more
        than a third of those left, so that small sizes are scored too. auto drops a tenth of those left until
        200 remain, and then one at a time; with permutation or shap, which cost more, it drops half until about 40
        remain, and then a fifth.
    importance
        auto, gain, permutation or shap, as in from_model. With a tree model gain is several times as fast as auto,
        but favours features with many values. With permutation, an inner fold fits on two thirds of its training
        rows and ranks on the rest, so inner scores are those of a model with fewer rows.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> RFE(k=3).fit(*load_wine(return_X_y=True, as_frame=True)).get_feature_names_out().tolist()
    ['flavanoids', 'color_intensity', 'proline']
    """

    suits = "Any model on hundreds to thousands of features, where a subset search is too slow."
    complexity = "features / step fits, and as many in each fold unless k is a count"

    step: Count | Annotated[float, Field(gt=0, lt=1)] | Literal["auto"] = "auto"
    importance: ImportanceName = "auto"

    def check(self, table: Table, run: Context) -> None:
        super().check(table, run)
        Importance.of(run.model_for(self.model, table), self.importance, table).check(table)

    def select(self, table: Table, run: Context) -> Selection:
        nothing = constant_target(table)
        if nothing:
            return nothing
        space, everything = self.space(table), np.arange(table.n_rows)
        trial = self.trial(table, run) if self.chooses_size else None
        model, notes = (trial.model, trial.notes) if trial else self.tuned_model(table, run)
        measure = Importance.of(model, self.importance, table, self.engine)
        whole = Eliminator(table, measure, (everything, everything[:0]), run)
        sizes, tables, score = self._schedule(space, measure), {}, None
        with run.progress.task(self.title, len(sizes) * (1 + self.n_folds * self.chooses_size)) as advance:
            history = self._eliminate(whole, sizes, space, advance)
            subset = history[-1][0]
            if trial:
                archive = Archive(space)
                folds = run.map(partial(self._curve, whole, trial, sizes, space, advance), trial.splits)
                archive.add([units for units, _ in history], np.column_stack(folds))
                subset, score, *_ = self.choose(archive.path, space, trial.metric)
                tables = records(archive, table) if run.final else {}
        outlasted = np.zeros(space.n, dtype=int)
        for number, (units, _) in enumerate(history):
            outlasted[list(units)] = number

        def reason(feature: int) -> str:
            unit = int(table.units.of_feature[feature])
            units, importance = history[int(outlasted[unit])]
            return _reason(unit, units, importance, space)

        return Selection(
            table.units.mask(subset),
            reason,
            table.units.spread(outlasted.astype(float), len(history)),
            tables=tables,
            facts=whole.facts()
            | {"importance": measure.name, "evaluations": len(history), "inner_score": score},
            notes=notes + self.shortfall(subset, table),
        )

    def _eliminate(
        self, whole: Eliminator, sizes: list[int], space: Space, advance: Callable[[int], None]
    ) -> list[tuple[Subset, np.ndarray]]:
        """Each subset fitted and its units' importances, until k is met if it is a count."""
        history = []
        numbers = np.arange(space.n).astype(object)  # shared by all subsets, which saves most of their memory
        for found in whole.rounds(sizes, space):
            advance(1)
            subset = tuple(numbers[found.units].tolist())
            history.append((subset, found.importance))
            if not self.chooses_size and len(subset) <= space.high and space.affords(subset):
                break
        return history

    def _schedule(self, space: Space, measure: Importance) -> list[int]:
        """The sizes to fit, from all units down to none, stopping at the limits on the way."""
        sizes = [space.n]
        while sizes[-1]:
            left = sizes[-1]
            if isinstance(self.step, str) and measure.name == "gain":
                step = max(1, min(left // 10, left - _ONE_BY_ONE))
            elif isinstance(self.step, str):
                step = max(1, left // 5, min(left // 2, left - _HALVES_ABOVE))
            else:
                step = int(self.step) if self.step >= 1 else max(1, int(self.step * space.n))
                if self.k == "auto":
                    step = min(step, max(1, left // 3))
            floor = max(stop for stop in (space.high, space.low, 1, 0) if stop < left)
            if left <= space.low:  # only to meet max_cost, or for the score of no features
                step = left if space.max_cost is None else 1
            sizes.append(max(left - step, floor if left > space.low else 0))
        return sizes

    def _curve(
        self,
        whole: Eliminator,
        trial: Trial,
        sizes: list[int],
        space: Space,
        advance: Callable[[int], None],
        split: Split,
    ) -> list[float]:
        """One fold's held-out score at each size."""
        test, scores = whole.table.take_rows(split[1]), []
        for found in replace(whole, split=split, run=replace(whole.run, n_jobs=1)).rounds(sizes, space):
            scores.append(trial.metric.score(test, found.predict_test())[0])
            advance(1)
        return scores


def _reason(unit: int, units: Subset, importance: np.ndarray, space: Space) -> str:
    """Why a unit went, from the last fit that had it."""
    too_costly = too_dear(space, (unit,))
    if too_costly:
        return too_costly
    if len(units) == 1:
        return "it was the last feature left, and did not clearly beat using none"
    own = importance[units.index(unit)]
    place = f"{np.count_nonzero(importance >= own):,} of the {len(units):,} features left"
    over = "" if space.affords(units) else f", which cost {space.cost(units):g}, above max_cost"
    return f"its importance of {own:.4g} ranked {place}{over}"
