import errno
import importlib
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, fbeta_score, make_scorer

import fspipe
from fspipe.config.source import Source
from fspipe.core.context import Context
from fspipe.data.ingest import make_table
from fspipe.data.table import Gap
from fspipe.evaluation.nested.study import run_plan
from fspipe.metrics.catalog import METRICS
from fspipe.runtime.progress import Progress
from fspipe.runtime.registry import load_plugin
from fspipe.stages.catalog import STAGES
from fspipe.study.cache import sources
from fspipe.study.cache.codec import decode, encode
from fspipe.study.cache.entries import Entries
from fspipe.study.cache.keys import Keys
from fspipe.study.execution import executor_for
from fspipe.study.prepare import prepare

pytestmark = pytest.mark.usefixtures("blank_figures")

pytest_plugins = ["tests.counting"]

SLOW = ("data=iris", "pipeline=none", "stages.a.method=slow_filter", "stages.a.k=3", "evaluation.folds=2")
BRIEF = (*SLOW, "significance.permutations=2")  # 7 fits of the chain


@pytest.fixture
def study(tmp_path, monkeypatch, counting):
    """Computes a study, untracked, with the cache in runs/. Gives its result and the work that it did."""
    monkeypatch.chdir(tmp_path)
    Path("runs").mkdir(exist_ok=True)

    def call(*overrides):
        overrides = [counting.setting, "n_jobs=1", *overrides]
        job = Source.read(None, overrides, False).job(overrides)
        plan = prepare(job, Progress()).plan
        with executor_for(plan, job.settings, tmp_path / "runs") as executor:
            return run_plan(plan, executor), counting.take()

    return call


@pytest.fixture
def keep_everything(monkeypatch):
    monkeypatch.setattr("fspipe.study.cache.disk._WORTH", -np.inf)


def entry_files():
    return list(Path("runs/.cache").glob("??/*"))


# Sharing


def test_jobs_share_their_upstream_stages_and_baselines(study, assert_same):
    last = (*BRIEF, "model=slow_model", "model.seconds=0.04", "stages.b.method=anova")
    assert study(*last, "stages.b.k=1")[1]["filter"] == 7
    result, work = study(*last, "stages.b.k=2")
    assert (work["filter"], work["fit4"]) == (0, 0)
    alone, work = study(*last, "stages.b.k=2", "cache=false")
    assert (work["filter"], work["fit4"]) == (7, 2)
    assert_same(result, alone)


@pytest.mark.parametrize(
    ("asks", "change", "fits"),
    [
        ("nothing", "model=lda", 0),
        ("nothing", "metric=accuracy", 0),
        ("nothing", "significance.permutations=3", 2),
        ("nothing", "seed=1", 7),
        ("nothing", "stages.a.k=2", 7),
        ("model", "model=lda", 7),
        ("model", "model.C=2", 7),
        ("model", "metric=accuracy", 0),
        ("metric", "metric=accuracy", 7),
        ("metric", "model=lda", 0),
        ("clock", "n_jobs=1", 7),
    ],
)
def test_a_stage_is_repeated_only_for_what_it_uses(study, asks, change, fits):
    study(*BRIEF, f"stages.a.asks={asks}")
    assert study(*BRIEF, f"stages.a.asks={asks}", change)[1]["filter"] == fits


def test_the_terminal_says_when_work_was_reused(command, counting):
    said = ["Reused earlier work" in command(counting.setting, "n_jobs=1", *BRIEF).out for _ in range(2)]
    assert said == [False, True]


def test_labels_and_n_jobs_do_not_matter(study):
    study(*BRIEF)
    assert not study(*[text.replace("stages.a", "stages.z") for text in BRIEF], "n_jobs=2")[1]


def test_a_vote_inherits_what_its_cached_branches_use(study):
    vote = (
        *BRIEF[:2],
        *BRIEF[4:],
        "stages.v={method:vote,branches:{one:{a:{method:slow_filter,asks:model,k:2}}}}",
    )
    study(*vote)
    assert study(*vote, "stages.v.rule=union")[1]["filter"] == 0
    assert study(*vote, "stages.v.rule=union", "model=lda")[1]["filter"] == 7


