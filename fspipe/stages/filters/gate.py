"""The gate that keeps noise from the stages after it."""

from dataclasses import replace
from numbers import Integral

import numpy as np

from fspipe.core.context import Context
from fspipe.data.table import Table
from fspipe.data.target import TASKS
from fspipe.runtime.errors import counted
from fspipe.runtime.params import Fraction, Natural, Positive
from fspipe.runtime.ties import at_least, best_first
from fspipe.stages.base import Stage
from fspipe.stages.catalog import register
from fspipe.stages.effort import pass_seconds
from fspipe.stages.filters.dependence import is_plain, obstacle
from fspipe.stages.filters.gate_tests import EventTests, GateTests, gate_tests
from fspipe.stages.selection import Selection

_MOST_FITTED = 100  # of the features that have passed, this many of the strongest are fitted
_MOST_FITS = 10


@register("gate")
class Gate(Stage):
    """Passes the features that tests can tell from noise, alone or beside those that have passed.

    First each feature gets the test of ``anova``, under Benjamini and Hochberg's thresholds, which loosen as
    fewer features are left in doubt (Benjamini, Krieger and Yekutieli 2006). The rest are then tested against
    the residuals of a linear model of those that passed, until no more pass, so that a dominant feature hides
    none. Those tests have half of max_fdr, since noise that fits the residuals is sure to be selected later. A
    number that others nearly determine is also tested by what they leave of it, which finds a pair that matters
    only through its difference.

    The tests allow for levels, rare values, heavy tails, weights, groups and keep, and with time they compare
    blocks of rows. They do not see an effect that has no linear part. The fact expected_false estimates, from the
    thresholds that were reached, how many of the features that passed are unrelated to the target. Later stages
    can only lower that number.

    Parameters
    ----------
    max_fdr
        The share of the passing features that may be noise. A feature that would be the only one to pass is held
        to half of it, which is then about the chance that anything passes when all are noise.
    max_false
        However many pass, the thresholds stop loosening where they would let in this many noise features.
    min_k
        If fewer pass, the nearest to passing make up this number, and a note says so. A chain raises it to the
        k or min_k of its last stage.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(300, 50))
    >>> Gate().fit(X, 50 * X[:, 0] + X[:, 1] + rng.normal(size=300)).get_support(indices=True).tolist()
    [0, 1]
    """

    tasks = TASKS
    suits = "Keeping noise from a search or a penalised model, where effects are roughly linear."
    complexity = "a few rounds of rows x features, with one linear fit in each"
    passes = 20

    max_fdr: Fraction = 0.1
    max_false: Positive = 2.0
    min_k: Natural = 0

    def ahead_of(self, last: Stage) -> Stage:
        """This gate, passing as many features as the chain's last stage is asked for."""
        asked = [getattr(last, name, None) for name in ("k", "min_k")]
        wanted = max((int(count) for count in asked if isinstance(count, Integral)), default=0)
        return replace(self, min_k=wanted) if wanted > self.min_k else self

    def noise_effort(self, table: Table, run: Context) -> float | None:
        return None if self.min_k else pass_seconds(table) * (1 if is_plain(table) else 3)

    def select(self, table: Table, run: Context) -> Selection:
        units, tests = table.units, gate_tests(table, run, self.max_fdr)
        queue = self._test(tests, max(units.count, table.family or 0))
        order, n_passed = np.append(queue.passed, queue.waiting), len(queue.passed)
        priority = np.empty(units.count)
        priority[order] = np.arange(units.count, 0, -1)
        n_kept = min(max(n_passed, self.min_k), units.count)

        def reason(feature: int) -> str:
            unit = units.of_feature[feature]
            tested = [f"{p[unit]:.2g} {how}" for how, p in queue.p_values.items()]
            return f"no linear effect stands out from noise: its p-value is {' and '.join(tested)}"

        kept = units.mask(order[:n_kept])
        if run.subset_only:
            return Selection(kept)
        doubt = obstacle(table)
        expected_false = None if doubt else queue.expected_false
        notes = [_summary(n_passed, n_kept, units.count, expected_false)]
        notes += [f"Noise may have passed too, at a rate that cannot be said: {doubt}."] if doubt else []
        facts = {"passed": n_passed, "expected_false": expected_false}
        return Selection(kept, reason, priority=units.spread(priority), facts=facts, notes=notes)

    def _test(self, tests: GateTests | EventTests, family: int) -> "_Queue":
        p, strength = tests.alone()
        queue = _Queue(best_first(strength), family, self.max_false)
        while queue.admit("alone", p, self.max_fdr):
            pass
        for _ in range(_MOST_FITS if len(queue.passed) and len(queue.waiting) else 0):
            if not queue.admit(
                "beside those that passed", tests.beside(queue.passed[:_MOST_FITTED]), self.max_fdr / 2
            ):
                break
        return queue


class _Queue:
    """Units that have passed and units that wait, each best first. Each kind of test counts its own passes."""

    def __init__(self, waiting: np.ndarray, family: int, max_false: float) -> None:
        self.passed, self.waiting, self.family, self.max_false = waiting[:0], waiting, family, max_false
        self.p_values: dict[str, np.ndarray] = {}  # the latest of each kind
        self._counts: dict[str, int] = {}
        self._levels: dict[str, float] = {}  # the p-value at which one more unit would have passed

    def admit(self, kind: str, p: np.ndarray, rate: float) -> bool:
        """Pass waiting units by the step-up rule at this false-discovery rate. Says whether more might follow."""
        waiting, before = self.waiting[best_first(-p[self.waiting])], self._counts.get(kind, 0)
        in_doubt = self.family - len(self.passed) * (1 - rate)
        levels = np.minimum(rate * (before + 1 + np.arange(len(waiting) + 1)), self.max_false) / in_doubt
        levels = np.minimum(levels, rate)
        if not len(self.passed):
            levels[0] /= 2  # where all is noise, nearly every pass is a lone one
        count = int(np.flatnonzero(at_least(-p[waiting], -levels[:-1])).max(initial=-1)) + 1
        self.passed, self.waiting = np.append(self.passed, waiting[:count]), waiting[count:]
        self.p_values[kind], self._counts[kind], self._levels[kind] = p, before + count, levels[count]
        return count > 0 and len(self.waiting) > 0

    @property
    def expected_false(self) -> float:
        """Were all that failed noise, how many more noise features would have passed at these thresholds."""
        chance = min(sum(self._levels.values()), 0.5)
        return float(min((self.family - len(self.passed) + 1) * chance / (1 - chance), len(self.passed)))


def _summary(n_passed: int, n_kept: int, n_units: int, expected_false: float | None) -> str:
    text = f"{n_passed:,} of {counted(n_units, 'feature')} stood out from noise in tests of linear effects"
    if n_passed and expected_false is not None:
        text += f"; about {expected_false:.1f} of those are expected to be false"
    if n_kept > n_passed:
        return (
            f"{text}. To make up the {n_kept:,} asked for, {n_kept - n_passed:,} that did not also went on."
        )
    return f"{text}."
