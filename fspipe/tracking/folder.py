"""The run folder's format."""

import json
import math
import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

from fspipe.evaluation.outcome import FORMAT, SUMMARY_FIELDS, Outcome
from fspipe.runtime.errors import UserError
from fspipe.runtime.yaml_limits import check_size, nested_values
from fspipe.tracking.sheets import read_sheet, write_sheet

SUMMARY = "summary.json"  # written last: it marks a finished run
SWEEP = "sweep.json"
PREDICTIONS = "predictions.parquet"
MODEL = "model"
SHAREABLE = "shareable"  # a key of the summary: its notes, the reasons and the report quote no cells
_SHEETS = ("features", "folds", "sizes", "null_scores", "coefficients", "scorecard", "bins")
_LOCAL_SHEETS = ("bin_levels",)  # they quote cells, so they are never uploaded
# What is uploaded. The folder may be one of the user's own, with other files in it.
RUN_FILES = (*(f"{name}.csv" for name in _SHEETS), "stages", "figures", "config.yaml", "report.html", SUMMARY)
SWEEP_FILES = ("comparison.csv", "comparison.html", "optimization_results.yaml")


def runs_folder() -> Path:
    return Path.cwd() / "runs"


def write_run(result: Outcome, folder: Path, documents: dict[str, str], tracking: dict[str, Any]) -> None:
    """Write a result, and ``documents`` (file name -> text) beside it. ``tracking`` goes in the summary."""
    (folder / "stages").mkdir(parents=True, exist_ok=True)
    for name in _SHEETS + _LOCAL_SHEETS:
        frame = getattr(result, name)
        if frame is not None:
            write_sheet(frame, folder / f"{name}.csv")
    for name, frame in result.stage_tables.items():
        write_sheet(frame, folder / "stages" / f"{name}.csv")
    if result.predictions is not None:
        result.predictions.to_parquet(folder / PREDICTIONS, index=False)
    for name, text in documents.items():
        (folder / name).write_text(text, encoding="utf-8")
    write_json(result.summary() | {SHAREABLE: True, "tracking": tracking}, folder / SUMMARY)


def partial_file(path: Path) -> Path:
    """Where a JSON file is written before it takes its name."""
    return path.with_name(f".{path.name}.partial")


def write_json(content: dict[str, Any], path: Path) -> None:
    """All or nothing."""
    partial = partial_file(path)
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


def read_run(folder: Path) -> Outcome:
    if not (folder / SUMMARY).is_file():
        raise UserError(f"{folder} holds no finished run: it has no {SUMMARY}.")
    summary = read_json(folder / SUMMARY)
    if summary.get("format") != FORMAT:
        raise UserError(
            f"{folder} is in format {summary.get('format')}, and this fspipe reads {FORMAT}. Upgrade it."
        )
    paths = [folder / f"{name}.csv" for name in _SHEETS + _LOCAL_SHEETS]
    sheets: dict[str, Any] = {path.stem: read_sheet(path) for path in paths if path.exists()}
    return Outcome(
        **{name: summary[name] for name in SUMMARY_FIELDS if name in summary},
        **sheets,
        stage_tables={path.stem: read_sheet(path) for path in sorted(folder.glob("stages/*.csv"))},
        predictions=pd.read_parquet(folder / PREDICTIONS) if (folder / PREDICTIONS).exists() else None,
        config=_read_config(folder / "config.yaml"),
        folder=folder,
    )


def _read_config(path: Path) -> dict[str, Any]:
    """Its values as plain text: nothing is interpolated."""
    try:
        # What JSON cannot hold, such as a key given as bytes, could pass for a setting without being seen as one.
        config = yaml.safe_load(path.read_text(encoding="utf-8"))
        check_size(config, nested_values, path.name)
        json.dumps(config)
    except (yaml.YAMLError, TypeError, ValueError, RecursionError) as error:
        raise UserError(f"{path} is damaged ({' '.join(str(error).split())}). Run the study again.") from None
    return _unescaped(config)


def _unescaped(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _unescaped(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_unescaped(item) for item in value]
    return re.sub(r"(\\*)\1\\?\$\{", r"\1${", value) if isinstance(value, str) else value
