"""Results as JSON and back. Reading builds only the types listed here, so an entry can run no code."""

import base64
import io
import json
from dataclasses import fields
from typing import Any

import numpy as np

from fspipe.data.predictions import Predictions
from fspipe.evaluation.nested.fold import FoldResult
from fspipe.evaluation.nested.importance import Reliance
from fspipe.stages.selection import Selection, Step

_RECORDS = {cls.__name__: cls for cls in (FoldResult, Reliance, Selection, Step, Predictions)}


def encode(value: Any) -> bytes:
    """Raises TypeError for what would not come back exactly."""
    return json.dumps(_pack(value), separators=(",", ":")).encode()


def decode(content: bytes) -> Any:
    return json.loads(content, object_hook=_unpack)


def _pack(value: Any) -> Any:
    kind = type(value)
    if value is None or kind in (bool, int, float, str):
        return value
    if kind is list:
        return [_pack(item) for item in value]
    if kind is tuple:
        return {"tuple": _pack(list(value))}
    if kind is dict:
        return {"dict": [[_pack(key), _pack(item)] for key, item in value.items()]}
    if kind is np.ndarray:
        return _pack_array(value)
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        return {"scalar": [value.dtype.str, _pack(value.item())]}
    if kind in _RECORDS.values():
        return {kind.__name__: _pack(_arguments(value))}
    raise TypeError(f"cannot store a {kind.__name__}")


def _pack_array(array: np.ndarray) -> Any:
    if array.dtype.hasobject:
        if array.ndim != 1:
            raise TypeError("cannot store a matrix of objects")
        return {"objects": _pack(array.tolist())}
    stream = io.BytesIO()
    np.save(stream, array, allow_pickle=False)
    return {"array": base64.b64encode(stream.getbuffer()).decode()}


def _arguments(record: Any) -> dict[str, Any]:
    if isinstance(record, Predictions):
        return record.given
    values = {field.name: getattr(record, field.name) for field in fields(record)}
    if isinstance(record, Selection):
        del values["reason"]
        if record.reason is not Selection.reason:
            values["reason"] = {j: record.reason(j) for j in np.flatnonzero(~record.kept).tolist()}
    return values


def _unpack(tagged: dict[str, Any]) -> Any:
    ((tag, body),) = tagged.items()
    match tag:
        case "tuple":
            return tuple(body)
        case "dict":
            return dict(body)
        case "scalar":
            return np.dtype(body[0]).type(body[1])
        case "objects":
            return np.fromiter(body, dtype=object, count=len(body))
        case "array":
            return np.load(io.BytesIO(base64.b64decode(body)), allow_pickle=False)
        case "Selection" if "reason" in body:
            body["reason"] = body["reason"].__getitem__
    return _RECORDS[tag](**body)
