"""Weka's ARFF, dense or sparse."""

import re
from typing import Any

import arff
import numpy as np
import pandas as pd
from scipy import sparse

from fspipe.io.layout import INSTANCE_WEIGHT, Request, column_name, named
from fspipe.io.matrices import from_sparse
from fspipe.io.streams import decoded
from fspipe.runtime.errors import UserError

_ATTRIBUTE = r"""(?im)^[ \t]*@attribute[ \t]+('[^'\n]*'|"[^"\n]*"|\S+)[ \t]+"""
_WEIGHT = re.compile(r",[ \t]*\{[ \t]*([-+0-9.eE]+)[ \t]*\}[ \t]*$")
# The fields of Java's date patterns, each before any that it starts with.
_DATE_FIELDS = {
    "yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m", "dd": "%d", "d": "%d", "HH": "%H",
    "H": "%H", "hh": "%I", "h": "%I", "mm": "%M", "m": "%M", "ss": "%S", "s": "%S", "SSS": "%f", "a": "%p",
    "EEEE": "%A", "EEE": "%a", "DDD": "%j", "D": "%j", "XXX": "%z", "X": "%z", "Z": "%z", "z": "%Z", "%": "%%",
}  # fmt: skip


def read_arff(request: Request) -> pd.DataFrame:
    """Nominal attributes become categories, except {0,1} in a sparse file, which stays sparse."""
    with decoded(request.path, request.settings.encoding) as content:
        text = re.sub("\r\n?", "\n", "".join(content.blocks(bytes_a_character=20.0)))
    for name, pattern in re.findall(_ATTRIBUTE + r"date[ \t]+(\S.*)", text):
        request.date_formats[column_name(name.strip("'\""))] = _date_format(pattern.strip())
    # liac-arff knows neither dates nor weights, and cuts the fraction off a value in an integer column.
    for declared, read_as in ((r"date\b.*", "string"), (r"integer\b.*", "numeric"), ("", "")):
        text = re.sub(_ATTRIBUTE + declared, rf"@attribute \1 {read_as}", text)
    text, weights = _without_weights(text)
    is_sparse = re.search(r"(?m)^[ \t]*\{", text)
    try:
        table = arff.loads(text, encode_nominal=True, return_type=arff.LOD if is_sparse else arff.DENSE)
    except arff.ArffException as error:
        raise UserError(f"This is not valid ARFF: {error.message.replace('%d', str(error.line))}") from None
    names, kinds = zip(*table["attributes"], strict=True)
    if is_sparse:
        frame = named(_sparse_frame(table["data"], kinds), names)
    else:
        cells = np.array(table["data"], dtype=object).reshape(-1, len(names))
        frame = named(pd.DataFrame({j: _attribute(cells[:, j], kind) for j, kind in enumerate(kinds)}), names)
    request.declares_levels = True
    if not weights:
        return frame
    request.roles[INSTANCE_WEIGHT] = "weights"
    return pd.concat([frame, pd.DataFrame({INSTANCE_WEIGHT: weights})], axis=1)


def _date_format(pattern: str) -> str:
    if pattern[0] in "'\"":
        pattern = pattern[1 : pattern.rindex(pattern[0])].replace("\\'", "'")
    tokens = "|".join(["'[^']*'", *_DATE_FIELDS])
    form = re.sub(tokens, lambda token: _DATE_FIELDS.get(token[0], token[0].strip("'")), pattern)
    try:
        pd.to_datetime(["0"], format=form, errors="coerce")
    except (ValueError, re.error):
        raise UserError(f"'{pattern}' is no date format. Correct it, as in yyyy-MM-dd.") from None
    return form


def _without_weights(text: str) -> tuple[str, list[float]]:
    """The text without the ``, {2.5}`` that may end an instance, and every instance's weight if any has one."""
    start = re.search(r"(?im)^[ \t]*@data\b.*", text)
    if not start or not re.search(_WEIGHT.pattern, text, re.MULTILINE):
        return text, []
    lines = text[start.end() :].split("\n")
    found = [_WEIGHT.search(line) for line in lines if line.strip() and not line.lstrip().startswith("%")]
    weights = [float(match[1]) if match else 1.0 for match in found]
    return text[: start.end()] + "\n".join(_WEIGHT.sub("", line) for line in lines), weights


def _attribute(values: np.ndarray, kind: Any) -> Any:
    if isinstance(kind, list):
        codes = np.nan_to_num(values.astype(float), nan=-1).astype(int)
        return pd.Categorical(np.array([*kind, None], dtype=object)[codes])
    return values if kind == "STRING" else values.astype(float)


def _sparse_frame(rows: list[dict[int, Any]], kinds: tuple[Any, ...]) -> pd.DataFrame:
    dense = {j for j, kind in enumerate(kinds) if kind not in ("NUMERIC", "REAL", ["0", "1"])}
    cells = [(i, j, value) for i, row in enumerate(rows) for j, value in row.items() if j not in dense]
    at, columns, values = np.array(cells, dtype=float).reshape(-1, 3).T
    shape = (len(rows), len(kinds))
    frame = from_sparse(sparse.coo_array((values, (at.astype(int), columns.astype(int))), shape))
    for j in dense:
        omitted = None if kinds[j] == "STRING" else 0
        frame.isetitem(j, _attribute(np.array([row.get(j, omitted) for row in rows], dtype=object), kinds[j]))
    return frame
