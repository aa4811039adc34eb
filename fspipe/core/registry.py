"""Name -> plugin lookup, filled from built-in modules, entry points and the user's files."""

import hashlib
import importlib
import pkgutil
import sys
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from fspipe.core.errors import UserError, suggest

T = TypeVar("T")


class Registry(Mapping[str, T]):
    """Plugins of one kind. Every module below ``package`` is imported on first use, and registers itself."""

    def __init__(self, what: str, package: str | None = None) -> None:
        self._what = what
        self._package = package
        self._items: dict[str, T] = {}

    def add(self, name: str, item: T) -> None:
        old = self._items.get(name, item)
        # Running a notebook cell again redefines its class; only another module's class is a clash.
        if old.__module__ != item.__module__:
            raise UserError(
                f"The {self._what} '{name}' is already defined in {old.__module__}. Rename yours."
            )
        self._items[name] = item

    def find(self, name: object, where: str) -> T:
        """The plugin called ``name``, or an error that names the setting ``where`` it was asked for."""
        if not isinstance(name, str) or name not in self:
            raise UserError(f"{where}: there is no {self._what} '{name}'. {suggest(name, self)}")
        return self[name]

    def _loaded(self) -> dict[str, T]:
        if self._package:
            _import_below(self._package)
        _import_entry_points()
        return self._items

    def __getitem__(self, name: str) -> T:
        return self._loaded()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._loaded()))

    def __len__(self) -> int:
        return len(self._loaded())


@cache
def _import_below(package: str) -> None:
    for module in pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}."):
        importlib.import_module(module.name)


@cache
def _import_entry_points() -> None:
    for entry in entry_points(group="fspipe.plugins"):
        entry.load()


_LOADED: dict[str, tuple[str, bytes] | None] = {}  # module name -> a plugin file's path and source


def load_plugin(source: str) -> None:
    """Import a Python file or module, so that its decorators run."""
    if source.endswith(".py"):
        path = Path(source).resolve()
        if not path.is_file():
            raise UserError(f"plugins: there is no file '{source}'. Check the path.")
        name = f"fspipe_plugin_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
        _load({name: (str(path), path.read_bytes())})
        return
    try:
        _load({source: None})
    except ModuleNotFoundError as error:
        raise UserError(f"plugins: {error}. Install it, or give the path of a .py file.") from error


def _load(plugins: dict[str, tuple[str, bytes] | None]) -> None:
    for name, file in plugins.items():
        if file is None:
            importlib.import_module(name)
        elif _LOADED.get(name) != file:
            module = sys.modules[name] = ModuleType(name)
            module.__file__ = file[0]
            exec(compile(file[1], file[0], "exec"), vars(module))
        _LOADED[name] = file


class LoadedPlugins:
    """Unpickling this loads the sender's plugins. Files travel with it, so a worker need not have them."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _load, (dict(_LOADED),)
