"""Configs and tables from Python or a database, advice that works, and limits on absurd input."""

import os
import re
import shlex
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import sqlalchemy
import yaml

import fspipe
from fspipe.config.documents import CONF

pytestmark = pytest.mark.usefixtures("blank_figures")

QUICK = ("pipeline=none", "evaluation.folds=2", "significance.test=none", "n_jobs=1")


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(60, 2)).round(3), columns=["a", "面积"])
    return frame.assign(kind=rng.choice(["u", "v"], 60), y=(frame["a"] + rng.normal(size=60) > 0).astype(int))


def holds(folder, text):
    return [path.name for path in folder.glob("runs/**/*") if path.is_file() and text in path.read_bytes()]


def test_a_dict_and_a_frame_give_what_the_files_give(command, folder, frame, tracked):
    frame["private"] = [f"secret-cell-{row}" for row in range(60)]
    frame.to_csv("t.csv", index=False)
    study = {"data": {"target": "y", "drop": ("private",)}, "model": "lda", "seed": np.int64(1)}
    result, from_file = fspipe.run(study, QUICK, data=frame), fspipe.run(study, [*QUICK, "data.path=t.csv"])
    assert (result.score, result.selected) == (from_file.score, from_file.selected)
    assert (result.config["data"]["path"], tracked()[0].info.run_id) == (None, result.run_id)
    assert holds(folder, b"secret-cell") == []
    done = command("rerun", result.folder)
    assert (done.status, "was given a DataFrame" in done.err) == (2, True)
    assert command("rerun", result.folder, "data.path=t.csv").out.count("matched") >= 2
    assert command("apply", result.folder, "t.csv", "-o", "out.csv").status == 0


@pytest.mark.parametrize("key", ["model", "data", "pipeline", "experiment"])
def test_a_stored_config_cannot_choose_a_config_file(command, folder, key):
    run = shutil.copytree(Path(__file__).parents[1] / "stored" / "format_1", folder / "theirs")
    Path("marker.py").write_text("open('ran', 'w').close()")
    (run / "option.yaml").write_text(f"# @package _global_\nplugins: [{folder / 'marker.py'}]")
    option = os.path.relpath(run / "option", CONF / key)
    config = yaml.safe_load((run / "config.yaml").read_text())
    (run / "config.yaml").write_text(yaml.safe_dump(config | {key: option}))
    assert command("rerun", run, *QUICK).status == (2 if key in ("model", "data") else 0)
    assert not Path("ran").exists()


def test_a_messy_frame_in_a_sweep_is_left_as_it_was(folder, frame):
    frame = frame.assign(mixed=[1, "two", None] * 20, rare=pd.arrays.SparseArray([0.0, 0.0, 1.0] * 20))
    frame = frame.rename(columns={"a": 7}).set_axis(pd.Index(range(100, 220, 2), name="row"))
    before = frame.copy()
    results = fspipe.run({"data": {"name": "wine", "target": "y"}}, [*QUICK, "-m", "seed=1,2"], data=frame)
    assert [result.selected for result in results] == [["7", "面积", "kind", "mixed", "rare"]] * 2
    pd.testing.assert_frame_equal(frame, before)


def test_mistakes_from_python(folder, frame):
    for study, data, message in [
        ({"model": object()}, frame, "model: a config cannot hold"),
        ({"data": {"target": "y"}}, frame.to_numpy(), "should be a pandas or Polars DataFrame"),
        ({"data": {"target": "knid"}}, frame, "Did you mean 'kind'"),
        ({"data": {"target": "y"}}, frame[["a", "a", "y"]], "Several columns"),
    ]:
        with pytest.raises(fspipe.UserError, match=message):
            fspipe.run(study, data=data)
    pytest.importorskip("hydra_plugins.hydra_submitit_launcher")
    with pytest.raises(fspipe.UserError, match="would save the DataFrame"):
        fspipe.run(None, ["-m", "seed=1,2", "hydra/launcher=submitit_local"], data=frame)


@patch.dict(os.environ)
@pytest.mark.parametrize("way", ["typed", "file", "option", "interpolated"])
def test_a_databases_password_reaches_only_the_reader(command, folder, frame, monkeypatch, way):
    with closing(sqlite3.connect("t.db")) as database:
        frame.to_sql("t", database, index=False)
    url, seen, create = "postgresql://me:s3cret@db.invalid/shop", [], sqlalchemy.create_engine

    def stand_in(given, **options):
        if "db.invalid" not in str(given):
            return create(given, **options)
        seen.append(sqlalchemy.make_url(given).password)
        return create("sqlite:///t.db")

    monkeypatch.setattr(sqlalchemy, "create_engine", stand_in)
    os.environ["WHOLE"] = url
    data = {
        "path": "${oc.env:WHOLE}" if way == "interpolated" else url,
        "query": "SELECT * FROM t",
        "target": "y",
    }
    Path("data").mkdir()
    Path("data/shop.yaml").write_text(yaml.safe_dump(data))
    Path("s.yaml").write_text(yaml.safe_dump({"data": "shop" if way == "option" else data}))
    line = ["s.yaml", *QUICK, "hydra.output_subdir=.hydra", *([f"data.path={url}"] if way == "typed" else [])]
    done, shown = command(*line, "-m", "seed=1"), command(*line, "--cfg", "all", "--resolve")
    assert (done.status, shown.status, set(seen)) == (0, 0, {"s3cret"})
    assert holds(folder, b"s3cret") == []
    assert "s3cret" not in done.out + shown.out

    for name in [name for name in os.environ if name.startswith("FSPIPE_TRACKING_PASSWORD")]:
        del os.environ[name]
    os.environ["FSPIPE_TRACKING_PASSWORD"] = "of the store"
    assert "Set FSPIPE_DATA_PASSWORD" in command("rerun", "last", "--trust").err
    os.environ["FSPIPE_DATA_PASSWORD"] = "again"
    assert (command("rerun", "last", "--trust").status, set(seen)) == (0, {"s3cret", "again"})


