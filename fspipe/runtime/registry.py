"""Name -> plugin lookup, filled from built-in modules, entry points and the user's files."""

import hashlib
import importlib
import pkgutil
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from fspipe.runtime.errors import UserError, suggest

T = TypeVar("T")
_FILE_PREFIX = "fspipe_plugin_"


class Registry(Mapping[str, T]):
    """Plugins of one kind. Every module below ``package`` is imported on first use, and registers itself."""

    def __init__(self, what: str, package: str | None = None) -> None:
        self._what = what
        self._package = package
        self._items: dict[str, T] = {}

    def add(self, name: str, item: T) -> None:
        old = self._items.get(name, item)
        # Running a notebook cell again redefines its class; only another module's class is a clash.
        forgotten = old.__module__.startswith(_FILE_PREFIX) and old.__module__ not in _LOADED
        if _source_of(old) != _source_of(item) and not forgotten:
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


def _source_of(item: object) -> str:
    """The file that defined it, which may have been both imported and listed under plugins; or else its module."""
    return getattr(sys.modules.get(item.__module__), "__file__", None) or item.__module__


@cache
def _import_below(package: str) -> None:
    for module in pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}."):
        importlib.import_module(module.name)


@cache
def _import_entry_points() -> None:
    for entry in entry_points(group="fspipe.plugins"):
        with _blamed_on(entry.value):
            entry.load()


@contextmanager
def _blamed_on(source: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        own = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
        place = f" ({Path(own[0].filename).name}, line {own[0].lineno})" if own else ""
        fix = (
            "Install it, or give the path of a .py file."
            if isinstance(error, ImportError)
            else "Fix the plugin."
        )
        raise UserError(
            f"plugins: importing {source} raised {type(error).__name__}: {error}{place}. {fix}"
        ) from error


_LOADED: dict[str, tuple[str, bytes] | None] = {}  # module name -> a plugin file's path and source


def load_plugin(source: str) -> None:
    """Import a Python file or module, so that its decorators run."""
    plugin: dict[str, tuple[str, bytes] | None] = {source: None}
    if source.endswith(".py"):
        path = Path(source).resolve()
        if not path.is_file():
            raise UserError(f"plugins: there is no file '{source}'. Check the path.")
        plugin = {_FILE_PREFIX + hashlib.sha256(bytes(path)).hexdigest()[:12]: (str(path), path.read_bytes())}
    with _blamed_on(source):
        _load(plugin)


def _load(plugins: dict[str, tuple[str, bytes] | None]) -> None:
    for name, file in plugins.items():
        if file is None:
            importlib.import_module(name)
        elif _LOADED.get(name) != file:
            _LOADED.pop(name, None)  # so that a failed import is tried again
            module = sys.modules[name] = ModuleType(name)
            module.__file__ = file[0]
            exec(compile(file[1], file[0], "exec"), vars(module))
        _LOADED[name] = file


def loaded_plugins() -> dict[str, tuple[str, bytes] | None]:
    """Module name -> a plugin file's path and source, or None for an importable module."""
    return dict(_LOADED)


def _receive(plugins: dict[str, tuple[str, bytes] | None]) -> None:
    """A worker outlives a run, and an earlier run's plugins must not clash with this one's."""
    for name in _LOADED.keys() - plugins.keys():
        del _LOADED[name]
    _load(plugins)


class LoadedPlugins:
    """Unpickling this loads the sender's plugins. Files travel with it, so a worker need not have them."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _receive, (loaded_plugins(),)
