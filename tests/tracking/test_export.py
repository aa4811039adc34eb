"""tracking.model=true: the logged model, and runs stored by an earlier release."""

import json
import pickletools
import shutil
import subprocess
import sys
from pathlib import Path

import mlflow.pyfunc
import mlflow.sklearn
import numpy as np
import pandas as pd
import polars as pl
import pytest

import fspipe
from fspipe.config.source import Source
from fspipe.evaluation.nested.fold import fit_chain
from fspipe.io.cells import missing_markers
from fspipe.runtime.progress import Progress
from fspipe.study.prepare import prepare
from fspipe.tracking.pipeline import stock_pipeline
from fspipe.tracking.store import sqlite_uri

pytestmark = pytest.mark.usefixtures("blank_figures")

TABLE = ("data.path=t.csv", "data.target=y", "pipeline=none", "significance.permutations=0")
HELD_OUT = ("evaluation.folds=0", "evaluation.holdout={column: part, value: test}")


def write_table(target="words"):
    """Every kind of column, with gaps. The test rows have levels that the training rows lack."""
    rng, n = np.random.default_rng(0), 240

    def gappy(values):
        return pd.Series(values).mask(rng.random(n) < 0.1)

    test = np.arange(n) >= 180
    signal, colour = rng.normal(size=n), rng.choice(["red", " green", "blue ", "?"], n)
    frame = pd.DataFrame({
        "x10": gappy(signal), "colour": np.where(test & (signal > 1), "mauve", colour),
        "x2": rng.integers(0, 900, n), "flag": rng.random(n) < 0.5, "maybe": gappy(rng.random(n) < 0.5),
        "when": gappy(pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, n), "D")),
        "pair": rng.choice(["on", "off"], n, p=[0.7, 0.3]), "zone": gappy(rng.integers(1, 4, n)).astype("Int64"),
        "charge": np.where(rng.random(n) < 0.05, " ", rng.gamma(2, size=n).round(2).astype(str)),
        "note": [f"text {row}" for row in range(n)], "same": "always",
        "w": rng.integers(1, 5, n), "part": np.where(test, "test", "train"),
    })  # fmt: skip
    days = (frame["when"] - pd.Timestamp("2021-01-01")).dt.days.fillna(0)
    amount = signal + (colour == "red") + frame["flag"] + days / 400 + rng.normal(size=n) / 2
    frame["y"] = {
        "words": np.where(amount > 1, "yes", "no"),
        "three": np.array([30, 5, 100])[np.digitize(amount, [0, 1.2])],
        "truth": amount > 1,
        "amount": amount,
        "halves": (amount > 1) + 0.5,
    }[target]
    floats = frame.select_dtypes(float).columns
    frame[floats] = frame[floats].round(10)  # parsers of text disagree on the 17th digit
    frame.to_csv("t.csv", index=False)
    return pd.read_csv("t.csv")[test]


def fitted(*overrides):
    """fspipe's own predictions for the test rows, and the stock pipeline."""
    source = Source.read(None, [*TABLE, *HELD_OUT, "data.categorical=[zone]", *overrides])
    job = source.job(source.overrides)
    plan = prepare(job, Progress()).plan
    fit = fit_chain(plan, plan.development, plan.context(1, True))
    return fit, fit.predict(plan.holdout), stock_pipeline(fit, missing_markers(job.settings.data))


CATEGORY_AWARE = "model._target_=sklearn.ensemble.HistGradientBoostingClassifier model.max_iter=5"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("target", "overrides"),
    [
        ("words", "model=logistic data.weights=w model.tune.C=[0.001,0.3]"),
        ("words", "model=logistic model.class_weight={yes:5}"),
        ("three", "model=logistic model.class_weight={30:4}"),
        ("truth", "model=lda"),
        ("three", "model=knn stages.s.method=anova stages.s.k=4"),
        ("words", "model=naive_bayes"),
        ("three", "model=svm"),
        ("three", "model=ridge"),
        ("halves", "model=logistic data.task=classification"),
        ("three", "model=xgboost model.n_estimators=5"),
        ("truth", "model=catboost model.iterations=5"),
        ("words", "model=random_forest model.n_estimators=5 data.weights=w"),
        ("three", "model=boosting model.max_iter=5"),
        ("words", f"{CATEGORY_AWARE} model.preprocess=none data.drop=[when]"),
        ("words", "model._target_=lightgbm.LGBMClassifier model.n_estimators=5"),
        ("amount", "model=ridge data.weights=w model.tune.alpha=[1000,3]"),
        ("amount", "model._target_=sklearn.linear_model.Lasso model.alpha=0.01"),
        ("amount", "model=tree"),
        ("words", "stages.s.method=anova stages.s.threshold=1e9 data.weights=w"),
    ],
)
def test_the_stock_pipeline_predicts_as_fspipe_does(tmp_path, monkeypatch, target, overrides):
    monkeypatch.chdir(tmp_path)
    rows = write_table(target)
    fit, ours, pipeline = fitted(*overrides.split())
    rows = rows[rows.columns[::-1]].assign(extra=1)
    if target == "amount":
        np.testing.assert_allclose(pipeline.predict(rows), ours.values[0], atol=1e-8)
        return
    expected = [fit.train.task.classes[code] for code in ours.values[0]]
    assert pipeline.predict(rows).tolist() == expected
    assert pipeline.predict(rows[:1]).tolist() == expected[:1]
    assert set(expected) <= set(rows["y"])
    if hasattr(pipeline, "predict_proba"):
        np.testing.assert_allclose(pipeline.predict_proba(rows), ours.proba[0], atol=1e-5)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("model", ["logistic", "boosting"])
