from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.datasets import load_diabetes, load_wine
from sklearn.metrics import roc_auc_score
from statsmodels.stats.multitest import multipletests

import fspipe
from fspipe.evaluation.comparison.compare import compare
from fspipe.evaluation.comparison.differences import differing_settings, run_labels
from fspipe.evaluation.comparison.paired import PairedRuns
from fspipe.evaluation.outcome import Outcome
from fspipe.report.comparison import comparison_cells, comparison_sentences, named_findings, render_comparison


def run(scores=(0.8, 0.7, 0.9), size=2, **fields):
    """A result with these fold scores, and no predictions."""
    folds = pd.DataFrame({"score": scores, "n_train": 80, "n_test": 20})
    fields = {
        "score": float(np.mean(scores)),
        "folds": folds,
        "data_digest": "d",
        "folds_digest": "f",
    } | fields
    selected = fields.pop("selected", [f"x{j}" for j in range(size)])
    return replace(Outcome("classification", "roc_auc", "logistic", 100, 20, selected, []), **fields)


def predicting(y, margins, cluster=None, repeats=1):
    """Runs whose held-out predictions are the lines of ``margins``, in 5 folds."""
    rows = np.arange(len(y))
    fold = (rows // 2 if cluster is None else cluster // 2) % 5
    known = {
        "row": rows,
        "fold": fold,
        "cluster": rows if cluster is None else cluster,
        "weight": 1.0,
        "y": y,
    }
    results = []
    for margin in margins:
        frame = pd.concat([pd.DataFrame(known | {"repeat": r, "margin": margin}) for r in range(repeats)])
        pairs = [margin[(fold == f) & (y == 1), None] > margin[(fold == f) & (y == 0)] for f in range(5)]
        results.append(run([p.mean() for p in pairs], predictions=frame, classes=[0, 1], positive=1))
    return results


def corrected_best_score(results):
    return PairedRuns(results).corrected_best_score()


def sweep(X, y, sizes=(1, 3, 6), **options):
    options = {"permutations": 0, "baselines": (), "n_jobs": 1} | options
    return [fspipe.evaluate(fspipe.make_stage("anova", k=k), X, y, **options) for k in sizes]


def test_without_predictions_paired_tests_are_the_corrected_t_test_with_holm():
    scores = np.random.default_rng(0).normal([[0.7], [0.8], [0.79], [0.77]], 0.01, (4, 10))
    found = compare([run(line) for line in scores])
    gaps = scores[1] - scores[[0, 2, 3]]
    t = gaps.mean(axis=1) / np.sqrt(gaps.var(axis=1, ddof=1) * (1 / 10 + 20 / 80))
    assert found.best == "1"
    assert found.table["p_vs_best"].isna().tolist() == [False, True, False, False]
    np.testing.assert_allclose(
        found.table["p_vs_best"].dropna(), multipletests(2 * stats.t.sf(t, 9), method="holm")[1]
    )


def test_runs_on_a_holdout_are_compared_by_the_paired_t_test_over_rows():
    results = sweep(
        *load_diabetes(return_X_y=True), [1, 6], metric="neg_mean_squared_error", folds=0, holdout=0.5
    )
    errors = [(result.predictions["y"] - result.predictions["prediction"]) ** 2 for result in results]
    assert compare(results).groups[0].p_values == {"0": pytest.approx(stats.ttest_rel(*errors).pvalue)}


def test_the_smallest_subset_within_a_paired_standard_error_is_recommended():
    best = np.array([0.9, 0.7, 0.8, 0.95])
    close, steadily_behind = best - [0.03, -0.02, 0.02, -0.01], best - [0.004, 0.005, 0.004, 0.005]
    found = compare([run(best, 9), run(close, 5), run(steadily_behind, 6), run(best - 0.2, 1)])
    assert (found.best, found.recommended) == ("0", "1")
    assert found.table["verdict"].tolist() == ["best", "recommended", "", ""]
    assert compare([run(best, 9), run(steadily_behind, 6)], tolerance=0).recommended == "0"


def test_a_smaller_subset_within_the_tolerance_is_recommended():
    best = np.array([0.9, 0.7, 0.8, 0.95])
    results = [run(best, 40), run(best - 0.002, 10), run(best - 0.02, 3)]
    assert [compare(results, tolerance).recommended for tolerance in (None, 0, 0.03)] == ["1", "0", "2"]
    assert "within 0.030 or one standard error" in comparison_sentences(compare(results, 0.03))[0]
    with pytest.raises(fspipe.UserError, match="tolerance should be 0 or more"):
        compare(results, -1)


def test_the_default_tolerance_suits_a_loss_and_a_rare_class():
    assert compare([run([-1000.0] * 3, 9), run([-1002.0] * 3, 5), run([-1020.0] * 3, 2)]).recommended == "1"
    rare = {"baselines": {"dummy": 0.996}}
    assert compare([run([0.999] * 3, 9, **rare), run([0.996] * 3, 0, **rare)]).recommended == "0"


LEAK = [{"kind": "leak", "message": "'refund' gives the target away.", "features": ["refund"]}]


@pytest.mark.parametrize("digest", ["d", "another table"])
def test_a_run_that_leaks_is_not_recommended(digest):
    leaking = [run([1.0] * 3, selected=["refund"], findings=LEAK, data_digest=digest)] * 3
    found = compare([*leaking, run(findings=LEAK), run([0.5] * 3)])
    assert (found.best, found.recommended) == ("3", "3")
    assert all("leaks" in verdict for verdict in found.table["verdict"][:3])
    assert "Not recommended: runs 0, 1, 2, for using &#39;refund&#39;" in render_comparison(found)


def test_no_run_is_recommended_if_all_leak():
    found = compare([run([score] * 3, selected=["refund"], findings=LEAK) for score in (0.9, 1.0)])
    assert (found.best, found.recommended) == ("1", None)
    assert "<h1>No run is recommended" in render_comparison(found)
    assert comparison_sentences(found)[0].startswith("No run is recommended")


def test_findings_name_their_runs():
    def noting(*messages):
        return [{"kind": "other", "message": message, "features": []} for message in messages]

    found = compare([run(findings=noting("Rare.")), run([0.5] * 3, findings=noting("Rare.", "0.5 here."))])
    assert named_findings(found) == (["Every run: Rare."], ["Run 1: 0.5 here."])


def test_failed_jobs_are_listed_without_their_messages_and_runs_are_linked(tmp_path):
    sweep = tmp_path / "my sweep"
    for job, name in enumerate(["summary.json", "error.txt", "summary.json", "summary.json"]):
        (sweep / str(job)).mkdir(parents=True)
        (sweep / str(job) / name).write_text("a private cell")
    results = [run(folder=sweep / job) for job in "023"]
    page = render_comparison(compare(results))
    assert "1 of 4 jobs failed: 1." in page
    assert "private" not in page
    assert 'href="2/report.html"' in page
    assert 'href="my%20sweep/2/report.html"' in render_comparison(compare(results), tmp_path)
    assert not compare(results[:2]).failed
    (sweep / "1" / "overrides.txt").write_text("model=svm\n")
    assert "failed: 1 (model=svm)." in render_comparison(compare(results))


def test_a_tie_goes_to_the_smaller_subset():
    found = compare([run(size=5), run(size=3), run(size=3)])
    assert (found.best, found.recommended, found.front) == ("1", "1", ["1", "2"])
    assert found.table["p_vs_best"].dropna().tolist() == [1, 1]


def test_the_front_is_by_cost_where_there_are_costs():
    results = [run([score] * 3, size) for score, size in [(0.9, 8), (0.7, 1), (0.8, 3), (0.75, 5), (0.9, 9)]]
    assert compare(results).front == ["1", "2", "0"]
    priced = compare([replace(r, cost=cost) for r, cost in zip(results, [5, 9, 7, 1, 4], strict=True)])
    assert priced.front == ["3", "4"]
    assert "Score against cost" in render_comparison(priced)


def test_overlap_and_shares():
    found = compare([run(selected=names) for names in (["a", "b"], ["b", "c", "d"], [])])
    assert found.overlap.to_numpy().tolist() == [[1, 0.25, 0], [0.25, 1, 0], [0, 0, 1]]
    assert found.shares.head(2).to_dict() == {"b": 2 / 3, "a": 1 / 3}


@pytest.mark.parametrize(
    ("change", "word"),
    [({"data_digest": "e"}, "data"), ({"folds_digest": "g"}, "folds"), ({"metric": "f1"}, "metric")],
)
def test_runs_that_do_not_pair_are_listed_but_not_tested(change, word):
    found = compare([run([0.99] * 3, **change), run(), run([0.6, 0.6, 0.5])])
    assert found.best == "1"
    assert found.table["p_vs_best"].notna().tolist() == [False, False, True]
    assert f"differ in their {word}," in found.notes[0]
    assert "not tested: run 0." in found.notes[0]


def test_each_group_has_its_own_best():
    found = compare([run([s] * 3, data_digest=d) for d in "de" for s in (0.6, 0.7)])
    assert [group.best for group in found.groups] == ["1", "3"]
    assert found.table["group"].tolist() == [1, 1, 2, 2]
    assert any(text.startswith("Group 2: Recommended is run 3") for text in comparison_sentences(found))
    assert "Group 2: runs 2, 3" in render_comparison(found)


def test_a_sweep_of_seeds_has_no_best():
    found = compare(
        [run(folds_digest=str(s), config={"seed": s, "evaluation": {"seed": s}}) for s in range(3)]
    )
    assert (found.best, found.recommended, found.corrected_best_score, found.front) == (None, None, None, [])
    assert found.settings == ["seed"]
    assert "Fix evaluation.seed" in found.notes[0]
    assert "cannot be ranked" in render_comparison(found)


def test_what_is_missing_is_explained():
    found = compare([run(), run([0.5] * 3), run(score=None, folds=None, folds_digest=None)])
    assert found.corrected_best_score is None
    assert found.notes[0] == "There is no held-out score to compare for run 2."
    assert "runs 0, 1 stored no predictions" in found.notes[1]
    assert comparison_cells(found)["Score"].tolist() == ["0.800", "0.500", ""]
    with pytest.raises(fspipe.UserError, match="no finished runs"):
        compare([])


@pytest.mark.parametrize("results", [[run()], [run(score=None, folds=None)] * 2, [run(size=0)] * 2])
def test_degenerate_comparisons_render(results):
    found = compare(results)
    assert comparison_sentences(found)
    assert "Every run" in render_comparison(found)


def settings(*configs):
    return differing_settings([run(config=config) for config in configs])


def test_parameters_that_follow_from_the_method_are_collapsed():
    forward, rfe = (
        {"method": "forward", "floating": False, "k": "auto"},
        {"method": "rfe", "step": 1, "k": "auto"},
    )
    knn, other = {"name": "knn", "n_neighbors": 5, "tune": {}}, {"_target_": "a.B", "depth": 3}
    assert settings(
        {"stages": {"search": forward}, "model": knn, "tracking": {"uri": "a"}},
        {"stages": {"search": rfe}, "model": knn | {"n_neighbors": 9}, "tracking": {"uri": "b"}},
        {"stages": {}, "model": other},
    ) == {
        "stages.search.method": ["forward", "rfe", None],
        "model.name": ["knn", "knn", "a.B"],
        "model.n_neighbors": [5, 9, None],
    }


def test_lists_and_the_order_of_stages_are_settings():
    a, b = {"a": {"method": "anova"}}, {"b": {"method": "lasso"}}
    assert settings({"keep": [], "stages": a | b}, {"keep": ["âge"], "stages": b | a}) == {
        "keep": ["[]", '["âge"]'],
        "order": ["a, b", "b, a"],
    }


def test_labels():
    def labels(*folders):
        return run_labels([run(folder=folder and Path(folder), run_id="0123456789") for folder in folders])

    assert labels("runs/t1/0", "runs/t1/10") == ["0", "10"]
    assert labels("runs/t1/0", "runs/t2/0", "runs/t3", None) == ["t1/0", "t2/0", "t3", "01234567"]
    assert labels("runs/t1", "runs/t1") == ["t1#0", "t1#1"]


def test_the_correction_agrees_with_the_textbook_loop():
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    margins, fold = rng.normal(size=(6, 200)) + 0.3 * y, np.arange(200) // 2 % 5

    def scores(rows):
        parts = [rows[fold[rows] == f] for f in range(5)]
        tests = [stats.rankdata(margins[:, part], axis=1)[:, y[part] == 1].mean(axis=1) for part in parts]
        return np.mean(
            [(t - (y[p].sum() + 1) / 2) / (y[p] == 0).sum() for t, p in zip(tests, parts, strict=True)], 0
        )

    assert scores(np.arange(200))[0] == pytest.approx(
        np.mean([roc_auc_score(y[fold == f], margins[0, fold == f]) for f in range(5)])
    )
    draws = rng.integers(200, size=(400, 200))
    expected = np.mean([scores(np.setdiff1d(np.arange(200), rows))[scores(rows).argmax()] for rows in draws])
    results = predicting(y, margins)
    assert expected < max(result.score for result in results) - 0.02
    assert corrected_best_score(results) == pytest.approx(expected, abs=0.008)


def test_a_clear_winner_is_not_corrected():
    y = np.arange(200) % 2
    results = predicting(y, np.random.default_rng(0).normal(size=(3, 200)) + np.outer([0, 2, 0], y))
    assert corrected_best_score(results) == pytest.approx(results[1].score)


def test_copied_rows_are_resampled_together(monkeypatch):
    """Counted as independent, the copies would hide most of the optimism."""
    monkeypatch.setattr(
        "fspipe.evaluation.comparison.optimism._MOST_RESAMPLES", 100
    )  # the same draws for every size
    y, margins = np.arange(100) % 2, np.random.default_rng(1).normal(size=(20, 100))
    plain, copies = corrected_best_score(predicting(y, margins)), np.arange(100).repeat(4)
    assert corrected_best_score(predicting(y[copies], margins[:, copies], copies)) == pytest.approx(plain)
    assert corrected_best_score(predicting(y, margins, repeats=3)) == pytest.approx(plain)


def test_the_correction_removes_most_of_the_optimism_on_noise():
    """A quick benchmarks/sweep_optimism.py, with random predictions in place of fitted ones."""
    rng, y = np.random.default_rng(0), np.arange(100) % 2
    sweeps = [predicting(y, rng.normal(size=(30, 100))) for _ in range(20)]
    optimism = np.mean([max(result.score for result in results) for results in sweeps]) - 0.5
    left = np.mean([corrected_best_score(results) for results in sweeps]) - 0.5
    assert optimism > 0.1
    assert abs(left) < 0.25 * optimism


@pytest.mark.parametrize(
    ("load", "options"),
    [
        (load_wine, {}),
        (load_wine, {"metric": "neg_log_loss", "repeats": 2, "holdout": 0.2}),
        (load_wine, {"groups": np.arange(178) % 40, "sample_weight": 1 + np.arange(178) % 3}),
        (load_wine, {"folds": 0, "holdout": 0.4}),
        (load_diabetes, {"folds": 40}),
        (load_diabetes, {"time": np.arange(442), "metric": "neg_median_absolute_error", "folds": 2}),
    ],
)
def test_real_sweeps(load, options):
    X, y = load(return_X_y=True, as_frame=True)
    results = sweep(X, y if load is load_diabetes else y.map(dict(enumerate("cab"))), **options)
    found, scores = compare(results), [result.score for result in results]
    assert found.best == str(np.argmax(scores))
    assert min(scores) < found.corrected_best_score <= max(scores)
    assert found.table["p_vs_best"].count() == 2
    assert "Corrected for picking the best of 3 runs" in render_comparison(found)


def test_results_without_a_digest_pair_only_on_the_same_target():
    X, y = load_diabetes(return_X_y=True)
    assert compare(sweep(X, y, [2]) + sweep(X, np.log(y), [2])).best is None
