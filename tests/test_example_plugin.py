import os
import subprocess
import sys
from pathlib import Path

import pytest

import fspipe

EXAMPLE = Path(__file__).parents[1] / "examples" / "fspipe-example"
CHECK = "from fspipe.testing import check_stage; check_stage('median_gap'); check_stage('random_search')"


@pytest.mark.slow
def test_the_example_installs_and_works_from_yaml_alone(folder):
    site = folder / "site"
    install = ["install", "--quiet", "--no-deps", "--no-build-isolation", "--target", site, EXAMPLE]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(site), str(EXAMPLE.parents[1])])}
    subprocess.run([sys.executable, "-m", "fspipe", EXAMPLE / "study.yaml"], env=environment, check=True)
    result = fspipe.load()
    assert [stage["method"] for stage in result.stages] == ["median_gap", "random_search"]
    assert result.model == "extra_trees"
    assert result.score > 0.85
    subprocess.run([sys.executable, "-c", CHECK], env=environment, check=True)
    lift = ["data=breast_cancer", "pipeline=none", "metric=top_decile_lift", "significance.test=none"]
    subprocess.run([sys.executable, "-m", "fspipe", *lift], env=environment, check=True)
    assert fspipe.load().score == pytest.approx(569 / 357, rel=0.01)