def test_the_types_of_the_rows_do_not_matter(tmp_path, monkeypatch, model):
    monkeypatch.chdir(tmp_path)
    rows = write_table()
    pipeline = fitted(f"model={model}", "model.max_iter=30" if model == "boosting" else "seed=0")[2]
    expected = pipeline.predict_proba(rows)
    dated = rows.assign(when=pd.to_datetime(rows["when"]))
    zoned = dated.assign(when=dated["when"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"))
    variants = [dated, zoned, rows.convert_dtypes(), rows.astype(object), rows.astype({"colour": "category"})]
    for variant in [*variants, pl.read_csv("t.csv")[180:], rows.set_axis([0] * len(rows))]:
        np.testing.assert_array_equal(pipeline.predict_proba(variant), expected)
    for gap in (None, np.nan):
        assert np.isfinite(pipeline.predict_proba(pd.DataFrame([dict.fromkeys(rows, gap)]))).all()
    assert {"x10", "when"} < set(pipeline[:-1].get_feature_names_out())
    with pytest.raises(ValueError, match="12 kg"):
        pipeline.predict(rows.assign(charge="12 kg"))
    with pytest.raises(ValueError, match="x10"):
        pipeline.predict(rows.drop(columns="x10"))


def test_an_estimator_that_takes_the_frame_gets_the_same_frame(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = write_table()
    fit, _, pipeline = fitted("model._target_=sklearn.dummy.DummyClassifier", "model.preprocess=none")
    given = pipeline[:-1].transform(pd.read_csv("t.csv").drop(rows.index))
    pd.testing.assert_frame_equal(
        given.astype({"when": "M8[s]"}), fit.train.frame().astype({"when": "M8[s]"})
    )


PLUGIN = """
import fspipe
from sklearn.linear_model import LogisticRegression

@fspipe.register_model("export_dependent")
class Dependent(LogisticRegression):
    def fit(self, X, y):
        fspipe.make_stage("anova")
        return super().fit(X, y)

@fspipe.register_model("export_codes")
class OnlyCodes(LogisticRegression):
    def fit(self, X, y):
        return super().fit(X, y.astype(int))
"""

WITHOUT_FSPIPE = """
import json, sys
sys.modules["fspipe"] = None
import mlflow, pandas as pd
mlflow.set_tracking_uri(sys.argv[1])
rows = pd.read_csv("t.csv").query("part == 'test'")
flavours = mlflow.sklearn.load_model(sys.argv[2]), mlflow.pyfunc.load_model(sys.argv[2])
print(json.dumps([flavours[0].predict(rows).tolist(), flavours[1].predict(rows).tolist()]))
"""


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    path = tmp_path_factory.mktemp("plugin") / "mine.py"
    path.write_text(PLUGIN)
    return f"plugins=[{path}]"


@pytest.mark.slow
def test_the_logged_model_loads_where_fspipe_cannot_be_imported(folder, plugin):
    write_table()
    result = fspipe.run(overrides=[*TABLE, *HELD_OUT, plugin, "model=export_codes", "tracking.model=true"])
    arguments = [sqlite_uri(folder / "runs" / "mlflow.db"), f"runs:/{result.run_id}/model"]
    done = subprocess.run([sys.executable, "-c", WITHOUT_FSPIPE, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == [result.predictions["prediction"].tolist()] * 2

    inputs = mlflow.models.Model.load(str(result.folder / "model")).signature.inputs
    assert inputs.input_names()[:3] == ["x10", "colour", "x2"]
    assert "fspipe" not in (result.folder / "model" / "requirements.txt").read_text()
    for path in folder.rglob("*.pkl"):
        words = {text for _, text, _ in pickletools.genops(path.read_bytes()) if isinstance(text, str)}
        assert not [word for word in words if word.partition(".")[0] == "fspipe"]


def test_a_model_of_no_features_is_logged_too(folder):
    rows = write_table("amount")
    nothing = ("stages.s.method=anova", "stages.s.threshold=1e9", "tracking.model=true")
    result = fspipe.run(overrides=[*TABLE, *HELD_OUT, *nothing])
    predicted = mlflow.pyfunc.load_model(str(result.folder / "model")).predict(rows)
    np.testing.assert_allclose(predicted, result.predictions["prediction"])


def test_what_cannot_be_logged_is_refused_before_computing(command, folder, plugin):
    write_table()
    done = command(*TABLE, plugin, "model=export_dependent", "tracking.model=true")
    assert (done.status, done.out) == (2, "")
    assert "'export_dependent' cannot be logged: it uses fspipe's own code" in done.err


STORED = Path(__file__).parents[1] / "stored" / "format_1"


def test_a_run_stored_in_format_1_still_opens():
    result = fspipe.load(STORED)
    assert (result.task, result.metric, result.n_rows) == ("classification", "balanced_accuracy", 150)
    assert result.selected == result.features.loc[result.features["selected"], "feature"].tolist()
    assert result.score == pytest.approx(result.folds["score"].mean())
    assert (result.p_value, len(result.null_scores), len(result.predictions)) == (0.1, 9, 150)
    assert result.config["stages"]["search"]["method"] == "forward"
    assert result.stage_tables["search.path"]["features"].map(len).tolist()[-1] == 3
    assert all(isinstance(subset, list) for subset in result.folds["selected"])


def test_a_run_stored_in_format_1_can_be_synced_compared_and_repeated(command, folder):
    copy = shutil.copytree(STORED, folder / "runs" / "old")
    assert "Uploaded 1 run" in command("sync").out
    assert command("rerun", copy).status == 0
    assert command("compare", copy, "last").status == 0
