"""A stored run's predictions for new rows, which are read as the run read its own."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from fspipe.config.documents import literal
from fspipe.config.source import Source
from fspipe.data.schema import Kind
from fspipe.evaluation.outcome import Outcome
from fspipe.io.files import about, pick_columns
from fspipe.io.join import read_joined
from fspipe.io.layout import present
from fspipe.io.settings import DataSettings, is_url
from fspipe.io.streams import extension
from fspipe.io.table import expected_names, table_request
from fspipe.runtime.errors import UserError
from fspipe.study.inputs import check_frame, readable
from fspipe.tracking.credentials import hide_password
from fspipe.tracking.fspipe_serving import predictions
from fspipe.tracking.model import load_pipeline
from fspipe.tracking.pipeline import input_kinds

# The settings that carry over to any table, to a file of the same format, and to the run's own file.
_OF_CELLS = ("id", "na_values", "below_limit", "first_year", "date_format", "decimal")
_OF_FORMAT = ("sep", "encoding", "header", "sheet", "transpose")
_OF_FILE = ("skip_rows", "query")


def predict(result: Outcome, rows: Any, overrides: Sequence[str] = (), trust: bool = False) -> pd.DataFrame:
    """Predict with a run's final model.

    Parameters
    ----------
    rows
        A pandas or Polars DataFrame, or whatever ``data.path`` takes.
    overrides
        How to read it, where that differs from the run: ``data.sep=;``.
    trust
        Consent to load a model that you did not make. It is a pickle, which can run any code.

    Returns
    -------
    For each row: ``data.id`` if the rows have it, ``prediction``, and ``proba_<label>`` for each class if the
    model gives probabilities.
    """
    pipeline = load_pipeline(result, trust)
    kinds, is_path = input_kinds(pipeline), isinstance(rows, str | Path)
    if not is_path:
        check_frame(rows, None)
    settings = _settings(result, str(rows) if is_path else None, kinds, overrides)
    with readable(settings, None if is_path else rows) as settings:
        request = table_request(Path(settings.source_name), settings)
        request.expected |= expected_names(kinds)
        frame = read_joined(request)[0]
        with about(request.path):
            features = pick_columns(frame, list(kinds), request)
            try:
                scores = predictions(pipeline, features)
            except (ValueError, TypeError) as error:
                raise UserError(f"The model cannot use these rows: {error}") from None
    for name in present([settings.id], frame.columns.tolist()) - set(scores):
        scores.insert(0, name, frame[name].to_numpy())
    return scores.set_axis(rows.index) if isinstance(rows, pd.DataFrame) else scores


def _settings(
    result: Outcome, path: str | None, kinds: dict[str, Kind], overrides: Sequence[str]
) -> DataSettings:
    data, carried = result.config["data"], list(_OF_CELLS)
    if path:
        path = hide_password(path) if is_url(path) else str(Path(path).resolve())
        carried += _OF_FORMAT if extension(Path(path)) == extension(Path(data["path"] or "")) else ()
        carried += _OF_FILE if path == data["path"] else ()
    unused = [result.target, *result.excluded, *result.features["feature"]]
    document = {key: data[key] for key in carried if key in data} | {"path": path or "dataframe.parquet"}
    source = Source({"data": literal(document)}, Source.read(None, overrides).overrides)
    # A few rows may not show what a column holds, and nothing in an unused one should matter.
    roles = {
        "categorical": [name for name in kinds if kinds[name] == Kind.CATEGORICAL],
        "numeric": [name for name in kinds if kinds[name] == Kind.NUMERIC],
        "drop": [name for name in unused if name is not None and name not in kinds],
    }
    return source.job(source.overrides).settings.data.model_copy(update=roles)
