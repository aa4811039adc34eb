"""Series matrices of the Gene Expression Omnibus: lines that describe the samples, then a row for each probe."""

from collections import defaultdict
from dataclasses import replace

import pandas as pd

from fspipe.io.delimited import read_delimited
from fspipe.io.layout import Request, named, transposed
from fspipe.io.rows import data_rows
from fspipe.io.streams import decoded
from fspipe.runtime.errors import UserError, listing

_ID, _END = "geo_accession", "!series_matrix_table_end"


def is_series_matrix(start: bytes) -> bool:
    return start.removeprefix(b"\xef\xbb\xbf").startswith((b"!Series_", b"!Sample_"))


def read_series_matrix(request: Request) -> pd.DataFrame:
    """A row for each sample, with its probes and characteristics.

    Another ``!Sample_`` line, such as ``title``, becomes a column only if the settings name it.
    """
    described, header = _descriptions(request)
    layout = request.settings.model_copy(update={"header": header, "sep": "\t", "decimal": "."})
    matrix = replace(request, settings=layout, streamed=False, notes=[], misfits=[])
    if not request.verbatim:
        matrix.as_text = lambda names: {names[0]}
    [probes] = read_delimited(matrix)
    if not matrix.misfits or _END not in matrix.misfits.pop().text:
        raise UserError("The table does not end with !series_matrix_table_end. Download the file again.")
    [probes] = data_rows([probes], matrix, [])
    frame = transposed(probes, _ID, request)
    if described:
        request.notes.append(f"The samples' characteristics are columns too: {listing(described)}.")
    samples = pd.DataFrame(described, index=frame.index, dtype=object)
    return pd.concat([frame, named(samples, samples.columns)], axis=1)


def _descriptions(request: Request) -> tuple[dict[str, dict[int, str]], int]:
    """Each description's value by sample, and the line of the table's header."""
    found: dict[str, dict[int, str]] = defaultdict(dict)
    with decoded(request.path, request.settings.encoding) as text:
        for number, line in enumerate(text, 1):
            field, *cells = (cell.strip('"') for cell in line.rstrip("\r\n").split("\t"))
            name = field.removeprefix("!Sample_")
            if field == "!series_matrix_table_begin":
                text.line()
                if text.line().startswith(_END):
                    raise UserError(
                        "This series matrix has no values. Look in the series' supplementary files."
                    )
                return found, number + 1
            if name.startswith("characteristics"):
                # Each cell names its own characteristic: where a sample lacks one, its later ones move up a line.
                second_channel = "" if name.endswith("ch1") else name.removeprefix("characteristics")
                for sample, cell in enumerate(cells):
                    key, colon, value = cell.partition(":")
                    if cell:
                        found[key + second_channel if colon else name][sample] = value if colon else cell
            elif name.casefold() in request.expected - {_ID}:
                found[name] = dict(enumerate(cells))
    raise UserError("This series matrix has no line !series_matrix_table_begin. Download the file again.")
