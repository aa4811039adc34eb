"""Files that could mislead a study, taken from the file to the score."""

import sys

import numpy as np
import pandas as pd
import pytest

import fspipe
from fspipe.data.ingest import make_table
from tests.io.samples import refused

PRESETS = ["default", "fast", "wide", "nonlinear", "all_relevant"]
_rng = np.random.default_rng(3)
TABLE = pd.DataFrame(_rng.normal(size=(120, 3)), columns=["a", "b", "noise"])
TABLE["y"] = TABLE.a + TABLE.b + 0.3 * _rng.normal(size=120)


@pytest.fixture
def study(folder):
    def run(frame, *overrides, name="t.csv", index=False):
        (frame.to_csv if name.endswith("csv") else frame.to_parquet)(name, index=index)
        quick = ["significance.permutations=0", "evaluation.folds=3", "n_jobs=1"]
        return fspipe.run(overrides=[f"data.path={name}", "data.target=y", *quick, *overrides])

    return run


def test_the_index_of_stacked_frames_predicts_nothing(study):
    noise = [
        pd.DataFrame(_rng.normal(size=(n, 3))).add_prefix("n").assign(y=y) for n, y in [(50, 1), (300, 0)]
    ]
    result = study(pd.concat(noise), "pipeline=none", index=True)
    assert (result.selected, result.score < 0.65) == (["n0", "n1", "n2"], True)


def test_a_coded_site_is_found(study):
    site = np.arange(120) % 8
    frame = TABLE.assign(site=pd.Categorical(site), y=np.isin(site, [0, 3, 4, 7]) + 0.1 * TABLE.y / 3)
    result = study(frame, name="t.parquet", index=None)
    assert "site" in result.selected
    assert result.score > 0.9


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"a": TABLE.a.mask(TABLE.index == 4, -sys.float_info.max)},
            r"'a' contains -1.79\d+e\+308 in data row 5",
        ),
        ({"a": TABLE.a.mask(TABLE.index == 4, -3.40282e38)}, r"'a' contains -3.40282e\+38 in data row 5"),
        ({"a": TABLE.a * 1e-170}, r"'a' contains .*e-170 in data row \d+, and nothing larger"),
        ({"y": TABLE.y * 1e-300}, r"'y' contains .*e-300 in data row \d+, and nothing larger"),
        ({"y": TABLE.y * 1e200}, r"'y' contains .*e\+200 in data row"),
    ],
)
def test_an_extreme_value_is_named(study, change, message):
    frame = TABLE.assign(**change)
    with refused(message):
        study(frame)
    with refused(message):
        make_table(frame.drop(columns="y"), frame.y)


def test_a_no_data_marker_can_be_declared(study):
    frame = TABLE.assign(noise=TABLE.noise.mask(TABLE.index == 4, -sys.float_info.max))
    assert study(frame, f"data.na_values=[{-sys.float_info.max!r}]").selected == ["a", "b"]


@pytest.mark.parametrize("preset", PRESETS)
def test_units_within_the_limits_change_nothing(study, preset):
    result = study(TABLE.assign(a=TABLE.a * 1e-4, b=TABLE.b * 1e30, y=TABLE.y * 1e50), f"pipeline={preset}")
    assert {"a", "b"} <= set(result.selected)
    assert result.score > 0.75


def test_units_that_a_forest_cannot_see(study):
    for factor in (1e-9, 1e50):
        with refused("'a' are too large or too small"):
            study(TABLE.assign(a=TABLE.a * factor), "pipeline=none", "model=tree")
    assert (
        study(TABLE.assign(a=TABLE.a * 1e-9), "pipeline=nonlinear", "model.preprocess=standard").score > 0.75
    )
    with refused("varies too little"):
        study(TABLE.assign(y=TABLE.y * 1e-9), "pipeline=nonlinear")
