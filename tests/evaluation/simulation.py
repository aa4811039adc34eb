"""Simulated studies, and what each p-value and interval made of them."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from fspipe import Chain, Context, make_chain, make_stage
from fspipe.data.ingest import make_table
from fspipe.data.table import Table
from fspipe.evaluation.nested.fold import fit_chain
from fspipe.evaluation.nested.importance import importance_columns
from fspipe.evaluation.nested.model_choice import choose_model
from fspipe.evaluation.nested.outer import run_fold
from fspipe.evaluation.nested.scores import Scores
from fspipe.evaluation.plan import Plan, make_plan
from fspipe.evaluation.protocol import Protocol
from fspipe.evaluation.significance.nulls import BeyondKeep, Null
from fspipe.evaluation.significance.tests import significance
from fspipe.runtime.executor import Executor
from tests.evaluation.designs import DESIGNS, Study

LEVEL, LIMIT, COVERAGE = 0.05, 0.065, 0.9
SIGNAL = 0.8
TESTS = ("refit", "frozen", "feature")
MODELS = {"default": "auto", "boosted": "lightgbm"}  # of the pipelines that can be simulated


def plan_of(study: Study, seed: int, pipeline: str | None = None) -> Plan:
    keep, model = study.keep or None, study.model or MODELS.get(pipeline)
    # Always keeping three is the hard case: the model is never the dummy, whose p-value is 1.
    screen = Chain([("screen", make_stage("anova", k=3))], keep=keep)
    chain = make_chain(pipeline, keep=keep) if pipeline else screen
    trees = make_chain("boosted", keep=keep).set_params(model=None) if model == "auto" else None
    protocol = Protocol(**{"test": "refit"} | study.protocol, seed=seed, baselines=["dummy"], permutations=19)
    table = make_table(study.X, study.y, **study.rows)
    return make_plan(chain.set_params(model=None), table, protocol, Context(model, seed=seed), trees=trees)


@cache
def new_rows(title: str) -> Table:
    """Enough further studies of a design, end to end, to give a model's true score."""
    studies = [DESIGNS[title](np.random.default_rng([seed, 2]), SIGNAL) for seed in range(100)]
    X = pd.concat([pd.DataFrame(study.X) for study in studies])
    X = X if isinstance(studies[0].X, pd.DataFrame) else X.add_prefix("x")
    given = studies[0].rows
    rows = {
        name: np.concatenate([study.rows[name] for study in studies])
        for name in given.keys() & {"sample_weight", "exposure"}
    }
    table = make_table(
        X, np.concatenate([study.y for study in studies]), task=given.get("task", "auto"), **rows
    )
    return table.constrained(studies[0].keep)


class UntilBeaten(Executor):
    """Skips the permutations that cannot change the verdict: of 19, one as high as the score puts p above 0.05."""

    def __init__(self, score: float, tested: type[Null]) -> None:
        super().__init__()
        self.score, self.tested = score, tested

    def map(
        self, function: Callable[..., Any], shared: Any, items: Sequence[Any]
    ) -> Generator[Any, None, None]:
        settled = not isinstance(shared, self.tested)
        for item in items:
            found = np.nan if settled else function(shared, item, 1)  # NaN counts against significance
            settled |= shared.score_weights is None and not found < self.score
            yield found


def trial(title: str, signal: float, seed: int, pipeline: str | None = None) -> dict[str, float]:
    """One simulated study, through the steps of ``fspipe.evaluate`` but without building its tables."""
    study = DESIGNS[title](np.random.default_rng([seed, int(signal > 0)]), signal)
    plan = plan_of(study, seed, pipeline)
    folds = [run_fold(plan, number, 1) for number in range(len(plan.splits))]
    chosen = choose_model(plan, plan.development, 1).plan
    final = fit_chain(chosen, plan.development, chosen.context(1))
    scores = Scores(plan, folds, final.train_score(plan.development, plan.metric))
    found = dict.fromkeys(TESTS, np.nan)
    tests = {"refit": plan.protocol.test, "frozen": "frozen"}
    if "time" in study.rows or plan.protocol.test == "within_class":
        del tests["frozen"]
    executor = UntilBeaten(scores.score.value, BeyondKeep if study.keep else Null)
    for column, test in tests.items():
        outcome = significance(replace(plan, protocol=replace(plan.protocol, test=test)), scores, executor)
        found[column] = outcome.get("gain_p_value" if study.keep else "p_value") or 1.0  # withheld: no claim
    evidence = [
        (test, fold.kept, fold.reliance) for (_, (_, test)), fold in zip(plan.splits, folds, strict=True)
    ]
    adjusted = importance_columns(plan.table, evidence)["p_adjusted"]
    found["feature"] = min(adjusted[~np.isin(plan.table.schema.position, study.stand_ins)], default=np.nan)
    found["excess"] = scores.gain("keep_only" if study.keep else "dummy").value
    if signal:
        low, high = scores.score.score_interval(plan.metric) or (np.nan, np.nan)
        new = new_rows(title)
        new = new.select(np.isin(new.names, plan.table.names))
        truth = plan.metric(new.y, final.predict(new), new.weights)[0]
        found |= {"covered": low <= truth <= high, "width": high - low}
    return found


def trials(title: str, signal: float, seeds: range, pipeline: str | None = None) -> pd.DataFrame:
    with threadpool_limits(1):
        return pd.DataFrame([trial(title, signal, seed, pipeline) for seed in seeds])


def rates(frame: pd.DataFrame) -> pd.Series:
    """The share of studies that each test calls significant."""
    p = frame[list(TESTS)]
    return (p <= LEVEL).where(p.notna()).mean().astype(float)
