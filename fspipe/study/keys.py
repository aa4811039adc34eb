"""Cache keys: digests of settings and tables, with the code behind them."""

import hashlib
import inspect
import os
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from fspipe.core.errors import UserError
from fspipe.core.estimators import import_target
from fspipe.core.named_models import MODELS
from fspipe.core.table import Table
from fspipe.stages.base import Stage
from fspipe.stages.catalog import STAGES
from fspipe.study.sources import Sources, UnkeyableError


class Keys:
    """``store`` holds the study's values, which all its tables share and which are hashed once."""

    def __init__(self, store: Any) -> None:
        self.store, self.sources = store, Sources()

    def of(self, *values: Any) -> str | None:
        """Equal only for equal values and code, or None where that cannot be promised."""
        try:
            return self._digest((self.sources.common, values))
        except (UnkeyableError, UserError, OSError, RecursionError):
            return None

    def seconds(self, table: Table) -> float:
        """Roughly what it costs to hash a table."""
        values = 0 if table.store is self.store else 1e-8 * table.store.size
        return 3e-8 * table.n_rows + 5e-7 * table.n_features + values

    @cached_property
    def _store_digest(self) -> str:
        return self._digest(self.store)

    def _digest(self, value: Any) -> str:
        digest = hashlib.sha256()
        for part in self._parts(value):
            digest.update(part.encode("utf-8", "surrogatepass") + b"\0" if isinstance(part, str) else part)
        return digest.hexdigest()

    def _parts(self, value: Any) -> Iterator[Any]:
        if value is None or type(value) in (bool, int, float, bytes, range) or isinstance(value, np.generic):
            yield repr(value)
        elif isinstance(value, str):
            yield repr(value)
            yield from self._named_by(value)
        elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
            by_column = value.flags.f_contiguous
            yield f"array {value.dtype.str} {value.shape} {by_column}"
            yield np.ascontiguousarray(value.T if by_column else value).reshape(-1).view(np.uint8)
        elif isinstance(value, list | tuple):
            yield f"{type(value).__name__} {len(value)}"
            for item in value:
                yield from self._parts(item)
        elif inspect.isclass(value) or inspect.isfunction(value):
            if "<" in value.__qualname__:  # a lambda or a closure holds values that its name does not tell
                raise UnkeyableError(value.__qualname__)
            yield f"code {value.__module__} {value.__qualname__} {self.sources.of(value.__module__)}"
        else:
            yield "object"
            yield from self._parts(self._contents(value))

    def _named_by(self, text: str) -> Iterator[Any]:
        """A setting may name a method, a model or a file, and then stands for that."""
        for found in (STAGES.get(text), MODELS.get(text)):
            if found is not None:
                yield from self._parts(found) if inspect.isclass(found) else self._model_parts(found)
        if ("." in text or os.sep in text) and os.path.isfile(text):
            with open(text, "rb") as stream:
                yield hashlib.file_digest(stream, "sha256").digest()

    def _model_parts(self, entry: Any) -> Iterator[Any]:
        return self._parts(
            [entry.classification, entry.regression, repr(entry.defaults), repr(entry.preprocess)]
        )

    def _contents(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            target = value.get("_target_")
            return [*value.items(), target and import_target(target, "model")]
        if isinstance(value, Table):
            return self._table(value)
        if sparse.issparse(value):
            return value.format, value.shape, value.indptr, value.indices, value.data
        if hasattr(value, "get_params"):
            if any(name.endswith("_") for name in vars(value)):  # already fitted
                raise UnkeyableError(type(value).__name__)
            ignored = {"n_jobs": None} if isinstance(value, Stage) else {}
            return type(value), value.get_params(deep=False) | ignored
        if is_dataclass(value):
            return type(value), [getattr(value, field.name) for field in fields(value)]
        raise UnkeyableError(type(value).__name__)

    def _table(self, table: Table) -> Any:
        # Names and labels are the user's data, which name no code: they go in as bytes.
        schema = {field.name: getattr(table.schema, field.name) for field in fields(table.schema)}
        levels = [None if labels is None else list(labels) for labels in schema.pop("levels")]
        words = ascii([schema.pop("names").tolist(), levels, table.task]).encode()
        store = self._store_digest if table.store is self.store else self._digest(table.store)
        rest = {field.name: getattr(table, field.name) for field in fields(table) if field.name[0] != "_"}
        return rest | {"store": store, "schema": list(schema.values()), "task": words}
