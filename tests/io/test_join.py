"""Transposed tables, and the table joined to them."""

import gzip
import re

import pandas as pd
import pytest

from tests.io.samples import refused

pytestmark = pytest.mark.filterwarnings("error")


GENES = "gene\tS1\tS2\tS3\tS4\nTP53\t1.5\t2.5\t3.5\t4.5\nMARCH1\t5\tNA\t7\t8\n"


def test_omics_layout(load, save):
    join = {
        "path": save("patient,age,churn\nS3,30,a\nS1,10,b\nS2,20,a\nS9,90,b\n", "clinic.csv"),
        "key": "patient",
    }
    data = load(GENES, transpose=True, join=join)
    assert data.X.fillna(0).to_dict("list") == {
        "TP53": [1.5, 2.5, 3.5],
        "MARCH1": [5, 0, 7],
        "age": [10, 20, 30],
    }
    assert (data.ids.tolist(), data.y.tolist()) == (["S1", "S2", "S3"], ["b", "a", "a"])
    assert [note.split(" (")[-1] for note in data.notes[:2]] == ["data rows 4).", "data rows 4)."]
    labelled = load(GENES + "churn\ta\tb\ta\tb\n", transpose=True)
    assert (labelled.X.TP53.tolist(), labelled.columns) == ([1.5, 2.5, 3.5, 4.5], ["TP53", "MARCH1"])
    for clinic, message in [
        ("patient,churn\nS1,a\nS2,b\nS1,b\n", r"'patient' repeats 'S1' \(data rows 1, 3"),
        ("patient,churn\ns_1,a\ns_2,b\n", "no key matches"),
        ("patient,TP53,churn\nS1,1,a\n", "both tables have 'TP53'"),
    ]:
        with refused(message):
            load(GENES, transpose=True, join={"path": save(clinic, "clinic.csv"), "key": "patient"})


def test_keys_match_across_formats(load, tmp_path):
    big = 2**60
    pd.DataFrame({"k": pd.array([big + 1, None, big], "Int64"), "churn": list("abc")}).to_parquet(
        tmp_path / "j.parquet"
    )
    data = load(f"k,x\n{big},1\n{big + 1},2\n", join={"path": tmp_path / "j.parquet", "key": "k"})
    assert data.y.tolist() == ["c", "a"]


SERIES = """\
!Series_title\t"A study"

!Sample_title\t"ill"\t"well"\t"ill"
!Sample_geo_accession\t"GSM1"\t"GSM2"\t"GSM3"
!Sample_characteristics_ch1\t"disease state: case"\t"disease state: control"\t"age: 61"
!Sample_characteristics_ch1\t"age: 40"\t""\t"disease state: case"
!series_matrix_table_begin
"ID_REF"\t"GSM1"\t"GSM2"\t"GSM3"
"1007_s_at"\t1.5\t2.5\tnull
0042\t4\t5\t6
!series_matrix_table_end
"""


def test_a_geo_series_matrix(load):
    name = "GSE1_series_matrix.txt.gz"
    for settings in [{}, {"transpose": True}, {"max_rows": 5}]:
        data = load(gzip.compress(SERIES.encode()), name=name, target="disease state", **settings)
        assert data.X.fillna(0).to_dict("list") == {
            "1007_s_at": [1.5, 2.5, 0],
            "0042": [4, 5, 6],
            "age": [40, 0, 61],
        }
        assert (data.y.tolist(), data.ids.tolist()) == (["case", "control", "case"], ["GSM1", "GSM2", "GSM3"])
    assert load(SERIES, target="title").y.tolist() == ["ill", "well", "ill"]
    with refused("Download the file again"):
        load(SERIES[:-30], target="title")
    with refused("has no values"):
        load(re.sub('(?s)"1007.*\t6\n', "", SERIES), target="title")