def test_a_search_that_hit_max_seconds_is_not_kept(study, keep_everything, monkeypatch):
    monkeypatch.setattr("fspipe.study.cache.resume._LEAST", 0.0)
    monkeypatch.setattr("fspipe.study.cache.resume._WORTH", 0.0)
    search = ("data=iris", "pipeline=none", "stages.s={method:forward,max_seconds:1e-6,folds:2}")
    search += ("stages.s.model={name:slow_model,seconds:0}", *BRIEF[4:])
    result, work = study(*search)
    assert "hit max_seconds" in " ".join(result.notes)
    assert study(*search)[1] == work


@pytest.mark.parametrize(
    "method", [name for name, cls in STAGES.items() if cls.__module__.startswith("fspipe.")]
)
def test_every_verdict_is_keyed_and_comes_back_exactly(method):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(60, 4))).add_prefix("x").assign(c=rng.choice(list("abc"), 60), one=1.0)
    table, stage = make_table(X, X["x0"] + rng.normal(size=60) > 0), fspipe.make_stage(method)
    found = stage.apply(table, Context())
    back = decode(encode(found))
    assert Keys(table.store).of(stage, table)
    np.testing.assert_equal(vars(back) | {"reason": None}, vars(found) | {"reason": None})
    assert all(back.reason(j) == found.reason(j) for j in np.flatnonzero(~found.kept))


