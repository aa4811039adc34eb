"""The run folder's format."""

import json
import math
import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

from fspipe.core.errors import UserError
from fspipe.evaluation.result import FORMAT, SUMMARY_FIELDS, Result
from fspipe.tracking.sheets import read_sheet, write_sheet

SUMMARY = "summary.json"  # written last: it marks a finished run
SWEEP = "sweep.json"
PREDICTIONS = "predictions.parquet"
MODEL = "model"
_SHEETS = ("features", "folds", "null_scores", "coefficients")
# What is uploaded. The folder may be one of the user's own, with other files in it.
RUN_FILES = (*(f"{name}.csv" for name in _SHEETS), "stages", "figures", "config.yaml", "report.html", SUMMARY)
SWEEP_FILES = ("comparison.csv", "comparison.html", "optimization_results.yaml")


def runs_folder() -> Path:
    return Path.cwd() / "runs"


def write_run(result: Result, folder: Path, documents: dict[str, str], tracking: dict[str, Any]) -> None:
    """Write a result, and ``documents`` (file name -> text) beside it. ``tracking`` goes in the summary."""
    (folder / "stages").mkdir(parents=True, exist_ok=True)
    for name in _SHEETS:
        if (frame := getattr(result, name)) is not None:
            write_sheet(frame, folder / f"{name}.csv")
    for name, frame in result.stage_tables.items():
        write_sheet(frame, folder / "stages" / f"{name}.csv")
    if result.predictions is not None:
        result.predictions.to_parquet(folder / PREDICTIONS, index=False)
    for name, text in documents.items():
        (folder / name).write_text(text, encoding="utf-8")
    write_json(result.summary() | {"tracking": tracking}, folder / SUMMARY)


def write_json(content: dict[str, Any], path: Path) -> None:
    """All or nothing."""
    partial = path.with_name(f".{path.name}.partial")
    with partial.open("w", encoding="utf-8") as stream:
        json.dump(plain(content), stream, indent=2, ensure_ascii=False, allow_nan=False)
        stream.flush()
        os.fsync(stream.fileno())
    partial.replace(path)


def read_json(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except ValueError as error:
        raise UserError(f"{path} is damaged ({error}). Run the study again.") from None


def plain(value: Any) -> Any:
    """As JSON can hold it: no NumPy types, and null for what is not a finite number."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def read_run(folder: Path) -> Result:
    if not (folder / SUMMARY).is_file():
        raise UserError(f"{folder} holds no finished run: it has no {SUMMARY}.")
    summary = read_json(folder / SUMMARY)
    if summary.get("format") != FORMAT:
        raise UserError(
            f"{folder} is in format {summary.get('format')}, and this fspipe reads {FORMAT}. Upgrade it."
        )
    sheets: dict[str, Any] = {
        name: read_sheet(path) for name in _SHEETS if (path := folder / f"{name}.csv").exists()
    }
    config = (folder / "config.yaml").read_text(encoding="utf-8")
    return Result(
        **{name: summary[name] for name in SUMMARY_FIELDS if name in summary},
        **sheets,
        stage_tables={path.stem: read_sheet(path) for path in sorted(folder.glob("stages/*.csv"))},
        predictions=pd.read_parquet(folder / PREDICTIONS) if (folder / PREDICTIONS).exists() else None,
        config=yaml.safe_load(config.replace("\\${", "${")),
        folder=folder,
    )
