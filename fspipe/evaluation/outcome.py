"""The outcome of a study, as plain data. The terminal, run folder, MLflow and report each render it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import pandas as pd

from fspipe.runtime.errors import UserError

FORMAT = 1
LISTED = "listed in keep"  # the reason of a feature that no stage could drop
HELD_OUT = "held_out"  # in folds.csv: the group, or the value of the folds' column, that a fold left out
_APART = {"in_summary": False}

Finding = dict[str, Any]


def finding(kind: str, message: str, features: Iterable[str] = ()) -> Finding:
    """Something that a user should know before trusting a score."""
    return {"kind": kind, "message": message, "features": list(features)}


@dataclass(repr=False, eq=False)
class Outcome:
    """What a study found. A value that was not computed is None. ``fspipe.Result`` describes the main fields."""

    # The fields before ``features`` make up summary.json.

    task: str
    metric: str
    model: str
    n_rows: int
    n_features: int
    selected: list[str]  # in the table's order
    # One a stage: label, method, kind, n_in, n_out, seconds, engine, and the stage's own facts.
    stages: list[dict[str, Any]]
    run_id: str | None = None
    name: str | None = None  # of the data
    target: str | None = None
    classes: list[Any] | None = None
    positive: Any = None
    model_choice: str | None = None  # under model: auto, why this model was chosen
    cost: float | None = None
    design: str | None = None  # how the score was held out, in words
    n_groups: int | None = None  # of rows that belong together, declared or found
    score: float | None = None
    score_ci: list[float] | None = None
    train_score: float | None = None
    holdout_score: float | None = None
    holdout_ci: list[float] | None = None
    metrics: dict[str, float] = field(default_factory=dict)  # the task's usual ones, held out like score
    baselines: dict[str, float] = field(default_factory=dict)
    gains: dict[str, dict[str, Any]] = field(default_factory=dict)  # baseline -> mean, ci
    holdout_baselines: dict[str, float] = field(default_factory=dict)
    # If the holdout is several files: each one's n_rows, score, ci and baselines, by its name.
    validation: dict[str, dict[str, Any]] = field(default_factory=dict)
    stability: float | None = None
    test: str | None = None
    hypothesis: str | None = None  # what p_value is against: chance, within_groups or within_class
    test_note: str | None = None  # what was permuted, or why there is no p-value
    permutations: int | None = None
    p_value: float | None = None
    smallest_p: float | None = None
    null_mean: float | None = None
    gain_p_value: float | None = None  # with keep: whether the other features add anything to it
    tuned: dict[str, Any] = field(default_factory=dict)
    refit_note: str | None = None  # how the standard errors were found, or why there are none
    stand_ins: list[dict[str, Any]] = field(default_factory=list)  # feature, stand_in, correlation
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    excluded: dict[str, str] = field(default_factory=dict)  # columns that never were features, and why
    seconds: float | None = None
    command: str | None = None  # repeats the run
    overrides: dict[str, str] = field(default_factory=dict)  # key -> value, as on the command line
    data_digest: str | None = None
    folds_digest: str | None = None  # equal for runs whose fold scores can be paired
    versions: dict[str, str] = field(default_factory=dict)

    features: pd.DataFrame = field(default_factory=pd.DataFrame, metadata=_APART)
    # By file name under stages/, without .csv: "screen", "search.path", "embed.penalty_path".
    stage_tables: dict[str, pd.DataFrame] = field(default_factory=dict, metadata=_APART)
    # repeat, fold, n_train, n_test, score, baseline_<name>, metric_<name>, n_selected, selected (a list)
    folds: pd.DataFrame | None = field(default=None, metadata=_APART)
    # k, score, score_low, score_high, gain (over all features), features (a list: the final fit's subset)
    sizes: pd.DataFrame | None = field(default=None, metadata=_APART)
    null_scores: pd.DataFrame | None = field(default=None, metadata=_APART)  # score; with keep, gain too
    coefficients: pd.DataFrame | None = field(default=None, metadata=_APART)
    # Under preprocess: woe. Only bin_levels quotes levels that may not be shared.
    scorecard: pd.DataFrame | None = field(default=None, metadata=_APART)
    bins: pd.DataFrame | None = field(default=None, metadata=_APART)
    bin_levels: pd.DataFrame | None = field(default=None, metadata=_APART)
    predictions: pd.DataFrame | None = field(default=None, metadata=_APART)
    config: dict[str, Any] = field(default_factory=dict, metadata=_APART)
    folder: Path | None = field(default=None, metadata=_APART)

    def subset(self, k: int) -> list[str]:
        """The final fit's subset of another size.

        Parameters
        ----------
        k
            The number of features. A feature group counts as one, and those in ``keep`` do not count.

        Returns
        -------
        The features' names, in the table's order, with those in ``keep``.
        """
        if self.sizes is None:
            raise UserError(
                "This run has no subsets of other sizes, as none of its stages ranks the features."
            )
        most = int(self.features["rank"].max())
        if not 1 <= k <= most:
            raise UserError(f"k should be from 1 to {most:,}, the number of usable features, but it is {k}.")
        listed = self.sizes["features"][self.sizes["k"] == k].tolist()
        return list(listed[0]) if listed else self.features["feature"][self.features["rank"] <= k].tolist()

    def summary(self) -> dict[str, Any]:
        """The content of summary.json."""
        return {"format": FORMAT} | {name: getattr(self, name) for name in SUMMARY_FIELDS}

    def __repr__(self) -> str:
        figures = {"score": self.score, "stability": self.stability, "p_value": self.p_value}
        shown = "".join(f", {name}={value:.4g}" for name, value in figures.items() if value is not None)
        size = f"{len(self.selected)} of {self.n_features} features"
        return f"{type(self).__name__}({size}, metric={self.metric!r}{shown})"


SUMMARY_FIELDS = [item.name for item in fields(Outcome) if item.metadata.get("in_summary", True)]
