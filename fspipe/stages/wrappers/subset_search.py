"""The base of subset searches."""

import math
from typing import ClassVar

import numpy as np

from fspipe.core.context import Context
from fspipe.core.splits import fold_count
from fspipe.data.table import Table
from fspipe.runtime.errors import UserError, counted
from fspipe.runtime.params import Count, Positive
from fspipe.scorers.base import Scorer
from fspipe.search.archive import Archive, Entry
from fspipe.search.driver import Driver
from fspipe.search.protocol import Search, only
from fspipe.search.sequential import trim
from fspipe.search.space import Space
from fspipe.stages.selection import Selection
from fspipe.stages.wrappers.base import engine_facts
from fspipe.stages.wrappers.search_reasons import SearchReasons
from fspipe.stages.wrappers.subsets import SubsetStage, constant_target, records

USUAL_SIZE = 25  # for estimates: where a search of many features tends to stop growing


class SearchStage(SubsetStage):
    """A subclass implements ``search``. Folds, the cache, budgets, the choice and the records are done here.

    Parameters
    ----------
    max_evaluations
        Stop once this many distinct subsets have been scored. What is left of it may go, after the choice, on
        finding what each dropped feature would have added.
    max_seconds
        Stop after about this long in each fit. The result then depends on the machine, and a note says so.

    Examples
    --------
    >>> class RandomSearch(SearchStage):
    ...     max_evaluations: int = 200
    ...
    ...     def search(self, space, rng):
    ...         while True:
    ...             scores = yield space.random(rng, 20)
    >>> from sklearn.datasets import load_iris
    >>> RandomSearch(k=1).fit(*load_iris(return_X_y=True, as_frame=True)).get_feature_names_out().tolist()
    ['petal width (cm)']
    """

    # Whether it works through the sizes to an end of its own. Otherwise running out of evaluations is
    # normal, and for ``k: auto`` some are set aside to try smaller versions of its best subset.
    systematic: ClassVar[bool] = False

    max_evaluations: Count | None = None
    max_seconds: Positive | None = None

    # What a subclass provides

    def search(self, space: Space, rng: np.random.Generator) -> Search:
        """Yield batches of subsets of ``range(space.n)``, and receive their mean scores."""
        raise NotImplementedError

    def planned(self, space: Space, table: Table, run: Context) -> tuple[int, float]:
        """About how many subsets the search scores if no budget stops it, and their typical size."""
        size = min(space.high, max(space.low, min(space.n / 2, 4 * USUAL_SIZE)))
        return min(space.count, self.max_evaluations or 2000), size

    def remembered(self) -> float:
        """How many scores to cache. A search that never repeats itself can save the memory."""
        return math.inf

    def start(self, space: Space, table: Table, run: Context) -> Search:
        """The search for this table. Override it only if the choice of algorithm depends on the model."""
        return self.search(space, run.rng(self.title))

    # The rest

    @property
    def _trims(self) -> bool:
        return self.k == "auto" and not self.systematic

    def search_budget(self, space: Space) -> int | None:
        """The part of ``max_evaluations`` that ``search`` may use."""
        budget = self.max_evaluations
        return budget - min(budget // 5, 3 * space.high) if budget and self._trims else budget

    def effort(self, table: Table, run: Context) -> float:
        count, size = self.planned(self.space(table), table, run)
        seconds = self.scoring_seconds(table, run, min(count, self.max_evaluations or 10**30), size)
        return min(seconds, self.max_seconds or math.inf)

    def select(self, table: Table, run: Context) -> Selection:
        nothing = constant_target(table)
        if nothing:
            return nothing
        space = self.space(table)
        if space.low == space.n and run.subset_only:
            return Selection(np.ones(table.n_features, dtype=bool))
        scorer, notes = self.scorer(table, run)
        driver = self._explore(space, scorer, run)
        archive = driver.archive
        chosen = self.choose(archive.path, space, scorer.metric)
        kept = table.units.mask(chosen.subset)
        notes += self._stop_notes(driver) + self.shortfall(chosen.subset, table)
        subsets = [entry.subset for entry in archive.path]
        if not run.final:
            return Selection(kept, notes=notes, subsets=subsets)
        tables = records(archive, table)
        facts = engine_facts(scorer) | {"evaluations": archive.evaluations, "inner_score": chosen.score}
        rows = " on the training rows" if fold_count(self.folds) == 0 else ""
        facts["inner_metric"] = scorer.metric.name + rows
        reasons = self._reasons(driver, chosen, table)
        return Selection(kept, reasons, tables=tables, facts=facts, notes=notes, subsets=subsets)

    def _explore(self, space: Space, scorer: Scorer, run: Context) -> Driver:
        archive, budget = Archive(space, self.remembered()), self.max_evaluations
        count, size = self.planned(space, scorer.table, run)
        chunk = self.chunk(scorer.table, run, size)
        with run.progress.task(self.title, min(count, budget or 10**18)) as advance:
            driver = Driver(archive, run.cache.journal(self, scorer), self.max_seconds, chunk, advance)
            if self.chooses_size or not space.high:
                driver.run(only(()))
            if space.high:
                driver.run(self.start(space, scorer.table, run), self.search_budget(space))
            self._require_candidates(driver)
            if self._trims:
                smaller = trim(space, lambda: self.choose(archive.path, space, scorer.metric).subset)
                driver.run(smaller, budget)
        if driver.stopped_by == "max_seconds":
            run.unrepeatable()
        return driver

    def _require_candidates(self, driver: Driver) -> None:
        archive = driver.archive
        if driver.stopped_by and not any(0 < len(e.subset) <= archive.space.high for e in archive.path):
            raise UserError(
                f"{self.title} reached {driver.stopped_by} after {counted(archive.evaluations, 'subset')}, before "
                f"it had scored any within the limits on size and cost. Raise {driver.stopped_by}."
            )

    def _stop_notes(self, driver: Driver) -> list[str]:
        done = counted(driver.archive.evaluations, "subset")
        if driver.stopped_by == "max_seconds":
            return [f"The search hit max_seconds after {done}, so another run may choose differently."]
        if driver.stopped_by and self.systematic:
            return [f"The search hit max_evaluations after {done}, before it was complete."]
        return []

    def _reasons(self, driver: Driver, chosen: Entry, table: Table) -> SearchReasons:
        reasons = SearchReasons(table, driver.archive, chosen, self.enough)
        room = 0 if driver.stopped_by else (self.max_evaluations or math.inf) - driver.archive.evaluations
        grown = reasons.unanswered() if room else []
        if 0 < len(grown) <= room:
            reasons.extra = dict(
                zip(grown, driver.score(grown, chosen.subset).mean(axis=1).tolist(), strict=True)
            )
        return reasons
