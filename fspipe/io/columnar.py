"""Parquet and Feather."""

import pandas as pd
import pyarrow as pa
from pyarrow import dataset, feather, parquet

from fspipe.io.layout import Request, from_arrow, named, require_size


def read_parquet(request: Request) -> pd.DataFrame:
    """One file, or a folder of parts."""
    if request.path.is_dir():
        parts = dataset.dataset(request.path, format="parquet", partitioning="hive")
        require_size(parts.count_rows(), len(parts.schema))
        return _frame(parts.to_table(), request)
    with parquet.ParquetFile(request.path, pre_buffer=False) as file:
        require_size(file.metadata.num_rows, file.metadata.num_columns)
        return _frame(file.read(), request)


def read_feather(request: Request) -> pd.DataFrame:
    whole = dataset.dataset(request.path, format="feather")
    require_size(whole.count_rows(), len(whole.schema))
    return _frame(feather.read_table(request.path), request)


def _frame(table: pa.Table, request: Request) -> pd.DataFrame:
    """The columns, among which a pandas index counts, as in the CSV file that pandas would write."""
    names = table.column_names
    if "__index_level_0__" in names:
        at = names.index("__index_level_0__")
        table = table.select([at, *range(at), *range(at + 1, len(names))])
        names = ["", *table.column_names[1:]]
    table = table.rename_columns(list(map(str, range(len(names)))))
    request.mark = request.settings.decimal
    exact = pd.ArrowDtype if request.verbatim else None
    frame = from_arrow(table, exact)
    # A long whole number with a gap beside it would be rounded, and two identifiers might become one.
    as_text = request.as_text(names)
    for j, name in enumerate(names):
        if name in as_text and not exact and pa.types.is_integer(table.schema.types[j]):
            frame.isetitem(j, table.column(j).cast(pa.string()).to_pandas())
    return named(frame, names)
