"""Classical stepwise regression."""

from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from fspipe.core.context import Context
from fspipe.core.splits import make_splits
from fspipe.data.table import Table
from fspipe.runtime.errors import UserError, counted
from fspipe.runtime.params import Fraction
from fspipe.runtime.ties import best_first
from fspipe.scorers.engines import make_scorer
from fspipe.search.archive import Archive
from fspipe.search.driver import Driver
from fspipe.search.protocol import Batch, Search
from fspipe.search.sequential import cheaper
from fspipe.search.space import Space, Subset, difference, toggled
from fspipe.stages.catalog import register
from fspipe.stages.selection import Selection
from fspipe.stages.wrappers.base import engine_facts
from fspipe.stages.wrappers.search_reasons import Overlaps
from fspipe.stages.wrappers.stepwise_tests import Evidence
from fspipe.stages.wrappers.subsets import LimitedStage, constant_target, records, too_dear, unit_name

_MODELS = {
    "classification": {"name": "logistic", "C": np.inf},
    "regression": {"name": "linear"},
    "survival": {"name": "cox", "alpha": 0.0},
    "count": {"name": "poisson", "alpha": 0.0},
}


@dataclass
class Walk:
    """The state of one stepwise search."""

    space: Space
    evidence: Evidence
    current: Subset
    seen: set[Subset] = field(default_factory=set)
    steps: list[tuple[int, Subset]] = field(default_factory=list)  # the unit that moved, and the result
    figures: dict[int, float] = field(default_factory=dict)  # of each unit's latest test

    def step(self, options: list[Subset], level: float, forced: bool) -> Generator[Batch, np.ndarray, bool]:
        """Move to the best of these additions or removals, if its figure passes ``level``."""
        self.seen.add(self.current)
        options = [option for option in options if option not in self.seen]  # so it cannot cycle
        if not options:
            return False
        adding, units = len(options[0]) > len(self.current), [difference(o, self.current) for o in options]
        here = yield Batch([self.current])
        if adding and not forced and self.evidence.leaves_nothing(here[0]):
            scores = here.repeat(len(options))  # fits of separated classes are slow, and could gain nothing
        else:
            scores = yield Batch(options, self.current)
        spare = self.evidence.spare(self.current) - np.where(adding, self.evidence.df[units], 0)
        small, large = (here, scores) if adding else (scores, here)
        gain, figure = self.evidence.weigh(small, large, units, spare)
        self.figures.update(zip(units, figure.tolist(), strict=True))
        sign = 1 if adding else -1
        order = best_first(sign * gain)  # decides where p-values underflow to 0
        at = order[best_first(-sign * figure[order])[0]]
        if not forced and adding != (figure[at] <= level and gain[at] > 0):
            return False
        self.current = options[at]
        self.steps.append((units[at], self.current))
        return True


