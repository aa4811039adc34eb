"""How ``mlflow.pyfunc`` loads a logged model. This file is copied into the model, so it imports nothing of fspipe."""

import pickle
from pathlib import Path
from typing import Any

import pandas as pd


def predictions(pipeline: Any, rows: Any) -> pd.DataFrame:
    """The column ``prediction`` and, if the model gives probabilities, ``proba_<label>`` for each class."""
    table = pd.DataFrame({"prediction": pipeline.predict(rows).ravel()})
    if hasattr(pipeline, "predict_proba"):
        proba = pipeline.predict_proba(rows).astype(float)
        for column in pipeline.classes_.argsort():
            table[f"proba_{pipeline.classes_[column]}"] = proba[:, column]
    return table


class ServedPipeline:
    def __init__(self, pipeline: Any) -> None:
        self.pipeline = pipeline

    def get_raw_model(self) -> Any:
        return self.pipeline

    def predict(self, rows: Any, params: dict[str, Any] | None = None) -> Any:
        if params and params.get("probabilities"):
            return predictions(self.pipeline, rows)
        return self.pipeline.predict(rows).ravel()


def _load_pyfunc(path: str) -> ServedPipeline:
    """The entry point that MLflow calls, with the model's folder."""
    return ServedPipeline(pickle.loads(Path(path, "model.pkl").read_bytes()))
