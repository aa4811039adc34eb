"""Cache keys: digests of settings and tables, with the code behind them."""

import hashlib
import os
import pickle
from dataclasses import fields, is_dataclass
from functools import cached_property
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np
from scipy import sparse

from fspipe.data.table import Table
from fspipe.metrics.catalog import METRICS
from fspipe.models.catalog import MODELS
from fspipe.stages.base import Stage
from fspipe.stages.catalog import STAGES
from fspipe.study.cache.sources import Sources

_REGISTRIES = (STAGES, MODELS, METRICS)  # of whatever a stage's settings can ask for by name


class Keys:
    """A key is the digest of a pickle that is never read back.

    ``store`` holds the study's values, which all its tables share and which are hashed once.
    """

    def __init__(self, store: Any) -> None:
        self.store, self.sources = store, Sources()

    def of(self, *values: Any) -> str | None:
        """Equal only for equal values and code, or None where that cannot be promised, as for a lambda."""
        try:
            return self._digest((self.sources.common, values))
        except Exception:  # pickling runs the user's code, which may raise anything
            return None

    @cached_property
    def _store_digest(self) -> str:
        return self._digest(self.store)

    def _digest(self, value: Any) -> str:
        contents, digest = self._contents, hashlib.sha256()

        class Hasher(pickle.Pickler):
            def persistent_id(self, part: Any) -> Any:
                return contents(part)

        hasher = Hasher(SimpleNamespace(write=digest.update), protocol=5)
        hasher.fast = True  # so that equal objects give what one object given twice does
        hasher.dump(value)
        return digest.hexdigest()

    def _contents(self, value: Any) -> Any:
        """What stands for a value in a key, or None if its own pickle does."""
        if isinstance(value, str):
            return self._named_by(value)
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            by_column = value.flags.f_contiguous
            flat = np.ascontiguousarray(value.T if by_column else value).reshape(-1).view(np.uint8)
            return value.dtype, value.shape, by_column, hashlib.sha256(flat.data).digest()
        if _is_own_constant_function(value):  # even a lambda, as fspipe's source is in every key
            return value.__module__.encode(), repr([*value.__code__.co_positions()]).encode()
        if hasattr(value, "__qualname__"):  # a class or a function, whose pickle is only its name
            self.sources.note(getattr(value, "__module__", None) or "builtins")
        elif isinstance(value, Table):
            return self._table(value)
        elif isinstance(value, Stage):
            return type(value), value.get_params(deep=False) | {"n_jobs": None}
        elif sparse.issparse(value):
            return value.format, value.shape, value.indptr, value.indices, value.data
        elif is_dataclass(value) and type(value).__module__.startswith("fspipe."):  # less cached properties
            return type(value), [getattr(value, field.name) for field in fields(value)]
        elif isinstance(value, dict) and "_target_" in value:
            self.sources.note(str(value["_target_"]))
        return None

    def _named_by(self, text: str) -> Any:
        """A setting may name a plugin or a file, and then stands for that too."""
        found = [registry[text] for registry in _REGISTRIES if text in registry]
        named: list[Any] = [plugin for plugin in found if not plugin.__module__.startswith("fspipe.")]
        if ("." in text or os.sep in text) and os.path.isfile(text):
            with open(text, "rb") as stream:
                named.append(hashlib.file_digest(stream, "sha256").digest())
        return (ascii(text).encode(), named) if named else None

    def _table(self, table: Table) -> Any:
        # Names and levels are the user's data, which name no code: they go in as bytes.
        schema = {field.name: getattr(table.schema, field.name) for field in fields(table.schema)}
        levels = [None if labels is None else list(labels) for labels in schema.pop("levels")]
        labels = ascii([schema.pop("names").tolist(), levels]).encode()
        store = self._store_digest if table.store is self.store else self._digest(table.store)
        rest = {field.name: getattr(table, field.name) for field in fields(table) if field.name[0] != "_"}
        return rest | {"store": store, "schema": [labels, *schema.values()]}


def _is_own_constant_function(value: Any) -> bool:
    """Whether it is fspipe's, and holds no values that its place in the source does not tell."""
    is_own = isinstance(value, FunctionType) and value.__module__.startswith("fspipe.")
    return is_own and "<locals>" not in value.__qualname__ and not value.__closure__
