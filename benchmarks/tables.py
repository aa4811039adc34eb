"""The public tables that pipelines are compared on. FSPIPE_TEST_DATA names their folder."""

import os
from pathlib import Path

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
# These played no part in choosing the default pipeline.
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


def load(name: str) -> tuple[pd.DataFrame, pd.Series]:
    target, drop = (TABLES | FURTHER | NONLINEAR)[name]
    if target is None:
        data = load_dataset(DataSettings(name=name))
    else:
        path = next(Path(os.environ["FSPIPE_TEST_DATA"]).glob(f"{name}.csv*"))
        data = load_dataset(DataSettings(path=str(path), target=target, drop=drop))
    return data.X, data.y
