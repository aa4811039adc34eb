"""The run's settings, as a stage sees them."""

import warnings
import zlib
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from fspipe.core.cache import Cache
from fspipe.data.table import Table
from fspipe.metrics.metric import Metric
from fspipe.metrics.resolve import MetricSpec, get_metric
from fspipe.models.estimators import is_unnamed
from fspipe.models.model import Model, ModelSpec, resolve_model
from fspipe.runtime.progress import Progress

T = TypeVar("T")
R = TypeVar("R")
MODEL, METRIC, UNREPEATABLE = "model", "metric", "unrepeatable"


@dataclass(frozen=True, init=False)
class Context:
    """``model`` and ``metric`` are properties, so that the cache can see which stages read them.

    No declaration could say so safely: it depends on a stage's settings, and any plugin may read either.
    """

    _model: ModelSpec
    _metric: MetricSpec
    seed: int
    n_jobs: int  # the threads that this stage may use; 1 where folds already run in parallel
    progress: Progress
    final: bool  # False in folds and permutations, where no reasons, facts or tables are read
    subset_only: bool  # True in permutations, where no scores are read either
    cache: Cache
    used: set[str]  # which of MODEL, METRIC and UNREPEATABLE the work has depended on
    fewest_rows: int | None  # for checks: the smallest training set that a study will fit on
    _models: list[tuple[ModelSpec, int, Model]]  # those built so far, by setting and seed

    def __init__(
        self,
        model: ModelSpec = None,
        metric: MetricSpec | None = None,
        seed: int = 0,
        n_jobs: int = 1,
        progress: Progress | None = None,
        final: bool = True,
        cache: Cache | None = None,
        used: set[str] | None = None,
        fewest_rows: int | None = None,
        subset_only: bool = False,
        *,
        # What dataclasses.replace passes on, without it counting as read.
        _model: ModelSpec = None,
        _metric: MetricSpec = "auto",
        _models: list[tuple[ModelSpec, int, Model]] | None = None,
    ) -> None:
        vars(self).update(
            _model=_model if model is None else model, _metric=_metric if metric is None else metric,
            seed=seed, n_jobs=n_jobs, progress=progress or Progress(), final=final, cache=cache or Cache(),
            used=set() if used is None else used, _models=[] if _models is None or model is not None else _models,
            fewest_rows=fewest_rows, subset_only=subset_only,
        )  # fmt: skip

    @property
    def model(self) -> ModelSpec:
        self.used.add(MODEL)
        return self._model

    @property
    def metric(self) -> MetricSpec:
        self.used.add(METRIC)
        return self._metric

    def with_model(self, model: ModelSpec) -> "Context":
        return replace(self, _model=model, _models=[])

    def unrepeatable(self) -> None:
        """Say that the result depends on the clock, or on anything else that no setting names. It is not cached."""
        self.used.add(UNREPEATABLE)

    def __getstate__(self) -> dict[str, object]:
        self.used.update((MODEL, METRIC))  # what another process reads cannot be seen from here
        return self.__dict__

    def model_for(self, spec: ModelSpec, table: Table) -> Model:
        """A stage's own model, or else the run's, with whatever settings the stage gives without a name."""
        changes = spec if is_unnamed(spec) else None
        base = self.model if spec is None or changes is not None else spec
        for seen, seed, model in self._models:
            if seen is spec and seed == self.seed:
                return model
        self._models.append((spec, self.seed, resolve_model(base, table.task, self.seed, changes)))
        return self._models[-1][2]

    def metric_for(self, spec: MetricSpec | None, table: Table) -> Metric:
        """A stage's own metric, or the run's if it has none."""
        return get_metric(spec or self.metric, table.task)

    def rng(self, *unit: int | str) -> np.random.Generator:
        """The random stream of one named unit of work, whatever ran before it."""
        words = [zlib.crc32(part.encode()) if isinstance(part, str) else part for part in unit]
        return np.random.default_rng([self.seed, *words])

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Apply on up to ``n_jobs`` threads, in order. It pays where ``function`` releases the GIL."""
        items = list(items)
        if self.n_jobs == 1 or len(items) < 2:
            return [function(item) for item in items]
        pool = ThreadPoolExecutor(self.n_jobs)
        try:
            # Threads that change the warning filters restore each other's, so the caller's are put back here.
            with warnings.catch_warnings():
                return list(pool.map(function, items))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
