"""The selection of a credit scorecard, on weights of evidence."""

from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from scipy.special import chdtrc

from fspipe.core.context import Context
from fspipe.data.table import Table
from fspipe.data.target import Classification
from fspipe.models.woe import Bins, table_bins
from fspipe.runtime.params import Count, Fraction, NonNegative
from fspipe.scorers.engines import fit_model
from fspipe.stages.base import Stage
from fspipe.stages.catalog import register
from fspipe.stages.cut import adjust
from fspipe.stages.filters.correlation import Correlation
from fspipe.stages.filters.faults import without
from fspipe.stages.filters.vif import Vif
from fspipe.stages.selection import Selection
from fspipe.stages.summaries import empty_like, with_values
from fspipe.stages.wrappers.stepwise import Stepwise
from fspipe.stages.wrappers.stepwise_tests import Evidence
from fspipe.stages.wrappers.subsets import constant_target

_UNPENALISED = {"name": "logistic", "C": np.inf}


@register("scorecard")
class Scorecard(Stage):
    """Codes each feature by its weights of evidence, and selects among the codes as a scorecard's builder would.

    The steps are information value, correlation, variance inflation and stepwise logistic regression. Of two
    features that overlap, the one with more information stays. While a coefficient has the wrong sign, so that
    it turns its feature's evidence round, the worst such feature is ruled out and the stepwise search runs again.
    Only ``keep`` and feature groups can hold one. The bins are those of ``model.preprocess: woe``. Of more than two
    classes, the rarest is set against the rest.

    Parameters
    ----------
    min_iv
        The least information value. By custom, 0.02 is weak, 0.1 medium and 0.3 strong.
    max_p
        Bins that follow the target give noise some information value too. So a feature must also pass a
        chi-squared test that charges for its bins, at this false discovery rate. 1 lets min_iv decide alone.
    max_correlation
        The greatest absolute correlation between two features' codes.
    max_vif
        The greatest variance inflation factor among the codes.
    criterion
        Of the stepwise search: aic, bic, or p_value, to enter at 0.05 and leave above 0.1.
    max_k
        The most features that the stepwise search may take.

    Examples
    --------
    >>> age = np.arange(400) % 50 + 20
    >>> X = np.column_stack([age, np.arange(400) // 50])
    >>> Scorecard().fit(X, (age < 30) | (age >= 60)).get_support().tolist()
    [True, False]
    """

    kind = "wrapper"
    tasks = ("classification",)
    suits = "Two classes, where each feature's effect must be readable, and may be curved or lie in being missing."
    complexity = "features x rows x log(rows), plus features x steps fits"
    passes = 300

    min_iv: NonNegative = 0.02
    max_p: Fraction = 0.2
    max_correlation: Fraction = 0.7
    max_vif: Annotated[float, Field(ge=1)] = 5.0
    criterion: Literal["p_value", "aic", "bic"] = "aic"
    max_k: Count | None = None

    def most_kept(self, n_features: int) -> int:
        return min(n_features, self.max_k or n_features)

    def select(self, table: Table, run: Context) -> Selection:
        nothing = constant_target(table)
        if nothing:
            return nothing
        table, notes = _two_classes(table)
        bins = table_bins(table)
        value = np.array([found.information.sum() for found in bins])
        coded, reasons = woe_table(table, bins).changed(merit=value), self._weak(table, bins, value)
        for stage in (Correlation(threshold=self.max_correlation), Vif(threshold=self.max_vif)):
            reasons |= _dropped(stage, coded, reasons, run)
        while True:
            left_out = _dropped(Stepwise(criterion=self.criterion, max_k=self.max_k), coded, reasons, run)
            kept = without(reasons | left_out, table).kept
            wrong = _wrong_sign(coded, kept, run)
            if wrong is None:
                break
            reasons[wrong] = "beside the other features, its coefficient has the wrong sign"
        return replace(without(reasons | left_out, table), columns={"information_value": value}, notes=notes)

    def _weak(self, table: Table, bins: list[Bins], value: np.ndarray) -> dict[int, str]:
        """The reason of each feature whose information value is too small, or no more than chance gives."""
        gains = (
            np.array([found.gain / found.counts.sum() for found in bins]) * Evidence.of(table, "p_value").n
        )
        p = chdtrc(np.maximum([found.freedom for found in bins], 1), gains)
        by_chance = adjust(p, "fdr_bh", table.family) > self.max_p
        low = (value < self.min_iv) | (value <= 0)
        return {
            j: f"its information value is {value[j]:.3g}, "
            + (f"below {self.min_iv:g}" if low[j] else "which chance could give bins like its own")
            for j in np.flatnonzero(low | by_chance).tolist()
        }


def woe_table(table: Table, bins: list[Bins]) -> Table:
    """The table with each value replaced by its bin's weight of evidence."""
    given, codes = table.as_given(), empty_like(table)
    for j, found in enumerate(bins):
        codes[:, j] = found.woe[found.places(given.column(j))]
    count = table.n_features
    return with_values(table, codes, kinds=np.zeros(count, dtype=np.int8), levels=np.full(count, None))


def _two_classes(table: Table) -> tuple[Table, list[str]]:
    if table.task.n_classes == 2:
        return table, []
    counts = np.bincount(table.y)
    rarest = np.where(counts > 0, counts, table.n_rows).argmin()
    two = table.changed(y=(table.y == rarest).astype(table.y.dtype), task=Classification((0, 1)))
    return two, [f"The class '{table.task.classes[rarest]}' is set against the rest."]


def _dropped(stage: Stage, coded: Table, reasons: dict[int, str], run: Context) -> dict[int, str]:
    """What a stage drops among the features that have no reason to go yet, and why."""
    left = without(reasons, coded).kept
    found, entered = stage.apply(coded.select(left), run), np.flatnonzero(left)
    return {
        int(entered[j]): f"as weights of evidence, {found.reason(j)}"
        for j in np.flatnonzero(~found.kept).tolist()
    }


def _wrong_sign(coded: Table, kept: np.ndarray, run: Context) -> int | None:
    """The feature that goes most against its own evidence, of those that can be dropped alone."""
    subset = coded.select(kept)
    coef = fit_model(run.model_for(_UNPENALISED, subset), subset).coef if kept.any() else None
    if coef is None:
        return None
    alone = np.bincount(subset.schema.bundle)[subset.schema.bundle] == 1
    slopes = np.where(alone & ~subset.schema.keep, coef[0] * (1 if coded.task.positive else -1), 0.0)
    return int(np.flatnonzero(kept)[slopes.argmin()]) if slopes.min() < 0 else None
