"""How important each feature is to any model, by the measure that a stage's ``importance`` names."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from fspipe.core.context import Context
from fspipe.core.splits import Split, make_splits
from fspipe.data.predictions import Predictions
from fspipe.data.table import Table
from fspipe.models.fitting import Predictor
from fspipe.models.importance import check_importance, model_importance, shap_importance
from fspipe.models.model import Model
from fspipe.models.shuffling import Shuffler
from fspipe.runtime.errors import UserError
from fspipe.runtime.ties import TIE
from fspipe.scorers.engines import fit_model
from fspipe.stages.effort import fit_seconds

ImportanceName = Literal["auto", "gain", "permutation", "shap"]

FOLDS = 3
_SHUFFLED_ROWS, _MOST_SHUFFLES = 500, 5  # fewer held-out rows than the first are shuffled several times
_SHAP_ROWS, _TRIAL_ROWS = 1000, 50
_PREDICTION_SHARE = 0.01  # of the time of a fit


class Measurement(NamedTuple):
    """One fit of a model, and each feature's importance to it."""

    importance: np.ndarray
    fitted: Predictor
    train: Table


@dataclass(frozen=True)
class Importance:
    """A model, and the way to measure what it makes of each feature.

    ``gain`` is the model's own account: a tree model's total gain, or a linear model's coefficients.
    """

    model: Model
    name: Literal["gain", "permutation", "shap"]
    engine: str = "auto"

    @classmethod
    def of(cls, model: Model, name: ImportanceName, table: Table, engine: str = "auto") -> "Importance":
        """``auto`` is the model's own account, unless it has none, or is a tree's, which favours many values."""
        if name == "auto":
            name = "permutation" if model.is_tree or not has_own_importance(model, table) else "gain"
        return cls(model, name, engine)

    def check(self, table: Table) -> None:
        """Refuse, before the real fit, a measure that the model does not have."""
        self.model.check(table)
        if self.name == "gain":
            check_importance(self.model, table)
        elif self.name == "shap":
            trial = table.take_rows(
                np.argsort(table.y, kind="stable")[:: max(1, table.n_rows // _TRIAL_ROWS)]
            )
            self._shap(trial)

    def seconds(self, table: Table, n_features: float | None = None, folds: int = FOLDS) -> float:
        """Rough time for ``measure``."""
        fits = folds * (1 + _PREDICTION_SHARE * (n_features or table.n_features))
        return fit_seconds(self.model, table, n_features, self.engine) * (
            fits if self.name == "permutation" else 1
        )

    def measure(self, table: Table, run: Context, turn: int | None = None) -> np.ndarray:
        """One importance for each feature. Under ``permutation`` a feature group has one, and ``keep`` has 0.

        A caller that repeats the measurement numbers each ``turn``, which then holds out one fold of its own.
        """
        return np.mean([found.importance for found in self.measurements(table, run, turn)], axis=0)

    def measurements(self, table: Table, run: Context, turn: int | None = None) -> list[Measurement]:
        """The fits that ``measure`` averages."""
        if self.name == "gain":
            fitted = fit_model(self.model, table, self.engine)
            return [Measurement(model_importance(self.model, fitted, table), fitted, table)]
        if self.name == "shap":
            return [self._shap(table)]
        rng = run.rng("importance", turn or 0)
        try:
            splits = make_splits(table, FOLDS, int(rng.integers(2**31)))
        except UserError:  # too few rows to hold any out
            splits = make_splits(table, 0, 0)
        if turn is not None:
            splits = [splits[-1 - turn % len(splits)]]
        jobs = zip(splits, rng.spawn(FOLDS), strict=False)
        return run.map(lambda job: self._error_rises(table, *job), jobs)

    def _shap(self, table: Table) -> Measurement:
        rows = table.take_rows(np.unique(np.linspace(0, table.n_rows - 1, _SHAP_ROWS, dtype=int)))
        fitted = fit_model(self.model, table, "refit")
        found = shap_importance(self.model, fitted, table, rows)
        if found is None:
            raise UserError(
                f"The model '{self.model.name}' has no SHAP values of its own. "
                "Use lightgbm, xgboost or catboost, or importance: permutation, which takes any model."
            )
        return Measurement(found, fitted, table)

    def _error_rises(self, table: Table, split: Split, rng: np.random.Generator) -> Measurement:
        """For each unit, the rise in held-out squared error when it is shuffled, as a share of the target's variance.

        Squared error is smooth where accuracy is not, and finite where a model gives a probability of 0.
        """
        train, test = table.take_rows(split[0]), table.take_rows(split[1])
        fitted = fit_model(self.model, train, self.engine)
        shuffler = Shuffler(self.model, fitted, train, test)
        repeats = int(np.clip(_SHUFFLED_ROWS // test.n_rows, 1, _MOST_SHUFFLES))
        orders = rng.permuted(np.tile(np.arange(test.n_rows), (repeats, 1)), axis=1)

        def error(predicted: Predictions) -> float:
            squares = table.task.row_errors(test.y, predicted).mean(axis=0)
            return float(np.average(squares, weights=test.weights))

        before = error(shuffler.baseline)
        after = np.full(table.units.count, before)
        for unit in np.flatnonzero(table.units.reduce(self._used(fitted, train), np.logical_or)):
            after[unit] = error(shuffler.predict(np.flatnonzero(table.units.of_feature == unit), orders))
        rises = np.where(np.isclose(after, before, rtol=TIE, atol=0.0), 0.0, after - before)
        variance = table.task.columns(table.y).var(axis=0).sum() or 1.0
        return Measurement(table.units.spread(rises / variance, 0.0), fitted, train)

    def _used(self, fitted: Predictor, train: Table) -> np.ndarray:
        """False for the features that no tree splits on, which need no shuffling."""
        if self.model.has_gain:
            return model_importance(self.model, fitted, train) != 0
        return np.ones(train.n_features, dtype=bool)


def has_own_importance(model: Model, table: Table) -> bool:
    try:
        check_importance(model, table)
    except UserError:
        return False
    return True
