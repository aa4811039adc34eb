"""Selection for boosted trees: small boosters rank the features, and their held-out loss decides."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from fspipe.core.context import Context
from fspipe.core.folds import FoldsSpec
from fspipe.core.splits import Split, make_splits, subsample
from fspipe.data.event_targets import Counts, Survival
from fspipe.data.table import Table
from fspipe.data.target import TASKS
from fspipe.metrics.metric import Metric
from fspipe.metrics.resolve import MetricSpec
from fspipe.runtime.errors import UserError, counted
from fspipe.runtime.params import Count, NonNegative
from fspipe.runtime.ties import TIE, best_first
from fspipe.search.archive import Archive
from fspipe.search.space import Space, Subset, toggled
from fspipe.stages.catalog import register
from fspipe.stages.effort import booster_seconds
from fspipe.stages.filters.gate import Gate
from fspipe.stages.ranking import surplus_note
from fspipe.stages.score_tests import as_rates
from fspipe.stages.selection import Selection
from fspipe.stages.wrappers.small_boosters import SmallBoosters, SubsetFit, import_lightgbm
from fspipe.stages.wrappers.subsets import LimitedStage, constant_target, records, too_dear

_MANY, _FEW = 48, 12  # above the first, half of the features go at a time; from the second, one
_MOST_CLASSES = 5  # with more, trying each absence would take too long
_ROUNDS, _FEWEST_ROUNDS, _ROWS = 30, 10, 30_000
_FOLDS, _HELD_OUT_ROWS = 3, 2000
_LEAST_SIGNAL = 2.0  # a z statistic
_LEAST_CHARGE = 1.0  # of log-likelihood, for a feature
_TOLERATED, _TOLERATED_OF_REST = 0.003, 0.05  # of the fall in loss, and of the loss that remains
_MAX_FDR, _MAX_FALSE = 0.05, 0.5  # for each of the gate's two kinds of test
_LAST_FITS = 8  # the last steps take as long as this many full-sized boosters
_FIRST_FIT_SHARE = 0.15  # of a whole selection's time


@dataclass(frozen=True)
class Elimination:
    """A fitted subset, and the order in which its units leave."""

    fit: SubsetFit
    order: list[int]  # best first; the next subset is the first of them
    gains: np.ndarray | None = None  # held-out gains in that order; None if refitting chose the last


_HAZARD = Counts(has_exposure=True)


@register("boosted")
class Boosted(LimitedStage):
    """Backward elimination by small LightGBM boosters, judged on held-out rows.

    The table is binned once. In each inner fold a small booster is fitted, and the features with the least gain
    on the held-out rows go: half at a time, then a quarter. Unlike the usual gain, that does not favour features
    with many values. From 12 features down, each is left out in turn, and the one goes that the refitted boosters
    miss least; with more than five classes, gain still decides. This orders all the features, and the subset of size
    k is the first k of them. A feature's score is its place in that order, negated.

    With k: auto, if boosters on all the features predict held-out rows better than chance, the size with the best
    held-out likelihood is found, after charging each feature for the number of candidates that it was picked from, as
    the extended BIC does. The smallest subset within tolerance of that one is chosen.

    On few rows, boosters cannot tell a loss of that tolerance from luck, and miss weak features that a test can find.
    The next features in order are then added if they pass gate with max_fdr 0.05 and max_false 0.5: the fewer the
    rows, the more of them, and all that pass if the boosters chose none.

    A categorical of more than 16 levels, or of few rows a level, is given as its cross-fitted mean target, so it
    shows its own effect but not a pure interaction. The run's model plays no part.

    Parameters
    ----------
    k
        A count; auto; or best, which is auto with a tolerance of 0.
    tolerance
        The most held-out score that k: auto may give up, in the metric's units. By default it gives up 0.3% of
        the fall in loss that the features bring, and at most 5% of the loss that remains.
    metric
        What tolerance and the inner scores are measured in. By default the run's.
    folds
        Inner folds, as for forward. By default three, of which only as many are used as hold out 2,000 rows, or
        fewer rows for many classes.
    rounds
        The most boosting rounds; the held-out loss may choose fewer. By default 30, or down to 10 for many
        classes, each of which has its own trees.
    max_rows
        Select on a seeded subsample of about this many rows, taking whole groups and times. By default 30,000,
        or fewer for many classes.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> X, y = make_friedman1(1000, 30, random_state=0)
    >>> Boosted().fit(X, y).get_feature_names_out().tolist()
    ['x0', 'x1', 'x2', 'x3', 'x4']
    """

    tasks = TASKS
    suits = "A small subset for LightGBM, XGBoost, CatBoost or another tree model, with noise kept out."
    complexity = "folds x rounds x rows x (4 x features + 300)"

    k: Count | Literal["auto", "best"] = "auto"
    tolerance: NonNegative | None = None
    metric: MetricSpec | None = None
    folds: FoldsSpec = None
    rounds: Count | None = None

    def sizes(self, n: int) -> tuple[int, int]:
        return super().sizes(n) if isinstance(self.k, str) else (min(int(self.k), n),) * 2

    def check(self, table: Table, run: Context) -> None:
        super().check(table, run)
        if not isinstance(self.k, str) and not self.min_k <= self.k <= (self.max_k or self.k):
            raise UserError(f"k is {self.k}, which is outside min_k and max_k. Change one of them.")
        import_lightgbm()
        self._metric(self.prepared(table), run)

    def prepared(self, table: Table) -> Table:
        """Boosters have no Cox objective, but its likelihood is that of events counted over a baseline hazard."""
        return as_rates(table, _HAZARD) if isinstance(table.task, Survival) else table

    def _metric(self, table: Table, run: Context) -> Metric:
        return run.metric_for(self.metric or ("auto" if table.task is _HAZARD else None), table)

    def sample(self, table: Table, run: Context) -> Table:
        most = self._most_rows(table)
        if table.n_rows <= most:
            return table
        return table.take_rows(subsample(table, most, run.rng("max_rows")))

    def _most_rows(self, table: Table) -> int:
        return self.max_rows or round(_ROWS / math.sqrt(table.task.n_outputs))

    def effort(self, table: Table, run: Context) -> float:
        """The last steps cost the same, however many features there were."""
        rows = table.take_rows(np.arange(min(table.n_rows, self._most_rows(table))))
        return (
            (_LAST_FITS * booster_seconds(rows, _FEW) + booster_seconds(rows)) * self._rounds(table) / _ROUNDS
        )

    def noise_effort(self, table: Table, run: Context) -> float | None:
        return _FIRST_FIT_SHARE * self.effort(table, run) if isinstance(self.k, str) else None

    def _rounds(self, table: Table) -> int:
        return self.rounds or max(_FEWEST_ROUNDS, round(_ROUNDS / math.sqrt(table.task.n_outputs)))

    def select(self, table: Table, run: Context) -> Selection:
        nothing = constant_target(table)
        if nothing:
            return nothing
        space, metric = self.space(table), self._metric(table, run)
        splits, notes = self._splits(table, run)
        boosters = SmallBoosters(table, splits, self._rounds(table), run)
        candidates = tuple(unit for unit in range(space.n) if space.affords((unit,)))
        empty, everything = boosters.fit(()), boosters.fit(candidates)
        signal = boosters.signal(everything, empty)
        is_noise = isinstance(self.k, str) and signal < _LEAST_SIGNAL

        path = [Elimination(empty, [])]  # smallest first
        refits = not is_noise and table.task.n_classes <= _MOST_CLASSES
        n_steps = 1 if is_noise else min(space.n, _FEW + math.ceil(math.log2(space.n)))
        with run.progress.task(self.title, n_steps) as advance:
            for step in _eliminate(boosters, everything, refits):
                path.insert(1, step)
                advance(1)
                if is_noise:
                    break
        fits = [step.fit for step in path]
        scores = boosters.scores(fits, metric)
        order = list(dict.fromkeys([*(unit for step in path for unit in step.order), *range(space.n)]))
        proven, likely = (0, space.n) if is_noise else self._sizes(boosters, fits, scores.mean(axis=1))
        unproven = _associated(order[proven:], table, run)[: likely - proven] if likely > proven else []
        order = list(dict.fromkeys([*order[:proven], *unproven, *order]))
        size = proven + len(unproven)
        subset = _affordable(order, size, space)
        added = len(set(subset) & set(unproven))
        if isinstance(self.k, str) and added:
            notes.append(
                f"The rows are too few for boosters to judge weak features, so {added:,} that stood out from noise "
                "in tests of linear effects also stayed."
            )
        priority = table.units.spread(-1.0 - np.argsort(sorted(order, key=lambda u: u not in subset)), 0.0)

        archive = Archive(space)
        archive.add([fit.subset for fit in fits], scores)
        facts = {"signal": signal, "inner_metric": metric.name, "inner_score": archive.scores.get(subset)}
        return Selection(
            table.units.mask(subset),
            _reasons(table, path, subset, space, is_noise),
            scores=priority,
            priority=priority,
            tables=records(archive, table),
            facts=facts,
            notes=[*notes, *self.shortfall(subset, table), *surplus_note(self.k, table)],
        )

    def _splits(self, table: Table, run: Context) -> tuple[list[Split], list[str]]:
        try:
            if self.folds is not None:
                return make_splits(table, self.folds, run.seed), []
            wanted = _HELD_OUT_ROWS / math.sqrt(table.task.n_outputs)
            return make_splits(table, _FOLDS, run.seed)[-math.ceil(_FOLDS * wanted / table.n_rows) :], []
        except UserError as error:
            if isinstance(self.folds, list | tuple):
                raise
            note = f"Features were judged by the training score, which favours keeping them. {error}"
            return make_splits(table, 0, run.seed), [note]

    def _sizes(self, boosters: SmallBoosters, fits: list[SubsetFit], scores: np.ndarray) -> tuple[int, int]:
        """How many units prove their worth, and how many probably would in more rows. ``fits`` run from none to all."""
        sizes, losses = [len(fit.subset) for fit in fits], np.array([fit.loss for fit in fits])
        # The luckiest of many noise features gains about the log of their number, held out or not.
        place = np.arange(1, sizes[-1] + 1)
        charges = np.maximum(np.log(place[::-1] / place), _LEAST_CHARGE)
        evidence = np.cumsum([0, *map(boosters.evidence, fits[1:], fits)])
        best = best_first(evidence - np.append(0, charges.cumsum())[sizes])[0]
        if not best:
            return 0, sizes[-1]
        tolerance = 0.0 if self.k == "best" else self.tolerance
        if tolerance is None:
            share = _TOLERATED
            allowed = min(share * (losses[0] - losses[best]), _TOLERATED_OF_REST * losses[best])
            enough = losses <= losses[best] + allowed
        else:
            share = tolerance / max(scores[best] - scores[0], TIE)
            enough = scores >= scores[best] - tolerance
        proven = sizes[np.append(enough[:best], True).argmax()]
        # Suppose that the j-th feature brings 1 / j of what the first does. Then this many times as many features
        # exceed the tolerance as exceed the charge.
        ratio = charges[max(proven - 1, 0)] / max(share * evidence[best], TIE)
        return proven, max(proven, int(proven * ratio))


def _associated(units: list[int], table: Table, run: Context) -> list[int]:
    """Those of the units that tests can tell from noise, given ``keep``."""
    gate = Gate(max_fdr=_MAX_FDR, max_false=_MAX_FALSE)
    passed = gate.apply(table, replace(run, final=False, subset_only=True)).kept
    return np.compress(table.units.reduce(passed, np.logical_or)[units], units).tolist()


def _eliminate(boosters: SmallBoosters, fit: SubsetFit, refits: bool) -> Iterator[Elimination]:
    """Ever smaller subsets, from that of ``fit`` down to one unit."""
    while fit.subset:
        gains, size = boosters.gains(fit), len(fit.subset)
        ranked = best_first(gains)
        order = [fit.subset[at] for at in ranked]
        if refits and size <= _FEW:
            noise = -2 * gains[np.isfinite(gains)].min(initial=0.0)  # negative gains show its size
            doubtful = {unit for unit, gain in zip(fit.subset, gains, strict=True) if gain <= noise}
            yield from _eliminate_by_loss(boosters, fit, order, doubtful)
            return
        yield Elimination(fit, order, gains[ranked])
        if size > _MANY:
            fewer = min(size // 2, max(int((gains > 0).sum()), _MANY))
        else:
            fewer = max(size * 3 // 4, min(_FEW, size - 1))
        fit = boosters.fit(tuple(sorted(order[:fewer])))


def _eliminate_by_loss(
    boosters: SmallBoosters, fit: SubsetFit, order: list[int], doubtful: set[int]
) -> Iterator[Elimination]:
    """Drop the unit whose absence raises the loss least, or the first found whose absence lowers it.

    An absence seldom costs less once other units have gone, so it is tried again only if its last cost is least.
    The ``doubtful`` go first: beside noise, boosters find an interaction only by luck, and their loss is erratic.
    """
    costs = dict.fromkeys(order[::-1], 0.0)
    while costs:
        weaker = [unit for unit in costs if unit in doubtful] or list(costs)
        unit, tried = min(weaker, key=costs.__getitem__), dict[int, SubsetFit]()
        while unit not in tried:
            tried[unit] = boosters.fit(toggled(fit.subset, unit))
            costs[unit] = tried[unit].loss - fit.loss
            unit = min(weaker, key=costs.__getitem__)
        del costs[unit]
        yield Elimination(fit, [*costs, unit])
        fit = tried[unit]


def _affordable(order: list[int], size: int, space: Space) -> Subset:
    """The first ``size`` units, or as near as the limits on size and cost allow."""
    subset: Subset = ()
    for place, unit in enumerate(order):
        if len(subset) >= (space.high if place < size else space.low):
            break
        if space.can_complete(toggled(subset, unit)):
            subset = toggled(subset, unit)
    return subset


def _reasons(
    table: Table, path: list[Elimination], subset: Subset, space: Space, is_noise: bool
) -> Callable[[int], str]:
    """Why a feature was dropped. The function holds on to no boosters."""
    losses, steps = [step.fit.loss for step in path], [(step.order, step.gains) for step in path]
    first_step = {unit: at for at in reversed(range(len(path))) for unit in path[at].order}
    baseline = "those in keep" if table.schema.keep.any() else "chance"

    def reason(feature: int) -> str:
        unit = int(table.units.of_feature[feature])
        if not space.affords(toggled(subset, unit)):
            return too_dear(space, toggled(subset, unit))
        if is_noise:
            return f"boosters on all the features predicted held-out rows no better than {baseline}"
        at = first_step[unit]
        order, gains = steps[at]
        left = f"the {counted(len(order), 'feature')} left"
        if gains is not None:
            place = order.index(unit)
            if gains[place] == -np.inf:
                return f"among {left}, no tree split on it"
            return f"its gain on held-out rows ranked {place + 1:,} of {left}"
        if losses[at - 1] <= losses[at]:
            return f"of {left}, it could go at no cost in held-out loss"
        why = (
            f"only {space.high:,} may stay"
            if len(subset) == space.high
            else "that is too little to earn a place"
        )
        fall = 1 - losses[at] / losses[at - 1]
        return f"it was the weakest of {left}, and lowered the held-out loss by {fall:.2%}; {why}"

    return reason
