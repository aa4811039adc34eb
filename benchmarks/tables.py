"""The public tables that pipelines are compared on. FSPIPE_TEST_DATA names their folder."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from fspipe.io.dataset import load_dataset
from fspipe.io.settings import DataSettings

# name -> target, and the columns that are identifiers or mark a split
TABLES = {
    "sonar": ("class", []),
    "ionosphere": ("class", []),
    "spambase": ("spam", ["test"]),
    "credit_g": ("class", []),
    "telco_churn": ("Churn", ["customerID"]),
    "colon_alon": ("class", []),
    "leukemia_golub": ("class", []),
    "hitters": ("Salary", []),
    "house_prices": ("SalePrice", ["Id"]),
}
# Narrow tables, and one of words.
FURTHER = {
    "breast_cancer": (None, []),
    "diabetes": (None, []),
    "wine": (None, []),
    "saheart": ("chd", ["row.names"]),
    "prostate": ("lpsa", ["id", "train"]),
    "titanic": ("Survived", ["PassengerId", "Name", "Ticket", "Cabin"]),
    "pcmac": ("class", []),
}
NONLINEAR = {"madelon": ("class", []), "gametes_2way": ("class", [])}
# Tables that boosted trees suit.
TREES = {
    "pol": ("foo", []),
    "cpu_act": ("usr", []),
    "ailerons": ("goal", []),
    "kr_vs_kp": ("class", []),
    "letter": ("class", []),
}
TASKS = dict.fromkeys(["pol", "cpu_act"], "regression")  # where the target's values leave it in doubt
NOISE = "added_noise_"  # starts the names of the columns that ``with_noise`` adds


def load(name: str) -> tuple[pd.DataFrame, pd.Series]:
    target, drop = (TABLES | FURTHER | NONLINEAR | TREES)[name]
    if target is None:
        data = load_dataset(DataSettings(name=name))
    else:
        data = load_dataset(DataSettings(path=str(public_path(name)), target=target, drop=drop))
    return data.X, data.y


def public_path(name: str) -> Path:
    return next(Path(os.environ["FSPIPE_TEST_DATA"]).glob(f"{name}.csv*"))


def with_noise(X: pd.DataFrame, seed: int) -> pd.DataFrame:
    """The table and 100 columns of noise: 20 each of Gaussian, skewed, counts, flags and categoricals."""
    rng, n = np.random.default_rng([seed, 1]), len(X)
    columns = [rng.normal(size=n) for _ in range(20)]
    columns += [rng.lognormal(size=n) for _ in range(20)]
    columns += [rng.poisson(mean, n) for mean in np.geomspace(0.2, 20, 20)]
    columns += [rng.binomial(1, share, n) for share in np.geomspace(0.02, 0.5, 20)]
    columns += [
        pd.Categorical(rng.integers(round(levels), size=n).astype(str)) for levels in np.geomspace(5, 300, 20)
    ]
    return X.join(pd.DataFrame({f"{NOISE}{j}": column for j, column in enumerate(columns)}, index=X.index))
