"""The scorer for any estimator: fit it again for each subset and fold."""

import pickle
import time
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from sklearn import config_context

from fspipe.metrics.metric import Extra, Metric
from fspipe.models.fitting import TrainingData, fit_estimator
from fspipe.models.model import Model
from fspipe.runtime.executor import processes
from fspipe.scorers.base import Scorer, Subset, training_data

_START_SECONDS = 3.0  # processes are started once this much work is done or in sight
_BATCH_SECONDS = 0.1  # and then used for batches longer than this


class RefitScorer(Scorer):
    """Many estimators hold the GIL, so long work goes to processes. The clock picks where, never what."""

    name = "refit"
    _spent = 0.0
    _portable = True  # whether other processes can load the estimator

    def score(self, subsets: Sequence[Subset], base: Subset | None = None) -> np.ndarray:
        scores: list[float] = []
        total = len(subsets) * len(self.splits)
        for job in self._jobs(subsets):
            started = time.perf_counter()
            scores.append(_score_fold(*job))
            seconds = time.perf_counter() - started
            self._spent, left = self._spent + seconds, seconds * (total - len(scores))
            # The first fit includes imports, and the empty subset's is no guide.
            if (
                len(scores) > 1
                and self.run.n_jobs > 1
                and left > max(_BATCH_SECONDS, _START_SECONDS - self._spent)
            ):
                scores += self._in_parallel(subsets, len(scores))
                self._spent += left
                break
        return np.array(scores).reshape(len(subsets), len(self.splits))

    def _jobs(self, subsets: Sequence[Subset], first: int = 0) -> Iterator[tuple[Any, ...]]:
        table, model = self.table, self.model
        if not (model.takes_frame(table) or table.encodes_sparsely):
            table.matrix(model.form)  # the subsets' views then take their columns from it
        skipped, fold = divmod(first, len(self.splits))
        for subset in subsets[skipped:]:
            view = table.select(table.units.mask(subset))
            X = model.inputs(view, view) if view.n_features else np.empty((table.n_rows, 0))
            for train, test in self.splits[fold:]:
                tested = table.take_rows(test)
                held_out = getattr(X, "iloc", X)[test], tested.y, tested.weights, tested.extra
                yield model, self.metric, training_data(model, view, X, train), *held_out
            fold = 0

    def _in_parallel(self, subsets: Sequence[Subset], first: int) -> list[float]:
        jobs = (delayed(_score_fold)(*job) for job in self._jobs(subsets, first))
        if not self._portable:
            with warnings.catch_warnings():  # threads that change the filters would leave them changed
                return Parallel(self.run.n_jobs, backend="threading")(jobs)
        try:
            return processes(self.run.n_jobs, max_nbytes=None)(jobs)
        except (pickle.PicklingError, BrokenExecutor):
            self._portable = False
            return self._in_parallel(subsets, first)


def _score_fold(
    model: Model,
    metric: Metric,
    train: TrainingData,
    X: Any,
    y: np.ndarray,
    w: np.ndarray | None,
    extra: Extra,
) -> float:
    # A model's own parameters were checked when it was built, but not those of estimators inside it.
    with config_context(skip_parameter_validation=not any("__" in name for name in model.params)):
        return metric(y, fit_estimator(model, train, metric).predict(X), w, extra)[0]
