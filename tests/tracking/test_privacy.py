"""No marked cell reaches MLflow or the report."""

import base64
import gzip
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import fspipe
from fspipe.config.documents import options
from fspipe.evaluation.nested.coefficients import shareable_terms
from fspipe.report.page import render_report
from fspipe.stages.catalog import STAGES
from fspipe.tracking.folder import plain

# Marked text, or a marked number in any of the ways that it might be written.
MARKED = re.compile(
    r"(?i)hushed|(?<![\d.])("
    r"(3,?133,?7|7,?777,?1|9,?876,?5|4,?242,?[45])\d\d(?!\d|\.\d*[1-9])|(3\.1337|7\.7771|9\.8765)\d*e)"
)
DATA = ("data.path=private.csv", "data.target=y", "n_jobs=1", "evaluation.folds=2", "significance.test=none")


def marked_table(n=120):
    rng = np.random.default_rng(0)
    y, row = rng.permutation(n) % 2, np.arange(n)
    return pd.DataFrame(
        {
            "signal": (y + rng.normal(size=n)).round(3),
            "colour": np.where(row < 3, "hushed hue", np.where(rng.random(n) < 0.2 + 0.6 * y, "red", "blue")),
            "street": [f"hushed street {k}" for k in rng.integers(15, size=n) + 15 * y],
            "comment": [f"hushed remark {k}" for k in row],
            "ward": "hushed ward",
            "account": 9876500,
            "record_id": 4242400 + row,
            "salary": np.where(rng.random(n) < 0.3 + 0.4 * y, 3133700, 7777100) + rng.integers(99, size=n),
            "bonus": np.where(row == 5, 9876511.0, np.nan),
            "y": np.where(y, "ill", "well"),
        }
    )


@pytest.fixture
def private(folder):
    """The table as a file, with all that makes the reader leave a note."""
    table = marked_table()
    table["case"] = np.where(table.index < 2, "Hushed", "hushed")
    table["dose"] = [f"{3133700 + k} mg" for k in table.index]
    table["mixed"] = [f"hushed {chr(97 + k % 26)}" if k % 3 == 0 else k for k in table.index]
    Path("private.csv").write_text("Export for hushed account 9876500\n" + table.to_csv(index=False))
    keys = pd.DataFrame({"comment": [*table["comment"][2:], "hushed extra"]})
    keys.assign(extra=np.sin(keys.index)).to_csv("more.csv", index=False)


def quoted(text):
    """The marked cells in a text, with a page's compressed tables unpacked."""
    tables = [
        gzip.decompress(base64.b64decode(rows)).decode() for rows in re.findall(r'data-rows="(.*?)"', text)
    ]
    whole = "\n".join([re.sub(r'data-rows=".*?"', "", text), *tables])
    return [whole[max(0, found.start() - 60) : found.end() + 20] for found in MARKED.finditer(whole)]


def leaks(folder, pages=True):
    """Marked cells in the database's bytes, in any artifact, and in the pages of the run folders."""
    runs = folder / "runs"
    artifacts = [path for path in (runs / "artifacts").rglob("*") if path.is_file()]
    assert any(path.name == "report.html" for path in artifacts)
    paths = [runs / "mlflow.db", *artifacts, *(runs.rglob("*.html") if pages else ())]
    texts = {str(path): path.read_bytes().decode("latin-1") for path in paths}
    return {name: found for name, text in texts.items() if (found := quoted(text))}


def test_the_search_finds_every_marked_cell():
    table = marked_table().drop(columns=["signal", "colour", "y"])
    assert all(quoted(str(cell)) for cell in table.astype(object).stack().dropna())
    assert all(quoted(f"{9876500.0:{form}}") for form in ("g", ",.5g", ",.0f"))


@pytest.mark.parametrize("preset", options("pipeline"))
def test_no_preset_shares_a_cell(command, folder, private, preset):
    assert command(*DATA, f"pipeline={preset}", "data.group_by=none").status == 0
    assert leaks(folder) == {}


def test_the_equation_is_whole_only_in_the_run_folder(command, folder, private, tracked):
    assert (
        command(*DATA, "pipeline=none", "data.group_by=none", "data.join={path:more.csv,key:comment}").status
        == 0
    )
    assert leaks(folder) == {}
    local = fspipe.load("last")
    assert {"hushed hue", "hushed street 3", "red"} <= set(local.coefficients["level"])
    shutil.rmtree(local.folder)
    shared = fspipe.load(local.run_id).coefficients.set_index("feature")
    assert shared.loc["colour", "level"].tolist() == ["blue", "red", "(1 level not shown)"]
    assert shared.loc["street", "level"] == f"({marked_table().street.nunique()} levels not shown)"
    assert np.isnan(shared.loc["street", "coefficient"])
    assert shared["value_if_missing"].dropna().index.tolist() == ["extra", "record_id", "salary", "signal"]
    assert set(shared["class"]) == {local.positive}


@pytest.mark.parametrize("grouping", [(), ("data.group_by=none",), ("data.group_by=none", "keep=[patient]")])
def test_patients_with_several_visits_are_not_named(command, folder, grouping):
    person = np.repeat(np.arange(60), 5)
    table = pd.DataFrame({"x": np.sin(np.arange(300)), "patient": [f"hushed{k}@example.org" for k in person]})
    rows = table.assign(ward="hushed ward", y=person % 2).to_csv(index=False)
    Path("private.csv").write_text("Export for account 9876500\n" + rows)
    assert command(*DATA, *grouping).status == 0
    assert leaks(folder) == {}


