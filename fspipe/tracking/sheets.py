"""CSV reports that are safe to open in a spreadsheet, and read back exactly."""

import json
import re
from pathlib import Path
from typing import Any

import pandas as pd
from pyarrow import csv

# A name that already starts with apostrophes gets one more, so that taking one off is never ambiguous.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_TEXT = ("feature", "dropped_by", "reason", "level", "class", "partner", "held_out", "corrects", "content")


def write_sheet(frame: pd.DataFrame, path: Path) -> None:
    text = [name for name, dtype in frame.dtypes.items() if not pd.api.types.is_numeric_dtype(dtype)]
    safe = frame.assign(**{name: frame[name].map(_cell, na_action="ignore") for name in text})
    safe.rename(columns=_cell).to_csv(path, index=False)


def read_sheet(path: Path) -> pd.DataFrame:
    types = csv.ConvertOptions(
        column_types=dict.fromkeys(_TEXT, "string"), null_values=[""], strings_can_be_null=True
    )
    # One block, since a cell with a long list of features may be larger than the default.
    whole = csv.ReadOptions(block_size=min(path.stat().st_size + 1, 2**30))
    frame = csv.read_csv(path, whole, csv.ParseOptions(newlines_in_values=True), types).to_pandas()
    for name in frame.columns[[not pd.api.types.is_numeric_dtype(dtype) for dtype in frame.dtypes]]:
        read = json.loads if name in ("selected", "features") else _plain
        blank = name not in _TEXT and frame[name].isna().all()  # numbers that were not computed
        frame[name] = float("nan") if blank else frame[name].map(read, na_action="ignore")
    return frame


def _cell(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return json.dumps(value, ensure_ascii=False)
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def _plain(value: Any) -> Any:
    return value[1:] if isinstance(value, str) and value.startswith("'") and _FORMULA.match(value) else value
