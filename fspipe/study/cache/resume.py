"""Skipping the folds and permutations that an earlier run finished."""

import math
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from time import perf_counter
from typing import Any, TypeVar

from fspipe.core.context import UNREPEATABLE
from fspipe.evaluation.plan import Plan
from fspipe.runtime.executor import Executor
from fspipe.study.cache.disk import DiskCache
from fspipe.study.cache.entries import subkey

S = TypeVar("S")
T = TypeVar("T")
R = TypeVar("R")

_WORTH = 0.25  # seconds an item
_WORTH_IN_ALL = 20.0  # seconds for all the items, each of which may be quick
_LEAST = 0.005


class Resuming(Executor):
    """Keeps what another executor returns. That happens here, so workers need not see the cache's folder."""

    def __init__(self, inner: Executor, plan: Plan, cache: DiskCache) -> None:
        self.inner, self.plan, self.cache, self.n_jobs = inner, plan, cache, inner.n_jobs

    def expecting(self, function: Callable[..., Any], count: int, seconds: float) -> Any:
        return self.inner.expecting(function, count, seconds)

    def map(
        self, function: Callable[[S, T, int], R], shared: S, items: Sequence[T]
    ) -> Generator[R, None, None]:
        entries = self.cache.entries
        worth = max(_LEAST, min(_WORTH, _WORTH_IN_ALL / max(1, len(items))))
        work = _Work(function, shared, self.plan, self.cache, worth)
        found = [entries.get(subkey(work.key, item)) if entries.exist() else None for item in items]
        missing = [item for item, result in zip(items, found, strict=True) if result is None]
        with closing(self.inner.map(_Work.do, work, missing)) as computed:
            for item, result in zip(items, found, strict=True):
                if result is None:
                    result, imported = next(computed)
                    if imported is not None:
                        entries.put(subkey(work.key, item), result, imported)
                yield result
            next(computed, None)  # closing it before its end would stop the workers


@dataclass
class _Work:
    function: Callable[[Any, Any, int], Any]
    shared: Any  # the plan, or something that holds nothing else
    plan: Plan
    cache: DiskCache
    worth: float

    def do(self, item: Any, threads: int) -> tuple[Any, dict[str, str] | None]:
        """The result and, if it should be kept, the code that this process made it with."""
        started = perf_counter()
        result = self.function(self.shared, item, threads)
        failed = isinstance(result, float) and math.isnan(result)  # perhaps only for lack of memory or time
        keep = perf_counter() - started > self.worth and not failed and UNREPEATABLE not in self.plan.run.used
        sources = self.cache.keys.sources
        return result, sources.imported() | sources.packages() if keep and self._methods_key else None

    @cached_property
    def _methods_key(self) -> str | None:
        plan = self.plan
        return self.cache.keys.of(
            [stage for _, stage in plan.chain.stages], plan.trees, plan.model, plan.metric
        )

    @cached_property
    def key(self) -> str | None:
        plan = self.plan
        # The number of permutations changes none of them, so a longer test builds on a shorter one.
        protocol = replace(plan.protocol, test="none", permutations=0)
        study = self.function, type(self.shared), plan.table, plan.splits, protocol, plan.run.seed
        return self._methods_key and self.cache.keys.of(self._methods_key, study)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Work, (self.function, self.shared, self.plan, self.cache, self.worth)