def test_groups_that_are_found_or_declared_are_not_named(command, folder, private):
    assert command(*DATA, "pipeline=fast").status == 0
    assert command(*DATA, "pipeline=fast", "data.group_by=street", "data.time=record_id").status == 0
    assert leaks(folder) == {}


@pytest.mark.parametrize(
    "method", [name for name, cls in STAGES.items() if cls.__module__.startswith("fspipe.")]
)
def test_no_method_shares_a_cell(method):
    table = marked_table()
    settings = {"vote": {"branches": {"a": {"method": "quality"}, "b": {"method": "anova"}}}}.get(method, {})
    stage = fspipe.make_stage(method, **settings)
    design = {"groups": "none"} if method == "knockoffs" else {}  # it takes no groups
    result = fspipe.evaluate(stage, table.drop(columns="y"), table["y"], folds=0, n_jobs=1, **design)
    sheets = [result.features, *result.stage_tables.values()]
    if result.selected:
        sheets.append(shareable_terms(result.coefficients))
    texts = [
        json.dumps(plain(result.summary())),
        render_report(result),
        *(sheet.to_csv() for sheet in sheets),
    ]
    assert quoted("\n".join(texts)) == []


def test_the_message_of_a_failure_stays_on_this_machine(command, folder, private, tracked):
    Path("nosy.py").write_text(
        "import fspipe\n"
        "@fspipe.register('nosy')\n"
        "class Nosy(fspipe.Stage):\n"
        "    def select(self, table, run):\n"
        "        raise ValueError(table.frame()['ward'][0])\n"
    )
    study = (*DATA, "plugins=[nosy.py]", "pipeline=none")
    assert "hushed ward" in command(*study, "stages.first.method=nosy").err
    assert command(*study, "-m", "stages.first.method=nosy,quality,variance").status == 1
    assert "hushed ward" in next(folder.glob("runs/*/0/error.txt")).read_text()
    assert [run.info.status for run in tracked()] == ["FAILED"] * 3 + ["FINISHED"] * 2
    assert leaks(folder) == {}


def test_sync_shares_no_cell_that_an_earlier_release_stored(command, folder):
    old = shutil.copytree(Path(__file__).parents[1] / "stored" / "format_1", folder / "runs" / "old")
    summary = json.loads((old / "summary.json").read_text())
    summary["notes"] = [
        "Skipped 1 line above the header, from 'Export for hushed account'.",
        "In test.csv: Skipped 2 lines above the data, from 'hushed'.",
        "Levels that differ only in letter case count as different: case (Hushed and hushed).",
        "Read as gaps: 'a' ('hushed' in data row 3).",
        "Read as text: 'dose' (such as '3133700 mg'). If these are amounts, remove the units.",
        "Read as text, though mostly numbers: 'mixed' ('hushed' in data row 1).",
        "2 rows with no match in more.csv, whose columns are gaps there: hushed: 1, hushed 2.",
        "1 row of more.csv with no match, left out: hushed.",
        "1,000 rows with a repeated key, matched to the same row of more.csv: hushed.",
        "clean (quality) selected nothing, so the model is the dummy. For 'a': constant: its only value is 9876500.",
        "3 rows have no y and are left out.",
    ]
    (old / "summary.json").write_text(json.dumps(summary))
    reasons = [
        "constant: its only value is 'two\nhushed lines'",
        "a row counter: 150 whole numbers from 4242400 to 4242449, none repeated",
        "0 of 2 branches kept it, and it needs 1; dropped by a (constant: its only value is 'hushed'), b (no)",
        None,
    ]
    pd.read_csv(old / "features.csv").assign(reason=reasons).to_csv(old / "features.csv", index=False)
    with (old / "coefficients.csv").open("a") as stream:
        stream.write("2,street,hushed street,0.5,\n2,account,,0.0,9876500.0\n")
    (old / "report.html").write_text("hushed street")

    assert "Uploaded 1 run" in command("sync").out
    assert leaks(folder, pages=False) == {}
    local = fspipe.load(old)
    assert "hushed street" in set(local.coefficients["level"])
    assert local.notes == summary["notes"]
    shutil.rmtree(old)
    shared = fspipe.load(local.run_id)
    assert (shared.score, shared.notes[-1]) == (local.score, local.notes[-1])
    assert shared.coefficients["coefficient"][:12].equals(local.coefficients["coefficient"][:12])


def equation(X, y, **options):
    return fspipe.evaluate(
        fspipe.Chain([]), X, y, model="linear", folds=0, permutations=0, n_jobs=1, **options
    )


def test_a_level_of_few_groups_is_not_named():
    person = np.repeat(np.arange(12), 15)
    X = pd.DataFrame({"who": [f"hushed {k}" for k in person], "side": np.tile(["a", "b", "c"], 60)})
    terms = shareable_terms(equation(X, np.sin(np.arange(180)), groups=person).coefficients)
    assert terms["level"].dropna().tolist() == ["a", "b", "c", "(12 levels not shown)"]


def test_many_levels_leave_the_report_small():
    shop = np.arange(3000) % 300
    result = equation(pd.DataFrame({"shop": [f"hushed {k}" for k in shop]}), np.sin(shop))
    assert len(result.coefficients) > 100
    assert len(shareable_terms(result.coefficients)) == 2
    assert "whole equation is in coefficients.csv" in render_report(result)


def test_the_local_equation_predicts_as_the_model_does():
    table = marked_table()
    terms = equation(table[["street"]], table["signal"]).coefficients
    fitted = terms["coefficient"][0] + table["street"].map(terms.set_index("level")["coefficient"])
    indicators = pd.get_dummies(table["street"])
    np.testing.assert_allclose(
        fitted, LinearRegression().fit(indicators, table["signal"]).predict(indicators)
    )
