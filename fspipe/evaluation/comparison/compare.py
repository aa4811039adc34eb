"""Comparing runs: which is best, which are as good, and how much of the best score is luck."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fspipe.evaluation.comparison.differences import differing_settings, failed_jobs, run_labels
from fspipe.evaluation.comparison.paired import PairedRuns
from fspipe.evaluation.outcome import Outcome
from fspipe.runtime.errors import UserError, listing
from fspipe.runtime.ties import at_least
from fspipe.stages.cut import adjust

Runs = Mapping[str, Outcome]

_OPTIONAL_COLUMNS = ("group", "cost", "gain_p_value")
_TOLERANCE_OF_SCORE, _TOLERANCE_OF_GAIN = 0.005, 0.01


@dataclass
class Group:
    """Runs on the same data, folds and metric, so that their scores pair. All are named by their labels."""

    runs: list[str]
    best: str
    # The smallest subset within the tolerance of the best, or within one paired standard error. None if all leak.
    recommended: str | None
    tolerance: float  # in the metric's units
    corrected_best_score: float | None
    p_values: dict[str, float]  # of each other run's difference from the best: two-sided, Holm-adjusted
    measure: str  # what the front sets against the score: "cost" if every run has one, or else "n_selected"
    front: list[str]  # the runs that no other beats on both, the smallest first
    notes: list[str]


@dataclass(repr=False, eq=False)
class Comparison:
    """``best``, ``recommended``, ``corrected_best_score`` and ``front`` are those of the largest group."""

    results: dict[str, Outcome]  # by label
    # A row a run: run, the settings, score, score_low, score_high, n_selected, stability, p_value, p_vs_best,
    # seconds, on_front and verdict. Where they apply, also group (from 1), cost and gain_p_value.
    table: pd.DataFrame
    settings: list[str]  # the table's columns that are config paths
    groups: list[Group]  # the largest first; a run that pairs with no other is in none, unless it is alone
    overlap: pd.DataFrame  # runs x runs: the features that both selected, as a share of those that either did
    shares: pd.Series  # feature -> the share of runs that selected it, if any did; the highest first
    notes: list[str]
    failed: dict[str, str]  # the label of each job that failed -> its overrides, where they are known

    @property
    def best(self) -> str | None:
        return self.groups[0].best if self.groups else None

    @property
    def recommended(self) -> str | None:
        return self.groups[0].recommended if self.groups else None

    @property
    def corrected_best_score(self) -> float | None:
        return self.groups[0].corrected_best_score if self.groups else None

    @property
    def front(self) -> list[str]:
        return self.groups[0].front if self.groups else []

    def __repr__(self) -> str:
        return f"Comparison({len(self.results)} runs, best={self.best!r}, recommended={self.recommended!r})"


def compare(
    results: Sequence[Outcome], tolerance: float | None = None, failed: Mapping[str, str] | None = None
) -> Comparison:
    """Runs on the same data, folds and metric are tested in pairs. Others are only listed.

    A run that uses a feature which gives the target away is never recommended, and is ranked only if all do.

    Parameters
    ----------
    results : the finished runs.
    tolerance : how much of the best score a smaller subset may give up, in the metric's units. By default 0.5% of
        the best score, and at most 1% of its gain over a model with no features.
    failed : the label and the overrides of each job that failed. By default they are found beside the runs.
    """
    if tolerance is not None and not 0 <= tolerance < np.inf:
        raise UserError(f"tolerance should be 0 or more, in the metric's units, but it is {tolerance}.")
    if not results:
        raise UserError("There are no finished runs to compare.")
    runs = dict(zip(run_labels(results), results, strict=True))
    paired: dict[Hashable, dict[str, Outcome]] = defaultdict(dict)
    for label, result in runs.items():
        if result.score is not None:
            paired[_data_key(result), result.metric, result.folds_digest][label] = result
    contests = [
        {label: run for label, run in members.items() if not _leaks(run)} or members
        for members in paired.values()
    ]
    groups = [
        _group(members, tolerance)
        for members, entered in zip(contests, paired.values(), strict=True)
        if len(entered) > 1 or len(paired) == 1
    ]
    groups.sort(key=lambda group: (group.recommended is None, -len(group.runs)))
    settings = differing_settings(results)
    counts = Counter(name for result in results for name in result.selected)
    shares = pd.Series(dict(counts.most_common()), dtype=float) / len(results)
    notes = [
        *_leak_notes(runs),
        *_left_out_notes(runs, groups),
        *(note for group in groups for note in group.notes),
    ]
    table = _table(runs, settings, groups)
    failed = failed_jobs(results) if failed is None else dict(failed)
    return Comparison(
        runs, table, list(settings), groups, _overlap(runs), shares, list(dict.fromkeys(notes)), failed
    )


def _leaks(result: Outcome) -> list[str]:
    """The features that give the target away, among those that the run or one of its folds selected."""
    suspects = [name for found in result.findings if found["kind"] == "leak" for name in found["features"]]
    in_folds = (
        result.folds["selected"]
        if suspects and result.folds is not None and "selected" in result.folds
        else []
    )
    used = set(result.selected).union(*in_folds)
    return [name for name in suspects if name in used]


def _leak_notes(runs: Runs) -> list[str]:
    leaks = {label: _leaks(result) for label, result in runs.items() if _leaks(result)}
    if not leaks:
        return []
    names = dict.fromkeys(name for found in leaks.values() for name in found)
    return [
        f"Not recommended: {named_runs(list(leaks))}, for using {listing(map(repr, names), 6)}, which may give the "
        "target away. Unless that is known before the target is, add it to data.drop."
    ]


def _default_tolerance(best: Outcome) -> float:
    """The second limit matters where doing nothing scores well, as accuracy does with a rare class."""
    score = best.score or 0.0
    gain = max(score - best.baselines.get("dummy", -np.inf), 0.0)
    return min(_TOLERANCE_OF_SCORE * abs(score), _TOLERANCE_OF_GAIN * gain)


def _data_key(result: Outcome) -> Hashable:
    """Results of ``fspipe.evaluate`` have no digest, so their targets stand in for it."""
    digest: Hashable = result.data_digest
    if digest is None and result.predictions is not None:
        rows = result.predictions[["row", "y", "weight"]].sort_values("row").drop_duplicates("row")
        digest = int(pd.util.hash_pandas_object(rows, index=False).sum())
    return digest, result.task, result.positive


def _group(runs: Runs, tolerance: float | None) -> Group:
    labels, results = list(runs), list(runs.values())
    paired = PairedRuns(results)
    means, sizes = paired.scores, np.array([len(result.selected) for result in results])
    best = min(np.flatnonzero(at_least(means, means.max())), key=lambda run: sizes[run])
    errors, p_values, notes = np.zeros(len(labels)), {}, []
    leads = paired.leads_of(int(best)) if len(labels) > 1 else []
    if leads and leads[0].freedom:
        errors = np.array([lead.error for lead in leads])
        # Two-sided, as the best was picked after the scores were seen.
        raw = {label: lead.p_value() for label, lead in zip(labels, leads, strict=True)}
        del raw[labels[best]]
        p_values = dict(zip(raw, adjust(2 * np.array([*raw.values()], float), "holm").tolist(), strict=True))
    elif leads:
        notes.append("One split without its predictions gives no paired tests and no standard errors.")
    tolerance = _default_tolerance(results[best]) if tolerance is None else tolerance
    close = np.flatnonzero(at_least(means + np.maximum(errors, tolerance), means[best]))
    recommended = min(close, key=lambda run: (sizes[run], run != best, -means[run]))
    priced = all(result.cost is not None for result in results)
    front = _front(np.array([result.cost for result in results]) if priced else sizes, means)
    corrected, why_not = _corrected(runs, paired)
    return Group(
        labels, labels[best], None if _leaks(results[best]) else labels[recommended], tolerance, corrected, p_values,
        "cost" if priced else "n_selected", [labels[run] for run in front], notes + why_not,
    )  # fmt: skip


def _front(prices: np.ndarray, scores: np.ndarray) -> list[int]:
    no_worse = (prices[:, None] <= prices) & at_least(scores[:, None], scores)
    beaten = (no_worse & ~no_worse.T).any(axis=0)
    return [run for run in np.argsort(prices, kind="stable").tolist() if not beaten[run]]


def _corrected(runs: Runs, paired: PairedRuns) -> tuple[float | None, list[str]]:
    """The corrected best score, or a note on why there is none."""
    if len(runs) == 1:
        return None, []
    lacking = [label for label, result in runs.items() if result.predictions is None]
    if lacking:
        return None, [
            f"The best score is not corrected for optimism, and runs are tested on their fold scores alone, as "
            f"{named_runs(lacking)} stored no predictions. "
            "A tracking store gets them only with tracking.predictions=true."
        ]
    score = paired.corrected_best_score()
    too_small = "The best score is not corrected for optimism, as the folds are too small to resample."
    return score, [too_small] if score is None else []


def _left_out_notes(runs: Runs, groups: Sequence[Group]) -> list[str]:
    scored = {label: result for label, result in runs.items() if result.score is not None}
    notes = []
    unscored = [label for label in runs if label not in scored]
    if unscored:
        notes.append(f"There is no held-out score to compare for {named_runs(unscored)}.")
    keys = {"data": _data_key, "metric": lambda run: run.metric, "folds": lambda run: run.folds_digest}
    apart = [what for what, key in keys.items() if len({key(run) for run in scored.values()}) > 1]
    if apart:
        tested = {label for group in groups for label in group.runs}
        alone = [label for label in scored if label not in tested]
        text = f"The runs differ in their {' and '.join(apart)}, and only runs that share them can be tested."
        text += f" Listed but not tested: {named_runs(alone)}." if alone else " Each group is tested apart."
        if _follows_seed(scored, apart):
            text += " Fix evaluation.seed to sweep seed over the same folds."
        notes.append(text)
    return notes


def _follows_seed(runs: Runs, apart: list[str]) -> bool:
    return apart == ["folds"] and len({result.config.get("seed") for result in runs.values()}) > 1


def named_runs(labels: Sequence[str]) -> str:
    return f"{'runs' if len(labels) > 1 else 'run'} {listing(labels, 6)}"


def _table(runs: Runs, settings: Mapping[str, list[Any]], groups: Sequence[Group]) -> pd.DataFrame:
    figures = pd.DataFrame([_row(label, result, groups) for label, result in runs.items()])
    figures["group"] = figures["group"].astype("Int64")
    unused = [name for name in _OPTIONAL_COLUMNS if figures[name].isna().all()]
    # As objects, so that a whole number stays whole beside a missing value.
    differences = pd.DataFrame({"run": list(runs), **settings}, dtype=object)
    return pd.concat([differences, figures.drop(columns=unused)], axis=1)


def _row(label: str, result: Outcome, groups: Sequence[Group]) -> dict[str, Any]:
    group = next((group for group in groups if label in group.runs), None)
    low, high = result.score_ci or (None, None)
    roles = [role for role in ("best", "recommended") if getattr(group, role, None) == label]
    row = {
        "group": groups.index(group) + 1 if group and len(groups) > 1 else None,
        "score": result.score,
        "score_low": low,
        "score_high": high,
        "n_selected": len(result.selected),
        **{name: getattr(result, name) for name in ("cost", "stability", "p_value", "gain_p_value")},
        "p_vs_best": group and group.p_values.get(label),
        "seconds": result.seconds,
        "on_front": bool(group and label in group.front),
        "verdict": ", ".join([*roles, "leaks"] if _leaks(result) else roles),
    }
    return {name: np.nan if value is None else value for name, value in row.items()}


def _overlap(runs: Runs) -> pd.DataFrame:
    subsets = [set(result.selected) for result in runs.values()]
    shares = [[len(a & b) / len(a | b) if a or b else 1.0 for b in subsets] for a in subsets]
    return pd.DataFrame(shares, index=list(runs), columns=list(runs))
