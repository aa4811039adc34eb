import pytest

from fspipe.io.dataset import load_dataset
from fspipe.io.settings import DataSettings


@pytest.fixture
def save(tmp_path):
    def write(content, name="t.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def load(save):
    def run(content, holdout=None, name="t.csv", **settings):
        path = save(content, name) if isinstance(content, str | bytes) else content
        return load_dataset(DataSettings(**{"path": path, "target": "churn"} | settings), holdout)

    return run
