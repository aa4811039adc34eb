"""The disk cache: which stages, baselines and searches are worth keeping, and under which keys."""

import hashlib
from collections.abc import Callable, Hashable
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import cache, partial
from time import perf_counter
from typing import Any, TypeVar

import numpy as np
from numba.core.event import install_timer

from fspipe.core.cache import Cache
from fspipe.core.context import CLOCK, METRIC, MODEL, Context
from fspipe.core.table import Table
from fspipe.stages.selection import Selection
from fspipe.study.entries import Entries
from fspipe.study.journal import Journal
from fspipe.study.keys import Keys

T = TypeVar("T")

_WORTH = 0.025  # seconds; an entry takes about a millisecond to write
_SURELY_WORTH = 1.0  # more than imports or a busy machine would explain
_USES: list[set[str]] = [set(), {MODEL}, {METRIC}, {MODEL, METRIC}]


class DiskCache(Cache):
    """One job's view of the cache. The clock decides only what is kept, never a result."""

    def __init__(self, entries: Entries, store: Any) -> None:
        self.entries, self.keys = entries, Keys(store)
        self._seconds: dict[Hashable, float] = {}  # what each subject took last time
        # Never forgotten, since a later fit may find in a memo what an earlier one made from the model.
        self._used: dict[str, set[str]] = {}

    @property
    def reused(self) -> bool:
        return bool(self.entries.found - self.entries.written)

    def reuse(
        self,
        subject: Hashable,
        tables: tuple[Table, ...],
        run: Context,
        compute: Callable[[Context], T],
        effort: Callable[[], float],
    ) -> T:
        kind, before = self.kind(getattr(subject, "title", subject)), self._seconds.get(subject)
        worth = _WORTH + 10 * self.keys.seconds(tables[0])
        known = (before is None or before > worth) and self.entries.has_kind(kind)
        inputs = partial(self.keys.of, subject, tables, run.seed, run.final)
        if known and (entry := self._find(inputs(), tables[0], run)):
            run.used.update(entry[0])
            return entry[1]
        used = self._used.setdefault(kind, set())
        result, seconds = _timed(compute, replace(run, used=used), before is None)
        run.used.update(used)
        self._seconds[subject] = seconds
        # One slow fit may be an accident, so it needs an earlier one or the estimate to agree.
        costly = seconds > worth and (known or seconds > _SURELY_WORTH or (before or effort()) > worth)
        if costly and CLOCK not in used:
            kept = Selection(result.kept) if isinstance(result, Selection) and not run.final else result
            self.entries.put(kind, self._key(inputs(), used, tables[0], run), (sorted(used), kept))
        return result

    def journal(self, stage: Any, scorer: Any) -> Callable[..., np.ndarray]:
        if stage.max_seconds is not None:  # a head start would change how far it gets
            return scorer.score
        search = cache(
            lambda: self.keys.of(stage, scorer.table, scorer.model, scorer.metric.name, scorer.run.seed)
        )
        kind = self.kind(f"journal {stage.title} {scorer.model.name}")
        return Journal(scorer, self.entries, kind, lambda position: self.key(search(), position))

    def kind(self, name: object) -> str:
        """A coarse description of some work, for ``Entries.has_kind``."""
        return f"{name} {self.keys.store.shape}"

    def key(self, inputs: str | None, part: object) -> str | None:
        """The key of one ``part`` of the work on ``inputs``, with the libraries that are installed here."""
        with suppress(OSError):
            return (
                inputs
                and hashlib.sha256(f"{inputs} {part} {self.keys.sources.installed}".encode()).hexdigest()
            )
        return None

    def _find(self, inputs: str | None, table: Table, run: Context) -> Any:
        """Only running a stage shows what it uses of the run, so each possibility is tried."""
        entries = (self.entries.get(self._key(inputs, used, table, run)) for used in _USES)
        return next(filter(None, entries), None)

    def _key(self, inputs: str | None, used: set[str], table: Table, run: Context) -> str | None:
        aside = replace(run, used=set())
        model = self.keys.of(aside.model_for(None, table)) if MODEL in used else ""
        metric = aside.metric_for(None, table).name if METRIC in used else ""
        return None if model is None else self.key(inputs, (model, metric))


def _timed(compute: Callable[[Context], T], run: Context, first: bool) -> tuple[T, float]:
    """The result and its seconds, less those that the first call spends on compiling or loading kernels."""
    compiling: list[float] = []
    started = perf_counter()
    with install_timer("numba:compiler_lock", compiling.append) if first else nullcontext():
        result = compute(run)
    return result, perf_counter() - started - sum(compiling)
