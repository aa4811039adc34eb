"""The base of stages that judge features by a model's score in inner folds."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from fspipe.core.context import Context
from fspipe.core.folds import FoldsSpec
from fspipe.core.splits import Split, fold_count, make_splits
from fspipe.data.table import Table
from fspipe.data.target import TASKS
from fspipe.metrics.metric import Metric
from fspipe.metrics.resolve import MetricSpec
from fspipe.models.model import Model, ModelSpec
from fspipe.runtime.errors import UserError
from fspipe.scorers.base import Scorer
from fspipe.scorers.engines import make_scorer
from fspipe.scorers.tuning import FOLDS, tuned
from fspipe.stages.base import Stage
from fspipe.stages.effort import subset_seconds

_SECONDS_A_CHUNK = 1.0


@dataclass
class Trial:
    """A stage's model, metric and inner folds for one table."""

    model: Model
    metric: Metric
    splits: list[Split]
    notes: list[str]  # the point of the stage's own grid, and whether the rows were too few for the folds


class ModelStage(Stage):
    """A subclass calls ``trial`` or ``scorer``. To rank features, it inherits from RankingStage as well.

    Parameters
    ----------
    model
        A model's name, its settings or an estimator. By default the run's, without its tune grid, which is
        searched after selection. A grid given here is searched once, on the features that reach the stage.
    metric
        Any metric, or neg_loss for log loss or squared error by task. By default the run's.
    folds
        Inner folds: a count (seeded, shuffled, respecting groups and time); {n: 5, shuffle: false}; a
        splitter; a list of (train, test) row numbers in the whole table, of which each outer fold uses the
        rows that it has; or 0 for the training score, which also serves, with a note, if the rows are too few.
    engine
        auto uses a fast scorer where one gives the model's own answer; refit always fits the estimator.
    """

    tasks = TASKS
    kind = "wrapper"

    model: ModelSpec = None
    metric: MetricSpec | None = None
    folds: FoldsSpec = 5
    engine: Literal["auto", "refit"] = "auto"

    def check(self, table: Table, run: Context) -> None:
        metric = run.metric_for(self.metric, table)
        run.model_for(self.model, table).check(table, metric)
        at_risk = self._has_own_splits and metric.traits.needs_spread
        if at_risk and any(len(test) < 2 for _, test in make_splits(table, self.folds, run.seed)):
            raise UserError(
                f"The metric '{metric.name}' is undefined for a fold of one row. "
                "Use larger folds, or metric: neg_mean_squared_error."
            )

    def trial(self, table: Table, run: Context) -> Trial:
        """The model, the metric and the folds that every candidate shares."""
        (model, notes), metric = self.tuned_model(table, run), run.metric_for(self.metric, table)
        try:
            return Trial(model, metric, make_splits(table, self.folds, run.seed), notes)
        except UserError as error:
            if isinstance(self.folds, list | tuple):
                raise
            # One outer fold or permutation may lack what the whole table has, and must not end the study.
            note = f"Features were judged by the training score, which favours keeping them. {error}"
            return Trial(model, metric, make_splits(table, 0, run.seed), [*notes, note])

    def tuned_model(self, table: Table, run: Context) -> tuple[Model, list[str]]:
        """The model at the best point of the stage's own grid, if it has one, and a note of that point."""
        model = run.model_for(self.model, table)
        if not self._grid_size(model):
            return model, []
        try:
            make_splits(table, FOLDS, run.seed)
        except UserError as error:
            return model, [f"The stage's model was not tuned. {error}"]
        model, point = tuned(model, table, run.metric_for(self.metric, table), run)
        return model, [f"The stage's model was tuned: {', '.join(f'{k} = {v}' for k, v in point.items())}."]

    def _grid_size(self, model: Model) -> int:
        """The number of points in the stage's own grid. The run's grid belongs to the final model."""
        return math.prod(map(len, model.tune.values())) if self.model is not None and model.tune else 0

    def scorer(self, table: Table, run: Context) -> tuple[Scorer, list[str]]:
        """The fastest scorer of subsets for this stage's settings, and the notes of its ``trial``."""
        trial = self.trial(table, run)
        return make_scorer(table, trial.model, trial.metric, trial.splits, run, self.engine), trial.notes

    @property
    def n_folds(self) -> int:
        """How many inner fits one subset costs, roughly, for estimates of effort."""
        count = fold_count(self.folds)
        return 5 if count is None else max(count, 1)

    def effort(self, table: Table, run: Context) -> float:
        """By default, one subset for each feature."""
        return self.scoring_seconds(table, run, table.units.count, table.units.count / 2)

    def scoring_seconds(self, table: Table, run: Context, subsets: float, size: float) -> float:
        """Rough seconds to score this many subsets of about ``size`` features in every fold."""
        one = subset_seconds(run.model_for(self.model, table), table, max(1, size), self.engine)
        return subsets * self.n_folds * one

    def chunk(self, table: Table, run: Context, size: float) -> int:
        """How many subsets to score between reports of progress."""
        return max(run.n_jobs, int(_SECONDS_A_CHUNK / self.scoring_seconds(table, run, 1, size)))

    @property
    def _has_own_splits(self) -> bool:
        return fold_count(self.folds) is None


def engine_facts(scorer: Scorer) -> dict[str, Any]:
    """Which scorer ran and, if it was the slow one, why."""
    return {"engine": scorer.name, "engine_reason": scorer.why}
