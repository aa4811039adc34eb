"""Where a study runs, and whether it uses the cache."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

from fspipe.config.settings import Settings
from fspipe.evaluation.plan import Plan
from fspipe.runtime.errors import UserError
from fspipe.runtime.executor import Executor
from fspipe.study.cache.disk import DiskCache
from fspipe.study.cache.entries import Entries
from fspipe.study.cache.keys import Keys
from fspipe.study.cache.resume import Resuming
from fspipe.study.cluster.client import connected

CACHE = ".cache"
_LIMIT = "FSPIPE_CACHE_MB"


@contextmanager
def executor_for(plan: Plan, settings: Settings, runs: Path) -> Iterator[Executor]:
    """The executor that the settings ask for. If they ask for the cache, the plan is given it."""
    address, n_jobs = settings.executor.address, plan.run.n_jobs
    with (
        connected(address, plan) if address else nullcontext(Executor(n_jobs, plan.table.n_bytes)) as executor
    ):
        if settings.cache:
            keys = Keys(plan.table.store)
            cache = DiskCache(Entries(runs / CACHE, _limit(), keys.sources), keys)
            plan.run = replace(plan.run, cache=cache)
            executor = Resuming(executor, plan, cache)
        yield executor


def _limit() -> float:
    text = os.environ.get(_LIMIT) or "1000"
    if not text.isdecimal():
        raise UserError(f"{_LIMIT} should be a whole number of megabytes, but it is '{text}'.")
    return int(text) * 1e6
