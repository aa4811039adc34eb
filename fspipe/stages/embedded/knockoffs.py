"""Selection with a controlled false discovery rate, by racing each feature against a decoy."""

import math
from typing import Literal

import numpy as np

from fspipe.core.context import Context
from fspipe.data.table import Table
from fspipe.data.target import Regression
from fspipe.models.penalty_path import EXACT, PenaltyPath, Problem
from fspipe.runtime.errors import UserError, counted, listing
from fspipe.runtime.memory import require_memory
from fspipe.runtime.params import Fraction
from fspipe.stages.base import Stage
from fspipe.stages.catalog import register
from fspipe.stages.embedded.knockoff_copies import Copies, fixed_copies, gaussian_copies
from fspipe.stages.embedded.penalty_choice import pass_count
from fspipe.stages.selection import Selection


@register("knockoffs")
class Knockoffs(Stage):
    """The knockoff+ filter (Barber and Candes 2015; Candes, Fan, Janson and Lv 2018).

    Each feature gets a knockoff: a column with the same correlations that adds nothing about the target. A
    lasso is fitted to both, and a feature's score is the size of its coefficients less that of its
    knockoff's. Noise scores are as likely negative as positive, so the negative ones count the false among
    the positive. Features stay down to the lowest score at which that estimate is within ``fdr``. It takes
    at least 1 / fdr discoveries to show this, so with fewer real features usually none stay.

    The fixed construction controls the rate exactly if the target is linear in the features with normal
    errors of one variance, or, for any target, if the features are jointly normal (Huang and Janson 2020).
    No rate is stated for classes with features that are clearly not normal, or after a stage that used the
    target. Groups, time and weights are refused.

    Parameters
    ----------
    fdr
        The expected share of the selected features that may be false.
    construction
        fixed needs more than twice as many rows as encoded columns. gaussian draws from a normal law with
        an estimated covariance; it takes wide data, but is approximate, so no rate is stated.

    Attributes
    ----------
    facts_
        ``fdr``: the rate that is guaranteed, or None. ``threshold``: the score needed. ``construction``: as used.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(300, 40))
    >>> stage = Knockoffs(fdr=0.2).fit(X, X[:, :8].sum(axis=1) + rng.normal(size=300))
    >>> bool(stage.get_support()[:8].all()), stage.facts_["fdr"]
    (True, 0.2)
    """

    kind = "embedded"
    suits = "Finding ten or more real effects in independent rows, with a stated false discovery rate."
    complexity = "rows x features x min(rows, features)"
    passes = 100

    fdr: Fraction = 0.1
    construction: Literal["fixed", "gaussian"] = "fixed"

    def check(self, table: Table, run: Context) -> None:
        designs = {"groups": table.groups, "time": table.time, "weights": table.weights}
        for name in (name for name, values in designs.items() if values is not None):
            raise UserError(
                f"{self.title} needs independent rows that count equally, so it cannot take {name}. "
                "Use stability_selection, which can."
            )
        self._construction(table, min(run.fewest_rows or table.n_rows, self.max_rows or table.n_rows))

    def select(self, table: Table, run: Context) -> Selection:
        units, construction = table.units, self._construction(table, table.n_rows)
        copies = table.memo(("knockoffs", construction, run.seed), lambda: _copies(table, construction, run))
        scores = _contest(table, copies)
        level = threshold(scores, self.fdr)
        tested = np.bincount(copies.unit, minlength=units.count) > 0

        def reason(feature: int) -> str:
            unit = units.of_feature[feature]
            if not tested[unit]:
                return "it is constant, or a linear combination of other features"
            if scores[unit] <= 0:
                return "it did no better than its knockoff"
            lead = f"it beat its knockoff by {scores[unit]:.3g}"
            return f"{lead}, but too few features did" if level == np.inf else f"{lead}, short of {level:.3g}"

        selection = Selection(units.mask(np.flatnonzero(scores >= level)), reason, units.spread(scores, 0.0))
        if run.final:
            self._describe(selection, table, construction, level)
        return selection

    def _construction(self, table: Table, n_rows: int) -> str:
        columns = len(table.encoding.feature)
        needed = 2 * columns - int(table.schema.keep[table.encoding.feature].sum()) + 1
        if self.construction == "gaussian" or n_rows >= needed:
            return self.construction
        if table.family is not None:  # nothing will be claimed, so nothing is lost
            return "gaussian"
        raise UserError(
            f"{self.title}: exact knockoffs of {counted(columns, 'encoded column')} need {needed:,} rows, in "
            f"each training fold too, but a fit would have {n_rows:,}. Use stability_selection, or set "
            "construction to gaussian, which is approximate."
        )

    def _describe(self, selection: Selection, table: Table, construction: str, level: float) -> None:
        doubt = _doubt(table, construction)
        selection.facts = {
            "construction": construction,
            "fdr": None if doubt else self.fdr,
            "threshold": None if level == np.inf else level,
        }
        condition = "the features are jointly normal"
        if isinstance(table.task, Regression):
            condition = f"the target is linear in the features with normal errors, or {condition}"
        claim = f"The false discovery rate is at most {self.fdr:g} if {condition}."
        selection.notes = [f"No false discovery rate is guaranteed, since {doubt}." if doubt else claim]
        if level == np.inf:
            selection.notes.append(
                f"Nothing stays: at fdr = {self.fdr:g}, at least {math.ceil(round(1 / self.fdr, 9)):,} features "
                "must clearly beat their knockoffs. A higher fdr needs fewer."
            )


