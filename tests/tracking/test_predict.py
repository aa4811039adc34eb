"""New rows are read as the run read its own, and get the same predictions by every route."""

import json
import os
import socket
import sys
import time
import urllib.request
from contextlib import suppress
from types import SimpleNamespace

import mlflow.pyfunc
import numpy as np
import pandas as pd
import polars as pl
import psutil
import pytest

import fspipe
from fspipe.cli.predict import main
from fspipe.data.ingest import make_table
from fspipe.evaluation.nested.fold import Fit
from fspipe.models.model import resolve_model
from fspipe.scorers.engines import fit_model
from fspipe.study.predict import predict
from fspipe.tracking.model import load_pipeline, save_pipeline

pytestmark = pytest.mark.usefixtures("blank_figures")


def table(n=150):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({
        "key": [f"k{row}" for row in range(n)], "dose": rng.normal(size=n).round(3), "visits": rng.integers(0, 90, n),
        "zip": rng.choice(["02134", "10001", "00501"], n), "member": rng.random(n) < 0.5,
        "since": pd.Timestamp("2020-01-13") + pd.to_timedelta(rng.integers(0, 900, n), "D"),
        "part": np.where(np.arange(n) < 110, "train", "test"),
    })  # fmt: skip
    risk = frame["dose"] + (frame["zip"] == "02134") + frame["member"] + rng.normal(size=n) / 2
    return frame.assign(y=np.where(risk > 1.3, "fraud", "legit"))


def run(*overrides):
    return fspipe.run(overrides=[
        "data.path=t.csv", "data.target=y", "data.id=key", "pipeline=none", "significance.permutations=0", "n_jobs=1",
        "evaluation.folds=0", "evaluation.holdout={column: part, value: test}", "tracking.model=true", *overrides,
    ])  # fmt: skip


def test_new_rows_are_read_with_the_runs_settings(folder, monkeypatch):
    rows = table()
    rows.loc[[3, 110], "dose"] = np.nan
    style = {"sep": ";", "decimal": ",", "na_rep": "-99", "date_format": "%d/%m/%Y", "index": False}
    rows.to_csv("t.csv", **style)
    result = run(
        "data.na_values=[-99]", "data.date_format='%d/%m/%Y'", "model=xgboost", "model.scale_pos_weight=2"
    )
    expected = result.predictions[["prediction", "proba_fraud", "proba_legit"]]
    rows[110:].drop(columns="y").to_csv("new.csv", **style)
    main(["last", "new.csv", "-o", "scores.csv"])
    scores = pd.read_csv("scores.csv")
    assert scores.pop("key").tolist() == rows["key"][110:].tolist()
    pd.testing.assert_frame_equal(scores, expected, check_dtype=False)
    for frame in (rows[110:], rows[110:111], pl.from_pandas(rows[110:])):
        np.testing.assert_allclose(
            predict(result, frame)["proba_fraud"], expected["proba_fraud"][: len(frame)]
        )

    with pytest.raises(fspipe.UserError, match="lacks 1 column: 'dose'"):
        predict(result, rows.drop(columns="dose"))
    with pytest.raises(fspipe.UserError, match="is an input file"):
        main(["last", "new.csv", "-o", "new.csv"])

    # A model that was swapped is no longer the user's own, though the rest of the run is.
    stored = result.folder / "model" / "model.pkl"
    stored.write_bytes(stored.read_bytes() + b"\n")
    with monkeypatch.context() as patch:
        patch.setattr("pickle.loads", lambda content: pytest.fail("loaded without consent"))
        with pytest.raises(fspipe.UserError, match="add --trust"):
            main(["last", "new.csv", "-o", "other.csv"])
        with pytest.raises(fspipe.UserError, match="trust=True"):
            predict(result, rows)
    main(["last", "new.csv", "-o", "other.csv", "--trust"])
    assert (folder / "other.csv").read_text() == (folder / "scores.csv").read_text()


def test_a_served_model_gives_the_same_probabilities(folder):
    table().to_csv("t.csv", index=False)
    result, asked = run(), {"probabilities": True}
    expected, rows = predict(result, "t.csv").drop(columns="key"), pd.read_csv("t.csv")
    model = mlflow.pyfunc.load_model(str(result.folder / "model"))
    for frame in (rows, pl.read_csv("t.csv").to_pandas()):
        pd.testing.assert_frame_equal(model.predict(frame, asked), expected)
    assert model.predict(rows).tolist() == expected["prediction"].tolist()

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    serve = f"mlflow models serve --env-manager local --host 127.0.0.1 --port {port} -m".split()
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    server = psutil.Popen(
        [sys.executable, "-m", *serve, result.folder / "model"], env=os.environ | {"PATH": path}
    )
    body = json.dumps({"dataframe_records": rows.to_dict("records"), "params": asked}).encode()
    request = urllib.request.Request(
        f"http://127.0.0.1:{port}/invocations", body, {"Content-Type": "application/json"}
    )
    try:
        for _ in range(240):
            with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.5)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            served = pd.DataFrame(json.load(response)["predictions"])
    finally:
        for process in [*server.children(recursive=True), server]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        server.wait()
    pd.testing.assert_frame_equal(served, expected)


def test_a_model_that_is_stored_but_not_logged_loads_without_consent(folder):
    rows = table()
    train = make_table(rows[["dose", "zip"]], rows["y"])
    model = resolve_model(None, train.task, 0)
    fit = Fit(train, np.ones(2, dtype=bool), [], model, {}, fit_model(model, train))
    save_pipeline(fit, folder, [""])
    loaded = load_pipeline(SimpleNamespace(folder=folder, config={"seed": 0}), trust=False)
    np.testing.assert_allclose(loaded.predict_proba(rows), fit.predict(train).proba[0], atol=1e-6)


@pytest.mark.parametrize("setting", ["[later.csv]", "{site: later.csv}"])
def test_predictions_never_replace_a_validation_file(command, folder, setting):
    rng = np.random.default_rng(0)
    for name in ("train.csv", "later.csv", "new.csv"):
        pd.DataFrame(rng.normal(size=(60, 3)), columns=["a", "b", "y"]).to_csv(name, index=False)
    before = (folder / "later.csv").read_bytes()
    data = ("data.path=train.csv", "data.target=y", f"data.test_path={setting}")
    assert command(*data, "pipeline=none", "significance.test=none").status == 0
    assert "is an input file" in command("predict", "last", "new.csv", "-o", "later.csv").err
    assert (folder / "later.csv").read_bytes() == before


def test_a_result_of_evaluate_says_how_to_get_predictions():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=["a", "b"])
    result = fspipe.evaluate(fspipe.make_stage("anova", k=1), X, X["a"], folds=0)
    with pytest.raises(fspipe.UserError, match=r"Use fspipe\.run"):
        result.predict(X)
