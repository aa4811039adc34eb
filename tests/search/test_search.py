"""Searches on lookup-table landscapes, whose optima are known by brute force."""

from itertools import combinations, count, pairwise

import numpy as np
import pytest

from fspipe.search.archive import Archive, Entry
from fspipe.search.choice import choose
from fspipe.search.driver import Driver
from fspipe.search.exhaustive import branch_and_bound, every_subset
from fspipe.search.local import annealing, best_first, hill_climbing
from fspipe.search.population import _mutated, ant_colony, genetic
from fspipe.search.sequential import backward, forward, trim
from fspipe.search.space import Space

SEARCHES = {
    "forward": lambda space, rng: forward(space),
    "forward_floating": lambda space, rng: forward(space, floating=True),
    "backward": lambda space, rng: backward(space),
    "backward_floating": lambda space, rng: backward(space, floating=True),
    "exhaustive": lambda space, rng: every_subset(space),
    "hill_climbing": lambda space, rng: hill_climbing(space, rng, 5, None),
    "best_first": lambda space, rng: best_first(space, 5),
    "annealing": lambda space, rng: annealing(space, rng, 1500, 0.5, None),
    "genetic": lambda space, rng: genetic(space, rng, 30, 0.9, 2.0, 25),
    "ant_colony": lambda space, rng: ant_colony(space, rng, 20, 0.5, 1.0, 25),
}


def is_allowed(space, subset):
    return space.low <= len(subset) <= space.high and space.affords(subset)


def explore(search, space, landscape, budget=None, seed=0, **settings):
    """The driver after the search, and every subset that it had scored."""
    asked = []

    def score(subsets, base):
        assert base is None or all(len(set(subset) ^ set(base)) == 1 for subset in subsets)
        assert all(list(subset) == sorted(set(subset)) for subset in subsets)
        asked.extend(subsets)
        return np.array([[landscape(subset)] for subset in subsets], dtype=float)

    driver = Driver(Archive(space), score, **settings)
    driver.run(SEARCHES.get(search, search)(space, np.random.default_rng(seed)), budget)
    return driver, asked


def found(search, space, landscape, **settings):
    path = explore(search, space, landscape, **settings)[0].archive.path
    return choose([entry for entry in path if is_allowed(space, entry.subset)]).subset


def allowed(space):
    subsets = (s for size in range(space.n + 1) for s in combinations(range(space.n), size))
    return [subset for subset in subsets if is_allowed(space, subset)]


def additive(values):
    return lambda subset: 10 + values[list(subset)].sum()


def rugged(n, seed):
    table = np.random.default_rng(seed).random(2**n)
    return lambda subset: table[sum(1 << unit for unit in subset)]


def priced(n, low, high, max_cost, seed):
    rng = np.random.default_rng(seed)
    prices = np.eye(6)[rng.integers(6, size=n)] * rng.integers(1, 6, size=6)
    return Space(n, low, high, prices, 1.0, max_cost)


@pytest.mark.parametrize("limits", [(0, 12), (4, 4), (2, 3), (10, 12), (12, 12)])
@pytest.mark.parametrize("search", SEARCHES)
def test_finds_the_optimum_of_an_additive_landscape_and_scores_nothing_twice(search, limits):
    space, landscape = Space(12, *limits), additive(np.random.default_rng(1).normal(size=12))
    assert found(search, space, landscape) == max(allowed(space), key=landscape)
    driver, asked = explore(search, space, landscape)
    assert len(asked) == len(set(asked)) == driver.archive.evaluations


def test_only_floating_search_escapes_an_early_mistake():
    table = {(0,): 5, (0, 1): 6, (0, 1, 2): 7, (0, 1, 2, 3): 8, (1, 2, 3): 9, (1, 2, 3, 4): 10}
    space = Space(6, 4, 4)
    assert found("forward", space, lambda s: table.get(s, 0)) == (0, 1, 2, 3)
    assert found("forward_floating", space, lambda s: table.get(s, 0)) == (1, 2, 3, 4)

    def mirrored(subset):
        return table.get(tuple(unit for unit in range(6) if unit not in subset), 0)

    assert found("backward", Space(6, 2, 2), mirrored) == (4, 5)
    assert found("backward_floating", Space(6, 2, 2), mirrored) == (0, 5)


