"""A clean table, and ways to write it."""

import numpy as np
import pandas as pd
import pytest

from fspipe.runtime.errors import UserError

ROWS = 40

_rng = np.random.default_rng(0)

CLEAN = pd.DataFrame(
    {
        "day": pd.date_range("2024-01-03", periods=ROWS, freq="3D"),
        "age": _rng.integers(18, 80, ROWS),
        "income": _rng.normal(0, 9000, ROWS).round(2),
        "city": _rng.choice(["Zürich", "New York", "Paris, TX", "None"], ROWS),
        "member": _rng.random(ROWS) < 0.5,
        "score": np.where(np.arange(ROWS) % 7 == 3, np.nan, _rng.random(ROWS)),
        "churn": _rng.choice(["yes", "no"], ROWS),
    }
)


def csv(frame=CLEAN, **options):
    return frame.to_csv(**{"index": False} | options)


def spelt(column, how):
    return CLEAN.assign(**{column: CLEAN[column].map(how)})


def assert_clean(data):
    assert data.y.tolist() == CLEAN.churn.tolist()
    assert data.X.columns.tolist() == CLEAN.columns[:-1].tolist()
    for name in data.X:
        np.testing.assert_array_equal(data.X[name].to_numpy(), CLEAN[name].to_numpy(), name)


def refused(match):
    return pytest.raises(UserError, match=match)


def with_cell(column, value, row=4):
    frame = CLEAN.astype(object)
    frame.loc[row, column] = value
    return csv(frame)
