"""Digests of the code that a result depends on."""

import ast
import hashlib
import os
import platform
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from functools import cached_property
from importlib.machinery import all_suffixes
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import psutil

from fspipe.core.registry import loaded_plugins

_CODE = tuple(suffix for suffix in all_suffixes() if suffix != ".pyc")


class UnkeyableError(Exception):
    """There is no safe way to tell whether this is the same as before, so it must not be cached."""


class Package(NamedTuple):
    """A top-level package or module, as it is on disk."""

    digest: str  # the same wherever it is installed
    edited: bool  # since this process began, so that what was imported may be something else
    imports: set[str]


class Sources:
    """Installed libraries are known by their installers' records; all other code is read."""

    def __init__(self) -> None:
        self._plugins = loaded_plugins()
        self._packages: dict[str, Package] = {}
        self._digests: dict[str, str] = {}

    def __getstate__(self) -> dict[str, object]:
        return {"_plugins": self._plugins, "_packages": {}, "_digests": {}}  # a worker reads its own

    @cached_property
    def named(self) -> dict[str, Package]:
        """fspipe and the packages of the plugins that were given as modules."""
        modules = ["fspipe", *(name for name, file in self._plugins.items() if file is None)]
        return {name: self._package(name) for name in _tops(modules)}

    @cached_property
    def common(self) -> str:
        """fspipe, every plugin and what they import. A plugin may change what any stage does."""
        files = [file[1] for file in self._plugins.values() if file]
        roots = {*self.named, *_tops(entry.module for entry in entry_points(group="fspipe.plugins"))}
        imported = {name for source in files for name in _imports(source) if not _is_installed(name)}
        return _digest([*sorted(files), self._with_imports(roots | imported).encode()])

    def of(self, module: str) -> str:
        """What ``common`` leaves out of the code behind one module."""
        top = module.partition(".")[0]
        if self._plugins.get(module) or top in self.named:
            return ""
        if top not in self._digests:
            if top == "__main__" or not _locations(top):
                raise UnkeyableError(module)
            self._digests[top] = "" if _is_installed(top) else self._with_imports({top})
        return self._digests[top]

    @cached_property
    def installed(self) -> str:
        """Python, the kind of machine, and every installed distribution."""
        records = {record for folder in sys.path for record in Path(folder).glob("*.dist-info/RECORD")}
        records |= {record for folder in sys.path for record in Path(folder).glob("*.egg-info")}
        parts = sorted(r.read_bytes() if r.is_file() else r.name.encode() for r in records)
        if any(map(_is_new, records)):  # the old version may still be in memory, but only in this process
            parts.append(f"{platform.node()} {os.getpid()} {psutil.Process().create_time()}".encode())
        return _digest([f"{sys.version} {platform.machine()}".encode(), *parts])

    def _with_imports(self, names: set[str]) -> str:
        found: dict[str, Package] = {}
        while names:
            found |= {name: self._package(name) for name in names}
            imported = {name for package in found.values() for name in package.imports}
            names = {name for name in imported - found.keys() if not _is_installed(name)}
        if edited := [name for name, package in found.items() if package.edited]:
            raise UnkeyableError(edited[0])
        return _digest(f"{name} {found[name].digest}".encode() for name in sorted(found))

    def _package(self, name: str) -> Package:
        if name not in self._packages:
            files = [file for location in _locations(name) for file in _code_files(location)]
            sources = [file.read_bytes() for file in files]
            follow = name != "fspipe" and not _is_installed(name)
            python = [text for file, text in zip(files, sources, strict=True) if file.suffix == ".py"]
            self._packages[name] = Package(
                _digest([*(file.name.encode() for file in files), *sources]),
                any(map(_is_new, files)),
                {imported for text in python for imported in _imports(text)} if follow else set(),
            )
        return self._packages[name]


def _digest(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()


def _tops(modules: Iterable[str]) -> set[str]:
    return {module.partition(".")[0] for module in modules}


def _imports(source: bytes) -> set[str]:
    """Read from the text, since an import inside a function may not have run yet."""
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):  # then it cannot be imported either
        return set()
    plain = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    froms = [n.module for n in nodes if isinstance(n, ast.ImportFrom) and n.module and not n.level]
    return _tops(plain + froms) - {"__main__"}


def _locations(name: str) -> list[Path]:
    try:
        spec = find_spec(name)
    except (ImportError, ValueError):  # made at run time
        return []
    found = spec and (spec.submodule_search_locations or [str(spec.origin)] * spec.has_location)
    return [Path(location) for location in found or ()]


def _is_installed(name: str) -> bool:
    """Whether it is part of Python or in a folder that installers manage."""
    if name in sys.stdlib_module_names:
        return True
    homes = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("purelib")]
    found = _locations(name)
    return bool(found) and all(any(map(location.is_relative_to, homes)) for location in found)


def _code_files(location: Path) -> Iterator[Path]:
    if not location.exists():  # inside an archive
        raise UnkeyableError(str(location))
    if location.is_file():
        yield location
    for folder, below, files in os.walk(location, followlinks=True):
        below[:] = sorted(name for name in below if name.isidentifier() and name != "__pycache__")
        yield from (Path(folder, name) for name in sorted(files) if name.endswith(_CODE))


def _is_new(path: Path) -> bool:
    # The system rounds a process's starting time down, by up to a second.
    return path.stat().st_mtime > psutil.Process().create_time() + 1
