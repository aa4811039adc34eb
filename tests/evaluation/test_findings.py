import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import datasets

from fspipe.data.ingest import make_table
from fspipe.evaluation.diagnostics.findings import findings

pytestmark = pytest.mark.filterwarnings("error")


def found(X, y, **design):
    return [(item["kind"], item["features"]) for item in findings(make_table(X, y, **design))]


def noise(n=300, p=8, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(n, p))).add_prefix("x"), rng


@pytest.mark.parametrize("name", ["wine", "iris", "breast_cancer", "diabetes", "digits"])
def test_honest_tables_raise_no_alarm(name):
    assert found(*getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True)) == []


@pytest.mark.parametrize(("n", "p"), [(2, 1), (6, 3), (12, 5000), (40, 5000), (30, 29), (200, 100)])
def test_noise_raises_no_alarm(n, p):
    X, rng = noise(n, p)
    assert found(X, rng.normal(size=n)) == []
    assert found(X, np.arange(n) % 2) == []


def test_rare_words_do_not_add_up_to_a_rare_class():
    X = sparse.hstack([sparse.eye(200), sparse.random(200, 500, density=0.01, random_state=0)])
    assert found(X, np.arange(200) < 15) == []


@pytest.mark.parametrize(
    "leak",
    [
        lambda y, rng: y + rng.normal(0, 0.05, len(y)),
        lambda y, rng: np.where(y == 1, np.nan, rng.normal(size=len(y)) + 9 * y),
        lambda y, rng: np.array(["b", "c", "a"])[y],
        lambda y, rng: np.array([5, 0, 2])[y] + rng.random(len(y)),
    ],
)
def test_a_feature_that_gives_the_class_away(leak):
    X, rng = noise(6000)
    y = rng.integers(0, 3, len(X))
    assert found(X.assign(leak=leak(y, rng)), y) == [("leak", ["leak"])]


def test_a_feature_that_gives_the_amount_away():
    X, rng = noise()
    y = np.exp(3 * X.x2)
    X.loc[:50, "x2"] = np.nan
    assert found(X, y) == [("leak", ["x2"])]
    assert found(X, np.log(y) + rng.normal(size=len(X))) == []


@pytest.mark.parametrize("p", [8, 3000])
def test_an_exact_sum(p):
    X, _ = noise(200, p)
    y = (X.x1 - 2.5 * X.x4 + 1.5 * X.x6 + 7).round(4)
    X.loc[:20, "x4"] = np.nan
    (finding,) = findings(make_table(X, y))
    assert finding["features"] == ["x1", "x4", "x6"]
    assert finding["message"].startswith("x1 + 1.5 * x6 - 2.5 * x4 gives the target away")


def test_a_small_difference_among_copies_and_a_product():
    X, _ = noise()
    X = X.assign(end=1000 * X.x0 + X.x1, start=1000 * X.x0, x0=X.x2, x1=X.x2)
    assert found(X, X.end - X.start) == [("leak", ["end", "start"])]
    X = np.exp(noise()[0])
    assert findings(make_table(X, X.x1 / X.x3))[0]["message"].startswith("x1 * x3^-1 gives")


def test_a_trait_of_a_group_is_no_leak():
    X, rng = noise()
    patient = np.arange(300) // 10
    y = rng.integers(0, 2, 30)[patient]
    assert found(X.assign(height=rng.normal(size=30)[patient]), y, groups=patient) == []


def test_imbalance():
    X, rng = noise(1000)
    (finding,) = findings(make_table(X, np.where(np.arange(1000) < 20, "fraud", "fine")))
    assert finding["kind"] == "imbalance"
    assert "'fraud' has only 20 of the 1,000 rows" in finding["message"]
    assert found(X, rng.random(1000) < 0.15) == []


def test_columns_without_information():
    X = pd.DataFrame({"constant": 1.0, "empty": np.nan, "gaps": np.nan, "text": [f"t{i}" for i in range(50)]})
    assert found(X, np.arange(50) / 7) == []
    assert found(X[["empty", "gaps"]], np.arange(50) % 2) == []


def test_public_tables(public_table):
    bikes = public_table("bike_day")
    (finding,) = findings(make_table(bikes.drop(columns="cnt"), bikes.cnt))
    assert finding["message"].startswith("casual + registered gives the target away")
    genes = public_table("leukemia_golub")
    assert found(genes.drop(columns="class"), genes["class"]) == []
