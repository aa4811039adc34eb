"""Parquet and Feather."""

import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import dataset, feather, parquet

from fspipe.io.layout import BATCH_CELLS, INDEX, Request, column_name, from_arrow, named, require_size
from fspipe.runtime.errors import UserError

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
# Without a buffer, a whole row group would be read at once.
_IN_PIECES = dataset.ParquetFragmentScanOptions(use_buffered_stream=True, buffer_size=2**16, pre_buffer=False)


def read_parquet(request: Request) -> pd.DataFrame | Iterator[pd.DataFrame]:
    """One file, or a folder of parts."""
    if request.path.is_dir() or request.streamed:
        form = dataset.ParquetFileFormat(default_fragment_scan_options=_IN_PIECES)
        folder = str(request.path) if request.path.is_dir() else None
        files = _parts(request.path) if folder else [str(request.path)]
        found = dataset.dataset(files, format=form, partitioning=folder and "hive", partition_base_dir=folder)
        return _united(found, request)
    with parquet.ParquetFile(request.path, pre_buffer=False) as file:
        require_size(file.metadata.num_rows, file.metadata.num_columns)
        _declare(file.schema_arrow, request)
        return _frame(file.read(), request)


def read_feather(request: Request) -> pd.DataFrame | Iterator[pd.DataFrame]:
    whole = dataset.dataset(request.path, format="feather")
    if request.streamed:
        return _united(whole, request)
    require_size(whole.count_rows(), len(whole.schema))
    _declare(whole.schema, request)
    return _frame(feather.read_table(request.path), request)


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


def _united(found: dataset.Dataset, request: Request) -> Iterator[pd.DataFrame]:
    """The rows of every part, with every column that any part has, in the widest of its types."""
    schemas = [found.schema, *(part.physical_schema for part in found.get_fragments())]
    for schema in schemas[1:]:
        _declare(schema, request)
    if (
        len({schema.remove_metadata() for schema in schemas[1:]}) > 1
    ):  # a part may have levels, and another text
        schemas = [pa.schema((field.name, _decoded(field.type)) for field in schema) for schema in schemas]
    try:
        schema = pa.unify_schemas(schemas, promote_options="permissive")
    except pa.ArrowTypeError as error:
        raise UserError(f"The parts disagree on a column's type ({error}). Save them alike.") from None
    if not request.streamed or not found.count_rows():
        require_size(found.count_rows(), len(schema))
        united = dataset.FileSystemDataset(
            list(found.get_fragments()), schema, found.format, found.filesystem
        )
        yield _frame(united.to_table(), request)
        return
    size = max(1, BATCH_CELLS // len(schema))
    for part in found.get_fragments():
        for batch in part.to_batches(schema, batch_size=size, batch_readahead=0, use_threads=False):
            yield _frame(pa.table(batch), request)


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