@register("stepwise")
class Stepwise(LimitedStage):
    """Add and remove features of an unpenalised linear, logistic, Cox or Poisson model by a test, or by AIC or BIC.

    The test is the partial F test in regression, and otherwise the likelihood-ratio test, of a feature's columns
    together. For counts the deviance is divided by the dispersion.
    After each addition, direction: both removes what no longer earns its place (Efroymson 1960), and it never
    returns to a subset. Weights, groups and time lower the number of rows that the tests count. The p-values
    steer the search and are not evidence, since the features were chosen to make them small.

    Parameters
    ----------
    direction
        both and forward start from no features; backward starts from all, so it needs more rows than columns.
    criterion
        p_value, aic or bic.
    p_enter, p_remove
        With criterion: p_value, a feature enters at or below p_enter, and leaves above p_remove.

    Attributes
    ----------
    tables_
        ``steps``: each addition and removal in turn. ``path``: the best subset of each size.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> Stepwise(criterion="bic").fit(X, y).get_feature_names_out().tolist()
    ['sex', 'bmi', 'bp', 's1', 's2', 's5']
    """

    tasks = tuple(_MODELS)
    suits = "Reproducing a textbook or SAS, SPSS or R style regression analysis."
    complexity = "features x steps fits, with no folds"
    passes = 100

    direction: Literal["both", "forward", "backward"] = "both"
    criterion: Literal["p_value", "aic", "bic"] = "p_value"
    p_enter: Fraction = 0.05
    p_remove: Fraction = 0.1

    def check(self, table: Table, run: Context) -> None:
        super().check(table, run)
        if self.direction == "both" and self.criterion == "p_value" and self.p_enter > self.p_remove:
            raise UserError(
                f"p_enter, {self.p_enter:g}, is above p_remove, {self.p_remove:g}, so a feature could leave as soon "
                "as it entered. Raise p_remove."
            )

    def select(self, table: Table, run: Context) -> Selection:
        nothing = constant_target(table)
        if nothing:
            return nothing
        space, evidence = self.space(table), Evidence.of(table, self.criterion)
        walk = Walk(space, evidence, tuple(range(space.n)) if self.direction == "backward" else ())
        notes = []
        if walk.current and evidence.spare(walk.current) < 1:
            walk.current = ()
            notes.append(
                "There are too few rows to test a model of all features, so it went both ways from none."
            )
        metric = run.metric_for("r2" if evidence.least_squares else table.task.loss_metric, table)
        model = run.model_for(_MODELS[table.task.name], table)
        scorer = make_scorer(table, model, metric, make_splits(table, 0, 0), run)
        archive = Archive(space)
        with run.progress.task(self.title, None) as advance:
            Driver(archive, scorer.score, chunk=256, advance=advance).run(self._search(walk))
        kept = table.units.mask(walk.current)
        if evidence.n < table.n_rows - 0.5 and not table.task.weights_have_a_unit:
            notes.append(f"Given the weights, groups or time, tests count the rows as {evidence.n:,.0f}.")
        notes += self.shortfall(walk.current, table)
        if not run.final:
            return Selection(kept, notes=notes)
        score = archive.scores[walk.current]
        facts = engine_facts(scorer) | {"evaluations": archive.evaluations, "inner_score": score}
        tables = records(archive, table) | {"steps": _steps(walk, archive, table)}
        overlaps = Overlaps(table, kept)

        def reason(feature: int) -> str:
            return self._reason(walk, int(table.units.of_feature[feature])) + overlaps.clause(feature)

        return Selection(kept, reason, tables=tables, facts=facts, notes=notes)

    def _levels(self) -> tuple[float, float]:
        return (self.p_enter, self.p_remove) if self.criterion == "p_value" else (0.0, 0.0)

    def _search(self, walk: Walk) -> Search:
        space, (enter, remove), adds = walk.space, self._levels(), not walk.current
        yield Batch([walk.current])
        while True:
            size = len(walk.current)
            over = size > space.high or not space.affords(walk.current)
            removes = self.direction != "forward" and (over or size > space.low)
            if removes and (yield from walk.step(cheaper(space, walk.current), remove, over)):
                continue
            room = adds and size < space.high
            if not (room and (yield from walk.step(space.additions(walk.current), enter, size < space.low))):
                return

    def _reason(self, walk: Walk, unit: int) -> str:
        if not walk.evidence.df[unit]:
            return "it has 0 degrees of freedom, as it does not vary or is free text"
        if not walk.space.affords(toggled(walk.current, unit)):
            return too_dear(walk.space, toggled(walk.current, unit))
        if unit not in walk.figures:
            return f"it leaves no room in max_cost for {counted(walk.space.low, 'feature')}"
        figure, left = walk.figures[unit], any(unit == moved for moved, _ in walk.steps)
        if self.criterion == "p_value":
            tested = f"its p-value in its last test was {figure:.3g}"
        else:
            verb = "raises" if figure >= 0 else "lowers"
            tested = f"it {verb} {self.criterion.upper()} by {abs(figure):.3g}"
        if figure > self._levels()[0]:
            tested += f", above {self._levels()[0]:g}" if self.criterion == "p_value" else ""
            return f"it was removed; {tested}" if left else tested
        if len(walk.current) == walk.space.high:
            return f"{tested}, but there is room for only {counted(walk.space.high, 'feature')}"
        return f"{tested}, but it had to go for the limits, or would lead back to an earlier subset"


def _steps(walk: Walk, archive: Archive, table: Table) -> list[dict[str, Any]]:
    return [
        {
            "step": number,
            "action": "add" if unit in subset else "remove",
            "feature": unit_name(table, unit),
            "size": len(subset),
            "inner_score": archive.scores[subset],
        }
        for number, (unit, subset) in enumerate(walk.steps, 1)
    ]
