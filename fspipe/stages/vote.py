"""Stages run side by side, as one stage."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from fspipe.core.context import Context
from fspipe.data.table import Table
from fspipe.data.target import TASKS
from fspipe.runtime.errors import UserError, listing
from fspipe.runtime.params import Count, Fraction
from fspipe.runtime.ties import at_least
from fspipe.stages.base import Stage
from fspipe.stages.catalog import build_stage, register
from fspipe.stages.chain import Chain, uses_merit
from fspipe.stages.cut import Cut
from fspipe.stages.ranking import surplus_note
from fspipe.stages.selection import Selection

_DEFAULT_BRANCHES = {name: {"method": name} for name in ("anova", "mutual_info", "random_forest")}


@register("vote")
class Vote(Stage):
    """Runs several branches on the same features, and combines their verdicts.

    A branch ranks the features that it kept above those that it dropped, and then by its scores, if it has any.
    Ties share their mean rank. The score is the number of votes or, for ``mean_rank``, minus the mean rank.

    Parameters
    ----------
    branches
        Label -> a stage's settings, such as {method: anova, k: 20}; or a mapping of labelled stages, which run
        as a chain; or a Stage. By default anova, mutual_info and random_forest, each with its default cut.
    rule
        Keep what any branch kept (union), what all did (intersection), what more than half did (majority), or
        the best by mean rank (mean_rank): as many as the branches kept on average, unless k or fraction says.
    k
        Keep at most this many of the features that meet the rule, the best by mean rank.
    fraction
        As k, but a share of the features, rounded up.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> branches = {"f": {"method": "anova", "k": 3}, "ranks": {"method": "kruskal", "k": 3}}
    >>> vote = Vote(branches=branches, rule="intersection").fit(*load_wine(return_X_y=True, as_frame=True))
    >>> vote.get_feature_names_out().tolist()
    ['flavanoids', 'proline']
    """

    tasks = TASKS
    kind = "combiner"
    suits = "Hedging between methods that see different kinds of signal."
    complexity = "the sum of its branches"

    branches: Mapping[str, Any] | None = None
    rule: Literal["union", "intersection", "majority", "mean_rank"] = "majority"
    k: Count | None = None
    fraction: Fraction | None = None

    def _built(self, where: str = "vote") -> dict[str, Stage]:
        branches = _DEFAULT_BRANCHES if self.branches is None else self.branches
        return _build_all(branches, f"{where}.branches")

    @property
    def uses_target(self) -> bool:  # type: ignore[override]
        try:
            return any(branch.uses_target for branch in self._built().values())
        except UserError:  # scikit-learn allows any value until fit
            return True

    @property
    def uses_merit(self) -> bool:
        return any(uses_merit(branch) for branch in self._built().values())

    def implied_task(self) -> str:
        return Chain(list(self._built().items()), task=self.task).implied_task()  # type: ignore[call-arg]

    def validate(self, where: str | None = None) -> None:
        super().validate(where)
        for label, branch in self._built(where or self.title).items():
            branch.validate(f"{where or self.title}.branches.{label}")

    def check(self, table: Table, run: Context) -> None:
        for label, branch in self._built().items():
            if branch.has_constraints:
                raise UserError(f"branches.{label}: set keep, feature_groups and costs for the whole vote.")
            try:
                branch.verify(table, run)
            except UserError as error:
                raise UserError(f"branches.{label}: {error}") from None

    def effort(self, table: Table, run: Context) -> float:
        return sum(Chain([pair]).effort(table, run) for pair in self._built().items())

    def most_kept(self, n_features: int) -> int:
        counts, limit = [b.most_kept(n_features) for b in self._built().values()], Cut(self.k, self.fraction)
        if self.rule == "mean_rank" and limit != Cut():
            return limit.limit(n_features)
        return min(sum(counts) // self._needed(len(counts)), limit.limit(n_features))

    def _needed(self, branches: int) -> int:
        return {"union": 1, "majority": branches // 2 + 1}.get(self.rule, branches)

    def select(self, table: Table, run: Context) -> Selection:
        cut, units = Cut(self.k, self.fraction), table.units
        if self.rule == "mean_rank" or cut != Cut():
            run = replace(run, subset_only=False)  # otherwise a branch may leave out its scores
        # The same stage objects each time, so that a chain finds its target-free work again.
        branches = table.memo(("branches", self), self._built)
        found = {label: branch.apply(table, run) for label, branch in branches.items()}
        votes = np.sum([selection.kept for selection in found.values()], axis=0)
        rank = units.spread(np.mean([_ranks(selection, table) for selection in found.values()], axis=0), 0.0)
        if self.rule != "mean_rank":
            scores, needed = votes.astype(float), self._needed(len(found))
        else:
            scores, needed = -rank, 0
            cut = cut if cut != Cut() else Cut(k=math.ceil(units.reduce(votes).sum() / len(found)))
        priority = np.where(votes >= needed, -rank, -rank - units.count)
        kept = cut.apply(units, scores, priority, None)[0] & (votes >= needed)

        def reason(j: int) -> str:
            if votes[j] >= needed:
                return f"its mean rank is {rank[j]:,.1f}; the top {cut.limit(units.count):,} stay"
            against = listing(f"{label} ({s.reason(j)})" for label, s in found.items() if not s.kept[j])
            return f"{votes[j]} of {len(found)} branches kept it, and it needs {needed}; dropped by {against}"

        columns = {"mean_rank": rank} | {f"kept_by_{label}": s.kept for label, s in found.items()}
        notes = [f"{label}: {note}" for label, s in found.items() for note in s.notes]
        facts = {"branches": {label: {"n_out": int(s.kept.sum()), **s.facts} for label, s in found.items()}}
        notes += surplus_note(self.k, table)
        return Selection(kept, reason, scores, priority, columns=columns, facts=facts, notes=notes)


def _build_all(settings: Any, where: str) -> dict[str, Stage]:
    """Labelled stages. One set to null is left out, so that an override can drop it."""
    if not isinstance(settings, Mapping) or all(item is None for item in settings.values()):
        raise UserError(
            f"{where} should hold labelled stages, such as {{f: {{method: anova}}}}, not {settings!r}."
        )
    return {label: _build(item, f"{where}.{label}") for label, item in settings.items() if item is not None}


def _build(settings: Any, where: str) -> Stage:
    if isinstance(settings, Stage):
        return settings
    if not isinstance(settings, Mapping):
        raise UserError(f"{where} should be a stage, such as {{method: anova}}, but it is {settings!r}.")
    if "method" in settings or not all(
        isinstance(item, Mapping | Stage | None) for item in settings.values()
    ):
        return build_stage(settings, where)
    return Chain(list(_build_all(settings, where).items()))


def _ranks(selection: Selection, table: Table) -> np.ndarray:
    """Each unit's rank, from 1: by how many of a chain's stages it passed, then by its last score."""
    passed, score = np.zeros(table.n_features), np.zeros(table.n_features)
    steps = [(step.entered, step.selection) for step in selection.steps]
    for entered, verdict in steps or [(np.arange(table.n_features), selection)]:
        passed[entered] += verdict.kept
        merit = verdict.merit
        score[entered] = 0.0 if merit is None else np.where(np.isnan(merit), -np.inf, merit)
    passed, score = table.units.reduce(passed), table.units.reduce(score)
    order = np.lexsort((-score, -passed))
    tied = (np.diff(passed[order]) == 0) & at_least(score[order][1:], score[order][:-1])
    tier, ranks = np.append(0, np.cumsum(~tied)), np.empty(len(order))
    sizes = np.bincount(tier)
    ranks[order] = (np.cumsum(sizes) - (sizes - 1) / 2)[tier]
    return ranks