def test_the_default_chain_gives_one_result_in_any_state_of_the_cache(study, keep_everything, assert_same):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(203, 11))).add_prefix("x").mask(rng.random((203, 11)) < 0.05)
    frame = frame.assign(c=rng.choice(list("abc"), 203), w=rng.random(203) + 0.5)
    frame.assign(y=frame[["x1", "x4", "x9"]].sum(axis=1) + rng.normal(size=203)).to_csv("t.csv", index=False)
    settings = ("data.path=t.csv", "data.target=y", "data.weights=w", "keep=[x2]", "evaluation.holdout=0.2")
    settings += (*BRIEF[4:], "evaluation.baselines=[all_features,pca,random_subset]")
    expected = study(*settings, "cache=false")[0]
    for _ in range(4):
        assert_same(study(*settings)[0], expected)
        for path in rng.choice(entry_files(), len(entry_files()) // 2, replace=False):
            path.unlink()


# Keys


def test_every_part_of_a_table_is_in_its_key():
    X, y = load_iris(return_X_y=True, as_frame=True)
    table, n = make_table(X, y), len(y)
    keys, name = Keys(table.store), X.columns[0]
    nudged = X.copy()
    nudged.iloc[77, 2] = np.nextafter(X.iloc[77, 2], 9)
    constraints = [([name], None, None), (None, {"g": X.columns[:2]}, None)]
    constraints += [(None, None, {"c": {"columns": [name], "cost": cost}}) for cost in (1, 2)]
    changes = [{"y": table.y[::-1]}, {"family": 9}, {"gap": Gap(1)}, {"rows": table.rows[::-1]}]
    changes += [{part: np.arange(n) + 1.0} for part in ("weights", "groups", "time")]
    changes += [{"schema": table.schema.constrained(*constraint)} for constraint in constraints]
    tables = [table, *(table.changed(**change) for change in changes), table.select(np.arange(4) > 0)]
    tables += [make_table(nudged, y), make_table(X.add_suffix("_"), y), make_table(X, y, task="regression")]
    assert len({keys.of(other) for other in tables} - {None}) == len(tables)
    assert keys.of(make_table(X.copy(), y)) == keys.of(table)


def test_what_cannot_be_told_apart_has_no_key():
    class Local(LogisticRegression):
        pass

    in_a_notebook = {"_target_": "__main__.Model"}
    values = Local(), lambda: 1, partial(make_scorer, lambda: 1), in_a_notebook, threading.Lock()
    assert [Keys(None).of(value) for value in values] == [None] * 5


def test_a_metric_of_any_form_is_keyed_by_its_content():
    def metrics():
        for beta in (1, 2):
            yield from (make_scorer(fbeta_score, beta=beta), partial(fbeta_score, beta=beta))
            yield {"name": "fbeta", "beta": beta}
        yield from (fbeta_score, f1_score)

    keys = [Keys(None).of(metric) for metric in metrics()]
    assert len(set(keys) - {None}) == len(keys)
    assert keys == [Keys(None).of(metric) for metric in metrics()]


@pytest.mark.parametrize("y", [np.arange(30) % 2, np.arange(30) % 3, np.arange(30) / 7])
def test_every_named_metric_has_its_own_key(y):
    table, metrics = make_table(np.eye(30), y), []
    for name in METRICS:
        with suppress(fspipe.UserError):  # it is for another target
            metrics.append(Context(metric=name).metric_for(None, table))
    keys = Keys(None)
    assert len({keys.of(metric) for metric in metrics} - {None}) == len(metrics) > 10


def test_a_stage_that_names_a_notebooks_metric_has_no_key(monkeypatch):
    def profit(y_true, y_pred):
        return 0.0

    monkeypatch.setattr(METRICS, "_items", dict(METRICS))
    fspipe.register_metric("profit")(profit)
    keys = [Keys(None).of(fspipe.make_stage("forward", metric=name)) for name in ("profit", "accuracy")]
    assert [key is None for key in keys] == [True, False]


def test_an_edited_plugin_file_is_not_served_old_results(study, counting):
    study(*BRIEF)
    counting.file.write_text(counting.file.read_text().replace("return np.abs", "return -np.abs"))
    result, work = study(*BRIEF)
    assert work["filter"] == 7
    assert "sepal width (cm)" in result.selected


def write_old(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    os.utime(path, (0, 0))


@pytest.mark.parametrize("way", ["file", "module", "entry point", "target"])
def test_the_code_that_a_plugin_or_estimator_imports_is_in_the_key(tmp_path, monkeypatch, way):
    monkeypatch.setattr("fspipe.runtime.registry._LOADED", {})
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sources, "_installed_plugins", sources._installed_plugins.__wrapped__)
    name = "own_" + way.replace(" ", "_")
    write_old(tmp_path / f"{name}.py", "class Model:\n    def fit(self):\n        from helpers import deep\n")
    write_old(tmp_path / "helpers" / "deep.py", "A = 1")
    if way == "entry point":
        write_old(tmp_path / "own-1.dist-info" / "METADATA", "Name: own\nVersion: 1\n")
        write_old(tmp_path / "own-1.dist-info" / "entry_points.txt", f"[fspipe.plugins]\nown = {name}\n")
    elif way != "target":
        load_plugin(str(tmp_path / f"{name}.py") if way == "file" else name)
    setting = {"_target_": f"{name}.Model"} if way == "target" else {}

    def opened():
        keys = Keys(None)
        return Entries(tmp_path / "cache", 1e9, keys.sources), keys.of(setting)

    entries, key = opened()
    try:
        importlib.import_module("helpers.deep")  # as the fit would
        entries.put(key, "result")
    finally:
        del sys.modules["helpers.deep"], sys.modules["helpers"]
    assert Entries.get(*opened()) == "result"
    write_old(tmp_path / "helpers" / "deep.py", "A = 2")
    assert Entries.get(*opened()) is None
    write_old(tmp_path / "helpers" / "deep.py", "A = 1")
    assert Entries.get(*opened()) == "result"
    # Edited while this process ran, so the imported code may be the old one.
    os.utime(tmp_path / "helpers" / "deep.py", (time.time() + 2,) * 2)
    assert Entries.get(*opened()) is None


def test_libraries_and_files_named_by_settings_are_in_the_key(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    seen = set()
    for library, installed, prior in [("1", 0, "a"), ("1", 0, "b"), ("1", 9, "b"), ("2", 9, "b")]:
        (tmp_path / f"lib-{library}.dist-info").mkdir(exist_ok=True)
        os.utime(tmp_path / f"lib-{library}.dist-info", (installed, installed))
        write_old(tmp_path / "prior.csv", prior)
        seen.add(Keys(None).of({"prior": str(tmp_path / "prior.csv")}))
    assert len(seen - {None}) == 4


# Storage


def test_nothing_is_hashed_or_written_for_cheap_work_or_when_switched_off(study, monkeypatch):
    monkeypatch.setattr(Keys, "of", lambda *values: pytest.fail("hashed"))
    with monkeypatch.context() as instant:  # or a busy machine would decide what is cheap
        instant.setattr("fspipe.study.cache.disk.perf_counter", lambda: 0.0)
        instant.setattr("fspipe.study.cache.resume.perf_counter", lambda: 0.0)
        study("data=wine")
    study(*BRIEF, "cache=false")
    fspipe.evaluate(fspipe.make_stage("slow_filter", k=1), *load_iris(return_X_y=True), permutations=0)
    assert not list(Path("runs").iterdir())


@pytest.mark.parametrize("damage", ["emptied", "cut", "flipped", "swapped"])
def test_a_damaged_entry_is_a_miss_and_is_mended(study, assert_same, damage):
    expected = study(*BRIEF)[0]
    contents = {path: path.read_bytes() for path in entry_files()}
    for (path, own), other in zip(contents.items(), np.roll(list(contents), 1), strict=True):
        flipped = own[:-20] + bytes([own[-20] ^ 1]) + own[-19:]
        path.write_bytes(
            {"emptied": b"", "cut": own[:50], "flipped": flipped, "swapped": contents[other]}[damage]
        )
    result, work = study(*BRIEF)
    assert_same(result, expected)
    assert work["filter"] == 7
    assert not study(*BRIEF)[1]


@pytest.mark.parametrize("fault", ["full", "read-only", "deleted", "a file"])
def test_a_failing_disk_loses_only_the_cache(study, assert_same, monkeypatch, fault):
    expected, write = study(*BRIEF, "cache=false")[0], Path.write_bytes

    def failing(path, content):
        write(path, content[:9])
        if fault == "deleted":
            return shutil.rmtree("runs/.cache")
        raise OSError(errno.ENOSPC if fault == "full" else errno.EROFS, fault)

    if fault == "a file":
        Path("runs/.cache").touch()
    monkeypatch.setattr(Path, "write_bytes", failing)
    assert_same(study(*BRIEF)[0], expected)
    assert not entry_files()


def test_the_least_recently_used_entries_make_room(tmp_path):
    entries, rng = Entries(tmp_path / "cache", 300_000, sources.Sources()), np.random.default_rng(0)
    keys = [rng.bytes(32).hex() for _ in range(120)]
    for key in keys:
        entries.put(key, "x" * 6000)
        assert entries.get(keys[0])
        assert sum(path.stat().st_size for path in entries.folder.glob("??/*")) <= entries.limit
    assert (entries.get(keys[1]), entries.get(keys[-1])) == (None, "x" * 6000)


def test_a_wrong_limit_is_explained(study, monkeypatch):
    monkeypatch.setenv("FSPIPE_CACHE_MB", "lots")
    with pytest.raises(fspipe.UserError, match="whole number of megabytes"):
        study(*BRIEF)


# Killing the command


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "counted", "lost"),
    [
        # Permutations of many quick fits, none of which is worth keeping alone.
        ("stages.a={method:slow_filter,seconds:0.001,k:2} model=slow_model evaluation.folds=10 "
         "significance.permutations=8 evaluation.baselines=[]", "filter", 20),
        # One search and nothing else.
        ("stages.a={method:annealing,max_evaluations:60,folds:2,model:slow_model} evaluation.folds=0", "fit", 45),
    ],
    ids=["permutations", "search"],
)  # fmt: skip
def test_a_killed_run_resumes_to_the_uninterrupted_result(
    folder, counting, assert_same, settings, counted, lost
):
    overrides = [counting.setting, "data=wine", "pipeline=none", "n_jobs=1", *settings.split()]
    expected, whole = fspipe.run(overrides=[*overrides, "cache=false"]), counting.total(counted)
    counting.take()
    doomed = os.environ | {"KILL_AT": f"{counted} {int(0.7 * whole) + 1}"}
    process = subprocess.run(
        [sys.executable, "-m", "fspipe", *overrides], stdout=subprocess.DEVNULL, env=doomed
    )
    assert process.returncode == -signal.SIGKILL
    before = counting.total(counted)
    fspipe.run(overrides=overrides)
    assert before < whole <= counting.total(counted) <= whole + lost < whole + before
    assert_same(fspipe.load("last"), fspipe.load(expected.folder))


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])  # test_faults.py sends SIGTERM
def test_no_worker_outlives_the_command(folder, counting, how):
    slow = (
        *SLOW,
        "stages.a.seconds=0.1",
        "significance={test:refit,permutations:999}",
        "n_jobs=2",
        counting.setting,
    )
    process = subprocess.Popen(
        [sys.executable, "-m", "fspipe", *slow], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True,
        start_new_session=True,
    )  # fmt: skip
    counting.wait(lambda: len(counting.pids()) == 3, process)
    children = psutil.Process(process.pid).children(recursive=True)
    (os.killpg if how == signal.SIGINT else os.kill)(process.pid, how)  # a terminal signals the whole group
    errors = process.communicate(timeout=30)[1]
    counting.wait(lambda: not any(map(alive, children)))
    if how != signal.SIGKILL:
        assert (process.returncode, "Traceback" in errors, "Warning" in errors) == (130, False, False), errors


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
