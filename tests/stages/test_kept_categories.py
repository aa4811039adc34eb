"""A kept column of a few whole numbers is a categorical."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from fspipe import evaluate, make_stage
from fspipe.data.ingest import make_table


@pytest.mark.parametrize("store", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("numbers", [[1, 2, 6, 10], [-1, 0, 1, 7]])
def test_every_view_reads_level_codes_from_the_same_store(store, numbers):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=60), rng.choice([*numbers, np.nan], 60), rng.integers(0, 4, 60)])
    given = make_table(store(X.copy()), X[:, 0])
    table = given.constrained(["x1"]).constrained(["x1"])
    assert table.store is given.store
    assert table.schema.categorical.tolist() == [False, True, False]
    for rows in (np.arange(60), np.arange(5, 40, 2)):
        view = table.take_rows(rows)
        np.testing.assert_array_equal(view.frame().astype(float), X[rows])
        np.testing.assert_array_equal(view.as_given().values, X[rows])
        assert set(view.column(1)[~np.isnan(X[rows, 1])]) <= {0, 1, 2, 3}
        encoded = view.encoding.transform_sparse(view, "filled").toarray()
        np.testing.assert_array_equal(encoded, view.matrix("filled"))
    assert table.matrix().shape[1] == 2 + 5
    np.testing.assert_array_equal(given.values, X)


@pytest.mark.parametrize(
    ("values", "categorical"),
    [
        (np.arange(18) % 6, True),
        (np.arange(200) % 20, True),
        (np.arange(210) % 21, False),
        (np.arange(12), False),
        (np.arange(60) % 2, False),
        (np.arange(60) % 4 / 2, False),
        (np.full(60, np.nan), False),
    ],
)
def test_only_few_repeating_whole_numbers_become_categories(values, categorical):
    table = make_table(pd.DataFrame({"a": values})).constrained(["a"])
    assert table.schema.categorical[0] == categorical


def test_a_booster_reads_a_kept_batch_alike_in_the_null_of_the_gain():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"noise": rng.normal(size=360), "batch": np.arange(360) % 6 + 1})
    y = X["batch"] % 2 + rng.normal(size=360) / 2 > 0.5
    model = {"name": "lightgbm", "n_estimators": 10}
    stage = make_stage("anova", max_p=1e-9)
    result = evaluate(
        stage, X, y, model=model, keep=["batch"], folds=2, test="refit", permutations=3, n_jobs=1
    )
    assert result.score > 0.7
    assert result.gain_p_value == 1