def test_restarts_and_backtracking_pass_a_local_optimum():
    def trap(subset):
        return {(0,): 5, (3,): 4, (3, 4): 9}.get(subset, 3 * bool({3, 4} & set(subset)) - len(subset))

    space = Space(6, 0, 6)
    assert found(lambda space, rng: hill_climbing(space, rng, 0, None), space, trap) == (0,)
    assert found("hill_climbing", space, trap) == found("best_first", space, trap) == (3, 4)


@pytest.mark.parametrize("search", SEARCHES)
def test_ties_go_to_fewer_units_and_then_to_earlier_names(search):
    def landscape(subset):
        return bool({1, 3} & set(subset)) + 1e-13 * sum(subset)

    assert found(search, Space(5, 0, 5), landscape) == (1,)


@pytest.mark.parametrize("search", SEARCHES)
def test_a_budget_counts_distinct_subsets(search):
    driver, asked = explore(search, Space(12, 0, 12), rugged(12, 0), budget=37, chunk=5)
    assert len(set(asked)) == len(asked) == 37
    assert driver.stopped_by == "max_evaluations"


def test_the_clock_stops_a_search(monkeypatch):
    monkeypatch.setattr("fspipe.search.driver.monotonic", count().__next__)
    driver, asked = explore("exhaustive", Space(12, 0, 12), len, max_seconds=3, chunk=10, _started=0)
    assert driver.stopped_by == "max_seconds"
    assert 1 < len(asked) < 60


@pytest.mark.parametrize("search", [search for search in SEARCHES if "backward" not in search])
def test_nothing_above_the_limits_is_scored_and_room_is_left_to_reach_the_size(search):
    prices = np.diag([8.0, 7, 1, 1, 1, 2, 2, 2])
    space, landscape = Space(8, 4, 4, prices, 0.0, 9.0), additive(np.arange(8.0, 0, -1))
    assert all(space.affords(s) and len(s) <= 4 for s in explore(search, space, landscape)[1])
    assert found(search, space, landscape) == (2, 3, 4, 5)


@pytest.mark.parametrize("search", SEARCHES)
def test_undefined_scores_are_never_chosen(search):
    values = np.array([np.nan, 1, -1, 2, -1])
    if "backward" not in search:
        assert found(search, Space(5, 0, 5), additive(values)) == (1, 3)
    assert not explore(search, Space(5, 0, 5), lambda subset: np.nan)[0].archive.path


@pytest.mark.parametrize("seed", range(5))
def test_path_and_front_match_brute_force(seed):
    space, landscape = priced(8, 0, 6, 11.0, seed), rugged(8, seed)
    driver, asked = explore("exhaustive", space, landscape)
    assert asked == allowed(space)
    for entry in driver.archive.path:
        assert entry.subset == max((s for s in asked if len(s) == len(entry.subset)), key=landscape)
    points = [(space.cost(s), landscape(s)) for s in asked]
    front = [p for p in points if not any(c <= p[0] and score > p[1] for c, score in points)]
    assert [(entry.cost, entry.score) for entry in driver.archive.front] == sorted(front)


@pytest.mark.parametrize("seed", range(6))
def test_branch_and_bound_matches_enumeration_on_monotone_landscapes(seed):
    rng = np.random.default_rng(seed)
    covers, worth = rng.random((11, 40)) < rng.random((11, 1)) / 2, rng.random(40)
    space = [Space(11, 1, 11), Space(11, 4, 4), priced(11, 1, 7, 9.0, seed)][seed % 3]

    def coverage(subset):
        return worth @ covers[list(subset)].any(axis=0) + 1e-4 * np.sqrt(np.add(subset, 1)).sum()

    bounded, asked = explore(lambda space, rng: branch_and_bound(space), space, coverage)
    plain = explore("exhaustive", space, coverage)[0]
    assert [e.subset for e in bounded.archive.path if is_allowed(space, e.subset)] == [
        e.subset for e in plain.archive.path
    ]
    assert len(asked) < 2**11 / 2


