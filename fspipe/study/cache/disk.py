"""Which stages, baselines and searches are worth keeping, and under which keys."""

from collections.abc import Callable, Hashable
from contextlib import nullcontext
from dataclasses import replace
from functools import cache, partial
from time import perf_counter
from typing import Any, TypeVar

import numpy as np
from numba.core.event import install_timer

from fspipe.core.cache import Cache
from fspipe.core.context import METRIC, MODEL, UNREPEATABLE, Context
from fspipe.data.table import Table
from fspipe.stages.selection import Selection
from fspipe.study.cache.entries import Entries
from fspipe.study.cache.journal import Journal
from fspipe.study.cache.keys import Keys

T = TypeVar("T")

_WORTH = 0.025  # seconds; an entry takes about a millisecond to write
_WORTH_A_ROW, _WORTH_A_FEATURE = 3e-7, 5e-6  # and ten times what it takes to hash the table
_USES: list[set[str]] = [set(), {MODEL}, {METRIC}, {MODEL, METRIC}]


class DiskCache(Cache):
    """One job's view of the cache. The clock decides only what is kept, never a result."""

    def __init__(self, entries: Entries, keys: Keys) -> None:
        self.entries, self.keys = entries, keys
        self._was_slow: dict[Hashable, bool] = {}  # each subject, the last time that it was computed
        # By method, and never forgotten: a later fit may find in a memo what an earlier one made from the model.
        self._used: dict[Hashable, set[str]] = {}

    @property
    def reused(self) -> bool:
        return bool(self.entries.found - self.entries.written)

    def reuse(
        self,
        subject: Hashable,
        tables: tuple[Table, ...],
        run: Context,
        compute: Callable[[Context], T],
    ) -> T:
        table, inputs = (
            tables[0],
            cache(partial(self.keys.of, subject, tables, run.seed, run.final, run.subset_only)),
        )
        if self._was_slow.get(subject, True) and self.entries.exist():
            for used in _USES:  # only running a stage shows what it uses of the run
                found = self.entries.get(self._key(inputs(), used, table, run))
                if found is not None:
                    run.used.update(used)
                    return found
        used = self._used.setdefault(getattr(subject, "title", subject), set())
        result, seconds = _timed(compute, replace(run, used=used), subject not in self._was_slow)
        run.used.update(used)
        worth = _WORTH + _WORTH_A_ROW * table.n_rows + _WORTH_A_FEATURE * table.n_features
        self._was_slow[subject] = seconds > worth
        if seconds > worth and UNREPEATABLE not in used:
            kept: Any = result
            if isinstance(result, Selection) and not run.final:
                kept = Selection(result.kept, priority=result.merit, subsets=result.subsets)
            self.entries.put(self._key(inputs(), used, table, run), kept)
        return result

    def journal(self, stage: Any, scorer: Any) -> Callable[..., np.ndarray]:
        if stage.max_seconds is not None:  # a head start would change how far it gets
            return scorer.score
        key = cache(lambda: self.keys.of(stage, scorer.table, scorer.model, scorer.metric, scorer.run.seed))
        return Journal(scorer, self.entries, key)

    def _key(self, inputs: str | None, used: set[str], table: Table, run: Context) -> str | None:
        unwatched = replace(run, used=set())
        model = unwatched.model_for(None, table) if MODEL in used else None
        metric = unwatched.metric_for(None, table) if METRIC in used else None
        return inputs and self.keys.of(inputs, model, metric)


def _timed(compute: Callable[[Context], T], run: Context, first: bool) -> tuple[T, float]:
    """The result and its seconds, less those that the first call spends on compiling or loading kernels."""
    compiling: list[float] = []
    started = perf_counter()
    with install_timer("numba:compiler_lock", compiling.append) if first else nullcontext():
        result = compute(run)
    return result, perf_counter() - started - sum(compiling)
