"""Public tables, in the form in which they are published."""

import pandas as pd
import pytest

from fspipe.data.ingest import make_table

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    ("name", "settings", "shape"),
    [
        ("hitters.csv", {"target": "Salary"}, (263, 19)),
        ("titanic.csv", {"target": "Survived"}, (891, 11)),
        ("leukemia_golub.csv.gz", {"target": "class"}, (72, 7129)),
        ("as-published/adult.data", {"target": -1, "header": False}, (32561, 14)),
        ("as-published/bank-additional.csv", {"target": "y"}, (4119, 20)),
        ("as-published/winequality-red.csv", {"target": "quality"}, (1599, 11)),
        ("as-published/hypothyroid.arff", {"target": "Class"}, (3772, 29)),
        ("as-published/medical.sparse.arff", {"target": "Class-4-753_0", "drop": "Class-*"}, (978, 1449)),
        ("as-published/ENB2012_data.xlsx", {"target": "Y1", "drop": "Y2"}, (768, 8)),
    ],
)
def test_public_files(load, data_dir, name, settings, shape):
    data = load(data_dir / name, **settings)
    assert make_table(data.X, data.y).store.shape == shape


@pytest.mark.parametrize(
    ("clean", "published", "target"),
    [
        ("telco_churn.csv", "Telco-Customer-Churn.csv", "Churn"),
        ("house_prices.csv", "house_prices_train.csv", "SalePrice"),
        ("credit_g.csv", "credit-g.arff", "class"),
    ],
)
def test_both_forms_of_a_public_table_agree(load, data_dir, clean, published, target):
    first, second = (
        load(data_dir / clean, target=target),
        load(data_dir / "as-published" / published, target=target),
    )
    pd.testing.assert_frame_equal(first.X, second.X)
    pd.testing.assert_series_equal(first.y, second.y)
    assert first.digest == second.digest
