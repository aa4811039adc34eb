"""One fit of the chain and the model, and everything that its held-out rows can tell."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fspipe.core.context import Context
from fspipe.core.splits import subsample
from fspipe.data.predictions import Predictions
from fspipe.data.table import Table
from fspipe.evaluation.nested.baselines import baseline_predictions
from fspipe.evaluation.nested.held_out import stacked
from fspipe.evaluation.nested.importance import Reliance, measure_reliance
from fspipe.evaluation.plan import Plan
from fspipe.metrics.metric import Metric
from fspipe.models.fitting import Predictor
from fspipe.models.model import Model
from fspipe.runtime.errors import UserError
from fspipe.scorers.engines import find_engine, fit_model
from fspipe.scorers.tuning import tuned
from fspipe.stages.path import Path
from fspipe.stages.selection import Step

_TRAIN_SCORE_CELLS = 200_000  # rows x outputs


@dataclass
class Fit:
    """A chain and then a model, fitted on some rows."""

    train: Table  # those rows, and the selected features
    kept: np.ndarray
    steps: list[Step]
    model: Model
    tuned: dict[str, Any]
    predictor: Predictor
    path: Path | None = None

    def predict(self, rows: Table) -> Predictions:
        """Predictions for other rows of the table that the chain was given."""
        return self.predictor.predict(self.model.inputs(rows.select(self.kept), self.train))

    def train_score(self, table: Table, metric: Metric) -> float:
        """The score on the rows of the table that the chain was given, or on a sample of them."""
        most, rng = _TRAIN_SCORE_CELLS // table.task.n_outputs, np.random.default_rng(self.model.seed)
        seen = table.take_rows(
            subsample(table, most, rng) if table.n_rows > most else np.arange(table.n_rows)
        )
        return float(metric.score(seen, self.predict(seen))[0])


@dataclass
class FoldResult:
    kept: np.ndarray
    predictions: Predictions
    metrics: dict[str, float]  # the run's metric first
    baselines: dict[str, Predictions]
    reliance: Reliance
    by_size: dict[int, Predictions] = field(default_factory=dict)  # for each size of the curve
    trees: bool = False  # whether model: auto chose boosted trees

    def baseline_scores(self, metric: Metric, test: Table) -> dict[str, float]:
        return {name: float(metric.score(test, p).mean()) for name, p in self.baselines.items()}


def fit_chain(plan: Plan, train: Table, run: Context) -> Fit:
    """Everything that learns from data happens here, on ``train`` alone."""
    selected, steps = plan.chain.narrow(plan.chain.sample(train, run), run)
    kept = np.zeros(train.n_features, dtype=bool)
    kept[steps[-1].entered[steps[-1].selection.kept] if steps else slice(None)] = True
    if selected.n_rows < train.n_rows:  # max_rows limits the selection, not the model
        selected = train.select(kept)
    model, chosen = tuned(plan.model, selected, plan.metric, run)
    path = None if run.subset_only else plan.chain.path(steps, train)
    return Fit(selected, kept, steps, model, chosen, fit_model(model, selected), path)


def assess(plan: Plan, fit: Fit, train: Table, test: Table, run: Context, number: int) -> FoldResult:
    """Score a fit, its baselines and its features on held-out rows."""
    predicted = fit.predict(test)
    metrics = {
        metric.name: float(metric.score(test, predicted)[0])
        for metric in plan.metrics
        if metric is plan.metric or test.task.varies(test.y)
    }
    if not np.isfinite(metrics[plan.metric.name]):
        raise UserError(
            f"The metric '{plan.metric.name}' is undefined on the {test.n_rows:,} rows of fold {number + 1}. "
            "Choose another metric, or fewer folds."
        )
    baselines = {
        name: baseline_predictions(name, plan, train, test, fit.kept, run, number) for name in plan.baselines
    }
    reliance = measure_reliance(
        fit.model, fit.predictor, fit.train, test.select(fit.kept), plan.metric, run.rng("importance", number)
    )
    known = {fit.kept.tobytes(): predicted}  # by the mask of features
    if "all_features" in baselines and not fit.tuned:
        known.setdefault(np.ones_like(fit.kept).tobytes(), baselines["all_features"])

    def predict_at(k: int) -> Predictions:
        mask = fit.kept if fit.path is None else fit.path.subset_at(k)
        return stacked([known.get(mask.tobytes()) or _predict_with(mask, fit, train, test)], plan.metric)

    spread = map if find_engine(fit.model)[0] else run.map  # fspipe's own fits are too short for threads
    by_size = dict(zip(plan.sizes, spread(predict_at, plan.sizes), strict=True))
    return FoldResult(fit.kept, predicted, metrics, baselines, reliance, by_size)


def _predict_with(mask: np.ndarray, fit: Fit, train: Table, test: Table) -> Predictions:
    """The predictions of the fold's model on other features."""
    subset = train.select(mask)
    return fit_model(fit.model, subset).predict(fit.model.inputs(test.select(mask), subset))
