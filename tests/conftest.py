import os
from pathlib import Path

import pandas as pd
import pytest

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"


@pytest.fixture(scope="session")
def data_dir():
    folder = os.environ.get("FSPIPE_TEST_DATA")
    if not folder:
        pytest.skip("set FSPIPE_TEST_DATA to the folder of public tables")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def public_table(data_dir):
    """Loads a public table by its name without the extension."""
    return lambda name: pd.read_csv(next(data_dir.glob(f"{name}.csv*")))
