"""A quick version of benchmarks/calibration.py."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

from fspipe.core.permutations import permutation_scheme
from fspipe.data.ingest import make_table
from fspipe.evaluation.nested import fold, outer
from tests.evaluation import simulation
from tests.evaluation.designs import DESIGNS

NULLS, PLANTED = 25, 8


@pytest.fixture(scope="module")
def nulls():
    return {title: simulation.trials(title, 0.0, range(NULLS)) for title in DESIGNS}


@pytest.mark.slow
def test_false_positives_stay_near_the_level(nulls):
    pooled = pd.concat(nulls.values())
    assert (simulation.rates(pooled) <= binom.ppf(0.99, len(pooled), 0.05) / len(pooled)).all()
    for title, found in nulls.items():
        assert simulation.rates(found).max() * NULLS <= binom.ppf(0.9995, NULLS, 0.05), title


@pytest.mark.slow
def test_null_scores_are_not_above_chance(nulls):
    for title, found in nulls.items():
        if "trend" not in title and "within_class" not in title:  # their null features do predict
            assert found["excess"].mean() < 3 * found["excess"].sem(), title


@pytest.mark.slow
def test_planted_signal_is_found():
    planted = pd.concat(simulation.trials(title, simulation.SIGNAL, range(PLANTED)) for title in DESIGNS)
    assert (simulation.rates(planted) > 0.5).all()
    assert planted["covered"].mean() >= simulation.COVERAGE


def test_selecting_outside_the_folds_would_be_caught(monkeypatch):
    honest = fold.fit_chain

    def leaky(plan, train, run):
        seen_all = honest(plan, plan.table, run).kept
        fit = honest(plan, train.select(seen_all), run)
        fit.kept = seen_all
        return fit

    monkeypatch.setattr(outer, "fit_chain", leaky)
    excess = simulation.trials("Independent rows", 0.0, range(NULLS))["excess"]
    assert np.mean(excess) > 3 * excess.sem()


def test_autocorrelated_targets_are_shifted_within_their_groups():
    study = DESIGNS["Groups, autocorrelated within"](np.random.default_rng(0), 0.0)
    groups = study.rows["groups"]
    order = permutation_scheme(make_table(study.X, study.y, groups=groups)).draw(np.random.default_rng(0))
    assert (groups[order] == groups).all()
    assert (np.diff(order.reshape(16, 15)) % 15 == 1).all()
    assert (order != np.arange(240)).any()