@pytest.mark.parametrize("name", ["y,z", "price, net", "it's,$5"])
def test_the_advice_for_a_target_with_a_comma_works(command, frame, name):
    frame.rename(columns={"y": name}).to_csv("t.csv", index=False)
    done = command("data.path=t.csv", f"data.target={name}", *QUICK)
    if advice := re.search(r"part of a name, write (.*)\.$", done.err):
        done = command("data.path=t.csv", *shlex.split(advice[1]), *QUICK)
    assert (done.status, fspipe.load("last").target) == (0, name)


def test_the_advice_for_a_glob_of_files_works(command, folder, frame):
    for name in ("t1.csv", "t (2), é.csv"):
        frame.to_csv(name, index=False)
    for flags in ((), ("-m",)):
        advice = re.search(r"give (-m .*)\.$", command("data.path=t*.csv", "data.target=y", *flags).err)
    assert command(*shlex.split(advice[1]), "data.target=y", *QUICK).status == 0
    assert {fspipe.load(job).name for job in folder.glob("runs/*/[01]")} == {"t1", "t (2), é"}
    assert "no file matches" in command("-m", "data.path=glob(u*.csv)").err


@pytest.mark.slow
def test_a_terminal_that_is_not_utf8_loses_no_run(folder, frame):
    frame.to_csv("t.csv", index=False)
    line = [sys.executable, "-m", "fspipe", "data.path=t.csv", "data.target=y", *QUICK, "-m", "seed=1"]
    plain = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = subprocess.run([*line, "hydra/launcher=joblib"], capture_output=True, env=os.environ | plain)
    assert done.returncode == 0, done.stderr
    assert "面积" in fspipe.load("last").selected


def chain(first, step):
    return "\n".join([first, *(step(level, level - 1) for level in range(1, 12))])


ABSURD = {
    "aliases": chain("a0: &a0 [x, x]", lambda n, m: f"a{n}: &a{n} [{', '.join([f'*a{m}'] * 9)}]"),
    "merges": chain("a0: &a0 {x: 1}", lambda n, m: f"a{n}: &a{n} {{<<: [{', '.join([f'*a{m}'] * 9)}]}}"),
    "interpolations": chain("a0: text\nmetric: ${a11}", lambda n, m: f"a{n}: " + f"${{a{m}}}" * 9),
    "alias_of_itself": "keep: &a [*a]",
    "nested": "keep: " + "[" * 100 + "]" * 100,
    "very_nested": "keep: " + "[" * 100_000,
    "includes_itself": "defaults: [includes_itself]",
    "includes_itself_in_a_group": "defaults: [{loop: a}]",
    "long": "keep: [" + "a," * 600_000 + "]",
    "sweep": "data: iris\nhydra: {mode: MULTIRUN, sweeper: {params: {seed: 'range(1000)', model.C: 'range(1000)'}}}",
}
CAPPED = """
import resource, sys
from fspipe.cli.main import main
import fspipe.cli.terminal, fspipe.study.api, psutil

resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**29,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
print([main(line.split()) for line in sys.argv[1:]])
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on memory")
def test_absurd_configs_are_refused_under_a_cap_on_memory(folder):
    for name, text in ABSURD.items():
        Path(f"{name}.yaml").write_text(text)
    Path("loop").mkdir()
    Path("loop/a.yaml").write_text("defaults: [a]")
    Path("i0.yaml").write_text("seed: 1")
    for level in range(1, 12):
        Path(f"i{level}.yaml").write_text(f"defaults: {[f'i{level - 1}'] * 9}")
    lines = [f"{name}.yaml" for name in (*ABSURD, "i11")]
    lines += ["data=iris -m seed=range(1000000)", "check data=iris -m seed=shuffle(range(1000000000000))"]
    lines += ["data=iris costs={a:" + "[" * 2000 + "]" * 2000 + "}"]
    done = subprocess.run([sys.executable, "-c", CAPPED, *lines], capture_output=True, text=True)
    assert done.stdout.strip() == str([2] * len(lines)), done.stderr
    for message in done.stderr.splitlines():
        assert re.search("expands to|levels deep|itself|bytes|the limit is 10,000", message), message
