"""Tables that come as one record after another: JSON Lines, and the result of a SQL query."""

import json
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from fspipe.io.layout import BATCH_CELLS, Request, named, narrowed, require_size
from fspipe.io.streams import decoded
from fspipe.runtime.errors import UserError

_EXACT_DIGITS = 15  # of a float
_FIRST_FETCH = 100


def read_json_lines(request: Request) -> pd.DataFrame:
    """An object on each line. The fields of a nested object become columns such as ``address.town``."""
    with decoded(request.path, request.settings.encoding) as text:
        lines = "".join(text.blocks(bytes_a_character=12.0)).split("\n")
    decoder = json.JSONDecoder(parse_int=lambda text: int(text) if len(text) <= _EXACT_DIGITS else text)
    records = []
    for number, line in enumerate(lines, 1):
        try:
            records.append(decoder.decode(line.strip() or "{}"))
        except json.JSONDecodeError as error:
            raise UserError(
                f"Line {number:,} is not valid JSON ({error.msg}). Correct or remove it."
            ) from None
        if not isinstance(records[-1], dict):
            raise UserError(
                f'Line {number:,} should hold one object, such as {{"age": 40, "relapse": true}}.'
            )
    records = list(filter(None, records))
    require_size(len(records), len(set().union(*records)), bytes_a_cell=32.0)
    frame = pd.json_normalize(records)
    # A null in place of a nested object is no column of its own.
    parents = {name.rpartition(".")[0] for name in frame.columns}
    frame = frame.drop(columns=[name for name in parents if name in frame and frame[name].isna().all()])
    return named(frame, frame.columns)


def read_query(request: Request) -> Iterator[pd.DataFrame]:
    """The rows of ``data.query``, fetched in batches, in a transaction that is never committed."""
    import sqlalchemy  # slow to import

    try:
        engine = sqlalchemy.create_engine(_database_url(request), poolclass=sqlalchemy.NullPool)
        with engine.connect() as connection:
            if engine.name == "sqlite":  # whose driver commits some statements by itself
                connection.exec_driver_sql("PRAGMA query_only = ON")
            connection.execution_options(stream_results=True, no_parameters=True)
            with connection.exec_driver_sql(str(request.settings.query)) as result:
                batches = _fetched(result, request)
                yield from batches if request.streamed else [_whole(batches)]
    except ImportError as error:
        raise UserError(f"The database's driver is not installed ({error}). Install it with pip.") from None
    except sqlalchemy.exc.SQLAlchemyError as error:
        cause = " ".join(str(getattr(error, "orig", error)).split())
        raise UserError(f"The query failed: {cause[:400]}. Check data.path and data.query.") from None


def _database_url(request: Request) -> Any:
    import sqlalchemy

    path = str(request.settings.path)
    url = sqlalchemy.make_url(path) if "://" in path else sqlalchemy.URL.create("sqlite", database=path)
    if (
        url.get_backend_name() == "sqlite"
        and "uri" not in url.query
        and not os.path.isfile(url.database or "")
    ):
        raise UserError(
            f"There is no SQLite file '{url.database}'. Check data.path."
        )  # or one would be created
    return url


def _fetched(result: Any, request: Request) -> Iterator[pd.DataFrame]:
    names = list(result.keys())
    exact = request.as_text(names)
    rows = result.fetchmany(_FIRST_FETCH)
    while True:
        cells = pd.DataFrame(rows, columns=range(len(names)), dtype=object)
        columns = {
            j: cells[j] if name in exact else narrowed(np.asarray(cells[j])) for j, name in enumerate(names)
        }
        yield named(pd.DataFrame(columns), names)
        rows = result.fetchmany(max(1, BATCH_CELLS // 16 // len(names)))  # each cell is a Python object
        if not rows:
            return


def _whole(batches: Iterator[pd.DataFrame]) -> pd.DataFrame:
    parts, rows = [], 0
    for batch in batches:
        parts.append(batch)
        rows += len(batch)
        require_size(rows, batch.shape[1])
    return pd.concat(parts, ignore_index=True)
