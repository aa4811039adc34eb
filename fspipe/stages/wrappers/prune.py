"""Forward selection on the training fit, as the default pipeline ends."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from fspipe.core.context import Context
from fspipe.core.folds import FoldsSpec
from fspipe.core.splits import fold_count
from fspipe.data.table import Table
from fspipe.metrics.resolve import MetricSpec
from fspipe.models.model import ModelSpec
from fspipe.runtime.errors import UserError
from fspipe.runtime.params import Count, Fraction
from fspipe.runtime.ties import best_first
from fspipe.scorers.base import Scorer
from fspipe.scorers.engines import penalty_of
from fspipe.search.driver import Driver
from fspipe.search.space import Space, Subset, difference
from fspipe.stages.catalog import register
from fspipe.stages.effort import pass_seconds
from fspipe.stages.selection import Selection
from fspipe.stages.wrappers.sequential import Forward
from fspipe.stages.wrappers.signal_to_noise import SHORTLIST, SignalToNoise

_RIGID = (
    "LinearRegression", "Ridge", "RidgeClassifier", "LogisticRegression", "LinearDiscriminantAnalysis",
    "CoxRegression", "PoissonRegression",
)  # fmt: skip
_CLOSE = 0.7  # a candidate that promises less than this share of the best is not fitted
_FIT_PASSES = 10  # over one column, for a fit that starts near its answer


@register("prune")
class Prune(Forward):
    """The features that earn their place in a penalised linear model.

    This is ``forward`` by the signal-to-noise ratio of a ridge or logistic model: the training loss that a subset
    explains, over the loss that it leaves. Features are added for as long as they raise that by min_gain each, so
    one that removes much of the remaining error stays, however little it is beside a dominant feature. The loss
    is charged for degrees of freedom, so a categorical pays for its levels. Each step ranks the candidates by a
    score test, and fits the best, or up to three if they are close.

    The training loss is smooth where a cross-validated AUC is noisy or already perfect. It cannot tell weak signal
    from the luckiest of many noise features, so put ``gate`` before it. With another model or metric, with folds,
    or with engine: refit, subsets are judged by their plain score, as in ``forward``.

    Parameters
    ----------
    model
        A linear model. Any other needs folds, since it could fit the training rows with noise alone.
    metric
        A scikit-learn scorer name, or neg_loss for log loss or squared error by task.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> Prune(min_gain=0.07).fit(*load_diabetes(return_X_y=True, as_frame=True)).get_feature_names_out().tolist()
    ['bmi', 'bp', 's5']
    """

    suits = "Trimming what a gate or an embedded stage kept, with little loss of score."
    complexity = "k steps, each a score test of every feature and up to three fits"

    model: ModelSpec = "penalised_linear"
    metric: MetricSpec | None = "neg_loss"
    folds: FoldsSpec = 0
    min_gain: Fraction | None = 0.012
    patience: Count | Literal["auto"] | None = 5

    def check(self, table: Table, run: Context) -> None:
        model = run.model_for(self.model, table)
        if fold_count(self.folds) == 0 and type(model.estimator).__name__ not in _RIGID:
            raise UserError(
                f"prune judges by the training fit, which misleads for the model '{model.name}'. "
                "Use method: forward, which cross-validates."
            )
        super().check(table, run)

    def _uses_ratio(self, table: Table, run: Context) -> bool:
        plain = self.metric == "neg_loss" and fold_count(self.folds) == 0 and self.engine == "auto"
        return plain and penalty_of(run.model_for(self.model, table)) > 0

    def effort(self, table: Table, run: Context) -> float:
        if not self._uses_ratio(table, run):
            return super().effort(table, run)
        steps = 2 * self.planned(self.space(table), table, run)[1]
        return steps * (pass_seconds(table) + SHORTLIST * _FIT_PASSES * pass_seconds(table, 1))

    def scorer(self, table: Table, run: Context) -> tuple[Scorer, list[str]]:
        if not self._uses_ratio(table, run):
            return super().scorer(table, run)
        trial = self.trial(table, run)
        return SignalToNoise(table, trial, run), trial.notes

    def _explore(self, space: Space, scorer: Scorer, run: Context) -> Driver:
        if not isinstance(scorer, SignalToNoise):
            return super()._explore(space, scorer, run)
        driver = super()._explore(_Shortlist(**vars(space), scorer=scorer), scorer, run)
        driver.archive.space = space  # the reasons keep the archive, and need not keep the scorer's arrays
        return driver

    def select(self, table: Table, run: Context) -> Selection:
        found = super().select(table, run)
        if run.subset_only or not found.subsets or not self._uses_ratio(table, run):
            return found
        if run.final:
            found.facts = {**found.facts, "inner_metric": "signal-to-noise ratio on the training rows"}
        priority = table.units.spread(self._priority(list(found.subsets), table, run))
        return replace(found, priority=priority, subsets=found.subsets if self.floating else ())

    def _priority(self, subsets: list[Subset], table: Table, run: Context) -> np.ndarray:
        """Units rank as they joined the path, and the rest by what they would add at its end."""
        count = table.units.count
        joined = list(dict.fromkeys(unit for subset in subsets for unit in subset))
        rest = np.setdiff1d(np.arange(count), joined)
        if len(rest) > 1:
            promise = SignalToNoise(table, self.trial(table, run), run).promise(subsets[-1])
            rest = rest[best_first(promise[rest])]
        priority = np.empty(count)
        priority[[*joined, *rest]] = np.arange(count, 0, -1)
        return priority


@dataclass(frozen=True, eq=False, kw_only=True)
class _Shortlist(Space):
    """A space that offers only the additions which a score test ranks best."""

    scorer: SignalToNoise

    def additions(self, subset: Subset) -> list[Subset]:
        options = super().additions(subset)
        if len(options) < 2:
            return options
        promise = self.scorer.promise(subset)[[difference(option, subset) for option in options]]
        best = best_first(promise)[:SHORTLIST]
        rivals = [at for at in best[1:] if promise[at] > _CLOSE * promise[best[0]]]
        return [options[at] for at in sorted([best[0], *rivals])]