def test_a_streamed_search_remembers_only_so_much():
    space = Space(14, 0, 14)
    driver = Driver(Archive(space, capacity=100), lambda subsets, base: np.array([[sum(s)] for s in subsets]))
    driver.run(every_subset(space))
    assert driver.archive.evaluations == space.count == 2**14
    assert len(driver.archive.scores) < 200
    assert driver.archive.path[2].subset == (12, 13)


def test_patience_ends_forward_search_once_gains_are_slight():
    landscape = additive(np.array([1.0] * 3 + [1e-3] * 97))
    driver, _ = explore(lambda space, rng: forward(space, patience=4), Space(100, 0, 100), landscape)
    assert len(driver.archive.path[-1].subset) == 3 + 4


def test_an_endless_search_of_plain_lists_ends_when_it_runs_dry():
    def endless(space, rng):
        while True:
            scores = yield [rng.integers(3, size=2), [2, 0], {0, 2}]
            assert scores[1] == scores[2] == 2

    assert len(explore(endless, Space(3, 0, 3), len)[1]) == 6


def test_trimming_sheds_what_adds_nothing():
    space, landscape = Space(40, 0, 40), additive(np.isin(np.arange(40), [3, 17, 30]).astype(float))
    driver, asked = explore(lambda space, rng: (batch for batch in [[range(40)]]), space, landscape)
    driver.run(trim(space, lambda: choose(driver.archive.path).subset))
    assert choose(driver.archive.path).subset == (3, 17, 30)
    assert len(asked) < 100


def entries(*folds):
    return [Entry(tuple(range(k)), np.mean(f), np.array(f), 0.0) for k, f in enumerate(folds)]


def test_the_choice_pairs_folds_and_respects_the_tolerance():
    best = [0.9, 0.7, 0.5, 0.8]
    steadily_worse, noisily_worse = np.subtract(best, 0.01), np.add(best, [0.05, -0.09, 0.04, -0.08])
    assert len(choose(entries(steadily_worse, best), tolerance=1).subset) == 1
    assert len(choose(entries(noisily_worse, best), tolerance=1).subset) == 0
    assert len(choose(entries(noisily_worse, best), tolerance=0.01).subset) == 1
    assert len(choose(entries([0.0], [1e-16]), rounding=1e-9).subset) == 0


@pytest.mark.parametrize("search", ["genetic", "ant_colony", "annealing"])
def test_beats_random_search_at_equal_evaluations(search):
    def random_search(space, rng):
        while True:
            yield space.random(rng, 50)

    for seed in range(3):
        rng = np.random.default_rng(seed)
        alone, together, space = rng.normal(size=48), rng.normal(size=(48, 48)), Space(48, 0, 48)

        def landscape(subset, alone=alone, together=together):
            return alone[list(subset)].sum() + sum(together[pair] for pair in pairwise(subset))

        ours, theirs = (found(s, space, landscape, budget=1000, seed=seed) for s in (search, random_search))
        assert landscape(ours) > landscape(theirs) + 3


@pytest.mark.parametrize("levels", [3, 10**9])
def test_filling_takes_the_highest_priorities_and_of_ties_the_earlier(levels):
    rng = np.random.default_rng(0)
    priorities, sizes = rng.integers(levels, size=(40, 30)), rng.integers(0, 31, 40)
    orders = np.argsort(-priorities, axis=1, kind="stable")
    expected = [tuple(sorted(order[:size])) for order, size in zip(orders, sizes.clip(2, 20), strict=True)]
    assert Space(30, 2, 20).fill(priorities, sizes) == expected


def test_a_mutation_moves_as_many_units_in_as_out_and_favours_none():
    draw, genes = np.random.default_rng(0).random, {0, 3, 4, 11}
    moved = np.bincount([unit for _ in range(4000) for unit in genes ^ _mutated(genes, 12, 2.0, draw)])
    np.testing.assert_allclose(
        moved / 4000, [1 / 4 if unit in genes else 1 / 8 for unit in range(12)], atol=0.025
    )
