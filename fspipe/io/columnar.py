"""Parquet and Feather."""

import math
import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import dataset, parquet

from fspipe.io.layout import BATCH_CELLS, INDEX, Request, column_name, from_arrow, named, require_size
from fspipe.runtime.errors import UserError
from fspipe.runtime.memory import is_moved_by_column

_PART_CELLS = 2**23  # the system takes back a freed block of 32 MB or more at once
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


def read_parquet(request: Request) -> pd.DataFrame | Iterator[pd.DataFrame]:
    """One file, or a folder of parts."""
    if request.path.is_dir():
        return _united(request)
    with parquet.ParquetFile(request.path, pre_buffer=False) as file:
        _declare(file.schema_arrow, request)
        if request.streamed and file.metadata.num_rows:
            return (_frame(table, request) for table in _tables(request.path, request))
        shape, names = (file.metadata.num_rows, file.metadata.num_columns), file.schema_arrow.names
        if is_moved_by_column(*shape) and len(set(names)) == len(names):
            require_size(*shape, 10.0)
            return _in_parts(file, request)
        require_size(*shape)
        return _frame(file.read(), request)


def _in_parts(file: parquet.ParquetFile, request: Request) -> pd.DataFrame:
    """A few columns at a time, each few in memory of their own, so that the table is never held twice."""
    names = sorted(file.schema_arrow.names, key=lambda name: not _UNNAMED_INDEX.fullmatch(name))
    step = math.ceil(_PART_CELLS / file.metadata.num_rows)
    parts = (file.read(names[start : start + step]) for start in range(0, len(names), step))
    return pd.concat([_frame(part, request) for part in parts], axis=1)


def read_feather(request: Request) -> Iterator[pd.DataFrame]:
    with pa.OSFile(str(request.path)) as source, pa.ipc.open_file(source) as file:
        _declare(file.schema, request)
        if request.streamed and file.num_record_batches:
            yield from (_frame(pa.table(file.get_batch(j)), request) for j in range(file.num_record_batches))
        else:
            require_size(dataset.dataset(request.path, format="feather").count_rows(), len(file.schema))
            yield _frame(file.read_all(), request)


def _tables(path: Path | str, request: Request) -> Iterator[pa.Table]:
    """A file whole, or in batches. PyArrow's datasets would read ahead without limit."""
    with parquet.ParquetFile(path, pre_buffer=False, buffer_size=2**16 if request.streamed else 0) as file:
        if request.streamed:
            yield from map(
                pa.table, file.iter_batches(max(1, BATCH_CELLS // (file.metadata.num_columns or 1)))
            )
        else:
            yield file.read()


def _parts(folder: Path) -> list[str]:
    """The Parquet files in a folder and below it. Names that start with _ or . are the writer's own records."""
    if (folder / "_delta_log").exists() or any(folder.glob("metadata/*.metadata.json")):
        raise UserError(
            "This is a Delta or Iceberg table, whose folder also holds old rows. Export it to Parquet."
        )
    parts = []
    for name in dataset.dataset(folder, pa.schema([]), format="parquet").files:
        with open(name, "rb") as file:
            if name.lower().endswith((".parquet", ".pq")) or file.read(4) == b"PAR1":
                parts.append(name)
    if not parts:
        raise UserError("This is a folder with no Parquet files. Give the path of a file.")
    return parts


def _united(request: Request) -> Iterator[pd.DataFrame]:
    """The rows of every part, with every column that any part has, in the widest of its types."""
    folder = str(request.path)
    found = dataset.dataset(
        _parts(request.path), format="parquet", partitioning="hive", partition_base_dir=folder
    )
    parts = list(found.get_fragments())
    for part in parts:
        _declare(part.physical_schema, request)
    schemas = [found.schema, *(part.physical_schema for part in parts)]
    plain = [pa.schema((field.name, _decoded(field.type)) for field in schema) for schema in schemas]
    try:
        schema = pa.unify_schemas(plain, promote_options="permissive")
    except pa.ArrowTypeError as error:
        raise UserError(f"The parts disagree on a column's type ({error}). Save them alike.") from None
    tables = (
        _conformed(table, schema, dataset.get_partition_keys(part.partition_expression))
        for part in parts
        for table in _tables(part.path, request)
    )
    if request.streamed and found.count_rows():
        yield from (_frame(table, request) for table in tables)
    else:
        require_size(found.count_rows(), len(schema))
        yield _frame(pa.concat_tables([schema.empty_table(), *tables]), request)


def _conformed(table: pa.Table, schema: pa.Schema, from_folders: dict[str, object]) -> pa.Table:
    """A part's rows with all the columns. One that it lacks is missing, unless a folder such as year=2024 gives it."""
    own = dict(zip(table.column_names, table.columns, strict=True))
    columns = [
        own[field.name].cast(field.type, safe=False)
        if field.name in own
        else pa.repeat(pa.scalar(from_folders.get(field.name), field.type), len(table))
        for field in schema
    ]
    return pa.table(columns, schema=schema)


def _decoded(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def _declare(schema: pa.Schema, request: Request) -> None:
    """Take note of the index and the categoricals that the file's metadata names."""
    about = schema.pandas_metadata or {}
    index = [name for name in about.get("index_columns", []) if isinstance(name, str)]
    request.roles |= {column_name(name): INDEX for name in index if not _UNNAMED_INDEX.fullmatch(name)}
    coded = [
        item.get("field_name")
        for item in about.get("columns", [])
        if item.get("pandas_type") == "categorical"
    ]
    coded += [field.name for field in schema if pa.types.is_dictionary(field.type)]
    request.categorical.update(map(column_name, coded))


def _frame(table: pa.Table, request: Request) -> pd.DataFrame:
    """The columns. The unnamed levels of a pandas index come first, as in the CSV file that pandas would write."""
    table.validate(full=True)  # damage that reading does not notice would crash the process later
    names = ["" if _UNNAMED_INDEX.fullmatch(name) else name for name in table.column_names]
    if "" in names:
        order = sorted(range(len(names)), key=lambda j: bool(names[j]))
        table, names = table.select(order), [names[j] for j in order]
    table = table.rename_columns(list(map(str, range(len(names)))))
    request.mark = request.settings.decimal
    exact = pd.ArrowDtype if request.verbatim else None
    frame = from_arrow(table, exact)
    # A long whole number in a column with missing values would be rounded, and two identifiers might become one.
    as_text = request.as_text(names)
    for j, (name, kind) in enumerate(zip(names, table.schema.types, strict=True)):
        if name in as_text and not exact and pa.types.is_integer(kind):
            frame.isetitem(j, table.column(j).cast(pa.string()).to_pandas())
    return named(frame, names)