def threshold(scores: np.ndarray, fdr: float) -> float:
    """The least t > 0 with (1 + scores at or below -t) / (scores at or above t) <= fdr, or infinity."""
    ordered, levels = np.sort(scores), np.sort(np.abs(scores[scores != 0]))
    false = 1 + np.searchsorted(ordered, -levels, "right")
    found = len(ordered) - np.searchsorted(ordered, levels)
    return float(levels[false <= fdr * found + 1e-9].min(initial=np.inf))


def _copies(table: Table, construction: str, run: Context) -> Copies:
    X = table.matrix("standard")
    require_memory(
        8.0 * X.nbytes,
        f"Making knockoffs of {X.shape[0]:,} rows by {X.shape[1]:,} columns",
        "Set the stage's max_rows.",
    )
    make = fixed_copies if construction == "fixed" else gaussian_copies
    return make(X, table.units.of_feature[table.encoding.feature], run.rng("knockoffs"))


def _contest(table: Table, copies: Copies) -> np.ndarray:
    """Each unit's sum of absolute lasso coefficients, less its knockoff's.

    The penalty is the first to let in half of the entrants, or a quarter as many as there are rows. Unlike
    cross-validation, this sees only the columns' products with each other and the target, as exactness needs.
    """
    count = table.units.count
    kept = table.matrix("standard")[:, table.schema.keep[table.encoding.feature]]
    entrant = np.concatenate([copies.unit, copies.unit + count, np.full(kept.shape[1], -1)])
    X = np.hstack([copies.matrix, kept]) if kept.size else copies.matrix
    path = PenaltyPath(Problem.of(X, table.task.loss(table.y), None, entrant < 0))
    wanted = max(1, min(len(np.unique(copies.unit)), table.n_rows // 4))
    pass_count(path, path.grid(), entrant, wanted, EXACT)
    sizes = np.bincount(entrant + 1, np.abs(path.coef).sum(axis=1), 2 * count + 1)[1:].astype(float)
    return sizes[:count] - sizes[count:]


def _doubt(table: Table, construction: str) -> str:
    """Why the rate cannot be vouched for, if it cannot."""
    if table.family is not None:
        return "an earlier stage used the target"
    if construction == "gaussian":
        return "gaussian knockoffs rest on an estimated covariance"
    if isinstance(table.task, Regression):
        return ""
    odd = listing(table.names[_far_from_normal(table) & ~table.schema.keep], 5)
    return (
        f"for {table.task.name} the features must be normal, and these are clearly not: {odd}" if odd else ""
    )


def _far_from_normal(table: Table) -> np.ndarray:
    """Per feature: whether it is categorical, two-valued, or skewed or heavy-tailed well beyond chance."""
    X, error = table.matrix("standard"), np.sqrt(6 / table.n_rows)
    squares = X * X
    skew, kurtosis = (np.einsum("ij,ij->j", squares, other) / len(X) for other in (X, squares))
    low, high = X.min(axis=0), X.max(axis=0)
    two_valued = ((low == X) | (high == X)).all(axis=0)
    odd = two_valued | (np.abs(skew) > 0.3 + 4 * error) | (np.abs(kurtosis - 3) > 0.5 + 16 * error)
    return table.encoding.per_feature(odd & (low < high), np.logical_or)
